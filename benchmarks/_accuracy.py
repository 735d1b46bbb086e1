"""The cross-validated accuracy that the indices are held against."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier


def three_models(seed: int) -> list[BaseEstimator]:
    """Return 5-NN, LDA and an entropy tree."""
    return [
        KNeighborsClassifier(5),
        LinearDiscriminantAnalysis(),
        DecisionTreeClassifier(criterion="entropy", random_state=seed),
    ]


def ten_fold(X: np.ndarray, y: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """Return mean accuracy, and chance-corrected balanced accuracy, of the three."""
    return k_fold(X, y, 10, seed)


def k_fold(X: np.ndarray, y: np.ndarray, k: int, seed: int) -> tuple[float, float]:
    """Do what `ten_fold` does, with `k` folds."""
    folds = StratifiedKFold(k, shuffle=True, random_state=seed)
    predictions = [
        cross_val_predict(make_pipeline(StandardScaler(), model), X, y, cv=folds)
        for model in three_models(seed)
    ]
    balanced = [balanced_accuracy_score(y, p, adjusted=True) for p in predictions]
    return float(np.mean(np.equal(predictions, y))), float(np.mean(balanced))
