"""Simulated releases of any size, with the bulk of UniRef's entries and the entropy of real proteins."""

import gzip
import io
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isal import igzip

BLOCK = 10_000
_RESIDUES = np.frombuffer(b"LAGVSERTIDPKQNFYMHWC", np.uint8)
_PERCENT = [9.7, 8.3, 7.1, 6.9, 6.6, 6.7, 5.5, 5.4, 5.9, 5.5, 4.7, 5.8, 3.9, 4.1, 3.9, 2.9, 2.4, 2.3, 1.1, 1.4]
_LETTER_OF = np.resize(np.repeat(_RESIDUES, np.round(np.array(_PERCENT) * 2.56).astype(int)), 256)
_NAMES = ["Uncharacterized protein", "ABC transporter ATP-binding protein", "MFS transporter", "Histidine kinase"]

Row = tuple[str, str, int]


def rows(blocks: range | list[int]) -> Iterator[list[Row]]:
    """Accession, sequence and taxon. A block's number decides its contents, so releases can share blocks."""
    for block in blocks:
        rng = np.random.default_rng(block)
        lengths = np.clip(rng.lognormal(np.log(300), 0.75, BLOCK), 11, 35_000).astype(int)
        letters = _LETTER_OF[np.frombuffer(rng.bytes(int(lengths.sum())), np.uint8)].tobytes().decode()
        ends, taxa = np.cumsum(lengths).tolist(), rng.integers(2, 200_000, BLOCK).tolist()
        names = rng.integers(0, 16**7, BLOCK).tolist()
        yield [
            (f"A0A{name:07X}", letters[end - length : end], taxon)
            for name, end, length, taxon in zip(names, ends, lengths.tolist(), taxa, strict=True)
        ]


def _wrapped(sequence: str) -> str:
    return "\n".join([sequence[start : start + 60] for start in range(0, len(sequence), 60)])


def write_fasta(path: Path, blocks: range | list[int], level: int = 2) -> None:
    with igzip.open(path, "wb", compresslevel=level) as file:
        for block in rows(blocks):
            file.write(
                "".join(
                    f">UniRef100_{name} {_NAMES[taxon % 4]} n={1 + taxon % 3} Tax=Organism sp. {taxon} TaxID={taxon} "
                    f"RepID={name}_9BACT\n{_wrapped(sequence)}\n"
                    for name, sequence, taxon in block
                ).encode()
            )


def _reference(name: str, length: int, taxon: int) -> str:
    return f"""<dbReference type="UniProtKB ID" id="{name}_9BACT">
<property type="UniProtKB accession" value="{name}"/>
<property type="UniParc ID" value="UPI000{name[3:]}"/>
<property type="UniRef90 ID" value="UniRef90_{name}"/>
<property type="UniRef50 ID" value="UniRef50_{name}"/>
<property type="protein name" value="{_NAMES[taxon % 4]}"/>
<property type="source organism" value="Organism sp. {taxon}"/>
<property type="NCBI taxonomy" value="{taxon}"/>
<property type="length" value="{length}"/>
</dbReference>
"""


def write_xml(path: Path, blocks: range, wrap: bool) -> None:
    """One entry in three has a second member. `wrap` gives the layout of before 2019_08."""
    with igzip.open(path, "wb") as file:
        file.write(b'<?xml version="1.0" encoding="ISO-8859-1" ?>\n<UniRef100 xmlns="http://uniprot.org/uniref">\n')
        for block in rows(blocks):
            entries = []
            for name, sequence, taxon in block:
                reference, members = _reference(name, len(sequence), taxon), 1 + (taxon % 3 == 0)
                text = f"\n{_wrapped(sequence)}\n  " if wrap else sequence
                entries.append(
                    f'<entry id="UniRef100_{name}" updated="2020-01-01">\n<name>Cluster: {_NAMES[taxon % 4]}</name>\n'
                    f'<property type="member count" value="{members}"/>\n'
                    f'<property type="common taxon" value="Organism sp. {taxon}"/>\n'
                    f'<property type="common taxon ID" value="{taxon}"/>\n<representativeMember>\n{reference}'
                    f'<sequence length="{len(sequence)}" checksum="{name[2:]}{taxon:08X}">{text}</sequence>\n'
                    f"</representativeMember>\n{f'<member>{reference}</member>' * (members - 1)}</entry>\n"
                )
            file.write("".join(entries).encode())
        file.write(b"</UniRef100>\n")


def write_archive(path: Path, xml: Path) -> None:
    inner = io.BytesIO()
    with tarfile.open(fileobj=inner, mode="w") as archive:
        archive.add(xml, "uniref100.xml.gz")
    # Like gzip itself, and unlike isal, zlib stores what is already compressed as it is.
    with gzip.open(path, "wb", compresslevel=1) as file, tarfile.open(fileobj=file, mode="w|") as archive:
        member = tarfile.TarInfo("uniref100.tar")
        member.size = inner.tell()
        inner.seek(0)
        archive.addfile(member, inner)
