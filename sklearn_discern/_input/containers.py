"""Recognise the containers of optional libraries without importing them."""

import sys
from typing import Any

import numpy as np

from .._typing import Array, Matrix


def _is_instance(value: object, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


def is_pandas(X: Matrix) -> bool:
    """Tell whether X is a pandas data frame."""
    return _is_instance(X, "pandas", "DataFrame")


def is_polars(X: Matrix) -> bool:
    """Tell whether X is a polars data frame."""
    return _is_instance(X, "polars", "DataFrame")


def is_dask_frame(X: Matrix) -> bool:
    """Tell whether X is a Dask data frame or series."""
    return _is_instance(X, "dask.dataframe", "DataFrame", "Series")


def is_dask(X: Matrix) -> bool:
    """Tell whether X is a Dask array, data frame or series."""
    return _is_instance(X, "dask.array", "Array") or is_dask_frame(X)


def refuse_dask(X: Matrix) -> None:
    """Stop before a Dask collection is gathered into memory unasked."""
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, which this method does not support. Only the "
            "DID functions, fisher_ratio_classif, DIDScorer and "
            "StructureMatrixImportance (with no estimator to fit) do. If X fits in "
            "memory, pass X.compute()."
        )


def column_names(X: Matrix) -> list[Any] | None:
    """Return the column labels of a data frame, or None for other containers."""
    is_frame = is_pandas(X) or is_polars(X) or is_dask_frame(X)
    return list(X.columns) if is_frame and hasattr(X, "columns") else None


def number_of_rows(X: Matrix) -> int:
    """Count the rows of anything that a pipeline may take, such as a list of texts."""
    is_list = hasattr(X, "__len__") and not hasattr(X, "shape")
    shape = (
        (len(X),) if is_list else np.shape(X if hasattr(X, "shape") else np.asarray(X))
    )
    if not shape or not shape[0]:
        raise ValueError(f"X has 0 samples (shape={shape}); at least two are needed.")
    return shape[0]


def input_names(estimator: Any) -> Array:
    """Name the columns that an estimator was fitted on: x0, x1, ... by default."""
    if hasattr(estimator, "feature_names_in_"):
        return np.array(estimator.feature_names_in_, dtype=object)
    return np.array([f"x{j}" for j in range(estimator.n_features_in_)], dtype=object)
