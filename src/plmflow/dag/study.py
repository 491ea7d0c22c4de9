"""A study: the config, the releases and the state of the local sources, read once."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from plmflow.core import paths
from plmflow.core.config import Config, Source
from plmflow.core.documents import read_document, update_document
from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import every_file_under, is_url, resolve, split_list
from plmflow.core.releases import Release, read_releases
from plmflow.core.settings import SettingsFile
from plmflow.core.text import read_typed_text
from plmflow.methods.entries import read_recipes
from plmflow.methods.recipe import Recipe
from plmflow.methods.slips import check_for_slips
from plmflow.models.files import CONFIG, WEIGHTS

log = logging.getLogger(__name__)

# Names the frozen study. A job may start weeks after it was planned, when the files have been edited.
FROZEN_STUDY = "PLMFLOW_STUDY"

# Reading up to this much of each source keeps planning quick.
_SMALL_FILE_BYTES = 32 << 20


@dataclass(frozen=True)
class Study:
    config: Config
    releases: list[Release]
    signatures: dict[str, str | None]
    """For each local source, a value that changes when it is edited; None if it was never seen."""
    recipes: dict[str, Recipe]
    """Every method that can be asked for."""

    @classmethod
    def load(cls, overrides: Mapping[str, Any] | None = None) -> "Study":
        if not paths.CONFIG.exists():
            raise InputError(
                paths.CONFIG,
                "there is no such file here",
                "Go to a working directory, or make one with 'plmflow init'.",
            )
        _require_the_store()
        file = SettingsFile.read(paths.CONFIG)
        file.override(overrides or {})
        if not file.values:
            cause = "it has no settings, which would mean the paper's scale: 1.4 TB and weeks of GPU time"
            raise InputError(paths.CONFIG, cause, "Restore it. If you do mean every default, write 'seeds: [0]' in it.")
        config = file.parse(Config, file.values)
        for keys, value in file.keys_left_empty(config):
            log.warning("%s: it has no value, so it is %s. Give one, or delete the line.", file.place_of(keys), value)
        recipes = read_recipes(config.methods, file, lambda path: read_typed_text(Path(resolve(path, Path()))))
        for part in {part.source: part for recipe in recipes.values() for part in recipe.parts}.values():
            check_for_slips(part)
        study = cls(config, read_releases(Path(resolve(config.releases, Path()))), {}, recipes)
        known = [*(release.year for release in study.releases), *config.datasets]
        for key in ("years", "large_pair"):
            for name in (name for name in getattr(config.intersections, key) or () if name not in known):
                place = file.place_of(("intersections", key))
                raise InputError(place, f"there is no year or dataset '{name}'", suggest(name, known))
        drawn = [*recipes, *config.leakage.every_condition(), "ur50", "reference", *config.references]
        for name in (name for name in config.figures.colours if name not in drawn):
            place = file.place_of(("figures", "colours", name))
            raise InputError(place, f"there is no method or condition '{name}'", suggest(name, drawn))
        for name in config.datasets.keys() & {release.year for release in study.releases}:
            raise InputError(file.place_of(("datasets", name)), "a year has this name too", "Rename the dataset.")
        own_tests = [Source(source=split.test_set) for split in config.splits.values() if split.test_set]
        for source in (
            *study.releases,
            *config.datasets.values(),
            *config.splits.values(),
            *own_tests,
            config.validation,
        ):
            local = [location for location in study.locations(source) if not is_url(location)]
            study.signatures.update({location: signature_of(location) or recall(location) for location in local})
        typed = [*config.benchmarks.local_paths(), *config.leakage.local_paths(), *config.exposure.local_paths()]
        typed += filter(None, [config.figures.style])
        checkpoints = [
            config.model.start_from,
            config.intersections.large_model.start_from,
            *config.references.values(),
        ]
        others = [
            *(path for name in checkpoints for path in checkpoint_files(name)),
            *(resolve(path, Path()) for path in typed),
        ]
        study.signatures.update({path: signature_of(path) or recall(path) for path in others})
        return study

    @classmethod
    def as_planned(cls) -> "Study":
        """The study that the main Snakemake process froze, if there is one."""
        if FROZEN_STUDY not in os.environ:
            return cls.load()
        frozen = read_document(Path(os.environ[FROZEN_STUDY]), "study")
        releases = [Release.model_validate(release) for release in frozen["releases"]]
        config = Config.model_validate(frozen["config"])
        recipes = read_recipes(config.methods, SettingsFile(paths.CONFIG), frozen.get("code", {}).__getitem__)
        return cls(config, releases, frozen["signatures"], recipes)

    def freeze(self) -> None:
        """Store it for this process's jobs."""
        frozen = {
            "config": self.config.model_dump(mode="json"),
            "releases": [release.model_dump(mode="json") for release in self.releases],
            "signatures": self.signatures,
            "code": {part.source: part.code for of in self.recipes.values() for part in of.parts if part.code},
        }
        path = paths.STUDIES / f"{fingerprint(frozen)}.json"
        update_document(path, "study", frozen)
        os.environ[FROZEN_STUDY] = str(path)

    def remember(self, locations: Iterable[str]) -> None:
        """Keep these sources' signatures for when the files are gone."""
        for location in locations:
            if signature := self.signatures.get(location):
                update_document(_memory_of(location), "signature", {"location": location, "signature": signature})

    def locations(self, source: Source) -> list[str]:
        """A release's paths start from its table's folder, and the config's from the working directory."""
        table_folder = Path(resolve(self.config.releases, Path())).parent
        folder = table_folder if isinstance(source, Release) else Path()
        return [resolve(location, folder) for location in split_list(source.source)]


def _require_the_store() -> None:
    """Without it everything would look undone, and be done again."""
    lost = [of for of in (paths.RESULTS, paths.STORE, *paths.STORE.glob("*")) if of.is_symlink() and not of.exists()]
    receipts = (path for path in paths.RECEIPTS.glob("*/*.json") if path.parent != paths.STUDIES)
    if lost or (not any(paths.STORE.glob("*")) and any(receipts)):
        raise InputError(
            lost[0] if lost else paths.STORE,
            "the stored work should be here, and is not",
            f"Is its disk mounted? If the work is gone for good, delete {lost[0] if lost else paths.RECEIPTS}.",
        )


def checkpoint_files(name: str) -> list[str]:
    """Where a checkpoint's files are, if it is a folder and not a name on the hub."""
    return [resolve(f"{name}/{file}", Path()) for file in (CONFIG, WEIGHTS)] if name else []


def signature_of(location: str) -> str | None:
    """A small file's digest, or a large one's size and time. A wrong alarm costs one reading of the file."""
    path = Path(location)
    try:
        if path.is_dir():
            return _signature_of_folder(path)
        status = path.stat()
        if status.st_size <= _SMALL_FILE_BYTES:
            return xxhash.xxh3_128_hexdigest(path.read_bytes()) if path.is_file() else None
    except OSError:
        return None
    return f"{path.name}:{status.st_size}:{status.st_mtime_ns}"


def _signature_of_folder(folder: Path) -> str:
    files = {file: file.stat() for file in sorted(every_file_under(folder)) if file.is_file()}
    is_small = sum(status.st_size for status in files.values()) <= _SMALL_FILE_BYTES
    marks = (signature_of(str(file)) if is_small else (of.st_size, of.st_mtime_ns) for file, of in files.items())
    return fingerprint([(str(file.relative_to(folder)), mark) for file, mark in zip(files, marks, strict=True)])


def _memory_of(location: str) -> Path:
    return paths.SIGNATURES / f"{fingerprint(location)}.json"


def recall(location: str) -> str | None:
    """A source that is gone is no change."""
    memory = _memory_of(location)
    try:
        return str(read_document(memory, "signature")["signature"])
    except InputError:
        return None
