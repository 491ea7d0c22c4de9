import csv
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plmflow.benchmarks.probes.metrics import Outcomes

from support.data import RESIDUES, fasta, mutate, protein
from support.hugging_face import random_published
from support.workdir import build, current_plan, plmflow

TEXTS = [protein(row, 40) for row in range(240)]
CHARGES = [sum(map(text.count, "KR")) - sum(map(text.count, "DE")) + row / 1000 for row, text in enumerate(TEXTS)]
SIGNS = ["positive" if charge > 0.5 else "other" for charge in CHARGES]
SETS = ["train"] * 120 + ["valid"] * 40 + ["test"] * 80


def write(name, **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


@pytest.fixture
def embeddings(workdir):
    model, tokenizer = random_published("EsmcForMaskedLM", max_position_embeddings=128), transformers.EsmcTokenizer()
    model.save_pretrained("model")
    with torch.no_grad():
        states = model(**tokenizer(TEXTS, return_tensors="pt"), output_hidden_states=True).hidden_states[-1]
    return states[:, 1:-1].mean(1).double().numpy()


def probed(capfd, *tables):
    plmflow(capfd, "evaluate", "model", "--out", "out.json", "--probe", *tables)
    return json.loads(Path("out.json").read_text())["probes"]


def fitted(features, labels, penalty):
    is_text = labels.dtype.kind == "U"
    model = LogisticRegression(C=1 / penalty, max_iter=2000) if is_text else Ridge(penalty)
    return make_pipeline(StandardScaler(), model).fit(features, labels)


def by_scikit_learn(features, labels):
    models = [fitted(features[:120], labels[:120], 10.0**power) for power in range(5, -2, -1)]
    valid, truth = features[120:160], labels[120:160]
    if labels.dtype.kind == "U":
        return min(models, key=lambda of: log_loss(truth, of.predict_proba(valid))).score(features[160:], labels[160:])
    best = min(models, key=lambda of: mean_squared_error(truth, of.predict(valid)))
    return spearmanr(best.predict(features[160:]), labels[160:]).statistic


def test_a_probe_equals_scikit_learn_on_the_embeddings_of_transformers(embeddings, capfd):
    tasks = {"sign": SIGNS, "net.charge": CHARGES}
    found = probed(capfd, *(write(f"{name}.csv", sequence=TEXTS, label=of, split=SETS) for name, of in tasks.items()))
    shares = np.array([[text.count(letter) / 40 for letter in RESIDUES] for text in TEXTS])
    for (name, labels), metric in zip(tasks.items(), ("accuracy", "spearman"), strict=True):
        block, labels = found[name], np.array(labels)
        assert (block["metric"], block["examples"]) == (metric, 80)
        assert block["score"] == pytest.approx(by_scikit_learn(embeddings, labels), abs=1e-3)
        assert block["baselines"]["composition"]["score"] == pytest.approx(by_scikit_learn(shares, labels), abs=1e-3)
        assert block["chance"] < block["interval"][0] < block["score"] < block["interval"][1]


@pytest.mark.slow
def test_folds_are_each_predicted_from_the_others_and_shuffled_labels_give_chance(embeddings, capfd):
    folds, labels, shuffled = np.arange(240) % 3, np.array(CHARGES), random.Random(0).sample(CHARGES, 240)
    tables = [
        write(f"{name}.csv", sequence=TEXTS, label=of, fold=folds) for name, of in (("a", CHARGES), ("b", shuffled))
    ]
    true, chance = probed(capfd, *tables).values()
    each = [
        spearmanr(fitted(embeddings[~rows], labels[~rows], penalty).predict(embeddings[rows]), labels[rows]).statistic
        for rows, penalty in zip(folds == np.arange(3)[:, None], true["penalties"], strict=True)
    ]
    assert true["score"] == pytest.approx(np.mean(each), abs=1e-3)
    assert chance["interval"][0] < 0 < chance["interval"][1] < true["interval"][0]


def test_the_tested_labels_have_no_say_in_the_tuning(embeddings, capfd):
    sets, noise = ["train"] * 160 + ["test"] * 80, [-100 * charge for charge in CHARGES[160:]]
    tasks = {"a": CHARGES, "b": CHARGES[:160] + noise}
    a, b = probed(
        capfd, *(write(f"{name}.csv", sequence=TEXTS, label=of, split=sets) for name, of in tasks.items())
    ).values()
    assert a["penalties"] == b["penalties"] and a["score"] == pytest.approx(-b["score"])


def test_the_nearest_homolog_gives_away_a_random_split_and_not_one_that_we_make(embeddings, capfd):
    texts = [mutate(protein(row // 3, 80), 12, row) for row in range(120)]
    labels = [random.Random(row // 3).choice("ab") for row in range(120)]
    at_random = write("random.csv", sequence=texts, label=labels, fold=np.arange(120) % 3)
    leaky, clean = probed(capfd, at_random, write("ours.csv", sequence=texts, label=["", *labels[1:]])).values()
    assert (leaky["with_homolog_in_train"], leaky["baselines"]["nearest_homolog"]["score"]) == (1, 1)
    assert clean["with_homolog_in_train"] == 0 and clean["baselines"]["nearest_homolog"]["score"] < 0.7
    assert (clean["division"]["by"], clean["units"], clean["left_out"]["no_label"]) == ("homology", 40, 1)


def test_intervals_cover_the_truth_although_relatives_are_right_or_wrong_together(monkeypatch):
    monkeypatch.setattr("plmflow.benchmarks.probes.metrics.REPLICATES", 100)
    rng, families, covered = np.random.default_rng(0), np.arange(600) // 10, 0
    for _ in range(100):
        hits = (rng.random(60) < 0.7)[families].astype(float)
        columns = dict.fromkeys(("model", "composition", "nearest_homolog"), hits) | {
            "family": families,
            "has_homolog": hits * 0,
        }
        low, high = Outcomes(pa.table(columns | dict.fromkeys(("label", "fold"), [1] * 600)), "accuracy").summary()[
            "interval"
        ]
        covered += low <= 0.7 <= high
    assert 86 <= covered < 100


def test_a_few_held_out_families_give_no_interval_and_one_proteins_mutants_give_that_of_the_rows(embeddings, capfd):
    texts, labels = [mutate(protein(row // 20), 2, row) for row in range(80)], ["TRUE", "FALSE", "FALSE", "NA"] * 20
    tables = [
        write(f"{name}.csv", sequence=texts, label=labels, fold=folds)
        for name, folds in (("families", np.arange(80) // 40), ("mutants", np.arange(80) % 3 - 1))
    ]
    families, mutants = probed(capfd, *tables).values()
    assert (families["units"], families["interval"], families["baselines"]["composition"]["gain"]["p_value"]) == (
        4,
        None,
        None,
    )
    assert (mutants["units"], mutants["examples"], mutants["classes"]) == (40, 40, ["FALSE", "TRUE"])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"solubility": SIGNS}, "it is not clear which of sequence, solubility holds the labels"),
        ({"label": [*[1, 2, 4] * 79, 8, 8, ">100"]}, "row 241: label '>100' is not a number"),
        ({"label": ["a"] * 240}, "240 labelled rows have 1 different labels"),
        ({"label": SIGNS, "split": ["tset", *SETS[1:]]}, "row 2: split is 'tset'"),
        ({"label": SIGNS, "split": ["train"] * 240}, "none of its labelled rows is for testing"),
        ({"label": SIGNS, "fold": ["a.1.1"] * 240}, "the column 'fold' has 0 different whole numbers"),
    ],
    ids=range(6),
)
def test_a_table_that_is_no_task_is_explained(embeddings, capfd, columns, message):
    table = write("in.csv", sequence=TEXTS, **columns)
    assert message in plmflow(capfd, "evaluate", "model", "--out", "out.json", "--probe", table, status=2).err


@pytest.fixture
def study(workdir):
    """The release holds the first ten of the forty tested proteins, and a close relative of each of the next five."""
    texts = [protein(row, 80) for row in range(100)]
    write("task.csv", sequence=texts, label=[row % 2 for row in range(100)], split=["test"] * 40 + ["train"] * 60)
    known = [
        *texts[:10],
        *(mutate(text, 3) for text in texts[10:15]),
        *(protein(f"other {row}", 80) for row in range(1, 31)),
    ]
    Path("known.fasta").write_text(fasta(enumerate(known)))
    probes = {"probes": {"task": {"source": "task.csv"}}}
    return workdir.study({"1": list(enumerate(known))}, benchmarks=probes, methods={"continual": None})


@pytest.mark.slow
def test_a_probe_is_in_every_result_has_exposure_and_can_be_kept_out_of_training(study, capfd):
    build("results/copep/1/continual.json")
    result = study.json("results/copep/1/continual.json")
    plmflow(capfd, "evaluate", "1/continual", "--out", "direct.json", "--probe", "task.csv")
    assert study.json("direct.json")["probes"] == result["probes"]
    assert "probes.task\t" in plmflow(capfd, "models").out
    build("results/exposure/scores/1/continual.json")
    strata = study.json("results/exposure/scores/1/continual.json")["test_sets"]["task"]["strata"]
    assert {name: of["examples"] for name, of in strata.items() if of["examples"]} == {"exact": 10, "90": 5, "none": 25}
    pooled = sum(of["examples"] * (of["score"] or 0) for of in strata.values()) / 40
    assert pooled == pytest.approx(result["probes"]["task"]["score"])
    header, first, *_ = plmflow(capfd, "exposure", "task.csv").out.splitlines()
    assert header.startswith("sequence\tlabel\tsplit\tfirst_exact") and first.endswith("\t0\ttest" + "\t1" * 5)

    Path("task.csv").write_text(Path("task.csv").read_text().replace(",0,test", ",1,test", 1))
    assert build("results/copep/1/continual.json") == {"probe_data": 1, "probe": 1, "result": 1}
    study.configure(decontamination={"against": ["task"]})
    build("results/copep/1/continual.json")
    assert study.json("results/copep/1/continual.json")["corpora"][0]["sequences"] == 30


@pytest.mark.slow
def test_the_leakage_study_leaks_a_probes_tested_proteins_and_compares_the_conditions_on_it(study, embeddings, capfd):
    split = {"source": "known.fasta", "method": "sequences", "valid": 5, "stages": ["smith_waterman"], "audit": 0}
    model = {"layers": 1, "width": 8, "heads": 2, "intermediate_size": 8, "max_length": 32}
    training = {"steps": 3, "warmup_steps": 1, "batch_size": 4, "learning_rate": 0.1}
    leakage = {"split": "known", "probe": "task", "reference": "model", "model": model, "training": training}
    study.configure(splits={"known": split}, leakage=leakage)
    for job in current_plan().groups["leakage"]:
        assert not build(job).keys() & {"leakage_pfam", "head"}
    results = {name: study.json(f"results/leakage/{name}.json") for name in ("clean", "leaky", "leaky10x", "reference")}
    corpora = [(of["corpus"]["sequences"], of["corpus"]["leaked"]) for of in results.values() if "corpus" in of]
    assert corpora == [(25, 0), (65, 40), (65, 40)]
    comparison, scores = (
        study.json("results/leakage/comparison.json"),
        {name: of["probes"]["task"] for name, of in results.items()},
    )
    assert comparison["scores"] == {
        name: {key: of[key] for key in ("score", "interval")} for name, of in scores.items()
    }
    for pair in comparison["pairs"]:
        assert pair["difference"] == pytest.approx(scores[pair["b"]]["score"] - scores[pair["a"]]["score"])
        assert pair["interval"][0] <= pair["difference"] <= pair["interval"][1]
    assert len(comparison["pairs"]) == 6 and "unknown to plmflow" in comparison["caveat"]
    assert [name for name, of in results.items() if "caveat" in of] == ["reference"]
    plmflow(capfd, "report")
    assert f"{scores['leaky']['score']:.3f}" in Path("results/report.html").read_text()
    assert "leakage/leaky10x" in plmflow(capfd, "models").out
