"""Sort the rows into the classes that a model's sensitivities are reported for."""

from typing import Any, NamedTuple

import numpy as np

from .._engine.memberships import Members
from .._input.labels import check_labels, check_target
from .._input.messages import listed
from .._typing import Array, Matrix

# A regressor's y with more distinct values than this is cut into quartiles.
_MAX_VALUES = 10

ONE_OUTPUT = (
    "Only a regressor with one output can be inspected. Fit a model for each column "
    "of y."
)


class Targets(NamedTuple):
    """The classes of a problem, and their rows."""

    kind: str  # "classes", "multilabel" or "regression"
    classes: Array
    members: Members
    edges: Array | None = None  # for regression: the values of y between the groups


def find_targets(
    y: Matrix, n_rows: int, weights: Array | None, *, regression: bool
) -> Targets:
    """Read y as classes, as a column for each label, or as a continuous target."""
    target = check_target(y, n_rows, multilabel=True)
    if regression:
        return _ranges(target, weights)
    if target.ndim == 2:
        return _labels(target, weights)
    classes, codes, _ = check_labels(target, n_rows, weights, min_rows=1)
    return Targets("classes", classes, Members.of(codes, weights, len(classes)))


def match_model(groups: Targets, model: Any) -> Targets:
    """Number the classes as a fitted model does; refuse a y that it cannot have had."""
    if groups.kind == "regression":
        if getattr(model, "n_outputs_", 1) != 1:
            raise ValueError(ONE_OUTPUT)
        return groups
    n_labels = _count_labels(model)
    if n_labels != (len(groups.classes) if groups.kind == "multilabel" else None):
        wanted = "a 1d array" if n_labels is None else f"{n_labels} columns of 0 and 1"
        raise ValueError(
            f"y should be {wanted}, as it was when the {type(model).__name__} was "
            "fitted. Note that a one-hot y makes a model multilabel."
        )
    if groups.kind == "multilabel":
        return groups
    known = {label: k for k, label in enumerate(np.asarray(model.classes_).tolist())}
    labels = groups.classes.tolist()
    if unknown := [label for label in labels if label not in known]:
        raise ValueError(
            f"y has the label {listed(unknown)}, which the model does not know: its "
            f"classes are {listed(known)}. Pass the labels as it was fitted on them."
        )
    codes = np.array([known[label] for label in labels])[groups.members.groups]
    members = groups.members._replace(groups=codes, n_groups=len(known))
    return Targets("classes", np.array(model.classes_), members)


def _count_labels(model: Any) -> int | None:
    """Count the labels of a multilabel model; None for any other."""
    if isinstance(model.classes_, list):
        return len(model.classes_)
    if getattr(model, "out_activation_", None) == "logistic" and model.n_outputs_ > 1:
        return model.n_outputs_
    return len(model.classes_) if getattr(model, "multilabel_", False) else None


def _labels(target: Array, weights: Array | None) -> Targets:
    if target.dtype.kind not in "biuf" or not np.isin(target, (0, 1)).all():
        raise ValueError(
            "y should be a 1d array of labels, or columns of 0 and 1 for a multilabel "
            f"model; got other values, in shape {target.shape}."
        )
    members = Members.of(target == 1, weights, target.shape[1])
    if not len(members.rows):
        raise ValueError("No row of y has a label: it is all zero.")
    return Targets("multilabel", np.arange(target.shape[1]), members)


def _ranges(target: Array, weights: Array | None) -> Targets:
    if target.ndim == 2:
        raise ValueError(ONE_OUTPUT)
    if target.dtype.kind not in "biuf":
        raise ValueError(f"A regressor's y must hold numbers; got {listed(target, 1)}.")
    shares = np.ones(len(target)) if weights is None else weights
    values, inverse = np.unique(target[shares > 0], return_inverse=True)
    if len(values) <= _MAX_VALUES:
        classes, numbers = values, values.astype(float)
        edges = (numbers[:-1] + numbers[1:]) / 2
    else:
        below = np.cumsum(np.bincount(inverse, shares[shares > 0]))
        # The margin keeps rounding in the sums from moving an edge by one value.
        cuts = np.searchsorted(below / below[-1], np.array([0.25, 0.5, 0.75]) - 1e-9)
        cuts, first = np.unique(np.append(cuts, len(values) - 1), return_index=True)
        classes, edges = np.array(["Q1", "Q2", "Q3", "Q4"])[first], values[cuts[:-1]]
    members = Members.of(np.searchsorted(edges, target), weights, len(classes))
    return Targets("regression", classes, members, edges)
