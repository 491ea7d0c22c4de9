"""The filters of `data`, as SQL, and the stored table of taxa that two of them read."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.config import DataConfig
from plmflow.ledger.database import read_parquet
from plmflow.sources.taxonomy import Taxonomy

_MANIFEST, _TABLE = "taxa.json", "taxa.parquet"
# Few proteins have any of these letters, and looking for one is far quicker than counting them.
_HAS_AMBIGUOUS = " OR ".join(f"contains(sequence, '{letter}')" for letter in "XBZJ")
_AMBIGUOUS = f"CASE WHEN {_HAS_AMBIGUOUS} THEN strlen(regexp_replace(sequence, '[^XBZJ]+', '', 'g')) ELSE 0 END"


def store_taxa(taxonomy: Taxonomy, wanted: tuple[str, ...], excluded: tuple[str, ...]) -> Path:
    """Store every taxon with its domain, and with whether it lies below a wanted or an excluded one."""
    found, taxa, domains = taxonomy.find({*wanted, *excluded}), taxonomy.every_taxon(), taxonomy.domains()
    inside, outside = (taxonomy.below([found[name] for name in names]) for names in (wanted, excluded))
    columns = {
        "taxon": taxa,
        "is_wanted": [taxon in inside for taxon in taxa],
        "is_excluded": [taxon in outside for taxon in taxa],
        "domain": [next((name for name in domains if taxon in domains[name]), "other") for taxon in taxa],
    }

    def fill(draft: Path) -> None:
        pq.write_table(pa.table(columns), draft / _TABLE, compression="zstd")
        write_document(draft / _MANIFEST, "taxa", {"taxa": len(taxa)})

    folder = paths.TAXA / fingerprint(columns)
    build_once(folder, fill)
    return folder


@dataclass(frozen=True)
class Filters:
    settings: DataConfig
    taxa_folder: Path | None = None
    is_for_a_dataset: bool = False
    """A dataset was asked for by name, and many give no taxa, so `taxa` spares its records that have none."""

    @property
    def needs_sequences(self) -> bool:
        return bool(self.settings.filters().keys() - {"taxa", "exclude_taxa"})

    @property
    def taxa(self) -> str | None:
        """SQL for the table of taxa."""
        if not self.taxa_folder:
            return None
        read_document(self.taxa_folder / _MANIFEST, "taxa")
        return read_parquet([self.taxa_folder / _TABLE])

    def verdict(self, by_taxon_alone: bool = False) -> str:
        """Return SQL for the name of the first filter that drops a record, or null. It reads what `measured` gives."""
        settings, table = self.settings, self.taxa
        unlabelled = "false" if self.is_for_a_dataset else "true"
        drops = {
            "min_length": f"length < {settings.min_length}",
            "max_length": f"length > {settings.max_length}",
            "max_ambiguous": f"ambiguous / length > '{settings.max_ambiguous!r}'::DOUBLE",
            "exclude_taxa": f"taxon IN (SELECT taxon FROM {table} WHERE is_excluded)",
            "taxa": f"coalesce(taxon NOT IN (SELECT taxon FROM {table} WHERE is_wanted), {unlabelled})",
        }
        acting = [
            name for name in drops if name in settings.filters() and (name.endswith("taxa") or not by_taxon_alone)
        ]
        cases = " ".join(f"WHEN {drops[name]} THEN '{name}'" for name in acting)
        return f"CASE {cases} END" if cases else "NULL::VARCHAR"


def measured(sequences: str) -> str:
    """Return SQL for each sequence's `length`, and its count of `ambiguous` residues."""
    return f"(SELECT hi, lo, strlen(sequence) AS length, {_AMBIGUOUS} AS ambiguous FROM {sequences})"
