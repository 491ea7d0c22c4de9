"""Whether this Slurm can run what the site's profile asks of it. A job that fits no node may wait for ever."""

import getpass
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from plmflow.core import slurm
from plmflow.core.errors import PlmflowError
from plmflow.ops.checks import Finding
from plmflow.ops.profile import Profile, Request
from plmflow.ops.scheduling import check_scheduling

_GPUS = re.compile(r"\bgpu:(?:([^:,(]+):)?(\d+)(?![^,(])")


@dataclass(frozen=True)
class NodeKind:
    """The nodes of one partition that are alike."""

    partition: str
    is_default: bool
    gpus: list[tuple[str, int]]
    """Each model's name, which may be empty, and its count."""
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
    """What only other targets would meet is a note."""
    if not shutil.which("sbatch"):
        yield Finding("note", "Slurm", "sbatch is not on PATH", "Without a cluster, leave out --profile slurm.")
        return
    try:
        nodes = NodeKind.listed()
    except PlmflowError as error:
        yield Finding("note", "Slurm", " ".join(error.cause.split()), error.remedy)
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
