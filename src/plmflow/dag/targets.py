"""A targets list: plain paths, one a line."""

import re
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.core.locations import resolve
from plmflow.core.text import read_typed_text
from plmflow.dag.nodes import Job
from plmflow.dag.plan import Plan

MAX_BYTES = 1 << 20
MAX_PATH_LENGTH = 4096

# Left around a path by spreadsheets, word processors, and files joined with `cat`.
_AROUND = "\"',;\t \xa0\ufeff\u200b\u2018\u2019\u201c\u201d"


def listed_jobs(plan: Plan) -> list[Job]:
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


def job_named(plan: Plan, typed: str) -> Job:
    if len(typed) > MAX_PATH_LENGTH:
        raise InputError(typed[:200], f"it is over {MAX_PATH_LENGTH:,} characters long", "Give one path.")
    target = Path(typed.replace("\\", "/"))
    return plan.job_for(target.relative_to(Path.cwd()) if target.is_relative_to(Path.cwd()) else target)
