"""The settings that say what counts as homology."""

from typing import Any, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Stage


class HomologyConfig(Settings):
    stages: Deciding[tuple[Stage, ...]] = Field(default=get_args(Stage), min_length=1)
    """The search programs. A pair is homologous if any finds it, in either direction."""
    evalue: Deciding[PositiveFloat] = 0.01
    """The largest significant E-value."""
    db_size: Deciding[PositiveInt] = 81_514_348
    """The declared database size, in sequences of 400 residues. The default is Pfamseq's."""

    def criterion(self) -> dict[str, Any]:
        """Return the settings that decide whether two sequences are homologs."""
        return self.model_dump(mode="json", include={"stages", "evalue", "db_size"})
