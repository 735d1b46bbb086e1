"""How many rows the classical tests count, and notes on where that is too many."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._engine.blocks import Rows
from .._engine.moments import count_all_rows, divide
from .._input.cases import check_groups, find_cases
from .._input.containers import is_dask
from .._input.copies import are_whole
from .._input.labels import scale_weights
from .._typing import Matrix
from ._canonical import sample_size
from ._statistics import bartlett_factor

# Counting this share of rows too many changes no conclusion.
_SLIGHT = 0.01


class RowNotes(NamedTuple):
    """What to say of the rows, as lines of a summary."""

    dependence: list[str]  # on copies and groups
    weighting: list[str]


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


def row_notes(rows: Rows, wilks: float, p: int, groups: Matrix = None) -> RowNotes:
    """Describe the rows of an analysis whose first test is of `wilks`, on p columns.

    The rows come from `as_frequencies`. Dask data are not searched for copies.
    """
    notes, causes = RowNotes([], []), []
    numbers = check_groups(groups, len(rows.codes))[1]
    if numbers is not None and np.bincount(numbers).max() > 1:
        causes.append("come in groups")
    n = sample_size(rows)
    if not are_whole(rows.given_weights):
        notes.weighting.append(
            "The weights are not whole numbers, so each class counts as its effective "
            f"size by Kish's formula: {n:.1f} rows in all."
        )
    if not is_dask(rows.X) and _count_cases(rows) < (1 - _SLIGHT) * count_all_rows(
        rows
    ):
        causes.append("include copies, or whole weights that stand for copies")
        weights = rows.row_weights[rows.codes >= 0]
        if (size := weights.sum() ** 2 / np.sum(weights**2)) < (1 - _SLIGHT) * n:
            notes.weighting.append(_kish_note(n, size, wilks, p, rows.n_classes))
    if causes:
        notes.dependence.append(
            f"The rows {' and '.join(causes)}. Like SPSS, the tests and leave-one-out "
            "count each as independent, so noise can pass for signal."
        )
    return notes


def _count_cases(rows: Rows) -> float:
    """Count the rows that take part, with the copies of a row as one."""
    cases = find_cases(rows.X, rows.codes, None, rows.given_weights)
    return float(cases.class_counts(rows.codes, rows.n_classes).sum())


def _kish_note(n: float, size: float, wilks: float, p: int, g: int) -> str:
    """Repeat Bartlett's test of p columns and g classes, with `size` rows for n."""
    note = (
        f"Like SPSS, the tests read the weights as counts of {n:.0f} rows. If they are "
        "sampling weights, divide them by their mean. As such they are worth "
        f"{size:.1f} (Kish's effective size)"
    )
    if not (wilks > 0 and size >= p + g):
        return f"{note}."
    chi2, df = -np.log(wilks) * bartlett_factor(size, p, g), p * (g - 1)
    pvalue = stats.chi2.sf(chi2, df)
    return (
        f"{note}, and the first Wilks' lambda then has chi-square = {chi2:z.2f}, "
        f"df = {df}, p {'< 0.0001' if pvalue < 1e-4 else f'= {pvalue:.3g}'}."
    )
