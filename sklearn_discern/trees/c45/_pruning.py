"""Error-based pruning, after Quinlan's "C4.5: Programs for Machine Learning".

A split gives way to a leaf, or to its own largest branch. `collapsed_nodes` does the
first for any trees, from their counts; `Pruner` does both for C4.5's own.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtri
from sklearn.utils import Bunch

from ..._input.options import check_size
from ..._typing import Array
from .._nodes import Nodes, cut, preorder, subtree_sums
from ._growing import Runs, Training
from ._routing import (
    Parts,
    as_nodes,
    children,
    generations,
    joined_parts,
    send_down,
)

# C4.5 interpolates the normal deviate of a confidence level in this table.
_CONFIDENCES = (0, 0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.4, 1)
_DEVIATES = (4, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0)

# A split must save more training errors than this.
_LEAST_SAVING = 1e-3

# The simpler tree is taken even if it is predicted to make this many more errors.
_MARGIN = 0.1

# For each split, raising sends the rows with gaps through every depth below it. That
# takes about a minute at this limit.
MAX_DEPTH_WITH_GAPS = 1000


def predicted_errors(
    errors: Array, sizes: Array, confidence: float, deviate: float | None = None
) -> Array:
    """Return N * U(E, N): the errors that C4.5 expects of leaves on new rows.

    `deviate` is the confidence level's normal deviate; by default, Quinlan's.
    """
    if deviate is None:
        deviate = float(np.interp(confidence, _CONFIDENCES, _DEVIATES))
    at_zero = sizes * (1 - confidence ** (1 / sizes))
    from_one = _upper_limit(np.maximum(errors, 1), sizes, deviate)
    return np.where(errors < 1, at_zero + errors * (from_one - at_zero), from_one)


def _upper_limit(errors: Array, n: Array, z: float) -> Array:
    """Return N * U(E, N) for one error or more, by the normal approximation."""
    a = np.minimum(errors + 0.5, n)
    rate = (a + z**2 / 2 + z * np.sqrt(a * (1 - a / n) + z**2 / 4)) / (n + z**2)
    return np.where(errors + 0.5 >= n, errors + 0.67 * (n - errors), n * rate)


def collapsed_nodes(
    nodes: Nodes, counts: Array, labels: Array, confidence: float
) -> Array:
    """Mark, from the bottom up, the splits that are better replaced by a leaf."""
    sizes = counts.sum(axis=1)
    errors = sizes - counts[np.arange(len(counts)), labels]
    as_leaf, as_subtree, filled = np.zeros_like(sizes), np.zeros_like(sizes), sizes > 0
    as_leaf[filled] = predicted_errors(errors[filled], sizes[filled], confidence)
    is_leaf = nodes.is_leaf
    as_subtree[is_leaf] = np.inf
    for parents, below in reversed(nodes.branches):
        leaf, subtree = as_leaf[below], as_subtree[below]
        as_subtree[parents] += np.where(leaf <= subtree + _MARGIN, leaf, subtree)
    return ~is_leaf & (as_leaf <= as_subtree + _MARGIN)


class Pruner:
    """Changes a tree in place, and keeps track of the training rows at its leaves.

    Nodes keep their numbers until `finish`. In depth-first order the nodes below a
    node fill one span, and pruning moves no node out of a span, so sums over subtrees
    need no walk.
    """

    def __init__(self, tree: Bunch, data: Training, parts: Parts) -> None:
        self.tree, self.data, self.parts = tree, data, parts
        self.n_nodes = len(tree.feature)
        self.grown = as_nodes(tree)
        self.start, sizes = preorder(self.grown)
        self.stop = self.start + sizes

    def drop_useless_splits(self) -> None:
        """Make a leaf of each subtree that corrects no training error."""
        counts = self.data.counts(self.parts, self.n_nodes)
        as_subtree = subtree_sums(self.grown, _errors(counts))
        as_leaf = _errors(subtree_sums(self.grown, counts))
        useless = as_subtree >= as_leaf - _LEAST_SAVING
        _, leaf_map = cut(self.grown, useless)
        self._make_leaves(np.unique(leaf_map[useless]))

    def prune(self, confidence: float, raising: bool) -> None:
        """Prune each split after those below it, as many at a time as are ready."""
        if raising and self.has_gaps.any():
            check_size(
                len(generations(self.tree)) - 1,
                MAX_DEPTH_WITH_GAPS,
                "tests in depth for subtree raising with missing values",
                "Set subtree_raising=False, or fill the gaps first with "
                "sklearn.impute.SimpleImputer.",
            )
        waiting = self._splits_above(self.parts)
        while waiting.any():
            ready = self._lowest(waiting)
            waiting[ready] = False
            waiting |= self._prune_splits(ready, confidence, raising)

    def finish(self) -> Bunch:
        """Return the nodes that are left, with their counts and probabilities."""
        kept = np.concatenate(generations(self.tree))
        numbers = np.full(self.n_nodes + 1, -1)
        numbers[kept] = np.arange(len(kept))
        tree = Bunch(**{key: field[kept] for key, field in self.tree.items()})
        tree.first_child = numbers[tree.first_child]
        parts = self.parts._replace(nodes=numbers[self.parts.nodes])
        tree.counts = subtree_sums(as_nodes(tree), self.data.counts(parts, len(kept)))
        # An empty leaf predicts as its parent does.
        nodes = np.arange(len(kept))
        parents = np.append(0, np.repeat(nodes, tree.n_children))
        tree.proba = tree.counts[np.where(tree.counts.any(axis=1), nodes, parents)]
        tree.proba /= tree.proba.sum(axis=1, keepdims=True)
        return tree

    def _prune_splits(self, splits: Array, confidence: float, raising: bool) -> Array:
        """Keep or replace some splits. Mark those that must then be pruned again."""
        owners = self._owners(splits)
        parts = self.parts.take(owners[self.parts.nodes] >= 0)
        merged = parts._replace(nodes=splits[owners[parts.nodes]])
        as_leaf = self._predicted_errors(merged, owners, confidence)
        as_subtree = self._predicted_errors(parts, owners, confidence)
        again = np.zeros(self.n_nodes, dtype=bool)
        if not raising:
            self._make_leaves(splits[as_leaf <= as_subtree + _MARGIN])
            return again

        largest = self._largest_children(splits, parts)
        stayed, moved = self._raise_branches(parts, largest, owners)
        as_branch = self._predicted_errors(
            joined_parts([stayed, moved]), owners, confidence
        )
        to_leaf = as_leaf <= np.minimum(as_subtree, as_branch) + _MARGIN
        to_branch = ~to_leaf & (as_branch <= as_subtree + _MARGIN)
        if to_branch.any():
            lifted = (owners >= 0) & to_branch[owners]
            stayed, moved = (x.take(lifted[x.nodes]) for x in (stayed, moved))
            others = self.parts.take(~lifted[self.parts.nodes])
            self.parts = joined_parts([others, stayed, moved])
            for field in self.tree.values():
                field[splits[to_branch]] = field[largest[to_branch]]
            self._clear(largest[to_branch])
            again = self._splits_above(moved) & lifted
        self._make_leaves(splits[to_leaf])
        return again

    def _predicted_errors(
        self, parts: Parts, owners: Array, confidence: float
    ) -> Array:
        """Sum, for each owner, the errors predicted of the leaves that hold `parts`."""
        filled = np.bincount(parts.nodes, parts.weights, self.n_nodes) > 0
        leaves, numbers = np.flatnonzero(filled), np.cumsum(filled) - 1
        places = np.maximum(numbers, 0)[parts.nodes]
        counts = self.data.counts(parts._replace(nodes=places), len(leaves))
        return np.bincount(owners[leaves], leaf_costs(counts, confidence))

    def _raise_branches(
        self, parts: Parts, largest: Array, owners: Array
    ) -> tuple[Parts, Parts]:
        """Send all the rows of some splits down their `largest` branches.

        Return the parts that stay where they are, which are the complete rows of
        those branches, and the others at their new leaves.
        """
        has_gaps = self.has_gaps
        stays = (self._owners(largest)[parts.nodes] >= 0) & ~has_gaps[parts.rows]
        stayed, moved = parts.take(stays), parts.take(~stays)
        moved = moved._replace(nodes=largest[owners[moved.nodes]])
        if has_gaps.any():
            moved = _merge_parts(moved, len(has_gaps))
        sizes = self._sum_below(stayed.nodes, stayed.weights)
        return stayed, send_down(self.tree, self.data.X, moved, sizes, training=True)

    def _largest_children(self, splits: Array, parts: Parts) -> Array:
        """Find each split's heaviest child: the last, in a tie."""
        nodes = children(self.tree, splits)[::-1]
        families = Runs(np.repeat(splits, self.tree.n_children[splits])[::-1])
        sizes = self._sum_below(parts.nodes, parts.weights)
        return nodes[families.first_best(sizes[nodes])][::-1]

    @cached_property
    def has_gaps(self) -> Array:
        """Mark the rows that lack a value which the tree may ask for."""
        values = self.data.X[:, np.unique(self.tree.feature[self.tree.feature >= 0])]
        is_nan = values != values  # np.isnan takes no sparse array
        return is_nan.sum(axis=1) > 0

    def _sum_below(self, nodes: Array, values: Array | None = None) -> Array:
        """Add up, for every node, the values at those of `nodes` in its subtree."""
        sums = np.cumsum(np.bincount(self.start[nodes] + 1, values, self.n_nodes + 1))
        return sums[self.stop] - sums[self.start]

    def _splits_above(self, parts: Parts) -> Array:
        """Mark the splits that have any of some parts below them."""
        return (self._sum_below(parts.nodes) > 0) & (self.tree.n_children > 0)

    def _lowest(self, marked: Array) -> Array:
        """List the marked nodes that have no other below them."""
        return np.flatnonzero(marked & (self._sum_below(np.flatnonzero(marked)) == 1))

    def _owners(self, roots: Array) -> Array:
        """Tell which of some separate subtrees each node is in, or -1."""
        steps = np.zeros(self.n_nodes + 1, dtype=np.intp)
        steps[self.start[roots]] = np.arange(1, len(roots) + 1)
        steps[self.stop[roots]] -= np.arange(1, len(roots) + 1)
        return np.cumsum(steps)[self.start] - 1

    def _make_leaves(self, nodes: Array) -> None:
        """Replace some separate subtrees by leaves, which take their rows."""
        if len(nodes):
            owners = self._owners(nodes)
            leaves = np.where(owners >= 0, nodes[owners], np.arange(self.n_nodes))
            self.parts = self.parts._replace(nodes=leaves[self.parts.nodes])
            self._clear(nodes)

    def _clear(self, nodes: Array) -> None:
        """Remove the tests and the children of some nodes."""
        tree = self.tree
        tree.first_child[nodes] = tree.feature[nodes] = -1
        tree.n_children[nodes], tree.threshold[nodes] = 0, np.nan


def leaf_costs(counts: Array, confidence: float) -> Array:
    """Return the errors predicted of leaves, with J48's two changes to C4.5's.

    The normal deviate is exact. And where the continuity correction would leave no
    row right, which takes fractional rows, every row is predicted to be wrong.
    """
    errors, sizes = _errors(counts), np.maximum(counts.sum(axis=1), 1e-100)
    deviate = -ndtri(confidence)
    at_zero = predicted_errors(np.zeros_like(errors), sizes, confidence, deviate)
    return np.where(
        np.maximum(errors, 1) + 0.5 >= sizes,
        at_zero + np.minimum(errors, 1) * (np.maximum(sizes, 1) - at_zero),
        predicted_errors(errors, sizes, confidence, deviate),
    )


def _errors(counts: Array) -> Array:
    """Return the weight outside each node's largest class."""
    return counts.sum(axis=1) - counts.max(axis=1)


def _merge_parts(parts: Parts, n_rows: int) -> Parts:
    """Merge the parts of one row that are at one node."""
    keys, which = np.unique(parts.nodes * n_rows + parts.rows, return_inverse=True)
    return Parts(keys % n_rows, keys // n_rows, np.bincount(which, parts.weights))
