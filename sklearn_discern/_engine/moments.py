"""The size of each class, and the mean, range and variance of each column in it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .arithmetic import divide
from .blocks import BLOCK_CELLS, Block, Entries, Rows, batches, dense, has_nan
from .cells import cells_of

# Differences and sums of larger values could overflow float64.
MAX_MAGNITUDE = 1e290


class Profile(NamedTuple):
    """Arrays of shape (classes, columns), over the rows that have each column."""

    weights: Array
    sizes: Array  # the weights, counted in rows
    means: Array  # exact if the class is constant; 0 if it lacks the column
    low: Array  # inf if the class lacks the column
    high: Array
    zeros: Array  # the weight of the zeros that a sparse X does not store

    @property
    def spans(self) -> Array:
        """The range of each column: exactly 0 if it is constant."""
        spans = self.high.max(axis=0) - self.low.min(axis=0)
        # The reciprocal of a narrower column's deviation could overflow.
        return np.where(spans >= 1 / MAX_MAGNITUDE, spans, 0)

    @property
    def ends(self) -> tuple[Array, Array]:
        """The least and greatest value of each column: both 0 if it has none."""
        low, high = self.low.min(axis=0), self.high.max(axis=0)
        return np.where(low <= high, low, 0), np.where(low <= high, high, 0)


def count_all_rows(rows: Rows) -> float:
    """Count the rows that take part: the sum of their weights, if that is more."""
    count = float(np.count_nonzero(rows.codes >= 0))
    if rows.weights is None:
        return count
    total = float(rows.weights[rows.codes >= 0].sum())
    return max(count, min(total, MAX_MAGNITUDE * rows.unit) / rows.unit)


def profile(rows: Rows) -> Profile:
    """Describe each class, in one pass, unless the rows have kept the result."""
    if rows.profiled:
        return Profile(*(table.copy() for table in rows.profiled))
    describe = _entry_totals if rows.is_sparse and not rows.has_nan else _block_totals
    weights, lightest, sums, low, high, stored = describe(rows)
    means = np.where(low <= high, np.clip(divide(sums, weights), low, high), 0)
    sizes = count_rows(weights, lightest, rows.unit)
    # Where a class's range leaves out zero, the difference is only rounding.
    zeros = np.maximum(weights - stored, 0) * ((low <= 0) & (high >= 0))
    return Profile(weights, sizes, means, low, high, zeros)


def with_profile(rows: Rows) -> Rows:
    """Make the rows keep their profile for every later use, unless it is large."""
    if not rows.profiled and 0 < rows.n_classes * rows.X.shape[1] <= BLOCK_CELLS:
        rows.profiled.extend(profile(rows))
    return rows


def _block_totals(rows: Rows) -> list[Array]:
    """Return each class's total and least weight, sums, ends and stored weight."""
    gaps = rows.has_nan

    def kernel(block: Block) -> list[Array]:
        cells = cells_of(block, gaps)
        sums = cells.total(cells.values)
        return [cells.present(), cells.lightest(), sums, *cells.extremes()]

    tables = rows.by_class(kernel, [np.add, np.minimum, np.add, np.minimum, np.maximum])
    return [*tables, _stored_weights(rows) if rows.is_sparse else tables[0]]


def _stored_weights(rows: Rows) -> Array:
    return rows.by_entry(lambda x: [x.weights], [np.add])[0]


def _entry_totals(rows: Rows) -> list[Array]:
    """Return the same from the stored entries, where every row has every column."""
    counts, sums, low, high = rows.by_entry(
        lambda x: [1.0, x.weighted(x.values), x.values, x.values],
        [np.add, np.add, np.minimum, np.maximum],
    )
    codes, weights = rows.codes[rows.codes >= 0], rows.row_weights[rows.codes >= 0]
    has_zeros = counts < np.bincount(codes, minlength=rows.n_classes)[:, None]
    low[has_zeros & (low > 0)] = high[has_zeros & (high < 0)] = 0
    totals, lightest = np.zeros_like(sums), np.full(rows.n_classes, np.inf)
    totals += np.bincount(codes, weights, rows.n_classes)[:, None]
    np.minimum.at(lightest, codes, weights)
    stored = counts if rows.weights is None else _stored_weights(rows)
    return [totals, lightest[:, None], sums, low, high, stored]


def mean_deviations(rows: Rows, classes: Profile) -> Array:
    """Return the mean distance of each class's values to their mean."""
    gaps, means = rows.has_nan, classes.means

    def of_block(block: Block) -> list[Array]:
        cells = cells_of(block, gaps)
        return [cells.total(cells.distances(means[block.label]))]

    def of_entries(x: Entries) -> list[Array]:
        return [x.weighted(np.abs(x.values - means.take(x.keys)))]

    if not rows.is_sparse:
        return divide(rows.by_class(of_block, [np.add])[0], classes.weights)
    (sums,) = rows.by_entry(of_entries, [np.add])
    return divide(sums + classes.zeros * np.abs(means), classes.weights)


def class_means(rows: Rows, *, absolute: bool = False) -> Array:
    """Average each class's present values, or their sizes: NaN where it has none."""
    sums, counts = np.zeros((2, rows.n_classes, rows.X.shape[1]))
    shares = rows.row_weights / np.bincount(rows.codes, rows.row_weights)[rows.codes]
    is_sparse = sparse.issparse(rows.X) and not has_nan(rows.X)
    width = rows.X.size // len(shares) if is_sparse else rows.X.shape[1]
    for batch in batches(len(shares), width):
        codes, local = np.unique(rows.codes[batch], return_inverse=True)
        mixer = sparse.csc_array((shares[batch], local, np.arange(len(local) + 1)))
        values = rows.X[batch].astype(float) if is_sparse else dense(rows.X[batch])
        if has_nan(values):
            counts[codes] += mixer @ ~np.isnan(values)
            values = np.nan_to_num(values)
        else:
            counts[codes] += mixer.sum(axis=1)[:, None]
        sums[codes] += dense(mixer @ (abs(values) if absolute else values))
    return divide(sums, counts, np.nan)


def counted_rows(X: Matrix, weights: Array | None) -> Rows:
    """Put the rows of positive weight into one class, unweighted."""
    codes = np.zeros(X.shape[0], dtype=np.int8)
    if weights is not None:
        codes[weights == 0] = -1
    return Rows(X, codes, 1, has_nan=has_nan(X))


def column_ends(X: Matrix, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's least and greatest present value in the weighted rows."""
    return profile(counted_rows(X, weights)).ends


def relative_variances(rows: Rows, classes: Profile) -> Array:
    """Return each class's variances, in units of the squared span of the column."""
    gaps, means, spans = rows.has_nan, classes.means, classes.spans
    scale = divide(1.0, spans)

    def kernel(block: Block) -> list[Array]:
        cells = cells_of(block, gaps)
        offsets = cells.distances(means[block.label])
        if gaps:  # the zeros that stand in for missing cells could overflow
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
        counts = np.minimum(weights / np.minimum(lightest, unit), MAX_MAGNITUDE)
    # One row has no radius, and must not become more by the rounding of a sum.
    return np.where(np.abs(counts - 1) < 1e-9, 1, counts)


def class_sizes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """Count the rows of each class. Code -1 is no class."""
    totals = np.bincount(codes + 1, weights, n_classes + 1)[1:]
    lightest = np.ones(n_classes + 1)
    if weights is not None:
        np.minimum.at(lightest, codes, np.where(weights > 0, weights, 1.0))
    return count_rows(totals, lightest[:-1])
