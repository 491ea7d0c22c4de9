"""The commands that try a site out before a long run: `plmflow doctor` and `rehearse`."""

import logging
import os
import signal
from argparse import Namespace
from collections.abc import Iterator

from plmflow.cli.tables import print_findings
from plmflow.core import paths
from plmflow.ops import checks
from plmflow.ops.cluster import check_slurm
from plmflow.ops.costs import Costs
from plmflow.ops.profile import Profile
from plmflow.ops.rehearsal.rehearse import rehearse
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.plan import jobs_named
from plmflow.pipeline.resources import read_resources
from plmflow.study import load_plan

log = logging.getLogger(__name__)


def run_doctor(arguments: Namespace) -> None:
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


def run_rehearse(arguments: Namespace) -> None:
    # However it is ended, it must take its jobs with it.
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not is_under_nohup):
        signal.signal(number, signal.default_int_handler)
    profile = arguments.profile or os.environ.get("SNAKEMAKE_PROFILE")
    print_findings(rehearse(load_plan(), profile), "the rehearsal")
    log.info("'plmflow plan' now uses this pace, which is in %s", paths.REHEARSAL)
