"""Fit a copy of the user's model, and hand it what it asks for."""

from collections.abc import Mapping
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import RFECV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from .._input.containers import number_of_rows
from .._input.labels import check_target, match_classes, model_labels
from .._input.options import listed, warn
from .._input.slicing import take_parameters, take_rows
from .._input.table import quiet_tables
from .._typing import Array, Matrix
from .boosters import library_of
from .model import Model, is_search, read_model


def fit_model(
    given: Model,
    X: Matrix,
    y: Array,
    rows: Array | None = None,
    *,
    weights: Array | None = None,
    groups: Matrix = None,
    params: Mapping[str, Any] | None = None,
) -> Model:
    """Fit a clone on some rows of X (by default all), with a checked y.

    `params` go to its `fit`, as it requests them if metadata routing is on. The
    `weights` go too unless it declines them, and the `groups` if it splits by them.
    All that has a value a row is cut to the `rows`. Labels that the model would
    refuse are numbered, also in an `eval_set`, and the result knows them as its
    `classes`.
    """
    arguments = _arguments(given, weights, groups, dict(params or {}))
    if rows is None:
        X = given.shielded(X)
    else:
        arguments = take_parameters(arguments, rows, number_of_rows(X))
        X, y = take_rows(X, rows), y[rows]
    learnt, classes = _learnt_labels(given, y)
    for name, pairs in arguments.items():
        if classes is not None and name.endswith("eval_set") and pairs:
            arguments[name] = [_numbered(rows, own, classes) for rows, own in pairs]
    # CatBoost copies its lists of columns, which `clone` takes for a fault.
    copy = deepcopy if library_of(given.final) == "catboost" else clone
    estimator = copy(given.estimator)
    with quiet_tables(rows is not None):
        estimator.fit(X, learnt, **arguments)
    model = read_model(estimator, classes)
    is_nameless = classes is None and model.own_classes is None
    if is_nameless and hasattr(estimator, "predict_proba"):
        return model._replace(labels=np.unique(y))
    return model


def ignore_keywords(params: Mapping[str, Any]) -> None:
    """Warn of arguments of `fit` that a default or a frozen model has no use for."""
    if unused := [name for name in params if name != "groups"]:
        warn(
            f"fit ignores the argument {listed(unused)}: further arguments go only to "
            "an estimator of your own that is not frozen. Check the spelling."
        )


def _arguments(
    model: Model, weights: Array | None, groups: Matrix, params: dict[str, Any]
) -> dict[str, Any]:
    """Name the arguments as the `fit` of the whole model takes them."""
    is_routed = get_config()["enable_metadata_routing"]
    groups = params.pop("groups", groups)
    if groups is not None:
        names = _groups_parameters(model.estimator, is_routed)
        params = dict.fromkeys(names, groups) | params
    if params and is_routed:
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=model.name).add(
            estimator=model.estimator, method_mapping=mapping
        )
        params = dict(process_routing(router, "fit", **params).estimator.fit)
    if weights is not None and (name := _weight_parameter(model, is_routed)):
        params = {name: weights, **params}
    return params


def _requests(estimator: Any, method: str, name: str) -> bool:
    return bool(get_routing_for_object(estimator).consumes(method, [name]))


def _groups_parameters(estimator: Any, is_routed: bool) -> list[str]:
    """Name the arguments of `fit` that take groups to the parts that use them."""
    if is_routed:  # a pipeline does not report the request of an RFECV among its steps
        steps = (
            estimator.named_steps.values() if isinstance(estimator, Pipeline) else []
        )
        is_wanted = any(_requests(x, "fit", "groups") for x in [estimator, *steps])
    elif isinstance(estimator, Pipeline):
        return [
            f"{name}__{inner}"
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for inner in _groups_parameters(step, is_routed)
        ]
    elif is_search(estimator) or isinstance(estimator, RFECV):
        # scikit-learn's splitters warn of groups that they do not use.
        cv = getattr(estimator, "cv", None)
        is_foreign = hasattr(cv, "split") and library_of(cv) != "sklearn"
        is_wanted = is_foreign or _requests(cv, "split", "groups")
    else:
        is_wanted = "groups" in signature(estimator.fit).parameters
    return ["groups"] if is_wanted else []


def _weight_parameter(model: Model, is_routed: bool) -> str | None:
    """Name the argument of `fit` that takes weights to the final model, if any."""
    if is_routed and _requests(model.estimator, "fit", "sample_weight"):
        return "sample_weight"
    if is_routed and _declines_weights(model.final):
        return None
    parameters = signature(model.final.fit).parameters.values()
    if model.is_settled and not any(
        p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters
    ):
        raise ValueError(
            f"{model.name}.fit takes no sample_weight. Leave the weights out, or use "
            "a model that takes them."
        )
    pipelines = [x for x in model.wrappers if isinstance(x, Pipeline) and not is_routed]
    # Pipelines among the transformers do not lead to the final model.
    path = [x.steps[-1][0] for x in pipelines if read_model(x).final is model.final]
    return "__".join([*path, "sample_weight"])


def _declines_weights(final: Any) -> bool:
    """Tell whether a model declines `sample_weight`, or asks for other weights."""
    routing = get_routing_for_object(final)
    if isinstance(routing, MetadataRequest):
        return routing.fit.requests.get("sample_weight") is not None
    members = read_model(final).members
    return bool(members) and all(_declines_weights(x.final) for x in members)


def _learnt_labels(model: Model, y: Array) -> tuple[Array, Array | None]:
    """Return what the model is to learn, and if those are numbers, what they mean."""
    if y.ndim > 1 or (model_labels(y) is y and not _needs_numbers(model)):
        return y, None
    classes, codes = np.unique(y, return_inverse=True)
    is_numbered = y.dtype.kind in "iu" and np.array_equal(codes, y)
    return codes, None if is_numbered else classes


def _numbered(X: Matrix, y: Matrix, classes: Array) -> tuple[Matrix, Array]:
    """Number the labels of validation rows as those that the model learns."""
    return X, match_classes(check_target(y, number_of_rows(X)), classes)


def _needs_numbers(model: Model) -> bool:
    """XGBoost takes only the labels 0, 1, ..., with none left out."""
    is_xgboost = library_of(model.final) == "xgboost" and is_classifier(model.final)
    return is_xgboost or any(map(_needs_numbers, model.members))
