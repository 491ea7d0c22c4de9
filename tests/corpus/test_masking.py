from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import chisquare

from plmflow.corpus.masking import crop_and_mask
from plmflow.models.architectures import AMPLIFY

from support.data import protein


def mask(sequences, keys=None, max_length=64, fraction=0.15):
    keys = np.array(range(len(sequences)) if keys is None else keys, np.uint64)
    return crop_and_mask(pa.array(sequences), keys, AMPLIFY, max_length, fraction)


def crops(batch):
    """Each protein's tokens before masking."""
    tokens = batch.tokens.copy()
    tokens[batch.selected] = batch.targets
    return [tuple(tokens[start:end].tolist()) for start, end in pairwise(batch.offsets)]


def test_tokens_are_amplifys_published_ids_with_one_for_each_residue():
    assert crops(mask(["LCBJUOZX"])) == [(3, 6, 25, 26, 1, 1, 1, 1, 1, 4)]


def test_every_crop_of_a_long_protein_is_equally_likely():
    whole = crops(mask([protein(0, 20)]))[0]
    drawn = crops(mask([protein(0, 20)] * 3000, max_length=10))
    counts = [drawn.count(whole[start : start + 10]) for start in range(13)]
    assert sum(counts) == 3000
    assert chisquare(counts).pvalue > 0.001


def test_fifteen_percent_are_selected_and_treated_80_10_10():
    batch = mask([protein(index, 60) + "XX" for index in range(5000)])
    shown = batch.tokens[batch.selected]
    assert len(shown) / (5000 * 60) == pytest.approx(0.15, abs=0.002)
    assert (shown == 2).mean() == pytest.approx(0.8 + 0.1 / 27, abs=0.006)
    assert (shown == batch.targets).mean() == pytest.approx(0.1 + 0.1 / 27, abs=0.006)
    assert set(shown.tolist()) == set(range(27))
    assert set(batch.targets.tolist()) == set(range(6, 26))


def test_a_proteins_mask_does_not_depend_on_its_company():
    alone, together = mask([protein(1, 200)], [7]), mask([protein(1, 200), "MKV", protein(2, 30)], [7, 8, 9])
    assert together.tokens[-64:].tolist() == alone.tokens.tolist()


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_splitting_loses_nothing(count):
    batch = mask([protein(index, 5 + index * 3) for index in range(30)])
    pieces = batch.split(count)
    assert [crop for piece in pieces for crop in crops(piece)] == crops(batch)
    assert (
        np.concatenate([piece.tokens[piece.selected] for piece in pieces]).tolist()
        == batch.tokens[batch.selected].tolist()
    )
    assert max(len(piece.tokens) for piece in pieces) <= len(batch.tokens) / count + 64
