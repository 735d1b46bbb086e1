"""The cross-validated accuracy that the indices are held against."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier


def ten_fold(X: np.ndarray, y: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """Return mean accuracy, and chance-corrected balanced accuracy, of the three."""
    models = [
        KNeighborsClassifier(5),
        LinearDiscriminantAnalysis(),
        DecisionTreeClassifier(criterion="entropy", random_state=seed),
    ]
    folds = StratifiedKFold(10, shuffle=True, random_state=seed)
    predictions = [
        cross_val_predict(make_pipeline(StandardScaler(), model), X, y, cv=folds)
        for model in models
    ]
    balanced = [balanced_accuracy_score(y, p, adjusted=True) for p in predictions]
    return float(np.mean(np.equal(predictions, y))), float(np.mean(balanced))
