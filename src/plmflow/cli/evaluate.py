"""`plmflow evaluate`."""

import logging
import re
import shutil
from argparse import Namespace
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.evaluation import evaluate, read_benchmark
from plmflow.benchmarks.inference import device_of, load_for_inference
from plmflow.benchmarks.probes import PROBE, ProbeConfig
from plmflow.cli.flags import allocation_from, context_from, settings_from
from plmflow.core.digest import name_of_set
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.core.locks import lock_file, locked
from plmflow.corpus.config import ValidationConfig
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.models.files import checkpoint_digest, expects_whole, read_config
from plmflow.sources.config import Columns
from plmflow.sources.reader import SourceReader
from plmflow.training.device import with_any_gpu
from plmflow.training.validation import validate
from plmflow.use.names import find_model

log = logging.getLogger(__name__)

_SEED = ValidationConfig().seed


def run(arguments: Namespace) -> None:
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
    if not any(getattr(arguments, name) for name in ("validation", "probe", *BENCHMARKS)):
        raise InputError(
            "evaluate", "there is nothing to score", "Give --validation, --proteingym, --peer, --dgeb or --probe."
        )
    for name, benchmark in BENCHMARKS.items():
        if benchmark.reads_validation_set and getattr(arguments, name) and not arguments.validation:
            raise InputError(f"--{name}", "it groups the validation proteins", "Give --validation too.")
    if arguments.out.is_dir():
        raise InputError(arguments.out, "it is a folder", "Give --out the name of a JSON file.")
    if arguments.validation and arguments.out.resolve() == arguments.validation.resolve():
        raise InputError(arguments.out, "it is the validation set", "Give --out another name.")
    if arguments.out.resolve() in map(Path.resolve, arguments.probe):
        raise InputError(arguments.out, "it is a probe's table", "Give --out another name.")
    if len(set(map(_stem_of, arguments.probe))) < len(arguments.probe):
        raise InputError("--probe", "two of the tables have the same name", "Rename one, or score them separately.")


def _stem_of(table: Path) -> str:
    return Path(re.sub(r"\.(gz|xz|bz2|zst)$", "", table.name)).stem


def _result(arguments: Namespace, work: Path) -> Document:
    allocation = with_any_gpu(allocation_from(arguments))
    flags = vars(arguments) | {"msa_crop": not arguments.no_msa_crop}
    # Everything is read first, so that bad input is refused before hours of scoring.
    columns = Columns(sequence=arguments.sequence_column)
    records = (
        list(SourceReader([arguments.validation], whole_headers=True, columns=columns)) if arguments.validation else []
    )
    benchmarks = _read_benchmarks(arguments, records, work / "benchmarks")
    checkpoint = find_model(arguments.model)
    length, blocks = context_from(arguments), Document()
    # A table may take minutes to split, so the model is found first.
    probes = {}
    for table in arguments.probe:
        probe = settings_from(Namespace(**flags, source=str(table)), ProbeConfig)
        probes[_stem_of(table)] = read_benchmark(PROBE.name, table, work / "benchmarks", probe, allocation), probe
    # A length is given to compare models, which must then see the same inputs.
    frame_as_whole = bool(length) or expects_whole(checkpoint, read_config(checkpoint).max_length)
    inputs = {"checkpoint": checkpoint_digest(checkpoint)} | {data.name: data.folder.name for data in benchmarks}
    if records:
        model = load_for_inference(checkpoint, allocation, "fp32", length, frame_as_whole)
        sequences = distinct_sequences(records)
        blocks["validation"] = validate(model, sequences, _SEED, device_of(model))
        inputs["validation_set"] = name_of_set(sequences)
    for data in benchmarks:
        config = settings_from(Namespace(**flags), BENCHMARKS[data.name].config)
        crops = length, frame_as_whole if BENCHMARKS[data.name].reads_validation_set else bool(length)
        blocks[data.name] = evaluate(checkpoint, data, config, work / "evaluations", allocation, *crops).block()
    for name, (data, probe) in probes.items():
        block = evaluate(checkpoint, data, probe, work / "evaluations", allocation, length, bool(length)).block()
        blocks.setdefault("probes", {})[name], inputs[f"probes.{name}"] = block, data.folder.name
        benchmarks.append(data)
        log.info("%s: %s", name, _in_words(block))
    simulated = any(data.manifest["simulated"] for data in benchmarks) or _are_simulated(records)
    provenance = {
        "simulated": simulated,
        "inputs": inputs,
        "settings": {
            "model": read_config(checkpoint).shape(),
            **({"max_length": length} if length else {}),
            "validation_seed": _SEED,
            "validation_precision": "fp32",
        },
        "tools": {name: version(name) for name in ("plmflow", "torch")},
    }
    return {"checkpoint": arguments.model, "simulated": simulated, **blocks, "provenance": provenance}


def _in_words(block: Document) -> str:
    def shown(of: Document) -> str:
        interval = " ({:.3f} to {:.3f})".format(*of["interval"]) if of["interval"] else ""
        return "undefined" if of["score"] is None else f"{of['score']:.3f}{interval}"

    baselines = (f"{name.replace('_', ' ')} {shown(of)}" for name, of in block["baselines"].items())
    classes = f" over {len(block['classes'])} classes" if block["classes"] else ""
    return f"{block['metric']}{classes} {shown(block)}; {'; '.join(baselines)}; chance {block['chance']:.3f}"


def _read_benchmarks(arguments: Namespace, validation: list[pa.RecordBatch], root: Path) -> list[BenchmarkData]:
    return [
        read_benchmark(name, folder, root, *((validation, _SEED) if benchmark.reads_validation_set else ()))
        for name, benchmark in BENCHMARKS.items()
        if (folder := getattr(arguments, name))
    ]


def _are_simulated(records: list[pa.RecordBatch]) -> bool:
    """Tell whether the proteins are the demo's, whose headers end with the word `simulated`."""
    return any(header.endswith(" simulated") for batch in records for header in batch["identifier"].to_pylist())
