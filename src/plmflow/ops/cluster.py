"""Whether this Slurm can run what the site's profile asks of it. Some misfits would make a job wait for ever."""

import getpass
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from plmflow.core import slurm
from plmflow.core.errors import PlmflowError
from plmflow.ops.checks import Finding
from plmflow.ops.profile import Profile, Request

_GPUS = re.compile(r"\bgpu:(?:([^:,(]+):)?(\d+)(?![^,(])")
_NO_CLUSTER = "Without a cluster, leave out --profile slurm."


@dataclass(frozen=True)
class NodeKind:
    """The nodes of one partition that are alike."""

    partition: str
    is_default: bool
    gpus: list[tuple[str, int]]
    """The name, which may be empty, and the count of each model of GPU."""
    seconds: float | None
    mem_mb: int
    cpus: int

    @classmethod
    def listed(cls) -> list["NodeKind"]:
        lines = slurm.ask("sinfo", "--noheader", "--exact", "--all", "--format=%P|%G|%l|%m|%c").splitlines()
        return [cls.of(*line.split("|")) for line in lines]

    @classmethod
    def of(cls, partition: str, resources: str, limit: str, mem_mb: str, cpus: str) -> "NodeKind":
        gpus = [(model, int(count)) for model, count in _GPUS.findall(resources)]
        return cls(
            partition.rstrip("*"), partition.endswith("*"), gpus, slurm.seconds_in(limit), int(mem_mb), int(cpus)
        )

    def lacks(self, request: Request) -> list[str]:
        asked = request.resources
        gpus = sum(count for model, count in self.gpus if request.gpu_model in ("", model))
        lacks = {
            f"{asked.gpu // asked.nodes} {request.gpu_model}".strip() + " GPUs": gpus < asked.gpu // asked.nodes,
            f"{asked.threads} threads": self.cpus < asked.threads,
            # A site that does not manage memory lists 1 MB.
            f"{asked.mem_mb:,} MB": 1 < self.mem_mb < asked.mem_mb,
            f"{asked.runtime:,} minutes": self.seconds is not None and self.seconds < 60 * asked.runtime,
        }
        return [what for what, is_lacking in lacks.items() if is_lacking]


def check_slurm(profile: Profile, requests: Mapping[str, Request], pending_rules: Collection[str]) -> Iterator[Finding]:
    """Check that the cluster can run each rule. A fault that only other targets would meet is a note."""
    if not shutil.which("sbatch"):
        yield Finding("note", "Slurm", "sbatch is not on PATH", _NO_CLUSTER)
        return
    try:
        nodes = NodeKind.listed()
    except PlmflowError as error:
        yield Finding("note", "Slurm", " ".join(error.cause.split()), f"{error.remedy} {_NO_CLUSTER}")
        return
    partitions = sorted({node.partition for node in nodes})
    with_gpus = sorted({node.partition for node in nodes if node.gpus})
    yield Finding("ok", "Slurm", f"partitions {', '.join(partitions)}; with GPUs: {', '.join(with_gpus) or 'none'}")
    for name in sorted({name for request in requests.values() for name in request.partitions} - set(partitions)):
        remedy = f"In {profile.path}, name one of these: {', '.join(partitions)}."
        yield Finding("FAIL", "Slurm partition", f"there is no '{name}'", remedy)
    yield from _check_fit(profile, requests, nodes, pending_rules)
    yield _check_accounts(profile, {request.account for request in requests.values() if request.account})
    default = [node.partition for node in nodes if node.is_default]
    used = {name for request in requests.values() for name in request.partitions or default}
    yield from check_scheduling(profile, sorted(used.intersection(partitions)))


def _check_fit(
    profile: Profile, requests: Mapping[str, Request], nodes: list[NodeKind], pending: Collection[str]
) -> Iterator[Finding]:
    # The plugin can choose a partition for each job.
    is_automatic = "slurm-partition-config" in profile.values or "SNAKEMAKE_SLURM_PARTITIONS" in os.environ
    misfits = defaultdict(list)
    for rule, request in requests.items():
        offered = [
            node
            for node in nodes
            if node.partition in request.partitions or (node.is_default and not request.partitions)
        ]
        if offered and (request.partitions or not is_automatic) and all(node.lacks(request) for node in offered):
            nearest = min(offered, key=lambda node: len(node.lacks(request)))
            cause = f"no node of '{nearest.partition}' gives {' and '.join(nearest.lacks(request))}"
            misfits[rule in pending, cause].append(rule)
    remedy = f"In {profile.path}, name another slurm_partition or gpu_partition, or ask for less for those rules."
    for (is_pending, cause), rules in misfits.items():
        yield Finding("FAIL" if is_pending else "note", "Slurm partition", f"{cause} to {', '.join(rules)}", remedy)


def _check_accounts(profile: Profile, named: set[str]) -> Finding:
    subject = "Slurm account"
    try:
        query = ("--noheader", "--parsable2", "show", "associations", f"user={getpass.getuser()}", "format=account")
        own = sorted(set(slurm.ask("sacctmgr", *query).lower().split()))
    except PlmflowError:
        detail = "this cluster lists no accounts"
        return Finding("note", subject, detail, "Check the name.") if named else Finding("ok", subject, detail)
    detail = f"yours are: {', '.join(own) or 'none'}"
    if unknown := sorted(name for name in named if name.lower() not in own):
        remedy = f"Correct slurm_account in {profile.path}."
        return Finding("FAIL", subject, f"'{unknown[0]}' is not among them; {detail}", remedy)
    return Finding("ok", subject, detail)


# The plugin asks after its jobs every 180 seconds at worst.
_LEAST_JOB_AGE = 200


def check_scheduling(profile: Profile, partitions: Sequence[str]) -> Iterator[Finding]:
    yield _check_job_age(profile)
    for name in partitions:
        yield from _check_preemption(profile, name)
    yield from _check_precommand(profile)


def seconds_to_save(partition: str) -> int:
    """Return the time between the SIGTERM that announces a pre-emption and SIGKILL. A QOS may grant more."""
    return int(_settings_of(partition).get("GraceTime", 0)) + int(slurm.cluster_settings()["KillWait"].split()[0])


def _check_job_age(profile: Profile) -> Finding:
    settings = slurm.cluster_settings()
    age = int(settings["MinJobAge"].split()[0])
    has_accounting = "slurmdbd" in settings.get("AccountingStorageType", "")
    # Unless told which to use, the plugin takes sacct where that works.
    if (profile.text("slurm-status-command") or ("sacct" if has_accounting else "squeue")) == "sacct":
        if has_accounting:
            return Finding("ok", "Slurm's records", "sacct tells how a job ended")
        remedy = f"In {profile.path}, set slurm-status-command: squeue."
        return Finding("FAIL", "Slurm's records", "the profile asks for sacct, and there is no accounting", remedy)
    if not 0 < age < _LEAST_JOB_AGE:
        return Finding("ok", "Slurm's records", f"MinJobAge is {age} s, which is enough for squeue")
    return Finding(
        "FAIL",
        "Slurm's records",
        f"MinJobAge is {age} s, so squeue may forget a job before Snakemake asks, and Snakemake then waits for ever",
        f"In {profile.path}, set slurm-status-command: sacct."
        if has_accounting
        else f"Ask your administrator for a MinJobAge of {_LEAST_JOB_AGE} or more.",
    )


def _check_preemption(profile: Profile, partition: str) -> Iterator[Finding]:
    settings, own, subject = slurm.cluster_settings(), _settings_of(partition), "Slurm pre-emption"
    modes = own.get("PreemptMode", "OFF").split(",")
    may_requeue = profile.is_set("slurm-requeue") or (
        settings.get("JobRequeue") == "1" and not profile.is_set("slurm-no-requeue")
    )
    if not may_requeue:
        remedy = f"In {profile.path}, set slurm-requeue: true."
        yield Finding(
            "FAIL" if "REQUEUE" in modes else "note", subject, f"jobs in '{partition}' cannot be requeued", remedy
        )
    elif "CANCEL" in modes and not int(own.get("GraceTime", 0)):
        yield Finding(
            "note",
            subject,
            f"PreemptMode is CANCEL in '{partition}', with no GraceTime, so Snakemake would wait for ever on a "
            "pre-empted job",
            "Use a partition or a QOS that requeues or is never pre-empted. Or restart Snakemake after a pre-emption.",
        )
    else:
        yield Finding("ok", subject, f"PreemptMode is {','.join(modes)} in '{partition}'; a QOS may have its own")


def _check_precommand(profile: Profile) -> Iterator[Finding]:
    command = profile.text("precommand")
    if re.search(r"\$\(|`", command) and not profile.is_set("slurm-pass-command-as-script"):
        remedy = f"In {profile.path}, set slurm-pass-command-as-script: true."
        yield Finding("FAIL", "precommand", "its $(...) would be run on this machine, not in the job", remedy)
    if (first := command.partition(" ")[0]) in ("module", "ml", "source"):
        known = subprocess.run(["/bin/sh", "-c", f"command -v {first}"], capture_output=True, check=False)
        if known.returncode:
            remedy = "Write '.' in its place." if first == "source" else "Begin it with: . $MODULESHOME/init/sh &&"
            yield Finding("FAIL", "precommand", f"it is run by /bin/sh, which does not know '{first}'", remedy)


def _settings_of(partition: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(\S*)", slurm.ask("scontrol", "--oneliner", "show", "partition", partition)))
