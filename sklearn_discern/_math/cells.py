"""One view of dense, incomplete and sparse blocks, for sums down the columns."""

import numpy as np
from scipy import sparse

from .._typing import Array
from .blocks import Block

# NumPy is fast along the axis that is contiguous, if that axis is long.
_NARROW = 100


class Cells:
    """The values of a dense block without NaN."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values, self.weights = values, weights
        self.width = values.shape[-1]

    def spread(self, by_column: Array) -> Array:
        """Line up an array of shape (..., columns) with `values`."""
        return by_column[..., None, :]

    def total(self, by_cell: Array) -> Array:
        """Return the weighted sum of each column."""
        return self.weights @ by_cell

    def present(self) -> Array:
        """Return the total weight of the rows that have each column."""
        return np.full(self.width, self.weights.sum())

    def lightest(self) -> Array:
        """Return the smallest weight among the rows that have each column."""
        return np.full(self.width, self.weights.min())

    def extremes(self) -> tuple[Array, Array]:
        """Return the least and greatest value of each column: inf, -inf if none."""
        return self.values.min(axis=0), self.values.max(axis=0)

    def distances(self, centres: Array) -> Array:
        """Return each cell's distance to its column's centre, or centres."""
        offsets = self.values - self.spread(centres)
        return np.abs(offsets, out=offsets)


class _IncompleteCells(Cells):
    """A missing cell has zero weight."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.known = ~np.isnan(values)
        super().__init__(np.where(self.known, values, 0), self.known * weights[:, None])

    def total(self, by_cell: Array) -> Array:
        return np.einsum("rc,...rc->...c", self.weights, by_cell)

    def present(self) -> Array:
        return self.weights.sum(axis=0)

    def lightest(self) -> Array:
        return np.where(self.known, self.weights, np.inf).min(axis=0)

    def extremes(self) -> tuple[Array, Array]:
        low = np.where(self.known, self.values, np.inf).min(axis=0)
        return low, np.where(self.known, self.values, -np.inf).max(axis=0)


class _SparseCells(Cells):
    """The stored entries, and one cell for all the implicit zeros of a column."""

    def __init__(self, block: sparse.csr_array, weights: Array) -> None:
        n_rows, width = block.shape
        stored = np.repeat(weights, np.diff(block.indptr))
        known = ~np.isnan(block.data)
        gaps = np.flatnonzero(np.bincount(block.indices, minlength=width) < n_rows)
        rest = weights.sum() - np.bincount(block.indices, stored, width)[gaps]
        super().__init__(
            np.concatenate([block.data[known], np.zeros(len(gaps))]),
            np.concatenate([stored[known], np.maximum(rest, 0)]),
        )
        self.columns = np.concatenate([block.indices[known], gaps])
        self.width, self._block, self._row_weights = width, block, weights

    def spread(self, by_column: Array) -> Array:
        return by_column.take(self.columns, axis=-1)

    def total(self, by_cell: Array) -> Array:
        if by_cell.ndim > 1:
            return np.array([self.total(row) for row in by_cell])
        return np.bincount(self.columns, self.weights * by_cell, self.width) * 1.0

    def present(self) -> Array:
        return self.total(np.ones(1))

    def lightest(self) -> Array:
        # Walk up the rows by weight, past those that miss the column.
        order = np.argsort(self._row_weights)
        block = self._block.tocoo()
        missing = np.isnan(block.data)
        columns, ranks = block.col[missing], np.argsort(order)[block.row[missing]]
        by_column = np.lexsort([ranks, columns])
        columns, ranks = columns[by_column], ranks[by_column]
        leading = ranks == np.arange(len(ranks)) - np.searchsorted(columns, columns)
        skipped = np.bincount(columns[leading], minlength=self.width)
        return np.append(self._row_weights[order], np.inf)[skipped]

    def extremes(self) -> tuple[Array, Array]:
        low, high = np.full(self.width, np.inf), np.full(self.width, -np.inf)
        np.minimum.at(low, self.columns, self.values)
        np.maximum.at(high, self.columns, self.values)
        return low, high


def cells_of(block: Block, has_nan: bool) -> Cells:
    """Return the view that suits a block."""
    values = block.values
    if sparse.issparse(values):
        return _SparseCells(values, block.weights)
    if values.shape[1] < min(_NARROW, values.shape[0]):
        values = np.asfortranarray(values)
    return (_IncompleteCells if has_nan else Cells)(values, block.weights)
