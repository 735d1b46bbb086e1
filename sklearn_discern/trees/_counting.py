"""Count a user's rows into a model's trees, and recognise its training rows."""

from typing import Any, NamedTuple

import numpy as np

from .._input.labels import Labels, locate_labels
from .._input.messages import listed, warn
from .._typing import Array, Matrix
from ._benefit import count_into_nodes, entropy, gini
from ._read_sklearn import (
    Batch,
    class_weights,
    draws_rows,
    is_constrained,
    may_have_strayed,
    plan_batches,
    read_batch,
    route,
    tree_option,
    trees_of,
)


class RoutedRows(NamedTuple):
    """Labelled rows, routed through a model's trees."""

    leaves: Array  # trees x rows
    codes: Array  # each row's index into the model's classes
    weights: Array  # 0 for a class that the model does not know
    could_be_training: bool
    samples: list[Array] | None  # the rows that each tree drew, if it drew any
    strayed: bool  # whether the trees may have miscounted a few of them


def route_rows(model: Any, classes: Array, X: Matrix, labels: Labels) -> RoutedRows:
    """Send rows, as the final model takes them, down every tree."""
    known = _match_classes(labels.classes, classes)
    codes = np.append(known, -1)[labels.codes]
    weights = np.where(codes < 0, 0.0, 1 if labels.weights is None else labels.weights)
    # Rows appended to the training rows are in no draw, so no count would show them.
    same_length = getattr(model, "_n_samples", len(codes)) == len(codes)
    plausible = same_length and known.min() >= 0
    return RoutedRows(
        leaves=route(model, X),
        codes=np.maximum(codes, 0),
        weights=weights,
        could_be_training=plausible,
        samples=model.estimators_samples_ if plausible and draws_rows(model) else None,
        strayed=may_have_strayed(X),
    )


def _match_classes(given: Array, classes: Array) -> Array:
    """Return the index of each given label among the model's classes, or -1."""
    known = locate_labels(given, classes)
    if known.max() < 0:
        raise ValueError(
            f"y holds the labels {listed(given)}, but the model predicts "
            f"{listed(classes)}. Encode y as it was when the model was fitted."
        )
    if known.min() < 0:
        warn(
            f"The model was not fitted on class {listed(given[known < 0])} of y. Those "
            "rows are wrong with or without any split, and add to no benefit."
        )
    return known


def are_training_rows(model: Any, rows: RoutedRows) -> bool:
    """Tell whether the rows reproduce the counts stored in every tree."""
    return all(
        training_counts(model, read_batch(model, which), rows) is not None
        for which in plan_batches(model, len(rows.codes))
    )


def unseen_counts(model: Any, batch: Batch, rows: RoutedRows, *, oob: bool) -> Array:
    """Count all the rows, or those that each tree did not draw, into its nodes.

    Errors cost what they cost in training: `class_weight` applies.
    """
    totals = np.bincount(rows.codes, rows.weights, len(model.classes_))
    weights = rows.weights * class_weights(model, totals)[rows.codes]
    if oob:
        weights = weights * (_times_drawn(batch, rows) == 0)
    return _count(batch, rows, weights)


def training_counts(model: Any, batch: Batch, rows: RoutedRows) -> Array | None:
    """Count the rows as the trees did in training; None if they were other rows.

    Depending on the version of scikit-learn, an ensemble's weights either multiply
    the draws or have already set their odds, so both readings are tried.
    """
    if not rows.could_be_training:
        return None
    drawn = _times_drawn(batch, rows)
    readings = [drawn * rows.weights, drawn] if draws_rows(model) else [rows.weights]
    for weights in readings:
        counts, agree = _count(batch, rows, weights), np.array(True)
        if tree_option(model, "class_weight") is not None:
            counts *= _class_factors(batch, counts)
            agree = _numbers_agree(batch, rows, weights)
        if _enough_agree(batch, agree & _counts_agree(model, batch, counts), rows):
            return counts
    return None


def _count(batch: Batch, rows: RoutedRows, weights: Array) -> Array:
    leaves = rows.leaves[batch.trees] + batch.nodes.roots[:, None]
    return count_into_nodes(
        batch.nodes, leaves, rows.codes, weights, batch.counts.shape[1]
    )


def _times_drawn(batch: Batch, rows: RoutedRows) -> Array:
    n_rows = len(rows.codes)
    if rows.samples is None:
        return np.ones(n_rows)
    samples = rows.samples[batch.trees]
    return np.array(
        [np.bincount(drawn, minlength=n_rows)[:n_rows] for drawn in samples]
    )


def _class_factors(batch: Batch, counts: Array) -> Array:
    """Read each tree's class weights off its root, where no constraint clips."""
    counted, stored = counts[batch.nodes.roots], batch.counts[batch.nodes.roots]
    return (stored / np.where(counted > 0, counted, 1))[batch.owners]


def _numbers_agree(batch: Batch, rows: RoutedRows, weights: Array) -> Array:
    """Compare each node's plain number of rows, which class factors cannot mend."""
    weighed = (batch.counts[batch.nodes.roots] > 0)[:, rows.codes] & (weights > 0)
    return _count(batch, rows, weighed).sum(axis=1) == batch.n_rows


def _counts_agree(model: Any, batch: Batch, counts: Array) -> Array:
    """Compare each node's counts; where they are clipped, its weight and impurity."""
    errors = np.abs(counts - batch.counts) @ np.ones(counts.shape[1])
    if is_constrained(model):
        impurity = gini if trees_of(model)[0].criterion == "gini" else entropy
        at_roots = errors[batch.nodes.roots]
        errors = np.abs(counts.sum(axis=1) - batch.weights)
        errors += np.abs(impurity(counts) - batch.impurities) * batch.weights
        errors[batch.nodes.roots] += at_roots
    # Trees find a child's weight by subtraction, so rounding scales with the root's.
    return errors <= 1e-10 * batch.weights.max()


def _enough_agree(batch: Batch, agree: Array, rows: RoutedRows) -> bool:
    """Ask for every node, or if rows strayed in fitting, the roots and most leaves."""
    if not rows.strayed:
        return bool(agree.all())
    at_leaves = agree[batch.nodes.left < 0]
    return bool(agree[batch.nodes.roots].all() and at_leaves.mean() > 0.5)
