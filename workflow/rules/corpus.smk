# Corpora: each layer is searched for relatives of the validation set, and a set of the ledger is written without them.

job("validation_set", reads=["download"], writes="results/store/validation/")
job("decontaminate", reads=["ingest", "validation_set"], writes="results/store/hits/")

# These run only if the section `data` asks for them, and `exposure_search` only for `decontamination.against`.
job("taxa", reads=[], writes="results/store/taxa/")
job("clusters", reads=["ingest"], writes="results/store/clusters/")
job(
    "corpus",
    reads=["ingest", "decontaminate", "exposure_search", "taxa", "clusters", "choose"],
    writes="results/store/corpora/",
)


rule corpora:
    """Build every corpus that the config's methods draw from. Nothing is trained."""
    input:
        plmflow.group("corpora"),


rule decontamination:
    """Search every layer for relatives of the validation set, and of `decontamination.against`."""
    input:
        plmflow.group("decontamination"),
