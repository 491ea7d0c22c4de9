# The cluster profile: `snakemake --profile slurm TARGET`. It runs as it is where jobs need no account and the
# default partition has GPUs. This is the one file to edit for your site; docs/cluster.md has more.
executor: slurm
jobs: 100
latency-wait: 60
keep-going: true

# squeue works with or without accounting. Use sacct if your site's MinJobAge is under 200 seconds.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
slurm-requeue: true

# To charge an account, delete this line and set slurm_account below.
slurm-no-account: true
# slurm-qos: normal

# default-resources:
#   slurm_account: my_account
#   slurm_partition: cpu
#   tmpdir: /scratch/local

# These override profiles/default/resources.yaml.
# set-resources:
#   stable: &gpu_job
#     slurm_partition: gpu
#     gpu_model: h100
#     runtime: 2880
#   decay: *gpu_job
#   validate: *gpu_job
