"""Timing for the benchmarks. Every figure is a ratio to a peer in the same run, or says its hardware."""

import os
import random
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from plmflow.sources.reader import SourceReader


def seconds(action: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time, since other work on the machine only ever adds to it."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def cpu_seconds() -> float:
    """Of this process and the children it has waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    model = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    print(f"\n{model.partition(': ')[2]}, {os.cpu_count()} cores\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |")


def read_proteins(path: Path) -> list[str]:
    """In a fixed random order."""
    sequences = [sequence for batch in SourceReader([path]) for sequence in batch["sequence"].to_pylist()]
    random.Random(0).shuffle(sequences)
    return sequences


def _timed(action: Callable[..., None], *arguments: object) -> tuple[float, float]:
    started = time.perf_counter()
    action(*arguments)
    # Not getrusage, whose peak is inherited from the parent.
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return time.perf_counter() - started, peak_kb * 1024 / 1e9


def measured(action: Callable[..., None], *arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes, in a process of its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_timed, action, *arguments).result()
