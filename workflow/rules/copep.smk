# CoPeP's results: one for each year and method, one for each model of a side experiment, and their comparisons.


wildcard_constraints:
    experiment="intersections|large_model|schedules|references",


MEASURED = ["decay", "starting_weights", "validate", *BENCHMARKS, "lineages", "probe"]

job("result", reads=MEASURED, writes="results/copep/{year}/{method}.json")
job("experiment", reads=MEASURED, writes="results/{experiment}/{name}.json", like="result")
job("trajectory", reads=["snapshots"], writes="results/trajectories/{year}/{method}.json")
job("win_rates", reads=BENCHMARKS, writes="results/win_rates/{name}.json")
job("composition", reads=["benchmark_data"], writes="results/validation/lineages.json")


rule intersections:
    """Train a model for each configured year, and for each pair's intersection."""
    input:
        plmflow.group("intersections"),
