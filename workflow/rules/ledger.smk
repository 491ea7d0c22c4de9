# The ledger: each release, and each dataset beside them, becomes a layer that stores only its new sequences.

job("download", reads=[], writes="resources/downloads/", connections=1)
job("ingest", reads=["download", "ingest"], writes="results/store/layers/")
job("summary", reads=["ingest"], writes="results/ledger/{year}/summary.json")
job("dataset_summary", reads=["ingest"], writes="results/datasets/{name}/summary.json", like="summary")


rule downloads:
    """Fetch every source, and do nothing else."""
    input:
        plmflow.group("downloads"),


rule ledger:
    """Build every layer and its summary."""
    input:
        plmflow.group("ledger"),
