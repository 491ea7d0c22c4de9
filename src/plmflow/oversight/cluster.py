"""Whether this Slurm can run what the site's profile asks of it. A job that fits no node may wait for ever."""

import getpass
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from plmflow.core import slurm
from plmflow.core.errors import PlmflowError
from plmflow.core.paths import SITE_PROFILE
from plmflow.core.settings import SettingsFile
from plmflow.dag.resources import Resources, local_rules
from plmflow.oversight.checks import Finding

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


@dataclass(frozen=True)
class Request:
    """What one rule's jobs ask of each node."""

    partitions: list[str]
    account: str
    gpu_model: str
    resources: Resources

    def lacking_on(self, node: NodeKind) -> list[str]:
        asked = self.resources
        gpus = sum(count for model, count in node.gpus if self.gpu_model in ("", model))
        lacks = {
            f"{asked.gpu // asked.nodes} {self.gpu_model}".strip() + " GPUs": gpus < asked.gpu // asked.nodes,
            f"{asked.threads} threads": node.cpus < asked.threads,
            # A site that does not manage memory lists 1 MB.
            f"{asked.mem_mb:,} MB": 1 < node.mem_mb < asked.mem_mb,
            f"{asked.runtime:,} minutes": node.seconds is not None and node.seconds < 60 * asked.runtime,
        }
        return [what for what, is_lacking in lacks.items() if is_lacking]


def read_requests(resources: Mapping[str, Resources]) -> dict[str, Request]:
    """Of the rules that are submitted. An expression, or a value with a unit, is taken to be small enough."""
    profile = _read_profile()
    requests = {}
    for rule in (rule for rule in resources if rule not in local_rules()):
        own = _section(_section(profile, "set-resources"), rule)
        site = _section(profile, "default-resources") | own
        overrides = own | {"threads": _section(profile, "set-threads").get(rule)}
        numbers = {
            key: int(value) if str(value).isdecimal() else 1
            for key, value in overrides.items()
            if key in Resources.model_fields and value is not None
        }
        partitions, account, model = (_text(site.get(key)) for key in ("slurm_partition", "slurm_account", "gpu_model"))
        names = [name.strip() for name in partitions.split(",") if name.strip()]
        numbers["nodes"] = max(1, numbers.get("nodes", resources[rule].nodes))
        requests[rule] = Request(names, account, model, resources[rule].model_copy(update=numbers))
    return requests


def check_slurm(requests: Mapping[str, Request], pending_rules: Collection[str]) -> Iterator[Finding]:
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
        remedy = f"In {SITE_PROFILE}, name one of those above."
        yield Finding("FAIL", "Slurm partition", f"there is no '{name}'", remedy)
    yield from _check_fit(requests, nodes, pending_rules)
    yield _check_accounts({request.account for request in requests.values() if request.account})


def _check_fit(requests: Mapping[str, Request], nodes: list[NodeKind], pending: Collection[str]) -> Iterator[Finding]:
    # The plugin can choose a partition for each job.
    is_automatic = "slurm-partition-config" in _read_profile() or "SNAKEMAKE_SLURM_PARTITIONS" in os.environ
    misfits = defaultdict(list)
    for rule, request in requests.items():
        offered = [
            node
            for node in nodes
            if node.partition in request.partitions or (node.is_default and not request.partitions)
        ]
        if offered and (request.partitions or not is_automatic) and all(map(request.lacking_on, offered)):
            nearest = min(offered, key=lambda node: len(request.lacking_on(node)))
            cause = f"no node of '{nearest.partition}' gives {' and '.join(request.lacking_on(nearest))}"
            misfits[rule in pending, cause].append(rule)
    remedy = f"In {SITE_PROFILE}, name another slurm_partition for those rules, or ask for less."
    for (is_pending, cause), rules in misfits.items():
        yield Finding("FAIL" if is_pending else "note", "Slurm partition", f"{cause} to {', '.join(rules)}", remedy)


def _check_accounts(named: set[str]) -> Finding:
    subject = "Slurm account"
    try:
        query = ("--noheader", "--parsable2", "show", "associations", f"user={getpass.getuser()}", "format=account")
        own = sorted(set(slurm.ask("sacctmgr", *query).lower().split()))
    except PlmflowError:
        detail = "this cluster lists no accounts"
        return Finding("note", subject, detail, "Check the name.") if named else Finding("ok", subject, detail)
    detail = f"yours are: {', '.join(own) or 'none'}"
    if unknown := sorted(name for name in named if name.lower() not in own):
        remedy = f"Correct slurm_account in {SITE_PROFILE}."
        return Finding("FAIL", subject, f"'{unknown[0]}' is not among them; {detail}", remedy)
    return Finding("ok", subject, detail)


def _read_profile() -> dict[str, Any]:
    return SettingsFile.read(SITE_PROFILE).values if SITE_PROFILE.exists() else {}


def _section(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Snakemake also takes one as a list of `key=value` or `rule:key=value`."""
    given = values.get(key) or {}
    if isinstance(given, dict):
        return given
    section: dict[str, Any] = {}
    for item in given if isinstance(given, list) else [given]:
        name, _, value = str(item).partition("=")
        rule, _, name = name.strip().rpartition(":")
        (section.setdefault(rule, {}) if rule else section)[name] = value.strip()
    return section


def _text(value: object) -> str:
    """Snakemake reads a resource as Python, so people quote it twice."""
    return str(value or "").strip("'\" ")
