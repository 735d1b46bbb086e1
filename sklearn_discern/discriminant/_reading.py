"""Checks of what only the report takes: priors, and rows for a finished fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.blocks import Rows, has_nan
from .._input.cases import find_cases
from .._input.containers import column_names, is_dask
from .._input.encoding import TableEncoder
from .._input.features import MAX_MAGNITUDE, check_extremes, odd_extremes
from .._input.gaps import gap_markers
from .._input.labels import check_target, check_weights, match_classes, scale_weights
from .._input.messages import listed, warn
from .._input.non_features import Aside
from .._input.rows import unlabelled_rows
from .._input.slicing import as_container
from .._input.table import Table, read_anything, read_like
from .._typing import Array, Matrix


def check_priors(priors: Matrix, classes: Array, default: Array) -> Array:
    """Turn None, "equal" or a probability for each class into probabilities."""
    if priors is None:
        return default
    if isinstance(priors, str):
        return np.full(len(classes), 1 / len(classes))
    expected = (
        f"priors must be None, 'equal' or {len(classes)} probabilities that sum to 1, "
        f"for the classes {listed(classes)} in that order or by label; got "
        f"{priors!r}."
    )
    if hasattr(priors, "keys"):
        priors = _in_class_order(priors, classes)
    try:
        values = np.array(priors, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(expected) from error
    is_shaped = values.shape == classes.shape
    if not (is_shaped and values.min() >= 0 and abs(values.sum() - 1) < 1e-5):
        raise ValueError(expected)
    return values / values.sum()


def _in_class_order(priors: Any, classes: Array) -> Matrix:
    """Look each class up in a dict or a series. One that is missing gets NaN."""
    by_label = dict(priors)
    found = [by_label.get(label, np.nan) for label in classes]
    if isinstance(priors, Mapping) or all(label in by_label for label in classes):
        return found
    if list(by_label) == list(range(len(classes))):  # a series without labels
        return priors
    if any(label in by_label for label in classes):
        return found
    warn(
        f"The labels of priors, {listed(by_label)}, are not classes of y, so its "
        f"values are taken in the order of {listed(classes)}."
    )
    return priors


def are_complete(values: Matrix, columns: Array | slice) -> Array:
    """Mark the rows that have no gap in some columns."""
    if not has_nan(values):
        return np.ones(values.shape[0], dtype=bool)
    return np.ravel(gap_markers(values)[:, columns].sum(axis=1) == 0)


def encode(
    encoder: TableEncoder, table: Table, rows: Rows, groups: Matrix = None
) -> Rows:
    """Fit the encoder to the `rows` of a table that take part, and encode them all."""
    weights, cases = rows.given_weights, None
    if table.levels:
        cases = find_cases(table.values, rows.codes, groups, weights)
    values = encoder.learn(table, rows.codes, cases, weights)
    return replace(rows, X=values, has_nan=False)


def further_rows(
    X: Matrix,
    estimator: Any,
    encoder: TableEncoder | None,
    aside: Aside,
    needed: Array | slice,
) -> Rows:
    """Read rows for a finished fit, as the columns of its report.

    A row with a gap or an unseen level in a `needed` column has the code -1, and any
    other 0.
    """
    is_lazy = encoder is None and is_dask(X)
    levels = {} if encoder is None else encoder.levels_
    values = read_like(
        X, levels, aside=aside, estimator=estimator, unseen=np.nan, scan=not is_lazy
    ).values
    if is_lazy:
        return unlabelled_rows(values)
    codes = are_complete(values, needed).astype(np.int16) - 1
    return Rows(values if encoder is None else encoder.encode(values), codes, 1)


def with_labels(
    rows: Rows,
    X: Matrix,
    y: Matrix,
    sample_weight: Matrix,
    classes: Array,
    *,
    needs_y: bool,
) -> Rows:
    """Give the `further_rows` of X codes that refer to `classes`, and their weights.

    Some classes may be absent. Without y, the rows are all put in the first class.
    """
    if is_dask(X):
        from .._input.dask_arrays import refuse_misaligned

        refuse_misaligned(X, y, sample_weight)
        pieces = rows.per_chunk(lambda chunk: odd_extremes(chunk.X))
        check_extremes(pieces, names=column_names(X), allow_nan=False)
    weights = check_weights(sample_weight, len(rows.codes))
    codes = rows.codes if weights is None else np.where(weights > 0, rows.codes, -1)
    if not (counted := codes >= 0).any():
        raise ValueError(
            "Every row of X has a gap, or a level that was not seen in fit, and only "
            "complete rows are classified. Fill the gaps with an imputer."
        )
    if needs_y or y is not None:
        codes[counted] = match_classes(check_target(y, len(codes))[counted], classes)
    weights, unit = scale_weights(weights)
    return replace(
        rows, codes=codes, n_classes=len(classes), weights=weights, unit=unit
    )


def numeric_columns(X: Matrix) -> tuple[Matrix, Array]:
    """Read whatever a pipeline was given. Return its values, and which are numbers.

    A column of text, or with infinity, is not numbers, and its values mean nothing.
    """
    table = read_anything(as_container(X), None)
    values = table.values
    is_numeric = ~np.isin(np.arange(values.shape[1]), list(table.levels))
    if (extremes := odd_extremes(values)) is not None:
        is_wild = np.fmax(-extremes[0], extremes[1]).astype(float) > MAX_MAGNITUDE
        if is_wild.any():
            values, is_numeric = _zeroed(values, is_wild), is_numeric & ~is_wild
    return values, is_numeric


def _zeroed(values: Matrix, columns: Array) -> Matrix:
    if not sparse.issparse(values):
        return np.where(columns, 0, values)
    values = values.copy()
    values.data[columns[values.indices]] = 0
    return values
