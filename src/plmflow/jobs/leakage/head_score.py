"""The rule `head_score`: a model's perplexities, and what its head finds in the held-out sets."""

from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.protein_set import ProteinSet
from plmflow.dag.leakage_nodes import ScoreHead
from plmflow.dag.study import Study
from plmflow.domains.labels import Labels
from plmflow.jobs.leakage.data import labels_of

# Raise this when a change to the decoder or the rules changes a score.
_VERSION = 1
_TRAIN_SAMPLE = 20_000
_SCORES = "scores.json"


def run(job: ScoreHead, study: Study, allocation: Allocation) -> None:
    train = ProteinSet.open(job.train.folder())
    seed = study.config.validation.seed
    held_out = {name: labels_of(label) for name, label in job.held_out.items()}
    for name, labels in held_out.items():
        _require_domains(name, labels)

    def fill(draft: Path) -> None:
        # Not at the top: a rerun with nothing to do should not wait for torch.
        from plmflow.domains.annotator import Annotator
        from plmflow.domains.scoring import score_set
        from plmflow.evaluation.validation import validate
        from plmflow.training.device import claim_device

        device = claim_device(allocation)
        annotator = Annotator(job.head.folder(), device)
        sets = {"train": train.first(_TRAIN_SAMPLE)}
        sets |= {name: labels.proteins.first(labels.proteins.sequences) for name, labels in held_out.items()}
        masked = {name: validate(annotator.encoder, proteins, seed, device) for name, proteins in sets.items()}
        found = {name: score_set(annotator, labels, draft / f"{name}.parquet") for name, labels in held_out.items()}
        write_document(draft / _SCORES, "result", {"masked": masked, "found": found})

    names = [labels.folder.name for labels in held_out.values()]
    folder = paths.DOMAINS / "scores" / fingerprint(_VERSION, job.head.folder().name, train.digest, names, seed)
    build_once(folder, fill)
    job.write_receipt(folder=folder, **read_document(folder / _SCORES, "result"))


def _require_domains(name: str, labels: Labels) -> None:
    if not labels.family_counts().any():
        raise InputError(
            f"the split's {name} set",
            "Pfam finds no domain in it, so it has no sensitivity",
            "Check leakage.profiles, or hold out more proteins.",
        )
