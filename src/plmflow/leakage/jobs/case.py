"""The rule `leakage_case`: one test protein as each of several models sees it."""

import re

import numpy as np
import torch

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import read_stored
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.leakage.config import LeakageStudy
from plmflow.leakage.domains.annotator import Annotator
from plmflow.leakage.domains.labels import Labels, Protein
from plmflow.leakage.domains.sensitivity import HEADLINE
from plmflow.leakage.jobs.data import labels_of
from plmflow.leakage.plan import Case, ScoreHead
from plmflow.pipeline.study import provenance
from plmflow.training.device import claim_device


def write_case(job: Case, study: LeakageStudy, allocation: Allocation) -> None:
    labels = labels_of(job.test_full)
    protein, rule = (_named(job, labels), "named in the config") if job.identifier else _chosen(job)
    families = labels.pfam.families
    followed = max(protein.domains, key=lambda domain: domain.length).family
    truth = [
        {
            "family": families[hit.family].accession,
            "name": families[hit.family].name,
            **{key: getattr(hit, key) for key in ("start", "stop", "profile_start", "profile_stop")},
            "profile_length": families[hit.family].length,
        }
        for hit in protein.hits
    ]
    device = claim_device(allocation)
    result = {
        "simulated": study.config.simulated,
        "identifier": protein.identifier,
        "length": len(protein.sequence),
        "sequence": protein.sequence,
        "rule": rule,
        "family": families[followed].accession,
        "truth": truth,
        "models": [{"name": name, **_view(score, protein, followed, device)} for name, score in job.scores.items()],
        "provenance": provenance(study, {name: score.head.folder().name for name, score in job.scores.items()}, {}),
    }
    write_document(job.output, "result", result)


def _view(score: ScoreHead, protein: Protein, family: int, device: torch.device) -> Document:
    annotator = Annotator(score.head.folder(), device)
    (reading,) = annotator.read([protein.sequence])
    none, own = annotator.probabilities(reading, [family]).round(4).tolist()
    calls = [call.describe(annotator.families) for call in reading.calls]
    return {"step": score.head.step, "calls": calls, "family_probability": own, "none_probability": none}


def _named(job: Case, labels: Labels) -> Protein:
    """Find a protein by its whole identifier, or by the accession within it."""
    proteins = list(labels)
    found = [protein for protein in proteins if protein.identifier == job.identifier] or [
        protein for protein in proteins if job.identifier in re.split(r"[|._]", protein.identifier)
    ]
    if len(found) != 1:
        raise InputError(
            f"{paths.CONFIG}, leakage.{job.output.stem}_case",
            f"{len(found) or 'no'} test proteins with a Pfam domain are named '{job.identifier}'",
            f"Give a whole identifier from the test set, such as {(found or proteins)[0].identifier}; "
            "or remove the key to have one chosen.",
        )
    return found[0]


def _chosen(job: Case) -> tuple[Protein, str]:
    first, last = job.contrast
    shares = {}
    for name, score in job.scores.items():
        matches = read_stored(score.matches_file("test"), columns=["domains", HEADLINE])
        domains = matches["domains"].to_numpy()
        shares[name] = matches[HEADLINE].to_numpy() / domains
    best = np.lexsort((domains, -sum(shares.values()), shares[first] - shares[last]))[0]
    rule = (
        f"the test protein whose share of domains found rises most from {first} to {last}; ties go to the larger "
        "share over all the models, then to fewer domains, then by digest. It is not a typical one"
    )
    return list(labels_of(job.scores[last].held_out["test"]))[best], rule
