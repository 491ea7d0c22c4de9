import io
import random
import tarfile
from pathlib import Path

import pytest

from plmflow.sources.reader import SourceReader

CHECKOUT = Path(__file__).resolve().parents[2]
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"


def shared(name):
    """Real public data, kept beside the checkout because it is not ours to ship."""
    path = CHECKOUT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the real data is not in ../shared/data (see CONTRIBUTING.md)")
    return path


def protein(seed, length=120):
    return "".join(random.Random(seed).choices(RESIDUES, k=length))


def mutate(sequence, count, seed=0):
    rng, letters = random.Random(seed), list(sequence)
    for site in rng.sample(range(len(letters)), count):
        letters[site] = rng.choice(RESIDUES.replace(letters[site], ""))
    return "".join(letters)


def fasta(records):
    return "".join(f">{identifier}\n{sequence}\n" for identifier, sequence in records)


def uniref_xml(records, release="2020_01", namespace="http://uniprot.org/uniref"):
    entries = "".join(
        f'<entry id="{identifier}" updated="2020-01-01">\n<property type="member count" value="2"/>\n'
        f'<property type="common taxon ID" value="9606"/>\n'
        f'<representativeMember>\n<sequence length="1">{sequence}</sequence>\n</representativeMember>\n</entry>\n'
        for identifier, sequence in records
    )
    return (
        f'<?xml version="1.0" encoding="ISO-8859-1" ?>\n<UniRef100 xmlns="{namespace}" version="{release}">\n'
        f"{entries}</UniRef100>\n"
    )


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return buffer.getvalue()


def read_rows(*paths, **options):
    return [tuple(row.values()) for batch in SourceReader(paths, **options) for row in batch.to_pylist()]


def read_pairs(*paths, **options):
    return [row[:2] for row in read_rows(*paths, **options)]


def extract(archive, folder):
    # Debian 12's Python has no filters.
    archive.extraction_filter = getattr(tarfile, "data_filter", None)
    archive.extractall(folder)
