"""The benchmark and the kind of job in CONTRIBUTING.md, each added as one file and one line."""

import re
import shutil
from statistics import fmean

import pytest

from support.data import CHECKOUT
from support.studies import built, new_study, records
from support.workdir import Workdir

pytestmark = pytest.mark.slow

RECIPE = r"Save it as `([^`]+)`:\s+```python\n(.*?)```\s+Then register .*?`([^`]+)`:\s+```diff\n (.*?\n)\+(.*?\n)```"


def test_a_benchmark_and_a_kind_of_job_each_take_one_file_and_one_line(tmp_path):
    for folder in ("src", "workflow", "envs", "config"):
        shutil.copytree(CHECKOUT / folder, tmp_path / "checkout" / folder)
    package = tmp_path / "checkout/src/plmflow"
    recipes = re.findall(RECIPE, (CHECKOUT / "CONTRIBUTING.md").read_text(), re.DOTALL)
    assert len(recipes) == 2
    for new_file, code, registry, line_before, new_line in recipes:
        assert not (package / new_file).exists() and new_line.count("\n") == 1
        (package / new_file).write_text(code)
        (package / registry).write_text((package / registry).read_text().replace(line_before, line_before + new_line))

    result = "results/copep/1/replay.json"
    study = built(new_study(tmp_path / "study", years=1), result)
    (study.path / "holdout").mkdir()
    shutil.copy(study.path / "validation.fasta", study.path / "holdout/same.fasta")
    study.configure(benchmarks={"enabled": ["holdout"], "holdout": {"source": "holdout"}})
    env = {"PYTHONPATH": str(package.parent)}
    study.snakemake(result, "results/lengths/1.json", env=env)

    scores = study.json(result)
    assert scores["holdout"]["tasks"]["same"]["score"] == pytest.approx(scores["validation"]["perplexity"])
    assert study.json("results/lengths/1.json")["mean_length"] == fmean(len(text) for _, text in records(1))
    assert "--holdout" in Workdir(tmp_path).run("plmflow", "evaluate", "--help", env=env).stdout
