"""The indices that Voulgaris compares DID with."""

from math import isqrt
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._engine.blocks import Rows
from .._input.options import check_choice, check_number, check_size
from .._input.rows import check_pair_work, check_rows, draw_sample
from .._typing import Array, Matrix, Seed
from . import _row_pairs as pairwise

# Pairs of rows, which is 50,000 rows against each other; and pairs times columns.
MAX_PAIRS = 2_500_000_000
MAX_COLUMN_PAIRS = 100_000_000_000


def sid_score(
    X: Matrix,
    y: Matrix,
    *,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> float:
    """Compute the Spherical Index of Discernibility.

    It is the share of rows whose :func:`sid_samples` value is above 0.5. The work
    is quadratic: beyond 50,000 rows, `sample_size` is required.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, without NaN.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_size : int or float, default=None
        Use only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    score : float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import sid_score
    >>> X, y = load_iris(return_X_y=True)
    >>> round(sid_score(X, y), 3)
    0.94
    """
    return _set_score(
        pairwise.spherical, _sampled(X, y, sample_size, n_jobs, random_state)
    )


def sid_samples(
    X: Matrix,
    y: Matrix,
    *,
    within_class: bool = False,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute each row's value in the Spherical Index of Discernibility.

    A row's radius is its mean distance to the rest of its class. Its value is the
    same-class share of the other rows within that radius, the boundary included.
    At most 2.5e9 pairs of rows are compared: beyond that, pass `sample_size`.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, without NaN.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    within_class : bool, default=False
        Whether to subtract from each value the median of its class. Use this to
        compare rows where the classes differ in size or in spread.
    sample_size : int or float, default=None
        Compare each row with only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    values : ndarray of shape (n_samples,)
        From 0 to 1, less the median if `within_class`. NaN for a row whose class
        is left out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import sid_samples
    >>> X, y = load_iris(return_X_y=True)
    >>> int(sid_samples(X, y).argmin())
    106
    """
    return _row_values(
        pairwise.spherical, within_class, X, y, sample_size, n_jobs, random_state
    )


def sid_classif(
    X: Matrix,
    y: Matrix,
    *,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute :func:`sid_score` of each column, from one sort of it.

    A row counts only if its class has a majority around it. With many classes, or
    one large class, one column seldom achieves that, and useful columns then score
    as noise does. Rank such data by :func:`adjusted_did_classif` instead.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. Each column uses the rows that are not NaN there.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_size : int or float, default=None
        Use only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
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
    >>> from sklearn_discern import sid_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> sid_classif(X, y).round(2)
    array([0.67, 0.35, 0.95, 0.96])
    """
    rows = _sampled(X, y, sample_size, n_jobs, random_state, allow_nan=True)
    return pairwise.score_columns(rows, pairwise.spherical_score)


def hid_score(
    X: Matrix,
    y: Matrix,
    *,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> float:
    """Compute the Harmonic Index of Discernibility.

    It is the share of rows whose :func:`hid_samples` value is above 0.5. The work
    is quadratic: beyond 50,000 rows, `sample_size` is required.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, without NaN.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_size : int or float, default=None
        Use only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    score : float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import hid_score
    >>> X, y = load_iris(return_X_y=True)
    >>> round(hid_score(X, y), 3)
    0.993
    """
    return _set_score(
        pairwise.harmonic, _sampled(X, y, sample_size, n_jobs, random_state)
    )


def hid_samples(
    X: Matrix,
    y: Matrix,
    *,
    within_class: bool = False,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute each row's value in the Harmonic Index of Discernibility.

    With ``a`` and ``b`` a row's harmonic mean distances to the rest of its class and
    to all other classes, its value is ``b / (a + b)``. A row that has duplicates is
    judged by them alone, as if all lay at one vanishing distance.
    At most 2.5e9 pairs of rows are compared: beyond that, pass `sample_size`.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, without NaN.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    within_class : bool, default=False
        Whether to subtract from each value the median of its class. Use this to
        compare rows where the classes differ in size or in spread.
    sample_size : int or float, default=None
        Compare each row with only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    values : ndarray of shape (n_samples,)
        From 0 to 1, less the median if `within_class`. NaN for a row whose class
        is left out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import hid_samples
    >>> X, y = load_iris(return_X_y=True)
    >>> int(hid_samples(X, y).argmin())
    106
    """
    return _row_values(
        pairwise.harmonic, within_class, X, y, sample_size, n_jobs, random_state
    )


def hid_classif(
    X: Matrix,
    y: Matrix,
    *,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute :func:`hid_score` of each column.

    The work is quadratic: beyond 50,000 rows, or 1e11 pairs of rows times columns,
    `sample_size` is required.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. Each column uses the rows that are not NaN there.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_size : int or float, default=None
        Use only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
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
    >>> from sklearn_discern import hid_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> hid_classif(X, y).round(2)
    array([0.79, 0.71, 0.97, 0.95])
    """
    rows = _sampled(X, y, sample_size, n_jobs, random_state, allow_nan=True)
    _check_pairs(len(rows.codes), min(MAX_PAIRS, MAX_COLUMN_PAIRS // rows.X.shape[1]))
    return pairwise.score_columns(rows, pairwise.harmonic_score)


def afdr_classif(
    X: Matrix,
    y: Matrix,
    *,
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Compute the Assumption-Free Discriminant Ratio of each column.

    A pair of classes scores ``(B - W) / B``: ``B`` is the mean absolute difference
    between their rows, and ``W`` the mean of the two such means over distinct rows
    within a class. The score is the mean over the pairs. It sees differences of
    spread and shape as well as of location.

    Voulgaris's paper compares with this index but does not define it: this is a
    reconstruction.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. Each column uses the rows that are not NaN there.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    sample_size : int or float, default=None
        Use only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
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
    >>> from sklearn_discern import afdr_classif
    >>> X, y = load_iris(return_X_y=True)
    >>> afdr_classif(X, y).round(2)
    array([0.45, 0.26, 0.78, 0.78])
    """
    rows = _sampled(X, y, sample_size, n_jobs, random_state, allow_nan=True)
    check_pair_work(rows)
    return pairwise.score_columns(rows, pairwise.distribution_free_ratio)


def kernel_separability_score(
    X: Matrix,
    y: Matrix,
    *,
    kernel: str = "rbf",
    gamma: str | float = "scale",
    sample_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> float:
    """Compute Wang's ratio of between-class to total scatter under a kernel.

    The scatters are traces in the kernel's feature space. Except for the linear
    kernel the work is quadratic: beyond 50,000 rows, `sample_size` is required.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, without NaN.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    kernel : {"rbf", "linear", "poly"}, default="rbf"
        As in :func:`~sklearn.metrics.pairwise.pairwise_kernels`, on the columns that
        are not constant. Only "poly" depends on where zero lies.
    gamma : "scale" or float, default="scale"
        The kernel's coefficient. "scale" is one over the sum of the columns'
        variances, which is what ``SVC`` takes for centred columns.
    sample_size : int or float, default=None
        Use only this many rows, or this fraction, drawn in proportion
        from each class, at least two from each.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample.

    Returns
    -------
    score : float
        From 0 to 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import kernel_separability_score
    >>> X, y = load_iris(return_X_y=True)
    >>> round(kernel_separability_score(X, y, kernel="linear"), 3)
    0.869
    """
    check_choice(kernel, "kernel", pairwise.KERNELS)
    if isinstance(gamma, str):
        check_choice(gamma, "gamma", ["scale"])
    else:
        check_number(gamma, "gamma", 0, closed="neither")
    rows = _sampled(X, y, sample_size, n_jobs, random_state)
    if kernel != "linear":
        _check_pairs(len(rows.codes), MAX_PAIRS)
    score = pairwise.trace_ratio(
        rows, kernel, None if isinstance(gamma, str) else gamma
    )
    if np.isnan(score):
        raise ValueError(
            f"The {kernel} kernel overflows or loses its digits on this X. "
            "Standardize it first."
        )
    return score


def _rows_and_sample(
    X: Matrix,
    y: Matrix,
    sample_size: float | None,
    n_jobs: int | None,
    random_state: Seed,
    *,
    allow_nan: bool = False,
) -> tuple[Rows, Array]:
    """Return the checked rows, and a mask of those that `sample_size` asks for."""
    rows, _ = check_rows(X, y, allow_nan=allow_nan, n_jobs=n_jobs)
    sample = draw_sample(rows.codes, sample_size, random_state, at_least=2)
    return rows, rows.codes >= 0 if sample is None else sample


def _sampled(*arguments: Any, allow_nan: bool = False) -> Rows:
    rows, sample = _rows_and_sample(*arguments, allow_nan=allow_nan)
    return rows.take(sample)


def _set_score(value: pairwise.RowValue, rows: Rows) -> float:
    _check_pairs(len(rows.codes), MAX_PAIRS)
    return pairwise.share_above_half(pairwise.row_values(rows, rows.codes >= 0, value))


def _row_values(value: pairwise.RowValue, within_class: bool, *arguments: Any) -> Array:
    check_scalar(within_class, "within_class", (bool, np.bool_))
    rows, sample = _rows_and_sample(*arguments)
    remedy = f"Pass sample_size={MAX_PAIRS // len(sample)} or less."
    check_size(int(sample.sum()) * len(sample), MAX_PAIRS, "pairs of rows", remedy)
    values = pairwise.row_values(rows, sample, value)
    if not within_class:
        return values
    medians = [np.median(values[rows.codes == k]) for k in range(rows.n_classes)]
    return values - np.take(medians, rows.codes)


def _check_pairs(n_rows: int, limit: int) -> None:
    remedy = f"Pass sample_size={isqrt(limit)} or less."
    check_size(n_rows**2, limit, "pairs of rows", remedy)
