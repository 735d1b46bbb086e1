"""Accuracy, speed and calibration of DiscernibilitySelector and adjusted_did_test.

FOLDER holds the twelve .mat files that doc/benchmarks/selection.rst lists.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import false_discovery_control
from sklearn.datasets import make_classification
from sklearn.feature_selection import SequentialFeatureSelector, f_classif
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import _selection_protocol as protocol
from benchmarks._measure import peak_bytes, print_machine, print_table, seconds, verdict
from benchmarks._selection_protocol import PEERS, DataSets, Fold, Ranker
from sklearn_discern import (
    DiscernibilitySelector,
    adjusted_did_classif,
    adjusted_did_test,
)

TIMED_SETS = "colon", "digits", "madelon"


def select(X: np.ndarray, y: np.ndarray, k: int | str, **options: str) -> np.ndarray:
    """Return the selector's columns, in order of entry."""
    return DiscernibilitySelector(k, random_state=0, **options).fit(X, y).indices_


METHODS: dict[str, Ranker] = {
    "neighbors": select,
    "did": partial(select, criterion="did"),
    "column": lambda X, y, k: protocol.best(adjusted_did_classif(X, y), k),
    **PEERS,
}


def load(folder: Path) -> tuple[DataSets, list[str]]:
    """Return all the sets, and the names of those that were kept out of tuning."""
    wide, tabular = protocol.wide_sets(folder), protocol.tabular_sets()
    if not wide:
        raise SystemExit(f"{folder} holds no .mat files.")
    wide = {name: wide[name] for name in sorted(wide, key=str.casefold)}
    return wide | tabular, protocol.held_out(wide) + protocol.held_out(tabular)


def over_folds(
    label: str, measure: Callable[[Fold], object], sets: DataSets, cache: Path | None
) -> np.ndarray:
    """Return each set's mean measure, reusing the folds that `cache` holds."""

    def result(name: str, number: int, fold: Fold) -> np.ndarray:
        if cache is None:
            return np.asarray(measure(fold))
        path = cache / f"{name}-{label}-{number}.txt"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            np.savetxt(path, np.atleast_1d(measure(fold)))
        return np.loadtxt(path)

    return np.array(
        [
            np.mean(
                [result(name, *f) for f in enumerate(protocol.folds(*data))], axis=0
            )
            for name, data in sets.items()
        ]
    )


def accuracy(folder: Path, cache: Path | None) -> None:
    """Compare the balanced accuracy that follows each method's selection."""
    sets, held_out = load(folder)
    scores = {
        label: over_folds(label, partial(protocol.fold_accuracy, ranker), sets, cache)
        for label, ranker in METHODS.items()
    }
    table = np.column_stack(list(scores.values()))
    held = np.isin(list(sets), held_out)
    parts = {"tuning": ~held, "held out": held, "all": held | ~held}
    for part in "tuning", "held out":
        rows = [[n, *row] for n, row in zip(sets, table, strict=True)]
        rows = [row for row, shown in zip(rows, parts[part], strict=True) if shown]
        print_table(f"Accuracy, {part}", ["set", *METHODS], rows)
    means = [[part, *table[mask].mean(axis=0)] for part, mask in parts.items()]
    print_table("Mean accuracy", ["sets", *METHODS], means)

    def margin(ours: str, peer: str) -> list[str]:
        leads = 100 * (scores[ours] - scores[peer])
        record = [np.sum(leads > 0.1), np.sum(abs(leads) <= 0.1), np.sum(leads < -0.1)]
        cells = [f"{leads[mask].mean():+.2f}" for mask in parts.values()]
        error = leads.std(ddof=1) / np.sqrt(len(leads))
        return [ours, peer, *cells, f"{error:.2f}", "/".join(map(str, record))]

    margins = [margin("neighbors", peer) for peer in PEERS]
    margins += [margin("column", peer) for peer in ("F", "MI")]
    header = ["method", "against", *parts, "standard error", "wins/ties/losses"]
    print_table("Lead in points", header, margins)
    mean = {label: values.mean() for label, values in scores.items()}
    lead = mean["neighbors"] - max(mean[peer] for peer in PEERS)
    print(f"Selector 2.5 points above the best peer: {verdict(lead >= 0.025)}")
    lead = mean["column"] - max(mean["F"], mean["MI"])
    print(f"adjusted_did_classif 1 point above F and MI: {verdict(lead >= 0.01)}\n")


def stopping(folder: Path, cache: Path | None) -> None:
    """Show how many columns "auto" takes, and the accuracy that they give."""

    def measure(fold: Fold) -> list[float]:
        columns = select(fold[0], fold[1], "auto")
        return [len(columns), protocol.accuracy(fold, columns)]

    sets, _ = load(folder)
    counts, scores = over_folds("auto", measure, sets, cache).T
    fixed = over_folds(
        "neighbors", partial(protocol.fold_accuracy, select), sets, cache
    )
    budgets = np.array([0.75 * protocol.budget(X) for X, _ in sets.values()])
    small = np.array([len(y) < 300 for _, y in sets.values()])
    columns = np.column_stack([counts, scores, budgets, fixed])
    rows = []
    for label, mask in ("under 300 rows", small), ("the others", ~small):
        count, score, budget, reference = columns[mask].mean(axis=0)
        rows.append([label, f"{count:.1f}", score, f"{budget:.1f}", reference])
    header = ["sets", "auto: columns", "accuracy", "fixed: columns", "accuracy"]
    print_table("Automatic stopping", header, rows)


def recovery(repeats: int = 40) -> None:
    """Count what "auto" selects among 60 Gaussian columns of 600 rows."""
    found, extras, alarms = [], [], []
    for seed in range(repeats):
        X = np.random.default_rng(seed).standard_normal((600, 60))
        columns = set(select(X, (X[:, 7] > 0) ^ (X[:, 41] > 0), "auto"))
        found.append({7, 41} <= columns)
        extras.append(len(columns - {7, 41}))
        with warnings.catch_warnings(record=True, action="always") as caught:
            alone = len(select(X, np.arange(600) % 2, "auto")) == 1
        alarms.append(alone and bool(caught))
    print(
        f"Exclusive-or found in {sum(found)} of {repeats} draws, with {sum(extras)} "
        f"extra columns in all and at most {max(extras)} in one.\n"
        f"Pure noise gave one column and a warning in {sum(alarms)} of {repeats}.\n"
    )


def times(folder: Path) -> None:
    """Time each method on one training fold of a few sets."""
    sets, _ = load(folder)
    for ranker in METHODS.values():  # ReliefF compiles at its first call
        ranker(*sets["sonar"], 2)
    rows = []
    for name in TIMED_SETS:
        X, y, *_ = next(protocol.folds(*sets[name]))
        calls = [
            partial(ranker, X, y, protocol.budget(X)) for ranker in METHODS.values()
        ]
        cells = [seconds(call, repeat=1) for call in calls]
        rows.append([name, f"{X.shape[0]} x {X.shape[1]}", *cells])
    print_table("Seconds", ["set", "shape", *METHODS], rows)


def speed() -> None:
    """Time the selector beside a wrapper search, and on more and more rows."""
    X, y = make_classification(2000, 500, n_informative=20, random_state=0)
    ours = seconds(partial(select, X, y, 20), repeat=2)
    wrapper = SequentialFeatureSelector(KNeighborsClassifier(5), n_features_to_select=1)
    first = seconds(partial(wrapper.fit, X, y), repeat=1)
    whole = first * sum(range(481, 501)) / 500
    print(
        f"20 of 500 from 2,000 rows: {ours:.2f} s. SequentialFeatureSelector: first "
        f"step {first:.1f} s, extrapolated {whole:.0f} s. "
        f"{whole / ours:.0f} x: {verdict(whole >= 50 * ours)}\n"
    )
    y = np.arange(100_000) % 2
    X = np.random.default_rng(0).standard_normal((100_000, 1000))
    X[:, :20] += 0.5 * y[:, None]
    rows, spent = [], []
    for n in 1000, 10_000, 100_000:
        fit = partial(select, X[:n], y[:n], 20)
        spent.append(seconds(fit, repeat=1))
        peak, found = peak_bytes(fit), np.sum(fit() < 20)
        rows.append(
            [n, f"{spent[-1]:.2f}", peak // 10**6, X[:n].nbytes // 10**6, found]
        )
    header = ["rows", "seconds", "extra MB", "MB of X", "true columns"]
    print_table("20 of 1,000 columns", header, rows)
    print(f"Less extra memory than X at 100,000 rows: {verdict(peak < X.nbytes)}")
    growth = max(spent[1] / spent[0], spent[2] / spent[1])
    print(
        f"Ten times the rows, at most {growth:.1f} x the time: {verdict(growth <= 10)}"
    )
    unsampled = DiscernibilitySelector(5, sample_size=None)
    few, many = (
        seconds(partial(unsampled.fit, X[:n, :100], y[:n]), repeat=2)
        for n in (4000, 40_000)
    )
    print(
        f"5 of 100 columns with sample_size=None: {few:.2f} s at 4,000 rows, "
        f"{many:.2f} s at 40,000, {many / few:.1f} x: {verdict(many <= 10 * few)}"
    )
    X, y = X[:1000].reshape(100, -1), y[:100]
    test = partial(adjusted_did_test, X, y, random_state=0)
    print(f"adjusted_did_test on 100 x 10,000: {seconds(test, repeat=1):.1f} s\n")


def pvalues(repeats: int = 10) -> None:
    """Test 10,000 mixed columns, of which 60 differ between 20 and 80 rows."""
    y = np.arange(100) < 20
    kinds = {"normal": 0, "log-normal": 1, "binary": 2}
    kind, is_signal = np.arange(10_000) % 3, np.arange(10_000) < 60
    results: dict[str, list[np.ndarray]] = {"adjusted_did_test": [], "f_classif": []}
    for seed in range(repeats):
        X = np.random.default_rng(seed).standard_normal((100, 10_000))
        X += 1.5 * np.outer(y, is_signal)
        X = np.choose(kind, [X, np.exp(1.5 * X), X > 1.5])
        results["adjusted_did_test"].append(
            adjusted_did_test(X, y, random_state=seed)[1]
        )
        results["f_classif"].append(np.nan_to_num(f_classif(X, y)[1], nan=1))
    levels, rates, discoveries = (0.05, 0.01, 0.001, 0.0001), [], []
    for test, found in results.items():
        for name, code in kinds.items():
            null = np.array(found)[:, (kind == code) & ~is_signal]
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
    parts = ["accuracy", "stopping", "recovery", "times", "speed", "pvalues"]
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--cache", type=Path, help="keep and reuse accuracies here")
    arguments = parser.parse_args()
    work = {
        "accuracy": partial(accuracy, arguments.folder, arguments.cache),
        "stopping": partial(stopping, arguments.folder, arguments.cache),
        "times": partial(times, arguments.folder),
        "recovery": recovery,
        "speed": speed,
        "pvalues": pvalues,
    }
    print_machine()
    warnings.simplefilter("ignore")  # of constant columns, tiny classes and convergence
    for part in arguments.parts:
        work[part]()


if __name__ == "__main__":
    main()
