"""Timing, memory and report helpers that the benchmarks share."""

import os
import platform
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from inspect import isfunction
from typing import Any

import numpy as np
import sklearn
from joblib import Parallel, delayed, parallel_config


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    """Return the best wall-clock time of `repeat` calls."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return a result, and its CPU seconds."""
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def quietly(work: Callable[..., Any], *arguments: Any) -> Any:
    """Ignore warnings of constant columns, tiny classes and convergence."""
    with warnings.catch_warnings(action="ignore"):
        return work(*arguments)


def in_workers(work: Callable[[Any], Any], items: Iterable[Any]) -> np.ndarray:
    """Do `work` quietly on each item, in two processes."""
    return np.array(in_processes(quietly, ((work, item) for item in items)))


def peak_bytes(work: Callable[[], object]) -> int:
    """Return the most memory that one call holds at once, by tracemalloc."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_processes(work: Callable[..., Any], cases: Iterable[tuple]) -> list[Any]:
    """Run cases on two cores, unless they are timed by the wall clock."""
    with parallel_config("loky", inner_max_num_threads=1):
        task = delayed(_importable(work))
        return Parallel(2)(task(*map(_importable, case)) for case in cases)


def _importable(value: Any) -> Any:
    """Take a function of the running script from its module, for workers to import.

    They could not otherwise unpickle the cached functions and ufuncs that it uses.
    """
    if not isfunction(value) or value.__module__ != "__main__":
        return value
    module = import_module(sys.modules["__main__"].__spec__.name)
    return getattr(module, value.__qualname__, value)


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
