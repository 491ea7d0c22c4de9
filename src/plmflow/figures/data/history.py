"""The data's own figures: CoPeP's 2, 7 to 10, 16 and 17, and its Table 4."""

from plmflow.core.documents import Document
from plmflow.figures.data.results import Results, at


def churn(results: Results) -> list[Document]:
    """List what each release changed. The first is left out, since there is no year before it."""
    summaries = results.of("summaries")
    return [
        {
            "year": summary["year"],
            "added": summary["added"],
            "removed": summary["forget"],
            "renamed": summary["renamed"],
            "records": summary["records"],
        }
        for summary in summaries[1:] or summaries
    ]


def releases(results: Results) -> list[Document]:
    return [
        {
            "year": summary["year"],
            "release": summary["release"],
            "date": results.context["dates"][summary["year"]],
            "proteins": summary["records"] + summary["duplicates"] + summary["rejected"],
            "distinct_records": summary["records"],
        }
        for summary in results.of("summaries")
    ]


def quantiles(results: Results) -> list[Document]:
    first, *later = results.of("statistics")
    return [
        {
            "statistic": name,
            "year": analysis["year"],
            "quantile": level,
            "value": value,
            "first_year": first["year"],
            "first_value": base,
        }
        for name, bases in first["quantiles"].items()
        for analysis in later or [first]
        for level, value, base in zip(analysis["levels"], analysis["quantiles"][name], bases, strict=True)
    ]


def release_map(results: Results) -> list[Document]:
    return _points(results, ("release",))


def churn_map(results: Results) -> list[Document]:
    return _points(results, ("added", "forget"))


def method_maps(results: Results) -> list[Document]:
    """List each model's map with its scores, which are those of the first seed, like the model that is drawn."""
    scores = {
        result["method"]: {
            "perplexity": at(result, "validation", "perplexity"),
            "spearman": at(result, "proteingym", "spearman"),
            "complete": at(result, "proteingym", "complete"),
        }
        for result in results.of("results")
    }
    return [point | scores[point["model"]] for point in _points(results, ("added", "forget"))]


def _points(results: Results, sets: tuple[str, ...]) -> list[Document]:
    maps = results.one("maps")
    return [
        {"model": model, "year": year, "set": name, "x": x, "y": y}
        for model, layout in maps["layouts"].items()
        for year, name, (x, y) in zip(maps["years"], maps["sets"], layout, strict=True)
        if name in sets
    ]


def lineages(results: Results) -> list[Document]:
    """List the taxonomic groups, each after its parent."""
    composition = results.one("composition")
    groups = [group for group in composition["groups"] if group["depth"] <= results.context["depth"]]

    def within(parent: int | None, level: int, domain: str) -> list[Document]:
        return [
            row
            for group in groups
            if group["parent"] == parent
            for row in (
                {
                    **{key: group[key] for key in ("name", "rank", "taxon", "proteins")},
                    "level": level,
                    "domain": domain or group["name"],
                },
                *within(group["taxon"], level + 1, domain or group["name"]),
            )
        ]

    unmapped = {"name": "no lineage", "proteins": composition["unmapped"], "level": 0, "domain": "no lineage"}
    return within(None, 0, "") + ([unmapped] if composition["unmapped"] else [])


def similarity(results: Results) -> list[Document]:
    counts = results.one("similarity")["pairs_by_percent"]
    return [{"percent_identity": percent, "pairs": count} for percent, count in enumerate(counts)]
