"""Finding the jobs that the user names, on the command line or in a list of targets with one path a line."""

import re
from collections.abc import Sequence
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.core.locations import resolve
from plmflow.core.text import read_typed_text
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.study import CommonSections

MAX_BYTES = 1 << 20
MAX_PATH_LENGTH = 4096

# Left around a path by spreadsheets, word processors, and files joined with `cat`.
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
