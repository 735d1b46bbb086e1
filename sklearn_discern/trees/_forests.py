"""Count rows into the trees of a forest, and measure what their splits achieve."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._engine.blocks import Rows
from .._input.cases import Cases
from .._input.options import listed, warn
from .._progress import run_tasks
from .._typing import Array, Matrix
from ._benefit import (
    ROUNDING,
    Benefits,
    Plan,
    attribute,
    contrasts,
    errors_avoided,
    information_gains,
    mean_over_classes,
    separation_added,
)
from ._nodes import Trees, cut, depth_sums, mean_depths, subtree_sums
from ._read_forests import (
    Batch,
    class_weights,
    count_draws,
    draws_rows,
    is_constrained,
    may_misplace_rows,
    read_batch,
    route,
    tree_batches,
    tree_option,
    weight_of_a_draw,
)
from .c45._pruning import collapsed_nodes

# An even bootstrap leaves out 37% of each class. Below this, too few rows are left.
_LEAST_OUT_OF_BAG = 0.02


class RoutedRows:
    """Labelled rows, which are sent down a forest once and can then be counted.

    `out_of_bag` masks the rows that each tree is measured on under "oob", in the shape
    (n_trees, n_rows). It is given, or else set by `find_out_of_bag`.
    """

    def __init__(self, model: Any, rows: Rows, out_of_bag: Any = None) -> None:
        self.model, self.rows, self.out_of_bag = model, rows, out_of_bag
        self.routes = route(model, rows.X)
        known = rows.codes >= 0
        self.codes = np.maximum(rows.codes, 0)
        self.weights = known * rows.row_weights / rows.unit
        # What an error in each class costs.
        self.costs = class_weights(model, rows.codes[known], self.weights[known])

    @cached_property
    def times_drawn(self) -> Any:
        """See `count_draws`. It is None too if a label is unknown to the model."""
        if self.rows.row_weights[self.rows.codes < 0].any():
            return None
        return count_draws(self.model, len(self.codes))

    @cached_property
    def are_training_rows(self) -> bool:
        """Whether the rows reproduce the counts stored in every tree."""
        return all(
            self.training_counts(read_batch(self.model, which)) is not None
            for which in tree_batches(self.model, len(self.codes))
        )

    def count(self, batch: Batch, weights: Array) -> Array:
        """Add up weights by node and class. They may have a line for each tree."""
        leaves, rows, fractions = self.routes
        nodes, n_classes = batch.nodes, self.rows.n_classes
        leaves = leaves[batch.numbers] + nodes.roots[:, None]
        cells = (leaves * n_classes + self.codes[rows]).ravel()
        weights = np.broadcast_to(weights[..., rows] * fractions, leaves.shape).ravel()
        in_leaves = np.bincount(cells, weights, len(nodes.owners) * n_classes)
        return subtree_sums(nodes, in_leaves.reshape(-1, n_classes))

    def training_counts(self, batch: Batch) -> Array | None:
        """Count the rows as the trees did in training; None if they were other rows.

        Depending on the version of scikit-learn, an ensemble's weights either multiply
        the draws or have already set their odds, so both readings are tried.
        """
        if self.times_drawn is None:
            return None
        drawn, nodes = self.times_drawn[batch.numbers], batch.nodes
        readings = [drawn * self.weights, drawn]
        for weights in readings if draws_rows(self.model) else readings[:1]:
            counts, agree = self.count(batch, weights), np.array(True)
            if tree_option(self.model, "class_weight") is not None:
                # Each tree's class weights are read off its root. They would make the
                # counts of other rows agree, so the plain numbers of rows must too.
                stored, counted = batch.counts[nodes.roots], counts[nodes.roots]
                counts *= (stored / np.where(counted > 0, counted, 1))[nodes.owners]
                is_counted = (stored > 0)[:, self.codes] & (weights > 0)
                agree = self.count(batch, is_counted).sum(axis=1) == batch.n_rows
            agree = agree & _counts_agree(self.model, batch, counts)
            mostly = agree[nodes.roots].all() and agree[nodes.is_leaf].mean() > 0.5
            if agree.all() or (mostly and may_misplace_rows(self.model, self.rows.X)):
                return counts
        return None

    def out_of_bag_obstacle(self) -> str | None:
        """Say why the trees cannot be measured out of bag, or None if they can."""
        if not self.are_training_rows:
            return (
                "These rows do not reproduce the counts stored in the trees. "
                "evaluation='oob' needs the X, y and sample_weight that the model was "
                "fitted on, in the same order, with no warm start in bagging and no "
                "step that changes rows only in fitting, such as a resampler or "
                "TargetEncoder. For other rows, use evaluation='data'."
            )
        scarce = self._class_shares(self.times_drawn == 0) < _LEAST_OUT_OF_BAG
        if scarce.any():
            return (
                f"Hardly any row of class {listed(self.model.classes_[scarce])} is "
                "ever out of bag, as happens with few trees, or if class_weight or "
                "sample_weight favours a rare class. Pass held-out rows with "
                "evaluation='data', or fit more trees without those weights."
            )
        return None

    def find_out_of_bag(self, cases: Cases) -> list[str]:
        """Take a row for out of bag only if its whole case is. Return notes on that.

        Weights and cases make the rows of some classes likelier to be drawn. Errors
        are then scaled, so that every class keeps the share of all rows that is out.
        """
        self.out_of_bag, notes = self.times_drawn == 0, cases.notes()
        overall_share = self.out_of_bag.mean()
        if not cases.are_rows:
            ids = cases.ids
            whole = np.array([np.bincount(ids, x)[ids] == 0 for x in self.times_drawn])
            if self._class_shares(whole).min() >= _LEAST_OUT_OF_BAG:
                self.out_of_bag = whole
            else:
                notes = [
                    "Nearly every tree drew a copy of its out-of-bag rows, or another "
                    "row of their group, so noise can show a benefit. Leave out the "
                    "estimator, as the default forest draws whole cases, or pass "
                    "held-out cases to TreeBenefitImportance.from_estimator."
                ]
                warn(notes[0])
        if not cases.are_rows or np.ptp(self.weights * self.costs[self.codes]) > 0:
            self.costs *= overall_share / self._class_shares(self.out_of_bag)
        return notes

    def _class_shares(self, mask: Array) -> Array:
        """Return the share of each class's weight in a mask, averaged over its trees.

        A class with no weight gets 1.
        """
        n_classes = self.rows.n_classes
        whole = np.bincount(self.codes, self.weights, n_classes)
        masked = np.bincount(self.codes, self.weights * mask.mean(axis=0), n_classes)
        return np.divide(masked, whole, out=np.ones(n_classes), where=whole > 0)


def _counts_agree(model: Any, batch: Batch, counts: Array) -> Array:
    """Compare each node's counts; where they are clipped, only its weight."""
    errors = np.abs(counts - batch.counts) @ np.ones(counts.shape[1])
    if is_constrained(model):
        at_roots = errors[batch.nodes.roots]  # which are never clipped
        errors = np.abs(counts.sum(axis=1) - batch.weights)
        errors[batch.nodes.roots] += at_roots
    # Trees find a child's weight by subtraction, so rounding scales with the root's.
    return errors <= 1e-10 * batch.weights.max()


class _BatchBenefits(NamedTuple):
    """The results for a batch of trees."""

    benefits: Array  # (n_trees, n_features)
    class_totals: Matrix  # (n_classes, n_features), summed over the trees; sparse
    measured: Array  # (n_trees, n_classes): whether there were rows to measure it on
    gains: Array  # (n_trees, n_features)
    depths: Array  # see `depth_sums`
    node_benefits: list[Array]
    leaf_maps: list[Array]


def measure_forest(
    model: Any, routed: RoutedRows | None, plan: Plan, n_jobs: int | None
) -> Benefits:
    """Average the benefits over the trees. Without rows, their stored counts are used.

    The batches of trees, and so the sums, do not depend on the number of jobs.
    """
    tasks = [
        partial(_measure_batch, model, routed, plan, which)
        for which in tree_batches(model, 0 if routed is None else len(routed.codes))
    ]
    parts = list(run_tasks(tasks, n_jobs))
    benefits = np.concatenate([part.benefits for part in parts])
    measured = np.concatenate([part.measured for part in parts])
    if not measured.any():
        raise ValueError(
            "No tree has rows of two classes to tell apart. Pass more rows, or grow "
            "more trees."
        )
    totals: Matrix = sum(part.class_totals for part in parts)
    by_class = totals.toarray() / np.maximum(measured.sum(axis=0), 1)[:, None]
    in_errors = plan.measure == "errors"
    return Benefits(
        benefits.mean(axis=0)
        if in_errors
        else mean_over_classes(by_class, measured.any(0)),
        benefits[measured.any(axis=1)].std(axis=0),
        by_class,
        np.concatenate([part.gains for part in parts]).mean(axis=0),
        mean_depths([part.depths for part in parts], len(benefits)),
        [tree for part in parts for tree in part.node_benefits],
        [tree for part in parts for tree in part.leaf_maps],
    )


def _measure_batch(
    model: Any, routed: RoutedRows | None, plan: Plan, which: slice
) -> _BatchBenefits:
    """Count the rows into some trees, prune those, and credit each split's feature."""
    batch = read_batch(model, which)
    width, in_errors = plan.width, plan.measure == "errors"
    trained = batch.counts
    if is_constrained(model):  # the stored counts are clipped
        recounted = None if routed is None else routed.training_counts(batch)
        trained = np.full_like(trained, np.nan) if recounted is None else recounted
    if routed is None or (in_errors and plan.evaluation == "train"):
        counts = trained * weight_of_a_draw(model) if in_errors else trained
    else:
        is_measured = routed.out_of_bag[which] if plan.evaluation == "oob" else True
        counts = routed.count(batch, routed.weights * is_measured)
        counts *= routed.costs if in_errors else 1
    batch, leaf_maps = _prune(batch, trained, plan.confidence)
    batch = replace(batch, features=plan.columns[batch.features])
    nodes, sizes = batch.nodes, counts[batch.nodes.roots]

    if in_errors:
        own = errors_avoided(nodes, counts, batch.labels)
        measured, largest = np.ones(sizes.shape, bool), sizes.sum(axis=1, keepdims=True)
    else:
        own = separation_added(
            nodes, contrasts(counts, sizes[nodes.owners]), batch.values
        )
        measured = (sizes > 0) & (np.count_nonzero(sizes, axis=1) > 1)[:, None]
        largest = 1
    by_class, credited = attribute(nodes, batch.features, own, plan.attribution)
    by_node = by_class @ np.ones(by_class.shape[1])
    if not in_errors:  # errors add up over the classes, and separation is their mean
        by_node /= np.maximum(measured.sum(axis=1), 1)[nodes.owners]
    benefits = _by_tree_and_feature(batch, credited, by_node[credited], width)
    benefits[np.abs(benefits) <= ROUNDING * largest] = 0

    gains = information_gains(nodes, trained)
    gains = _by_tree_and_feature(batch, nodes.splits, gains, width)
    return _BatchBenefits(
        benefits,
        _by_class_and_feature(batch.features[credited], by_class[credited], width),
        measured,
        gains / batch.weights[nodes.roots, None],
        depth_sums(batch, width),
        np.split(by_node, nodes.roots[1:]),
        leaf_maps,
    )


def _prune(
    batch: Batch, counts: Array, confidence: float | None
) -> tuple[Batch, list[Array]]:
    """Prune the trees as C4.5 does. Also return each one's leaf map: see `cut`."""
    if confidence is None:
        return batch, []
    # The bound needs numbers of rows: weights that average below 1 are scaled up.
    nodes, roots = batch.nodes, batch.nodes.roots
    units = np.minimum(batch.weights[roots] / batch.n_rows[roots], 1)
    counts = counts / units[nodes.owners, None]
    pruned, leaf_map = cut(
        nodes, collapsed_nodes(nodes, counts, batch.labels, confidence)
    )
    within_trees = np.split(leaf_map - roots[nodes.owners], roots[1:])
    return replace(batch, nodes=pruned), within_trees


def _by_tree_and_feature(trees: Trees, at: Array, values: Array, width: int) -> Array:
    """Sum the values of the nodes `at` into the shape (n_trees, width)."""
    cells = trees.nodes.owners[at] * width + trees.features[at]
    sums = np.bincount(cells, values, len(trees.numbers) * width)
    return sums.astype(float, copy=False).reshape(-1, width)


def _by_class_and_feature(features: Array, by_class: Array, width: int) -> Matrix:
    """Sum the nodes' values by feature into a sparse (n_classes, width) table."""
    at, classes = np.nonzero(by_class)
    entries = by_class[at, classes], (classes, features[at])
    return sparse.csr_array(entries, shape=(by_class.shape[1], width))
