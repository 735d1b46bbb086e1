"""The mid-ranks of each column's values, under weights."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import Rows, batches, dense
from .._input.containers import is_dask
from .._input.table import Levels
from .._typing import Array, Matrix


def check_ranks(ranks: object) -> None:
    """Refuse anything but "auto" or a flag."""
    if not isinstance(ranks, bool | np.bool_) and ranks != "auto":
        raise TypeError(f'ranks must be "auto", True or False; got {ranks!r}.')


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
