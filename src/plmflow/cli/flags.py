"""Flags as typed settings, checked as the config's are."""

import os
from argparse import Namespace
from typing import Any

from pydantic import ValidationError

from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.core.settings import Model, cause_of


def settings_from(arguments: Namespace, model: type[Model]) -> Model:
    try:
        return model.model_validate({name: getattr(arguments, name, None) for name in model.model_fields})
    except ValidationError as errors:
        error = errors.errors()[0]
    raise InputError(f"--{str(error['loc'][0]).replace('_', '-')}", cause_of(error), "See --help.")


def overrides_from(arguments: Namespace) -> dict[str, Any] | None:
    """Read `--config` as Snakemake reads it. Without that flag there is None, which stands for the last run's."""
    if not arguments.config:
        return None if arguments.config is None else {}
    # Snakemake is slow to import.
    from plmflow.pipeline.snakemake import parse_overrides

    return parse_overrides(arguments.config)


def allocation_from(arguments: Namespace) -> Allocation:
    if arguments.threads is not None and arguments.threads < 1:
        raise InputError("--threads", "it should be at least 1", "See --help.")
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Allocation(arguments.threads or allowed, Allocation.for_a_command().memory_mb)


def context_from(arguments: Namespace) -> int | None:
    length: int | None = arguments.max_length
    if length is not None and length < 3:
        raise InputError(
            "--max-length", "it counts the start and end tokens, so it should be at least 3", "See --help."
        )
    return length
