"""Timing, memory and report helpers that the benchmarks share."""

import os
import platform
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import sklearn


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    """Return the best wall-clock time of `repeat` calls."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    """Return the most memory that one call holds at once, by tracemalloc."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_machine() -> None:
    """Print what the figures were measured on."""
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), "
        f"Python {platform.python_version()}, NumPy {np.__version__}, "
        f"scikit-learn {sklearn.__version__}\n"
    )


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Print a reStructuredText table, ready for the manual."""
    lines = [
        [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["=" * width for width in widths]
    print(f"{title}\n")
    for line in [rule, lines[0], rule, *lines[1:], rule]:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    print(flush=True)
