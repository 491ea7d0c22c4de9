#!/usr/bin/env bash
# Print "cuda" if this machine or its Slurm has real GPUs, "cuda12" if they are too old for CUDA 13, or else "cpu".

if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    # CUDA 13 needs driver 580 and compute capability 7.5.
    nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null |
        awk -F', ' '$1 + 0 < 580 || $2 + 0 < 7.5 { old = 1 } END { print old ? "cuda12" : "cuda" }'
    exit
fi
# A login node has none of its own. GPUs that Slurm places on this very machine can only be stand-ins.
timeout 10 sinfo --noheader --Node --format='%o %G' 2>/dev/null |
    awk -v here="$(uname -n)" '
        $2 ~ /gpu/ && $1 != here && $1 !~ /^(127\.|::1$|localhost$)/ { found = 1; old = old || tolower($2) ~ /[pv]100/ }
        END { print old ? "cuda12" : found ? "cuda" : "cpu" }'
