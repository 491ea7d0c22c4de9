"""Every drawing at the paper's size and at the smallest, on made-up numbers."""

import random
from pkgutil import resolve_name

import pytest
from matplotlib.colors import to_hex

from plmflow.benchmarks.dgeb.tasks import TASKS
from plmflow.core.errors import InputError
from plmflow.figures.drawing.canvas import Style, drawn, save, styled
from plmflow.figures.table import Table, as_latex, write_tsv
from plmflow.methods.config import METHODS

from support.pictures import faults_of

CONDITIONS = ["clean", "leaky", "leaky10x", "homologs", "ur50", "reference"]


def made_up(years, methods):
    chance = random.Random(0)

    def score():
        value = chance.uniform(0.3, 0.4)
        return {"value": value, "low": value - 0.01, "high": value + 0.01, "seeds": 3}

    lines = [{"method": m, "year": y, **score()} for m in methods for y in years] + [
        {"method": "amplify_1m", **score()}
    ]
    steps = [row | {"position": 9e4 * years.index(row["year"]) + n * 1e4} for row in lines[:-1] for n in range(3)]
    points = [
        {"year": y, "set": s, "x": chance.random(), "y": chance.random()}
        for y in years
        for s in ("added", "forget")
        for _ in range(5)
    ]
    pairs = [
        {"first": a, "second": b, "sequences": 92_558_090, **score()} for a in years[:6] for b in years[:6] if a <= b
    ]
    curves = [
        {"panel": p, "condition": c, "step": n * 5e4, **score()}
        for p in ("loss", "perplexity")
        for c in CONDITIONS
        for n in range(8)
    ]
    bars = [
        {"panel": "sensitivity", "condition": c, "set": s, "stars": "***", **score()}
        for s in ("valid", "test")
        for c in CONDITIONS
    ]
    spans = [{"family": f"PF0{n}", "start": 1 + 90 * n, "stop": 200 + 40 * n, "profile_start": ""} for n in range(4)]
    return {
        "history:churn": [{"year": y, "added": chance.uniform(2e7, 9e7), "removed": 4e6} for y in years],
        "history:quantiles": [
            {
                "statistic": f"Molar extinction, oxidised {n}",
                "year": y,
                "first_year": years[0],
                "first_value": v,
                "value": v,
            }
            for n in range(8)
            for y in years
            for v in (-40, 250_000)
        ],
        "history:lineages": [
            {
                "name": "Pseudomonadati and friends of theirs",
                "level": min(n, 3),
                "domain": "D",
                "proteins": 9000 // (n + 1),
            }
            for n in range(90)
        ],
        "history:similarity": [{"percent_identity": n, "pairs": 20 * n} for n in range(101)],
        "history:exposure": [
            {"test_set": t, "year": y, "band": b, "proteins": 123456, "share": chance.random()}
            for t in ("validation", "proteingym", "peer", "dgeb", "mine")
            for b in ("exact", "90", "50", "30", "any")
            for y in years
        ],
        "history:release_map": [row | {"model": "amplify_1m"} for row in points],
        "history:churn_map": points,
        "history:method_maps": [
            row | {"model": m, "perplexity": 14.342, "spearman": -0.3} for m in methods for row in points
        ],
        "methods:perplexity": lines,
        "methods:best_of_each_year": lines,
        "methods:win_rates": [row | {"benchmark": name} for name in ("peer", "dgeb") for row in lines[:-1]],
        "methods:tasks": [
            row | {"task": task, "metric": "recall_at_50", "higher_is_better": False} for task in TASKS for row in lines
        ],
        "methods:trajectories": steps + lines[-1:],
        "methods:distributions": steps + lines[-1:],
        "methods:perplexity_by_lineage": [
            row | {"group": group, "depth": depth, "proteins": 50}
            for depth, group in enumerate(["all", "Eukaryota", "Metazoa"])
            for row in lines[:-1]
        ],
        "methods:intersections": pairs,
        "methods:large_model": [row for row in pairs if row["second"] in years[:2]],
        "methods:schedules": [{"schedule": s, "step": n * 2e4, **score()} for s in ("wsd", "cosine") for n in range(6)],
        "leakage:compute": [row for row in [*curves, *bars] if row["condition"] == "ur50"] + bars[-1:] + bars[5:6],
        "leakage:conditions": curves + bars,
        "leakage:case_study": [
            {"kind": "protein", "identifier": "$<script>$", "family": "PF00", "stop": 700},
            *(row | {"kind": "truth"} for row in spans),
            *(row | {"kind": "call", "model": f"ur50@{n}50000"} for n in range(7) for row in spans),
            *(
                {
                    "kind": "residue",
                    "model": f"ur50@{n}50000",
                    "start": 1,
                    "family_probability": 1,
                    "none_probability": 0,
                }
                for n in range(7)
            ),
        ],
    }


def table_of(tmp_path, rows, simulated=True):
    write_tsv(tmp_path / "figure.tsv", [row | {"simulated": simulated} for row in rows])
    return Table.read(tmp_path / "figure.tsv")


SIZES = {
    "paper": ([str(year) for year in range(2015, 2025)], [*METHODS, "replay_with_shrink"]),
    "least": (["2015_12"], ["replay"]),
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("drawing", made_up(*SIZES["least"]))
@pytest.mark.slow
def test_all_text_can_be_read(tmp_path, drawing, size):
    years, methods = SIZES[size]
    table = table_of(tmp_path, made_up(years, methods)[drawing])
    with styled():
        figure = drawn(resolve_name(f"plmflow.figures.drawing.{drawing}"), table, Style(years, methods))
        assert faults_of(figure) == []
    assert figure.get_suptitle() == "SIMULATED DATA" and figure.get_figwidth() <= 7


def test_the_check_of_text_can_fail(tmp_path):
    with styled():
        figure = drawn(
            resolve_name("plmflow.figures.drawing.history:churn"),
            table_of(tmp_path, [{"year": 1, "added": 1, "removed": 1}]),
            Style(),
        )
        figure.text(0.5, 0.5, "one"), figure.text(0.51, 0.5, "two"), figure.text(0.98, 0.2, "edge")
        assert faults_of(figure) == ["clipped: edge", "one on two"]


def test_a_line_holds_its_rows_and_keeps_its_colour_in_any_company(tmp_path):
    years, colours = ["a", "b", "c"], []
    for methods in (["replay", "mine"], ["joint", "mine", "continual", "replay"]):
        rows = [{"method": m, "year": y, "value": len(m) + n} for m in methods for n, y in enumerate(years) if n != 1]
        with styled():
            figure = drawn(
                resolve_name("plmflow.figures.drawing.methods:perplexity"),
                table_of(tmp_path, rows, False),
                Style(years, methods),
            )
        lines = {line.get_label().strip(): line for line in figure.axes[0].lines}
        assert lines["Replay"].get_xydata().tolist() == [[0, 6], [2, 8]] and not figure.get_suptitle()
        assert len({to_hex(line.get_color()) for line in lines.values()}) == len(methods)
        colours.append((lines["Replay"].get_color(), lines["mine"].get_color()))
    assert colours[0] == colours[1]


def test_a_users_style_applies_and_a_broken_one_is_named(tmp_path):
    (style := tmp_path / "mine.mplstyle").write_text("font.size: 11\n")
    table = table_of(tmp_path, made_up(["1"], ["replay"])["history:churn"])
    with styled(style):
        save(figure := drawn(resolve_name("plmflow.figures.drawing.history:churn"), table, Style()), tmp_path / "f.pdf")
    assert figure.axes[0].yaxis.label.get_fontsize() == 11
    assert [(tmp_path / f"f.{kind}").read_bytes()[1:4] for kind in ("pdf", "png")] == [b"PDF", b"PNG"]
    style.write_text("font.size: large enough\n")
    with pytest.raises(InputError, match=r"mine\.mplstyle: it is no matplotlib style"), styled(style):
        pass


def test_text_stays_text_in_spreadsheets_and_latex(tmp_path):
    names = ["=1+1", "-x", "'quoted", 'a "b"', r"50% of \input{x} & $y_1$"]
    table = table_of(tmp_path, [{"name": name, "year": "2015", "count": 2015, "value": -0.25} for name in names])
    assert table.texts("name") == names and table.numbers("value") == [-0.25] * 5
    assert not [line for line in (tmp_path / "figure.tsv").read_text().splitlines() if line[0] in "=-"]
    latex = as_latex(table, "Some names.")
    assert r"50\% of \textbackslash{}input\{x\} \& \$y\_1\$ & 2015 & 2,015 & -0.250 \\" in latex
    assert r"\caption{SIMULATED DATA. Some names.}" in latex
