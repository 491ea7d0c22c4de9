# TORCH=cpu or TORCH=cuda picks torch's build. The default is CUDA where this machine or its Slurm has GPUs.
TORCH ?=
PYTHON ?= python3
DEMO_RESULT := results/copep/2024/replay.json

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: install demo test lint

install:
	@TORCH="$(TORCH)" PYTHON="$(PYTHON)" scripts/install-python.sh
	@scripts/install-programs.sh

demo: install
	@test -f demo/Snakefile || .venv/bin/plmflow init demo --preset demo
	@cd demo && ../.venv/bin/snakemake $(DEMO_RESULT) ledger --quiet reason host
	@.venv/bin/python scripts/print-result.py demo/$(DEMO_RESULT)

test: install
	@scripts/install-programs.sh tests
	.venv/bin/pytest --numprocesses 2 --dist loadgroup

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
