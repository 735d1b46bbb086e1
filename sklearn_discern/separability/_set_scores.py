"""DID and adjusted DID over all the columns together, under each metric."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._engine.blocks import Block, Rows
from .._engine.moments import count_rows, divide
from .._engine.sampling import shuffled_ranks
from .._typing import Array
from ..discriminant import _canonical as canonical
from . import _formulas as did
from ._centres import Space, centre_distances, fit_space

METRICS = ("euclidean", "standardized", "discriminant")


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


def score_pairs(
    rows: Rows, metric: str, sample: Array | None, rng: np.random.RandomState
) -> tuple[PairScores, Array]:
    """Return the scores of each pair of classes, and the centres in X."""
    space = fit_space(rows, standardize=metric == "standardized")
    if metric != "discriminant":
        return pair_scores(rows, space, sample), space.centres
    halves = [
        pair_scores(half, fit_space(half, standardize=False), _covering(half, sample))
        for half, _ in _held_out_halves(rows, rng)
    ]
    means = (np.mean(tables, axis=0) for tables in zip(*halves, strict=True))
    return PairScores(*means), space.centres


def score_rows(
    rows: Rows, metric: str, labels: Array, rng: np.random.RandomState
) -> Array:
    """Return each row's mean ratio to the classes other than its own, in `labels`."""
    if metric != "discriminant":
        space = fit_space(rows, standardize=metric == "standardized")
        return row_scores(rows, space, labels)
    scores = np.empty(len(labels))
    for half, mask in _held_out_halves(rows, rng):
        scores[mask] = row_scores(half, fit_space(half, standardize=False), labels)[
            mask
        ]
    return scores


def _held_out_halves(
    rows: Rows, rng: np.random.RandomState
) -> Iterator[tuple[Rows, Array]]:
    """Yield each stratified half, in the discriminant space of the other."""
    odd = shuffled_ranks(rows.codes, rng) % 2 == 1
    for held_out in odd, ~odd:
        training = rows.only(~held_out)
        groups = canonical.class_moments(training)
        functions = canonical.solve(groups, canonical.best_shrinkage(training, groups))
        # Where the means coincide there is no function, and every row scores 0.
        axes = functions.raw if functions.raw.size else np.zeros((rows.X.shape[1], 1))
        yield canonical.project(rows.only(held_out), functions.centre, axes), held_out


def _covering(half: Rows, sample: Array | None) -> Array | None:
    """Add to a sample the classes that it misses in this half."""
    if sample is None:
        return None
    return sample | ~np.isin(half.codes, half.codes[sample])


def pair_scores(rows: Rows, space: Space, sample: Array | None) -> PairScores:
    """Score each pair in two passes, the second over the rows in `sample`."""
    measure: _Measure = partial(centre_distances, space=space)
    if sample is None and _KEPT_SHARE * rows.X.size >= len(rows.codes) * rows.n_classes:
        rows = rows.project(lambda b: centre_distances(b, space).T, rows.n_classes)
        measure = _kept_distances
    radii = _radii(rows, measure)
    shared = did.shared_radii(radii.mean)

    def kernel(block: Block) -> list[Array]:
        distances, label = measure(block), block.label
        own = distances[label] * radii.factors[label]
        ratios = np.empty((3, *distances.shape))
        did.ratios(distances, radii.largest[:, None], ratios[0])
        did.ratios(distances, shared[label, :, None], ratios[1])
        did.ratios(own, shared[label, :, None], ratios[2])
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
    tables = did.paper_pairs(means[0], radii.weights), did.adjusted_pairs(*means[1:])
    paper, adjusted = (did.drop_classes(table, radii.factors > 0) for table in tables)
    np.fill_diagonal(paper, 0)
    np.fill_diagonal(adjusted, 0)
    return PairScores(paper, adjusted, radii.largest * space.unit)


def row_scores(rows: Rows, space: Space, labels: Array) -> Array:
    """Return each row's mean ratio to the classes other than its own, in `labels`."""
    radii = _radii(rows, partial(centre_distances, space=space))

    def kernel(block: Block) -> Array:
        ratios = did.ratios(centre_distances(block, space), radii.largest[:, None])
        others = np.arange(len(ratios))[:, None] != labels[block.positions]
        counted = others & ~np.isnan(ratios) & (radii.factors > 0)[:, None]
        return divide(ratios.sum(axis=0, where=counted), counted.sum(axis=0), np.nan)

    return rows.per_row(kernel)


def _kept_distances(block: Block, targets: slice = slice(None)) -> Array:
    return np.ascontiguousarray(block.values.T[targets])


def _radii(rows: Rows, measure: _Measure) -> Radii:
    def kernel(block: Block) -> list[Array]:
        own = measure(block, targets=slice(block.label, block.label + 1))[0]
        weights, own = block.weights[~np.isnan(own)], own[~np.isnan(own)]
        lightest = weights.min(initial=np.inf)
        return [weights.sum(), lightest, weights @ own, own.max(initial=0)]

    merges = [np.add, np.minimum, np.add, np.maximum]
    weights, lightest, sums, largest = rows.by_class(kernel, merges)
    factors = did.leave_one_out(count_rows(weights, lightest, rows.unit))
    return Radii(weights, factors, largest, factors * divide(sums, weights))
