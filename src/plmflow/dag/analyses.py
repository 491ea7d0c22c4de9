"""The measurements that only figures need: samples of the ledger, their statistics, and their embeddings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.fingerprint import fingerprint
from plmflow.dag.nodes import Ingest, Job, Model, ReadValidationSet, Target

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan

ANALYSES = paths.RESULTS / "analyses"


class Statistics(Target):
    rule, module = "statistics", "figures.analysis"
    layer: Ingest


class Similarity(Target):
    rule, module = "similarity", "figures.analysis"
    proteins: ReadValidationSet


class Sample(Job):
    rule, module = "sample", "figures.analysis"
    layer: Ingest


class Embed(Job):
    rule, module = "embed", "figures.embed"
    model: Model
    sample: Sample


class Maps(Target):
    rule, module = "maps", "figures.maps"
    sample: Sample
    embeddings: dict[str, Embed]
    sets: tuple[str, ...]


def plan_statistics(plan: "Plan", year: str) -> Statistics:
    config = plan.study.config
    layer = plan.layers[year]
    path = ANALYSES / "statistics" / f"{year}.json"
    key = fingerprint(layer.key, config.ledger.identity, config.figures.sample, config.figures.seed, config.simulated)
    return plan.add(Statistics(year, key, [layer], f"write {path}", path, layer))


def plan_similarity(plan: "Plan") -> Similarity:
    config = plan.study.config
    proteins = plan.validation_set
    path = ANALYSES / "similarity.json"
    key = fingerprint(proteins.key, config.figures.pairs, config.figures.seed, config.simulated)
    return plan.add(Similarity("validation", key, [proteins], f"write {path}", path, proteins))


def plan_maps(plan: "Plan", name: str, models: Mapping[str, Model], sets: tuple[str, ...]) -> Maps:
    config = plan.study.config
    layer = plan.layers[plan.study.releases[-1].year]
    years = [release.year for release in plan.study.releases]
    key = fingerprint(layer.key, years, config.ledger.identity, config.figures.embedded, config.figures.seed)
    sample = plan.add(Sample(layer.label, key, layer.history, "sample each release and its changes", layer))
    embeddings = {
        label: plan.add(
            Embed(
                model.label,
                fingerprint(model.key, key, *config.figures.embedding_settings()),
                [model, sample],
                f"embed the sample with {label}",
                model,
                sample,
            )
        )
        for label, model in models.items()
    }
    key = fingerprint({label: job.key for label, job in embeddings.items()}, config.simulated)
    path = ANALYSES / "maps" / f"{name}.json"
    return plan.add(
        Maps(name, key, [sample, *dict.fromkeys(embeddings.values())], f"write {path}", path, sample, embeddings, sets)
    )
