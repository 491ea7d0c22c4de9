"""plmflow as others install it, outside the checkout."""

import os
import re
import shutil
import site
import sys
from pathlib import Path

import pytest

from support.data import CHECKOUT, fasta, protein
from support.workdir import Workdir

pytestmark = pytest.mark.long


def new_environment(folder):
    Workdir(folder.parent).run(sys.executable, "-m", "venv", folder)
    return {"PATH": os.pathsep.join([str(folder / "bin"), os.environ["PATH"]]), "PYTHONPATH": ""}


def test_the_guide_runs_from_the_installed_wheel(tmp_path, finished_demo):
    outside, env = Workdir(tmp_path), new_environment(tmp_path / "env")
    Workdir(CHECKOUT).run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    outside.run("pip", "install", "--no-deps", next(tmp_path.glob("*.whl")), env=env)
    # Its dependencies are borrowed, since torch is a large download. The checkout is not among them.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    (snakemake := tmp_path / "env/bin/snakemake").write_text('#!/bin/sh\nexec python -m snakemake "$@"\n')
    snakemake.chmod(0o755)
    bundle = outside.run("python", "-c", "from plmflow.core.paths import BUNDLE; print(BUNDLE)", env=env).stdout
    assert Path(bundle.strip()) == packages / "plmflow/bundle"
    assert os.access(packages / "plmflow/pipeline/bin/srun", os.X_OK)

    # Every job of the first four years still runs, but finds its slow work stored. Later ones do not.
    for folder in ("hits", "runs", "evaluations"):
        shutil.copytree(finished_demo.path / "results/store" / folder, tmp_path / "my study/results/store" / folder)
    script = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/guide.md").read_text(), re.DOTALL))
    outside.run("bash", "-euo", "pipefail", "-c", script, env=env, timeout=1800)
    study = Workdir(tmp_path / "my study")
    result = study.json("results/copep/2025/replay.json")
    assert result["steps"] == 840 and study.json("scores.json")["validation"] == result["validation"]
    assert study.json("scores.json")["proteingym"]["spearman"] == result["proteingym"]["spearman"]
    assert [corpus["set"] for corpus in study.json("results/copep/2022/newest.json")["corpora"]] == ["added"]
    assert study.json("split/report.json")["audit"]["matches"] == 0
    assert "copep/fig2" in (study.path / "results/report.html").read_text()


def test_from_a_git_url_and_with_no_torch_the_ledger_and_the_splits_work(tmp_path):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("the checkout is not a git repository")
    outside, env = Workdir(tmp_path), new_environment(tmp_path / "env")
    outside.run(
        "pip",
        "install",
        "--no-compile",
        "--constraint",
        CHECKOUT / "constraints.txt",
        f"git+{CHECKOUT.as_uri()}",
        env=env,
    )
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    # Nothing was compiled, so each module that is used should be compiled only once.
    env["PYTHONDONTWRITEBYTECODE"] = ""
    outside.run("plmflow", "init", "study", env=env)
    study = Workdir(tmp_path / "study")
    study.snakemake("results/ledger/2021/summary.json", env=env)
    assert study.json("results/ledger/2021/summary.json")["records"] == 1200
    (tmp_path / "proteins.fasta").write_text(fasta((index, protein(index)) for index in range(30)))
    outside.run("plmflow", "split", "proteins.fasta", "--out", "split", "--valid", 3, "--test", 3, env=env)
    assert outside.json("split/report.json")["sizes"]["train"] == 24
    assert (
        "with its extra 'train'"
        in outside.run(
            "plmflow", "evaluate", "x", "--out", "y", "--validation", "proteins.fasta", env=env, status=3
        ).stderr
    )
