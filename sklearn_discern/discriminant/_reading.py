"""From priors, weights, tables and further rows to what an analysis reads."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.arithmetic import divide
from .._engine.blocks import Rows, has_nan
from .._engine.moments import MAX_MAGNITUDE
from .._input.cases import find_cases
from .._input.containers import is_dask
from .._input.copies import are_whole, find_copies
from .._input.encoding import TableEncoder
from .._input.features import odd_extremes
from .._input.gaps import gap_markers
from .._input.labels import check_target, check_weights, match_classes, scale_weights
from .._input.non_features import Aside
from .._input.options import listed
from .._input.rows import unlabelled_rows
from .._input.sampling import in_step
from .._input.slicing import as_container
from .._input.table import Table, read_anything, read_like
from .._typing import Array, Matrix
from ._canonical import sample_size

# Copies are sought among this many times the root of the number of rows. Where a
# tenth of the rows are copies, such a sample holds 14 with their originals.
_SEARCH_FACTOR = 12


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
        by_label = dict(priors)
        is_unlabelled = list(by_label) == list(range(len(classes)))
        if (
            isinstance(priors, dict)
            or set(classes) <= set(by_label)
            or not is_unlabelled
        ):
            priors = [by_label.get(label, np.nan) for label in classes]
    try:
        values = np.array(priors, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(expected) from error
    is_shaped = values.shape == classes.shape
    if not (is_shaped and values.min() >= 0 and abs(values.sum() - 1) < 1e-5):
        raise ValueError(expected)
    return values / values.sum()


def as_frequencies(rows: Rows) -> Rows:
    """Scale weights that are not whole, so that each class sums to its Kish size.

    That is the squared sum of its weights over the sum of their squares.
    """
    if not are_whole(rows.given_weights):
        labels = rows.codes + 1
        weights = rows.row_weights * (labels > 0)
        shares = divide(weights, np.bincount(labels, weights)[labels])
        scaled, unit = scale_weights(
            divide(shares, np.bincount(labels, shares**2)[labels])
        )
        rows = replace(rows, weights=scaled, unit=unit)
    if sample_size(rows) <= rows.n_classes:
        raise ValueError(
            "Every class of y has only one row that counts, so the spread within "
            "classes is unknown. Add rows, or merge classes."
        )
    return rows


def class_shares(rows: Rows) -> Array:
    """Return each class's share of the weight."""
    totals = rows.class_totals
    return totals / totals.sum()


def share_of_copies(rows: Rows) -> float:
    """Estimate, from a sample, the share of the rows that `find_copies` takes for such.

    A whole weight counts as that many equal rows.
    """
    counted = np.flatnonzero(rows.codes >= 0)
    size = min(len(counted), int(_SEARCH_FACTOR * np.sqrt(len(counted))))
    is_drawn = np.zeros(len(rows.codes), dtype=bool)
    is_drawn[np.random.default_rng(0).choice(counted, size, replace=False)] = True
    # A sample of a wide array would be nearly all of it, so an array is not copied.
    is_array = isinstance(rows.X, np.ndarray)
    sample = rows.only(is_drawn) if is_array else rows.take(is_drawn)
    drawn, weights = np.flatnonzero(sample.codes >= 0), sample.given_weights
    originals, repeats = find_copies(sample.X, sample.codes, weights)
    # A copy is seen only if its original is in the sample too.
    share = np.mean(originals[drawn] != drawn) * len(counted) / size
    if weights is not None and are_whole(weights):
        share += 1 - repeats[drawn].mean() / np.sum(weights[drawn] / size)
    return float(share)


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
        cases = find_cases(rows.X, rows.codes, groups, weights)
    values = encoder.learn(replace(table, values=rows.X), rows.codes, cases, weights)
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
    y, sample_weight = in_step(X, y, sample_weight)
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
        is_huge = np.fmax(-extremes[0], extremes[1]).astype(float) > MAX_MAGNITUDE
        if is_huge.any():
            values, is_numeric = _zeroed(values, is_huge), is_numeric & ~is_huge
    return values, is_numeric


def _zeroed(values: Matrix, columns: Array) -> Matrix:
    """Copy dense or CSR values, with zeros in the columns of a mask."""
    if not sparse.issparse(values):
        return np.where(columns, 0, values)
    values = values.copy()
    values.data[columns[values.indices]] = 0
    return values
