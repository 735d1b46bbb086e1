"""The one form of a tree, in flat arrays, and walks over it a level at a time.

One set of arrays may hold many trees, and a node may have many children. Nothing
recurses, and nothing assumes an order of the nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._typing import Array


class Nodes(NamedTuple):
    """The shape of some trees, laid end to end. No walk visits a stray node."""

    roots: Array
    levels: list[Array]  # the nodes that split, by depth
    # Parents and one child of each, shallowest first. No pair repeats a parent.
    branches: list[tuple[Array, Array]]
    owners: Array  # each node's tree, counted from 0

    @property
    def splits(self) -> Array:
        """The nodes that split, shallowest first."""
        return np.concatenate([self.roots[:0], *self.levels])

    @property
    def is_leaf(self) -> Array:
        """A mask of the nodes that do not split."""
        mask = np.ones(len(self.owners), dtype=bool)
        mask[self.splits] = False
        return mask


@dataclass(frozen=True)
class Trees:
    """Some trees of a model."""

    numbers: Array  # the place of each among the model's trees
    nodes: Nodes
    features: Array  # the column that each split tests
    values: Array  # what each node would predict as a leaf: class shares, or a margin


def lay_out(sizes: Array, n_children: Array, children: Array) -> Nodes:
    """Arrange trees of some sizes, each with its root first.

    `children` lists the children of the first node, then of the second, and so on.
    """
    roots, firsts = np.cumsum(sizes) - sizes, np.cumsum(n_children) - n_children
    levels, branches, frontier = [], [], roots
    while len(parents := frontier[n_children[frontier] > 0]):
        levels.append(parents)
        pairs: list[tuple[Array, Array]] = []
        while len(parents):
            pairs.append((parents, children[firsts[parents] + len(pairs)]))
            parents = parents[n_children[parents] > len(pairs)]
        branches += pairs
        frontier = np.concatenate([reached for _, reached in pairs])
    return Nodes(roots, levels, branches, np.repeat(np.arange(len(sizes)), sizes))


def lay_out_binary(lefts: Sequence[Array], rights: Sequence[Array]) -> Nodes:
    """Arrange trees that each number their own nodes. A leaf's left child is -1."""
    sizes = np.array([len(left) for left in lefts])
    left, right = np.concatenate(lefts), np.concatenate(rights)
    splits = np.flatnonzero(left >= 0)
    shifts = np.repeat(np.cumsum(sizes) - sizes, sizes)[splits]
    children = np.column_stack([left[splits] + shifts, right[splits] + shifts])
    return lay_out(sizes, 2 * (left >= 0), children.ravel())


def cut(nodes: Nodes, collapsed: Array) -> tuple[Nodes, Array]:
    """Turn the collapsed nodes into leaves. Every node keeps its number.

    Also return the leaf map: each node's highest collapsed ancestor, or else itself.
    """
    leaf_map = np.arange(len(nodes.owners))
    for parents, children in nodes.branches:
        gone = collapsed[leaf_map[parents]]
        leaf_map[children[gone]] = leaf_map[parents[gone]]
    kept = ~collapsed[leaf_map]
    pruned = nodes._replace(
        levels=[level[kept[level]] for level in nodes.levels],
        branches=[(up[kept[up]], down[kept[up]]) for up, down in nodes.branches],
    )
    return pruned, leaf_map


def subtree_sums(nodes: Nodes, values: Array) -> Array:
    """Add to each node's values those of all its descendants."""
    sums = values.copy()
    for parents, children in reversed(nodes.branches):
        sums[parents] = sums.take(parents, 0) + sums.take(children, 0)
    return sums


def leaf_means(nodes: Nodes, values: Array, weights: Array) -> Array:
    """Give each node the weighted mean of the values of the leaves below it."""
    is_leaf = nodes.is_leaf
    weights = np.maximum(weights, 1e-100) * is_leaf  # weightless leaves count alike
    means = subtree_sums(nodes, weights * values) / subtree_sums(nodes, weights)
    return np.where(is_leaf, values, means)


def topmost_splits(nodes: Nodes, features: Array) -> Array:
    """Find the splits that have no ancestor on the same feature.

    Numbered in preorder, a subtree is an interval. With each feature's intervals
    moved to a stretch of their own, a split is topmost if no earlier one covers it.
    """
    splits = nodes.splits
    starts, sizes = preorder(nodes)
    starts = features[splits].astype(np.int64) * len(features) + starts[splits]
    order = np.argsort(starts)
    starts, splits = starts[order], splits[order]
    covered_until = np.maximum.accumulate(starts + sizes[splits])
    return splits[starts >= np.append(0, covered_until)[:-1]]


def preorder(nodes: Nodes) -> tuple[Array, Array]:
    """Return each node's place in preorder, and the size of its subtree."""
    sizes = subtree_sums(nodes, np.ones(len(nodes.owners), dtype=np.int64))
    starts, placed = np.zeros_like(sizes), np.ones_like(sizes)
    starts[nodes.roots] = nodes.roots
    for parents, children in nodes.branches:
        starts[children] = starts[parents] + placed[parents]
        placed[parents] += sizes[children]
    return starts, sizes


def depth_sums(trees: Trees, width: int) -> Array:
    """Sum the depth of each feature's first test, and count the trees that have one.

    The result has the shape (2, width). A tree that lacks a feature puts it below its
    last split.
    """
    splits, levels = trees.nodes.splits, trees.nodes.levels
    depths = np.repeat(np.arange(len(levels)), np.fromiter(map(len, levels), np.intp))
    owners, features = trees.nodes.owners[splits], trees.features[splits]
    heights = np.zeros(len(trees.numbers), dtype=np.intp)
    np.maximum.at(heights, owners, depths + 1)
    first = np.unique(owners * width + features, return_index=True)[1]
    above = np.bincount(features[first], heights[owners[first]] - depths[first], width)
    return np.array([heights.sum() - above, np.bincount(features[first], None, width)])


def mean_depths(parts: list[Array], n_trees: int) -> Array:
    """Average some `depth_sums` over their trees. An untested feature is infinite."""
    depths, tested = np.sum(parts, axis=0)
    return np.where(tested > 0, depths / n_trees, np.inf)
