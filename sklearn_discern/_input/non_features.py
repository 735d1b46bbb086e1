"""Columns that are no features: identifiers, dates, lists and free text."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from datetime import date, time, timedelta
from typing import Any, TypeAlias

import numpy as np

from .._typing import Array, Matrix
from .columns import Column, integer_columns, is_no_number, read_column
from .copies import row_hashes
from .options import listed, named

# From the position of each column that is set aside to a key of `REASONS`.
# Estimators pickle this, so it holds no class of ours.
Aside: TypeAlias = dict[int, str]

# What such columns hold, and how a user can keep them.
REASONS = {
    "identifier": (
        "whole numbers that do not repeat, like an identifier or a counter",
        "convert it to floats",
    ),
    "date": ("dates or times", "convert it to numbers, such as the month or the age"),
    "text": (
        "text that hardly repeats, like an identifier or a comment",
        "vectorize it, or list it in categorical_features",
    ),
    "numbers as text": ("numbers stored as text", "convert it to numbers"),
    "objects": ("lists or other objects", "make columns of numbers or text from it"),
}

# Text with more levels than this, and than this share of its values, is no category.
_FEW_LEVELS, _MAX_DISTINCT_SHARE = 20, 0.8

# Independent draws give half as many ties as successors, at any step. An identifier
# has at least this many successors, and at most one tie for this many.
_LEAST_SUCCESSORS, _SUCCESSORS_PER_TIE = 20, 50

# A number in any locale, perhaps after a currency sign, and the unit that follows it.
_QUANTITY = re.compile(r"[^\w\s]{0,2}\s*\d[\d.,'\s]*(?:[eE][-+]?\d+)?(\D*)")

# A date as a CSV file holds it, perhaps followed by a time.
_DATE = re.compile(
    r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T]\d.*)?"
)


def find_non_numbers(
    X: Matrix, columns: Mapping[int, Column], kept: Container[int]
) -> Aside:
    """Find the dates, lists and free text among some columns, unless they are kept."""
    aside = {}
    for j, column in columns.items():
        if column.kind == "V" and (is_no_number(column, X) or j in kept):
            aside[j] = "objects"
        elif j in kept or not is_no_number(column, X):
            continue
        elif _holds_dates(column):
            aside[j] = "date"
        elif not column.holds_text:
            aside[j] = "objects"
        elif _hardly_repeats(column):
            is_numeric = are_numbers_as_text(column.distinct or [])
            aside[j] = "numbers as text" if is_numeric else "text"
    return aside


def find_identifiers(X: Matrix, values: Array, kept: Container[int]) -> Aside:
    """Find the integer columns of a frame that number its rows.

    `values`, of shape (n_rows, n_columns), are its numbers, with other non-features
    blanked. Rows may have been copied after they were numbered. So copies count once,
    provided that the other columns alone tell most rows apart.
    """
    columns = np.array([j for j in integer_columns(X) if j not in kept], dtype=np.intp)
    spans = values.max(axis=0)[columns].astype(float) - values.min(axis=0)[columns]
    integers = {
        j: column.values
        for j in columns[2 * (spans + 1) >= len(values)].tolist()
        if (column := read_column(X, j)).values.dtype.kind in "iu"  # so it has no gap
    }
    found = [j for j, numbers in integers.items() if _is_serial(numbers)]
    candidates = [
        j
        for j, numbers in integers.items()
        if j not in found
        if 2 * len(distinct := np.unique(numbers)) >= len(values)
        if _is_serial(distinct)
    ]
    if candidates:
        others = row_hashes(np.delete(values, found + candidates, axis=1))
        if 2 * len(np.unique(others)) >= len(values):
            for j in candidates:
                pairs = np.column_stack([others, integers[j].astype(np.uint64)])
                rows = np.unique(pairs, axis=0, return_index=True)[1]
                if _is_serial(integers[j][rows]):
                    found.append(j)
    return dict.fromkeys(found, "identifier")


def are_numbers_as_text(levels: Sequence[Any]) -> bool:
    """Tell whether many levels are mostly numbers of one unit, as "40 kg" or "7%"."""
    if len(levels) <= _FEW_LEVELS:
        return False
    some = levels[:: 1 + len(levels) // 200]
    matches = (_QUANTITY.fullmatch(str(level).strip()) for level in some)
    units = Counter(match[1].strip() for match in matches if match)
    return 2 * max(units.values(), default=0) > len(some)


def describe_aside(aside: Aside, names: Sequence[Any] | Array | None) -> str:
    """Name every column that is set aside, with the reason and the way to keep it."""
    sentences = []
    for reason, (contents, remedy) in REASONS.items():
        if columns := named([j for j in aside if aside[j] == reason], names):
            quoted = listed(columns, len(columns))
            sentences.append(f"Column {quoted} holds {contents}; to keep it, {remedy}.")
    return " ".join(sentences)


def _holds_dates(column: Column) -> bool:
    if any(issubclass(x, date | time | timedelta) for x in column.types):
        return True
    return all(_DATE.fullmatch(str(value)) for value in column.distinct or [])


def _hardly_repeats(column: Column) -> bool:
    n_values = int(np.count_nonzero(column.values >= 0))
    return len(column.distinct or []) > max(_FEW_LEVELS, _MAX_DISTINCT_SHARE * n_values)


def _is_serial(integers: Array) -> bool:
    """Tell whether many values follow another at one same step, and hardly any tie."""
    steps, counts = np.unique(np.diff(np.sort(integers)), return_counts=True)
    n_ties = int(counts[steps == 0].sum())
    n_successors = int(counts[steps > 0].max(initial=0))
    return n_successors >= max(_LEAST_SUCCESSORS, _SUCCESSORS_PER_TIE * n_ties)
