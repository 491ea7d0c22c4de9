"""The commands that score with a checkpoint: `plmflow evaluate` and `score`."""

import csv
import logging
import os
import shutil
import sys
from argparse import Namespace
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import pyarrow as pa

from plmflow.benchmarks import mutants
from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.evaluation import evaluate, read_benchmark
from plmflow.benchmarks.inference import device_of, load_for_inference
from plmflow.cli.flags import allocation_from, settings_from
from plmflow.core.digest import name_of_set
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.core.locks import lock_file, locked
from plmflow.core.tables import Row, Sheet, inert
from plmflow.corpus.config import ValidationConfig
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.models.architectures import ARCHITECTURES, Alphabet
from plmflow.models.files import checkpoint_digest, locate, read_config
from plmflow.sources.folders import sheet_of
from plmflow.sources.reader import SourceReader
from plmflow.sources.records import normalise
from plmflow.training.device import with_any_gpu
from plmflow.training.validation import validate

log = logging.getLogger(__name__)

_SEED = ValidationConfig().seed


def run_evaluate(arguments: Namespace) -> None:
    _check_flags(arguments)
    out: Path = arguments.out
    # The folder outlives a failure or a kill, so that the same command continues.
    work = out.with_name(f".{out.name}.work")
    try:
        with locked(work):
            write_document(out, "result", _result(arguments, work))
            shutil.rmtree(work, ignore_errors=True)
    finally:
        if not (work / "evaluations").exists():
            shutil.rmtree(work, ignore_errors=True)
            lock_file(work).unlink(missing_ok=True)
    log.info("wrote %s", out)


def _check_flags(arguments: Namespace) -> None:
    if not any(getattr(arguments, name) for name in ("validation", *BENCHMARKS)):
        raise InputError("evaluate", "there is nothing to score", "Give --validation, --proteingym, --peer or --dgeb.")
    for name, benchmark in BENCHMARKS.items():
        if benchmark.reads_validation_set and getattr(arguments, name) and not arguments.validation:
            raise InputError(f"--{name}", "it groups the validation proteins", "Give --validation too.")
    if arguments.out.is_dir():
        raise InputError(arguments.out, "it is a folder", "Give --out the name of a JSON file.")
    if arguments.validation and arguments.out.resolve() == arguments.validation.resolve():
        raise InputError(arguments.out, "it is the validation set", "Give --out another name.")


def _result(arguments: Namespace, work: Path) -> Document:
    allocation = with_any_gpu(allocation_from(arguments))
    flags = vars(arguments) | {"msa_crop": not arguments.no_msa_crop}
    # Everything is read first, so that bad input is refused before hours of scoring.
    records = list(SourceReader([arguments.validation], whole_headers=True)) if arguments.validation else []
    benchmarks = _read_benchmarks(arguments, records, work / "benchmarks")
    checkpoint = locate(arguments.model)
    blocks: Document = {}
    inputs = {"checkpoint": checkpoint_digest(checkpoint)} | {data.name: data.folder.name for data in benchmarks}
    if records:
        model = load_for_inference(checkpoint, allocation)
        sequences = distinct_sequences(records)
        blocks["validation"] = validate(model, sequences, _SEED, device_of(model))
        inputs["validation_set"] = name_of_set(sequences)
    for data in benchmarks:
        config = settings_from(Namespace(**flags), BENCHMARKS[data.name].config)
        blocks[data.name] = evaluate(checkpoint, data, config, work / "evaluations", allocation).block()
    simulated = any(data.manifest["simulated"] for data in benchmarks) or _are_simulated(records)
    provenance = {
        "simulated": simulated,
        "inputs": inputs,
        "settings": {
            "model": read_config(checkpoint).shape(),
            "validation_seed": _SEED,
            "validation_precision": "fp32",
        },
        "tools": {name: version(name) for name in ("plmflow", "torch")},
    }
    return {"checkpoint": arguments.model, "simulated": simulated, **blocks, "provenance": provenance}


def _read_benchmarks(arguments: Namespace, validation: list[pa.RecordBatch], root: Path) -> list[BenchmarkData]:
    return [
        read_benchmark(name, folder, root, *((validation, _SEED) if benchmark.reads_validation_set else ()))
        for name, benchmark in BENCHMARKS.items()
        if (folder := getattr(arguments, name))
    ]


def _are_simulated(records: list[pa.RecordBatch]) -> bool:
    """Tell whether the proteins are the demo's, whose headers end with the word `simulated`."""
    return any(header.endswith(" simulated") for batch in records for header in batch["identifier"].to_pylist())


_SCORE = "score"


def run_score(arguments: Namespace) -> None:
    allocation = allocation_from(arguments)
    sequence = _wild_type(arguments.sequence)
    sheet = sheet_of(arguments.mutants, [mutants.COLUMN])
    listed = [mutants.Mutant.of(row, sequence) for row in sheet]
    if not listed:
        raise InputError(arguments.mutants, "it lists no mutant", "Add a row such as A14D under the header.")
    checkpoint = locate(arguments.model)
    config = read_config(checkpoint)
    for row, mutant in zip(sheet, listed, strict=True):
        _check_letters(row, mutant, sequence, ARCHITECTURES[config.architecture].alphabet)
    if len(sequence) + 2 > config.max_length:
        log.info("the model reads %d tokens at most, so each position is scored in such a window", config.max_length)

    # torch is imported only now, so that a mistake in the table is reported at once.
    from plmflow.benchmarks.inference import MaskedMarginals, load_for_inference
    from plmflow.training.device import with_any_gpu

    model = load_for_inference(checkpoint, with_any_gpu(allocation), arguments.precision)
    scores = MaskedMarginals(model).score(sequence, mutants.as_table(listed))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*map(inert, _own_columns(sheet)), _SCORE])
    writer.writerows([*map(inert, row.cells), f"{score:.6f}"] for row, score in zip(sheet, scores, strict=True))


def _wild_type(text: str) -> str:
    if os.path.isfile(text):  # noqa: PTH113 (Path's version raises on a name as long as a protein)
        sequences = (sequence for batch in SourceReader([Path(text)]) for sequence in batch["sequence"].to_pylist())
        first, *others = islice(sequences, 2)
        if others:
            raise InputError(text, "it holds several proteins", "Give the wild type alone.")
        return str(first)
    try:
        return normalise(text.partition("\n")[2] if text.startswith(">") else text)
    except ValueError as error:
        raise InputError("--sequence", f"it is no file, and as a protein it {error}", "Correct it.") from None


def _check_letters(row: Row, mutant: mutants.Mutant, sequence: str, alphabet: Alphabet) -> None:
    for letter in (*mutant.residues, *(sequence[position - 1] for position in mutant.positions)):
        if letter not in alphabet.tokens:
            raise InputError(row.place, f"the model has no token for {letter}", "Remove the row.")


def _own_columns(sheet: Sheet) -> list[str]:
    """Name the user's columns. One that is already called `score` is kept under another name."""
    header = list(sheet.header)
    header[sheet.index_of(mutants.COLUMN) or 0] = mutants.COLUMN
    for index, name in enumerate(header):
        if name.casefold() == _SCORE:
            while name.casefold() in map(str.casefold, header):
                name = f"input_{name}"
            log.warning("the table has a column '%s' already; it is now '%s'", header[index], name)
            header[index] = name
    return header
