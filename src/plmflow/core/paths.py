"""Where things are. Paths in a working directory are relative, so that it can be moved or copied."""

from pathlib import Path

CONFIG = Path("config/config.yaml")
SITE_PROFILE = Path("slurm/config.yaml")
DOWNLOADS = Path("resources/downloads")
LOGS = Path("logs")
RESULTS = Path("results")
EXPERIMENTS = RESULTS / "experiments"
REPORT = RESULTS / "report.html"
REHEARSAL = RESULTS / "rehearsal.json"
# Every job leaves its mark here for as long as it runs.
RUNNING = Path(".snakemake/running")

# Snakemake sees only these small files, which it may delete and have written again at no cost.
RECEIPTS = RESULTS / "receipts"
STAMPS = RECEIPTS / "stamps"
STUDIES = RECEIPTS / "studies"
OVERRIDES = RECEIPTS / "overrides.json"

# The work itself is here. No rule declares any of it, so Snakemake never deletes it.
STORE = RESULTS / "store"
BENCHMARKS = STORE / "benchmarks"
CHECKPOINTS = STORE / "checkpoints"
COLLECTIONS = STORE / "collections"
CLUSTERS = STORE / "clusters"
CORPORA = STORE / "corpora"
DAMAGED = STORE / "damaged"
DOMAINS = STORE / "domains"
EVALUATIONS = STORE / "evaluations"
HITS = STORE / "hits"
LAYERS = STORE / "layers"
LOSSES = STORE / "losses"
ORIGINS = STORE / "origins"
REPLACED = STORE / "replaced"
RUNS = STORE / "runs"
SAMPLES = STORE / "samples"
SEARCHES = STORE / "searches"
SIGNATURES = STORE / "signatures"
SPLITS = STORE / "splits"
TAXA = STORE / "taxa"
VALIDATION_SETS = STORE / "validation"

# workflow/, config/, slurm/ and envs/ are in a folder of the wheel, or else in the checkout.
_PACKAGE = Path(__file__).resolve().parents[1]
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parents[1]


def origin_record(name: str) -> Path:
    return ORIGINS / f"{name}.json"
