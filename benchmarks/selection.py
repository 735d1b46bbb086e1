"""Accuracy, speed and calibration of the selectors and of adjusted_did_test.

FOLDER holds the twelve .mat files that doc/benchmarks/selection.rst lists. Two worker
processes of one thread each share the work, and times are CPU seconds.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control
from sklearn.feature_selection import f_classif

from benchmarks import _selection_protocol as protocol
from benchmarks._measure import (
    in_workers,
    peak_bytes,
    print_machine,
    print_table,
    timed,
)
from benchmarks._selection_protocol import MESSY_SETS, PEERS, WIDE, Ranker
from sklearn_discern import (
    DiscernibilitySelector,
    DiscernibilitySelectorCV,
    adjusted_did_classif,
    adjusted_did_test,
)

COUNT_ROWS = 1750


def select(X: np.ndarray, y: np.ndarray, k: int | str, **options: Any) -> np.ndarray:
    """Return the selector's columns, in order of entry."""
    return DiscernibilitySelector(k, random_state=0, **options).fit(X, y).indices_


def tuned(X: np.ndarray, y: np.ndarray) -> DiscernibilitySelectorCV:
    """Fit the cross-validated selector."""
    return DiscernibilitySelectorCV(random_state=0).fit(X, y)


OURS: dict[str, Ranker] = {
    "neighbors": select,
    "discriminant": partial(select, criterion="discriminant"),
    "did": partial(select, criterion="did"),
    "column": lambda X, y, k: protocol.best(adjusted_did_classif(X, y), k),
}
METHODS = OURS | PEERS

# On the messy sets the trees would take too long.
MESSY_METHODS = [name for name in METHODS if name != "trees"]


def compare(folder: Path, methods: list[str], name: str) -> np.ndarray:
    """Return each method's score by two classifiers, and its seconds, on one set."""
    found = []
    for fold in protocol.folds(folder, name):
        for method in methods:
            order, spent = timed(METHODS[method], *fold[:2], protocol.budget(fold.X))
            found.append([*protocol.at_both_sizes(name, fold, order), spent])
    return np.reshape(found, (-1, len(methods), 3)).mean(axis=0)


@cache
def families(folder: Path) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the clean sets, and a mask of each family of them."""
    names = protocol.clean_sets(folder)
    wide = np.array([(folder / f"{name}.mat").exists() for name in names])
    if not wide.any():
        raise SystemExit(f"{folder} holds no .mat files.")
    narrow = np.array([protocol.load(folder, name)[0].shape[1] < 20 for name in names])
    return names, {"wide": wide, "tabular": ~wide & ~narrow, "narrow": narrow}


def lead(differences: np.ndarray) -> str:
    """Give a mean difference in points, with its standard error over the sets."""
    points = 100 * differences
    return f"{points.mean():+.2f} ± {points.std(ddof=1) / np.sqrt(len(points)):.2f}"


def print_leads(
    title: str, results: np.ndarray, methods: list[str], models: list[str]
) -> None:
    """Print the leads of two criteria over the closest peers."""
    rows = []
    for ours in "neighbors", "discriminant":
        for peer in "RFE-logistic", "L1", "fastcan":
            gaps = results[:, methods.index(ours)] - results[:, methods.index(peer)]
            mean = gaps[:, :2].mean(axis=1)
            leads = [mean, *gaps[:, :2].T]
            record = f"{np.sum(mean > 0.001)}/{np.sum(mean < -0.001)}"
            rows.append([ours, peer, *map(lead, leads), record])
    header = ["criterion", "against", "all", *models, "wins/losses"]
    print_table(title, header, rows)


def accuracy(folder: Path) -> None:
    """Compare the balanced accuracy that follows each method's selection."""
    (names, masks), methods = families(folder), list(METHODS)
    results = in_workers(partial(compare, folder, methods), names)
    scores, models = results[..., :2].mean(axis=2), ["5-NN", "logistic"]
    columns = [scores.mean(axis=0), *results[..., :2].mean(axis=0).T]
    columns += [scores[mask].mean(axis=0) for mask in masks.values()]
    spent = [f"{x:.1f}" for x in results[..., 2].sum(axis=0)]
    header = ["method", "all", *models, *masks, "seconds"]
    rows = zip(methods, *columns, spent, strict=True)
    print_table("Mean balanced accuracy", header, rows)
    print_leads("Lead in points", results, methods, models)
    rows = [[name, *row[:7]] for name, row in zip(names, scores, strict=True)]
    print_table("Balanced accuracy by set", ["set", *methods[:7]], rows)


def on_messy_sets(folder: Path, methods: list[str]) -> list[np.ndarray]:
    """Compare some methods on every messy set."""
    return [compare(folder, methods, name) for name in MESSY_SETS]


def messy(folder: Path) -> None:
    """Compare the AUC that follows a selection among dummies or words."""
    # The reviews take longest, so the work is shared out by method and not by set.
    results = np.hstack(
        in_workers(partial(on_messy_sets, folder), [[x] for x in MESSY_METHODS])
    )
    scores = results[..., :2].mean(axis=2)
    spent = [f"{x:.1f}" for x in results[..., 2].sum(axis=0)]
    rows = zip(MESSY_METHODS, scores.mean(axis=0), *scores, spent, strict=True)
    print_table("AUC", ["method", "all", *MESSY_SETS, "seconds"], rows)
    print_leads(
        "Lead in points of AUC", results, MESSY_METHODS, ["booster", "logistic"]
    )


CHOOSERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "CV": lambda X, y: tuned(X, y).indices_,
    "stop": partial(select, k="auto"),
    "RFECV-logistic": protocol.eliminate_by_folds,
}


def choose_counts(folder: Path, name: str) -> np.ndarray:
    """Return each way's two accuracies, its count and its seconds, on one set."""
    found = []
    for fold in protocol.folds(folder, name):
        rows = np.sort(np.random.default_rng(0).permutation(len(fold.y))[:COUNT_ROWS])
        fold = fold._replace(X=fold.X[rows], y=fold.y[rows])
        for choose in CHOOSERS.values():
            columns, spent = timed(choose, *fold[:2])
            found.append([*protocol.accuracies(fold, columns), len(columns), spent])
    return np.reshape(found, (-1, len(CHOOSERS), 4)).mean(axis=0)


def counts(folder: Path) -> None:
    """Compare the ways to choose a count."""
    names, masks = families(folder)
    results = in_workers(partial(choose_counts, folder), names)
    scores, rows, leads = results[..., :2].mean(axis=2), [], []
    for i, way in enumerate(CHOOSERS):
        means = [scores[mask, i].mean() for mask in (slice(None), *masks.values())]
        kept, spent = np.median(results[:, i, 2]), results[:, i, 3].sum()
        rows.append([way, *means, f"{kept:.0f}", f"{spent:.0f}"])
        gaps = results[:, 0, :2] - results[:, i, :2]
        mean = gaps.mean(axis=1)
        parts = mean, *gaps.T, *(mean[mask] for mask in masks.values())
        leads.append([way, *map(lead, parts)])
    header = ["count", "all", *masks, "columns", "seconds"]
    print_table("Choosing the count", header, rows)
    print_table("Lead of CV", ["against", "all", "5-NN", "logistic", *masks], leads[1:])


def time_rows(n_rows: int) -> list[list[str]]:
    """Time the selection of 20 shifted columns among 1,000."""
    y = np.arange(n_rows) % 2
    X = np.random.default_rng(0).standard_normal((n_rows, 1000))
    X[:, :20] += 0.5 * y[:, None]
    rows = []
    for criterion in "neighbors", "discriminant":
        fit = partial(select, X, y, 20, criterion=criterion)
        columns, spent = timed(fit)
        sizes = peak_bytes(fit) // 10**6, X.nbytes // 10**6
        cells = criterion, n_rows, f"{spent:.2f}", *sizes, np.sum(columns < 20)
        rows.append(list(map(str, cells)))
    return rows


def speed(sizes: tuple[int, ...] = (1000, 50_000)) -> None:
    """Time the selector on few rows and on many."""
    rows = np.vstack(in_workers(time_rows, sizes).swapaxes(0, 1))
    header = ["criterion", "rows", "seconds", "extra MB", "MB of X", "true columns"]
    print_table("20 of 1,000 columns", header, rows)


def test_columns(seed: int) -> list[np.ndarray]:
    """Test 10,000 mixed columns, of which 60 differ between 20 and 80 rows."""
    y, columns = np.arange(100) < 20, np.arange(10_000)
    X = np.random.default_rng(seed).standard_normal((100, 10_000))
    X += 1.5 * np.outer(y, columns < 60)
    X = np.choose(columns % 3, [X, np.exp(1.5 * X), X > 1.5])
    ours = adjusted_did_test(X, y, random_state=seed)[1]
    return [ours, np.nan_to_num(f_classif(X, y)[1], nan=1)]


def pvalues(repeats: int = 10) -> None:
    """Compare the calibration of two tests."""
    kinds = {"normal": 0, "log-normal": 1, "binary": 2}
    kind, is_signal = np.arange(10_000) % 3, np.arange(10_000) < 60
    drawn = in_workers(test_columns, range(repeats)).swapaxes(0, 1)
    results = dict(zip(["adjusted_did_test", "f_classif"], drawn, strict=True))
    levels, rates, discoveries = (0.05, 0.01, 0.001, 0.0001), [], []
    for test, found in results.items():
        for name, code in kinds.items():
            null = found[:, (kind == code) & ~is_signal]
            rates.append([test, name, *(f"{np.mean(null <= a):.5f}" for a in levels)])
        kept = false_discovery_control(found, axis=1) <= 0.05
        false = kept[:, ~is_signal].sum(axis=1) / np.maximum(kept.sum(axis=1), 1)
        discoveries.append([test, false.mean(), kept[:, is_signal].mean()])
    header = ["test", "columns", *map(str, levels)]
    print_table("Share of noise columns at or below each level", header, rates)
    header = ["test", "false discovery rate", "share of signals found"]
    print_table("Benjamini-Hochberg at 0.05", header, discoveries)


def main() -> None:
    """Run the parts that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    on_sets = {part.__name__: part for part in (accuracy, messy, counts)}
    simulated = {part.__name__: part for part in (speed, pvalues)}
    parts = [*on_sets, *simulated]
    parser.add_argument("--wide", type=Path, default=WIDE, metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    print_machine()
    for part in arguments.parts:
        if part in on_sets:
            on_sets[part](arguments.wide)
        else:
            simulated[part]()


if __name__ == "__main__":
    main()
