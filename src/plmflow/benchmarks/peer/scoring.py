"""A model's block `peer`."""

from dataclasses import asdict
from functools import cache, partial
from statistics import fmean, pstdev

from plmflow.benchmarks.data import BenchmarkData, digest_of
from plmflow.benchmarks.inference import max_residues
from plmflow.benchmarks.journal import Journal
from plmflow.benchmarks.peer import PeerConfig
from plmflow.benchmarks.peer.metrics import count_residues, score_of
from plmflow.benchmarks.peer.probe import FrozenSplit, Probe, Split
from plmflow.benchmarks.peer.tasks import TASKS, Task, probe_settings_of
from plmflow.core.documents import Document
from plmflow.models.encoder import Encoder


def score(model: Encoder, data: BenchmarkData, config: PeerConfig, journal: Journal) -> Document:
    tasks = {name: _score_task(model, TASKS[name], data, config, journal) for name in data.parts}
    return {"regime": config.regime, "truncation": max(task["truncation"] for task in tasks.values()), "tasks": tasks}


def _score_task(model: Encoder, task: Task, data: BenchmarkData, config: PeerConfig, journal: Journal) -> Document:
    tables = data.tables(task.name)
    settings = probe_settings_of(task, config, max_residues(model))
    test_proteins = tables["test"]["proteins"].to_pylist()
    is_frozen = config.regime == "frozen"

    @cache
    def splits() -> dict[str, Split]:
        return {
            name: FrozenSplit(task, settings, table, model, f"embedding {task.name}, {name}")
            if is_frozen
            else Split(task, settings, table)
            for name, table in tables.items()
        }

    def train_and_test(seed: int) -> Document:
        probe = Probe(model, task, settings, not is_frozen, seed)
        epoch = probe.fit(splits())
        outcomes = probe.predict(splits()["test"])
        digests = [list(map(digest_of, proteins)) for proteins in test_proteins]
        journal.keep(f"{task.name}.{seed}", outcomes.append_column("digests", [digests]))
        run = {"seed": seed, "score": score_of(task, outcomes), "best_epoch": epoch}
        if task.is_per_residue:
            right, labelled = count_residues(outcomes)
            run["pooled_accuracy"] = float(right.sum() / labelled.sum()) if labelled.any() else None
        return run

    runs = [journal.once(f"{task.name}.{seed}", partial(train_and_test, seed)) for seed in dict.fromkeys(config.seeds)]
    scores = [run["score"] for run in runs]
    return {
        "score": None if None in scores else fmean(scores),
        "deviation": None if None in scores else pstdev(scores),
        "metric": task.metric,
        "higher_is_better": task.higher_is_better,
        "examples": {name: len(table) for name, table in tables.items()},
        "truncated": sum(max(map(len, proteins)) > settings.truncation for proteins in test_proteins),
        **asdict(settings),
        "runs": runs,
    }
