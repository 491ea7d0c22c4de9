"""The leakage study on a real sample, and the speed of its labelling and decoding.

python perf/leakage.py sample DATA DIR        makes a working directory; run `snakemake leakage` there
python perf/leakage.py labelling DATA         against the stock hmmsearch
python perf/leakage.py decoding DATA HEAD     against the forward pass of the head's encoder
python perf/leakage.py memory                 one step of a head with all of Pfam's classes

DATA holds proteins/uniprot_20k.fasta.xz, pfam/Pfam-A.hmm.gz, pfam/Pfam-A.clans.tsv.gz and history/.
"""

import argparse
import gzip
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from plmflow.cli.init import run as run_init
from plmflow.cli.parser import build_parser
from plmflow.corpus.protein_set import ProteinSet
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.leakage.domains.labels import Labels, search
from plmflow.leakage.domains.pfam import Pfam
from plmflow.sources.reader import SourceReader

from measure import cpu_seconds, measured, print_table, read_proteins

PROTEINS, PROFILES, CLANS = "proteins/uniprot_20k.fasta.xz", "pfam/Pfam-A.hmm.gz", "pfam/Pfam-A.clans.tsv.gz"
LONGEST, CONTROL_SIZE = 300, 2000


def write(path: Path, records: Iterable[tuple[object, str]]) -> None:
    path.write_text("".join(f">{identifier}\n{sequence}\n" for identifier, sequence in records))


def sample(data: Path, folder: Path) -> None:
    """The short proteins that have a domain are split. The control is a sample of all the short ones."""
    history = ["--releases", str(data / "history/releases.tsv"), "--validation", str(data / "history/validation.fasta")]
    run_init(build_parser().parse_args(["init", str(folder), *history]))
    rows = (row for batch in SourceReader([data / PROTEINS]) for row in batch.to_pylist())
    short = [(row["identifier"], row["sequence"]) for row in rows if len(row["sequence"]) <= LONGEST]
    with tempfile.TemporaryDirectory() as scratch:
        pfam = Pfam.store(Path(scratch) / "pfam", [data / PROFILES], [data / CLANS])
        hits = search(pfam.profiles(), [sequence for _, sequence in short], threads=1)
    write(folder / "sample.fasta", (short[row] for row in sorted({hit.row for hit in hits})))
    write(folder / "control.fasta", random.Random(0).sample(short, CONTROL_SIZE))
    training = {"steps": 1500, "warmup_steps": 50, "cosine_steps": 1500, "batch_size": 32, "learning_rate": 5e-3}
    study = {
        "datasets": {"control": {"source": "control.fasta"}},
        "splits": {"sample": {"source": "sample.fasta", "valid": 80, "test": 120, "audit": 20}},
        "leakage": {
            "split": "sample",
            "profiles": str(data / PROFILES),
            "clans": str(data / CLANS),
            "control": "control",
            "control_steps": 1500,
            "reference": "facebook/esm2_t6_8M_UR50D",
            "model": {"layers": 2, "width": 64, "heads": 4, "intermediate_size": 128, "max_length": 64},
            "training": training | {"mask_fraction": 0.3, "snapshot_steps": 750, "validate_steps": 100},
            "head": {"epochs": 5, "batch_tokens": 1024},
        },
    }
    with (folder / "config/config.yaml").open("a") as config:
        config.write("\n" + yaml.safe_dump(study, sort_keys=False, default_flow_style=None))


def cpu_of(action: Callable[[], object]) -> float:
    started = cpu_seconds()
    action()
    return cpu_seconds() - started


def labelling(data: Path, count: int = 2000, rounds: int = 3) -> None:
    """Both read their profiles and proteins from disk and write their hits. Ours also resolves overlaps."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write(folder / "proteins.fasta", enumerate(dict.fromkeys(read_proteins(data / PROTEINS)[:count])))
        (folder / "profiles.hmm").write_bytes(gzip.decompress((data / PROFILES).read_bytes()))
        pfam = Pfam.store(folder / "pfam", [data / PROFILES], [data / CLANS])
        rows = distinct_sequences(SourceReader([folder / "proteins.fasta"]))
        proteins = ProteinSet.store(folder / "set", rows.to_batches())
        stock = ["hmmsearch", "--cut_ga", "--cpu=0", "--noali", "-oout", "--domtblout=table"]
        theirs, ours = [], []
        for number in range(rounds):
            theirs.append(cpu_of(lambda: subprocess.check_call([*stock, "profiles.hmm", "proteins.fasta"], cwd=folder)))
            labels = Labels(folder / str(number), proteins, pfam)
            ours.append(cpu_of(lambda: labels.write(threads=1)))  # noqa: B023 (it is called at once)
        stock_hits = sum(not line.startswith("#") for line in (folder / "table").read_text().splitlines())
        table = [["hmmsearch", min(theirs), stock_hits, 1.0]]
        table.append(["plmflow", min(ours), labels.hit_count(), min(ours) / min(theirs)])
    print_table(
        [f"{proteins.residues:,} residues, {len(pfam.families)} profiles", "CPU-seconds", "hits", "ratio"], table
    )


def decoding(data: Path, head: Path, count: int = 100) -> None:
    import torch

    from plmflow.leakage.domains.annotator import Annotator
    from plmflow.leakage.domains.decoder import decode
    from plmflow.leakage.domains.head import embed
    from plmflow.models.kernels import Kernels

    torch.set_num_threads(1)
    annotator, sequences = Annotator(head, torch.device("cpu")), read_proteins(data / PROTEINS)[:count]
    inputs = [annotator.emissions(features) for features in annotator.features(sequences)]
    whole = np.ones(1, bool)
    # The first call compiles.
    calls = sum(len(decode(*each, annotator.transitions)) for each in inputs)
    forward = cpu_of(
        lambda: [embed(annotator.encoder, pa.array([text]), whole, whole, Kernels()) for text in sequences]
    )
    decoder = cpu_of(lambda: [decode(*each, annotator.transitions) for each in inputs])
    families = [len(kept) for _, kept in inputs]
    row = [sum(map(len, sequences)), f"{np.mean(families):.0f}, {max(families)}", calls, forward, decoder]
    header = ["residues", "candidate families: mean, most", "calls", "forward, CPU-s", "decoding, CPU-s", "ratio"]
    print_table(header, [[*row, decoder / forward]])


def _head_step(width: int, residues: int, in_pieces: bool) -> None:
    import torch

    from plmflow.leakage.domains.head import Head

    torch.set_num_threads(1)
    head = Head(width, 72_229, 1e-5)
    head.residues_at_once = head.residues_at_once if in_pieces else residues
    head(torch.randn(residues, width), torch.randint(72_229, (residues,))).backward()


def memory(width: int = 32) -> None:
    """Of a narrow head, since the logits do not depend on the width."""
    cases = [(residues, in_pieces) for residues in (2048, 4096) for in_pieces in (False, True)]
    rows = [
        [count, "in pieces" if cut else "at once", measured(_head_step, width, count, cut)[1]] for count, cut in cases
    ]
    print_table(["residues", "logits", "peak GB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = {action.__name__: action for action in (sample, labelling, decoding, memory)}
    parser.add_argument("action", choices=actions)
    parser.add_argument("paths", type=lambda text: Path(text).resolve(), nargs="*")
    arguments = parser.parse_args()
    actions[arguments.action](*arguments.paths)
