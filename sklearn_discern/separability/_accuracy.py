"""An estimate of the accuracy that ordinary classifiers would reach."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state

from .._input.rows import check_rows
from .._typing import Matrix, Seed
from ._learning_curves import estimate


@dataclass(frozen=True)
class AccuracyEstimate:
    """The result of :func:`estimate_accuracy`.

    Attributes
    ----------
    accuracy : float
        The estimated accuracy.
    interval : tuple of (float, float)
        A nominal 95% interval for the cross-validated accuracy.
    baseline : float
        The share of the largest class: the accuracy of always guessing it.
    """

    accuracy: float
    interval: tuple[float, float]
    baseline: float

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"accuracy {self.accuracy:.3f} ({low:.3f} to {high:.3f}), "
            f"baseline {self.baseline:.3f}"
        )


def estimate_accuracy(
    X: Matrix, y: Matrix, *, random_state: Seed = None
) -> AccuracyEstimate:
    """Predict the mean 10-fold accuracy of 5-NN, LDA and an entropy tree.

    The columns are standardized. The three models are tried on a bounded sample,
    so that past one check of X the cost does not grow with its rows. A tuned model
    can do better than these three. See :ref:`accuracy`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, without NaN.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples and the tree.

    Returns
    -------
    estimate : AccuracyEstimate
        The `accuracy`, its `interval`, and the majority `baseline`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import estimate_accuracy
    >>> result = estimate_accuracy(*load_wine(return_X_y=True), random_state=0)
    >>> result.accuracy > 0.9, round(result.baseline, 2)
    (True, 0.4)
    """
    rng = check_random_state(random_state)
    rows, _ = check_rows(X, y)
    accuracy, half_width = estimate(rows, rng)
    sizes = np.bincount(rows.codes[rows.codes >= 0])
    interval = max(accuracy - half_width, 0.0), min(accuracy + half_width, 1.0)
    return AccuracyEstimate(accuracy, interval, float(sizes.max() / sizes.sum()))
