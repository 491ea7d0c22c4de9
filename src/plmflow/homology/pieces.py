"""Storing a long search piece by piece, with the same versions of its programs from first to last."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from plmflow.core.atomic import storing
from plmflow.core.documents import read_document, update_document
from plmflow.core.errors import PlmflowError
from plmflow.core.requeueing import note_stored_piece

_PROGRAMS = "programs.json"


@contextmanager
def storing_piece(path: Path, search: Path, versions: Mapping[str, str]) -> Iterator[Path]:
    """Give a draft, which becomes `path` if the block succeeds. `search` is the folder of the whole search."""
    _require_same(search, versions)
    with storing(path) as draft:
        yield draft
        # Another job may have stored the first piece meanwhile.
        _require_same(search, versions)
        update_document(search / _PROGRAMS, "programs", {"versions": versions})
    note_stored_piece()


def versions_in(search: Path) -> dict[str, str]:
    """Empty until a piece is stored."""
    return read_document(search / _PROGRAMS, "programs")["versions"] if (search / _PROGRAMS).exists() else {}


def _require_same(search: Path, versions: Mapping[str, str]) -> None:
    for program, earlier in versions_in(search).items():
        if versions.get(program, earlier) != earlier:
            raise PlmflowError(
                search,
                f"this search was begun with {program} {earlier}, and this job has {versions[program]}",
                "Two versions may not find the same hits. Go back to the first, or delete this folder to search anew. "
                f"If you know them to agree, delete only its {_PROGRAMS}.",
            )
