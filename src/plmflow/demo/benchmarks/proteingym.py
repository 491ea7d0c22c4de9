"""Simulated assays. A substitution is as fit as its residue is common at that place in the family, with noise."""

import math
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median, mode

from plmflow.benchmarks.proteingym.data import ARCHIVE, ASSAY_FOLDER, REFERENCE
from plmflow.demo.archives import csv_of, write_zip
from plmflow.demo.history import RESIDUES, Protein

_CATEGORIES = ("Activity", "Binding", "Expression", "OrganismalFitness", "Stability")
_ASSAYS, _SITES, _SINGLES_A_SITE, _DOUBLES = 10, 16, 6, 20


def write_proteingym(folder: Path, families: list[list[Protein]], random: Random) -> None:
    reference, files = [], {}
    for number in range(_ASSAYS):
        protein, columns = _member(families[number], random)
        # Two targets go on with other domains: one is cut to its alignment's range, and one needs a window.
        tail = "".join(family[0].sequence for family in families[-2:]) if number < 2 else ""
        sequence = protein.sequence + tail
        name = f"{protein.accession}_SIMULATED_{number + 1}"
        rows = _measurements(sequence, columns, random)
        files[f"{ASSAY_FOLDER}/{name}.csv"] = csv_of(rows)
        reference.append(
            {
                "DMS_id": name,
                "DMS_filename": f"{name}.csv",
                "UniProt_ID": protein.accession,
                "target_seq": sequence,
                "seq_len": len(sequence),
                "DMS_total_number_mutants": len(rows),
                "MSA_start": 1,
                "MSA_end": len(sequence if number else protein.sequence),
                "coarse_selection_type": _CATEGORIES[number % len(_CATEGORIES)],
            }
        )
    (folder / REFERENCE).write_bytes(csv_of(reference))
    write_zip(folder / ARCHIVE, files)


def _member(family: list[Protein], random: Random) -> tuple[Protein, list[Counter[str]]]:
    """With each column's residues. Members of the commonest length need no aligning."""
    length = mode(len(protein.sequence) for protein in family)
    aligned = [protein for protein in family if len(protein.sequence) == length]
    columns = zip(*(protein.sequence for protein in aligned), strict=True)
    return random.choice(aligned), [Counter(column) for column in columns]


def _measurements(sequence: str, columns: list[Counter[str]], random: Random) -> list[dict[str, object]]:
    sites = sorted(random.sample(range(1, len(columns)), _SITES))
    others = {site: RESIDUES.replace(sequence[site], "") for site in sites}
    mutants = [{site: new} for site in sites for new in random.sample(others[site], _SINGLES_A_SITE)]
    mutants += [
        {site: random.choice(others[site]) for site in sorted(random.sample(sites, 2))} for _ in range(_DOUBLES)
    ]

    def effect(site: int, new: str) -> float:
        return math.log((columns[site][new] + 0.5) / (columns[site][sequence[site]] + 0.5))

    fitness = [round(sum(map(effect, mutant, mutant.values())) + random.gauss(0, 0.5), 4) for mutant in mutants]
    return [
        {
            "mutant": ":".join(f"{sequence[site]}{site + 1}{new}" for site, new in mutant.items()),
            "mutated_sequence": "".join(mutant.get(site, old) for site, old in enumerate(sequence)),
            "DMS_score": score,
            "DMS_score_bin": int(score >= median(fitness)),
        }
        for mutant, score in zip(mutants, fitness, strict=True)
    ]
