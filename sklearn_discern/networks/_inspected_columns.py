"""The columns in which a model is inspected: the user's, or the encoded ones."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._input.containers import column_names, is_pandas, is_polars
from .._input.features import as_numeric, check_features
from .._models.model import (
    Parts,
    encodes_categories,
    is_linear,
    leaves,
    take_apart,
    takes_nan,
)
from .._typing import Array, Matrix

# A kind of container, and the labels of its columns.
Container: TypeAlias = tuple[str, list[Any] | None]


def needs_encoding(model: Any, X: Matrix) -> bool:
    """Tell whether X holds text or categories, which have no mean and no slope."""
    parts = take_apart(model)
    if np.any(getattr(parts.final, "is_categorical_", False)):
        raise ValueError(
            f"The {type(parts.final).__name__} reads some columns as categories, "
            "which cannot be dithered. One-hot encode them in a pipeline instead."
        )
    return bool(parts.steps) and (encodes_categories(parts) or not _is_numeric(X))


def inspected_parts(model: Any, encoded: bool) -> Parts:
    """Return the part of a model that lies after the inspected columns."""
    parts = take_apart(model)
    return Parts([], parts.final) if encoded else parts


def check_inputs(parts: Parts, X: Matrix) -> Matrix:
    """Check rows, leaving NaN to any step that might deal with it."""
    known = all(map(is_linear, leaves(*parts.steps)))
    return check_features(X, allow_nan=takes_nan(parts) or not known)


def find_container(parts: Parts, X: Matrix) -> Container:
    """Describe the container that a model was fitted on, given its user's X."""
    first = parts.first
    if hasattr(first, "feature_names_in_"):
        pandas = not is_polars(X) and find_spec("pandas")
        return "pandas" if pandas else "polars", list(first.feature_names_in_)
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
