"""From the config to a graph of jobs, each named by a key. Imported by the Snakefile, so kept light."""
