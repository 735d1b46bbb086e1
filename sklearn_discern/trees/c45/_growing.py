"""Growing a C4.5 tree depth by depth, on columns that are sorted once.

The tests of all the open nodes of one depth are chosen at once, after Quinlan, "C4.5:
Programs for Machine Learning", and "Improved Use of Continuous Attributes in C4.5".
With ``f(w) = w log2(w)``, a set of weight W whose classes weigh w_k holds
``f(W) - sum f(w_k)`` bits, so every gain is a sum of such terms.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from ..._engine.blocks import dense
from ..._input.options import check_size
from ..._typing import Array, Matrix
from ._routing import (
    TIE,
    Parts,
    check_copies,
    class_counts,
    joined_parts,
    ranges,
    step_down,
)

# The class counts and the probabilities take 800 MB each at this limit.
MAX_NODE_CELLS = 100_000_000

# A tree of this depth takes minutes.
MAX_DEPTH = 10_000

# A column with this many levels for each row is left out of the average gain.
_MANY_LEVELS = 0.3

# Columns are searched together up to this many values, which the cache can hold.
_BLOCK_CELLS = 2**15

# Each side of a threshold needs this share of the weight of an average class, but
# never more than this many rows.
_SIDE_SHARE, _SIDE_CAP = 0.1, 25

# A test may fall short of the average gain by this many bits.
_GAIN_SLACK = 1e-3

# A value at the middle of a gap counts as below it, however it was rounded.
_MIDDLE = 0.5 + 1e-5


class Training(NamedTuple):
    """The rows to learn from."""

    X: Matrix  # an array, or CSR; categories are codes, and missing values NaN
    labels: Array
    weights: Array  # positive, in rows
    n_classes: int
    n_levels: Array  # by column; 0 for numbers

    def counts(self, parts: Parts, n_nodes: int) -> Array:
        """Add up the weights of some parts, in the shape (n_nodes, n_classes)."""
        shape = n_nodes, self.n_classes
        return class_counts(parts.nodes, self.labels[parts.rows], parts.weights, shape)


class _Block(NamedTuple):
    """Some columns' values at the open nodes, in the order of `SortedValues`."""

    parts: Array
    columns: Array
    values: Array


class SortedValues(NamedTuple):
    """Known values. Those of one node and column lie together, in rising order."""

    nodes: Array
    columns: Array
    values: Array
    labels: Array
    weights: Array


class Tests(NamedTuple):
    """The best test of some columns at some nodes."""

    nodes: Array
    columns: Array
    gains: Array
    ratios: Array
    thresholds: Array


class Runs:
    """The stretches of some arrays along which none of them changes."""

    def __init__(self, *keys: Array) -> None:
        changes = np.zeros(len(keys[0]), dtype=bool)
        changes[:1] = True
        for key in keys:
            changes[1:] |= key[1:] != key[:-1]
        self.starts = np.flatnonzero(changes)
        self.lengths = np.append(self.starts[1:], len(changes)) - self.starts

    def spread(self, by_run: Array) -> Array:
        return np.repeat(by_run, self.lengths)

    def ids(self) -> Array:
        return self.spread(np.arange(len(self.starts)))

    def sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def cumsum(self, values: Array) -> Array:
        sums = np.cumsum(values)
        sums -= self.spread(sums[self.starts] - values[self.starts])
        return sums

    def first_best(self, values: Array) -> Array:
        """Find the first value of each run that ties with its largest."""
        tops = np.maximum.reduceat(values, self.starts)
        tied = np.flatnonzero(values >= self.spread(tops - TIE))
        return tied[np.searchsorted(tied, self.starts)]


def grow(data: Training, min_leaf: float) -> tuple[Bunch, Parts]:
    """Return the full tree, and the parts of the rows at its leaves."""
    layers, arrived = [], []
    n_nodes, n_copies = 0, -len(data.labels)
    for layer, finished in _layers(data, min_leaf):
        arrived.append(finished._replace(nodes=finished.nodes + n_nodes))
        n_nodes += len(layer.feature)
        n_copies += len(finished.rows)
        first_child = np.where(layer.n_children, layer.first_child + n_nodes, -1)
        layers.append(layer | {"first_child": first_child})
        check_size(
            len(layers) - 1,
            MAX_DEPTH,
            "tests in depth",
            "Raise min_samples_leaf, or drop any column that only numbers the rows.",
        )
        check_size(
            (n_nodes + layer.n_children.sum()) * data.n_classes,
            MAX_NODE_CELLS,
            "nodes times classes",
            "Raise min_samples_leaf, or merge rare classes or rare levels.",
        )
        check_copies(n_copies, "rows")
    tree = Bunch(**{key: np.concatenate([x[key] for x in layers]) for key in layers[0]})
    return tree, joined_parts(arrived)


def _layers(data: Training, min_leaf: float) -> Iterator[tuple[Bunch, Parts]]:
    """Yield the nodes of each depth, numbered from 0, and the parts that end there."""
    rows = np.arange(len(data.labels))
    parts = Parts(rows, np.zeros_like(rows), data.weights)
    counts, blocks = data.counts(parts, 1), list(_sorted_blocks(data))
    n_values = sum(len(block.parts) for block in blocks)
    while True:
        layer = _choose_tests(data, blocks, parts, counts, min_leaf)
        goes_on = layer.n_children[parts.nodes] > 0
        yield layer, parts.take(~goes_on)
        if not (n_below := int(layer.n_children.sum())):
            return
        below, origins = step_down(
            layer, data.X, parts.take(goes_on), np.zeros(n_below), training=True
        )
        counts = data.counts(below, n_below)
        successors = np.flatnonzero(_is_open(counts, min_leaf)[below.nodes])
        origins = np.flatnonzero(goes_on)[origins[successors]]
        copies = np.bincount(origins, minlength=len(goes_on))
        if copies.max() > 1:
            needed = sum(int(copies[block.parts].sum()) for block in blocks)
            check_copies(needed - n_values, "values")
        branches = below.nodes[successors] - layer.first_child[parts.nodes[origins]]
        _follow(blocks, copies, successors, branches)
        parts = below


def _is_open(counts: Array, min_leaf: float) -> Array:
    """Tell the nodes that are mixed, and heavy enough for two branches."""
    sizes = counts.sum(axis=1)
    return (sizes >= 2 * min_leaf - TIE) & (sizes - counts.max(axis=1) > TIE)


def _choose_tests(
    data: Training, blocks: list[_Block], parts: Parts, counts: Array, min_leaf: float
) -> Bunch:
    """Return the nodes of one depth, with their children numbered from 0."""
    feature, threshold = np.full(len(counts), -1), np.full(len(counts), np.nan)
    n_children = np.zeros(len(counts), dtype=np.intp)
    if found := list(_candidates(data, blocks, parts, counts, min_leaf)):
        tests = Tests(*map(np.concatenate, zip(*found, strict=True)))
        few_levels = data.n_levels < _MANY_LEVELS * data.weights.sum() - TIE
        best = _best_tests(tests, few_levels if few_levels.any() else ~few_levels)
        feature[best.nodes], threshold[best.nodes] = best.columns, best.thresholds
        n_children[best.nodes] = np.maximum(data.n_levels[best.columns], 2)
    return Bunch(
        first_child=np.cumsum(n_children) - n_children,
        n_children=n_children,
        feature=feature,
        threshold=threshold,
    )


def _candidates(
    data: Training, blocks: list[_Block], parts: Parts, counts: Array, min_leaf: float
) -> Iterator[Tests]:
    """Yield, a block of columns at a time, each column's best test at each node."""
    labels, sizes = data.labels[parts.rows], counts.sum(axis=1)
    for at, columns, values in blocks:
        cells = SortedValues(
            parts.nodes[at], columns, values, labels[at], parts.weights[at]
        )
        if sparse.issparse(data.X):
            cells = _with_zeros(cells, counts)
        if not len(cells.nodes):
            continue
        if data.n_levels[columns[0]]:
            yield _level_tests(cells, sizes, min_leaf)
        else:
            yield _threshold_tests(cells, sizes, data.n_classes, min_leaf)


def _with_zeros(cells: SortedValues, counts: Array) -> SortedValues:
    """Add the zeros that a sparse X leaves out, as one cell a class, and drop NaN."""
    runs = Runs(cells.nodes, cells.columns)
    whole = counts[cells.nodes[runs.starts]]
    rest = whole - class_counts(runs.ids(), cells.labels, cells.weights, whole.shape)
    run, labels = np.nonzero(rest > 1e-12 * whole)  # less is rounding
    first = runs.starts[run]
    nodes, columns, values = cells.nodes[first], cells.columns[first], np.zeros(1)
    zeros = SortedValues(nodes, columns, values, labels, rest[run, labels])
    places = first + runs.sum(cells.values < 0)[run]
    filled = SortedValues(
        *(np.insert(old, places, new) for old, new in zip(cells, zeros, strict=True))
    )
    known = ~np.isnan(filled.values)
    return filled if known.all() else SortedValues(*(field[known] for field in filled))


def _sorted_blocks(data: Training) -> Iterator[_Block]:
    """Sort each column by value and then by class. A block is of one kind."""
    if sparse.issparse(data.X):
        yield from _sparse_blocks(data)
        return
    by_class = np.argsort(data.labels, kind="stable")
    width = max(1, _BLOCK_CELLS // len(by_class))
    for kind in np.flatnonzero(data.n_levels == 0), np.flatnonzero(data.n_levels):
        for start in range(0, len(kind), width):
            columns = kind[start : start + width].astype(np.int32)
            values = data.X[np.ix_(by_class, columns)].T.astype(float, order="C")
            order = np.argsort(values, kind="stable")
            values = np.take_along_axis(values, order, axis=1)
            known = ~np.isnan(values)
            columns = np.repeat(columns, known.sum(axis=1))
            yield _Block(by_class[order[known]], columns, values[known])


def _sparse_blocks(data: Training) -> Iterator[_Block]:
    """Keep only the stored values, with NaN last in its column."""
    X = data.X.tocoo()
    order = np.lexsort((X.data, X.col))
    order = order[X.data[order] != 0]
    block = _Block(
        X.row[order].astype(np.intp), X.col[order], X.data[order].astype(float)
    )
    # `_with_zeros` may add a cell for each class to each value.
    size = max(1, 16 * _BLOCK_CELLS // max(16, data.n_classes))
    cuts = np.unique(np.searchsorted(block.columns, block.columns[::size]))[1:]
    yield from map(_Block, *(np.split(field, cuts) for field in block))


def _follow(
    blocks: list[_Block], copies: Array, successors: Array, branches: Array
) -> None:
    """Hand the values of each part, in place, to its `copies` among the `successors`.

    A stable sort by branch keeps the values of each child together and in order.
    """
    first, divided = np.cumsum(copies) - copies, copies.max() > 1
    branches = branches.astype(np.min_scalar_type(branches.max(initial=0)))
    for b, (at, columns, values) in enumerate(blocks):
        if divided:
            kept = np.repeat(np.arange(len(at)), copies[at])
            successor = ranges(first[at], copies[at])
        else:
            kept = np.flatnonzero(copies[at] > 0)
            successor = first[at[kept]]
        order = np.argsort(branches[successor], kind="stable")
        kept = kept[order]
        blocks[b] = _Block(successors[successor[order]], columns[kept], values[kept])
    blocks[:] = [block for block in blocks if len(block.parts)]


def _xlog2x(weights: Array) -> Array:
    return weights * np.log2(np.maximum(weights, np.finfo(float).tiny))


def _cut_bits(left: Array, totals: Array, runs: Runs) -> Array:
    """Return the bits that tell the `left` of each run's total from the rest."""
    return (
        runs.spread(_xlog2x(totals))
        - _xlog2x(left)
        - _xlog2x(runs.spread(totals) - left)
    )


def _by_class(cells: SortedValues, ids: Array) -> tuple[Array, Runs]:
    """Order the cells so that each class of each node and column is a run."""
    order = np.argsort(cells.labels, kind="stable")
    return order, Runs(cells.labels[order], ids[order])


def _cut_bits_in_classes(cells: SortedValues, runs: Runs) -> Array:
    """Sum `_cut_bits` over the classes, for a cut after each cell.

    Passing a cell changes the term of its own class only, so the cost does not depend
    on the number of classes.
    """
    order, classes = _by_class(cells, runs.ids())
    weights = cells.weights[order]
    bits = _cut_bits(classes.cumsum(weights), classes.sum(weights), classes)
    changes = np.empty(len(order))
    bits[1:] -= bits[:-1].copy()  # each run ends at zero
    changes[order] = bits
    return runs.cumsum(changes)


def _threshold_tests(
    cells: SortedValues, sizes: Array, n_classes: int, min_leaf: float
) -> Tests:
    """Find the threshold of most gain, where it pays for having been chosen."""
    runs = Runs(cells.nodes, cells.columns)
    nodes, values = cells.nodes[runs.starts], cells.values
    total, known = sizes[nodes], runs.sum(cells.weights)
    left = runs.cumsum(cells.weights)
    side = (_SIDE_SHARE * known / n_classes).clip(max=_SIDE_CAP).clip(min_leaf)
    allowed = (left >= runs.spread(side - TIE)) & (
        left <= runs.spread(known - side + TIE)
    )
    allowed[:-1] &= values[:-1] < values[1:]
    allowed[runs.starts + runs.lengths - 1] = False

    bits = _cut_bits(left, known, runs) - _cut_bits_in_classes(cells, runs)
    gains = np.where(allowed, bits / runs.spread(total), -1)
    best = runs.first_best(gains)
    gains = gains[best] - np.log2(np.maximum(runs.sum(allowed), 1)) / total

    pays = gains > TIE
    best, gains, known = best[pays], gains[pays], known[pays]
    branches = _xlog2x(left[best]) + _xlog2x(known - left[best])
    return Tests(
        nodes[pays],
        cells.columns[best],
        gains,
        _gain_ratio(gains, branches, known, total[pays]),
        _middle(values[best], values[best + 1]),
    )


def _middle(low: Array, high: Array) -> Array:
    """Return the middle of each gap between two values, which stays below `high`."""
    return np.minimum(low + _MIDDLE * (high - low), np.nextafter(high, low))


def _level_tests(cells: SortedValues, sizes: Array, min_leaf: float) -> Tests:
    """Score a branch for each level, where two branches have the weight `min_leaf`."""
    runs = Runs(cells.nodes, cells.columns)
    ids, weights = runs.ids(), cells.weights
    levels, both = Runs(ids, cells.values), Runs(ids, cells.values, cells.labels)
    order, classes = _by_class(cells, ids)
    by_level = levels.sum(weights)
    branches = np.bincount(ids[levels.starts], _xlog2x(by_level))
    known = runs.sum(weights)

    before = _xlog2x(known) - np.bincount(
        ids[order[classes.starts]], _xlog2x(classes.sum(weights[order]))
    )
    after = branches - np.bincount(ids[both.starts], _xlog2x(both.sum(weights)))

    allowed = np.bincount(ids[levels.starts], by_level >= min_leaf - TIE) >= 2
    first = runs.starts[allowed]
    total = sizes[cells.nodes[first]]
    gains = (before - after)[allowed] / total
    return Tests(
        cells.nodes[first],
        cells.columns[first],
        gains,
        _gain_ratio(gains, branches[allowed], known[allowed], total),
        np.full(len(first), np.nan),
    )


def _gain_ratio(gains: Array, branches: Array, known: Array, total: Array) -> Array:
    """Divide by the split information, in which the unknown are one more branch."""
    information = (_xlog2x(total) - branches - _xlog2x(total - known)) / total
    return gains / np.maximum(information, TIE)


def _best_tests(tests: Tests, in_average: Array) -> Tests:
    """Choose each node's best gain ratio among the tests of at least average gain.

    `in_average` marks the columns that count toward the average. The first column
    wins a tie, and a node with no useful test is left out.
    """
    counted = in_average[tests.columns]
    number = np.bincount(tests.nodes, counted)[tests.nodes]
    summed = np.bincount(tests.nodes, tests.gains * counted)[tests.nodes]
    enough = (number > 0) & (
        tests.gains >= summed / np.maximum(number, 1) - _GAIN_SLACK
    )
    fit = np.flatnonzero(enough & (tests.ratios > TIE))
    fit = fit[np.lexsort((tests.columns[fit], tests.nodes[fit]))]
    chosen = fit[Runs(tests.nodes[fit]).first_best(tests.ratios[fit])]
    return Tests(*(field[chosen] for field in tests))


def lower_thresholds(tree: Bunch, X: Matrix) -> None:
    """Lower each threshold, in place, to the nearest value in the training rows."""
    cuts = np.flatnonzero(~np.isnan(tree.threshold))
    X = X.tocsc() if sparse.issparse(X) else X
    for j in np.unique(tree.feature[cuts]):
        values = np.unique(dense(X[:, [j]]))
        nodes = cuts[tree.feature[cuts] == j]
        below = np.searchsorted(values, tree.threshold[nodes], side="right") - 1
        tree.threshold[nodes] = values[below]
