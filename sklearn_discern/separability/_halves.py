"""The discriminant metric: each half of a sample, in the space that the other gives.

The sample has a bounded number of rows, and a space is learnt from a bounded number of
columns, so the cost does not grow with X.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from .._engine.arithmetic import divide
from .._engine.blocks import BLOCK_CELLS, Block, Rows, batches, dense
from .._engine.moments import profile, relative_variances
from .._input.cases import Cases, find_cases
from .._input.encoding import TableEncoder
from .._input.folds import deal
from .._input.labels import Labels, keep_classes
from .._input.sampling import capped_quotas, stratified_sample
from .._input.table import Levels, Table
from .._typing import Array
from ..discriminant import _canonical as canonical

# The sample's usual number of rows, and the least for each class that has them.
_SAMPLE_ROWS, _CLASS_ROWS = 4000, 40

_SPACE_COLUMNS = 500


class Halves(NamedTuple):
    """A sample of the rows, split into two halves of whole cases."""

    sample: Rows  # in memory
    cases: Cases  # of the sample
    is_drawn: Array  # (n_rows,): which of all the rows are in the sample
    # (2, n_rows): the part of each row in each half. A row of a table of counts is
    # divided, and so is a row of which no relative was drawn.
    parts: Array
    sizes: Array  # (2, n_classes): the independent cases in each half

    def only(self, kept: Array) -> Self:
        """Let only the classes in the mask `kept` take part."""
        sample = only_classes(self.sample, kept)
        return self._replace(sample=sample, sizes=self.sizes[:, kept])

    def notes(self) -> list[str]:
        """Say, for a summary, which rows were used and which were kept together."""
        notes = self.cases.notes()
        if self.is_drawn.mean() < 1:
            notes.append(
                f"The discriminant metric used {self.is_drawn.sum():,} of the "
                f"{len(self.is_drawn):,} rows."
            )
        return notes


def split_halves(
    rows: Rows, groups: Array | None, asked: int, rng: np.random.RandomState
) -> Halves:
    """Draw the usual number of rows, or as many as are `asked` for, and halve them.

    `groups` are numbers from 0. Only the largest classes are thinned, since the index
    weighs all classes alike.
    """
    n_rows = len(rows.codes)
    affordable = 32 * BLOCK_CELLS * n_rows // max(rows.X.size, 1)  # of very long rows
    size = max(asked, min(_SAMPLE_ROWS, affordable))
    quotas = capped_quotas(rows.codes, size, _CLASS_ROWS)
    is_drawn = stratified_sample(rows.codes, quotas, rng)
    sample = rows.take(is_drawn)
    drawn_groups = None if groups is None else groups[is_drawn]
    cases = find_cases(sample.X, sample.codes, drawn_groups, sample.given_weights)
    first = _first_parts(sample.codes, cases, rng)
    sizes = np.array([_count_cases(sample, cases, x) for x in (first, 1 - first)])
    owners = np.arange(n_rows) if groups is None else groups
    of_owner = np.full(n_rows, 0.5)
    of_owner[owners[is_drawn]] = first
    parts = np.array([of_owner[owners], 1 - of_owner[owners]])
    return Halves(sample, cases, is_drawn, parts, sizes)


def _first_parts(codes: Array, cases: Cases, rng: np.random.RandomState) -> Array:
    """Return the part of each row in the first half: 0, 1 or a share of its count."""
    first = 1.0 * (deal(codes, cases, 2, rng) == 1)
    if cases.groups is not None or cases.repeats.max() == 1:
        return first
    counts = cases.repeats.astype(np.int64)
    drawn = np.random.default_rng(rng.randint(2**31 - 1)).binomial(counts, 0.5)
    return np.where((counts > 1) & (cases.sizes == 1), drawn / counts, first)


def _count_cases(rows: Rows, cases: Cases, parts: Array) -> Array:
    """Count the independent draws behind each class's centre in one half.

    Groups that hold several classes move those centres alike, so then rows count.
    """
    ids = cases.ids
    if cases.groups is not None:
        memberships = cases.class_counts(rows.codes, rows.n_classes).sum()
        if memberships > cases.n_cases:
            cases, ids = replace(cases, groups=None), cases.contents
    half = replace(cases, ids=ids, repeats=cases.repeats * parts)
    return half.class_counts(np.where(parts > 0, rows.codes, -1), rows.n_classes)


def held_out_halves(
    halves: Halves, levels: Levels, rows: Rows | None = None
) -> Iterator[Rows]:
    """Yield each half, in the discriminant space that is learnt from the other.

    Those are halves of the sample. If all the `rows` are given, all are projected, and
    those of the other half take no part.
    """
    in_sample = halves.parts[:, halves.is_drawn]
    samples = [_weighted(halves.sample, x).take(x > 0) for x in in_sample]
    for scored, other in (0, 1), (1, 0):
        learning = samples[other].take(samples[other].codes >= 0)
        cases = halves.cases.take((in_sample[other] > 0) & (halves.sample.codes >= 0))
        half = (
            samples[scored] if rows is None else _weighted(rows, halves.parts[scored])
        )
        yield replace(
            half.project(*_learn_space(learning, levels, cases)), has_nan=False
        )


def _weighted(rows: Rows, parts: Array) -> Rows:
    """Let each row take part with that share of its weight."""
    rows = rows.only(parts > 0)
    return (
        replace(rows, weights=rows.row_weights * parts) if np.any(parts % 1) else rows
    )


def _learn_space(
    rows: Rows, levels: Levels, cases: Cases
) -> tuple[Callable[[Block], Array], int]:
    """Return the map from a block to its shrunk canonical scores, and their number."""
    columns = np.union1d(best_columns(rows, _SPACE_COLUMNS), list(levels)).astype(int)
    places = {k: levels[j] for k, j in enumerate(columns.tolist()) if j in levels}
    table = Table(dense(rows.X[:, columns]), places, ~np.isin(columns, list(levels)))
    encoder = TableEncoder()
    z_scores = encoder.learn(table, rows.codes, cases, rows.weights)
    encoded = replace(rows, X=z_scores, has_nan=False)
    best = best_columns(encoded, _SPACE_COLUMNS)
    encoded = encoded.columns(best)
    moments = canonical.class_moments(encoded)
    axes = canonical.solve(moments, canonical.best_shrinkage(encoded, moments)).raw
    # Where the means coincide there is no function, and every row scores 0.
    coefficients = np.zeros((z_scores.shape[1], max(axes.shape[1], 1)))
    coefficients[best, : axes.shape[1]] = axes

    def project(block: Block) -> Array:
        values = block.values[:, columns]
        pieces = batches(values.shape[0], len(coefficients))
        return np.vstack(
            [encoder.encode(dense(values[x])) @ coefficients for x in pieces]
        )

    return project, coefficients.shape[1]


def best_columns(rows: Rows, count: int) -> Array:
    """Return, in order, the `count` columns with the largest F statistics."""
    if count >= rows.X.shape[1]:
        return np.arange(rows.X.shape[1])
    classes = profile(rows)
    shares = divide(classes.weights, classes.weights.sum(axis=0))
    offsets = classes.means - np.sum(shares * classes.means, axis=0)
    between = np.sum(
        shares * divide(offsets * (shares > 0), classes.spans) ** 2, axis=0
    )
    within = np.sum(shares * relative_variances(rows, classes), axis=0)
    explained = divide(between, between + within)
    return np.sort(np.argsort(-explained, kind="stable")[:count])


def only_classes(rows: Rows, kept: Array) -> Rows:
    """Let only the classes in the mask `kept` take part, and renumber them."""
    codes = Labels(np.arange(len(kept)), rows.codes, None).only(kept).codes
    return replace(rows, codes=codes, n_classes=int(kept.sum()))


def check_class_cases(classes: Array, kept: Array, needed: str) -> None:
    """Warn of the classes that are not `kept`, and refuse if under two remain."""
    keep_classes(
        classes,
        kept,
        f"has too few independent cases (it needs {needed})",
        "A group, or a row with its copies, is one case: add rows, use finer groups, "
        "or merge classes.",
    )
