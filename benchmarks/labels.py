"""LabelAudit beside cleanlab, on real data with planted errors.

python -m benchmarks.labels [tuned] [unseen] [rare] [noise] [large]
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from cleanlab.count import num_label_issues
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from benchmarks import _label_errors as sets
from benchmarks._data import load_tabular
from benchmarks._measure import print_machine, print_table
from benchmarks.speed import make_frame
from sklearn_discern import LabelAudit
from sklearn_discern.labels import _audit

CONDITIONS = ["none", "random", "one way", "hard"]
SCORES = ["self_confidence", "normalized_margin"]
FILTERS = ["prune_by_noise_rate", "confident_learning", "both"]
OURS, MEAN, BOOSTER = "LabelAudit", "cleanlab, our models", "cleanlab, LightGBM"
LIGHTGBM = LGBMClassifier(n_jobs=1, verbose=-1, random_state=0)

Record = dict[str, Any]


def categorized(X: Any) -> Any:
    if not isinstance(X, pd.DataFrame):
        return X
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def five_fits(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, X, y, cv=folds, method="predict_proba")


def ours(X: Any, given: np.ndarray, truth: np.ndarray) -> tuple[Record, np.ndarray]:
    """Audit the labels. Also return the mean of the models' held-out probabilities."""
    with patch.object(_audit, "estimate_errors", wraps=_audit.estimate_errors) as judge:
        audit = LabelAudit(random_state=0).fit(X, given)
    wrong = given != truth
    record = {
        "method": OURS,
        **ranking(wrong, audit.error_probabilities_),
        **flagging(wrong, audit.is_suspect_),
        "count error": abs(audit.n_errors_ - wrong.sum()) / len(wrong),
        "mended": (audit.suggested_labels_ == truth)[wrong].sum(),
        "judged": audit.is_judged_.mean(),
        "pairs": np.c_[audit.error_probabilities_, wrong][audit.is_judged_],
    }
    return record, judge.call_args.args[0].mean(axis=0).T


def peer(
    name: str, p: np.ndarray, given: np.ndarray, truth: np.ndarray
) -> list[Record]:
    """Try each of cleanlab's scores and filters."""
    wrong = given != truth
    found = [
        {"setting": x, **ranking(wrong, -get_label_quality_scores(given, p, method=x))}
        for x in SCORES
    ]
    for x in FILTERS:
        flags = find_label_issues(given, p, filter_by=x, n_jobs=1)
        found.append({"setting": x, **flagging(wrong, flags)})
    for x in "off_diagonal", "off_diagonal_calibrated":
        count = num_label_issues(given, p, estimation_method=x)
        found.append({"setting": x, "count error": abs(count / len(p) - wrong.mean())})
    return [{"method": name, **record} for record in found]


def ranking(wrong: np.ndarray, scores: np.ndarray) -> Record:
    return {"AP": average_precision_score(wrong, scores) if wrong.any() else np.nan}


def flagging(wrong: np.ndarray, flags: np.ndarray) -> Record:
    return {
        "flagged": flags.mean(),
        "found": (wrong & flags).sum(),
        "false": (~wrong & flags).sum(),
        "F1": f1_score(wrong, flags) if wrong.any() else np.nan,
    }


def trial(
    load: Callable[..., Any], name: str, condition: str, seed: int
) -> list[Record]:
    warnings.simplefilter("ignore", UserWarning)
    X, truth = load(name)
    given = sets.plant(X, truth, condition, seed)
    record, mean = ours(X, given, truth)
    booster = five_fits(LIGHTGBM, categorized(X), given)
    records = [
        record,
        *peer(MEAN, mean, given, truth),
        *peer(BOOSTER, booster, given, truth),
    ]
    common = {"set": name, "condition": condition, "seed": seed, "setting": ""}
    accuracy = np.mean(mean.argmax(axis=1) == truth)
    return [common | {"accuracy": accuracy} | record for record in records]


def run(trials: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    results = Parallel(-1)(delayed(trial)(*arguments) for arguments in trials)
    return pd.DataFrame([record for records in results for record in records])


def at_best(frame: pd.DataFrame, condition: str, measure: str) -> pd.DataFrame:
    """Return sets x methods, each method at the setting with the best mean."""
    table = frame[frame["condition"] == condition].pivot_table(
        measure, "set", ["method", "setting"]
    )
    means = table.mean() * (-1 if measure in ("flagged", "count error") else 1)
    best = means.groupby("method").idxmax()
    return table[list(best)].droplevel("setting", axis=1)[[OURS, MEAN, BOOSTER]]


def real(names: list[str]) -> None:
    frame = run((sets.load, name, x, 0) for name in names for x in CONDITIONS)
    accuracy = frame[frame["condition"] == "none"].groupby("set")["accuracy"].first()
    is_easy = frame["set"].map(accuracy > 0.9)
    lines = [("flagged, nothing planted", frame, "none", "flagged")]
    lines += [(f"{m}, {x}", frame, x, m) for m in ("AP", "F1") for x in CONDITIONS[1:]]
    for kind, rows in ("above 90%", is_easy), ("others", ~is_easy):
        lines += [
            (f"count, {kind}, {x}", frame[rows], x, "count error") for x in CONDITIONS
        ]
    table = []
    for label, *arguments in lines:
        best = at_best(*arguments)
        lead = best[OURS] - best[MEAN]
        table.append([label, *best.mean(), f"{lead.mean():+.3f} ± {lead.sem():.3f}"])
    header = ["measure", OURS, MEAN, BOOSTER, "difference"]
    print_table(f"{len(names)} sets, {(accuracy > 0.9).sum()} above 90%", header, table)

    pairs = {
        "flagged": at_best(frame, "none", "flagged"),
        "AP, random": at_best(frame, "random", "AP"),
        "AP, one way": at_best(frame, "one way", "AP"),
    }
    cell = "{:.3f} / {:.3f}".format
    by_set = [
        [x, accuracy[x], *(cell(*t.loc[x, [OURS, MEAN]]) for t in pairs.values())]
        for x in accuracy.sort_values(ascending=False).index
    ]
    print_table("By set: ours / cleanlab's", ["set", "accuracy", *pairs], by_set)

    own = frame[frame["method"] == OURS]
    print("Not wholly judged:", own[own["judged"] < 1][["set", "condition"]].values)
    own = own[own["condition"].isin(["random", "one way"])]
    print(f"Right suggestions: {own['mended'].sum() / own['found'].sum():.3f}\n")
    own = frame[(frame["method"] == OURS) & (frame["condition"] != "hard")]
    for kind, rows in ("above 90%", is_easy), ("others", ~is_easy):
        calibration(kind, np.vstack(own["pairs"][rows].tolist()))


def calibration(kind: str, pairs: np.ndarray) -> None:
    edges = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
    bins = np.digitize(pairs[:, 0], edges[1:-1])
    table = [
        [f"{low} to {high}", np.sum(bins == k), *pairs[bins == k].mean(axis=0)]
        for k, (low, high) in enumerate(pairwise(edges))
    ]
    print_table(f"Calibration, {kind}", ["bin", "rows", "stated", "planted"], table)


def rare() -> None:
    names = [*sets.RARE_TUNED, *sets.RARE_UNSEEN]
    frame = run((sets.load_rare, x, "each way", s) for x in names for s in (2, 3, 4))
    frame = frame[frame["setting"].isin(["", FILTERS[0]])]
    table = []
    for name, rows in [
        *((x, frame[frame["set"] == x]) for x in names),
        ("mean", frame),
    ]:
        means = rows.groupby("method")[["found", "false"]].mean()
        cells = (means.loc[x] for x in (OURS, MEAN, BOOSTER))
        table.append([name, *(f"{x['found']:.1f} + {x['false']:.1f}" for x in cells)])
    print_table("Rare class: found of 30 + false", ["set", OURS, MEAN, BOOSTER], table)


def noise_trial(design: str, seed: int) -> tuple[bool, bool]:
    warnings.simplefilter("ignore", UserWarning)
    rng, groups = np.random.default_rng(seed), None
    X, y = rng.normal(size=(300, 8)), np.arange(300) % 2
    if design == "40 rows":
        X, y = X[:40], y[:40]
    elif design in ("rare class", "oversampled"):
        y = np.arange(300) < 30
        rows = np.r_[:300, rng.integers(30, size=240 * (design == "oversampled"))]
        X, y = X[rows], y[rows]
    elif design == "bootstrapped":
        rows = rng.integers(300, size=300)
        X, y = X[rows], y[rows]
    elif design == "30 subjects":
        groups = np.arange(300) % 30
        X = X[groups] + 0.1 * rng.normal(size=X.shape)
    audit = LabelAudit(random_state=seed).fit(X, y, groups=groups)
    return audit.is_judged_.any(), audit.is_suspect_.any()


def noise(n_runs: int = 25) -> None:
    table = []
    designs = "plain", "40 rows", "rare class", "oversampled", "bootstrapped"
    for design in *designs, "30 subjects":
        runs = Parallel(-1)(delayed(noise_trial)(design, s) for s in range(n_runs))
        table.append([design, *np.sum(runs, axis=0)])
    print_table(f"Of {n_runs} runs on noise", ["design", "judged", "flagged"], table)


def lobes(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw two classes of four Gaussian lobes each, in 10 of 40 columns."""
    rng = np.random.default_rng(0)
    X, lobe = rng.normal(size=(n_rows, 40)), rng.integers(8, size=n_rows)
    X[:, :10] += 1.2 * rng.normal(size=(8, 10))[lobe]
    return X, lobe % 2


def large() -> None:
    table = []
    for name, condition, load in [
        ("lobes", "one way", partial(lobes, 100_000)),
        ("frame", "random", partial(make_frame, 100_000, "mixed")),
        ("magic", "random", partial(load_tabular, "magic")),
    ]:
        X, truth = load()
        truth = np.unique(truth, return_inverse=True)[1]
        given, coded = sets.plant(X, truth, condition), categorized(X)
        for label, model in {
            OURS: None,
            BOOSTER: LIGHTGBM,
            "cleanlab, scikit-learn's booster": HistGradientBoostingClassifier(
                random_state=0
            ),
        }.items():
            with threadpool_limits(1):
                start = time.perf_counter()
                result = (
                    five_fits(model, coded, given) if model else ours(X, given, truth)
                )
                seconds = time.perf_counter() - start
            records = peer(label, result, given, truth) if model else [result[0]]
            found = pd.DataFrame(records)
            best = *found[["AP", "F1"]].max(), found["count error"].min()
            table.append([f"{name}, {condition}", label, f"{seconds:.1f}", *best])
    header = ["set, errors", "method", "seconds", "AP", "F1", "count"]
    print_table("Large sets", header, table)


PARTS = {
    "tuned": partial(real, sets.TUNED),
    "unseen": partial(real, sets.UNSEEN),
    "rare": rare,
    "noise": noise,
    "large": large,
}

if __name__ == "__main__":
    print_machine()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
