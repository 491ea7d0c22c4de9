"""A real Slurm on loopback: a private munged, a controller, and two nodes with two stand-in GPUs each.

It gives a job nothing that a site would not. It is found only through SLURM_CONF, signals only a step's task, and
kills a job that outgrows its memory.
"""

import getpass
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

NODES = ("n1", "n2")

# Slurm's default tracking, by cgroup, sends SIGKILL to every process of a step and any other signal to its task alone.
# Tracking by process group needs no control of the machine, and with this in the daemons it does the same.
_SIGNAL_ONLY_THE_TASK = """
#include <signal.h>
int killpg(pid_t task, int number) { return kill(number == SIGKILL || number == 0 ? -task : task, number); }
"""


def _program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    reason = "Slurm's daemons need root" if os.geteuid() else None if found else f"{name} is not installed"
    if reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def _free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _write_config(root, changes):
    controller_port, *node_ports = _free_ports(1 + len(NODES))
    host = socket.gethostname().partition(".")[0]
    settings = {
        "ClusterName": "plmflow",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmctldPort": controller_port,
        "SlurmUser": getpass.getuser(),
        # A requeued job waits for its credential to expire.
        "AuthInfo": f"socket={root}/munge.socket,cred_expire=8",
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "StateSaveLocation": root,
        "SlurmdSpoolDir": root / "spool-%n",
        "SlurmctldPidFile": root / "controller.pid",
        "SlurmdPidFile": root / "%n.pid",
        "ProctrackType": "proctrack/pgid",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/linux",
        "JobAcctGatherParams": "OverMemoryKill",
        "JobAcctGatherFrequency": "task=5",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        # So that a test can look at all the jobs that it ran.
        "MinJobAge": 3600,
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        "GresTypes": "gpu",
    }
    lines = [f"{key}={value}" for key, value in (settings | changes).items()]
    devices = []
    for name, port in zip(NODES, node_ports, strict=True):
        lines.append(
            f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=2 RealMemory=8000 Gres=gpu:2"
        )
        devices.append(f"NodeName={name} Name=gpu File={root}/{name}-gpu[0-1]")
        for index in range(2):
            os.mknod(root / f"{name}-gpu{index}", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)  # noqa: PTH116
    lines.append("PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP")
    (root / "slurm.conf").write_text("\n".join(lines) + "\n")
    (root / "gres.conf").write_text("\n".join(devices) + "\n")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


@contextmanager
def running_slurm(**settings):
    """Gives the environment in which Slurm's commands reach this cluster."""
    munged, controller, node, compiler = map(_program, ("munged", "slurmctld", "slurmd", "cc"))
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, ExitStack() as stack:
        root = Path(folder)
        _write_config(root, settings)
        env = {"SLURM_CONF": str(root / "slurm.conf")}
        log = stack.enter_context((root / "daemons.log").open("w"))

        build = [compiler, "-shared", "-fPIC", "-o", root / "signals.so", "-x", "c", "-"]
        subprocess.run(build, input=_SIGNAL_ONLY_THE_TASK, text=True, check=True)

        def start(*command, **own):
            daemon = subprocess.Popen(command, env={"PATH": "/usr/bin:/bin"} | env | own, stdout=log, stderr=log)
            stack.callback(daemon.wait, 60)
            stack.callback(daemon.terminate)

        (root / "munge.key").write_bytes(os.urandom(128))
        (root / "munge.key").chmod(0o600)
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start(munged, "--foreground", "--force", f"--socket={root}/munge.socket", *files)
        wait_until((root / "munge.socket").exists)
        start(controller, "-D")
        for name in NODES:
            # A site's jobs have their cores to themselves, and here the other tests would hold them up.
            start("nice", "-n", "-3", node, "-D", "-N", name, LD_PRELOAD=str(root / "signals.so"))
        try:
            wait_until(lambda: _ask(env, "sinfo", "-hN", "-o", "%t") == ["idle"] * len(NODES))
        except AssertionError:
            pytest.fail((root / "daemons.log").read_text())
        try:
            yield env
        finally:
            reset(env)


def reset(env):
    """End every job, and leave only the partition `main`."""
    _ask(env, "scancel", "--me")
    wait_until(lambda: not _ask(env, "squeue", "-h"), 120)
    _ask(env, "scontrol", "update", "PartitionName=main", "State=UP")
    for name in set(_ask(env, "sinfo", "-h", "-o", "%R")) - {"main"}:
        _ask(env, "scontrol", "delete", f"PartitionName={name}")


def jobs_of(workdir, env):
    """Slurm's record of each job that was submitted from this working directory, oldest first."""
    records = workdir.run("scontrol", "--oneliner", "show", "jobs", env=env).stdout.splitlines()
    return [record for record in records if f" WorkDir={workdir.path} " in record]


def first_job_number(workdir, env):
    return jobs_of(workdir, env)[0].split()[0].removeprefix("JobId=")


def _ask(env, *command):
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout.split()
