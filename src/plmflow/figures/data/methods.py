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
    """List one score for each method and year. A published checkpoint has no year."""
    return [
        {
            "method": result.get("method") or result["reference"],
            "year": result.get("year"),
            **estimate(result, *keys),
            **_coverage(result[keys[0]]),
        }
        for result in (*results.of("results"), *results.of("references"))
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
            "benchmark": result["benchmark"],
            "method": entry["method"],
            "year": entry["year"],
            "value": entry["all_checkpoints"],
        }
        | {"same_year": entry["same_year"], **_coverage(result)}
        for result in results.of("win_rates")
        for entry in result["entries"]
    ]


def trajectories(results: Results) -> list[Document]:
    """List scores by step. `position` lays a model that restarts each year beside the continual ones."""
    rows = []
    for result in results.of("trajectories"):
        shift = results.context["task_ends"][result["year"]] - result["points"][-1]["step"]
        rows += [
            {
                "method": result["method"],
                "year": result["year"],
                "step": point["step"],
                "position": point["step"] + shift,
            }
            | {"value": point["spearman"], **_coverage(result)}
            for point in result["points"]
        ]
    return rows + _by_year(Results({"references": results.of("references")}, {}), "proteingym", "spearman")


def best_of_each_year(results: Results) -> list[Document]:
    best: dict[tuple[str, str], Document] = {}
    for row in (row for row in trajectories(results) if row["value"] is not None):
        if (key := (row["method"], row["year"])) not in best or row["value"] > best[key]["value"]:
            best[key] = row
    return list(best.values())


def later_years(results: Results) -> list[Document]:
    """Leave out the first year, which starts from nothing and is the same for every method."""
    (first, first_end), *later = results.context["task_ends"].items()
    rows = trajectories(results)
    return [row for row in rows if not later or (row["year"] != first and row.get("position", first_end) >= first_end)]


def perplexity_by_lineage(results: Results) -> list[Document]:
    rows = []
    for result in results.of("results"):
        block = result["lineages"]
        about = {"method": result["method"], "year": result["year"]}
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
        {"first": result["years"][0], "second": result["years"][1], **estimate(result, "validation", "accuracy")}
        | {"sequences": result["corpora"][0]["sequences"]}
        for result in results.of("results")
    ]


def schedules(results: Results) -> list[Document]:
    """List the first seed's perplexity by step, under either schedule."""
    rows: list[Document] = []
    for result in results.of("results"):
        points = dict(result["curves"]["perplexity"]) | {result["steps"]: result["validation"]["perplexity"]}
        rows += [{"schedule": result["schedule"], "step": step, "value": value} for step, value in points.items()]
    return rows


def auc_table(results: Results) -> list[Document]:
    rows: dict[str, Document] = {year: {"year": year} for year in results.context["task_ends"]}
    for result in results.of("results"):
        rows[result["year"]] |= {result["method"]: estimate(result, "proteingym", "auc")["value"]}
    return [row | _coverage(results.of("results")[0]["proteingym"]) for row in rows.values()]


def long_run_table(results: Results) -> list[Document]:
    rows = []
    for result in (*results.of("results"), *results.of("references")):
        found = estimate(result, "validation", "perplexity")
        about = {"method": result.get("method") or result["reference"], "steps": result.get("steps")}
        rows.append(about | {"perplexity": found.pop("value"), **found})
    return rows


def hyperparameter_table(results: Results) -> list[Document]:
    winners = {result["method"]: result["winner"]["values"] for result in results.of("searches")}
    rows = []
    for method, settings in results.context["hyperparameters"].items():
        for name, setting in settings.items():
            found = at(winners, method, name)
            rows.append(
                {
                    "method": method,
                    "hyperparameter": name.removeprefix(f"{method}."),
                    "distribution": _distribution(setting) if "low" in setting else "fixed",
                    "value": setting["value"] if found is None else found,
                    "chosen_by": "the config" if found is None else "the search",
                }
            )
    return rows or [{"method": method, "hyperparameter": "none"} for method in results.context["hyperparameters"]]


def _distribution(span: Document) -> str:
    law = ("Log" if span["log"] else "") + ("Int" if span["whole"] else "Uniform")
    return f"{law}({span['low']:g}, {span['high']:g})"
