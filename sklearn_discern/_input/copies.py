"""Tell the copies of a row from rows that agree by chance, as in a coarse table."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._engine.blocks import dense
from .._typing import Array, Matrix

# Equal rows are copies if independent columns would give fewer twins than this,
_IMPROBABLE = 0.01, 1e-4
# unless more than this share of such sets have mixed labels, and they have more than
# this many rows on average. Then the columns go together: the stricter bound is tried.
_MIXED, _SMALL_SETS = 0.1, 3
# They are also copies if their class has this many times the twins that chance gives.
# An exclusive-or, which independent columns do not explain either, gives twice as many.
_EXCESS = 2.25
# Distinct rows are counted among at most this many rows of a class.
_COUNTED_ROWS = 20_000
# The counts of this many kinds of row do not share a factor by chance.
_LEAST_KINDS = 8
# With so few kinds of row for each class, the columns only spell out the classes.
_FEWEST_KINDS = 2

# Wider rows are folded into this many columns of hashes.
_BUCKETS = 64
_ODD = np.uint64(0x9E3779B97F4A7C15)

# From the positions of some rows to a hash of what they hold in some columns.
_Bucket: TypeAlias = Callable[[Array], Array]


def find_copies(
    values: Matrix, codes: Array, weights: Array | None
) -> tuple[Array, Array]:
    """Return the first row that each row copies, and how many cases it stands for.

    A whole weight counts as that many equal rows, which are copies or not by the same
    rule. Rows whose code is -1 copy nothing. Default rows take no part in the search,
    and are copies only as often as the median other case of their class, so that an
    oversampled class does not seem to have more of them.
    """
    originals, repeats = np.arange(len(codes)), np.ones(len(codes))
    rows, buckets = np.flatnonzero(codes >= 0), _buckets(values)
    counts = _frequencies(np.ones(len(rows)) if weights is None else weights[rows])
    firsts = _first_equal(buckets, rows)
    totals = np.bincount(firsts, counts, len(rows))
    if totals.max(initial=0) <= 1:
        return originals, repeats
    if np.count_nonzero(totals) <= _FEWEST_KINDS * len(np.unique(codes[rows])):
        repeats[rows] = counts
        return originals, repeats
    is_default = np.zeros(len(rows), dtype=bool)
    is_default[totals > 1] = _are_defaults(values, rows[totals > 0], rows[totals > 1])
    is_default = is_default[firsts]
    defaults, kinds, occurrences = (x[is_default] for x in (rows, firsts, counts))
    repeats[defaults], places = occurrences, np.cumsum(~is_default) - 1
    rows, firsts, counts = (x[~is_default] for x in (rows, places[firsts], counts))
    if np.bincount(firsts, counts).max(initial=0) <= 1:
        return originals, repeats
    classes = codes[rows].astype(np.intp)
    leaders, repeats[rows] = _copies_among(buckets, rows, firsts, classes, counts)
    originals[rows] = rows[leaders]
    case_sizes = np.bincount(leaders, counts, len(rows)) // repeats[rows]
    for k in np.intersect1d(codes[defaults], classes[case_sizes > 0]):
        own_sizes = case_sizes[(classes == k) & (case_sizes > 0)]
        is_own, size = codes[defaults] == k, np.quantile(own_sizes, 0.5, method="lower")
        members = defaults[is_own]
        found, repeats[members] = _in_runs(kinds[is_own], occurrences[is_own], size)
        originals[members] = members[found]
    return originals, repeats


def _copies_among(
    buckets: list[_Bucket], rows: Array, firsts: Array, codes: Array, counts: Array
) -> tuple[Array, Array]:
    """Do what `find_copies` does, for some rows. All arrays have one entry for each.

    `firsts` is the place of each one's first equal among them.
    """
    totals = np.bincount(firsts, counts, len(rows))
    twins = np.full(len(rows), np.inf)
    twins[totals > 1] = _expected_twins(buckets, rows[totals > 0], rows[totals > 1])
    is_mixed = np.bincount(firsts, codes != codes[firsts], len(rows)) > 0
    is_rare = np.zeros(len(rows), dtype=bool)
    for is_below in twins < np.array(_IMPROBABLE)[:, None]:
        n_sets = is_below.sum()
        are_pure = is_mixed[is_below].sum() <= _MIXED * n_sets
        if are_pure or totals[is_below].sum() <= _SMALL_SETS * n_sets:
            is_rare |= is_below
    if is_rare[totals > 1].all():
        return firsts, np.ones(len(rows))
    is_crowded = _has_equal_pairs((x(rows) for x in buckets), firsts, codes, counts)
    is_crowded |= _lacks_distinct_rows(buckets, rows, firsts, codes, counts)
    leaders, shares = _within_classes(firsts, codes, counts, is_crowded)
    is_copied = is_rare[firsts]
    return np.where(is_copied, firsts, leaders), np.where(is_copied, 1, shares)


def _are_defaults(values: Matrix, distinct: Array, repeated: Array) -> Array:
    """Mark the `repeated` rows that hold only gaps, zeros and commonest values.

    The commonest value of a column is that of most `distinct` rows, where it must occur
    twice. If that describes many kinds of row, as in flags that are mostly 1, only
    those of gaps and zeros alone are defaults.
    """
    is_filled = abs(values[repeated].astype(float)) > 0
    is_blank = is_filled.sum(axis=1) == 0
    is_default = np.ones(len(repeated), dtype=bool)
    for j in np.argsort(-is_filled.sum(axis=0), kind="stable"):
        own = dense(values[:, [j]][repeated]).ravel()
        is_empty = np.isnan(own) | (own == 0)
        if is_empty.all() or not np.any(is_default & ~is_blank):
            break
        found, counts = np.unique(dense(values[:, [j]][distinct]), return_counts=True)
        is_default &= is_empty | np.isin(own, found[counts >= counts.max(initial=2)])
    return is_default if is_default.sum() <= 1 + _MIXED * len(distinct) else is_blank


def first_equal_rows(values: Matrix) -> Array:
    """Give each row the position of the first one that equals it, copy or not."""
    return _first_equal(_buckets(values), np.arange(values.shape[0]))


def row_hashes(values: Matrix) -> Array:
    """Give each row a 64-bit hash of its content, whether it is dense or sparse."""
    rows = np.arange(values.shape[0])
    return sum((x(rows) for x in _buckets(values)), np.zeros(len(rows), np.uint64))


def are_whole(weights: Array | None) -> bool:
    """Tell whether the user's weights, if any, are all whole numbers."""
    return weights is None or np.allclose(weights, np.rint(weights), 1e-9, 0)


def _frequencies(weights: Array) -> Array:
    """Say how many rows each row is: one, unless all the weights are whole numbers."""
    are_counts = weights.max(initial=0) < 2**53 and are_whole(weights)
    return np.rint(weights) if are_counts else np.ones(len(weights))


def _first_equal(buckets: list[_Bucket], rows: Array) -> Array:
    """Hash ever more columns, of only those rows that still have a twin."""
    firsts, left = np.arange(len(rows)), np.arange(len(rows))
    keys = np.zeros(len(rows), dtype=np.uint64)
    for done, bucket in enumerate(buckets, start=1):
        keys += bucket(rows[left])
        if done.bit_count() == 1 or done == len(buckets):
            _, kinds, counts = np.unique(keys, return_inverse=True, return_counts=True)
            left, keys = left[counts[kinds] > 1], keys[counts[kinds] > 1]
        if not len(left):
            return firsts
    _, starts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    firsts[left] = left[starts[kinds]]
    return firsts


def _expected_twins(buckets: list[_Bucket], distinct: Array, rows: Array) -> Array:
    """Count the twins that independent columns would give some rows, if not tiny.

    That is the number of distinct rows, times the share of each of the row's values
    among them. The row itself counts as half.
    """
    twins, left = np.full(len(rows), float(len(distinct))), np.arange(len(rows))
    for bucket in buckets:
        column, own = np.sort(bucket(distinct)), bucket(rows[left])
        counts = np.searchsorted(column, own, "right") - np.searchsorted(column, own)
        twins[left] *= (counts - 0.5) / (len(distinct) - 0.5)
        if not len(left := left[twins[left] >= _IMPROBABLE[-1]]):
            break
    return twins


def _has_equal_pairs(
    columns: Iterator[Array], firsts: Array, codes: Array, counts: Array
) -> Array:
    """Tell the classes in which far more pairs of rows are equal than chance predicts.

    Chance is what independent columns give. Columns that go together, such as dummies,
    raise that. By how much is seen between classes, where there are no copies.
    """
    sizes = np.bincount(codes, counts)
    pairs = np.array([sizes * (sizes - 1), sizes * (sizes.sum() - sizes)])

    def equal_pairs(keys: Array) -> Array:
        kinds = np.unique(keys, return_inverse=True)[1]
        cells = np.unique(kinds * len(sizes) + codes, return_inverse=True)[1]
        own, anyone = (
            np.bincount(codes, counts * np.bincount(x, counts)[x])
            for x in (cells, kinds)
        )
        return np.array([own - sizes, anyone - own])

    expected = pairs.copy()
    for column in columns:
        expected *= equal_pairs(column) / np.maximum(pairs, 1)
    within, between = equal_pairs(firsts)
    chance = expected[0] / 2 * max(1, (between.sum() + 1) / (expected[1].sum() + 1))
    return within / 2 > _EXCESS * (chance + np.sqrt(chance) + 1)


def _lacks_distinct_rows(
    buckets: list[_Bucket], rows: Array, firsts: Array, codes: Array, counts: Array
) -> Array:
    """Tell the classes that would have far more distinct rows with shuffled columns.

    Columns that go together raise that gain in every class, and so does size. So each
    class is compared with the largest other one, on as many rows. Unlike equal pairs,
    this is not swamped by the commonest rows.
    """
    rng, sizes = np.random.default_rng(0), np.bincount(codes, counts)
    kinds, starts = np.unique(codes * len(rows) + firsts, return_inverse=True)
    totals, classes = np.bincount(starts, counts), kinds // len(rows)
    kinds = rows[kinds % len(rows)]
    order = np.argsort(sum(bucket(kinds) for bucket in buckets))  # by their contents

    def gain(k: int | np.integer, size: int) -> float:
        own = order[classes[order] == k]
        # Rows at even steps: no kind is drawn more often than it occurs.
        steps = (np.arange(size) + 0.5) * sizes[k] / size
        drawn = kinds[own[np.searchsorted(np.cumsum(totals[own]), steps)]]
        shuffled = sum(rng.permutation(bucket(drawn)) for bucket in buckets)
        return len(np.unique(shuffled)) / len(np.unique(drawn))

    is_lacking, largest = np.zeros(len(sizes), dtype=bool), np.argsort(-sizes)
    # The gain is at most the number of rows for each distinct one.
    for k in np.flatnonzero(sizes > _EXCESS * np.bincount(classes)):
        other = largest[largest != k][:1]
        if size := int(min(sizes[k], sizes[other].sum(), _COUNTED_ROWS)):
            is_lacking[k] = gain(k, size) > _EXCESS * max(1, gain(other[0], size))
    return is_lacking


def _within_classes(
    firsts: Array, codes: Array, counts: Array, is_crowded: Array
) -> tuple[Array, Array]:
    """Return what `find_copies` does, for rows that might agree by chance.

    In a crowded class all equal rows are copies. In another, a factor that the counts
    of all its rows share is a class weight, so that many rows make one case.
    """
    kinds = np.unique(firsts * len(is_crowded) + codes, return_inverse=True)[1]
    totals = np.bincount(kinds, counts).astype(np.int64)
    classes, factors = np.empty_like(totals), np.zeros(len(is_crowded), dtype=np.int64)
    classes[kinds] = codes
    np.gcd.at(factors, classes, totals)
    factors[np.bincount(classes, minlength=len(factors)) < _LEAST_KINDS] = 1
    sizes = np.where(
        is_crowded[classes] & (factors[classes] == 1), totals, factors[classes]
    )
    return _in_runs(kinds, counts, sizes[kinds])


def _in_runs(kinds: Array, counts: Array, sizes: Array | float) -> tuple[Array, Array]:
    """Cut the rows of each kind into cases of `sizes` rows, a number or one a row.

    Return the first row of each row's case, and the cases that its count stands for.
    """
    order, totals = np.argsort(kinds, kind="stable"), np.bincount(kinds, counts)
    before = np.cumsum(counts[order]) - counts[order]
    before -= (np.cumsum(totals) - totals)[kinds[order]]
    runs = before // np.broadcast_to(sizes, kinds.shape)[order]
    is_new = (np.diff(runs, prepend=-1) != 0) | (before == 0)
    leaders = np.empty_like(order)
    leaders[order] = order[is_new][np.cumsum(is_new) - 1]
    return leaders, np.maximum(counts // sizes, 1)


def _buckets(values: Matrix) -> list[_Bucket]:
    """Make a function for each of `_BUCKETS` interleaved sets of columns."""
    n_rows, width = values.shape
    stored = sparse.csc_array(values) if sparse.issparse(values) else None

    def bucket(columns: Array) -> _Bucket:
        def hashes(rows: Array) -> Array:
            if stored is None:
                block = values[:, columns[0] :: _BUCKETS][rows]
                return _hashed(block, columns).sum(axis=1)
            block, totals = stored[:, columns], np.zeros(n_rows, dtype=np.uint64)
            owners = columns.repeat(np.diff(block.indptr))
            np.add.at(totals, block.indices, _hashed(block.data, owners))
            return totals[rows]

        return hashes

    return [bucket(np.arange(b, width, _BUCKETS)) for b in range(min(width, _BUCKETS))]


def _hashed(cells: Array, columns: Array) -> Array:
    """Scramble the bits of each cell with its column. Zero gives zero."""
    floats = np.add(cells, 0.0, dtype=float)  # which also turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(np.uint64)
    for factor in (2 * columns.astype(np.uint64) + np.uint64(1)) * _ODD, _ODD:
        bits ^= bits >> np.uint64(32)
        bits *= factor
    return bits ^ (bits >> np.uint64(29))
