"""Cross-validated probabilities for each row, from the default models or the user's."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse
from sklearn import config_context
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import maxabs_scale

from .._engine.blocks import batches, dense
from .._input.cases import Cases
from .._input.encoding import TableEncoder
from .._input.features import compact_csr
from .._input.folds import Split
from .._input.options import listed
from .._input.sampling import capped_quotas, stratified_sample
from .._input.slicing import take_rows
from .._input.table import Table
from .._models.fitting import fit_model
from .._models.model import Model, read_model
from .._models.predictor import probabilities
from .._progress import run_tasks
from .._typing import Array, Matrix

# From the positions of training and test rows to (n_models, n_test, n_classes).
FitPredict: TypeAlias = Callable[[Array, Array], Array]
# From rows to their probabilities, of shape (n_rows, n_classes).
_PredictProba: TypeAlias = Callable[[Matrix], Array]

# The most class probabilities, 400 MB, in a table of rows x classes or in a forest.
MAX_PROBABILITIES = 50_000_000

# The default models learn from at most this many rows, and the two slowest from this
# many a class.
_MAX_ROWS, _MAX_ROWS_PER_CLASS = 20_000, 1500

# A table is read as words if it has this many columns in use, this thinly filled.
_WORD_COLUMNS, _WORD_DENSITY = 200, 0.05

# The booster joins from this many rows a class, up to this many classes times columns.
_BOOSTER_ROWS, _BOOSTER_WORK = 200, 1000


def held_out_probabilities(
    fit_predict: FitPredict,
    folds: Sequence[Split],
    codes: Array,
    n_jobs: int | None,
    verbose: int,
) -> Array:
    """Return (n_models, n_classes, n_rows), for the rows whose code is not -1.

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
    tasks = [partial(fit_predict, train, test) for train, test in folds]
    # Forests that are fitted at once can leave each other's warning filters behind.
    with warnings.catch_warnings():
        results = list(
            run_tasks(tasks, n_jobs, verbose, "Predicting held-out rows", "fold")
        )
    total = np.zeros((len(results[0]), results[0].shape[2], len(codes)))
    for tables, (_, test) in zip(results, folds, strict=True):
        total[..., test] += tables.transpose(0, 2, 1) / times[test]
    return np.compress(codes >= 0, total, axis=2)


def fit_predict_own(
    given: Model,
    X: Matrix,
    y: Array,
    classes: Array,
    groups: Matrix,
    params: dict[str, Any],
    train: Array,
    test: Array,
) -> Array:
    """Fit the user's model on the user's container, and predict the test rows."""
    model = fit_model(given, X, y, train, groups=groups, params=params)
    return probabilities(model, take_rows(X, test), classes)[None]


class DefaultModels:
    """A few quick classifiers that err in different ways. It is a `FitPredict`."""

    def __init__(
        self, table: Table, codes: Array, cases: Cases, is_first: Array, seed: int
    ) -> None:
        self.codes, self.cases, self.is_first, self.seed = codes, cases, is_first, seed
        self.n_classes = int(codes.max()) + 1
        self.words, self.numbers = _split_words(table)
        n_features = self.numbers.values.shape[1] - len(self.numbers.aside)
        self.has_booster = (
            np.count_nonzero(is_first) >= _BOOSTER_ROWS * self.n_classes
            and self.n_classes * n_features <= _BOOSTER_WORK
        )

    def __call__(self, train: Array, test: Array) -> Array:
        """Learn from one copy of each training row, and predict the test rows."""
        rng = np.random.RandomState(self.seed)
        train = train[self.is_first[train]]
        train = train[_subsample(self.codes[train], _MAX_ROWS, rng)]
        tables = [] if self.words is None else self._predict_words(train, test, rng)
        if self.numbers.values.shape[1]:
            tables += self._predict_numbers(train, test, rng)
        return np.stack(tables)

    def _predict_numbers(
        self, train: Array, test: Array, rng: np.random.RandomState
    ) -> list[Array]:
        """Return each model's (n_test, n_classes), from the encoded columns."""
        values, y, encoder = self.numbers.values, self.codes[train], TableEncoder()
        table = replace(self.numbers, values=dense(values[train]))
        X = encoder.learn(table, y, self.cases.take(train))
        kernel = _kernel_ridge(X, y, self.n_classes, X.var(axis=0).sum() or 1.0, rng)
        linear = self._logistic(X, y, 0.3)
        # Trees get ranks, as extra trees would cut a skewed column in its empty tail.
        distinct = [np.unique(column) for column in X.T]
        ranks = _ranks(X, distinct)
        max_features = int(min(X.shape[1] / 3, 2 * X.shape[1] ** 0.5)) + 1
        trees = [self._forest(ranks, y, max_features, rng)]
        if self.has_booster:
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
        parts = []
        for rows in batches(len(test), X.shape[1]):
            Z = encoder.encode(dense(values[test[rows]]))
            ranks = _ranks(Z, distinct)
            parts.append([kernel(Z), linear(Z), *(tree(ranks) for tree in trees)])
        return list(np.concatenate(parts, axis=1))

    def _predict_words(
        self, train: Array, test: Array, rng: np.random.RandomState
    ) -> list[Array]:
        """Return each model's (n_test, n_classes), from the TF-IDF of the columns."""
        X, y, Z = self.words[train], self.codes[train], self.words[test]
        return [
            _kernel_ridge(X, y, self.n_classes, 1.0, rng)(Z),
            self._logistic(X, y, 5.0)(Z),
            self._forest(X, y, "sqrt", rng)(Z),
            self._fit(MultinomialNB(alpha=0.3), abs(X), y)(abs(Z)),
        ]

    def _logistic(self, X: Matrix, y: Array, c: float) -> _PredictProba:
        """Fit a logistic regression whose inverse penalty is `c`."""
        # A common weight acts as `C`, which not every scikit-learn takes.
        model = LogisticRegression(tol=1e-3, max_iter=1000)
        return self._fit(model, X, y, np.full(len(y), c))

    def _forest(
        self, X: Matrix, y: Array, max_features: int | str, rng: np.random.RandomState
    ) -> _PredictProba:
        """Fit extra trees, each of which stores about a line of shares for each row."""
        forest = ExtraTreesClassifier(
            40, min_samples_leaf=2, max_features=max_features, random_state=self.seed
        )
        storable = MAX_PROBABILITIES // (forest.n_estimators * self.n_classes)
        rows = _subsample(y, min(_MAX_ROWS_PER_CLASS * self.n_classes, storable), rng)
        return self._fit(forest, X[rows], y[rows])

    def _fit(
        self, estimator: object, X: Matrix, y: Array, weights: Array | None = None
    ) -> _PredictProba:
        """Fit a classifier, which gives 0 to any class that its fold lacks."""
        model = fit_model(read_model(estimator), X, y, weights=weights)
        return partial(probabilities, model, classes=np.arange(self.n_classes))


def _subsample(codes: Array, size: int, rng: np.random.RandomState) -> Array:
    """Draw the positions of about `size` rows, thinning only the largest classes."""
    return np.flatnonzero(stratified_sample(codes, capped_quotas(codes, size, 1), rng))


def _ranks(X: Array, distinct: list[Array]) -> Array:
    """Replace each value by the number of its column's distinct values below it."""
    return np.array([*map(np.searchsorted, distinct, X.T)], dtype=float).T


def _kernel_ridge(
    X: Matrix, y: Array, n_classes: int, variance: float, rng: np.random.RandomState
) -> _PredictProba:
    """Regress the class indicators on RBF kernels around some rows, the landmarks.

    This is ridge regression on `Nystroem`'s features, without the cost of making them.
    """
    rows = _subsample(y, _MAX_ROWS_PER_CLASS * n_classes, rng)
    landmarks = X[rng.permutation(rows)[: np.clip(50 * n_classes, 500, 2000)]]
    kernel = partial(rbf_kernel, Y=landmarks, gamma=1 / variance)
    features, targets = kernel(X[rows]), np.eye(n_classes)[y[rows]]
    shares = targets.mean(axis=0)
    gram = features.T @ features + 0.5 * kernel(landmarks)
    gram[np.diag_indices_from(gram)] += 1e-3  # as landmarks may be equal
    slopes = linalg.cho_solve(linalg.cho_factor(gram), features.T @ (targets - shares))

    def predict_proba(Z: Matrix) -> Array:
        parts = [kernel(Z[rows]) @ slopes for rows in batches(Z.shape[0], len(gram))]
        scores = (np.vstack(parts) + shares).clip(0)
        return scores / scores.sum(axis=1, keepdims=True)

    return predict_proba


def _split_words(table: Table) -> tuple[Matrix, Table]:
    """Return a table's TF-IDF, or None, and its columns for the models of numbers.

    A wide table that is nearly all zeros holds words, whatever its container. TF-IDF
    would ruin a measurement, so the columns that are mostly filled are numbers too.
    """
    filled = np.ravel((table.values != 0).sum(axis=0)) / table.values.shape[0]
    used = filled[filled > 0]
    if table.levels or len(used) < _WORD_COLUMNS or used.mean() > _WORD_DENSITY:
        return None, replace(table, X=None)
    columns = np.flatnonzero(filled > 0.5)
    numbers = Table(table.values[:, columns], {}, table.is_ordered[columns])
    return _tfidf(table.values), numbers


@config_context(transform_output="default")  # as a data frame cannot be sparse
def _tfidf(values: Matrix) -> Matrix:
    """Weigh counts, flags and TF-IDF alike, and give each row a length of 1."""
    words = sparse.csr_array(values, dtype=float, copy=True)
    words.data = np.nan_to_num(words.data)
    words.eliminate_zeros()
    words = maxabs_scale(compact_csr(words[:, np.unique(words.indices)]))
    words.data = np.sign(words.data) * np.sqrt(np.abs(words.data))
    return compact_csr(TfidfTransformer().fit_transform(words))
