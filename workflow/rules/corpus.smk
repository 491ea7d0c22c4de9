# Corpora: each layer is searched for relatives of the validation set, and a set of the ledger is written without them.

job("validation_set", reads=["download"], writes="results/store/validation/")
job("decontaminate", reads=["ingest", "validation_set"], writes="results/store/hits/")
job("corpus", reads=["ingest", "decontaminate", "choose"], writes="results/store/corpora/")


rule decontamination:
    """Search every layer for relatives of the validation set."""
    input:
        plmflow.group("decontamination"),
