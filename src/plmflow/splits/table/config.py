"""The settings that only the split of a table has."""

from typing import Annotated

from pydantic import Field

from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import LabelKind

Folds = Annotated[int, Field(ge=2, le=100)]
Identity = Annotated[float, Field(gt=0, lt=1)]


class IdentitySetting(Settings):
    identity: Deciding[Identity | None] = None
    """In place of E-values, count two proteins as related if their identity is over this, such as 0.3."""


class TableSettings(IdentitySetting):
    folds: Deciding[Folds | None] = None
    """Make this many folds of even size, in place of train, validation and test."""
    stratify: Deciding[str] = ""
    """The column whose classes, or whose quantiles if it has numbers, should be even in every set."""
    labels: Deciding[LabelKind] = "auto"
    """What that column holds: classes or numbers. auto takes text, and up to 20 whole numbers, for classes."""
