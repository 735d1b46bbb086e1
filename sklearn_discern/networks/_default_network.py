"""The network that is inspected when the user brings no model."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._engine.blocks import Rows
from .._engine.moments import class_means
from .._engine.threads import serial_blas
from .._input.labels import model_labels
from .._input.messages import warn
from .._models.default_steps import fit_default_steps
from .._typing import Array, Matrix
from ._targets import Targets

# The most rows that whole-number weights may be expanded to.
_MAX_REPEATED_ROWS = 10**6


def fit_default_network(
    X: Matrix, targets: Targets, weights: Array | None, seed: int
) -> Pipeline:
    """Fit Nejad and Gedeon's five logistic units, on inputs scaled to [0, 1]."""
    steps, scaled = fit_default_steps(X, weights)
    rows = targets.rows(scaled)
    network = MLPClassifier(
        (5,), "logistic", solver="lbfgs", alpha=0.01, max_iter=300, random_state=seed
    )
    labels = model_labels(targets.classes)[rows.codes]
    # Five units make products too small to share between threads.
    with serial_blas(), warnings.catch_warnings():
        # The budget of iterations is part of the model: accuracy is checked instead.
        warnings.simplefilter("ignore", ConvergenceWarning)
        _fit(network, rows.X, labels, None if weights is None else rows.weights)
    _warn_if_underfitted(network.predict(rows.X) == labels, rows)
    return Pipeline([*steps, ("model", network)])


def _fit(network: MLPClassifier, X: Matrix, y: Array, weights: Array | None) -> None:
    if weights is None:
        network.fit(X, y)
        return
    # Fractions are scaled up, or they would strengthen the penalty.
    counts = weights / min(1, weights.mean())
    if has_fit_parameter(network, "sample_weight"):
        network.fit(X, y, sample_weight=counts)
    elif np.allclose(counts, counts.round()) and counts.sum() <= _MAX_REPEATED_ROWS:
        repeated = np.repeat(np.arange(len(y)), counts.round().astype(np.intp))
        network.fit(X[repeated], y[repeated])
    else:
        raise ValueError(
            "Before scikit-learn 1.7, MLPClassifier.fit takes no sample_weight, so the "
            "default network takes only whole-number weights that sum to at most "
            f"{_MAX_REPEATED_ROWS:,}. Upgrade, or pass "
            "estimator=BidirectionalMLPClassifier()."
        )


def _warn_if_underfitted(right: Array, rows: Rows) -> None:
    """Warn below halfway from chance, or well below the nearest class mean."""
    means = class_means(rows)
    nearest = np.asarray(rows.X @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1)
    hits = np.column_stack([right, nearest == rows.codes])
    accuracy, simple = class_means(replace(rows, X=hits)).mean(axis=0)
    if accuracy < max((1 + 1 / rows.n_classes) / 2, simple - 0.05):
        warn(
            "The default network of five units underfits, or the classes overlap: its "
            f"balanced accuracy on its training rows is {accuracy:.0%}, where the "
            f"nearest class mean gets {simple:.0%}. Its sensitivities may say little "
            "about the data. Try a larger network as the estimator.",
            ConvergenceWarning,
        )
