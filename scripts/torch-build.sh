#!/usr/bin/env bash
# Print "cuda" if this machine or its Slurm has real GPUs, or else "cpu".

if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    echo cuda
    exit
fi
# A login node has none of its own. GPUs that Slurm places on this very machine can only be stand-ins.
timeout 10 sinfo --noheader --Node --format='%o %G' 2>/dev/null |
    awk -v here="$(uname -n)" '
        $2 ~ /gpu/ && $1 != here && $1 !~ /^(127\.|::1$|localhost$)/ { found = 1 }
        END { print found ? "cuda" : "cpu" }'
