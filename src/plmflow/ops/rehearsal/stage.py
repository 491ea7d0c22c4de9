"""The folder in which a rehearsal takes place, and the stand-in proteins in it."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from plmflow.core import paths
from plmflow.core.arrow import RECORDS
from plmflow.core.digest import in_digest_order
from plmflow.core.documents import Document, read_document
from plmflow.corpus.manifest import write_corpus
from plmflow.corpus.validation_set import ValidationSet
from plmflow.training.metrics import Row, read_metrics
from plmflow.training.run import METRICS

# This variable tells the rehearsal's Snakefile and its jobs which stage is theirs.
VARIABLE = "PLMFLOW_REHEARSAL"
# A rehearsal's rules have these names so that the profile's settings for the real ones apply.
TRAINING_RULE, SEARCH_RULE = "stable", "decontaminate"
# This file, in the run's folder, names the device and the kernels.
COMPUTING = "computing.json"

_TRAINING_PROTEINS, _VALIDATION_PROTEINS = 20_000, 64


@dataclass(frozen=True)
class Stage:
    name: str

    @classmethod
    def of_this_job(cls) -> "Stage":
        return cls(os.environ[VARIABLE])

    @property
    def folder(self) -> Path:
        """It lies beside the real runs, so that a save meets the same disk. `gc` takes a leftover one for a draft."""
        return paths.RUNS / f".{self.name}.partial"

    @property
    def logs(self) -> Path:
        return paths.LOGS / "rehearsal" / self.name

    @property
    def snakemake_log(self) -> Path:
        return self.logs / "snakemake.log"

    @property
    def settings_file(self) -> Path:
        return self.folder / "settings.json"

    @property
    def corpus(self) -> Path:
        return self.folder / "corpus"

    @property
    def validation_set(self) -> Path:
        return next((self.folder / "validation").glob("[!.]*"))

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    def output(self, rule: str) -> Path:
        return self.folder / rule / f"{self.name}.json"

    def log(self, rule: str) -> Path:
        return self.logs / f"{rule}.log"

    def start_file(self, number: int) -> Path:
        """The file that the training job writes each time that it starts."""
        return self.folder / f"start-{number}.json"

    def starts(self) -> list[Document]:
        count = len(list(self.folder.glob("start-*.json")))
        return [read_document(self.start_file(number), "rehearsal") for number in range(count)]

    def metrics(self) -> list[Row]:
        return [row for file in self.runs.glob(f"*/{METRICS}") for row in read_metrics(file.parent)]

    def write_stand_ins(self) -> None:
        rows = in_digest_order(stand_in_proteins(_TRAINING_PROTEINS, seed=0))
        write_corpus(self.corpus, rows.append_column("weight", [np.ones(len(rows), np.int64)]).to_batches())
        proteins, unknown = stand_in_proteins(_VALIDATION_PROTEINS, seed=1), pa.nulls(_VALIDATION_PROTEINS, pa.int32())
        records = pa.table([proteins, proteins, unknown, unknown], schema=RECORDS)
        ValidationSet.store(records.to_batches(), self.folder / "validation")


def stand_in_proteins(count: int, seed: int) -> pa.Array:
    """Make proteins of random residues, whose lengths are log-normal with a median of 300, like UniProt's."""
    generator, residues = np.random.default_rng(seed), np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)
    lengths = generator.lognormal(np.log(300), 0.75, count).astype(int).clip(30)
    return pa.array([generator.choice(residues, length).tobytes().decode() for length in lengths])
