# This passes actionlint, but has never been run on GitHub. It calls the same targets as .ci/run.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    # The tests start Slurm's daemons, which need root. --init reaps the processes that they leave.
    container:
      image: python:3.11-bookworm
      options: --init
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, test-long]
    env:
      TORCH: cpu
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: make ${{ matrix.target }}
