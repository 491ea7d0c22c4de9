"""Each task from the best of what a folder holds: its archive, that archive unpacked, or a table of examples."""

import logging
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.downloads import PinnedFile
from plmflow.benchmarks.folders import files_under, plain_name, sheet_of, streams_of
from plmflow.benchmarks.peer.databases import read_records
from plmflow.benchmarks.peer.examples import FLIP_COLUMNS, Examples, sequence_fields
from plmflow.benchmarks.peer.tasks import TASKS, Task
from plmflow.core.checksums import checksum_of
from plmflow.sources.containers import reporting_damage

log = logging.getLogger(__name__)

DATABASE = "data.mdb"


def read(folder: Path, scratch: Path) -> Contents:
    return Contents(list(TASKS), _parts(files_under(folder), scratch))


def _parts(files: list[Path], scratch: Path) -> Iterator[BenchmarkPart]:
    for task in TASKS.values():
        examples, verified, shortfall = Examples(task), False, ""
        if archive := next((file for file in files if _is_archive_of(task, file)), None):
            verified = checksum_of(archive) == task.md5
            _read_archive(task, archive, scratch, examples)
        elif unpacked := _unpacked_files(task, files):
            for split, file in unpacked.items():
                if task.flip_table:
                    examples.add_flip_rows(sheet_of(file, FLIP_COLUMNS))
                else:
                    examples.add_records(split, read_records(file, str(file)))
        elif table := next((file for file in files if _task_of_table(file) is task), None):
            examples.add_rows(sheet_of(table, ["split", *sequence_fields(task), task.target]))
            notes = ["it was read from a table, not from PEER's archive", examples.borrow_lacking_split()]
            shortfall = "; ".join(filter(None, notes))
        else:
            continue
        if examples.lacking:
            log.warning("%s is left out, since it has no %s split", task.name, " and no ".join(examples.lacking))
        else:
            yield BenchmarkPart(task.name, examples.tables(), verified=verified, shortfall=shortfall)


def _is_archive_of(task: Task, file: Path) -> bool:
    if not task.flip_table:
        return file.name == task.archive
    if file.suffix != ".zip" or "splits" not in file.name:
        return False
    with reporting_damage(str(file)), zipfile.ZipFile(file) as archive:
        return task.flip_table in (PurePosixPath(name).name for name in archive.namelist())


def _read_archive(task: Task, archive: Path, scratch: Path, examples: Examples) -> None:
    for stream in streams_of(archive, lambda name: name == (task.flip_table or DATABASE)):
        if task.flip_table:
            examples.add_flip_rows(sheet_of(stream, FLIP_COLUMNS))
        elif split := _split_of(task, Path(stream.place.rpartition(" > ")[2])):
            with (scratch / DATABASE).open("wb") as file:
                shutil.copyfileobj(stream.as_file(), file)
            examples.add_records(split, read_records(scratch / DATABASE, stream.place))


def _unpacked_files(task: Task, files: list[Path]) -> dict[str, Path]:
    if task.flip_table:
        table = next((file for file in files if plain_name(file) == task.flip_table), None)
        return {"all": table} if table else {}
    return {split: file for file in reversed(files) if file.name == DATABASE and (split := _split_of(task, file))}


def _split_of(task: Task, database: Path) -> str | None:
    return {f"{task.stem}_{name}.lmdb": split for name, split in task.split_names.items()}.get(database.parent.name)


def _task_of_table(file: Path) -> Task | None:
    """A table is named as its task or its archive, with anything after another `_`."""
    name = plain_name(file)
    if not name.endswith(".csv"):
        return None
    stems = {stem: task for task in TASKS.values() for stem in (task.name, task.stem)}
    fitting = [stem for stem in stems if f"{name.removesuffix('.csv')}_".startswith(f"{stem}_")]
    return stems[max(fitting, key=len)] if fitting else None


def downloads() -> list[PinnedFile]:
    return [PinnedFile(task.archive, task.address, task.md5) for task in TASKS.values()]


def test_proteins(data: BenchmarkData, task: str) -> Iterator[tuple[str, str]]:
    for row, proteins in enumerate(data.tables(task)["test"]["proteins"].to_pylist()):
        yield from ((f"test.{row}.{side}", sequence) for side, sequence in enumerate(proteins, start=1))
