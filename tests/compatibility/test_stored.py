"""Working directories that each release made. scripts/store-fixture.py adds one; none may ever be changed."""

import json
import tarfile
from pathlib import Path

import pytest

from plmflow import __version__

from support.data import extract, protein, read_pairs
from support.studies import with_snakefile
from support.workdir import Workdir, build, plmflow

STORED = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))


def test_this_version_has_one():
    assert f"{__version__}.tar.xz" in [archive.name for archive in STORED]


@pytest.mark.parametrize("archive", STORED, ids=lambda archive: archive.name)
@pytest.mark.slow
def test_snakemake_finds_nothing_to_do_and_a_new_release_retrains_nothing(archive, tmp_path):
    with tarfile.open(archive) as tar:
        extract(tar, tmp_path)
    study, (target,) = (
        with_snakefile(tmp_path),
        (str(of.relative_to(tmp_path)) for of in tmp_path.glob("results/copep/2/*")),
    )
    # Earlier versions' results had another key, so they are written again.
    assert study.planned(target) in ([], [f"write {target}"] * (archive.name < "0.3"))
    assert study.run("plmflow", "verify").stdout.count("\n") == 1
    study.add_release("3", [("new", protein("new", 30))])
    assert {text.split()[1] for text in study.planned(target.replace("/2/", "/3/")) if text.startswith("train")} == {
        "3"
    }


@pytest.mark.parametrize("archive", STORED, ids=lambda archive: archive.name)
def test_it_opens_whole_and_goes_on_without_retraining(archive, tmp_path, monkeypatch, capfd):
    with tarfile.open(archive) as tar:
        extract(tar, tmp_path)
    monkeypatch.chdir(tmp_path)
    study, (target,) = Workdir(tmp_path), map(str, Path().glob("results/copep/2/*.json"))
    result, store = study.json(target), study.contents("results/store/runs") | study.contents("results/store/layers")

    exported = plmflow(capfd, "export", "--year", "2", "--set", "release", "--format", "tsv").out
    assert sorted(tuple(line.split("\t")[:2]) for line in exported.splitlines()) == sorted(read_pairs(Path("2.fasta")))
    plmflow(
        capfd,
        "evaluate",
        result["checkpoint"],
        "--out",
        "again.json",
        "--validation",
        "validation.fasta",
        "--threads",
        1,
    )
    assert study.json("again.json")["validation"] == pytest.approx(result["validation"], rel=1e-5)
    plmflow(capfd, "report")
    assert f"{result['validation']['perplexity']:.3f}" in Path("results/report.html").read_text()

    assert build(target) == {"result": 1}
    assert {
        key: study.json(target)[key] for key in ("steps", "checkpoint", "validation", "corpora")
    }.items() <= result.items()

    study.add_release("3", [("new", protein("new", 30))])
    build(following := target.replace("/2/", "/3/"))
    assert study.json(following)["provenance"]["inputs"]["runs"][:2] == result["provenance"]["inputs"]["runs"][:2]
    assert store.items() < study.contents("results/store").items()
    assert json.loads(Path(following).read_text())["tokens"] > 0
