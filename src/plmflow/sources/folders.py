"""Finding a publisher's files in a folder, however they were unpacked or compressed."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.core.locations import every_file_under, open_input, text_of
from plmflow.core.tables import MAX_BYTES, Sheet
from plmflow.sources.containers import Stream, unwrap

# A file of this name marks the folder's data as simulated.
SIMULATED = "SIMULATED.txt"

_COMPRESSED = (".gz", ".xz", ".bz2", ".zst")


def files_under(folder: Path) -> list[Path]:
    """List a folder's files, the shallowest first. Links are followed, and hidden files are left out."""
    if not folder.is_dir():
        raise InputError(folder, "there is no folder here", "Give the folder that holds the files.")
    files = every_file_under(folder, lambda name: not name.startswith((".", "__MACOSX")))
    return sorted((file for file in files if not file.name.startswith(".")), key=lambda path: (len(path.parts), path))


def plain_name(path: Path) -> str:
    return path.stem if path.suffix in _COMPRESSED else path.name


def streams_of(path: Path, wanted: Callable[[str], bool] = lambda _: True) -> Iterator[Stream]:
    """Yield the file itself, decompressed, or those members of an archive whose names are wanted."""
    with open_input(path) as file:
        yield from unwrap(file, path, lambda name: not name.startswith(".") and wanted(name))


def contents_of(stream: Stream) -> bytes:
    data = bytearray()
    for block in stream.blocks():
        data += block
        if len(data) > MAX_BYTES:
            raise InputError(stream.place, f"it holds over {MAX_BYTES >> 20} MiB", "Check that it is the right file.")
    return bytes(data)


def sheet_of(source: Path | Stream, required: Sequence[str]) -> Sheet:
    return Sheet(table_text(source), source.place if isinstance(source, Stream) else source, required)


def table_text(source: Path | Stream) -> str:
    if isinstance(source, Stream):
        return text_of(contents_of(source), source.place)
    for stream in streams_of(source):
        if not stream.file_name:
            return table_text(stream)
    raise InputError(source, "it is a workbook or an archive, not a table", "Save it as CSV.")
