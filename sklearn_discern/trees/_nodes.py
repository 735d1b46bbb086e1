"""Walks over binary trees held in flat arrays, a level at a time.

One set of arrays may hold many trees. Nothing recurses, and nothing assumes an
order of the nodes.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array


class Nodes(NamedTuple):
    """The shape of some trees. Nodes that no root reaches belong to no level."""

    left: Array  # each node's left child, or -1 at a leaf
    right: Array
    roots: Array
    levels: list[Array]  # the nodes that split, by depth

    @property
    def splits(self) -> Array:
        """The nodes that split, shallowest first."""
        return np.concatenate([self.roots[:0], *self.levels])

    @property
    def depths(self) -> Array:
        """The depth of each of `splits`."""
        sizes = np.array([len(level) for level in self.levels], dtype=np.intp)
        return np.repeat(np.arange(len(sizes)), sizes)


def lay_out(left: Array, right: Array, roots: Array) -> Nodes:
    """Group by depth the splits that can be reached from the roots."""
    levels, frontier = [], roots
    while len(level := frontier[left[frontier] >= 0]):
        levels.append(level)
        frontier = np.concatenate([left[level], right[level]])
    return Nodes(left, right, roots, levels)


def cut(nodes: Nodes, collapsed: Array) -> Nodes:
    """Turn the collapsed nodes into leaves. Every node keeps its number."""
    return lay_out(np.where(collapsed, -1, nodes.left), nodes.right, nodes.roots)


def stand_ins(nodes: Nodes, collapsed: Array) -> Array:
    """Find each node's highest collapsed ancestor, or else the node itself."""
    stand_in = np.arange(len(nodes.left))
    for level in nodes.levels:
        gone = level[collapsed[level] | (stand_in[level] != level)]
        stand_in[nodes.left[gone]] = stand_in[nodes.right[gone]] = stand_in[gone]
    return stand_in


def subtree_sums(nodes: Nodes, values: Array) -> Array:
    """Add to each node's values those of all its descendants."""
    sums = values.copy()
    for level in reversed(nodes.levels):
        below = sums.take(nodes.left[level], 0) + sums.take(nodes.right[level], 0)
        sums[level] = sums.take(level, 0) + below
    return sums


def topmost_splits(nodes: Nodes, features: Array) -> Array:
    """Find the splits that have no ancestor on the same feature.

    Numbered in preorder, a subtree is an interval. With each feature's intervals
    moved to a stretch of their own, a split is topmost if no earlier one covers it.
    """
    splits = nodes.splits
    starts, sizes = _preorder(nodes)
    starts = features[splits].astype(np.int64) * len(features) + starts[splits]
    order = np.argsort(starts)
    starts, splits = starts[order], splits[order]
    covered_until = np.maximum.accumulate(starts + sizes[splits])
    return splits[starts >= np.append(0, covered_until)[:-1]]


def _preorder(nodes: Nodes) -> tuple[Array, Array]:
    """Return each node's place in preorder, and the size of its subtree."""
    sizes = subtree_sums(nodes, np.ones(len(nodes.left), dtype=np.int64))
    starts = np.zeros_like(sizes)
    starts[nodes.roots] = np.cumsum(sizes[nodes.roots]) - sizes[nodes.roots]
    for level in nodes.levels:
        left = nodes.left[level]
        starts[left] = starts[level] + 1
        starts[nodes.right[level]] = starts[left] + sizes[left]
    return starts, sizes
