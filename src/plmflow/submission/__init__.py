"""What a job needs, on its way from Snakemake through Slurm, that the Slurm plugins do not give it."""
