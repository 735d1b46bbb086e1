"""The input of a selector, and the matrix of z-scores on which one search works."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._engine.arithmetic import adder
from .._engine.blocks import Rows
from .._input.cases import Cases, find_cases
from .._input.encoding import TableEncoder
from .._input.feature_groups import resolve_columns, resolve_groups
from .._input.rows import check_rows
from .._input.sampling import capped_quotas, stratified_sample
from .._input.table import Table, read_table
from .._typing import Array, Matrix

# The rows of a subsample: for costly work, and for cheap work that is often repeated.
SAMPLE_SIZE, LARGE_SAMPLE_SIZE = 4000, 40_000


@dataclass(frozen=True)
class SelectionData:
    """The checked rows of a fit, and the features that their columns form.

    A row whose class code is -1 takes no part, which is how a fold leaves rows out.
    """

    table: Table  # for the levels, the names and the columns that are set aside
    rows: Rows  # the table's values, with class codes and weights
    classes: Array
    cases: Cases
    feature_of: Array  # (columns of X,): the feature to which each belongs
    kept: list[int]  # the features that the user forces in

    @classmethod
    def read(
        cls, selector: Any, X: Matrix, y: Matrix, weights: Matrix, groups: Matrix
    ) -> Self:
        """Check the input of a selector's `fit`, and store its width and names."""
        table = read_table(
            X, selector.categorical_features, estimator=selector, scan=False
        )
        rows, classes = check_rows(
            table.values,
            y,
            weights,
            allow_nan=True,
            n_jobs=selector.n_jobs,
            names=table.names,
        )
        width = rows.X.shape[1]
        feature_of = resolve_groups(selector.feature_groups, width, table.names)
        forced = feature_of[resolve_columns(selector.keep, "keep", width, table.names)]
        cases = find_cases(rows.X, rows.codes, groups, rows.given_weights)
        kept = list(dict.fromkeys(forced.tolist()))
        return cls(table, rows, classes, cases, feature_of, kept)

    @property
    def n_features(self) -> int:
        """The number of features."""
        return int(self.feature_of.max()) + 1

    @property
    def is_aside(self) -> Array:
        """Mark the features that have only identifiers, dates or free text."""
        others = np.delete(self.feature_of, list(self.table.aside))
        return np.bincount(others, minlength=self.n_features) == 0

    @property
    def has_groups(self) -> bool:
        """Whether some case holds rows that are not copies of each other."""
        return self.cases.n_cases < len(self.cases.ids) - self.cases.n_copies

    def columns(self, features: list[int]) -> Array:
        """Return the columns of X that some features have, in their order."""
        members = [np.flatnonzero(self.feature_of == i) for i in features]
        return np.concatenate([np.empty(0, dtype=np.intp), *members])

    def check_count(self, count: int, option: str) -> None:
        """Refuse a count that is too small for the kept features."""
        if count < len(self.kept):
            raise ValueError(
                f"keep forces {len(self.kept)} features in, but {option} allows "
                f"only {count}. It counts the kept features too: raise it."
            )

    def only(self, positions: Array) -> Self:
        """Let only some rows take part, on one thread."""
        mask = np.bincount(positions, minlength=len(self.rows.codes)) > 0
        return replace(self, rows=replace(self.rows.only(mask), n_jobs=1))

    def merge_copies(self) -> Rows:
        """Give the weight of a row's copies to the first, and let only that take part.

        A row's own copy would be its nearest neighbour in any column, noise included.
        """
        rows = self.rows
        if not self.cases.n_copies:
            return rows
        taking = np.flatnonzero(rows.codes >= 0)
        _, firsts, kinds = np.unique(
            self.cases.contents[taking], return_index=True, return_inverse=True
        )
        weights = np.zeros(len(rows.codes))
        weights[taking[firsts]] = np.bincount(kinds, rows.row_weights[taking])
        return replace(rows, weights=weights / weights.max()).only(weights > 0)

    def unfold_counts(self) -> tuple[Array, Self]:
        """Repeat each row of a table of counts. Also return each new row's origin."""
        origins, cases = self.cases.unfold()
        rows = replace(
            self.rows,
            X=self.rows.X[origins],
            codes=self.rows.codes[origins],
            weights=(self.rows.row_weights / np.bincount(origins))[origins],
        )
        return origins, replace(self, rows=rows, cases=cases)


def subsample(rows: Rows, size: int, rng: np.random.RandomState) -> tuple[Array, Array]:
    """Draw about `size` rows, thinning the largest classes first.

    Return their positions, and weights that keep the total weight of each class.
    """
    sample = np.flatnonzero(rows.codes >= 0)
    if len(sample) > size:
        quotas = capped_quotas(rows.codes, size, at_least=5)
        sample = np.flatnonzero(stratified_sample(rows.codes, quotas, rng))
    codes, weights = rows.codes[sample], np.maximum(rows.row_weights, 1e-100)
    totals = np.bincount(rows.codes + 1, weights)[codes + 1]
    return sample, weights[sample] * totals / np.bincount(codes, weights[sample])[codes]


@dataclass(frozen=True)
class ZScores:
    """The encoded columns that vary, with those of a feature side by side.

    Here, in `ColumnStatistics` and in the criteria, a *column* is one of `values`, and
    a *feature* is a position in `feature_ids`.
    """

    values: Matrix  # (rows, columns), with no gaps: dense, or CSC and not centred
    encoder: TableEncoder
    outputs: Array  # (columns,): the position of each in the encoder's output
    owners: Array  # (columns,), ascending: its feature, as `SelectionData` numbers them
    codes: Array  # (rows,), as are the rest
    weights: Array
    repeats: Array  # how many independent rows each stands for, in a table of counts
    cases: Array | None  # each row's case, if some rows share one

    @classmethod
    def learn(cls, data: SelectionData, size: int, rng: np.random.RandomState) -> Self:
        """Encode a subsample of about `size` of the rows that take part."""
        rows = data.merge_copies()
        sample = subsample(rows, size, rng)[0]
        # The class shares of a category with many levels need all the rows there are.
        learnt = np.flatnonzero(rows.codes >= 0) if data.table.levels else sample
        X = rows.X if len(learnt) == len(rows.codes) else rows.X[learnt]
        encoder = TableEncoder()
        values = encoder.learn(
            replace(data.table, values=X, X=None),
            rows.codes[learnt],
            data.cases.take(learnt),
            None if rows.weights is None else rows.weights[learnt],
        )
        if len(sample) < len(learnt):
            values = values[np.searchsorted(learnt, sample)]
        z_scores = cls(
            values=values.tocsc() if sparse.issparse(values) else values,
            encoder=encoder,
            outputs=np.arange(values.shape[1]),
            owners=data.feature_of[encoder.sources_],
            codes=np.unique(rows.codes[sample], return_inverse=True)[1],
            weights=np.maximum(rows.row_weights[sample], 1e-100),
            repeats=data.cases.repeats[sample],
            cases=data.cases.ids[sample] if data.has_groups else None,
        )
        order = np.argsort(z_scores.owners, kind="stable")
        return z_scores.take(order[encoder.scales_[order] > 0])

    def take(self, columns: Array) -> Self:
        """Keep some columns. The values are copied only if that changes them."""
        if np.array_equal(columns, np.arange(len(self.outputs))):
            return self
        return replace(
            self,
            values=self.values[:, columns],
            outputs=self.outputs[columns],
            owners=self.owners[columns],
        )

    def encode(self, X: Matrix) -> Matrix:
        """Return the same columns for other rows of the table's values."""
        return self.encoder.encode(X)[:, self.outputs]

    @cached_property
    def bounds(self) -> Array:
        """Feature i has the columns ``bounds[i]:bounds[i + 1]``."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1, append=-1))

    @cached_property
    def feature_ids(self) -> Array:
        """The number that each feature has in `SelectionData`."""
        return np.unique(self.owners)

    @cached_property
    def widths(self) -> Array:
        """The number of columns of each feature."""
        return np.diff(self.bounds)

    @cached_property
    def shares(self) -> Array:
        """Each row's share of the weight of its class."""
        return self.weights / np.bincount(self.codes, self.weights)[self.codes]

    @cached_property
    def class_averager(self) -> Matrix:
        """The sparse (classes, rows) matrix whose product gives the class means."""
        return adder(self.codes, self.shares)

    @cached_property
    def class_sizes(self) -> Array:
        """Kish's effective number of rows in each class."""
        return 1 / np.bincount(self.codes, self.shares**2 / self.repeats)

    @cached_property
    def balanced_size(self) -> float:
        """The same for a mean over all rows that weighs the classes equally."""
        return float(self.n_classes**2 / np.sum(1 / self.class_sizes))

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.class_sizes)

    def columns(self, features: Array | list[int]) -> Array:
        """Return the columns of some features."""
        widths = self.widths[features]
        firsts = self.bounds[features] - np.cumsum(widths) + widths
        return np.repeat(firsts, widths) + np.arange(widths.sum())

    def by_feature(self, ufunc: np.ufunc, by_column: Array) -> Array:
        """Reduce an array of shape (columns,) to one of shape (features,)."""
        if len(self.widths) == len(by_column):
            return by_column
        return ufunc.reduceat(by_column, self.bounds[:-1])
