"""Does an index predict accuracy on real data? Every index, on 44 public sets.

Every third set in alphabetical order was kept out of all tuning. With --speed, time
estimate_accuracy against the cross-validation instead.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler

import sklearn_discern as sd

from ._accuracy import ten_fold
from ._data import load_tabular, tabular_names
from ._measure import print_machine, print_table, seconds, verdict

SAMPLED = {"sample_size": 3000, "random_state": 0}
SEEDS = range(3)
# All but the first are given z-scores.
INDICES: dict[str, Callable[..., float]] = {
    "DID, columns as given": sd.did_score,
    "DID": sd.did_score,
    "adjusted DID": sd.adjusted_did_score,
    "DID, discriminant": partial(sd.did_score, metric="discriminant", random_state=0),
    "adjusted DID, discriminant": partial(
        sd.adjusted_did_score, metric="discriminant", random_state=0
    ),
    "SID": partial(sd.sid_score, **SAMPLED),
    "HID": partial(sd.hid_score, **SAMPLED),
    "kernel ratio": partial(sd.kernel_separability_score, **SAMPLED),
    "silhouette": partial(silhouette_score, **SAMPLED),
    "Fisher ratio, best column": lambda X, y: sd.fisher_ratio_classif(X, y).max(),
    "AFDR, best column": lambda X, y: sd.afdr_classif(X, y).max(),
}


def measure(name: str) -> dict[str, float]:
    X, y = load_tabular(name)
    Z = StandardScaler().fit_transform(X)
    row = dict(zip(["accuracy", "balanced"], ten_fold(X, y), strict=True))
    for position, (label, index) in enumerate(INDICES.items()):
        row[label] = index(Z if position else X, y)
    estimates = [sd.estimate_accuracy(X, y, random_state=seed) for seed in SEEDS]
    low, high = np.transpose([e.interval for e in estimates])
    return row | {
        "estimate_accuracy": estimates[0].accuracy,
        "error": np.mean([abs(e.accuracy - row["accuracy"]) for e in estimates]),
        "covered": np.mean((low <= row["accuracy"]) & (row["accuracy"] <= high)),
        "width": np.mean(high - low),
    }


def report(table: pd.DataFrame) -> None:
    labels = [*INDICES, "estimate_accuracy"]
    r = table.corr()
    print_table(
        f"Pearson correlation over {len(table)} sets",
        ["Index", "With accuracy", "With corrected balanced accuracy"],
        ([k, r.at[k, "accuracy"], r.at[k, "balanced"]] for k in labels),
    )
    kept_out = table.index[2::3]
    parts = {
        "tuning": table.drop(kept_out),
        "kept out": table.loc[kept_out],
        "all": table,
    }
    print_table(
        "estimate_accuracy (three seeds), and the discriminant metric",
        ["Sets", "Correlation", "Mean error", "Coverage", "Width", "Adjusted DID"],
        (
            [
                f"{name} ({len(part)})",
                part["estimate_accuracy"].corr(part["accuracy"]),
                *part[["error", "covered", "width"]].mean(),
                part["adjusted DID, discriminant"].corr(part["balanced"]),
            ]
            for name, part in parts.items()
        ),
    )


def draw(table: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(3, 4, figsize=(11, 7.5), layout="constrained")
    for ax, label in zip(axes.flat, [*INDICES, "estimate_accuracy"], strict=True):
        target = "balanced" if label.startswith("adjusted") else "accuracy"
        ax.scatter(table[label], table[target], s=14)
        ax.set_title(f"r = {table[label].corr(table[target]):.2f}", fontsize=10)
        ax.set_xlabel(label)
        ax.set_ylabel(
            "accuracy" if target == "accuracy" else "corrected balanced accuracy"
        )
    figure.savefig(path, dpi=80)


def speed() -> None:
    X, y = make_classification(
        100_000, 50, n_informative=10, n_classes=3, random_state=0
    )
    ours = partial(sd.estimate_accuracy, X, y, random_state=0)
    found = []
    mine, theirs = seconds(ours), seconds(lambda: found.append(ten_fold(X, y)[0]), 1)
    print(f"estimate_accuracy: {mine:.2f} s, {ours()}")
    print(f"10-fold: {theirs:.0f} s, accuracy {found[0]:.3f}")
    print(f"{theirs / mine:.0f} x faster; at least 50: {verdict(theirs >= 50 * mine)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--figure", type=Path, help="where to save the scatter plots")
    arguments = parser.parse_args()
    print_machine()
    if arguments.speed:
        speed()
    else:
        results = pd.DataFrame({name: measure(name) for name in tabular_names()}).T
        report(results)
        if arguments.figure:
            draw(results, arguments.figure)
