"""Measure the trees of a model a batch at a time, and average over them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._progress import run_tasks
from .._typing import Array, Matrix
from ._benefit import attribute, information_gains, split_benefits
from ._counting import RoutedRows, training_counts, unseen_counts
from ._nodes import Nodes, cut, stand_ins
from ._pruning import collapsed_nodes
from ._read_sklearn import (
    Batch,
    class_shares,
    is_constrained,
    plan_batches,
    read_batch,
    route,
    trees_of,
)

# A benefit below this share of all the rows is rounding in fractional weights.
_ROUNDING = 1e-13


class Options(NamedTuple):
    """What to measure, with no "auto" left."""

    evaluation: str
    attribution: str
    confidence: float | None


class Measures(NamedTuple):
    """The results for some trees, over the model's input columns."""

    benefits: Array  # trees x features
    class_totals: Matrix  # classes x features, summed over the trees; sparse
    gains: Array  # trees x features
    min_depths: Array  # trees x features; infinite where a tree has no such test
    heights: Array  # the depth of each tree's deepest leaf
    node_benefits: list[Array]  # one array a tree
    stand_ins: list[Array]  # for each tree, if pruned: the node that speaks for each


def measure(
    model: Any, rows: RoutedRows | None, options: Options, n_jobs: int | None
) -> Measures:
    """Measure every tree. The batches, and so the sums, do not depend on `n_jobs`."""
    batches = plan_batches(model, 0 if rows is None else len(rows.codes))
    tasks = [partial(_measure_batch, model, which, rows, options) for which in batches]
    parts = list(run_tasks(tasks, n_jobs))
    return Measures(
        benefits=np.concatenate([part.benefits for part in parts]),
        class_totals=sum(part.class_totals for part in parts),
        gains=np.concatenate([part.gains for part in parts]),
        min_depths=np.concatenate([part.min_depths for part in parts]),
        heights=np.concatenate([part.heights for part in parts]),
        node_benefits=[tree for part in parts for tree in part.node_benefits],
        stand_ins=[tree for part in parts for tree in part.stand_ins],
    )


def mean_min_depths(measures: Measures) -> Array:
    """Average over trees; one that lacks a feature puts it below its last split."""
    depths = np.minimum(measures.min_depths, measures.heights[:, None]).mean(axis=0)
    return np.where(np.isinf(measures.min_depths).all(axis=0), np.inf, depths)


def predict_pruned(model: Any, X: Matrix, pruned: list[Array]) -> Array:
    """Average the trees' class shares as the model does, at the pruned leaves."""
    leaves = route(model, X)
    votes = np.zeros((leaves.shape[1], len(model.classes_)))
    for tree, stand_in, reached in zip(trees_of(model), pruned, leaves, strict=True):
        votes += class_shares(model, tree)[stand_in[reached]]
    return model.classes_[votes.argmax(axis=1)]


def _measure_batch(
    model: Any, which: slice, rows: RoutedRows | None, options: Options
) -> Measures:
    batch, width = read_batch(model, which), model.n_features_in_
    trained = counts = _trained_counts(model, batch, rows)
    if rows is not None and options.evaluation != "train":
        counts = unseen_counts(model, batch, rows, oob=options.evaluation == "oob")
    nodes, pruned = _prune(batch, trained, options.confidence)

    own = split_benefits(nodes, counts, batch.labels)
    by_class, credited = attribute(nodes, batch.features, own, options.attribution)
    by_node = by_class @ np.ones(by_class.shape[1])
    benefits = _by_tree_and_feature(batch, credited, by_node[credited], width)
    benefits[np.abs(benefits) <= _ROUNDING * counts[nodes.roots].sum(1)[:, None]] = 0

    gains = information_gains(nodes, trained)
    gains = _by_tree_and_feature(batch, nodes.splits, gains, width)
    return Measures(
        benefits,
        _by_class_and_feature(batch.features[credited], by_class[credited], width),
        gains / batch.weights[nodes.roots, None],
        *_depths(batch, nodes, width),
        np.split(by_node, nodes.roots[1:]),
        pruned,
    )


def _trained_counts(model: Any, batch: Batch, rows: RoutedRows | None) -> Array:
    """Return the training counts: NaN if they are clipped and cannot be recounted."""
    if not is_constrained(model):
        return batch.counts
    counts = None if rows is None else training_counts(model, batch, rows)
    return np.full_like(batch.counts, np.nan) if counts is None else counts


def _prune(
    batch: Batch, counts: Array, confidence: float | None
) -> tuple[Nodes, list[Array]]:
    if confidence is None:
        return batch.nodes, []
    # The bound needs numbers of rows: weights that average below 1 are scaled up.
    roots = batch.nodes.roots
    units = np.minimum(batch.weights[roots] / batch.n_rows[roots], 1)
    counts = counts / units[batch.owners, None]
    collapsed = collapsed_nodes(batch.nodes, counts, batch.labels, confidence)
    within_tree = stand_ins(batch.nodes, collapsed) - roots[batch.owners]
    return cut(batch.nodes, collapsed), np.split(within_tree, roots[1:])


def _by_tree_and_feature(batch: Batch, at: Array, values: Array, width: int) -> Array:
    cells = batch.owners[at] * width + batch.features[at]
    sums = np.bincount(cells, values, len(batch.nodes.roots) * width)
    return sums.astype(float, copy=False).reshape(-1, width)


def _by_class_and_feature(features: Array, by_class: Array, width: int) -> Matrix:
    at, classes = np.nonzero(by_class)
    entries = by_class[at, classes], (classes, features[at])
    return sparse.csr_array(entries, shape=(by_class.shape[1], width))


def _depths(batch: Batch, nodes: Nodes, width: int) -> tuple[Array, Array]:
    """Return the depth of each tree's first test of each feature, and its height."""
    splits, depths = nodes.splits, nodes.depths.astype(float)
    first, heights = (
        np.full(len(nodes.roots) * width, np.inf),
        np.zeros(len(nodes.roots)),
    )
    np.minimum.at(first, batch.owners[splits] * width + batch.features[splits], depths)
    np.maximum.at(heights, batch.owners[splits], depths + 1)
    return first.reshape(-1, width), heights
