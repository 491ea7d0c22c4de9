"""Random sequences of edits, kills, copies and clean-ups, through the real Snakemake. SEQUENCES=0-99 runs more."""

import os
import random
import shutil
from contextlib import chdir

import pytest

from plmflow.pipeline.freshness import Freshness

from support.studies import built, kill_during, new_study, records
from support.workdir import current_plan

pytestmark = pytest.mark.long

FIRST, LAST = map(int, os.environ.get("SEQUENCES", "0-1").split("-"))
# Few values, so that a sequence often comes back to earlier settings.
EDITS = {"training": ("decay_steps", 1, 2), "decontamination": ("identity", 0.9, 0.8), "validation": ("seed", 0, 1)}
RULES = ["ingest", "corpus", "stable", "decay", "validate"]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """Gives a directory that has only ever had these settings."""
    known = {}

    def of(years, choices):
        if (key := (years, *choices.values())) not in known:
            study = new_study(tmp_path_factory.mktemp("fresh"), years)
            study.configure(**{name: {EDITS[name][0]: value} for name, value in choices.items()})
            known[key] = built(study, *targets_of(years))
        return known[key]

    return of


def targets_of(years):
    return [f"results/copep/{years}/replay.json", f"results/ledger/{years}/summary.json"]


class Player:
    def __init__(self, seed, fresh, folder):
        self.rng, self.fresh, self.folder = random.Random(seed), fresh, folder
        self.years, self.choices = 1, {name: edit[1] for name, edit in EDITS.items()}
        self.study = fresh(self.years, self.choices).copy(folder / "0")

    def edit(self):
        name = self.rng.choice(list(EDITS))
        self.choices[name] = next(value for value in EDITS[name][1:] if value != self.choices[name])
        self.study.configure(**{name: {EDITS[name][0]: self.choices[name]}})

    def add_release(self):
        if self.years == 1:
            self.years = 2
            self.study.add_release(2, records(2))

    def dry_run(self):
        before = self.study.contents()
        self.study.snakemake(
            *targets_of(self.years), "-n", *self.rng.choice([[], ["--config", "validation={seed: 7}"]])
        )
        assert self.study.contents() == before

    def kill(self):
        self.edit()
        whom, rule = self.rng.choice(["snakemake", "job"]), self.rng.choice(RULES)
        self.checked(lambda: kill_during(self.study, rule, *targets_of(self.years), "--cores=1", whom=whom))

    def copy(self):
        self.study = self.study.copy(self.folder / str(len(list(self.folder.iterdir()))), copy_function=shutil.copy)
        if self.rng.random() < 0.5:
            shutil.rmtree(self.study.path / ".snakemake", ignore_errors=True)

    def touch(self):
        for path in sorted(self.study.path.rglob("*")):
            os.utime(path, (0, 1e9 + self.rng.randrange(10**6)))

    def gc(self):
        self.study.run("plmflow", "gc", "--delete", "--runs")

    def force(self):
        self.run("-R", self.rng.choice(["download", "decontaminate", "corpus", "validate"]))

    def run(self, *flags):
        self.checked(lambda: self.study.snakemake(*targets_of(self.years), "--cores=1", *flags))
        for target in targets_of(self.years):
            assert self.study.json(target) == self.fresh(self.years, self.choices).json(target)

    def checked(self, action):
        """No finished training may be started again, and no stored run may change."""
        with chdir(self.study.path):
            plan = current_plan()
            is_done = Freshness(plan).is_done
            logs = [self.study.path / job.log for job in plan.jobs.values() if job.trains and is_done(job)]
        manifests = list(self.study.path.glob("results/store/runs/*/run.json"))

        def state():
            return [log.exists() and log.read_text() for log in logs], [path.stat().st_ino for path in manifests]

        before = state()
        action()
        assert state() == before


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_every_success_gives_what_a_fresh_directory_would(seed, fresh, tmp_path):
    player = Player(seed, fresh, tmp_path)
    moves = ["edit", "edit", "add_release", "dry_run", "kill", "copy", "touch", "gc", "force", "run"]
    for move in [*player.rng.sample(moves, 4), "run"]:
        print(move)
        getattr(player, move)()
