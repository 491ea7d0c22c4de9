"""A real Slurm on loopback: a private munged, a controller, and two nodes with two stand-in GPUs each."""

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


def _write_config(root):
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
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/none",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "MinJobAge": 3600,
        "GresTypes": "gpu",
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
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
def running_slurm():
    """Gives the environment in which Slurm's commands reach this cluster."""
    munged, controller, node, srun = map(_program, ("munged", "slurmctld", "slurmd", "srun"))
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, ExitStack() as stack:
        root = Path(folder)
        _write_config(root)
        # Snakemake's job-step plugin drops SLURM_CONF before it calls srun.
        (root / "bin").mkdir()
        (root / "bin/srun").write_text(f'#!/bin/sh\nSLURM_CONF={root}/slurm.conf exec {srun} "$@"\n')
        (root / "bin/srun").chmod(0o755)
        env = {"SLURM_CONF": str(root / "slurm.conf"), "PATH": f"{root}/bin:{os.environ['PATH']}"}
        log = stack.enter_context((root / "daemons.log").open("w"))

        def start(*command):
            daemon = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
            stack.callback(daemon.wait, 60)
            stack.callback(daemon.terminate)

        def ask(*command):
            return subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout.split()

        (root / "munge.key").write_bytes(os.urandom(128))
        (root / "munge.key").chmod(0o600)
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start(munged, "--foreground", "--force", f"--socket={root}/munge.socket", *files)
        wait_until((root / "munge.socket").exists)
        start(controller, "-D")
        for name in NODES:
            start(node, "-D", "-N", name)
        try:
            wait_until(lambda: ask("sinfo", "-hN", "-o", "%t") == ["idle"] * len(NODES))
        except AssertionError:
            pytest.fail((root / "daemons.log").read_text())
        try:
            yield env
        finally:
            ask("scancel", "--partition=main")
            wait_until(lambda: not ask("squeue", "-h"))
