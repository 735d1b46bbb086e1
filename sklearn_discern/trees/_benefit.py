"""Nejad and Gedeon's tree benefit, in errors and in separation, and information gain.

`counts` is nodes x classes: the weight of each class's rows that reach each node.
`labels` is the class that each node would predict as a leaf.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, roots_legendre, softmax

from .._engine.blocks import batches
from .._typing import Array
from ._nodes import Nodes, subtree_sums, topmost_splits

# The most points at which the softmax is sampled on the way to a row's margins.
MAX_POINTS = 64

# A margin that moves less than this has a slope, but too few digits for a secant.
_SMALL_MOVE = 1e-6

# A benefit below this share of the largest possible one is rounding.
ROUNDING = 1e-13


class Plan(NamedTuple):
    """What to measure, with no "auto" left, and where its results go."""

    measure: str
    evaluation: str
    attribution: str
    confidence: float | None
    columns: Array  # the column of the results that each input of the model goes to
    width: int  # the number of those


class Benefits(NamedTuple):
    """The results for a model. Each array's last axis is the features."""

    benefits: Array
    spread: Array  # their standard deviation across the trees
    class_benefits: Array  # (n_classes, n_features)
    gains: Array
    min_depths: Array
    node_benefits: list[Array]  # one array a tree
    leaf_maps: list[Array]  # one a tree if they were pruned: see `cut`


def errors_avoided(nodes: Nodes, counts: Array, labels: Array) -> Array:
    """Return beta - gamma for each node's own split, by the class of the rows.

    Where a child changes its parent's label, the rows of the child's class are
    right only with the split (beta), and those of the parent's only without (gamma).
    """
    benefits = np.zeros(counts.shape)
    for parents, children in nodes.branches:
        changed = labels[children] != labels[parents]
        parent, child = parents[changed], children[changed]
        benefits[parent, labels[child]] += counts[child, labels[child]]
        benefits[parent, labels[parent]] -= counts[child, labels[parent]]
    return benefits


def contrasts(counts: Array, sizes: Array) -> Array:
    """Return the share of each class that is counted, less the mean of the others'.

    Raising the counted rows' probability of class k by d adds d times the contrast
    to the separation of k. `sizes` are the whole classes; an empty one takes no part.
    """
    present = sizes > 0
    shares = counts / np.where(present, sizes, 1)
    n_others = present.sum(axis=-1, keepdims=True) - 1
    others = shares @ np.ones((shares.shape[1], 1)) - shares
    return (shares - others / np.maximum(n_others, 1)) * (present & (n_others > 0))


def separation_added(nodes: Nodes, rates: Array, values: Array) -> Array:
    """Return what each node's own split adds to the separation of each class.

    The split takes a row from the parent's value to a child's. `rates` (nodes x
    classes) is the separation that a unit of value is worth on a node's rows.
    """
    benefits = np.zeros(rates.shape)
    for parents, children in nodes.branches:
        change = values.take(children, 0) - values.take(parents, 0)
        benefits[parents] = benefits.take(parents, 0) + rates.take(children, 0) * change
    return benefits


def mean_over_classes(separations: Array, present: Array) -> Array:
    """Average separations, of shape (n_classes, n_features), over some classes."""
    means = separations[present].mean(axis=0)
    return np.where(np.abs(means) <= ROUNDING, 0, means)


def sigmoid_slopes(base: Array, margins: Array) -> Array:
    """Return the secant of the sigmoid, from the base margin to each row's."""
    moves = margins - base
    is_small = np.abs(moves) < _SMALL_MOVE
    secants = (expit(margins) - expit(base)) / np.where(is_small, 1, moves)
    return np.where(is_small, expit(base) * expit(-base), secants)


def softmax_slopes(base: Array, margins: Array) -> Iterator[Array]:
    """Yield the softmax's mean Jacobian from the base margins to each row's.

    Each array, rows x classes, is the slope of the probabilities along one margin.
    The little that the quadrature misses is put back along the row's own move, so
    the slopes always account for the whole change in its probabilities.
    """
    moves = np.ascontiguousarray((margins - base).T)
    moves -= moves.mean(axis=0)
    n_points = min(8 + int(np.ptp(moves, axis=0).max()), MAX_POINTS)
    points, weights = roots_legendre(n_points)
    p = softmax(base[:, None] + (points[:, None, None] + 1) / 2 * moves, axis=1)
    weighted = p * (weights[:, None, None] / 2)
    mean = weighted.sum(axis=0)

    drift = np.einsum("qkr,kr->qr", p, moves)
    found = mean * moves - np.einsum("qkr,qr->kr", weighted, drift)
    missed = (softmax(margins, axis=1) - softmax(base)).T - found
    missed /= np.square(moves).sum(axis=0) + _SMALL_MOVE**2
    p, weighted = p.transpose(2, 1, 0).copy(), weighted.transpose(2, 0, 1).copy()
    for some in batches(len(base), margins.size):
        products = p[:, some] @ weighted
        for j, product in enumerate(products.swapaxes(0, 1), some.start):
            slopes = (missed * moves[j]).T - product
            slopes[:, j] += mean[j]
            yield slopes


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


def information_gains(nodes: Nodes, counts: Array) -> Array:
    """Return the information gain of each of `nodes.splits`, times its weight."""
    ones = np.ones(counts.shape[1])
    bits = (entr(counts) @ ones - entr(counts @ ones)) / np.log(2)  # weight x entropy
    gains = bits.copy()
    for parents, children in nodes.branches:
        gains[parents] -= bits[children]
    return np.maximum(gains[nodes.splits], 0)
