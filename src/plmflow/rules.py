"""What the Snakefile's rules ask of the plan."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from plmflow.core import paths
from plmflow.core.errors import PlmflowError
from plmflow.core.messages import ERROR_PREFIX, WARNING_PREFIX, last_attempt, show_messages
from plmflow.core.settings import overrides_as_typed
from plmflow.dag import nodes
from plmflow.dag.descriptions import describe
from plmflow.dag.plan import Plan
from plmflow.dag.resources import read_resources
from plmflow.dag.study import Study
from plmflow.dag.targets import listed_jobs
from plmflow.dag.upkeep import require_nothing_set_aside, require_sources
from plmflow.oversight.capacity import require_capacity
from plmflow.oversight.checks import require_packages
from plmflow.submission.bridge import Bridge
from plmflow.submission.decisions import Decisions

log = logging.getLogger(__name__)

# Snakemake has no types.
Wildcards = Any
Workflow = Any


class Rules:
    def __init__(self, overrides: Mapping[str, Any], workflow: Workflow) -> None:
        self._workflow, self._bridge = workflow, Bridge(workflow, "plmflow.jobs")
        is_main_process, flags = workflow.is_main_process, workflow.config_settings
        self._started = time.time()
        show_messages()
        with _ending_on_errors():
            if is_main_process and flags.configfiles:
                overrides = overrides_as_typed(flags.configfiles, flags.config)
            study = Study.load(overrides) if is_main_process else Study.as_planned()
            self.plan = Plan(study)
            self._resources = read_resources(nodes.rules_of())
        if is_main_process:
            self._decisions = Decisions(self.plan, workflow)

    @property
    def job_command(self) -> str:
        return self._bridge.job_command

    def for_rule(self, name: str, pattern: str | None = None) -> "Rule":
        output = pattern or f"{paths.RECEIPTS}/{name}/{{job}}.json"
        self._resources[name], for_snakemake = self._bridge.resources_of(name, self._resources[name])
        return Rule(output, self._resources[name].threads, for_snakemake, self.plan)

    def group(self, name: str) -> list[str]:
        return [str(job.output) for job in self.plan.groups()[name]]

    def listed(self, _: Wildcards) -> list[str]:
        """A function for `input`, so that the list is read only when it is asked for."""
        with _ending_on_errors():
            return [str(job.output) for job in listed_jobs(self.plan)]

    def caption_of(self, pattern: str) -> Callable[[Wildcards], dict[str, str]]:
        """The labels of a figure or a table in Snakemake's own report."""

        def labels(wildcards: Wildcards) -> dict[str, str]:
            job = self.plan.jobs.get(Path(pattern.format(**dict(wildcards.items()))))
            return {"name": wildcards.name, "shows": getattr(job, "caption", "")}

        return labels

    def start(self) -> None:
        """Once the DAG is built, and before any job runs."""
        jobs = self._decisions.jobs_to_run()
        with _ending_on_errors():
            require_capacity(self.plan, jobs, self._resources, self._workflow.local_exec)
            require_packages(jobs, self.plan.study.config)
        self._decisions.start()
        self._bridge.start(holding=paths.RECEIPTS)
        _drop_default_rate_limit(self._workflow.scheduler)

    def hint_at_targets(self) -> None:
        """Snakemake only says that it has no rule. This is no error, since the user's own rules may follow ours."""
        rules = self._workflow.rules
        for word in sys.argv[1:] if self._workflow.is_main_process else []:
            is_a_path = word.startswith(f"{paths.RESULTS}/")
            is_unknown = word == "figure" or (is_a_path and not any(rule.is_producer(word) for rule in rules))
            if word == str(paths.REPORT):
                log.warning("%s is written by 'plmflow report', and not by a rule", word)
            elif is_unknown and (nearest := self.plan.nearest_target(word, likeness=0.8)):
                log.warning("'%s' is none of plmflow's targets. Did you mean '%s'?", word, nearest)

    def finish(self) -> None:
        self.repeat_messages()
        with _ending_on_errors():
            self._decisions.require_all_current()

    def explain_failure(self) -> None:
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


def _drop_default_rate_limit(scheduler: Any) -> None:
    """With a limit, each job that ends while others wait adds a timer that wakes Snakemake every second from then on.

    No flag removes it, and 100 jobs a second is never reached. A site's own limit is kept.
    """
    limit = getattr(scheduler, "job_rate_limiter", None)
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduler.job_rate_limiter = None


@contextmanager
def _ending_on_errors() -> Iterator[None]:
    """Snakemake would show an exception with its traceback."""
    try:
        yield
    except PlmflowError as error:
        log.error("%s", error)
        sys.exit(error.exit_status)


class Rule:
    def __init__(self, output: str, threads: int, resources: Mapping[str, Any], plan: Plan) -> None:
        self.output, self.threads, self.resources = output, threads, resources
        self.log = str(nodes.log_of(Path(output)))
        self._plan = plan

    def inputs(self, wildcards: Wildcards) -> list[str]:
        return [str(need.output) for need in self._job(wildcards).needs]

    @property
    def params(self) -> dict[str, Callable[..., str]]:
        return {
            "key": lambda wildcards: self._job(wildcards).key,
            "does": lambda wildcards: describe(self._plan, self._job(wildcards)),
        }

    def _job(self, wildcards: Wildcards) -> nodes.Job:
        with _ending_on_errors():
            job = self._plan.job_for(self.output.format(**dict(wildcards.items())))
            require_sources(self._plan, job)
            require_nothing_set_aside(self._plan, job)
            return job
