"""`plmflow plan`."""

import math
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping

from plmflow.cli.flags import overrides_from
from plmflow.cli.tables import print_aligned
from plmflow.core import paths
from plmflow.core.messages import format_bytes
from plmflow.ledger.plan import Download
from plmflow.ops.costs import Cost, Costs, seconds_along_longest_chain
from plmflow.ops.profile import Profile, Request
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.job import Job, job_kinds
from plmflow.pipeline.plan import jobs_named
from plmflow.pipeline.resources import read_resources
from plmflow.study import load_plan


def run(arguments: Namespace) -> None:
    plan = load_plan(overrides_from(arguments))
    jobs = still_needed(plan, jobs_named(plan, arguments.targets))
    if not jobs:
        print("Nothing is left to do.")
        return
    resources = read_resources()
    requests = Profile.named(arguments.profile).requests(resources)
    costs = Costs(plan, resources | {rule: request.resources for rule, request in requests.items()})
    by_rule = defaultdict[str, list[Job]](list)
    for job in jobs:
        by_rule[job.rule].append(job)
    cost_of = {job: costs.of(job) for job in jobs}
    total = sum(cost_of.values(), Cost())
    rows = [_row(rule, len(own), sum((cost_of[job] for job in own), Cost())) for rule, own in by_rule.items()]
    rows.append(_row("total", len(jobs), total))
    print_aligned(["rule", "jobs", "download", "disk", "CPU-hours", "GPU-hours"], rows)
    chain = seconds_along_longest_chain(jobs, cost_of)
    days = f"{_figure(chain / 86400)} days by the calendar ({_duration(chain)})"
    print(f"\nThe longest chain of jobs takes {days if chain >= 3600 else _duration(chain)}.")
    if total.cpu_seconds < 3600 and not total.gpu_seconds:
        print(f"All of it is about {math.ceil(total.cpu_seconds / 60)} min on one core.")
    longest = {rule: max(cost_of[job].seconds for job in own) for rule, own in by_rule.items() if rule in requests}
    _print_requests({rule: seconds * costs.is_priced(rule) for rule, seconds in longest.items()}, requests)
    downloads = [job for job in jobs if isinstance(job, Download) and cost_of[job].download_bytes]
    if again := [job.label for job in downloads if paths.origin_record(job.origin).exists()]:
        print(
            f"\nFetched before, since deleted, and to be fetched again unless its layer is stored: {', '.join(again)}"
        )
    print("\nAssumptions", *costs.assumptions(), sep="\n- ")


def _row(name: str, jobs: int, cost: Cost) -> list[str]:
    hours = [seconds / 3600 for seconds in (cost.cpu_seconds, cost.gpu_seconds)]
    sizes = [format_bytes(size) if size else "0" for size in (cost.download_bytes, cost.disk_bytes)]
    return [name, str(jobs), *sizes, *map(_figure, hours)]


def _print_requests(longest: Mapping[str, float], requests: Mapping[str, Request]) -> None:
    """Print what each rule asks of Slurm. `longest` has the seconds of its longest job, or 0 if that is unknown."""
    if not longest:
        return
    print("\nWhat each job will ask of Slurm. Threads and memory are for each node; '-' is the site's default.")
    header = ["  rule", "partition", "account", "QOS", "nodes", "GPUs", "threads", "memory", "limit", "longest job"]
    rows = [[f"  {rule}", *_cells(requests[rule]), _duration(time) if time else "?"] for rule, time in longest.items()]
    print_aligned(header, rows)
    overlong = [rule for rule, seconds in longest.items() if seconds > 60 * requests[rule].resources.runtime]
    if resumable := [rule for rule in overlong if job_kinds()[rule].resumes]:
        print(f"These outlast their limit, and will requeue themselves to carry on: {', '.join(resumable)}.")
    if others := [rule for rule in overlong if not job_kinds()[rule].resumes]:
        print(f"These may outlast their limit and cannot carry on, so raise their runtime: {', '.join(others)}.")


def _cells(request: Request) -> list[str]:
    asked = request.resources
    names = [",".join(request.partitions) or "-", request.account or "-", request.qos or "-"]
    counts = [str(asked.nodes), f"{asked.gpu} {request.gpu_model}".strip(), str(asked.threads)]
    return [*names, *counts, format_bytes(asked.mem_mb * 1e6), _duration(60 * asked.runtime)]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 or not value else f"{value:.2g}"


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds / 60)} min" if seconds < 3600 else f"{_figure(seconds / 3600)} h"
