"""The augmented training set, made once for every head, and stored as one Parquet row group for each batch."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import offsets_of, pack_strings
from plmflow.core.atomic import build_once
from plmflow.core.checksums import checked
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.messages import Progress
from plmflow.core.rng import key_of, permutation, random_words
from plmflow.corpus.protein_set import shard_name
from plmflow.leakage.config import HeadConfig
from plmflow.leakage.domains.augmentation import Chances, Example, augment, teachable, windows_of
from plmflow.leakage.domains.labels import Labels
from plmflow.leakage.domains.states import paint
from plmflow.leakage.domains.transitions import Transitions, count_steps

_MANIFEST = "examples.json"


@dataclass(frozen=True)
class Examples:
    folder: Path
    examples: int
    batches: list[int]
    """How many each file holds."""

    @classmethod
    def open(cls, folder: Path) -> "Examples":
        return cls(folder, **read_document(folder / _MANIFEST, "labels"))

    @classmethod
    def store(cls, root: Path, train: Labels, settings: HeadConfig, seed: int) -> "Examples":
        """The folder also gets the decoder's transitions, which are counted from the same labels."""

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
        """The columns `sequence`, `classes`, `has_start` and `has_end`, shortest first."""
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
            # One more residue, of no domain, parts it from the next protein.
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
