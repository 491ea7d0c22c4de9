"""`python -m plmflow.training.worker ORDER [RANK]`: one rank, or with no RANK the launcher of one node's ranks."""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

from plmflow.core.errors import PlmflowError, exit_status_of
from plmflow.core.locks import marked
from plmflow.core.messages import show_messages
from plmflow.pipeline.entry import collect_rarely
from plmflow.training.launch import rank_commands, run_all
from plmflow.training.run import LaunchSpec
from plmflow.training.stopping import Diverged, Stopped, StopRequests, handling_signals


def _launch_node(file: Path, launch: LaunchSpec) -> None:
    launchers = int(os.environ["SLURM_STEP_NUM_TASKS"]), int(os.environ["SLURM_STEP_NUM_NODES"])
    if launchers != (launch.allocation.nodes,) * 2:
        cause = f"Slurm started {launchers[0]} launchers on {launchers[1]} nodes"
        raise PlmflowError("the job", cause, "Set only nodes and gpu for the rule, not tasks.")
    sys.exit(run_all(rank_commands(file, launch, int(os.environ["SLURM_PROCID"]))))


def _be_rank(file: Path, launch: LaunchSpec, number: int) -> None:
    stop = StopRequests(launch.deadline)
    allocation = launch.allocation
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    with handling_signals(stop.note):
        # These imports are slow, so they come after the handlers, and a signal during them is not lost.
        from plmflow.training.process import train_as_rank
        from plmflow.training.ranks import Rank

        each = allocation.ranks_per_node
        rank = Rank(number, allocation.nodes * each, number % each, file.with_name("meeting"), allocation.nodes > 1)
        if not rank.is_first:
            logging.getLogger("plmflow").setLevel(logging.WARNING)
        try:
            # On pre-emption, Slurm may end the launcher that holds the lock while this rank is still saving.
            with marked(launch.run.folder) if rank.is_first else nullcontext():
                train_as_rank(launch, stop, rank)
        except Stopped as stopped:
            sys.exit(stopped.rank_status)
        except Diverged as error:
            logging.getLogger("plmflow").info("%s", error)
            sys.exit(Diverged.rank_status)


def _end_with_parent(parent: int) -> None:
    """End this rank when its launcher does. An orphan would write to a run that the next job takes to be free."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(PlmflowError.exit_status)


def main() -> int:
    # Until there is something to save, and again once it is saved, a warning of the time limit is no reason to die.
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    collect_rarely()
    file = Path(sys.argv[1])
    # The pickle is safe, since this job's own launcher wrote it moments ago.
    launch: LaunchSpec = pickle.loads(file.read_bytes())
    show_messages(launch.log)
    return exit_status_of(
        lambda: _be_rank(file, launch, int(sys.argv[2])) if sys.argv[2:] else _launch_node(file, launch)
    )


if __name__ == "__main__":
    sys.exit(main())
