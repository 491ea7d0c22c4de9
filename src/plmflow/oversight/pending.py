"""Which jobs some targets still need."""

from collections.abc import Iterable, Sequence

from plmflow.dag.freshness import Freshness
from plmflow.dag.nodes import Job
from plmflow.dag.plan import Plan
from plmflow.dag.targets import job_named, listed_jobs


def jobs_named(plan: Plan, targets: Sequence[str]) -> list[Job]:
    """Paths, or the names that Snakemake knows for groups of them."""
    groups = plan.groups()

    def of(target: str) -> list[Job]:
        if target == "figures":
            return listed_jobs(plan)
        return groups[target] if target in groups else [job_named(plan, target)]

    return [job for target in targets or ["all"] for job in of(target)]


def still_needed(plan: Plan, wanted: Iterable[Job]) -> list[Job]:
    """In an order in which they could run."""
    freshness, wanted = Freshness(plan), list(wanted)
    return freshness.to_run(wanted, among=_with_needs(wanted))


def _with_needs(waiting: list[Job]) -> set[Job]:
    found: set[Job] = set()
    waiting = list(waiting)
    while waiting:
        if (job := waiting.pop()) not in found:
            found.add(job)
            waiting += job.needs
    return found
