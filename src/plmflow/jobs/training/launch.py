"""Starting a run's ranks, on one node or several, and asking Slurm for more time when it runs out."""

import logging
import os
import pickle
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from plmflow.core import slurm
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import locked, remove_drafts
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.messages import log_file
from plmflow.training.run import Trainable
from plmflow.training.stopping import SAVED_AND_STOPPED, Diverged, OutOfTime, StopRequests, handling_signals

log = logging.getLogger(__name__)

WORKER = (sys.executable, "-m", "plmflow.jobs.training.worker")

# Left for the last save: this share of the job's time, up to so many seconds.
_MARGIN_SHARE, _MARGIN_SECONDS = 0.25, 600


@dataclass(frozen=True)
class Order:
    """All that a rank needs to know."""

    run: Trainable
    allocation: Allocation
    validation: tuple[Path, int] | None
    """The validation set's folder, and the seed of its masks."""
    deadline: float | None
    log: Path | None
    course: str
    """The function that makes the course from this order, a device and a rank. A name, since it needs torch."""
    pause_at: int | None


def train(
    run: Trainable,
    allocation: Allocation,
    validation: tuple[Path, int] | None = None,
    *,
    course: str = "plmflow.jobs.training.rank:pretraining",
    pause_at: int | None = None,
) -> None:
    job = os.environ.get("SLURM_JOB_ID") if allocation.is_own_slurm_job else None
    _check(allocation, job)
    with locked(run.folder) as lock:
        if run.is_finished:
            return
        remove_drafts(run.folder)
        try:
            _start(Order(run, allocation, validation, _deadline(job), log_file(), course, pause_at), lock)
        except OutOfTime as stop:
            if not job:
                raise PlmflowError(*stop.args) from None
            log.info("saved; going back into the queue for more time")
            # The job keeps its number, so Snakemake just goes on waiting for it.
            slurm.ask("scontrol", "requeue", job)
            # Slurm now ends this process.
            time.sleep(_MARGIN_SECONDS)
            raise


def _check(allocation: Allocation, job: str | None) -> None:
    if allocation.nodes > 1 and not job:
        raise InputError("the rule's resources", "several nodes need Slurm", "Use --profile slurm, or set nodes to 1.")
    if allocation.gpus % allocation.nodes:
        cause = f"{allocation.gpus} GPUs do not divide among {allocation.nodes} nodes"
        raise InputError("the rule's resources", cause, "Set gpu, which counts all nodes, to a multiple of nodes.")


def _deadline(job: str | None) -> float | None:
    try:
        left = slurm.seconds_left(job) if job else None
    except PlmflowError as error:
        log.warning("this job's time limit is unknown, so it cannot requeue itself: %s", error)
        return None
    return left and time.time() + left - min(_MARGIN_SHARE * left, _MARGIN_SECONDS)


def _start(order: Order, lock: int) -> None:
    allocation = order.allocation
    if allocation.nodes * allocation.ranks_per_node == 1:
        stop = StopRequests(order.deadline)
        with handling_signals(stop.note):
            # Not at the top: a rerun with nothing to do should not wait for torch.
            from plmflow.jobs.training.rank import train_as_rank

            train_as_rank(order, stop)
        return
    for stale in order.run.folder.glob(".launch-*"):
        shutil.rmtree(stale)
    # A new name each time, so that no node can have cached the last launch's files.
    file = order.run.folder / f".launch-{uuid.uuid4().hex[:8]}" / "order"
    file.parent.mkdir(parents=True)
    file.write_bytes(pickle.dumps(order))
    nodes = str(allocation.nodes)
    on_each_node = [
        "srun",
        "--nodes",
        nodes,
        "--ntasks",
        nodes,
        "--ntasks-per-node=1",
        # If one node fails, the others would wait for it on their GPUs.
        "--wait=60",
        f"--cpus-per-task={allocation.threads}",
    ]
    status = run_all(
        [[*on_each_node, *WORKER, str(file)]] if allocation.nodes > 1 else rank_commands(file, order, 0), lock
    )
    shutil.rmtree(file.parent)
    if status == OutOfTime.exit_status:
        raise OutOfTime(order.run.folder, f"out of time, {SAVED_AND_STOPPED}", "Run the same command to go on.")
    if status == Diverged.rank_status:
        raise Diverged.at(order.run.folder, "the loss or the weights are", None)
    if not order.run.is_finished and (status or not order.pause_at):
        raise PlmflowError(
            order.run.folder, f"a rank ended with status {status}", "See its message above; the last save is kept."
        )


def rank_commands(file: Path, order: Order, node: int) -> list[list[str]]:
    each = order.allocation.ranks_per_node
    return [[*WORKER, str(file), str(node * each + local)] for local in range(each)]


def run_all(commands: list[list[str]], lock: int | None = None) -> int:
    """Passes signals on. If one process fails, the others are ended, since they would wait for it for ever."""
    processes: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int) -> None:
        # srun takes SIGTERM as an order to kill. Slurm signals its tasks directly.
        for process in processes if commands[0][0] != "srun" else []:
            process.send_signal(number)

    with handling_signals(pass_on):
        # They inherit the lock, so it holds for as long as any of them might write.
        processes += [
            subprocess.Popen(command, env=slurm.environment(), pass_fds=[lock] if lock else []) for command in commands
        ]
        while any(process.poll() is None for process in processes) and not any(p.poll() for p in processes):
            time.sleep(0.1)
        status = next((process.returncode for process in processes if process.returncode), 0)
        for process in processes:
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
    return status
