# The hyperparameter search: values are proposed, tried for a few steps, and the best are trained further.

job("choose", reads=["trial", "choose", "validate"], writes="results/store/searches/")
job("trial", reads=[*DATA, "starting_weights", "stable", "decay"], writes="results/store/runs/")
job("search_report", reads=["choose"], writes="results/search/{method}.json")
