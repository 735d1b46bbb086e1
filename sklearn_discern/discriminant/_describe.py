"""Each column in each class: means, spreads, tests, and correlations with scores."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._engine.blocks import Block, Rows, dense
from .._engine.moments import (
    Profile,
    class_means,
    divide,
    profile,
    relative_variances,
)
from .._typing import Array
from ._canonical import PERFECT_DEVIATION, ClassMoments, sample_size
from ._correlation import class_covariances, from_covariance, within_correlation

# The covariance matrices of all the classes take 16 MB at this limit.
MAX_COVARIANCE_CELLS = 2_000_000


class GroupStatistics(NamedTuple):
    """The columns by class, and the one-way test of each."""

    means: Array  # (classes, columns)
    deviations: Array  # (classes, columns)
    wilks_lambda: Array
    f: Array
    pvalues: Array
    totals: Array  # (2, columns): the mean and deviation over all the classes


def class_spreads(rows: Rows) -> tuple[ClassMoments, Array, Array | None]:
    """Return the `class_moments`, and each class's variances and covariances.

    Both are in units of the spans. The covariances take the place of the pass that
    pools them, and are None if they would be too large.
    """
    classes, (height, width) = profile(rows), rows.X.shape
    if width > height or rows.n_classes * width**2 > MAX_COVARIANCE_CELLS:
        covariances, variances = None, relative_variances(rows, classes)
        within = within_correlation(rows, classes, variances)
    else:
        covariances, weights = class_covariances(rows, classes), classes.weights[:, 0]
        variances = np.einsum("kjj->kj", covariances)
        pooled = np.tensordot(weights / weights.sum(), covariances, 1)
        within = from_covariance(pooled, classes.spans)
    return ClassMoments(classes, sample_size(rows), within), variances, covariances


def class_shares(rows: Rows) -> Array:
    """Return each class's share of the weight."""
    totals = np.bincount(rows.codes + 1, rows.weights)[1:]
    return totals / totals.sum()


def rows_per_weight(rows: Rows) -> float:
    """Return how many rows a weight of 1 in `rows` counts for."""
    return sample_size(rows) / rows.row_weights[rows.codes >= 0].sum()


def by_group(
    rows: Rows, classes: Profile, variances: Array, shares: Array
) -> GroupStatistics:
    """Describe each column over the rows that have it, from `relative_variances`.

    In the totals the classes have the given `shares`, whatever their Kish sizes.
    """
    sizes = classes.weights * rows_per_weight(rows)
    _, between, within = _split_variance(sizes, classes, variances)
    boosts = shares / class_shares(rows)
    mean, *parts = _split_variance(sizes * boosts[:, None], classes, variances)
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
