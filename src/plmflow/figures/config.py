"""The settings of what the figures are drawn from, and of how they look."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from plmflow.core.locations import resolve
from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Precision
from plmflow.exposure.config import ExposureSections
from plmflow.leakage.config import LeakageSections
from plmflow.pipeline.study import Study


def _check_colour(text: object) -> object:
    if text in (None, ""):
        raise ValueError("it has no colour: a '#' starts a comment, so write 0072B2 or \"#0072B2\"")
    if not isinstance(text, str):
        return text
    digits = text.removeprefix("#")
    if len(digits) != 6 or digits.lower().strip("0123456789abcdef"):
        raise ValueError(f"{text!r} should be six hexadecimal digits, such as 0072B2")
    return f"#{digits}"


class FiguresConfig(Settings):
    sample: Deciding[PositiveInt] = 100_000
    """How many records of each release the sequence statistics are taken from."""
    embedded: Deciding[int] = Field(default=2000, ge=10)
    """How many records of each release, and of what it added and removed, are embedded."""
    precision: Deciding[Precision] = "fp32"
    """The precision of those embeddings. `bf16` is faster on a GPU."""
    pairs: Deciding[PositiveInt] = 100_000
    """How many pairs of validation proteins are aligned."""
    seed: Deciding[NonNegativeInt] = 0
    """The seed of those samples, and of the UMAP layouts."""
    style: Deciding[str] = ""
    """A matplotlib style file, laid over plmflow's. Changing it only redraws."""
    colours: Deciding[dict[str, Annotated[str, BeforeValidator(_check_colour)]]] = Field(default_factory=dict)
    """Your own colours: under a method's or a condition's name, six hexadecimal digits."""

    def embedding_settings(self) -> list[str]:
        """Return the settings that go into the embeddings' names. There are none at the default."""
        return [] if self.precision == "fp32" else [self.precision]

    def style_file(self) -> Path | None:
        return Path(resolve(self.style, Path())) if self.style else None


class FigureSections(ExposureSections, LeakageSections):
    figures: FiguresConfig = Field(default_factory=FiguresConfig)

    def own_names(self) -> list[str]:
        """Return the methods and the leakage conditions that the config names."""
        return [*self.methods, *self.leakage.conditions]


FigureStudy = Study[FigureSections]
