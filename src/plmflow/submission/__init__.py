"""Where plmflow meets Snakemake and Slurm: which jobs run, and what each needs on its way to a node."""
