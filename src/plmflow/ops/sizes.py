"""How much data a source holds, as far as can be told without reading or fetching it."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from plmflow.benchmarks.plan import ReadProbe
from plmflow.core import paths
from plmflow.core.documents import read_document
from plmflow.core.errors import InputError
from plmflow.core.locations import files_matching, is_url, resolve
from plmflow.leakage.plan import ReadPfam, StoreProteins
from plmflow.ledger.files import MANIFEST
from plmflow.ledger.plan import Download, Ingest
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import ModelConfig
from plmflow.models.files import CONFIG, read_config
from plmflow.pipeline.study import Study
from plmflow.sources.fetch import archived_path
from plmflow.sources.releases import read_releases
from plmflow.splits.plan import Cluster, Write
from plmflow.study import Config
from plmflow.training.plan import StartingWeights

MEAN_LENGTH = 370
# CoPeP's ten archives are 1.4 TB for 2.35 billion records.
_ARCHIVE_BYTES = 600
_PLAIN_BYTES, _COMPRESSED_BYTES = 450, 240
# This is assumed if nothing says otherwise. UniRef100 had 11 million records in 2010 and 436 million in 2024.
_UNIREF_2010, _UNIREF_GROWTH = 11e6, 1.3
_SHARE_OF_UNIREF100 = {"uniref100": 1.0, "uniref90": 0.5, "uniref50": 0.17}
_SWISSPROT_RECORDS, _SWISSPROT_BYTES = 570_000, 1.6e9
_KNOWN_FILES = {"pfamseq.gz": 81_514_348, "uniprot_dev.fasta.zip": 10_000}
_UNKNOWN_FILE = 10_000
_PFAM_FAMILIES = 24_076
# This is roughly the size of Pfam-A.hmm.gz.
_PROFILE_BYTES = 14_000
# A release adds this share beyond its growth, and so removes as much.
_TURNOVER = 0.1


class Sizes:
    def __init__(self, study: Study[Config]) -> None:
        self._mirrors = [resolve(mirror, Path()) for mirror in study.config.sources.mirrors]
        self._papers_counts = {row.release: row.records for row in read_releases(paths.BUNDLE / "config/releases.tsv")}

    def records_in(self, download: Download) -> float:
        # A table that came with the paper's preset has UniRef100's counts, whichever database is asked for.
        stated = download.source.records
        if stated and (download.database == "uniref100" or stated != self._papers_counts.get(download.source.release)):
            return stated
        if download.locations:
            return sum(_records_at(file) for place in download.locations for file in _files_at(place))
        if archive := self._on_a_local_mirror(download):
            return _records_at(str(archive))
        if download.database == "swissprot":
            return _SWISSPROT_RECORDS
        return self._uniref100(download.source.release) * _SHARE_OF_UNIREF100[download.database]

    def bytes_to_fetch(self, download: Download) -> float:
        if download.locations:
            remote = [place for place in download.locations if _is_remote(place)]
            return self.records_in(download) * _COMPRESSED_BYTES * len(remote) / len(download.locations)
        if self._on_a_local_mirror(download) or not any(map(_is_remote, self._mirrors)):
            return 0
        if download.database == "swissprot":
            return _SWISSPROT_BYTES
        # One archive holds all three levels.
        is_whole = download.database == "uniref100"
        return (self.records_in(download) if is_whole else self._uniref100(download.source.release)) * _ARCHIVE_BYTES

    def _uniref100(self, release: str) -> float:
        years = min(int(release[:4]), 2024) - 2010
        return self._papers_counts.get(release) or float(_UNIREF_2010 * _UNIREF_GROWTH**years)

    def records(self, layer: Ingest) -> float:
        return self._built(layer, "records") or self.records_in(layer.download)

    def new_sequences(self, layer: Ingest) -> float:
        before = self.records(layer.parent) if layer.parent else 0
        return self._built(layer, "sequences") or max(0, self.records(layer) - before) + _TURNOVER * before

    def of_set(self, layer: Ingest, name: str) -> float:
        if name in ("union", "replay"):
            return sum(map(self.new_sequences, layer.history if name == "union" else layer.history[:-1]))
        if name == "forget":
            return _TURNOVER * self.records(layer.parent) if layer.parent else 0
        return self.new_sequences(layer) if name in ("added", "novel") else self.records(layer)

    def names_clusters(self, layer: Ingest, level: object) -> bool:
        """Tell whether a layer names its records' clusters. One that is not built will if it comes as UniRef's XML."""
        with suppress(InputError):
            return level in read_document(layer.folder() / MANIFEST, "layer").get("clusters", [])
        download = layer.download
        is_xml = all(re.search(r"\.(xml|tar)\b", place) for place in download.locations)
        return isinstance(level, str) and is_xml and download.database != "swissprot"

    def residues_of(self, proteins: StoreProteins) -> float:
        """Estimate the number of residues in one of the leakage study's sets."""
        if isinstance(proteins.source, Ingest):
            return MEAN_LENGTH * self.records(proteins.source)
        assert isinstance(proteins.source, Write | Cluster)
        config, whole = proteins.source.choice.config, self.records_in(proteins.source.choice.downloads[0])
        size = {"train": whole, "valid": config.valid}.get(proteins.label, config.test)
        return MEAN_LENGTH * as_count(size, whole)

    def residues_of_table(self, table: ReadProbe) -> float:
        """Take a table's bytes for its residues, which fill most of it."""
        return Path(table.source).stat().st_size if Path(table.source).is_file() else 0

    def pfam_families(self, pfam: ReadPfam) -> float:
        files = [Path(place) for place in pfam.profiles.locations if not is_url(place) and Path(place).is_file()]
        return sum(file.stat().st_size for file in files) / _PROFILE_BYTES if files else _PFAM_FAMILIES

    def _built(self, layer: Ingest, count: str) -> int:
        try:
            return int(read_document(layer.folder() / MANIFEST, "layer")[count])
        except InputError:
            return 0

    def _on_a_local_mirror(self, download: Download) -> Path | None:
        copies = (
            Path(mirror, archived_path(download.database, download.source.release))
            for mirror in self._mirrors
            if not is_url(mirror)
        )
        return next((path for path in copies if path.is_file()), None)


def shape_of(weights: StartingWeights) -> ModelConfig | None:
    """Take a checkpoint's shape from its files if they are on this machine, or else from a size in its name."""
    for folder in (weights.folder() if weights.output.exists() else None, Path(resolve(weights.name, Path()))):
        if folder and (folder / CONFIG).is_file():
            return read_config(folder)
    for name, architecture in ARCHITECTURES.items():
        for size in architecture.sizes:
            if re.search(rf"{name}.*[_-]{size}", weights.name, re.IGNORECASE):
                return ModelConfig.model_validate({"architecture": name, "size": size})
    return None


def as_count(size: float, whole: float) -> float:
    """Turn a split's size into a count. It is given as a fraction, or as a count from 1 up."""
    return size if size >= 1 else size * whole


def _is_remote(location: str) -> bool:
    return is_url(location) and urlsplit(location).hostname not in ("localhost", "127.0.0.1", "::1")


def _files_at(location: str) -> list[str]:
    return [location] if is_url(location) else files_matching(location)


def _records_at(location: str) -> float:
    path = Path(location)
    if is_url(location) or not path.is_file():
        return _KNOWN_FILES.get(path.name, _UNKNOWN_FILE)
    if ".tar" in path.suffixes or ".xml" in path.suffixes:
        return path.stat().st_size / _ARCHIVE_BYTES
    return path.stat().st_size / (
        _COMPRESSED_BYTES if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".zip", ".parquet") else _PLAIN_BYTES
    )
