"""The statistics that a discriminant report prints beside the functions."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import lapack

from .._engine.arithmetic import divide
from .._engine.blocks import Block, Rows, dense
from .._engine.moments import Profile, class_means, profile
from .._typing import Array
from ._canonical import (
    PERFECT_DEVIATION,
    RANK_TOLERANCE,
    ClassMoments,
    Functions,
    sample_size,
)

# A larger ratio of the two degrees of freedom changes no p-value, and could overflow.
_MAX_DEGREES = 1e12


class GroupStatistics(NamedTuple):
    """The columns by class, and the one-way test of each."""

    means: Array  # (classes, columns)
    deviations: Array  # (classes, columns)
    wilks_lambda: Array
    f: Array
    pvalues: Array
    totals: Array  # (2, columns): the mean and deviation over all the classes


def by_group(
    rows: Rows, classes: Profile, variances: Array, shares: Array
) -> GroupStatistics:
    """Describe each column over the rows that have it, from `relative_variances`.

    In the totals the classes have the given `shares`, whatever their Kish sizes.
    """
    totals = rows.class_totals
    sizes = classes.weights / totals.sum() * sample_size(rows)
    _, between, within = _split_variance(sizes, classes, variances)
    factors = shares * totals.sum() / totals
    mean, *parts = _split_variance(sizes * factors[:, None], classes, variances)
    total = sum(parts) * _bessel(sizes.sum(axis=0))
    return GroupStatistics(
        np.where(sizes > 0, classes.means, np.nan),
        np.sqrt(variances * _bessel(sizes)) * classes.spans,
        *_one_way(sizes, classes, between, within),
        np.array([mean, np.sqrt(total) * classes.spans]),
    )


def _split_variance(
    sizes: Array, classes: Profile, variances: Array
) -> tuple[Array, Array, Array]:
    """Return each column's mean, and its relative variance between and within."""
    shares, spans = divide(sizes, sizes.sum(axis=0)), classes.spans
    lowest = np.where(sizes.any(axis=0), classes.low.min(axis=0), np.nan)
    means = divide(np.where(sizes > 0, classes.means - lowest, 0), spans)
    mean = np.sum(shares * means, axis=0)
    between = np.sum(shares * (means - mean) ** 2, axis=0)
    return lowest + mean * spans, between, np.sum(shares * variances, axis=0)


def _bessel(sizes: Array) -> Array:
    """Return n / (n - 1), or NaN for a single row."""
    return divide(sizes, np.where(sizes > 1 + 1e-9, sizes - 1, 0), np.nan)


def _one_way(
    sizes: Array, classes: Profile, between: Array, within: Array
) -> tuple[Array, Array, Array]:
    """Return Wilks' lambda, F and p: 1, 0 and 1 for a constant."""
    n, g, spans = sizes.sum(axis=0), np.count_nonzero(sizes, axis=0), classes.spans
    ratio = between / np.where(within > 0, within, PERFECT_DEVIATION**2)
    f = ratio * divide(n - g, (g - 1) * (n > g), np.nan)
    pvalues = stats.f.sf(f, g - 1, n - g)
    return 1 / (1 + ratio), np.where(spans > 0, f, 0), np.where(spans > 0, pvalues, 1)


def correlations(rows: Rows, scores: Array) -> Array:
    """Correlate each column with each score, about the means of the classes.

    A column's sums run over the rows that have it. Without spread it gets 0.
    """
    classes = profile(rows)
    means, scale = classes.means, divide(1.0, classes.spans)
    part = rows.codes >= 0
    centroids = class_means(
        Rows(scores[part], rows.codes[part], rows.n_classes, rows.row_weights[part])
    )

    def kernel(block: Block) -> Array:
        x = (dense(block.values) - means[block.label]) * scale
        z = scores[block.positions] - centroids[block.label]
        weights = block.weights[:, None] * ~np.isnan(x)
        x = np.nan_to_num(x, copy=False)
        squares = np.sum(weights * x**2, axis=0)
        return np.column_stack([squares, (weights * x).T @ z, weights.T @ z**2])

    xx, xz, zz = np.split(rows.total(kernel), [1, 1 + scores.shape[1]], axis=1)
    return divide(xz, np.sqrt(xx) * np.sqrt(zz))


def log_determinants(moments: ClassMoments, covariances: Array | None) -> Array:
    """Return log |S| of each class and then of the pool, or NaN if it is singular.

    `covariances` come from `class_spreads`.
    """
    spans, sizes = moments.classes.spans, moments.shares * moments.n
    varying = np.flatnonzero(spans)
    found = np.full(len(sizes) + 1, np.nan)
    if not (moments.is_regular and len(varying)):
        return found
    found[-1] = np.log(moments.within.eigenvalues).sum()
    found[-1] += 2 * np.log(moments.deviations[varying]).sum()
    if covariances is not None:
        for k in np.flatnonzero(sizes > len(varying) + 0.5):
            matrix = covariances[k][np.ix_(varying, varying)]
            found[k] = _log_determinant(matrix * (sizes[k] / (sizes[k] - 1)))
        found[:-1] += 2 * np.log(spans[varying]).sum()
    return found


def _log_determinant(covariance: Array) -> float:
    """Return log |S| by a pivoted Cholesky factor, or NaN if S is singular."""
    deviations = np.sqrt(np.diag(covariance))
    if not deviations.all():
        return np.nan
    correlations = covariance / deviations / deviations[:, None]
    factor, _, rank, _ = lapack.dpstrf(correlations, tol=RANK_TOLERANCE)
    is_regular = rank == len(factor)
    return 2 * np.log(np.diag(factor) * deviations).sum() if is_regular else np.nan


def box_test(
    moments: ClassMoments, covariances: Array | None, logs: Array
) -> tuple[float, float, tuple[float, float], float, float]:
    """Test that the classes share one covariance matrix, from their `log_determinants`.

    Return Box's M, his F approximation, its degrees of freedom and p-value, and log |S|
    of the pool. Classes whose matrix is singular take no part, not even in the pool.
    """
    tested, spans = ~np.isnan(logs[:-1]), moments.classes.spans
    p, g = int(np.count_nonzero(spans)), int(tested.sum())
    if covariances is None or g < 2:
        return np.nan, np.nan, (np.nan, np.nan), np.nan, np.nan
    sizes = moments.shares[tested] * moments.n
    degrees, pooled = sizes - 1, logs[-1]
    if not tested.all():
        pool = np.tensordot(sizes / degrees.sum(), covariances[tested], 1)
        pooled = _log_determinant(pool[np.ix_(spans > 0, spans > 0)])
        pooled += 2 * np.log(spans[spans > 0]).sum()
    m = max(0.0, float(degrees @ (pooled - logs[:-1][tested])))
    first, second = (np.sum(degrees**-k) - degrees.sum() ** -k for k in (1, 2))
    c1 = first * (2 * p**2 + 3 * p - 1) / (6 * (p + 1) * (g - 1))
    c2 = second * (p - 1) * (p + 2) / (6 * (g - 1))
    df1 = (g - 1) * p * (p + 1) / 2
    df2 = float((df1 + 2) / max(abs(c2 - c1**2), (df1 + 2) / _MAX_DEGREES / df1))
    if c2 >= c1**2:
        f = m * (1 - c1 - df1 / df2) / df1
    else:
        bound = df2 / (1 - c1 + 2 / df2)
        f = df2 * m / (df1 * (bound - m)) if m < bound else np.inf
    return m, float(f), (df1, df2), float(stats.f.sf(f, df1, df2)), pooled


def bartlett_factor(n: float, p: int, g: int) -> float:
    """Return what turns minus the log of Wilks' lambda into a chi-square."""
    return n - 1 - (p + g) / 2


def function_tests(moments: ClassMoments, eigenvalues: Array) -> list[Array]:
    """Test, as Bartlett did, that function k and those after it carry no signal.

    Return Wilks' lambda, chi-square, its degrees of freedom and its p-value for each k.
    NaN eigenvalues give NaN statistics.
    """
    p, g = int(np.count_nonzero(moments.classes.spans)), len(moments.shares)
    minus_log_lambda = np.cumsum(np.log1p(eigenvalues)[::-1])[::-1]
    chi2 = bartlett_factor(moments.n, p, g) * minus_log_lambda
    k = np.arange(len(eigenvalues))
    df = (p - k) * (g - 1 - k)
    return [np.exp(-minus_log_lambda), chi2, df, stats.chi2.sf(chi2, df)]


def rao_test(wilks: float, p: int, g: int, n: float) -> tuple[float, tuple[int, float]]:
    """Return Rao's F for Wilks' lambda of p columns, and its degrees of freedom.

    It is exact for up to two columns, or up to three classes.
    """
    df1 = p * (g - 1)
    root = np.sqrt((df1**2 - 4) / (p**2 + (g - 1) ** 2 - 5)) if df1 > 2 else 1
    df2 = float(bartlett_factor(n, p, g) * root - df1 / 2 + 1)
    odds = float(np.expm1(-np.log(max(wilks, np.finfo(float).tiny)) / root))
    return max(odds, 0.0) * (df2 / df1), (df1, df2)


def removal_tests(
    moments: ClassMoments, plain: Functions | None
) -> tuple[Array, tuple[float, float], Array, Array]:
    """Test what each column adds to the others, from any unshrunk functions.

    Return F to remove, its degrees of freedom, Wilks' lambda if removed and tolerance.
    A column's partial Wilks' lambda is the ratio of its diagonal entries in the
    inverses of the total and the within matrix. These differ by a matrix of low
    rank, which the functions span.
    """
    varying = moments.classes.spans > 0
    if plain is None:
        f, wilks, tolerance = (np.where(varying, np.nan, x) for x in (0, np.nan, 0))
        return f, (len(moments.shares) - 1, np.nan), wilks, tolerance
    df = len(moments.shares) - 1, float(moments.degrees - varying.sum() + 1)
    basis = moments.within.from_basis(np.diag(moments.within.eigenvalues**-0.5))
    tolerance = divide(1.0, np.sum(basis**2, axis=1))
    explained = plain.standardized**2 @ squared_correlations(plain) * tolerance
    partial_lambda = np.maximum(1 - explained, np.finfo(float).eps)
    wilks = np.exp(-np.log1p(plain.eigenvalues).sum())
    f = explained / partial_lambda * df[1] / df[0]
    return f, df, wilks / partial_lambda, tolerance


def squared_correlations(functions: Functions) -> Array:
    """Return the squared canonical correlations."""
    return functions.eigenvalues / (1 + functions.eigenvalues)


def total_structure(moments: ClassMoments, functions: Functions) -> Array:
    """Correlate columns and functions over all the rows, ignoring the classes."""
    means = functions.means - moments.shares @ functions.means
    centroids = means @ functions.standardized
    sizes = moments.shares * moments.n / moments.degrees
    covariances = functions.structure + (means.T * sizes) @ centroids
    return covariances / np.sqrt(
        np.outer(1 + sizes @ means**2, 1 + sizes @ centroids**2)
    )
