"""The spherical, harmonic and distribution-free scores of a column, from its sort."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._engine.blocks import BLOCK_CELLS, Rows, dense
from .._engine.moments import divide
from .._typing import Array
from ._formulas import TIE, mean_over_pairs
from ._row_pairs import batch_size, closeness_of, share_above_half

# From ascending values, their classes and the size of each class, to a score.
ColumnScore: TypeAlias = Callable[[Array, Array, Array], float]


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
            np.searchsorted(pool, own + radii, "right")
            - np.searchsorted(pool, own - radii, "left")
            - 1
            for pool in (own, values)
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
    for batch in gen_batches(len(lone), batch_size(len(levels))) if len(lone) else ():
        rows = lone[batch]
        by_class = closeness_of(np.abs(levels[:, None] - values[rows])).T @ counts
        own[rows] = by_class[np.arange(len(rows)), codes[rows]]
        everyone[rows] = by_class.sum(axis=1)
    near_own = own / (sizes[codes] - 1)
    near_other = (everyone - own) / (len(codes) - sizes[codes])
    return share_above_half(divide(near_own, near_own + near_other))


def distribution_free_ratio(values: Array, codes: Array, sizes: Array) -> float:
    """Return the mean over pairs of (B - W) / B, of mean absolute differences."""
    gaps = np.diff(values)
    # above[b, a] sums x - x' over x of class a, and the x' of class b below it.
    above = np.array(
        [
            np.bincount(
                codes[1:], np.cumsum(gaps * np.cumsum(codes[:-1] == b)), len(sizes)
            )
            for b in range(len(sizes))
        ]
    )
    between = (above + above.T) / np.outer(sizes, sizes)
    within = np.diag(between) * sizes / (sizes - 1)
    ratios = divide(between - (within[:, None] + within) / 2, between)
    return float(mean_over_pairs(ratios))
