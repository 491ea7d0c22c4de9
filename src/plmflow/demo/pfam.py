"""A simulated Pfam, and collections of proteins made of its domains.

A family is a profile. A lineage draws each of its domains from a profile afresh, so two lineages of one family are
usually too distant for a pairwise search, while the profile finds both. Its members are close homologs.
"""

import gzip
import io
import random
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pyhmmer.easel import Alphabet, TextMSA, TextSequence
from pyhmmer.plan7 import Background, Builder

from plmflow.demo.history import FREQUENCIES, RESIDUES

FAMILIES, LINEAGES, MEMBERS = 16, 300, (1, 5)
# The stand-in for UniRef50 has these, beside one distant member of most of Pfamseq's lineages.
OTHER_LINEAGES = 500

_SEED_SIZE, _GATHERING_BITS = 60, 17.0
# The special cases are a clan of two close families, a family that nests in another, and a repeat.
_CLAN_MATES, _HOST, _INSERT, _REPEAT = (0, 1), 2, 3, 4
_CLANS = dict.fromkeys(_CLAN_MATES, "CL9001") | dict.fromkeys((_HOST, _INSERT), "CL9002")


@dataclass(frozen=True)
class _Family:
    consensus: str
    conservation: list[float]
    composition: list[float]


class _Simulator:
    def __init__(self) -> None:
        self.random = random.Random(0)
        self.families = [self._family(20 if number in (_INSERT, _REPEAT) else 32) for number in range(FAMILIES)]
        first, second = _CLAN_MATES
        model = self.families[first]
        self.families[second] = _Family(self.mutate(model.consensus, 0.3), model.conservation, model.composition)

    def domain(self, number: int) -> str:
        family = self.families[number]
        columns = zip(family.consensus, family.conservation, strict=True)
        return "".join(
            usual if self.random.random() < kept else self.random.choices(RESIDUES, family.composition)[0]
            for usual, kept in columns
        )

    def lineage(self) -> str:
        parts = ["M", self._linker()]
        for number in self.random.sample(range(FAMILIES), self.random.randint(1, 2)):
            domain = self.domain(number)
            if number == _HOST and self.random.random() < 0.5:
                domain = domain[:16] + self.domain(_INSERT) + domain[16:]
            parts += [domain, self.domain(number) if number == _REPEAT else "", self._linker()]
        return "".join(parts)

    def mutate(self, sequence: str, rate: float) -> str:
        return "".join(self._residues(1) if self.random.random() < rate else old for old in sequence)

    def _family(self, shortest: int) -> _Family:
        length = self.random.randint(shortest, shortest + 6)
        composition = [frequency * self.random.gammavariate(1, 1) for frequency in FREQUENCIES]
        conservation = [self.random.choice([0.1, 0.3, 0.6, 0.95]) for _ in range(length)]
        return _Family("".join(self.random.choices(RESIDUES, composition, k=length)), conservation, composition)

    def _linker(self) -> str:
        return self._residues(self.random.randint(4, 16))

    def _residues(self, length: int) -> str:
        return "".join(self.random.choices(RESIDUES, FREQUENCIES, k=length))


def write_leakage_data(folder: Path) -> None:
    """Write Pfam-A.hmm.gz, Pfam-A.hmm.dat.gz, pfamseq.gz and uniref50.fasta.gz."""
    simulator = _Simulator()
    chance = simulator.random
    ancestors = [simulator.lineage() for _ in range(LINEAGES)]
    pfamseq = [
        simulator.mutate(ancestor, chance.uniform(0.03, 0.2))
        for ancestor in ancestors
        for _ in range(chance.randint(*MEMBERS))
    ]
    uniref = [simulator.mutate(ancestor, 0.15) for ancestor in ancestors if chance.random() < 0.8]
    uniref += [simulator.lineage() for _ in range(OTHER_LINEAGES)]
    files = {
        "Pfam-A.hmm.gz": b"".join(_profile(simulator, number) for number in range(FAMILIES)),
        "Pfam-A.hmm.dat.gz": "".join(_annotation(simulator, number) for number in range(FAMILIES)).encode(),
        "pfamseq.gz": _fasta("SIMP{0:05d}.1 SIMP{0:05d}_9ZZZZ Simulated protein", pfamseq),
        "uniref50.fasta.gz": _fasta("UniRef50_SIMU{0:05d} Simulated protein n=1 TaxID=32630", uniref),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(gzip.compress(contents, mtime=0))


def _names(number: int) -> tuple[str, str]:
    return f"Simulated_{number + 1}", f"PF{99001 + number}.1"


def _profile(simulator: _Simulator, number: int) -> bytes:
    amino, (name, accession) = Alphabet.amino(), _names(number)
    seed = [TextSequence(name=str(row), sequence=simulator.domain(number)) for row in range(_SEED_SIZE)]
    alignment = TextMSA(name=name, accession=accession, description="SIMULATED by plmflow", sequences=seed)
    profile, _, _ = Builder(amino).build_msa(alignment.digitize(amino), Background(amino))
    profile.cutoffs.gathering = (_GATHERING_BITS, _GATHERING_BITS)
    profile.creation_time = profile.command_line = None
    text = io.BytesIO()
    profile.write(text)
    return text.getvalue()


def _annotation(simulator: _Simulator, number: int) -> str:
    name, accession = _names(number)
    fields = {
        "ID": name,
        "AC": accession,
        "DE": "SIMULATED by plmflow",
        "GA": f"{_GATHERING_BITS}; {_GATHERING_BITS};",
        "TP": "Repeat" if number == _REPEAT else "Domain",
        "ML": len(simulator.families[number].consensus),
        "NE": _names(_INSERT)[0] if number == _HOST else None,
        "CL": _CLANS.get(number),
    }
    return "# STOCKHOLM 1.0\n" + "".join(f"#=GF {tag}   {value}\n" for tag, value in fields.items() if value) + "//\n"


def _fasta(header: str, sequences: Iterable[str]) -> bytes:
    return "".join(f">{header.format(number)}\n{text}\n" for number, text in enumerate(sequences, start=1)).encode()
