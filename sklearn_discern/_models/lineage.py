"""Relate the inputs of a pipeline's final model to the user's columns."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._typing import Array
from .model import Model

# The prefix of the columns that no step and no model names.
UNNAMED = "transformed"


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


def trace_columns(model: Model, names: Array) -> Columns:
    """Follow the user's columns, by name, to the inputs of the final model.

    They map one to one if each input is a different column of the user's. A column
    that the pipeline drops then stays in the results, with zero importance.
    """
    width, traced = model.final.n_features_in_, True
    outputs: Array | None = names
    for step, following in pairwise([*model.steps, model.final]):
        try:
            outputs = None if outputs is None else step.get_feature_names_out(outputs)
        except (AttributeError, ValueError):
            outputs = None
        if outputs is None:  # the next step may know what it was given
            outputs, traced = getattr(following, "feature_names_in_", None), False
    if outputs is None:
        outputs = np.array([f"{UNNAMED}{j}" for j in range(width)])
    positions = {name: j for j, name in enumerate(names)}
    sources = [_source(name, positions) for name in outputs]
    if not traced or None in sources or len(set(sources)) != width:
        return Columns(np.array(outputs, dtype=object), None)
    return Columns(names, np.array(sources))


def _source(name: str, positions: dict[str, int]) -> int | None:
    """Find a column under the prefixes that a ColumnTransformer adds."""
    while name not in positions and "__" in name:
        name = name.split("__", 1)[1]
    return positions.get(name)
