"""What the main Snakemake process settles before it builds the DAG."""

from pathlib import Path

from plmflow.core.documents import read_document
from plmflow.core.errors import InputError
from plmflow.core.locations import is_url
from plmflow.dag import nodes
from plmflow.dag.editions import begin_edition, drop_lapsed_editions
from plmflow.dag.plan import Plan
from plmflow.ledger.files import MANIFEST, REJECTED


def drop_false_receipts(plan: Plan) -> None:
    """Forget work whose stored files are gone, so that it is done again if, and only if, it is needed."""
    in_use: set[nodes.Job] = set()
    for job in reversed(plan.jobs.values()):
        if isinstance(job, nodes.Target):
            continue
        if job.output.exists() and not is_true(job, job in in_use):
            if isinstance(job, nodes.CorpusJob):
                begin_edition(job)
            # The log and the note would make it look like a job that was killed.
            for path in (job.output, job.log, job.run_note):
                path.unlink(missing_ok=True)
        if not job.output.exists():
            in_use.update(job.needs)
    drop_lapsed_editions()


def is_true(job: nodes.Job, needs_files: bool) -> bool:
    try:
        receipt = job.receipt()
    except InputError:
        return False
    if isinstance(job, nodes.Download):
        return not needs_files or all(path.exists() for path in job.files())
    return all(Path(folder).exists() for folder in [receipt.get("folder", "."), *receipt.get("collections", [])])


def require_sources(plan: Plan, job: nodes.Job) -> None:
    """Say now that a file is missing, not after days of other work."""
    for location in job.locations if isinstance(job, nodes.Download) else []:
        if not is_url(location) and plan.study.signatures[location] is None:
            raise InputError(
                location,
                f"there is no readable file here, and it is the source of {job.label}",
                f"Correct the path: those in {plan.study.config.releases} start from that table's folder, "
                "and those in the config from the working directory.",
            )


def require_nothing_set_aside(plan: Plan, job: nodes.Job) -> None:
    """`ledger.malformed` is in no key, so going back to `refuse` runs no job that would notice."""
    if not isinstance(job, nodes.Ingest) or plan.study.config.ledger.malformed != "refuse" or not job.output.exists():
        return
    if rejected := read_document(job.folder() / MANIFEST, "layer")["rejected"]:
        raise rejected_records_error(job.folder(), job.label, rejected)


def rejected_records_error(layer: Path, label: str, count: int) -> InputError:
    cause = f"{label} has the {count:,} malformed records listed here"
    return InputError(layer / REJECTED, cause, "Correct them, or set 'ledger.malformed: set_aside'.")
