"""How one column differs between two tables: by how much, in words and as a chart."""

from typing import Any

import numpy as np

from .._summary import Summary
from .._typing import Array
from ._cells import cross_table, level_cells, number_cells, spelled
from ._report import percent

_CELLS_SHOWN = 13


class ColumnChange:
    """A column of both tables, cut into cells.

    `values` are numbers, or indices into `levels`. `is_new` marks the rows of the new
    table, and `cases` numbers the rows that belong together. All have one entry a row.
    """

    def __init__(
        self, values: Array, levels: list[Any] | None, is_new: Array, cases: Array
    ) -> None:
        self.values, self.levels, self.is_new = values, levels, is_new
        self.unseen: list[Any] = []  # levels, if more rows have new ones than is usual
        self.unseen_share = 0.0
        if levels is None:
            self.cells = number_cells(values, 10)
            distinct = np.unique(values)
            codes = np.where(
                np.isnan(values), np.nan, np.searchsorted(distinct, values)
            )
            self.fine_cells = level_cells(codes, distinct, most=100)
        else:
            self.cells = level_cells(values, levels, most=20)
            self.fine_cells = level_cells(values, levels, most=1000, least_rows=2)
            self._find_unseen(levels, cases)
        counts = cross_table(is_new.astype(np.intp), self.cells)
        self.before, self.after = counts / counts.sum(axis=1, keepdims=True)

    @property
    def size(self) -> float:
        """The share of rows that must change cell to match, or hold a new level."""
        return max(np.abs(self.after - self.before).sum() / 2, self.unseen_share)

    @property
    def has_failed(self) -> bool:
        """Whether it has many new gaps, or sticks at one number, as a failed feed does.

        A slow column, such as the month, holds a number too, but not for five times as
        many rows as it ever did.
        """
        counts = cross_table(self.is_new.astype(np.intp), self.fine_cells)
        longest, held = counts[:, :-2].max(axis=1, initial=0)
        is_stuck = self.levels is None and held > max(5 * longest, counts[1].sum() / 2)
        gaps_before, gaps_after = self.before[-1], self.after[-1]
        return bool(is_stuck or gaps_before < 0.2 < gaps_after - gaps_before)

    @property
    def is_mostly_outside(self) -> bool:
        """Whether most new values lie beyond the range, or have new levels."""
        before, after = self.values[~self.is_new], self.values[self.is_new]
        low, high = np.fmin.reduce(before), np.fmax.reduce(before)
        is_inside = np.isnan(after) | ((after >= low) & (after <= high))
        return bool(is_inside.mean() < 0.5) or self.unseen_share > 0.5

    def in_words(self) -> str:
        """Say what has changed most."""
        gains = self.after - self.before
        k = int(np.argmax(np.abs(gains) + 1e-9 * gains))  # of a tie, the one that grew
        if max(self.before[-1], self.after[-1]) == 1:
            k = len(gains) - 1
        label = self.cells.labels[k]
        rates = f"from {percent(self.before[k])} to {percent(self.after[k])} of rows."
        if self.unseen_share > abs(gains[k]):
            return f"Levels never seen fill {percent(self.unseen_share)} of the rows."
        if k == len(gains) - 1:
            return f"Gaps went {rates}"
        if self.levels is not None:
            return f"'{label}' went {rates}"
        sides = self.values[~self.is_new], self.values[self.is_new]
        ends = np.array(
            [np.nanquantile(x, [0.25, 0.75], method="nearest") for x in sides]
        )
        if np.array_equal(*ends) or np.ptp(self.values[self.cells.of_row == k]) == 0:
            return f"Values of {label} went {rates}"
        sentence = "Its middle half was {} to {}, and is now {} to {}."
        return sentence.format(*spelled(ends.ravel()))

    def chart(self, name: Any) -> Summary:
        """Tabulate the cells whose shares have changed most, in their order."""
        used = np.flatnonzero(self.before + self.after)
        changes = np.abs(self.after - self.before)[used]
        shown = np.sort(used[np.argsort(-changes, kind="stable")[:_CELLS_SHOWN]])
        return Summary(
            f"{name}: {self.in_words()}",
            [self.cells.labels[k] for k in shown],
            {"reference": self.before[shown], "new": self.after[shown]},
            index_name="% of the rows",
        )

    def _find_unseen(self, levels: list[Any], cases: Array) -> None:
        """List the levels that only new rows hold, if they fill more rows than usual.

        Usual is the share of the reference's rows whose level no other case has (the
        Good-Turing estimate), and four standard errors.
        """
        is_new, codes = self.is_new, np.nan_to_num(self.values + 1).astype(np.intp)
        held = np.unique(codes[~is_new] * len(cases) + cases[~is_new]) // len(cases)
        n_holders = np.bincount(held, minlength=len(levels) + 1)[codes]
        is_unseen = (n_holders == 0) & (codes > 0)
        n_cases = min(len(np.unique(cases[side])) for side in (is_new, ~is_new))
        usual = np.mean(n_holders[~is_new] == 1) + 1 / n_cases
        limit = min(usual + 4 * np.sqrt(2 * usual / n_cases), (1 + usual) / 2)
        if (share := is_unseen[is_new].mean()) > limit:
            found, counts = np.unique(codes[is_unseen], return_counts=True)
            self.unseen = [
                levels[k - 1] for k in found[np.argsort(-counts, kind="stable")]
            ]
            self.unseen_share = share
