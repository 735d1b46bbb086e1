"""Nejad and Gedeon's tree benefit, and the information gain that it replaces.

`counts` is nodes x classes: the weight of each class's rows that reach each node.
`labels` is the class that each node would predict as a leaf.
"""

import numpy as np
from scipy.special import entr

from .._typing import Array
from ._nodes import Nodes, subtree_sums, topmost_splits


def count_into_nodes(
    nodes: Nodes, leaves: Array, codes: Array, weights: Array, n_classes: int
) -> Array:
    """Count rows into every node, from the leaf (trees x rows) that each reaches."""
    cells = (leaves * n_classes + codes).ravel()
    weights = np.broadcast_to(weights, leaves.shape).ravel()
    in_leaves = np.bincount(cells, weights, len(nodes.left) * n_classes)
    return subtree_sums(nodes, in_leaves.reshape(-1, n_classes))


def split_benefits(nodes: Nodes, counts: Array, labels: Array) -> Array:
    """Return beta - gamma for each node's own split, by the class of the rows.

    Where a child changes its parent's label, the rows of the child's class are
    right only with the split (beta), and those of the parent's only without (gamma).
    """
    benefits, splits = np.zeros(counts.shape), nodes.splits
    for children in (nodes.left[splits], nodes.right[splits]):
        changed = labels[children] != labels[splits]
        parent, child = splits[changed], children[changed]
        benefits[parent, labels[child]] += counts[child, labels[child]]
        benefits[parent, labels[parent]] -= counts[child, labels[parent]]
    return benefits


def attribute(
    nodes: Nodes, features: Array, benefits: Array, attribution: str
) -> tuple[Array, Array]:
    """Return each node's benefit by class, and the nodes that credit their feature.

    "subtree" is the paper's steps 3 to 5: a node adds its children's benefits to
    its own, and of the nodes on one path that test a feature only the highest counts.
    """
    if attribution == "split":
        return benefits, nodes.splits
    return subtree_sums(nodes, benefits), topmost_splits(nodes, features)


def entropy(counts: Array) -> Array:
    """Return each node's entropy in bits."""
    return entr(_shares(counts)) @ np.ones(counts.shape[1]) / np.log(2)


def gini(counts: Array) -> Array:
    """Return each node's Gini impurity."""
    return 1 - np.square(_shares(counts)).sum(axis=1)


def information_gains(nodes: Nodes, counts: Array) -> Array:
    """Return the information gain of each of `nodes.splits`, times its weight."""
    bits, splits = (counts @ np.ones(counts.shape[1])) * entropy(counts), nodes.splits
    gains = bits[splits] - bits[nodes.left[splits]] - bits[nodes.right[splits]]
    return np.maximum(gains, 0)


def _shares(counts: Array) -> Array:
    totals = counts @ np.ones(counts.shape[1])
    return counts / np.where(totals > 0, totals, 1)[:, None]
