"""Scores of each column alone, for ``SelectKBest`` and its kin."""

from typing import Any

import numpy as np

from .._input.gaps import warn_of_leaking_gaps
from .._input.rows import check_pair_work, draw_sample
from .._input.table import read_table
from .._typing import Array, Matrix, Seed
from ._column_scores import column_did, column_fisher_ratio
from ._did import read_rows
from ._features import Features


def did_classif(
    X: Matrix,
    y: Matrix,
    *,
    sample_size: float | None = None,
    sample_weight: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute Voulgaris's DID of each column, from the rows that have it.

    It can rank a coin flip above a useful column: to select features, prefer
    :func:`adjusted_did_classif`.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. NaN marks a missing value.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_size : int or float, default=None
        Sum over only this many rows, or this fraction, drawn in proportion from
        each class. Centres and radii still use every row.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 counts as two rows.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        From 0 to 1. A constant column scores exactly 0.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import did_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> did_classif(X, y).round(2)
    array([0.75, 0.5 , 0.95, 0.98])
    """
    rows, _ = read_rows(X, y, sample_weight, n_jobs)
    check_pair_work(rows)
    return column_did(rows, draw_sample(rows.codes, sample_size, random_state))


def adjusted_did_classif(
    X: Matrix,
    y: Matrix,
    *,
    ranks: bool | str = "auto",
    categorical_features: Any = "from_dtype",
    sample_size: float | None = None,
    sample_weight: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute the adjusted DID of each column.

    It does not depend on a column's units, and weighs all pairs of classes equally.
    A category is one column, and gaps count if they tell the class.

    This is the recommended score for :class:`~sklearn.feature_selection.SelectKBest`.
    That takes only complete numbers, and passes on no column's dtype: for a raw frame,
    use ``DIDScorer(n_features_to_select=...)``. ``SelectFdr``, ``SelectFpr`` and
    ``SelectFwe`` need p-values, and fail on these scores: give them
    :func:`adjusted_did_test`.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. NaN marks a missing value. A data frame may hold text, and its
        identifiers and dates are set aside.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    ranks : "auto" or bool, default="auto"
        Whether to score the ranks of a column, which extreme values cannot hide.
        "auto" ranks the columns that such values dominate. True ranks every number,
        which copies X, and takes no Dask collection.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask.
    sample_size : int or float, default=None
        Sum over only this many rows, or this fraction, drawn in proportion from
        each class. Centres and radii still use every row.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 counts as two rows.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        About 0 for noise, and at most 1. A constant column scores exactly 0.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.feature_selection import SelectKBest
    >>> from sklearn_discern import adjusted_did_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> SelectKBest(adjusted_did_classif, k=2).fit(X, y).get_support(indices=True)
    array([2, 3])
    """
    table = read_table(X, categorical_features, scan=False)
    rows, _ = read_rows(table, y, sample_weight, n_jobs)
    sample = draw_sample(rows.codes, sample_size, random_state)
    features = Features.split(rows, table.levels, ranks, sample)
    if rows.has_nan:
        warn_of_leaking_gaps(np.flatnonzero(features.gaps()[1]), table.names)
    return features.adjusted()


def fisher_ratio_classif(
    X: Matrix, y: Matrix, *, sample_weight: Matrix = None
) -> Array:
    """Compute Fisher's discriminant ratio of each column, from the rows that have it.

    A pair of classes scores the squared difference of their means over the sum of
    their variances (each divided by n, not n - 1), capped at 1e12. The score is the
    mean over the pairs.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The rows. NaN marks a missing value.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_weight : array-like of shape (n_samples,), default=None
        Frequencies: a weight of 2 counts as two rows.

    Returns
    -------
    scores : ndarray of shape (n_features,)
        From 0 to 1e12. A constant column scores exactly 0.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import fisher_ratio_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> fisher_ratio_classif(X, y).round(1)
    array([ 2.6,  1. , 28.7, 21.8])
    """
    rows, _ = read_rows(X, y, sample_weight, None)
    check_pair_work(rows)
    return column_fisher_ratio(rows)
