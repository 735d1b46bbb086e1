"""Distances from rows to the class centres, over all the columns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array, Matrix
from .blocks import BLOCK_CELLS, Block, Rows, dense
from .cells import folded
from .moments import divide, profile, standard_deviations

# A squared distance this much smaller than the terms that it is the sum of has
# lost digits, and is computed again from the differences.
_CANCELLATION = 1e-5

# Up to this many, a product for each beats the repacking of a matrix product.
_FEW_CENTRES = 4

# The most numbers in one table of shape (classes, columns of a strip).
_TABLE_CELLS = 2**20


class Space(NamedTuple):
    """The class centres, and how to measure distances to them."""

    centres: Array  # (classes, columns); NaN where a class lacks a column
    anchored: Array  # (classes, columns): no row of the class has a zero there
    varying: Array  # (columns,)
    scale: Array | None  # (columns,): multiplies every difference
    unit: float  # a distance of 1 here, in the units that the user asked for
    has_nan: bool


def fit_space(rows: Rows, *, standardize: bool) -> Space:
    """Find the centres, and a scale at which squares stay within float64."""

    def describe(strip: Rows) -> tuple[Array, Array, Array]:
        classes = profile(strip)
        known = classes.weights > 0
        size = standard_deviations(strip, classes) if standardize else classes.spans
        anchored = known & ((classes.low > 0) | (classes.high < 0))
        return np.where(known, classes.means, np.nan), anchored, size

    strips = rows.map_strips(describe, _TABLE_CELLS // rows.n_classes)
    centres, anchored, size = (np.hstack(part) for part in zip(*strips, strict=True))
    scale, unit = None, 1.0
    if standardize:
        scale = divide(1.0, size)
    elif size.any() and not 1e-100 < size.max() < 1e100:
        unit = float(size.max())
        scale = (size > 0) / unit
    return Space(centres, anchored, size > 0, scale, unit, rows.has_nan)


def centre_distances(block: Block, space: Space, targets: slice = slice(None)) -> Array:
    """Return distances of shape (target classes, rows), overwriting the block."""
    return point_distances(block, space, space.centres[targets])


def point_distances(block: Block, space: Space, points: Array) -> Array:
    """Return distances of shape (points, rows), overwriting the block.

    With NaN, a distance uses the varying columns that the row and the point both
    have, scaled up to all the varying columns. It is NaN if there is none.
    """
    origin, scale = _origin(block, space), space.scale
    if block.label < 0:  # these rows alone can differ in a constant column
        scale = space.varying * (1.0 if scale is None else scale)
    offsets, missing = _offsets(block, origin, scale, space.has_nan)
    centres = points - origin
    if scale is not None:
        centres *= scale
    if missing is None:
        return np.sqrt(_squared_distances(offsets, centres))
    known = ~np.isnan(centres) & space.varying
    squares = _squared_distances(offsets, np.where(known, centres, 0), known, missing)
    shared = known.sum(axis=1, keepdims=True) - _products(known * 1.0, missing)
    return np.sqrt(divide(squares * space.varying.sum(), shared, np.nan))


def _origin(block: Block, space: Space) -> Array:
    """Choose a point near the block, and one that keeps a sparse block sparse.

    A column in which the class has a zero needs no shift, as the class's spread
    there is of the order of its mean.
    """
    if not sparse.issparse(block.values):
        centre = space.centres[block.label]
        return np.nan_to_num(centre) if space.has_nan else centre
    if block.label < 0:
        return np.zeros(block.values.shape[1])
    return np.where(space.anchored[block.label], space.centres[block.label], 0)


def _offsets(
    block: Block, origin: Array, scale: Array | None, has_nan: bool
) -> tuple[Matrix, Matrix]:
    """Shift and scale in place. Return the result, with 0 for NaN, and a NaN mask."""
    values, is_sparse = block.values, sparse.issparse(block.values)
    if is_sparse:
        cells, spread = values.data, lambda by_column: by_column[values.indices]
    else:
        view = folded(block)
        cells, spread = view.values, view.spread
    cells -= spread(origin)
    if scale is not None:
        cells *= spread(scale)
    if not has_nan:
        return values, None
    missing = np.isnan(cells)
    cells[missing] = 0
    if is_sparse:
        mask = (missing * 1.0, values.indices, values.indptr)
        return values, sparse.csr_array(mask, shape=values.shape)
    return values, missing.reshape(values.shape) * 1.0


def _products(centres: Array, rows: Matrix) -> Array:
    if sparse.issparse(rows):
        return (rows @ centres.T).T
    if len(centres) > _FEW_CENTRES:
        return centres @ rows.T
    return np.array(
        [np.dot(rows, c) if c.any() else np.zeros(len(rows)) for c in centres]
    )


def _squared_norms(rows: Matrix) -> Array:
    if sparse.issparse(rows):
        return rows.power(2).sum(axis=1)
    if rows.shape[1] < 64:
        return np.einsum("ij,ij->i", rows, rows)
    return (rows[:, None, :] @ rows[:, :, None]).ravel()  # BLAS, a row at a time


def _squared_distances(
    rows: Matrix, centres: Array, known: Array | None = None, missing: Matrix = None
) -> Array:
    """Expand |x - c|^2 into matrix products, over the columns that both have."""
    terms = _squared_norms(rows) + _squared_norms(centres)[:, None]
    if known is None:
        squares = terms - 2 * _products(centres, rows)
    else:
        squares = _products(known * 1.0, rows * rows) - 2 * _products(centres, rows)
        squares += _squared_norms(centres)[:, None] - _products(centres**2, missing)
    suspect = squares < _CANCELLATION * terms
    if not suspect.any():
        return squares
    targets, positions = np.nonzero(suspect)
    for batch in gen_batches(len(targets), max(1, BLOCK_CELLS // rows.shape[1])):
        k, i = targets[batch], positions[batch]
        differences = dense(rows[i]) - centres[k]
        if known is not None:
            differences *= known[k] * (1 - dense(missing[i]))
        squares[k, i] = _squared_norms(differences)
    return squares
