"""The learning-rate schedule, and the two jobs that each task is cut into."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from plmflow.models.config import ModelConfig
from plmflow.training.config import TrainingConfig

_EVERY_STEP = {"batch_size", "learning_rate", "betas", "epsilon", "weight_decay", "clip_norm", "mask_fraction"}
# These act only with some other settings. The last decides which of the leakage study's heads there are.
_CONDITIONAL = {"batch_size", "batch_tokens", "schedule", "cosine_steps", "final_fraction", "snapshot_steps"}


@dataclass(frozen=True)
class Phase:
    """A part of a task. `stable` runs to the pre-decay state, and `decay` runs from there to the task's end."""

    kind: Literal["stable", "decay"]
    tasks_before: int
    seed: int
    model: ModelConfig
    training: TrainingConfig

    @property
    def decay(self) -> "Phase":
        """The same task's second phase."""
        return replace(self, kind="decay")

    @property
    def hands_on(self) -> bool:
        """Whether the next task starts from this phase's end."""
        return self.kind == ("stable" if self.training.schedule == "wsd" else "decay")

    @property
    def steps(self) -> range:
        """The phase's steps, numbered from the model's very first step."""
        stable_steps = self.training.steps - self.training.decay_steps
        if self.kind == "stable":
            return range(self._task_start, self._task_start + stable_steps)
        return range(self._task_start + stable_steps, self._task_start + self.training.steps)

    @property
    def _task_start(self) -> int:
        undone = self.training.decay_steps if self.training.schedule == "wsd" else 0
        return self.tasks_before * (self.training.steps - undone)

    def learning_rate(self, step: int) -> float:
        settings = self.training
        if settings.schedule == "cosine":
            return settings.learning_rate * self._cosine_share(step + 1 - self._task_start)
        if self.kind == "decay":
            return settings.learning_rate * (self.steps.stop - step) / len(self.steps)
        return settings.learning_rate * min(1.0, (step + 1) / max(1, settings.warmup_steps))

    def _cosine_share(self, steps_done: int) -> float:
        warmup = self.training.warmup_steps
        end = self._cosine_steps
        floor = self.training.final_fraction
        if steps_done <= warmup:
            return steps_done / warmup
        return floor + (1 - floor) * (1 + math.cos(math.pi * min(1, (steps_done - warmup) / (end - warmup)))) / 2

    @property
    def _cosine_steps(self) -> int:
        return self.training.cosine_steps or self.training.steps

    def settings(self) -> dict[str, object]:
        """Return exactly what acts on this phase's weights. Runs are named by it, so changing it retrains them."""
        settings = self.task_settings()
        del settings["steps"], settings["decay_steps"]
        if self.steps.start > 0 and self.training.schedule == "wsd":
            del settings["warmup_steps"]
        span = [self.steps.start, self.steps.stop]
        return {"phase": self.kind, "steps": span, "seed": self.seed, "model": self.model.shape(), **settings}

    def task_settings(self) -> dict[str, object]:
        """Return the training settings that can change a result."""
        acting = _EVERY_STEP | {"steps", "warmup_steps", "decay_steps"}
        if self.training.batch_tokens:
            acting = acting - {"batch_size"} | {"batch_tokens"}
        settings = self.training.model_dump(mode="json", include=acting)
        settings |= self.training.deciding_beyond(acting | _CONDITIONAL)
        if self.training.schedule == "cosine":
            settings["cosine"] = {"steps": self._cosine_steps, "final_fraction": self.training.final_fraction}
        return settings
