"""A small first-order ANFIS, the fourth classifier in Voulgaris's experiments.

After Jang, "ANFIS: Adaptive-Network-Based Fuzzy Inference System". Each input has two
bell-shaped fuzzy sets, there is a rule for each combination of them, and each rule
gives a linear function of the inputs. An epoch of hybrid learning solves for those
functions by least squares, and then moves the bells one step down the gradient.
"""

from itertools import product
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

FIRST_STEP = 0.01
RIDGE = 1e-6  # Jang's sequential least squares, from a covariance of 1e6, has this


class ANFIS(ClassifierMixin, BaseEstimator):
    """Fits the class's number and rounds it, or with `one_hot` each class's 0 or 1."""

    def __init__(self, epochs: int = 30, one_hot: bool = False) -> None:
        self.epochs = epochs
        self.one_hot = one_hot

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        targets = np.eye(len(self.classes_))[codes] if self.one_hot else codes[:, None]
        centres = np.stack([X.min(axis=0), X.max(axis=0)], axis=1).astype(float)
        widths = np.diff(centres).repeat(2, axis=1) / 2
        bells = np.stack([widths, np.full_like(widths, 2), centres])
        step, errors = FIRST_STEP, []
        for _ in range(self.epochs):
            design = _design(X, bells)
            gram = design.T @ design + RIDGE * np.eye(design.shape[1])
            lines = np.linalg.solve(gram, design.T @ targets)
            errors.append(np.sum((design @ lines - targets) ** 2))
            if errors[-1] == min(errors):
                self.bells_, self.lines_ = bells, lines
            slope = _gradient(X, targets, bells, lines)
            step *= _step_factor(errors)
            bells = bells - step * slope / max(np.linalg.norm(slope), 1e-300)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        outputs = _design(X, self.bells_) @ self.lines_
        if self.one_hot:
            return self.classes_[outputs.argmax(axis=1)]
        return self.classes_.take(np.rint(outputs[:, 0]).astype(int), mode="clip")


def _rules(n_inputs: int) -> np.ndarray:
    """Mark the sets of each rule, in a table of (inputs x 2) by rules."""
    choices = np.array(list(product([0, 1], repeat=n_inputs)))
    return np.eye(2)[choices].reshape(len(choices), -1).T


def _log_distances(X: np.ndarray, bells: np.ndarray) -> np.ndarray:
    widths, _, centres = bells
    return np.log(((X[:, :, None] - centres) / widths) ** 2 + 1e-300)


def _strengths(X: np.ndarray, bells: np.ndarray) -> np.ndarray:
    """Multiply the memberships 1 / (1 + |(x - c) / a|^2b) of each rule; normalise."""
    logs = -np.log1p(np.exp(bells[1] * _log_distances(X, bells)))
    strengths = np.exp(logs.reshape(len(X), -1) @ _rules(X.shape[1]))
    return strengths / strengths.sum(axis=1, keepdims=True)


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([X, np.ones(len(X))])


def _design(X: np.ndarray, bells: np.ndarray) -> np.ndarray:
    terms = _strengths(X, bells)[:, :, None] * _with_ones(X)[:, None]
    return terms.reshape(len(X), -1)


def _gradient(
    X: np.ndarray, targets: np.ndarray, bells: np.ndarray, lines: np.ndarray
) -> np.ndarray:
    """Differentiate half the squared error by each bell's a, b and c."""
    widths, powers, centres = bells
    strengths = _strengths(X, bells)
    by_rule = _with_ones(X) @ lines.reshape(strengths.shape[1], X.shape[1] + 1, -1)
    outputs = np.einsum("nr,rnk->nk", strengths, by_rule)
    pulls = strengths * np.einsum("nk,rnk->nr", outputs - targets, by_rule - outputs)
    logs, offsets = _log_distances(X, bells), X[:, :, None] - centres
    pulls = (pulls @ _rules(X.shape[1]).T).reshape(logs.shape) * expit(powers * logs)
    by_centre = 2 * powers / np.where(offsets, offsets, np.inf)
    slopes = 2 * powers / widths, -logs, by_centre
    return np.stack([(pulls * slope).sum(axis=0) for slope in slopes])


def _step_factor(errors: list[float]) -> float:
    """Lengthen the step after four falls, and shorten it after two swings."""
    moves = np.sign(np.diff(errors[-5:])).tolist()
    return 1.1 if moves == [-1] * 4 else 0.9 if moves == [1, -1, 1, -1] else 1.0
