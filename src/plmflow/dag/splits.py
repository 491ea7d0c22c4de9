"""The jobs of a named split."""

from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.config import Source, SplitConfig
from plmflow.core.fingerprint import fingerprint
from plmflow.dag.nodes import Download, Job, Target

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan


class Choose(Job):
    rule, module = "split_choose", "data.split"
    config: SplitConfig
    downloads: list[Download]
    """The input, then the user's own test set if there is one."""


class Filter(Job):
    rule, module = "split_filter", "data.split"
    choice: Choose
    index: int


class Write(Job):
    rule, module = "split_write", "data.split"
    choice: Choose


class Cluster(Job):
    rule, module = "split_cluster", "data.split"
    choice: Choose
    set_name: str


class Audit(Job):
    rule, module = "split_audit", "data.split"
    choice: Choose


class Report(Target):
    rule, module = "split_report", "data.split"
    choice: Choose


def plan_split(plan: "Plan", name: str, config: SplitConfig) -> Report:
    database = config.database or plan.study.config.sources.database
    sources = {name: config} | ({f"{name}.test": Source(source=config.test_set)} if config.test_set else {})
    downloads = [plan.download(label, source, database, "collection") for label, source in sources.items()]

    key = fingerprint([download.key for download in downloads], config.deciding(), config.shard_residues)
    choice = plan.add(Choose(name, key, downloads, f"choose the held-out sets of {name}", config, downloads))
    filters = []
    for index in range(config.jobs):
        message = f"search {name} for their homologs, part {index + 1} of {config.jobs}"
        job = Filter(f"{name}-{index + 1}", fingerprint(key, config.jobs), [choice], message, choice, index)
        filters.append(plan.add(job))
    written = plan.add(Write(name, key, filters, f"write the sets of {name}", choice))
    last_steps: list[Job] = [
        plan.add(Audit(name, fingerprint(key, config.audit), [written], f"audit {name}", choice)),
    ]
    for set_name in ("train", "test"):
        cluster_key = fingerprint(key, config.identity_of(set_name))
        message = f"cluster {set_name} of {name}"
        last_steps.append(plan.add(Cluster(f"{name}-{set_name}", cluster_key, [written], message, choice, set_name)))
    key = fingerprint([job.key for job in last_steps], plan.study.config.simulated)
    path = paths.RESULTS / "splits" / name / "report.json"
    return plan.add(Report(name, key, [choice, *last_steps], f"write {path}", path, choice))
