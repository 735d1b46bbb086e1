"""The user's table, read once: its values, the levels of its categories, its names."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Number
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .columns import Column, is_no_number, odd_columns, read_column
from .containers import (
    column_names,
    is_dask,
    is_dask_frame,
    is_frame,
    number_of_rows,
    refuse_lazy,
    unmasked,
)
from .feature_groups import resolve_columns
from .features import (
    ENCODE,
    as_numeric,
    check_extremes,
    match_columns,
    odd_extremes,
    refuse_columns,
)
from .non_features import (
    Aside,
    are_numbers_as_text,
    describe_aside,
    find_identifiers,
    find_non_numbers,
)
from .options import listed, named, plain_spelling, warn
from .slicing import take_rows

# From the position of each categorical column to its sorted levels, which end in
# None if a value was missing. Estimators pickle this, so it holds no class of ours.
Levels: TypeAlias = dict[int, list[Any]]

# The code of a value that was not among the levels.
UNSEEN = -1

_NOT_A_CATEGORY = (
    "It is not among the categorical columns. If it holds categories, list it in "
    "categorical_features; else convert it to numbers, with NaN for a gap, or drop it."
)

# Larger integers may fall together as floats.
_EXACT_INTEGERS = 2**53

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)

_IS_QUIET = ContextVar("is_quiet", default=False)


@dataclass(frozen=True)
class Table:
    """A table as numbers, which are equal where its values are."""

    # Dense or CSR, with NaN for a gap and a category as the index of its level. It may
    # share the memory and the dtype of X: cast what you compute on, and never write.
    values: Matrix
    levels: Levels
    is_ordered: Array  # whether each column has higher and lower values
    X: Matrix = None  # the user's own container, which only a user's model gets
    names: list[Any] | None = None
    # The levels of flags and of category dtypes, in the order in which to show them.
    declared: Levels = field(default_factory=dict)
    aside: Aside = field(default_factory=dict)  # no features, so their values are all 0

    @property
    def is_plain(self) -> bool:
        """Whether one array of numbers could hold X."""
        return not self.levels and set(self.aside.values()) <= {"identifier"}

    def notes(self) -> list[str]:
        """Say, for a summary, which columns were set aside."""
        if not self.aside:
            return []
        names = named(self.aside, self.names)
        return [f"Columns set aside as no feature: {listed(names, len(names))}."]

    def take(self, rows: Array) -> Self:
        """Copy the rows at some positions."""
        X = None if self.X is None else take_rows(self.X, rows)
        return replace(self, values=self.values[rows], X=X)

    def for_display(self) -> Self:
        """Return floats, whose levels stand in declared order and have no None.

        Flags and numeric category dtypes get levels too.
        """
        values = self.values.astype(float, copy=bool(self.declared))
        levels = {j: [x for x in xs if x is not None] for j, xs in self.levels.items()}
        for j, shown in self.declared.items():
            places = {x: k for k, x in enumerate(shown)}
            column = Column(values[:, j]).coded()
            found = column.distinct or []
            found = [levels[j][int(k)] for k in found] if j in levels else found
            values[:, j], levels[j] = column.lookup([places[x] for x in found]), shown
        return replace(self, values=values, levels=levels, declared={})


@contextmanager
def quiet_tables(quiet: bool) -> Iterator[None]:
    """Make `read_table` quiet in this thread, as for our estimators inside a fold."""
    token = _IS_QUIET.set(quiet or _IS_QUIET.get())
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def read_table(
    X: Matrix,
    categorical_features: Any = "from_dtype",
    *,
    estimator: Any = None,
    scan: bool = True,
    quiet: bool = False,
) -> Table:
    """Read numbers and categories, and set aside the columns that are no features.

    "from_dtype" takes the columns of text and of string categories. Names, positions
    or a mask take exactly those columns, and None takes none. An `estimator` is given
    the width and the names. Without `scan`, the caller looks for infinity, and X may be
    a Dask collection. Its levels then take a pass, and its values stay lazy. With
    `quiet`, nothing is warned of: the caller reports it.
    """
    X, names = _with_columns(X, accept_dask=not scan), column_names(X)
    chosen = _listed_columns(X, categorical_features)
    if is_dask(X):
        from .dask_passes import distinct_values, first_rows

        head = first_rows(X)
        aside = {} if head is None else find_aside(head, chosen or [])
        read = distinct_values(X, chosen or [], aside)
    else:
        read = {j: read_column(X, j) for j in odd_columns(X)}
        aside = find_non_numbers(X, read, chosen or [])
    read = {j: column for j, column in read.items() if j not in aside}
    if chosen is None:
        chosen = [j for j, column in read.items() if column.holds_text]
    chosen = [j for j in chosen if j not in aside]
    read |= {j: (read.get(j) or read_column(X, j)).coded() for j in chosen}
    levels = {j: _sorted_levels(read[j]) for j in chosen}
    table = _checked(X, read, levels, aside, UNSEEN, estimator, reset=True, scan=scan)
    if is_frame(X):
        table = set_aside(table, find_identifiers(X, table.values, levels))
    if len(table.aside) == len(table.is_ordered):
        reasons = describe_aside(table.aside, names)
        raise ValueError(f"X has no column left that is a feature. {reasons}")
    quiet = quiet or _IS_QUIET.get()
    if table.aside and not quiet:
        reasons = describe_aside(table.aside, names)
        warn(f"Some columns of X are no features, and are set aside. {reasons}")
    if is_default(categorical_features) and not quiet:
        _warn_of_misread_columns(read, levels, names)
    return table


def read_like(
    X: Matrix,
    levels: Levels,
    *,
    aside: Aside | None = None,
    estimator: Any = None,
    unseen: float = UNSEEN,
    scan: bool = True,
) -> Table:
    """Read further rows of the columns that an estimator was fitted on.

    A category that is not among the `levels` gets the code `unseen`. The columns that
    were set `aside` may hold anything.
    """
    X, read, aside = _with_columns(X, accept_dask=not scan), {}, aside or {}
    if levels or aside:
        _refuse_without_columns(X)
        if estimator is not None:
            match_columns(estimator, X, reset=False)
        if not is_dask(X):
            columns = {*odd_columns(X), *levels} - aside.keys()
            read = {j: read_column(X, j) for j in columns}
            for j, known in levels.items():
                refuse_recoded(read[j], known, _name(column_names(X), j))
    return _checked(X, read, levels, aside, unseen, estimator, reset=False, scan=scan)


def _encode_part(levels: Levels, aside: Aside, unseen: float, part: Matrix) -> Array:
    """Return the values of one part of a Dask collection, whose columns are checked."""
    read = {j: read_column(part, j) for j in range(part.shape[1]) if j not in aside}
    return _assemble(part, read, levels, unseen).values


def find_aside(X: Matrix, kept: Collection[int] = ()) -> Aside:
    """Find the columns that `read_table` would set aside, refusing nothing.

    X comes from `as_container`, and has columns.
    """
    read = {j: read_column(X, j) for j in odd_columns(X)}
    aside = find_non_numbers(X, read, kept)
    if is_frame(X):
        table = set_aside(read_anything(X, None), aside)
        aside |= find_identifiers(X, table.values, kept)
    return dict(sorted(aside.items()))


def comparable_values(table: Table) -> Matrix:
    """Return the values in which to look for copies: those of no identifier or date.

    A table that was read for the user's own model still holds such columns.
    """
    found = {} if table.aside else find_aside(table.X)
    return set_aside(table, found).values


def refuse_recoded(column: Column, levels: list[Any], name: Any) -> None:
    """Refuse a later column in which no level is known, as it was spelled anew.

    A few new levels are ordinary, as in one row or in a held-out site. So the values
    must differ from levels only in case or spacing, or be enough to replace most.
    """
    column, known = column.coded(), [x for x in levels if x is not None]
    found = column.distinct or []
    if column.kind == "V" or any(k is not None for k in _locate(found, known, name)):
        return
    is_respelled = not {*map(plain_spelling, found)}.isdisjoint(
        map(plain_spelling, known)
    )
    is_recoded = max(2, len(known)) < 2 * len(found) <= len(column.values)
    if known and (is_respelled or is_recoded):
        raise ValueError(
            f"Column {name!r} of X holds none of the levels that were seen in fit: it "
            f"has {listed(found, 3)}, where fit saw {listed(known, 3)}. Spell them "
            "alike. If every level is truly new, drop the column and fit again."
        )


def read_anything(X: Matrix, categorical_features: Any = "from_dtype") -> Table:
    """Read whatever a table holds, refusing nothing: that is for the model to do.

    X comes from `as_container`. Text, dates and lists all get levels, as do the
    columns in `categorical_features`.
    """
    chosen = _listed_columns(X, categorical_features) or []
    is_ordered, names = np.ones(X.shape[1], dtype=bool), column_names(X)
    if sparse.issparse(X):
        return Table(sparse.csr_array(X), {}, is_ordered, X)
    if not (is_frame(X) or chosen) and X.dtype.kind == "f":
        return Table(X, {}, is_ordered, X)
    read, levels = {j: read_column(X, j) for j in range(X.shape[1])}, {}
    for j, column in read.items():
        if column.kind == "V":
            labels = [str(value)[:40] for value in column.distinct or []]
            read[j], levels[j] = Column(column.values), labels
        elif j in chosen or not column.holds_numbers or _is_inexact(column):
            read[j] = column.coded()
            levels[j] = _sorted_levels(read[j])
    coded = {j: x for j, x in levels.items() if read[j].distinct is not None}
    table = _assemble(X, read, coded, UNSEEN)
    for j in levels:
        table.is_ordered[j] = j in coded and j not in chosen and read[j].has_order
    return replace(table, levels=levels, names=names)


def numbers_as_text(levels: Levels) -> dict[int, list[Any]]:
    """Find the categories that look like numbers, with the levels that spoil each.

    Levels that are all plain numbers are codes, stored as text on purpose.
    """
    found = {}
    for j, known in levels.items():
        if are_numbers_as_text(known):
            found[j] = [x for x in known if x and not _NUMBER.fullmatch(str(x))]
    return {j: words for j, words in found.items() if words}


def is_default(categorical_features: Any) -> bool:
    """Tell whether the categorical columns are to be found by their contents."""
    return (
        isinstance(categorical_features, str) and categorical_features == "from_dtype"
    )


def _with_columns(X: Matrix, *, accept_dask: bool) -> Matrix:
    """Make an array of whatever is no frame, sparse matrix or Dask collection."""
    if not (accept_dask and is_dask(X)):
        refuse_lazy(X)
    if (is_frame(X) or is_dask_frame(X)) and column_names(X) == []:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={X.shape}) while a minimum of 1 is "
            "required. If it was read from a file, check the separator."
        )
    if is_frame(X) or is_dask(X) or sparse.issparse(X) or isinstance(X, np.ndarray):
        return unmasked(X)
    values = np.asarray(X)
    is_mixed = isinstance(X, list | tuple) and values.dtype.kind in "SU"
    return np.asarray(X, dtype=object) if is_mixed else values


def _listed_columns(X: Matrix, option: Any) -> list[int] | None:
    """Return the columns that `categorical_features` lists, or None if it does not."""
    if is_default(option) or len(X.shape) != 2:
        return None
    chosen = resolve_columns(
        option, "categorical_features", X.shape[1], column_names(X)
    )
    if len(chosen):
        _refuse_without_columns(X)
    return sorted(chosen.tolist())


def _refuse_without_columns(X: Matrix) -> None:
    if sparse.issparse(getattr(X, "_meta", X)):
        raise ValueError(
            "categorical_features needs a data frame or a dense array, but X is "
            "sparse. Convert X, or encode those columns first."
        )
    if not is_dask(X):
        number_of_rows(X)
    if len(X.shape) != 2:
        raise ValueError(
            "With categorical columns, X must be a data frame or a dense 2D array. "
            "Reshape your data: one row is [row], or X.iloc[[i]]."
        )


def _checked(
    X: Matrix,
    read: dict[int, Column],
    levels: Levels,
    aside: Aside,
    unseen: float,
    estimator: Any,
    *,
    reset: bool,
    scan: bool,
) -> Table:
    """Refuse the columns that are neither numbers nor categories, and join the rest."""
    others = [j for j, x in read.items() if j not in levels and is_no_number(x, X)]
    refuse_columns(X, sorted(others), _NOT_A_CATEGORY if levels else ENCODE)
    if estimator is not None and (is_dask(X) or ((levels or aside) and reset)):
        match_columns(estimator, X, reset=reset)
    if is_dask(X):
        from .dask_passes import count_columns, map_parts

        is_ordered = ~np.isin(np.arange(count_columns(X)), list(levels))
        encode = partial(_encode_part, levels, aside, unseen)
        lazy = map_parts(X, encode) if levels or aside else X
        table = Table(lazy, levels, is_ordered, X, column_names(X), aside=aside)
    elif levels or aside:
        columns = (j for j in range(X.shape[1]) if j not in aside)
        read = {j: read.get(j) or read_column(X, j) for j in columns}
        table = replace(_assemble(X, read, levels, unseen), aside=aside)
    else:
        values = as_numeric(X, estimator=estimator, reset=reset)
        table = Table(values, {}, np.ones(values.shape[-1:], bool), X, column_names(X))
    if scan:
        check_extremes([odd_extremes(table.values)], names=table.names, allow_nan=True)
    return table


def _assemble(
    X: Matrix, read: dict[int, Column], levels: Levels, unseen: float
) -> Table:
    """Set the columns side by side, in float64. Those that were not read are 0."""
    values, names = np.zeros(X.shape, order="F"), column_names(X)
    is_ordered, declared = np.ones(X.shape[1], dtype=bool), {}
    for j, column in read.items():
        if column.kind == "c":
            raise ValueError(f"Complex data not supported: column {_name(names, j)!r}.")
        if j in levels:
            column = column.coded()
            places = _locate(column.distinct or [], levels[j], _name(names, j))
            values[:, j] = column.lookup([unseen if k is None else k for k in places])
        else:
            values[:, j] = column.numbers()
        is_ordered[j] = j not in levels and column.declared is None
        if column.declared is not None or column.kind == "b":
            order = {x: k for k, x in enumerate(column.declared or [])}
            shown = _in_order(column.coded().distinct or [])
            declared[j] = sorted(shown, key=lambda x: order.get(x, 0))
    return Table(values, levels, is_ordered, X, names, declared)


def set_aside(table: Table, more: Aside) -> Table:
    """Blank further columns, if there are any, in a copy of the values."""
    if not more:
        return table
    values = table.values.copy(order="K")
    values[:, list(more)] = 0
    return replace(
        table, values=values, aside=dict(sorted((table.aside | more).items()))
    )


def _locate(found: list[Any], levels: list[Any], name: Any) -> list[int | None]:
    """Find each value among the levels, even if it has turned into a number or text.

    A batch of the levels "1", "2" and "3+" that lacks the last is read as integers.
    """
    index = {level: k for k, level in enumerate(levels)}
    places = [index.get(value) for value in found]
    if None not in places:
        return places
    spelled: dict[tuple[bool, Any], list[int]] = {}
    for level, k in index.items():
        spelled.setdefault((isinstance(level, str), as_number(level)), []).append(k)
    for i in [i for i, k in enumerate(places) if k is None]:
        matches = spelled.get((not isinstance(found[i], str), as_number(found[i])), [])
        if len(matches) > 1:
            raise ValueError(
                f"Column {name!r} of X holds {found[i]!r}, which may stand for any of "
                f"the levels {listed(levels[k] for k in matches)}. Read it as text."
            )
        places[i] = matches[0] if matches else None
    return places


def as_number(value: Any) -> Any:
    """Read a text such as "7" or "True" as the number or flag that it spells."""
    if not isinstance(value, str):
        return value
    flag = {"true": True, "false": False}.get(value.lower(), value)
    return float(value) if _NUMBER.fullmatch(value) else flag


def _sorted_levels(column: Column) -> list[Any]:
    levels = _in_order(column.distinct or [])
    return [*levels, None] if np.any(column.values < 0) else levels


def _in_order(values: list[Any]) -> list[Any]:
    """Sort numbers first, then durations, and then the rest as it is spelled."""

    def key(x: Any) -> tuple[int, Any]:
        if hasattr(x, "total_seconds"):
            return 1, x
        return (0, x) if isinstance(x, Number | np.bool_) else (2, str(x))

    return sorted(values, key=key)


def _is_inexact(column: Column) -> bool:
    return column.kind in "iuO" and bool(
        np.any(np.abs(column.numbers()) >= _EXACT_INTEGERS)
    )


def _name(names: list[Any] | None, j: int) -> Any:
    return named([j], names)[0]


def _warn_of_misread_columns(
    read: dict[int, Column], levels: Levels, names: list[Any] | None
) -> None:
    """Warn of codes that are read as numbers, and of numbers read as categories."""
    codes = [
        j
        for j, x in read.items()
        if x.declared is not None and not x.is_ordinal and x.holds_numbers
        if len(x.distinct or []) > 2
    ]
    sentences = []
    if codes:
        sentences.append(
            f"Column {listed(named(codes, names))} of X is a category whose levels are "
            "numbers, so it is read as numbers. If their order means nothing, list it "
            "in categorical_features, with the other categorical columns. If it does, "
            "convert it to numbers or to an ordered category."
        )
    for j, words in numbers_as_text(levels).items():
        sentences.append(
            f"Column {_name(names, j)!r} of X holds numbers as text, such as "
            f"{listed(words, 3)}, so it is read as {len(levels[j])} categories. "
            "Convert it, for example with pandas.to_numeric(..., errors='coerce') once "
            "any unit or separator is removed. If they are categories, list it in "
            "categorical_features."
        )
    if sentences:
        warn(" ".join(sentences))
