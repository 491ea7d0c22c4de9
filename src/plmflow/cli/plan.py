"""`plmflow plan`."""

import math
from argparse import Namespace
from collections import defaultdict

from plmflow.cli.flags import overrides_from
from plmflow.cli.tables import print_aligned
from plmflow.core import paths
from plmflow.core.messages import format_bytes
from plmflow.dag.nodes import Download, Job, rules_of
from plmflow.dag.plan import Plan
from plmflow.dag.resources import read_resources
from plmflow.dag.study import Study
from plmflow.oversight.cluster import read_requests
from plmflow.oversight.costs import Cost, Costs
from plmflow.oversight.pending import jobs_named, still_needed


def run(arguments: Namespace) -> None:
    plan = Plan(Study.load(overrides_from(arguments)))
    jobs = still_needed(plan, jobs_named(plan, arguments.targets))
    if not jobs:
        print("Nothing is left to do.")
        return
    resources = read_resources(rules_of())
    costs = Costs(plan, resources | {rule: request.resources for rule, request in read_requests(resources).items()})
    by_rule = defaultdict[str, list[Job]](list)
    for job in jobs:
        by_rule[job.rule].append(job)
    cost_of = {job: costs.of(job) for job in jobs}
    total = sum(cost_of.values(), Cost())
    rows = [_row(rule, len(own), sum((cost_of[job] for job in own), Cost())) for rule, own in by_rule.items()]
    rows.append(_row("total", len(jobs), total))
    print_aligned(["rule", "jobs", "download", "disk", "CPU-hours", "GPU-hours"], rows)
    if total.cpu_seconds < 3600 and not total.gpu_seconds:
        print(f"\nThat is about {math.ceil(total.cpu_seconds / 60)} min on one core.")
    downloads = [job for job in jobs if isinstance(job, Download) and cost_of[job].download_bytes]
    if again := [job.label for job in downloads if paths.origin_record(job.origin).exists()]:
        print(
            f"\nFetched before, since deleted, and to be fetched again unless its layer is stored: {', '.join(again)}"
        )
    print("\nAssumptions", *costs.assumptions(), sep="\n- ")


def _row(name: str, jobs: int, cost: Cost) -> list[str]:
    hours = [seconds / 3600 for seconds in (cost.cpu_seconds, cost.gpu_seconds)]
    sizes = [format_bytes(size) if size else "0" for size in (cost.download_bytes, cost.disk_bytes)]
    return [
        name,
        str(jobs),
        *sizes,
        *(f"{value:,.0f}" if value >= 10 or not value else f"{value:.2g}" for value in hours),
    ]
