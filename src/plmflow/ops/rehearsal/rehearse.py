"""A whole rehearsal: the checks that need no job, the jobs, and what they show."""

import logging
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from statistics import median

from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.locks import marked
from plmflow.core.messages import WARNING_PREFIX, format_bytes
from plmflow.models.config import ModelConfig
from plmflow.ops.checks import Finding, check_packages, gpus_here
from plmflow.ops.cluster import NodeKind, check_slurm, seconds_to_save
from plmflow.ops.pace import Pace
from plmflow.ops.profile import Profile, Request
from plmflow.ops.rehearsal.conductor import Conductor
from plmflow.ops.rehearsal.stage import SEARCH_RULE, TRAINING_RULE, Stage
from plmflow.ops.sizes import shape_of
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.plan import Plan, jobs_named
from plmflow.pipeline.resources import Resources, read_resources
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
        measured = Measured.on(stage)
        yield from of_training(stage, measured, request.resources, _grace(request) if uses_slurm else None)
        facts, others = measured.facts, asdict(measured)
        today = f"{datetime.now():%F}"
        pace = Pace(model.shape(), facts["device"], facts["gpus"], facts["cores"], measured.tokens_per_second, today)
        pace.save({name: others[name] for name in ("mfu", "peak_host_bytes", "peak_gpu_bytes", "save_seconds")})
    else:
        yield Finding("FAIL", "training", conductor.failure_of(TRAINING_RULE))
    if stage.output(SEARCH_RULE).exists():
        yield from of_search(stage)
    else:
        yield Finding("FAIL", "search programs", conductor.failure_of(SEARCH_RULE))


def _model_of(plan: Plan[Config]) -> ModelConfig:
    """Return the model's shape. That is all that matters here, so a checkpoint's weights are not fetched."""
    model = plan.study.config.model
    shape = shape_of(plan_published(plan, model.start_from)) if model.start_from else model
    if not shape:
        log.warning("%s is not on this machine yet, so the config's own shape stands in for it", model.start_from)
    sizes = (shape or model).model_dump(include=set(ModelConfig.model_fields))
    return ModelConfig.model_validate(sizes | model.model_dump(include={"max_length", "hidden_dropout"}))


def _grace(request: Request) -> int | None:
    partitions = request.partitions or [node.partition for node in NodeKind.listed() if node.is_default]
    return min(map(seconds_to_save, partitions), default=None)


# A search of one shard of a billion residues takes this much.
_SCRATCH_BYTES = 30e9
_NOTABLE_WAIT = 0.1


@dataclass(frozen=True)
class Measured:
    facts: Document
    """What the training job says of its allocation and its device."""
    tokens_per_second: float
    step_seconds: float
    mfu: float | None
    data_share: float
    """The share of a step's time that is spent waiting for its batch."""
    peak_host_bytes: float
    peak_gpu_bytes: float | None
    micro_batch_tokens: int
    save_seconds: float
    saved_step: int
    last_step: int

    @classmethod
    def on(cls, stage: Stage) -> "Measured":
        rows: list[Document] = list(stage.metrics())
        saved = next(start["saved_step"] for start in stage.starts() if start["saved_step"])
        # The first steps also compile.
        steady = rows[saved // 2 : saved]
        return cls(
            read_document(stage.output(TRAINING_RULE), "rehearsal"),
            median(row["tokens_per_second"] for row in steady),
            median(row["tokens"] / row["tokens_per_second"] for row in steady),
            steady[0]["mfu"] and median(row["mfu"] for row in steady),
            median(row["data_seconds"] * row["tokens_per_second"] / row["tokens"] for row in steady),
            max(row["host_bytes"] for row in rows),
            max(row.get("gpu_bytes", 0) for row in rows) or None,
            rows[saved - 1]["micro_batch_tokens"],
            rows[saved - 1]["save_seconds"],
            saved,
            rows[-1]["step"],
        )


def of_training(stage: Stage, measured: Measured, asked: Resources, seconds_to_save: int | None) -> Iterator[Finding]:
    """Judge the training job. `seconds_to_save` is what Slurm leaves a pre-empted job, or None without Slurm."""
    facts = measured.facts
    where = f"{facts['ranks']} x {facts['device']}, on {facts['nodes']} node{'s' * (facts['nodes'] > 1)}"
    batches = f"micro-batches of up to {measured.micro_batch_tokens:,} tokens"
    yield Finding("ok", "training", f"{where}; {facts['kernels']}; {batches}")
    mfu = "MFU is not known for this device" if measured.mfu is None else f"MFU {measured.mfu:.0%}"
    yield Finding("ok", "pace", f"{measured.tokens_per_second:,.0f} tokens a second on stand-in data; {mfu}")
    if measured.data_share > _NOTABLE_WAIT and facts["gpus"]:
        detail = f"{measured.data_share:.0%} of each step is spent waiting for the batch"
        yield Finding("note", "data", detail, f"Give '{TRAINING_RULE}' more threads.")
    on_gpu = f"{format_bytes(measured.peak_gpu_bytes)} on a GPU, and " if measured.peak_gpu_bytes else ""
    on_host = f"{format_bytes(measured.peak_host_bytes)} in a rank's process"
    yield Finding("ok", "peak memory", f"{on_gpu}{on_host}; a node is asked for {format_bytes(asked.mem_mb * 1e6)}")
    yield _of_save(measured, seconds_to_save)
    yield _of_resuming(stage, measured)
    warnings = (line for line in stage.log(TRAINING_RULE).read_text().splitlines() if line.startswith(WARNING_PREFIX))
    yield from (Finding("note", "training", line.removeprefix(WARNING_PREFIX)) for line in dict.fromkeys(warnings))


def _of_save(measured: Measured, seconds_to_save: int | None) -> Finding:
    detail = f"a save takes {measured.save_seconds:.2f} s for {format_bytes(measured.facts['state_bytes'])}"
    if seconds_to_save is None:
        return Finding("ok", "save", detail)
    detail += f"; Slurm leaves a pre-empted job {seconds_to_save} s"
    if measured.save_seconds + measured.step_seconds < seconds_to_save:
        return Finding("ok", "save", detail)
    remedy = "That is too little for a step and a save. Ask for a GraceTime, or lower training.save_minutes."
    return Finding("note", "save", detail, remedy)


def _of_resuming(stage: Stage, measured: Measured) -> Finding:
    if [row["step"] for row in stage.metrics()] != list(range(1, measured.last_step + 1)):
        return Finding("FAIL", "resume", "its metrics have a gap or a repeat", "Please report this, with the logs.")
    first, *_, last = stage.starts()
    how = "requeued itself" if first["slurm_job"] and first["slurm_job"] == last["slurm_job"] else "was started again"
    detail = f"on SIGUSR1 the job saved step {measured.saved_step}, {how}, and resumed up to step {measured.last_step}"
    return Finding("ok", "signal and resume", detail)


def of_search(stage: Stage) -> Iterator[Finding]:
    facts = read_document(stage.output(SEARCH_RULE), "rehearsal")
    versions = ", ".join(f"{name} ({version})" for name, version in facts["versions"].items())
    yield Finding("ok", "search programs", f"each found a planted relative on {facts['host']}: {versions}")
    detail = f"{format_bytes(facts['scratch_bytes'])} free in {facts['scratch']}"
    if facts["scratch_bytes"] >= _SCRATCH_BYTES:
        yield Finding("ok", "scratch", detail)
    else:
        remedy = f"A search of UniRef needs {format_bytes(_SCRATCH_BYTES)}. Set tmpdir in the profile."
        yield Finding("note", "scratch", detail, remedy)
