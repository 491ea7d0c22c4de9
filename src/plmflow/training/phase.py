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
    task_start: int
    """How many steps the model has taken before this task."""
    seed: int
    model: ModelConfig
    training: TrainingConfig
    rate_before: float | None = None
    """The learning rate of the task before, if this one has another and must ramp to it."""
    validation_length: int | None = None
    """The length of the crops for perplexity, if it is not the model's own. It is the same in every year."""

    def followed_by(self, model: ModelConfig, training: TrainingConfig) -> "Phase":
        """Return the first phase of the next task, given that of this one."""
        last = self if self.hands_on else self.decay
        is_another = training.schedule == "wsd" and training.learning_rate != self.training.learning_rate
        return Phase(
            "stable", last.steps.stop, self.seed, model, training, self.training.learning_rate if is_another else None
        )

    def other_length(self) -> list[int]:
        """Return `validation_length` as an extra part of a key, which is nothing at its default."""
        return [self.validation_length] if self.validation_length else []

    @property
    def perplexity_length(self) -> int:
        return self.validation_length or self.model.max_length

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
            return range(self.task_start, self.task_start + stable_steps)
        return range(self.task_start + stable_steps, self.task_start + self.training.steps)

    def learning_rate(self, step: int) -> float:
        settings = self.training
        if settings.schedule == "cosine":
            return settings.learning_rate * self._cosine_share(step + 1 - self.task_start)
        if self.kind == "decay":
            return settings.learning_rate * (self.steps.stop - step) / len(self.steps)
        if self.rate_before:
            left = max(0.0, 1 - (step + 1 - self.task_start) / self._ramp_steps)
            return settings.learning_rate + left * (self.rate_before - settings.learning_rate)
        return settings.learning_rate * min(1.0, (step + 1) / max(1, 0 if self.task_start else settings.warmup_steps))

    @property
    def _ramp_steps(self) -> int:
        """A changed rate is reached over a warm-up's steps, but within the first half of the stable phase."""
        half = -(-len(self.steps) // 2)
        return min(self.training.warmup_steps or half, half)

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
        if self.rate_before and self.kind == "stable":
            settings["ramp"] = {"from": self.rate_before, "steps": self._ramp_steps}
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
