"""The features put together: one config of all their sections, and one plan of all their jobs."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.plan import data_of
from plmflow.copep.plan import CopepPlan
from plmflow.core import paths
from plmflow.core.documents import Document, read_document
from plmflow.core.errors import InputError, suggest
from plmflow.core.locations import is_url, read_typed_text, resolve
from plmflow.core.settings import Neutral, SettingsFile
from plmflow.experiments.config import ExperimentSections, experiments_in
from plmflow.ledger.plan import Download
from plmflow.methods.entries import lint_method, read_methods
from plmflow.pipeline.overrides import recall_overrides
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.study import FROZEN_STUDY, Study, recall, signature_of
from plmflow.sources.config import Source
from plmflow.sources.releases import Release, read_releases
from plmflow.training.published import checkpoint_sources
from plmflow.training.recipe import recipes_of

log = logging.getLogger(__name__)

# Each of these adds one feature's jobs to the plan that it is given. Importing it also defines its kinds of job.
_PLANNERS = (
    "plmflow.ledger.plan:LedgerPlan",
    "plmflow.corpus.plan:CorpusPlan",
    "plmflow.exposure.plan:plan_exclusions",
    "plmflow.copep.plan:CopepPlan",
    "plmflow.splits.plan:SplitPlan",
    "plmflow.leakage.planner:plan_leakage",
    "plmflow.exposure.plan:plan_exposure",
    "plmflow.figures.papers:plan_papers",
    "plmflow.experiments.plan:ExperimentsPlan",
)
PLANNERS = [resolve_name(name) for name in _PLANNERS]


class Config(ExperimentSections):
    """Every setting. The defaults are the papers' values.

    Threads, memory and GPUs are not here: they belong to profiles, and never change a result's name.
    """

    check_capacity: Neutral[bool] = True
    """Whether to refuse a download of over 50 GB if the disk or the GPUs that the run needs are not there."""


def make_plan(study: Study[Config]) -> Plan[Config]:
    plan = Plan(study)
    for planner in PLANNERS:
        plan.of(planner)
    finals = [plan.of(CopepPlan).results[study.releases[-1].year, name] for name in study.config.methods]
    plan.groups["all"] = [*plan.groups["ledger"], *finals]
    benchmarks = [data_of(plan, name) for name in study.config.benchmarks.enabled]
    plan.groups["downloads"] = [*plan.jobs_of(Download), *benchmarks]
    return plan


def load_plan(overrides: Mapping[str, Any] | None = None) -> Plan[Config]:
    return make_plan(load_study(overrides))


def load_study(overrides: Mapping[str, Any] | None = None) -> Study[Config]:
    """Read the working directory's study, with Snakemake's `--config` laid over it, or else the last run's."""
    if not paths.CONFIG.exists():
        remedy = "Go to a working directory, or make one with 'plmflow init'."
        raise InputError(paths.CONFIG, "there is no such file here", remedy)
    _require_the_store()
    file = SettingsFile.read(paths.CONFIG)
    overrides = dict(recall_overrides(file) if overrides is None else overrides)
    file.override(overrides)
    if not file.values:
        cause = "it has no settings, which would mean the paper's scale: 1.4 TB and weeks of GPU time"
        raise InputError(paths.CONFIG, cause, "Restore it. If you do mean every default, write 'seeds: [0]' in it.")
    study = _study_in(file, {})
    for keys, value in file.keys_left_empty(study.config):
        log.warning("%s: it has no value, so it is %s. Give one, or delete the line.", file.place_of(keys), value)
    experiments = {}
    for name, changed in experiments_in(file, study.config).items():
        try:
            experiments[name] = _study_in(changed, study.signatures)
        except InputError as error:
            raise InputError(f"{error.place}, in the experiment {name}", error.cause, error.remedy) from None
    methods = [method for each in (study, *experiments.values()) for method in each.method_configs.values()]
    for component in {component.source: component for method in methods for component in method.components}.values():
        lint_method(component)
    return replace(study, experiments=experiments, overrides=overrides)


def _study_in(file: SettingsFile, signatures: dict[str, str | None]) -> Study[Config]:
    """Read one study, and add to `signatures` those of its sources that are not there yet."""
    config = file.parse(Config, file.values)
    methods = read_methods(config.methods, file, lambda path: read_typed_text(Path(resolve(path, Path()))))
    study = Study(config, read_releases(Path(resolve(config.releases, Path()))), signatures, methods)
    _check_names(study, file)
    signatures |= {path: signature_of(path) or recall(path) for path in _local_paths(study) if path not in signatures}
    return study


def frozen_study() -> Study[Config]:
    """Return the study that the main Snakemake process froze for its jobs, or else the present one."""
    if FROZEN_STUDY not in os.environ:
        return load_study()
    frozen = read_document(Path(os.environ[FROZEN_STUDY]), "study")

    def thawed(study: Document) -> Study[Config]:
        releases = [Release.model_validate(release) for release in study["releases"]]
        config = Config.model_validate(study["config"])
        methods = read_methods(config.methods, SettingsFile(paths.CONFIG), study.get("code", {}).__getitem__)
        experiments = {name: thawed(other) for name, other in study.get("experiments", {}).items()}
        return Study(config, releases, frozen["signatures"], methods, experiments)

    return thawed(frozen)


def _check_names(study: Study[Config], file: SettingsFile) -> None:
    """Check the names by which one section refers to another."""
    config, years = study.config, [release.year for release in study.releases]
    known = [*years, *config.datasets]
    for key in ("years", "large_pair"):
        for name in (name for name in getattr(config.intersections, key) or () if name not in known):
            place = file.place_of(("intersections", key))
            raise InputError(place, f"there is no year or dataset '{name}'", suggest(name, known))
    drawn = [*study.method_configs, *config.leakage.every_condition(), "ur50", "reference", *config.references]
    for name in (name for name in config.figures.colours if name not in drawn):
        place = file.place_of(("figures", "colours", name))
        raise InputError(place, f"there is no method or condition '{name}'", suggest(name, drawn))
    recipes_of(config, years, file)
    test_sets = [*BENCHMARKS, *config.benchmarks.probes, *config.exposure.test_sets]
    for name in config.exposure.test_sets.keys() & config.benchmarks.probes.keys():
        place = file.place_of(("exposure", "test_sets", name))
        raise InputError(place, "a probe has this name too", "Remove it, since a probe is a test set already.")
    for name in config.decontamination.against:
        if name not in ("validation", *test_sets) and not {".", "/"} & set(name) and not Path(name).exists():
            place = file.place_of(("decontamination", "against"))
            raise InputError(place, f"there is no benchmark, test set or file '{name}'", suggest(name, test_sets))
    for name in config.datasets.keys() & years:
        raise InputError(file.place_of(("datasets", name)), "a year has this name too", "Rename the dataset.")


def _local_paths(study: Study[Config]) -> list[str]:
    """Return the user's own files and folders whose contents decide a result."""
    config = study.config
    own_tests = [Source(source=split.test_set) for split in config.splits.values() if split.test_set]
    sources = [*study.releases, *config.datasets.values(), *config.splits.values(), *own_tests, config.validation]
    typed = [*config.benchmarks.local_paths(), *config.leakage.local_paths(), *config.own_test_paths()]
    recipes = recipes_of(config, [release.year for release in study.releases]).values()
    typed += filter(None, [config.data.taxonomy, *(recipe.data.taxonomy for recipe in recipes)])
    typed += filter(None, [config.figures.style])
    checkpoints = [config.model.start_from, config.intersections.large_model.start_from, *config.references.values()]
    checkpoints += [config.leakage.reference, config.leakage.model.start_from]
    return [
        *(location for source in sources for location in study.locations(source) if not is_url(location)),
        *(path for name in checkpoints for path in checkpoint_sources(name)),
        *(resolve(path, Path()) for path in typed),
    ]


def _require_the_store() -> None:
    """Refuse a missing store, without which everything would look undone, and be done again."""
    folders = paths.RESULTS, paths.STORE, *paths.STORE.glob("*")
    lost = [path for path in folders if path.is_symlink() and not path.exists()]
    receipts = (path for path in paths.RECEIPTS.glob("*/*.json") if path.parent != paths.STUDIES)
    if lost or (not any(paths.STORE.glob("*")) and any(receipts)):
        raise InputError(
            lost[0] if lost else paths.STORE,
            "the stored work should be here, and is not",
            f"Is its disk mounted? If the work is gone for good, delete {lost[0] if lost else paths.RECEIPTS}.",
        )
