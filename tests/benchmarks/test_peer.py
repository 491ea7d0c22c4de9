import os
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from scipy.stats import spearmanr

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.evaluation import evaluate, held_out_proteins, read_benchmark, score_on_proteins
from plmflow.benchmarks.peer import PeerConfig, probe
from plmflow.benchmarks.peer import data as databases
from plmflow.benchmarks.peer.probe import FrozenSplit, Split
from plmflow.benchmarks.peer.tasks import TASKS, probe_settings_of
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.demo.benchmarks import database_of
from plmflow.models.checkpoint import save_checkpoint

from support.benchmarks import read_csv, simulated, tiny_checkpoint, tiny_model
from support.data import protein, shared
from support.reference_amplify import reference_logits

QUICK = PeerConfig(seeds=(0, 1), epochs=20, learning_rate=0.03)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("peer")
    tiny_checkpoint(folder / "tiny", layers=1, max_length=128)
    return folder


@pytest.fixture(scope="module")
def data(root):
    return read_benchmark("peer", simulated("peer"), root)


@pytest.fixture(scope="module")
def frozen(root, data):
    return evaluate(root / "tiny", data, QUICK, root, Allocation())


@pytest.fixture(scope="module")
def real(root):
    return read_benchmark("peer", shared("peer"), root)


def some_of(data, tasks, rows, root):
    parts = [BenchmarkPart(task, {name: table[:rows] for name, table in data.tables(task).items()}) for task in tasks]
    return BenchmarkData.store("peer", root, lambda *_: Contents(list(TASKS), parts), root)


def sizes(data, task):
    return [len(table) for table in data.tables(task).values()]


def test_the_original_archives_have_their_published_splits(real):
    assert (sizes(real, "beta_lactamase"), sizes(real, "gb1")) == ([4158, 520, 520], [381, 43, 8309])
    assert [name for name, part in real.manifest["parts"].items() if part["verified"]] == ["gb1", "beta_lactamase"]


def test_every_real_sample_runs_and_none_passes_for_the_published_task(real, root):
    coverage = real.coverage()
    assert (coverage["complete"], coverage["missing"], len(coverage["partial"])) == (False, ["aav"], 11)
    assert sizes(real, "solubility") == [1200, 300, 500] and "no train split" in coverage["partial"]["solubility"]
    assert (sizes(real, "binary_localization"), sizes(real, "fold")) == ([800, 200, 300], [4000, 736, 718])
    row = next(row for row in read_csv(shared("peer/secondary_structure.csv.gz")) if row["split"] == "cb513")
    assert real.tables("secondary_structure")["test"]["target"][0].as_py() == list(map(int, row["ss3"]))
    config = PeerConfig(seeds=(0,), epochs=2)
    tasks = evaluate(root / "tiny", some_of(real, real.parts, 24, root), config, root, Allocation()).block()["tasks"]
    assert len(tasks) == 13 and all(np.isfinite(task["score"]) for task in tasks.values())


def test_scores_are_the_metrics_of_the_stored_predictions(frozen):
    block = frozen.block()
    assert block["complete"] and list(block["tasks"]) == list(TASKS) and len(TASKS) == 14
    for name, task in block["tasks"].items():
        by_seed = []
        for seed in QUICK.seeds:
            outcomes = pq.read_table(frozen.folder / f"{name}.{seed}.parquet").to_pydict()
            truth, guess = outcomes["target"], outcomes["prediction"]
            if name == "secondary_structure":
                pairs = [[a == b for a, b in zip(*of, strict=True) if a >= 0] for of in zip(truth, guess, strict=True)]
                by_seed.append(np.mean([np.mean(matches) for matches in pairs]))
            elif task["metric"] == "spearman":
                by_seed.append(spearmanr(truth, guess)[0])
            else:
                errors = np.subtract(truth, guess)
                by_seed.append(np.mean(errors == 0) if task["metric"] == "accuracy" else np.mean(errors**2) ** 0.5)
        assert task["score"] == pytest.approx(np.mean(by_seed))
        assert task["higher_is_better"] == (name != "ppi_affinity")
    # A simulated residue's letter decides its structure.
    assert block["tasks"]["secondary_structure"]["score"] > 0.95


def test_a_subset_is_scored_from_the_stored_predictions(frozen, data):
    tested = [found.sequence for found in held_out_proteins(data.folder) if found.task == "ppi_affinity"]
    assert score_on_proteins(frozen.folder, "ppi_affinity", tested) == (
        frozen.block()["tasks"]["ppi_affinity"]["score"],
        24,
    )
    firsts = [pq.read_table(frozen.folder / f"ppi_affinity.{seed}.parquet").to_pylist()[0] for seed in QUICK.seeds]
    error = np.mean([abs(row["target"] - row["prediction"]) for row in firsts])
    assert score_on_proteins(frozen.folder, "ppi_affinity", tested[:3]) == (pytest.approx(error), 1)
    assert score_on_proteins(frozen.folder, "ppi_affinity", []) == (None, 0)


@pytest.mark.parametrize("architecture", ["amplify", "esm2"])
def test_a_long_protein_is_truncated_and_averaged_after_the_final_norm(architecture, tmp_path):
    model, task, sequence = tiny_model(architecture), TASKS["stability"], "X" + protein(0, 599)
    tokens = [model.alphabet.start, *map(model.alphabet.tokens.index, "G" + sequence[1:510]), model.alphabet.end]
    if architecture == "esm2":
        from transformers import EsmForMaskedLM

        save_checkpoint(model, tmp_path / "model")
        normed = EsmForMaskedLM.from_pretrained(tmp_path / "model").esm(torch.tensor([tokens])).last_hidden_state[0]
    else:
        undecoded = {"decoder.weight": torch.eye(16), "decoder.bias": torch.zeros(16)}
        normed = reference_logits(model.state_dict() | undecoded, tokens, 2).float()
    examples = pa.table({"proteins": [["MKV"], [sequence]], "target": [0.0, 1.0]})
    settings = probe_settings_of(task, PeerConfig(), 510)
    for split in (FrozenSplit(task, settings, examples, model, ""), Split(task, settings, examples)):
        features = split.batch(model, torch.tensor([1, 0]), torch.Generator()).features
        torch.testing.assert_close(features[0], normed[1:-1].mean(dim=0), atol=1e-5, rtol=0)


def test_a_random_window_cuts_the_labels_with_the_residues():
    model, task, sequence = tiny_model(), TASKS["secondary_structure"], protein(0, 600)
    settings = probe_settings_of(task, PeerConfig(regime="fine_tuned"), 510)
    split = Split(task, settings, pa.table({"proteins": [[sequence]], "target": [list(range(600))]}))
    batch = split.batch(model, torch.tensor([0]), torch.Generator().manual_seed(0))
    start = int(batch.targets[0])
    assert start > 0 and batch.targets.tolist() == list(range(start, start + 510))
    alone = Split(task, settings, pa.table({"proteins": [[sequence[start : start + 510]]], "target": [[0] * 510]}))
    torch.testing.assert_close(batch.features, alone.batch(model, torch.tensor([0]), torch.Generator()).features)


@pytest.mark.parametrize("regime", ["frozen", "fine_tuned"])
def test_only_fine_tuning_moves_the_encoder_and_the_best_epoch_is_kept(regime, data, monkeypatch):
    model, task = tiny_model(layers=1), TASKS["yeast_ppi"]
    settings = probe_settings_of(task, PeerConfig(regime=regime, epochs=4, learning_rate=0.01), 30)
    splits = {name: Split(task, settings, table[:8]) for name, table in data.tables(task.name).items()}
    before, merits, seen = model.encoder.weight.clone(), iter([0.5, 0.9, 0.9, 0.1]), []
    mlm_step = probe.Probe(model, task, settings, regime == "fine_tuned", seed=0)

    def validate(split):
        seen.append(torch.nn.utils.parameters_to_vector(mlm_step._learning.parameters()).detach().clone())
        return next(merits)

    monkeypatch.setattr(mlm_step, "_merit", validate)
    assert mlm_step.fit(splits) == 2
    kept = torch.nn.utils.parameters_to_vector(mlm_step._learning.parameters())
    assert [torch.equal(kept, weights) for weights in seen] == [False, True, False, False]
    assert torch.equal(model.encoder.weight, before)
    assert torch.equal(mlm_step._encoder.encoder.weight, before) == (regime == "frozen")


def test_every_task_can_be_fine_tuned(data, root):
    config = PeerConfig(regime="fine_tuned", seeds=(0,), epochs=1)
    block = evaluate(root / "tiny", some_of(data, TASKS, 8, root), config, root, Allocation()).block()
    assert block["regime"] == "fine_tuned" and all(np.isfinite(task["score"]) for task in block["tasks"].values())
    batches = {name: block["tasks"][name]["batch_size"] for name in ("gb1", "fold", "human_ppi", "beta_lactamase")}
    assert batches == {"gb1": 32, "fold": 16, "human_ppi": 8, "beta_lactamase": 8}


def test_an_interrupted_evaluation_continues_to_the_same_scores(frozen, data, root, tmp_path, monkeypatch):
    fit, calls, data = probe.Probe.fit, [], some_of(data, ["gb1", "solubility"], None, root)

    def fit_but_for_the_fourth(self, splits):
        calls.append(self)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit(self, splits)

    monkeypatch.setattr(probe.Probe, "fit", fit_but_for_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        evaluate(root / "tiny", data, QUICK, tmp_path, Allocation())
    tasks = evaluate(root / "tiny", data, QUICK, tmp_path, Allocation()).block()["tasks"]
    assert len(calls) == 5 and tasks == {name: frozen.block()["tasks"][name] for name in tasks}


def test_unpacked_archives_are_the_same_data(data, tmp_path):
    for task in TASKS.values():
        archive = simulated("peer") / task.archive
        with zipfile.ZipFile(archive) if archive.suffix == ".zip" else tarfile.open(archive) as opened:
            opened.extractall(tmp_path / "peer" / task.name)
    assert read_benchmark("peer", tmp_path / "peer", tmp_path).manifest["parts"] == data.manifest["parts"]
    assert all(not text.startswith("GG") for (text,) in data.tables("aav")["test"]["proteins"].to_pylist())
    shutil.rmtree(tmp_path / "peer/fold/remote_homology/remote_homology_valid.lmdb")
    assert read_benchmark("peer", tmp_path / "peer", tmp_path).coverage()["missing"] == ["fold"]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_numpy_values_are_read_from_any_pickle_protocol(protocol):
    values = [np.array([1.5], ">f4"), np.array(2.5), np.float32(3.5), np.array([True, False]), [np.int64(7)]]
    assert databases.numbers_of(databases._load(pickle.dumps(values, protocol), "")) == [1.5, 2.5, 3.5, 1, 0, 7]


def test_a_bad_database_is_refused_and_its_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file = tmp_path / "peer/solubility_train.lmdb/data.mdb"
    file.parent.mkdir(parents=True)
    for contents, message in (
        (database_of([MakesAFolder()]), "record 0: .*it would call posix.mkdir"),
        (database_of([{"primary": "MKV", "solubility": 2}]), "record 0: solubility holds 2"),
        (database_of([{"primary": "MKV"}]), "no example of solubility"),
        (database_of([{"primary": "MKV" * 9000, "solubility": 1}])[:-9000], "truncated"),
        (b"<html>" * 9000, "no LMDB database"),
    ):
        file.write_bytes(contents)
        with pytest.raises(InputError, match=message):
            read_benchmark("peer", tmp_path / "peer", tmp_path / "store")
    assert not (tmp_path / "ran").exists() and not list((tmp_path / "store").iterdir())
