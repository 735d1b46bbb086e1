"""Do the indices predict accuracy, and what does estimate_accuracy save?

It also tries messy frames, and the search for wrong labels. Every task runs on one
thread, two at a time, and times are processor seconds.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.metrics import balanced_accuracy_score, roc_auc_score, silhouette_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sklearn_discern as sd

from ._accuracy import k_fold, ten_fold, three_models
from ._data import MESSY, load_messy, load_tabular, tabular_names
from ._measure import print_machine, print_table

PARTS = "large", "sets", "messy", "flips"
SAMPLED = {"sample_size": 1500, "random_state": 0}
SUBSAMPLES = 3000, 10_000
SCORINGS = "accuracy", "balanced_accuracy", "roc_auc"
FLIPPED_SETS = "digits", "phoneme", "satimage", "segment", "spambase", "twonorm"
REVIEWED = 100
FIGURE = Path(__file__).parents[1] / "doc" / "_static" / "promise.png"
AS_GIVEN = "DID, columns as given", "adjusted DID"  # the others are given z-scores
INDICES: dict[str, Callable[..., float]] = {
    "DID, columns as given": sd.did_score,
    "DID": sd.did_score,
    "DID, discriminant": partial(sd.did_score, metric="discriminant"),
    "adjusted DID": sd.adjusted_did_score,
    "adjusted DID, z-scores": partial(sd.adjusted_did_score, metric="euclidean"),
    "SID": partial(sd.sid_score, **SAMPLED),
    "HID": partial(sd.hid_score, **SAMPLED),
    "kernel ratio": partial(sd.kernel_separability_score, **SAMPLED),
    "silhouette": partial(silhouette_score, **SAMPLED),
    "Fisher ratio, best column": lambda X, y: sd.fisher_ratio_classif(X, y).max(),
    "AFDR, best column": lambda X, y: sd.afdr_classif(X, y).max(),
}


def timed(work: Callable, *arguments: object, **options: object) -> tuple:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def subsampled(X: np.ndarray, y: np.ndarray, size: int, seed: int) -> tuple:
    X, _, y, _ = train_test_split(X, y, train_size=size, stratify=y, random_state=seed)
    return k_fold(X, y, 3, seed)


def race(X: np.ndarray, y: np.ndarray, seeds: range) -> tuple[tuple, pd.DataFrame]:
    """Return the 10-fold scores, and each shortcut's estimate, error and time."""
    scores, seconds = timed(ten_fold, X, y)
    three, three_seconds = timed(k_fold, X, y, 3, 1)
    runs = [("10-fold", scores[0], seconds), ("3-fold", three[0], three_seconds)]
    for seed in seeds:
        for size in SUBSAMPLES:
            found, seconds = three, three_seconds
            if len(y) > 1.05 * size:
                found, seconds = timed(subsampled, X, y, size, seed)
            runs.append((f"3-fold on {size:,} rows", found[0], seconds))
        result, seconds = timed(sd.estimate_accuracy, X, y, random_state=seed)
        low, high = result.interval
        interval = float(low <= scores[0] <= high), high - low
        runs.append(("estimate_accuracy", result.score, seconds, *interval))
    fields = "method", "value", "time", "covered", "width"
    table = pd.DataFrame([dict(zip(fields, run, strict=False)) for run in runs])
    bias = table["value"] - scores[0]
    has_copies = "Copies" in str(result)
    return scores, table.assign(
        bias=bias, error=bias.abs(), rows=len(y), has_copies=has_copies
    )


def real_set(name: str) -> tuple[dict[str, float], pd.DataFrame]:
    warnings.simplefilter("ignore")
    X, y = load_tabular(name)
    Z = StandardScaler().fit_transform(X)
    scores, runs = race(X, y, range(1, 2))
    row = dict(zip(["accuracy", "balanced"], scores, strict=True))
    for label, index in INDICES.items():
        row[label] = index(X if label in AS_GIVEN else Z, y)
    return row, runs


def large_set(n_rows: int) -> pd.DataFrame:
    X, y = make_classification(
        n_rows, 20, n_informative=10, n_classes=3, random_state=0
    )
    return race(X, y, range(1, 4))[1]


def messy_frame(name: str) -> list[str]:
    """Set each scoring beside a cross-validation behind the usual encoders."""
    X, labels = load_messy(name)
    classes, y = np.unique(labels, return_inverse=True)
    numbers = list(X.select_dtypes("number"))
    encoded = make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer()), numbers),
        (MissingIndicator(), numbers),
        remainder=OneHotEncoder(sparse_output=False),
    ).fit_transform(X)
    folds, scores = StratifiedKFold(10, shuffle=True, random_state=0), []
    for model in three_models(0):
        votes = cross_val_predict(model, encoded, y, cv=folds, method="predict_proba")
        guess, members = votes.argmax(axis=1), np.eye(len(classes))[y]
        balanced = balanced_accuracy_score(y, guess)
        scores.append([np.mean(guess == y), balanced, roc_auc_score(members, votes)])
    found = [sd.estimate_accuracy(X, y, scoring=s, random_state=1) for s in SCORINGS]
    pairs = zip(found, np.mean(scores, axis=0), strict=True)
    return [name, *(f"{e.score:.3f} / {score:.3f}" for e, score in pairs)]


def planted_flips(name: str) -> Iterator[tuple[str, str, int]]:
    """Yield how many wrong labels each order of review finds, beside a 5% class."""
    X, labels = load_tabular(name)
    rng = np.random.default_rng(0)
    is_rare = labels == (8 if name == "digits" else 1)
    common = rng.permutation(np.flatnonzero(~is_rare))[:1900]
    rare = rng.permutation(np.flatnonzero(is_rare))[: len(common) // 19]
    rows = rng.permutation(np.append(common, rare))
    X, truth = StandardScaler().fit_transform(X[rows]), is_rare[rows]
    ones, zeros = np.flatnonzero(truth), np.flatnonzero(~truth)
    flips = {
        "At random": rng.permutation(len(rows))[:30],
        "15 each way": np.append(ones[:15], zeros[:15]),
        "Rare rows missed": ones[:30],
    }
    for kind, wrong in flips.items():
        y = truth ^ np.isin(np.arange(len(rows)), wrong)
        orders = {
            "hid_samples": sd.hid_samples(X, y),
            "hid_samples, within_class": sd.hid_samples(X, y, within_class=True),
            "sid_samples": sd.sid_samples(X, y),
            "sid_samples, within_class": sd.sid_samples(X, y, within_class=True),
            "did_samples": sd.did_samples(X, y),
        }
        for order, values in orders.items():
            yield order, kind, np.isin(np.argsort(values)[:REVIEWED], wrong).sum()


def flipped_set(name: str) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    return pd.DataFrame(planted_flips(name), columns=["order", "flips", "found"])


def report_indices(table: pd.DataFrame) -> None:
    r = table.corr()
    print_table(
        "Pearson correlation over the sets",
        ["Index", "With accuracy", "With corrected balanced accuracy"],
        ([k, r.at[k, "accuracy"], r.at[k, "balanced"]] for k in INDICES),
    )


def report_race(title: str, runs: pd.DataFrame) -> None:
    means = runs.groupby("method", sort=False).mean()
    print_table(
        title,
        ["Method", "Mean error", "Bias", "Seconds", "Speed-up", "Covers", "Width"],
        (
            [
                name,
                m["error"],
                m["bias"],
                m["time"],
                f"{means['time'].iloc[0] / m['time']:.1f}",
                "n/a" if np.isnan(m["covered"]) else f"{m['covered']:.0%}",
                "n/a" if np.isnan(m["width"]) else m["width"],
            ]
            for name, m in means.iterrows()
        ),
    )


def report_flips(runs: pd.DataFrame) -> None:
    found = runs.pivot_table("found", "order", "flips", ["mean", "min"], sort=False)
    print_table(
        f"Wrong labels found, of 30, in {REVIEWED} rows: the mean, and the worst set",
        ["Order of review", *found["mean"]],
        (
            [order, *map("{:.1f} ({})".format, row["mean"], row["min"].astype(int))]
            for order, row in found.iterrows()
        ),
    )


def draw(table: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(3, 4, figsize=(11, 7.5), layout="constrained")
    for ax, label in zip(axes.flat, INDICES, strict=False):
        ax.scatter(table[label], table["balanced"], s=14)
        ax.set_title(f"r = {table[label].corr(table['balanced']):.2f}", fontsize=10)
        ax.set_xlabel(label)
    axes.flat[-1].set_axis_off()
    figure.supylabel("balanced accuracy, corrected for chance")
    figure.savefig(path, dpi=80)


def report_sets(results: list[tuple], figure: Path) -> None:
    """Report the small sets with copies apart: there the reference is too high."""
    rows, races = zip(*results, strict=True)
    report_indices(table := pd.DataFrame(rows))
    runs = pd.concat(races)
    small = runs[(runs["rows"] <= SUBSAMPLES[0]) & ~runs["method"].str.endswith("rows")]
    for title, part in {
        "Small real sets without copies": small[~small["has_copies"]],
        "Small real sets with copies": small[small["has_copies"]],
        "Large real sets": runs[runs["rows"] > SUBSAMPLES[0]],
    }.items():
        report_race(title, part)
    draw(table, figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--figure", type=Path, default=FIGURE, help="where to save the scatter plots"
    )
    parser.add_argument("--rows", type=int, default=50_000, help="of the large set")
    parser.add_argument("--jobs", type=int, default=2, help="tasks to run at a time")
    options = parser.parse_args()
    print_machine()
    tasks = {
        "large": [delayed(large_set)(options.rows)],
        "sets": list(map(delayed(real_set), tabular_names())),
        "messy": list(map(delayed(messy_frame), MESSY)),
        "flips": list(map(delayed(flipped_set), FLIPPED_SETS)),
    }
    chosen = [task for part in options.parts for task in tasks[part]]
    with parallel_config("loky", inner_max_num_threads=1):
        results = iter(Parallel(options.jobs)(chosen))
    for part in options.parts:
        found = [next(results) for _ in tasks[part]]
        if part == "large":
            report_race(f"A generated set of {options.rows:,} x 20", *found)
        elif part == "sets":
            report_sets(found, options.figure)
        elif part == "messy":
            title = "Messy frames: the estimate / 10-fold cross-validation"
            print_table(title, ["Frame", *SCORINGS], found)
        else:
            report_flips(pd.concat(found))


if __name__ == "__main__":
    main()
