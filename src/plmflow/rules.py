"""What the Snakefile's rules ask of the plan."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plmflow.copep.plan import Result
from plmflow.copep.replaced import Replaced, announce, keep_replaced
from plmflow.copep.summary import before_and_after
from plmflow.core import paths
from plmflow.core.errors import PlmflowError
from plmflow.core.messages import ERROR_PREFIX, WARNING_PREFIX, last_attempt, show_messages
from plmflow.ops.checks import require_capacity, require_packages
from plmflow.pipeline.job import Job, Target, job_kinds, log_of
from plmflow.pipeline.plan import Plan, listed_jobs
from plmflow.pipeline.resources import read_resources
from plmflow.pipeline.snakemake import Bridge, Decisions
from plmflow.study import Config, frozen_study, load_study, make_plan

log = logging.getLogger(__name__)

# Snakemake has no types.
Wildcards = Any


class Rules:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._bridge = Bridge(workflow, "plmflow.jobs")
        self.job_command = self._bridge.job_command
        self._declared: list[Rule] = []
        self._started = time.time()
        self._replaced: list[Replaced] = []
        show_messages()
        with _ending_on_errors():
            is_main_process = self._bridge.is_main_process
            self.plan = make_plan(load_study(self._bridge.overrides(config)) if is_main_process else frozen_study())
            self._resources = read_resources()
        if is_main_process:
            self._decisions = Decisions(self.plan, workflow)

    def declare(
        self, name: str, reads: Sequence[str], writes: str | list[str], like: str = "", **resources: int
    ) -> None:
        """Declare a rule, for the kind of job that has its name or else the name in `like`.

        `reads` names the rules that it needs. It is for the reader, and a test holds it to the plan. `writes` is a
        pattern of public files, or a folder of stored work, in which case the rule's output is a receipt.
        """
        kind = job_kinds()[like or name]
        outputs = [writes] if isinstance(writes, str) else writes
        if not issubclass(kind, Target):
            outputs = [f"{paths.RECEIPTS}/{name}/{{job}}.json"]
        own, for_snakemake = self._bridge.resources_of(kind.rule, self._resources[kind.rule])
        self._resources[kind.rule] = own
        self._declared.append(Rule(name, kind, outputs, own.threads, for_snakemake | resources, self.plan))

    def every_rule(self) -> Iterator["Rule"]:
        """Yield the rules for the Snakefile to make. A kind of job that no rules file declares gets one too."""
        declared = {rule.name for rule in self._declared}
        for name in (name for name in job_kinds() if name not in declared):
            self.declare(name, reads=[], writes=f"{paths.RESULTS}/{name}/{{name}}.json")
        for rule in self._declared:
            yield rule
            self._bridge.describe_rule(rule.name, str(rule.kind.__doc__).partition("\n")[0])

    def group(self, name: str) -> list[str]:
        return [str(job.output) for job in self.plan.groups[name]]

    def listed(self, _: Wildcards) -> list[str]:
        """Return the listed targets. It is an input function, so the list is read only when it is asked for."""
        with _ending_on_errors():
            return [str(job.output) for job in listed_jobs(self.plan)]

    def labels(self, section: str) -> Callable[[Wildcards], dict[str, str]]:
        """Return the function that labels a figure or a table in Snakemake's own report."""

        def labels_of(wildcards: Wildcards) -> dict[str, str]:
            name = wildcards.name + {"figures": ".pdf", "tables": ".tex"}[section]
            job = self.plan.jobs.get(paths.RESULTS / section / wildcards.paper / name)
            return {"name": wildcards.name, "shows": getattr(job, "caption", "")}

        return labels_of

    def start(self) -> None:
        """Refuse a run that cannot finish. Snakemake calls this once its graph is built, before any job runs."""
        jobs = self._decisions.jobs_to_run()
        with _ending_on_errors():
            require_capacity(self.plan, jobs, self._resources, self._bridge.runs_locally)
            require_packages(jobs, self.plan.study.config)
        self._replaced = keep_replaced(jobs)
        self._decisions.start()
        self._bridge.start(holding=paths.RECEIPTS)

    def hint_at_targets(self) -> None:
        """Snakemake only says that it has no rule. This is no error, since the user's own rules may follow ours."""
        for word in sys.argv[1:] if self._bridge.is_main_process else []:
            is_a_path = word.startswith(f"{paths.RESULTS}/")
            is_unknown = word == "figure" or (is_a_path and not self._bridge.has_rule_for(word))
            if word == str(paths.REPORT):
                log.warning("%s is written by 'plmflow report', and not by a rule", word)
            elif is_unknown and (nearest := self.plan.nearest_target(word, cutoff=0.8)):
                log.warning("'%s' is none of plmflow's targets. Did you mean '%s'?", word, nearest)

    def finish(self) -> None:
        self.repeat_messages()
        announce(self._replaced)
        with _ending_on_errors():
            self._decisions.require_all_current()
            for job in self.plan.jobs_of(Result):
                if job.base and job in self._decisions.asked_for and job.is_current:
                    log.info("%s", before_and_after(job))

    def explain_failure(self) -> None:
        announce(self._replaced)
        if not any(line.startswith(ERROR_PREFIX) for line in self.repeat_messages()):
            log.info("a job ended without a message. 'plmflow status' says where; the same command goes on from there.")

    def repeat_messages(self) -> list[str]:
        """End with the jobs' errors and warnings, which are otherwise far up the screen or on another node."""
        repeated = []
        for path in sorted(paths.LOGS.rglob("*.log")):
            if path.stat().st_mtime >= self._started:
                for line in last_attempt(path.read_text(errors="replace").splitlines()):
                    if line.startswith((ERROR_PREFIX, WARNING_PREFIX)):
                        print(f"\n{line}\n(from {path})", file=sys.stderr)
                        repeated.append(line)
        return repeated


@contextmanager
def _ending_on_errors() -> Iterator[None]:
    """Snakemake would show an exception with its traceback."""
    try:
        yield
    except PlmflowError as error:
        log.error("%s", error)
        sys.exit(error.exit_status)


@dataclass(frozen=True)
class Rule:
    name: str
    kind: type[Job]
    outputs: list[str]
    threads: int
    resources: Mapping[str, Any]
    plan: Plan[Config]

    @property
    def log(self) -> str:
        return str(log_of(Path(self.outputs[0])))

    def inputs(self, wildcards: Wildcards) -> list[str]:
        return [str(need.output) for need in self._job(wildcards).needs]

    def key(self, wildcards: Wildcards) -> str:
        return self._job(wildcards).key

    def message(self, wildcards: Wildcards) -> str:
        return self.plan.describe(self._job(wildcards))

    def _job(self, wildcards: Wildcards) -> Job:
        with _ending_on_errors():
            job = self.plan.job_for(self.outputs[0].format(**dict(wildcards.items())))
            job.check(self.plan.behind(job).study)
            return job
