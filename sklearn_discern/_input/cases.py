"""Cases: the sets of rows that are not independent, as copies or as one group.

Whatever holds rows out, shuffles labels or counts evidence does so by case.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._typing import Array, Matrix
from .columns import read_column
from .copies import find_copies
from .labels import as_array
from .options import listed, refuse_respelled, warn

# Copies do not join groups into one case of more than this share of the rows.
_LARGEST_CASE = 0.2

# Groups of mixed classes swap their labels among at least this many of like size.
_BLOCK_GROUPS = 8

# A table of counts is unfolded into about this many rows at most.
_UNFOLDED_ROWS = 100_000


@dataclass(frozen=True)
class Cases:
    """Which rows belong together."""

    ids: Array  # each row's case, numbered from 0 in the order of their first rows
    contents: Array  # likewise, but shared only by the copies of a row and its label
    # How many independent rows each row stands for. It is above 1 only in a table of
    # counts: where weights are whole, and rows agree by chance.
    repeats: Array
    groups: Array | None = None  # as the user named them

    @classmethod
    def independent(cls, n_rows: int) -> Self:
        """Make each row a case of its own."""
        return cls(np.arange(n_rows), np.arange(n_rows), np.ones(n_rows))

    @property
    def n_cases(self) -> int:
        """The number of cases."""
        return int(self.ids.max(initial=-1)) + 1

    @property
    def n_copies(self) -> int:
        """The number of rows that copy an earlier one."""
        return len(self.ids) - int(self.contents.max(initial=-1)) - 1

    @property
    def are_rows(self) -> bool:
        """Whether every case is a single row."""
        return self.n_cases == len(self.ids)

    @property
    def sizes(self) -> Array:
        """The number of rows in each row's case."""
        return np.bincount(self.ids)[self.ids]

    def take(self, rows: Array) -> Self:
        """Keep the rows at some positions, or in a mask. One taken twice is a copy."""
        return type(self)(
            _renumbered(self.ids[rows]),
            _renumbered(self.contents[rows]),
            self.repeats[rows],
            None if self.groups is None else self.groups[rows],
        )

    def unfold(self) -> tuple[Array, Self]:
        """List each row of a table of counts as often as it occurs, with its cases.

        Divide a row's weight by the number of times that it is listed.
        """
        scale = min(1.0, _UNFOLDED_ROWS / self.repeats.sum())
        counts = np.maximum(np.rint(scale * self.repeats), 1).astype(np.intp)
        rows = np.arange(len(counts)).repeat(counts)
        fresh = len(counts) + np.arange(len(rows))
        contents = _renumbered(np.where(counts[rows] > 1, fresh, self.contents[rows]))
        groups = None if self.groups is None else self.groups[rows]
        ids = self.ids[rows]
        if groups is None:
            ids = _renumbered(np.where(counts[rows] > 1, fresh, ids))
        return rows, type(self)(ids, contents, np.ones(len(rows)), groups)

    def class_counts(self, codes: Array, n_classes: int) -> Array:
        """Count the independent cases that hold rows of each class."""
        rows = np.flatnonzero(codes >= 0)
        rows = rows[_firsts(self.ids[rows] * n_classes + codes[rows])]
        counts = self.repeats[rows] if self.groups is None else None
        return np.bincount(codes[rows], counts, n_classes)

    def notes(self) -> list[str]:
        """Say, for a summary, which rows were kept together."""
        notes = []
        if self.n_copies:
            are = "is a copy" if self.n_copies == 1 else "are copies"
            notes.append(
                f"{self.n_copies:,} of the {len(self.ids):,} rows {are} of another. "
                "Copies are kept together, and count as one case."
            )
        if self.groups is not None:
            notes.append(
                f"Groups are kept together: the rows count as {self.n_cases:,} cases."
            )
        return notes


def find_cases(
    values: Matrix,
    codes: Array,
    groups: Matrix = None,
    weights: Array | None = None,
    *,
    known: Array | None = None,
) -> Cases:
    """Join the rows of each group, and the copies of each row.

    `values` are a table's, or None if rows cannot be compared. `codes` are the classes,
    with -1 for a row that takes no part, or all 0 if there are none. `weights` are as
    the user gave them. Copies whose labels differ are one case, but not one content.
    `known` gives the first row that each is known to copy, as by its free text.
    """
    named, numbers = check_groups(groups, len(codes))
    originals, repeats = np.arange(len(codes)), np.ones(len(codes))
    if values is not None:
        originals, repeats = find_copies(values, codes, weights)
    originals = originals if known is None else originals[known]
    contents = _renumbered(originals * (int(codes.max()) + 2) + codes)
    if numbers is None:
        return Cases(_renumbered(originals), contents, repeats)
    links = np.ones(len(codes)), (numbers, numbers[originals])
    graph = sparse.csr_matrix(links, shape=(numbers.max() + 1,) * 2)
    ids = connected_components(graph, directed=False)[1][numbers]
    pieces = max(int(np.bincount(x).max()) for x in (numbers, contents))
    if np.bincount(ids).max() > max(_LARGEST_CASE * len(ids), 2 * pieces):
        n_strays = np.count_nonzero(numbers != numbers[originals])
        warn(
            f"{n_strays} rows are copies of rows in other groups, which links too many "
            "groups to keep together. Such copies may pass for signal: drop them, or "
            "give them one group."
        )
        ids, contents = numbers, _renumbered(contents * len(codes) + numbers)
    return Cases(_renumbered(ids), contents, repeats, named)


def check_groups(groups: Matrix, n_rows: int) -> tuple[Array | None, Array | None]:
    """Return the groups as an array, and as numbers from 0."""
    if groups is None:
        return None, None
    named = as_array(groups)
    named = named[:, 0] if named.shape == (n_rows, 1) else named
    if named.shape != (n_rows,):
        raise ValueError(
            f"groups must name the group of each of the {n_rows} rows; got shape "
            f"{named.shape}. Pass the values of a column, such as X['patient']. To "
            "join columns, where that is possible, use feature_groups."
        )
    column = read_column(named[:, None], 0).coded()
    if column.kind == "V" or column.values.min() < 0:
        raise ValueError(
            "groups must name the group of each row, with no list or missing value, "
            f"but does not in row {listed(np.flatnonzero(column.values < 0))}. Give a "
            "row that belongs to no group a name of its own."
        )
    if named.dtype.kind in "OU":
        refuse_respelled(column.distinct or [], "groups")
    # A user's splitter sorts the names, which it cannot if they mix numbers and text.
    return named if len(column.types) == 1 else column.values, column.values


def one_row_each(cases: Cases, codes: Array, rng: np.random.RandomState) -> Array:
    """Draw one row of each case, among those that take part, and sort them."""
    rows = np.flatnonzero(codes >= 0)
    if cases.are_rows:
        return rows
    rows = rng.permutation(rows)
    return np.sort(rows[_firsts(cases.ids[rows])])


class Shuffles(NamedTuple):
    """The rows of a permutation test, and the ways in which their labels may move."""

    rows: Array  # sorted positions: test these rows, and no others
    blocks: list[Array]  # each a table of places in `rows`, with a line for a case
    is_rigid: list[
        bool
    ]  # whether swapping and reversing its lines leaves a label fixed

    def draw(self, rng: np.random.Generator) -> Array:
        """Return an order of `rows`: their shuffled labels are ``labels[order]``."""
        order = np.empty(len(self.rows), dtype=np.intp)
        for block, is_rigid in zip(self.blocks, self.is_rigid, strict=True):
            donors, (n_cases, size) = rng.permutation(block), block.shape
            if size > 1:
                donors = np.where(
                    rng.random((n_cases, 1)) < 0.5, donors, donors[:, ::-1]
                )
            if is_rigid:
                turns = (np.arange(size) + rng.integers(size, size=(n_cases, 1))) % size
                donors = np.take_along_axis(donors, turns, axis=1)
            order[block] = donors
        return order


def plan_shuffles(cases: Cases, codes: Array, rng: np.random.RandomState) -> Shuffles:
    """Plan label permutations under which noise, however it clusters, looks the same.

    If each case has one class, one random row of each is tested: whole cases cannot
    swap labels where their size goes with their class. Otherwise copies are dropped,
    groups of like size are trimmed to one size, and each takes another's labels,
    forwards or backwards. That keeps what is constant in a group, and what drifts in
    it. Where that cannot move every label, they are also rotated.
    """
    rows = np.flatnonzero(codes >= 0)
    rows = rows[_firsts(cases.contents[rows])]
    ids = _renumbered(cases.ids[rows])
    if np.array_equal(codes[rows], codes[rows[_firsts(ids)]][ids]):
        rows = one_row_each(cases, codes, rng)
        return Shuffles(rows, [np.arange(len(rows))[:, None]], [False])
    sizes, members = np.bincount(ids), rows[np.argsort(ids, kind="stable")]
    starts, by_size = np.cumsum(sizes) - sizes, np.argsort(sizes, kind="stable")
    blocks, first = [], 0
    while first < len(sizes):
        size = sizes[by_size[first]]
        last = max(first + _BLOCK_GROUPS, int(np.sum(sizes <= size)))
        last = len(sizes) if len(sizes) - last < _BLOCK_GROUPS else last
        chosen, first = by_size[first:last, None], last
        # Rows at even steps keep a group's classes, even if it is sorted by them.
        steps = (np.arange(size) + rng.random_sample(chosen.shape)) / size
        blocks.append(members[starts[chosen] + (steps * sizes[chosen]).astype(np.intp)])
    rows = np.sort(np.concatenate([block.ravel() for block in blocks]))
    lines = (codes[np.vstack([block, block[:, ::-1]])] for block in blocks)
    is_rigid = [not np.ptp(labels, axis=0).all() for labels in lines]
    return Shuffles(rows, [np.searchsorted(rows, x) for x in blocks], is_rigid)


def _firsts(keys: Array) -> Array:
    """Return the first position of each distinct key, in order of position."""
    return np.sort(np.unique(keys, return_index=True)[1])


def _renumbered(keys: Array) -> Array:
    """Number the distinct keys from 0, in the order in which they first occur."""
    if np.all(keys[1:] > keys[:-1]):
        return np.arange(len(keys))
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]
