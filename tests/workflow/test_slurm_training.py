"""Long runs on the test Slurm."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from plmflow.corpus.plan import CorpusPlan
from plmflow.training.run import saved_step_in

from support.data import protein
from support.slurm import first_job_number, jobs_of, wait_until
from support.workdir import build, current_plan

pytestmark = pytest.mark.slow


def prepare(workdir, steps, site=""):
    """A study with all built but one training job, which is given."""
    workdir.init("--preset", "demo")
    for name in ("config.yaml", "releases.tsv"):
        (workdir.path / "config" / name).unlink()
    workdir.study({"1": [(index, protein(index)) for index in range(20)]}, training={"steps": steps + 1})
    with (workdir.path / "slurm/config.yaml").open("a") as profile:
        profile.write(site)
    job = current_plan().job_for("results/copep/1/continual.json").validations[0].run.parent
    for need in job.needs:
        if not need.output.exists():
            build(need)
    return job


def steps_logged(workdir):
    lines = [line for path in workdir.path.glob("results/store/runs/*/metrics.jsonl") for line in path.open()]
    return [json.loads(line)["step"] for line in lines if line.endswith("\n")]


def saved_step(workdir):
    return saved_step_in(next(workdir.path.glob("results/store/runs/[!.]*")))


def processes_of(workdir):
    """The task of the job's step, and the process that trains."""
    here = [of for of in psutil.process_iter(["cwd", "cmdline"]) if of.info["cwd"] == str(workdir.path)]
    (trainer,) = (of for of in here if "plmflow.jobs" in of.info["cmdline"])
    task = next(of for of in trainer.parents() if of.parent().name() == "slurmstepd")
    assert "batch" not in " ".join(task.parent().cmdline())
    return task, trainer


def has_pending(process, number):
    mask = Path(f"/proc/{process.pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(mask, 16) >> (number - 1) & 1


def start_snakemake(workdir, slurm, job):
    with (workdir.path / "snakemake.log").open("w") as log:
        return subprocess.Popen(["snakemake", "--profile", "slurm", job.output], env=os.environ | slurm, stderr=log)


def test_a_two_node_job_that_runs_out_of_time_completes_by_itself(workdir, slurm):
    # A minute is Slurm's shortest limit, and a step takes as long as the machine makes it. So the first job's ranks
    # are slowed down, to be sure that it cannot finish.
    (workdir.path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "if 'plmflow.training.worker' in sys.orig_argv and not os.path.exists(os.environ['SLOW_UNLESS']):\n"
        "    import plmflow.training.phase as module\n"
        "    rate = module.Phase.learning_rate\n"
        "    module.Phase.learning_rate = lambda *arguments: time.sleep(1) or rate(*arguments)\n"
    )
    job = prepare(workdir, 60, "set-resources:\n  stable: {nodes: 2, runtime: 1}\n")
    env = slurm | {"PYTHONPATH": str(workdir.path), "SLOW_UNLESS": str(workdir.path / "requeued")}
    with start_snakemake(workdir, env, job) as snakemake:
        wait_until(lambda: snakemake.poll() is not None or "Restarts=1" in "".join(jobs_of(workdir, slurm)), 200)
        reached = len(steps_logged(workdir))
        (workdir.path / "requeued").touch()
    assert snakemake.returncode == 0, (workdir.path / "snakemake.log").read_text()
    (record,) = jobs_of(workdir, slurm)
    assert "NodeList=n[1-2]" in record and "JobState=COMPLETED" in record
    assert 0 < reached < 60 and steps_logged(workdir) == list(range(1, 61))
    assert f"training steps {reached + 1} to 60 on 2 x CPU" in next(workdir.path.glob("logs/stable/*")).read_text()


def test_one_command_recovers_from_a_killed_snakemake(workdir, slurm):
    job = prepare(workdir, 600)
    with start_snakemake(workdir, slurm, job) as snakemake:
        wait_until(lambda: steps_logged(workdir), 200)
        assert "still running" in workdir.run("plmflow", "resume", env=slurm, status=2).stderr
        snakemake.kill()
    summary = "results/ledger/1/summary.json"
    workdir.run("plmflow", "resume", "--profile", "slurm", job.output, summary, env=slurm)
    assert ["rule_stable" in record for record in jobs_of(workdir, slurm)] == [True, False]
    assert steps_logged(workdir) == list(range(1, 601))
    assert next(workdir.path.glob("logs/stable/*")).read_text().count("training steps") == 1


@pytest.mark.parametrize(("resources", "tasks"), [("gpu: 2", 1), ("nodes: 2, gpu: 4", 2)])
def test_several_gpus_get_one_launcher_on_each_node(workdir, slurm, resources, tasks):
    job = prepare(workdir, 3, f"precommand: export CUDA_VISIBLE_DEVICES=\nset-resources:\n  stable: {{{resources}}}\n")
    workdir.snakemake("--profile", "slurm", job.output, env=slurm, status=1)
    (record,) = jobs_of(workdir, slurm)
    assert f"NumNodes={tasks} " in record and f"NumTasks={tasks} " in record
    # The stand-in GPUs are no use, and each rank says so once.
    assert next(workdir.path.glob("logs/stable/*")).read_text().count("given a GPU and cannot use it") in range(
        1, 2 * tasks + 1
    )


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_warning_requeues_and_a_cancellation_saves(workdir, slurm, nodes):
    job = prepare(workdir, 10**6, f"set-resources:\n  stable: {{nodes: {nodes}}}\n")

    with start_snakemake(workdir, slurm, job) as snakemake:
        try:
            wait_until(lambda: steps_logged(workdir), 200)
            workdir.run("scancel", "--signal=USR1", first_job_number(workdir, slurm), env=slurm)
            wait_until(lambda: "Restarts=1" in jobs_of(workdir, slurm)[0])
            warned_at = saved_step(workdir)
            wait_until(lambda: len(steps_logged(workdir)) > warned_at, 200)
        finally:
            workdir.run("scancel", first_job_number(workdir, slurm), env=slurm)
        wait_until(lambda: "JobState=CANCELLED" in jobs_of(workdir, slurm)[0])
        snakemake.kill()
    assert saved_step(workdir) > warned_at
    assert steps_logged(workdir) == list(range(1, saved_step(workdir) + 1))
    assert "JobState=CANCELLED" in jobs_of(workdir, slurm)[0]


def test_signals_to_the_task_and_a_preemption_each_save_within_a_step_and_change_no_weight(workdir, slurm, tmp_path):
    job = prepare(workdir, 900)
    undisturbed = workdir.copy(tmp_path / "undisturbed")
    workdir.run("scontrol", "create", "PartitionName=urgent", "Nodes=ALL", "PriorityTier=9", env=slurm)
    preempt = ["sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--mem=100", "-o/dev/null", "--wrap=true"]
    with start_snakemake(workdir, slurm, job) as snakemake:
        try:
            for restarts, number in enumerate([signal.SIGTERM, signal.SIGUSR1, None], start=1):
                before = len(steps_logged(workdir))
                wait_until(lambda before=before: len(steps_logged(workdir)) > before, 200)
                task, trainer = processes_of(workdir)
                # Held still, so that the step at which the signal arrives is known.
                trainer.suspend()
                wait_until(lambda trainer=trainer: trainer.status() == psutil.STATUS_STOPPED)
                reached = len(steps_logged(workdir))
                task.send_signal(number) if number else workdir.run(*preempt, env=slurm)
                wait_until(lambda trainer=trainer, number=number: has_pending(trainer, number or signal.SIGTERM))
                # A real save takes seconds, and a pre-emption ends the batch script and its srun at once.
                time.sleep(0 if number else 5)
                trainer.resume()
                trainer.wait(60)
                assert reached < saved_step(workdir) == len(steps_logged(workdir)) <= reached + 2
                assert f"Restarts={restarts}" in jobs_of(workdir, slurm)[0]
            assert snakemake.wait(300) == 0, (workdir.path / "snakemake.log").read_text()
        finally:
            snakemake.kill()
    undisturbed.run("python", "-m", "plmflow.jobs", job.output)
    states = [next(of.path.glob("results/store/runs/*/state.safetensors")) for of in (workdir, undisturbed)]
    assert states[0].read_bytes() == states[1].read_bytes()


def test_a_search_that_outlasts_its_limit_carries_on_by_itself(workdir, slurm):
    """From within a Slurm job, too, where the plugin drops SLURM_CONF; and with the command not passed as a script."""
    # Here too the first job is slowed down, after the first of its four shards.
    (workdir.path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "if 'plmflow.jobs' in sys.orig_argv:\n"
        "    from plmflow.homology import hit_store\n"
        "    shards = hit_store._shards\n"
        "    def slow(batches, _):\n"
        "        for shard in shards((batch[at : at + 5] for batch in batches for at in range(0, 20, 5)), 1):\n"
        "            yield shard\n"
        "            time.sleep(0 if os.environ.get('SLURM_RESTART_COUNT') else 600)\n"
        "    hit_store._shards = slow\n"
    )
    prepare(workdir, 3, "set-resources:\n  decontaminate: {runtime: 1}\n")
    profile = workdir.path / "slurm/config.yaml"
    profile.write_text(profile.read_text().replace("slurm-pass-command-as-script: true", ""))
    search = current_plan().of(CorpusPlan).searches["1"]
    shutil.rmtree(search.folder())
    env = slurm | {"PYTHONPATH": str(workdir.path)}
    inside = ["sbatch", "--wait", "--mem=1000", "--output=outer.log", "--wrap"]
    command = f"(sleep 20; ls -a results >marks) & snakemake --profile slurm {search.output}"
    workdir.run(*inside, command, env=env, timeout=300)
    assert f"@plmflow@{first_job_number(workdir, slurm)}@0@" in Path("marks").read_text()
    _, record = jobs_of(workdir, slurm)
    assert "Restarts=1" in record and "JobState=COMPLETED" in record
    assert len(workdir.json(search.folder() / "hits.json")["files"]) == 4
