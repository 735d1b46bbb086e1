"""The user's rows, cut and repeated in their own container, for the user's model."""

from collections import defaultdict
from collections.abc import Mapping
from importlib import import_module
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._typing import Array, Matrix
from .columns import without_views
from .containers import (
    column_names,
    is_dask_frame,
    is_frame,
    is_pandas,
    is_polars,
    number_of_rows,
    refuse_lazy,
    unmasked,
)
from .features import canonical_csr, compact_csr
from .options import listed


def as_container(X: Matrix) -> Matrix:
    """Return X as a frame, an array or CSR. Texts and the like come back as a list."""
    refuse_lazy(X)
    if X is None:
        raise TypeError("X is None, but a model is measured on rows. Pass X and y.")
    if sparse.issparse(X):
        kind = sparse.csr_matrix if sparse.isspmatrix(X) else sparse.csr_array
        X = kind(compact_csr(canonical_csr(X)))
    elif isinstance(X, list | tuple):
        X = np.asarray(X, dtype=object)
        is_numeric = all(isinstance(x, Number | np.bool_) for x in X.flat)
        X = np.array(X.tolist()) if is_numeric else X
    else:
        X = _takeable(X) if is_frame(X) else np.asarray(unmasked(X))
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
            "Reshape your data, for example with X.reshape(len(X), -1). One row of a "
            "pandas frame is X.iloc[[i]]."
        )
    if not X.shape[1]:
        raise ValueError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    return X


def take_rows(X: Matrix, rows: Array) -> Matrix:
    """Copy the rows at some positions, so that a model may write to them."""
    if is_pandas(X):
        return X.take(rows)
    if is_frame(X):
        return nw.from_native(_takeable(X))[rows].to_native()
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)


def take_parameters(
    params: Mapping[str, Any], rows: Array, n_rows: int
) -> dict[str, Any]:
    """Cut to some rows those arguments of a `fit` that have a value for each row."""

    def is_by_row(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else ()
        return tuple(getattr(value, "shape", shape)[:1]) == (n_rows,)

    return {k: take_rows(x, rows) if is_by_row(x) else x for k, x in params.items()}


def take_columns(X: Matrix, columns: Array) -> Matrix:
    """Return the columns at some positions, even none, with their names and dtypes."""
    if is_pandas(X):
        return X.take(columns, axis=1)
    if is_dask_frame(X):
        return X.iloc[:, columns.tolist()]
    if is_frame(X) and not is_polars(X):
        return X.select(columns.tolist())
    return (X.tocsr() if sparse.issparse(X) else X)[:, columns]


def stack_rows(X: Matrix, reference: Matrix) -> Matrix:
    """Put rows below those of X, refusing any of other columns or dtypes.

    Both come from `as_container`. Numbers may differ in their dtype, and the categories
    of pandas in their levels.
    """
    kinds = [_kind(X), _kind(reference)]
    if kinds[0] != kinds[1]:
        raise TypeError(
            f"X is {kinds[0]}, but reference is {kinds[1]}. Pass both as the model "
            "takes them; one row of a pandas frame is X.iloc[[i]]."
        )
    if isinstance(X, list):
        return X + reference
    _compare_names(X, reference)
    if sparse.issparse(X):
        return type(X)(compact_csr(sparse.vstack([X, reference], format="csr")))
    if not is_frame(X):
        return np.concatenate([X, reference])
    if is_pandas(X):
        X, reference = _share_levels(X, reference)
    else:
        X, reference = _share_number_types(X, reference)
    dtypes = (
        x.dtypes if hasattr(x, "dtypes") else x.schema.types for x in (X, reference)
    )
    for name, ours, theirs in zip(column_names(X) or [], *dtypes, strict=True):
        are_numbers = all(getattr(x, "kind", "O") in "iuf" for x in (ours, theirs))
        if ours != theirs and not are_numbers:
            other = "other categories" if str(ours) == str(theirs) else str(theirs)
            raise ValueError(
                f"Column {name!r} has the dtype {ours} in X, but {other} in reference. "
                "Give both the dtypes that the model was fitted on. In pandas, make a "
                'category with astype("category"), which keeps any new level.'
            )
    if is_pandas(X):
        return import_module("pandas").concat([X, reference], ignore_index=True)
    return nw.concat([nw.from_native(X), nw.from_native(reference)]).to_native()


def own_index(X: Matrix) -> Any:
    """Return the index of a pandas frame or series, or None for anything else."""
    return X.index if hasattr(X, "iloc") else None


def repeat_down(X: Matrix, counts: Array) -> Matrix:
    """Repeat the value in row i of column j `counts[j, i]` times, in its dtype."""
    if isinstance(X, np.ndarray):
        return X.T.ravel().repeat(counts.ravel()).reshape(len(counts), -1).T
    if is_pandas(X):
        return _repeat_down_pandas(X, counts)
    pairs = zip(nw.from_native(X).iter_columns(), counts, strict=True)
    return nw.from_dict({x.name: x[_runs(runs)] for x, runs in pairs}).to_native()


def cells(X: Matrix, rows: Array, columns: Array) -> Array:
    """Return ``X[rows, columns]`` of a dense or sparse array, as a vector."""
    if not len(rows):
        return np.empty(0, dtype=X.dtype)
    return np.asarray(X[rows, columns]).ravel()


def _kind(X: Matrix) -> str:
    if isinstance(X, list):
        return "a list of texts or other objects"
    if is_frame(X):
        library = "pandas" if is_pandas(X) else "polars" if is_polars(X) else "pyarrow"
        return f"a {library} frame"
    if sparse.issparse(X):
        return "sparse"
    kind = {"O": "objects", "U": "text"}.get(X.dtype.kind, X.dtype)
    return f"an array of dtype {kind}" if X.dtype.kind not in "biuf" else "an array"


def _compare_names(X: Matrix, reference: Matrix) -> None:
    ours, theirs = column_names(X) or [], column_names(reference) or []
    if lacking := sorted(set(ours) - set(theirs), key=str):
        problem = f"it lacks {listed(lacking)}"
    elif extra := sorted(set(theirs) - set(ours), key=str):
        problem = f"it also has {listed(extra)}"
    elif X.shape[1] != reference.shape[1]:
        problem = f"it has {reference.shape[1]} columns, and X has {X.shape[1]}"
    elif ours != theirs:
        problem = "they stand in another order"
    else:
        return
    raise ValueError(f"reference must have the columns of X, but {problem}.")


def _share_levels(X: Any, reference: Any) -> tuple[Any, Any]:
    """Give two pandas frames the levels of the reference, and then any new ones of X.

    So the reference keeps its codes, by which some models go.
    """
    X, reference = X.copy(deep=False), reference.copy(deep=False)
    for j, (ours, theirs) in enumerate(zip(X.dtypes, reference.dtypes, strict=True)):
        if not ours.name == theirs.name == "category":
            continue
        column, known = X.iloc[:, j].array, theirs.categories
        new = column.remove_unused_categories().categories.difference(known)
        if len(new) and new.inferred_type != known.inferred_type:
            continue  # such as 1 and "1", which are more likely one level than two
        levels = known.append(new) if len(new) else known
        for frame in X, reference:
            values = frame.iloc[:, j].array
            frame.isetitem(j, values.set_categories(levels, ordered=theirs.ordered))
    return X, reference


def _share_number_types(X: Any, reference: Any) -> list[Any]:
    """Widen the numbers whose types differ between two frames, as pandas does."""
    frames = [nw.from_native(X), nw.from_native(reference)]
    ours, theirs = (frame.schema for frame in frames)
    casts = [
        nw.col(name).cast(nw.Int64 if a.is_integer() and b.is_integer() else nw.Float64)
        for name, a in ours.items()
        if a != (b := theirs[name]) and a.is_numeric() and b.is_numeric()
    ]
    return [frame.with_columns(casts).to_native() for frame in frames]


def _takeable(X: Matrix) -> Matrix:
    """Give a pyarrow table columns that it can take rows from."""
    if is_pandas(X) or is_polars(X):
        return X
    return type(X).from_arrays([*map(without_views, X.columns)], names=X.column_names)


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
