"""One view of dense, incomplete and sparse blocks, for sums down the columns."""

from math import gcd

import numpy as np
from scipy import sparse

from .._typing import Array
from .blocks import Block, fold_height


class BlockCells:
    """The values of a dense block without NaN.

    Several rows are laid end to end, as NumPy is slow to broadcast over short ones.
    """

    def __init__(
        self, values: Array, weights: Array, spare: Array | None, width: int
    ) -> None:
        self.values, self.weights, self.width = values, weights, width
        self.spare = np.empty_like(values) if spare is None else spare

    def spread(self, by_column: Array) -> Array:
        """Line up an array of shape (..., columns) with `values`."""
        rows = by_column[..., None, :].repeat(self.values.shape[1] // self.width, -2)
        return rows.reshape(*by_column.shape[:-1], 1, -1)

    def total(self, by_cell: Array) -> Array:
        """Return the weighted sum of each column."""
        tables = by_cell.reshape(-1, len(self.weights), self.width)
        if len(tables) > 1:
            return self.weights @ tables
        # For a short result `@` would hold the GIL.
        return np.dot(self.weights, tables[0]).reshape(*by_cell.shape[:-2], -1)

    def present(self) -> Array:
        """Return the total weight of the rows that have each column."""
        return np.full(self.width, self.weights.sum())

    def lightest(self) -> Array:
        """Return the smallest weight among the rows that have each column."""
        return np.full(self.width, self.weights.min())

    def extremes(self) -> tuple[Array, Array]:
        """Return the least and greatest value of each column: inf, -inf if none."""
        low = self.values.min(axis=0).reshape(-1, self.width).min(axis=0)
        return low, self.values.max(axis=0).reshape(-1, self.width).max(axis=0)

    def scratch(self, by_column: Array) -> Array:
        """Return space for one value a cell, for each row of `by_column`."""
        if len(by_column) == 1:
            return self.spare[None]
        return np.empty((len(by_column), *self.values.shape))

    def distances(self, centres: Array, out: Array | None = None) -> Array:
        """Return each cell's distance to its centre, by default in place."""
        out = self.values if out is None else out
        return np.abs(np.subtract(self.values, self.spread(centres), out=out), out=out)

    def capped_total(self, by_cell: Array, caps: Array, out: Array) -> Array:
        """Return the weighted sum of each column, with each cell at most its cap."""
        return self.total(np.minimum(by_cell, self.spread(caps), out=out))


class _IncompleteCells(BlockCells):
    """A missing cell has zero weight."""

    def __init__(self, block: Block) -> None:
        values, self.known = block.values, ~np.isnan(block.values)
        values[~self.known] = 0
        weights = self.known * block.weights[:, None]
        super().__init__(values, weights, block.spare, values.shape[1])

    def total(self, by_cell: Array) -> Array:
        return np.einsum("rc,...rc->...c", self.weights, by_cell)

    def present(self) -> Array:
        return self.weights.sum(axis=0)

    def lightest(self) -> Array:
        return np.where(self.known, self.weights, np.inf).min(axis=0)

    def extremes(self) -> tuple[Array, Array]:
        low = np.where(self.known, self.values, np.inf).min(axis=0)
        return low, np.where(self.known, self.values, -np.inf).max(axis=0)


class _SparseCells(BlockCells):
    """The stored entries, and one cell for all the implicit zeros of a column."""

    def __init__(self, block: sparse.csr_array, weights: Array, has_nan: bool) -> None:
        width, columns = block.shape[1], block.indices.astype(np.intp)
        stored = np.repeat(weights, np.diff(block.indptr))
        counts = np.bincount(columns, minlength=width)
        gaps = np.flatnonzero(counts < len(weights))
        is_even = weights.min() == weights.max()
        taken = counts * weights[0] if is_even else np.bincount(columns, stored, width)
        known = ~np.isnan(block.data) if has_nan else slice(None)
        super().__init__(
            np.concatenate([block.data[known], np.zeros(len(gaps))]),
            np.concatenate([stored[known], np.maximum(weights.sum() - taken[gaps], 0)]),
            None,
            width,
        )
        self.columns = np.concatenate([columns[known], gaps])
        self._block, self._row_weights, self._has_nan = block, weights, has_nan

    def spread(self, by_column: Array) -> Array:
        return by_column.take(self.columns, axis=-1, mode="clip")

    def total(self, by_cell: Array) -> Array:
        if by_cell.ndim > 1:
            return np.array([self.total(row) for row in by_cell])
        return np.bincount(self.columns, self.weights * by_cell, self.width) * 1.0

    def present(self) -> Array:
        if not self._has_nan:
            return np.full(self.width, self._row_weights.sum())
        return self.total(np.ones(1))

    def lightest(self) -> Array:
        # Walk up the rows by weight, past those that miss the column.
        order = np.argsort(self._row_weights)
        block = self._block.tocoo()
        missing = np.isnan(block.data)
        columns, ranks = block.col[missing], np.argsort(order)[block.row[missing]]
        skipped = first_gaps(columns, ranks, self.width)
        return np.append(self._row_weights[order], np.inf)[skipped]

    def extremes(self) -> tuple[Array, Array]:
        low, high = np.full(self.width, np.inf), np.full(self.width, -np.inf)
        np.minimum.at(low, self.columns, self.values)
        np.maximum.at(high, self.columns, self.values)
        return low, high


def first_gaps(groups: Array, ranks: Array, n_groups: int) -> Array:
    """Return for each group the least of 0, 1, ... that is not among its ranks."""
    order = np.lexsort([ranks, groups])
    groups, ranks = groups[order], ranks[order]
    leading = ranks == np.arange(len(ranks)) - np.searchsorted(groups, groups)
    return np.bincount(groups[leading], minlength=n_groups)


def cells_of(block: Block, has_nan: bool) -> BlockCells:
    """Return the view that suits a block."""
    if sparse.issparse(block.values):
        return _SparseCells(block.values, block.weights, has_nan)
    return _IncompleteCells(block) if has_nan else folded(block)


def folded(block: Block) -> BlockCells:
    """View a dense block with as many rows end to end as divide it evenly."""
    height, width = block.values.shape
    shape = -1, width * gcd(height, fold_height(width))
    spare = None if block.spare is None else block.spare.reshape(shape)
    return BlockCells(block.values.reshape(shape), block.weights, spare, width)
