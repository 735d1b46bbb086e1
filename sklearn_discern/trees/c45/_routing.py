"""How rows go down a C4.5 tree, whole or in parts.

A tree is a Bunch of flat arrays with the root at 0: `first_child` (-1 at a leaf),
`n_children`, `feature` and `threshold` (NaN for a branch for each level). The children
of a node are consecutive, and come after it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from ..._input.options import check_size
from ..._typing import Array, Matrix
from .._nodes import Nodes, lay_out

# Weights, in rows, and gains, in bits, that are closer than this are equal.
TIE = 1e-6

# Dividing rows may add this many parts, or values. Either takes about 2 GB.
MAX_COPIES = {"rows": 20_000_000, "values": 100_000_000}


class Parts(NamedTuple):
    """Rows at nodes. A row that lacks a tested value is at several, in parts."""

    rows: Array
    nodes: Array
    weights: Array

    def take(self, which: Any) -> "Parts":
        return Parts(self.rows[which], self.nodes[which], self.weights[which])


def joined_parts(pieces: Iterable[Parts]) -> Parts:
    """Put several sets of parts into one."""
    return Parts(*map(np.concatenate, zip(*pieces, strict=True)))


def ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate ``arange(start, start + length)`` over some starts and lengths."""
    shifts = starts - (np.cumsum(lengths) - lengths)
    return np.repeat(shifts, lengths) + np.arange(lengths.sum())


def children(tree: Bunch, nodes: Array) -> Array:
    """List the children of some nodes, family by family."""
    return ranges(tree.first_child[nodes], tree.n_children[nodes])


def generations(tree: Bunch) -> list[Array]:
    """List the nodes at each depth."""
    found = [np.zeros(1, dtype=np.intp)]
    while len(below := children(tree, found[-1])):
        found.append(below)
    return found


def as_nodes(tree: Bunch) -> Nodes:
    """Return the shape of a tree in the form that the walks of `_nodes` take."""
    n_nodes = len(tree.feature)
    below = children(tree, np.arange(n_nodes))
    return lay_out(np.array([n_nodes]), tree.n_children, below)


def class_counts(
    nodes: Array, labels: Array, weights: Array, shape: tuple[int, int]
) -> Array:
    """Add up weights in a table of nodes by classes."""
    cells = np.bincount(nodes * shape[1] + labels, weights, shape[0] * shape[1])
    return cells.reshape(shape)


def step_down(
    tree: Bunch, X: Matrix, parts: Parts, sizes: Array, *, training: bool
) -> tuple[Parts, Array]:
    """Move parts from splits to their children, and say which part each came from.

    A part that lacks the tested value is divided in proportion to the `sizes` of the
    children. In `training`, the parts that do have the value add to those sizes.
    """
    rows, nodes, weights = parts
    values = np.asarray(X[rows, tree.feature[nodes]], dtype=float).ravel()
    thresholds, lacking = tree.threshold[nodes], np.isnan(values)
    branches = np.where(np.isnan(thresholds) & ~lacking, values, values > thresholds)
    targets = tree.first_child[nodes] + branches.astype(np.intp)
    if not lacking.any():
        return Parts(rows, targets, weights), np.arange(len(rows))
    if training:
        sizes = sizes + np.bincount(targets, weights * ~lacking, len(sizes))
    copies = np.ones(len(rows), dtype=np.intp)
    copies[lacking], below, shares = _shares(tree, nodes[lacking], sizes)
    origins = np.repeat(np.arange(len(rows)), copies)
    moved, divided = Parts(rows, targets, weights).take(origins), lacking[origins]
    moved.nodes[divided] = below
    moved.weights[divided] *= shares
    return moved, origins


def _shares(tree: Bunch, nodes: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """Count and list the children of each node that are not empty, with shares."""
    splits, which = np.unique(nodes, return_inverse=True)
    below = children(tree, splits)
    family = np.repeat(np.arange(len(splits)), tree.n_children[splits])
    filled = sizes[below] > 0
    below, family = below[filled], family[filled]
    shares = sizes[below] / np.bincount(family, sizes[below])[family]
    counts = np.bincount(family)
    check_copies(int(counts[which].sum()) - len(nodes), "rows")
    picks = ranges((np.cumsum(counts) - counts)[which], counts[which])
    return counts[which], below[picks], shares[picks]


def check_copies(added: int, unit: str) -> None:
    """Refuse to divide rows into more parts than memory is likely to hold."""
    check_size(
        added,
        MAX_COPIES[unit],
        f"copies of {unit}",
        "C4.5 copies a row into every branch of a test whose value it lacks. Fill the "
        "gaps first with sklearn.impute.SimpleImputer, or raise min_samples_leaf.",
    )


def send_down(
    tree: Bunch, X: Matrix, parts: Parts, sizes: Array, *, training: bool = False
) -> Parts:
    """Move parts all the way to the leaves, as `step_down` does."""
    arrived = []
    while (at_split := tree.first_child[parts.nodes] >= 0).any():
        arrived.append(parts.take(~at_split))
        parts, _ = step_down(tree, X, parts.take(at_split), sizes, training=training)
    return joined_parts([*arrived, parts])
