"""The jobs that store the validation set, search each layer for its relatives, and build corpora."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from plmflow.core.documents import Document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import resolve
from plmflow.core.values import SetName
from plmflow.corpus.config import Balance, CorpusSections, DataConfig
from plmflow.ledger.plan import Download, Ingest, LedgerPlan
from plmflow.methods.config import Objective
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan


class ReadValidationSet(Job):
    """Store the validation proteins, in a folder named by their digest."""

    rule = "validation_set"
    action = "plmflow.corpus.jobs:store_validation_set"
    is_local = True
    cpu_seconds = 0
    download: Download


class Decontaminate(Job):
    """Search a layer's new sequences for relatives of the validation set."""

    rule = "decontaminate"
    action = "plmflow.corpus.jobs:decontaminate"
    resumes = True
    layer: Ingest
    queries: ReadValidationSet


class ReadTaxa(Job):
    """Find all the taxa below those that `data` names. This runs where Snakemake does, for the network."""

    rule = "taxa"
    action = "plmflow.corpus.jobs:read_taxa"
    is_local = True
    cpu_seconds = 30
    source: str
    """A local folder, or empty for the pinned download."""
    data: DataConfig

    def local_sources(self) -> list[str]:
        return [self.source]


class FindClusters(Job):
    """Find the clusters of a release's sequences, or of all those so far, for `data.balance`."""

    rule = "clusters"
    action = "plmflow.corpus.jobs:find_clusters"
    layer: Ingest
    set_name: Literal["release", "union"]
    balance: Balance


class Chooser(Job):
    """Any job whose receipt has the `values` of a method's hyperparameters."""

    may_diverge: ClassVar[bool] = False
    """Whether a run with those values may diverge without that being an error."""


@dataclass(frozen=True)
class PlannedObjective:
    """An objective whose hyperparameters may be known only once another job has chosen them."""

    planned: Objective = Objective()  # noqa: RUF009 (it is immutable)
    chooser: Chooser | None = None

    def resolved(self) -> Objective:
        if not self.chooser:
            return self.planned
        return replace(
            self.planned, method_config=self.planned.method_config.with_values(self.chooser.receipt()["values"])
        )


class CorpusJob(Job):
    """Any job whose receipt has a corpus's `folder`, and the `tools` that made it."""

    set_name: str

    @property
    def source(self) -> str:
        """Where its proteins come from: a year, a dataset, or a condition of the leakage study."""
        return self.label


class BuildCorpus(CorpusJob):
    """Write one set of one year, without the validation set's relatives, for the trainer to stream."""

    rule = "corpus"
    action = "plmflow.corpus.jobs:build_corpus"
    set_name: SetName
    layer: Ingest
    searches: list[Job]
    """The jobs whose folders hold the hits of the validation set, and of `decontamination.against`."""
    settings: Document
    """The settings that act on this set."""
    data: DataConfig
    is_of_a_dataset: bool
    taxa: ReadTaxa | None
    clusters: FindClusters | None
    other: Ingest | None = None
    """An intersection's second layer."""
    weighed_by: tuple[PlannedObjective, int] | None = None
    """The objective's term whose `record_weight` applies."""

    @property
    def source(self) -> str:
        return self.layer.label

    @property
    def filters_key(self) -> str | None:
        """What tells its filters from those of other years, if it has any."""
        return fingerprint(filters, self.taxa and self.taxa.key) if (filters := self.data.filters()) else None


# These are the corpora of datasets, each with its share of a term's draws.
Mixture = list[tuple[BuildCorpus, float]]


class CorpusPlan:
    def __init__(self, plan: Plan[CorpusSections]) -> None:
        self._plan, config, ledger = plan, plan.study.config, plan.of(LedgerPlan)
        download = ledger.download("validation", config.validation, config.sources.database, "validation_set")
        self.validation_set = plan.add(
            ReadValidationSet("validation", download.key, [download], "read the validation set", download)
        )
        self.searches = {name: self._search(layer) for name, layer in ledger.layers.items()}
        """The search of each year and each dataset."""
        self._further_searches: dict[str, list[Job]] = {name: [] for name in ledger.layers}
        plan.groups["decontamination"] = list(self.searches.values())

    def also_leave_out(self, name: str, search: Job) -> None:
        """Count one more search's hits in a layer as contaminated. It must be called before any corpus is planned."""
        self._further_searches[name].append(search)
        self._plan.groups["decontamination"] = [*self._plan.groups["decontamination"], search]

    def searches_behind(self, layer: Ingest) -> list[Job]:
        """List the searches whose hits are left out of this layer's sets."""
        further = [search for earlier in layer.history for search in self._further_searches[earlier.label]]
        return [*(self.searches[earlier.label] for earlier in layer.history), *dict.fromkeys(further)]

    def _search(self, layer: Ingest) -> Decontaminate:
        queries, settings = self.validation_set, self._plan.study.config.decontamination
        key = fingerprint(layer.key, queries.key, settings.evalue, settings.db_size, settings.sensitivity)
        message = f"search {layer.label} for relatives of the validation set"
        return self._plan.add(Decontaminate(layer.label, key, [layer, queries], message, layer, queries))

    def corpus(
        self,
        name: str,
        set_name: SetName,
        other: str | None = None,
        weighed_by: tuple[PlannedObjective, int] | None = None,
        data: DataConfig | None = None,
    ) -> BuildCorpus:
        """Plan a set of a year or of a dataset. `data` is the config's own unless a year has changed it."""
        config, layers = self._plan.study.config, self._plan.of(LedgerPlan).layers
        layer, second, data = layers[name], layers[other] if other else None, data or config.data
        searches, taxa, clusters = self.searches_behind(layer), self.taxa(data), self._clusters(layer, set_name, data)
        settings: Document = {
            "set": set_name,
            "identity": config.ledger.identity,
            "multiplicity": config.ledger.multiplicity if set_name == "replay" else None,
            "decontamination": config.decontamination.model_dump(include={"identity", "coverage"}),
        }
        is_of_a_dataset = name in config.datasets
        if filters := data.filters():
            settings["filters"] = [filters, is_of_a_dataset]
        also: list[Job] = list(filter(None, [second, taxa, clusters]))
        if weighed_by:
            objective, index = weighed_by
            component, _ = objective.planned.terms()[index]
            settings["weighed_by"] = [component.identity(), objective.planned.is_first, index]
            also += filter(None, [objective.chooser])
        key = fingerprint(settings, [job.key for job in (*searches, *also)])
        message = f"build the corpus '{set_name}' of {f'{other} and ' if other else ''}{name}"
        about = set_name, layer, searches, settings, data, is_of_a_dataset, taxa, clusters, second, weighed_by
        return self._plan.add(BuildCorpus(f"{name}-{set_name}", key, [layer, *searches, *also], message, *about))

    def mix(self, data: DataConfig) -> Mixture:
        shares = sorted(data.mix.items())
        return [(self.corpus(name, "release", data=data), share) for name, share in shares if share]

    def taxa(self, data: DataConfig) -> ReadTaxa | None:
        if not (data.taxa or data.exclude_taxa or data.taxonomy):
            return None
        study = self._plan.study
        source = resolve(typed, Path()) if (typed := study.config.taxonomy_of(data)) else ""
        named = [data.filters().get(name) for name in ("taxa", "exclude_taxa")]
        key = fingerprint(study.signatures[source] if source else "pinned", named)
        return self._plan.add(ReadTaxa("taxa", key, [], "look up the taxa of 'data'", source, data))

    def _clusters(self, layer: Ingest, set_name: SetName, data: DataConfig) -> FindClusters | None:
        """Plan the clusters of the last release, or of the union, that holds all of a set's records."""
        holder = layer.parent if set_name in ("forget", "replay") else layer
        if not (data.balance and holder):
            return None
        among: Literal["release", "union"] = "union" if set_name in ("union", "replay") and holder.parent else "release"
        message = f"find the clusters of {'all releases up to ' * (among == 'union')}{holder.label}, by {data.balance}"
        key = fingerprint(holder.key, among, data.balance)
        return self._plan.add(FindClusters(holder.label, key, [holder], message, holder, among, data.balance))
