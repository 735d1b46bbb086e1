"""Squared distances at the speed of BLAS, and as exact as plain differences."""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._typing import Array, Matrix
from .blocks import BLOCK_CELLS
from .cells import first_gaps

# A squared distance this much smaller than the terms that it is the sum of has
# lost digits, and is computed again from the differences.
_CANCELLATION = 1e-5


def squared_norms(rows: Matrix) -> Array:
    """Return the sum of squares of each row."""
    if sparse.issparse(rows):
        return rows.power(2).sum(axis=1)
    if rows.shape[1] < 64:
        return np.einsum("ij,ij->i", rows, rows)
    return (rows[:, None, :] @ rows[:, :, None]).ravel()  # BLAS, a row at a time


def squared_distances(
    rows: Matrix, centres: Array, known: Array | None = None, missing: Matrix = None
) -> Array:
    """Expand |x - c|^2 into matrix products, over the columns that both have.

    `known` marks the columns that each centre has, and `missing` holds 1 where a row
    lacks one. Both arrays of values hold 0 there.
    """
    terms = squared_norms(rows) + squared_norms(centres)[:, None]
    if known is None:
        squares = terms - 2 * centres @ rows.T
    else:
        squares = (known * 1.0) @ (rows * rows).T - 2 * centres @ rows.T
        squares += squared_norms(centres)[:, None] - centres**2 @ missing.T
    suspect = squares < _CANCELLATION * terms
    if not suspect.any():
        return squares
    if sparse.issparse(rows):
        for k in np.flatnonzero(suspect.any(axis=1)):
            i = np.flatnonzero(suspect[k])
            shared = None if known is None else (known[k], missing[i])
            squares[k, i] = _sparse_squares(rows[i], centres[k], shared)
        return squares
    pairs = np.flatnonzero(suspect)
    for batch in gen_batches(len(pairs), max(1, BLOCK_CELLS // rows.shape[1])):
        k, i = np.divmod(pairs[batch], len(rows))
        differences = rows[i] - centres[k]
        if known is not None:
            differences *= known[k] * (1 - missing[i])
        squares[k, i] = squared_norms(differences)
    return squares


def _sparse_squares(
    rows: Matrix, centre: Array, shared: tuple[Array, Matrix] | None
) -> Array:
    """Add the differences at the stored entries to the centre's other squares.

    Those are summed from the largest that a row lacks downwards, so that taking
    out the smaller ones that it has cancels few digits.
    """
    n_rows, columns = rows.shape[0], rows.indices
    owners = np.repeat(np.arange(n_rows), np.diff(rows.indptr))
    stored = (rows.data - centre[columns]) ** 2
    if shared is not None:
        stored *= shared[0][columns] * (1 - shared[1].data)
    support = np.flatnonzero(centre)
    support = support[np.argsort(-np.abs(centre[support]))]
    tails = np.append(np.cumsum(centre[support[::-1]] ** 2)[::-1], 0)
    rank_of = np.full(len(centre), len(centre) + 1)
    rank_of[support] = np.arange(len(support))
    first = first_gaps(owners, rank_of[columns], n_rows)
    stored -= centre[columns] ** 2 * (rank_of[columns] > first[owners])
    return np.maximum(np.bincount(owners, stored, n_rows) + tails[first], 0)
