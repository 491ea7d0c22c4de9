"""What choosing the data costs, on simulated releases. The peers are the plain corpus, and gzipped FASTA.

python perf/data.py [--records 2000000 20000000]
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.corpus.clusters import Clusters
from plmflow.corpus.config import DataConfig, DecontaminationConfig
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.filters import Filters, store_taxa
from plmflow.corpus.manifest import Corpus, write_corpus
from plmflow.corpus.masking import crop_and_mask
from plmflow.corpus.selection import Selection
from plmflow.corpus.stream import MixedStream
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import connect
from plmflow.ledger.layer import with_ancestors
from plmflow.ledger.sets import RecordSet
from plmflow.models.architectures import AMPLIFY
from plmflow.sources.taxonomy import Taxonomy

import synthetic
from ledger import ALLOCATION, STREAMED, corpus, ingest
from measure import measured, print_table

# These drop about a twentieth of the records, so that the two corpora are of about one size.
DATA = DataConfig(min_length=50, max_length=5000, max_ambiguous=0.1, taxa=("1",), exclude_taxa=("2",))
TAXA = 200_000


def write_parquet(path: Path, blocks: range) -> None:
    """Write the records of `synthetic.write_fasta`, in clusters of very different sizes."""
    with pq.ParquetWriter(path, _table([("", "", 0)], 0).schema) as file:
        for number, block in zip(blocks, synthetic.rows(blocks), strict=True):
            file.write_table(_table(block, number))


def _table(block: list[synthetic.Row], number: int) -> pa.Table:
    names, sequences, taxa = zip(*block, strict=True)
    # Half of the records are in clusters of one or two, and the others in large ones that span all blocks.
    clusters = [
        f"UniRef50_{number}_{taxon % 5000}" if taxon % 2 else f"UniRef50_{TAXA // (taxon + 1)}" for taxon in taxa
    ]
    return pa.table(
        {"id": [f"UniRef100_{name}" for name in names], "sequence": sequences, "taxon": taxa, "uniref50": clusters}
    )


def write_taxonomy(folder: Path) -> Path:
    folder.mkdir()
    rows = (f"{taxon}\t|\t{1 if taxon < 25 else 2 + taxon % 23}\t|\tno rank\t|\n" for taxon in range(1, TAXA))
    (folder / "nodes.dmp").write_text("".join(rows))
    (folder / "names.dmp").write_text("")
    return store_taxa(Taxonomy(folder), DATA.taxa, DATA.exclude_taxa)


def chosen_corpus(layer: Path, taxa: Path, folder: Path) -> None:
    with connect(ALLOCATION) as connection:
        records = RecordSet("release", with_ancestors(layer), LedgerConfig())
        contaminated = list_contaminated(connection, [], DecontaminationConfig())
        selection = Selection(connection, records, contaminated, Filters(DATA, taxa), Clusters("uniref50"))
        counts = selection.choose()
        write_corpus(folder, selection.weighted_sequences(), counts)


def stream(own: Path, other: Path) -> None:
    source = MixedStream(Corpus.open(own), [(Corpus.open(other), 0.2)], 0, 0)
    for first in range(10**9, 10**9 + STREAMED, 4096):
        crop_and_mask(*source.draw(first, 4096), AMPLIFY, 512, 0.15)


def main(sizes: list[int]) -> None:
    rows = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(ALLOCATION.threads) as pool:
            os.chdir(scratch)
            step = size // synthetic.BLOCK // 10
            tenths = [range(index * step, (index + 1) * step) for index in range(10)]
            fasta, parquet = ([Path(f"{index}.{kind}") for index in range(10)] for kind in ("fasta.gz", "parquet"))
            list(pool.map(synthetic.write_fasta, fasta, tenths))
            list(pool.map(write_parquet, parquet, tenths))
            layer, plain, chosen = Path("layer").absolute(), Path("plain"), Path("chosen")
            stages = {
                "ingest gzipped FASTA": (size, ingest, fasta, Path("of-fasta").absolute(), None),
                "ingest Parquet, with its clusters": (size, ingest, parquet, layer, None),
                "plain corpus": (size, corpus, layer, plain),
                "filtered and balanced corpus": (size, chosen_corpus, layer, write_taxonomy(Path("taxdump")), chosen),
                "mix, crop and mask": (STREAMED, stream, chosen, plain),
            }
            for name, (count, *call) in stages.items():
                seconds, peak = measured(*call)
                rows.append([f"{size:,}", name, seconds, f"{count / seconds:,.0f}", peak])
            os.chdir("/")
    print_table(["records", "stage", "seconds", "records a second", "peak GB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[2_000_000, 20_000_000])
    main(parser.parse_args().records)
