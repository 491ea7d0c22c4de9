import logging
import os
import socket
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from plmflow.core.locks import locked

from support.slurm import reset, running_slurm
from support.workdir import Workdir

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# The workers already fill the cores, and threads that spin while they wait slow them tenfold.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"

LONGEST_GROUPS = ("slurm", "demo", "small study")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A group runs on one worker, so the longest go first, or the other workers would end up waiting for them."""
    for item in items:
        if {"cluster", "finished_demo"} & {*item.fixturenames}:
            item.add_marker("slow")
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("slurm"))

    def turn(item):
        group = next((mark.args[0] for mark in item.iter_markers("xdist_group")), None)
        return (*(group != name for name in LONGEST_GROUPS), not item.get_closest_marker("long"), group is None)

    items.sort(key=turn)


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])
    )
    if reasons:
        counts = "; ".join(f"{count} because {reason}" for reason, count in reasons.most_common())
        terminalreporter.write_line(f"Skipped {counts}.", yellow=True)


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    yield
    os.environ.pop("PLMFLOW_STUDY", None)
    logger = logging.getLogger("plmflow")
    logger.handlers, logger.propagate = [], True


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory, which is also the current one."""
    path = tmp_path / "it's [a] study"
    path.mkdir()
    monkeypatch.chdir(path)
    return Workdir(path)


@pytest.fixture
def closed_port():
    """Held by this test on every local address, and never listened on, so whatever is sent there is refused."""
    with socket.socket() as holder:
        holder.bind(("", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="session")
def cluster():
    """The one Slurm of the whole run. Its tests take turns, since they count its jobs and take its nodes."""
    with running_slurm() as env:
        yield env


@pytest.fixture
def slurm(cluster):
    """The environment in which Slurm's commands reach the cluster."""
    yield cluster
    reset(cluster)


@pytest.fixture(scope="session")
def finished_demo(tmp_path_factory, worker_id):
    """The demo, built once for all workers. Copy it before changing it."""
    root = tmp_path_factory.getbasetemp()
    demo = Workdir((root if worker_id == "master" else root.parent) / "finished demo")
    with locked(demo.path):
        if not demo.path.exists():
            demo.init("--preset", "demo")
            demo.snakemake("results/copep/2024/replay.json", "ledger")
    return demo
