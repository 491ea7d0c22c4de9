"""`plmflow embed`."""

import logging
from argparse import Namespace
from pathlib import Path

import numpy as np

from plmflow.benchmarks.embedding import Embedder
from plmflow.benchmarks.inference import load_for_inference, max_residues
from plmflow.cli.flags import allocation_from, context_from
from plmflow.core.arrow import unpack_strings
from plmflow.core.errors import InputError
from plmflow.models.encoder import Encoder
from plmflow.models.files import checkpoint_digest
from plmflow.sources.config import Columns
from plmflow.sources.reader import SourceReader
from plmflow.training.device import with_any_gpu
from plmflow.use.embedding_file import embed_file
from plmflow.use.names import find_model
from plmflow.use.origin import origin_of

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    source: Path = arguments.file
    if arguments.out.is_dir() or arguments.out.resolve() == source.resolve():
        raise InputError(arguments.out, "it is a folder, or the input", "Give --out the name of a new Parquet file.")
    allocation, length = with_any_gpu(allocation_from(arguments)), context_from(arguments)
    checkpoint = find_model(arguments.model)
    model = load_for_inference(checkpoint, allocation, arguments.precision, length, needs_head=False)
    embedder = Embedder(model, arguments.layer)
    columns = Columns(sequence=arguments.sequence_column, identifier=arguments.identifier_column)
    # A first reading finds a bad record before hours of work. A pipe can be read only once.
    residues = _survey(SourceReader([source], columns=columns), model) if source.is_file() else None
    about = {
        "checkpoint": checkpoint_digest(checkpoint),
        "simulated": origin_of(checkpoint).is_simulated,
        "layer": arguments.layer % (model.config.layers + 1),
        "max_length": model.config.max_length,
        "precision": arguments.precision,
        "per_residue": arguments.per_residue,
    }
    embed_file(embedder, SourceReader([source], columns=columns), residues, arguments.out, about)
    log.info(
        "wrote %s%s", arguments.out, ", from a model that was trained on simulated data" * bool(about["simulated"])
    )


def _survey(records: SourceReader, model: Encoder) -> int:
    residues = too_long = unknown = 0
    for batch in records:
        letters, offsets = unpack_strings(batch["sequence"])
        residues, too_long = residues + len(letters), too_long + int(np.sum(np.diff(offsets) > max_residues(model)))
        unknown += int(np.bincount(letters, minlength=256)[model.alphabet.by_byte == model.alphabet.unknown].sum())
    log.info("embedding %s proteins of %s residues", f"{records.accepted:,}", f"{residues:,}")
    if too_long:
        log.info("%s have over %s residues, and are read in equal pieces", f"{too_long:,}", f"{max_residues(model):,}")
    if unknown:
        log.info("%s residues have no token in this model, and are read as <unk>", f"{unknown:,}")
    return residues
