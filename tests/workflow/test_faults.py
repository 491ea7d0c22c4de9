"""kill -9 and a full disk, at each stage of the data side. The rerun must end with the same ledger."""

import gzip
import resource
import signal
import subprocess
import sys

import pytest

from plmflow.ledger.plan import LedgerPlan

from support.data import fasta, protein
from support.oracle import Oracle
from support.server import Server
from support.slurm import wait_until
from support.workdir import build, current_plan, plmflow

pytestmark = pytest.mark.slow

RELEASES = [[(f"p{index}", protein(index, 200)) for index in numbers] for numbers in (range(600), range(100, 2000))]
SUMMARY = "results/ledger/2/summary.json"

# Runs a job, and has it killed just before its nth rename or opening of a file to write.
KILLED_JOB = """
import os, runpy, signal, sys
import plmflow.study
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and "bucket-" not in str(arguments[0])
    if (writes or event in ("os.rename", "os.remove")) and "results" in str(arguments):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
runpy.run_module("plmflow.jobs", run_name="__main__")
"""


@pytest.fixture
def served(workdir, tmp_path):
    with Server(tmp_path / "served") as server:
        workdir.study({"1": RELEASES[0]}, sources={"stall_seconds": 30})
        workdir.add_release("2", source=server.publish("2.fa.gz", gzip.compress(fasta(RELEASES[1]).encode()), "r2"))
        build("results/ledger/1/summary.json")
        yield server


def job_command(job):
    return [sys.executable, "-m", "plmflow.jobs", job.output]


def assert_no_partial_layer_is_visible(workdir):
    for layer in workdir.path.glob("results/store/layers/[!.]*"):
        assert {path.name for path in layer.glob("[!.]*")} == {"layer.json", "records", "sequences", "rejected.tsv"}


def assert_the_rerun_is_right(workdir, capfd):
    assert_no_partial_layer_is_visible(workdir)
    build(SUMMARY)
    assert Oracle(RELEASES).summary(1).items() <= workdir.json(SUMMARY).items()
    exported = plmflow(capfd, "export", "--year", "2", "--set", "union", "--format", "tsv").out.splitlines()
    assert sorted(exported) == sorted("\t".join(map(str, row)) for row in Oracle(RELEASES).rows("union", 1))
    assert not list(workdir.path.glob("results/store/layers/.*.partial"))


def test_a_download_killed_midway_resumes(workdir, served, capfd):
    served.faults["2.fa.gz"] = ["stall"]
    with subprocess.Popen(job_command(current_plan().of(LedgerPlan).layers["2"].download)) as job:
        assert served.stalling.wait(60)
        wait_until(lambda: any(path.stat().st_size for path in workdir.path.glob("resources/**/*.partial")))
        job.kill()
    assert_the_rerun_is_right(workdir, capfd)
    assert served.starts("2.fa.gz")[1] > 0


def test_ingestion_killed_at_every_stage_leaves_no_partial_layer(workdir, served, capfd):
    layer = current_plan().of(LedgerPlan).layers["2"]
    build(layer.download)
    # The 256 buckets are removed between the third write and the manifest.
    for writes in (2, 3, 130, 259, 260, 261, 262, 263, 264):
        done = subprocess.run([sys.executable, "-c", KILLED_JOB, str(writes), layer.output])
        assert_no_partial_layer_is_visible(workdir)
        if done.returncode != -signal.SIGKILL:
            break
    assert writes > 260
    assert_the_rerun_is_right(workdir, capfd)


@pytest.mark.parametrize(
    ("stage", "limit"), [("download", 50_000), ("ingest", 1000), ("ingest", 100_000), ("summary", 100)]
)
def test_a_full_disk_gives_a_clear_error(workdir, served, capfd, stage, limit):
    plan = current_plan()
    job = {
        "download": plan.of(LedgerPlan).layers["2"].download,
        "ingest": plan.of(LedgerPlan).layers["2"],
        "summary": plan.job_for(SUMMARY),
    }[stage]
    for need in job.needs:
        build(need)
    done = subprocess.run(
        job_command(job),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, job.output.exists()) == (3, False)
    assert "Free disk space" in done.stderr and "Traceback" not in done.stderr
    assert_the_rerun_is_right(workdir, capfd)
