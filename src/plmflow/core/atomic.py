"""Writes that are seen whole or not at all, even after a kill or a full disk."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plmflow.core.checksums import checksum_file_of, write_checksum
from plmflow.core.locks import locked


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the path of a draft, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _new_draft_of(path)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
        _flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def storing(path: Path) -> Iterator[Path]:
    """Do as `replacing` does for a file of the store, and then record the file's checksum."""
    with replacing(path) as draft:
        yield draft
        checksum_file_of(path).unlink(missing_ok=True)
    write_checksum(path)


@contextmanager
def replacing_from_folder(path: Path) -> Iterator[Path]:
    """Do as `replacing` does, for a library that writes a temporary file beside the draft and then renames it.

    The draft has a folder to itself, so all that a kill leaves is known as a draft.
    """
    with replacing(path) as draft:
        draft.touch()
        (folder := _new_draft_of(path)).mkdir()
        try:
            yield (written := folder / path.name)
            # The umask decides who may read it, as for any new file. Some file systems have no modes to set.
            with suppress(OSError):
                shutil.copymode(draft, written)
            written.replace(draft)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_drafts(folder: Path) -> None:
    """Delete what killed writers left. Only the holder of the folder's lock may call this."""
    for draft in folder.glob(".*.partial"):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def write_if_changed(path: Path, text: str) -> None:
    """Write the file unless it has this text already, so that Snakemake sees no change."""
    if not path.is_file() or path.read_bytes() != text.encode():
        with replacing(path) as draft:
            draft.write_bytes(text.encode())


def build_once(folder: Path, fill: Callable[[Path], None]) -> None:
    """Unless `folder` exists, have `fill` write it elsewhere, record its checksums, and move it into place."""
    if folder.exists():
        return
    with locked(folder):
        if folder.exists():
            return
        draft = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            fill(draft)
            for path in [path for path in draft.rglob("[!.]*") if path.is_file()]:
                write_checksum(path)
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            draft.rename(folder)
            _flush(folder.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _new_draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
