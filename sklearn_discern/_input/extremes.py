"""The one rule that finds extreme values, such as outliers and sentinels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._engine.blocks import BLOCK_CELLS, Rows, batches, dense
from .._engine.moments import profile, standard_deviations
from .._typing import Array, Matrix
from .containers import is_dask

# In units of the spread below, this is 4.6 standard deviations of a normal column.
_REACH = 4

# Fences are placed by at most this many rows.
_FENCE_ROWS = 4096

# Every column is screened on at least the first number of rows, and those that pass
# are examined on the second.
_SCREENED_ROWS, _EXAMINED_ROWS = 64, 4000


def find_fences(X: Matrix) -> tuple[Array, Array]:
    """Return the bounds, each of shape (n_columns,), beyond which a value is extreme.

    The centre is the median of a column's distinct values, and the spread is the
    distance from it that holds three quarters of them. So a sentinel counts once,
    however many rows hold it, and neither weights nor copies move the fences. A column
    of one or two values has no extremes. X is dense or sparse, with NaN for a gap.
    """
    n_rows, width = X.shape
    if n_rows > _FENCE_ROWS:
        rows = np.random.default_rng(0).choice(n_rows, _FENCE_ROWS, replace=False)
        X = X[np.sort(rows)]
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    for columns, values in _column_values(X):
        values.sort()
        values[:, 1:][values[:, 1:] == values[:, :-1]] = np.nan
        values.sort()
        lines = np.arange(len(values))
        last = np.count_nonzero(~np.isnan(values), axis=1) - 1
        centre = (values[lines, last // 2] + values[lines, (last + 1) // 2]) / 2
        distances = np.sort(np.abs(values - centre[:, None]))
        reach = _REACH * distances[lines, 3 * last // 4]
        low[columns] = np.where(last > 1, centre - reach, -np.inf)
        high[columns] = np.where(last > 1, centre + reach, np.inf)
    return low, high


def clip_columns(
    X: Matrix, low: Array, high: Array, *, in_place: bool = False
) -> tuple[Matrix, Array]:
    """Clip each column. Return that, shifted so that X stays sparse, and the shift.

    `in_place` allows a dense X to be overwritten.
    """
    if not sparse.issparse(X):
        return np.clip(X, low, high, out=X if in_place else None), np.zeros(X.shape[1])
    shifts = np.clip(0, low, high)
    data = np.clip(X.data, low[X.indices], high[X.indices]) - shifts[X.indices]
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape), shifts


def find_dominated(rows: Rows) -> tuple[Array, Array]:
    """Find the columns whose standard deviation clipping would more than halve.

    Return them, and fences of shape (2, n_columns), which are infinite for the others.

    The labels play no part, so a permutation test may treat the result as given. Each
    column's least and greatest value join every sample of rows, so that a lone outlier
    is found among any number of rows.
    """
    ends = np.array(profile(rows if rows.profiled else rows.pooled()).ends)
    columns = _screen_columns(rows, ends)
    fences = np.full(ends.shape, [[-np.inf], [np.inf]])
    if not len(columns):
        return columns, fences
    rows = rows.columns(columns)
    sample = rows.take(_random_rows(rows.codes, _EXAMINED_ROWS))
    values = dense(sample.X)
    low, high = _fences(values, ends[:, columns])
    clipped = replace(sample.pooled(), X=np.clip(values, low, high))
    deviations = standard_deviations(rows, profile(rows))
    is_dominated = deviations > 2 * standard_deviations(clipped, profile(clipped))
    fences[:, columns[is_dominated]] = low[is_dominated], high[is_dominated]
    return columns[is_dominated], fences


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
    low, high = fences = np.empty((2, len(columns)))
    for cut in batches(len(columns), few.shape[0]):
        fences[:, cut] = _fences(dense(few[:, columns[cut]]), ends[:, columns[cut]])
    margin = (high - low) / 4
    return columns[(least < low - margin) | (greatest > high + margin)]


def _random_rows(codes: Array, size: int) -> Array:
    """Mask at most `size` of the rows that take part, whatever their classes."""
    rows, mask = np.flatnonzero(codes >= 0), np.zeros(len(codes), dtype=bool)
    mask[np.random.default_rng(0).choice(rows, min(size, len(rows)), False)] = True
    return mask


def _column_values(X: Matrix) -> Iterator[tuple[Array | slice, Array]]:
    """Yield some columns, and a copy of their values of shape (columns, values).

    Sparse columns of like fill come together: their stored values, one zero if they
    have any, and NaN as padding.
    """
    if not sparse.issparse(X):
        for batch in batches(X.shape[1], X.shape[0]):
            yield batch, dense(X[:, batch]).T.copy()
        return
    X = sparse.csc_array(X)
    counts = np.diff(X.indptr)
    size_classes = np.frexp(counts)[1]
    for size_class in np.unique(size_classes):
        columns = np.flatnonzero(size_classes == size_class)
        values = np.full((len(columns), 2**size_class), np.nan)
        values[np.arange(values.shape[1]) < counts[columns, None]] = X[:, columns].data
        values[counts[columns] < X.shape[0], -1] = 0
        yield columns, values
