"""The settings of the leakage study. Their defaults are the leakage paper's."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmflow.benchmarks.config import BenchmarkSections
from plmflow.core.locations import is_url, split_list
from plmflow.core.settings import Deciding, Neutral, Settings
from plmflow.core.values import Fraction, Label, Locations
from plmflow.models.architectures import ArchitectureName
from plmflow.models.config import ModelConfig
from plmflow.pipeline.study import Study
from plmflow.splits.config import SplitSections
from plmflow.training.config import TrainingConfig

CONTROL, REFERENCE = "ur50", "reference"

_PFAM = "https://ftp.ebi.ac.uk/pub/databases/Pfam/releases/Pfam37.2"
_PAPERS_COPIES = {"clean": 0, "leaky": 1, "leaky10x": 10}
# Each is a file in results/leakage.
_TAKEN_NAMES = (*_PAPERS_COPIES, CONTROL, REFERENCE, "comparison", "datasets", "ur50_homologs")


class LeakageModel(ModelConfig):
    architecture: Deciding[ArchitectureName] = "esm2"
    """The architecture, as under `model`. The default shape is that of ESM-2 650M."""
    layers: Deciding[PositiveInt] = 33
    """The number of transformer blocks."""
    width: Deciding[PositiveInt] = 1280
    """The hidden size."""
    heads: Deciding[PositiveInt] = 20
    """The number of attention heads."""
    intermediate_size: Deciding[int] = Field(default=5120, ge=2)
    """The feed-forward width."""
    max_length: Deciding[int] = Field(default=1024, ge=3)
    """The most tokens in a pretraining crop. The head reads whole proteins."""

    @model_validator(mode="before")
    @classmethod
    def _size_is_of_esm2(cls, values: Any) -> Any:
        return values | {"architecture": values.get("architecture") or "esm2"} if isinstance(values, dict) else values


class LeakageTraining(TrainingConfig):
    steps: Deciding[PositiveInt] = 200_000
    """The number of optimiser steps of every condition."""
    warmup_steps: Deciding[NonNegativeInt] = 2500
    """The number of steps of linear warm-up."""
    decay_steps: Deciding[PositiveInt] = 1
    """The rule `decay` takes this many of the last steps. The learning rate follows the cosine all the same."""
    schedule: Deciding[Literal["cosine"]] = "cosine"
    """The schedule. With `cosine`, a snapshot at step N equals a whole run of N steps, which the control needs."""
    cosine_steps: Deciding[PositiveInt | None] = 100_000
    """The step at which the cosine ends. The rate is constant from there."""
    batch_tokens: Deciding[PositiveInt | None] = None
    """The mean tokens in a batch. If you set neither this nor `batch_size`, batches have 1,100,000 tokens."""
    learning_rate: Deciding[PositiveFloat] = 4e-4
    """The peak learning rate."""
    clip_norm: Deciding[float] = Field(default=0.5, ge=0)
    """The largest gradient norm, or 0 for no clipping."""
    snapshot_steps: Deciding[PositiveInt] = 50_000
    """Weights are kept at every multiple of this step. Each snapshot of the control gets a head."""

    @model_validator(mode="before")
    @classmethod
    def _count_tokens_by_default(cls, values: Any) -> Any:
        if values is None or (
            isinstance(values, dict) and not (values.get("batch_size") or values.get("batch_tokens"))
        ):
            return (values or {}) | {"batch_tokens": 1_100_000}
        return values


class HeadConfig(Settings):
    epochs: Deciding[PositiveInt] = 1
    """The number of passes over the augmented training set."""
    batch_tokens: Deciding[PositiveInt] = 32_768
    """The mean number of tokens in a step."""
    learning_rate: Deciding[PositiveFloat] = 5e-4
    """AdamW's learning rate, which is constant."""
    slices: Deciding[Fraction] = 0.1
    """The share of examples that are one domain, cut out."""
    negatives: Deciding[Fraction] = 0.05
    """The share of examples that are wholly shuffled."""

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.slices + 2 * self.negatives > 1 or self.slices == 1:
            raise ValueError("slices and negatives should leave room for at least as many whole proteins as negatives")
        return self


class Condition(Settings):
    copies: Deciding[NonNegativeInt] = 1
    """How many times as often as a train sequence each leaked sequence is drawn."""
    identity: Deciding[tuple[Fraction, Fraction] | None] = None
    """If given, the test set's homologs in this range of identity are leaked, and no test sequence is."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.identity and self.identity[0] >= self.identity[1]:
            raise ValueError(f"identity {list(self.identity)} should be [lowest, highest]")
        return self


class LeakageConfig(Settings):
    split: Deciding[str] = ""
    """The name, under `splits`, of the split to study. Without it there is no leakage study."""
    probe: Deciding[str] = ""
    """A name under `benchmarks.probes`, to score in place of Pfam's domains. Its tested proteins are what leaks."""
    profiles: Deciding[Locations] = Field(default=f"{_PFAM}/Pfam-A.hmm.gz", min_length=1)
    """The URLs or paths of Pfam's profiles, with their gathering thresholds."""
    clans: Deciding[Locations] = Field(default=f"{_PFAM}/Pfam-A.hmm.dat.gz", min_length=1)
    """Pfam-A.hmm.dat, which gives clans and permitted nestings, or Pfam-A.clans.tsv, which gives only clans."""
    jobs: Neutral[PositiveInt] = 1
    """How many jobs share each search of train, of the control or of the test set's homologs."""
    conditions: Deciding[dict[Label, Condition]] = Field(default_factory=dict)
    """Conditions beside `clean`, `leaky` and `leaky10x`, each as `{copies: N}` or `{identity: [LOW, HIGH]}`."""
    control: Deciding[str] = ""
    """The name, under `datasets`, of the UniRef50 release that the condition `ur50` trains on."""
    control_steps: Deciding[PositiveInt] = 350_000
    """The control trains on to this step, if that is after `leakage.training.steps`."""
    reference: Deciding[str] = ""
    """A published checkpoint's hub name or folder, for the condition `reference`."""
    model: LeakageModel = Field(default_factory=LeakageModel)
    training: LeakageTraining = Field(default_factory=LeakageTraining)
    head: HeadConfig = Field(default_factory=HeadConfig)
    checkpoints_case: Deciding[str] = ""
    """The test protein to follow over the control's checkpoints. By default one is chosen by a rule."""
    conditions_case: Deciding[str] = ""
    """The test protein to follow over the conditions. By default one is chosen by a rule."""

    def every_condition(self) -> dict[str, Condition]:
        """Return the conditions that train on the split."""
        return {name: Condition(copies=copies) for name, copies in _PAPERS_COPIES.items()} | self.conditions

    def control_checkpoints(self) -> list[int]:
        last = max(self.control_steps, self.training.steps)
        every = self.training.snapshot_steps
        return [*range(every, last, every), last]

    def local_paths(self) -> list[str]:
        """Return those of Pfam's files that are on this machine, whose contents decide a result."""
        return [place for place in split_list(f"{self.profiles};{self.clans}") if not is_url(place)]

    @model_validator(mode="after")
    def _check_conditions(self) -> Self:
        for name in self.conditions:
            if name in _TAKEN_NAMES:
                raise ValueError(f"results/leakage/{name}.json is built in, so the condition should have another name")
        if self.control and self.training.steps not in self.control_checkpoints():
            raise ValueError(
                f"training.steps ({self.training.steps}) should be a multiple of training.snapshot_steps "
                f"({self.training.snapshot_steps}), so that the control can be compared at equal steps"
            )
        return self


class LeakageSections(BenchmarkSections, SplitSections):
    leakage: LeakageConfig = Field(default_factory=LeakageConfig)


LeakageStudy = Study[LeakageSections]
