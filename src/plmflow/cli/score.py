"""`plmflow score`."""

import csv
import logging
import sys
from argparse import Namespace

from plmflow.benchmarks.mutants import as_table
from plmflow.cli.flags import allocation_from
from plmflow.core.errors import InputError
from plmflow.core.tables import inert
from plmflow.models.files import read_config
from plmflow.use.names import find_model, name_of
from plmflow.use.origin import origin_of
from plmflow.use.variants import SCORE, all_singles, read_variants, wild_type

log = logging.getLogger(__name__)

_PICTURES = (".png", ".pdf", ".svg")
_MOST_DRAWN = 5000


def run(arguments: Namespace) -> None:
    allocation, sequence, offset = allocation_from(arguments), wild_type(arguments.sequence), arguments.offset
    if (picture := arguments.heat_map) and not (arguments.all_singles and picture.suffix.lower() in _PICTURES):
        remedy = f"Give --all-singles, and a name that ends in one of {', '.join(_PICTURES)}."
        raise InputError("--heat-map", "it draws all single substitutions into a picture's file", remedy)
    if picture and len(sequence) > _MOST_DRAWN:
        raise InputError("--heat-map", f"it draws at most {_MOST_DRAWN:,} positions", "Give one domain, with --offset.")
    checkpoint = find_model(arguments.model)
    config = read_config(checkpoint)
    table = (
        all_singles(sequence, offset, config.alphabet)
        if arguments.all_singles
        else read_variants(
            arguments.mutants, arguments.column, sequence, offset, config.alphabet, arguments.skip_unscorable
        )
    )
    if len(sequence) + 2 > config.max_length:
        log.info("the model reads %d tokens at most, so each position is scored in such a window", config.max_length)
    if is_simulated := origin_of(checkpoint).is_simulated:
        log.warning("this model was trained on simulated data")

    # torch is imported only now, so that a mistake in the table is reported at once.
    from plmflow.benchmarks.inference import MaskedMarginals, load_for_inference
    from plmflow.training.device import with_any_gpu

    model = load_for_inference(checkpoint, with_any_gpu(allocation), arguments.precision)
    mutants = list(filter(None, table.mutants))
    scores = MaskedMarginals(model).score(sequence, as_table(mutants)).tolist()
    if picture:
        from plmflow.use.heat_map import draw_heat_map

        title = name_of(arguments.model)[-60:] + ", trained on simulated data" * is_simulated
        draw_heat_map(picture, sequence, zip(mutants, scores, strict=True), offset, title)
    writer, texts = csv.writer(sys.stdout, lineterminator="\n"), (f"{score:.6f}" for score in scores)
    writer.writerow([*map(inert, table.header), SCORE])
    for cells, mutant in zip(table.rows, table.mutants, strict=True):
        writer.writerow([*map(inert, cells), next(texts) if mutant else ""])
