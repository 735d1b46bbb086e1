"""Columns of categories: which they are, their levels, and their codes."""

import re
from collections import Counter
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .containers import (
    column_names,
    column_values,
    is_dask,
    is_frame,
    refuse_lazy,
    with_none,
)
from .feature_groups import resolve_columns
from .features import check_extremes, odd_extremes, refuse_text, text_columns
from .messages import listed, warn

# From the position of each categorical column to its sorted levels, which end in
# None if a value was missing. Estimators pickle this, so it holds no class of ours.
Levels: TypeAlias = dict[int, list[Any]]

_NOT_A_CATEGORY = (
    "It is not among the categorical columns. If it holds categories, list it in "
    "categorical_features; else convert it to numbers, with NaN for a gap, or drop it."
)

# The code of a value that was not among the levels.
UNSEEN = -1

_MOST_INDICATORS = 32

# A column with more levels than this, and than this share of its values, is refused.
_FEW_LEVELS, _MAX_DISTINCT_SHARE = 20, 0.8

_NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s*", re.IGNORECASE)


def find_levels(X: Matrix, categorical_features: Any = "from_dtype") -> Levels:
    """Find the categorical columns and their levels: none, if X is all numbers.

    "from_dtype" takes the columns of text and of string categories. Names, positions
    or a mask take exactly those columns, and None takes none.
    """
    from_dtype, lazy = is_default(categorical_features), is_dask(X)
    if not (lazy or sparse.issparse(X)):
        refuse_lazy(X)
        X = _as_table(X)
    if getattr(X, "ndim", 2) != 2:
        return {}  # for the check of the numbers to refuse
    names = column_names(X)
    if from_dtype:
        chosen = [] if lazy else text_columns(X)
    else:
        option = "categorical_features"
        chosen = sorted(
            resolve_columns(categorical_features, option, X.shape[1], names).tolist()
        )
    if chosen and (lazy or sparse.issparse(X)):
        raise ValueError(
            "categorical_features needs a data frame or a dense array in memory, but X "
            "is sparse or a Dask collection. Convert X, or encode those columns first."
        )
    levels = {}
    for j in chosen:
        values = _as_list(column_values(X, j))
        # Dates, lists and the like are left for `as_codes` to refuse.
        if not from_dtype or _is_text(values):
            levels[j] = _levels(values, name := j if names is None else names[j])
            if from_dtype:
                _warn_of_numbers(levels[j], name)
    return levels


def is_default(categorical_features: Any) -> bool:
    """Tell whether the categorical columns are to be found by their contents."""
    return (
        isinstance(categorical_features, str) and categorical_features == "from_dtype"
    )


def as_codes(X: Matrix, levels: Levels, unseen: float = UNSEEN) -> Array:
    """Return X in float64, with each category as the index of its level.

    A missing value is NaN, and a category that is not among the levels is `unseen`.
    X must have the width that the levels were found in.
    """
    X = _as_table(X)
    refuse_text(X, skip=levels, advice=_NOT_A_CATEGORY)
    codes = np.empty(X.shape, order="F")
    for j in range(X.shape[1]):
        values = column_values(X, j)
        codes[:, j] = _encode(values, levels[j], unseen) if j in levels else values
    check_extremes([odd_extremes(codes)], names=column_names(X), allow_nan=True)
    return codes


def has_many_levels(n_levels: int, n_classes: int) -> bool:
    """Tell whether a model should see a column's class shares, and not indicators."""
    return n_levels > max(_MOST_INDICATORS, n_classes)


def as_indicators(codes: Array, levels: Levels) -> tuple[Matrix, Array]:
    """Give each level a 0/1 column, in the place of its column of `as_codes`.

    Return a CSR array, and the column of X behind each of its columns. A missing
    category is a level, an unseen one is all zeros, and a missing number stays NaN.
    """
    n_rows, width = codes.shape
    widths = np.array([len(levels[j]) if j in levels else 1 for j in range(width)])
    values, places = np.array(codes, order="C"), np.zeros(codes.shape, dtype=np.int64)
    for j, known in levels.items():
        gap = len(known) - 1 if known[-1] is None else UNSEEN
        column = np.nan_to_num(codes[:, j], nan=gap)
        values[:, j], places[:, j] = column != UNSEEN, np.maximum(column, 0)
    places += np.cumsum(widths) - widths
    arrays = values.ravel(), places.ravel(), np.arange(n_rows + 1) * width
    table = sparse.csr_array(arrays, shape=(n_rows, widths.sum()))
    table.eliminate_zeros()
    return table, np.repeat(np.arange(width), widths)


def _as_table(X: Matrix) -> Matrix:
    if isinstance(X, np.ma.MaskedArray):
        return with_none(X.data, np.ma.getmaskarray(X))
    if is_frame(X):
        return X
    return np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)


def _is_text(values: list[Any]) -> bool:
    """Tell text, and the intervals of ``pandas.cut``, from dates and lists."""
    kinds = set(map(type, values)) - {type(None)}
    words = {x for x in kinds if issubclass(x, str | bytes) or hasattr(x, "closed")}
    return bool(words) and all(issubclass(x, Number) for x in kinds - words)


def _levels(values: list[Any], name: Any) -> list[Any]:
    try:
        counts = Counter(values)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} of X cannot hold categories: {error}."
        ) from None
    present = [value for value in counts if value is not None]
    n_values = sum(counts[value] for value in present)
    if len(present) > max(_FEW_LEVELS, _MAX_DISTINCT_SHARE * n_values):
        raise ValueError(
            f"Column {name!r} of X has {len(present)} distinct values in {n_values} "
            f"rows, such as {listed(present[:2])}, so it is no category. Drop it if it "
            "is an identifier, vectorize it if it is free text, or convert it if it "
            "holds numbers stored as text."
        )
    # Numbers come first, so that mixed types have one order too.
    present.sort(key=lambda x: (0, x, "") if isinstance(x, Number) else (1, 0, str(x)))
    return present + [None] * (n_values < len(values))


def _warn_of_numbers(levels: list[Any], name: Any) -> None:
    """Warn of many numbers that a word or two for a gap have turned into text."""
    words = [x for x in levels if x is not None and not _NUMBER.fullmatch(str(x))]
    if len(levels) > _FEW_LEVELS and 0 < len(words) <= 2:
        warn(
            f"Column {name!r} of X holds numbers but for {listed(words)}, so it is "
            f"read as {len(levels)} categories. If that marks a gap, convert the "
            "column, for example with pandas.to_numeric(..., errors='coerce'). If they "
            "are categories, list them in categorical_features."
        )


def _as_list(column: Array) -> list[Any]:
    """List the values of a column, with None for a missing one."""
    if column.dtype.kind == "f":
        column = with_none(column, np.isnan(column))
    return column.tolist()


def _encode(column: Array, levels: list[Any], unseen: float) -> list[float]:
    index = {level: float(k) for k, level in enumerate(levels)} | {None: np.nan}
    return [index.get(value, unseen) for value in _as_list(column)]
