"""PSALM's augmented training set. It is made once for every head, and stored as one file.

Only shuffled residues teach "none", since real ones may hold unknown domains. Each batch is a Parquet row group.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from plmflow.core.arrow import Bytes, Indices, offsets_of, pack_strings
from plmflow.core.atomic import build_once
from plmflow.core.checksums import checked
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.messages import Progress
from plmflow.core.rng import key_of, permutation, random_fractions, random_words
from plmflow.corpus.protein_set import shard_name
from plmflow.leakage.config import HeadConfig
from plmflow.leakage.domains.labels import Labels
from plmflow.leakage.domains.transitions import IGNORED, NONE, Domain, Transitions, count_steps, paint

WINDOW = 4096
SHORTEST_DOMAIN = 6


class Example(NamedTuple):
    residues: Bytes
    classes: NDArray[np.int32]
    has_start: bool
    """Whether it gets the start token, as a protein's true beginning does."""
    has_end: bool


@dataclass(frozen=True)
class Chances:
    of_negative: float
    """The probability of a negative example, for each protein or window."""
    of_slice: NDArray[np.float64]
    """The probability of a slice, for a domain of each family."""

    @classmethod
    def to_reach(cls, shares: HeadConfig, windows: int, family_counts: Indices) -> "Chances":
        """Find the probabilities that give these shares. A commoner family's domains are sliced less often."""
        total = windows / (1 - shares.slices - shares.negatives)
        rarity = 1 - family_counts / family_counts.sum()
        sliceable = float(family_counts @ rarity)
        scale = min(1.0, shares.slices * total / sliceable) if sliceable else 0.0
        return cls(shares.negatives * total / windows, scale * rarity)


def teachable(domains: Sequence[Domain]) -> list[Domain]:
    return [domain for domain in domains if domain.length >= SHORTEST_DOMAIN]


def windows_of(length: int, domains: Sequence[Domain], window: int = WINDOW) -> list[slice]:
    """Cut a protein into windows that hold every domain whole, unless it is itself longer than a window."""
    groups: list[tuple[int, int]] = []
    for _, start, stop in sorted(domains, key=lambda domain: domain.start):
        if groups and stop - groups[-1][0] <= window:
            groups[-1] = groups[-1][0], max(groups[-1][1], stop)
        else:
            groups.append((start - 1, stop))
    firsts = {max(0, min(length - window, (first + last - window) // 2)) for first, last in groups}
    return [slice(first, min(length, first + window)) for first in sorted(firsts)]


def augment(sequence: str, domains: Sequence[Domain], key: int, chances: Chances) -> Iterator[Example]:
    """Return one protein's examples, as a pure function of its key."""
    residues = np.frombuffer(sequence.encode(), np.uint8)
    classes = paint(len(sequence), domains)
    for number, window in enumerate(windows_of(len(sequence), domains), start=1):
        choice_key, outside_key, negative_key = random_words(random_words(key, number), np.arange(3)).tolist()
        shuffles, spawns, keeps_start, keeps_end = random_fractions(choice_key, np.arange(4)).tolist()
        part = residues[window]
        own = classes[window]
        ends = (window.start == 0, window.stop == len(sequence))
        if shuffles < 0.5:
            yield Example(_shuffle_gaps(part, own == NONE, outside_key), own, *ends)
        else:
            yield Example(part, np.where(own == NONE, IGNORED, own), *ends)
        if spawns < chances.of_negative:
            shuffled = part[permutation(negative_key, len(part))]
            yield Example(shuffled, np.full_like(own, NONE), keeps_start < 0.5, keeps_end < 0.5)
    draws = random_fractions(random_words(key, 0), np.arange(len(domains)))
    for domain, draw in zip(domains, draws, strict=True):
        if draw < chances.of_slice[domain.family] and domain.length <= WINDOW:
            inside = [other for other in domains if domain.start <= other.start and other.stop <= domain.stop]
            span = slice(domain.start - 1, domain.stop)
            yield Example(residues[span], paint(domain.stop, inside)[span], True, True)


def _shuffle_gaps(residues: Bytes, is_outside: NDArray[np.bool_], key: int) -> Bytes:
    """Shuffle each stretch between domains on its own."""
    stretches = np.cumsum(np.append(False, is_outside[1:] != is_outside[:-1]))
    return residues[np.lexsort((random_fractions(key, np.arange(len(residues))) * is_outside, stretches))]


_MANIFEST = "examples.json"


@dataclass(frozen=True)
class Examples:
    folder: Path
    examples: int
    batches: list[int]
    """The number of batches in each file."""

    @classmethod
    def open(cls, folder: Path) -> "Examples":
        return cls(folder, **read_document(folder / _MANIFEST, "labels"))

    @classmethod
    def store(cls, root: Path, train: Labels, settings: HeadConfig, seed: int) -> "Examples":
        """Store the examples, and the decoder's transitions, which are counted from the same labels."""

        def fill(draft: Path) -> None:
            chances, transitions = _survey(train, settings)
            transitions.save(draft)
            total = 0
            batches = []
            progress = Progress("augmenting", train.proteins.shards)
            for index in range(train.proteins.shards):
                examples = _examples_of(train, index, chances, seed)
                batches.append(_write(draft / shard_name(index), examples, settings.batch_tokens) if examples else 0)
                total += len(examples)
                progress.update(index + 1)
            write_document(draft / _MANIFEST, "labels", {"examples": total, "batches": batches})

        folder = root / fingerprint(train.folder.name, settings.slices, settings.negatives, settings.batch_tokens, seed)
        build_once(folder, fill)
        return cls.open(folder)

    def __len__(self) -> int:
        return sum(self.batches)

    def batch(self, number: int) -> pa.Table:
        """Return a step's columns `sequence`, `classes`, `has_start` and `has_end`, the shortest example first."""
        firsts = offsets_of(np.array(self.batches))
        index = int(np.searchsorted(firsts, number, side="right")) - 1
        with pq.ParquetFile(checked(self.folder / shard_name(index)), page_checksum_verification=True) as file:
            return file.read_row_group(number - int(firsts[index]), use_threads=False).combine_chunks()


def _survey(train: Labels, settings: HeadConfig) -> tuple[Chances, Transitions]:
    windows = 0
    family_counts = np.zeros(len(train.pfam.families), np.int64)
    steps = Counter[tuple[int, int]]()
    for index in range(train.proteins.shards):
        painted = []
        for protein in train.in_shard(index):
            domains = teachable(protein.domains)
            windows += len(windows_of(len(protein.sequence), domains))
            np.add.at(family_counts, [domain.family for domain in domains], 1)
            # One more residue, which is in no domain, parts each protein from the next.
            painted.append(paint(len(protein.sequence) + 1, domains))
        steps.update(count_steps(np.concatenate(painted)) if painted else {})
    if not windows:
        raise InputError(
            "the split's train set",
            "Pfam finds no domain in it, so there is nothing to train a head on",
            "Check leakage.profiles, or use a larger split.",
        )
    return Chances.to_reach(settings, windows, family_counts), Transitions.estimate(steps, train.pfam.families)


def _examples_of(train: Labels, shard: int, chances: Chances, seed: int) -> list[Example]:
    key = key_of("examples", seed)
    examples = [
        example
        for protein in train.in_shard(shard)
        for example in augment(
            protein.sequence, teachable(protein.domains), int(random_words(key, np.uint64(protein.hi))[0]), chances
        )
    ]
    return [examples[index] for index in permutation(key_of(key, shard), len(examples))]


def _write(path: Path, examples: list[Example], batch_tokens: int) -> int:
    lengths = np.array([len(example.residues) for example in examples])
    residues, classes, has_start, has_end = zip(*examples, strict=True)
    offsets = offsets_of(lengths)
    table = pa.table(
        {
            "sequence": pack_strings(np.concatenate(residues), offsets),
            "classes": pa.ListArray.from_arrays(offsets.astype(np.int32), np.concatenate(classes)),
            "has_start": has_start,
            "has_end": has_end,
        }
    )
    tokens = offsets_of(lengths + has_start + has_end)
    count = max(1, round(tokens[-1] / batch_tokens))
    cuts = np.unique(np.searchsorted(tokens, np.arange(count + 1) * tokens[-1] // count)).tolist()
    with pq.ParquetWriter(path, table.schema, compression="zstd", write_page_checksum=True) as writer:
        for first, last in pairwise(cuts):
            writer.write_table(table.take(first + np.argsort(np.diff(tokens[first : last + 1]), kind="stable")))
    return len(cuts) - 1
