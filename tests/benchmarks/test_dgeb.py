import shutil

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import torch

from plmflow.benchmarks.benchmark import BenchmarkConfig
from plmflow.benchmarks.dgeb.scoring import embed
from plmflow.benchmarks.dgeb.tasks import REVISIONS, TASKS
from plmflow.benchmarks.evaluation import evaluate, held_out_proteins, read_benchmark, score_on_proteins
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.models.checkpoint import load_checkpoint, save_checkpoint

from support.benchmarks import read_csv, simulated, tiny_checkpoint, tiny_model
from support.data import protein, shared
from support.reference_amplify import reference_logits


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The simulated data, with the awkward cases of retrieval: ties, a query in the corpus, and poor judgements."""
    folder = tmp_path_factory.mktemp("dgeb")
    tiny_checkpoint(folder / "tiny", layers=3, max_length=48)
    shutil.copytree(simulated("dgeb"), folder / "files")
    corpus, queries, links = (
        next((folder / "files" / name).rglob(f"{split}*"))
        for name, split in (("euk_retrieval", "train"), ("euk_retrieval", "test"), ("euk_retrieval_qrels", "train"))
    )
    rows, asked, judged = (pq.read_table(file).to_pylist() for file in (corpus, queries, links))
    twins = [row | {"Entry": f"{'AZ'[index % 2]}{index}"} for index, row in enumerate(rows[:24])]
    pq.write_table(pa.Table.from_pylist(rows + twins + asked[:4]), corpus)
    judged = [link | {"fuzz_ratio": 0.5} for link in judged[:5]] + judged[5:]
    judged += [judged[9] | {"corpus_id": row["Entry"]} for row in rows[20:30]]
    pq.write_table(pa.Table.from_pylist(judged), links)
    return folder


@pytest.fixture(scope="module")
def data(root):
    return read_benchmark("dgeb", root / "files", root)


@pytest.fixture(scope="module")
def evaluation(root, data):
    return evaluate(root / "tiny", data, BenchmarkConfig(), root, Allocation())


def test_every_task_agrees_with_the_dgeb_package_on_the_same_embeddings(root, evaluation, monkeypatch):
    dgeb = pytest.importorskip("dgeb", reason="the dgeb package is not installed")
    from datasets import Dataset, DatasetDict

    def load(data_set):
        files = (root / "files" / data_set.path.partition("/")[2]).rglob("*.parquet")
        return DatasetDict({file.name.partition("-")[0]: Dataset(pq.read_table(file)) for file in files})

    class Model:
        layers, hf_name = (0, 1), "tiny"
        metadata = dict(hf_name="tiny", num_layers=3, num_params=1, embed_dim=16)  # noqa: C408, RUF012

        def encode(self, sequences):
            return embed(load_checkpoint(root / "tiny"), list(sequences), "").numpy()

    monkeypatch.setattr(dgeb.tasks.tasks.Dataset, "load", load)
    ours = evaluation.block()["tasks"]
    tasks = dgeb.get_tasks_by_modality(dgeb.Modality.PROTEIN)
    assert sorted(task.metadata.id for task in tasks) == sorted(ours)
    for task in tasks:
        name, metric = task.metadata.id, task.metadata.primary_metric_id
        theirs = [next(m.value for m in layer.metrics if m.id == metric) for layer in task().run(Model()).results]
        assert (ours[name]["metric"], *ours[name]["layers"].values()) == pytest.approx((metric, *theirs), abs=1e-5), (
            name
        )
        assert 0 < ours[name]["score"] == max(ours[name]["layers"].values()) < 1, name


def test_the_tasks_metrics_and_revisions_are_the_leaderboards():
    rows = [row for row in read_csv(shared("dgeb/leaderboard_primary_metrics.csv")) if "esm2_t6" in row["model"]]
    assert {row["task"]: row["metric"] for row in rows} == {name: task.metric for name, task in TASKS.items()}
    for row in rows:
        task = TASKS[row["task"]]
        assert all(
            f"tattabio/{name}@{REVISIONS[name]}" in row["datasets"] for name in (task.proteins, task.links) if name
        )


@pytest.mark.parametrize("architecture", ["amplify", "esm2"])
def test_a_long_protein_keeps_its_end_tokens_and_the_layers_are_the_published_lists(architecture, tmp_path):
    model, sequence = tiny_model(architecture, layers=4), protein(0, 600)
    tokens = [model.alphabet.start, *map(model.alphabet.tokens.index, sequence[:510]), model.alphabet.end]
    ours = embed(model, ["MKV", sequence], "")[1]
    if architecture == "esm2":
        from transformers import EsmForMaskedLM

        save_checkpoint(model, tmp_path / "model")
        states = EsmForMaskedLM.from_pretrained(tmp_path / "model")(torch.tensor([tokens]), output_hidden_states=True)
        expected = [states.hidden_states[index][0].mean(dim=0) for index in (2, 3)]
    else:
        expected = [amplify_block_output(model, tokens, blocks).mean(dim=0) for blocks in (3, 4)]
    torch.testing.assert_close(ours, torch.stack(expected).float(), atol=1e-4, rtol=0)


def amplify_block_output(model, tokens, blocks):
    """From the reference, cut after some blocks. Its final norm is undone."""
    dropped = tuple(f"transformer_encoder.{index}." for index in range(blocks, model.config.layers))
    weights = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith(dropped)}
    plain = {"layer_norm_2.weight": torch.ones(16), "decoder.weight": torch.eye(16), "decoder.bias": torch.zeros(16)}
    normed = reference_logits(weights | plain, tokens, 2)
    # The norm is x / sqrt(mean(x²) + 1e-5), which can be solved for x.
    return normed * torch.sqrt(1e-5 / (1 - normed.square().mean(dim=1, keepdim=True)))


def test_a_subset_is_scored_from_the_stored_outcomes(data, evaluation):
    tested = list(held_out_proteins(data.folder))
    assert {found.task for found in tested} == set(TASKS) and len(set(tested)) == len(tested)
    names = [name for name in TASKS if score_on_proteins(evaluation.folder, name, [])]
    assert len(names) == 5
    for name in names:
        sequences = [found.sequence for found in tested if found.task == name]
        assert score_on_proteins(evaluation.folder, name, sequences)[0] == evaluation.block()["tasks"][name]["score"]
    sequences = [found.sequence for found in tested if found.task == "arch_retrieval"]
    halves = [score_on_proteins(evaluation.folder, "arch_retrieval", sequences[start::2]) for start in (0, 1)]
    assert halves[0] != halves[1] and [count for _, count in halves] == [16, 16]
    assert np.mean([score for score, _ in halves]) == pytest.approx(
        evaluation.block()["tasks"]["arch_retrieval"]["score"]
    )


def test_csv_and_the_hubs_cache_are_read_and_what_is_lacking_is_named(root, data, tmp_path):
    folder = shutil.copytree(root / "files", tmp_path / "files")
    for file in list(folder.glob("ecoli*/data/*.parquet")):
        pyarrow.csv.write_csv(pq.read_table(file), file.parent.with_name("genes.csv"))
        file.unlink()
    snapshots = folder / "datasets--tattabio--mopb_clustering/snapshots"
    shutil.copytree(folder / "cyano_operonic_pair", snapshots / "an older one")
    (folder / "mopb_clustering").rename(snapshots / REVISIONS["mopb_clustering"])
    shutil.rmtree(folder / "fefe_phylogeny_distances")
    shard = next(folder.glob("ec_classification/data/train*"))
    shard.rename(shard.with_name("train-00000-of-00002.parquet"))
    changed = read_benchmark("dgeb", folder, tmp_path)
    assert changed.coverage()["missing"] == ["ec_classification", "fefe_phylogeny"]
    assert all(changed.tables(name) == data.tables(name) for name in changed.parts)
    next(folder.glob("bac_arch_bigene/data/*")).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="no Parquet table of Seq1, Seq2"):
        read_benchmark("dgeb", folder, tmp_path)


def test_the_real_folder_is_read_as_a_partial_benchmark(tmp_path):
    data = read_benchmark("dgeb", shared("dgeb"), tmp_path)
    assert [len(table) for table in data.tables(*data.parts).values()] == [2000, 400]
    assert len(data.coverage()["missing"]) == 13
