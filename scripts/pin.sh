#!/usr/bin/env bash
# Rewrite constraints.txt from what .venv holds.
set -euo pipefail
cd "$(dirname "$0")/.."
{
    echo "# The versions that make installs and the tests pass with. Written by scripts/pin.sh."
    .venv/bin/pip freeze --exclude-editable | grep -v -E '^(nvidia-|cuda-|triton)' | sed 's/+cpu$//'
} >constraints.txt
