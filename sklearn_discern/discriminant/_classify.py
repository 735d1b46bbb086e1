"""Classification by Mahalanobis distance, plain and with each row left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import special

from .._engine.arithmetic import divide
from .._engine.blocks import Block, Rows, batches, dense
from .._input.copies import are_whole
from .._input.options import check_size
from .._typing import Array
from ._canonical import ClassMoments, Correlation, class_spreads, residuals

# Leaving out rows one by one takes a few minutes at this many multiplications.
MAX_LEAVE_OUT_WORK = 1e12

# The passes of a refit cost about as much for each cell as this many of them.
_PASS_WORK = 500

# If a row leaves less than this share of the spread in some direction, subtracting it
# would lose the rest to rounding, and the other rows are analysed afresh.
_LEAST_REMAINDER = 1e-4

# What to keep of the squared distances from some rows to each class: a 2-D array.
Keep: TypeAlias = Callable[[Array], Array]

# (rows about their class's mean, their class, the share of z z' that each takes from
# the correlations) -> their distances to the means under what is left, or NaN.
Downdate: TypeAlias = Callable[[Array, int, Array], Array]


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
        return keep(_squared_norms(offsets, own - centroids)[0])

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
    _check_work(len(pending) * float(n) * p * (min(n, p) + _PASS_WORK))
    for i in pending.tolist():
        refitted = _refitted(rows, moments, shrinkage, left_out, i, leaving[i])
        found[i] = keep(refitted[None])[0]
    return found


def _squared_norms(offsets: Array, shifts: Array) -> tuple[Array, Array, Array]:
    """Return |u + d|^2, u.(u + d) and |u|^2 for each offset u and each shift d."""
    lengths = np.einsum("ij,ij->i", offsets, offsets)[:, None]
    products = offsets @ shifts.T
    along = lengths + products
    return along + products + np.sum(shifts**2, axis=1), along, lengths


def _choose_downdate(
    rows: Rows, moments: ClassMoments, shrinkage: float
) -> Downdate | None:
    """Return a way to take rows out of the correlations, or None to refit for each."""
    (n, p), within = rows.X.shape, moments.within
    if p > n:
        return None
    means = divide(moments.classes.means - moments.classes.means[0], moments.deviations)
    if shrinkage:
        _check_work(float(p) ** 2 * n * (p / 3 + 2 * rows.n_classes))
        return _shrunk_downdate(within, shrinkage, means)
    # Beyond the span of the rows, a pseudo-inverse depends on the columns' deviations.
    if not np.allclose(within.power(0, 0, means.T), means.T, atol=1e-6):
        return None
    return _plain_downdate(within.power(-0.5, 0, np.eye(p)), means)


def _plain_downdate(whitener: Array, means: Array) -> Downdate:
    """Invert R - a z z' by Sherman and Morrison's formula."""
    centroids = means @ whitener

    def downdate(z: Array, label: int, a: Array) -> Array:
        squares, along, lengths = _squared_norms(
            z @ whitener, centroids[label] - centroids
        )
        remainder = 1 - a * lengths
        remainder[remainder < _LEAST_REMAINDER] = np.nan
        return squares + a / remainder * along**2

    return downdate


def _shrunk_downdate(within: Correlation, shrinkage: float, means: Array) -> Downdate:
    """Take each row out of the correlations, and of the diagonal that is shrunk to.

    Keeping the row in the diagonal would be quicker, but favours its own class. So each
    row has its own system to solve.
    """
    identity = np.eye(means.shape[1])
    shrunk = within.power(1, shrinkage, identity)
    taken = (1 - shrinkage) + shrinkage * identity

    def downdate(z: Array, label: int, a: Array) -> Array:
        found = np.full((len(z), len(means)), np.nan)
        stable = np.flatnonzero(np.all(1 - a * z**2 >= _LEAST_REMAINDER, axis=1))
        for cut in batches(len(stable), shrunk.size + means.size):
            rows = stable[cut]
            roots = np.sqrt(a[rows]) * z[rows]
            offsets = z[rows, :, None] + (means[label] - means).T
            matrices = shrunk - roots[:, :, None] * roots[:, None, :] * taken
            found[rows] = np.sum(offsets * np.linalg.solve(matrices, offsets), axis=1)
        return found

    return downdate


def _downdated(
    rows: Rows, moments: ClassMoments, leaving: Array, downdate: Downdate, keep: Keep
) -> Array:
    """Apply a `Downdate` to every row. Those that it cannot do are NaN.

    When m of a class's N rows leave at z from its mean, the scatter loses
    m N / (N - m) z z', and the mean moves to N / (N - m) times as far from them.
    """
    means, scale = moments.classes.means, divide(1.0, moments.deviations)
    sizes, degrees = moments.shares * moments.n, moments.degrees
    most = leaving.max()

    def kernel(block: Block) -> Array:
        m = np.minimum(block.weights, most)[:, None] / rows.unit
        size = sizes[block.label]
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
        moments = class_spreads(others)[0].without(left_out)
    offsets = divide(row - moments.classes.means, moments.deviations).T
    found = np.sum(offsets * moments.within.power(-1, shrinkage, offsets), axis=0)
    found[label] = found[label] if stays else np.inf
    return found


def _check_work(multiplications: float) -> None:
    check_size(
        multiplications,
        MAX_LEAVE_OUT_WORK,
        "multiplications",
        "With shrinkage, or a within-class matrix that is singular or nearly so, "
        "leave_one_out must solve a system for each row. Drop the redundant columns, "
        "or classify held-out rows instead.",
    )
