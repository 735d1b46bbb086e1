import tracemalloc
from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_discern import (
    DIDScorer,
    adjusted_did_classif,
    adjusted_did_score,
    did_classif,
    did_samples,
    did_score,
    fisher_ratio_classif,
)
from sklearn_discern._engine import blocks
from sklearn_discern.datasets import make_balance_scale, make_overlapping_features
from sklearn_discern.separability import _capped_sums as capped_sums
from sklearn_discern.separability import _column_scores as column_scores
from sklearn_discern.separability import _set_scores as set_scores

from .. import literal

IRIS = load_iris(return_X_y=True)
euclidean = partial(adjusted_did_score, metric="euclidean")
FUNCTIONS = [
    did_score,
    euclidean,
    did_samples,
    did_classif,
    partial(adjusted_did_classif, ranks=False),
    fisher_ratio_classif,
]


def random_problem(seed, missing=0.0):
    """Unequal classes; dense, half-empty and constant columns."""
    rng = np.random.default_rng(seed)
    n_classes = rng.integers(2, 6)
    y = rng.permutation(np.repeat(range(n_classes), rng.integers(12, 30, n_classes)))
    X = rng.normal(size=(len(y), 6)) + rng.normal(size=(n_classes, 6))[y]
    X[:, 1:3] *= rng.random((len(y), 2)) < 0.6
    X[:, 3] += 50
    X[:, 4] = 0.1
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


@pytest.fixture(params=["one block", "many blocks"])
def blocking(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(blocks, "BLOCK_CELLS", 128)
        monkeypatch.setattr(blocks, "_BATCH_ENTRIES", 8)
        monkeypatch.setattr(blocks, "_CHUNK_CELLS", 300)
        monkeypatch.setattr(capped_sums, "BLOCK_CELLS", 16)
        monkeypatch.setattr(column_scores, "_TABLE_CELLS", 40)
        monkeypatch.setattr(column_scores, "_THIN", 1)
        monkeypatch.setattr(set_scores, "_KEPT_SHARE", 10)
        monkeypatch.setattr(set_scores, "BLOCK_CELLS", 5)


def test_balance_data_give_the_papers_figure():
    scorer = DIDScorer().fit(*make_balance_scale())
    assert scorer.did_ == pytest.approx(0.7598759, abs=1e-7)
    pairs = scorer.pairwise_did_[[0, 1, 0], [1, 2, 2]]
    assert_allclose(pairs, [0.6890124, 0.6890124, 0.9016029], atol=1e-7)


def test_iris_figures():
    assert did_score(*IRIS) == pytest.approx(0.9412877, abs=1e-7)
    assert euclidean(*IRIS) == pytest.approx(0.9248870, abs=1e-7)


@pytest.mark.parametrize(
    ("fraction", "deviation"),
    [(0.5, 0.0060), (0.25, 0.0104), (0.125, 0.0153), (0.05, 0.0211)],
)
def test_sampling_reproduces_the_papers_table(fraction, deviation):
    X, y = make_balance_scale()
    scores = [did_score(X, y, sample_size=fraction, random_state=s) for s in range(60)]
    assert np.mean(scores) == pytest.approx(0.7599, rel=0.01)
    assert np.std(scores) == pytest.approx(deviation, rel=0.3)


@pytest.mark.usefixtures("blocking")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("seed", "missing"), [(0, 0), (1, 0.25), (2, 0), (2, 0.25)])
def test_scores_equal_the_literal_ones(seed, missing, container):
    X, y = random_problem(seed, missing)
    for function, value in zip(FUNCTIONS, literal_scores(seed, missing), strict=True):
        assert_allclose(function(container(X), y), value, rtol=1e-9, atol=1e-12)


@cache
def literal_scores(seed, missing):
    X, y = random_problem(seed, missing)
    return [
        literal.did(X, y),
        literal.adjusted_did(X, y),
        literal.did_rows(X, y),
        literal.by_column(literal.did, X, y),
        literal.by_column(literal.adjusted_column, X, y),
        literal.by_column(literal.fisher_ratio, X, y),
    ]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_class_may_lack_a_column(container):
    X, y = random_problem(0)
    X[y == 0, 0] = np.nan
    X[np.flatnonzero(y == 1)[1:], 5] = np.nan
    assert did_score(container(X), y) == pytest.approx(literal.did(X, y))
    expected = literal.by_column(literal.adjusted_column, X, y)
    with pytest.warns(UserWarning, match="column 0.* likely leak"):
        scores = adjusted_did_classif(container(X), y, ranks=False)
    assert_allclose(scores, expected, atol=1e-12)


def test_a_class_with_no_values_is_left_out_of_the_pairs():
    X, y = IRIS[0].copy(), IRIS[1]
    X[y == 0] = np.nan
    with pytest.warns(UserWarning, match=r"missing.*\(0, 1\), \(0, 2\)"):
        assert did_score(X, y) == pytest.approx(did_score(X[50:], y[50:]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_fractional_weights_with_nan_equal_the_present_rows(container):
    X, y = random_problem(1, missing=0.4)
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))
    scores = did_classif(container(X), y, sample_weight=weights)
    for j, has in enumerate(~np.isnan(X.T)):
        alone = did_classif(X[has][:, [j]], y[has], sample_weight=weights[has])
        assert scores[j] == pytest.approx(alone[0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_far_outlier_costs_no_digits(container):
    X, y = IRIS[0].copy(), IRIS[1]
    X[70] = 1e9
    assert did_score(container(X), y) == pytest.approx(literal.did(X, y), rel=1e-7)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_dominant_sparse_column_costs_no_digits(missing):
    X, y = random_problem(0, missing)
    X[:, 0] += 1e9
    X[np.unique(y, return_index=True)[1], 0] = 0
    X[:, 3] = np.where(np.arange(len(y)) % 2, X[:, 3], 0)
    assert_allclose(did_samples(sparse.csr_array(X), y), literal.did_rows(X, y))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_zero_radius_gives_zero_at_the_centre_and_one_elsewhere(container):
    X = np.array([[0.1, 0.7]] * 4 + [[0.1 + 1e-15, 0.7], [3, 3]])
    y = [0, 0, 0, 1, 1, 1]
    assert_array_equal(did_samples(container(X), y)[3:], [0, 1, 1])
    assert did_classif(X, y)[1] == pytest.approx(literal.did(X[:, [1]], np.array(y)))


@pytest.mark.parametrize("score", [did_score, euclidean, did_samples])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_standardized_metric_equals_z_scores(score, missing):
    X, y = random_problem(2, missing)
    expected = score(StandardScaler().fit_transform(np.delete(X, 4, axis=1)), y)
    for data in X, sparse.csr_array(X):
        assert_allclose(score(data, y, metric="standardized"), expected)


@pytest.mark.usefixtures("blocking")
@pytest.mark.parametrize("function", FUNCTIONS[:-1])
def test_threads_change_no_digit(function):
    X, y = random_problem(3)
    assert_array_equal(function(X, y, n_jobs=2), function(X, y))


@pytest.mark.parametrize("width", [1, 10, 1000])
def test_noise_scores_zero_once_adjusted(width):
    X, y = make_overlapping_features(separations=[0] * width, random_state=0)
    assert abs(euclidean(X, y)) < 0.02
    assert abs(adjusted_did_score(X, y)) < 0.02


def noise_columns(rng, n_rows):
    shape = n_rows, 30
    kinds = rng.integers(2, size=shape), rng.lognormal(size=shape)
    return np.hstack([*kinds, rng.integers(5, size=shape)])


def test_shifted_gaussians_beat_awkward_noise():
    hits = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        y = np.arange(300) % 2
        signal = rng.normal(size=(300, 5)) + 0.6 * y[:, None]
        scores = adjusted_did_classif(np.hstack([signal, noise_columns(rng, 300)]), y)
        hits.append(np.mean(np.argsort(-scores)[:5] < 5))
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_flag_beats_all_noise(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(2000) % 2
    flag = rng.random(2000) < np.where(y, 0.1, 0.01)
    scores = adjusted_did_classif(np.column_stack([flag, noise_columns(rng, 2000)]), y)
    assert scores.argmax() == 0


def test_a_rare_class_stays_in_a_small_sample():
    y = np.repeat([0, 1, 2], [1000, 1000, 3])
    X = np.random.default_rng(0).normal(size=(2003, 2)) + 30 * y[:, None]
    scorer = DIDScorer(metric="euclidean", sample_size=10, random_state=0).fit(X, y)
    assert (scorer.pairwise_adjusted_did_[2, :2] == 1).all()


def test_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    where = rng.integers(5000, size=20_000), rng.integers(50_000, size=20_000)
    X = sparse.csr_array((rng.random(20_000), where), shape=(5000, 50_000))
    tracemalloc.start()
    DIDScorer().fit(X, np.arange(5000) % 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * 5000 * 50_000


def test_the_scorer_agrees_with_the_functions():
    X, y = IRIS
    options = {"sample_size": 60, "random_state": 0}
    scorer = DIDScorer(n_features_to_select=2, **options).fit(X, y)
    assert scorer.did_ == did_score(X, y, **options)
    assert scorer.adjusted_did_ == adjusted_did_score(X, y, **options)
    assert_array_equal(scorer.feature_did_, did_classif(X, y, **options))
    assert_array_equal(scorer.feature_importances_, scorer(X, y))
    assert scorer.score(X, y) == pytest.approx(euclidean(X[:, 2:], y, **options))
    assert_allclose(scorer.centers_[1], X[y == 1].mean(axis=0))
    farthest = np.linalg.norm(X[y == 1] - scorer.centers_[1], axis=1).max()
    assert scorer.radii_[1] == pytest.approx(farthest)
    assert_array_equal(scorer.pairwise_did_, scorer.pairwise_did_.T)
    assert scorer.summary().to_frame("Class pairs").index[0] == "1 / 2"


def test_calling_the_scorer_leaves_it_unfitted():
    scorer = DIDScorer()
    assert_array_equal(scorer(*IRIS), adjusted_did_classif(*IRIS))
    assert vars(scorer) == vars(DIDScorer())


@pytest.mark.parametrize(
    ("step", "parameter"),
    [
        (SelectKBest(adjusted_did_classif), "k"),
        (SelectKBest(DIDScorer()), "k"),
        (DIDScorer(), "n_features_to_select"),
    ],
)
def test_selection_inside_a_grid_search(step, parameter):
    steps = [("scale", StandardScaler()), ("keep", step)]
    pipeline = Pipeline([*steps, ("model", KNeighborsClassifier())])
    search = GridSearchCV(pipeline, {f"keep__{parameter}": [1, 6]}, error_score="raise")
    search.fit(*load_wine(return_X_y=True))
    assert search.best_params_ == {f"keep__{parameter}": 6}
    assert search.best_score_ > 0.93


def test_preprocessing_is_tuned_with_no_classifier():
    pipeline = make_pipeline(StandardScaler(), DIDScorer())
    grid = {"standardscaler__with_std": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=StratifiedKFold(3), error_score="raise")
    X, y = make_overlapping_features(300, separations=[4, 0], random_state=0)
    assert search.fit(X * [1, 1000], y).best_params_["standardscaler__with_std"]
    with pytest.raises(ValueError, match="1 class.*StratifiedKFold"):
        search.set_params(cv=3).fit(*IRIS)


def test_the_discriminant_metric_scores_wide_noise_zero():
    scores = [
        adjusted_did_score(
            *make_overlapping_features(100, separations=[0] * 5000, random_state=seed),
            metric="discriminant",
            random_state=0,
        )
        for seed in range(8)
    ]
    assert abs(np.mean(scores)) < 0.05
    assert np.abs(scores).max() < 0.15


def test_the_discriminant_metric_is_not_diluted_by_noise_columns():
    X, y = make_overlapping_features(400, separations=[10] + [0] * 999, random_state=0)
    assert euclidean(X, y) < 0.2
    assert adjusted_did_score(X, y) > 0.9


def test_the_discriminant_metric_needs_four_rows_a_class():
    X, y = IRIS[0][47:], IRIS[1][47:]
    with pytest.warns(UserWarning, match="Class 0 of y has fewer than 4 rows"):
        scorer = DIDScorer(metric="discriminant", random_state=0).fit(X, y)
    assert_array_equal(scorer.classes_, [1, 2])


def test_overlapping_features_have_the_asked_gaps():
    X, y = make_overlapping_features(separations=[0, 3], n_classes=4, random_state=0)
    assert_array_equal(np.bincount(y), [750] * 4)
    assert_allclose(X[y == 2].mean(axis=0), [0, 6], atol=0.15)
    with pytest.raises(ValueError, match="separations"):
        make_overlapping_features(separations=[])


def test_by_default_only_the_adjusted_index_is_in_the_discriminant_space():
    X, y = load_wine(return_X_y=True)
    auto, plain = DIDScorer().fit(X, y), DIDScorer(metric="euclidean").fit(X, y)
    assert (auto.metric_, plain.metric_) == ("discriminant", "euclidean")
    assert auto.adjusted_did_ == adjusted_did_score(X, y, metric="discriminant")
    assert auto.adjusted_did_ != adjusted_did_score(X, y, random_state=1)
    assert auto.adjusted_did_ > 0.95 > 0.75 > plain.adjusted_did_
    for name in "did_", "pairwise_did_", "radii_", "feature_importances_":
        assert_array_equal(getattr(auto, name), getattr(plain, name))
    assert auto.score(X, y) == plain.adjusted_did_


def test_a_class_too_small_for_halves_gets_z_scores_and_stays():
    X, y = IRIS[0][47:], IRIS[1][47:]
    scorer = DIDScorer().fit(X, y)
    assert scorer.metric_ == "standardized"
    assert_array_equal(scorer.classes_, [0, 1, 2])
    assert scorer.adjusted_did_ == adjusted_did_score(X, y, metric="standardized")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_space_is_learnt_beyond_ten_thousand_columns(container):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    odds = np.full((200, 12_000), 0.01)
    odds[y == 1, -30:] = 0.5
    assert adjusted_did_score(container(rng.random(odds.shape) < odds), y) > 0.7


def test_a_sample_stands_for_many_rows_and_keeps_a_rare_class():
    y = np.arange(20_000) < 60
    X = np.random.default_rng(0).normal(size=(20_000, 3)) + 2 * y[:, None]
    scorer = DIDScorer().fit(X, y)
    assert "used 4,000 of the 20,000 rows" in repr(scorer.summary())
    whole = DIDScorer(sample_size=1.0).fit(X, y)
    assert "used" not in repr(whole.summary())
    assert scorer.adjusted_did_ == pytest.approx(whole.adjusted_did_, abs=0.05)
    values = did_samples(X, y, metric="discriminant")
    assert values.shape == (20_000,)
    distances = np.abs(X[~y].sum(axis=1) - 6)  # to the rare class's centre
    assert values[~y][distances < 1].mean() < 0.5 < values[~y][distances > 6].min()


def test_passing_the_scorer_as_scoring_is_told_what_to_do():
    with pytest.raises(TypeError, match="cannot be passed as scoring.*last step"):
        GridSearchCV(
            KNeighborsClassifier(), {}, scoring=DIDScorer(), error_score="raise"
        ).fit(*IRIS)
