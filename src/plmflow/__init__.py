"""Continual pretraining of protein language models, as a Snakemake workflow."""

__version__ = "0.3.0"
