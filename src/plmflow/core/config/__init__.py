"""Every setting, with the CoPeP paper's value as its default.

Threads, memory and GPUs are not here: they belong to profiles, and never change a result's name.
"""

from typing import Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from plmflow.core.config.benchmarks import BenchmarksConfig
from plmflow.core.config.data import (
    Dataset,
    DecontaminationConfig,
    LedgerConfig,
    Source,
    SourcesConfig,
    ValidationConfig,
)
from plmflow.core.config.experiments import IntersectionsConfig, SearchConfig
from plmflow.core.config.exposure import ExposureConfig
from plmflow.core.config.figures import FiguresConfig
from plmflow.core.config.leakage import LeakageConfig
from plmflow.core.config.model import PUBLISHED_SHAPES, ModelConfig
from plmflow.core.config.splits import HomologyConfig, SplitConfig, SplitSettings
from plmflow.core.config.training import TrainingConfig
from plmflow.core.config.values import Database, Fraction, Label, Locations, SetName, Stage
from plmflow.core.settings import Deciding, Neutral, Settings

__all__ = [
    "PUBLISHED_SHAPES",
    "BenchmarksConfig",
    "Config",
    "Database",
    "Dataset",
    "DecontaminationConfig",
    "Fraction",
    "HomologyConfig",
    "Label",
    "LeakageConfig",
    "LedgerConfig",
    "Locations",
    "ModelConfig",
    "SetName",
    "Source",
    "SourcesConfig",
    "SplitConfig",
    "SplitSettings",
    "Stage",
    "TrainingConfig",
    "ValidationConfig",
]


class Config(Settings):
    releases: Deciding[str] = "config/releases.tsv"
    """The table of releases."""
    simulated: Deciding[bool] = False
    """Marks every result as coming from simulated data."""
    seeds: Deciding[tuple[NonNegativeInt, ...]] = Field(default=(0,), min_length=1)
    """Each method is trained once for each seed."""
    sources: SourcesConfig = Field(default_factory=SourcesConfig)
    datasets: Deciding[dict[Label, Dataset]] = Field(default_factory=dict)
    """Named collections beside the ledger, outside its history."""
    ledger: LedgerConfig = Field(default_factory=LedgerConfig)
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    decontamination: DecontaminationConfig = Field(default_factory=DecontaminationConfig)
    splits: Deciding[dict[Label, SplitConfig]] = Field(default_factory=dict)
    """Named homology-free splits."""
    model: ModelConfig = Field(default_factory=ModelConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    methods: Deciding[dict[str, dict[str, Any] | None]] = Field(default_factory=dict)
    """Hyperparameters, under each method's name. Plain snakemake builds the methods named here."""
    search: SearchConfig = Field(default_factory=SearchConfig)
    intersections: IntersectionsConfig = Field(default_factory=IntersectionsConfig)
    references: Deciding[dict[Label, str]] = Field(default_factory=dict)
    """Published checkpoints to compare with: under a name of yours, a folder or a name on the hub."""
    benchmarks: BenchmarksConfig = Field(default_factory=BenchmarksConfig)
    leakage: LeakageConfig = Field(default_factory=LeakageConfig)
    exposure: ExposureConfig = Field(default_factory=ExposureConfig)
    check_capacity: Neutral[bool] = True
    """Refuse to start a download of over 50 GB if the disk or the GPUs that the run needs are not there."""
    targets: Neutral[str] = "config/targets/all.txt"
    """The list of paths that `snakemake figures` builds."""
    figures: FiguresConfig = Field(default_factory=FiguresConfig)

    def own_names(self) -> list[str]:
        """The methods and conditions that it names."""
        return [*self.methods, *self.leakage.conditions]

    @model_validator(mode="after")
    def _check_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"the seeds {list(self.seeds)} should all differ")
        return self
