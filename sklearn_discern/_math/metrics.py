"""DID under each metric: the space to measure in, and the rows to score there."""

from collections.abc import Iterator

import numpy as np

from .._typing import Array
from . import canonical
from .blocks import Rows
from .sampling import shuffled_ranks
from .set_scores import PairScores, pair_scores, row_scores
from .space import fit_space

METRICS = ("euclidean", "standardized", "discriminant")


def score_pairs(
    rows: Rows, metric: str, sample: Array | None, rng: np.random.RandomState
) -> tuple[PairScores, Array]:
    """Return the scores of each pair of classes, and the centres in X."""
    space = fit_space(rows, standardize=metric == "standardized")
    if metric != "discriminant":
        return pair_scores(rows, space, sample), space.centres
    halves = [
        pair_scores(half, fit_space(half, standardize=False), _covering(half, sample))
        for half, _ in _held_out_halves(rows, rng)
    ]
    means = (np.mean(tables, axis=0) for tables in zip(*halves, strict=True))
    return PairScores(*means), space.centres


def score_rows(
    rows: Rows, metric: str, labels: Array, rng: np.random.RandomState
) -> Array:
    """Return each row's mean ratio to the classes other than its own, in `labels`."""
    if metric != "discriminant":
        space = fit_space(rows, standardize=metric == "standardized")
        return row_scores(rows, space, labels)
    scores = np.empty(len(labels))
    for half, mask in _held_out_halves(rows, rng):
        scores[mask] = row_scores(half, fit_space(half, standardize=False), labels)[
            mask
        ]
    return scores


def _held_out_halves(
    rows: Rows, rng: np.random.RandomState
) -> Iterator[tuple[Rows, Array]]:
    """Yield each stratified half, in the discriminant space of the other."""
    odd = shuffled_ranks(rows.codes, rng) % 2 == 1
    for held_out in odd, ~odd:
        training = rows.only(~held_out)
        groups = canonical.describe_groups(training)
        functions = canonical.solve(groups, canonical.best_shrinkage(training, groups))
        # Where the means coincide there is no function, and every row scores 0.
        axes = functions.raw if functions.raw.size else np.zeros((rows.X.shape[1], 1))
        yield canonical.project(rows.only(held_out), functions.centre, axes), held_out


def _covering(half: Rows, sample: Array | None) -> Array | None:
    """Add to a sample the classes that it misses in this half."""
    if sample is None:
        return None
    return sample | ~np.isin(half.codes, half.codes[sample])
