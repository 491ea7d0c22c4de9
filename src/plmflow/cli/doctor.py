"""`plmflow doctor`."""

from argparse import Namespace
from collections.abc import Iterator

from plmflow.core import paths
from plmflow.core.errors import PlmflowError
from plmflow.dag.nodes import rules_of
from plmflow.dag.plan import Plan
from plmflow.dag.resources import read_resources
from plmflow.dag.study import Study
from plmflow.oversight import checks
from plmflow.oversight.cluster import check_slurm, read_requests
from plmflow.oversight.costs import Costs
from plmflow.oversight.pending import jobs_named, still_needed


def run(arguments: Namespace) -> None:
    failures = 0
    for finding in _findings(arguments.offline):
        remedy = f"\n      {finding.remedy}" if finding.remedy else ""
        print(f"{finding.verdict:<5} {finding.subject}: {finding.detail}{remedy}", flush=True)
        failures += finding.verdict == "FAIL"
    if failures:
        raise PlmflowError("this machine", f"{failures} of the checks failed", "Each has its remedy above.")


def _findings(is_offline: bool) -> Iterator[checks.Finding]:
    yield from checks.check_software()
    if not paths.CONFIG.exists():
        yield checks.Finding("note", "config", "this is no working directory", "Make one with 'plmflow init'.")
        yield from (*checks.check_gpu(0), *check_slurm({}, ()))
        return
    plan = Plan(Study.load())
    resources = read_resources(rules_of())
    requests = read_requests({job.rule: resources[job.rule] for job in plan.jobs.values()})
    pending = still_needed(plan, jobs_named(plan, []))
    yield checks.Finding("ok", "config", f"{len(plan.study.releases)} releases")
    yield from checks.check_gpu(max(request.resources.gpu for request in requests.values()))
    yield from check_slurm(requests, {job.rule for job in pending})
    yield from checks.check_disk(sum(cost.disk_bytes for cost in map(Costs(plan, resources).of, pending)))
    yield from checks.check_sources(plan, pending, is_offline)
