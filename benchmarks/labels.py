"""LabelAudit beside cleanlab, on real label errors and on planted ones.

python -m benchmarks.labels [--real FOLDER] [PART ...]

The parts are real, unseen, tuned, rare, noise and large. The folder holds music.npz,
yoruba.npz, cifar10h.npz and imdb.npz, which the page of this benchmark describes.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from cleanlab.count import num_label_issues
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from benchmarks import _label_errors as sets
from benchmarks._data import load_tabular
from benchmarks._measure import in_processes, print_machine, print_table
from benchmarks.speed import make_frame
from sklearn_discern import LabelAudit
from sklearn_discern.labels import _audit

CONDITIONS = ["none", "random", "one way", "hard"]
SCORES = ["self_confidence", "normalized_margin"]
FILTERS = ["prune_by_noise_rate", "confident_learning", "both"]
EDGES = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
OURS, REVIEW, MEAN = "LabelAudit", "to_review_", "cleanlab, our models"
BOOSTER = "cleanlab, scikit-learn's booster"

Record = dict[str, Any]


def categorized(X: Any) -> Any:
    if not isinstance(X, pd.DataFrame):
        return X
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def five_boosters(X: Any, y: np.ndarray) -> np.ndarray:
    model = HistGradientBoostingClassifier(random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, X, y, cv=folds, method="predict_proba")


def audited(X: Any, given: np.ndarray) -> tuple[LabelAudit, np.ndarray]:
    """Audit the labels. Also return the mean of the models' held-out probabilities."""
    original, means = _audit.held_out_probabilities, []

    def recorded(*arguments: Any) -> np.ndarray:
        held_out = original(*arguments)
        means.append(held_out.mean(axis=0).T)
        return held_out

    with patch.object(_audit, "held_out_probabilities", recorded):
        return LabelAudit(random_state=0).fit(X, given), means[0]


def ours(audit: LabelAudit, given: np.ndarray, truth: np.ndarray) -> list[Record]:
    """Score the suspects, and then the rows to review."""
    wrong = given != truth
    suspects = {
        "method": OURS,
        **ranking(wrong, audit.error_probabilities_),
        **flagging(wrong, audit.is_suspect_),
        "count error": abs(audit.n_errors_ - wrong.sum()) / len(wrong),
        "mended": (audit.suggested_labels_ == truth)[wrong].sum(),
        "judged": audit.is_judged_.mean(),
        "pairs": np.c_[audit.error_probabilities_, wrong][audit.is_judged_],
    }
    is_listed = np.isin(np.arange(len(given)), audit.to_review_)
    return [suspects, {"method": REVIEW, **flagging(wrong, is_listed)}]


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
    audit, mean = audited(X, given)
    records = [*ours(audit, given, truth), *peer(MEAN, mean, given, truth)]
    common = {"set": name, "condition": condition, "seed": seed, "setting": ""}
    accuracy = np.mean(mean.argmax(axis=1) == truth)
    return [common | {"accuracy": accuracy} | record for record in records]


def run(trials: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    results = in_processes(trial, trials)
    return pd.DataFrame([record for records in results for record in records])


def at_best(frame: pd.DataFrame, condition: str, measure: str) -> pd.DataFrame:
    """Return sets x methods, each method at the setting with the best mean."""
    table = frame[frame["condition"] == condition].pivot_table(
        measure, "set", ["method", "setting"]
    )
    means = table.mean() * (-1 if measure in ("flagged", "count error") else 1)
    best = means.groupby("method").idxmax()
    return table[list(best)].droplevel("setting", axis=1)


def real_trial(folder: Path, name: str) -> tuple[int, float, list[Record]]:
    warnings.simplefilter("ignore", UserWarning)
    X, mean, given, truth = sets.load_real(folder, name)
    if X is None:
        audit = LabelAudit.from_predictions(given, mean)
    else:
        audit, mean = audited(X, given)
    wrong = given != truth
    scores = -get_label_quality_scores(given, mean)
    flags = find_label_issues(given, mean, n_jobs=1)
    rival = ranking(wrong, scores) | flagging(wrong, flags)
    return wrong.sum(), audit.n_errors_, [*ours(audit, given, truth), rival]


def real(folder: Path) -> None:
    results = in_processes(real_trial, ((folder, name) for name in sets.REAL))
    table, scores = [], []
    for name, (n_wrong, n_told, records) in zip(sets.REAL, results, strict=True):
        lists = [f"{x['found']} of {x['found'] + x['false']}" for x in records]
        table.append([name, n_wrong, f"{n_told:.0f}", *lists])
        if name != "imdb":  # which has no true labels
            areas = records[0]["AP"], records[2]["AP"]
            scores.append([name, *(x["F1"] for x in records), *areas])
    header = ["set", "known errors", "n_errors", "suspects", "to review", "cleanlab"]
    print_table("Real errors: found of those listed", header, table)
    scores.append(["mean", *np.mean([line[1:] for line in scores], axis=0)])
    header = ["set", "F1, suspects", "F1, to review", "F1, cleanlab"]
    print_table("Real errors: scores", [*header, "AP", "AP, cleanlab"], scores)


def planted(half: str, names: list[str]) -> None:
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
        difference = f"{lead.mean():+.3f} ± {lead.sem():.3f}"
        means = best.mean()
        table.append([label, *means[[OURS, MEAN]], difference, means.get(REVIEW, "")])
    header = ["measure", OURS, MEAN, "difference", "rows to review"]
    print_table(f"Planted errors, {half} sets", header, table)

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
    print_table(f"By set, {half}", ["set", "accuracy", *pairs], by_set)

    own = frame[frame["method"] == OURS]
    print("Not wholly judged:", own[own["judged"] < 1][["set", "condition"]].values)
    own = own[own["condition"].isin(["random", "one way"])]
    print(f"Right suggestions: {own['mended'].sum() / own['found'].sum():.3f}\n")
    own = frame[(frame["method"] == OURS) & (frame["condition"] != "hard")]
    bins = [f"{low} to {high}" for low, high in pairwise(EDGES)]
    columns = [
        calibration(np.vstack(own["pairs"][x].tolist())) for x in (is_easy, ~is_easy)
    ]
    header = ["error probability", "above 90%", "others"]
    print_table(f"Calibration, {half} sets", header, zip(bins, *columns, strict=True))


def calibration(pairs: np.ndarray) -> list[str]:
    """Give each bin's mean probability, its share of planted errors, and its rows."""
    bins = np.digitize(pairs[:, 0], EDGES[1:-1])
    parts = [pairs[bins == k] for k in range(len(EDGES) - 1)]
    return ["{:.3f} / {:.3f} ({})".format(*x.mean(axis=0), len(x)) for x in parts]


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
        cells = (means.loc[x] for x in (OURS, REVIEW, MEAN))
        table.append([name, *(f"{x['found']:.1f} + {x['false']:.1f}" for x in cells)])
    header = ["set", "suspects", "to review", MEAN]
    print_table("Rare class: found of 30 + false", header, table)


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
    return audit.is_judged_.any(), len(audit.to_review_) > 0


def noise(n_runs: int = 25) -> None:
    table = []
    designs = "plain", "40 rows", "rare class", "oversampled", "bootstrapped"
    for design in *designs, "30 subjects":
        runs = in_processes(noise_trial, ((design, s) for s in range(n_runs)))
        table.append([design, *np.sum(runs, axis=0)])
    print_table(
        f"Of {n_runs} runs on noise", ["design", "judged", "listed a row"], table
    )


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
        with threadpool_limits(1):
            start = time.perf_counter()
            audit = LabelAudit(random_state=0).fit(X, given)
            middle = time.perf_counter()
            held_out = five_boosters(coded, given)
            end = time.perf_counter()
        for label, seconds, records in [
            (OURS, middle - start, ours(audit, given, truth)[:1]),
            (BOOSTER, end - middle, peer(BOOSTER, held_out, given, truth)),
        ]:
            found = pd.DataFrame(records)
            best = *found[["AP", "F1"]].max(), found["count error"].min()
            table.append([f"{name}, {condition}", label, f"{seconds:.1f}", *best])
    header = ["set, errors", "method", "seconds", "AP", "F1", "count"]
    print_table("Large sets", header, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--real", type=Path, default=Path("../shared/data/labels"))
    options = parser.parse_args()
    parts = {
        "real": partial(real, options.real),
        "unseen": partial(planted, "unseen", sets.UNSEEN),
        "tuned": partial(planted, "tuned", sets.TUNED),
        "rare": rare,
        "noise": noise,
        "large": large,
    }
    print_machine()
    for part in options.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
