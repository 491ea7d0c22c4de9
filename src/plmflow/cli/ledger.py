"""The ledger of the working directory that a command is run in."""

import logging
from collections.abc import Sequence
from pathlib import Path

from plmflow.core.errors import InputError, suggest
from plmflow.corpus.plan import CorpusPlan
from plmflow.ledger.layer import Layer, with_ancestors
from plmflow.ledger.plan import LedgerPlan
from plmflow.ledger.views import NamedLayer
from plmflow.pipeline.freshness import Freshness
from plmflow.study import load_plan

log = logging.getLogger(__name__)


class BuiltLedger:
    """Layers are found through the present config, so a command never answers from stale ones."""

    def __init__(self) -> None:
        self._plan = load_plan()
        self._is_done = Freshness(self._plan).is_done
        self.config = self._plan.study.config

    def history(self, name: str) -> list[Layer]:
        if name not in self._plan.of(LedgerPlan).layers:
            raise InputError(name, "there is no such year or dataset", suggest(name, self._plan.of(LedgerPlan).layers))
        if not self._is_done(layer := self._plan.of(LedgerPlan).layers[name]):
            section = "datasets" if name in self.config.datasets else "ledger"
            summary = self._plan.job_for(f"results/{section}/{name}/summary.json")
            # A summary can outlast its layer.
            target = layer.output if self._is_done(summary) else summary.output
            raise InputError(name, "it is not built from its present source", f"Run: snakemake {target}")
        return with_ancestors(self._plan.of(LedgerPlan).layers[name].folder())

    def hits(self, name: str) -> list[Path]:
        searches = [
            self._plan.of(CorpusPlan).searches[layer.label] for layer in self._plan.of(LedgerPlan).layers[name].history
        ]
        if not all(map(self._is_done, searches)):
            raise InputError(name, "it has not been searched for the validation set", "Run: snakemake decontamination")
        return [search.folder() for search in searches]

    def releases(self) -> list[NamedLayer]:
        years = [release.year for release in self._plan.study.releases]
        if not any(map(self._is_done, self._plan.of(LedgerPlan).layers.values())):
            raise InputError("the ledger", "no release is built yet", "Run: snakemake ledger")
        return self._built(years)

    def datasets(self) -> list[NamedLayer]:
        return self._built(list(self.config.datasets))

    def _built(self, names: Sequence[str]) -> list[NamedLayer]:
        jobs = [self._plan.of(LedgerPlan).layers[name] for name in names]
        built = [job for job in jobs if self._is_done(job)]
        if missing := [job.label for job in jobs if job not in built]:
            log.warning("%s not built, and so left out; run 'snakemake ledger'", ", ".join(missing))
        return [NamedLayer(job.label, job.download.source.release, Layer.open(job.folder())) for job in built]
