"""The one way from a table to complete numbers, for every method that needs them.

All is learnt from training rows, and a row's own case never describes it.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._engine.arithmetic import adder, divide
from .._engine.blocks import Rows, dense, has_nan
from .._engine.moments import profile, standard_deviations
from .._typing import Array, Matrix
from .cases import Cases, find_cases
from .containers import input_names
from .copies import row_hashes
from .extremes import clip_columns, find_fences
from .features import compact_csr, match_columns
from .folds import deal
from .gaps import gap_markers
from .labels import check_labels, scale_weights
from .table import UNSEEN, Levels, Table, read_like, read_table

# A category gets indicators if it has this many cases for each level, within these
# bounds on the number of levels.
_CASES_PER_LEVEL, _INDICATOR_BOUNDS = 20, (8, 32)

_SHARE_FOLDS = 5
_PRIOR_CASES = 10  # of average class shares, which are added to every level
_PREDICTIVE = 2.0  # standard errors by which the shares must predict the class
_FALSE_PAIRS = 0.02  # the chance that noise seems to act together with another column

# No column spans more standard deviations than this, so that a rare flag stays small.
_WIDEST_SPAN = 10

# Sums of larger z-scores could overflow float32, in which trees work.
_LARGEST_Z = 1e30


def _has_many_levels(n_levels: int, n_classes: int, n_cases: float) -> bool:
    """Tell whether a model should see a column's class shares, and not indicators."""
    most = np.clip(n_cases / _CASES_PER_LEVEL, *_INDICATOR_BOUNDS)
    return bool(n_levels > max(most, n_classes))


def as_indicators(values: Array, levels: Levels) -> tuple[Matrix, Array]:
    """Give each level a 0/1 column, in the place of its column of a table's values.

    Return a CSR array, and the column of X behind each of its columns. A missing
    category is a level, an unseen one is all zeros, and a missing number stays NaN.
    """
    n_rows, width = values.shape
    widths = np.array([len(levels[j]) if j in levels else 1 for j in range(width)])
    cells = np.array(values, float, order="C")
    places = np.zeros(values.shape, dtype=np.int64)
    for j, known in levels.items():
        gap = len(known) - 1 if known[-1] is None else UNSEEN
        column = np.nan_to_num(values[:, j], nan=gap)
        cells[:, j], places[:, j] = column != UNSEEN, np.maximum(column, 0)
    places += np.cumsum(widths) - widths
    arrays = cells.ravel(), places.ravel(), np.arange(n_rows + 1) * width
    table = sparse.csr_array(arrays, shape=(n_rows, widths.sum()))
    table.eliminate_zeros()
    return table, np.repeat(np.arange(width), widths)


class ClassShares(NamedTuple):
    """Describes a level by how far its class shares are from the overall ones."""

    codes: Array  # the class of each training row, and -1 for the other rows
    n_classes: int
    weights: Array  # 0 for those others, and 1 for an average case
    cases: Cases
    folds: Array
    margin: float = _PREDICTIVE

    @classmethod
    def plan(
        cls,
        codes: Array,
        n_classes: int,
        cases: Cases,
        weights: Array | None = None,
        keys: Array | None = None,
    ) -> Self:
        """Deal the training rows into folds, once for all columns. See `deal`."""
        weights = (codes >= 0) * (1.0 if weights is None else weights / weights.max())
        weights *= cases.class_counts(codes, n_classes).sum() / weights.sum()
        folds = deal(codes, cases, _SHARE_FOLDS, np.random.RandomState(0), keys)
        return cls(codes, n_classes, weights, cases, folds)

    def learn(self, column: Array) -> tuple[Array, Array]:
        """Encode a column of a table's values. Also return the table for new rows.

        A training row is described by the other folds, and any other row by all. Two
        classes give one column. Shares that do not predict the class are left at 0.
        """
        level = np.nan_to_num(column, nan=-2).astype(np.intp) + 2  # gap, unseen, ...
        shape = _SHARE_FOLDS + 1, int(level.max()) + 1, self.n_classes
        places = self.folds + 1, level, np.maximum(self.codes, 0)
        cells = np.ravel_multi_index(places, shape)
        by_fold = np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)
        counts = np.maximum(by_fold.sum(axis=0) - by_fold, 0)
        sizes = counts.sum(axis=2, keepdims=True)
        totals = counts.sum(axis=1, keepdims=True)
        priors = divide(totals, totals.sum(axis=2, keepdims=True))
        excess = (counts - sizes * priors) / (sizes + _PRIOR_CASES)
        excess *= self._predicts(excess[self.folds + 1, level], priors[0, 0])
        excess = excess[..., 1:] if self.n_classes == 2 else excess
        return excess[self.folds + 1, level], excess[0]

    def paired(self, column: Array, halves: Array) -> Self:
        """Plan the shares of a column that may tell the class only with another one.

        `halves` (n_rows, n_columns) marks the upper half of each column. The rows in
        that of the best partner move on to the next class. If the classes weigh the
        same, a level predicts the result only if its classes differ between the halves.
        """
        level = np.nan_to_num(column + 1).astype(np.intp)
        moved = (self.codes[:, None] + halves) % self.n_classes
        sums = adder(level, self.weights) @ (moved == 0)
        sizes = np.bincount(level, self.weights)[:, None]
        best = np.argmax(divide((sums - sizes / self.n_classes) ** 2, sizes).sum(0))
        margin = -ndtri(_FALSE_PAIRS / halves.shape[1])
        return self._replace(codes=moved[:, best], margin=margin)

    @staticmethod
    def apply(column: Array, table: Array) -> Array:
        """Encode new rows by the table that `learn` gave."""
        level = np.nan_to_num(column, nan=-2).astype(np.intp) + 2
        return table[np.where(level < len(table), level, UNSEEN + 2)]

    def _predicts(self, excess: Array, priors: Array) -> bool:
        """Tell whether rows have clearly more than the average share of their class."""
        own = excess[np.arange(len(excess)), self.codes]
        leads = np.bincount(self.cases.ids, self.weights * (own - excess @ priors))
        # Two cases of a level describe each other, which doubles the sum's variance.
        return bool(leads.sum() > self.margin * np.sqrt(2 * leads @ leads))


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table into complete numbers, and know the source of each column made.

    A number stays one column. Its gaps get its mean, and a marker follows if it has
    at least `min_gaps` of them.
    A category gives an indicator of each level (one for two levels), or its
    `ClassShares` if it has many levels or few cases for each. Columns that are constant
    or set aside give nothing. The columns of one source stand side by side, in the
    order of X. Pickles name this class.

    `scaling` is "clipped" for z-scores of the values clipped by `find_fences`;
    "unclipped" for the same unit without clipping, which keeps every order for a tree;
    or None for the units of X. The columns of a category together have variance 1.
    A sparse table stays sparse, so its columns are not centred: they lack `shifts_`.

    Without `shares`, every category gives indicators, of its 32 commonest levels at
    most. No column then depends on the labels, as a classical test requires. With
    `pairs`, for trees on equally weighted classes, shares that would be blank are
    replaced by `ClassShares.paired`.

    After `learn`, these have one entry for each column made: `sources_` (its column of
    X), `kinds_` ("number", "gap", "level" or "share"), `codes_` (its level's or class's
    index, and -1 for a missing level), `centres_`, `scales_`, `low_` and `high_`.
    """

    def __init__(
        self,
        categorical_features: Any = "from_dtype",
        *,
        scaling: str | None = "clipped",
        min_gaps: int = 1,
        shares: bool = True,
        pairs: bool = False,
    ) -> None:
        self.categorical_features = categorical_features
        self.scaling = scaling
        self.min_gaps = min_gaps
        self.shares = shares
        self.pairs = pairs

    def learn(
        self,
        table: Table,
        codes: Array,
        cases: Cases | None = None,
        weights: Array | None = None,
    ) -> Matrix:
        """Fit to the rows whose class code is not -1, and encode all the rows.

        Their class shares are out of fold. `cases` are found if they are not given.
        """
        values, rows = table.values, np.flatnonzero(codes >= 0)
        self.levels_, self.aside_ = table.levels, table.aside
        self.n_features_in_, self.is_sparse_ = values.shape[1], sparse.issparse(values)
        if table.X is not None:
            match_columns(self, table.X, reset=True)
        if cases is None and table.levels:
            cases = find_cases(values, codes, None, weights)
        training = values if len(rows) == len(codes) else values[rows]
        own_shares = self._plan_columns(training, values, codes, cases, weights)
        raw = self._raw_columns(values, own_shares)
        weights = None if weights is None else scale_weights(weights[rows])[0]
        varying = self._learn_scales(raw if training is values else raw[rows], weights)
        return self._scaled(raw if len(varying) == raw.shape[1] else raw[:, varying])

    def encode(self, values: Matrix) -> Matrix:
        """Encode the values of further rows. The result is float64, dense or CSR."""
        shares = {
            j: ClassShares.apply(values[:, j], x) for j, x in self.shares_.items()
        }
        return self._scaled(self._raw_columns(values, shares))

    def fit(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Self:
        """Read a raw table, and learn to encode it."""
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(
        self, X: Matrix, y: Matrix, sample_weight: Matrix = None
    ) -> Matrix:
        """Read a raw table, and encode it as `learn` does."""
        table = read_table(X, self.categorical_features)
        labels = check_labels(y, table.values.shape[0], sample_weight, min_rows=1)
        return self.learn(table, labels.codes, None, labels.weights)

    def transform(self, X: Matrix) -> Matrix:
        """Read and encode further raw rows."""
        check_is_fitted(self)
        table = read_like(X, self.levels_, aside=self.aside_, estimator=self)
        # Only dense columns are centred, so later rows take the training rows' form.
        as_trained = sparse.csr_array if self.is_sparse_ else dense
        return self.encode(as_trained(table.values))

    def get_feature_names_out(self, input_features: Matrix = None) -> Array:
        """Name each column made, as in "age", "age (missing)" or "home = rent"."""
        sources = input_names(self) if input_features is None else input_features
        names = []
        for j, kind, code in zip(self.sources_, self.kinds_, self.codes_, strict=True):
            if kind == "number":
                suffix = ""
            elif kind == "share":
                suffix = f" (share of class {code + 1})"
            else:
                suffix = " (missing)" if code < 0 else f" = {self.levels_[j][code]}"
            names.append(f"{sources[j]}{suffix}")
        return np.array(names, dtype=object)

    @property
    def shifts_(self) -> Array:
        """What a sparse result lacks: the encoded value of a zero in each column."""
        return self._z_scores(np.zeros(len(self.sources_)), slice(None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _plan_columns(
        self,
        training: Matrix,
        values: Matrix,
        codes: Array,
        cases: Cases | None,
        weights: Array | None,
    ) -> dict[int, Array]:
        """Decide which columns to make. Return the class shares of the given rows."""
        numbers = np.delete(np.arange(values.shape[1]), list(self.levels_))
        parts: list[tuple[Array, str, Any]] = [(numbers, "number", -1)]
        if has_nan(training):
            gappy = np.flatnonzero((training != training).sum(axis=0) >= self.min_gaps)
            parts.append((np.intersect1d(gappy, numbers), "gap", -1))
        self.shares_, own_shares, plan = {}, {}, None
        if cases is not None and self.levels_:
            n_classes, is_training = int(codes.max()) + 1, codes >= 0
            n_cases = cases.class_counts(codes, n_classes).sum()
            owners = None if cases.groups is None else cases.ids[is_training]
            halves = _upper_halves(values) if self.pairs else None
            for j in self.levels_:
                column = np.fmax(training[:, j], -1).astype(np.intp)
                if not self.shares:
                    parts.append((np.array([j]), "level", _commonest(column)))
                elif _has_many_levels(len(np.unique(column)), n_classes, n_cases):
                    plan = plan or ClassShares.plan(
                        codes, n_classes, cases, weights, row_hashes(values)
                    )
                    own_shares[j], self.shares_[j] = plan.learn(values[:, j])
                    if halves is not None and not self.shares_[j].any():
                        paired = plan.paired(values[:, j], halves)
                        own_shares[j], self.shares_[j] = paired.learn(values[:, j])
                    classes = np.arange(n_classes)[-own_shares[j].shape[1] :]
                    parts.append((np.array([j]), "share", classes))
                else:
                    parts.append((np.array([j]), "level", _indicated(column, owners)))
        sources, kinds, indices = (
            np.concatenate(x)
            for x in zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
        )
        order = np.argsort(sources, kind="stable")
        self.sources_, self.kinds_, self.codes_ = (
            sources[order],
            kinds[order],
            indices[order],
        )
        if not len(order):  # each level belongs to one group
            self.sources_, self.kinds_, self.codes_ = map(
                np.array, ([0], ["level"], [-2])
            )
        return own_shares

    def _raw_columns(self, values: Matrix, shares: dict[int, Array]) -> Matrix:
        """Make the columns in a new array, unscaled and with the gaps of numbers."""
        is_gap = self.kinds_ == "gap"
        if sparse.issparse(values):
            values = sparse.csr_array(values, dtype=float)
            if not is_gap.any():
                return values[:, self.sources_]
            both = sparse.hstack([values, gap_markers(values)], format="csr")
            return sparse.csr_array(both)[:, self.sources_ + is_gap * values.shape[1]]
        raw = dense(values[:, self.sources_])
        raw[:, is_gap] = np.isnan(raw[:, is_gap])
        for i in np.flatnonzero(self.kinds_ == "level"):
            is_missing = self.codes_[i] == -1
            raw[:, i] = (
                np.isnan(raw[:, i]) if is_missing else raw[:, i] == self.codes_[i]
            )
        for j, table in shares.items():
            places = np.flatnonzero(self.sources_ == j)
            raw[:, places] = table[
                :, np.minimum(self.codes_[places], table.shape[1] - 1)
            ]
        return raw

    def _learn_scales(self, raw: Matrix, weights: Array | None) -> Array:
        """Describe the columns, and keep those that vary, or else the first one."""
        is_number = self.kinds_ == "number"
        low, high = np.full((2, raw.shape[1]), [[-np.inf], [np.inf]])
        if self.scaling is not None:
            low, high = np.where(is_number, find_fences(raw), [low, high])
        codes = np.zeros(raw.shape[0], dtype=np.int8)
        in_place = self.scaling != "unclipped"
        clipped, shifts = clip_columns(raw, low, high, in_place=in_place)
        rows = Rows(clipped, codes, 1, weights, has_nan=has_nan(raw))
        columns = profile(rows)
        variances = divide(standard_deviations(rows, columns), columns.spans) ** 2
        is_category = np.isin(self.sources_, list(self.levels_))
        units = np.where(is_category, columns.spans, 0)
        joint = np.sqrt(np.bincount(self.sources_, units**2 * variances))[self.sources_]
        deviations = np.where(is_category, joint, columns.spans * np.sqrt(variances))
        scales = np.maximum(deviations, columns.spans / _WIDEST_SPAN)
        kept = np.flatnonzero(columns.spans) if columns.spans.any() else np.array([0])
        self.centres_, self.scales_ = (columns.means[0] + shifts)[kept], scales[kept]
        if self.scaling != "clipped":
            low[:], high[:] = -np.inf, np.inf
        self.low_, self.high_ = low[kept], high[kept]
        self.sources_, self.kinds_ = self.sources_[kept], self.kinds_[kept]
        self.codes_ = self.codes_[kept]
        return kept

    def _scaled(self, raw: Matrix) -> Matrix:
        if not sparse.issparse(raw):
            return self._z_scores(raw, slice(None))
        raw.data = self._z_scores(raw.data, raw.indices) - self.shifts_[raw.indices]
        raw.sort_indices()
        return sparse.csr_array(compact_csr(raw))

    def _z_scores(self, cells: Array, columns: Array | slice) -> Array:
        """Fill, clip and scale cells in place. `columns` says where each belongs."""
        centres = self.centres_[columns]
        if has_nan(cells):
            np.copyto(cells, centres, where=np.isnan(cells))
        if self.scaling is None:
            return cells
        np.clip(cells, self.low_[columns], self.high_[columns], out=cells)
        cells -= centres
        with np.errstate(over="ignore"):
            cells *= divide(1.0, self.scales_)[columns]
        return np.clip(cells, -_LARGEST_Z, _LARGEST_Z, out=cells)


def _upper_halves(values: Array) -> Array:
    """Mark the values above each column's median, or at it if most are its largest."""
    filled = np.nan_to_num(values)
    medians = np.median(filled, axis=0)
    return np.where(medians < filled.max(axis=0), filled > medians, filled == medians)


def _commonest(column: Array) -> Array:
    """List the commonest levels of a column of codes. Of two, one is enough."""
    levels, counts = np.unique(column, return_counts=True)
    if len(levels) == 2:
        return levels[1:]
    return np.sort(levels[np.argsort(-counts, kind="stable")[: _INDICATOR_BOUNDS[1]]])


def _indicated(column: Array, groups: Array | None) -> Array:
    """List the levels that get an indicator, from each training row's, or -1.

    A level that only one group has, such as its name, will never be seen again.
    """
    levels, firsts, kinds = np.unique(column, return_index=True, return_inverse=True)
    is_kept = np.ones(len(levels), dtype=bool)
    if groups is not None:
        is_kept = np.bincount(kinds, groups != groups[firsts][kinds]) > 0
    if len(levels) == 2:
        is_kept[0] = False
    return levels[is_kept]
