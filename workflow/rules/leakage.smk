# The leakage study. Its pretraining is done by the rules `stable` and `decay`.

# The split's sets and the control are stored, and labelled with their Pfam domains.
job("leakage_pfam", reads=["download"], writes="results/store/domains/pfam/")
job("leakage_proteins", reads=["split_write", "split_cluster", "ingest", "leakage_proteins"], writes="results/store/")
job("leakage_label", reads=["leakage_proteins", "leakage_pfam"], writes="results/store/domains/labels/")

# Each condition's corpus is train, plus whatever the condition leaks into it.
job("leakage_homologs", reads=["split_choose", "split_write", "leakage_proteins"], writes="results/store/domains/")
job("leakage_corpus", reads=["leakage_proteins", "leakage_homologs"], writes="results/store/corpora/")

# A head learns to call domains on each frozen checkpoint, and is scored on the held-out sets.
job("head_examples", reads=["leakage_label"], writes="results/store/domains/examples/")
job("head", reads=["head_examples", "stable", "decay", "starting_weights"], writes="results/store/domains/heads/")
job("head_score", reads=["head", "leakage_proteins", "leakage_label"], writes="results/store/domains/scores/")
job("leakage_case", reads=["head_score", "leakage_label"], writes="results/leakage/cases/{name}.json")

# With `leakage.probe`, the split holds out that probe's tested proteins, and the rule `probe` takes the head's place.
job("leakage_probe", reads=["probe_data"], writes="results/store/collections/")
job("leakage_perplexity", reads=["decay", "starting_weights", "leakage_proteins"], writes="its receipt")

SCORED_BY = ["head_score", "probe", "leakage_perplexity"]

job(
    "leakage_result",
    reads=[*SCORED_BY, "stable", "decay", "leakage_corpus", "leakage_label", "leakage_homologs", "split_report"],
    writes="results/leakage/{name}.json",
)


rule leakage:
    """Build the whole study. If none is configured, asking for the comparison says what to set."""
    input:
        "results/leakage/comparison.json",
        plmflow.group("leakage"),
