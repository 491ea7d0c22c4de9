"""What the main Snakemake process settles before any job runs."""

from pathlib import Path

from plmflow.core.documents import read_document
from plmflow.core.errors import InputError
from plmflow.core.locations import is_url
from plmflow.dag import nodes
from plmflow.dag.freshness import Freshness
from plmflow.dag.plan import Plan
from plmflow.dag.study import recall
from plmflow.ledger.files import MANIFEST, REJECTED


def commit_to(plan: Plan) -> None:
    """Before a real run: store the study for its jobs, and remember the sources for when they are gone."""
    plan.study.freeze()
    freshness = Freshness(plan)
    unread = {place for job in plan.jobs.values() if not freshness.is_done(job) for place in job.local_sources()}
    read = {place for job in plan.jobs.values() if freshness.is_done(job) for place in job.local_sources()}
    # A source that has changed is remembered as it was last read, until a job has read it again.
    plan.study.remember(
        place for place in plan.study.signatures if place in read or place not in unread or not recall(place)
    )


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
    if not isinstance(job, nodes.Ingest) or plan.study.config.ledger.malformed != "refuse":
        return
    if Freshness(plan).is_done(job) and (rejected := read_document(job.folder() / MANIFEST, "layer")["rejected"]):
        raise rejected_records_error(job.folder(), job.label, rejected)


def rejected_records_error(layer: Path, label: str, count: int) -> InputError:
    cause = f"{label} has the {count:,} malformed records listed here"
    return InputError(layer / REJECTED, cause, "Correct them, or set 'ledger.malformed: set_aside'.")
