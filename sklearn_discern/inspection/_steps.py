"""What the transformers ahead of a model do to its columns."""

from collections.abc import Iterator
from typing import Any

from sklearn.compose import ColumnTransformer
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

from ._models import Parts
from ._preprocessing import RangeScaler

_SCALERS = (MaxAbsScaler, MinMaxScaler, RangeScaler, RobustScaler, StandardScaler)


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
