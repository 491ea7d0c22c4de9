"""`plmflow compare`."""

import logging
from argparse import Namespace

from plmflow.cli.tables import print_table
from plmflow.core import paths
from plmflow.core.errors import InputError
from plmflow.experiments.comparison import COLUMNS, rows_of
from plmflow.experiments.plan import ExperimentsPlan, Pair
from plmflow.study import load_plan

log = logging.getLogger(__name__)

_MOST_LISTED = 6


def run(arguments: Namespace) -> None:
    pairs = load_plan().of(ExperimentsPlan).pairs(arguments.names, arguments.against)
    rows = list(rows_of(pairs))
    if not rows:
        remedy = f"Run: snakemake {_to_build(pairs[-1:]) or 'all experiments'}"
        raise InputError(paths.RESULTS, "none of these results is built with the present settings", remedy)
    print_table(COLUMNS, ([_cell(value) for value in row.values()] for row in rows))
    # Earlier years are built only on request, so they are missed only where something was there to compare.
    last = {pair.own.name: pair for pair in pairs}
    missed = [pair for pair in pairs if pair.own.result.path.exists() or last[pair.own.name] is pair]
    if targets := _to_build(missed):
        log.warning("some results are not built with the present settings. Run: snakemake %s", targets)
    if any(
        row["score"] == "perplexity" and row["difference"] and "proteins" not in str(row["interval_over"])
        for row in rows
    ):
        log.warning(
            "some models were validated without keeping each protein's loss. Building "
            "results/comparisons/experiments.json or methods.json validates them again"
        )


def _to_build(pairs: list[Pair]) -> str:
    missing = list(
        dict.fromkeys(str(of.result.path) for pair in pairs for of in pair.sides if not of.result.is_current)
    )
    return " ".join(missing[:_MOST_LISTED]) + (
        f" (and {len(missing[_MOST_LISTED:])} more)" if missing[_MOST_LISTED:] else ""
    )


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return float(f"{value:.7g}") if isinstance(value, float) else value
