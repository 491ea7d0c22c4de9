"""Jobs, their keys and receipts, and how Snakemake runs them. It knows nothing of any one feature."""
