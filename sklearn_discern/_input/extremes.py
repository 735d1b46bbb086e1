"""The one rule that finds extreme values, such as outliers and sentinels."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._engine.blocks import batches, dense
from .._typing import Array, Matrix

# In units of the spread below, this is 4.6 standard deviations of a normal column.
_REACH = 4

# Fences are placed by at most this many rows.
_FENCE_ROWS = 4096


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
