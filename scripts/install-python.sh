#!/usr/bin/env bash
# Build .venv from the pinned versions. Does nothing if it is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/debian.sh

python=${PYTHON:-python3}
stamp=.venv/plmflow-installed
# Once chosen, the build stays until TORCH names the other.
build=${TORCH:-$(cut -d' ' -f1 "$stamp" 2>/dev/null || scripts/torch-build.sh)}
if [[ $build != cpu && $build != cuda && $build != cuda12 ]]; then
    echo "TORCH is '$build'. Use TORCH=cpu, TORCH=cuda or TORCH=cuda12." >&2
    exit 2
fi
wanted="$build $(cat pyproject.toml constraints.txt src/plmflow/__init__.py | cksum) $PWD"
[[ $(cat "$stamp" 2>/dev/null) == "$wanted" ]] && exit

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    echo "plmflow needs Python 3.11 or later. Load or install one, and name it: make install PYTHON=python3.11" >&2
    exit 3
fi
echo "Installing plmflow into .venv, with the $build build of torch. This takes a few minutes." >&2
if [[ ! -x .venv/bin/pip ]]; then
    "$python" -c 'import ensurepip' 2>/dev/null || debian_install python3-venv || true
    "$python" -m venv .venv
fi

pip=(.venv/bin/pip install --quiet --quiet --constraint constraints.txt)
if [[ -f $stamp && $(cut -d' ' -f1 "$stamp") != "$build" ]]; then
    # The libraries of two CUDA versions have different package names, and share their files.
    .venv/bin/pip freeze | sed -n 's/^\(nvidia-.*\)==.*/\1/p' | xargs -r .venv/bin/pip uninstall --quiet --yes
    rm "$stamp"
fi
torch=$(sed -n 's/^torch==//p' constraints.txt)
if [[ $build == cuda || $(uname) != Linux ]]; then
    # Three signs, since two would also accept the version ending in +cpu.
    "${pip[@]}" "torch===$torch"
else
    # A site's own index or wheel folder first, then PyTorch's.
    variant=${build/cuda12/cu126}
    "${pip[@]}" "torch==$torch+$variant" 2>/dev/null ||
        "${pip[@]}" "torch==$torch+$variant" --extra-index-url "https://download.pytorch.org/whl/$variant"
fi
"${pip[@]}" --editable '.[train,dev]'
echo "$wanted" >"$stamp"
