"""An estimate of the score that ordinary classifiers would reach."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._input.categories import find_levels
from .._input.options import check_choice
from .._typing import Array, Matrix, Seed
from ._learning_curves import SCORINGS, baseline, estimate
from ._table import Table, read_table

_LABELS = {"balanced_accuracy": "balanced accuracy", "roc_auc": "ROC AUC"}


@dataclass(frozen=True)
class AccuracyEstimate:
    """The result of :func:`estimate_accuracy`.

    Attributes
    ----------
    accuracy : float
        The estimated score: the accuracy, unless `scoring` names another.
    interval : tuple of (float, float)
        A nominal 95% interval for the cross-validated score.
    baseline : float
        The score of always guessing the largest class.
    scoring : str
        Which score these are.
    roc_auc : AccuracyEstimate or None
        The estimate of the ROC AUC, if the score asked for can hide a rare class.
    """

    accuracy: float
    interval: tuple[float, float]
    baseline: float
    scoring: str = "accuracy"
    roc_auc: "AccuracyEstimate | None" = None

    def __str__(self) -> str:
        low, high = self.interval
        line = (
            f"{_LABELS.get(self.scoring, self.scoring)} {self.accuracy:.3f} "
            f"({low:.3f} to {high:.3f}), baseline {self.baseline:.3f}"
        )
        if self.scoring != "accuracy":
            line += ", as the mean of three untuned models"
        if self.roc_auc is None:
            return line
        return f"{line}\nThe classes differ in size, so see also: {self.roc_auc}"


def estimate_accuracy(
    X: Matrix,
    y: Matrix,
    *,
    scoring: str = "accuracy",
    categorical_features: Any = "from_dtype",
    random_state: Seed = None,
) -> AccuracyEstimate:
    """Approximate, quickly, a 10-fold cross-validation of 5-NN, LDA and a tree.

    The result is the mean score of the three. They are tried on a bounded sample, so
    that past the reading of X the cost does not grow with its rows. A tuned model
    can do better than these three. See :ref:`accuracy`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. Numbers are standardized, and NaN becomes the column's mean, with
        a 0/1 column that marks it.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    scoring : {"accuracy", "balanced_accuracy", "roc_auc"}, default="accuracy"
        The score to estimate. With more than two classes, "roc_auc" is the plain
        mean of each class against the rest.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples and the tree.

    Returns
    -------
    estimate : AccuracyEstimate
        The score as `accuracy`, its `interval`, and the `baseline`. If one class is
        over twice the size of another, and the score may lie less than halfway from
        the baseline to 1, the result also holds and prints the `roc_auc`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import estimate_accuracy
    >>> result = estimate_accuracy(*load_wine(return_X_y=True), random_state=0)
    >>> result.accuracy > 0.9, round(result.baseline, 2)
    (True, 0.4)
    """
    check_choice(scoring, "scoring", SCORINGS)
    rng = check_random_state(random_state)
    table, _ = read_table(X, y, None, find_levels(X, categorical_features))
    sizes = np.bincount(table.numbers.codes + 1)[1:]
    result = _estimate(table, sizes, scoring, rng)
    if not _may_hide_a_class(result, sizes):
        return result
    return replace(result, roc_auc=_estimate(table, sizes, "roc_auc", rng))


def _estimate(
    table: Table, sizes: Array, scoring: str, rng: np.random.RandomState
) -> AccuracyEstimate:
    score, half_width = estimate(table, scoring, rng)
    interval = max(score - half_width, 0.0), min(score + half_width, 1.0)
    return AccuracyEstimate(score, interval, baseline(sizes, scoring), scoring)


def _may_hide_a_class(result: AccuracyEstimate, sizes: Array) -> bool:
    """Tell a weak score of predicted labels, on unequal classes and varying columns."""
    low, high = result.interval
    is_weak = low < min(high, (1 + result.baseline) / 2)
    return is_weak and result.scoring != "roc_auc" and sizes.max() > 2 * sizes.min()
