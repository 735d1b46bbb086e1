"""Sums of min(distance, cap) down each column, to every class's centre, in three ways.

With few classes, each centre takes a sweep over a block. With many, each column is
sorted once, and any such sum is then three look-ups in its prefix sums.

As a function of a value, the capped distance bends only at a centre and at a cap from
it. Values with no bend between them can be pooled into one, at their mean. In a sparse
column the zeros are one such pool, and nearly all the stored entries are another, so
only the rest are compared with every class.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import (
    BLOCK_CELLS,
    Block,
    Chunk,
    Entries,
    Rows,
    batches,
    entries_of,
)
from .._engine.cells import cells_of
from .._engine.moments import Profile
from .._typing import Array
from ._formulas import positive_ratios

# A sort costs as much as the sweeps for this many classes, without and with weights.
_SORT_COST, _WEIGHTED_SORT_COST = 14, 50

# The look-ups for one centre cost as much as a sweep over this many rows.
_LOOK_UP_COST = 120

# A cap this much smaller than the terms of the prefix sums is lost in their rounding.
_NARROW = 1e-3

# This many random entries tell what share of a sparse matrix can be pooled.
_PROBES = 1000


class SweptSums:
    """The sums of any block, by one sweep for each other class."""

    def __init__(self, block: Block, has_nan: bool, centres: Array) -> None:
        self._cells = cells_of(block, has_nan)
        self._label, self._centres = block.label, centres
        self.present = self._cells.present()  # the weight of the rows in each column

    def to_others(self, caps: Array) -> Array:
        """Sum the distances to each other class's centre, capped at its cap."""
        cells, sums = self._cells, np.zeros_like(caps)
        for others in self._other_classes():
            centres = self._centres[others]
            distances = cells.distances(centres, cells.scratch(centres))
            sums[others] = cells.capped_total(distances, caps[others], distances)
        return sums

    def to_own(self, caps: Array) -> Array:
        """Sum the distances to the block's own centre, under each other class's cap.

        This overwrites the block, so it comes last.
        """
        cells, sums = self._cells, np.zeros_like(caps)
        distances = cells.distances(self._centres[self._label])[None]
        groups = list(self._other_classes())
        for others in groups:
            in_place = others is groups[-1] and len(caps[others]) == 1
            scratch = distances if in_place else cells.scratch(caps[others])
            sums[others] = cells.capped_total(distances, caps[others], scratch)
        return sums

    def _other_classes(self) -> Iterator[slice]:
        """Group the other classes, so that a small block still fills the cache."""
        step = max(1, BLOCK_CELLS // (8 * self._cells.values.size + 1))
        for first, end in (0, self._label), (self._label + 1, len(self._centres)):
            for start in range(first, end, step):
                yield slice(start, min(start + step, end))


class SortedSums:
    """The same sums for a dense block, from the prefix sums of its sorted columns.

    The prefix sums are of offsets from the block's own centre, so that a column far
    from zero loses no digits. NaN sorts last, where no look-up reaches it.
    """

    def __init__(self, block: Block, centres: Array) -> None:
        self._centres, self._origin = centres, centres[block.label]
        self._values, self._weights = _sorted_columns(block)
        memory = block.values.reshape(self._values.shape)
        self._offsets = np.subtract(self._values, self._origin[:, None], out=memory)
        self._even = block.weights[0] if self._weights is None else None
        if self._weights is None:
            self._moments = _prefix_sums(self._offsets)
        else:
            self._masses = _prefix_sums(self._weights)
            self._moments = _prefix_sums(self._weights * self._offsets)
        ends = self._rank(np.broadcast_to([[0], [np.inf]], (2, len(memory))))
        (_, self.present), (below, total) = self._below(ends)
        self._deviations = total - 2 * below

    def to_others(self, caps: Array) -> Array:
        """Sum the distances to each class's centre, capped at its cap."""
        return self._capped(self._centres, caps)

    def to_own(self, caps: Array) -> Array:
        """Sum the distances to the block's own centre, under each class's cap."""
        return self._capped(self._origin[None], caps)

    def _capped(self, centres: Array, caps: Array) -> Array:
        """Add up the cells just below a centre, those just above, and all the rest."""
        shifts = centres - self._origin
        reach = caps + 4 * np.spacing(np.abs(shifts))  # despite rounding, misses none
        first, middle, end = map(self._rank, (shifts - reach, shifts, shifts + reach))
        (w0, s0), (w1, s1), (w2, s2) = map(self._below, (first, middle, end))
        below = shifts * (w1 - w0) - (s1 - s0)
        above = (s2 - s1) - shifts * (w2 - w1)
        terms = self._deviations + np.abs(shifts) * self.present
        narrow = (caps * self.present < _NARROW * terms) & (first < end)
        within = below + above
        if narrow.any():
            centres = np.broadcast_to(centres, caps.shape)
            parts = (x[narrow] for x in (centres, caps, first, end, w2 - w0))
            within[narrow] = self._one_by_one(np.nonzero(narrow)[1], *parts)
        return within + caps * (self.present - (w2 - w0))

    def _one_by_one(
        self,
        columns: Array,
        centres: Array,
        caps: Array,
        first: Array,
        end: Array,
        masses: Array,
    ) -> Array:
        """Sum runs of cells from their values. Most such runs hold a single value."""
        least, greatest = self._values[columns, first], self._values[columns, end - 1]
        sums = masses * np.minimum(np.abs(least - centres), caps)
        mixed = np.flatnonzero(least < greatest)
        ranks = np.arange(self._values.shape[1])
        for batch in batches(len(mixed), len(ranks)):
            i = mixed[batch]
            distances = np.abs(self._values[columns[i]] - centres[i, None])
            capped = np.minimum(distances, caps[i, None])
            capped *= self._even if self._weights is None else self._weights[columns[i]]
            inside = (first[i, None] <= ranks) & (ranks < end[i, None])
            sums[i] = capped.sum(axis=1, where=inside)
        return sums

    def _rank(self, limits: Array) -> Array:
        """Count the offsets under each limit, by bisecting all the columns at once."""
        flat, length = self._offsets.ravel(), self._offsets.shape[1]
        limits = np.ascontiguousarray(limits.T)  # a column at a time, for the cache
        starts = np.arange(0, flat.size, length)[:, None]
        at = starts.repeat(limits.shape[1], axis=1)
        while length > 1:
            half = length // 2
            at += half * (flat[half:].take(at, mode="clip") < limits)
            length -= half
        return (at - starts + (flat.take(at) < limits)).T

    def _below(self, ranks: Array) -> tuple[Array, Array]:
        """Return the weight of the first cells of each column, and their offsets'."""
        at = ranks + np.arange(0, self._moments.size, self._moments.shape[1])
        if self._weights is None:
            return self._even * ranks, self._even * self._moments.take(at)
        return self._masses.take(at), self._moments.take(at)


def capped_sums(block: Block, has_nan: bool, centres: Array) -> SweptSums | SortedSums:
    """Choose the cheaper way to sum a block."""
    height, n_classes = len(block.weights), len(centres)
    cost = height * _sort_cost(block.weights) + n_classes * _LOOK_UP_COST
    if cost < height * n_classes and not sparse.issparse(block.values):
        return SortedSums(block, centres)
    return SweptSums(block, has_nan, centres)


def rows_to_sort(rows: Rows) -> int:
    """Return the rows that a block needs for cheap look-ups, or 0 if no sort pays."""
    pays = rows.n_classes > _sort_cost(rows.weights)
    return _LOOK_UP_COST * rows.n_classes if pays else 0


def _sort_cost(weights: Array | None) -> int:
    return _SORT_COST if weights is None or _is_even(weights) else _WEIGHTED_SORT_COST


def _sorted_columns(block: Block) -> tuple[Array, Array | None]:
    """Return each column, sorted, as a row, and its weights unless all are equal."""
    values = np.reshape(np.asarray(block.spare), block.values.shape[::-1])
    values[...] = block.values.T
    weights = None if _is_even(block.weights) else block.weights[values.argsort()]
    values.sort()
    return values, weights


def _prefix_sums(table: Array) -> Array:
    sums = np.empty((len(table), table.shape[1] + 1))
    sums[:, 0] = 0
    np.cumsum(table, axis=1, out=sums[:, 1:])
    return sums


def _is_even(weights: Array) -> bool:
    return bool(weights.min() == weights.max())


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
