#!/usr/bin/env bash
# Compare our DGEB metrics with the dgeb package's. It installs stray top-level packages, so it stays out of .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
overlay=$(mktemp -d)
trap 'rm -rf "$overlay"' EXIT

.venv/bin/python -m venv --without-pip "$overlay"
echo "$PWD"/.venv/lib/python3*/site-packages >"$(echo "$overlay"/lib/python3*/site-packages)/base.pth"
"$overlay/bin/python" -m pip install --quiet --quiet --no-compile dgeb==0.2.0
"$overlay/bin/python" -c "import dgeb"
PYTHONPATH=src "$overlay/bin/python" -m pytest tests/benchmarks/test_dgeb.py -k package
