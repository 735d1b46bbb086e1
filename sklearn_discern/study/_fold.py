"""The methods of a study: choosing the input of each, and fitting it on one fold."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from .._base import Estimator, Findings, ImportanceSelector, findings
from .._engine.blocks import has_nan
from .._input.cases import Cases
from .._input.encoding import TableEncoder
from .._input.labels import locate_labels
from .._input.slicing import take_rows
from .._input.table import Table, is_default
from .._models.fitting import fit_model
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import Model, read_model, seeded
from .._models.predictor import probabilities
from .._typing import Array, Matrix
from ..any_model._importance import SeparationImportance
from ..discriminant._structure import StructureMatrixImportance
from ..networks._sensitivity import PositionalSensitivity
from ..separability._scorer import DIDScorer
from ..trees._importance import TreeBenefitImportance

# Of many training rows, about this many tell a model's error on them.
_TRAINING_ROWS_SCORED = 5000


class Method(NamedTuple):
    """An unfitted estimator, and the rows to give it."""

    estimator: Any
    X: Matrix
    has_importances: bool


def plan_methods(
    X: Matrix,
    table: Table | None,
    try_fit: Callable[[Any], Model],
    inspectors: Mapping[str, Any] | None,
    preprocessor: Any,
    measure: str,
    seed: int,
) -> tuple[str, dict[str, Method]]:
    """Name the methods, and settle the measure, which depends on them alone.

    `table` is X as we read it, or None if only the user's own steps can. `try_fit` fits
    an estimator to some rows of X, to see whether it takes them.
    """
    if inspectors is None:
        inspectors = {
            "DID": DIDScorer(),
            "LDA": StructureMatrixImportance(),
            "MLP": PositionalSensitivity(),
            "Tree": TreeBenefitImportance(),
        }
        if preprocessor is not None and measure == "separation":
            del inspectors["DID"]  # it has no model, by which to reach the columns of X
    methods = {
        name: _with_input(seeded(estimator, seed), X, table, try_fit)
        for name, estimator in _copies(inspectors, preprocessor).items()
    }
    if measure == "auto":
        has_importances = all(method.has_importances for method in methods.values())
        measure = "paper" if has_importances else "separation"
    return measure, methods


def _copies(inspectors: Mapping[str, Any], preprocessor: Any) -> dict[str, Any]:
    """Check the estimators, and put a copy of each behind the preprocessor."""
    if not isinstance(inspectors, Mapping) or not inspectors:
        raise TypeError(
            "inspectors must be a dict from name to estimator, with at least one "
            f"entry; got {inspectors!r}."
        )
    if "consensus" in inspectors:
        raise ValueError("The result reserves the name 'consensus'. Choose another.")
    copies = {name: clone(inspector) for name, inspector in inspectors.items()}
    for name, copy in copies.items():
        if any(
            isinstance(x, FrozenEstimator) for x in [copy, *copy.get_params().values()]
        ):
            raise ValueError(
                f"Inspector {name!r} holds a frozen model, which cannot be refitted "
                "on each fold. Pass it unfitted."
            )
    if preprocessor is None:
        return copies
    return {name: make_pipeline(clone(preprocessor), x) for name, x in copies.items()}


def _with_input(
    estimator: Any, X: Matrix, table: Table | None, try_fit: Callable[[Any], Model]
) -> Method:
    """Choose what an estimator learns from: X itself, or the values of its table.

    Our own methods get the values, so that X is read once. Any other gets X, and the
    shared encoder only if it refuses that.
    """
    final = read_model(estimator).final
    has_importances = isinstance(final, ImportanceSelector) or hasattr(
        type(final), "feature_importances_"
    )
    if table is not None and _reads_tables(estimator):
        estimator.set_params(categorical_features=list(table.levels))
        return Method(estimator, table.values, has_importances)
    is_numeric = table is None or (table.is_plain and not has_nan(table.values))
    if is_numeric and has_importances:
        return Method(estimator, X, True)
    try:
        fitted = try_fit(estimator)
    except (TypeError, ValueError):
        if table is None or is_numeric:
            raise
        encoder = TableEncoder(list(table.levels)).set_output(transform="default")
        return Method(make_pipeline(encoder, estimator), table.values, has_importances)
    return Method(estimator, X, hasattr(fitted.final, "feature_importances_"))


def _reads_tables(estimator: Any) -> bool:
    """Tell one of our estimators that would read X just as the study has."""
    options = estimator.get_params(deep=False)
    return (
        isinstance(estimator, Estimator)
        and is_default(options.get("categorical_features"))
        and options.get("estimator") is None
        and options.get("feature_groups") is None
    )


class Setting(NamedTuple):
    """What all the fits of a study share."""

    y: Array  # as the models learn it
    codes: Array  # each row's index into `classes`
    classes: Array  # the labels in y that take part
    cases: Cases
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
    name: str, method: Method, setting: Setting, train: Array, test: Array, seed: int
) -> Outcome:
    """Fit a copy of the method on the training rows, and read it."""
    given, groups, y = read_model(method.estimator), setting.cases.groups, setting.y
    fitted = fit_model(given, method.X, y, train, groups=groups)
    X_train, X_test = take_rows(method.X, train), take_rows(method.X, test)
    classifier = _classifier(fitted, X_train, y[train])
    has_own = hasattr(fitted.final, "feature_importances_")
    if classifier is not None and (setting.measure == "separation" or not has_own):
        outcome = _measure(classifier, method.X, setting, test, seed)
    elif has_own:
        outcome = _own_findings(fitted, setting)
    else:
        raise TypeError(
            f"Inspector {name!r} has no feature_importances_, and is no classifier. To "
            f"inspect a {fitted.name}, wrap it: PositionalSensitivity(model)."
        )
    if classifier is None:
        return outcome
    predict = classifier.predict
    if isinstance(fitted.final, TreeBenefitImportance) and fitted.final.confidence:
        predict = partial(_predict_pruned, fitted)
    wrong = (predict(X_test) != y[test]) * 1.0
    proba = probabilities(classifier, X_test, setting.classes)
    credit = proba[np.arange(len(test)), setting.codes[test]]
    rows = train[:: max(1, len(train) // _TRAINING_ROWS_SCORED)]
    train_error = np.mean(predict(take_rows(method.X, rows)) != y[rows])
    return outcome._replace(train_error=train_error, wrong=wrong, credit=credit)


def _classifier(fitted: Model, X: Matrix, y: Array) -> Model | None:
    """Return the classifier that a method is or inspects, with the steps before it."""
    final = fitted.final
    if not isinstance(final, ModelInspector):
        return fitted if is_classifier(final) else None
    if (inner := final._classifier(fitted.transform(X), y)) is None:
        return None
    whole = make_pipeline(*fitted.steps, inner.estimator)
    return read_model(whole, _in_labels(fitted, inner.classes))


def _predict_pruned(fitted: Model, X: Matrix) -> Array:
    return _in_labels(fitted, fitted.final._predict(fitted.transform(X)))


def _in_labels(fitted: Model, learnt: Array) -> Array:
    """Name the classes of an inspector, which learns numbers if its model must."""
    return learnt if fitted.labels is None else fitted.labels[learnt]


def _measure(
    classifier: Model, X: Matrix, setting: Setting, test: Array, seed: int
) -> Outcome:
    """Share out the separation of the held-out rows."""
    # A class with one row here still counts: the other folds show how it varies.
    _, firsts, counts = np.unique(
        setting.codes[test], return_index=True, return_counts=True
    )
    rows, cases = np.append(test, test[firsts[counts == 1]]), setting.cases
    model, X, names = classifier.estimator, take_rows(X, rows), setting.names
    if len(X.shape) == 1:
        model, X, names = _in_words(classifier, X)
    found = SeparationImportance.from_estimator(
        model,
        X,
        setting.y[rows],
        classes=classifier.labels,
        groups=None if cases.are_rows else cases.ids[rows],
        n_draws=setting.n_draws,
        random_state=seed,
    )
    table = _in_rows(found.class_shares_, found.classes_, setting.classes)
    return Outcome(names, found.shares_, found.standard_errors_**2, table, False)


def _in_words(classifier: Model, texts: Matrix) -> tuple[Any, Matrix, Array]:
    """Vectorize texts. Return the rest of the pipeline, its rows and their names."""
    for done, step in enumerate(classifier.steps, start=1):
        texts = step.transform(texts)
        if len(getattr(texts, "shape", ())) == 2:
            rest = make_pipeline(*classifier.steps[done:], classifier.final)
            return rest, texts, step.get_feature_names_out()
    raise ValueError(
        f"{classifier.name} takes the texts as they are, so it has no features to "
        "compare. Put a vectorizer ahead of it."
    )


def _own_findings(fitted: Model, setting: Setting) -> Outcome:
    """Read a method's own importances, and its table by class if it has one."""
    final, encoder, names = fitted.final, fitted.first, setting.names
    if is_encoded := isinstance(encoder, TableEncoder):
        fitted = fitted._replace(steps=fitted.steps[1:])
        names = np.array([f"x{j}" for j in range(len(encoder.sources_))], dtype=object)
    columns = trace_columns(fitted, names)
    found = Findings(columns.names, final.feature_importances_, "importance")
    if isinstance(final, ImportanceSelector):
        found = findings(final)
    if not found.on_input:
        columns = Columns(found.names, None)
    importances, table = columns.place(final.feature_importances_), found.by_class
    if table is not None:
        classes = _in_labels(fitted, final.classes_)
        table = _in_rows(columns.place(table), classes, setting.classes)
    if is_encoded and columns.sources is not None:
        # The best of a column's indicators speaks for it: a sum would favour many.
        order = np.argsort(-importances, kind="stable")
        sources, firsts = np.unique(encoder.sources_[order], return_index=True)
        columns, best = Columns(setting.names, sources), order[firsts]
        importances = columns.place(importances[best])
        table = None if table is None else columns.place(table[:, best])
    return Outcome(columns.names, importances, None, table, found.is_slope)


def _in_rows(table: Array, labels: Array, classes: Array) -> Array:
    rows = np.zeros((len(classes), table.shape[1]))
    rows[locate_labels(labels, classes)] = table
    return rows
