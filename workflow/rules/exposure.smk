# Exposure: when each test protein, or a relative of it, entered the ledger. These rules need no model.

job("exposure_set", reads=["download", "benchmark_data", "probe_data", "ingest"], writes="results/store/exposure/")
job("exposure_search", reads=["exposure_set", "ingest"], writes="results/store/hits/")
job("exposure_tally", reads=["exposure_search", "ingest", "decontaminate", "taxa"], writes="results/store/exposure/")
job("exposure_table", reads=["exposure_set", "exposure_tally"], writes="results/exposure/{name}.parquet")
job("exposure_timeline", reads=["exposure_set", "exposure_search"], writes="results/exposure/timeline.json")

# These relate a checkpoint's scores to what it could have been trained on.
SEEN = ["exposure_set", "exposure_tally", "choose"]
SCORES = ["decay", "exposure_losses", *BENCHMARKS, "probe"]

job("exposure_losses", reads=["decay", "exposure_set", "temporal_set"], writes="results/store/exposure/")
job("exposure_scores", reads=[*SEEN, *SCORES], writes="results/exposure/scores/{year}/{method}.json")
job("exposure_jump", reads=[*SEEN, "proteingym"], writes="results/exposure/jumps/{year}/{method}.json")

# A year's temporal test set holds later proteins that had no relative by then.
job("temporal_set", reads=["exposure_set", "exposure_search"], writes="results/store/exposure/")
job("temporal_fasta", reads=["temporal_set"], writes="results/exposure/temporal/{year}.fasta")
job(
    "temporal_score",
    reads=["temporal_set", "temporal_fasta", "decay", "exposure_losses"],
    writes="results/exposure/temporal/{year}/{method}.json",
)


rule exposure:
    """Build the timeline, and a table for each of its test sets. Nothing is trained."""
    input:
        plmflow.group("exposure"),


rule exposure_effects:
    """Build every compared checkpoint's scores by exposure, and each year's test for a jump."""
    input:
        plmflow.group("exposure_effects"),
