import random
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from Bio import Align

from plmflow.core.allocation import Allocation
from plmflow.homology.identity import identities_of, pairs_above
from plmflow.homology.nearest import nearest
from plmflow.homology.searcher import Pairs

from support.data import mutate, protein

ALIGNER = Align.PairwiseAligner("blastp", mode="local")


def favouring(identical, other):
    """An aligner whose bonuses for each aligned pair are too small to do more than break ties."""
    aligner = Align.PairwiseAligner("blastp", mode="local")
    matrix = aligner.substitution_matrix
    aligner.substitution_matrix = matrix + np.where(np.eye(len(matrix)), identical, other)
    return aligner


TIE_BREAKERS = favouring(1e-3, 0), favouring(-1e-3, -1e-3)


def by_biopython(a, b, aligners=TIE_BREAKERS):
    most, fewest = (aligner.align(a, b)[0].counts() for aligner in aligners)
    return most.identities / max(fewest.identities + fewest.mismatches, 0.8 * min(len(a), len(b)))


def relatives(count):
    rng = random.Random(0)
    wholes = [mutate(protein(row % 3, 60), rng.randrange(45), row) for row in range(count)]
    return [whole[rng.randrange(20) : 30] + whole[30 + rng.randrange(6) :] for whole in wholes]


def test_identity_is_that_of_biopythons_best_local_alignments():
    texts = relatives(40)
    expected = {(a, b): by_biopython(texts[a], texts[b]) for a, b in combinations(range(40), 2)}
    pairs, values = pairs_above(pa.array(texts), None, 0.31, Allocation())
    found = dict(zip(zip(pairs.queries, pairs.targets, strict=True), values, strict=True))
    assert found == pytest.approx({pair: value for pair, value in expected.items() if value > 0.31})
    assert all(by_biopython(texts[a], texts[b], [ALIGNER] * 2) <= value for (a, b), value in expected.items())
    assert 50 < len(found) < 300
    some = random.Random(1).sample(sorted(expected), 50)
    assert identities_of(pa.array(texts), Pairs(*np.transpose(some))) == pytest.approx([expected[of] for of in some])


def test_a_pair_at_the_threshold_is_not_over_it_and_giants_do_not_overflow():
    a, b = pa.array(["WWWWWWWWWWWWPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPPP"]), pa.array(["W" * 12 + "G" * 38])
    assert [len(pairs_above(a, b, least, Allocation())[0]) for least in (0.299, 0.3)] == [1, 0]
    assert identities_of(pa.array(["W" * 12_000]), Pairs(np.array([0]), np.array([0]))).tolist() == [1.0]


def test_the_nearest_is_the_best_scoring_that_the_rule_allows():
    texts = relatives(70)
    (found,) = nearest(pa.array(texts), [lambda pairs: pairs.targets % 2 > pairs.queries % 2], Allocation())
    assert found.queries.tolist() == list(range(0, 70, 2))
    assert found.targets.tolist() == [
        max(range(1, 70, 2), key=lambda other: ALIGNER.score(texts[row], texts[other])) for row in range(0, 70, 2)
    ]
