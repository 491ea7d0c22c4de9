"""Published weights on real data, against the published numbers."""

import shutil

import pytest

from support.benchmarks import evaluated, published_esm2, read_csv
from support.data import shared

pytestmark = pytest.mark.long

TABLES = {"spearman": "Spearman", "auc": "AUC", "mcc": "MCC", "ndcg": "NDCG", "top_recall": "Top_recall"}


# With multi-mutants, a crop, and for 8M a window. perf/proteingym.py runs the slower assays too.
QUICK = ("AMFR", "IF1", "KCNH2", "TCRG1")


@pytest.mark.parametrize(("size", "prefixes"), [("8M", (*QUICK, "NPC1")), ("35M", QUICK)])
def test_esm2_gives_proteingyms_published_values(size, prefixes, tmp_path, capfd):
    source, folder = shared("proteingym"), tmp_path / "proteingym"
    folder.mkdir()
    for file in (source / "DMS_substitutions.csv", *(source / "assays").iterdir()):
        if file.name.startswith(prefixes) or file.parent == source:
            shutil.copy(file, folder)
    block = evaluated(capfd, published_esm2(size), tmp_path / "out.json", "--proteingym", folder)["proteingym"]
    assert (len(block["assays"]), len(block["missing"]), block["complete"]) == (
        len(prefixes),
        217 - len(prefixes),
        False,
    )
    for metric, name in TABLES.items():
        table = read_csv(source / f"published/DMS_substitutions_{name}_DMS_level.csv.gz")
        published = {row["DMS ID"]: float(row[f"ESM2 ({size})"]) for row in table if row["DMS ID"] in block["assays"]}
        assert {name: assay[metric] for name, assay in block["assays"].items()} == pytest.approx(published, abs=0.002)


def test_esm2_gives_dgebs_published_values(tmp_path, capfd):
    block = evaluated(capfd, published_esm2("8M"), tmp_path / "out.json", "--dgeb", shared("dgeb"))["dgeb"]
    task = block["tasks"]["convergent_enzymes_classification"]
    published = {
        int(row["layer"]): float(row["value"])
        for row in read_csv(shared("dgeb/leaderboard_primary_metrics.csv"))
        if (row["model"], row["task"]) == ("facebook/esm2_t6_8M_UR50D", "convergent_enzymes_classification")
    }
    assert {block["blocks"][name]: f1 for name, f1 in task["layers"].items()} == pytest.approx(published, abs=0.005)
    assert (task["score"], len(block["missing"]), block["complete"]) == (task["layers"]["last"], 13, False)
