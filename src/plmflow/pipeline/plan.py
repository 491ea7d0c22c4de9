"""A plan: every job that a study could ask for, and finding those that the user names.

Nothing that is planned for a year depends on a later one.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.core.locations import read_typed_text, resolve
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.study import CommonSections, Sections, Study

AnyJob = TypeVar("AnyJob", bound=Job)
Feature = TypeVar("Feature")


class Plan(Generic[Sections]):
    def __init__(self, study: Study[Sections]) -> None:
        self.study = study
        self.jobs: dict[Path, Job] = {}
        """The job that writes each output. A job comes after all that it needs."""
        self.groups: dict[str, Sequence[Job]] = {}
        """The targets that have a name and no path, such as `ledger`."""
        self.details: dict[Job, str] = {}
        """What is added to a job's message to tell it from others with the same one."""
        self.main: Plan[Any] = self
        """The main study's plan, of which an experiment's is a branch."""
        self.folder = paths.RESULTS
        """The folder that its targets are in."""
        self._planners: dict[Job, Plan[Any]] = {}
        self._features: dict[object, Any] = {}
        self._refusals: dict[Path, tuple[str, str]] = {}
        self._choices: list[tuple[str, str, list[str], str]] = []

    def of(self, planner: Callable[[Self], Feature]) -> Feature:
        """Return one feature's part of the plan, as in `plan.of(LedgerPlan).layers`. It is planned only once."""
        if planner not in self._features:
            self._features[planner] = planner(self)
        feature: Feature = self._features[planner]
        return feature

    def branch(self, study: Study[Any], folder: Path) -> Self:
        """Return a plan for other settings. It adds its jobs to this one's, and so shares those with equal keys."""
        other = type(self)(study)
        other.main, other.folder = self, folder
        other.jobs, other.details, other._planners = self.jobs, self.details, self._planners
        return other

    def behind(self, job: Job) -> "Plan[Sections]":
        """Return the plan whose settings a job runs with, which is the first that asked for it."""
        return self._planners.get(job, self.main)

    def add(self, job: AnyJob) -> AnyJob:
        """Plan a job, unless an equal one is planned already, and return the one that counts."""
        if isinstance(job, Target) and not job.path.is_relative_to(self.folder):
            # An experiment must never write one of the main study's files.
            return job
        known = self.jobs.setdefault(job.output, job)
        assert isinstance(known, type(job))
        self._planners.setdefault(known, self)
        for suffix in job.other_suffixes if isinstance(job, Target) else ():
            self.jobs[job.output.with_suffix(suffix)] = known
        return known

    def jobs_of(self, kind: type[AnyJob]) -> list[AnyJob]:
        return [job for job in dict.fromkeys(self.jobs.values()) if isinstance(job, kind)]

    def describe(self, job: Job) -> str:
        planner = self.behind(job)
        whose = "" if planner is self.main or isinstance(job, Target) else f", in the experiment {planner.folder.name}"
        return job.message + self.details.get(job, "") + whose

    def refuse(self, output: Path, cause: str, remedy: str) -> None:
        """Note why a target that another config would have is not planned."""
        self._refusals[output] = cause, remedy

    def offer(self, pattern: str, noun: str, names: Iterable[str], advice: str = "") -> None:
        """Note which names may fill the pattern's one group, so that a mistyped target gets a list of them."""
        self._choices.append((pattern, noun, list(names), advice))

    def job_for(self, output: Path | str) -> Job:
        if job := self.jobs.get(Path(output)):
            return job
        if Path(output) in self._refusals:
            raise InputError(output, *self._refusals[Path(output)])
        for pattern, noun, names, advice in self._choices:
            if (match := re.fullmatch(pattern, str(output))) and match[1] not in names:
                raise InputError(output, f"there is no {noun} '{match[1]}'", suggest(match[1], names) + advice)
        if Path(output).is_relative_to(paths.RECEIPTS):
            raise InputError(output, "the present settings lead to no such file", "Ask for a result, not a receipt.")
        raise InputError(output, "there is no such target", f"Did you mean '{self.nearest_target(str(output))}'?")

    def nearest_target(self, typed: str, cutoff: float = 0) -> str | None:
        files = [str(path) for path in [*self.jobs, *self._refusals] if not path.is_relative_to(paths.RECEIPTS)]
        return next(iter(get_close_matches(typed, [*files, *self.groups, "figures"], 1, cutoff)), None)


MAX_BYTES = 1 << 20
MAX_PATH_LENGTH = 4096

# Spreadsheets, word processors and files joined with `cat` leave these around a path.
_AROUND = "\"',;\t \xa0\ufeff\u200b\u2018\u2019\u201c\u201d"


def listed_jobs(plan: Plan[CommonSections]) -> list[Job]:
    path = Path(resolve(plan.study.config.targets, Path()))
    jobs = []
    for number, line in enumerate(read_typed_text(path, MAX_BYTES).split("\n"), start=1):
        if target := re.sub(r"(^|[\s\"',;\ufeff])#.*", "", line).strip().strip(_AROUND):
            try:
                jobs.append(job_named(plan, target))
            except InputError as error:
                raise InputError(f"{path}, line {number}, {target[:200]}", error.cause, error.remedy) from None
    if not jobs:
        raise InputError(path, "it lists no target", "Write one path a line, such as results/figures/copep/fig2.pdf.")
    return list(dict.fromkeys(jobs))


def job_named(plan: Plan[CommonSections], typed: str) -> Job:
    if len(typed) > MAX_PATH_LENGTH:
        raise InputError(typed[:200], f"it is over {MAX_PATH_LENGTH:,} characters long", "Give one path.")
    target = Path(typed.replace("\\", "/"))
    return plan.job_for(target.relative_to(Path.cwd()) if target.is_relative_to(Path.cwd()) else target)


def jobs_named(plan: Plan[CommonSections], targets: Sequence[str]) -> list[Job]:
    """Return the jobs of some targets. Each is a path, or the name of a group of them."""

    def jobs_of(target: str) -> list[Job]:
        if target == "figures":
            return listed_jobs(plan)
        return list(plan.groups[target]) if target in plan.groups else [job_named(plan, target)]

    return [job for target in targets or ["all"] for job in jobs_of(target)]
