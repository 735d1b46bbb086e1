"""DID and adjusted DID over all the columns together, from distances to centres."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import BLOCK_CELLS, Block, Rows
from .._engine.cells import folded
from .._engine.distances import squared_distances
from .._engine.moments import count_rows, profile, standard_deviations
from .._input.encoding import as_indicators
from .._input.table import Levels
from .._typing import Array, Matrix
from . import _formulas as did
from ._halves import Halves, held_out_halves

# The distances to the centres are kept, which saves a pass over X, if they are at
# most this share of its entries.
_KEPT_SHARE = 1 / 16

_Measure: TypeAlias = Callable[..., Array]


class Space(NamedTuple):
    """The class centres, and how to measure distances to them."""

    centres: Array  # (classes, columns); NaN where a class lacks a column
    anchored: Array  # (classes, columns): no row of the class has a zero there
    varying: Array  # (columns,)
    scale: Array | None  # (columns,): multiplies every difference
    unit: float  # a distance of 1 here, in the units that the user asked for
    has_nan: bool


class Radii(NamedTuple):
    """How far the rows of each class lie from its centre."""

    weights: Array
    factors: Array  # of leave-one-out; 0 for a class that has no radius
    largest: Array
    mean: Array  # with each row left out of its centre


class PairScores(NamedTuple):
    """Both indices for each pair of classes, and the paper's radii."""

    paper: Array
    adjusted: Array
    radii: Array


def score_in_columns(
    rows: Rows, levels: Levels, sample: Array | None, *, standardize: bool
) -> PairScores:
    """Score each pair of classes on the numbers and the categories' indicators."""
    sources = None
    if levels:
        sources = as_indicators(np.zeros((1, rows.X.shape[1])), levels)[1]
        rows = rows.recoded(lambda X: as_indicators(X, levels)[0])
    space = fit_space(rows, standardize=standardize, sources=sources)
    return _pair_scores(rows, space, sample)


def score_in_halves(halves: Halves, levels: Levels) -> PairScores:
    """Score each pair of classes in each held-out half, and average the two."""
    held_out = held_out_halves(halves, levels)
    scores = [
        _pair_scores(half, fit_space(half, standardize=False), None, sizes)
        for half, sizes in zip(held_out, halves.sizes, strict=True)
    ]
    return PairScores(*(np.mean(x, axis=0) for x in zip(*scores, strict=True)))


def _pair_scores(
    rows: Rows, space: Space, sample: Array | None, n_cases: Array | None = None
) -> PairScores:
    """Score each pair in two passes, the second over the rows in `sample`.

    With the `n_cases` of each class, a whole case is left out of its own centre.
    """
    measure: _Measure = partial(centre_distances, space=space)
    if sample is None and _KEPT_SHARE * rows.X.size >= len(rows.codes) * rows.n_classes:
        rows = rows.project(lambda b: centre_distances(b, space).T, rows.n_classes)
        measure = _kept_distances
    radii = _radii(rows, measure, n_cases)

    def kernel(block: Block) -> list[Array]:
        ratios = _ratios(measure(block), block.label, radii)
        if not space.has_nan:
            return [
                ratios @ block.weights,
                np.full(ratios.shape[:2], block.weights.sum()),
            ]
        return [
            np.nan_to_num(ratios) @ block.weights,
            ~np.isnan(ratios) @ block.weights,
        ]

    summed = rows if sample is None else rows.only(sample)
    sums, weights = summed.by_class(kernel, [np.add] * 2)
    means = divide(sums, weights, np.nan).swapaxes(0, 1)
    return _from_means(means, radii, space.unit)


def level_scores(counts: Array, summed: Array, sizes: Array) -> PairScores:
    """Score a category's indicators together, from its counts by class and level.

    The last level is the unseen one, which has no indicator. `summed` counts only the
    sampled rows, and `sizes` are the classes' numbers of rows.
    """
    weights = counts.sum(axis=1)
    shares = counts / weights[:, None]
    centres = shares * (np.arange(counts.shape[1]) < counts.shape[1] - 1)
    squares = np.sum(centres**2, axis=1, keepdims=True) - centres**2
    squares[:, :-1] += (1 - centres[:, :-1]) ** 2
    distances, factors = np.sqrt(squares), did.leave_one_out(sizes)
    largest = distances.max(axis=1, where=counts > 0, initial=0)
    radii = Radii(weights, factors, largest, factors * np.sum(shares * distances, 1))
    means = np.empty((3, len(counts), len(counts)))
    for label, row in enumerate(summed):
        seen = np.flatnonzero(row)
        means[:, label] = _ratios(distances[:, seen], label, radii) @ row[seen]
    return _from_means(means / summed.sum(axis=1)[:, None], radii, 1.0)


def _ratios(distances: Array, label: int, radii: Radii) -> Array:
    """Return the paper's ratios, and the adjusted ones to the other and own centre."""
    shared = (radii.mean[label] + radii.mean)[:, None]
    ratios = np.empty((3, *distances.shape))
    did.ratios(distances, radii.largest[:, None], ratios[0])
    did.ratios(distances, shared, ratios[1])
    did.ratios(distances[label] * radii.factors[label], shared, ratios[2])
    return ratios


def _from_means(means: Array, radii: Radii, unit: float) -> PairScores:
    """Turn the three tables of mean `_ratios`, each (classes, classes), into scores."""
    tables = did.paper_pairs(means[0], radii.weights), did.adjusted_pairs(*means[1:])
    paper, adjusted = (did.drop_classes(table, radii.factors > 0) for table in tables)
    np.fill_diagonal(paper, 0)
    np.fill_diagonal(adjusted, 0)
    return PairScores(paper, adjusted, radii.largest * unit)


def row_scores(rows: Rows, labels: Array, *, standardize: bool = False) -> Array:
    """Return each row's mean ratio to the classes other than its own, in `labels`."""
    space = fit_space(rows, standardize=standardize)
    radii = _radii(rows, partial(centre_distances, space=space))

    def kernel(block: Block) -> Array:
        ratios = did.ratios(centre_distances(block, space), radii.largest[:, None])
        others = np.arange(len(ratios))[:, None] != labels[block.positions]
        counted = others & ~np.isnan(ratios) & (radii.factors > 0)[:, None]
        return divide(ratios.sum(axis=0, where=counted), counted.sum(axis=0), np.nan)

    return rows.per_row(kernel)


def _kept_distances(block: Block, targets: slice = slice(None)) -> Array:
    """Stand in for `centre_distances`, on rows that were replaced by its results."""
    return np.ascontiguousarray(block.values.T[targets])


def _radii(rows: Rows, measure: _Measure, n_cases: Array | None = None) -> Radii:
    """Find each class's largest and mean distance to its own centre, in one pass."""

    def kernel(block: Block) -> list[Array]:
        own = measure(block, targets=slice(block.label, block.label + 1))[0]
        weights, own = block.weights[~np.isnan(own)], own[~np.isnan(own)]
        lightest = weights.min(initial=np.inf)
        return [weights.sum(), lightest, weights @ own, own.max(initial=0)]

    merges = [np.add, np.minimum, np.add, np.maximum]
    weights, lightest, sums, largest = rows.by_class(kernel, merges)
    sizes = count_rows(weights, lightest, rows.unit) if n_cases is None else n_cases
    factors = did.leave_one_out(sizes)
    return Radii(weights, factors, largest, factors * divide(sums, weights))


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
    shared = known.sum(axis=1, keepdims=True) - (known * 1.0) @ missing.T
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
