"""Weighted groups of rows, which may overlap, as the labels of a multilabel y do."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .blocks import Rows, dense
from .moments import divide, profile

_BATCH_CELLS = 2**18

# Larger weights are scaled down to this, so that no sum overflows.
_MAX_WEIGHT = 1e100


def batches(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows of some width into batches of about 2 MB."""
    size = max(1, _BATCH_CELLS // max(1, width))
    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))


class Members(NamedTuple):
    """One entry for each time that a row belongs to a group, in row order."""

    rows: Array
    groups: Array
    weights: Array  # positive
    n_groups: int

    @classmethod
    def of(cls, codes: Array, weights: Array | None, n_groups: int) -> "Members":
        """Read a code a row (-1 for none), or a boolean column for each group."""
        if codes.ndim == 2:
            rows, groups = np.nonzero(codes)
        else:
            rows = np.flatnonzero(codes >= 0)
            groups = codes[rows].astype(np.intp)
        shares = np.ones(len(rows)) if weights is None else weights[rows]
        shares = shares / max(1, shares.max(initial=0) / _MAX_WEIGHT)
        kept = shares > 0
        return cls(rows[kept], groups[kept], shares[kept], n_groups)

    def totals(self) -> Array:
        """Return the weight of each group."""
        return np.bincount(self.groups, self.weights, self.n_groups)

    def subset(self, entries: Array | slice) -> "Members":
        """Keep some of the entries."""
        rows, groups, weights, n_groups = self
        return Members(rows[entries], groups[entries], weights[entries], n_groups)

    def take(self, X: Matrix) -> Matrix:
        """Return the row of X for each entry: X itself, if that is all of it."""
        whole = np.array_equal(self.rows, np.arange(X.shape[0]))
        return X if whole else X[self.rows]

    def means(self, X: Matrix, *, absolute: bool = False) -> Array:
        """Average each group's present values (or their magnitudes); NaN if none."""
        sums, counts = np.zeros((2, self.n_groups, X.shape[1]))
        width = 1 + X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
        shares = self.weights / self.totals()[self.groups]
        for batch in batches(len(self.rows), width):
            groups, local = np.unique(self.groups[batch], return_inverse=True)
            shape = len(groups), len(local)
            mixer = sparse.csc_array(
                (shares[batch], local, np.arange(len(local) + 1)), shape=shape
            )
            rows = X[self.rows[batch]].astype(float, copy=False)
            total, count = _present_sums(mixer, abs(rows) if absolute else rows)
            sums[groups] += total
            counts[groups] += count
        return divide(sums, counts, np.nan)


def _present_sums(mixer: Matrix, rows: Matrix) -> tuple[Array, Array]:
    """Return the weighted sums of the values that are not NaN, and of their weights."""
    sums = dense(mixer @ rows)
    if not np.isnan(sums).any():
        return sums, mixer.sum(axis=1)[:, None]
    sums, counts = np.zeros((2, *sums.shape))
    for batch in batches(*rows.shape):
        values = dense(rows[batch])
        sums += mixer[:, batch] @ np.nan_to_num(values)
        counts += mixer[:, batch] @ ~np.isnan(values)
    return sums, counts


def column_ends(X: Matrix, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's least and greatest present value in the weighted rows."""
    codes = np.zeros(X.shape[0], dtype=np.int8)
    if weights is not None:
        codes[weights == 0] = -1
    found = profile(Rows(X, codes, 1, has_nan=has_nan(X)))
    low, high = np.where(found.low <= found.high, [found.low, found.high], 0)[:, 0]
    return low, high


def has_nan(X: Matrix) -> bool:
    """Tell whether any value is NaN, without a mask the size of X."""
    return bool(np.isnan((X.data if sparse.issparse(X) else X).max(initial=0)))
