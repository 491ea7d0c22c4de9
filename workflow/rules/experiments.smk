# Experiments: the study with other settings. They use the rules of the main study, and share its jobs where they can.

job("experiment_result", reads=MEASURED, writes="results/experiments/{name}/{year}/{method}.json", like="result")
job("comparison", reads=["result", "validate"], writes="results/comparisons/{name}.json")


rule experiments:
    """Build the last year's result of every experiment."""
    input:
        plmflow.group("experiments"),
