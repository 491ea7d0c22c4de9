"""The warm-up, stable, decay schedule, cut into the two jobs of each task."""

from dataclasses import dataclass
from typing import Literal

from plmflow.core.config import ModelConfig, TrainingConfig

_EVERY_STEP = {
    "batch_size",
    "learning_rate",
    "betas",
    "epsilon",
    "weight_decay",
    "clip_norm",
    "mask_fraction",
}


@dataclass(frozen=True)
class Phase:
    """`stable` runs to the pre-decay state. Both `decay` and the next task's `stable` start from there."""

    kind: Literal["stable", "decay"]
    tasks_before: int
    seed: int
    model: ModelConfig
    training: TrainingConfig

    @property
    def steps(self) -> range:
        """Numbered from the model's very first step."""
        stable_steps = self.training.steps - self.training.decay_steps
        start = self.tasks_before * stable_steps
        if self.kind == "stable":
            return range(start, start + stable_steps)
        return range(start + stable_steps, start + self.training.steps)

    def learning_rate(self, step: int) -> float:
        if self.kind == "decay":
            return self.training.learning_rate * (self.steps.stop - step) / len(self.steps)
        return self.training.learning_rate * min(1.0, (step + 1) / max(1, self.training.warmup_steps))

    def settings(self) -> dict[str, object]:
        """Exactly what acts on this phase's weights. Runs are named by it, so changing it retrains them."""
        acting = _EVERY_STEP | {"warmup_steps"} if self.steps.start == 0 else _EVERY_STEP
        return {
            "phase": self.kind,
            "steps": [self.steps.start, self.steps.stop],
            "seed": self.seed,
            "model": self.model.model_dump(mode="json"),
            **self.training.model_dump(mode="json", include=acting),
        }

    def task_settings(self) -> dict[str, object]:
        """The training settings that can change a result."""
        return self.training.model_dump(mode="json", include=_EVERY_STEP | {"steps", "warmup_steps", "decay_steps"})
