"""Continuing a published model: on inputs framed as it expects, and with its own score beside the new one."""

import gzip
import math
import shutil
from itertools import islice, pairwise
from pathlib import Path

import pytest
import torch
import transformers
from Bio.SeqIO.FastaIO import SimpleFastaParser

from plmflow.corpus.validation_set import distinct_sequences
from plmflow.models.architectures import ESM2
from plmflow.sources.reader import SourceReader
from plmflow.training.validation import fixed_examples

from support.benchmarks import evaluated, published_esm2
from support.data import fasta, mutate, protein, shared
from support.hugging_face import random_published
from support.workdir import Workdir, build, current_plan, plmflow

pytestmark = pytest.mark.slow

BASE = "facebook/esm2_t6_8M_UR50D"


@pytest.fixture(autouse=True)
def no_cluster(tmp_path, monkeypatch):
    """Without a config, Slurm's commands would ask the network for one."""
    (tmp_path / "slurm.conf").touch()
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))


@torch.no_grad()
def perplexity_in_transformers(name, proteins, length):
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)
    batch = fixed_examples(distinct_sequences(SourceReader([proteins])), ESM2, length, 0, frame_as_whole=True)
    crops = [torch.tensor(batch.tokens[a:b]) for a, b in pairwise(batch.offsets)]
    assert {(int(crop[0]), int(crop[-1])) for crop in crops} == {(0, 2)} and max(map(len, crops)) == length
    logits = torch.cat([model(crop[None]).logits[0] for crop in crops])[batch.selected]
    return math.exp(torch.nn.functional.cross_entropy(logits, torch.tensor(batch.targets)))


@pytest.mark.long
def test_14_steps_from_esm2_gain_nothing_and_transformers_agrees(workdir, capfd):
    revision = published_esm2("8M").name
    with gzip.open(shared("history/sprot_2025-12.fasta.gz"), "rt") as file:
        Path("mine.fasta").write_text(fasta(islice(SimpleFastaParser(file), 0, None, 7)))
    plmflow(capfd, "init", "study", "--start-from", BASE, "--fasta", "mine.fasta", "--threads", 1)
    study = Workdir(workdir.path / "study")
    training = {"steps": 14, "warmup_steps": 2, "decay_steps": 4, "batch_tokens": 1024, "learning_rate": 1e-4}
    study.configure(model={"max_length": 128}, training=training)
    output = study.snakemake().output
    result, proteins = study.json("results/copep/mine/continual.json"), study.path / "config/validation.fasta"
    before, after = result["base"]["validation"]["perplexity"], result["validation"]["perplexity"]
    assert (result["base"]["source"], result["base"]["revision"]) == (BASE, revision)
    assert after == pytest.approx(before, rel=0.03)
    assert f"before  {before:10.3f}" in output and f"after   {after:10.3f}" in output
    theirs = [perplexity_in_transformers(name, proteins, 128) for name in (BASE, study.path / result["checkpoint"])]
    assert [before, after] == pytest.approx(theirs, rel=1e-4)


def test_init_picks_the_lowest_identity_that_leaves_enough_to_train_on(workdir, capfd):
    random_published("EsmcForMaskedLM").save_pretrained("base")
    families = {
        "unrelated": [protein(n) for n in range(40)],
        "one family": [mutate(protein(0, 200), 20, n) for n in range(40)],
        "one protein": [mutate(protein(0, 200), 1, n) for n in range(40)],
    }
    for name, sequences in families.items():
        Path(f"{name}.fasta").write_text(fasta(enumerate(sequences)))
    for name, identity in {"unrelated": 0.5, "one family": 0.9}.items():
        plmflow(capfd, "init", name, "--start-from", "base", "--fasta", f"{name}.fasta")
        assert f"identity: {identity}\n" in Path(name, "config/config.yaml").read_text()
    done = plmflow(capfd, "init", "x", "--start-from", "base", "--fasta", "one protein.fasta", status=2)
    assert "no gain could be trusted" in done.err and not Path("x").exists()


def test_a_run_on_cut_crops_is_kept_until_she_asks_and_is_measured_as_its_base_expects(
    workdir, capfd, monkeypatch, caplog
):
    def result(year):
        build(f"results/copep/{year}/continual.json")
        return workdir.json(f"results/copep/{year}/continual.json")

    monkeypatch.setattr("plmflow.homology.mmseqs.Mmseqs.search", lambda *_: iter(()))
    random_published("EsmForMaskedLM").save_pretrained("base", max_shard_size="12KB")
    validation = [(n, protein(f"v{n}")) for n in range(9)]
    workdir.study({"1": [("a", protein(1))]}, validation, model={"start_from": "base"}, references={"same": "base"})
    with monkeypatch.context() as as_in_0_3_0:
        as_in_0_3_0.setattr("plmflow.training.jobs.expects_whole", lambda *_: False)
        build(run := current_plan().job_for("results/copep/1/continual.json").validations[0].run)
    checkpoint = run.checkpoint()
    shutil.rmtree("results/receipts")
    kept = result(1)
    assert kept["checkpoint"] == str(checkpoint) and "Set model.frame_as_whole to true" in caplog.text
    assert kept["validation"]["perplexity"] == pytest.approx(
        perplexity_in_transformers(checkpoint, Path("validation.fasta"), 32), rel=1e-4
    )
    build("results/references/same.json")
    compared = evaluated(capfd, "base", Path("base.json"), "--validation", "validation.fasta", "--max-length", 32)
    assert (
        kept["base"]["validation"]
        == compared["validation"]
        == workdir.json("results/references/same.json")["validation"]
    )
    workdir.add_release(2, [("a", protein(2))])
    assert "frame_as_whole" not in result(2)["provenance"]["settings"]["model"]
    workdir.configure(model={"frame_as_whole": False})
    assert result(1)["checkpoint"] == str(checkpoint)
    workdir.configure(model={"frame_as_whole": True})
    assert result(1)["checkpoint"] != str(checkpoint) and result(1)["provenance"]["settings"]["model"]["frame_as_whole"]
