"""The settings of CoPeP's side experiments, and the published checkpoints to compare with."""

from pydantic import Field

from plmflow.benchmarks.config import BenchmarkSections
from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Label
from plmflow.models.config import ModelConfig
from plmflow.pipeline.study import Study
from plmflow.tuning.config import TuningSections


class IntersectionsConfig(Settings):
    years: Deciding[tuple[Label, ...]] = ()
    """The years and datasets to compare, oldest first. A model is trained on each, and on each pair's intersection."""
    large_pair: Deciding[tuple[Label, Label] | None] = None
    """Two of those. A larger model is also trained on each of them and on their intersection."""
    large_model: ModelConfig = Field(default_factory=lambda: ModelConfig(size="350M"))
    """The larger model, with the keys of `model`. By default, AMPLIFY-350M."""


class CopepSections(BenchmarkSections, TuningSections):
    intersections: IntersectionsConfig = Field(default_factory=IntersectionsConfig)
    references: Deciding[dict[Label, str]] = Field(default_factory=dict)
    """Published checkpoints to compare with: under a name of yours, a folder or a name on the hub."""


CopepStudy = Study[CopepSections]
