"""The user's model, taken apart: its wrappers, its steps and what they accept."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._typing import Array, Matrix, Seed
from .default_steps import RangeScaler

# The prefix of the columns that come out of a step that gives no names.
UNNAMED = "transformed"


_SCALERS = (MaxAbsScaler, MinMaxScaler, RangeScaler, RobustScaler, StandardScaler)


class Parts(NamedTuple):
    """A model, taken apart."""

    steps: list[Any]  # the transformers ahead of the model, in order
    final: Any

    @property
    def first(self) -> Any:
        """The step that takes the user's X."""
        return [*self.steps, self.final][0]

    def transform(self, X: Matrix) -> Matrix:
        """Turn the user's X into what the final model sees."""
        for step in self.steps:
            X = step.transform(shielded(X, step))
        return X


class Columns(NamedTuple):
    """The columns that results refer to."""

    names: Array
    # The user's column behind each input of the final model, or None if there is
    # no such map and `names` are those of the transformed space.
    sources: Array | None

    def place(self, values: Array, fill: float = 0) -> Array:
        """Move a last axis over the model's inputs onto `names`."""
        if self.sources is None:
            return values
        shape = (*values.shape[:-1], len(self.names))
        placed = np.full(shape, fill, dtype=np.result_type(values, fill))
        placed[..., self.sources] = values
        return placed


def is_fitted(model: Any) -> bool:
    """Tell whether a model has been fitted."""
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def is_search(model: Any) -> bool:
    """Tell whether a model is a parameter search, such as GridSearchCV."""
    return hasattr(model, "refit") and hasattr(model, "estimator")


def seeded(model: Any, random_state: Seed) -> Any:
    """Fill in, on a copy, every `random_state` that the model leaves at None."""
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    if random_state is None or not unseeded:
        return model
    return deepcopy(model).set_params(**dict.fromkeys(unseeded, random_state))


def shielded(X: Matrix, model: Any) -> Matrix:
    """Copy X if some part of the model is set to work in place."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    in_place = any(
        name.split("__")[-1] in ("copy", "copy_X") and value is False
        for name, value in params.items()
    )
    return deepcopy(X) if in_place else X


def take_apart(model: Any) -> Parts:
    """Look through frozen models, searches and pipelines, nested in any way."""
    if isinstance(model, FrozenEstimator):
        return take_apart(model.estimator)
    if is_search(model):
        if not model.refit:
            raise ValueError(
                f"A {type(model).__name__} with refit=False keeps no model to "
                "inspect. Set refit=True."
            )
        return take_apart(getattr(model, "best_estimator_", model.estimator))
    if not isinstance(model, Pipeline):
        return Parts([], model)
    parts = [take_apart(step) for _, step in model.steps if not _is_skipped(step)]
    *steps, final = (step for part in parts for step in (*part.steps, part.final))
    # A resampler acts in fit alone, and has no transform.
    return Parts([step for step in steps if hasattr(step, "transform")], final)


def trace_columns(parts: Parts, names: Array) -> Columns:
    """Follow the user's columns, by name, to the inputs of the final model.

    They map one to one if each input is a different column of the user's. A column
    that the pipeline drops then stays in the results, with zero importance.
    """
    width = parts.final.n_features_in_
    outputs = names
    for step in parts.steps:
        try:
            outputs = step.get_feature_names_out(outputs)
        except (AttributeError, ValueError):
            unnamed = [f"{UNNAMED}{j}" for j in range(width)]
            return Columns(np.array(unnamed, dtype=object), None)
    positions = {name: j for j, name in enumerate(names)}
    sources = [_source(name, positions) for name in outputs]
    if None in sources or len(set(sources)) != width:
        return Columns(np.array(outputs, dtype=object), None)
    return Columns(names, np.array(sources))


def _is_skipped(step: Any) -> bool:
    return step is None or isinstance(step, str)


def _source(name: str, positions: dict[str, int]) -> int | None:
    """Find a column under the prefixes that a ColumnTransformer adds."""
    while name not in positions and "__" in name:
        name = name.split("__", 1)[1]
    return positions.get(name)


def leaves(*steps: Any) -> Iterator[Any]:
    """Yield the transformers inside some steps, however they are nested."""
    for step in steps:
        if isinstance(step, FrozenEstimator):
            yield from leaves(step.estimator)
        elif isinstance(step, Pipeline):
            yield from leaves(*(inner for _, inner in step.steps))
        elif isinstance(step, FeatureUnion):
            yield from leaves(*(inner for _, inner in step.transformer_list))
        elif isinstance(step, ColumnTransformer):
            given = [*step.transformers, ("remainder", step.remainder)]
            yield from leaves(*(x[1] for x in getattr(step, "transformers_", given)))
        elif step is not None and not isinstance(step, str):
            yield step


def needs_numbers(parts: Parts) -> bool:
    """Tell whether X goes straight to a scaler, or to the final model."""
    return not parts.steps or type(parts.steps[0]) in _SCALERS


def is_linear(step: Any) -> bool:
    """Tell whether a step only shifts, scales or drops the present values."""
    if type(step) in _SCALERS:
        return not getattr(step, "clip", False)
    if type(step) is SimpleImputer:
        fills_nan = str(step.missing_values) in ("nan", "<NA>")
        return fills_nan and not step.add_indicator
    return _is_passthrough(step) or isinstance(step, SelectorMixin)


def encodes_categories(parts: Parts) -> bool:
    """Tell whether some column is read as categories, with nothing between them."""
    return any(hasattr(step, "categories_") for step in leaves(*parts.steps))


def takes_nan(parts: Parts) -> bool:
    """Tell whether NaN gets as far as an imputer, or through the whole model."""
    for step in parts.steps:
        inner = [x for x in leaves(step) if not _is_passthrough(x)]
        if any(hasattr(x, "add_indicator") for x in inner):  # only imputers have it
            return True
        if not all(_input_tag(x, "allow_nan") for x in inner):
            return False
    return _input_tag(parts.final, "allow_nan")


def takes_sparse(parts: Parts) -> bool:
    """Tell whether every step and the final model take sparse input."""
    return all(_input_tag(x, "sparse") for x in leaves(*parts.steps, parts.final))


def _is_passthrough(step: Any) -> bool:
    return type(step) is FunctionTransformer and step.func is None


def _input_tag(model: Any, name: str) -> bool:
    tagged = hasattr(model, "__sklearn_tags__")
    return tagged and getattr(get_tags(model).input_tags, name)
