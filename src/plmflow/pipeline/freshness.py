"""Which jobs are done, and which must run. Snakemake, `plan` and `status` all go by this."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from plmflow.pipeline.job import Job
from plmflow.pipeline.overrides import remember_overrides
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.study import CommonSections, recall


class Freshness:
    """The state of the working directory when each job is first asked about. No file's time counts."""

    def __init__(self, plan: Plan[CommonSections]) -> None:
        self._in_order = list(dict.fromkeys(plan.jobs.values()))
        self._known: dict[Job, bool] = {}
        self._readers: dict[Job, list[Job]] = defaultdict(list)
        for job in self._in_order:
            for need in job.needs:
                self._readers[need].append(job)

    def is_done(self, job: Job) -> bool:
        if job not in self._known:
            self._known[job] = job.is_done(self.is_done, self._readers[job])
        return self._known[job]

    def to_run(self, wanted: Iterable[Job], forced: Collection[Job] = (), among: Collection[Job] = ()) -> list[Job]:
        """Return the jobs that make the wanted ones current, in running order. Nothing behind a done job is needed.

        A forced job, or a training, may give something new under an old name. So the jobs `among` those given that were
        made from it run again too, up to the next finished training, which never runs unless it is forced itself.
        """
        running: set[Job] = set()
        self._add([*forced, *(job for job in wanted if not self.is_done(job))], running)
        renewed = set(forced)
        for job in self._in_order:
            if job.trains:
                renewed.update([job] if job in running else [])
            elif (
                job in among and not renewed.isdisjoint(job.needs) and (job in running or self._can_redo(job, running))
            ):
                renewed.add(job)
                self._add([job], running)
        return [job for job in self._in_order if job in running]

    def _can_redo(self, job: Job, running: set[Job]) -> bool:
        """Tell whether a done job can run again without retraining a run that has since been deleted."""
        return self.is_done(job) and all(need in running or self.is_done(need) for need in job.needs if need.trains)

    def _add(self, waiting: list[Job], running: set[Job]) -> None:
        while waiting:
            if (job := waiting.pop()) not in running:
                running.add(job)
                waiting += [need for need in job.needs if not self.is_done(need)]


def still_needed(plan: Plan[CommonSections], wanted: Iterable[Job]) -> list[Job]:
    """Return the jobs that the wanted ones still need, in an order in which they could run."""
    freshness, wanted = Freshness(plan), list(wanted)
    return freshness.to_run(wanted, among=_with_needs(wanted))


def _with_needs(waiting: list[Job]) -> set[Job]:
    found: set[Job] = set()
    waiting = list(waiting)
    while waiting:
        if (job := waiting.pop()) not in found:
            found.add(job)
            waiting += job.needs
    return found


def commit_to(plan: Plan[CommonSections]) -> None:
    """Before a real run, store the study for its jobs, and remember the sources for when they are gone."""
    plan.study.freeze()
    remember_overrides(plan.study.overrides)
    freshness = Freshness(plan)
    unread = {place for job in plan.jobs.values() if not freshness.is_done(job) for place in job.local_sources()}
    read = {place for job in plan.jobs.values() if freshness.is_done(job) for place in job.local_sources()}
    # A source that has changed is remembered as it was last read, until a job has read it again.
    plan.study.remember(
        place for place in plan.study.signatures if place in read or place not in unread or not recall(place)
    )
