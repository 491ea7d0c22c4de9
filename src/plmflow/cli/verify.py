"""`plmflow verify`."""

import logging
import sys
from argparse import Namespace

from humanfriendly import format_size

from plmflow.cli.tables import print_table
from plmflow.core.errors import InputError
from plmflow.ops.activity import require_quiet
from plmflow.ops.costs import Cost, Costs
from plmflow.ops.damage import altered_results, find_faults
from plmflow.ops.repair import Repair, carry_out, downloads_for, jobs_to_redo
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import read_resources
from plmflow.study import Config, load_plan

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if arguments.runs and not arguments.repair:
        raise InputError("--runs", "it goes with --repair", "Give both.")
    if arguments.repair:
        require_quiet()
    plan = load_plan()
    repairs = [Repair.of(fault) for fault in [*find_faults(), *altered_results(plan)]]
    rows = [(of.fault.path, of.fault.problem, "training again" if of.retrains else "--repair") for of in repairs]
    print_table(["path", "problem", "mended by"], rows)
    if not repairs:
        log.info("every file is sound")
        return
    chosen = [repair for repair in repairs if arguments.runs or not repair.retrains]
    kept = [repair for repair in repairs if repair not in chosen]
    redone = jobs_to_redo(plan, chosen)
    if chosen:
        log.info(
            "setting %d damaged files aside costs at most, once their work is needed again: %s",
            len(chosen),
            _cost(plan, redone),
        )
    if chosen and arguments.repair:
        log.info("done. They are in %s, which you may delete. Run snakemake again.", carry_out(chosen, redone))
    if kept:
        log.warning(
            "%s damaged, and left in place. Restore from a backup if you can. "
            "'plmflow verify --repair --runs' sets runs aside too; training them again costs %s",
            ", ".join(dict.fromkeys(str(repair.work) for repair in kept)),
            _cost(plan, jobs_to_redo(plan, kept)),
        )
    if kept or not arguments.repair:
        sys.exit(1)


def _cost(plan: Plan[Config], jobs: list[Job]) -> str:
    costs = Costs(plan, read_resources(), from_scratch=True)
    total = sum(map(costs.of, [*downloads_for(jobs), *jobs]), Cost())
    hours = f"{total.cpu_seconds / 3600:,.2f} CPU-hours, {total.gpu_seconds / 3600:,.2f} GPU-hours"
    return f"{len(jobs)} jobs, {hours} and {format_size(total.download_bytes)} of downloads"
