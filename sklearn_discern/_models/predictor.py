"""Take anything that predicts classes, and ask it for checked probabilities."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from .._input.columns import category_columns, read_column
from .._input.containers import column_names, number_of_rows
from .._input.features import refuse_text
from .._input.labels import Labels, check_target, locate_labels
from .._input.options import listed, named, plain_spelling, warn
from .._input.sampling import capped_quotas, stratified_sample
from .._input.slicing import take_rows
from .._input.table import refuse_recoded
from .._typing import Array, Matrix
from .boosters import (
    OF_PROBABILITIES,
    ONE_AGAINST_REST,
    is_native,
    library_of,
    native_probabilities,
    objective_of,
    stored_categories,
    stored_columns,
)
from .model import Model, has_tags, is_fitted, read_model

# A row's probabilities may miss a sum of 1 by this much, as rounded ones do.
_ROUNDING = 0.02

# The rows that are asked about twice, and those that test the order of the classes.
_PROBE_ROWS, _ORDER_ROWS = 32, 2**12

_PASS_A_FUNCTION = (
    "SeparationImportance.from_estimator, explain_rows and find_interactions take a "
    "function from rows to probabilities in its place. Make those from raw log-odds "
    "with scipy.special.expit, or with softmax for several classes."
)

AS_FITTED = (
    "Give the columns the dtypes that the model was fitted on: if it took categories, "
    'use astype("category"), with the same categories as in fitting; if it took '
    "numbers, pass the whole pipeline that made them."
)


def read_predictor(
    estimator: Any, X: Matrix, *, seen: Array | None = None, classes: Matrix = None
) -> Model:
    """Read a fitted classifier, a native booster or a function, for rows like X.

    `classes` is the user's name for each of its outputs. Without that, and without
    ``classes_``, they are the sorted labels `seen` in y. Without y, they are the sorted
    column names of the frame that it returns, or else 0, 1, ...
    """
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    model = read_model(estimator)
    check_classifier(model, fitted=False, trainable=False)
    n_rows = number_of_rows(X)
    rows = np.unique(np.linspace(0, n_rows - 1, _PROBE_ROWS).astype(np.intp))
    if not is_fitted(estimator):
        if library_of(model.final) == "catboost" and not is_fitted(model.final):
            raise not_fitted(estimator)
        try:  # not every model shows in scikit-learn's way that it is fitted
            _ask(model, take_rows(X, rows))
        except AttributeError as error:  # of which NotFittedError is a kind
            raise not_fitted(estimator) from error
    check_classifier(model, fitted=True)
    compare_columns(model, X)
    if (own := model.own_classes) is not None:
        model = model if classes is None else _named(model, classes, len(own))
    elif has_probabilities(model):
        model = _guess_classes(model, _ask(model, take_rows(X, rows)), seen, classes)
    else:
        raise TypeError(
            f"{model.name} has neither predict_proba nor classes_. {_PASS_A_FUNCTION}"
        )
    _check_row_by_row(model, X, rows)
    return model


def check_classifier(model: Model, *, fitted: bool, trainable: bool = True) -> None:
    """Refuse a model that cannot be asked for the classes of mixed rows."""
    final = model.final
    can_predict = hasattr(final, "predict_proba") or hasattr(final, "predict")
    can_predict |= not fitted and hasattr(final, "fit")  # a stack learns to
    if isinstance(final, type) or not (can_predict or callable(final)):
        raise TypeError(
            "The model must be a classifier with predict_proba or predict, a booster, "
            f"or a function from rows to probabilities; got {final!r}."
        )
    if trainable and not fitted and not hasattr(final, "fit"):
        raise TypeError(
            f"estimator must be a classifier with a fit method, but {model.name} has "
            "none. To inspect it as it is, use from_estimator(model, X, y)."
        )
    if has_tags(final) and not is_native(final):
        if is_regressor(final):
            raise TypeError(
                f"estimator must be a classifier, but {model.name} is a regressor. For "
                "those, use PositionalSensitivity or "
                "sklearn.inspection.permutation_importance."
            )
        if get_tags(final).input_tags.pairwise and not model.steps:
            raise ValueError(
                f"{model.name} takes precomputed kernels or distances, so the columns "
                "of X are no features. Let it compute them from the features."
            )
    if not fitted:
        return
    if (own := model.own_classes) is not None and np.ndim(own[0]):
        raise ValueError(
            f"{model.name} predicts several outputs. Inspect a model of one of them."
        )
    objective = objective_of(final)
    # A CatBoostClassifier turns the scores of any loss into probabilities.
    is_converted = library_of(final) == "catboost" and not is_native(final)
    if not is_converted and objective not in (None, *OF_PROBABILITIES):
        raise ValueError(
            f"With the objective {objective!r}, the outputs of this {model.name} are "
            f"not probabilities. {_PASS_A_FUNCTION}"
        )


def compare_columns(model: Model, X: Matrix) -> None:
    """Refuse rows whose width, names or text a fitted model cannot take."""
    width, known = stored_columns(model.first)
    shape = X.shape if hasattr(X, "shape") else np.shape(X[:1])
    if width is not None and len(shape) == 2 and shape[1] != width:
        raise ValueError(
            f"X has {shape[1]} features, but the frozen model was fitted on {width}. "
            "Pass the columns that it was fitted on. Where they change, as in RFE, "
            "pass an unfitted model."
        )
    if (names := column_names(X)) is None:
        return
    if known is not None and not any(
        list(map(spell, names)) == list(map(spell, known)) for spell in (str, _spelt)
    ):
        raise ValueError(
            "The feature names should match those that the model was fitted on, in "
            f"the same order: expected {listed(known)}; got {listed(names)}."
        )
    if library_of(model.first) in ("lightgbm", "xgboost"):
        _compare_categories(model.first, X, names)


def not_fitted(estimator: Any) -> NotFittedError:
    """Word the refusal of a model that has not been fitted."""
    return NotFittedError(
        f"The {type(estimator).__name__} is not fitted. Fit it first."
    )


def has_probabilities(model: Model) -> bool:
    """Tell whether a fitted model gives probabilities, and not only labels."""
    whole = model.estimator
    gives_labels = hasattr(whole, "predict") and model.own_classes is not None
    is_function = callable(whole) and not gives_labels
    return hasattr(whole, "predict_proba") or is_native(model.final) or is_function


def probabilities(model: Model, X: Matrix, classes: Array | None = None) -> Array:
    """Return rows x classes: 0 or 1, if the model gives only labels.

    `classes` are by default the model's. One that it has not learnt gets 0. The
    model may write to X.
    """
    known, answer = model.classes, _ask(model, X)
    if not has_probabilities(model):
        answer = np.reshape(answer, (-1, 1)) == model.own_classes
    table = _as_table(model, answer)[:, _class_columns(answer, known)]
    if table.shape != (number_of_rows(X), len(known)) or not np.isfinite(table).all():
        raise ValueError(
            f"{model.name} must give each row a finite probability for each of its "
            f"{len(known)} classes, but for {number_of_rows(X)} rows it gave NaN, "
            f"infinity or another shape: {table.shape}. Check that it predicts one "
            "label a row, also for rows that mix the values of two rows of X."
        )
    problem = why_no_probabilities(table)
    if problem and objective_of(model.final) in ONE_AGAINST_REST:
        problem = why_no_probabilities(table, must_sum=False)
    if problem:
        raise ValueError(
            f"The outputs of {model.name} are not probabilities: {problem}. "
            f"{_PASS_A_FUNCTION}"
        )
    if classes is None:
        return table
    places = locate_labels(classes, known)
    table = table[:, places]
    table[:, places < 0] = 0
    return table


def why_no_probabilities(table: Array, *, must_sum: bool = True) -> str | None:
    """Say what is wrong with a finite table of rows x classes, if anything."""
    if table.min() < -1e-6 or table.max() > 1 + 1e-6:
        return "some lie below 0 or above 1"
    sums = table @ np.ones(table.shape[1])
    worst = sums[np.abs(sums - 1).argmax()]
    if must_sum and abs(worst - 1) > _ROUNDING:
        return f"those of a row add up to {worst:.3g}"
    return None


def warn_of_wrong_order(
    model: Model, X: Matrix, labels: Labels, cases: Array
) -> tuple[str, ...]:
    """Warn if the separation is below 0, by a one-sided test at 1%.

    `cases` numbers the independent rows. Return any warning, for the summary.
    """
    quotas = capped_quotas(labels.codes, _ORDER_ROWS, at_least=2)
    kept = stratified_sample(labels.codes, quotas, np.random.RandomState(0))
    weights = np.ones(len(kept)) if labels.weights is None else labels.weights
    rows = np.flatnonzero(kept & (weights > 0))
    present, codes = np.unique(labels.codes[rows], return_inverse=True)
    weights = weights[rows] / np.bincount(codes, weights[rows])[codes]  # equal classes
    table = probabilities(model, take_rows(X, rows), labels.classes[present])
    table = table - weights @ table / len(present)
    shortfalls = table.mean(axis=1) - table[np.arange(len(rows)), codes]
    by_case = np.bincount(cases[rows], weights * shortfalls)
    if by_case.sum() <= ndtri(0.99) * np.linalg.norm(by_case) + 1e-9:
        return ()
    message = (
        f"The outputs of {model.name} were taken for {listed(model.classes)}, and then "
        "do worse than chance. Pass classes=[...], with the labels in the order in "
        "which they were numbered for training."
    )
    warn(message)
    return (message,)


def _compare_categories(booster: Any, X: Matrix, names: list[Any]) -> None:
    """Refuse a frame whose categories LightGBM or XGBoost would misread."""
    given = category_columns(X)
    refuse_text(X, skip=given, advice=AS_FITTED)
    learnt = stored_categories(booster, given)
    retyped = set(given) ^ learnt.keys()
    for j in set(given) & learnt.keys():
        column = read_column(X, j)
        refuse_recoded(column, learnt[j], names[j])
        # Unlike our own methods, a booster does not take "7" for 7.
        levels = [*learnt[j][:1], *(column.distinct or [])[:1]]
        if len({isinstance(level, str) for level in levels}) > 1:
            retyped.add(j)
    if retyped:
        raise ValueError(
            f"Column {listed(named(sorted(retyped), names))} of X has another dtype, "
            f"or levels of another type, than in fitting. {AS_FITTED}"
        )


def _guess_classes(
    model: Model, answer: Any, seen: Array | None, classes: Matrix
) -> Model:
    """Label the outputs of a model that has no ``classes_``, from one `answer`."""
    width, names = _as_table(model, answer).shape[1], _output_names(answer)
    if classes is not None:
        return _named(model, classes, width)
    is_named = len(names) == width
    own = np.unique(check_target(names, width)) if is_named else np.arange(width)
    # A booster has learnt 0, 1, ..., so a y of those may lack some.
    is_certain = is_named or is_native(model.final)
    if seen is None or (is_certain and set(seen) < set(own)):
        return model._replace(labels=own)
    if len(seen) != width:
        raise ValueError(
            f"{model.name} gives the probabilities of {width} classes, but y has "
            f"{len(seen)}: {listed(seen)}. Pass classes=[...], with the label of each "
            "of its columns in order."
        )
    return model._replace(labels=seen)


def _check_row_by_row(model: Model, X: Matrix, rows: Array) -> None:
    """Refuse a model whose answer for a row depends on the rest of its batch.

    The half of the `rows` that is likeliest in the last class is asked about again, in
    another order.
    """
    if isinstance(model.final, DummyClassifier):  # a baseline may guess at random
        return
    first = probabilities(model, take_rows(X, rows))
    half = np.argsort(first[:, -1])[len(rows) // 2 :][::-1]
    second = probabilities(model, take_rows(X, rows[half]))
    if not np.allclose(first[half], second, rtol=_ROUNDING, atol=_ROUNDING**2):
        raise ValueError(
            f"{model.name} gives a row other probabilities when it is asked again "
            "among other rows. It must return the rows in the order given, and treat "
            "each by itself: with no sorting, scaling by the batch, or dropout."
        )


def _output_names(answer: Any) -> list[Any]:
    """Return the column names of a frame of probabilities, unless they are 0, 1, ..."""
    names = column_names(answer) or []
    return [] if all(str(x) == str(j) for j, x in enumerate(names)) else names


def _class_columns(answer: Any, classes: Array) -> list[int] | slice:
    """Find each class's column in `_as_table`: by name, if the answer names them."""
    if not (names := _output_names(answer)):
        return slice(None)
    flags = {"false": "0", "true": "1"}
    found, wanted = (
        [flags.get(x, x) for x in map(plain_spelling, labels)]
        for labels in (names, classes.tolist())
    )
    if len(found) == 1:  # its complement stands before it
        found = [x for x in wanted if x not in found] + found
    is_match = sorted(found) == sorted(wanted)
    return [found.index(x) for x in wanted] if is_match else slice(None)


def _ask(model: Model, X: Matrix) -> Any:
    whole = model.estimator
    if is_native(model.final):
        return native_probabilities(model.final, model.transform(X))
    if hasattr(whole, "predict_proba"):
        return whole.predict_proba(X)
    return whole(X) if has_probabilities(model) else whole.predict(X)


def _as_table(model: Model, answer: Any) -> Array:
    """Read an answer as floats. One column is the second of two classes."""
    table = np.asarray(answer)
    try:
        table = table.astype(table.dtype if table.dtype == "f" else float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{model.name} gives {listed(table.flat[:2])}, which are not "
            f"probabilities. {_PASS_A_FUNCTION}"
        ) from error
    table = table.reshape(-1, 1) if table.ndim < 2 else table
    own = model.own_classes
    is_half = table.shape[1:] == (1,) and (own is None or len(own) > 1)
    return np.hstack([1 - table, table]) if is_half else table


def _named(model: Model, classes: Matrix, width: int) -> Model:
    """Give the outputs the user's labels."""
    if np.ndim(classes) != 1 or len(set(classes)) != width or len(classes) != width:
        raise ValueError(
            f"classes must hold a different label for each of the {width} classes of "
            f"{model.name}, in the order of its columns; got {classes!r}."
        )
    labels, own = check_target(classes, width), model.own_classes
    if own is not None and set(own) == set(labels) and list(own) != list(labels):
        raise ValueError(
            f"classes is {listed(labels)}, but {model.name} knows its classes in the "
            f"order {listed(own)}. Leave classes out."
        )
    return model._replace(labels=labels)


def _spelt(name: Any) -> str:
    """XGBoost joins the levels of a name by spaces, and LightGBM stores those as _."""
    parts = name if isinstance(name, tuple) else [name]
    return " ".join(map(str, parts)).replace(" ", "_")
