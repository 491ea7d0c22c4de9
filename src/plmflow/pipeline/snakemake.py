"""Every use of Snakemake's internals. `pyproject.toml` pins the versions that this file was tested with.

Snakemake decides what to run by files' times and by its records in `.snakemake`, which copies and kills both falsify.
It also runs every reader of a file that it makes again, which would queue finished runs for GPUs. So `Decisions`
replaces some of its methods, and has it run exactly the jobs that plmflow finds undone. A user's own rules are left
to Snakemake.
"""

import atexit
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_slurm
from snakemake.cli import get_profile_dir, parse_config
from snakemake.dag import DAG
from snakemake.exceptions import WorkflowError
from snakemake.jobs import Job as SnakemakeJob
from snakemake.resources import Resource

from plmflow.core import paths
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.locks import SURROUNDING_JOB, holders_in, holders_of, marked, slurm_job_of_this_process
from plmflow.core.settings import overrides_as_typed
from plmflow.pipeline.forwarding import CONNECTION_VARIABLES, forward_to_children, keep_within_job
from plmflow.pipeline.freshness import Freshness, commit_to
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import GPU_DEFAULTS, Resources
from plmflow.pipeline.study import CommonSections

_update_needrun, _incomplete_files = DAG.update_needrun, DAG.incomplete_files
_remove_existing_output = SnakemakeJob.remove_existing_output


class Decisions:
    """Decides which jobs the user's own Snakemake runs. Within a job, Snakemake is forced to run just that job."""

    def __init__(self, plan: Plan[CommonSections], workflow: Any) -> None:
        self._plan, self._workflow = plan, workflow
        self._ours: dict[Any, Job] = {}
        self.asked_for: set[Job] = set()
        self._renewed: set[Job] = set()

        async def update_needrun(dag: Any, **options: Any) -> None:
            with self._deciding(dag):
                await _update_needrun(dag, **options)

        async def incomplete_files(dag: Any) -> list[str]:
            # Our outputs are written whole or not at all, even by a job whose Snakemake never heard of its end.
            return [file for file in await _incomplete_files(dag) if Path(file) not in plan.jobs]

        DAG.update_needrun, DAG.incomplete_files = update_needrun, incomplete_files

    @contextmanager
    def _deciding(self, dag: Any) -> Iterator[None]:
        """Show Snakemake our idle jobs as finished and as reading nothing, and our outdated ones as forced."""
        if self._workflow.executor_plugin and not (self._workflow.dryrun or self._workflow.touch):
            commit_to(self._plan)
        outputs = {node: Path(node.output[0]) for node in dag.jobs if node.output and not dag.finished(node)}
        self._ours = ours = {node: self._plan.jobs[path] for node, path in outputs.items() if path in self._plan.jobs}
        self.asked_for = {
            job for node, job in ours.items() if node in dag.targetjobs or not dag.depending[node].keys() <= ours.keys()
        }
        forced = {job for node, job in ours.items() if _is_forced(node, dag)}
        freshness = Freshness(self._plan)
        running = set(freshness.to_run(self.asked_for, forced, among=set(ours.values())))
        self._renewed = {job for job in running - forced if freshness.is_done(job) and not job.trains}
        idle = {node for node, job in ours.items() if job not in running}
        outdated = {node for node, job in ours.items() if job in running - forced}
        hidden = [(need, node, dag.depending[need].pop(node)) for node in idle for need in dag._dependencies[node]]
        files = {file for node in outdated for file in node.output}
        dag._finished |= idle
        dag.forcefiles |= files
        try:
            yield
        finally:
            dag._finished -= idle
            dag.forcefiles -= files
            for need, node, read in hidden:
                dag.depending[need][node] = read
        dag._len = len(dag._finished | dag._needrun)
        for node in outdated:
            _explain(dag.reason(node), ours[node])

    def jobs_to_run(self) -> list[Job]:
        return [self._ours[node] for node in self._workflow.dag.needrun_jobs() if node in self._ours]

    def start(self) -> None:
        """Forget what was made from jobs that will be renewed, so that it cannot look done after a kill."""
        for job in self._renewed.intersection(self.jobs_to_run()):
            job.forget()

    def require_all_current(self) -> None:
        """Check after a success that every target is current, unless a flag such as `--until` asked for less."""
        workflow, freshness = self._workflow, Freshness(self._plan)
        kept = {self._ours[node] for node in workflow.dag.jobs if node in self._ours}
        for job in () if workflow.dag_settings.allowed_rules else self.asked_for & kept:
            if not (job.output.exists() if job.reads_once else freshness.is_done(job)):
                raise PlmflowError(
                    job.output, "it is not up to date, though every job ended well", "Run the same command again."
                )


def keep_logs() -> None:
    """Snakemake would delete a job's log before each attempt, with all that earlier ones said."""

    async def remove_existing_output(job: Any) -> None:
        logs = job.log
        job._log = [] if "PLMFLOW_PYTHON" in (job.rule.shellcmd or "") else logs
        try:
            await _remove_existing_output(job)
        finally:
            job._log = logs

    SnakemakeJob.remove_existing_output = remove_existing_output


def _is_forced(job: Any, dag: Any) -> bool:
    return (job not in dag.omitforce and job.rule in dag.forcerules) or not dag.forcefiles.isdisjoint(job.output)


def _explain(reason: Any, job: Job) -> None:
    """Give Snakemake a true reason to show, in place of "forced", which the user did not ask for."""
    reason.forced = False
    if not job.output.exists():
        reason.missing_output.add(str(job.output))
    elif not reason:
        reason.updated_input.add(str(paths.CONFIG if isinstance(job, Target) else paths.STORE))


class Bridge:
    """Snakemake reads the Snakefile in the user's process, and again inside every job. Each makes one of these."""

    def __init__(self, workflow: Any, module: str) -> None:
        """Connect to a running Snakemake. `module` is the Python module that does the jobs."""
        self._workflow = workflow
        self.is_main_process: bool = workflow.is_main_process
        self.job_command = (
            # Slurm's warning may come before Python has a handler for it.
            f"trap '' USR1; exec \"$PLMFLOW_PYTHON\" -m {module} {{output:q}} --log {{log:q}}"
            " --threads {threads} --mem-mb {resources.mem_mb} --gpus {resources.gpu}"
            ' --nodes {resources.nodes} --cpu-ranks {resources.cpu_ranks} --submitted "$PLMFLOW_SUBMITTED"'
        )
        # These are not given as params, since a change in those would rerun every job.
        os.environ.update(PLMFLOW_PYTHON=sys.executable, PLMFLOW_SUBMITTED=str(int(workflow.remote_exec)))
        keep_logs()
        if workflow.is_main_process:
            keep_when_submitting()
        else:
            keep_within_job()
            forward_to_children(module)

    @property
    def runs_locally(self) -> bool:
        return bool(self._workflow.local_exec)

    def overrides(self, config: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the Snakefile's `config`, with any `--configfile` read again so that its values stay as typed."""
        flags = self._workflow.config_settings
        return overrides_as_typed(flags.configfiles, flags.config) if flags.configfiles else config

    def has_rule_for(self, path: str) -> bool:
        return any(rule.is_producer(path) for rule in self._workflow.rules)

    def describe_rule(self, name: str, text: str) -> None:
        """Set the text that `--list-rules` shows. In a Snakefile it could only be a literal."""
        self._workflow.get_rule(name).docstring = text

    def resources_of(self, rule: str, resources: Resources) -> tuple[Resources, dict[str, Any]]:
        """Return a rule's resources with the profile's count of GPUs, and all that the rule should declare."""
        settings = self._workflow.resource_settings
        own = _constants(settings.overwrite_resources.get(rule, {}), ("nodes", "gpu", "gpu_model", "runtime"), rule)
        defaults = _constants(settings._parsed_default_resources, (*GPU_DEFAULTS, "gpu_model", "slurm_extra"), rule)
        if isinstance(gpus := own.get("gpu"), int):
            resources = resources.model_copy(update={"gpu": gpus})
        return resources, resources.for_snakemake(rule, own, defaults)

    def start(self, holding: Path) -> None:
        """Mark the working directory as in use. The user's process calls this before any job runs."""
        for holder in (*holders_of(holding), *holders_in(paths.RUNNING)):
            if holder.state() == "dead":
                holder.file.unlink(missing_ok=True)
        # Unlike Snakemake's own lock, this mark tells whether its process lives.
        held = ExitStack()
        held.enter_context(marked(holding))
        atexit.register(held.close)
        _drop_default_rate_limit(self._workflow.scheduler)


def _constants(resources: Mapping[str, Any], keys: Iterable[str], rule: str) -> dict[str, Any]:
    """Evaluate a profile's values, which Snakemake keeps as expressions. One that depends on the job is None."""
    values: dict[str, Any] = {}
    for key in (key for key in keys if key in resources):
        try:
            job = {"wildcards": None, "input": None, "attempt": 1, "threads": 1, "rulename": rule, "async_run": None}
            values[key] = resources[key].evaluate(**job).value
        except WorkflowError:
            values[key] = None
    return values


def keep_when_submitting() -> None:
    """Keep these variables, which the plugin would drop where the user starts Snakemake inside a Slurm job."""

    def drop_the_others() -> None:
        os.environ[SURROUNDING_JOB] = slurm_job_of_this_process()
        for name in [name for name in os.environ if name.startswith("SLURM_") and name not in CONNECTION_VARIABLES]:
            del os.environ[name]

    snakemake_executor_plugin_slurm.delete_slurm_environment = drop_the_others


def _drop_default_rate_limit(scheduler: Any) -> None:
    """With a limit, each job that ends while others wait adds a timer that wakes Snakemake every second from then on.

    No flag removes it, and 100 jobs a second is never reached. A site's own limit is kept.
    """
    limit = getattr(scheduler, "job_rate_limiter", None)
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        scheduler.job_rate_limiter = None


def profile_file(name: str) -> Path | None:
    """Return the config file of a profile, found as Snakemake finds it."""
    file: Path | None = (get_profile_dir(name) or (None, None))[1]
    return file


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """Read the words after `--config` as Snakemake reads them."""
    try:
        return dict(parse_config(words))
    except ValueError:
        raise InputError("--config", "it takes KEY=VALUE", "Write a section as 'training={steps: 200}'.") from None


def resource_number(key: str, text: str) -> int | None:
    """Read a resource as Snakemake does, such as a runtime of `2d`. Return None if it depends on the job."""
    try:
        value = Resource(key, text).value
    except WorkflowError:
        return None
    return value if isinstance(value, int) else None
