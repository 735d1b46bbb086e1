"""DID and adjusted DID over all the columns together, under each metric."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._engine.blocks import Block, Rows
from .._engine.moments import count_rows, divide
from .._input.encoding import as_indicators
from .._input.table import Levels
from .._typing import Array
from . import _formulas as did
from ._centres import Space, centre_distances, fit_space
from ._halves import Halves, held_out_halves

# The distances to the centres are kept, which saves a pass over X, if they are at
# most this share of its entries.
_KEPT_SHARE = 1 / 16

_Measure: TypeAlias = Callable[..., Array]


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
    return np.ascontiguousarray(block.values.T[targets])


def _radii(rows: Rows, measure: _Measure, n_cases: Array | None = None) -> Radii:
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
