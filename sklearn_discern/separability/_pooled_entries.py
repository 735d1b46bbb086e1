"""Means of min(1, distance / radius) down the columns of a sparse matrix.

As a function of a value, that ratio bends only at a centre and at a radius from it.
Values with no bend between them can be pooled into one, at their mean. In a sparse
column the zeros are one such pool, and nearly all the stored entries are another, so
only the rest are compared with every class.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from .._engine.blocks import Chunk, Entries, Rows, batches, entries_of
from .._engine.moments import Profile, divide
from .._typing import Array
from ._formulas import positive_ratios

_PROBES = 1000


class FarPool(NamedTuple):
    """The values beyond every radius, whose ratios are all 1: they are only counted.

    Radii that are mean deviations are small in a column of mostly zeros.
    """

    reach: Array

    def holds(self, values: Array, columns: Array) -> Array:
        """Tell which values are in the pool."""
        return np.abs(values) > self.reach.take(columns)


class InnerPool(NamedTuple):
    """The values between the outermost centre and the next end of a radius.

    Radii that reach the farthest row of a class leave most entries there.
    """

    sign: int  # 1 above the centres, and -1 for the mirror image below them
    floor: Array
    depth: Array

    @classmethod
    def beside(cls, centres: Array, radii: Array, sign: int) -> Self:
        """Find the pool on one side of the centres."""
        floor = (sign * centres).max(axis=0)
        ends = radii - (floor - sign * centres)
        depth = np.where(ends > 0, ends, np.inf).min(axis=0)
        return cls(sign, floor, depth * (1 + 1e-14))  # keeps a flag's ones inside

    def heights(self, values: Array, columns: Array) -> Array:
        """Return how far each value lies beyond the outermost centre."""
        return (values if self.sign > 0 else -values) - self.floor.take(columns)

    def holds(self, values: Array, columns: Array) -> Array:
        """Tell which values are in the pool."""
        heights = self.heights(values, columns)
        return (heights > 0) & (heights <= self.depth.take(columns))


Pools: TypeAlias = Sequence[FarPool | InnerPool]


class _Rest(NamedTuple):
    """The entries in no pool, in the order of their columns."""

    columns: Array
    labels: Array
    values: Array
    shares: Array


class PooledEntries(NamedTuple):
    """How the weight of each class is shared, in tables of shape (classes, columns)."""

    zeros: Array  # NaN if the class lacks the column
    far: Array | None
    inner: list[tuple[InnerPool, Array, Array]]  # with shares and mean heights
    rest: _Rest

    def mean_ratios(self, cut: slice, centres: Array, radii: Array) -> Array:
        """Return in [a, b] the mean ratio of class a to centres[a, b] and radii[a, b].

        Both are for the columns in `cut`, and may have length 1 along a or b.
        """
        centres, radii = np.ascontiguousarray(centres), np.ascontiguousarray(radii)
        at_zero = positive_ratios(np.abs(centres), radii)
        means = np.multiply(self.zeros[:, None, cut], at_zero, order="C")
        if self.far is not None:
            means += self.far[:, None, cut]
        for pool, shares, heights in self.inner:
            distances = pool.floor[cut] - pool.sign * centres + heights[:, None, cut]
            means += shares[:, None, cut] * positive_ratios(distances, radii)
        self._add_rest(means, cut, centres, radii)
        return means

    def _add_rest(self, means: Array, cut: slice, centres: Array, radii: Array) -> None:
        first, end = self.rest.columns.searchsorted([cut.start, cut.stop])
        for batch in batches(end - first, 4 * len(means)):
            columns, labels, values, shares = (x[first:end][batch] for x in self.rest)
            at = labels, columns - cut.start
            distances = np.abs(values - centres.take(_positions(centres, *at)))
            caps = radii.take(_positions(radii, *at))
            terms = shares * positive_ratios(distances, caps)
            np.add.at(means.ravel(), _positions(means, *at).ravel(), terms.ravel())


def unpooled_share(X: sparse.csr_array, pools: Pools) -> float:
    """Estimate the share of the stored entries that no pool holds."""
    if not X.nnz:
        return 0.0
    probes = np.random.default_rng(0).integers(X.nnz, size=_PROBES)
    values, columns = X.data[probes].astype(float), X.indices[probes]
    return 1 - sum(float(pool.holds(values, columns).mean()) for pool in pools)


def pool_entries(rows: Rows, classes: Profile, pools: Pools) -> PooledEntries:
    """Divide the entries among one far pool, or some inner ones, and the rest."""
    totals, inner = classes.weights, [x for x in pools if isinstance(x, InnerPool)]

    def split(chunk: Chunk) -> tuple[Array, list[Entries]]:
        tables, rest = np.zeros((len(inner), 2, *totals.shape)), []
        for x in entries_of(chunk, rows.has_nan, tabled=bool(inner)):
            masks = [pool.holds(x.values, x.columns) for pool in pools]
            rest.append(x.take(~np.logical_or.reduce(masks)))
            for pool, held, (masses, sums) in zip(inner, masks, tables, strict=False):
                weights, heights = x.weights * held, pool.heights(x.values, x.columns)
                np.add.at(masses.ravel(), x.keys, weights)
                np.add.at(sums.ravel(), x.keys, weights * heights)
        return tables, rest

    tables, lists = zip(*rows.per_chunk(split), strict=True)
    keys, values, weights = _by_column([x for xs in lists for x in xs], totals.shape[1])
    labels, columns = np.divmod(keys, totals.shape[1])
    rest = _Rest(columns, labels, values, divide(weights, totals.take(keys)))
    zeros, far = divide(classes.zeros, totals, np.nan), None
    if not inner:
        far = (
            1 - zeros - np.bincount(keys, rest.shares, zeros.size).reshape(zeros.shape)
        )
    means = [
        (pool, divide(masses, totals), divide(sums, masses))
        for pool, (masses, sums) in zip(inner, np.sum(tables, axis=0), strict=True)
    ]
    return PooledEntries(zeros, far, means, rest)


def _by_column(pieces: list[Entries], width: int) -> list[Array]:
    """Join the keys, values and weights, in the order of a counting sort by column."""
    pieces = pieces or [Entries(none := np.empty(0, np.intp), none, np.empty(0), 1.0)]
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
