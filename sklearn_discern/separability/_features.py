"""The adjusted index of each feature: a number, its ranks, or a category."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import gen_batches

from .._engine.blocks import BLOCK_CELLS, Chunk, Rows
from .._engine.moments import class_sizes, profile, with_profile
from .._input.containers import is_dask
from .._input.extremes import find_dominated
from .._input.gaps import are_deciding
from .._input.rows import check_pair_work
from .._input.sampling import SAMPLE_ROWS, capped_quotas, stratified_sample
from .._input.table import UNSEEN, Levels
from .._typing import Array
from ._column_scores import column_did, map_adjusted_pairs
from ._formulas import TIE, mean_over_pairs
from ._ranks import as_ranks, check_ranks
from ._set_scores import PairScores, level_scores

N_BEST = 3


class Strip(NamedTuple):
    """Columns that are scored in one way: numbers, or a single category."""

    columns: Array  # their positions in X
    rows: Rows  # their values, which for a category are the indices of its levels
    sample: Array | None  # a mask of the rows that the index sums over
    levels: list[Any] | None = None  # of a category

    def cut(self, width: int) -> Iterator[Self]:
        """Yield at most `width` columns at a time."""
        for cut in gen_batches(len(self.columns), max(width, 1)):
            yield self._replace(columns=self.columns[cut], rows=self.rows.columns(cut))

    def adjusted(self, condense: Callable[[Array], Array] = mean_over_pairs) -> Array:
        """Condense the adjusted index, of shape (n_classes, n_classes, n_columns)."""
        if self.levels is not None:
            return condense(self._level_scores().adjusted[..., None])
        pieces = map_adjusted_pairs(self.rows, self.sample, condense)
        return np.concatenate(pieces, axis=-1)

    def paper(self) -> Array:
        """Return the paper's index of each column."""
        if self.levels is not None:
            return mean_over_pairs(self._level_scores().paper[..., None])
        return column_did(self.rows, self.sample)

    def gap_shares(self) -> Array:
        """Return each class's share of gaps, of shape (n_classes, n_columns)."""
        rows, totals = self.rows, self.rows.class_totals[:, None]
        if self.levels is not None and self.levels[-1] is None:
            return self._level_counts(rows)[:, -2:-1] / totals
        if not rows.has_nan:
            return np.zeros((rows.n_classes, len(self.columns)))
        return np.round(1 - profile(rows).weights / totals, 12)

    def _level_scores(self) -> PairScores:
        rows = self.rows
        counts = summed = self._level_counts(rows)
        if self.sample is not None:
            summed = self._level_counts(rows.only(self.sample))
        sizes = class_sizes(rows.codes, rows.given_weights, rows.n_classes)
        return level_scores(counts, summed, sizes)

    def _level_counts(self, rows: Rows) -> Array:
        """Return weights of shape (n_classes, n_levels + 1), with UNSEEN last."""
        shape = rows.n_classes + 1, len(self.levels or []) + 1
        cells = np.ravel_multi_index((rows.codes, rows.X[:, 0]), shape, mode="wrap")
        return np.bincount(cells, rows.weights, np.prod(shape)).reshape(shape)[:-1]


class Features(NamedTuple):
    """The columns of a table, ready to be scored one at a time."""

    given: list[Strip]  # every column once, with the numbers first
    ranked: list[Strip]  # the ranks of those that extreme values dominate, if any

    @classmethod
    def split(
        cls, rows: Rows, levels: Levels, ranks: bool | str, sample: Array | None
    ) -> Self:
        """Take apart the values of a table. With ``ranks=True``, all are ranked."""
        check_ranks(ranks)
        check_pair_work(rows)
        if ranks and ranks != "auto":
            rows = as_ranks(rows, levels)
        numeric = np.delete(np.arange(rows.X.shape[1]), list(levels))
        numbers, given = _split_categories(rows, levels, numeric, sample)
        if not len(numeric):
            return cls(given, [])
        given.insert(0, Strip(numeric, with_profile(numbers), sample))
        return cls(given, _ranks_of_dominated(given[0]) if ranks == "auto" else [])

    @property
    def ranked_columns(self) -> Array:
        """The positions of the columns that are scored by their ranks."""
        return self.ranked[0].columns if self.ranked else np.arange(0)

    def adjusted(self) -> Array:
        """Return the adjusted index of each column."""
        return gather_columns(self.given + self.ranked, Strip.adjusted)

    def gaps(self) -> tuple[Array, Array]:
        """Return each column's share of gaps, and whether they all but tell a class."""
        rows, shares = self.given[0].rows, gather_columns(self.given, Strip.gap_shares)
        totals, sizes = rows.class_totals, np.bincount(rows.codes + 1)[1:]
        overall = np.average(shares, axis=0, weights=totals)
        return overall, are_deciding(shares * sizes[:, None], sizes)

    def best_by_pair(self) -> tuple[Array, Array, Array]:
        """Return each column's adjusted index, and each pair's best columns and scores.

        The last two have the shape (n_classes, n_classes, N_BEST), with -1 and NaN on
        the diagonal and where too few columns can be scored.
        """
        n_classes = self.given[0].rows.n_classes
        a, b = np.triu_indices(n_classes, k=1)
        adjusted = np.empty(sum(len(strip.columns) for strip in self.given))
        best, scores = np.full((len(a), N_BEST), -1), np.full((len(a), N_BEST), -np.inf)
        for position, whole in enumerate(self.given + self.ranked):
            for strip in whole.cut(16 * BLOCK_CELLS // n_classes**2):
                pairs = strip.adjusted(np.asarray)
                adjusted[strip.columns] = mean_over_pairs(pairs)
                by_pair = np.where(np.isnan(pairs[a, b]), -np.inf, pairs[a, b])
                if position == 0:  # the ranks stand in for these numbers
                    by_pair[:, np.isin(strip.columns, self.ranked_columns)] = -np.inf
                columns = np.broadcast_to(strip.columns, by_pair.shape)
                best, scores = _top_columns(
                    np.hstack([best, columns]), np.hstack([scores, by_pair])
                )
        pair_columns = np.full((n_classes, n_classes, N_BEST), -1)
        pair_scores = np.full(pair_columns.shape, np.nan)
        pair_columns[a, b] = pair_columns[b, a] = best
        pair_scores[a, b] = pair_scores[b, a] = np.where(best < 0, np.nan, scores)
        return adjusted, pair_columns, pair_scores


def gather_columns(strips: list[Strip], compute: Callable[[Strip], Array]) -> Array:
    """Join the strips' results along the last axis, in the order of the columns of X.

    Where a column is in two strips, the later one counts.
    """
    columns = np.concatenate([strip.columns for strip in strips])
    results = np.concatenate([compute(strip) for strip in strips], axis=-1)
    from_the_end = np.unique(columns[::-1], return_index=True)[1]
    return results[..., len(columns) - 1 - from_the_end]


def _split_categories(
    rows: Rows, levels: Levels, numeric: Array, sample: Array | None
) -> tuple[Rows, list[Strip]]:
    """Return the `numeric` columns, and a strip for each category.

    Like the labels, a category's small integers are in memory even if X is not.
    """
    if not levels:
        return rows, []
    chosen = list(levels)
    gaps = [len(x) - 1 if x[-1] is None else UNSEEN for x in levels.values()]
    kind = np.min_scalar_type(-max(map(len, levels.values())))

    def read(chunk: Chunk) -> tuple[Array, bool]:
        codes = np.where(np.isnan(chunk.X[:, chosen]), gaps, chunk.X[:, chosen])
        return codes.astype(kind), np.isnan(chunk.X.max(axis=0)[numeric]).any()

    pieces, has_nan = zip(*rows.per_chunk(read), strict=True)
    coded = Rows(np.vstack(pieces), rows.codes, rows.n_classes, rows.weights, rows.unit)
    categories = [
        Strip(np.array([j]), coded.columns(np.array([k])), sample, levels[j])
        for k, j in enumerate(chosen)
    ]
    numbers = rows.recoded(lambda X: np.ascontiguousarray(X[:, numeric]))
    return replace(numbers, has_nan=any(has_nan)), categories


def _ranks_of_dominated(numbers: Strip) -> list[Strip]:
    """Rank the columns that extreme values dominate: on a sample, if X is on Dask."""
    dominated = find_dominated(numbers.rows)[0]
    if not len(dominated):
        return []
    rows, sample = numbers.rows.columns(dominated), numbers.sample
    if is_dask(rows.X):
        quotas = capped_quotas(rows.codes, SAMPLE_ROWS, at_least=2)
        is_drawn = stratified_sample(rows.codes, quotas, np.random.RandomState(0))
        rows, sample = rows.take(is_drawn), None
    return [Strip(numbers.columns[dominated], as_ranks(rows, {}), sample)]


def _top_columns(columns: Array, scores: Array) -> tuple[Array, Array]:
    """Keep the N_BEST `columns` of each pair, and the lower one of a tie.

    Both have the shape (n_pairs, n_candidates), and `scores` are overwritten.
    """
    pairs, kept, kept_scores = np.arange(len(scores)), [], []
    for _ in range(N_BEST):
        top = scores.max(axis=1)
        is_tied = scores >= top[:, None] - TIE
        place = np.where(is_tied, columns, np.iinfo(columns.dtype).max).argmin(axis=1)
        kept.append(np.where(top > -np.inf, columns[pairs, place], -1))
        kept_scores.append(top)
        scores[pairs, place] = -np.inf
    return np.column_stack(kept), np.column_stack(kept_scores)
