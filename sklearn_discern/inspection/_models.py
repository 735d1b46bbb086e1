"""Find the model inside a wrapper, and relate its columns to the user's."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._typing import Array, Matrix, Seed

# The prefix of the columns that come out of a step that gives no names.
UNNAMED = "transformed"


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
