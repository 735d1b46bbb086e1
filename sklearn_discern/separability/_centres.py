"""Distances from rows to the class centres, over all the columns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._engine.blocks import BLOCK_CELLS, Block, Rows
from .._engine.cells import folded
from .._engine.distances import products, squared_distances
from .._engine.moments import divide, profile, standard_deviations
from .._typing import Array, Matrix


class Space(NamedTuple):
    """The class centres, and how to measure distances to them."""

    centres: Array  # (classes, columns); NaN where a class lacks a column
    anchored: Array  # (classes, columns): no row of the class has a zero there
    varying: Array  # (columns,)
    scale: Array | None  # (columns,): multiplies every difference
    unit: float  # a distance of 1 here, in the units that the user asked for
    has_nan: bool


def fit_space(rows: Rows, *, standardize: bool, sources: Array | None = None) -> Space:
    """Find the centres, and a scale at which squares stay within float64.

    To `standardize` gives variance 1 to each column, or to the adjacent columns that
    have one of the `sources`, such as the indicators of a category, together.
    """

    def describe(strip: Rows) -> tuple[Array, Array, Array]:
        classes = profile(strip)
        known = classes.weights > 0
        size = standard_deviations(strip, classes) if standardize else classes.spans
        anchored = known & ((classes.low > 0) | (classes.high < 0))
        return np.where(known, classes.means, np.nan), anchored, size

    strips = rows.map_strips(describe, 2 * BLOCK_CELLS // rows.n_classes)
    centres, anchored, size = (np.hstack(part) for part in zip(*strips, strict=True))
    scale, unit = None, 1.0
    if standardize and sources is not None:
        starts = np.unique(sources, return_index=True)[1]
        scale = divide(1.0 * (size > 0), np.hypot.reduceat(size, starts)[sources])
    elif standardize:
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
        return np.sqrt(squared_distances(offsets, centres))
    known = ~np.isnan(centres) & space.varying
    squares = squared_distances(offsets, np.where(known, centres, 0), known, missing)
    shared = known.sum(axis=1, keepdims=True) - products(known * 1.0, missing)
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
