#!/usr/bin/env bash
# Make the search programs available: those on PATH, or Debian's, or conda's. With "tests", what only tests need.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/debian.sh
PATH=$PWD/.venv/bin:$PATH

have() {
    for program; do command -v "$program" >/dev/null || return 1; done
}

if [[ ${1:-} == tests ]]; then
    have phmmer || debian_install hmmer || true
    # For torch.compile, and for the test cluster's way of signalling.
    have cc g++ || debian_install g++ python3-dev || true
    have chromium || have chromium-browser || debian_install chromium || true
    PATH=$PATH:/usr/sbin
    have slurmctld slurmd sbatch munged || debian_install slurm-wlm munge ||
        echo "Slurm's daemons are missing and cannot be installed, so the tests that need them are skipped." >&2
    exit
fi

programs=(mmseqs blastp makeblastdb)
packages=(mmseqs2 ncbi-blast+)
have "${programs[@]}" && exit
debian_install "${packages[@]}" && have "${programs[@]}" && exit

for conda in micromamba mamba conda; do
    have "$conda" || continue
    echo "Installing envs/search.yaml with $conda" >&2
    rm -rf .venv/search
    if "$conda" env create --yes --quiet --prefix "$PWD/.venv/search" --file envs/search.yaml >&2; then
        for program in "${programs[@]}" phmmer; do
            # Not a link: some of these programs look for their helpers beside their own path.
            printf '#!/bin/sh\nexec "$(dirname "$0")/../search/bin/%s" "$@"\n' "$program" >".venv/bin/$program"
            chmod +x ".venv/bin/$program"
        done
        exit
    fi
done

cat >&2 <<END
plmflow needs these programs on PATH: ${programs[*]}. Do one of the following, then run make again.
  load your cluster's modules for them
  sudo apt-get install ${packages[*]}
  install micromamba or conda, which needs no root
END
exit 3
