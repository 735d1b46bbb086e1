"""Indices that compare every row with every other, a batch of rows at a time.

They are the spherical and harmonic indices, and Wang's trace ratio: between-class
over total scatter in a kernel's feature space.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.utils import gen_batches

from .._engine.blocks import BLOCK_CELLS, Rows, dense
from .._engine.distances import products, squared_norms
from .._engine.moments import divide, profile, relative_variances, standard_deviations
from .._engine.threads import run_in_threads
from .._typing import Array
from ._centres import Space, fit_space, point_distances
from ._formulas import TIE

_BYTES_PER_CELL = 64  # a distance, and the temporaries on the way to and from it

# From (distances, same class, other class), each (batch, references), to a value a row.
RowValue: TypeAlias = Callable[[Array, Array, Array], Array]


KERNELS = ("rbf", "linear", "poly")


def spherical(distances: Array, same: Array, other: Array) -> Array:
    """Return the same-class share within the mean distance to the row's class."""
    radii = divide(np.sum(distances * same, axis=1), same.sum(axis=1))
    inside = distances <= radii[:, None] * (1 + TIE)
    friends, strangers = (inside & same).sum(axis=1), (inside & other).sum(axis=1)
    return divide(friends, friends + strangers)


def harmonic(distances: Array, same: Array, other: Array) -> Array:
    """Return b / (a + b), of the harmonic mean distances to own and other classes."""
    closeness = closeness_of(distances)
    has_twin = np.any((distances == 0) & (same | other), axis=1)
    closeness[has_twin] = distances[has_twin] == 0
    own = divide(np.sum(closeness * same, axis=1), same.sum(axis=1))
    return divide(own, own + np.sum(closeness * other, axis=1) / other.sum(axis=1))


def closeness_of(distances: Array) -> Array:
    """Return the reciprocals, with 0 for a zero distance."""
    return (distances > 0) / np.maximum(distances, 1e-290)


def share_above_half(values: Array) -> float:
    """Turn the values of rows into the score of a set."""
    return float(np.mean(values > 0.5 + TIE))


def batch_size(width: int) -> int:
    """Return how many rows of `width` distances one thread may hold."""
    allowed = int(get_config()["working_memory"] * 2**20) // _BYTES_PER_CELL
    return max(1, min(allowed // width, max(2 * BLOCK_CELLS // width, 64)))


def row_values(rows: Rows, reference: Array, value: RowValue) -> Array:
    """Compare each row with those in the mask `reference`, itself excepted.

    A row that takes no part gets NaN. If all the rows coincide, the others get 0.
    """
    references, positions = rows.take(reference), np.flatnonzero(reference)
    space, distances_from = distance_source(references)
    if not space.varying.any():
        return np.where(rows.codes < 0, np.nan, 0.0)

    def work(batch: slice) -> Array:
        same = rows.codes[batch, None] == references.codes
        itself = np.arange(batch.start, batch.stop)[:, None] == positions
        return value(distances_from(dense(rows.X[batch])), same & ~itself, ~same)

    return np.where(rows.codes < 0, np.nan, in_batches(rows, len(positions), work))


def distance_source(rows: Rows) -> tuple[Space, Callable[[Array], Array]]:
    """Return a map from points to their distances to all of `rows`."""
    cloud = replace(rows.pooled(), n_jobs=1)
    space = fit_space(cloud, standardize=False)

    def distances_from(points: Array) -> Array:
        by_row = cloud.per_row(lambda block: point_distances(block, space, points).T)
        return np.ascontiguousarray(by_row.T)

    return space, distances_from


def in_batches(rows: Rows, width: int, work: Callable[[slice], Array]) -> Array:
    """Join the results of `work` on batches of rows that meet `width` others."""
    size = batch_size(max(width, rows.X.shape[1]))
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
        return _from_gaps(rows, _rbf_gaps(rows, length))
    return _from_gaps(rows, _polynomial_gaps(rows.columns(deviations > 0), length))


def _from_gaps(rows: Rows, gaps: Callable[[slice], Array]) -> float:
    """A scatter is the sum of squared gaps between pairs, over twice their rows."""
    sizes = np.bincount(rows.codes)

    def work(batch: slice) -> Array:
        squares, codes = gaps(batch), rows.codes[batch]
        within = np.sum(squares * (codes[:, None] == rows.codes), axis=1) / sizes[codes]
        return np.column_stack([within, squares.mean(axis=1)])

    within, total = in_batches(rows, len(rows.codes), work).sum(axis=0)
    return (
        float(np.maximum(divide(total - within, total), 0))
        if np.isfinite(total)
        else np.nan
    )


def _rbf_gaps(rows: Rows, length: float) -> Callable[[slice], Array]:
    space, distances_from = distance_source(rows)

    def gaps(batch: slice) -> Array:
        distances = distances_from(dense(rows.X[batch])) * (space.unit / length)
        return -np.expm1(-(np.minimum(distances, 30) ** 2))

    return gaps


def _polynomial_gaps(rows: Rows, length: float) -> Callable[[slice], Array]:
    """Under the kernel (1 + x . x' / length^2)^3. NaN if rounding swamps the gaps."""
    with np.errstate(all="ignore"):
        X = rows.X.astype(float, copy=False) / length
        norms = (1 + squared_norms(X)) ** 3

    def gaps(batch: slice) -> Array:
        with np.errstate(all="ignore"):
            terms = norms[batch, None] + norms
            squares = terms - 2 * (1 + products(dense(X[batch]), X)) ** 3
            return squares if squares.max() > 1e-8 * terms.max() else squares * np.nan

    return gaps
