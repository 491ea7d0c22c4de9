"""The quick suite's one run of the real Snakemake, from a FASTA file to a trained model's result."""

import pytest

from support.studies import built, new_study

RESULT = "results/copep/1/replay.json"

pytestmark = pytest.mark.xdist_group("small study")


def test_snakemake_trains_what_the_jobs_alone_would_and_then_has_nothing_to_do(tmp_path):
    study = new_study(tmp_path / "through snakemake", years=1)
    study.snakemake(RESULT)
    assert study.json(RESULT)["steps"] == 4
    assert study.json(RESULT) == built(new_study(tmp_path / "direct", years=1), RESULT).json(RESULT)
    assert study.planned(RESULT) == []
