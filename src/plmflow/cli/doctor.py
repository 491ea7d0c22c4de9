"""`plmflow doctor`."""

from argparse import Namespace
from collections.abc import Iterator

from plmflow.cli.tables import print_findings
from plmflow.core import paths
from plmflow.ops import checks
from plmflow.ops.cluster import check_slurm
from plmflow.ops.costs import Costs
from plmflow.ops.profile import Profile
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.resources import read_resources
from plmflow.pipeline.targets import jobs_named
from plmflow.study import load_plan


def run(arguments: Namespace) -> None:
    print_findings(_findings(Profile.named(arguments.profile), arguments.offline), "this machine")


def _findings(profile: Profile, is_offline: bool) -> Iterator[checks.Finding]:
    yield from checks.check_software()
    if not paths.CONFIG.exists():
        yield checks.Finding("note", "config", "this is no working directory", "Make one with 'plmflow init'.")
        yield from (*checks.check_gpu(0), *check_slurm(profile, {}, ()))
        return
    plan = load_plan()
    resources = read_resources()
    requests = profile.requests({job.rule: resources[job.rule] for job in plan.jobs.values()})
    pending = still_needed(plan, jobs_named(plan, []))
    yield checks.Finding("ok", "config", f"{len(plan.study.releases)} releases")
    yield from checks.check_gpu(max(request.resources.gpu for request in requests.values()))
    yield from checks.check_packages(pending, plan.study.config)
    yield from check_slurm(profile, requests, {job.rule for job in pending})
    yield from checks.check_disk(sum(cost.disk_bytes for cost in map(Costs(plan, resources).of, pending)))
    yield from checks.check_sources(plan, pending, is_offline)
