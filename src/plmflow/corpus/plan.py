"""The jobs that store the validation set, search each layer for its relatives, and build corpora."""

from dataclasses import dataclass, replace
from typing import ClassVar

from plmflow.core.documents import Document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.values import SetName
from plmflow.corpus.config import CorpusSections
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


class BuildCorpus(CorpusJob):
    """Write one set of one year, without the validation set's relatives, for the trainer to stream."""

    rule = "corpus"
    action = "plmflow.corpus.jobs:build_corpus"
    set_name: SetName
    layer: Ingest
    searches: list[Decontaminate]
    settings: Document
    """The settings that act on this set."""
    other: Ingest | None = None
    """An intersection's second layer."""
    weighed_by: tuple[PlannedObjective, int] | None = None
    """The objective's term whose `record_weight` applies."""


class CorpusPlan:
    def __init__(self, plan: Plan[CorpusSections]) -> None:
        self._plan, config, ledger = plan, plan.study.config, plan.of(LedgerPlan)
        download = ledger.download("validation", config.validation, config.sources.database, "validation_set")
        self.validation_set = plan.add(
            ReadValidationSet("validation", download.key, [download], "read the validation set", download)
        )
        self.searches = {name: self._search(layer) for name, layer in ledger.layers.items()}
        """The search of each year and each dataset."""
        plan.groups["decontamination"] = list(self.searches.values())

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
    ) -> BuildCorpus:
        config, layers = self._plan.study.config, self._plan.of(LedgerPlan).layers
        layer, second = layers[name], layers[other] if other else None
        searches = [self.searches[earlier.label] for earlier in layer.history]
        settings: Document = {
            "set": set_name,
            "identity": config.ledger.identity,
            "multiplicity": config.ledger.multiplicity if set_name == "replay" else None,
            "decontamination": config.decontamination.model_dump(include={"identity", "coverage"}),
        }
        also: list[Job] = [second] if second else []
        if weighed_by:
            objective, index = weighed_by
            component, _ = objective.planned.terms()[index]
            settings["weighed_by"] = [component.identity(), objective.planned.is_first, index]
            also += filter(None, [objective.chooser])
        key = fingerprint(settings, [job.key for job in (*searches, *also)])
        message = f"build the corpus '{set_name}' of {f'{other} and ' if other else ''}{name}"
        label, needs = f"{name}-{set_name}", [layer, *searches, *also]
        return self._plan.add(
            BuildCorpus(label, key, needs, message, set_name, layer, searches, settings, second, weighed_by)
        )
