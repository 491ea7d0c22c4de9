"""Running work is never taken for dead, on file systems whose locks fail or hold only within a node."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from plmflow.core.locks import holders_of, is_locked
from plmflow.ledger.plan import LedgerPlan

from support.data import protein
from support.slurm import first_job_number, wait_until
from support.workdir import build, current_plan

pytestmark = pytest.mark.slow

# Every Python process that starts reads this. BAD_LOCKS says how locks misbehave, and NODE names another machine.
SITE = """
import errno, fcntl, os, socket, struct, sys, time
def lock(file, operation, *rest):
    if os.environ["BAD_LOCKS"] == "fail":
        raise OSError(errno.ENOSYS, "no locks")
    return struct.pack("h", fcntl.F_UNLCK)
real = fcntl.fcntl
fcntl.flock = fcntl.lockf = lock
kinds = (fcntl.F_OFD_GETLK, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW)
fcntl.fcntl = lambda file, operation, *rest: (lock if operation in kinds else real)(file, operation, *rest)
if "NODE" in os.environ:
    socket.gethostname = lambda: os.environ["NODE"]
if "plmflow.jobs" in sys.orig_argv:
    def stall(event, arguments):
        while event == "open" and "bucket-" in str(arguments[0]) and not os.path.exists("go on"):
            time.sleep(0.05)
    sys.addaudithook(stall)
"""

COUNTER = """
from pathlib import Path
import time
from plmflow.core.locks import locked
for _ in range(25):
    with locked(Path("count")):
        value = int(Path("count").read_text())
        time.sleep(0.002)
        Path("count").write_text(str(value + 1))
"""


@pytest.fixture(params=["fail", "hold within a node"])
def site(request, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    return {"PYTHONPATH": str(tmp_path), "BAD_LOCKS": request.param}


@pytest.fixture
def ingest(workdir):
    workdir.init("--preset", "demo")
    for name in ("config.yaml", "releases.tsv"):
        (workdir.path / "config" / name).unlink()
    workdir.study({"1": [(index, protein(index)) for index in range(20)]})
    build((job := current_plan().of(LedgerPlan).layers["1"]).download)
    return job


def drafts():
    return list(Path("results/store/layers").glob(".*.partial"))


@contextmanager
def running(command, env):
    with subprocess.Popen(list(map(str, command)), env=os.environ | env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_writers_still_take_turns(workdir, site):
    Path("count").write_text("0")
    writers = [subprocess.Popen([sys.executable, "-c", COUNTER], env=os.environ | site) for _ in range(3)]
    assert [writer.wait(120) for writer in writers] == [0, 0, 0]
    assert Path("count").read_text() == "75" and not holders_of(Path("count"))


def test_a_live_ingest_is_left_alone_from_any_machine_and_a_dead_one_is_known(workdir, site, ingest):
    elsewhere = site | {"NODE": "login2"}
    with running([sys.executable, "-m", "plmflow.jobs", ingest.output, "--log", ingest.log], site) as job:
        wait_until(drafts)
        for env in (site, elsewhere):
            assert "draft" not in workdir.run("plmflow", "gc", env=env).stdout
            workdir.run("plmflow", "gc", "--delete", env=env, status=2)
            assert "running: ingest 1" in workdir.run("plmflow", "status", env=env).stdout
        with running(["plmflow", "resume", ingest.output], site) as resume:
            assert f"waiting for the jobs that it left: process {job.pid}" in resume.stderr.readline()
        assert drafts()
    assert "stopped: ingest 1" in workdir.run("plmflow", "status", env=site).stdout
    assert "draft" in workdir.run("plmflow", "gc", env=site).stdout
    # From another machine it cannot be told, until the user says so.
    refusal = workdir.run("plmflow", "resume", ingest.output, env=elsewhere, status=2).stderr
    workdir.run("sh", "-c", re.search(r"clear its marks with: (.*)", refusal)[1])
    workdir.run("plmflow", "gc", "--delete", env=elsewhere)
    assert not drafts()


@pytest.mark.parametrize("site", ["hold within a node"], indirect=True)
def test_slurm_is_asked_about_a_job_on_another_node(workdir, site, ingest, slurm):
    # Such a filter in the user's shell must hide nothing.
    login = site | slurm | {"NODE": "login", "SQUEUE_ACCOUNT": "another"}
    with running(["snakemake", "--profile", "slurm", ingest.output], site | slurm):
        wait_until(drafts, 120)
    workdir.run("sh", "-c", "rm results/.receipts.held@*")
    assert "running: ingest 1" in workdir.run("plmflow", "status", env=login).stdout
    assert "jobs are running here" in workdir.run("plmflow", "gc", "--delete", env=login, status=2).stderr

    # A requeue kills it without its marks being cleared, and holds it in the queue.
    workdir.run("scontrol", "update", "PartitionName=main", "State=DOWN", env=slurm)
    (holder,) = holders_of(drafts()[0].with_name(drafts()[0].name[1:].removesuffix(".partial")))
    os.kill(int(holder.pid), signal.SIGSTOP)
    workdir.run("scontrol", "requeue", number := first_job_number(workdir, slurm), env=slurm)
    os.kill(int(holder.pid), signal.SIGKILL)
    wait_until(lambda: "PENDING" in workdir.run("squeue", "--format=%T", env=slurm).stdout)
    assert holder.file.exists() and "draft" in workdir.run("plmflow", "gc", env=login).stdout
    assert "queued: ingest 1" in workdir.run("plmflow", "status", env=login).stdout
    workdir.run("plmflow", "gc", "--delete", env=login, status=2)

    Path("go on").touch()
    workdir.run("scontrol", "update", "PartitionName=main", "State=UP", env=slurm)
    resumed = workdir.run("plmflow", "resume", "--profile", "slurm", ingest.output, env=login).output
    assert f"waiting for the jobs that it left: Slurm job {number}" in resumed and "Nothing to be done" in resumed
    assert not is_locked(ingest.folder()) and not holders_of(ingest.folder())
