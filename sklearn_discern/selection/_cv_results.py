"""Search in each fold, score each count on held-out rows, and choose among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from .._input.slicing import take_columns, take_rows
from .._models.fitting import fit_model
from .._models.model import Model
from .._progress import run_tasks
from .._typing import Array, Matrix
from ._data import LARGE_SAMPLE_SIZE, SAMPLE_SIZE, SelectionData, subsample
from ._discriminant_criterion import DiscriminantCriterion
from ._false_picks import admitted, expected_false
from ._neighbors_criterion import NeighborsCriterion
from ._search import Criterion, ForwardSearch

# Early stopping ends a search after this many steps without progress, or after half as
# many if this many held-out rows make the accuracy steady.
_PATIENCE, _STEADY_ROWS = 6, 1000


class Fold(NamedTuple):
    """Rows to search on, rows to score on, and a seed for subsampling them."""

    train: Array
    test: Array
    seed: int
    allowed: Array | None = None  # the features within a bound on false picks


class FoldResult(NamedTuple):
    """The features that a fold selected, and how each count did on held-out rows."""

    features: list[int]
    rows: Array  # the held-out rows that were scored
    weights: Array  # (rows,), by which they stand for all that are held out
    hits: Array  # (counts, rows): whether the row's class was predicted
    probabilities: Array  # likewise, of the true class; no rows for a user's model
    scores: Array  # (counts,): balanced accuracy, or the user's `scoring`

    def resized(self, n_counts: int) -> Self:
        """Cut the counts, or repeat the last, as where a search ran out of features."""
        places = np.minimum(np.arange(n_counts), len(self.hits) - 1)
        return self._replace(
            hits=self.hits[places],
            probabilities=self.probabilities[places],
            scores=self.scores[places],
        )


class CVResults(NamedTuple):
    """The results of one criterion in every fold."""

    criterion: type[Criterion]
    builtin: list[FoldResult]  # of the criterion's own classifier
    final: list[FoldResult]  # of the user's model, or the same again if there is none

    @property
    def scores(self) -> Array:
        """The scores that choose the count: (folds, counts)."""
        return np.array([result.scores for result in self.final])

    def padded(self, n_counts: int = 1) -> Self:
        """Give every fold the same number of counts, and at least `n_counts`."""
        return self._replace(
            builtin=_padded(self.builtin, n_counts), final=_padded(self.final, n_counts)
        )


def choose_count(scores: Array, probabilities: Array | None, tol: float) -> Array:
    """Return the place, on the last axis, of the smallest count that is good enough.

    Accuracy moves a row at a time, so a small count can reach it by chance. The mean
    `probabilities` of the true class must then be good enough too.
    """

    def near_best(values: Array) -> Array:
        return values >= values.max(axis=-1, keepdims=True) - tol - 1e-12

    is_good = near_best(scores)
    if probabilities is not None:
        is_good = near_best(np.where(is_good, probabilities, -np.inf))
    return np.argmax(is_good, axis=-1)


def effective_size(
    data: SelectionData, results: list[FoldResult], place: int, code: int | None = None
) -> float:
    """Count the independent rows that one count's balanced accuracy is worth.

    That is Kish's size, with a row's copies and repeated folds as one row, divided by
    the design effect of the groups. With a class `code`, it is for that class's recall.
    """
    rows = np.concatenate([result.rows for result in results])
    weights = np.concatenate([result.weights for result in results])
    hits = np.concatenate([result.hits[place] for result in results])
    if code is not None:
        is_member = data.rows.codes[rows] == code
        rows, weights, hits = rows[is_member], weights[is_member], hits[is_member]
    codes = np.unique(data.rows.codes[rows], return_inverse=True)[1]
    shares = weights / np.bincount(codes, weights)[codes] / (codes.max() + 1)
    cases = data.cases
    merged = np.bincount(cases.contents[rows], shares / np.sqrt(cases.repeats[rows]))
    size = 1 / float(merged @ merged)
    if not data.has_groups:
        return size
    # Where all rows fare alike, the small offset makes each group count as one row.
    errors = shares * (hits - shares @ hits + 1e-6)
    by_row = np.sum(np.bincount(cases.contents[rows], errors) ** 2)
    by_case = np.sum(np.bincount(cases.ids[rows], errors) ** 2)
    return size * min(1.0, float(by_row / max(by_case, 1e-300)))


def _balanced_mean(values: Array, y: Array, weights: Array) -> Array:
    """Average the last axis within each class that occurs in y, and then over those."""
    codes = np.unique(y, return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    return np.sum(values * (weights / totals[codes]), axis=-1) / len(totals)


def _padded(results: list[FoldResult], n_counts: int = 1) -> list[FoldResult]:
    n_counts = max(n_counts, *(len(result.hits) for result in results))
    return [result.resized(n_counts) for result in results]


def _has_stalled(accuracies: Array, tol: float, n_rows: int) -> bool:
    """Tell whether the accuracy rises more slowly than `tol` in `_PATIENCE` steps."""
    steps = _PATIENCE // 2 if n_rows >= _STEADY_ROWS else _PATIENCE
    earlier, latest = accuracies[:-steps], accuracies[-steps:]
    return len(earlier) > 0 and latest.max() <= earlier.max() + tol * steps / _PATIENCE


class _FixedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for a scorer. It gives the `priors`, or else X as probabilities."""

    def __init__(self, classes: Array, priors: Array | None = None) -> None:
        self.classes = self.classes_ = classes
        self.priors = priors

    def predict_proba(self, X: Matrix) -> Array:
        return X if self.priors is None else np.tile(self.priors, (X.shape[0], 1))

    def decision_function(self, X: Matrix) -> Array:
        logs = np.log(np.maximum(self.predict_proba(X), 1e-300))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Matrix) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


@dataclass(frozen=True)
class FoldScorer:
    """Runs the search of one fold, and scores it as the user has asked."""

    data: SelectionData
    X: Matrix  # as the user's model is to get it
    labels: Array  # of the classes, likewise
    model: Model | None
    scorer: Callable[..., float] | None

    @property
    def min_count(self) -> int:
        """The smallest count, which holds the kept features."""
        return max(len(self.data.kept), 1)

    def search(
        self,
        fold: Fold,
        criterion: type[Criterion],
        count: int,
        early_stopping_tol: float | None = None,
    ) -> FoldResult:
        """Search the training rows, and let the criterion classify the others."""
        data, rng = self.data, np.random.RandomState(fold.seed)
        uses_scorer = self.model is None and self.scorer is not None
        scores_all = uses_scorer and not criterion.needs_sample
        size = len(fold.test) if scores_all else SAMPLE_SIZE
        test, weights = subsample(data.only(fold.test).rows, size, rng)
        train = subsample(data.only(fold.train).rows, LARGE_SAMPLE_SIZE, rng)[0]
        search = ForwardSearch(
            data.only(train), criterion, count, SAMPLE_SIZE, rng, fold.allowed
        )
        codes, seen = data.rows.codes[test], np.unique(data.rows.codes[train])
        encoded = search.statistics.z.encode(data.rows.X[test])
        hits, own, scores = [], [], []
        for _ in search:
            if len(search.selected) < self.min_count:
                continue
            centred = search.statistics.centred(search.criterion.columns, encoded)
            probabilities = np.zeros((len(test), len(self.labels)))
            probabilities[:, seen] = search.criterion.predict_proba(centred)
            hits.append(probabilities.argmax(axis=1) == codes)
            own.append(probabilities[np.arange(len(test)), codes])
            if uses_scorer:
                model = _FixedClassifier(self.labels)
                scores.append(self._score(model, probabilities, test, weights))
            else:
                scores.append(float(_balanced_mean(hits[-1], codes, weights)))
            if early_stopping_tol is not None:
                accuracies = _balanced_mean(np.array(hits), codes, weights)
                if _has_stalled(accuracies, early_stopping_tol, len(test)):
                    break
        if not hits:
            return self._chance_result(fold, test, weights)
        by_count = map(np.array, (hits, own, scores))
        return FoldResult(search.selected, test, weights, *by_count)

    def refit(self, fold: Fold, features: list[int]) -> FoldResult:
        """Score the user's model on each count of the features that a fold selected."""
        rows, test = self.data.rows, fold.test
        y, weights = self.labels[rows.codes[test]], rows.row_weights[test]
        if not features:
            return self._chance_result(fold, test, weights)
        hits, scores = [], []
        for count in range(self.min_count, len(features) + 1):
            model, X = self._fit(fold, features[:count], rows.codes)
            hits.append(np.ravel(model.predict(X)) == y)
            if self.scorer is None:
                scores.append(float(_balanced_mean(hits[-1], y, weights)))
            else:
                scores.append(self._score(model, X, test, weights))
        by_count = np.array(hits), np.empty((len(hits), 0)), np.array(scores)
        return FoldResult(features, test, weights, *by_count)

    def chance(self, fold: Fold) -> float:
        """Score a classifier that knows only how common the classes are."""
        codes, weights = self.data.rows.codes, self.data.rows.row_weights
        if self.scorer is None:
            return 1 / len(self.labels)
        totals = np.bincount(codes[fold.train], weights[fold.train], len(self.labels))
        dummy = _FixedClassifier(self.labels, totals / totals.sum())
        X = fold.test[:, None] if self.model is None else take_rows(self.X, fold.test)
        try:
            return self._score(dummy, X, fold.test, weights[fold.test])
        except (AttributeError, TypeError) as error:
            if self.model is None:
                raise TypeError(
                    f"scoring fails on the criterion's own classifier ({error}). If "
                    "it reads more of a model than its predictions, pass an estimator."
                ) from error
        # The scorer reads the user's model, so that is fitted to shuffled labels.
        shuffled, rng = codes.copy(), np.random.RandomState(fold.seed)
        shuffled[fold.train] = rng.permutation(codes[fold.train])
        features = self.data.kept or [int(self.data.is_aside.argmin())]
        model, X = self._fit(fold, features, shuffled)
        return self._score(model, X, fold.test, weights[fold.test])

    def _chance_result(self, fold: Fold, test: Array, weights: Array) -> FoldResult:
        """Return the result of a fold in which no feature may enter."""
        guesses = np.full((1, len(test)), 1 / len(self.labels))
        scores = np.array([self.chance(fold)])
        return FoldResult([], test, weights, guesses, guesses, scores)

    def _fit(self, fold: Fold, features: list[int], codes: Array) -> tuple[Any, Matrix]:
        """Fit the user's model on some features. Also return their held-out rows."""
        assert self.model is not None
        X = take_columns(self.X, np.sort(self.data.columns(features)))
        model = fit_model(
            self.model,
            X,
            self.labels[codes],
            fold.train,
            weights=self.data.rows.given_weights,
            groups=self.data.cases.groups,
        )
        return model.scorable, take_rows(X, fold.test)

    def _score(self, model: Any, X: Matrix, test: Array, weights: Array) -> float:
        """Call the user's scorer on the rows at the positions `test`."""
        assert self.scorer is not None
        weighting = {"sample_weight": weights} if np.ptp(weights) > 1e-12 else {}
        if weighting and self.data.rows.given_weights is None:
            # These weights undo our thinning. The scorer may take none, so repeat rows.
            ends = np.round(np.cumsum(weights / weights.min())).astype(np.intp)
            rows = np.arange(len(test)).repeat(np.diff(ends, prepend=0))
            X, test, weighting = take_rows(X, rows), test[rows], {}
        codes = self.data.rows.codes[test]
        try:
            return float(self.scorer(model, X, self.labels[codes], **weighting))
        except ValueError as error:
            raise ValueError(
                f"scoring fails on a fold that holds out {len(np.unique(codes))} of "
                f"the {len(self.labels)} classes: {error}\nFor more than two classes, "
                'choose a scoring such as "roc_auc_ovr" or "f1_macro". If the fold '
                "lacks a rare class, lower cv or merge that class."
            ) from error


class CrossValidation(NamedTuple):
    """Runs the searches of all the folds, and chooses the criterion and the count."""

    scorer: FoldScorer
    folds: list[Fold]
    tol: float
    n_jobs: int | None
    verbose: int

    def bounded(self, bound: float) -> Self:
        """Let each fold choose only among what is within the bound in its own rows."""

        def restricted(fold: Fold) -> Fold:
            data = self.scorer.data.only(fold.train)
            false = expected_false(data, bound)
            return fold._replace(allowed=admitted(data, false, bound))

        tasks = [partial(restricted, fold) for fold in self.folds]
        return self._replace(folds=self._run("shuffling", tasks))

    def run(self, criterion: type[Criterion] | None, max_count: int) -> list[CVResults]:
        """Return the results of each criterion that ran on every fold, the best first.

        Without a `criterion`, the discriminant is used unless the neighbours, which
        are slower, lead clearly: on the first fold, and then on all.
        """
        first = criterion or DiscriminantCriterion
        usual = self._results(first, self._search(first, self.folds, max_count))
        builtin = [] if criterion else self._try_neighbors(usual.builtin, max_count)
        leads = bool(builtin) and self._leads(builtin, usual.builtin)
        if not builtin or not (leads or self.scorer.model is None):
            return [usual]
        other = self._results(NeighborsCriterion, builtin)
        wins = leads and other.scores.mean(0).max() > usual.scores.mean(0).max()
        return [other, usual] if wins else [usual, other]

    def final_count(
        self, results: CVResults, allowed: Array | None, max_count: int
    ) -> int:
        """Return the count to search all the rows for.

        A fold has fewer rows, so a bound admits fewer features there, and the folds
        can only tell what share of the admitted ones to take.
        """
        scores = results.scores.mean(axis=0)
        place = choose_count(scores, self.mean_probabilities(results), self.tol)
        count = self.scorer.min_count + int(place)
        if allowed is None:
            return count
        masks = np.array([allowed, *(fold.allowed for fold in self.folds)])
        sizes = masks.sum(axis=1).clip(1, max_count)
        grown = min(round(count * sizes[0] / sizes[1:].mean()), int(sizes[0]))
        return max(count, grown)

    def mean_probabilities(self, results: CVResults) -> Array | None:
        """Return that of the true class by count, unless the user does the scoring."""
        if self.scorer.model is None and self.scorer.scorer is None:
            return self._mean_over_folds(results.builtin, "probabilities")
        return None

    def _mean_over_folds(self, results: list[FoldResult], field: str) -> Array:
        """Return the balanced mean of the "hits" or the "probabilities": (counts,)."""
        codes = self.scorer.data.rows.codes
        means = [
            _balanced_mean(getattr(x, field), codes[x.rows], x.weights) for x in results
        ]
        return np.mean(means, axis=0)

    def _accuracy_to_beat(self, results: list[FoldResult]) -> float:
        """Return the best accuracy plus the larger of its standard error and `tol`."""
        accuracies = self._mean_over_folds(results, "hits")
        best = min(float(accuracies.max()), 1.0)
        size = effective_size(self.scorer.data, results, int(accuracies.argmax()))
        return best + max(self.tol, float(np.sqrt(best * (1 - best) / size)))

    def _leads(self, results: list[FoldResult], linear: list[FoldResult]) -> bool:
        """Tell whether some first folds clearly beat the same folds of `linear`."""
        best = self._mean_over_folds(_padded(results), "hits").max()
        return bool(best > self._accuracy_to_beat(linear[: len(results)]))

    def _try_neighbors(self, linear: list[FoldResult], count: int) -> list[FoldResult]:
        """Search the first fold by the neighbours and, if they lead, all the others.

        The others go only as far as the first had to.
        """
        if self._accuracy_to_beat(linear[:1]) >= 1:
            return []
        fold, others = self.folds[0], self.folds[1:]
        first = self.scorer.search(fold, NeighborsCriterion, count, self.tol)
        if not self._leads([first], linear):
            return []
        if fold.allowed is None or len(first.features) < fold.allowed.sum():
            count = len(first.features)
            if len(first.rows) >= _STEADY_ROWS:  # enough rows to trust its best count
                accuracies = self._mean_over_folds([first], "hits")
                needed = int(choose_count(accuracies, None, self.tol / 2))
                count = min(count, self.scorer.min_count + needed + 1)
                first = first.resized(count - self.scorer.min_count + 1)
                first = first._replace(features=first.features[:count])
        return [first, *self._search(NeighborsCriterion, others, count)]

    def _search(
        self, criterion: type[Criterion], folds: list[Fold], count: int
    ) -> list[FoldResult]:
        tasks = [partial(self.scorer.search, fold, criterion, count) for fold in folds]
        return self._run(criterion.name, tasks)

    def _results(
        self, criterion: type[Criterion], builtin: list[FoldResult]
    ) -> CVResults:
        """Gather the results of a criterion, and add those of the user's model."""
        final = builtin
        if self.scorer.model is not None:
            pairs = zip(self.folds, builtin, strict=True)
            tasks = [partial(self.scorer.refit, fold, x.features) for fold, x in pairs]
            final = self._run("scoring", tasks)
        results = CVResults(criterion, builtin, final).padded()
        if not np.isfinite(results.scores).all():
            raise ValueError(
                "scoring is undefined in a fold, perhaps for lack of a rare class "
                "among its held-out rows. Lower cv, or choose another scoring."
            )
        return results

    def _run(self, label: str, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        return list(run_tasks(tasks, self.n_jobs, self.verbose, label, unit="fold"))
