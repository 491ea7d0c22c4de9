"""The data's own figures: CoPeP's 2, 7 to 10, 16 and 17, and its Table 4."""

from plmflow.core.documents import Document
from plmflow.figures.data.results import Results, at


def churn(results: Results) -> list[Document]:
    """The first release adds all that it has, which is no change from a year before."""
    summaries = results.of("summaries")
    return [
        {
            "year": of["year"],
            "added": of["added"],
            "removed": of["forget"],
            "renamed": of["renamed"],
            "records": of["records"],
        }
        for of in summaries[1:] or summaries
    ]


def releases(results: Results) -> list[Document]:
    return [
        {
            "year": of["year"],
            "release": of["release"],
            "date": results.context["dates"][of["year"]],
            "proteins": of["records"] + of["duplicates"] + of["rejected"],
            "distinct_records": of["records"],
        }
        for of in results.of("summaries")
    ]


def quantiles(results: Results) -> list[Document]:
    first, *later = results.of("statistics")
    return [
        {
            "statistic": name,
            "year": of["year"],
            "quantile": level,
            "value": value,
            "first_year": first["year"],
            "first_value": base,
        }
        for name, bases in first["quantiles"].items()
        for of in later or [first]
        for level, value, base in zip(of["levels"], of["quantiles"][name], bases, strict=True)
    ]


def release_map(results: Results) -> list[Document]:
    return _points(results, ("release",))


def churn_map(results: Results) -> list[Document]:
    return _points(results, ("added", "forget"))


def method_maps(results: Results) -> list[Document]:
    """The scores are the first seed's, as the models that are drawn are."""
    scores = {
        of["method"]: {
            "perplexity": at(of, "validation", "perplexity"),
            "spearman": at(of, "proteingym", "spearman"),
            "complete": at(of, "proteingym", "complete"),
        }
        for of in results.of("results")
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
    """Each group follows its parent."""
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
