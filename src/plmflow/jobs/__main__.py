"""`python -m plmflow.jobs OUTPUT`: the one call that every rule makes."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError, exit_status_of
from plmflow.core.messages import show_messages
from plmflow.dag.nodes import Stable
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study

_TRAIN_EXTRA = ("deepspeed", "safetensors", "torch")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--log", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--mem-mb", type=int, default=2000)
    parser.add_argument("--gpus", type=int, default=0)
    arguments = parser.parse_args()
    show_messages(arguments.log)
    # Snakemake sets TMPDIR from the rule's tmpdir.
    allocation = Allocation(arguments.threads, arguments.mem_mb, arguments.gpus, Path(tempfile.gettempdir()))
    return exit_status_of(lambda: _run(arguments.output, allocation))


def _run(output: Path, allocation: Allocation) -> None:
    study = Study.as_planned()
    job = Plan(study).job_for(output)
    try:
        # Each job imports only its own stage.
        importlib.import_module(f"plmflow.jobs.{'train' if isinstance(job, Stable) else job.rule}").run(
            job, study, allocation
        )
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA:
            raise
        raise PlmflowError(
            error.name,
            "this package is not installed",
            "Run 'make install', or install plmflow with its extra 'train'.",
        ) from None


if __name__ == "__main__":
    sys.exit(main())
