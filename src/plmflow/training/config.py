"""The settings of the optimiser, of its schedule, and of how a job uses its hardware."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmflow.core.settings import Deciding, Neutral, Settings
from plmflow.core.values import Fraction, Label
from plmflow.corpus.config import CorpusSections
from plmflow.models.config import ModelConfig
from plmflow.pipeline.study import Study


class TrainingConfig(Settings):
    steps: Deciding[PositiveInt] = 100_000
    """The number of optimiser steps in a task, its warm-up and decay included."""
    warmup_steps: Deciding[NonNegativeInt] = 10_000
    """The number of steps of linear warm-up, at the start of a model's first task."""
    decay_steps: Deciding[PositiveInt] = 10_000
    """The number of steps of linear decay to zero, at the end of every task."""
    schedule: Deciding[Literal["wsd", "cosine"]] = "wsd"
    """`wsd` warms up once, stays stable and decays. With `cosine`, every task warms up and follows a cosine."""
    cosine_steps: Deciding[PositiveInt | None] = None
    """The step of a task at which the cosine ends and the rate becomes constant. By default it is the last."""
    final_fraction: Deciding[Fraction] = 0.1
    """The share of the learning rate at which the cosine ends."""
    batch_size: Deciding[PositiveInt] = 4096
    """The number of sequences in a step, for each loss term."""
    batch_tokens: Deciding[PositiveInt | None] = None
    """If given in place of `batch_size`, a batch has as many sequences as hold this many tokens on average."""
    learning_rate: Deciding[PositiveFloat] = 5e-4
    """The learning rate between warm-up and decay."""
    optimizer: Deciding[Literal["adamw", "muon"]] = "adamw"
    """With `muon`, Muon updates the blocks' matrices, and AdamW only the other parameters."""
    betas: Deciding[tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]]] = (0.9, 0.95)
    """The decay rates of AdamW's two moments."""
    epsilon: Deciding[PositiveFloat] = 1e-8
    """AdamW's epsilon."""
    weight_decay: Deciding[float] = Field(default=0.01, ge=0)
    """The decoupled weight decay, which acts on every parameter."""
    clip_norm: Deciding[float] = Field(default=1.0, ge=0)
    """The largest gradient norm, or 0 for no clipping."""
    mask_fraction: Deciding[float] = Field(default=0.15, gt=0, le=1)
    """The chance that a residue is chosen for prediction in training."""
    micro_batch_tokens: Neutral[PositiveInt | None] = None
    """The tokens in one forward pass. By default it is what fits the GPU, and it is halved if memory runs out."""
    save_minutes: Neutral[float] = Field(default=15.0, ge=0)
    """How often a running job saves its state, in minutes."""
    snapshot_steps: Neutral[PositiveInt] = 10_000
    """Weights are also kept at every multiple of this step."""
    validate_steps: Neutral[PositiveInt] = 2000
    """The run's metrics include validation at every multiple of this step."""
    zero_stage: Neutral[int] = Field(default=0, ge=0, le=2)
    """DeepSpeed's ZeRO stage. 1 shares the optimiser's moments out over the GPUs, and 2 the gradients too."""
    activation_checkpointing: Neutral[bool] = False
    """Whether to recompute activations in the backward pass, which takes a third more time and far less memory."""
    compile: Neutral[bool | None] = None
    """Whether to use `torch.compile`. By default it is used only on GPUs."""
    trackers: Neutral[tuple[Literal["tensorboard", "wandb"], ...]] = ()
    """Trackers that also get the metrics: `tensorboard`, `wandb` or both. You install them yourself."""

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if max(self.warmup_steps, 1) + self.decay_steps > self.steps:
            raise ValueError(
                f"steps ({self.steps}) should leave room for warmup_steps ({self.warmup_steps}) "
                f"and decay_steps ({self.decay_steps})"
            )
        if self.cosine_steps and self.cosine_steps <= self.warmup_steps:
            raise ValueError(f"cosine_steps ({self.cosine_steps}) should come after the warm-up")
        if self.optimizer == "muon" and self.zero_stage:
            raise ValueError("zero_stage should be 0 with Muon, which needs whole matrices where ZeRO cuts them up")
        return self


class YearChanges(Settings):
    training: Deciding[dict[str, Any]] = Field(default_factory=dict)
    """Keys of `training`, other than `schedule` and `optimizer`."""
    model: Deciding[dict[str, Any]] = Field(default_factory=dict)
    """Only `max_length`, since a model of another shape could not continue this one."""
    data: Deciding[dict[str, Any]] = Field(default_factory=dict)
    """Keys of `data`. Each replaces the earlier value whole."""


class TrainingSections(CorpusSections):
    seeds: Deciding[tuple[NonNegativeInt, ...]] = Field(default=(0,), min_length=1)
    """Each method is trained once for each of these seeds."""
    model: ModelConfig = Field(default_factory=ModelConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    from_year: Deciding[dict[Annotated[Label, BeforeValidator(str)], YearChanges]] = Field(default_factory=dict)
    """Under a year, the settings that change from that release on. Earlier years keep their runs."""
    methods: Deciding[dict[str, dict[str, Any] | None]] = Field(default_factory=dict)
    """The methods to compare, each with its hyperparameters. Plain `snakemake` builds those named here."""

    @model_validator(mode="after")
    def _check_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"the seeds {list(self.seeds)} should all differ")
        return self


TrainingStudy = Study[TrainingSections]
