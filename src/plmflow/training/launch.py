"""Starting a run's ranks, on one node or several, and asking Slurm for more time when it runs out."""

import pickle
import shutil
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import remove_drafts
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.locks import locked
from plmflow.core.messages import log_file
from plmflow.core.requeueing import deadline_of, requeue
from plmflow.training.run import LaunchSpec, Trainable, settle_state
from plmflow.training.stopping import Diverged, OutOfTime, Stopped, StopRequests, Terminated, handling_signals

WORKER = (sys.executable, "-m", "plmflow.training.worker")

_SECONDS_FOR_SLURM_TO_END_IT = 600


def train(
    run: Trainable,
    allocation: Allocation,
    validation: tuple[Path, int] | None = None,
    *,
    training_module: str = "plmflow.training.process:pretraining",
    pause_at: int | None = None,
) -> None:
    job = allocation.slurm_job
    _check(allocation, job)
    with locked(run.folder) as lock:
        if run.is_finished:
            return
        remove_drafts(run.folder)
        settle_state(run.folder, run.parent)
        try:
            deadline = deadline_of(job) if job else None
            _start(LaunchSpec(run, allocation, validation, deadline, log_file(), training_module, pause_at), lock)
        except Stopped:
            if job and requeue(job):
                time.sleep(_SECONDS_FOR_SLURM_TO_END_IT)
            raise


def _check(allocation: Allocation, job: str | None) -> None:
    if allocation.nodes > 1 and not job:
        raise InputError("the rule's resources", "several nodes need Slurm", "Use --profile slurm, or set nodes to 1.")
    if allocation.gpus % allocation.nodes:
        cause = f"{allocation.gpus} GPUs do not divide among {allocation.nodes} nodes"
        raise InputError("the rule's resources", cause, "Set gpu, which counts all nodes, to a multiple of nodes.")


def _start(launch: LaunchSpec, lock: int) -> None:
    allocation = launch.allocation
    if allocation.nodes * allocation.ranks_per_node == 1:
        stop = StopRequests(launch.deadline)
        with handling_signals(stop.note):
            # The import is here so that a rerun with nothing to do need not wait for torch.
            from plmflow.training.process import train_as_rank

            train_as_rank(launch, stop)
        return
    for stale in launch.run.folder.glob(".launch-*"):
        shutil.rmtree(stale)
    # Each launch gets a new name, so that no node can have cached the last launch's files.
    file = launch.run.folder / f".launch-{uuid.uuid4().hex[:8]}" / "order"
    file.parent.mkdir(parents=True)
    file.write_bytes(pickle.dumps(launch))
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
        [[*on_each_node, *WORKER, str(file)]] if allocation.nodes > 1 else rank_commands(file, launch, 0), lock
    )
    shutil.rmtree(file.parent)
    for kind in (OutOfTime, Terminated):
        if status == kind.rank_status:
            raise kind.at(launch.run.folder, None)
    if status == Diverged.rank_status:
        raise Diverged.at(launch.run.folder, "the loss or the weights are", None)
    if not launch.run.is_finished and (status or not launch.pause_at):
        raise PlmflowError(
            launch.run.folder, f"a rank ended with status {status}", "See its message above; the last save is kept."
        )


def rank_commands(file: Path, launch: LaunchSpec, node: int) -> list[list[str]]:
    each = launch.allocation.ranks_per_node
    return [[*WORKER, str(file), str(node * each + local)] for local in range(each)]


def run_all(commands: list[list[str]], lock: int | None = None) -> int:
    """Run the ranks and pass signals on. If one fails, end the others, which would wait for it for ever."""
    processes: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int) -> None:
        for process in processes:
            # srun passes SIGUSR1 on to its tasks, but takes SIGTERM as an order to kill them.
            process.send_signal(signal.SIGUSR1 if commands[0][0] == "srun" else number)

    with handling_signals(pass_on):
        # They inherit the lock, so it holds for as long as any of them might write.
        processes += [subprocess.Popen(command, pass_fds=[lock] if lock else []) for command in commands]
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
