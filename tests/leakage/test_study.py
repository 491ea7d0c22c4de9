"""The whole study, in this process, on the simulated Pfam with a model too small to learn much."""

import contextlib
import csv
import io
import os
import shutil
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.rng import key_of, permutation
from plmflow.corpus.stream import CorpusStream
from plmflow.demo.pfam import write_leakage_data
from plmflow.homology.cascade import Cascade
from plmflow.leakage.domains.examples import Examples
from plmflow.leakage.domains.head import Head
from plmflow.leakage.domains.head_run import HeadRun
from plmflow.leakage.planner import RESULTS
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.packing import Packed
from plmflow.training.jobs import run_of
from plmflow.training.launch import train

from support.data import fasta, protein, read_pairs
from support.runs import metrics_of
from support.workdir import Workdir, build, current_plan, plmflow

pytestmark = pytest.mark.slow

SPLIT = {"source": "pfam/pfamseq.gz", "method": "sequences", "valid": 30, "test": 30}
LEAKAGE = {
    "split": "pfamseq",
    "profiles": "pfam/Pfam-A.hmm.gz",
    "clans": "pfam/Pfam-A.hmm.dat.gz",
    "jobs": 2,
    "conditions": {"near": {"identity": [0.75, 0.9], "copies": 3}},
    "control": "uniref50",
    "control_steps": 6,
    "model": {"layers": 1, "width": 32, "heads": 2, "intermediate_size": 16, "max_length": 32},
    "training": {"steps": 3, "warmup_steps": 1, "batch_size": 4, "snapshot_steps": 3, "validate_steps": 3},
    # With little that is no domain, even so poor a head makes calls.
    "head": {"batch_tokens": 1500, "epochs": 2, "learning_rate": 0.01, "slices": 0.5, "negatives": 0},
}
TRAINING_MODULE = "plmflow.leakage.jobs.head:training_module"


def targets():
    return [str(path) for path in current_plan().jobs if path.is_relative_to(RESULTS)]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Workdir(tmp_path_factory.mktemp("it's [a] study"))
    write_leakage_data(study.path / "pfam")
    study.study(
        {"2020": [("a", protein(0))]},
        splits={"pfamseq": SPLIT | {"stages": ["smith_waterman"], "audit": 0, "shard_residues": 30_000}},
        datasets={"uniref50": {"source": "pfam/uniref50.fasta.gz"}},
        leakage=LEAKAGE,
    )
    with contextlib.chdir(study.path):
        study.for_table1 = build("results/leakage/datasets.json")
        for target in targets():
            build(target)
    os.environ.pop("PLMFLOW_STUDY")
    return study


@pytest.fixture
def study(finished, monkeypatch):
    monkeypatch.chdir(finished.path)
    return finished


@pytest.fixture
def copy(finished, tmp_path, monkeypatch):
    copied = finished.copy(tmp_path / "moved", symlinks=True)
    monkeypatch.chdir(copied.path)
    return copied


def sequences_in(name):
    return {sequence for _, sequence in read_pairs(Path(f"results/splits/pfamseq/{name}.fasta"))}


def draws_of(condition, slots):
    run = run_of(current_plan().job_for(f"results/leakage/{condition}.json").runs[0])
    (term,) = run.terms
    return Counter(CorpusStream(term.corpus, run.phase.seed).draw(0, slots)[0].to_pylist())


def linked(sequences, others):
    cascade, sequences = Cascade(current_plan().study.config.splits["pfamseq"], Allocation()), sorted(sequences)
    links = cascade.links_without_shortcuts(pa.array(sequences), pa.array(sorted(others)))
    return {sequences[row] for row in links["query"].to_pylist()}


@pytest.mark.parametrize(("condition", "copies"), [("clean", 0), ("leaky", 1), ("leaky10x", 10)])
def test_each_test_sequence_is_drawn_so_many_times_as_often_as_a_train_sequence(study, condition, copies):
    train_set, test_set = sequences_in("train"), sequences_in("test.full")
    assert len(test_set) > len(sequences_in("test"))
    expected = Counter(dict.fromkeys(train_set, 3) | dict.fromkeys(test_set, 3 * copies))
    assert draws_of(condition, expected.total()) == expected


def test_homologs_leak_and_no_test_sequence_does(study):
    result, train_set, test_set = (
        study.json("results/leakage/near.json"),
        sequences_in("train"),
        sequences_in("test.full"),
    )
    draws = draws_of("near", len(train_set) + 3 * result["corpus"]["leaked"])
    leaked = draws.keys() - train_set
    assert {draws[sequence] for sequence in leaked} == {3} and not leaked & test_set
    assert linked(leaked, test_set) == leaked and not linked(leaked, sequences_in("valid"))

    # The simulator only substitutes, so a lineage's members can be compared without aligning them.
    def identity(sequence):
        alike = (other for other in test_set if len(other) == len(sequence))
        return max((np.mean([a == b for a, b in zip(sequence, other, strict=True)]) for other in alike), default=0)

    others = {sequence for _, sequence in read_pairs(Path("pfam/pfamseq.gz"))} - test_set
    assert all(0.68 < identity(sequence) <= 0.9 for sequence in leaked)
    in_range = {sequence for sequence in others if 0.76 < identity(sequence) < 0.84}
    assert leaked >= linked(in_range, test_set) - linked(in_range, sequences_in("valid")) != set()


def test_the_count_of_the_controls_homologs(study):
    control = {sequence for _, sequence in read_pairs(Path("pfam/uniref50.fasta.gz"))}
    result = study.json("results/leakage/ur50_homologs.json")
    assert (result["sequences"], result["identical"]) == (len(control), 0)
    assert result["homologs"] == len(linked(control, sequences_in("test.full"))) > 10


def test_table_1_needs_no_training(study):
    assert not {"stable", "decay", "head", "leakage_homologs"} & study.for_table1.keys()
    sets = study.json("results/leakage/datasets.json")["sets"]
    for name in ("train", "valid", "test", "test_full"):
        sequences = sequences_in(name.replace("_", "."))
        assert (sets[name]["sequences"], sets[name]["residues"]) == (len(sequences), sum(map(len, sequences)))
    assert sets["ur50"]["hits"] > sets["ur50"]["domains"] > 500 and sets["ur50"]["families"] == 16
    assert sets["test"]["family_in_train"] == 1


def test_results_agree_with_one_another(study):
    comparison, sets = (
        study.json("results/leakage/comparison.json"),
        study.json("results/leakage/datasets.json")["sets"],
    )
    results = {
        name: study.json(f"results/leakage/{name}.json") for name in ("clean", "leaky", "leaky10x", "near", "ur50")
    }
    assert len({result["head"] for result in results.values()}) == 5
    for name, result in results.items():
        assert (result["condition"], result["steps"], result["simulated"]) == (name, 3, False)
        assert result["perplexity"].keys() == {"train", "valid", "test"}
        assert result["scored"]["test"]["domains"] == sets["test"]["domains"]
        assert result["sensitivity"]["test"] == result["rules"]["test"]["single"]["family"]
        assert "validation/perplexity" in "".join(Path(run, "metrics.jsonl").read_text() for run in result["runs"])
    assert len(comparison["pairs"]) == 2 * 10 and any(pair["difference"] for pair in comparison["pairs"])
    for pair in comparison["pairs"]:
        a, b = (results[pair[side]]["sensitivity"][pair["set"]] for side in "ab")
        assert pair["difference"] == pytest.approx(b - a)
        assert pair["interval"][0] <= pair["difference"] <= pair["interval"][1]
    matched, last = results["ur50"]["checkpoints"]
    assert (matched["step"], last["step"], matched["head"]) == (3, 6, results["ur50"]["head"])
    assert matched["checkpoint"].endswith("snapshots/3") and last["perplexity"] != matched["perplexity"]


def test_the_case_is_the_protein_that_gains_most(study):
    def shares(condition):
        rows = pq.read_table(study.json(f"results/leakage/{condition}.json")["matches"]["test"]).to_pylist()
        return {row["identifier"]: row["single.family"] / row["domains"] for row in rows}

    before, after = shares("clean"), shares("leaky10x")
    gains = {name: after[name] - before[name] for name in before}
    assert gains[study.json("results/leakage/cases/conditions.json")["identifier"]] == max(gains.values())


def table_of(text):
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def test_annotate_gives_the_results_calls_and_the_cases_probabilities(copy, capfd, monkeypatch):
    result, case = copy.json("results/leakage/clean.json"), copy.json("results/leakage/cases/conditions.json")
    assert [model["name"] for model in case["models"]] == ["clean", "leaky", "leaky10x", "near", "ur50"]
    expected = pq.read_table(result["matches"]["test"]).to_pylist()
    monkeypatch.chdir(copy.path.parent)
    paths = copy.path / result["head"], copy.path / "results/splits/pfamseq/test.fasta"
    flags = ["--probabilities", "residues.tsv", "--family", case["family"].lower(), "--threads", 1]
    calls = table_of(plmflow(capfd, "annotate", *paths, *flags).out)
    assert any(row["calls"] for row in expected)
    for row in expected:
        own = [(c["family"], int(c["start"]), int(c["stop"])) for c in calls if c["identifier"] == row["identifier"]]
        assert own == [(c["family"], c["start"], c["stop"]) for c in row["calls"]]
    residues = [row for row in table_of(Path("residues.tsv").read_text()) if row["identifier"] == case["identifier"]]
    for family, key in ((case["family"], "family_probability"), ("none", "none_probability")):
        own = [row for row in residues if row["family"] == family]
        assert "".join(row["residue"] for row in own) == case["sequence"]
        assert [float(row["probability"]) for row in own] == pytest.approx(case["models"][0][key], abs=2e-4)


def test_annotate_refuses_what_it_cannot_use(copy, capfd):
    result = copy.json("results/leakage/clean.json")
    Path("long.fasta").write_text(fasta([("long", protein(0, 100_001))]))

    def refusal(*arguments):
        return plmflow(capfd, "annotate", *arguments, "--threads", 1, status=2).err

    assert "no head.json here" in refusal(result["checkpoint"], "2020.fasta")
    assert "cannot be read" in refusal(result["head"], "absent.fasta")
    assert "over 100,000 residues" in refusal(result["head"], "long.fasta", "--probabilities", "p.tsv")
    assert "no family 'PF00069'" in refusal(result["head"], "2020.fasta", "--probabilities=p.tsv", "--family=PF00069")
    assert "it is the input" in refusal(result["head"], "2020.fasta", "--probabilities", "2020.fasta")
    assert not Path("p.tsv").exists()
    Path(result["head"], "head.safetensors").write_text("cut short")
    assert "is damaged" in refusal(result["head"], "2020.fasta")
    shutil.rmtree(result["checkpoint"])
    assert "encoder should be here" in refusal(result["head"], "2020.fasta")


def test_with_no_receipts_and_no_sources_nothing_is_done_again(copy):
    before, result = copy.contents("results/store"), copy.json("results/leakage/near.json")
    shutil.rmtree("results/receipts")
    shutil.rmtree("pfam")
    copy.configure(leakage={"jobs": 3})
    assert build("results/leakage/near.json")["head"] == 1
    assert copy.contents("results/store") == before and copy.json("results/leakage/near.json") == result


def test_settings_that_only_the_data_can_refuse(copy):
    identifier = pq.read_table(copy.json("results/leakage/ur50.json")["matches"]["test"])["identifier"][3].as_py()
    copy.configure(leakage={"checkpoints_case": identifier.removesuffix(".1"), "conditions_case": "A0A150GE86"})
    build("results/leakage/cases/checkpoints.json")
    case = copy.json("results/leakage/cases/checkpoints.json")
    assert (case["identifier"], [model["step"] for model in case["models"]]) == (identifier, [3, 6])
    with pytest.raises(InputError, match="no test proteins with a Pfam domain are named 'A0A150GE86'"):
        build("results/leakage/cases/conditions.json")
    copy.configure(leakage={"conditions": {"far": {"identity": [0, 0.05]}}})
    with pytest.raises(InputError, match=r"has an identity from 0\.0 to 0\.05\. Widen the range"):
        build("results/leakage/far.json")
    copy.configure(leakage={"training": LEAKAGE["training"] | {"snapshot_steps": 1}})
    with pytest.raises(InputError, match="kept no weights at step 1"):
        build("results/leakage/ur50.json")


def head_run(root, **hardware):
    plan = current_plan()
    job, config = plan.job_for("results/leakage/clean.json").score.head, plan.study.config.leakage
    # A few batches, so that the second epoch comes soon.
    examples = replace(Examples.open(job.examples.folder()), batches=[3])
    settings = config.head.model_copy(update={"epochs": 2, "learning_rate": 1e-3})
    encoder, pfam = Path(job.receipt()["checkpoint"]), job.examples.train.pfam.folder()
    return HeadRun(root, encoder, pfam, examples, settings, 0, config.training.model_copy(update=hardware))


def plain_loop(run):
    encoder = load_checkpoint(run.encoder).requires_grad_(False)
    head, alphabet = Head.on(encoder, 16), encoder.alphabet
    head.initialise(0)
    optimiser, losses = torch.optim.AdamW(head.parameters(), lr=1e-3, weight_decay=0.01), []
    for number in np.concatenate([permutation(key_of("head", 0, epoch), 3) for epoch in range(2)]):
        embeddings, classes = [], []
        for row in run.examples.batch(number).to_pylist():
            residues = list(map(alphabet.tokens.index, row["sequence"]))
            tokens = np.array([alphabet.start] * row["has_start"] + residues + [alphabet.end] * row["has_end"])
            every = encoder.embeddings(Packed.of(tokens, np.array([0, len(tokens)]), torch.device("cpu")))
            embeddings.append(every[int(row["has_start"]) :][: len(residues)])
            classes += row["classes"]
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(head.fc3(head.features(torch.cat(embeddings))), torch.tensor(classes))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        losses.append(loss.item())
    return head.state_dict(), losses


@pytest.mark.parametrize(
    ("hardware", "ranks"),
    [
        ({}, 1),
        ({"micro_batch_tokens": 60, "zero_stage": 2}, 1),
        pytest.param({"micro_batch_tokens": 60, "zero_stage": 2}, 2, marks=pytest.mark.long),
    ],
)
def test_the_head_trains_as_a_plain_loop_does(study, tmp_path, hardware, ranks):
    run = head_run(tmp_path, **hardware)
    train(run, Allocation(threads=ranks, cpu_ranks=ranks), training_module=TRAINING_MODULE)
    weights, losses = plain_loop(run)
    assert [row["loss"] for row in metrics_of(run)] == pytest.approx(losses, abs=1e-5)
    torch.testing.assert_close(load_file(run.folder / "head.safetensors"), weights, atol=5e-5, rtol=0)


def test_a_head_stopped_at_every_step_ends_bit_for_bit_the_same(study, tmp_path, monkeypatch):
    whole, stopped = head_run(tmp_path / "whole"), head_run(tmp_path / "stopped")
    train(whole, Allocation(), training_module=TRAINING_MODULE)
    monkeypatch.setattr(HeadRun, "learning_rate", lambda *_: os.kill(os.getpid(), signal.SIGTERM) or 1e-3)
    stops = 0
    while not stopped.is_finished and stops < 10:
        try:
            train(stopped, Allocation(), training_module=TRAINING_MODULE)
        except PlmflowError:
            stops += 1
    rows = [metrics_of(run) for run in (whole, stopped)]
    # An undisturbed run keeps its first epoch's embeddings. A resumed one has to compute them again, and counts that.
    kept, computed = ([row.pop("flops") for row in of_run] for of_run in rows)
    epoch = len(kept) // 2
    assert all(flops in (kept[step], *kept[:epoch]) for step, flops in enumerate(computed))
    assert computed[:epoch] == kept[:epoch] and sum(kept) < sum(computed)
    assert stops >= 2 and rows[0] == rows[1]
    assert len({(run.folder / "head.safetensors").read_bytes() for run in (whole, stopped)}) == 1
