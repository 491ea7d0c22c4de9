"""Which jobs some targets still need. Like Snakemake, it does not look behind what is done."""

from collections.abc import Iterable, Sequence

from plmflow.dag.nodes import Job, Target
from plmflow.dag.plan import Plan
from plmflow.dag.targets import job_named, listed_jobs
from plmflow.dag.upkeep import is_true


def jobs_named(plan: Plan, targets: Sequence[str]) -> list[Job]:
    """Paths, or the names that Snakemake knows for groups of them."""
    groups = plan.groups()

    def of(target: str) -> list[Job]:
        if target == "figures":
            return listed_jobs(plan)
        return groups[target] if target in groups else [job_named(plan, target)]

    return [job for target in targets or ["all"] for job in of(target)]


def is_done(job: Job) -> bool:
    return job.is_current if isinstance(job, Target) else job.output.exists() and is_true(job, needs_files=True)


def still_needed(plan: Plan, wanted: Iterable[Job]) -> list[Job]:
    """In an order in which they could run."""
    seen: set[Job] = set()
    missing: set[Job] = set()
    waiting = list(wanted)
    while waiting:
        if (job := waiting.pop()) not in seen:
            seen.add(job)
            if not is_done(job):
                missing.add(job)
                waiting += job.needs
    return [job for job in dict.fromkeys(plan.jobs.values()) if job in missing]
