"""Classification by Mahalanobis distance, plain and with each row left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from .._engine.blocks import Block, Rows, batches, dense
from .._engine.moments import divide
from .._input.copies import are_whole
from .._typing import Array
from ._canonical import ClassMoments, class_moments, sample_size
from ._correlation import Correlation, residuals
from ._describe import rows_per_weight

# Leaving out rows one by one takes a minute or two at this many multiplications.
MAX_LEAVE_OUT_WORK = 1e12

# The passes of a refit cost about as much for each cell as this many of them.
_PASS_WORK = 500

# If a row leaves less than this share of the spread in some direction, subtracting it
# would lose the rest to rounding, and the other rows are analysed afresh.
_LEAST_REMAINDER = 1e-4

# A series stands in for a row's own system if each term is at most this share of the
# last. It is summed until the next would be below the tolerance.
_SLOWEST_RATE = 0.1
_SERIES_TOLERANCE = 1e-11

# What to keep of the squared distances from some rows to each class: a 2-D array.
Keep: TypeAlias = Callable[[Array], Array]

# (rows about their class's mean, their class, the share of z z' that each takes from
# the correlations) -> their distances to the means under what is left, or NaN.
Downdate: TypeAlias = Callable[[Array, int, Array], Array]


class Casewise(NamedTuple):
    """What is known of each row."""

    labels: list[Any]
    heading: str  # what the labels are
    codes: Array | None  # the actual classes
    distances: Array  # (rows, classes), squared
    log_posteriors: Array  # (rows, classes)
    scores: Array  # (rows, functions)


def fisher_functions(
    moments: ClassMoments, shrinkage: float, priors: Array
) -> tuple[Array, Array]:
    """Return each class's coefficients S^-1 m and constant log p - m' S^-1 m / 2."""
    deviations = moments.deviations
    means = divide(moments.classes.means, deviations)
    slopes = moments.within.power(-1, shrinkage, means.T).T
    return divide(slopes, deviations), log_posteriors(
        np.sum(slopes * means, axis=1), priors
    )


def log_posteriors(distances: Array, priors: Array) -> Array:
    """Return the log posteriors of the classes, but for a constant in each row."""
    return special.xlogy(1, priors) - distances / 2


def posteriors_of(odds: Array) -> Array:
    """Turn `log_posteriors` into probabilities."""
    lowest = np.finfo(float).min / 2  # in case no class is possible
    return special.softmax(np.maximum(odds, lowest), axis=1)


def confusion(rows: Rows, predicted: Array) -> Array:
    """Sum the user's weights by actual and predicted class: as integers, if whole."""
    part, g = rows.codes >= 0, rows.n_classes
    cells = rows.codes[part].astype(np.intp) * g + predicted[part].astype(np.intp)
    counts = np.bincount(cells, rows.row_weights[part], g * g).reshape(g, g) / rows.unit
    is_whole = are_whole(rows.given_weights) and counts.max() < 2**53
    return np.rint(counts).astype(np.int64) if is_whole else counts


def distances(
    rows: Rows, centre: Array, coefficients: Array, centroids: Array, keep: Keep
) -> Array:
    """Measure from each row to each centroid, on the canonical functions."""

    def kernel(block: Block) -> Array:
        own = centroids[block.label]
        offsets = (dense(block.values) - centre) @ coefficients - own
        return keep(_expand(offsets, own - centroids)[0])

    return rows.per_row(kernel, dense=True)


def left_out_distances(
    rows: Rows, moments: ClassMoments, shrinkage: float, left_out: Array, keep: Keep
) -> Array:
    """Measure from each row to each class, as an analysis of the others would.

    The `moments` lack the columns that are `left_out`, and so does each analysis.
    """
    # The weight that leaves with each row: one copy of it, or all.
    leaving = rows.row_weights
    if are_whole(rows.given_weights):
        leaving = np.minimum(leaving, rows.unit)
    if moments.degrees < leaving.max() / rows.unit + 0.5:
        raise ValueError(
            "leave_one_out needs at least two more rows than there are classes, to "
            "leave some spread within them. Add rows."
        )
    downdate = _choose_downdate(rows, moments, shrinkage)
    if downdate is None:
        width = keep(np.zeros((1, rows.n_classes))).shape[1]
        found = np.full((len(leaving), width), np.nan)
    else:
        found = _downdated(rows, moments, leaving, downdate, keep)
    pending = np.flatnonzero(np.isnan(found[:, 0]) & (rows.codes >= 0))
    n, p = rows.X.shape
    _check_work(len(pending) * float(n) * p * (min(n, p) + _PASS_WORK), rows)
    for i in pending.tolist():
        refitted = _refitted(rows, moments, shrinkage, left_out, i, leaving[i])
        found[i] = keep(refitted[None])[0]
    return found


def _expand(offsets: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """Return |u + d|^2, u.(u + d) and |u|^2 for each offset u and each gap d."""
    lengths, products = (
        np.einsum("ij,ij->i", offsets, offsets)[:, None],
        offsets @ gaps.T,
    )
    along = lengths + products
    return along + products + np.sum(gaps**2, axis=1), along, lengths


def _choose_downdate(
    rows: Rows, moments: ClassMoments, shrinkage: float
) -> Downdate | None:
    """Return a way to take rows out of the correlations, or None to refit for each."""
    (n, p), within = rows.X.shape, moments.within
    if p > n:
        return None
    means = divide(moments.classes.means - moments.classes.means[0], moments.deviations)
    if shrinkage:
        slow_rows = min(n, p / _SLOWEST_RATE)  # as the rows' shares of a column total 1
        _check_work(float(p) ** 2 * (slow_rows * p + 3 * n * rows.n_classes), rows)
        return _shrunk_downdate(within, shrinkage, means)
    # Beyond the span of the rows, a pseudo-inverse depends on the columns' deviations.
    if not np.allclose(within.power(0, 0, means.T), means.T, atol=1e-6):
        return None
    return _plain_downdate(within.power(-0.5, 0, np.eye(p)), means)


def _plain_downdate(whitener: Array, means: Array) -> Downdate:
    """Invert R - a z z' by Sherman and Morrison's formula."""
    centroids = means @ whitener

    def downdate(z: Array, label: int, a: Array) -> Array:
        squares, along, lengths = _expand(z @ whitener, centroids[label] - centroids)
        remainder = 1 - a * lengths
        remainder[remainder < _LEAST_REMAINDER] = np.nan
        return squares + a / remainder * along**2

    return downdate


def _shrunk_downdate(within: Correlation, shrinkage: float, means: Array) -> Downdate:
    """Take each row out of the correlations, and of the diagonal that is shrunk to.

    Keeping the row in the diagonal would be quicker, but favours its own class.
    """
    identity = np.eye(means.shape[1])
    shrunk, inverse = (within.power(k, shrinkage, identity) for k in (1, -1))
    taken = (1 - shrinkage) + shrinkage * identity

    def by_series(z: Array, label: int, a: Array) -> Array:
        """Update the diagonal by a series, and the rest by Sherman and Morrison."""
        offsets, shares = z[:, None] + (means[label] - means), a * z**2
        rates = shares.max(axis=1)  # a bound, as no eigenvalue is below the shrinkage
        is_quick = rates <= _SLOWEST_RATE
        solved = _neumann(inverse, shrinkage * shares, offsets, rates * is_quick)
        along, a = np.einsum("ij,ikj->ik", z, solved), (1 - shrinkage) * a
        remainder = 1 - a * along[:, [label]]
        # A small remainder would magnify the error of the series.
        remainder[~is_quick | (remainder[:, 0] < 0.01)] = np.nan
        return np.einsum("ikj,ikj->ik", offsets, solved) + a / remainder * along**2

    def by_solving(z: Array, label: int, a: Array) -> Array:
        roots, offsets = np.sqrt(a) * z, z[:, :, None] + (means[label] - means).T
        matrices = shrunk - roots[:, :, None] * roots[:, None, :] * taken
        return np.sum(offsets * np.linalg.solve(matrices, offsets), axis=1)

    def downdate(z: Array, label: int, a: Array) -> Array:
        found = np.empty((len(z), len(means)))
        for cut in batches(len(z), 4 * means.size):
            found[cut] = by_series(z[cut], label, a[cut])
        slow = np.flatnonzero(np.isnan(found[:, 0]))
        slow = slow[np.all(1 - a[slow] * z[slow] ** 2 >= _LEAST_REMAINDER, axis=1)]
        for cut in batches(len(slow), shrunk.size + means.size):
            found[slow[cut]] = by_solving(z[slow[cut]], label, a[slow[cut]])
        return found

    return downdate


def _neumann(inverse: Array, diagonals: Array, offsets: Array, rates: Array) -> Array:
    """Solve (S - D) x = u as x = (I + S^-1 D + (S^-1 D)^2 + ...) S^-1 u.

    Each row has its own diagonal D, a u for each class, and a rate that bounds the
    ratio of one term to the last.
    """
    solved = term = np.tensordot(offsets, inverse, 1)
    left, order = np.arange(len(rates)), 1
    while (goes_on := rates[left] ** order > _SERIES_TOLERANCE).any():
        if not goes_on.all():
            left, term = left[goes_on], term[goes_on]
        term = np.tensordot(diagonals[left, None] * term, inverse, 1)
        solved[left] += term
        order += 1
    return solved


def _downdated(
    rows: Rows, moments: ClassMoments, leaving: Array, downdate: Downdate, keep: Keep
) -> Array:
    """Apply a `Downdate` to every row. Those that it cannot do are NaN.

    When m of a class's N rows leave at z from its mean, the scatter loses
    m N / (N - m) z z', and the mean moves to N / (N - m) times as far from them.
    """
    means, scale = moments.classes.means, divide(1.0, moments.deviations)
    sizes, degrees = moments.shares * moments.n, moments.degrees
    per_weight, most = rows_per_weight(rows), leaving.max()

    def kernel(block: Block) -> Array:
        m, size = (
            np.minimum(block.weights, most)[:, None] * per_weight,
            sizes[block.label],
        )
        stays = size - m > 1e-9 * size  # else the class goes, with its mean
        stretch = divide(size, (size - m) * stays)
        z = residuals(block, means, scale)
        found = downdate(z, block.label, m * stretch / degrees)
        found *= (degrees - m + ~stays) / degrees
        own = found[:, [block.label]] * stretch**2
        found[:, [block.label]] = np.where(stays, own, np.inf)
        return np.where(np.isnan(own), np.nan, keep(found))

    return rows.per_row(kernel, dense=True)


def _refitted(
    rows: Rows,
    moments: ClassMoments,
    shrinkage: float,
    left_out: Array,
    i: int,
    leaving: float,
) -> Array:
    """Analyse the rows without some weight of row i, and measure from it."""
    is_it, label = np.arange(len(rows.codes)) == i, rows.codes[i]
    row = rows.only(is_it).total(lambda block: dense(block.values).sum(axis=0))
    weights = rows.row_weights - leaving * is_it
    others = replace(rows, weights=weights).only(~is_it | (weights > 1e-9 * leaving))
    if stays := label in others.codes:
        moments = class_moments(others)._replace(n=sample_size(others))
        moments = moments.without(left_out)
    offsets = divide(row - moments.classes.means, moments.deviations).T
    found = np.sum(offsets * moments.within.power(-1, shrinkage, offsets), axis=0)
    found[label] = found[label] if stays else np.inf
    return found


def _check_work(work: float, rows: Rows) -> None:
    if work > MAX_LEAVE_OUT_WORK:
        raise ValueError(
            "With shrinkage, or a within-class matrix that is singular or nearly so, "
            f"leave_one_out must solve many systems. On X of shape {rows.X.shape} "
            f"that takes {work:.0e} multiplications, above the limit of "
            f"{MAX_LEAVE_OUT_WORK:.0e}. Drop the redundant columns (such as one dummy "
            "of each category), or classify held-out rows instead."
        )
