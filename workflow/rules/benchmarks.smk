# Benchmarks: each one's data is stored once, and any checkpoint is scored on it.

SCORED = ["decay", "starting_weights", "benchmark_data"]
BENCHMARKS = ["proteingym", "peer", "dgeb"]

job("benchmark_data", reads=["validation_set"], writes="results/store/benchmarks/", connections=1)
job("proteingym", reads=SCORED, writes="results/store/evaluations/")
job("peer", reads=SCORED, writes="results/store/evaluations/")
job("dgeb", reads=SCORED, writes="results/store/evaluations/")
job("lineages", reads=SCORED, writes="results/store/evaluations/")
job("probe_data", reads=[], writes="results/store/benchmarks/")
job("probe", reads=["decay", "starting_weights", "probe_data"], writes="results/store/evaluations/")
job("snapshots", reads=["stable", "decay", "benchmark_data"], writes="results/store/evaluations/")
