"""The size of each class, and the mean, range and variance of each column in it."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .blocks import Block, Rows
from .cells import cells_of

# The reciprocal of a narrower column's deviation could overflow.
_MIN_SPAN = 1e-290


class Profile(NamedTuple):
    """Arrays of shape (classes, columns), over the rows that have each column."""

    weights: Array
    sizes: Array  # the weights, counted in rows
    means: Array  # exact if the class is constant; 0 if it lacks the column
    low: Array  # inf if the class lacks the column
    high: Array

    @property
    def spans(self) -> Array:
        """The range of each column: exactly 0 if it is constant."""
        spans = self.high.max(axis=0) - self.low.min(axis=0)
        return np.where(spans >= _MIN_SPAN, spans, 0)


def divide(
    numerator: Array | float, denominator: Array, otherwise: float = 0.0
) -> Array:
    """Divide where the denominator is positive."""
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    out = np.full(shape, otherwise)
    return np.divide(numerator, denominator, out=out, where=denominator > 0)


def count_all_rows(rows: Rows) -> float:
    """Count the rows that take part, with weights as frequencies."""
    if rows.weights is None:
        return float(np.count_nonzero(rows.codes >= 0))
    weights = rows.weights[rows.codes >= 0]
    return float(count_rows(weights.sum(), weights.min(), rows.unit))


def profile(rows: Rows) -> Profile:
    """Describe each class, in one pass."""
    has_nan = rows.has_nan

    def kernel(block: Block) -> list[Array]:
        cells = cells_of(block, has_nan)
        sums = cells.total(cells.values)
        return [cells.present(), cells.lightest(), sums, *cells.extremes()]

    merges = [np.add, np.minimum, np.add, np.minimum, np.maximum]
    weights, lightest, sums, low, high = rows.by_class(kernel, merges)
    means = np.where(low <= high, np.clip(divide(sums, weights), low, high), 0)
    return Profile(weights, count_rows(weights, lightest, rows.unit), means, low, high)


def relative_variances(rows: Rows, classes: Profile) -> Array:
    """Return each class's variances, in units of the squared span of the column."""
    has_nan, means, spans = rows.has_nan, classes.means, classes.spans
    scale = divide(1.0, spans)

    def kernel(block: Block) -> list[Array]:
        cells = cells_of(block, has_nan)
        offsets = cells.distances(means[block.label])
        if has_nan:  # the zeros that stand in for missing cells could overflow
            np.minimum(offsets, cells.spread(spans), out=offsets)
        offsets *= cells.spread(scale)
        return [cells.total(np.square(offsets, out=offsets))]

    return divide(rows.by_class(kernel, [np.add])[0], classes.weights)


def standard_deviations(rows: Rows, classes: Profile) -> Array:
    """Return the standard deviation of each column, over all the classes."""
    shares = divide(classes.weights, classes.weights.sum(axis=0))
    offsets = classes.means - (shares * classes.means).sum(axis=0)
    between = divide(offsets * (shares > 0), classes.spans) ** 2
    within = relative_variances(rows, classes)
    return classes.spans * np.sqrt((shares * (within + between)).sum(axis=0))


def count_rows(weights: Array, lightest: Array, unit: float = 1.0) -> Array:
    """Turn total weights into numbers of rows, given the smallest positive weights.

    One row weighs the smallest weight, but at most `unit`. So integer weights count
    as repeated rows, and weights of 1/n as no weights.
    """
    with np.errstate(over="ignore"):
        return np.minimum(weights / np.minimum(lightest, unit), 1e300)


def class_sizes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """Count the rows of each class. Code -1 is no class."""
    totals = np.bincount(codes + 1, weights, n_classes + 1)[1:]
    lightest = np.ones(n_classes + 1)
    if weights is not None:
        np.minimum.at(lightest, codes, np.where(weights > 0, weights, 1.0))
    return count_rows(totals, lightest[:-1])


def relative(table: Array) -> Array:
    """Scale each row so that its largest magnitude is 100."""
    return 100 * divide(table, np.abs(table).max(axis=1, keepdims=True))
