"""Having Snakemake run exactly the jobs that plmflow finds undone. This file replaces methods of Snakemake's own.

Snakemake goes by files' times and by records in `.snakemake`, which copies and kills both falsify. It also runs
every reader of a file that it makes again, which would queue finished runs for GPUs. A user's own rules are left to it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job as SnakemakeJob

from plmflow.core import paths
from plmflow.core.errors import PlmflowError
from plmflow.dag.freshness import Freshness, is_training
from plmflow.dag.nodes import Download, Job, Target
from plmflow.dag.plan import Plan
from plmflow.dag.upkeep import commit_to

_update_needrun, _incomplete_files = DAG.update_needrun, DAG.incomplete_files
_remove_existing_output = SnakemakeJob.remove_existing_output


class Decisions:
    """For the user's own Snakemake process. Within a job, Snakemake is forced to run just that job."""

    def __init__(self, plan: Plan, workflow: Any) -> None:
        self._plan, self._workflow = plan, workflow
        self._ours: dict[Any, Job] = {}
        self._asked_for: set[Job] = set()
        self._renewed: set[Job] = set()

        async def update_needrun(dag: Any, **options: Any) -> None:
            with self._deciding(dag):
                await _update_needrun(dag, **options)

        async def incomplete_files(dag: Any) -> list[str]:
            # Ours are written whole or not at all, even by a job whose Snakemake never heard of its end.
            return [file for file in await _incomplete_files(dag) if Path(file) not in plan.jobs]

        DAG.update_needrun, DAG.incomplete_files = update_needrun, incomplete_files

    @contextmanager
    def _deciding(self, dag: Any) -> Iterator[None]:
        """Show Snakemake our idle jobs as finished and as reading nothing, and our outdated ones as forced."""
        if self._workflow.executor_plugin and not (self._workflow.dryrun or self._workflow.touch):
            commit_to(self._plan)
        outputs = {of: Path(of.output[0]) for of in dag.jobs if of.output and not dag.finished(of)}
        self._ours = ours = {of: self._plan.jobs[path] for of, path in outputs.items() if path in self._plan.jobs}
        self._asked_for = {
            job for of, job in ours.items() if of in dag.targetjobs or not dag.depending[of].keys() <= ours.keys()
        }
        forced = {job for of, job in ours.items() if _is_forced(of, dag)}
        freshness = Freshness(self._plan)
        running = set(freshness.to_run(self._asked_for, forced, among=set(ours.values())))
        self._renewed = {job for job in running - forced if freshness.is_done(job) and not is_training(job)}
        idle = {of for of, job in ours.items() if job not in running}
        outdated = {of for of, job in ours.items() if job in running - forced}
        hidden = [(need, of, dag.depending[need].pop(of)) for of in idle for need in dag._dependencies[of]]
        files = {file for of in outdated for file in of.output}
        dag._finished |= idle
        dag.forcefiles |= files
        try:
            yield
        finally:
            dag._finished -= idle
            dag.forcefiles -= files
            for need, of, read in hidden:
                dag.depending[need][of] = read
        dag._len = len(dag._finished | dag._needrun)
        for of in outdated:
            _explain(dag.reason(of), ours[of])

    def jobs_to_run(self) -> list[Job]:
        return [self._ours[of] for of in self._workflow.dag.needrun_jobs() if of in self._ours]

    def start(self) -> None:
        """What is made from a job that is about to be renewed must not look done if Snakemake is killed meanwhile."""
        for job in self._renewed.intersection(self.jobs_to_run()):
            job.forget()

    def require_all_current(self) -> None:
        """A last check, on success. `--until`, `--omit-from` and `--allowed-rules` ask for less than the targets."""
        workflow, freshness = self._workflow, Freshness(self._plan)
        kept = {self._ours[of] for of in workflow.dag.jobs if of in self._ours}
        for job in () if workflow.dag_settings.allowed_rules else self._asked_for & kept:
            if not (job.output.exists() if isinstance(job, Download) else freshness.is_done(job)):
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
    """In place of "forced", which the user did not ask for."""
    reason.forced = False
    if not job.output.exists():
        reason.missing_output.add(str(job.output))
    elif not reason:
        reason.updated_input.add(str(paths.CONFIG if isinstance(job, Target) else paths.STORE))
