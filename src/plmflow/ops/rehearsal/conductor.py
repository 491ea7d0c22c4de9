"""Running a rehearsal's jobs through Snakemake, and signalling the training job once its pace is known."""

import logging
import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from plmflow.core import paths, slurm
from plmflow.core.errors import PlmflowError
from plmflow.core.locks import is_locked
from plmflow.core.messages import ERROR_PREFIX
from plmflow.ops.rehearsal.stage import SEARCH_RULE, TRAINING_RULE, VARIABLE, Stage
from plmflow.pipeline.job import running_mark_of
from plmflow.training.run import saved_step_in
from plmflow.training.stopping import SAVED_AND_STOPPED

log = logging.getLogger(__name__)

# The pace is known after this many steps, or, if they are slow, after fewer steps and this many seconds.
_STEPS, _LEAST_STEPS, _SECONDS = 30, 6, 60
_SECONDS_FOR_A_STEP = 900
# A signal has gone astray if this many steps and seconds have both passed with no save.
_STEPS_AFTER_SIGNAL, _SECONDS_AFTER_SIGNAL = 3, 60
_LIMIT_MINUTES = 30
_SECONDS_BETWEEN_QUERIES, _SECONDS_TO_END = 5, 20
# When Slurm gives one of these reasons for holding a job, no waiting will start it.
_HOPELESS = re.compile(r"Partition.*|QOSMin.*|.*Per(Job|Node).*|.*NotAllowed|Invalid.*|BadConstraints|JobHeld.*")


class Conductor:
    def __init__(self, stage: Stage, profile: str | None, uses_slurm: bool) -> None:
        self._stage, self._profile, self._uses_slurm = stage, profile, uses_slurm
        self._steps, self._progressed_at = 0, time.monotonic()
        self._first_step_at: float | None = None
        self._signalled: tuple[int, float] | None = None
        self._queried_at = 0.0
        self._seen: dict[str, tuple[str, str]] = {}

    def conduct(self) -> None:
        """Run the rehearsal's jobs. One that fails leaves no output, and `failure_of` then says why."""
        self._run_snakemake(TRAINING_RULE, SEARCH_RULE)
        # Only under Slurm does a stopped job start again by itself.
        if len(self._stage.starts()) == 1 and self._is_saved():
            self._run_snakemake(TRAINING_RULE)

    def failure_of(self, rule: str) -> str:
        """Return the job's own message, or else Slurm's, or else the end of what the job printed."""
        errors = [line for line in _lines(self._stage.log(rule)) if line.startswith(ERROR_PREFIX)]
        # The stop that the rehearsal asked for is no failure.
        if causes := [line for line in errors if SAVED_AND_STOPPED not in line]:
            return causes[0].removeprefix(ERROR_PREFIX)
        printed = "\n".join(_lines(self._stage.snakemake_log))
        if refusal := re.search(r"The error message was '(.*?)'\.\n[^\n]*\n[^\n]*rule_" + rule, printed, re.DOTALL):
            return f"Slurm refused it ({' '.join(refusal[1].split())}). Correct the profile's settings for '{rule}'."
        source = max(self._stage.logs.glob(f"slurm/rule_{rule}/*/*.log"), default=self._stage.snakemake_log)
        last = " / ".join([line.strip() for line in _lines(source) if line.strip()][-6:])
        return f"it ended with no message of ours. {source} ends: {last}"

    def _run_snakemake(self, *rules: str) -> None:
        stage = self._stage
        command = [
            *(sys.executable, "-m", "snakemake", "--snakefile", str(paths.BUNDLE / "workflow/rehearsal.smk")),
            *(["--profile", self._profile] if self._profile else []),
            *("--keep-going", "--nolock", "--drop-metadata", "--retries=0", f"--slurm-logdir={stage.logs / 'slurm'}"),
            *("--", *(str(stage.output(rule)) for rule in rules)),
        ]
        stage.logs.mkdir(parents=True, exist_ok=True)
        with (
            stage.snakemake_log.open("a") as printed,
            subprocess.Popen(
                command,
                env=os.environ | {VARIABLE: stage.name},
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                start_new_session=True,
            ) as snakemake,
        ):
            try:
                while snakemake.poll() is None:
                    self._watch_queue()
                    self._watch_training()
                    time.sleep(0.2)
            except BaseException:
                self._abandon(snakemake)
                raise

    def _abandon(self, snakemake: subprocess.Popen[bytes]) -> None:
        """End the jobs. Local ones share Snakemake's process group. It cancels the others, but can miss some."""
        with suppress(ProcessLookupError):
            os.killpg(snakemake.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                snakemake.wait(_SECONDS_TO_END)
            os.killpg(snakemake.pid, signal.SIGKILL)
        if jobs := [job.number for job in self._submitted()]:
            slurm.ask("scancel", *jobs)

    def _submitted(self) -> list[slurm.QueuedJob]:
        if not self._uses_slurm:
            return []
        try:
            return [job for job in slurm.jobs_from_here() if job.comment.endswith(self._stage.name)]
        except PlmflowError as error:
            log.warning("%s", error)
            return []

    def _watch_queue(self) -> None:
        if time.monotonic() - self._queried_at < _SECONDS_BETWEEN_QUERIES:
            return
        self._queried_at = time.monotonic()
        for job in self._submitted():
            rule = job.comment.removeprefix("rule_").partition("_wildcards_")[0]
            if job.state == "PENDING" and _HOPELESS.fullmatch(job.reason):
                remedy = f"Ask for less for '{rule}' in the profile, or name another partition or QOS."
                raise PlmflowError(f"Slurm job {job.number}", f"Slurm will never start it ({job.reason})", remedy)
            if job.number not in self._seen:
                # Slurm has now judged the study's real request. A short one gets through the queue sooner.
                with suppress(PlmflowError):
                    if (slurm.seconds_left(job.number) or math.inf) > 60 * _LIMIT_MINUTES:
                        slurm.ask("scontrol", "update", f"JobId={job.number}", f"TimeLimit={_LIMIT_MINUTES}")
            if self._seen.get(job.number) != (job.state, job.reason):
                reason = f" ({job.reason})" if job.reason != "None" else ""
                log.info("Slurm job %s, for '%s', is %s%s", job.number, rule, job.state.lower(), reason)
                if job.reason.startswith(("QOS", "Assoc")):
                    log.info(
                        "unless other jobs hold that limit, this one alone exceeds it: interrupt, and ask for less"
                    )
            self._seen[job.number] = job.state, job.reason

    def _watch_training(self) -> None:
        starts, steps, now = self._stage.starts(), len(self._stage.metrics()), time.monotonic()
        if not starts or len(starts) > 1 or self._is_saved() or steps > self._steps:
            self._steps, self._progressed_at = steps, now
        elif now - self._progressed_at > _SECONDS_FOR_A_STEP and self._is_training():
            remedy = "Check that the rule 'stable' has the GPUs that this model and batch need."
            raise PlmflowError("the training job", f"it took no step in {_SECONDS_FOR_A_STEP // 60} minutes", remedy)
        if not steps or self._is_saved():
            return
        self._first_step_at = self._first_step_at or now
        if self._signalled:
            if steps - self._signalled[0] > _STEPS_AFTER_SIGNAL and now - self._signalled[1] > _SECONDS_AFTER_SIGNAL:
                remedy = "A pre-empted job would lose its steps since the last save. Lower training.save_minutes."
                raise PlmflowError("the training job", "SIGUSR1 did not reach it", remedy)
        elif steps >= _STEPS or (steps >= _LEAST_STEPS and now - self._first_step_at >= _SECONDS):
            log.info("the pace is known; signalling the training job to save and stop")
            if job := starts[-1]["slurm_job"]:
                slurm.ask("scancel", "--signal=USR1", job)
            elif starts[-1]["host"] == socket.gethostname():
                os.kill(starts[-1]["pid"], signal.SIGUSR1)
            else:
                cause = f"it runs on {starts[-1]['host']} outside Slurm, where it cannot be signalled"
                raise PlmflowError("the training job", cause, "Rehearse with a Slurm profile, or with none.")
            self._signalled = len(self._stage.metrics()), now

    def _is_training(self) -> bool:
        return is_locked(running_mark_of(self._stage.output(TRAINING_RULE)))

    def _is_saved(self) -> bool:
        return any(map(saved_step_in, self._stage.runs.glob("[!.]*")))


def _lines(path: Path) -> list[str]:
    return path.read_text(errors="replace").splitlines() if path.exists() else []
