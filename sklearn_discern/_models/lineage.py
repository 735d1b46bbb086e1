"""Relate the inputs of a pipeline's final model to the user's columns."""

import re
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion

from .._typing import Array
from .model import Model, is_passthrough, read_model

# The prefix of the columns that no step and no model names.
UNNAMED = "transformed"

# The source of a column that has several, or whose step does not tell.
_UNKNOWN = -1

# A stand-in for a column's name: its number, between characters that no text uses.
_TAG = "\ue000{}\ue001"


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
    """Name the inputs of the final model, as the user's columns if they are those.

    They are if each comes from a different column, and has kept its name. A column that
    the pipeline drops then stays in the results, with zero importance.
    """
    inputs, sources = _input_names(model, names), trace_sources(model, len(names))
    if sources is None or len(set(sources)) < len(inputs):
        return Columns(inputs, None)
    # A ColumnTransformer puts a prefix and "__" before each name.
    pairs = zip(inputs, names[sources], strict=True)
    is_renamed = not all(f"__{new}".endswith(f"__{old}") for new, old in pairs)
    return Columns(inputs, None) if is_renamed else Columns(names, sources)


def trace_sources(model: Model, width: int) -> Array | None:
    """Find the one column of the user's behind each input of the final model.

    Many inputs may share a source, as a one-hot encoding's do. Return None if some
    input mixes columns, or comes from a step that does not tell which it used.
    """
    sources = _follow(model.steps, width, model.width)
    return None if sources is None or _UNKNOWN in sources else sources


def _input_names(model: Model, names: Array) -> Array:
    """Return the names that the steps give to the inputs of the final model."""
    outputs: Any = names
    for step, following in pairwise([*model.steps, model.final]):
        outputs = _names_out(step, outputs)
        if not outputs:  # the next step may know what it was given
            outputs = list(getattr(following, "feature_names_in_", []))
    if len(outputs) != model.width:
        outputs = [f"{UNNAMED}{j}" for j in range(model.width)]
    return np.array(outputs, dtype=object)


def _follow(steps: list[Any], n_in: int, n_out: int | None) -> Array | None:
    """Find the source of each output of a chain, or None if they cannot be counted."""
    if n_in == 1 and n_out is not None:
        return np.zeros(n_out, dtype=np.intp)
    sources = np.arange(n_in)
    for step, following in pairwise([*steps, None]):
        width = getattr(following, "n_features_in_", None)
        width = n_out if following is None else width
        own = _step_sources(step, len(sources), width) if len(sources) else None
        if own is None or width not in (None, len(own)):
            return None if n_out is None else np.full(n_out, _UNKNOWN)
        sources = np.append(sources, _UNKNOWN)[own]
    return sources


def _step_sources(step: Any, n_in: int, n_out: int | None) -> Array | None:
    naming = getattr(type(step), "get_feature_names_out", None)
    if is_passthrough(step) or naming is OneToOneFeatureMixin.get_feature_names_out:
        return np.arange(n_in)
    if naming is SelectorMixin.get_feature_names_out:
        return step.get_support(indices=True)
    if isinstance(step, ColumnTransformer):
        return _column_transformer_sources(step)
    if isinstance(step, FeatureUnion):
        branches = [x for _, x in step.transformer_list if x != "drop"]
        found = [_follow(_chain(branch), n_in, None) for branch in branches]
        known = [sources for sources in found if sources is not None]
        return np.concatenate(known) if len(known) == len(found) else None
    sources = _named_sources(step, n_in)
    if sources is None and n_out is not None:
        sources = np.full(n_out, _UNKNOWN)
    return np.zeros_like(sources) if sources is not None and n_in == 1 else sources


def _column_transformer_sources(step: ColumnTransformer) -> Array:
    sources = np.full(max(x.stop for x in step.output_indices_.values()), _UNKNOWN)
    names = list(getattr(step, "feature_names_in_", range(step.n_features_in_)))
    is_left = np.ones(len(names), dtype=bool)
    for name, branch, selection in step.transformers_:
        inputs = _positions(is_left if name == "remainder" else selection, names)
        is_left[inputs] = False
        outputs = step.output_indices_[name]
        if width := outputs.stop - outputs.start:
            own = _follow(_chain(branch), len(inputs), width)
            sources[outputs] = np.append(inputs, _UNKNOWN)[own]
    return sources


def _positions(selection: Any, names: list[Any]) -> Array:
    """Resolve the names, positions, mask or slice that select a branch's columns."""
    places = {name: j for j, name in enumerate(names) if isinstance(name, str)}
    if not isinstance(selection, slice):
        chosen = [places.get(x, x) for x in np.atleast_1d(selection).tolist()]
        return np.arange(len(names))[chosen]
    start, stop = selection.start, selection.stop
    stop = places[stop] + 1 if stop in places else stop  # a name includes its column
    return np.arange(len(names))[places.get(start, start) : stop : selection.step]


def _chain(branch: Any) -> list[Any]:
    if isinstance(branch, str):  # "passthrough"
        return []
    model = read_model(branch)
    return [*model.steps, model.final]


def _named_sources(step: Any, n_in: int) -> Array | None:
    """Give a step tags for names, and see which tags each of its outputs carries.

    Real names would be ambiguous: "a_b_c" may be level "c" of "a_b", or "b_c" of "a".
    """
    nameless = copy(step)
    names = vars(nameless).pop("feature_names_in_", None)
    tags = np.array([_TAG.format(j) for j in range(n_in)], dtype=object)
    tagged = _names_out(nameless, tags)
    carried = [set(re.findall(_TAG.format(r"(\d+)"), name)) for name in tagged]
    if any(carried) or isinstance(step, ClassNamePrefixFeaturesOutMixin):
        found = [int(x.pop()) if len(x) == 1 else _UNKNOWN for x in carried]
    else:  # it keeps to the names that it was fitted on: trust only a whole name
        positions = {} if names is None else {x: j for j, x in enumerate(names)}
        found = [positions.get(name, _UNKNOWN) for name in _names_out(step, names)]
    return np.array(found) if found else None


def _names_out(step: Any, names: Any) -> list[str]:
    """Return the names of a step's outputs, or none if it does not give them."""
    try:
        return [str(name) for name in step.get_feature_names_out(names)]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []
