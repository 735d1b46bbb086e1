"""Gaps that all but decide the class, which are a likely leak."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.arithmetic import adder, divide
from .._engine.blocks import dense
from .._typing import Array, Matrix
from .options import listed, named, warn

# A class's share of gaps must differ by this much from that of the other rows.
_DECIDING = 0.9


def gap_markers(values: Matrix) -> Matrix:
    """Return 1.0 for each gap and 0.0 for each value, sparse if `values` are."""
    if not sparse.issparse(values):
        return np.isnan(values).astype(float)
    markers = sparse.csr_array(values, dtype=float, copy=True)
    markers.data = np.isnan(markers.data).astype(float)
    markers.eliminate_zeros()
    return markers


def are_deciding(gap_counts: Array, class_sizes: Array) -> Array:
    """Mark the columns whose gaps all but tell one class from the rest.

    `gap_counts` has the shape (n_classes, n_columns), and `class_sizes` (n_classes,).
    """
    sizes = class_sizes[:, None]
    rest = sizes.sum() - sizes
    own = divide(gap_counts, sizes)
    others = divide(gap_counts.sum(axis=0) - gap_counts, rest)
    # This is at least four standard errors, whatever the share of gaps.
    chance = 2 * np.sqrt(divide(1.0, sizes, np.inf) + divide(1.0, rest, np.inf))
    return np.any(np.abs(own - others) > np.maximum(chance, _DECIDING), axis=0)


def have_deciding_gaps(values: Matrix, codes: Array) -> Array:
    """Apply `are_deciding` to a table's values. Rows whose code is -1 take no part."""
    counts = dense(adder(codes + 1) @ gap_markers(values))
    return are_deciding(counts[1:], np.bincount(codes + 1)[1:])


def warn_of_leaking_gaps(columns: Array, names: Sequence[Any] | Array | None) -> None:
    """Warn of the picked columns, if any, that `are_deciding` has marked."""
    if len(columns):
        warn(
            f"Whether column {listed(named(columns, names))} is missing all but "
            "decides the class, which is a likely leak. Check that it is known before "
            "the label is, and drop it if not."
        )
