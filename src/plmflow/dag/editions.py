"""Rebuilding a deleted corpus without disturbing the runs that it has already served.

Snakemake reruns every reader of a file that it makes again. So each rebuilding is a new edition, whose receipt has
a name of its own, and a finished run goes on naming the edition that it read.
"""

import re
from pathlib import Path

from plmflow.core import paths
from plmflow.core.documents import Document, read_document, update_document
from plmflow.dag.nodes import CorpusJob, Job

_MARK = re.compile(r"\.edition\d+(?=\.json$)")


def first_edition_of(output: Path) -> Path:
    """The path by which the plan knows any edition. Every edition's job writes it too."""
    return output.with_name(_MARK.sub("", output.name)) if output.is_relative_to(paths.RECEIPTS) else output


def edition_for(reader: Job, corpus: CorpusJob) -> Path:
    edition = _read(corpus)["readers"].get(reader.key, 0)
    return corpus.output.with_suffix(f".edition{edition}.json") if edition else corpus.output


def use_latest_edition(reader: Job, corpus: CorpusJob) -> None:
    record = _read(corpus)
    if record["latest"]:
        record["readers"][reader.key] = record["latest"]
        update_document(_record_of(corpus), "receipt", record)


def begin_edition(corpus: CorpusJob) -> None:
    """Call when its folder is found to be gone."""
    record = _read(corpus)
    update_document(_record_of(corpus), "receipt", record | {"latest": record["latest"] + 1})


def drop_lapsed_editions() -> None:
    for path in paths.RECEIPTS.glob("*corpus/*.edition*.json"):
        if not Path(read_document(path, "receipt")["folder"]).exists():
            path.unlink()


def _record_of(corpus: CorpusJob) -> Path:
    return paths.RECEIPTS / "editions" / corpus.output.name


def _read(corpus: CorpusJob) -> Document:
    path = _record_of(corpus)
    return read_document(path, "receipt") if path.exists() else {"latest": 0, "readers": {}}
