"""What the usual calls cost, in fits of a default booster on the same rows.

    python -m benchmarks.speed --calls separation did --rows 30000 --shapes mixed wide

Everything runs on one thread, and is timed by the processor's clock.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from sklearn_discern import (
    DIDScorer,
    DiscernibilitySelectorCV,
    SeparationImportance,
    audit_data,
    audit_drift,
    audit_model,
    compare_importances,
    estimate_accuracy,
)

from ._measure import in_processes, print_machine, print_table, quietly


class Shape(NamedTuple):
    """The make-up of a frame."""

    n_numbers: int
    levels: tuple[int, ...]  # of each column of text
    gaps: float  # the share of the numbers that are missing
    class_shares: tuple[float, ...]


SHAPES = {
    "mixed": Shape(32, (3, 5, 8, 12, 20, 50, 100, 200), 0.03, (0.87, 0.13)),
    "numbers": Shape(20, (), 0.0, (0.5, 0.5)),
    "text": Shape(5, (3, 4, 6, 10, 15, 25, 40, 80, 150, 250) * 2, 0.03, (0.7, 0.3)),
    "wide": Shape(200, (3, 20), 0.01, (0.8, 0.2)),
    "classes": Shape(16, (3, 8, 30, 100), 0.03, (0.4, 0.3, 0.15, 0.1, 0.05)),
}

CALLS: dict[str, Callable[[pd.DataFrame, np.ndarray], object]] = {
    "separation": lambda X, y: SeparationImportance(random_state=0).fit(X, y),
    "selector": lambda X, y: DiscernibilitySelectorCV(random_state=0).fit(X, y),
    "study": partial(compare_importances, random_state=0),
    "did": lambda X, y: DIDScorer().fit(X, y),
    "accuracy": partial(estimate_accuracy, random_state=0),
    "data": partial(audit_data, random_state=0),
}


def make_frame(
    n_rows: int, shape: str = "mixed", seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return skewed numbers with gaps, text with uneven levels, and the labels.

    The class follows from n0, n1 and n2, from the product of n3 and n4, and from the
    levels of t0 and t3. The rest is noise. Seeds change the rows, but not that rule.
    """
    n_numbers, levels, gaps, shares = SHAPES[shape]
    rng, rule = np.random.default_rng(seed), np.random.default_rng(2**32)
    z = rng.standard_normal((n_numbers, n_rows))
    score = z[0] - 0.7 * z[1] + 0.5 * z[2] + z[3] * z[4] + rng.logistic(0, 0.6, n_rows)
    numbers = np.where(rng.random(z.shape) < gaps, np.nan, np.exp(z))
    columns = {f"n{j}": column for j, column in enumerate(numbers)}
    for j, count in enumerate(levels):
        frequencies = 1 / np.arange(1, count + 1) ** 0.7
        codes = rng.choice(count, n_rows, p=frequencies / frequencies.sum())
        words = np.array([f"level {k}" for k in range(count)], dtype=object)
        columns[f"t{j}"] = words[codes]
        if j in (0, 3):
            score += 0.6 * rule.permutation(np.linspace(-1.5, 1.5, count))[codes]
    y = np.searchsorted(np.quantile(score, np.cumsum(shares)[:-1]), score)
    return pd.DataFrame(columns), y


def cpu_seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """Return the least processor time of `repeat` calls on one thread."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeat):
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
    return min(times)


def costs(shape: str, n_rows: int, options: argparse.Namespace) -> list[object]:
    """Time a default booster, whose text is made categories, and each call."""
    (X, y), (new, new_y) = make_frame(n_rows, shape), make_frame(n_rows, shape, seed=1)
    types = {name: X[name].astype("category").dtype for name in X if name[0] == "t"}
    booster = HistGradientBoostingClassifier(random_state=0)
    unit = cpu_seconds(partial(booster.fit, X.astype(types), y), max(2, options.repeat))
    calls = {name: partial(call, X, y) for name, call in CALLS.items()} | {
        "model": partial(
            audit_model, booster, new.astype(types), new_y, random_state=0
        ),
        "drift": partial(audit_drift, X, new, random_state=0),
    }
    times = [cpu_seconds(calls[name], options.repeat) for name in options.calls]
    figures = unit, *(seconds / unit for seconds in times)
    return [shape, f"{n_rows:,}", *(f"{x:.2f}" for x in figures)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", nargs="+", default=[*CALLS, "model", "drift"])
    parser.add_argument("--rows", nargs="+", type=int, default=[30_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeat", type=int, default=1, help="keep the best of these")
    chosen = parser.parse_args()
    print_machine()
    header = ["Frame", "Rows", "Booster, s", *chosen.calls]
    cases = [(shape, n, chosen) for shape in chosen.shapes for n in chosen.rows]
    lines = in_processes(quietly, [(costs, *case) for case in cases])
    print_table("The cost of each call, in booster fits", header, lines)
