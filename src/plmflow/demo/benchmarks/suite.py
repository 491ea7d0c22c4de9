"""Simulated benchmarks, in their publishers' formats.

Their labels follow from the simulated families and residues, so a model that has learnt the families does better.
"""

import random
from collections import defaultdict
from pathlib import Path

from plmflow.benchmarks.folders import SIMULATED
from plmflow.demo.archives import NOTICE
from plmflow.demo.benchmarks.dgeb import write_dgeb
from plmflow.demo.benchmarks.peer import write_peer
from plmflow.demo.benchmarks.proteingym import write_proteingym
from plmflow.demo.benchmarks.taxonomy import write_taxonomy
from plmflow.demo.history import Protein, Simulator

_YEARS = 5


def write_benchmarks(folder: Path, simulator: Simulator) -> None:
    """A subfolder for each. From a new simulator, the proteins are those that its releases hold in various years."""
    proteins = simulator.releases(_YEARS)[-1]
    families: dict[int, list[Protein]] = defaultdict(list)
    for protein in {protein.sequence: protein for protein in proteins if protein.sequence[0] == "M"}.values():
        families[protein.family].append(protein)
    members = [families[family] for family in sorted(families)]
    for name in ("proteingym", "peer", "dgeb", "lineages"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / SIMULATED).write_text(NOTICE)
    write_proteingym(folder / "proteingym", members, random.Random(0))
    write_peer(folder / "peer", members, random.Random(0))
    write_dgeb(folder / "dgeb", members, random.Random(0))
    write_taxonomy(folder / "lineages")
