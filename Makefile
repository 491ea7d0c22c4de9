# TORCH=cpu, cuda or cuda12 picks torch's build. The default is CUDA where this machine or its Slurm has GPUs.
TORCH ?=
PYTHON ?= python3
DEMO_RESULT := results/copep/2024/replay.json
PYTEST := .venv/bin/pytest --dist loadgroup --no-loadscope-reorder

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: install demo figures test test-long test-slow test-extras test-all lint

install:
	@TORCH="$(TORCH)" PYTHON="$(PYTHON)" scripts/install-python.sh
	@scripts/install-programs.sh
	@# Where Python may not write bytecode, every job would compile the source again.
	@.venv/bin/python -m compileall -q src

demo: install
	@test -f demo/Snakefile || .venv/bin/plmflow init demo --preset demo
	@cd demo && ../.venv/bin/snakemake $(DEMO_RESULT) ledger --quiet reason host
	@.venv/bin/python scripts/print-result.py demo/$(DEMO_RESULT)

figures: install
	@test -f demo/Snakefile || .venv/bin/plmflow init demo --preset demo
	@cd demo && ../.venv/bin/snakemake figures --quiet reason host && ../.venv/bin/plmflow report

test: install
	@scripts/install-programs.sh tests
	$(PYTEST) --numprocesses 2 -m "not slow and not long"

test-long: test-slow test-extras

test-slow: install
	@scripts/install-programs.sh tests
	@# There are more workers than a small machine has cores, since the Slurm tests mostly wait.
	$(PYTEST) --numprocesses 3 --durations 20 -m "slow or long"

test-extras: install
	scripts/test-with-extras.sh

test-all: test test-long

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/snakefmt --check Snakefile workflow
	.venv/bin/mypy
	.venv/bin/lint-imports
