import pytest
from scipy.stats import kstest

from plmflow.core.allocation import Allocation
from plmflow.core.rng import key_of
from plmflow.figures.sequence_statistics import pairs_by_percent, statistics_of
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import connect
from plmflow.ledger.layer import with_ancestors
from plmflow.ledger.plan import LedgerPlan
from plmflow.ledger.sets import RecordSet

from support.data import mutate, protein
from support.workdir import build, current_plan


def test_statistics_that_can_be_counted_by_eye():
    found = statistics_of("MWWWYCCKAX")
    assert (found["Length"], found["Longest repeat ratio"], found["Aromaticity"]) == (10, 0.3, pytest.approx(4 / 9))
    # 5,500 for each tryptophan, 1,490 for a tyrosine and 125 for a cystine.
    assert (found["Molar extinction, reduced"], found["Molar extinction, oxidised"]) == (17_990, 18_115)


def test_a_pair_has_its_planted_identity():
    assert pairs_by_percent([protein(0, 100), mutate(protein(0, 100), 13)], 9, 0) == [9 * (n == 87) for n in range(101)]


def test_a_sample_is_uniform_seeded_and_from_its_set(workdir):
    sequences = [protein(index, 20) for index in range(1500)]
    workdir.study({"1": enumerate(sequences[:500]), "2": enumerate(sequences)})
    build(layer := current_plan().of(LedgerPlan).layers["2"])
    added = RecordSet("added", with_ancestors(layer.folder()), LedgerConfig())
    with connect(Allocation()) as connection:
        first, again, other, whole = (
            added.sample(connection, size, key_of(seed)) for size, seed in ((200, 0), (200, 0), (200, 1), (9999, 0))
        )
    assert first == again != other and len(set(first)) == 200 and sorted(whole) == sorted(sequences[500:])
    assert kstest([sequences.index(text) for text in first], "uniform", (500, 1000)).pvalue > 0.01
