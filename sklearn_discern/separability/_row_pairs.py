"""Indices that compare every row with every other.

They are the spherical and harmonic indices, the assumption-free ratio, and Wang's trace
ratio: between-class over total scatter in a kernel's feature space. Rows are compared
a batch at a time, or in a single column by way of its sort.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import gen_batches

from .._engine.arithmetic import divide
from .._engine.blocks import BLOCK_CELLS, Rows, dense
from .._engine.distances import squared_norms
from .._engine.moments import profile, relative_variances, standard_deviations
from .._engine.threads import run_in_threads
from .._typing import Array
from ._formulas import TIE, mean_over_pairs
from ._set_scores import Space, fit_space, point_distances

_BYTES_PER_CELL = 64  # a distance, and the temporaries on the way to and from it

# From (distances, same class, other class), each (batch, references), to a value a row.
RowValue: TypeAlias = Callable[[Array, Array, Array], Array]

# From ascending values, their classes and the size of each class, to a score.
ColumnScore: TypeAlias = Callable[[Array, Array, Array], float]

KERNELS = ("rbf", "linear", "poly")


def spherical(distances: Array, same: Array, other: Array) -> Array:
    """Return the same-class share within the mean distance to the row's class."""
    radii = divide(np.sum(distances * same, axis=1), same.sum(axis=1))
    inside = distances <= radii[:, None] * (1 + TIE)
    friends, strangers = (inside & same).sum(axis=1), (inside & other).sum(axis=1)
    return divide(friends, friends + strangers)


def harmonic(distances: Array, same: Array, other: Array) -> Array:
    """Return b / (a + b), of the harmonic mean distances to own and other classes."""
    closeness = _closeness_of(distances)
    has_twin = np.any((distances == 0) & (same | other), axis=1)
    closeness[has_twin] = distances[has_twin] == 0
    own = divide(np.sum(closeness * same, axis=1), same.sum(axis=1))
    return divide(own, own + np.sum(closeness * other, axis=1) / other.sum(axis=1))


def _closeness_of(distances: Array) -> Array:
    """Return the reciprocals, with 0 for a zero distance."""
    return (distances > 0) / np.maximum(distances, 1e-290)


def share_above_half(values: Array) -> float:
    """Turn the values of rows into the score of a set."""
    return float(np.mean(values > 0.5 + TIE))


def _batch_size(width: int) -> int:
    """Return how many rows of `width` distances one thread may hold."""
    allowed = int(get_config()["working_memory"] * 2**20) // _BYTES_PER_CELL
    return max(1, min(allowed // width, max(2 * BLOCK_CELLS // width, 64)))


def row_values(rows: Rows, reference: Array, value: RowValue) -> Array:
    """Compare each row with those in the mask `reference`, itself excepted.

    A row that takes no part gets NaN. If all the rows coincide, the others get 0.
    """
    references, positions = rows.take(reference), np.flatnonzero(reference)
    space, distances_from = _distance_source(references)
    if not space.varying.any():
        return np.where(rows.codes < 0, np.nan, 0.0)

    def work(batch: slice) -> Array:
        same = rows.codes[batch, None] == references.codes
        itself = np.arange(batch.start, batch.stop)[:, None] == positions
        return value(distances_from(dense(rows.X[batch])), same & ~itself, ~same)

    return np.where(rows.codes < 0, np.nan, _in_batches(rows, len(positions), work))


def _distance_source(rows: Rows) -> tuple[Space, Callable[[Array], Array]]:
    """Return a map from points to their distances to all of `rows`."""
    cloud = replace(rows.pooled(), n_jobs=1)
    space = fit_space(cloud, standardize=False)

    def distances_from(points: Array) -> Array:
        by_row = cloud.per_row(lambda block: point_distances(block, space, points).T)
        return np.ascontiguousarray(by_row.T)

    return space, distances_from


def _in_batches(rows: Rows, width: int, work: Callable[[slice], Array]) -> Array:
    """Join the results of `work` on batches of rows that meet `width` others."""
    size = _batch_size(max(width, rows.X.shape[1]))
    batches = list(gen_batches(rows.X.shape[0], size))
    return np.concatenate(list(run_in_threads(work, batches, rows.n_jobs)))


def trace_ratio(rows: Rows, kernel: str, gamma: float | None) -> float:
    """Return the ratio. `gamma=None` is one over the total variance."""
    classes = profile(rows)
    deviations = standard_deviations(rows, classes)
    if not (unit := deviations.max()):
        return 0.0
    total = np.sum((deviations / unit) ** 2)
    if kernel == "linear":
        shares = classes.weights[:, 0] / classes.weights[:, 0].sum()
        within = (
            shares @ relative_variances(rows, classes) @ (classes.spans / unit) ** 2
        )
        return max(0.0, float(1 - within / total))
    length = unit * np.sqrt(total) if gamma is None else gamma**-0.5
    if kernel == "rbf":
        return _scatter_ratio(rows, _rbf_distances(rows, length))
    return _scatter_ratio(
        rows, _polynomial_distances(rows.columns(deviations > 0), length)
    )


def _scatter_ratio(rows: Rows, distances: Callable[[slice], Array]) -> float:
    """Return between-class over total scatter, from squared distances between rows.

    A scatter is their sum over the pairs of some rows, over twice that number of rows.
    """
    sizes = np.bincount(rows.codes)

    def work(batch: slice) -> Array:
        squares, codes = distances(batch), rows.codes[batch]
        within = np.sum(squares * (codes[:, None] == rows.codes), axis=1) / sizes[codes]
        return np.column_stack([within, squares.mean(axis=1)])

    within, total = _in_batches(rows, len(rows.codes), work).sum(axis=0)
    return (
        float(np.maximum(divide(total - within, total), 0))
        if np.isfinite(total)
        else np.nan
    )


def _rbf_distances(rows: Rows, length: float) -> Callable[[slice], Array]:
    """Map a batch to half its squared distances in the RBF kernel's feature space."""
    space, distances_from = _distance_source(rows)

    def squared(batch: slice) -> Array:
        distances = distances_from(dense(rows.X[batch])) * (space.unit / length)
        return -np.expm1(-(np.minimum(distances, 30) ** 2))

    return squared


def _polynomial_distances(rows: Rows, length: float) -> Callable[[slice], Array]:
    """Under the kernel (1 + x . x' / length^2)^3. NaN if rounding swamps them."""
    with np.errstate(all="ignore"):
        X = rows.X.astype(float, copy=False) / length
        norms = (1 + squared_norms(X)) ** 3

    def squared(batch: slice) -> Array:
        with np.errstate(all="ignore"):
            terms = norms[batch, None] + norms
            squares = terms - 2 * (1 + dense(X[batch]) @ X.T) ** 3
            return squares if squares.max() > 1e-8 * terms.max() else squares * np.nan

    return squared


def score_columns(rows: Rows, score: ColumnScore) -> Array:
    """Apply `score` to each column, less its NaN and the classes left with one row."""
    if sparse.issparse(rows.X):
        rows = replace(rows, X=rows.X.tocsc())

    def one(values: Array) -> float:
        known = ~np.isnan(values)
        kept = np.bincount(rows.codes[known], minlength=rows.n_classes) > 1
        known &= kept[rows.codes]
        values, codes = values[known], (np.cumsum(kept) - 1)[rows.codes[known]]
        if kept.sum() < 2 or values.min() == values.max():
            return 0.0
        order = np.argsort(values)
        # Scaling by a power of two keeps every tie, and sums within float64.
        values = np.ldexp(values[order], -np.frexp(np.ptp(values))[1])
        return score(values, codes[order], np.bincount(codes))

    width = max(1, BLOCK_CELLS // rows.X.shape[0])
    strips = rows.map_strips(lambda strip: list(map(one, dense(strip.X).T)), width)
    return np.concatenate(strips)


def spherical_score(values: Array, codes: Array, sizes: Array) -> float:
    """Count the rows within each row's radius by bisection."""
    shares = []
    for own in np.split(
        values[np.argsort(codes, kind="stable")], np.cumsum(sizes)[:-1]
    ):
        offsets, ranks = own - own[0], np.arange(1, len(own) + 1)
        sums = offsets * (2 * ranks - len(own)) + offsets.sum() - 2 * np.cumsum(offsets)
        radii = sums / (len(own) - 1) * (1 + TIE)
        friends, everyone = (
            np.searchsorted(others, own + radii, "right")
            - np.searchsorted(others, own - radii, "left")
            - 1
            for others in (own, values)
        )
        shares.append(divide(friends, everyone))
    return share_above_half(np.concatenate(shares))


def harmonic_score(values: Array, codes: Array, sizes: Array) -> float:
    """Compare the distinct values, and not the rows, in pairs."""
    levels, level_of = np.unique(values, return_inverse=True)
    counts = sparse.csr_array((np.ones(len(codes)), (level_of, codes)))
    twins = counts.sum(axis=1)
    # A row with a twin is judged by its twins alone.
    own, everyone = counts[level_of, codes] - 1, twins[level_of] - 1
    lone = np.flatnonzero(everyone == 0)
    for batch in gen_batches(len(lone), _batch_size(len(levels))) if len(lone) else ():
        rows = lone[batch]
        by_class = _closeness_of(np.abs(levels[:, None] - values[rows])).T @ counts
        own[rows] = by_class[np.arange(len(rows)), codes[rows]]
        everyone[rows] = by_class.sum(axis=1)
    near_own = own / (sizes[codes] - 1)
    near_other = (everyone - own) / (len(codes) - sizes[codes])
    return share_above_half(divide(near_own, near_own + near_other))


def distribution_free_ratio(values: Array, codes: Array, sizes: Array) -> float:
    """Return the mean over pairs of (B - W) / B, of mean absolute differences."""
    steps = np.diff(values)
    # above[b, a] sums x - x' over x of class a, and the x' of class b below it.
    above = np.array(
        [
            np.bincount(
                codes[1:], np.cumsum(steps * np.cumsum(codes[:-1] == b)), len(sizes)
            )
            for b in range(len(sizes))
        ]
    )
    between = (above + above.T) / np.outer(sizes, sizes)
    within = np.diag(between) * sizes / (sizes - 1)
    ratios = divide(between - (within[:, None] + within) / 2, between)
    return float(mean_over_pairs(ratios))
