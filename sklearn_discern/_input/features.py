"""Checks of the feature matrix."""

from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from .._typing import Array, Matrix
from .containers import column_names, is_dask_frame, is_pandas, is_polars, refuse_dask
from .messages import NeedsPreprocessing, listed

# Differences and sums of larger values could overflow float64.
MAX_MAGNITUDE = 1e290

# These are read as they are, and anything else as the first.
_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]

Extremes: TypeAlias = tuple[Array, Array, Array]


def check_features(
    X: Matrix,
    *,
    estimator: Any = None,
    reset: bool = True,
    allow_nan: bool = False,
    accept_sparse: bool = True,
) -> Matrix:
    """Return X as a numeric array, or as a CSR array in canonical format.

    The dtype and layout of a dense X are kept, so that it is not copied: callers
    cast what they compute on to float64, and never write to the result. With an
    `estimator`, the width and column names are stored (`reset`) or compared.
    """
    values = as_numeric(
        X, estimator=estimator, reset=reset, accept_sparse=accept_sparse
    )
    check_extremes([odd_extremes(values)], names=column_names(X), allow_nan=allow_nan)
    return values


def as_numeric(
    X: Matrix, *, estimator: Any = None, reset: bool = True, accept_sparse: bool = True
) -> Matrix:
    """Do what `check_features` does, but without reading the values."""
    refuse_dask(X)
    if estimator is not None and not reset and column_names(X) is not None:
        match_columns(estimator, X, reset=False)
        estimator = None
    refuse_text(X)
    values = check_array(
        _missing_as_nan(X),
        accept_sparse="csr" if accept_sparse else False,
        dtype=_DTYPES,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )
    if estimator is not None:
        match_columns(estimator, X, reset=reset)
    return canonical_csr(values) if sparse.issparse(values) else values


def match_columns(estimator: Any, X: Matrix, *, reset: bool) -> None:
    """Store the width and column names of X in an estimator, or compare them."""
    if is_dask_frame(X):
        import pandas as pd

        X = pd.DataFrame(columns=X.columns)
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def check_extremes(
    pieces: Iterable[Extremes | None], *, names: Sequence[Any] | None, allow_nan: bool
) -> bool:
    """Refuse infinity, and NaN unless it is allowed. Tell whether there is NaN.

    `pieces` are what `odd_extremes` found in each chunk of rows.
    """
    if not (found := [piece for piece in pieces if piece is not None]):
        return False
    lows, highs, gaps = zip(*found, strict=True)
    low, high, missing = np.fmin.reduce(lows), np.fmax.reduce(highs), np.any(gaps, 0)

    def refuse(bad: Array, problem: str, advice: str, kind: type = ValueError) -> None:
        if bad.any():
            where = listed(_named(np.flatnonzero(bad), names))
            raise kind(f"Input X contains {problem} in column {where}. {advice}")

    size = np.fmax(-low.astype(float), high.astype(float))
    refuse(size == np.inf, "infinity", "Replace it with NaN or a finite value.")
    refuse(size > MAX_MAGNITUDE, f"values beyond {MAX_MAGNITUDE:g}", "Rescale it.")
    if not allow_nan:
        refuse(
            missing,
            "NaN",
            "This method needs complete rows: fill them first with an imputer, such "
            "as sklearn.impute.SimpleImputer.",
            NeedsPreprocessing,
        )
    return bool(missing.any())


def refuse_text(X: Matrix) -> None:
    """Refuse columns of text, string categories or dates, by name."""
    if columns := _text_columns(X):
        raise NeedsPreprocessing(
            f"Column {listed(_named(columns, column_names(X)))} of X holds text or "
            "other values that are not numbers. Encode it first, for example with "
            "sklearn.preprocessing.OneHotEncoder in a ColumnTransformer, or with "
            "pandas.get_dummies."
        )


def _named(columns: Any, names: Sequence[Any] | None) -> list[Any]:
    return [j if names is None else names[j] for j in columns]


def _text_columns(X: Matrix) -> list[int]:
    if is_polars(X):
        return [
            j
            for j, dtype in enumerate(X.dtypes)
            if not (dtype.is_numeric() or str(dtype) in ("Boolean", "Null"))
        ]
    if is_dask_frame(X):
        return [j for j, dtype in enumerate(X.dtypes) if dtype.kind not in "biuf"]
    if is_pandas(X):
        return [
            j
            for j, dtype in enumerate(X.dtypes)
            if dtype.kind not in "biufc" and _holds_no_numbers(X.iloc[:, j])
        ]
    if isinstance(X, list | tuple):
        X = np.asarray(X, dtype=object)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind not in "biufc":
        return [j for j in range(X.shape[1]) if _holds_text(X[:, j])]
    return []


def _holds_text(column: Array) -> bool:
    if column.dtype != object:
        return column.dtype.kind not in "biufc"
    return any(
        issubclass(kind, str | bytes) or hasattr(kind, "isoformat")
        for kind in set(map(type, column))
    )


def _holds_no_numbers(column: Any) -> bool:
    """Judge a pandas column, which may also hold intervals, periods or lists."""
    values = np.asarray(column.dropna())
    if values.dtype != object:
        return _holds_text(values)
    return not all(
        issubclass(kind, Number | np.bool_) for kind in set(map(type, values))
    )


def _missing_as_nan(X: Matrix) -> Matrix:
    """Spell masked entries, and pandas' other kinds of missing value, as NaN."""
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float), np.nan)
    if is_pandas(X) and any(
        dtype.kind == "O" or getattr(dtype, "fill_value", 0) != 0 for dtype in X.dtypes
    ):
        return X.to_numpy(dtype=object, na_value=np.nan).astype(float)
    return X


def canonical_csr(X: Matrix) -> Matrix:
    """Return a CSR array with sorted, distinct indices, leaving X as it is."""
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def compact_csr(X: Matrix) -> Matrix:
    """Give CSR data the 32-bit indices that trees and k-means need, if they fit."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


def _is_tame(X: Matrix) -> bool:
    """Vouch quickly for ordinary data. False calls for a closer look."""
    values = X.data if sparse.issparse(X) else X
    if values.itemsize >= 4 and values.flags.forc and values.size < 2**31:
        flat = values.ravel(order="K")
        with np.errstate(all="ignore"):
            return bool(np.isfinite(np.dot(flat, flat)))  # `@` would hold the GIL
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return low >= -MAX_MAGNITUDE and high <= MAX_MAGNITUDE


def odd_extremes(X: Matrix) -> Extremes | None:
    """Return each column's bounds and whether it has NaN, or None if all is well."""
    if X.dtype.kind != "f" or _is_tame(X):
        return None
    if not sparse.issparse(X):
        return np.fmin.reduce(X), np.fmax.reduce(X), np.isnan(X.max(axis=0))
    low, high = np.zeros((2, X.shape[1]))
    np.fmin.at(low, X.indices, X.data)
    np.fmax.at(high, X.indices, X.data)
    missing = np.bincount(X.indices[np.isnan(X.data)], minlength=X.shape[1]) > 0
    return low, high, missing
