# Snakemake reads this on every run here, and each key replaces that key of any other profile.
# Each rule's threads, memory, time and GPUs are in resources.yaml.
__use_yte__: true
__definitions__:
  - import os, sys

# An upgrade of plmflow or of an environment is no reason to train again.
rerun-triggers: [mtime, params, input]
# Every job resumes or starts afresh safely.
rerun-incomplete: true
resources:
  connections: 2

# Plain `snakemake` uses the whole machine. On a cluster, that would cap every job at the login node's cores.
?if "SNAKEMAKE_PROFILE" not in os.environ and not any(word.startswith(("--prof", "-j", "--jobs")) for word in sys.argv):
  cores: all
