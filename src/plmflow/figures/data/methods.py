"""The methods' scores: CoPeP's Figures 3 to 6, 11 to 15 and 18 to 20, and its Tables 1 to 3."""

from plmflow.core.documents import Document
from plmflow.figures.data.results import Results, at, estimate


def perplexity(results: Results) -> list[Document]:
    baseline = {"baseline": at(results.of("results")[0], "validation", "baseline")}
    return [row | baseline for row in _by_year(results, "validation", "perplexity")]


def spearman(results: Results) -> list[Document]:
    return _by_year(results, "proteingym", "spearman")


def peer_tasks(results: Results) -> list[Document]:
    return _by_task(results, "peer")


def dgeb_tasks(results: Results) -> list[Document]:
    return _by_task(results, "dgeb")


def _by_year(results: Results, *keys: str) -> list[Document]:
    """A published checkpoint has no year."""
    return [
        {
            "method": of.get("method") or of["reference"],
            "year": of.get("year"),
            **estimate(of, *keys),
            **_coverage(of[keys[0]]),
        }
        for of in (*results.of("results"), *results.of("references"))
    ]


def _by_task(results: Results, benchmark: str) -> list[Document]:
    return [
        {"task": name, "metric": task["metric"], "higher_is_better": task["higher_is_better"], **row}
        for name, task in results.of("results")[0][benchmark]["tasks"].items()
        for row in _by_year(results, benchmark, "tasks", name, "score")
    ]


def _coverage(block: Document) -> Document:
    return {"complete": block["complete"]} if "complete" in block else {}


def win_rates(results: Results) -> list[Document]:
    return [
        {
            "benchmark": of["benchmark"],
            "method": entry["method"],
            "year": entry["year"],
            "value": entry["all_checkpoints"],
        }
        | {"same_year": entry["same_year"], **_coverage(of)}
        for of in results.of("win_rates")
        for entry in of["entries"]
    ]


def trajectories(results: Results) -> list[Document]:
    """`position` lays a model that restarts each year beside the continual ones."""
    rows = []
    for of in results.of("trajectories"):
        shift = results.context["task_ends"][of["year"]] - of["points"][-1]["step"]
        rows += [
            {"method": of["method"], "year": of["year"], "step": point["step"], "position": point["step"] + shift}
            | {"value": point["spearman"], **_coverage(of)}
            for point in of["points"]
        ]
    return rows + _by_year(Results({"references": results.of("references")}, {}), "proteingym", "spearman")


def best_of_each_year(results: Results) -> list[Document]:
    best: dict[tuple[str, str], Document] = {}
    for row in (row for row in trajectories(results) if row["value"] is not None):
        if (key := (row["method"], row["year"])) not in best or row["value"] > best[key]["value"]:
            best[key] = row
    return list(best.values())


def later_years(results: Results) -> list[Document]:
    """The first year is every method's alike, and starts from nothing."""
    (first, first_end), *later = results.context["task_ends"].items()
    rows = trajectories(results)
    return [row for row in rows if not later or (row["year"] != first and row.get("position", first_end) >= first_end)]


def perplexity_by_lineage(results: Results) -> list[Document]:
    rows = []
    for of in results.of("results"):
        block = of["lineages"]
        about = {"method": of["method"], "year": of["year"]}
        rows.append(about | {"group": "all", "depth": 0, "proteins": block["proteins"], "value": block["perplexity"]})
        rows += [
            about
            | {
                "group": group["name"],
                **{key: group[key] for key in ("depth", "proteins")},
                "value": group["perplexity"],
            }
            for group in block["groups"]
        ]
    return rows


def intersections(results: Results) -> list[Document]:
    return [
        {"first": of["years"][0], "second": of["years"][1], **estimate(of, "validation", "accuracy")}
        | {"sequences": of["corpora"][0]["sequences"]}
        for of in results.of("results")
    ]


def schedules(results: Results) -> list[Document]:
    """The curves are the first seed's."""
    rows: list[Document] = []
    for of in results.of("results"):
        points = dict(of["curves"]["perplexity"]) | {of["steps"]: of["validation"]["perplexity"]}
        rows += [{"schedule": of["schedule"], "step": step, "value": value} for step, value in points.items()]
    return rows


def auc_table(results: Results) -> list[Document]:
    rows: dict[str, Document] = {year: {"year": year} for year in results.context["task_ends"]}
    for of in results.of("results"):
        rows[of["year"]] |= {of["method"]: estimate(of, "proteingym", "auc")["value"]}
    return [row | _coverage(results.of("results")[0]["proteingym"]) for row in rows.values()]


def long_run_table(results: Results) -> list[Document]:
    rows = []
    for of in (*results.of("results"), *results.of("references")):
        found = estimate(of, "validation", "perplexity")
        about = {"method": of.get("method") or of["reference"], "steps": of.get("steps")}
        rows.append(about | {"perplexity": found.pop("value"), **found})
    return rows


def hyperparameter_table(results: Results) -> list[Document]:
    winners = {of["method"]: of["winner"]["values"] for of in results.of("searches")}
    rows = []
    for method, settings in results.context["hyperparameters"].items():
        for name, of in settings.items():
            found = at(winners, method, name)
            rows.append(
                {
                    "method": method,
                    "hyperparameter": name.removeprefix(f"{method}."),
                    "distribution": _distribution(of) if "low" in of else "fixed",
                    "value": of["value"] if found is None else found,
                    "chosen_by": "the config" if found is None else "the search",
                }
            )
    return rows or [{"method": method, "hyperparameter": "none"} for method in results.context["hyperparameters"]]


def _distribution(span: Document) -> str:
    law = ("Log" if span["log"] else "") + ("Int" if span["whole"] else "Uniform")
    return f"{law}({span['low']:g}, {span['high']:g})"
