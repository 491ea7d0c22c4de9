"""What the jobs do that put a probe in the place of domain annotation."""

from itertools import combinations

import pyarrow as pa

from plmflow.benchmarks.evaluation import Evaluation, held_out_proteins
from plmflow.benchmarks.probes.metrics import BASELINES, REPLICATES, Outcomes, difference, estimate
from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import RECORDS
from plmflow.core.documents import Document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.protein_set import ProteinSet
from plmflow.leakage.config import LeakageStudy
from plmflow.leakage.jobs.result import pretraining_of, with_caveats
from plmflow.leakage.plan import HoldOutProbe, Perplexities, ProbeComparison, ProbeResult
from plmflow.ledger.ingest import build_layer
from plmflow.pipeline.study import provenance

_MOST_PROTEINS = 20_000


def hold_out(job: HoldOutProbe, study: LeakageStudy, allocation: Allocation) -> None:
    rows = [protein._asdict() for protein in held_out_proteins(job.data.folder())]
    folder = paths.COLLECTIONS / fingerprint("probe", [row["identifier"] for row in rows])
    layer = build_layer(folder, None, lambda _: iter([pa.RecordBatch.from_pylist(rows, RECORDS)]), allocation)
    job.write_receipt(folder=layer.folder)


def measure(job: Perplexities, study: LeakageStudy, allocation: Allocation) -> None:
    # The other jobs here need not wait for torch.
    from plmflow.benchmarks.inference import device_of, load_for_inference
    from plmflow.training.validation import validate

    model, seed = load_for_inference(job.model.checkpoint(), allocation), study.config.validation.seed
    sets = {name: ProteinSet.open(of.folder()).first(_MOST_PROTEINS) for name, of in job.sets.items()}
    job.write_receipt(masked={name: validate(model, of, seed, device_of(model)) for name, of in sets.items()})


def write_result(job: ProbeResult | ProbeComparison, study: LeakageStudy, allocation: Allocation) -> None:
    result = _condition(job, study) if isinstance(job, ProbeResult) else _comparison(job, study)
    write_document(job.output, "result", with_caveats(result, study))


def _condition(job: ProbeResult, study: LeakageStudy) -> Document:
    masked, block = job.perplexities.receipt()["masked"], Evaluation(job.evaluation.folder()).block()
    inputs = {name: ProteinSet.open(of.folder()).digest for name, of in job.perplexities.sets.items()}
    pretraining, settings = pretraining_of(job.runs, job.corpus)
    settings |= {"validation_seed": study.config.validation.seed}
    return {
        "condition": job.label,
        "steps": job.runs[-1].phase.steps.stop if job.runs else None,
        "checkpoint": str(job.evaluation.model.checkpoint()),
        **{key: {name: of[key] for name, of in masked.items()} for key in ("perplexity", "baseline")},
        "probes": {study.config.leakage.probe: block},
        **pretraining,
        "provenance": provenance(study, inputs | {"probe": block["data"]}, settings, seed=study.config.seeds[0]),
    }


def _comparison(job: ProbeComparison, study: LeakageStudy) -> Document:
    names, folders = list(job.evaluations), [evaluation.folder() for evaluation in job.evaluations.values()]
    block = Evaluation(folders[0]).block()
    outcomes = [Outcomes.stored(folder, block["metric"]) for folder in folders]
    values, replicates = outcomes[0].bootstrap([of.rows["model"].to_numpy() for of in outcomes])
    inputs = {name: folder.name for name, folder in zip(names, folders, strict=True)}
    return {
        "probe": study.config.leakage.probe,
        "headline": block["metric"],
        "steps": study.config.leakage.training.steps,
        "scores": {name: estimate(*own) for name, *own in zip(names, values, replicates, strict=True)},
        "baselines": {
            name: {key: block["baselines"][name][key] for key in ("score", "interval")} for name in BASELINES
        },
        "pairs": [
            {"a": names[a], "b": names[b], "set": "test", **difference(values[b] - values[a], *replicates[[a, b]])}
            for a, b in combinations(range(len(names)), 2)
        ],
        "provenance": provenance(study, inputs, {"replicates": REPLICATES}, seed=study.config.seeds[0]),
    }
