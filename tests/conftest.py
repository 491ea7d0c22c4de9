import logging
import os
import socket
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from plmflow.core.locks import locked

from support.workdir import Workdir

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# The workers already fill the cores, and threads that spin while they wait slow them tenfold.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"


def pytest_collection_modifyitems(items):
    """A group runs on one worker, so the longest go first, or the other workers would end up waiting for them."""

    def turn(item):
        group = next((mark.args[0] for mark in item.iter_markers("xdist_group")), None)
        return group not in ("demo", "slurm"), group is None, item.path.parent.name != "workflow"

    items.sort(key=turn)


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
def finished_demo(tmp_path_factory, worker_id):
    """The demo, built once for all workers. Copy it before changing it."""
    root = tmp_path_factory.getbasetemp()
    demo = Workdir((root if worker_id == "master" else root.parent) / "finished demo")
    with locked(demo.path):
        if not demo.path.exists():
            demo.init("--preset", "demo")
            demo.snakemake("results/copep/2024/replay.json", "ledger")
    return demo
