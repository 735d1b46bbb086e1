"""Columns that extreme values dominate, and the ranks that undo them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import BLOCK_CELLS, Rows, batches, dense
from .._engine.moments import profile, standard_deviations
from .._input.containers import is_dask
from .._input.extremes import find_fences
from .._input.table import Levels
from .._typing import Array, Matrix

# Every column is screened on at least the first number of rows, and those that pass
# are examined on the second.
_SCREENED_ROWS, _EXAMINED_ROWS = 64, 4000


def check_ranks(ranks: object) -> None:
    """Refuse anything but "auto" or a flag."""
    if not isinstance(ranks, bool | np.bool_) and ranks != "auto":
        raise TypeError(f'ranks must be "auto", True or False; got {ranks!r}.')


def find_dominated(rows: Rows) -> Array:
    """Return the columns whose standard deviation clipping would more than halve.

    The labels play no part, so a permutation test may treat the result as given. Each
    column's least and greatest value join every sample of rows, so that a lone outlier
    is found among any number of rows.
    """
    ends = np.array(profile(rows if rows.profiled else rows.pooled()).ends)
    columns = _screen_columns(rows, ends)
    if not len(columns):
        return columns
    rows = rows.columns(columns)
    sample = rows.take(_random_rows(rows.codes, _EXAMINED_ROWS))
    values = dense(sample.X)
    low, high = _fences(values, ends[:, columns])
    clipped = replace(sample.pooled(), X=np.clip(values, low, high))
    deviations = standard_deviations(rows, profile(rows))
    return columns[deviations > 2 * standard_deviations(clipped, profile(clipped))]


def _fences(values: Array, ends: Array) -> tuple[Array, Array]:
    """Place the fences of some rows and the `ends`. A majority of zeros is ordinary."""
    low, high = find_fences(np.vstack([values, ends]))
    is_sparse = 2 * np.sum(values == 0, axis=0) > len(values)
    np.minimum(low, 0, out=low, where=is_sparse)
    np.maximum(high, 0, out=high, where=is_sparse)
    return low, high


def _screen_columns(rows: Rows, ends: Array) -> Array:
    """Return the columns whose `ends`, of shape (2, n_columns), lie far out.

    To dominate a column, its extremes must lie well beyond its fences. So rough fences
    serve here, and of a Dask collection only the first chunk is read. A column that is
    nearly always zero, as most words are, shows no spread to place them by.
    """
    X = rows.X.blocks[0].compute() if is_dask(rows.X) else rows.X
    size = max(_SCREENED_ROWS, BLOCK_CELLS // (16 * X.shape[1]))
    few = X[np.flatnonzero(_random_rows(rows.codes[: X.shape[0]], size))]
    columns = np.flatnonzero((few != 0).sum(axis=0) >= min(3, few.shape[0]))
    least, greatest = ends[:, columns]
    low, high = _fences(dense(few[:, columns]), ends[:, columns])
    margin = (high - low) / 4
    return columns[(least < low - margin) | (greatest > high + margin)]


def _random_rows(codes: Array, size: int) -> Array:
    """Mask at most `size` of the rows that take part, whatever their classes."""
    rows, mask = np.flatnonzero(codes >= 0), np.zeros(len(codes), dtype=bool)
    mask[np.random.default_rng(0).choice(rows, min(size, len(rows)), False)] = True
    return mask


def as_ranks(rows: Rows, levels: Levels) -> Rows:
    """Replace each number by its mid-rank in its column, as a share of the weight.

    Gaps, and the categories that have `levels`, stay as they are.
    """
    if is_dask(rows.X):
        raise TypeError(
            "ranks=True sorts each column, which needs X in memory, but X is a Dask "
            'collection. Pass X.compute(), or ranks="auto".'
        )
    weights = rows.row_weights * (rows.codes >= 0)
    if rows.is_sparse:
        return replace(rows, X=_sparse_ranks(rows.X, weights))
    ranks = np.empty(rows.X.shape)
    for cut in batches(ranks.shape[1], len(ranks)):
        ranks[:, cut] = rank_shares(dense(rows.X[:, cut]).T, weights).T
    ranks[:, list(levels)] = rows.X[:, list(levels)]
    return replace(rows, X=ranks)


def rank_shares(lines: Array, weights: Array) -> Array:
    """Return the share of the weight below each value, plus half of that equal to it.

    Each of the `lines`, of shape (n_lines, n_values), is ranked alone. NaN stays NaN.
    """
    order = np.argsort(lines, axis=1)
    values = np.take_along_axis(lines, order, axis=1)
    masses = np.where(np.isnan(values), 0, weights[order])
    totals = np.cumsum(masses, axis=1)
    is_first = np.ones(values.shape, dtype=bool)
    is_first[:, 1:] = values[:, 1:] != values[:, :-1]
    firsts = np.flatnonzero(is_first)  # where each run of equal values starts
    ties = np.add.reduceat(masses.ravel(), firsts)
    middles = (totals - masses).take(firsts) + ties / 2
    in_order = middles[np.cumsum(is_first) - 1].reshape(values.shape)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, divide(in_order, totals[:, -1:]), axis=1)
    return np.where(np.isnan(lines), np.nan, ranks)


def _sparse_ranks(X: Matrix, weights: Array) -> Matrix:
    """Rank all the columns in one sort, each shifted so that its zeros stay zero."""
    width, known = X.shape[1], ~np.isnan(X.data)
    stored = np.repeat(weights, np.diff(X.indptr))
    zeros = np.maximum(weights.sum() - np.bincount(X.indices, stored, width), 0)
    columns = np.append(np.arange(width), X.indices[known])
    masses = np.append(zeros, stored[known])
    level = np.unique(np.append(np.zeros(width), X.data[known]), return_inverse=True)[1]
    kinds = np.unique(columns * len(level) + level, return_inverse=True)[1]
    ties = np.bincount(kinds, masses)
    ranks = (np.cumsum(ties) - ties / 2)[kinds]
    shares = divide(ranks - ranks[columns], np.bincount(columns, masses)[columns])
    data = np.full(len(known), np.nan)
    data[known] = shares[width:]
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
