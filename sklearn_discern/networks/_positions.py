"""Sort the rows into classes, and choose the positions that are typical of each.

Positions are `Rows`: each has a class, and a weight within that class.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer

from .._engine.blocks import Rows
from .._engine.moments import class_means
from .._input.labels import check_labels, check_target, match_classes, scale_weights
from .._input.options import listed
from .._input.sampling import capped_quotas, stratified_sample
from .._models.default_steps import RangeScaler
from .._models.model import Model
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier
from ._probe import ONE_OUTPUT, Ends, Probe

# A sample has at most this many rows, and fewer if it would take more than this many
# values to move each of their cells.
_SAMPLE_ROWS, _SAMPLE_VALUES = 400, 2 * 10**7


# A regressor's y with more distinct values than this is cut into quartiles.
_MAX_CLASS_VALUES = 10


class Targets(NamedTuple):
    """The classes of a problem, and their rows."""

    kind: str  # "classes", "multilabel" or "regression"
    classes: Array
    # An entry for each time that a row of positive weight belongs to a class.
    members: Array  # where those rows stand in X
    codes: Array
    weights: Array | None  # as the user gave them
    edges: Array | None = None  # for regression: the values of y between the classes

    def rows(self, X: Matrix) -> Rows:
        """Return the row of X for each entry: X itself, if that is all of it."""
        whole = np.array_equal(self.members, np.arange(X.shape[0]))
        taken = X if whole else X[self.members]
        return Rows(taken, self.codes, len(self.classes), *scale_weights(self.weights))


def find_targets(
    y: Matrix, n_rows: int, weights: Array | None, *, regression: bool
) -> Targets:
    """Read y as classes, as a column for each label, or as a continuous target."""
    target = check_target(y, n_rows, multilabel=True)
    if regression:
        return _value_classes(target, weights)
    if target.ndim == 2:
        return _label_classes(target, weights)
    classes, codes, _ = check_labels(target, n_rows, weights, min_rows=1)
    return Targets("classes", classes, *_entries(codes.astype(np.intp), weights))


def match_model(targets: Targets, model: Model) -> Targets:
    """Number the classes as a fitted model does; refuse a y that it cannot have had."""
    if targets.kind == "regression":
        if getattr(model.final, "n_outputs_", 1) != 1:
            raise ValueError(ONE_OUTPUT)
        return targets
    n_labels = _count_labels(model.final)
    if n_labels != (len(targets.classes) if targets.kind == "multilabel" else None):
        wanted = "a 1d array" if n_labels is None else f"{n_labels} columns of 0 and 1"
        raise ValueError(
            f"y should be {wanted}, as it was when the {model.name} was "
            "fitted. Note that a one-hot y makes a model multilabel."
        )
    if targets.kind == "multilabel":
        return targets
    known = match_classes(targets.classes, model.classes)
    return targets._replace(classes=model.classes, codes=known[targets.codes])


def _entries(codes: Array, weights: Array | None) -> tuple[Array, Array, Array | None]:
    """Return the members, codes and weights of `Targets`.

    `codes` has a class for each row, or a boolean column for each class.
    """
    members, codes = (
        np.nonzero(codes) if codes.ndim == 2 else (np.arange(len(codes)), codes)
    )
    if weights is None:
        return members, codes, None
    counted = weights[members] > 0
    return members[counted], codes[counted], weights[members[counted]]


def _count_labels(final: Any) -> int | None:
    """Count the labels of a multilabel model; None for any other."""
    if isinstance(final.classes_, list):
        return len(final.classes_)
    if getattr(final, "out_activation_", None) == "logistic" and final.n_outputs_ > 1:
        return final.n_outputs_
    return len(final.classes_) if getattr(final, "multilabel_", False) else None


def _label_classes(target: Array, weights: Array | None) -> Targets:
    """Take each column of a multilabel y as a class."""
    if target.dtype.kind not in "biuf" or not np.isin(target, (0, 1)).all():
        raise ValueError(
            "y should be a 1d array of labels, or columns of 0 and 1 for a multilabel "
            f"model; got other values, in shape {target.shape}."
        )
    entries = _entries(target == 1, weights)
    if not len(entries[0]):
        raise ValueError("No row of y has a label: it is all zero.")
    return Targets("multilabel", np.arange(target.shape[1]), *entries)


def _value_classes(target: Array, weights: Array | None) -> Targets:
    """Take the values of a regressor's y as classes, or else its quartiles."""
    if target.ndim == 2:
        raise ValueError(ONE_OUTPUT)
    if target.dtype.kind not in "biuf":
        raise ValueError(f"A regressor's y must hold numbers; got {listed(target, 1)}.")
    shares = np.ones(len(target)) if weights is None else weights
    values, inverse = np.unique(target[shares > 0], return_inverse=True)
    if len(values) <= _MAX_CLASS_VALUES:
        classes, numbers = values, values.astype(float)
        edges = (numbers[:-1] + numbers[1:]) / 2
    else:
        below = np.cumsum(np.bincount(inverse, shares[shares > 0]))
        # The margin keeps rounding in the sums from moving an edge by one value.
        cuts = np.searchsorted(below / below[-1], np.array([0.25, 0.5, 0.75]) - 1e-9)
        cuts, first = np.unique(np.append(cuts, len(values) - 1), return_index=True)
        classes, edges = np.array(["Q1", "Q2", "Q3", "Q4"])[first], values[cuts[:-1]]
    entries = _entries(np.searchsorted(edges, target), weights)
    return Targets("regression", classes, *entries, edges)


def sample_positions(rows: Rows, probe: Probe) -> Array:
    """Return a mask of some rows of each class: the same ones each time."""
    size = min(_SAMPLE_ROWS, _SAMPLE_VALUES // (rows.X.shape[1] * probe.cost))
    quotas = capped_quotas(rows.codes, size, at_least=5)
    return stratified_sample(rows.codes, quotas, np.random.RandomState(0))


def centroids(rows: Rows, ends: Ends) -> Rows:
    """Take the mean of each class that has rows."""
    present = np.unique(rows.codes)
    return Rows(np.clip(class_means(rows)[present], *ends), present, rows.n_classes)


def clusters(rows: Rows, ends: Ends, n_clusters: int, seed: int) -> Rows:
    """Take the k-means centres of each class, weighted by their rows."""
    scaler = RangeScaler(keep_zeros=True).set_output(transform="default")
    scaled = replace(rows, X=scaler.fit_transform(rows.X))
    found = np.zeros(len(rows.codes), dtype=np.intp)
    for code in np.unique(rows.codes):
        part = scaled.take(members := rows.codes == code)
        found[members] = _k_means(_filled(part.X), part.row_weights, n_clusters, seed)
    pairs, codes = np.unique(
        np.column_stack([rows.codes, found]), axis=0, return_inverse=True
    )
    split = replace(rows, codes=codes.ravel(), n_classes=len(pairs))
    sizes = np.bincount(split.codes, split.weights)
    return Rows(centroids(split, ends).X, pairs[:, 0], rows.n_classes, sizes)


def prototypes(rows: Rows, probe: Probe, seed: int) -> Rows:
    """Take a bidirectional network's prototypes: the model's own, if it has them."""
    if (own := probe.prototypes()) is not None:
        return Rows(own, np.arange(len(own)), rows.n_classes)
    network = BidirectionalMLPClassifier(random_state=seed)
    # Prototypes settle long before the loss does, so running out of passes is no news.
    network._fit(_filled(rows.X), rows.codes, rows.given_weights)
    return Rows(network.prototypes_, network.classes_, rows.n_classes)


def _filled(X: Matrix) -> Matrix:
    """Replace NaN by the mean of its column."""
    imputer = SimpleImputer(keep_empty_features=True).set_output(transform="default")
    return imputer.fit_transform(X.astype(float))


def _k_means(X: Matrix, weights: Array, n_clusters: int, seed: int) -> Array:
    """Label rescaled rows by cluster, whatever their order."""
    keys = X @ np.log(np.arange(X.shape[1]) + np.pi)  # which differ if the rows do
    order = np.argsort(keys)
    # KMeans warns if it is asked for more clusters than there are distinct rows.
    count = min(n_clusters, len(np.unique(keys.round(6))))
    model = KMeans(count, n_init=3, random_state=seed)
    labels = model.fit_predict(X[order], sample_weight=weights[order])
    return labels[np.argsort(order)]
