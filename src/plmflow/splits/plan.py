"""The jobs of a named split."""

from plmflow.core import paths
from plmflow.core.fingerprint import fingerprint
from plmflow.ledger.plan import Download, LedgerPlan
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.sources.config import Source
from plmflow.splits.config import SplitConfig, SplitSections


class Choose(Job):
    """Read a split's input, and draw its validation and test sets."""

    rule = "split_choose"
    action = "plmflow.splits.jobs:run_step"
    resumes = True
    config: SplitConfig
    downloads: list[Download]
    """The download of the input, and then that of the user's own test set if there is one."""
    given: Job | None = None
    """A job whose folder is a layer of the test set, in place of a download."""


class Filter(Job):
    """Search a share of the input's shards for homologs of the held-out sets."""

    rule = "split_filter"
    action = "plmflow.splits.jobs:run_step"
    resumes = True
    choice: Choose
    index: int


class Write(Job):
    """Send every record to its set, or to removed.tsv."""

    rule = "split_write"
    action = "plmflow.splits.jobs:run_step"
    choice: Choose


class Cluster(Job):
    """Cluster the whole of train or of test."""

    rule = "split_cluster"
    action = "plmflow.splits.jobs:run_step"
    choice: Choose
    set_name: str


class Audit(Job):
    """Search between the sets again, with no shortcut."""

    rule = "split_audit"
    action = "plmflow.splits.jobs:run_step"
    choice: Choose


class Report(Target):
    """Gather a split's counts and the verdict of its audit."""

    rule = "split_report"
    action = "plmflow.splits.jobs:run_step"
    is_local = True
    choice: Choose


class SplitPlan:
    def __init__(self, plan: Plan[SplitSections]) -> None:
        self.reports = {name: plan_split(plan, name, split) for name, split in plan.study.config.splits.items()}
        plan.offer(r"results/splits/([^/]+)/.*", "split", self.reports)


def plan_split(plan: Plan[SplitSections], name: str, config: SplitConfig, given: Job | None = None) -> Report:
    database = config.database or plan.study.config.sources.database
    sources = {name: config} | ({f"{name}.test": Source(source=config.test_set)} if config.test_set else {})
    downloads = [
        plan.of(LedgerPlan).download(label, source, database, "collection") for label, source in sources.items()
    ]

    needs = [*downloads, *filter(None, [given])]
    key = fingerprint([job.key for job in needs], config.deciding(), config.shard_residues)
    choice = plan.add(Choose(name, key, needs, f"choose the held-out sets of {name}", config, downloads, given))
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
        by_domains = ["phmmer"] if config.is_clustered_by_domains(set_name) else []
        cluster_key = fingerprint(key, config.identity_of(set_name), *by_domains)
        message = f"cluster {set_name} of {name}"
        last_steps.append(plan.add(Cluster(f"{name}-{set_name}", cluster_key, [written], message, choice, set_name)))
    key = fingerprint([job.key for job in last_steps], plan.study.config.simulated)
    path = paths.RESULTS / "splits" / name / "report.json"
    return plan.add(Report(name, key, [choice, *last_steps], f"write {path}", path, choice))
