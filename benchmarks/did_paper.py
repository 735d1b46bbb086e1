"""Voulgaris's experiments: Tables 1 to 3 and the timing figure.

The paper omits the class means of its five artificial features. Each gap between
means is fitted here so that the accuracy equals the paper's; DID is then free to
agree or not. Accuracy is the mean of the paper's four classifiers.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import silhouette_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import sklearn_discern as sd
from sklearn_discern.datasets import make_balance_scale, make_overlapping_features

from ._anfis import ANFIS
from ._measure import print_machine, print_table, seconds

Data = tuple[np.ndarray, np.ndarray]

PANEL = {
    "5-NN": KNeighborsClassifier(5),
    "ANFIS": ANFIS(),
    "LDA": LinearDiscriminantAnalysis(),
    "C4.5": sd.C45Classifier(),
}
ROUNDS = 3

TABLE_1 = {  # accuracy, DID
    "Feature 1": (0.9998, 1.0),
    "Feature 2": (0.9887, 0.9921),
    "Feature 3": (0.8970, 0.8909),
    "Feature 4": (0.5354, 0.4265),
    "Feature 5": (0.3361, 0.2468),
    "Balance": (0.8116, 0.7599),
}
INDICES: dict[str, tuple[Callable[..., object], str, str]] = {  # with Table 2
    "SID": (sd.sid_score, "0.997", "0.998"),
    "HID": (sd.hid_score, "0.976", "0.999"),
    "DID": (sd.did_score, "0.998", "0.998"),
    "FDR": (sd.fisher_ratio_classif, "n/a", "0.946"),
    "AFDR": (sd.afdr_classif, "n/a", "0.971"),
    "silhouette": (silhouette_score, "n/a", "n/a"),
    "adjusted DID": (partial(sd.adjusted_did_score, metric="euclidean"), "n/a", "n/a"),
}
ONE_COLUMN = ("FDR", "AFDR")
TABLE_3 = {
    "Balance": [0.0060, 0.0104, 0.0153, 0.0211],
    "Feature 3": [0.0018, 0.0029, 0.0051, 0.0076],
}


def feature(gap: float) -> Data:
    return make_overlapping_features(separations=[gap], random_state=0)


def ten_fold(model: BaseEstimator, data: Data, rounds: int) -> float:
    """Return the mean accuracy of some rounds of ten-fold cross-validation."""
    folds = (StratifiedKFold(10, shuffle=True, random_state=k) for k in range(rounds))
    right = [cross_val_predict(model, *data, cv=cv) == data[1] for cv in folds]
    return float(np.mean(right))


def panel(data: Data, rounds: int = ROUNDS) -> list[float]:
    return [ten_fold(model, data, rounds) for model in PANEL.values()]


def fitted_gap(accuracy: float) -> float:
    @cache
    def excess(gap: float) -> float:
        return float(np.mean(panel(feature(gap), rounds=1))) - accuracy

    return 0.0 if excess(0) >= 0 else brentq(excess, 0, 10, xtol=0.03)


def classifiers(sets: dict[str, Data]) -> dict[str, list[float]]:
    scores = {name: panel(data) for name, data in sets.items()}
    rows = ([name, *(f"{x:.4f}" for x in row)] for name, row in scores.items())
    print_table("The four classifiers", ["Set", *PANEL], rows)
    return scores


def anfis_settings(balance: Data, scores: list[float]) -> None:
    """Show how far the choices that the paper leaves open move its figure."""
    X, y = balance
    settings = {
        "As above": (ANFIS(), balance),
        "The balanced class numbered first": (ANFIS(), (X, y % 3)),
        "An output for each class": (ANFIS(one_hot=True), balance),
    }
    others = [x for name, x in zip(PANEL, scores, strict=True) if name != "ANFIS"]
    rows = []
    for name, (model, data) in settings.items():
        accuracy = ten_fold(model, data, ROUNDS)
        figures = accuracy, np.mean([accuracy, *others]), TABLE_1["Balance"][0]
        rows.append([name, *(f"{x:.4f}" for x in figures)])
    header = ["Setting", "ANFIS", "Mean of the four", "Paper"]
    print_table("ANFIS on the balance data", header, rows)


def tables_1_and_2(
    sets: dict[str, Data], gaps: dict[str, float], accuracies: list[float]
) -> None:
    rows = []
    for (name, data), accuracy in zip(sets.items(), accuracies, strict=True):
        figures = accuracy, TABLE_1[name][0], sd.did_score(*data), TABLE_1[name][1]
        rows.append([name, gaps.get(name, "n/a"), *(f"{x:.4f}" for x in figures)])
    print_table("Table 1", ["Set", "Gap", "Accuracy", "Paper", "DID", "Paper"], rows)
    rows = []
    for name, (index, paper_all, paper_five) in INDICES.items():
        scores = [np.mean(index(*data)) for data in sets.values()]
        six = "n/a" if name in ONE_COLUMN else np.corrcoef(scores, accuracies)[0, 1]
        five = np.corrcoef(scores[:5], accuracies[:5])[0, 1]
        rows.append([name, six, paper_all, five, paper_five])
    print_table(
        "Table 2", ["Index", "All six", "Paper", "Five features", "Paper"], rows
    )


def table_3(sets: dict[str, Data]) -> None:
    rows = []
    for name, deviations in TABLE_3.items():
        score = partial(sd.did_score, *sets[name])
        for size, paper in zip([0.5, 0.25, 0.125, 0.05], deviations, strict=True):
            runs = [score(sample_size=size, random_state=seed) for seed in range(100)]
            error = f"{abs(np.mean(runs) / score() - 1):.2%}"
            mean, spread = f"{np.mean(runs):.4f}", f"{np.std(runs, ddof=1):.4f}"
            rows.append([name, f"{size:.1%}", mean, error, spread, f"{paper:.4f}"])
    print_table(
        "Table 3", ["Set", "Sample", "Mean", "Error", "St. dev.", "Paper"], rows
    )


def timings(sets: dict[str, Data]) -> None:
    def milliseconds(name: str, data: Data) -> str:
        if name in ONE_COLUMN and data[0].shape[1] > 1:
            return "n/a"
        return f"{1000 * seconds(partial(INDICES[name][0], *data), 5):.1f}"

    rows = ([name, *(milliseconds(name, sets[s]) for s in TABLE_3)] for name in INDICES)
    print_table("Figure 3, in milliseconds", ["Index", *TABLE_3], rows)


if __name__ == "__main__":
    print_machine()
    fitted = {name: fitted_gap(TABLE_1[name][0]) for name in list(TABLE_1)[:5]}
    problems = {name: feature(gap) for name, gap in fitted.items()}
    problems["Balance"] = make_balance_scale()
    by_classifier = classifiers(problems)
    anfis_settings(problems["Balance"], by_classifier["Balance"])
    tables_1_and_2(problems, fitted, [np.mean(x) for x in by_classifier.values()])
    table_3(problems)
    timings(problems)
