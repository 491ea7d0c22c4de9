# The cluster profile: `snakemake --profile slurm TARGET`. It runs as it is where jobs need no account and the
# default partition has GPUs. This is the one file to edit for your site; docs/cluster.md has more.
# After an edit, try it out with: plmflow rehearse --profile slurm
executor: slurm
jobs: 100
latency-wait: 60
keep-going: true

# squeue works with or without accounting. Use sacct if your site's MinJobAge is under 200 seconds.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
slurm-requeue: true
# Without this, a $(...) in precommand would be run on the login node.
slurm-pass-command-as-script: true

# Run by /bin/sh before every job. That shell may not know `module` until it has read the file that defines it.
# precommand: . $MODULESHOME/init/sh && module load mmseqs2 blast

# For every job. The keys that begin with gpu_ apply to every rule that asks for a GPU, and to no other.
# tmpdir is scratch space, best on the node's own disk.
# default-resources:
#   slurm_account: my_account
#   slurm_partition: cpu
#   qos: normal
#   tmpdir: /scratch/local
#   gpu_partition: gpu
#   gpu_model: h100
#   gpu_qos: long

# These override profiles/default/resources.yaml. `gpu` counts all nodes together; runtime is in minutes.
# A run that needs longer than its runtime saves and requeues itself, as often as it takes.
# set-resources:
#   stable: &training
#     nodes: 2
#     gpu: 8
#     runtime: 1440
#   decay: *training
#   trial: *training
#   head: *training
