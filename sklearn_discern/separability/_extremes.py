"""Columns that a few extreme values dominate, and the ranks that undo them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from .._engine.blocks import Rows, dense
from .._engine.moments import Profile, divide, profile
from .._input.containers import is_dask
from .._input.messages import listed, warn
from .._typing import Array, Matrix
from ._column_scores import column_adjusted_did

# A value is extreme beyond this many median deviations of the column's distinct
# values. Among those a sentinel counts once, however many rows hold it.
_FAR = 20
_BULK_ROWS = 128

# A quick look reads about this many dense, or stored sparse, values.
_QUICK_CELLS, _QUICK_STORED = 2**22, 2**16
# The suspects that are then read in full: at least so many, or up to so many values.
_FEW_SUSPECTS, _SUSPECT_CELLS = 10, 2**20
_THOROUGH = 8  # times as many


def mid_ranks(values: Array, weights: Array) -> Array:
    """Return the weight below each value, plus half the weight that equals it."""
    level = np.unique(values, return_inverse=True)[1]
    ties = np.bincount(level, weights)
    return (np.cumsum(ties) - ties / 2)[level]


def ranked(rows: Rows, ranks: bool = True) -> Rows:
    """Replace each value by its rank in its column, as a share, if `ranks` is set."""
    check_scalar(ranks, "ranks", (bool, np.bool_))
    if not ranks:
        return rows
    if is_dask(rows.X):
        raise TypeError(
            "ranks=True sorts each column, which needs X in memory, but X is a Dask "
            "collection. Pass X.compute(), or replace its extreme values by NaN."
        )
    weights = rows.row_weights * (rows.codes >= 0)
    rank = _sparse_ranks if sparse.issparse(rows.X) else _dense_ranks
    return replace(rows, X=rank(rows.X, weights))


def _dense_ranks(X: Array, weights: Array) -> Array:
    ranks = np.full(X.shape, np.nan)
    for j, column in enumerate(X.T):
        known = ~np.isnan(column)
        if total := weights[known].sum():
            ranks[known, j] = mid_ranks(column[known], weights[known]) / total
    return ranks


def _sparse_ranks(X: Matrix, weights: Array) -> Matrix:
    """Rank all the columns in one sort, each shifted so that its zeros stay zero."""
    width, known = X.shape[1], ~np.isnan(X.data)
    stored = np.repeat(weights, np.diff(X.indptr))
    zeros = np.maximum(weights.sum() - np.bincount(X.indices, stored, width), 0)
    columns = np.append(np.arange(width), X.indices[known])
    masses = np.append(zeros, stored[known])
    level = np.unique(np.append(np.zeros(width), X.data[known]), return_inverse=True)[1]
    ranks = mid_ranks(columns * len(level) + level, masses)
    shares = divide(ranks - ranks[columns], np.bincount(columns, masses)[columns])
    data = np.full(len(known), np.nan)
    data[known] = shares[width:]
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)


def chance_margin(classes: Profile) -> Array:
    """Return for each column an adjusted DID that matters and noise stays below."""
    sizes = classes.sizes
    scored = sizes > 1
    return 0.05 + 8 * divide(divide(scored, sizes).sum(axis=0), scored.sum(axis=0))


def check_extreme_values(
    rows: Rows, names: Sequence[Any] | Array | None, *, thorough: bool = False
) -> Array:
    """Return the columns that extreme values dominate, warning of any that they hide.

    Unless `thorough`, the cost is bounded, and a lone value in a large X can be missed.
    """
    if is_dask(rows.X) or not rows.X.shape[1]:
        return np.array([], dtype=np.intp)
    dominated = np.array(
        [j for j in _suspects(rows, thorough) if _is_dominated(rows, j)], dtype=np.intp
    )
    if len(dominated) and len(hidden := dominated[_is_hidden(rows.columns(dominated))]):
        warn(
            "A few extreme values hide how well column "
            f"{listed(j if names is None else names[j] for j in hidden)} tells the "
            "classes apart. If they are a code for missing values, such as -999, "
            "replace them by NaN. Else pass ranks=True to adjusted_did_classif, "
            "adjusted_did_test or DIDScorer."
        )
    return dominated


def _is_hidden(rows: Rows) -> Array:
    """Tell the columns whose ranks score clearly, and over twice what they do."""
    plain = np.maximum(column_adjusted_did(rows, None), 0)
    gain = column_adjusted_did(ranked(rows), None) - plain
    return gain > np.maximum(plain, chance_margin(profile(rows)))


def _is_dominated(rows: Rows, j: int) -> bool:
    """Tell whether extreme values make up most of the distance from the median."""
    values = dense(rows.X[:, [j]])[:, 0]
    counted = (rows.codes >= 0) & ~np.isnan(values)
    if not counted.any():
        return False
    values, weights = values[counted], rows.row_weights[counted]
    centre, spread = _bulk(values[:, None])
    distances = weights * np.abs(values - np.median(values))
    return (
        2 * distances[np.abs(values - centre) > _FAR * spread].sum() > distances.sum()
    )


def _suspects(rows: Rows, thorough: bool) -> Array:
    """Pick the columns whose ends lie farthest from their ordinary values."""
    X, is_sparse = rows.X, sparse.issparse(rows.X)
    if not thorough and X.size > (most := _QUICK_STORED if is_sparse else _QUICK_CELLS):
        step = X.size // most + 1
        X = X[np.arange(0, X.shape[0], step)] if is_sparse else X[::step]
    with np.errstate(over="ignore"):
        reach = _sparse_reach(X) if is_sparse else _dense_reach(X)
    count = max(_FEW_SUSPECTS, _SUSPECT_CELLS // max(rows.X.shape[0], 10_000))
    far = np.flatnonzero(reach > _FAR / 2)
    order = np.argsort(-reach[far], kind="stable")
    picked = np.sort(far[order[: count * (_THOROUGH if thorough else 1)]])
    return picked[_reach_far(rows.X[:, picked])] if is_sparse and len(far) else picked


def _reach_far(X: Matrix) -> Array:
    """Screen a few sparse columns by their stored values, and one zero."""
    X = X.tocsc()
    columns = (np.append(0.0, x)[:, None] for x in np.split(X.data, X.indptr[1:-1]))
    with np.errstate(over="ignore"):
        return np.array([_dense_reach(x)[0] > _FAR / 2 for x in columns])


def _dense_reach(X: Array) -> Array:
    centre, spread = _bulk(dense(X[:: 1 + (len(X) - 1) // _BULK_ROWS]))
    reach = np.fmax(np.fmax.reduce(X) - centre, centre - np.fmin.reduce(X))
    return divide(reach, spread)


def _sparse_reach(X: Matrix) -> Array:
    """Measure a column's largest size in geometric means of its stored sizes."""
    sizes = np.abs(X.data.astype(float))
    columns, logs = X.indices[sizes > 0], np.log(sizes[sizes > 0])
    width = X.shape[1]
    largest = np.full(width, -np.inf)
    np.maximum.at(largest, columns, logs)
    counts = np.bincount(columns, minlength=width)
    return np.exp(largest - divide(np.bincount(columns, logs, width), counts))


def _bulk(X: Array) -> tuple[Array, Array]:
    """Return the median of each column's distinct values, and of their deviations."""
    distinct = np.sort(X, axis=0)
    distinct[1:][distinct[1:] == distinct[:-1]] = np.nan
    centre = _median(distinct)
    return centre, _median(np.abs(distinct - centre))


def _median(X: Array) -> Array:
    """Do what `nanmedian` does down the columns, faster and with no warning."""
    X, counts = np.sort(X, axis=0), np.count_nonzero(~np.isnan(X), axis=0)
    columns = np.arange(X.shape[1])
    return (X[(counts - 1) // 2, columns] + X[counts // 2, columns]) / 2
