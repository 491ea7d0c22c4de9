"""Calling the domains of proteins with a trained head, always in fp32, and scoring those calls on a held-out set."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from plmflow.core.arrow import Floats
from plmflow.core.documents import Document
from plmflow.core.iterables import gathered
from plmflow.core.messages import Progress
from plmflow.core.rng import key_of, permutation
from plmflow.leakage.domains.decoder import Call, candidate_families, decode
from plmflow.leakage.domains.head import StoredHead, embed
from plmflow.leakage.domains.labels import Labels, Protein
from plmflow.leakage.domains.sensitivity import IDENTITIES, OVERLAPS, count_found
from plmflow.leakage.domains.transitions import classes_of
from plmflow.models.kernels import Kernels
from plmflow.models.packing import to_device

_RESIDUES_AT_ONCE = 4096


@dataclass(frozen=True)
class Reading:
    calls: list[Call]
    features: Tensor


class Annotator:
    def __init__(self, head_folder: Path, device: torch.device) -> None:
        stored = StoredHead.load(head_folder)
        self.families = stored.families
        self.transitions = stored.transitions
        self._device = device
        self.encoder = stored.encoder.to(device)
        self._head = stored.head.to(device).requires_grad_(False)

    def read(self, sequences: Iterable[str]) -> Iterator[Reading]:
        """Yield what the head reads in each protein, in order."""
        for features in self.features(sequences):
            yield Reading(decode(*self.emissions(features), self.transitions), features)

    def features(self, sequences: Iterable[str]) -> Iterator[Tensor]:
        for batch in gathered(sequences, len, _RESIDUES_AT_ONCE):
            whole = np.ones(len(batch), bool)
            embeddings = embed(self.encoder, pa.array(batch), whole, whole, Kernels())
            yield from self._head.features(embeddings).split(list(map(len, batch)))

    def emissions(self, features: Tensor) -> tuple[Floats, np.typing.NDArray[np.int64]]:
        """Return the probabilities of no domain and of the candidate families' classes, and those families."""
        families = candidate_families(self._head.best_classes(features).cpu().numpy())
        logits = self._head.logits_of(features, to_device(classes_of(families), self._device))
        return logits.double().softmax(-1).cpu().numpy(), families

    def probabilities(self, reading: Reading, families: Sequence[int]) -> Floats:
        """Return the head's probabilities before decoding: a row for no domain, then one for each family."""
        classes = to_device(classes_of(np.array(families, np.int64)), self._device)
        each = self._head.probabilities_of(reading.features, classes).double().cpu().numpy().T
        return np.vstack([each[:1], each[1:].reshape(len(families), 3, each.shape[1]).sum(axis=1)])


def score_set(annotator: Annotator, labels: Labels, matches_file: Path) -> Document:
    """Write a row for each protein, with its count of true domains, how many each rule finds, and its calls."""
    proteins = list(labels)
    real = annotator.read(protein.sequence for protein in proteins)
    shuffled = annotator.read(map(_shuffled, proteins))
    rows = list[Document]()
    false_calls = 0
    progress = Progress("annotating", len(proteins))
    for protein, reading, decoy in zip(proteins, real, shuffled, strict=True):
        calls = [call.domain for call in reading.calls]
        rows.append(
            {
                "identifier": protein.identifier,
                "domains": len(protein.hits),
                **count_found(protein.domains, calls, annotator.families),
                "calls": [call.describe(annotator.families) for call in reading.calls],
            }
        )
        false_calls += len(decoy.calls)
        progress.update(len(rows))
    pq.write_table(pa.Table.from_pylist(rows), matches_file, compression="zstd")
    domains = sum(len(protein.hits) for protein in proteins)
    found = {
        overlap: {identity: sum(row[f"{overlap}.{identity}"] for row in rows) / domains for identity in IDENTITIES}
        for overlap in OVERLAPS
    }
    return {
        "rules": found,
        "scored": {"sequences": len(rows), "domains": domains, "calls": sum(len(row["calls"]) for row in rows)},
        "false_calls": {"calls": false_calls, "sequences": len(rows), "per_sequence": false_calls / len(rows)},
    }


def _shuffled(protein: Protein) -> str:
    """Shuffle a protein, in the same way for every model."""
    order = permutation(key_of("decoy", protein.hi), len(protein.sequence))
    return np.frombuffer(protein.sequence.encode(), np.uint8)[order].tobytes().decode()
