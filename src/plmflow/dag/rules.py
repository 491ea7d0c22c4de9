"""What the Snakefile's rules ask of the plan."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from plmflow.core import paths
from plmflow.core.atomic import write_if_changed
from plmflow.core.errors import exit_status_of
from plmflow.core.messages import ERROR_PREFIX, WARNING_PREFIX, show_messages
from plmflow.dag import nodes
from plmflow.dag.plan import Plan
from plmflow.dag.resources import Resources, read_resources
from plmflow.dag.study import Study
from plmflow.dag.upkeep import drop_false_receipts, require_sources

log = logging.getLogger(__name__)

Wildcards = Any


class Rules:
    def __init__(self, overrides: Mapping[str, Any], targets: Iterable[str], is_main_process: bool) -> None:
        """Exits with a short message if the input is bad: Snakemake would wrap an exception in a traceback."""
        self._is_main_process, self._started = is_main_process, time.time()
        show_messages()
        if status := exit_status_of(lambda: self._prepare(overrides, list(targets))):
            sys.exit(status)

    def _prepare(self, overrides: Mapping[str, Any], targets: list[str]) -> None:
        study = Study.load(overrides) if self._is_main_process else Study.as_planned()
        self.plan = Plan(study)
        self._resources = read_resources(sorted({job.rule for job in self.plan.jobs.values()}))
        if self._is_main_process:
            wanted = [Path(os.path.normpath(target)) for target in targets] or self.plan.default_targets()
            ours = [path for path in wanted if _is_ours(path)]
            require_sources(self.plan, [self.plan.job_for(path) for path in ours])
            study.freeze()
            drop_false_receipts(self.plan)

    def for_rule(self, name: str, pattern: str | None = None) -> "Rule":
        output = pattern or f"{paths.RECEIPTS}/{name}/{{job}}.json"
        return Rule(output, self._resources[name], self.plan, writes_stamps=self._is_main_process)

    def outputs_of(self, rule: str) -> list[str]:
        return [str(job.output) for job in self.plan.jobs.values() if job.rule == rule]

    def repeat_messages(self) -> None:
        """End with the jobs' errors and warnings, which are otherwise far up the screen or on another node."""
        for path in sorted(paths.LOGS.rglob("*.log")):
            if path.stat().st_mtime >= self._started:
                for line in path.read_text(errors="replace").splitlines():
                    if line.startswith((ERROR_PREFIX, WARNING_PREFIX)):
                        print(f"\n{line}\n(from {path})", file=sys.stderr)


def _is_ours(path: Path) -> bool:
    return any(path.is_relative_to(paths.RESULTS / section) for section in ("copep", "datasets", "ledger"))


class Rule:
    def __init__(self, output: str, resources: Resources, plan: Plan, writes_stamps: bool) -> None:
        self.output, self.threads = output, resources.threads
        self.resources = resources.model_dump(exclude={"threads"})
        self.log = str(paths.LOGS / Path(output).relative_to(paths.RESULTS).with_suffix(".log")).replace(
            "/receipts", ""
        )
        self._plan, self._writes_stamps = plan, writes_stamps

    def inputs(self, wildcards: Wildcards) -> list[str]:
        job = self._job(wildcards)
        inputs = [need.output for need in job.needs]
        if isinstance(job, nodes.Target):
            inputs.append(job.stamp)
            if self._writes_stamps:
                write_if_changed(job.stamp, f"{job.key}\n")
        return list(map(str, inputs))

    @property
    def params(self) -> dict[str, Callable[[Wildcards], str]]:
        return {
            "key": lambda wildcards: self._job(wildcards).key,
            "does": lambda wildcards: self._job(wildcards).message,
        }

    def _job(self, wildcards: Wildcards) -> nodes.Job:
        return self._plan.job_for(self.output.format(**dict(wildcards.items())))
