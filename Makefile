# TORCH=cpu, cuda or cuda12 picks torch's build. The default is CUDA where this machine or its Slurm has GPUs.
TORCH ?=
PYTHON ?= python3
DEMO_RESULT := results/copep/2024/replay.json

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: install demo figures test test-long lint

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
	@# More workers than a small machine has cores: the Slurm tests mostly wait.
	.venv/bin/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder --durations 10 -m "not long"

test-long: install
	@scripts/install-programs.sh tests
	.venv/bin/pytest --numprocesses 3 --dist loadgroup --durations 10 -m long
	scripts/test-against-dgeb.sh

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/snakefmt --check Snakefile workflow
	.venv/bin/mypy
	.venv/bin/lint-imports
