#!/usr/bin/env bash
# Redraw the README's graph of the rules behind the main job. It needs Graphviz, and only plans: nothing is fetched.
set -euo pipefail
cd "$(dirname "$0")/.."
.venv/bin/snakemake results/copep/2024/replay.json --rulegraph | dot -Grankdir=LR -Tsvg >docs/rule-graph.svg
