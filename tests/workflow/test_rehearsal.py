"""`plmflow rehearse`, on this machine and on the test Slurm."""

import re
import shutil

import pytest

from support.slurm import jobs_of

pytestmark = pytest.mark.slow


@pytest.fixture
def study(workdir, closed_port):
    """None of its sources can be fetched."""
    workdir.init("--preset", "swissprot")
    nowhere = f"http://127.0.0.1:{closed_port}"
    model = {"size": "", "layers": 1, "width": 16, "heads": 2, "intermediate_size": 32, "max_length": 64}
    workdir.configure(sources={"mirrors": [nowhere]}, validation={"source": f"{nowhere}/v"}, training={"batch_size": 8})
    workdir.configure(model=model | {"architecture": "amplify"})
    (workdir.path / "profiles/default/resources.yaml").write_text("default: {runtime: 120}\n")
    return workdir


def add_to_profile(study, text):
    with (study.path / "slurm/config.yaml").open("a") as profile:
        profile.write(text)


def assert_nothing_is_left(study):
    assert {path.name for path in (study.path / "results").rglob("*") if path.is_file()} <= {"rehearsal.json"}
    assert not (study.path / "resources").exists()


def hours_of_training(study):
    return float(re.search(r"^stable .* ([\d.,]+) +0$", study.run("plmflow", "plan").stdout, re.M)[1].replace(",", ""))


@pytest.mark.parametrize("nodes", [1, 2])
def test_it_trains_signals_resumes_and_searches_through_slurm(study, slurm, nodes):
    add_to_profile(study, f"set-resources:\n  stable: {{nodes: {nodes}}}\n")
    report = study.run("plmflow", "rehearse", "--profile", "slurm", env=slurm).stdout
    assert f"ok    training: {nodes} x CPU, on {nodes} node" in report and "FAIL" not in report
    assert re.search(r"pace: [\d,]+ tokens a second on stand-in data; MFU", report)
    assert re.search(r"peak memory: \d+ MB", report) and re.search(r"a save takes [\d.]+ s .* 30 s", report)
    assert "requeued itself, and resumed" in report and "blastp (2." in report
    (job,) = (job for job in jobs_of(study, slurm) if "Comment=rule_stable" in job)
    assert all(fact in job for fact in (f"NumNodes={nodes}", "Restarts=1", "TimeLimit=00:30:00", "JobState=COMPLETED"))
    assert_nothing_is_left(study)


def test_without_a_profile_it_runs_here_and_plan_takes_its_pace(study):
    study.configure(methods=None)
    study.configure(methods={"continual": None}, training={"steps": 1_010_000, "decay_steps": 10_000})
    assert "was started again, and resumed" in study.run("plmflow", "rehearse").stdout
    assert_nothing_is_left(study)
    pace = study.json("results/rehearsal.json")
    # Ten years of a million steps, of 8 proteins that nearly all fill the 64 tokens.
    assert hours_of_training(study) == pytest.approx(10 * 1e6 * 8 * 63 / pace["tokens_per_second"] / 3600, rel=0.05)
    assert pace["simulated"] and f"rehearsal of {pace['date']}" in study.run("plmflow", "plan").stdout
    study.configure(model={"layers": 2})
    assert "do not use its pace" in study.run("plmflow", "plan").stdout


def test_a_wrong_partition_is_named_before_any_job(study, slurm):
    add_to_profile(study, "default-resources: {slurm_partition: mian}\n")
    report = study.run("plmflow", "rehearse", "--profile", "slurm", env=slurm, status=3).stdout
    assert "FAIL  Slurm partition: there is no 'mian'\n      In slurm/config.yaml, name one of these: main." in report
    assert not (study.path / "logs").exists()


def test_a_job_that_can_never_start_is_named_and_none_is_left_behind(study, slurm):
    study.run("scontrol", "create", "PartitionName=narrow", "Nodes=ALL", "MaxNodes=1", env=slurm)
    add_to_profile(study, "set-resources:\n  stable: {nodes: 2, slurm_partition: narrow}\n")
    message = study.run("plmflow", "rehearse", "--profile", "slurm", env=slurm, status=3).stderr
    assert "Slurm will never start it (PartitionNodeLimit). Ask for less for 'stable'" in message
    assert not study.run("squeue", "--noheader", "--states=PENDING,RUNNING", env=slurm).stdout
    assert_nothing_is_left(study)


def test_a_missing_tracker_is_named_before_any_job_by_snakemake_too(study):
    if shutil.which("wandb"):
        pytest.skip("wandb is installed")
    study.configure(training={"trackers": ["wandb"]})
    assert "FAIL  training.trackers: wandb is not installed" in study.run("plmflow", "rehearse", status=3).stdout
    assert "pip install wandb" in study.snakemake(status=2).output
    assert not (study.path / "logs").exists()


def test_a_program_that_only_the_nodes_lack_and_a_job_that_slurm_refuses_are_named(study, slurm, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ("srun", "squeue", "scontrol", "sh", "bash", "cat", "which", "blastp", "makeblastdb"):
        (programs / name).symlink_to(shutil.which(name))
    # Only in the job is there a name to print.
    add_to_profile(study, f'precommand: test -n "$(printenv SLURMD_NODENAME)" && export PATH={programs}\n')
    add_to_profile(study, "set-resources:\n  stable: {constraint: nvlink}\n")
    report = study.run("plmflow", "rehearse", "--profile", "slurm", env=slurm, status=3).stdout
    assert "FAIL  search programs: mmseqs: this program is not on PATH. Run 'make install'" in report
    assert "FAIL  training: Slurm refused it" in report and "Invalid feature specification" in report
    assert_nothing_is_left(study)
