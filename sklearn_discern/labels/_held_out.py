"""Probabilities for each row, from models that did not learn from its case."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import maxabs_scale
from sklearn.utils import gen_batches

from .._engine.blocks import dense
from .._engine.sampling import capped_quotas, stratified_sample
from .._input.cases import Cases
from .._input.encoding import TableEncoder
from .._input.features import compact_csr
from .._input.folds import Split
from .._input.messages import listed
from .._input.slicing import take_rows
from .._input.table import Table
from .._models.fitting import fit_model
from .._models.model import Model, read_model
from .._models.predictor import probabilities
from .._progress import run_tasks
from .._typing import Array, Matrix

# From the rows to learn from and those held out, to (models, held-out rows, classes).
Learner: TypeAlias = Callable[[Array, Array], Array]

# The default models learn from at most this many rows, and the two slowest from this
# many a class. A tree holds each class's share in each node, which limits its rows too.
_MOST_ROWS, _ROWS_A_CLASS, _TREE_VALUES = 20_000, 1500, 2_000_000

# A table is read as words if it has this many columns in use, this thinly filled.
_WORD_COLUMNS, _WORD_DENSITY = 200, 0.05

# The booster joins from this many rows a class, up to this many classes times columns.
_BOOSTER_ROWS, _BOOSTER_WORK = 200, 1000

_BINS = 128
_BATCH_VALUES = 2**20


def held_out_probabilities(
    learner: Learner,
    folds: Sequence[Split],
    codes: Array,
    n_jobs: int | None,
    verbose: int,
) -> Array:
    """Return (models, classes, rows), for the rows whose code is not -1.

    A row that is held out several times gets the mean.
    """
    times = np.bincount(np.concatenate([test for _, test in folds]), None, len(codes))
    if len(missed := np.flatnonzero((times == 0) & (codes >= 0))):
        raise ValueError(
            f"cv never holds out row {listed(missed)}, so its label cannot be checked. "
            "Pass a number of folds, or a splitter that holds out every row."
        )
    if any(len(np.unique(codes[train])) < 2 for train, _ in folds):
        raise ValueError(
            "A fold of cv leaves only 1 class to learn from. Each class needs rows in "
            "several folds, and so in several groups."
        )
    tasks = [partial(learner, train, test) for train, test in folds]
    results = run_tasks(tasks, n_jobs, verbose, "Predicting held-out rows", "fold")
    total = np.empty(0)
    # Forests that are fitted at once can leave each other's warning filters behind.
    with warnings.catch_warnings():
        for tables, (_, test) in zip(results, folds, strict=True):
            if not total.size:
                total = np.zeros((len(tables), tables.shape[2], len(codes)))
            total[..., test] += tables.transpose(0, 2, 1) / times[test]
    return np.compress(codes >= 0, total, axis=2)


def own_learner(
    given: Model, X: Matrix, y: Array, classes: Array, groups: Matrix
) -> Learner:
    """Fit the user's model on the user's container."""

    def learn(train: Array, test: Array) -> Array:
        model = fit_model(given, X, y, train, groups=groups)
        return probabilities(model, take_rows(X, test), classes)[None]

    return learn


class DefaultModels:
    """A few quick models that err in different ways."""

    def __init__(
        self, table: Table, codes: Array, cases: Cases, is_first: Array, seed: int
    ) -> None:
        self.codes, self.cases, self.is_first, self.seed = codes, cases, is_first, seed
        self.classes = np.arange(codes.max() + 1)
        self.words, self.numbers = _split_words(table)
        self.notes = table.notes()
        if np.count_nonzero(is_first & (codes >= 0)) > _MOST_ROWS:
            self.notes.append(
                f"Every row was judged, by models that learnt from at most "
                f"{_MOST_ROWS:,} rows each."
            )
        width = self.numbers.values.shape[1] - len(self.numbers.aside)
        self.boosts = (
            np.count_nonzero(is_first) >= _BOOSTER_ROWS * len(self.classes)
            and len(self.classes) * width <= _BOOSTER_WORK
        )

    def __call__(self, train: Array, test: Array) -> Array:
        """Learn from one copy of each training row, and predict the others."""
        rng = np.random.RandomState(self.seed)
        train = train[self.is_first[train]]
        train = train[_thinned(self.codes[train], _MOST_ROWS, rng)]
        y, values, tables = self.codes[train], self.numbers.values, []
        if self.words is not None:
            tables.append(self._on_words(self.words[train], y, rng)(self.words[test]))
        if values.shape[1]:
            encoder = TableEncoder()
            table = replace(self.numbers, values=dense(values[train]))
            X = encoder.learn(table, y, self.cases.take(train))
            predict = self._on_numbers(X, y, rng)
            batches = gen_batches(len(test), _MOST_ROWS)
            encoded = (encoder.encode(dense(values[test[rows]])) for rows in batches)
            tables.append(np.hstack([predict(Z) for Z in encoded]))
        return np.concatenate(tables)

    def _on_numbers(
        self, X: Array, y: Array, rng: np.random.RandomState
    ) -> Callable[[Array], Array]:
        # Trees get ranks, as extra trees would cut a skewed column in its empty tail.
        edges = [x[:: 1 + len(x) // _BINS] for x in map(np.unique, X.T)]
        ranks = _ranks(X, edges)
        variance = X.var(axis=0).sum() or 1.0
        kernel = _kernel_ridge(X, y, len(self.classes), variance, rng)
        linear = self._logistic(X, y, 0.3)
        tried = int(min(X.shape[1] / 3, 2 * X.shape[1] ** 0.5)) + 1
        trees = [self._forest(ranks, y, tried, rng)]
        if self.boosts:
            booster = HistGradientBoostingClassifier(
                max_iter=30,
                learning_rate=0.2,
                max_leaf_nodes=int(np.clip(len(y) // 500, 8, 31)),
                min_samples_leaf=10,
                l2_regularization=1,
                early_stopping=False,
                random_state=self.seed,
            )
            trees.append(self._fit(booster, ranks, y))

        def predict(Z: Array) -> Array:
            ranks = _ranks(Z, edges)
            return np.stack([kernel(Z), linear(Z), *(tree(ranks) for tree in trees)])

        return predict

    def _on_words(
        self, X: Matrix, y: Array, rng: np.random.RandomState
    ) -> Callable[[Matrix], Array]:
        bayes = self._fit(MultinomialNB(alpha=0.3), abs(X), y)
        models = [
            _kernel_ridge(X, y, len(self.classes), 1.0, rng),
            self._logistic(X, y, 5.0),
            self._forest(X, y, "sqrt", rng),
        ]
        return lambda Z: np.stack([*(model(Z) for model in models), bayes(abs(Z))])

    def _logistic(self, X: Matrix, y: Array, c: float) -> Callable[[Matrix], Array]:
        # A common weight acts as `C`, which not every scikit-learn takes.
        model = LogisticRegression(tol=1e-3, max_iter=1000)
        return self._fit(model, X, y, np.full(len(y), c))

    def _forest(
        self, X: Matrix, y: Array, tried: int | str, rng: np.random.RandomState
    ) -> Callable[[Matrix], Array]:
        forest = ExtraTreesClassifier(
            40, min_samples_leaf=2, max_features=tried, random_state=self.seed
        )
        n_classes = len(self.classes)
        size = min(_ROWS_A_CLASS * n_classes, _TREE_VALUES // n_classes)
        rows = _thinned(y, size, rng)
        return self._fit(forest, X[rows], y[rows])

    def _fit(
        self, estimator: object, X: Matrix, y: Array, weights: Array | None = None
    ) -> Callable[[Matrix], Array]:
        model = fit_model(read_model(estimator), X, y, weights=weights)
        return partial(probabilities, model, classes=self.classes)


def _thinned(codes: Array, size: int, rng: np.random.RandomState) -> Array:
    """Draw about `size` rows, thinning only the largest classes."""
    return np.flatnonzero(stratified_sample(codes, capped_quotas(codes, size, 1), rng))


def _ranks(X: Array, edges: list[Array]) -> Array:
    return np.array([*map(np.searchsorted, edges, X.T)], dtype=float).T


def _kernel_ridge(
    X: Matrix, y: Array, n_classes: int, variance: float, rng: np.random.RandomState
) -> Callable[[Matrix], Array]:
    """Regress the classes on Gaussian bumps around some of the rows.

    This is ridge regression on `Nystroem`'s features, without the cost of making them.
    """
    rows = _thinned(y, _ROWS_A_CLASS * n_classes, rng)
    landmarks = X[rng.permutation(rows)[: np.clip(50 * n_classes, 500, 2000)]]
    bumps = partial(rbf_kernel, Y=landmarks, gamma=1 / variance)
    features, targets = bumps(X[rows]), np.eye(n_classes)[y[rows]]
    shares = targets.mean(axis=0)
    gram = features.T @ features + 0.5 * bumps(landmarks)
    gram[np.diag_indices_from(gram)] += 1e-3  # as landmarks may be equal
    slopes = linalg.cho_solve(linalg.cho_factor(gram), features.T @ (targets - shares))

    def predict(Z: Matrix) -> Array:
        batches = gen_batches(Z.shape[0], _BATCH_VALUES // len(gram))
        scores = np.vstack([bumps(Z[batch]) @ slopes for batch in batches]) + shares
        return scores.clip(0) / scores.clip(0).sum(axis=1, keepdims=True)

    return predict


def _split_words(table: Table) -> tuple[Matrix, Table]:
    """Return a table's words, or None, and its columns for the models of numbers.

    A wide table that is nearly all zeros holds words, whatever its container. Their
    weighting would ruin a measurement, so its well filled columns are numbers too.
    """
    filled = np.ravel((table.values != 0).sum(axis=0)) / table.values.shape[0]
    used = filled[filled > 0]
    if table.levels or len(used) < _WORD_COLUMNS or used.mean() > _WORD_DENSITY:
        return None, replace(table, X=None)
    columns = np.flatnonzero(filled > 0.5)
    numbers = Table(table.values[:, columns], {}, table.is_ordered[columns])
    return _as_words(table.values), numbers


def _as_words(values: Matrix) -> Matrix:
    """Weigh counts, flags and TF-IDF alike, and give each row a length of 1."""
    words = sparse.csr_array(values, dtype=float, copy=True)
    words.data = np.nan_to_num(words.data)
    words.eliminate_zeros()
    words = maxabs_scale(compact_csr(words[:, np.unique(words.indices)]))
    words.data = np.sign(words.data) * np.sqrt(np.abs(words.data))
    return compact_csr(TfidfTransformer().fit_transform(words))
