"""DGEB's data sets, each a folder of Parquet or CSV files that are named by their split."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.dgeb.tasks import LINK_COLUMNS, OWNER, REVISIONS, SEQUENCE_COLUMNS, TASKS, Task
from plmflow.benchmarks.downloads import PinnedFile, download_error
from plmflow.core.errors import InputError, first_line
from plmflow.sources.folders import files_under, plain_name, sheet_of

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".parquet", ".csv", ".tsv")

_SHARD = re.compile(r"-\d{5}-of-(\d{5})")
_NEIGHBOURS = 5


def read(folder: Path, scratch: Path) -> Contents:
    files = [file for file in files_under(folder) if plain_name(file).endswith(TABLE_SUFFIXES)]
    return Contents(list(TASKS), _parts(folder, files))


def _parts(folder: Path, files: list[Path]) -> Iterator[BenchmarkPart]:
    for task in TASKS.values():
        of_proteins, of_links = (_files_of(name, folder, files) if name else [] for name in (task.proteins, task.links))
        found = {split: [file for file in of_proteins if _split_of(file) == split] for split in task.splits}
        found |= {"links": of_links} if task.links else {}
        if lacking := [name for name, shards in found.items() if not _is_whole(shards)]:
            if of_proteins or of_links:
                log.warning("%s is left out, since files are missing: %s", task.name, ", ".join(lacking))
            continue
        tables = {name: _read_table(task, shards, name == "links") for name, shards in found.items()}
        _check(task, tables, found)
        is_pinned = all(set(file.parts) & set(REVISIONS.values()) for file in (*of_proteins, *of_links))
        yield BenchmarkPart(task.name, tables, verified=is_pinned)


def _files_of(data_set: str, folder: Path, files: list[Path]) -> list[Path]:
    """Find a data set in a folder of its name or in the hub's cache, preferring the pinned revision."""
    names = {data_set, f"datasets--{OWNER}--{data_set}"}
    own = [file for file in files if names & {folder.resolve().name, *file.relative_to(folder).parent.parts}]
    own = [file for file in own if REVISIONS[data_set] in file.parts] or own
    own = [file for file in own if file.suffix == ".parquet"] or own
    if len({(plain_name(file), _split_of(file)) for file in own}) < len(own):
        raise InputError(own[0].parent, f"there are several copies of {data_set}", "Keep one.")
    return own


def _split_of(file: Path) -> str:
    """Return the split that a file's name gives. As on the hub, a file that names none is `train`."""
    words = [*re.split(r"[^a-z]+", file.name.lower()), file.parent.name]
    return next((word for word in words if word in ("train", "test", "validation")), "train")


def _is_whole(shards: list[Path]) -> bool:
    stated = [int(match[1]) for file in shards if (match := _SHARD.search(file.name))]
    return len(shards) >= max(stated, default=1)


def _read_table(task: Task, files: list[Path], is_links: bool) -> pa.Table:
    columns = LINK_COLUMNS[task.kind] if is_links else task.columns
    numeric = columns[-1] if is_links or task.kind == "neighbours" else ""
    schema = pa.schema([(name, pa.float64() if name == numeric else pa.string()) for name in columns])
    table = pa.concat_tables(_read_file(file, schema) for file in files)
    if not len(table):
        raise InputError(files[0], "it has no rows", "Download or copy it again.")
    upper = {name: pc.ascii_upper(table[name]) if name in SEQUENCE_COLUMNS else table[name] for name in columns}
    return pa.table(upper)


def _read_file(file: Path, schema: pa.Schema) -> pa.Table:
    if file.suffix != ".parquet":
        rows = [
            {
                field.name: row.text(field.name) if field.type == pa.string() else row.number(field.name)
                for field in schema
            }
            for row in sheet_of(file, schema.names)
        ]
        return pa.Table.from_pylist(rows, schema)
    try:
        table = pq.ParquetFile(file).read().select(schema.names).cast(schema)
    except (pa.ArrowException, KeyError, OSError) as error:
        cause = f"it is no Parquet table of {', '.join(schema.names)} ({first_line(error)})"
        raise InputError(file, cause, "Download it again; a clone made without Git LFS holds only pointers.") from None
    for name in schema.names:
        if table[name].null_count:
            raise InputError(file, f"the column '{name}' has empty cells", "Fill them in, or remove their rows.")
    return table


def _check(task: Task, tables: dict[str, pa.Table], files: dict[str, list[Path]]) -> None:
    """Refuse now the data that would otherwise fail after the proteins were embedded."""
    train, place, cause = tables["train"], files["train"][0], ""
    if task.kind == "classes" and len(train["Label"].unique()) < 2:
        cause = "it has only one class"
    elif task.kind == "multi_label" and len(train["Entry"].unique()) < _NEIGHBOURS:
        cause = f"it has fewer than {_NEIGHBOURS} entries"
    elif task.kind == "neighbours" and set(train["Label"].to_pylist()[:-1]) != {0, 1}:
        cause = "its labels should be 0 and 1"
    elif task.kind == "distances":
        named = {entry for column in ("ID1", "ID2") for entry in tables["links"][column].to_pylist()}
        if unknown := named - set(train["Entry"].to_pylist()):
            cause = f"it lacks {min(unknown)}, which has distances"
    elif task.kind == "retrieval" and not {*tables["links"]["query_id"].to_pylist()} & {
        *tables["test"]["Entry"].to_pylist()
    }:
        place = files["links"][0]
        cause = "it judges none of the queries"
    if cause:
        raise InputError(place, cause, f"Use the published data of {task.name}.")


def downloads() -> Iterator[PinnedFile]:
    """List each data set's tables on the hub. A revision's listing gives each file's checksum."""
    # The hub's client is slow to import.
    from huggingface_hub import HfApi, RepoFile, hf_hub_url

    hub = HfApi(os.environ.get("HF_ENDPOINT", "").rstrip("/") or None)
    for data_set, revision in REVISIONS.items():
        repository = f"{OWNER}/{data_set}"
        try:
            listing = list(hub.list_repo_tree(repository, recursive=True, revision=revision, repo_type="dataset"))
        # The hub's client raises its own errors and those of whichever HTTP library it uses.
        except Exception as error:
            raise download_error("dgeb", repository, f"the hub lists no table ({first_line(error)})") from None
        if not (tables := [file for file in listing if isinstance(file, RepoFile) and _is_table(file.path)]):
            raise download_error("dgeb", repository, "the hub lists no table")
        for file in tables:
            url = hf_hub_url(repository, file.path, repo_type="dataset", revision=revision, endpoint=hub.endpoint)
            checksum = {"sha256": file.lfs.sha256} if file.lfs else {"git_blob": file.blob_id}
            yield PinnedFile(f"{data_set}/{revision}/{file.path}", url, **checksum)


def _is_table(name: str) -> bool:
    return ".." not in PurePosixPath(name).parts and plain_name(Path(name)).endswith(TABLE_SUFFIXES)


def test_proteins(data: BenchmarkData, task: str) -> Iterator[tuple[str, str]]:
    split = TASKS[task].splits[-1]
    for row, cells in enumerate(data.tables(task)[split].to_pylist()):
        yield from ((f"{split}.{row}.{column}", cells[column]) for column in SEQUENCE_COLUMNS if column in cells)
