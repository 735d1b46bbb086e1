"""The columns in which a model is inspected: the user's, or the encoded ones."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from .._input.containers import column_names, is_pandas, is_polars
from .._input.features import as_numeric, check_features
from .._models.default_steps import RangeScaler
from .._models.model import (
    Model,
    is_passthrough,
)
from .._typing import Array, Matrix

# A kind of container, and the labels of its columns.
Container: TypeAlias = tuple[str, list[Any] | None]

_SCALERS = (MaxAbsScaler, MinMaxScaler, RangeScaler, RobustScaler, StandardScaler)


def needs_numbers(model: Model) -> bool:
    """Tell whether X goes straight to a scaler, or to a model that is no wrapper."""
    if model.steps:
        return model.is_settled and type(model.first) in _SCALERS
    return model.is_settled and not model.members


def is_linear(step: Any) -> bool:
    """Tell whether a step only shifts, scales or drops the present values."""
    if type(step) in _SCALERS:
        return not getattr(step, "clip", False)
    if type(step) is SimpleImputer:
        fills_nan = str(step.missing_values) in ("nan", "<NA>")
        return fills_nan and not step.add_indicator
    return is_passthrough(step) or isinstance(step, SelectorMixin)


def needs_encoding(parts: Model, X: Matrix) -> bool:
    """Tell whether X holds text or categories, which have no mean and no slope."""
    if np.any(getattr(parts.final, "is_categorical_", False)):
        raise ValueError(
            f"The {type(parts.final).__name__} reads some columns as categories, "
            "which cannot be dithered. One-hot encode them in a pipeline instead."
        )
    encodes = any(hasattr(step, "categories_") for step in parts.leaves)
    return bool(parts.steps) and (encodes or not _is_numeric(X))


def inspected_parts(parts: Model, encoded: bool) -> Model:
    """Return the part of a model that lies after the inspected columns."""
    return parts._replace(steps=[]) if encoded else parts


def check_inputs(parts: Model, X: Matrix) -> Matrix:
    """Check rows, leaving NaN to any step that might deal with it."""
    known = all(map(is_linear, parts.leaves))
    return check_features(X, allow_nan=parts.takes_nan or not known)


def find_container(parts: Model, X: Matrix) -> Container:
    """Describe the container that a model was fitted on, given its user's X."""
    first = parts.first
    if hasattr(first, "feature_names_in_"):
        pandas = not is_polars(X) and find_spec("pandas")
        names = column_names(X) or list(first.feature_names_in_)
        return "pandas" if pandas else "polars", names
    labels = column_names(X)
    if labels is None:
        return "sparse" if sparse.issparse(X) else "array", None
    if hasattr(first, "n_features_in_") and isinstance(labels[0], str):
        return "array", None  # it would have kept the names, had it seen any
    return "pandas" if is_pandas(X) else "polars", labels


def wrap(rows: Array, container: Container) -> Matrix:
    """Put rows into a container."""
    kind, labels = container
    if kind == "pandas":
        return import_module("pandas").DataFrame(rows, columns=labels)
    if kind == "polars":
        return import_module("polars").DataFrame(rows, schema=labels, orient="row")
    # A copy, because a transformer with copy=False writes to its input.
    return sparse.csr_matrix(rows) if kind == "sparse" else rows.copy()


def _is_numeric(X: Matrix) -> bool:
    try:
        as_numeric(X)
    except (TypeError, ValueError):
        return False
    return True
