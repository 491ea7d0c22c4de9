"""How fast training went in the last rehearsal, for `plan`."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from plmflow.core import paths
from plmflow.core.documents import Document, read_document, write_document
from plmflow.models.config import ModelConfig
from plmflow.pipeline.resources import Resources


@dataclass(frozen=True)
class Pace:
    model: dict[str, Any]
    """The shape of the model that was timed."""
    device: str
    gpus: int
    cores: int
    """The number of cores of all the nodes together."""
    tokens_per_second: float
    date: str

    @classmethod
    def last(cls) -> "Pace | None":
        if not paths.REHEARSAL.exists():
            return None
        stored = read_document(paths.REHEARSAL, "rehearsal")
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

    def save(self, others: Document) -> None:
        write_document(paths.REHEARSAL, "rehearsal", {"simulated": True, **asdict(self), **others})

    def tokens_per_second_for(self, model: ModelConfig, resources: Resources) -> float | None:
        """Scale the pace to a number of GPUs or cores. It is None for another model, or another kind of device."""
        if model.shape() != self.model or bool(resources.gpu) != bool(self.gpus):
            return None
        share = resources.gpu / self.gpus if self.gpus else resources.threads * resources.nodes / self.cores
        return self.tokens_per_second * share

    def __str__(self) -> str:
        return f"{self.tokens_per_second:,.0f} tokens a second on {self.gpus or self.cores} x {self.device}"
