"""Which jobs are done, and which must run. Snakemake, `plan` and `status` all go by this, and it changes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.dag.leakage_nodes import TrainHead
from plmflow.dag.nodes import Download, Ingest, Job, Stable, Target
from plmflow.dag.plan import Plan


class Freshness:
    """The state of the working directory when each job is first asked about. No file's time counts."""

    def __init__(self, plan: Plan) -> None:
        self._in_order = list(dict.fromkeys(plan.jobs.values()))
        self._known: dict[Job, bool] = {}
        self._readers: dict[Job, list[Job]] = defaultdict(list)
        for job in self._in_order:
            for need in job.needs:
                self._readers[need].append(job)

    def is_done(self, job: Job) -> bool:
        """Whether it was done with the present settings, and what it made is still there."""
        if job not in self._known:
            self._known[job] = job.is_current if isinstance(job, Target) else self._has_true_receipt(job)
        return self._known[job]

    def _has_true_receipt(self, job: Job) -> bool:
        try:
            receipt = job.receipt()
        except InputError:
            return False
        if isinstance(job, Download):
            # Its files may be deleted once nothing is left to read them.
            return all(path.exists() for path in job.files()) or all(map(self.is_done, self._readers[job]))
        is_stored = all(Path(of).exists() for of in [receipt.get("folder", "."), *receipt.get("collections", [])])
        # A layer holds only what is new, so it is of no use without those before it.
        return is_stored and (not isinstance(job, Ingest) or all(map(self.is_done, job.history[:-1])))

    def to_run(self, wanted: Iterable[Job], forced: Collection[Job] = (), among: Collection[Job] = ()) -> list[Job]:
        """For the wanted jobs to be current, in an order in which they could run. Nothing behind a done job is needed.

        A forced job, or a training, may give something new under an old name. So the jobs `among` those given that were
        made from it run again too, up to the next finished training, which never runs unless it is forced itself.
        """
        running: set[Job] = set()
        self._add([*forced, *(job for job in wanted if not self.is_done(job))], running)
        renewed = set(forced)
        for job in self._in_order:
            if is_training(job):
                renewed.update([job] if job in running else [])
            elif (
                job in among and not renewed.isdisjoint(job.needs) and (job in running or self._can_redo(job, running))
            ):
                renewed.add(job)
                self._add([job], running)
        return [job for job in self._in_order if job in running]

    def _can_redo(self, job: Job, running: set[Job]) -> bool:
        """Without training a run again that was deleted since."""
        return self.is_done(job) and all(of in running or self.is_done(of) for of in job.needs if is_training(of))

    def _add(self, waiting: list[Job], running: set[Job]) -> None:
        while waiting:
            if (job := waiting.pop()) not in running:
                running.add(job)
                waiting += [need for need in job.needs if not self.is_done(need)]


def is_training(job: Job) -> bool:
    return isinstance(job, Stable | TrainHead)
