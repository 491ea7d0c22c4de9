"""`snakemake figures` on the demo, shrunk: every drawing function, against the results behind it, and the reports."""

import csv
import json
import os
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pytest
from playwright.sync_api import sync_playwright

from plmflow.figures.drawing.canvas import Style, drawn, styled
from plmflow.figures.plan import Draw
from plmflow.figures.table import Table
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.job import Target
from plmflow.pipeline.plan import listed_jobs

from support.pictures import faults_of
from support.workdir import Workdir, build, current_plan

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("figures")]

YEARS, METHODS = ["2021", "2022"], ["continual", "replay"]
ATTACK = "<script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    demo = Workdir(tmp_path_factory.mktemp("figures")).init("--preset", "demo")
    table = demo.path / "config/releases.tsv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:3]))
    brief = {"warmup_steps": 2, "snapshot_steps": 10, "validate_steps": 10, "batch_size": 8, "learning_rate": 5e-3}
    demo.configure(methods=None)
    demo.configure(
        methods=dict.fromkeys(METHODS),
        seeds=[0, 1],
        training=brief | {"steps": 20, "decay_steps": 5},
        intersections={"years": YEARS, "large_pair": YEARS},
        benchmarks={"peer": {"source": "simulated/benchmarks/peer", "seeds": [0], "epochs": 1}},
        leakage={"training": brief | {"steps": 20, "cosine_steps": 20}, "control_steps": 20, "conditions": {}},
        figures={"sample": 100, "embedded": 30, "pairs": 200},
    )
    demo.configure(leakage={"head": {"epochs": 1, "batch_tokens": 2048, "learning_rate": 5e-3}})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(demo.path)
        plan = current_plan()
        needed = still_needed(plan, listed_jobs(plan))
        assert demo.planned("figures") == sorted(map(plan.describe, needed))
        # Running them in this process spares each job its start. Snakemake then makes one target of each rule again.
        for job in needed:
            if not job.output.exists():
                build(job)
        del os.environ["PLMFLOW_STUDY"]
    # The maps are left out, since a new process spends a minute on compiling UMAP.
    targets = (job for job in needed if isinstance(job, Target) and job.rule != "maps")
    again = {(job.rule, job.output.parts[1]): job.output for job in targets}.values()
    for path in again:
        (demo.path / path).unlink()
    demo.snakemake("figures", *again, timeout=1800)
    return demo


@pytest.fixture
def demo(built, monkeypatch):
    monkeypatch.chdir(built.path)
    return built


def rows(name):
    with Path(f"results/{'figures' if 'fig' in name or 'timeline' in name else 'tables'}/{name}.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def mean_of(result, *keys):
    values = result["seeds"]
    for key in keys:
        values = [value[key] for value in values]
    return pytest.approx(sum(values) / len(values))


def test_every_figure_is_three_files_says_that_it_is_simulated_and_can_be_read(demo):
    figures = [job for job in listed_jobs(current_plan()) if isinstance(job, Draw)]
    assert len(figures) == 24 and demo.planned("figures") == []
    for job in figures:
        assert [job.output.with_suffix(f".{kind}").read_bytes()[1:4] for kind in ("pdf", "png")] == [b"PDF", b"PNG"]
        with styled():
            figure = drawn(
                resolve_name(f"plmflow.figures.drawing.{job.function}"), Table.read(job.table.output), Style(YEARS)
            )
            assert (job.output, faults_of(figure)) == (job.output, [])
        assert "SIMULATED" in figure.get_suptitle()
    assert all("SIMULATED" in path.read_text() for path in Path("results/tables").glob("*/*.tex"))


def test_maps_say_that_they_are_of_the_first_seed_and_bear_its_scores(demo):
    assert {row.get("first_seed_only") for number in (7, 8, 9) for row in rows(f"copep/fig{number}")} == {"yes"}
    firsts = {name: demo.json(f"results/copep/{YEARS[-1]}/{name}.json")["seeds"][0] for name in METHODS}
    assert {row["model"]: (float(row["perplexity"]), float(row["spearman"])) for row in rows("copep/fig9")} == {
        name: pytest.approx((first["validation"]["perplexity"], first["proteingym"]["spearman"]))
        for name, first in firsts.items()
    }


def test_copeps_tables_hold_their_results(demo):
    results = {(year, name): demo.json(f"results/copep/{year}/{name}.json") for name in METHODS for year in YEARS}
    for name, keys in {"fig4": ("validation", "perplexity"), "fig5": ("proteingym", "spearman")}.items():
        found = {(row["year"], row["method"]): float(row["value"]) for row in rows(f"copep/{name}")}
        assert found == {entry: mean_of(result, *keys) for entry, result in results.items()}
        assert all(float(row["low"]) < float(row["value"]) < float(row["high"]) for row in rows(f"copep/{name}"))
    for name, benchmark in {"fig14": "peer", "fig15": "dgeb"}.items():
        found = rows(f"copep/{name}")
        assert len(found) == 14 * 4
        for row in (row for row in found if row["low"]):
            assert float(row["value"]) == mean_of(
                results[row["year"], row["method"]], benchmark, "tasks", row["task"], "score"
            )
    assert [float(row["replay"]) for row in rows("copep/table1")] == [
        mean_of(results[y, "replay"], "proteingym", "auc") for y in YEARS
    ]
    assert [row["method"] for row in rows("copep/table2")] == ["first_year", *METHODS]
    assert float(rows("copep/table2")[-1]["perplexity"]) == mean_of(
        results["2022", "replay"], "validation", "perplexity"
    )
    assert [(row["distribution"], row["value"]) for row in rows("copep/table3")] == [
        ("Uniform(0, 1)", "0.357495045651384")
    ]
    assert {(row["the_paper"], row["comparable"]) for row in rows("copep/published")} == {
        ("4.535", "no"),
        ("4.568", "no"),
        ("4.342", "no"),
    }

    summary = demo.json("results/ledger/2022/summary.json")
    assert [(int(row["added"]), int(row["removed"])) for row in rows("copep/fig2")] == [
        (summary["added"], summary["forget"])
    ]
    assert int(rows("copep/table4")[1]["proteins"]) == summary["records"] + summary["duplicates"]
    for name, section in {"fig3": "intersections", "fig20": "large_model"}.items():
        for row in rows(f"copep/{name}"):
            assert float(row["value"]) == mean_of(
                demo.json(f"results/{section}/{row['first']}-{row['second']}.json"), "validation", "accuracy"
            )
    for row in rows("copep/fig11"):
        points = demo.json(f"results/trajectories/{row['year']}/{row['method']}.json")["points"]
        assert float(row["value"]) == max(point["spearman"] for point in points)
    assert [row["step"] for row in rows("copep/fig12") if row["method"] == "replay"] == ["10", "20", "20", "30", "35"]
    assert rows("copep/fig13") == [row for row in rows("copep/fig12") if row["year"] == "2022"]
    rates = [
        entry["all_checkpoints"]
        for name in ("peer", "dgeb")
        for entry in demo.json(f"results/win_rates/{name}.json")["entries"]
    ]
    assert [float(row["value"]) for row in rows("copep/fig6")] == rates
    whole = {(row["year"], row["method"]): float(row["value"]) for row in rows("copep/fig18") if row["group"] == "all"}
    assert whole == {entry: pytest.approx(result["validation"]["perplexity"]) for entry, result in results.items()}
    assert sum(int(row["proteins"]) for row in rows("copep/fig16") if row["level"] == "0") == 200
    assert sum(int(row["pairs"]) for row in rows("copep/fig17")) == 200
    assert (
        float(rows("copep/fig19")[-1]["value"])
        == demo.json("results/schedules/cosine.json")["validation"]["perplexity"]
    )
    lengths = [float(row["value"]) for row in rows("copep/fig10") if row["statistic"] == "Length"]
    assert lengths == demo.json("results/analyses/statistics/2022.json")["quantiles"]["Length"]
    assert [len(rows(f"copep/fig{number}")) for number in (7, 8, 9)] == [2 * 30, 2 * 30, 2 * 2 * 30]


def test_the_leakage_papers_tables_hold_their_results(demo):
    for row in (row for row in rows("leakage/fig5") if row["panel"] == "sensitivity"):
        assert float(row["value"]) == demo.json(f"results/leakage/{row['condition']}.json")["sensitivity"][row["set"]]
    control = demo.json("results/leakage/ur50.json")["checkpoints"]
    assert [float(row["value"]) for row in rows("leakage/fig2") if row["set"] == "test"] == [
        of["sensitivity"]["test"] for of in control
    ]
    for name, case in {"fig3": "checkpoints", "fig6": "conditions"}.items():
        models = demo.json(f"results/leakage/cases/{case}.json")["models"]
        found = [float(row["family_probability"]) for row in rows(f"leakage/{name}") if row["kind"] == "residue"]
        assert found == [value for model in models for value in model["family_probability"]]
    sets = demo.json("results/leakage/datasets.json")["sets"]
    assert {row["set"]: int(row["domains"]) for row in rows("leakage/table1")} == {
        name: of["domains"] for name, of in sets.items()
    }
    exposed = [row["exposed"] / row["proteins"] for row in demo.json("results/exposure/timeline.json")["rows"]]
    assert [float(row["share"]) for row in rows("exposure/timeline")] == exposed


def test_restyling_redraws_one_figure_and_nothing_else(demo, tmp_path):
    copy, figure = demo.copy(tmp_path / "copy"), Path("results/figures/copep/fig4.png")
    before = copy.contents()
    copy.snakemake(figure, "--config", "figures={colours: {replay: AA3377}}")
    changed = {path for path, _ in copy.contents().items() - before.items() if "receipts" not in path.parts}
    assert changed == {figure, figure.with_suffix(".pdf")} and copy.contents()[figure][0] != before[figure][0]


def test_snakemakes_own_report(demo, tmp_path):
    demo.snakemake("figures", "--report", tmp_path / "report.html")
    assert "Validation perplexity by year." in (tmp_path / "report.html").read_text()


def test_the_report_in_a_browser_with_no_network(demo, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    copy = demo.copy(tmp_path / "<b>copy")
    for name, key in {"copep/2022/replay": "method", "leakage/cases/conditions": "identifier"}.items():
        (copy.path / f"results/{name}.json").write_text(json.dumps(copy.json(f"results/{name}.json") | {key: ATTACK}))
    copy.configure(validation={"seed": 1})
    copy.run("plmflow", "report", "--out", tmp_path / "mailed.html")
    problems, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_context(offline=True).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "mailed.html").as_uri())
        assert (problems, [url for url in requests if not url.startswith("data:")]) == ([], [page.url])
        assert page.title() == "<b>copy: plmflow report" and page.locator("script").count() == 0
        assert ATTACK in page.locator("#leaderboard ~ table").first.inner_text()
        assert f"conditions.json ({ATTACK})" in page.locator("body").text_content()
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).length") == 25
        sections = "Ledger, Splits, Training data, Leaderboard, Training curves, Leakage, Figures, Tables, Provenance"
        assert page.locator("h2").all_inner_texts() == sections.split(", ")
        years = page.locator("#leaderboard + p + table td:nth-child(2)").all_inner_texts()
        assert years == ["2022"] * 3 + ["2021"] * 2
        assert (
            page.locator("#leaderboard + p + table mark").count() == len(years)
            and not page.locator("#ledger + p + table mark").count()
        )
