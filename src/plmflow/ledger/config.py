"""The settings of the ledger."""

from typing import Literal

from pydantic import Field

from plmflow.core.settings import Deciding, Neutral, Settings
from plmflow.core.values import Label
from plmflow.pipeline.study import CommonSections, Study
from plmflow.sources.config import Dataset, SourcesConfig


class LedgerConfig(Settings):
    identity: Deciding[Literal["record", "sequence"]] = "record"
    """What counts as the same from year to year: an identifier with its sequence, or a sequence under any name."""
    multiplicity: Deciding[Literal["count", "streak"]] = "count"
    """Whether multiplicity counts every release that held a record, or only its latest unbroken run of them."""
    malformed: Neutral[Literal["refuse", "set_aside"]] = "refuse"
    """Whether a record that cannot be a protein stops its release, or is listed and counted."""
    unlearn_mass_removals: Neutral[tuple[Label, ...]] = ()
    """The years whose forget set may be trained on although it is over a quarter of the release before."""


class LedgerSections(CommonSections):
    sources: SourcesConfig = Field(default_factory=SourcesConfig)
    datasets: Deciding[dict[Label, Dataset]] = Field(default_factory=dict)
    """Named collections of proteins beside the ledger, outside its history."""
    ledger: LedgerConfig = Field(default_factory=LedgerConfig)


LedgerStudy = Study[LedgerSections]
