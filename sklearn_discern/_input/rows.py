"""From the user's X, y and weights to the rows that the block routines read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._engine.blocks import Rows
from .._engine.moments import MAX_MAGNITUDE, Profile, with_profile
from .._typing import Array, Matrix, Seed
from .containers import column_names, is_dask, refuse_lazy
from .features import Extremes, as_numeric, check_extremes, odd_extremes
from .labels import check_labels, scale_weights
from .options import check_n_jobs, check_size, resolve_count
from .sampling import proportional_quotas, stratified_sample

# The class centres alone take 2 GB at this limit.
MAX_CENTRE_CELLS = 250_000_000

# Scoring each column for each pair of classes takes many minutes at this limit.
MAX_PAIR_CELLS = 100_000_000_000

# A square matrix of this side takes 800 MB, and minutes to decompose.
MAX_MATRIX_SIDE = 10_000

_FEWER_CLASSES = (
    "If y is an identifier, pass the class labels instead; else merge classes, or pass "
    "fewer columns."
)


def check_rows(
    X: Matrix,
    y: Matrix,
    sample_weight: Matrix = None,
    *,
    groups: Matrix = None,
    allow_nan: bool = False,
    accept_dask: bool = False,
    min_rows: int = 2,
    n_jobs: int | None = None,
    names: list[Any] | None = None,
) -> tuple[Rows, Array]:
    """Return the checked rows, which share the memory of X, and the class labels.

    X may be the values of a table that was not scanned, with its `names`. `groups` are
    only checked to be in step with a Dask collection.
    """
    check_n_jobs(n_jobs)
    if not accept_dask:
        refuse_lazy(X)
    kind, values, extremes, (y, sample_weight, _) = _read(X, y, sample_weight, groups)
    classes, codes, weights = check_labels(
        y, values.shape[0], sample_weight, min_rows=min_rows
    )
    n_cells = len(classes) * values.shape[1]
    check_size(n_cells, MAX_CENTRE_CELLS, "values of class centres", _FEWER_CLASSES)
    weights, unit = scale_weights(weights)
    rows = kind(values, codes, len(classes), weights, unit, n_jobs=n_jobs)
    if profiled := _finite_profile(rows):
        return profiled, classes
    return _checked(rows, extremes, names or column_names(X), allow_nan), classes


def unlabelled_rows(X: Matrix) -> Rows:
    """Return checked, complete rows of one class, for a fitted estimator to read."""
    kind, values, extremes, _ = _read(X)
    rows = kind(values, np.zeros(values.shape[0], dtype=np.int16), 1)
    return _checked(rows, extremes, column_names(X), allow_nan=False)


def check_pair_work(rows: Rows) -> None:
    """Refuse to score too many columns for too many pairs of classes."""
    n_scores = rows.n_classes**2 * rows.X.shape[1]
    what = "scores (columns times pairs of classes)"
    check_size(n_scores, MAX_PAIR_CELLS, what, _FEWER_CLASSES)


def check_matrix_side(rows: Rows) -> None:
    """Refuse a discriminant analysis of data that are both too tall and too wide."""
    check_size(
        min(rows.X.shape),
        MAX_MATRIX_SIDE,
        "rows and as many columns in a discriminant analysis",
        "Reduce the columns first, for example with "
        "DIDScorer(n_features_to_select=...).",
    )


def draw_sample(
    codes: Array, sample_size: float | None, random_state: Seed, *, at_least: int = 1
) -> Array | None:
    """Return a mask of the rows that `sample_size` asks for, or None for all."""
    rng = check_random_state(random_state)
    available = int(np.count_nonzero(codes >= 0))
    count = resolve_count(sample_size, "sample_size", available)
    if count >= available:
        return None
    quotas = proportional_quotas(codes, count / available, at_least)
    return stratified_sample(codes, quotas, rng)


def _read(
    X: Matrix, *beside: Matrix
) -> tuple[type[Rows], Matrix, list[Extremes | None] | None, Sequence[Matrix]]:
    """Return the class of rows that suits X, its numbers, and the values `beside` it.

    A Dask collection takes a pass, which finds the `odd_extremes` of each chunk too.
    """
    if not is_dask(X):
        return Rows, as_numeric(X), None, beside
    from .._engine.dask_rows import DaskRows
    from .dask_passes import read_numbers

    return DaskRows, *read_numbers(X, *beside)


def _finite_profile(rows: Rows) -> Rows | None:
    """Return dense rows with their profile, if its ranges show no NaN or infinity.

    Nearly every method starts with the profile, so the check then costs no pass.
    """
    is_dense = isinstance(rows.X, np.ndarray) and rows.X.dtype.kind == "f"
    if not is_dense or rows.codes.min() < 0:
        return None
    if odd_extremes(rows.X[:: 1 + len(rows.codes) // 16]) is not None:  # a hint of NaN
        return None
    with np.errstate(all="ignore"):
        rows = with_profile(replace(rows))
    if not rows.profiled:
        return None
    classes = Profile(*rows.profiled)
    return rows if np.abs([classes.low, classes.high]).max() <= MAX_MAGNITUDE else None


def _checked(
    rows: Rows,
    extremes: list[Extremes | None] | None,
    names: list[Any] | None,
    allow_nan: bool,
) -> Rows:
    """Refuse infinity and note any NaN, in a pass unless the `extremes` are known."""
    extremes = extremes or rows.per_chunk(lambda chunk: odd_extremes(chunk.X))
    has_nan = check_extremes(extremes, names=names, allow_nan=allow_nan)
    return replace(rows, has_nan=has_nan)
