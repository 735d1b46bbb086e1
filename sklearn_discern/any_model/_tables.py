"""The user's table: cut and mixed in its own container, and read as numbers."""

from collections import defaultdict
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._input.containers import (
    column_values,
    is_frame,
    is_missing,
    is_pandas,
    is_polars,
    number_of_rows,
    refuse_lazy,
)
from .._input.features import canonical_csr, compact_csr
from .._typing import Array, Matrix

# Larger integers may fall together as floats.
_EXACT_INTEGERS = 2**53


class Reading(NamedTuple):
    """A table as numbers, which are equal where its values are."""

    values: Matrix  # dense or CSR, with NaN for a missing value
    levels: dict[int, list[Any]]  # what the numbers 0, 1, ... stand for in a column
    is_ordered: Array  # whether a column has higher and lower values


def as_table(X: Matrix) -> Matrix:
    """Return X as a frame, an array or CSR. Texts and the like come back as a list."""
    refuse_lazy(X)
    if X is None:
        raise TypeError("X is None, but a model is measured on rows. Pass X and y.")
    if sparse.issparse(X):
        kind = sparse.csr_matrix if sparse.isspmatrix(X) else sparse.csr_array
        X = kind(compact_csr(canonical_csr(X)))
    elif isinstance(X, np.ma.MaskedArray):
        kind = (
            X.dtype
            if X.dtype.kind == "f"
            else object
            if X.dtype.kind in "OU"
            else float
        )
        X = np.ma.filled(X.astype(kind), np.nan)
    elif isinstance(X, list | tuple):
        X = np.asarray(X, dtype=object)
        is_numeric = all(isinstance(x, Number | np.bool_) for x in X.flat)
        X = np.array(X.tolist()) if is_numeric else X
    elif not is_frame(X):
        X = np.asarray(X)
    number_of_rows(X)
    if not is_frame(X) and X.dtype.kind == "c":
        raise ValueError(
            "Complex data not supported: pass the real and imaginary parts."
        )
    if len(X.shape) == 1 and X.dtype.kind in "OSTU":
        return X.tolist()
    if len(X.shape) != 2:
        raise ValueError(
            f"Expected a 2D X, with a column for each feature; got shape {X.shape}. "
            "Reshape your data, for example with X.reshape(len(X), -1)."
        )
    if not X.shape[1]:
        raise ValueError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    return X


def take_rows(X: Matrix, rows: Array) -> Matrix:
    """Copy some rows of X, so that a model may write to them."""
    if is_pandas(X):
        return X.take(rows)
    return (
        nw.from_native(X)[rows].to_native() if is_frame(X) else _safe_indexing(X, rows)
    )


def repeat_down(X: Matrix, counts: Array) -> Matrix:
    """Repeat the value in row i of column j `counts[j, i]` times, in its dtype."""
    if isinstance(X, np.ndarray):
        return X.T.ravel().repeat(counts.ravel()).reshape(len(counts), -1).T
    if is_pandas(X):
        return _repeat_down_pandas(X, counts)
    pairs = zip(X.get_columns() if is_polars(X) else X.columns, counts, strict=True)
    if is_polars(X):
        return type(X)([column.gather(_runs(runs)) for column, runs in pairs])
    columns = [column.take(_runs(runs)) for column, runs in pairs]
    return type(X).from_arrays(columns, schema=X.schema)


def cells(X: Matrix, rows: Array, columns: Array) -> Array:
    """Return ``X[rows, columns]`` of a dense or sparse array, as a vector."""
    if not len(rows):
        return np.empty(0, dtype=X.dtype)
    return np.asarray(X[rows, columns]).ravel()


def read_table(X: Matrix) -> Reading:
    """Read whatever a table holds, refusing nothing: that is for the model to do."""
    is_ordered = np.ones(X.shape[1], dtype=bool)
    if sparse.issparse(X):
        return Reading(sparse.csr_array(X, dtype=float), {}, is_ordered)
    if not is_frame(X) and X.dtype.kind == "f":
        return Reading(X.astype(float, copy=False), {}, is_ordered)
    values, levels = np.empty(X.shape, order="F"), {}
    for j in range(X.shape[1]):
        column, declared = column_values(X, j), _declared_levels(X, j)
        if declared is None and _is_plain(column):
            values[:, j] = column
        else:
            values[:, j], levels[j] = _number_levels(column, declared)
            is_ordered[j] = declared is None and all(map(_has_order, levels[j]))
    return Reading(values, levels, is_ordered)


def _runs(counts: Array) -> Array:
    return np.arange(len(counts)).repeat(counts)


def _repeat_down_pandas(X: Any, counts: Array) -> Any:
    """Repeat the columns of one NumPy dtype together, and the others one by one."""
    import pandas as pd

    alike = defaultdict(list)
    for j, dtype in enumerate(X.dtypes):
        alike[dtype if isinstance(dtype, np.dtype) else str(j)].append(j)
    pieces = []
    for dtype, columns in alike.items():
        if isinstance(dtype, np.dtype):
            block = repeat_down(X.iloc[:, columns].to_numpy(), counts[columns])
            pieces.append(pd.DataFrame(block, dtype=dtype, copy=False))
        else:
            column = X.iloc[:, columns[0]].array.take(_runs(counts[columns[0]]))
            pieces.append(pd.Series(column, copy=False))
    mixed = pieces[0]
    if len(pieces) > 1 or mixed.ndim == 1:
        places = np.argsort(np.concatenate(list(alike.values())))
        mixed = pd.concat(pieces, axis=1, ignore_index=True).take(places, axis=1)
    mixed.columns = X.columns
    return mixed


def _declared_levels(X: Matrix, j: int) -> list[Any] | None:
    """Return the levels of a column of a category dtype, in the order that it gives."""
    if is_pandas(X):
        levels = getattr(X.iloc[:, j].dtype, "categories", None)
    elif is_polars(X):
        dtype = X[:, j].dtype
        levels = dtype.categories if str(dtype.base_type()) == "Enum" else None
    else:
        is_coded = is_frame(X) and hasattr(X[j].type, "index_type")
        return [] if is_coded else None
    return None if levels is None else list(levels)


def _is_plain(column: Array) -> bool:
    """Tell whether a column is as well told by floats."""
    if column.dtype.kind in "iu":
        return bool(np.abs(column.astype(float)).max() < _EXACT_INTEGERS)
    return column.dtype.kind == "f"


def _has_order(value: Any) -> bool:
    return isinstance(value, Number | np.bool_ | date | time | timedelta)


def _number_levels(column: Array, declared: list[Any] | None) -> tuple[Array, list]:
    """Number the distinct values of a column, in order, and list them."""
    if column.dtype.kind in "mM":  # finer units would come out as integers
        column = column.astype(f"{column.dtype.kind}8[us]")
    values = column.tolist()
    try:
        distinct = set(values)
    except TypeError:  # lists and the like are told apart by position
        return np.arange(len(values)), [str(value)[:40] for value in values]
    levels = [value for value in distinct if not is_missing(value)]
    places = {level: place for place, level in enumerate(declared or [])}
    try:
        levels.sort(key=lambda level: places.get(level, level))
    except TypeError:  # values of several types
        levels.sort(key=repr)
    numbers = {level: number for number, level in enumerate(levels)}
    return np.array([numbers.get(value, np.nan) for value in values]), levels
