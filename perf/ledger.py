"""How the ledger's time, memory and disk grow, on simulated releases.

python perf/ledger.py scale [--records 2000000 20000000]    two releases of each size, and a corpus
python perf/ledger.py disk [--divisor 500]                  ten releases growing as in CoPeP's Table 4
"""

import argparse
import gzip
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.corpus.manifest import Corpus, write_corpus
from plmflow.corpus.masking import crop_and_mask
from plmflow.corpus.stream import CorpusStream
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import connect
from plmflow.ledger.ingest import build_layer
from plmflow.ledger.layer import with_ancestors
from plmflow.ledger.sets import RecordSet, summarise
from plmflow.models.architectures import AMPLIFY
from plmflow.sources.reader import SourceReader
from plmflow.sources.releases import read_releases

import synthetic
from measure import folder_bytes, measured, print_table

ALLOCATION = Allocation(threads=2, memory_mb=4000)
# Of each release, as in the paper's Figure 2 at its worst.
REMOVED = 0.1
STREAMED = 100 * 4096


def ingest(sources: list[Path], layer: Path, parent: Path | None) -> None:
    build_layer(
        layer, parent, lambda _: SourceReader(sources, threads=ALLOCATION.threads, with_clusters=True), ALLOCATION
    )


def summary(layer: Path) -> None:
    with connect(ALLOCATION) as connection:
        summarise(connection, with_ancestors(layer), LedgerConfig())


def corpus(layer: Path, folder: Path) -> None:
    with connect(ALLOCATION) as connection:
        records = RecordSet("release", with_ancestors(layer), LedgerConfig())
        write_corpus(folder, records.weighted_sequences(connection))


def stream(folder: Path) -> None:
    source = CorpusStream(Corpus.open(folder), seed=0)
    for first in range(10**9, 10**9 + STREAMED, 4096):
        crop_and_mask(*source.draw(first, 4096), AMPLIFY, 512, 0.15)


def scale(sizes: list[int]) -> None:
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(ALLOCATION.threads) as pool:
            folder, step = Path(scratch), size // synthetic.BLOCK // 10
            # Eleven tenths: the second release loses the first and gains the last.
            tenths = [folder / f"{index}.fasta.gz" for index in range(11)]
            list(pool.map(synthetic.write_fasta, tenths, [range(i * step, (i + 1) * step) for i in range(11)]))
            stages = {
                "ingest the first release": (size, ingest, tenths[:10], folder / "first", None),
                "ingest the second": (size, ingest, tenths[1:], folder / "second", folder / "first"),
                "summary": (size, summary, folder / "second"),
                "corpus": (size, corpus, folder / "second", folder / "corpus"),
                "stream, crop and mask": (STREAMED, stream, folder / "corpus"),
            }
            for name, (count, *call) in stages.items():
                seconds, peak = measured(*call)
                rows.append([f"{size:,}", name, seconds, f"{count / seconds:,.0f}", peak])
            print(f"{size:,} records: a corpus takes {folder_bytes(folder / 'corpus') / size:.0f} bytes a sequence")
    print_table(["records", "stage", "seconds", "records a second", "peak GB"], rows)


def disk(divisor: int) -> None:
    blocks: list[int] = []
    rows, made, parent = [], 0, None
    with tempfile.TemporaryDirectory() as scratch:
        fasta = Path(scratch) / "release.fasta.gz"
        for release in read_releases(paths.BUNDLE / "config/releases.tsv"):
            blocks = blocks[round(REMOVED * len(blocks)) :]
            wanted = round(release.records / divisor / synthetic.BLOCK) - len(blocks)
            blocks, made = [*blocks, *range(made, made + wanted)], made + wanted
            synthetic.write_fasta(fasta, blocks)
            layer = Path(scratch) / release.year
            ingest([fasta], layer, parent)
            parent = layer
            # At gzip's own default level, which is too slow to run on all of it.
            with gzip.open(fasta) as file:
                sample = file.read(20_000_000)
            gzipped = len(gzip.compress(sample, 6)) / sample.count(b">") * len(blocks) * synthetic.BLOCK
            rows.append([release.year, len(blocks) * synthetic.BLOCK, gzipped / 1e6, folder_bytes(layer) / 1e6])
    totals = [sum(row[column] for row in rows) for column in (1, 2, 3)]
    print_table(["year", "records", "gzipped FASTA, MB", "layer, MB"], [*rows, ["all", *map(round, totals)]])
    print(
        f"\nThe ledger takes {totals[2] / totals[1]:.0%} of the FASTA, and holds {made * synthetic.BLOCK:,} sequences"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scale", "disk"])
    parser.add_argument("--records", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--divisor", type=int, default=500)
    arguments = parser.parse_args()
    scale(arguments.records) if arguments.part == "scale" else disk(arguments.divisor)
