# Figures and tables: results become a TSV, and the TSV becomes a picture or LaTeX.


wildcard_constraints:
    section="figures|tables",


# These measurements are needed only by figures.
job("statistics", reads=["ingest"], writes="results/analyses/statistics/{year}.json")
job("similarity", reads=["validation_set"], writes="results/analyses/similarity.json")
job("sample", reads=["ingest"], writes="results/store/samples/")
job("embed", reads=["sample", "decay", "starting_weights"], writes="results/store/samples/")
job("maps", reads=["sample", "embed"], writes="results/analyses/maps/{name}.json")

RESULTS = ["summary", "result", "search_report", "trajectory", "win_rates", "composition", "exposure_timeline"]
RESULTS += ["leakage_result", "leakage_case", "statistics", "similarity", "maps", "comparison"]
PICTURE = report(
    "results/figures/{paper}/{name}.png", category="Figures", subcategory="{paper}", labels=plmflow.labels("figures")
)
LATEX = report(
    "results/tables/{paper}/{name}.tex", category="Tables", subcategory="{paper}", labels=plmflow.labels("tables")
)

job("tabulate", reads=RESULTS, writes="results/{section}/{paper}/{name}.tsv")
job("figure", reads=["tabulate"], writes=["results/figures/{paper}/{name}.pdf", PICTURE])
job("table", reads=["tabulate"], writes=LATEX)


rule figures:
    """Build whatever is listed in the file that the config key `targets` names."""
    input:
        plmflow.listed,
