"""Recognise and read the containers of optional libraries without importing them."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix

# "array", "sparse" or a library of frames, and the labels of the columns.
Container: TypeAlias = tuple[str, list[Any] | None]


def _is_instance(value: object, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


def is_pandas(X: Matrix) -> bool:
    """Tell whether X is a pandas data frame."""
    return _is_instance(X, "pandas", "DataFrame")


def is_polars(X: Matrix) -> bool:
    """Tell whether X is a polars data frame."""
    return _is_instance(X, "polars", "DataFrame")


def is_frame(X: Matrix) -> bool:
    """Tell whether X is a data frame in memory: of pandas, polars or pyarrow."""
    return is_pandas(X) or is_polars(X) or _is_instance(X, "pyarrow", "Table")


def is_dask_frame(X: Matrix) -> bool:
    """Tell whether X is a Dask data frame or series."""
    return _is_instance(X, "dask.dataframe", "DataFrame", "Series")


def is_dask(X: Matrix) -> bool:
    """Tell whether X is a Dask array, data frame or series."""
    return _is_instance(X, "dask.array", "Array") or is_dask_frame(X)


def refuse_lazy(X: Matrix) -> None:
    """Stop before a lazy collection is gathered into memory unasked."""
    packed = {"xgboost": "DMatrix", "lightgbm": "Dataset", "catboost": "Pool"}
    if any(_is_instance(X, *kind) for kind in packed.items()):
        raise TypeError(
            f"X is a {type(X).__name__}, whose rows cannot be read. Pass the frame or "
            "array that it was made from."
        )
    if _is_instance(X, "polars", "LazyFrame"):
        raise TypeError(
            "X is a polars LazyFrame, which has no rows yet. Pass X.collect()."
        )
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, which this method does not support. The DID "
            "functions, fisher_ratio_classif, DIDScorer and StructureMatrixImportance "
            "(with no estimator to fit) read all of one, and SeparationImportance, "
            "the two discernibility selectors, estimate_accuracy and "
            "compare_importances take a sample. Here, pass X.compute(), or some of "
            "its rows."
        )


def column_names(X: Matrix) -> list[Any] | None:
    """Return the column labels of a data frame, or None for other containers."""
    if _is_instance(X, "pyarrow", "Table"):
        return X.column_names
    has_names = (is_frame(X) or is_dask_frame(X)) and hasattr(X, "columns")
    return list(X.columns) if has_names else None


def row_labels(X: Matrix, rows: Array) -> tuple[list[Any], str]:
    """Label some rows by a pandas frame's index, or by position. Add a heading."""
    if not is_pandas(X):
        return rows.tolist(), "row"
    name = X.index.name if isinstance(X.index.name, str) else "row"
    # pandas refuses a single name for labels of several levels.
    return X.index[rows].tolist(), name if X.index.nlevels == 1 else ""


def as_pandas(columns: dict[Any, Any], index: list[Any], index_name: str) -> Any:
    """Build the frame of a summary, for a user who has pandas."""
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(
            "to_frame needs pandas: pip install pandas. Without it, read the "
            "attributes `index` and `columns`."
        ) from error
    return pd.DataFrame(columns, index=pd.Index(index, name=index_name or None))


def is_missing(value: Any) -> bool:
    """Tell None, NaN, NaT and pandas' NA."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not isinstance(value, np.ndarray) and bool(value != value)


def unmasked(X: Matrix) -> Matrix:
    """Put NaN in the masked entries of a masked array. Anything else passes through."""
    if not isinstance(X, np.ma.MaskedArray):
        return X
    if X.dtype.kind not in "fc":
        X = X.astype(float if X.dtype.kind in "biu" else object)
    return np.ma.filled(X, np.nan)


def number_of_rows(X: Matrix) -> int:
    """Count the rows of anything that a pipeline may take, such as a list of texts."""
    is_list = hasattr(X, "__len__") and not hasattr(X, "shape")
    shape = (
        (len(X),) if is_list else np.shape(X if hasattr(X, "shape") else np.asarray(X))
    )
    if not shape or not shape[0]:
        raise ValueError(f"X has 0 samples (shape={shape}): it has no rows.")
    return shape[0]


def input_names(estimator: Any) -> Array:
    """Name the columns that an estimator was fitted on: x0, x1, ... by default."""
    if hasattr(estimator, "feature_names_in_"):
        return np.array(estimator.feature_names_in_, dtype=object)
    return np.array([f"x{j}" for j in range(estimator.n_features_in_)], dtype=object)


def frame_like(X: Matrix, labels: list[Any]) -> Container:
    """Describe a frame with some labels: of polars if X is, and else of pandas."""
    return "pandas" if not is_polars(X) and find_spec("pandas") else "polars", labels


def wrap(rows: Array, container: Container) -> Matrix:
    """Put rows into a container."""
    kind, labels = container
    if kind == "pandas":
        return import_module("pandas").DataFrame(rows, columns=labels)
    if kind == "polars":
        return import_module("polars").DataFrame(rows, schema=labels, orient="row")
    # A copy, because a transformer with copy=False writes to its input.
    return sparse.csr_matrix(rows) if kind == "sparse" else rows.copy()


def retyped_columns(X: Matrix, container: Container) -> list[int]:
    """Find the columns of X whose dtype `wrap` changes: the categories, if any."""
    if is_pandas(X) and container[0] == "pandas":
        kinds = [dtype.kind for dtype in X.dtypes]
    elif is_polars(X) and container[0] == "polars":
        kinds = ["f" if dtype.is_float() else "i" for dtype in X.dtypes]
    elif isinstance(X, np.ndarray) and container[0] == "array":
        kinds = [X.dtype.kind] * X.shape[1]
    else:
        return []
    changed = "O" if "O" in kinds else "biu"
    return [j for j, kind in enumerate(kinds) if kind in changed]
