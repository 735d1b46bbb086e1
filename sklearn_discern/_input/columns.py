"""One column of any container, as numbers or as codes of its distinct values."""

from collections.abc import Callable
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._typing import Array, Matrix
from .containers import (
    is_dask,
    is_dask_frame,
    is_frame,
    is_missing,
    is_pandas,
    is_polars,
)

_NUMBER = Number, np.bool_


class Column(NamedTuple):
    """The values of a column, and what its dtype says of them."""

    values: Array  # numbers with NaN for a gap, or positions in `distinct` with -1
    distinct: list[Any] | None = None
    kind: str = "O"  # as in NumPy, before gaps made floats of it; "V" for lists
    declared: list[Any] | None = None  # the levels of a category dtype, in its order
    is_ordinal: bool = False  # whether that order means something
    integers: Array | None = None  # those present, exactly, if `values` are floats

    @property
    def types(self) -> set[type]:
        """The types of the distinct values."""
        return set(map(type, self.distinct or ()))

    @property
    def holds_numbers(self) -> bool:
        """Whether every value is a number, a flag or a gap."""
        return all(issubclass(x, _NUMBER) for x in self.types)

    @property
    def holds_text(self) -> bool:
        """Tell text, and the intervals of ``pandas.cut``, from dates and lists."""
        others = {x for x in self.types if not issubclass(x, _NUMBER)}
        return bool(others) and all(
            issubclass(x, str | bytes) or hasattr(x, "closed") for x in others
        )

    @property
    def has_order(self) -> bool:
        """Whether the values, such as numbers or dates, are higher and lower."""
        kinds = *_NUMBER, date, time, timedelta
        return self.declared is None and all(issubclass(x, kinds) for x in self.types)

    def numbers(self) -> Array:
        """Return a column that holds numbers as floats, with NaN for a gap."""
        if self.distinct is None:
            return self.values.astype(float, copy=False)
        return self.lookup(self.distinct)

    def lookup(self, numbers: list[Any]) -> Array:
        """Give each row the number of its distinct value, and NaN for a gap."""
        return np.array([*numbers, np.nan], dtype=float)[self.values]

    def coded(self) -> "Column":
        """List the distinct values, even of a column of numbers."""
        if self.distinct is not None:
            return self
        distinct, codes = _unique(self.values, self.integers)
        kind = {"b": bool, "i": int, "u": int}.get(self.kind, float)
        listed = [kind(value) for value in distinct.tolist()]
        return self._replace(values=codes, distinct=listed, integers=None)


def read_column(X: Matrix, j: int) -> Column:
    """Read a column of a data frame or of a 2-D array."""
    if is_pandas(X):
        return _from_pandas(X.iloc[:, j])
    if is_polars(X):
        return _from_series(X[:, j])
    return _from_arrow(X[j]) if is_frame(X) else _from_array(X[:, j])


def dtype_kinds(X: Matrix) -> list[str]:
    """Classify each column of a frame or a 2-D array by its dtype, without reading it.

    The kinds are "i" for integers, "f" for other numbers, "b" for flags, "C" for
    categories and "O" for the rest. Other containers give an empty list.
    """
    if is_pandas(X) or is_dask_frame(X):
        return [*map(_numpy_kind, X.dtypes)]
    if is_frame(X):
        return [*map(_narwhals_kind, nw.from_native(X).schema.dtypes())]
    is_array = isinstance(X, np.ndarray) or is_dask(X)
    return [_numpy_kind(X.dtype)] * X.shape[1] if is_array and X.ndim == 2 else []


def odd_columns(X: Matrix) -> list[int]:
    """Find the columns whose dtype is no number or flag."""
    return [j for j, kind in enumerate(dtype_kinds(X)) if kind in "CO"]


def integer_columns(X: Matrix) -> list[int]:
    """Find the columns that have an integer dtype."""
    return [j for j, kind in enumerate(dtype_kinds(X)) if kind == "i"]


def category_columns(X: Matrix) -> list[int]:
    """Find the columns that have a category dtype."""
    return [j for j, kind in enumerate(dtype_kinds(X)) if kind == "C"]


def text_columns(X: Matrix) -> list[int]:
    """Find the columns that hold text, dates or anything else but numbers."""
    if isinstance(X, list | tuple):
        X = np.asarray(X, dtype=object)
    return [j for j in odd_columns(X) if is_no_number(read_column(X, j), X)]


def is_no_number(column: Column, X: Matrix) -> bool:
    """Judge a column. In an array, NumPy's own refusal of odd objects is expected."""
    if is_frame(X) or is_dask_frame(X) or X.dtype != object:
        return not column.holds_numbers
    types = column.types
    return any(issubclass(x, str | bytes) or hasattr(x, "isoformat") for x in types)


def without_views(array: Any) -> Any:
    """Store pyarrow's string views as strings, which it can sort and take from."""
    if not (kind := str(array.type)).endswith("_view"):
        return array
    import pyarrow as pa

    plain = f"large_{kind.removesuffix('_view')}"
    return pa.array(array.to_numpy(zero_copy_only=False), plain)


def _numpy_kind(dtype: Any) -> str:
    kinds = {"b": "b", "i": "i", "u": "i", "f": "f", "c": "f"}
    is_category = dtype.name.startswith(("category", "dictionary"))
    return "C" if is_category else kinds.get(dtype.kind, "O")


def _narwhals_kind(dtype: Any) -> str:
    if dtype.is_numeric():
        return "i" if dtype.is_integer() else "f"
    if dtype in (nw.Categorical, nw.Enum):
        return "C"
    return "b" if dtype == nw.Boolean else "O"


def _from_pandas(series: Any) -> Column:
    dtype = series.dtype
    if dtype.kind in "biufc":
        plain = getattr(dtype, "numpy_dtype", None)
        if isinstance(dtype, np.dtype) or not series.hasnans:
            return Column(np.asarray(series, dtype=plain), kind=dtype.kind)
        integers = series.dropna().to_numpy(plain) if dtype.kind in "iu" else None
        numbers = series.to_numpy(float, na_value=np.nan)
        return Column(numbers, kind=dtype.kind, integers=integers)
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):  # lists, or pyarrow's string views
        return _from_array(series.astype(object).to_numpy())
    column = Column(codes, distinct.tolist())
    if not hasattr(dtype, "categories"):
        return column
    return column._replace(declared=list(dtype.categories), is_ordinal=dtype.ordered)


def _from_arrow(column: Any) -> Column:
    import pyarrow as pa

    if not pa.types.is_dictionary(column.type):
        return _from_series(
            pa.chunked_array([*map(without_views, column.chunks)] or [[]])
        )
    chunks = [without_views(x.dictionary).take(x.indices) for x in column.chunks]
    decoded = _from_series(pa.chunked_array(chunks or [[]])).coded()
    return decoded._replace(declared=[], is_ordinal=column.type.ordered)


def _from_series(native: Any) -> Column:
    """Read a series of polars or pyarrow."""
    series = nw.from_native(native, series_only=True)
    dtype, kind, declared = series.dtype, _narwhals_kind(series.dtype), None
    if dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
        integers = np.array(series.drop_nulls().to_list(), dtype=object)
        return Column(series.cast(nw.Float64).to_numpy(), kind=kind, integers=integers)
    if kind == "i" and series.null_count():
        integers = series.drop_nulls().to_numpy()
        return Column(series.to_numpy().astype(float), kind=kind, integers=integers)
    if kind in "bif":
        is_odd = series.null_count() or dtype == nw.Decimal
        series = series.cast(nw.Float64) if is_odd else series
        return Column(series.to_numpy(), kind=kind)
    if kind == "C":
        declared = list(getattr(dtype, "categories", ()))
        series = series.cast(nw.String)
    elif not (dtype == nw.String or dtype.is_temporal()):
        return _from_array(np.fromiter(series.to_list(), object, len(series)))
    ranks = series.rank("dense").cast(nw.Float64).to_numpy()
    codes = np.nan_to_num(ranks).astype(np.intp) - 1
    rows = np.zeros(codes.max(initial=-1) + 2, dtype=np.intp)
    rows[codes] = np.arange(len(codes))
    distinct = series[rows[:-1]].to_list() if len(rows) > 1 else []
    return Column(codes, distinct, declared=declared)


def _from_array(values: Array) -> Column:
    if values.dtype.kind in "biufc":
        return Column(values, kind=values.dtype.kind)
    if values.dtype.kind in "mM":  # finer units would come out as integers
        distinct, codes = _unique(values.astype(f"{values.dtype.kind}8[us]"))
        return Column(codes, distinct.tolist())
    objects = values.tolist()
    try:
        present = [x for x in dict.fromkeys(objects) if not is_missing(x)]
    except TypeError:  # lists and the like are told apart by position
        return Column(np.arange(len(objects)), objects, "V")
    locate: Callable[..., int] = {x: k for k, x in enumerate(present)}.get
    codes = np.fromiter(map(locate, objects, [-1] * len(objects)), np.intp)
    return Column(codes, present)


def _unique(values: Array, exact: Array | None = None) -> tuple[Array, Array]:
    """Return the distinct values but NaN, and each value's place among them, or -1.

    `exact` replaces the values that are present.
    """
    is_present = ~np.isnan(values)
    present = values[is_present] if exact is None else exact
    codes = np.full(len(values), -1)
    distinct, codes[is_present] = np.unique(present, return_inverse=True)
    return distinct, codes
