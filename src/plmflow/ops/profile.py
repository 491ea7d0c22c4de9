"""A site's Snakemake profile, and what each rule will ask of Slurm under it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plmflow.core.errors import InputError
from plmflow.core.paths import SITE_PROFILE
from plmflow.core.settings import SettingsFile
from plmflow.pipeline.job import job_kinds
from plmflow.pipeline.resources import Resources, for_gpu_jobs


@dataclass(frozen=True)
class Request:
    partitions: list[str]
    account: str
    qos: str
    gpu_model: str
    resources: Resources


@dataclass(frozen=True)
class Profile:
    path: Path = SITE_PROFILE
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, name: str | None = None) -> "Profile":
        """Find a profile as Snakemake does. With no name it is the profile `slurm`, which need not exist."""
        path: Path | None = SITE_PROFILE
        if name or not SITE_PROFILE.exists():
            # Snakemake is slow to import.
            from plmflow.pipeline.snakemake import profile_file

            path = profile_file(name or "slurm")
        if name and not path:
            raise InputError("--profile", f"there is no profile '{name}'", "Name a folder that has a config.yaml.")
        return cls(path, SettingsFile.read(path).values) if path else cls()

    def text(self, key: str) -> str:
        return _text(self.values.get(key))

    def is_set(self, key: str) -> bool:
        return self.text(key).lower() in ("true", "yes", "on")

    def requests(self, resources: Mapping[str, Resources]) -> dict[str, Request]:
        """Return what each submitted rule asks of Slurm. A number that depends on the job counts as 1."""
        return {rule: self._request(rule, own) for rule, own in resources.items() if not job_kinds()[rule].is_local}

    def _request(self, rule: str, resources: Resources) -> Request:
        own, defaults = (
            _section(_section(self.values, "set-resources"), rule),
            _section(self.values, "default-resources"),
        )
        overrides = own | {"threads": _section(self.values, "set-threads").get(rule)}
        numbers = {
            key: _number(key, _text(value))
            for key, value in overrides.items()
            if key in Resources.model_fields and value is not None
        }
        numbers["nodes"] = max(1, numbers.get("nodes", resources.nodes))
        resources = resources.model_copy(update=numbers)
        site = defaults | (for_gpu_jobs(defaults) if resources.gpu else {}) | own
        partitions = [name.strip() for name in _text(site.get("slurm_partition")).split(",") if name.strip()]
        qos = self.text("slurm-qos") or _text(site.get("qos"))
        model = _text(site.get("gpu_model")) if resources.gpu else ""
        return Request(partitions, _text(site.get("slurm_account")), qos, model, resources)


def _number(key: str, text: str) -> int:
    if text.isdecimal():
        return int(text)
    # Snakemake is slow to import.
    from plmflow.pipeline.snakemake import resource_number

    return 1 if (number := resource_number(key, text)) is None else number


def _section(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Read a section, which Snakemake also takes as a list of `key=value` or `rule:key=value`."""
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
    """Unquote a resource. Snakemake reads one as Python, so people quote it twice."""
    return str(value or "").strip("'\" ")
