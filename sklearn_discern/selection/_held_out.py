"""How a search in one fold does on the rows that it did not see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing

from .._engine.blocks import Rows
from .._typing import Array, Matrix
from ._table import thin
from ._task import SAMPLE_SIZE, Path, Task

# A search that is only a trial ends after this many steps without progress.
_PATIENCE = 6


class Fold(NamedTuple):
    """Rows to search on, rows to score on, and a seed for sampling them."""

    train: Array
    test: Array
    seed: int
    cases: Array  # a row for each independent case among the latter


class Trial(NamedTuple):
    """The features that a fold took, and the held-out results of each prefix."""

    features: list[int]
    accuracies: Array  # the balanced accuracy of the criterion's own classifier
    scores: Array  # the same, unless the user has said how to score
    probabilities: Array  # what that classifier gives the true class, balanced likewise


def balanced_mean(values: Array, y: Array, weights: Array) -> float:
    """Average some values within each class that occurs in y, and then over those."""
    codes = np.unique(y, return_inverse=True)[1]
    totals = np.bincount(codes, weights * values)
    return float(np.mean(totals / np.bincount(codes, weights)))


def accuracy_error(accuracy: float, codes: Array) -> float:
    """Return the standard error of a balanced accuracy on rows of these classes."""
    sizes = np.unique(codes, return_counts=True)[1]
    return float(np.sqrt(accuracy * (1 - accuracy) * np.sum(1 / sizes)) / len(sizes))


def stability(chosen: Array) -> float:
    """Return Nogueira's index of a mask of folds x features: 1 if all folds agree."""
    if len(chosen) < 2:
        return np.nan
    share = chosen.mean()
    if share == 1:
        return 1.0
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))


class _Probabilities(ClassifierMixin, BaseEstimator):
    """Shows probabilities to a scorer, as a classifier whose X they are."""

    def __init__(self, classes: Array) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, X: Array) -> Array:
        return X

    def predict(self, X: Array) -> Array:
        return self.classes_[X.argmax(axis=1)]


@dataclass(frozen=True)
class Judge:
    """Runs the search of a fold, and scores it as the user has asked."""

    task: Task
    X: Matrix  # as the user's estimator is to get it
    labels: Array  # of the classes, likewise
    estimator: Any
    scorer: Callable[..., float] | None
    weight_name: str | None  # the argument of the estimator's `fit`, if weighted

    @property
    def is_plain(self) -> bool:
        """Whether the score is the balanced accuracy of the criterion's classifier."""
        return self.estimator is None and self.scorer is None

    def search(
        self, fold: Fold, criterion: str, count: int, progress: float | None = None
    ) -> Trial:
        """Search the training rows, and classify the others after each step.

        With `progress`, end early once the accuracy stops rising by that much.
        """
        task, rng = self.task, np.random.RandomState(fold.seed)
        training = replace(task, rows=_only(task.rows, fold.train))
        path = Path(training, criterion, count, SAMPLE_SIZE, rng)
        size = len(fold.test) if criterion == "discriminant" else SAMPLE_SIZE
        test, weights = thin(_only(task.rows, fold.test), size, rng)
        X, codes = path.rows.X[test], task.rows.codes[test]
        seen = np.unique(task.rows.codes[fold.train])
        values = np.empty((len(test), 0))
        accuracies, scores, probabilities = [], [], []
        for _ in path:
            added = path.criterion.columns[values.shape[1] :]
            values = np.hstack([values, path.table.read(X, added)])
            chances = np.zeros((len(test), len(self.labels)))
            chances[:, seen] = path.criterion.predict_proba(values)
            hits = chances.argmax(axis=1) == codes
            own = chances[np.arange(len(test)), codes]
            accuracies.append(balanced_mean(hits, codes, weights))
            probabilities.append(balanced_mean(own, codes, weights))
            if self.estimator is None and not self.is_plain:
                model = _Probabilities(self.labels)
                scores.append(self._score(model, chances, test, weights))
            if progress is not None and _has_stalled(accuracies, task.kept, progress):
                break
        results = accuracies, scores or accuracies, probabilities
        return Trial(path.taken, *map(np.array, results))

    def scores(self, fold: Fold, trial: Trial) -> Array:
        """Score every prefix of a trial that holds the kept features."""
        first = max(len(self.task.kept), 1)
        if self.estimator is None:
            return trial.scores[first - 1 :]
        prefixes = (trial.features[:n] for n in range(first, len(trial.features) + 1))
        return np.array([self._refit(fold, features) for features in prefixes])

    def chance(self, fold: Fold) -> float:
        """Score a classifier that knows only how common the classes are."""
        codes, weights = self.task.rows.codes, self.task.rows.row_weights
        if self.scorer is None:
            return 1 / len(self.labels)
        priors = np.bincount(codes[fold.train], weights[fold.train], len(self.labels))
        blind = DummyClassifier().fit(priors[:, None], self.labels, priors)
        X = _safe_indexing(self.X, fold.test)
        return self._score(blind, X, fold.test, weights[fold.test])

    def _refit(self, fold: Fold, features: list[int]) -> float:
        rows = self.task.rows
        X = _safe_indexing(self.X, np.sort(self.task.columns(features)), axis=1)
        weights = rows.row_weights[fold.train] / rows.unit
        model = clone(self.estimator).fit(
            _safe_indexing(X, fold.train),
            self.labels[rows.codes[fold.train]],
            **({self.weight_name: weights} if self.weight_name else {}),
        )
        test = fold.test
        return self._score(model, _safe_indexing(X, test), test, rows.row_weights[test])

    def _score(self, model: Any, X: Matrix, test: Array, weights: Array) -> float:
        y = self.labels[self.task.rows.codes[test]]
        if self.scorer is None:
            return balanced_mean(np.ravel(model.predict(X)) == y, y, weights)
        weighting = {"sample_weight": weights} if np.ptp(weights) > 1e-12 else {}
        return float(self.scorer(model, X, y, **weighting))


def _only(rows: Rows, positions: Array) -> Rows:
    """Let only some rows take part, on one thread."""
    mask = np.bincount(positions, minlength=len(rows.codes)) > 0
    return replace(rows.only(mask), n_jobs=1)


def _has_stalled(accuracies: list[float], kept: list[int], progress: float) -> bool:
    earlier = accuracies[max(len(kept) - 1, 0) : -_PATIENCE]
    return bool(earlier) and max(accuracies[-_PATIENCE:]) <= max(earlier) + progress
