import gzip
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import matthews_corrcoef, ndcg_score, roc_auc_score

from plmflow.benchmarks.evaluation import read_benchmark
from plmflow.benchmarks.proteingym.metrics import assay_metrics, summarise

from support.benchmarks import evaluated, read_csv, simulated, tiny_checkpoint
from support.data import shared
from support.workdir import plmflow

TABLES = {"spearman": "Spearman", "auc": "AUC", "mcc": "MCC", "ndcg": "NDCG", "top_recall": "Top_recall"}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_checkpoint(tmp_path_factory.mktemp("model") / "tiny", layers=1, max_length=128)


@pytest.fixture
def unpacked(tmp_path):
    folder = tmp_path / "gym"
    with zipfile.ZipFile(simulated("proteingym") / "DMS_ProteinGym_substitutions.zip") as archive:
        archive.extractall(folder)
    for name in ("DMS_substitutions.csv", "SIMULATED.txt"):
        shutil.copy(simulated("proteingym") / name, folder)
    return folder, sorted((folder / "DMS_ProteinGym_substitutions").iterdir())


def published_assays(name):
    """For each model, its value on each assay."""
    reference = {row["DMS_id"]: row for row in read_csv(shared("proteingym/DMS_substitutions.csv"))}
    table = read_csv(shared(f"proteingym/published/DMS_substitutions_{name}_DMS_level.csv.gz"))
    groups = [reference[row["DMS ID"]] for row in table]
    about = [{"protein": row["UniProt_ID"], "category": row["coarse_selection_type"]} for row in groups]
    return about, table


@given(st.integers(0, 2**32), st.integers(20, 80))
def test_metrics_equal_scipys_and_scikit_learns(seed, size):
    random = np.random.default_rng(seed)
    fitness, distinct = random.normal(size=size).round(1), random.normal(size=size)
    is_fit, tied = np.arange(size) % 3 == 0, distinct.round(1)
    ours = assay_metrics(fitness, is_fit, tied)
    assert ours["spearman"] == pytest.approx(spearmanr(fitness, tied)[0])
    assert ours["auc"] == pytest.approx(roc_auc_score(is_fit, tied))
    assert ours["mcc"] == pytest.approx(matthews_corrcoef(is_fit, tied >= np.median(tied)), abs=1e-12)
    expected = ndcg_score([fitness - fitness.min()], [distinct], k=size // 10)
    assert assay_metrics(fitness, is_fit, distinct)["ndcg"] == pytest.approx(expected)


def test_undefined_metrics_are_none_and_are_skipped():
    flat = assay_metrics(np.arange(20.0), np.ones(20, bool), np.zeros(20))
    assert (flat["spearman"], flat["auc"], flat["mcc"]) == (None, None, 0)
    summary = summarise([flat | {"protein": "A", "category": "c"}, {"protein": "B", "category": "c", "spearman": 0.5}])
    assert (summary["spearman"], summary["auc"]) == (0.5, None)


def test_real_scores_give_the_published_metrics():
    tables = {metric: {row["DMS ID"]: row for row in published_assays(name)[1]} for metric, name in TABLES.items()}
    files = sorted(shared("proteingym/assays").iterdir())
    assert len(files) == 7
    for file in files:
        rows, scored = read_csv(file), read_csv(shared("proteingym/scores") / file.name)
        fitness, is_fit = (np.array([float(row[name]) for row in rows]) for name in ("DMS_score", "DMS_score_bin"))
        scores = np.array([float(row.get("ESM2_8M_msa_range") or row["ESM2_8M"]) for row in scored])
        expected = {metric: float(table[file.name.split(".")[0]]["ESM2 (8M)"]) for metric, table in tables.items()}
        assert assay_metrics(fitness, is_fit == 1, scores) == pytest.approx(expected, abs=0.0006)


@pytest.mark.parametrize(("metric", "name"), TABLES.items())
def test_the_published_assays_average_to_the_published_summary_for_every_model(metric, name):
    about, table = published_assays(name)
    summaries = read_csv(shared(f"proteingym/published/Summary_performance_DMS_substitutions_{name}.csv.gz"))
    assert len(summaries) == 97
    for summary in summaries:
        cells = [row[summary["Model_name"]] for row in table]
        ours = summarise(
            (of | {metric: float(cell)} for of, cell in zip(about, cells, strict=True) if cell), resamples=2
        )
        assert ours[metric] == pytest.approx(float(summary[f"Average_{name}"]), abs=0.00051), summary["Model_name"]
        assert ours["categories"]["Binding"][metric] == pytest.approx(float(summary["Function_Binding"]), abs=0.00051)


def test_the_bootstrap_gives_the_published_error_of_the_gap_to_the_best_model():
    about, table = published_assays("Spearman")
    best, *others = read_csv(shared("proteingym/published/Summary_performance_DMS_substitutions_Spearman.csv.gz"))
    for model in (row for row in others if row["Model_name"].startswith("ESM2 ")):
        gaps = [float(row[model["Model_name"]]) - float(row[best["Model_name"]]) for row in table]
        ours = summarise(of | {"spearman": gap} for of, gap in zip(about, gaps, strict=True))
        error, (low, high) = ours["standard_error"]["spearman"], ours["interval"]["spearman"]
        assert error == pytest.approx(float(model["Bootstrap_standard_error_Spearman"]), abs=0.001)
        assert low < ours["spearman"] < high and high - low == pytest.approx(2 * 1.96 * error, rel=0.05)


def test_assays_are_averaged_by_protein_first_and_the_plain_mean_is_labelled():
    values = [("A", 0.2), ("A", 0.4), ("B", 0.9)]
    summary = summarise({"protein": name, "category": "Activity", "spearman": value} for name, value in values)
    assert (summary["spearman"], summary["plain_mean"]["spearman"]) == pytest.approx((0.6, 0.5))


def test_the_crop_to_the_alignment_scores_as_the_shorter_protein_would(checkpoint, tmp_path, capfd):
    sequence = read_csv(simulated("proteingym") / "DMS_substitutions.csv")[2]["target_seq"]
    sites = [(site, new) for site in range(20, 40) for new in "AW" if sequence[site - 1] != new]
    header = "DMS_id,UniProt_ID,coarse_selection_type,MSA_start,MSA_end,target_seq\n"
    targets = {"whole": ("", 0), "cropped": ("16,45", 0), "short": ("", 15), "outside": ("25,45", 0)}
    for name, (msa_range, shift) in targets.items():
        header += f"{name},P,Activity,{msa_range or ','},{sequence[15:45] if shift else sequence}\n"
        rows = [f"{sequence[at - 1]}{at - shift}{new},{at * 7 % 11},{at % 2}\n" for at, new in sites]
        (tmp_path / f"{name}.csv").write_text("mutant,DMS_score,DMS_score_bin\n" + "".join(rows))
    (tmp_path / "DMS_substitutions.csv").write_text(header)

    def spearmans(*flags):
        assays = evaluated(capfd, checkpoint, tmp_path / "o.json", "--proteingym", tmp_path, *flags)["proteingym"][
            "assays"
        ]
        return {name: assay["spearman"] for name, assay in assays.items()}

    found = spearmans()
    assert found["cropped"] == found["short"] != found["whole"] == found["outside"]
    assert spearmans("--no-msa-crop")["cropped"] == found["whole"]


def test_a_partial_folder_is_scored_and_says_what_it_lacks(checkpoint, unpacked, tmp_path, capfd):
    whole = evaluated(capfd, checkpoint, tmp_path / "whole.json", "--proteingym", simulated("proteingym"))
    assert whole["simulated"] and whole["proteingym"]["complete"] and not whole["proteingym"]["verified"]
    assert [assay["windowed"] for assay in whole["proteingym"]["assays"].values()].count(True) == 1
    folder, (gone, cut, packed, saved, *_) = unpacked
    gone.unlink()
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[:50]))
    packed.with_suffix(".csv.gz").write_bytes(gzip.compress(packed.read_bytes()))
    packed.unlink()
    saved.write_text("\ufeffAn assay\r\n" + saved.read_text().replace(",", ";").replace(".", ",").upper())
    block = evaluated(capfd, checkpoint, tmp_path / "part.json", "--proteingym", folder)["proteingym"]
    assert (block["complete"], block["missing"], list(block["partial"])) == (False, [gone.stem], [cut.stem])
    for file in (packed, saved):
        assert block["assays"][file.stem] == whole["proteingym"]["assays"][file.stem]
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("W1A,M,0.5,1", "line 2: W1A expects W at position 1, but the sequence has M"),
        ("M1A,M,high,1", "line 2: DMS_score 'high' is not a number"),
        ('M1A,M,"1,234",1', "may mark thousands or decimals"),
        ("M1A,M,0.5,2", "line 2: DMS_score_bin is 2"),
    ],
)
def test_a_bad_assay_is_refused_by_its_line(row, message, checkpoint, unpacked, tmp_path, capfd):
    folder, (file, *_) = unpacked
    file.write_text(f"mutant,mutated_sequence,DMS_score,DMS_score_bin\n{row}\n")
    error = plmflow(capfd, "evaluate", checkpoint, "--out", tmp_path / "o.json", "--proteingym", folder, status=2).err
    assert file.name in error and message in error
    assert list(tmp_path.iterdir()) == [folder]


def test_a_shortened_reference_file_does_not_make_a_whole_benchmark(unpacked, tmp_path):
    folder, _ = unpacked
    (folder / "SIMULATED.txt").unlink()
    coverage = read_benchmark("proteingym", folder, tmp_path).coverage()
    assert not coverage["complete"] and "lists 10 assays" in coverage["partial"]["DMS_substitutions.csv"]


def test_the_real_folder_is_read_as_a_partial_benchmark(tmp_path):
    data = read_benchmark("proteingym", shared("proteingym"), tmp_path)
    assert (len(data.parts), len(data.coverage()["missing"]), data.coverage()["partial"]) == (7, 210, {})
    assert len(data.tables("BLAT_ECOLX_Stiffler_2015")["mutants"]) == 4996
