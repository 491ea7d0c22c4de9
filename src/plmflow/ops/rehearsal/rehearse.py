"""A whole rehearsal: the checks that need no job, the jobs, and what they show."""

import logging
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime

from plmflow.core.documents import write_document
from plmflow.core.holders import marked
from plmflow.models.config import ModelConfig
from plmflow.ops.capacity import gpus_here
from plmflow.ops.checks import Finding, check_packages
from plmflow.ops.cluster import NodeKind, check_slurm
from plmflow.ops.pace import Pace
from plmflow.ops.profile import Profile, Request
from plmflow.ops.rehearsal import findings
from plmflow.ops.rehearsal.conductor import Conductor
from plmflow.ops.rehearsal.stage import SEARCH_RULE, TRAINING_RULE, Stage
from plmflow.ops.scheduling import seconds_to_save
from plmflow.ops.sizes import shape_of
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import read_resources
from plmflow.pipeline.targets import jobs_named
from plmflow.study import Config
from plmflow.training.plan import plan_published

log = logging.getLogger(__name__)


def rehearse(plan: Plan[Config], profile_name: str | None) -> Iterator[Finding]:
    profile = Profile.named(profile_name) if profile_name else Profile()
    resources = read_resources()
    requests = profile.requests({job.rule: resources[job.rule] for job in plan.jobs.values()})
    uses_slurm = profile.text("executor") == "slurm"
    yield from (checks := list(_check_first(plan, profile, requests, uses_slurm)))
    if any(finding.verdict == "FAIL" for finding in checks):
        return
    stage = Stage(f"rehearsal-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
    log.info("rehearsing %s. The logs are in %s.", "through Slurm" if uses_slurm else "on this machine", stage.logs)
    with marked(stage.folder.with_name(stage.name)):
        try:
            yield from _perform(stage, plan, profile_name, requests[TRAINING_RULE], uses_slurm)
        finally:
            shutil.rmtree(stage.folder, ignore_errors=True)


def _check_first(
    plan: Plan[Config], profile: Profile, requests: dict[str, Request], uses_slurm: bool
) -> Iterator[Finding]:
    first_run = next(job for job in plan.jobs.values() if job.rule == TRAINING_RULE)
    pending = still_needed(plan, jobs_named(plan, []))
    yield from check_packages([first_run, *pending], plan.study.config)
    if uses_slurm:
        found = list(check_slurm(profile, requests, {TRAINING_RULE, SEARCH_RULE, *(job.rule for job in pending)}))
        # Without Slurm, doctor goes on to other things. A rehearsal cannot.
        yield from found if found[0].verdict == "ok" else [Finding("FAIL", "Slurm", found[0].detail, found[0].remedy)]
    elif (wanted := requests[TRAINING_RULE].resources.gpu) > gpus_here():
        detail = f"training asks for {wanted}, and this machine has {gpus_here()}"
        yield Finding("FAIL", "GPU", detail, "On a cluster, add --profile slurm.")


def _perform(
    stage: Stage, plan: Plan[Config], profile: str | None, request: Request, uses_slurm: bool
) -> Iterator[Finding]:
    model = _model_of(plan)
    settings = {"model": model.shape(), "training": plan.study.config.training.model_dump(mode="json")}
    write_document(stage.settings_file, "rehearsal", settings)
    stage.write_stand_ins()
    conductor = Conductor(stage, profile, uses_slurm)
    conductor.conduct()
    if stage.output(TRAINING_RULE).exists():
        measured = findings.Measured.on(stage)
        yield from findings.of_training(stage, measured, request.resources, _grace(request) if uses_slurm else None)
        facts, others = measured.facts, asdict(measured)
        today = f"{datetime.now():%F}"
        pace = Pace(model.shape(), facts["device"], facts["gpus"], facts["cores"], measured.tokens_per_second, today)
        pace.save({name: others[name] for name in ("mfu", "peak_host_bytes", "peak_gpu_bytes", "save_seconds")})
    else:
        yield Finding("FAIL", "training", conductor.failure_of(TRAINING_RULE))
    if stage.output(SEARCH_RULE).exists():
        yield from findings.of_search(stage)
    else:
        yield Finding("FAIL", "search programs", conductor.failure_of(SEARCH_RULE))


def _model_of(plan: Plan[Config]) -> ModelConfig:
    """Only a checkpoint's shape matters here, so its weights are not fetched."""
    model = plan.study.config.model
    shape = shape_of(plan_published(plan, model.start_from)) if model.start_from else model
    if not shape:
        log.warning("%s is not on this machine yet, so the config's own shape stands in for it", model.start_from)
    return (shape or model).model_copy(update={"max_length": model.max_length})


def _grace(request: Request) -> int | None:
    partitions = request.partitions or [node.partition for node in NodeKind.listed() if node.is_default]
    return min(map(seconds_to_save, partitions), default=None)
