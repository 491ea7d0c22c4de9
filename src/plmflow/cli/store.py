"""The commands that look after the store: `plmflow gc` and `verify`."""

import logging
import shutil
import sys
from argparse import Namespace
from pathlib import Path

from plmflow.cli.tables import print_table
from plmflow.core import paths
from plmflow.core.errors import InputError
from plmflow.core.messages import format_bytes
from plmflow.ops.activity import require_quiet
from plmflow.ops.costs import Cost, Costs
from plmflow.ops.damage import Repair, altered_results, carry_out, downloads_for, find_faults, jobs_to_redo
from plmflow.ops.garbage import find_garbage
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import read_resources
from plmflow.study import Config, load_plan

log = logging.getLogger(__name__)

_BEFORE_DELETING_RUNS = (
    "--delete --runs deletes them, for good. To keep one, such as one that was begun with an earlier --config, "
    f"first put its settings under 'experiments' in {paths.CONFIG}."
)


def run_gc(arguments: Namespace) -> None:
    plan = load_plan()
    # A run with --config must not make the config file's own runs look abandoned.
    of_the_file = [load_plan({})] if plan.study.overrides else []
    if arguments.delete:
        require_quiet()
    sizes = {garbage: garbage.size for garbage in find_garbage(plan, *of_the_file)}
    print_table(["kind", "bytes", "path"], [(garbage.kind, size, garbage.path) for garbage, size in sizes.items()])
    for garbage in (garbage for garbage in sizes if garbage.about):
        log.info("%s is of %s", garbage.path, garbage.about)
    runs = sum(size for garbage, size in sizes.items() if garbage.kind == "run")
    cheap = sum(sizes.values()) - runs
    for garbage in sizes if arguments.delete else ():
        if (garbage.kind != "run" or arguments.runs) and garbage.path.exists():
            _delete(garbage.path)
    log.info(
        "%s of corpora and drafts: %s", format_bytes(cheap), "deleted" if arguments.delete else "--delete deletes them"
    )
    if runs:
        outcome = "deleted" if arguments.delete and arguments.runs else _BEFORE_DELETING_RUNS
        log.info("%s of runs with other settings: %s", format_bytes(runs), outcome)


def _delete(path: Path) -> None:
    if path.is_file():
        path.unlink()
        return
    # A folder is renamed first, so that an interruption leaves no half of it under a name that means finished.
    shutil.rmtree(path.rename(path.with_name(f".{path.name}.deleted.partial")))


def run_verify(arguments: Namespace) -> None:
    if arguments.runs and not arguments.repair:
        raise InputError("--runs", "it goes with --repair", "Give both.")
    if arguments.repair:
        require_quiet()
    plan = load_plan()
    repairs = [Repair.of(fault) for fault in [*find_faults(), *altered_results(plan)]]
    rows = [(fix.fault.path, fix.fault.problem, "retraining" if fix.retrains else "a repair") for fix in repairs]
    print_table(["path", "problem", "mended by"], rows)
    if not repairs:
        log.info("every file is sound")
        return
    chosen = [repair for repair in repairs if arguments.runs or not repair.retrains]
    kept = [repair for repair in repairs if repair not in chosen]
    redone = jobs_to_redo(plan, chosen)
    if chosen:
        log.info("--repair sets the damaged work aside. Making it again takes at most %s", _cost(plan, redone))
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
    return f"{len(jobs)} jobs, {hours} and {format_bytes(total.download_bytes)} of downloads"
