"""The Distance-based Index of Discernibility of a whole data set, and of its rows."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from .._engine.blocks import Rows
from .._input.cases import check_groups
from .._input.labels import check_target, locate_labels
from .._input.options import check_choice, listed, resolve_count, warn
from .._input.rows import check_rows, draw_sample
from .._input.sampling import SAMPLE_ROWS
from .._input.table import Levels, Table, read_table
from .._typing import Array, Matrix, Seed
from ._formulas import mean_over_pairs
from ._halves import (
    Halves,
    check_class_cases,
    held_out_halves,
    only_classes,
    split_halves,
)
from ._set_scores import PairScores, row_scores, score_in_columns, score_in_halves

METRICS = ("euclidean", "standardized", "discriminant")


def did_score(
    X: Matrix,
    y: Matrix,
    *,
    metric: str = "euclidean",
    sample_size: float | None = None,
    sample_weight: Matrix = None,
    groups: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> float:
    """Compute Voulgaris's Distance-based Index of Discernibility (DID).

    A row's ratio to a class is its distance to the class's mean over the class's
    largest such distance, capped at 1. A pair of classes scores the mean ratio of
    each one's rows to the other, and DID is the mean over the pairs.

    This is the paper's index exactly. It scores wide noise above 0.9, and one
    outlier can sink it: prefer :func:`adjusted_did_score`.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. NaN marks a missing value.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    metric : {"euclidean", "standardized", "discriminant"}, default="euclidean"
        Measure distances in the columns as given, in their z-scores, or in the
        shrunk discriminant space. That space is learnt on one half of the rows and
        scored on the other, both ways; it needs four rows a class.
    sample_size : int or float, default=None
        Sum over only this many rows, or this fraction, drawn in proportion from
        each class. Centres and radii still use every row. The discriminant metric has
        its own sample of about 4,000 rows, which this can raise to 100,000.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 counts as two rows.
    groups : array-like of shape (n_samples,), default=None
        The subject of each row, if rows are :ref:`related <related_rows>`. The halves
        of the discriminant metric keep each whole. The other metrics hold nothing out.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, and the halves of the discriminant metric, which have a
        fixed seed otherwise.

    Returns
    -------
    score : float
        From 0 to 1.

    References
    ----------
    Z. Voulgaris, "A New Discernibility Metric and Its Application on Pattern
    Classification and Feature Evaluation".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import did_score
    >>> X, y = load_iris(return_X_y=True)
    >>> round(did_score(X, y), 4)
    0.9413
    """
    check_choice(metric, "metric", METRICS)
    rows, classes = read_rows(X, y, sample_weight, n_jobs, metric, groups)
    plan = plan_metric(rows, classes, metric, groups, sample_size, random_state)
    return plan.mean_score(plan.score_pairs({}).paper)


def adjusted_did_score(
    X: Matrix,
    y: Matrix,
    *,
    metric: str = "auto",
    categorical_features: Any = "from_dtype",
    sample_size: float | None = None,
    sample_weight: Matrix = None,
    groups: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> float:
    """Measure how well the classes can be told apart, corrected for chance.

    A pair of classes scores ``(I - E) / (1 - E)``, where ``I`` is the mean capped
    distance of their rows to the other's centre, and ``E`` that to their own. The
    index is the mean over the pairs. See :ref:`separability`.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. NaN marks a missing value. A data frame may hold text, and its
        identifiers and dates are set aside.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    metric : {"auto", "euclidean", "standardized", "discriminant"}, default="auto"
        Measure distances in the columns as given, in their z-scores, or in the
        shrunk discriminant space. That space is learnt on one half of the rows and
        scored on the other, both ways; it needs four rows a class. "auto" takes it
        if every class has enough rows, and else z-scores.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask.
    sample_size : int or float, default=None
        Sum over only this many rows, or this fraction, drawn in proportion from
        each class. Centres and radii still use every row. The discriminant metric has
        its own sample of about 4,000 rows, which this can raise to 100,000.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 counts as two rows.
    groups : array-like of shape (n_samples,), default=None
        The subject of each row, if rows are :ref:`related <related_rows>`. The halves
        of the discriminant metric keep each whole. The other metrics hold nothing out.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, and the halves of the discriminant metric, which have a
        fixed seed otherwise.

    Returns
    -------
    score : float
        About 0 for noise (small negative values occur), and 1 for clean separation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import adjusted_did_score
    >>> X, y = load_iris(return_X_y=True)
    >>> round(adjusted_did_score(X, y), 2)
    0.99
    """
    check_choice(metric, "metric", ("auto", *METRICS))
    table = read_table(X, categorical_features, scan=False)
    rows, classes = read_rows(table, y, sample_weight, n_jobs, metric, groups)
    plan = plan_metric(rows, classes, metric, groups, sample_size, random_state)
    return plan.mean_score(plan.score_pairs(table.levels).adjusted)


def did_samples(
    X: Matrix,
    y: Matrix,
    *,
    metric: str = "euclidean",
    sample_weight: Matrix = None,
    groups: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute each row's mean DID ratio to the classes other than its own.

    A low value marks a row that lies near the centre of another class. Rows of zero
    weight, and of a class that is left out, get a value but shape no class.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. NaN marks a missing value.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    metric : {"euclidean", "standardized", "discriminant"}, default="euclidean"
        Measure distances in the columns as given, in their z-scores, or in the
        shrunk discriminant space. That space is learnt on one half of the rows and
        scored on the other, both ways; it needs four rows a class.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 counts as two rows.
    groups : array-like of shape (n_samples,), default=None
        The subject of each row, if rows are :ref:`related <related_rows>`. The halves
        of the discriminant metric keep each whole. The other metrics hold nothing out.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the halves of the discriminant metric, which have a fixed seed otherwise.

    Returns
    -------
    scores : ndarray of shape (n_samples,)
        From 0 to 1, or NaN for a row whose values are all missing.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import did_samples
    >>> X, y = load_iris(return_X_y=True)
    >>> int(did_samples(X, y).argmin())
    77
    """
    check_choice(metric, "metric", METRICS)
    rows, classes = read_rows(X, y, sample_weight, n_jobs, metric, groups)
    plan = plan_metric(rows, classes, metric, groups, None, random_state)
    labels = plan.rows.codes
    if labels.min() < 0:
        labels = locate_labels(check_target(y, len(labels)), plan.classes)
    if plan.halves is None:
        return row_scores(rows, labels, standardize=metric == "standardized")
    held_out = held_out_halves(plan.halves, {}, plan.rows)
    scores = [row_scores(half, labels) for half in held_out]
    return np.sum(plan.halves.parts * scores, axis=0)


def read_rows(
    X: Table | Matrix,
    y: Matrix,
    weights: Matrix,
    n_jobs: int | None,
    metric: str = "euclidean",
    groups: Matrix = None,
) -> tuple[Rows, Array]:
    """Return the checked rows of a table or of numbers, and the classes.

    A class needs two rows, and the discriminant metric needs that in each half.
    """
    values, names = (X.values, X.names) if isinstance(X, Table) else (X, None)
    return check_rows(
        values,
        y,
        weights,
        groups=groups,
        allow_nan=True,
        accept_dask=True,
        min_rows=4 if metric == "discriminant" else 2,
        n_jobs=n_jobs,
        names=names,
    )


class MetricPlan(NamedTuple):
    """The rows that an index over all the columns is computed on, and its metric."""

    rows: Rows
    classes: Array
    metric: str  # never "auto"
    sample: Array | None  # a mask of the rows to sum over, where none are held out
    halves: Halves | None = None  # of the discriminant metric

    def score_pairs(self, levels: Levels) -> PairScores:
        """Score each pair of classes. The columns with `levels` are categories."""
        if self.halves is not None:
            return score_in_halves(self.halves, levels)
        standardize = self.metric == "standardized"
        return score_in_columns(self.rows, levels, self.sample, standardize=standardize)

    def mean_score(self, pairs: Array) -> float:
        """Average the scores of the pairs, warning of any that gaps left unscored."""
        if len(unscored := np.argwhere(np.triu(np.isnan(pairs)))):
            names = [tuple(self.classes[pair].tolist()) for pair in unscored]
            warn(
                f"Too many values are missing to compare the classes {listed(names)}. "
                "Those pairs are left out."
            )
        return float(mean_over_pairs(pairs))


def plan_metric(
    rows: Rows,
    classes: Array,
    metric: str,
    groups: Matrix,
    sample_size: float | None,
    random_state: Seed,
) -> MetricPlan:
    """Resolve "auto", and draw the sample and the halves.

    If a class has under two cases in a half, "auto" falls back on z-scores, while
    "discriminant" leaves that class out.
    """
    groups, halves = check_groups(groups, len(rows.codes))[1], None
    if metric in ("auto", "discriminant"):
        asked = resolve_count(sample_size or 1, "sample_size", len(rows.codes))
        rng = check_random_state(0 if random_state is None else random_state)
        halves = split_halves(rows, groups, min(asked, SAMPLE_ROWS), rng)
        kept = halves.sizes.min(axis=0) > 1.5
        if kept.all():
            metric = "discriminant"
        elif metric == "auto":
            metric, halves = "standardized", None
        else:
            check_class_cases(classes, kept, "two in each half")
            rows, classes = only_classes(rows, kept), classes[kept]
            halves = halves.only(kept)
    sample = draw_sample(rows.codes, sample_size, random_state)
    return MetricPlan(rows, classes, metric, sample, halves)
