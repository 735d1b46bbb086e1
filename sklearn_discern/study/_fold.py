"""One method on one fold of a study."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

from .._base import Findings, ImportanceSelector
from .._input.labels import locate_labels
from .._models.lineage import Columns, trace_columns
from .._models.model import Model, read_model
from .._typing import Array, Matrix
from ..any_model._importance import SeparationImportance
from ._methods import Method


class Task(NamedTuple):
    """What all the fits of a study share."""

    y: Array  # as the models learn it
    classes: Array  # the labels in y that take part
    groups: Array | None
    names: Array  # of the user's columns
    measure: str
    n_draws: int  # for each fold


class Outcome(NamedTuple):
    """What one fitted method says, and how well its model does, if it has one."""

    names: Array
    values: Array  # shares of separation if there are `variances`, else importances
    variances: Array | None
    by_class: Array | None  # classes x features; zeros for a class that the fold lacks
    is_slope: bool  # whether the signs in that table are directions
    train_error: float = np.nan
    # For each held-out row: whether it is misclassified, and the probability of its
    # own class.
    wrong: Array | None = None
    credit: Array | None = None


def study_fold(
    name: str, method: Method, task: Task, train: Array, test: Array, seed: int
) -> Outcome:
    """Fit a copy of the method on the training rows, and read it."""
    (X_train, y_train), (X_test, y_test) = (
        (_safe_indexing(method.X, rows), task.y[rows]) for rows in (train, test)
    )
    estimator = clone(method.estimator)
    fitted = read_model(estimator.fit(read_model(estimator).shielded(X_train), y_train))
    final, steps = fitted.final, fitted.steps
    classifier = fitted.estimator if is_classifier(final) else None
    predict = None if classifier is None else fitted.predict
    if isinstance(final, ImportanceSelector):
        if inner := final._classifier(fitted.transform(X_train), y_train):
            predict = lambda X: inner(fitted.transform(X))  # noqa: E731
        if is_classifier(model := getattr(final, "estimator_", None) or final):
            classifier = make_pipeline(*steps, model)

    has_own = hasattr(final, "feature_importances_")
    if classifier is not None and (task.measure == "separation" or not has_own):
        measured = _measure(classifier, method.X, task, test, seed)
        table = _in_rows(measured.class_shares_, measured.classes_, task.classes)
        variances = measured.standard_errors_**2
        outcome = Outcome(task.names, measured.shares_, variances, table, False)
    elif has_own:
        outcome = _own_findings(fitted, task)
    else:
        raise TypeError(
            f"Inspector {name!r} has no feature_importances_, and is no classifier. To "
            f"inspect a {fitted.name}, wrap it: PositionalSensitivity(model)."
        )
    if predict is None:
        return outcome
    wrong = (predict(X_test) != y_test) * 1.0
    credit = 1 - wrong
    if classifier is not None and hasattr(classifier, "predict_proba"):
        own = locate_labels(y_test, np.asarray(classifier.classes_))
        proba = np.asarray(classifier.predict_proba(X_test))
        credit = np.where(own >= 0, proba[np.arange(len(own)), own], 0)
    train_error = np.mean(predict(X_train) != y_train)
    return outcome._replace(train_error=train_error, wrong=wrong, credit=credit)


def _measure(
    classifier: Any, X: Matrix, task: Task, test: Array, seed: int
) -> SeparationImportance:
    """Share out the separation of the held-out rows."""
    # A class with one row here still counts: the other folds show how it varies.
    _, firsts, counts = np.unique(task.y[test], return_index=True, return_counts=True)
    rows = np.append(test, test[firsts[counts == 1]])
    return SeparationImportance.from_estimator(
        classifier,
        _safe_indexing(X, rows),
        task.y[rows],
        groups=None if task.groups is None else task.groups[rows],
        n_draws=task.n_draws,
        random_state=seed,
    )


def _own_findings(fitted: Model, task: Task) -> Outcome:
    """Read a method's own importances, and its table by class if it has one."""
    final, columns = fitted.final, trace_columns(fitted, task.names)
    found = Findings(columns.names, final.feature_importances_, "importance")
    if isinstance(final, ImportanceSelector):
        found = final._findings()
    if not found.on_input:
        columns = Columns(found.names, None)
    table = found.by_class
    if table is not None:
        table = _in_rows(columns.place(table), final.classes_, task.classes)
    importances = columns.place(final.feature_importances_)
    return Outcome(columns.names, importances, None, table, found.is_slope)


def _in_rows(table: Array, labels: Array, classes: Array) -> Array:
    rows = np.zeros((len(classes), table.shape[1]))
    rows[locate_labels(labels, classes)] = np.nan_to_num(table)
    return rows
