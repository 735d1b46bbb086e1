"""The shares against their definition, and their errors against simulation."""

from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from sklearn_discern import SeparationImportance


def inspect(model, X, y, **options):
    return SeparationImportance.from_estimator(
        model, X, y, **{"random_state": 0} | options
    )


class Formula(ClassifierMixin, BaseEstimator):
    """A fitted model with given probabilities, which counts the rows that it sees."""

    def __init__(self, function, n_classes=2):
        self.function, self.n_classes = function, n_classes
        self.classes_, self.sizes = np.arange(n_classes), []

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        self.sizes.append(X.shape[0])
        p = self.function(X)
        return p if p.ndim == 2 else np.column_stack([1 - p, p])


class Levels(ClassifierMixin, BaseEstimator):
    """Naive Bayes on small integers: quick, and eager to learn noise."""

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        counts = np.ones((2, X.shape[1], 100))
        np.add.at(counts, (y[:, None], np.arange(X.shape[1]), X), 1)
        self.odds_ = np.log(counts[1] / counts[0]) - np.log(y.sum() / np.sum(1 - y))
        return self

    def predict_proba(self, X):
        p = expit(self.odds_[np.arange(X.shape[1]), X].sum(axis=1) / 4)
        return np.column_stack([1 - p, p])


def separations(P, y, weights=None):
    """The definition: each class's separation, and each pair's."""
    classes = range(P.shape[1])
    w = np.ones(len(y)) if weights is None else weights
    M = np.array([np.average(P[y == a], 0, w[y == a]) for a in classes])
    own = [M[k, k] - np.mean([M[a, k] for a in classes if a != k]) for k in classes]
    pairs = [
        [(M[a, a] - M[b, a] + M[b, b] - M[a, b]) / 2 for b in classes] for a in classes
    ]
    return np.array(own), np.array(pairs)


def enumerated(model, X, y, groups):
    """Shapley values over all orders, with every row as a donor."""
    donors = 1 / np.bincount(y)[y]

    def worth(features):
        columns = [j for feature in features for j in groups[feature]]
        mixed = np.tile(X, (len(X), 1, 1))
        mixed[:, :, columns] = X[:, None, columns]
        P = model.predict_proba(mixed.reshape(-1, X.shape[1]))
        own, pairs = separations(
            np.average(P.reshape(len(X), len(X), -1), 1, donors), y
        )
        return np.vstack([own, pairs])

    features = range(len(groups))
    sizes = range(len(groups) + 1)
    worths = {frozenset(s): worth(s) for n in sizes for s in combinations(features, n)}
    gains = [
        [
            worths[frozenset(order[: order.index(j) + 1])]
            - worths[frozenset(order[: order.index(j)])]
            for j in features
        ]
        for order in permutations(features)
    ]
    values = np.moveaxis(np.mean(gains, axis=0), 0, -1)
    return values[0], values[1:]


def interacting(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(len(sizes)).repeat(sizes)
    X = rng.normal(size=(len(y), 4)) + np.outer(y % 3, [1, -0.5, 0, 0.3])
    A, B = rng.normal(size=(2, len(sizes)))
    slopes = np.arange(len(sizes)) % 3

    def function(X):
        logits = X[:, :1] * slopes + X[:, :1] * X[:, 1:2] * A + X[:, 2:3] ** 2 * B
        return softmax(logits, axis=1)

    return Formula(function, len(sizes)), X, y


@pytest.mark.parametrize(
    ("sizes", "groups"),
    [
        ([30, 10], [[0], [1], [2], [3]]),
        ([20, 7, 13], [[0], [1], [2], [3]]),
        ([10, 12, 8, 10], [[0, 2], [1], [3]]),
    ],
)
def test_shares_equal_enumerated_shapley_values(sizes, groups):
    model, X, y = interacting(sizes)
    by_class, by_pair = enumerated(model, X, y, groups)
    found = inspect(model, X, y, n_draws=60_000, feature_groups=groups)
    assert_allclose(found.shares_, by_class.mean(axis=0), atol=0.003)
    assert_allclose(found.class_shares_, by_class, atol=0.006)
    assert_allclose(found.pairwise_shares_, by_pair, atol=0.006)


def test_shares_are_unbiased_when_only_some_pairs_of_classes_meet():
    model, X, y = interacting([3] * 12)
    expected = enumerated(model, X, y, [[0], [1], [2], [3]])[0].mean(axis=0)
    runs = [
        inspect(model, X, y, n_draws=150, random_state=i).shares_ for i in range(25)
    ]
    margins = 3 * np.std(runs, axis=0, ddof=1) / 5
    assert np.all(np.abs(np.mean(runs, axis=0) - expected) <= margins + 1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_shares_add_up_to_the_separation(seed):
    rng = np.random.default_rng(seed)
    model, X, y = interacting(rng.integers(3, 40, rng.integers(2, 9)), seed)
    weights = rng.random(len(y)) if seed % 2 else None
    own, pairs = separations(model.predict_proba(X), y, weights)
    found = inspect(model, X, y, sample_weight=weights, n_draws=rng.integers(70, 900))
    assert found.separation_ == pytest.approx(own.mean())
    assert found.shares_.sum() == pytest.approx(own.mean())
    assert_allclose(found.class_shares_.sum(axis=1), own, atol=1e-12)
    assert_allclose(found.pairwise_shares_.sum(axis=2), pairs, atol=1e-12)
    upper = found.pairwise_shares_[np.triu_indices(len(own), k=1)]
    assert_allclose(upper.mean(axis=0), found.shares_, atol=1e-12)
    assert (found.shares_[3], found.standard_errors_[3], found.pvalues_[3]) == (0, 0, 1)
    assert_array_equal(found.ranking_[np.argsort(-found.shares_)], [1, 2, 3, 4])
    clipped = found.shares_.clip(0)
    assert_allclose(found.feature_importances_ * clipped.sum(), clipped)


def test_cross_fitted_separation_is_the_mean_over_folds():
    _, X, y = interacting([40, 25, 30])
    splits = list(StratifiedKFold(4).split(X, y))
    expected = [
        separations(GaussianNB().fit(X[a], y[a]).predict_proba(X[b]), y[b])[0]
        for a, b in splits
    ]
    found = SeparationImportance(GaussianNB(), cv=splits).fit(X, y)
    assert_allclose(found.class_shares_.sum(axis=1), np.mean(expected, axis=0))
    assert_array_equal(found.estimator_.theta_, GaussianNB().fit(X, y).theta_)


def test_without_probabilities_separation_is_youdens_j():
    _, X, y = interacting([60, 30])
    model = LinearSVC().fit(X, y)
    found = inspect(model, X, y)
    recalls = recall_score(y, model.predict(X), average=None)
    assert found.shares_.sum() == pytest.approx(recalls.sum() - 1)
    assert "Youden" in repr(found.summary())


def test_weights_count_as_repeated_rows():
    model, X, y = interacting([30, 20])
    weights = np.arange(50) % 4 * (1 + 4 * (X[:, 1] > 0))
    found = inspect(model, X, y, sample_weight=weights, n_draws=30_000)
    repeated = inspect(model, X.repeat(weights, 0), y.repeat(weights), n_draws=30_000)
    assert found.separation_ == pytest.approx(repeated.separation_)
    assert_allclose(found.shares_, repeated.shares_, atol=0.006)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_unused_column_of_a_network_gets_exactly_zero(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(101, 7)).astype(dtype)
    model = MLPClassifier((13,), max_iter=5, random_state=0).fit(X, X[:, 0] > 0)
    model.coefs_[0][2] = 0
    found = inspect(model, X, X[:, 0] > 0, n_draws=333)
    assert_array_equal(found.shares_ == 0, np.arange(7) == 2)
    assert not found.pairwise_shares_[..., 2].any()
    assert_array_equal(np.isnan(found.directions_[0]), np.arange(7) == 2)


def test_rounding_that_depends_on_a_rows_place_is_no_use_of_a_column():
    _, X, y = interacting([30, 30])
    model = Formula(lambda X: expit(X[:, 0]) + 1e-7 * (np.arange(len(X)) % 3))
    assert_array_equal(inspect(model, X, y).shares_[1:], 0)


def test_a_constant_column_changes_no_other_share():
    model, X, y = interacting([30, 30])
    wider = np.column_stack([X, np.full(60, 0.1), np.full(60, np.nan)])
    assert_allclose(
        inspect(model, wider, y).shares_, [*inspect(model, X, y).shares_, 0, 0]
    )


def test_work_does_not_grow_with_the_rows():
    counts, found = [], None
    for n_rows in 4000, 100_000:
        model, X, y = interacting([n_rows, n_rows // 100])
        found = inspect(model, X, y, n_draws=600)
        counts.append(sum(model.sizes))
    assert counts[0] == pytest.approx(counts[1], abs=2)
    assert counts[1] <= 5 * 600 + 300 * 5 + 2
    assert found.shares_.sum() == pytest.approx(found.separation_)
    expected = separations(model.predict_proba(X), y)[0].mean()
    assert found.separation_ == pytest.approx(expected, abs=0.02)


def test_sparse_rows_are_stepped_only_where_they_differ():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    cells = np.arange(200).repeat(3), rng.integers(1, 300, 600) * 3
    X = sparse.csr_array((np.ones(600), cells), shape=(200, 900))
    X = sparse.hstack([y[:, None], X], format="csr")
    model = Formula(lambda X: expit(4 * X[:, [0]].toarray().ravel() - 2))
    found = inspect(model, X, y, n_draws=400, feature_groups=[range(450, 900)])
    assert sum(model.sizes) <= 200 + 200 * 8
    assert_array_equal(np.flatnonzero(found.shares_), [0])


@pytest.mark.parametrize("cells", [40, 700])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_cutting_walks_into_batches_changes_nothing(monkeypatch, container, cells):
    rng = np.random.default_rng(0)
    X, y = container(rng.poisson(1, (40, 12)).astype(float)), np.arange(40) % 3
    model = LogisticRegression().fit(X, y)
    whole = inspect(model, X, y, n_draws=60)
    monkeypatch.setattr("sklearn_discern.any_model._walks._CALL_CELLS", cells)
    cut = inspect(model, X, y, n_draws=60)
    assert_allclose(cut.pairwise_shares_, whole.pairwise_shares_, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "n_classes", "message"),
    [
        ((4, 6000), 2, "limit.*Lower n_draws.*feature_groups"),
        ((2000, 51), 1000, "limit of 50,000,000.*merge classes"),
    ],
)
def test_work_that_would_explode_is_refused_before_any_fit(shape, n_classes, message):
    model = Formula(lambda X: np.full((len(X), n_classes), 1 / n_classes), n_classes)
    X, y = np.zeros(shape), np.arange(shape[0]) % n_classes
    with pytest.raises(ValueError, match=message):
        inspect(model, X, y)
    assert sum(model.sizes) < 100
    with pytest.raises(ValueError, match=message):
        SeparationImportance(LinearSVC(C=-1), cv=2).fit(X, y)


def test_hundreds_of_classes_work():
    y = np.arange(900) % 300
    X = np.column_stack([y, np.arange(900)]).astype(float)
    model = Formula(lambda X: np.eye(300)[X[:, 0].astype(int)], 300)
    found = inspect(model, X, y, n_draws=100)
    assert_allclose(found.class_shares_, np.tile([1, 0], (300, 1)))


def noisy_table(n_rows, rare, rng):
    """One true column, then identifiers, coin flips and rare flags."""
    y = (np.arange(n_rows) < rare * n_rows).astype(int)
    noise = [rng.integers(k, size=(n_rows, 8)) for k in (100, 2)]
    flags = rng.random((n_rows, 8)) < 0.03
    return np.column_stack([rng.binomial(9, 0.3 + 0.4 * y), *noise, flags]), y


@pytest.mark.parametrize(
    ("n_rows", "rare", "cross_fitted"),
    [(1000, 0.5, False), (1000, 0.05, False), (200, 0.05, False), (600, 0.5, True)],
)
def test_noise_is_seldom_flagged(n_rows, rare, cross_fitted):
    flagged = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        model = Levels()
        found = SeparationImportance(model, n_draws=1200, random_state=seed)
        if cross_fitted:
            found.fit(*noisy_table(n_rows, rare, rng))
        else:
            model.fit(*noisy_table(1000, 0.5, rng))
            found = inspect(model, *noisy_table(n_rows, rare, rng), n_draws=1200)
        flagged.append(found.pvalues_ < 0.05)
    assert np.mean(flagged, axis=0)[0] > 0.9
    assert np.mean(flagged, axis=0)[1:].mean() <= 0.07


@pytest.mark.parametrize("sizes", [[100, 100], [400, 30], [50, 80, 30]])
def test_standard_errors_match_the_spread_over_samples(sizes):
    model = interacting(sizes)[0]
    runs = [
        inspect(model, *interacting(sizes, i)[1:], n_draws=600, random_state=i)
        for i in range(25)
    ]
    for value, error in (
        ("shares_", "standard_errors_"),
        (
            "class_shares_",
            "class_standard_errors_",
        ),
    ):
        spread = np.std([getattr(run, value)[..., :3] for run in runs], axis=0)
        claimed = np.mean([getattr(run, error)[..., :3] for run in runs], axis=0)
        assert np.mean(claimed / spread) == pytest.approx(1.05, abs=0.25)


def test_copies_of_a_row_add_no_confidence():
    model, X, y = interacting([20, 20])
    once = inspect(model, X, y).standard_errors_
    copies = model, X.repeat(10, axis=0), y.repeat(10)
    grouped = inspect(*copies, groups=np.arange(400) // 10).standard_errors_
    assert_allclose(grouped, once, rtol=0.2)
    found = inspect(*copies)
    assert_allclose(found.standard_errors_, once, rtol=0.2)
    assert "360 of the 400 rows are copies" in repr(found.summary())


def test_effects_recover_an_additive_model():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3 == 0
    level = np.where(rng.random(600) < 0.6, 2 * y, rng.integers(3, size=600))
    number = np.where(rng.random(600) < 0.1, np.nan, rng.random(600))
    steps = np.array([0, 0.3, 0.1])
    model = Formula(
        lambda X: steps[X[:, 0].astype(int)] + np.nan_to_num(X[:, 1], nan=2) / 4
    )
    found = inspect(model, np.column_stack([level, number]), y.astype(int))
    table = found.effect("x0").to_frame()
    assert list(table.index) == ["0", "1", "2"]
    assert_allclose(table["share of rows"], np.bincount(level) / 600)
    assert_allclose(table[1], steps - steps[level].mean(), atol=1e-6)
    assert_allclose(table[0], -table[1], atol=1e-6)
    table, filled = found.effect(1).to_frame(), np.nan_to_num(number, nan=2) / 4
    assert table.index[-1] == "(missing)"
    assert_allclose(
        table["share of rows"][:-1], np.isfinite(number).mean() / 10, atol=0.003
    )
    middles = np.append(
        np.nanquantile(filled + 0 * number, np.arange(0.05, 1, 0.1)), 0.5
    )
    assert_allclose(table[1], middles - filled.mean(), atol=0.005)


def test_an_effect_is_measured_where_its_level_occurs():
    """Only long, large jobs are slow, and every long job is large."""
    y = (np.arange(400) < 200).astype(int)
    model = Formula(lambda X: X[:, 0] * X[:, 1])
    X = np.column_stack([np.arange(400) < 40, np.arange(400) < 40]).astype(float)
    table = inspect(model, X, y).effect(0)
    # The two share their joint effect of 1, where partial dependence gives 0.1.
    assert np.diff(table.columns[1]) == pytest.approx(0.5, abs=0.08)
    assert "not partial dependence" in repr(table)


def test_a_level_with_few_rows_or_draws_has_no_effect():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.repeat([0, 1, 2, 3], [150, 1, 9, 140]), rng.random(300)])
    model, y = Formula(lambda X: X[:, 0] * X[:, 1] / 3), rng.integers(2, size=300)
    table = inspect(model, X, y).effect(0)
    assert_array_equal(np.isnan(table.columns[1]), [False, True, True, False])
    assert "fewer than 10 of its rows" in repr(table)
    assert np.isnan(inspect(model, X, y, n_draws=8).effect(0).columns[1]).all()
    bins = inspect(model, X[::5], y[::5]).effect(1).columns[1]
    assert len(bins) == 3
    assert np.isfinite(bins).all()


def test_directions_tell_rises_falls_and_bends():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    model = Formula(lambda X: expit(X[:, 0] - X[:, 1] + X[:, 2] ** 2 - 1))
    y = (rng.random(1000) < model.function(X)).astype(int)
    directions = inspect(model, X, y).directions_
    assert_allclose(directions[:, :2], [[-1, 1], [1, -1]])
    assert_allclose(directions[:, 2], 0, atol=0.2)
