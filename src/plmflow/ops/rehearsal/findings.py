"""What a rehearsal's finished jobs show."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from humanfriendly import format_size

from plmflow.core.documents import Document, read_document
from plmflow.core.messages import WARNING_PREFIX
from plmflow.ops.checks import Finding
from plmflow.ops.rehearsal.stage import SEARCH_RULE, TRAINING_RULE, Stage
from plmflow.pipeline.resources import Resources

# What a shard of a billion residues takes.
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
    """Of a step's time, spent waiting for its batch."""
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
    """`seconds_to_save` is what Slurm leaves a pre-empted job, or None without Slurm."""
    facts = measured.facts
    where = f"{facts['ranks']} x {facts['device']}, on {facts['nodes']} node{'s' * (facts['nodes'] > 1)}"
    batches = f"micro-batches of up to {measured.micro_batch_tokens:,} tokens"
    yield Finding("ok", "training", f"{where}; {facts['kernels']}; {batches}")
    mfu = "MFU is not known for this device" if measured.mfu is None else f"MFU {measured.mfu:.0%}"
    yield Finding("ok", "pace", f"{measured.tokens_per_second:,.0f} tokens a second on stand-in data; {mfu}")
    if measured.data_share > _NOTABLE_WAIT and facts["gpus"]:
        detail = f"{measured.data_share:.0%} of each step is spent waiting for the batch"
        yield Finding("note", "data", detail, f"Give '{TRAINING_RULE}' more threads.")
    on_gpu = f"{format_size(measured.peak_gpu_bytes)} on a GPU, and " if measured.peak_gpu_bytes else ""
    on_host = f"{format_size(measured.peak_host_bytes)} in a rank's process"
    yield Finding("ok", "peak memory", f"{on_gpu}{on_host}; a node is asked for {format_size(asked.mem_mb * 1e6)}")
    yield _of_save(measured, seconds_to_save)
    yield _of_resuming(stage, measured)
    warnings = (line for line in stage.log(TRAINING_RULE).read_text().splitlines() if line.startswith(WARNING_PREFIX))
    yield from (Finding("note", "training", line.removeprefix(WARNING_PREFIX)) for line in dict.fromkeys(warnings))


def _of_save(measured: Measured, seconds_to_save: int | None) -> Finding:
    detail = f"a save takes {measured.save_seconds:.2f} s for {format_size(measured.facts['state_bytes'])}"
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
    detail = f"{format_size(facts['scratch_bytes'])} free in {facts['scratch']}"
    if facts["scratch_bytes"] >= _SCRATCH_BYTES:
        yield Finding("ok", "scratch", detail)
    else:
        remedy = f"A search of UniRef needs {format_size(_SCRATCH_BYTES)}. Set tmpdir in the profile."
        yield Finding("note", "scratch", detail, remedy)
