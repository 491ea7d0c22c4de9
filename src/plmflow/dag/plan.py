"""Every job that a study could ask for. Nothing planned for a year depends on a later one."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from plmflow.core import paths
from plmflow.core.config import Database, ModelConfig, SetName, Source, TrainingConfig
from plmflow.core.documents import Document
from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import is_url
from plmflow.dag import nodes
from plmflow.dag.benchmarks import data_of, plan_comparisons
from plmflow.dag.experiments import plan_intersections, plan_reference, plan_schedules
from plmflow.dag.exposure import data_targets, plan_exposure, score_targets
from plmflow.dag.leakage import plan_leakage
from plmflow.dag.papers import plan_papers
from plmflow.dag.search import plan_search
from plmflow.dag.splits import Report, plan_split
from plmflow.dag.study import Study, checkpoint_files
from plmflow.dag.training import plan_method, plan_task
from plmflow.methods.baselines import FirstYear, Joint
from plmflow.training.phase import Phase

AnyJob = TypeVar("AnyJob", bound=nodes.Job)


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self._config = study, study.config
        self.jobs: dict[Path, nodes.Job] = {}
        self._refusals: dict[Path, tuple[str, str]] = {}
        database = self._config.sources.database
        download = self.download("validation", self._config.validation, database, "validation_set")
        self.validation_set = self.add(
            nodes.ReadValidationSet("validation", download.key, [download], "read the validation set", download)
        )
        self.layers: dict[str, nodes.Ingest] = {}
        self.searches: dict[str, nodes.Search] = {}
        parent = None
        for release in study.releases:
            parent = self._layer("ledger", release.year, release, database, parent)
        for name, dataset in self._config.datasets.items():
            self._layer("datasets", name, dataset, dataset.database or database, None)
        self.results: dict[tuple[str, str], nodes.Result] = {}
        """By year and method."""
        for name, recipe in study.recipes.items():
            winner = plan_search(self, name)
            plan_method(self, name, winner if recipe.is_tuned else None)
        self.references = {name: plan_reference(self, name) for name in self._config.references}
        grid = self._config.intersections
        self.intersections = plan_intersections(self, "intersections", grid.years, self._config.model)
        self.large_model = plan_intersections(self, "large_model", grid.large_pair or (), grid.large_model)
        self.schedules = plan_schedules(self)
        self.splits: dict[str, Report] = {name: plan_split(self, name, of) for name, of in self._config.splits.items()}
        plan_comparisons(self)
        plan_leakage(self)
        plan_exposure(self)
        plan_papers(self)

    @property
    def compared(self) -> list[tuple[str, str]]:
        """Each year of each method that the config names. The two long baselines count only in the last."""
        years = [release.year for release in self.study.releases]
        recipes = self.study.recipes
        is_long = {name: recipes[name].is_a(Joint) or recipes[name].is_a(FirstYear) for name in self._config.methods}
        return [(year, name) for name in is_long for year in (years[-1:] if is_long[name] else years)]

    def refuse(self, output: Path, cause: str, remedy: str) -> None:
        """Note why a target that another config would have is not planned."""
        self._refusals[output] = cause, remedy

    def job_for(self, output: Path | str) -> nodes.Job:
        if job := self.jobs.get(Path(output)):
            return job
        if Path(output) in self._refusals:
            raise InputError(output, *self._refusals[Path(output)])
        years = [release.year for release in self.study.releases]
        for pattern, kind, known in (
            (r"results/(?:ledger|copep)/([^/]+)/.*", "year", years),
            (r"results/datasets/([^/]+)/.*", "dataset", list(self._config.datasets)),
            (r"results/splits/([^/]+)/.*", "split", list(self._config.splits)),
            (r"results/(?:copep/[^/]+|search)/(.*)\.json", "method", list(self.study.recipes)),
            (r"results/references/(.*)\.json", "reference", list(self.references)),
            (r"results/intersections/(.*)\.json", "configured pair", [job.path.stem for job in self.intersections]),
            (r"results/large_model/(.*)\.json", "configured pair", [job.path.stem for job in self.large_model]),
        ):
            if (match := re.fullmatch(pattern, str(output))) and match[1] not in known:
                addition = f" A new one is a line in {self._config.releases}." if kind == "year" else ""
                raise InputError(output, f"there is no {kind} '{match[1]}'", suggest(match[1], known) + addition)
        if Path(output).is_relative_to(paths.RECEIPTS):
            raise InputError(output, "the present settings lead to no such file", "Ask for a result, not a receipt.")
        raise InputError(output, "there is no such target", f"Did you mean '{self.nearest_target(str(output))}'?")

    def nearest_target(self, typed: str, likeness: float = 0) -> str | None:
        files = [str(path) for path in [*self.jobs, *self._refusals] if not path.is_relative_to(paths.RECEIPTS)]
        return next(iter(get_close_matches(typed, [*files, *self.groups(), "figures"], 1, likeness)), None)

    def groups(self) -> dict[str, list[nodes.Job]]:
        """The targets that have a name and no path. `all` is every summary, and each named method's last year."""

        def of_rule(rule: str) -> list[nodes.Job]:
            return [job for job in self.jobs.values() if job.rule == rule]

        finals = [self.results[self.study.releases[-1].year, name] for name in self._config.methods]
        return {
            "all": [*of_rule("summary"), *finals],
            "ledger": of_rule("summary"),
            "downloads": [*of_rule("download"), *(data_of(self, name) for name in self._config.benchmarks.enabled)],
            "decontamination": of_rule("decontaminate"),
            "intersections": [*self.intersections],
            "leakage": [*of_rule("leakage_result"), *of_rule("leakage_case")],
            "exposure": [*map(self.job_for, data_targets(self))],
            "exposure_effects": [*map(self.job_for, score_targets(self))],
        }

    def add(self, job: AnyJob) -> AnyJob:
        known = self.jobs.setdefault(job.output, job)
        assert isinstance(known, type(job))
        for suffix in job.other_suffixes if isinstance(job, nodes.Target) else ():
            self.jobs[job.output.with_suffix(suffix)] = known
        return known

    def download(
        self,
        label: str,
        source: Source,
        database: Database,
        stored_as: nodes.StoredAs,
        previous: nodes.Download | None = None,
    ) -> nodes.Download:
        locations = self.study.locations(source)
        # An address such as current_release/ gives another file for each release. Mirrors all give the same.
        places = [(place, source.release) if is_url(place) else self.study.signatures[place] for place in locations]
        origin = fingerprint(places or {"database": database, "release": source.release})
        row = (origin, database, source.release, source.md5, source.records, stored_as)
        key = fingerprint(row, previous.key if previous else None)
        return self.add(
            nodes.Download(label, key, [], f"fetch {label}", source, locations, database, origin, stored_as, previous)
        )

    def _layer(
        self, section: str, name: str, source: Source, database: Database, parent: nodes.Ingest | None
    ) -> nodes.Ingest:
        download = self.download(name, source, database, "layer", parent.download if parent else None)
        needs = [download, parent] if parent else [download]
        layer = self.add(nodes.Ingest(name, download.key, needs, f"ingest {name}", download, parent))
        self.layers[name] = layer

        key = fingerprint(layer.key, self._set_settings(), self._config.simulated)
        path = paths.RESULTS / section / name / "summary.json"
        self.add(nodes.Summary(name, key, [layer], f"count the records of {name}", path, layer))

        queries = self.validation_set
        settings = self._config.decontamination
        key = fingerprint(layer.key, queries.key, settings.evalue, settings.db_size, settings.sensitivity)
        message = f"search {name} for relatives of the validation set"
        self.searches[name] = self.add(nodes.Search(name, key, [layer, queries], message, layer, queries))
        return layer

    def _set_settings(self) -> tuple[str, str]:
        return self._config.ledger.identity, self._config.ledger.multiplicity

    def corpus(
        self,
        name: str,
        set_name: SetName,
        other: str | None = None,
        weighed_by: tuple[nodes.PlannedLesson, int] | None = None,
    ) -> nodes.BuildCorpus:
        layer = self.layers[name]
        searches = [self.searches[earlier.label] for earlier in layer.history]
        identity, multiplicity = self._set_settings()
        settings: Document = {
            "set": set_name,
            "identity": identity,
            "multiplicity": multiplicity if set_name == "replay" else None,
            "decontamination": self._config.decontamination.model_dump(include={"identity", "coverage"}),
        }
        also: list[nodes.Job] = [self.layers[other]] if other else []
        if weighed_by:
            planned, index = weighed_by
            settings["weighed_by"] = [planned.lesson.terms()[index][0].identity(), planned.lesson.is_first, index]
            also += filter(None, [planned.chooser])
        key = fingerprint(settings, [job.key for job in (*searches, *also)])
        message = f"build the corpus '{set_name}' of {f'{other} and ' if other else ''}{name}"
        needs = [layer, *searches, *also]
        second = self.layers[other] if other else None
        return self.add(
            nodes.BuildCorpus(
                f"{name}-{set_name}", key, needs, message, set_name, layer, searches, settings, second, weighed_by
            )
        )

    def new_model(
        self,
        label: str,
        corpus: nodes.CorpusJob,
        model: ModelConfig,
        training: TrainingConfig,
        seed: int,
        proteins: nodes.Job | None = None,
    ) -> nodes.Decay:
        """One task on one corpus. The stable phase is the parent of the job that this gives."""
        phase = Phase("stable", 0, seed, model, training)
        return plan_task(self, label, phase, nodes.PlannedLesson(), {0: corpus}, None, proteins)

    def published(self, name: str) -> nodes.StartingWeights:
        key = fingerprint([self.study.signatures.get(file) or name for file in checkpoint_files(name)])
        return self.add(nodes.StartingWeights("start", key, [], f"fetch the weights of {name}", name))
