"""Means of min(1, distance / radius) down the columns of a sparse matrix.

As a function of a value, that ratio bends only at a centre and at a radius from it.
Values with no bend between them can be pooled into one, at their mean. In a sparse
column the zeros are one such pool, and nearly all the stored entries are another, so
only the rest are compared with every class.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._engine.blocks import Chunk, Entries, Rows, batches, entries_of
from .._engine.moments import Profile, divide
from .._typing import Array
from ._formulas import positive_ratios


class _Rest(NamedTuple):
    """The entries in no pool, in the order of their columns."""

    columns: Array
    labels: Array
    values: Array
    shares: Array


class PooledEntries(NamedTuple):
    """The shares of each class's weight, of shape (classes, columns), and the rest."""

    zeros: Array  # NaN if the class lacks the column
    pooled: Array
    rest: _Rest
    # The pool's mean is floor + heights. With no floor it is beyond every radius.
    floor: Array | None
    heights: Array

    def mean_ratios(self, cut: slice, centres: Array, radii: Array) -> Array:
        """Return in [a, b] the mean ratio of class a to centres[a, b] and radii[a, b].

        Both are for the columns in `cut`, and may have length 1 along a or b.
        """
        means = self.zeros[:, None, cut] * positive_ratios(np.abs(centres), radii)
        if self.floor is None:
            means += self.pooled[:, None, cut]
        else:
            distances = self.floor[cut] - centres + self.heights[:, None, cut]
            means += self.pooled[:, None, cut] * positive_ratios(distances, radii)
        means = np.ascontiguousarray(means)
        self._add_rest(means, cut, centres, radii)
        return means

    def _add_rest(self, means: Array, cut: slice, centres: Array, radii: Array) -> None:
        centres, radii = np.ascontiguousarray(centres), np.ascontiguousarray(radii)
        first, end = self.rest.columns.searchsorted([cut.start, cut.stop])
        for batch in batches(end - first, 4 * len(means)):
            columns, labels, values, shares = (x[first:end][batch] for x in self.rest)
            at = labels, columns - cut.start
            distances = np.abs(values - centres.take(_positions(centres, *at)))
            caps = radii.take(_positions(radii, *at))
            terms = shares * positive_ratios(distances, caps)
            np.add.at(means.ravel(), _positions(means, *at).ravel(), terms.ravel())


def pool_far_entries(rows: Rows, classes: Profile, reach: Array) -> PooledEntries:
    """Pool the values beyond ±`reach`, where every ratio is 1: they are only counted.

    Radii that are mean deviations are small in a column of mostly zeros.
    """
    return _pool(rows, classes, lambda x: np.abs(x.values) > reach.take(x.columns))


def pool_inner_entries(
    rows: Rows, classes: Profile, centres: Array, radii: Array
) -> PooledEntries:
    """Pool the values between the highest centre and the next end of a radius.

    Radii that reach the farthest row of a class leave most entries there.
    """
    floor = centres.max(axis=0)
    ends = radii - (floor - centres)
    ceiling = ends.min(axis=0, where=ends > 0, initial=np.inf)
    ceiling *= 1 + 1e-14  # so that rounding leaves a flag's ones inside

    def inside(x: Entries) -> Array:
        heights = x.values - floor.take(x.columns)
        return (heights > 0) & (heights <= ceiling.take(x.columns))

    return _pool(rows, classes, inside, floor)


def _pool(
    rows: Rows,
    classes: Profile,
    in_pool: Callable[[Entries], Array],
    floor: Array | None = None,
) -> PooledEntries:
    """List the entries outside the pool, and total any heights above `floor`."""
    totals = classes.weights

    def split(chunk: Chunk) -> tuple[Array, list[Entries]]:
        sums, rest = np.zeros(totals.shape), []
        for x in entries_of(chunk, rows.has_nan, tabled=floor is not None):
            pooled = in_pool(x)
            rest.append(x.take(~pooled))
            if floor is not None:
                heights = x.values - floor.take(x.columns)
                np.add.at(sums.ravel(), x.keys, x.weighted(heights * pooled))
        return sums, rest

    sums, lists = zip(*rows.per_chunk(split), strict=True)
    keys, values, weights = _by_column([x for xs in lists for x in xs], totals.shape[1])
    outside = np.bincount(keys, weights, totals.size).reshape(totals.shape)
    masses = np.maximum(totals - classes.zeros - outside, 0)
    labels, columns = np.divmod(keys, totals.shape[1])
    rest = _Rest(columns, labels, values, divide(weights, totals.take(keys)))
    zeros, pooled = divide(classes.zeros, totals, np.nan), divide(masses, totals)
    return PooledEntries(zeros, pooled, rest, floor, divide(sum(sums), masses))


def _by_column(pieces: list[Entries], width: int) -> list[Array]:
    """Join the keys, values and weights, in the order of a counting sort by column."""
    pieces = pieces or [Entries(*np.empty((2, 0), np.intp), np.empty(0), 1.0)]
    fields = zip(*(np.broadcast_arrays(*x) for x in pieces), strict=True)
    keys, columns, values, weights = map(np.concatenate, fields)
    one_row = np.arange(len(keys)), columns, [0, len(keys)]
    order = sparse.csr_array(one_row, shape=(1, width)).tocsc().data
    return [keys[order], values[order], weights[order]]


def _positions(table: Array, labels: Array, columns: Array) -> Array:
    """Return the flat positions of table[labels, :, columns], transposed."""
    height, depth, width = table.shape
    starts = columns + labels * (depth * width) if height > 1 else columns
    return starts + width * np.arange(depth)[:, None]
