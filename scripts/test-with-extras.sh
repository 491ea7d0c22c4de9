#!/usr/bin/env bash
# Run the tests that need dgeb or wandb. Both stay out of .venv: dgeb installs stray top-level packages, and another
# test needs a tracker that is missing.
set -euo pipefail
cd "$(dirname "$0")/.."
overlay=$(mktemp -d)
trap 'rm -rf "$overlay"' EXIT

.venv/bin/python -m venv --without-pip "$overlay"
echo "$PWD"/.venv/lib/python3*/site-packages >"$(echo "$overlay"/lib/python3*/site-packages)/base.pth"
"$overlay/bin/python" -m pip install --quiet --quiet --no-compile dgeb==0.2.0 wandb
"$overlay/bin/python" -c "import dgeb, wandb"
PYTHONPATH=src "$overlay/bin/python" -m pytest tests/benchmarks/test_dgeb.py tests/training/test_trainer.py -k "package or wandb"
