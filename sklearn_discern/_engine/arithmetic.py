"""Quotients that allow for zeros, and sums by group."""

import numpy as np
from scipy import sparse

from .._typing import Array


def divide(
    numerator: Array | float, denominator: Array, otherwise: float = 0.0
) -> Array:
    """Divide where the denominator is positive."""
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    out = np.full(shape, otherwise)
    return np.divide(numerator, denominator, out=out, where=denominator > 0)


def adder(targets: Array, weights: Array | None = None) -> sparse.csc_array:
    """Return the matrix that adds each row, times its weight, into its target row."""
    weights = np.ones(len(targets)) if weights is None else weights
    shape = targets.max(initial=0) + 1, len(targets)
    return sparse.csc_array((weights, targets, np.arange(len(targets) + 1)), shape)


def relative(table: Array) -> Array:
    """Scale each row so that its largest magnitude is 100. NaN takes no part."""
    return 100 * divide(table, np.fmax.reduce(np.abs(table), axis=1, keepdims=True))
