import os
import re
import shutil
import subprocess

import pytest

from support.data import CHECKOUT, fasta, mutate, protein
from support.slurm import jobs_of, running_slurm, wait_until
from support.workdir import Workdir, current_plan, with_needs

RESULT = "results/copep/2024/replay.json"

pytestmark = pytest.mark.slow


def test_the_users_literal_command_completes_on_a_real_slurm(slurm, finished_demo, tmp_path, monkeypatch):
    """It makes the demo's last year again. test_real_history.py runs the same command from nothing."""
    demo = finished_demo.copy(tmp_path / "demo")
    monkeypatch.chdir(demo.path)
    result = current_plan().job_for(RESULT)
    last_year = with_needs(result) - with_needs(result.validations[0].run.parent.parent)
    stored = [job.folder() for job in last_year if job.rule in ("ingest", "decontaminate", "corpus", "stable", "decay")]
    for folder in (*stored, "results/store/evaluations"):
        shutil.rmtree(folder)
    for job in last_year:
        job.output.unlink()
    demo.snakemake("--profile", "slurm", RESULT, env=slurm)
    jobs = jobs_of(demo, slurm)
    assert len(jobs) == 11 and all("JobState=COMPLETED" in job for job in jobs)
    assert {re.search(r" NodeList=(\S+)", job)[1] for job in jobs} <= {"n1", "n2"}
    training = [job for job in jobs if "Comment=rule_stable" in job]
    assert len(training) == 1 and all("TimeLimit=01:00:00" in job and "mem=2000M" in job for job in training)
    assert demo.json(RESULT) == finished_demo.json(RESULT)


def test_a_sites_settings_reach_slurm_and_an_unusable_gpu_fails_the_job(slurm, finished_demo, tmp_path):
    demo = finished_demo.copy(tmp_path / "demo")
    demo.run("scontrol", "create", "PartitionName=cards", "Nodes=n2", env=slurm)
    with (demo.path / "slurm/config.yaml").open("a") as profile:
        profile.write("default-resources: {slurm_partition: main, gpu_partition: cards}\n")
        profile.write("set-resources:\n  validate: {gpu: 1, runtime: 7}\n")
    demo.configure(validation={"seed": 1})
    env = slurm | {"CUDA_VISIBLE_DEVICES": ""}
    failed = demo.snakemake("--profile", "slurm", RESULT, env=env, status=1)
    assert "this job was given a GPU and cannot use it" in failed.output
    jobs = jobs_of(demo, slurm)
    job = [job for job in jobs if "Comment=rule_validate" in job][-1]
    assert "TresPerJob=gres:gpu:1" in job.replace("gres/gpu", "gres:gpu") and "TimeLimit=00:07:00" in job
    assert "Partition=cards" in job and "Partition=main" in [job for job in jobs if "Comment=rule_lineages" in job][-1]


def test_doctor_names_what_would_leave_snakemake_waiting_or_stop_every_job(workdir):
    workdir.init("--preset", "demo")
    profile = workdir.path / "slurm/config.yaml"
    shipped = profile.read_text()
    # The shared cluster is set up properly, so this test needs one of its own.
    with running_slurm(MinJobAge=30, PreemptMode="CANCEL") as env:
        profile.write_text(shipped.replace("slurm-pass-command", "# ") + "precommand: export A=$(hostname)\n")
        report = workdir.run("plmflow", "doctor", env=env, status=3).stdout
    assert "FAIL  Slurm's records: MinJobAge is 30 s" in report and "FAIL  precommand: its $(...)" in report
    assert "note  Slurm pre-emption: PreemptMode is CANCEL in 'main'" in report


def test_doctor_checks_the_profiles_partitions(slurm, workdir):
    workdir.init("--preset", "demo")
    assert "ok    Slurm: partitions main; with GPUs: main" in workdir.run("plmflow", "doctor", env=slurm).stdout
    with (workdir.path / "slurm/config.yaml").open("a") as profile:
        profile.write("set-resources:\n  stable: {slurm_partition: mian}\n")
    assert "FAIL  Slurm partition: there is no 'mian'" in workdir.run("plmflow", "doctor", env=slurm, status=3).stdout


def test_doctor_names_the_rules_that_slurm_would_not_run(slurm, workdir):
    def slurm_refuses(*flags):
        asked = ["sbatch", "--test-only", *flags, "--wrap", "true"]
        return subprocess.run(asked, env=os.environ | slurm, capture_output=True).returncode != 0

    workdir.init("--preset", "demo")
    workdir.run("scontrol", "create", "PartitionName=short", "Nodes=n1", "MaxTime=20", env=slurm)
    with (workdir.path / "slurm/config.yaml").open("a") as profile:
        profile.write(
            "set-threads: {corpus: 3}\n"
            "set-resources:\n"
            "  stable: {gpu: 4, nodes: 2}\n"
            "  decay: {gpu: 4}\n"
            "  validate: {gpu: 1, gpu_model: h100}\n"
            "  ingest: {slurm_partition: short}\n"
            "  summary: {slurm_partition: 'short,main', mem_mb: attempt * 100}\n"
            "  maps: {mem_mb: 9000}\n"
        )
    found = re.findall(r"(\w+) +Slurm partition: (.*)", workdir.run("plmflow", "doctor", env=slurm, status=3).stdout)
    assert sorted(found) == [
        ("FAIL", "no node of 'main' gives 1 h100 GPUs to validate"),
        ("FAIL", "no node of 'main' gives 3 threads to corpus"),
        ("FAIL", "no node of 'main' gives 4 GPUs to decay"),
        ("FAIL", "no node of 'short' gives 30 minutes to ingest"),
        ("note", "no node of 'main' gives 9,000 MB to maps"),
    ]
    for flags in ("--gpus=h100:1", "--cpus-per-task=3", "-N1 --gpus=4", "--mem=9000"):
        assert slurm_refuses(*flags.split()), flags
    assert not slurm_refuses("-N2", "--gres=gpu:2", "--mem=2000")
    # This one is accepted, and never starts.
    workdir.run("sbatch", "-pshort", "--time=30", "--wrap", "true", env=slurm)
    wait_until(lambda: "PartitionTimeLimit" in workdir.run("squeue", "-pshort", env=slurm).stdout)


def test_stand_in_gpus_do_not_choose_the_cuda_build(slurm, workdir):
    assert "gpu:2" in workdir.run("sinfo", "-o", "%G", env=slurm).stdout
    has_real_gpu = workdir.run("sh", "-c", "nvidia-smi -L 2>/dev/null || true").stdout.startswith("GPU")
    assert workdir.run(CHECKOUT / "scripts/torch-build.sh", env=slurm).stdout == ("cuda\n" if has_real_gpu else "cpu\n")


def test_a_split_scattered_over_slurm_equals_the_commands(slurm, tmp_path):
    study = Workdir(tmp_path / "study").init("--preset", "demo")
    records = [
        (f"f{family}.{member}", mutate(protein(family), 30, member)) for family in range(30) for member in range(4)
    ]
    (study.path / "in.fasta").write_text(fasta(records))
    # One test sequence and no audit spare the slowest programs' start-up; other tests run them.
    settings = {"method": "sequences", "valid": 6, "test": 1, "audit": 0}
    study.configure(splits={"mine": {"source": "in.fasta", "jobs": 3, "shard_residues": 1800, **settings}})
    study.snakemake("--profile", "slurm", "results/splits/mine/report.json", env=slurm)
    assert sum("Comment=rule_split_filter" in job for job in jobs_of(study, slurm)) == 3
    assert len(list(study.path.glob("results/store/splits/*/shards/*.parquet"))) == 8
    study.run(
        "plmflow", "split", "in.fasta", "--out", "direct", *(f"--{key}={value}" for key, value in settings.items())
    )
    for file in (study.path / "direct").glob("*.[ft][as][sv]*"):
        assert (study.path / "results/splits/mine" / file.name).read_bytes() == file.read_bytes()
    report = study.json("results/splits/mine/report.json")
    assert report["sizes"] == study.json("direct/report.json")["sizes"] and report["removed"]["phmmer"] > 0
    assert study.planned("results/splits/mine/report.json") == []
