"""Checks of the feature matrix."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from .._engine.moments import MAX_MAGNITUDE
from .._typing import Array, Matrix
from .columns import read_column, text_columns
from .containers import (
    column_names,
    is_dask_frame,
    is_frame,
    is_pandas,
    is_polars,
    refuse_lazy,
    unmasked,
)
from .options import listed, named

# These are read as they are, and anything else as the first.
_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]

ENCODE = (
    "Encode it first, for example with sklearn.preprocessing.OneHotEncoder in a "
    "ColumnTransformer, or with pandas.get_dummies."
)

Extremes: TypeAlias = tuple[Array, Array, Array]


def check_features(
    X: Matrix,
    *,
    estimator: Any = None,
    reset: bool = True,
    allow_nan: bool = False,
) -> Matrix:
    """Return X as a numeric array, or as a CSR array in canonical format.

    The dtype and layout of a dense X are kept, so that it is not copied: callers
    cast what they compute on to float64, and never write to the result. With an
    `estimator`, the width and column names are stored (`reset`) or compared.
    """
    values = as_numeric(X, estimator=estimator, reset=reset)
    check_extremes([odd_extremes(values)], names=column_names(X), allow_nan=allow_nan)
    return values


def as_numeric(X: Matrix, *, estimator: Any = None, reset: bool = True) -> Matrix:
    """Do what `check_features` does, but without reading the values."""
    refuse_lazy(X)
    if estimator is not None and not reset and column_names(X) is not None:
        match_columns(estimator, X, reset=False)
        estimator = None
    refuse_text(X)
    values = check_array(
        _plain(unmasked(X)),
        accept_sparse="csr",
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


def refuse_duplicates(names: Sequence[Any]) -> None:
    """Refuse columns that share a name."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"X has duplicate column names: {listed(twice)}. Rename or drop them."
        )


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

    def refuse(bad: Array, problem: str, advice: str) -> None:
        if bad.any():
            where = listed(named(np.flatnonzero(bad), names))
            raise ValueError(f"Input X contains {problem} in column {where}. {advice}")

    size = np.fmax(-low.astype(float), high.astype(float))
    refuse(size == np.inf, "infinity", "Replace it with NaN or a finite value.")
    refuse(size > MAX_MAGNITUDE, f"values beyond {MAX_MAGNITUDE:g}", "Rescale it.")
    if not allow_nan:
        refuse(
            missing,
            "NaN",
            "This method needs complete rows: fill them first with an imputer, such "
            "as sklearn.impute.SimpleImputer, or drop the rows that have gaps.",
        )
    return bool(missing.any())


def refuse_text(X: Matrix, skip: Container[int] = (), advice: str = ENCODE) -> None:
    """Refuse columns of text, string categories or dates, by name."""
    refuse_columns(X, [j for j in text_columns(X) if j not in skip], advice)


def refuse_columns(X: Matrix, columns: Sequence[int], advice: str) -> None:
    """Refuse these columns, if there are any, for holding no numbers."""
    if columns:
        raise ValueError(
            f"Column {listed(named(columns, column_names(X)))} of X holds text or "
            f"other values that are not numbers. {advice}"
        )


def _plain(X: Matrix) -> Matrix:
    """Make an array of numbers and NaN of whatever `check_array` would misread."""
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if is_pandas(X):
        X = X if X.columns.is_unique else X.set_axis(range(X.shape[1]), axis=1)
        odd = any(x.kind == "O" or getattr(x, "fill_value", 0) != 0 for x in X.dtypes)
    elif is_polars(X):
        odd = not all(x.is_float() for x in X.dtypes)
    else:
        odd = is_frame(X) or (isinstance(X, np.ndarray) and X.dtype == object)
    if not odd or len(X.shape) != 2 or not X.shape[1]:
        return X
    return np.array([read_column(X, j).numbers() for j in range(X.shape[1])]).T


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
