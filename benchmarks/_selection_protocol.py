"""The data sets, peers and scoring of the feature selection benchmark."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from fast_select import ReliefF
from fastcan import FastCan
from scipy.io import loadmat
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import f_classif, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks._data import load_tabular, tabular_names

Ranker = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
Fold = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
DataSets = dict[str, tuple[np.ndarray, np.ndarray]]


def wide_sets(folder: Path) -> DataSets:
    """Load every scikit-feature file in a folder."""
    files = {path.stem: loadmat(path) for path in folder.glob("*.mat")}
    return {
        name: (file["X"].astype(float), np.unique_inverse(file["Y"].ravel())[1])
        for name, file in files.items()
    }


def tabular_sets() -> DataSets:
    """Load every set of 20 columns or more, less one that contains `digits`."""
    sets = {name: load_tabular(name) for name in tabular_names()}
    del sets["optdigits"]
    return {name: (X, y) for name, (X, y) in sets.items() if X.shape[1] >= 20}


def held_out(family: DataSets) -> list[str]:
    """Name the sets kept out of tuning: every third, in alphabetical order."""
    return sorted(family, key=str.casefold)[2::3]


def folds(X: np.ndarray, y: np.ndarray, seed: int = 0) -> Iterator[Fold]:
    """Yield three stratified folds, standardized on their training rows."""
    with warnings.catch_warnings(action="ignore"):  # lymphoma has classes of 2 rows
        splits = list(StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y))
    for train, test in splits:
        scaler = StandardScaler().fit(X[train])
        yield scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]


def budget(X: np.ndarray) -> int:
    """Return the larger of the two numbers of columns to select."""
    return min(20, X.shape[1] // 4)


def accuracy(fold: Fold, columns: np.ndarray) -> float:
    """Average the balanced accuracy of 5-NN and logistic regression."""
    X, y, X_test, y_test = fold
    scores = []
    for model in KNeighborsClassifier(5), LogisticRegression(max_iter=300):
        predicted = model.fit(X[:, columns], y).predict(X_test[:, columns])
        scores.append(balanced_accuracy_score(y_test, predicted))
    return float(np.mean(scores))


def best(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of the `k` highest scores, best first."""
    return np.argsort(-np.nan_to_num(scores, nan=-np.inf), kind="stable")[:k]


def mrmr(X: np.ndarray, y: np.ndarray, k: int) -> np.ndarray:
    """Select by F statistic over mean absolute correlation with those chosen."""
    relevance = np.nan_to_num(f_classif(X, y)[0])
    chosen = [int(relevance.argmax())]
    redundancy = np.zeros(X.shape[1])
    while len(chosen) < k:
        redundancy += np.maximum(np.abs(X[:, chosen[-1]] @ X) / len(X), 1e-3)
        quotient = relevance / redundancy
        quotient[chosen] = -np.inf
        chosen.append(int(quotient.argmax()))
    return np.array(chosen)


def fastcan(X: np.ndarray, y: np.ndarray, k: int) -> np.ndarray:
    """Select by canonical correlation with the class indicators."""
    indicators = (y[:, None] == np.unique(y)[1:]).astype(float)
    return FastCan(k, verbose=0).fit(X, indicators).indices_


def relieff(X: np.ndarray, y: np.ndarray, k: int) -> np.ndarray:
    """Rank by ReliefF with its customary ten neighbours."""
    model = ReliefF(k, n_neighbors=10, backend="cpu").fit(X, y)
    return best(model.feature_importances_, k)


def extra_trees(X: np.ndarray, y: np.ndarray, k: int) -> np.ndarray:
    """Rank by the impurity importance of 200 extremely randomized trees."""
    model = ExtraTreesClassifier(200, random_state=0).fit(X, y)
    return best(model.feature_importances_, k)


PEERS: dict[str, Ranker] = {
    "fastcan": fastcan,
    "mRMR": mrmr,
    "F": lambda X, y, k: best(f_classif(X, y)[0], k),
    "trees": extra_trees,
    "ReliefF": relieff,
    "MI": lambda X, y, k: best(mutual_info_classif(X, y, random_state=0), k),
}


def fold_accuracy(ranker: Ranker, fold: Fold) -> float:
    """Select on the training rows, and average the accuracy at both sizes."""
    k = budget(fold[0])
    with warnings.catch_warnings(action="ignore"):
        order = ranker(fold[0], fold[1], k)
        return (accuracy(fold, order[:k]) + accuracy(fold, order[: k // 2])) / 2
