"""Count a user's rows into a model's trees, and recognise its training rows."""

from typing import Any, NamedTuple

import numpy as np

from .._input.labels import Labels
from .._input.messages import listed, warn
from .._math.benefit import count_rows, entropy, gini
from .._typing import Array, Matrix
from ._trees import (
    Batch,
    class_weights,
    draws_rows,
    is_constrained,
    plan_batches,
    read_batch,
    route,
    tree_option,
    trees_of,
)


class Rows(NamedTuple):
    """Labelled rows, routed through a model's trees."""

    leaves: Array  # trees x rows
    codes: Array  # each row's index into the model's classes
    weights: Array  # 0 for a class that the model does not know
    could_be_training: bool
    samples: list[Array] | None  # the rows that each tree drew, if it drew any


def route_rows(model: Any, X: Matrix, labels: Labels) -> Rows:
    """Send rows, as the final model takes them, down every tree."""
    known = _match_classes(labels.classes, model.classes_)
    codes = np.append(known, -1)[labels.codes]
    weights = np.where(codes < 0, 0.0, 1 if labels.weights is None else labels.weights)
    # Rows appended to the training rows are in no draw, so no count would show them.
    plausible = known.min() >= 0 and getattr(model, "_n_samples", None) in (
        None,
        len(codes),
    )
    samples = model.estimators_samples_ if plausible and draws_rows(model) else None
    return Rows(route(model, X), np.maximum(codes, 0), weights, plausible, samples)


def _match_classes(given: Array, classes: Array) -> Array:
    """Return the index of each given label among the model's classes, or -1."""
    index = {label: k for k, label in enumerate(classes.tolist())}
    known = np.array([index.get(label, -1) for label in given.tolist()])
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


def are_training_rows(model: Any, rows: Rows) -> bool:
    """Tell whether the rows reproduce the counts stored in every tree."""
    return rows.could_be_training and all(
        training_counts(model, read_batch(model, which), rows) is not None
        for which in plan_batches(model, len(rows.codes))
    )


def unseen_counts(model: Any, batch: Batch, rows: Rows, *, oob: bool) -> Array:
    """Count all the rows, or those that each tree did not draw, into its nodes.

    Errors cost what they cost in training: `class_weight` applies.
    """
    totals = np.bincount(rows.codes, rows.weights, len(model.classes_))
    weights = rows.weights * class_weights(model, totals)[rows.codes]
    if oob:
        weights = weights * (_times_drawn(batch, rows) == 0)
    return _count(batch, rows, weights)


def training_counts(model: Any, batch: Batch, rows: Rows) -> Array | None:
    """Count the rows as the trees did in training; None if they were other rows.

    Depending on the version of scikit-learn, an ensemble's weights either multiply
    the draws or have already set their odds, so both readings are tried.
    """
    drawn = _times_drawn(batch, rows)
    readings = [drawn * rows.weights, drawn] if draws_rows(model) else [rows.weights]
    for weights in readings:
        counts = _count(batch, rows, weights)
        if tree_option(model, "class_weight") is not None:
            counts *= _class_factors(batch, counts)
            if not _same_number_of_rows(batch, rows, weights):
                continue
        if _reproduce(model, batch, counts):
            return counts
    return None


def _count(batch: Batch, rows: Rows, weights: Array) -> Array:
    leaves = rows.leaves[batch.trees] + batch.nodes.roots[:, None]
    return count_rows(batch.nodes, leaves, rows.codes, weights, batch.counts.shape[1])


def _times_drawn(batch: Batch, rows: Rows) -> Array:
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


def _same_number_of_rows(batch: Batch, rows: Rows, weights: Array) -> bool:
    """Compare plain numbers of rows, which class factors cannot make agree."""
    weighed = (batch.counts[batch.nodes.roots] > 0)[:, rows.codes] & (weights > 0)
    return np.array_equal(_count(batch, rows, weighed).sum(axis=1), batch.n_rows)


def _reproduce(model: Any, batch: Batch, counts: Array) -> bool:
    # Trees find a child's weight by subtraction, so errors scale with the root's.
    tolerance = 1e-10 * batch.weights.max()
    if not is_constrained(model):
        return bool(np.abs(counts - batch.counts).max() <= tolerance)
    impurity = gini if trees_of(model)[0].criterion == "gini" else entropy
    roots = batch.nodes.roots
    differences = (
        counts[roots] - batch.counts[roots],
        counts.sum(axis=1) - batch.weights,
        (impurity(counts) - batch.impurities) * batch.weights,
    )
    return all(np.abs(difference).max() <= tolerance for difference in differences)
