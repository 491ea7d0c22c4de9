from itertools import product
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plmflow.copep.statistics import win_rates

ENTRIES = [*product(["2020", "2021"], ["a", "b", "c"]), ("2022", "a")]


@given(st.lists(st.tuples(*[st.sampled_from([None, 0.1, 0.2, 0.3])] * 2), min_size=7, max_size=7))
def test_win_rates_equal_a_count_of_every_match(scores):
    def points(own, other, higher_is_better):
        if own == other:
            return 0.5
        return float(other is None) if None in (own, other) else float((own > other) == higher_is_better)

    table = dict(zip(ENTRIES, scores, strict=True))
    blocks = {
        entry: {
            "tasks": {"up": {"score": up, "higher_is_better": True}, "down": {"score": down, "higher_is_better": False}}
        }
        for entry, (up, down) in table.items()
    }
    result = win_rates(blocks)
    assert result["directions"] == {"up": "higher", "down": "lower"} and len(result["pool"]) == 7
    for entry, found in zip(ENTRIES, result["entries"], strict=True):
        against = {
            other: fmean(map(points, table[entry], table[other], (True, False))) for other in ENTRIES if other != entry
        }
        same_year = [value for other, value in against.items() if other[0] == entry[0]]
        assert found["all_checkpoints"] == pytest.approx(fmean(against.values()))
        assert found["same_year"] == (pytest.approx(fmean(same_year)) if same_year else None)
