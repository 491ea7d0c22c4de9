"""How a job is shown to people: its message, and what tells it from others with the same one."""

from collections import defaultdict
from functools import cache
from urllib.parse import urlsplit

from plmflow.core.locations import is_url
from plmflow.dag.nodes import Download, Job
from plmflow.dag.plan import Plan

_MOST_NAMES = 2


def describe(plan: Plan, job: Job) -> str:
    if isinstance(job, Download):
        return f"{job.message}: {_source_of(job)}"
    if not (served := _served(plan).get(job)):
        return job.message
    methods = list(dict.fromkeys(method for method, _ in served))
    # Every built-in method is planned, whether or not it is wanted.
    methods = [method for method in methods if method in plan.study.config.methods] or methods
    whose = " and ".join(methods) if len(methods) <= _MOST_NAMES else f"{len(methods)} methods"
    return f"{job.message}, for {whose}" + (f", seed {served[0][1]}" if len(plan.study.config.seeds) > 1 else "")


def _source_of(job: Download) -> str:
    if not job.locations:
        return f"{job.database} {job.source.release}, from sources.mirrors"
    # An address may carry a password or a token.
    return "; ".join(_without_secrets(place) if is_url(place) else place for place in job.locations)


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@cache
def _served(plan: Plan) -> dict[Job, list[tuple[str, int]]]:
    """The methods, and the seed, that each run and each of its evaluations is for."""
    served = defaultdict(list)
    for (_, method), result in plan.results.items():
        for validation, evaluations in zip(result.validations, result.evaluations, strict=True):
            run = validation.run
            for job in filter(None, (run.parent, run, validation, *evaluations)):
                served[job].append((method, run.phase.seed))
    return dict(served)
