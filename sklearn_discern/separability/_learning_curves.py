"""An estimate, at bounded cost, of the accuracy of 5-NN, LDA and an entropy tree.

Each model is scored on a bounded number of rows that it has not seen, and learns
from a bounded number. Where that is far fewer than a 10-fold cross-validation would
give it, its learning curve is measured and extended.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from .._engine.blocks import Rows, dense
from .._engine.moments import profile, standard_deviations
from .._engine.sampling import proportional_quotas, shuffled_ranks, stratified_sample
from .._typing import Array
from ..discriminant import _canonical as canonical

_POOL_ROWS, _POOL_CELLS, _LEAST_ROWS = 30_000, 5_000_000, 300
_TREE_CELLS = 250_000
_LDA_PRODUCTS = 2_000_000_000
_SCORED_ROWS = 3000
_FOLDS = 3

# A learning curve flattens, so only this much of its last slope is carried on.
_DAMPING = 0.5
# The interval's allowance, as a standard deviation, for what no row count explains.
_MODEL_ERROR = 0.003

# From the pool, and the positions to learn from and to score, to class votes.
Model: TypeAlias = Callable[[Rows, Array, Array, np.random.RandomState], Array]


class _Measured(NamedTuple):
    credits: Array  # for each scored row, from 0 (wrong) to 1 (right)
    gain: float  # what more training rows would add, at the last slope


def estimate(rows: Rows, rng: np.random.RandomState) -> tuple[float, float]:
    """Return the mean accuracy of the three models, and the half-width at 95%."""
    sizes = np.bincount(rows.codes + 1)[1:]
    n_rows = int(sizes.sum())
    pool = _standardized_pool(rows, n_rows, rng)
    size, width = pool.X.shape
    if not width:
        return float(sizes.max() / n_rows), 0.0
    quotas = proportional_quotas(pool.codes, _SCORED_ROWS / size)
    scored = stratified_sample(pool.codes, quotas, rng)
    # Every class is scored, however rare, so the rows are weighted back.
    shares = (sizes / n_rows / np.bincount(pool.codes[scored]))[pool.codes[scored]]
    held_out = list(_held_out(pool.codes, scored, rng))
    lda_rows = max(_LDA_PRODUCTS / width**2, np.sqrt(_LDA_PRODUCTS / width))
    plans = [
        (_neighbours, [(np.ones(size, dtype=bool), scored)], size),
        (_discriminant, held_out, lda_rows),
        (_tree, held_out, _TREE_CELLS / width),
    ]
    measured = [
        _measure(pool, model, splits, shares, most, 0.9 * n_rows, rng)
        for model, splits, most in plans
    ]
    credits = np.mean([m.credits for m in measured], axis=0)
    gain = np.mean([m.gain for m in measured])
    # One more dissenting row keeps the interval open when every row agrees.
    accuracy, count = shares @ credits, len(credits)
    noise = shares**2 @ (credits - accuracy) ** 2 + 1 / count**2
    half_width = 1.96 * np.sqrt(noise + _MODEL_ERROR**2) + (1 - _DAMPING) * gain
    return float(np.minimum(accuracy, 1) + _DAMPING * gain), float(half_width)


def _standardized_pool(rows: Rows, n_rows: int, rng: np.random.RandomState) -> Rows:
    size = np.clip(_POOL_CELLS / rows.X.shape[1], _LEAST_ROWS, _POOL_ROWS)
    quotas = proportional_quotas(rows.codes, size / n_rows, at_least=2)
    pool = rows.take(stratified_sample(rows.codes, quotas, rng))
    if sparse.issparse(pool.X):
        pool = pool.columns(np.union1d(pool.X.indices, [0]))
    classes = profile(pool.pooled())
    deviations = standard_deviations(pool.pooled(), classes)
    varying = deviations > 0
    z = (dense(pool.X[:, varying]) - classes.means[0, varying]) / deviations[varying]
    return Rows(np.ascontiguousarray(z), pool.codes, pool.n_classes)


def _held_out(
    codes: Array, scored: Array, rng: np.random.RandomState
) -> Iterator[tuple[Array, Array]]:
    """Score each of the `scored` rows once, holding out at most a third at a time."""
    n_folds = int(np.ceil(_FOLDS * scored.mean()))
    folds = shuffled_ranks(np.where(scored, codes, -1), rng) % n_folds
    for fold in range(n_folds):
        test = scored & (folds == fold)
        if test.any():
            yield ~test, test


def _measure(
    pool: Rows,
    model: Model,
    splits: list[tuple[Array, Array]],
    shares: Array,
    most: float,
    wanted: float,
    rng: np.random.RandomState,
) -> _Measured:
    """Score a model that learns from at most `most` rows, in place of `wanted`."""

    def credits_at(size: float) -> Array:
        credits = np.full(len(pool.codes), np.nan)
        for train, test in splits:
            codes = np.where(train, pool.codes, -1)
            quotas = proportional_quotas(codes, size / train.sum())
            train = stratified_sample(codes, quotas, rng)
            votes = model(pool, np.flatnonzero(train), np.flatnonzero(test), rng)
            credits[test] = _credit(votes, pool.codes[test])
        return credits[~np.isnan(credits)]

    available = max(train.sum() for train, _ in splits)
    size = min(max(most, _LEAST_ROWS), available)
    credits = credits_at(size)
    if wanted < 2 * size:
        return _Measured(credits, 0.0)
    # The error falls as a power of the training size.
    error, earlier = shares @ (1 - credits), shares @ (1 - credits_at(size / 4))
    fall = error / earlier if earlier > error else 1.0
    return _Measured(credits, error * (1 - fall ** (np.log(wanted / size) / np.log(4))))


def _credit(votes: Array, codes: Array) -> Array:
    """Share a row among the classes that tie for it."""
    winners = votes == votes.max(axis=1, keepdims=True)
    return winners[np.arange(len(codes)), codes] / winners.sum(axis=1)


def _neighbours(pool: Rows, train: Array, test: Array, _: object) -> Array:
    """Vote among the five nearest rows, the row itself left out."""
    k = min(5, len(train) - 1)
    index = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(pool.X[train])
    nearest = train[index.kneighbors(pool.X[test], return_distance=False)]
    itself_last = np.argsort(nearest == test[:, None], axis=1, kind="stable")
    voters = np.take_along_axis(nearest, itself_last[:, :k], axis=1)
    votes = np.zeros((len(test), pool.n_classes))
    np.add.at(votes, (np.arange(len(test))[:, None], pool.codes[voters]), 1)
    return votes


def _discriminant(pool: Rows, train: Array, test: Array, _: object) -> Array:
    rows = Rows(pool.X[train], pool.codes[train], pool.n_classes)
    groups = canonical.class_moments(rows)
    groups = groups._replace(n=max(groups.n, pool.n_classes + 1))
    shrinkage = 0.0 if groups.is_regular else canonical.best_shrinkage(rows, groups)
    functions = canonical.solve(groups, shrinkage)
    scores, centroids = (
        (pool.X[test] - functions.centre) @ functions.raw,
        functions.centroids,
    )
    return (
        scores @ centroids.T - np.sum(centroids**2, axis=1) / 2 + np.log(groups.shares)
    )


def _tree(pool: Rows, train: Array, test: Array, rng: np.random.RandomState) -> Array:
    tree = DecisionTreeClassifier(criterion="entropy", random_state=rng)
    return tree.fit(pool.X[train], pool.codes[train]).predict_proba(pool.X[test])
