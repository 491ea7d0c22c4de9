"""The rule `leakage_result`: a condition's numbers, their comparison, and the counts that describe the data."""

from itertools import combinations

import numpy as np

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import read_stored
from plmflow.core.bootstrap import compare, interval
from plmflow.core.documents import Document, write_document
from plmflow.core.rng import key_of
from plmflow.corpus.protein_set import ProteinSet
from plmflow.leakage.config import REFERENCE, LeakageStudy
from plmflow.leakage.domains.sensitivity import HEADLINE, REPLICATES, resample
from plmflow.leakage.jobs.data import files_of, labels_of
from plmflow.leakage.plan import HELD_OUT, Comparison, ConditionResult, Datasets, HomologCount, Mix, ScoreHead
from plmflow.pipeline.study import provenance
from plmflow.training.metrics import curves_of
from plmflow.training.plan import Stable
from plmflow.training.published import caveat_on
from plmflow.training.run import read_manifest


def write_result(
    job: ConditionResult | Comparison | Datasets | HomologCount, study: LeakageStudy, allocation: Allocation
) -> None:
    match job:
        case ConditionResult():
            result = _condition(job, study)
        case Comparison():
            result = _comparison(job, study)
        case Datasets():
            result = _datasets(job, study)
        case HomologCount():
            result = _homologs(job, study)
    write_document(job.output, "result", with_caveats(result, study))


def with_caveats(result: Document, study: LeakageStudy) -> Document:
    """Mark simulated data, and name the published weights behind a result's scores."""
    config, scored = study.config.leakage, {result.get("condition"), *(pair["b"] for pair in result.get("pairs", []))}
    published = [config.model.start_from] * bool(scored - {None, REFERENCE}) + [config.reference] * (
        REFERENCE in scored
    )
    return {"simulated": study.config.simulated, **caveat_on(*published), **result}


def pretraining_of(runs: list[Stable], corpus: Mix | None) -> tuple[Document, Document]:
    """Describe a condition's pretraining, for its result and for the settings in that. A published model has none."""
    result: Document = {
        "runs": [str(run.folder()) for run in runs],
        "curves": curves_of([run.folder() for run in runs]),
    }
    if not corpus:
        return result, {}
    result["corpus"] = {key: corpus.receipt()[key] for key in ("sequences", "leaked", "digest")}
    result["corpus"] |= corpus.condition.model_dump()
    result |= {"base": base.identity()} if (base := runs[0].initial) else {}
    return result, {"model": runs[0].phase.model.shape(), "training": runs[0].phase.task_settings()}


def _condition(job: ConditionResult, study: LeakageStudy) -> Document:
    head = read_manifest(job.score.head.folder())
    labels = labels_of(job.score.held_out["test"])
    inputs = {
        "train": ProteinSet.open(job.score.train.folder()).digest,
        **{name: ProteinSet.open(label.proteins.folder()).digest for name, label in job.score.held_out.items()},
        "pfam": labels.pfam.folder.name,
    }
    settings = {"head": head["settings"], "validation_seed": study.config.validation.seed, "precision": "fp32"}
    result = {"condition": job.label, "steps": job.score.head.step, **_outcome(job.score), "headline": HEADLINE}
    pretraining, its_settings = pretraining_of(job.runs, job.corpus)
    result, settings = result | pretraining, settings | its_settings
    if not job.corpus:
        inputs["reference"] = study.config.leakage.reference
    if job.checkpoints:
        result["checkpoints"] = [{"step": score.head.step, **_outcome(score)} for score in job.checkpoints]
    origin = provenance(study, inputs, settings, seed=head["settings"]["seed"], device=head["device"])
    origin["tools"] |= head["tools"] | labels.tools()
    return result | {"provenance": origin}


def _outcome(score: ScoreHead) -> Document:
    receipt, (overlap, identity) = score.receipt(), HEADLINE.split(".")
    found = receipt["found"]
    return {
        "checkpoint": score.head.receipt()["checkpoint"],
        "head": str(score.head.folder()),
        "perplexity": {name: measured["perplexity"] for name, measured in receipt["masked"].items()},
        "baseline": {name: measured["baseline"] for name, measured in receipt["masked"].items()},
        "sensitivity": {name: found[name]["rules"][overlap][identity] for name in HELD_OUT},
        **{key: {name: found[name][key] for name in HELD_OUT} for key in ("rules", "false_calls", "scored")},
        "matches": {name: str(score.matches_file(name)) for name in HELD_OUT},
    }


def _comparison(job: Comparison, study: LeakageStudy) -> Document:
    names, seed = list(job.scores), study.config.seeds[0]
    pairs, sensitivities = [], {name: Document() for name in names}
    for set_name in HELD_OUT:
        tables = [read_stored(job.scores[name].matches_file(set_name), columns=["domains", HEADLINE]) for name in names]
        domains = tables[0]["domains"].to_numpy()
        found = np.array([table[HEADLINE].to_numpy() for table in tables])
        values = found.sum(axis=1) / domains.sum()
        replicates = resample(domains, found, key_of("bootstrap", seed, set_name))
        for name, value, own in zip(names, values, replicates, strict=True):
            sensitivities[name][set_name] = {"value": float(value), "interval": interval(own)}
        for a, b in combinations(range(len(names)), 2):
            pair = {"a": names[a], "b": names[b], "set": set_name, "difference": float(values[b] - values[a])}
            pairs.append(pair | compare(replicates[a], replicates[b])._asdict())
    inputs = {name: score.folder().name for name, score in job.scores.items()}
    return {
        "headline": HEADLINE,
        "steps": study.config.leakage.training.steps,
        "sensitivity": sensitivities,
        "pairs": pairs,
        "provenance": provenance(study, inputs, {"replicates": REPLICATES}, seed=seed),
    }


def _datasets(job: Datasets, study: LeakageStudy) -> Document:
    labels = {name: labels_of(label) for name, label in job.labels.items()}
    counts = {name: each.family_counts() for name, each in labels.items()}
    pfam = labels["train"].pfam
    clans = np.array([family.clan or family.accession for family in pfam.families])
    is_in_train = {"family_in_train": counts["train"] > 0, "clan_in_train": np.isin(clans, clans[counts["train"] > 0])}
    sets: dict[str, Document] = {}
    for name, each in labels.items():
        domains = int(counts[name].sum())
        sets[name] = {
            "sequences": each.proteins.sequences,
            "residues": each.proteins.residues,
            "domains": domains,
            "families": int(np.count_nonzero(counts[name])),
            "hits": each.hit_count(),
        }
        if name in (*HELD_OUT, "test_full"):
            for key, is_known in is_in_train.items():
                sets[name][key] = int(counts[name][is_known].sum()) / domains if domains else None
    inputs = {name: each.proteins.digest for name, each in labels.items()} | {"pfam": pfam.folder.name}
    origin = provenance(study, inputs, job.report.choice.config.deciding())
    origin["tools"] |= labels["train"].tools()
    return {"sets": sets, "pfam_families": len(pfam.families), "split": str(job.report.output), "provenance": origin}


def _homologs(job: HomologCount, study: LeakageStudy) -> Document:
    assert job.search.proteins
    control, test = (ProteinSet.open(each.folder()) for each in (job.search.proteins, job.search.test))
    flags = np.concatenate([read_stored(file)["is_identical"].to_numpy() for file in files_of(job.search)])
    settings = job.search.choice.config.criterion()
    origin = provenance(study, {"ur50": control.digest, "test_full": test.digest}, settings)
    origin["tools"] |= job.search.receipt()["tools"]
    return {
        "sequences": control.sequences,
        "test_sequences": test.sequences,
        "homologs": len(flags),
        "identical": int(flags.sum()),
        "provenance": origin,
    }
