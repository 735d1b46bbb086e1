"""Two tables, matched by column and stacked, so that only their values differ."""

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._engine.blocks import dense
from .._input.cases import find_cases
from .._input.columns import Column, read_column
from .._input.containers import column_names, is_frame
from .._input.feature_groups import resolve_columns
from .._input.features import refuse_duplicates
from .._input.options import check_size, listed
from .._input.slicing import as_container
from .._input.table import Levels, as_number, find_aside, is_default
from .._typing import Array, Matrix

_MOST_CELLS = 200_000_000


class TwoTables(NamedTuple):
    """The columns that can be compared, and why the others cannot."""

    values: Array  # (rows of both, columns): numbers or levels' indices; NaN for a gap
    levels: Levels
    names: list[Any]
    is_new: Array  # for each row
    groups: Array | None  # for each row, the index of its group
    lost: list[Any]  # the columns that only the reference has
    added: list[Any]
    retyped: list[Any]  # those that hold numbers in one table, and words in the other
    aside: list[Any]  # identifiers, dates, counters and free text


def stack_tables(
    reference: Matrix, new: Matrix, groups: Any, categorical_features: Any
) -> TwoTables:
    """Match the columns by name, or else by position, and read each pair alike."""
    reference, new = _checked(reference, "reference"), _checked(new, "new")
    names, new_names = _matched_names(reference, new)
    places = {name: j for j, name in enumerate(new_names)}
    common = {j: places[name] for j, name in enumerate(names) if name in places}
    if not common:
        raise ValueError(
            f"The tables have no column in common: reference has {listed(names)}, and "
            f"new has {listed(new_names)}. Columns are matched by name."
        )
    option = None if is_default(categorical_features) else categorical_features
    chosen = resolve_columns(option, "categorical_features", len(names), names).tolist()
    is_new = np.repeat([False, True], [len(reference), len(new)])

    def read(j: int) -> tuple[Array, list[Any] | None, bool]:
        return _stack_column(
            read_column(reference, j), read_column(new, common[j]), j in chosen
        )

    numbers = None
    if groups is not None:
        grouping = _grouping_column(groups, names, common)
        numbers = np.unique(read(grouping)[0], return_inverse=True)[1]
        del common[grouping]
    reasons = find_aside(reference, chosen)
    aside = [names[j] for j in reasons if j in common]
    levels: Levels = {}
    columns, kept, retyped = [], [], []
    for j in (j for j in common if j not in reasons):
        values, found, is_retyped = read(j)
        if _keeps_counting(values, is_new):
            aside.append(names[j])
            continue
        columns.append(values)
        kept.append(names[j])
        if found is not None:
            levels[len(kept) - 1] = found
        if is_retyped:
            retyped.append(names[j])
    return TwoTables(
        np.array(columns).reshape(len(kept), len(is_new)).T,
        levels,
        kept,
        is_new,
        numbers,
        lost=[name for name in names if name not in places],
        added=[name for name in new_names if name not in set(names)],
        retyped=retyped,
        aside=aside,
    )


def without_copies(tables: TwoTables) -> TwoTables:
    """Keep one copy of each rare row: in the reference, if both tables hold it.

    If that would leave next to no new rows, they are compared with the rest of the
    reference. A record that suddenly fills the new table is no copy, but drift.
    """
    is_new = tables.is_new
    if not tables.names:
        return tables
    ids = find_cases(tables.values, is_new.astype(np.intp)).ids
    before, after = (np.bincount(ids, side / side.sum()) for side in (~is_new, is_new))
    usual = max(before.max(), np.delete(after, after.argmax()).max(initial=0))
    is_record = (after >= 5 * max(usual, 0.01))[ids]
    is_shared = ((before > 0) & (after > 0))[ids]
    is_first = np.isin(
        np.arange(len(ids)), np.unique(2 * ids + is_new, return_index=True)[1]
    )
    is_part = np.count_nonzero(is_new & ~is_shared) < 10
    kept = is_record | (is_first & (~is_shared | (is_new == is_part)))
    groups = None if tables.groups is None else tables.groups[kept]
    return tables._replace(
        values=tables.values[kept], is_new=is_new[kept], groups=groups
    )


def _checked(X: Matrix, name: str) -> Matrix:
    """Return a frame or a dense array that has rows."""
    if np.shape(X)[:1] == (0,):
        raise ValueError(f"{name} has no rows, so there is nothing to compare.")
    X = as_container(X)
    if isinstance(X, list):
        raise ValueError(f"{name} must be a table with columns; got a list of texts.")
    remedy = "Compare fewer rows, or fewer columns at a time."
    check_size(X.shape[0] * X.shape[1], _MOST_CELLS, f"cells of {name}", remedy)
    refuse_duplicates(column_names(X) or [])
    return X if is_frame(X) or isinstance(X, np.ndarray) else dense(X)


def _matched_names(reference: Matrix, new: Matrix) -> tuple[list[Any], list[Any]]:
    names, new_names = column_names(reference), column_names(new)
    if names is not None and new_names is not None:
        return names, new_names
    if reference.shape[1] != new.shape[1]:
        raise ValueError(
            f"reference has {reference.shape[1]} columns, but new has {new.shape[1]}. "
            "Pass two data frames, whose columns are matched by name."
        )
    names = names or new_names or [f"x{j}" for j in range(new.shape[1])]
    return names, names


def _grouping_column(groups: Any, names: list[Any], common: dict[int, int]) -> int:
    if not np.ndim(groups):
        (j,) = resolve_columns(groups, "groups", len(names), names).tolist()
        if j in common:
            return j
    raise ValueError(
        "groups must be the name or the position of a column that both tables have, "
        "such as groups='customer'."
    )


def _stack_column(
    before: Column, after: Column, is_category: bool
) -> tuple[Array, list[Any] | None, bool]:
    """Read one column of both tables as numbers, or as indices into a list of levels.

    The reference decides which. Also tell whether one holds words and the other none.
    Among numbers, such a word counts as a gap.
    """
    if before.distinct is None and after.distinct is None and not is_category:
        return _at_shared_precision(before.values, after.values), None, False
    before, after = before.coded(), after.coded()
    old, recent = (
        [as_number(x) for x in column.distinct or []] for column in (before, after)
    )
    had_words, has_words = (not all(map(_is_number, x)) for x in (old, recent))
    is_retyped = bool(old and recent) and had_words != has_words
    if not (is_category or had_words or (has_words and not old)):
        recent = [x if _is_number(x) else np.nan for x in recent]
        values = _at_shared_precision(before.lookup(old), after.lookup(recent))
        return values, None, is_retyped
    given = (after.distinct or []) + (before.distinct or [])
    spellings = dict(zip(recent + old, given, strict=True))
    index = {key: k for k, key in enumerate(sorted(spellings, key=str))}
    values = np.r_[
        before.lookup([index[x] for x in old]), after.lookup([index[x] for x in recent])
    ]
    is_retyped &= set(old).isdisjoint(recent)  # a batch may just lack the words
    return values, [spellings[key] for key in index], is_retyped


def _is_number(value: Any) -> bool:
    return isinstance(value, Number | np.bool_)


def _at_shared_precision(before: Array, after: Array) -> Array:
    """Stack numbers, rounded to float32 if the fractions of one table fit in that.

    An infinite value counts as the largest number.
    """
    values = np.r_[before, after].astype(float).clip(-1e290, 1e290)
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    is_exact = (single == values) | np.isnan(values)
    sides = slice(len(before)), slice(len(before), None)
    is_single = any(x.dtype == np.float32 for x in (before, after)) or any(
        is_exact[side].all() and np.any(values[side] % 1 > 0) for side in sides
    )
    return np.where(np.isfinite(single), single, values) if is_single else values


def _keeps_counting(values: Array, is_new: Array) -> bool:
    """Tell a column that rises through the reference, and goes on from there."""
    before = values[~is_new]
    rises = np.all(np.diff(before) >= 0) and len(np.unique(before)) > 2
    return bool(
        rises and values[is_new].min() >= before[-1] and values.max() > before[-1]
    )
