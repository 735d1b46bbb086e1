"""An estimate of the score that ordinary classifiers would reach.

5-NN, LDA and an entropy tree are cross-validated on a bounded sample. Where one learns
from far fewer rows than ten folds of all the data would give it, its learning curve is
measured and extended.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from .._engine.arithmetic import divide
from .._engine.blocks import Rows, dense
from .._input.cases import Cases, check_groups, find_cases
from .._input.copies import row_hashes
from .._input.encoding import TableEncoder
from .._input.folds import deal
from .._input.options import check_choice
from .._input.rows import check_rows
from .._input.sampling import (
    capped_quotas,
    proportional_quotas,
    sample_if_lazy,
    stratified_sample,
)
from .._input.table import Table, read_table
from .._typing import Array, Matrix, Seed
from ._halves import best_columns, check_class_cases, only_classes
from ._ranks import rank_shares

_SCORINGS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
}

SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_ROWS = 30_000, 5_000_000, 300
_SCORED_ROWS = 3000
_MODEL_CELLS = 200_000  # that LDA and the tree learn from

# A learning curve flattens, so only this share of the predicted gain is added. The
# rest widens the interval.
_DAMPING = 0.5

# The interval's allowance, as a standard deviation, for what no row count explains.
# It is set by the coverage in benchmarks/promise.py.
_MODEL_ERROR = 0.003


@dataclass(frozen=True)
class AccuracyEstimate:
    """The result of :func:`estimate_accuracy`.

    Attributes
    ----------
    score : float
        The estimated score: the accuracy, unless `scoring` names another.
    interval : tuple of (float, float)
        A nominal 95% interval for the cross-validated score.
    baseline : float
        The score of always guessing the largest class.
    scoring : str
        Which score these are.
    roc_auc : AccuracyEstimate or None
        The estimate of the ROC AUC, if the score asked for can hide a rare class.
    n_samples : int
        How many of the rows were used.
    notes : tuple of str
        What was sampled, and which rows were kept together. They are printed too.
    """

    score: float
    interval: tuple[float, float]
    baseline: float
    scoring: str = "accuracy"
    roc_auc: "AccuracyEstimate | None" = None
    n_samples: int | None = None
    notes: tuple[str, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Earlier releases stored the score under another name.
        vars(self).update({"score": state.get("accuracy")} | state)

    def __str__(self) -> str:
        lines = [self._line()]
        if self.roc_auc is not None:
            lines.append(
                f"The classes differ in size, so see also: {self.roc_auc._line()}"
            )
        return "\n".join([*lines, *self.notes])

    def _line(self) -> str:
        low, high = self.interval
        line = (
            f"{_SCORINGS[self.scoring]} {self.score:.3f} "
            f"({low:.3f} to {high:.3f}), baseline {self.baseline:.3f}"
        )
        if self.scoring == "accuracy":
            return line
        return f"{line}, as the mean of three untuned models"


def estimate_accuracy(
    X: Matrix,
    y: Matrix,
    *,
    groups: Matrix = None,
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
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. Numbers are standardized, and NaN becomes the column's mean, with
        a 0/1 column that marks it. A data frame may hold text, and its identifiers and
        dates are set aside. A :ref:`Dask collection <dask>` is sampled.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    groups : array-like of shape (n_samples,), default=None
        The subject of each row, if rows are :ref:`related <related_rows>`. A row is
        never scored by a model that learnt from its group, or from a copy of it.
    scoring : {"accuracy", "balanced_accuracy", "roc_auc"}, default="accuracy"
        The score to estimate. With more than two classes, "roc_auc" is the plain
        mean of each class against the rest.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples, the folds and the tree.

    Returns
    -------
    estimate : AccuracyEstimate
        The `score`, its `interval`, and the `baseline`. If one class is
        over twice the size of another, and the score may lie less than halfway from
        the baseline to 1, the result also holds and prints the `roc_auc`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import estimate_accuracy
    >>> result = estimate_accuracy(*load_wine(return_X_y=True), random_state=0)
    >>> result.score > 0.9, round(result.baseline, 2)
    (True, 0.4)
    """
    check_choice(scoring, "scoring", list(_SCORINGS))
    rng = check_random_state(random_state)
    given = sample_if_lazy(X, y, None, groups, size=SAMPLE_ROWS, random_state=rng)
    table = read_table(given.X, categorical_features, scan=False)
    rows, classes = check_rows(table.values, given.y, allow_nan=True, names=table.names)
    sizes = given.class_sizes(rows.codes)
    sample, cases = _draw_sample(rows, given.groups, rng)
    kept = cases.class_counts(sample.codes, len(classes)) > 1
    check_class_cases(classes, kept, "two")
    notes, n_used = given.notes, len(sample.codes)
    if n_used < np.count_nonzero(rows.codes >= 0):
        share = f"{n_used:,} of the {sizes.sum():,} rows"
        notes = (f"A stratified sample of {share} was used.",)
    notes += (*cases.notes(), *table.notes())
    sample, sizes = only_classes(sample, kept), sizes[kept]
    predictions = None
    if np.ptp(row_hashes(sample.X)):  # else no column varies
        table = replace(table, values=sample.X, X=None)
        predictions = _cross_validate(table, sample.codes, cases, sizes, rng)

    def estimate(scoring: str) -> AccuracyEstimate:
        score = baseline = _baseline(sizes, scoring)
        margin = 0.0
        if predictions is not None:
            score, margin = _score_and_margin(predictions, scoring)
        interval = max(score - margin, 0.0), min(score + margin, 1.0)
        return AccuracyEstimate(score, interval, baseline, scoring, None, n_used, notes)

    result = estimate(scoring)
    if _may_hide_a_class(result, sizes):
        return replace(result, roc_auc=estimate("roc_auc"))
    return result


def _baseline(sizes: Array, scoring: str) -> float:
    """Return the score of always guessing the largest class."""
    if scoring == "accuracy":
        return float(sizes.max() / sizes.sum())
    return 0.5 if scoring == "roc_auc" else 1 / len(sizes)


def _may_hide_a_class(result: AccuracyEstimate, sizes: Array) -> bool:
    """Tell a weak score of predicted labels, on unequal classes and varying columns."""
    low, high = result.interval
    is_weak = low < min(high, (1 + result.baseline) / 2)
    return is_weak and result.scoring != "roc_auc" and sizes.max() > 2 * sizes.min()


def _draw_sample(
    rows: Rows, groups: Matrix, rng: np.random.RandomState
) -> tuple[Rows, Cases]:
    """Draw a dense, stratified sample with two rows, and two groups, of each class."""
    codes, groups = rows.codes, check_groups(groups, len(rows.codes))[1]
    size = np.clip(_SAMPLE_CELLS / rows.X.shape[1], _LEAST_ROWS, SAMPLE_ROWS)
    quotas = proportional_quotas(codes, size / np.count_nonzero(codes >= 0), at_least=2)
    is_drawn = stratified_sample(codes, quotas, rng)
    if groups is not None:
        for k in range(rows.n_classes):
            if not np.ptp(found := groups[is_drawn & (codes == k)]):
                is_drawn[np.flatnonzero((codes == k) & (groups != found[0]))[:1]] = True
        groups = groups[is_drawn]
    sample = rows.take(is_drawn)
    if sample.is_sparse:  # most of its columns may be empty here
        sample = sample.columns(np.union1d(sample.X.indices, [0]))
    sample = replace(sample, X=dense(sample.X))
    return sample, find_cases(sample.X, sample.codes, groups)


class _Predictions(NamedTuple):
    """The held-out predictions of the three models, for the rows that are scored."""

    codes: Array  # (n_scored,): each row's class
    weights: Array  # (n_scored,): the share of all the rows that each stands for
    cases: Array  # (n_scored,): each row's case
    # (3, 2, n_scored, n_classes): from each model's training rows, and from a quarter
    # of them if its learning curve is needed.
    probabilities: Array
    shortfalls: Array  # (3,): how many times as many rows each model should have had
    scored_share: float  # of the sample's rows


def _cross_validate(
    table: Table, codes: Array, cases: Cases, sizes: Array, rng: np.random.RandomState
) -> _Predictions:
    """Predict about 3,000 rows, and more of the small classes, in folds of whole cases.

    `sizes` count the classes in all the data. There are ten folds if every row is
    scored, and as few as three in a large sample, whose learning curve is flatter.
    """
    n_rows = np.count_nonzero(codes >= 0)
    quotas = np.maximum(
        proportional_quotas(codes, _SCORED_ROWS / n_rows),
        capped_quotas(codes, _SCORED_ROWS, at_least=2),
    )
    is_scored = stratified_sample(codes, quotas, rng)
    n_folds = int(np.clip(np.ceil(10 * _SCORED_ROWS / n_rows), 3, 10))
    folds = deal(codes, cases, n_folds, rng)
    wanted = 0.9 * sizes.sum()
    probabilities, shortfalls = np.zeros((3, 2, is_scored.sum(), len(sizes))), []
    for fold in np.unique(folds[is_scored]):
        training = np.where(folds == fold, -1, codes)
        Z = TableEncoder().learn(table, training, cases)
        is_tested = folds[is_scored] == fold
        found = _predict_fold(Z, training, is_scored & (folds == fold), sizes, rng)
        tables, n_learnt = zip(*found, strict=True)
        probabilities[:, :, is_tested] = tables
        shortfalls.append(wanted / np.array(n_learnt))
    scored = codes[is_scored]
    weights = (sizes / sizes.sum() / np.bincount(scored))[scored]
    return _Predictions(
        scored,
        weights,
        cases.ids[is_scored],
        probabilities,
        np.mean(shortfalls, axis=0),
        len(scored) / n_rows,
    )


def _predict_fold(
    Z: Array, codes: Array, is_tested: Array, sizes: Array, rng: np.random.RandomState
) -> Iterator[tuple[Array, float]]:
    """Yield each model's probabilities, and how many rows it learnt from.

    They have the shape (2, n_tested, n_classes): see `_Predictions`. The code of a row
    that is held out is -1.
    """
    available, width = np.count_nonzero(codes >= 0), Z.shape[1]
    wanted = 0.9 * sizes.sum()
    bounded = min(available, max(_MODEL_CELLS / width, _LEAST_ROWS, 8 * len(sizes)))
    # This noise, far below the unit of z-scores, breaks the ties among neighbours by
    # lot, and lets LDA use a column that is constant within the classes.
    jittered = Z + rng.uniform(-1e-4, 1e-4, Z.shape)
    tree = DecisionTreeClassifier(criterion="entropy", random_state=rng)
    for model, values, size in (
        (KNeighborsClassifier(), jittered, available),
        (LinearDiscriminantAnalysis(), jittered, bounded),
        (tree, Z, bounded),
    ):
        probabilities = np.empty((2, is_tested.sum(), len(sizes)))
        is_short = size < 0.8 * wanted
        for k, count in enumerate([size, size / 4] if is_short else [size]):
            quotas = proportional_quotas(codes, count / available)
            is_drawn = stratified_sample(codes, quotas, rng)
            # LDA fails with few rows a column, which sampling must not bring about.
            n_columns = max(count / 4, width * count / wanted) if is_short else width
            probabilities[k:] = _fit_and_predict(
                model,
                values[is_drawn],
                codes[is_drawn],
                values[is_tested],
                sizes,
                n_columns,
            )
        yield probabilities, float(size)


def _fit_and_predict(
    model: Any, X: Array, codes: Array, tested: Array, sizes: Array, n_columns: float
) -> Array:
    """Return probabilities of shape (n_tested, n_classes): 0 for a class not seen.

    LDA is given only the `n_columns` best columns.
    """
    probabilities = np.zeros((len(tested), len(sizes)))
    seen, y = np.unique(codes, return_inverse=True)
    if not 1 < len(seen) < len(y):  # too few rows to learn from
        probabilities[:, seen] = 1 / len(seen)
        return probabilities
    if isinstance(model, KNeighborsClassifier):
        model.set_params(n_neighbors=min(5, len(y) - 1), algorithm="brute")
    elif isinstance(model, LinearDiscriminantAnalysis):
        columns = best_columns(Rows(X, y, len(seen)), int(np.ceil(n_columns)))
        X, tested = X[:, columns], tested[:, columns]
    probabilities[:, seen] = model.fit(X, y).predict_proba(tested)
    return probabilities


def _score_and_margin(found: _Predictions, scoring: str) -> tuple[float, float]:
    """Return the mean score of the three models, and its interval's half-width."""
    counts = np.bincount(found.codes)
    shares = 1 / (len(counts) * counts[found.codes])
    if scoring == "accuracy":
        shares = found.weights
    credits = np.array(
        [
            [_credits(x, found, shares, scoring) for x in xs]
            for xs in found.probabilities
        ]
    )
    errors, early_errors = np.maximum(1 - credits @ shares, 0).T
    # An error falls as a power of the training size.
    falls = divide(errors, np.maximum(errors, early_errors), 1.0)
    exponents = np.log(np.maximum(found.shortfalls, 1)) / np.log(4)
    gain = np.mean(errors * (1 - falls**exponents))
    margin = _sampling_margin(credits[:, 0].mean(axis=0), found, shares, scoring)
    score = 1 - errors.mean() + _DAMPING * gain
    return float(score), float(margin + (1 - _DAMPING) * gain)


def _credits(
    probabilities: Array, found: _Predictions, shares: Array, scoring: str
) -> Array:
    """Give each row a credit, whose mean by the weights in `shares` is the score.

    For accuracy, the classes that tie for a row share it. For the mean AUC of each
    class against the rest, a credit is the row's influence, as in DeLong's variance:
    the share of the other classes that it outranks, plus terms of mean zero for how far
    their rows outrank it.
    """
    codes, n_classes = found.codes, probabilities.shape[1]
    if scoring != "roc_auc":
        winners = probabilities == probabilities.max(axis=1, keepdims=True)
        return winners[np.arange(len(codes)), codes] / winners.sum(axis=1)
    credits = np.zeros(len(codes))
    for k, column in enumerate(probabilities.T):
        own, rest = codes == k, found.weights * (codes != k)
        rest /= rest.sum()
        below, above = rank_shares(column[None], rest), rank_shares(-column[None], own)
        outranked = rest * (above[0] - rest @ above[0]) / (n_classes * shares)
        credits += own * below[0] + outranked
    return credits


def _sampling_margin(
    credits: Array, found: _Predictions, shares: Array, scoring: str
) -> float:
    """Return the half-width of a 95% t interval, from the variance between cases."""
    codes, counts, score = found.codes, np.bincount(found.codes), shares @ credits
    case_shares = np.bincount(found.cases, shares)
    # The variance allows for one more dissenting case, which keeps it above 0.
    if scoring == "accuracy":
        means, dissent = score, case_shares @ case_shares
    else:
        means = (np.bincount(codes, credits) / counts)[codes]
        dissent = np.max(np.bincount(codes, case_shares[found.cases]) / counts)
    residuals = np.bincount(found.cases, shares * (credits - means))
    # Scored rows also teach the models, so two alike rows are right or wrong together.
    # At chance that adds half to the variance, and less the better the models do.
    chance = 0.5 if scoring == "roc_auc" else 1 / len(counts)
    relative_error = np.clip((1 - score) / (1 - chance), 0, 1)
    inflation = 1 + relative_error * found.scored_share / 2
    variance = inflation * (residuals @ residuals + dissent**2) + _MODEL_ERROR**2
    degrees = max(1 / (case_shares @ case_shares) - 1, 1)
    return float(stdtrit(degrees, 0.975) * np.sqrt(variance))
