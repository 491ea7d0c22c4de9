"""Timing for the benchmarks. Every figure is a ratio to a peer in the same run, or says its hardware."""

import os
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path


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
