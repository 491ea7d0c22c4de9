"""Reading and ingestion, against lxml, Biopython and bare decompression.

python perf/reading.py [--records 300000] [--threads 2]
"""

import argparse
import gzip
import shutil
import tempfile
from functools import partial
from pathlib import Path

from Bio import SeqIO
from isal import igzip
from lxml import etree

from plmflow.core.allocation import Allocation
from plmflow.ledger.ingest import build_layer
from plmflow.sources.reader import SourceReader

import synthetic
from measure import print_table, seconds

NAMESPACE = "{http://uniprot.org/uniref}"


def decompress(path: Path) -> None:
    with igzip.open(path) as file:
        while file.read(4 << 20):
            pass


def with_lxml(path: Path) -> int:
    """The peer gets the same fast decompressor, and takes only the identifier and the sequence."""
    residues = 0
    with igzip.open(path) as file:
        for _, entry in etree.iterparse(file, tag=f"{NAMESPACE}entry"):
            sequence = entry.findtext(f"{NAMESPACE}representativeMember/{NAMESPACE}sequence")
            residues += bool(entry.get("id")) * len("".join(sequence.split()))
            entry.clear()
            while entry.getprevious() is not None:
                del entry.getparent()[0]
    return residues


def with_biopython(path: Path) -> int:
    with gzip.open(path, "rt") as file:
        return sum(len(record.seq) for record in SeqIO.parse(file, "fasta"))


def with_plmflow(path: Path, threads: int) -> int:
    return sum(batch["sequence"].nbytes - 4 * len(batch) for batch in SourceReader([path], threads=threads))


def to_layer(archive: Path, threads: int) -> None:
    layer = archive.with_name("layer")
    build_layer(layer, None, lambda _: SourceReader([archive], threads=threads), Allocation(threads, 4000))
    shutil.rmtree(layer)


def main(records: int, threads: int, folder: Path) -> None:
    blocks = range(records // synthetic.BLOCK)
    xml, fasta, archive = folder / "uniref100.xml.gz", folder / "uniref100.fasta.gz", folder / "uniref.tar.gz"
    rows = []

    def compare(name: str, ours: partial, path: Path, peer: str, peer_seconds: float) -> None:
        alone, threaded = seconds(partial(ours, 1)), seconds(partial(ours, threads))
        bare = seconds(partial(decompress, path))
        rows.append([name, peer, peer_seconds, alone, threaded, peer_seconds / alone, peer_seconds / threaded, bare])

    for layout, wrap in (("old", True), ("new", False)):
        synthetic.write_xml(xml, blocks, wrap)
        synthetic.write_archive(archive, xml)
        assert with_lxml(xml) == with_plmflow(xml, threads)
        peer_seconds = seconds(partial(with_lxml, xml), repeats=2)
        compare(f"read {layout} XML", partial(with_plmflow, xml), xml, "lxml", peer_seconds)
        compare(f"{layout} archive to layer", partial(to_layer, archive), xml, "lxml", peer_seconds)
    synthetic.write_fasta(fasta, blocks)
    assert with_biopython(fasta) == with_plmflow(fasta, threads)
    compare("read FASTA", partial(with_plmflow, fasta), fasta, "SeqIO", seconds(partial(with_biopython, fasta)))
    many = f"{threads} threads"
    header = ["peer", "peer, s", "1 thread, s", f"{many}, s", "ratio, 1 thread", f"ratio, {many}", "decompression, s"]
    print_table([f"{records:,} simulated records", *header], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=300_000)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.records, arguments.threads, Path(scratch))
