"""Simulated protein families, and releases that gain, lose, rename, restore and repeat their members.

Nothing here knows of any method: which records leave or return is pure chance, not a sign of quality.
"""

import random
from dataclasses import dataclass, replace
from itertools import count

RESIDUES = "LAGVSERTIDPKQNFYMHWC"
# This is roughly Swiss-Prot's composition, in percent.
FREQUENCIES = (
    9.7, 8.3, 7.1, 6.9, 6.6, 6.7, 5.5, 5.4, 5.9, 5.5, 4.7, 5.8, 3.9, 4.1, 3.9, 2.9, 2.4, 2.3, 1.1, 1.4,
)  # fmt: skip

FAMILIES = 16
FIRST_RELEASE_SIZE = 1200
VALIDATION_SIZE = 200
# These are each year's changes, as shares of the release before.
GROWTH, REMOVED, RENAMED, REPEATED = 0.3, 0.06, 0.02, 0.005
# This is a share of all that was ever removed.
RESTORED = 0.2


@dataclass(frozen=True)
class Protein:
    accession: str
    sequence: str
    family: int


class Simulator:
    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._serials = count(1)
        self._ancestors = [self._residues(self._random.randint(50, 110)) for _ in range(FAMILIES)]
        # Each column has its own chance of differing from the ancestor. Most are conserved, and some are free.
        self._rates = [[self._random.betavariate(0.5, 1.5) for _ in ancestor] for ancestor in self._ancestors]
        self.validation = [self._new_member() for _ in range(VALIDATION_SIZE)]

    def releases(self, years: int) -> list[list[Protein]]:
        present = self._discover(FIRST_RELEASE_SIZE)
        removed: list[Protein] = []
        releases = []
        for _ in range(years):
            releases.append(present + self._random.sample(present, round(REPEATED * len(present))))
            size = len(present)
            restored = self._take(removed, round(RESTORED * len(removed)))
            removed += self._take(present, round(REMOVED * size))
            renamed = [self._renamed(protein) for protein in self._take(present, round(RENAMED * size))]
            present += restored + renamed + self._discover(round(GROWTH * size))
        return releases

    def before(self, release: list[Protein]) -> list[Protein]:
        """Simulate the year before a release, which has most of its records and some that it had lost."""
        kept = self._random.sample(release, round(len(release) / (1 + GROWTH)))
        return kept + self._discover(round(REMOVED * len(kept)))

    def _discover(self, size: int) -> list[Protein]:
        """Add new members, and leaks for decontamination to find: a copy, a near copy and a fragment."""
        copy, near, fragment = map(self._renamed, self._random.sample(self.validation, 3))
        leaks = [
            copy,
            replace(near, sequence=near.sequence[:20] + self._residues(2) + near.sequence[22:]),
            replace(fragment, sequence=fragment.sequence[5:45]),
        ]
        return [self._new_member() for _ in range(size - len(leaks))] + leaks

    def _new_member(self) -> Protein:
        family = self._random.randrange(FAMILIES)
        columns = zip(self._ancestors[family], self._rates[family], strict=True)
        residues = [self._residues(1) if self._random.random() < rate else old for old, rate in columns]
        site = self._random.randrange(len(residues))
        residues[site : site + self._random.randint(0, 2)] = self._residues(self._random.randint(0, 2))
        return self._renamed(Protein("", "M" + "".join(residues), family))

    def _renamed(self, protein: Protein) -> Protein:
        return replace(protein, accession=f"SIM{next(self._serials):07d}")

    def _residues(self, length: int) -> str:
        return "".join(self._random.choices(RESIDUES, FREQUENCIES, k=length))

    def _take(self, proteins: list[Protein], size: int) -> list[Protein]:
        return [proteins.pop(self._random.randrange(len(proteins))) for _ in range(size)]
