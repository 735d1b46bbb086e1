"""DIDScorer on frames as people have them, and its account of each pair."""

import tracemalloc
from functools import partial
from itertools import combinations

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

from sklearn_discern import (
    DIDScorer,
    DiscernibilityDisplay,
    adjusted_did_classif,
    adjusted_did_score,
    adjusted_did_test,
    did_score,
    estimate_accuracy,
)
from sklearn_discern.separability import _features

METRICS = ["euclidean", "standardized", "discriminant"]
euclidean = partial(adjusted_did_score, metric="euclidean")
Scorer = partial(DIDScorer, random_state=0)
y = np.arange(300) % 3


@pytest.fixture
def frame():
    """`job` tells class 0 from the others, and `income` class 2."""
    rng = np.random.default_rng(0)
    job = np.where(rng.random(300) < np.where(y == 0, 0.9, 0.1), "clerk", "cook")
    job = np.where(rng.random(300) < 0.1, None, job)
    income = rng.normal(size=300) + 3 * (y == 2)
    income[::10] = np.nan
    return pd.DataFrame(
        {
            "town": [f"t{k}" for k in rng.integers(50, size=300)],
            "income": 1000 * income,
            "job": job,
            "owner": rng.random(300) < 0.3 + 0.2 * y,
        }
    )


def dummies(column):
    return pd.get_dummies(column.fillna("missing")).to_numpy(float)


def results(scorer):
    names = "feature_importances_ feature_did_ pairwise_adjusted_did_ pair_features_"
    return np.concatenate([getattr(scorer, name).ravel() for name in names.split()])


def test_a_category_scores_as_its_indicators_together(frame):
    scorer = Scorer().fit(frame, y)
    job = dummies(frame["job"])
    assert scorer.feature_importances_[2] == pytest.approx(euclidean(job, y))
    assert scorer.feature_did_[2] == pytest.approx(did_score(job, y))
    assert_array_equal(scorer.ranking_, [4, 1, 2, 3])
    assert_allclose(np.maximum(scorer(frame, y), 0), scorer.feature_importances_)
    assert np.isnan(scorer.centers_[:, [0, 2]]).all()
    assert_allclose(scorer.centers_[:, 1], frame["income"].groupby(y).mean())


@pytest.mark.parametrize("metric", METRICS[:2])
def test_all_the_columns_score_as_their_encoding(frame, metric):
    numbers = [frame[[name]].to_numpy(float) for name in ("income", "owner")]
    parts = [*numbers, dummies(frame["job"]), dummies(frame["town"])]
    if metric == "standardized":
        parts = [x / np.sqrt(np.nanvar(x, axis=0).sum()) for x in parts]
    scorer = Scorer(metric=metric).fit(frame, y)
    assert scorer.adjusted_did_ == pytest.approx(euclidean(np.hstack(parts), y))


@pytest.mark.parametrize("metric", METRICS[1:])
def test_every_spelling_of_a_category_gives_one_result(frame, metric):
    expected = results(Scorer(metric=metric).fit(frame, y))
    levels = ["unused", "cook", "clerk"]
    polars = pl.DataFrame(
        frame.astype(object).where(frame.notna(), None).to_dict("list")
    )
    for X in (
        frame.astype({"job": pd.CategoricalDtype(levels), "town": "category"}),
        frame.astype({"job": "string"}),
        polars,
        polars.cast({"job": pl.Enum(levels), "town": pl.Categorical}),
        frame.to_numpy(),
    ):
        assert_allclose(results(Scorer(metric=metric).fit(X, y)), expected)
    coded = frame.assign(job=frame["job"].map({"clerk": 7, "cook": 2}))
    named = Scorer(metric=metric, categorical_features=["job", "town"]).fit(coded, y)
    assert_allclose(results(named), expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("column", ["job", "income"])
def test_score_uses_the_selected_columns(frame, metric, column):
    X = frame[["town", column]]
    scorer = Scorer(metric=metric, n_features_to_select=1).fit(X, y)
    alone = Scorer(metric=metric).fit(frame[[column]], y)
    assert scorer.score(X, y) == pytest.approx(alone.adjusted_did_)
    assert alone.adjusted_did_ > 0.25


def test_transform_keeps_the_dtypes_and_takes_new_levels(frame):
    frame = frame.astype({"job": "category", "town": "category"})
    scorer = Scorer(n_features_to_select=3).fit(frame, y)
    later = frame.assign(job=frame["job"].cat.rename_categories({"cook": "pilot"}))
    pd.testing.assert_frame_equal(scorer.transform(later), later.iloc[:, 1:])
    assert scorer.score(later, y) == pytest.approx(scorer.score(frame, y), abs=0.01)
    with pytest.raises(ValueError, match="same order"):
        scorer.transform(frame.iloc[:, ::-1])
    model = make_pipeline(scorer, HistGradientBoostingClassifier(max_iter=5))
    assert model.fit(frame, y).score(frame, y) > 0.75


def test_transform_follows_the_container_and_set_output(frame):
    X = pl.DataFrame({"town": list(frame["town"]), "y": y, "k": list("ab" * 150)})
    X = X.cast({"town": pl.Categorical})
    scorer = Scorer().fit(X, y)
    assert scorer.transform(X).schema == X.schema
    assert scorer.set_output(transform="polars").transform(X).schema == X.schema
    assert list(scorer.set_output(transform="pandas").transform(X)) == X.columns
    rows = [list(row) for row in X.rows()]
    assert Scorer().fit_transform(rows, y).tolist() == rows


@pytest.mark.parametrize(
    "options", [{"metric": "euclidean"}, {"metric": "standardized", "ranks": True}]
)
def test_weights_equal_repeated_rows(frame, options):
    weights = np.arange(300) % 4
    repeated = frame.loc[frame.index.repeat(weights)], y.repeat(weights)
    assert_allclose(
        results(Scorer(**options).fit(frame, y, weights)),
        results(Scorer(**options).fit(*repeated)),
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, da.from_array])
def test_the_discriminant_metric_fills_and_marks_gaps(container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) + (y == 1)[:, None]
    gaps = rng.random(300) < np.where(y == 0, 0.8, 0.1)
    X[gaps, 0] = np.nan
    filled = np.column_stack([np.nan_to_num(X, nan=np.nanmean(X[:, 0])), gaps])
    expected = adjusted_did_score(filled, y, metric="discriminant", random_state=0)
    scorer = Scorer(metric="discriminant").fit(container(X), y)
    assert scorer.adjusted_did_ == pytest.approx(expected, abs=0.01)
    assert_allclose(scorer.centers_[0], np.nanmean(X[y == 0], axis=0))


@pytest.mark.parametrize("metric", METRICS)
def test_many_levels_stay_sparse_and_their_noise_scores_zero(metric):
    labels = np.arange(9000) % 2
    X = np.random.default_rng(0).integers(3000, size=(9000, 1))
    tracemalloc.start()
    scorer = Scorer(metric=metric, categorical_features=[0]).fit(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * 9000 * 3000
    assert abs(scorer.adjusted_did_) < 0.01


def test_the_discriminant_metric_sees_a_signal_in_many_levels():
    X = np.random.default_rng(0).integers(200, size=(2000, 1))
    scorer = Scorer(metric="discriminant", categorical_features=[0])
    assert scorer.fit(X, X[:, 0] % 2).adjusted_did_ > 0.95


def test_what_is_no_category_is_refused_by_name(frame):
    with pytest.raises(ValueError, match="'town', 'job'.*holds text"):
        Scorer(categorical_features=None).fit(frame, y)
    scorer = Scorer(categorical_features=[0]).fit(np.eye(3)[y], y)
    with pytest.raises(ValueError, match="categorical_features needs a data frame"):
        scorer.score(sparse.csr_array(np.eye(3)[y]), y)


def test_mostly_missing_noise_does_not_win():
    rng = np.random.default_rng(0)
    labels, X = np.arange(500) % 2, rng.normal(size=(500, 205))
    X[:, :5] += labels[:, None]
    X[:, 5:][rng.random((500, 200)) < 0.98] = np.nan
    scorer = Scorer(n_features_to_select=5).fit(X, labels)
    assert_array_equal(scorer.get_support(indices=True), range(5))
    assert scorer.pair_features_[0, 1].max() < 5
    assert np.argsort(-adjusted_did_classif(X, labels))[:5].max() < 5
    assert_allclose(scorer.summary().columns["present"][:5], 1)


@pytest.mark.parametrize("cells", [1, 2**19])
def test_pair_features_are_the_best_for_that_pair_alone(frame, cells, monkeypatch):
    monkeypatch.setattr(_features, "BLOCK_CELLS", cells)
    frame = frame.assign(copy=frame["income"])
    scorer = Scorer().fit(frame, y)
    for a, b in combinations(range(3), 2):
        pair = np.isin(y, [a, b])
        scores = Scorer()(frame[pair], y[pair])
        best = np.argsort(-scores.round(12), kind="stable")[:3]
        assert_array_equal(scorer.pair_features_[[a, b], [b, a]], [best, best])
        assert_allclose(scorer.pair_importances_[a, b], scores[best])
    assert_array_equal(scorer.pair_features_[1, 1], -1)
    table = scorer.summary().to_frame("Class pairs")["best features"]
    assert table["0 / 1"].startswith(f"job: {scorer.pair_importances_[0, 1, 0]:.2f}")


def test_too_few_columns_leave_places_empty():
    scorer = Scorer().fit(y[:, None], y)
    assert_array_equal(scorer.pair_features_[0, 1], [0, -1, -1])
    assert_array_equal(scorer.pair_importances_[0, 1], [1, np.nan, np.nan])
    assert set(scorer.summary().to_frame("Class pairs")["best features"]) == {
        "x0: 1.00"
    }


def test_the_display_names_each_pairs_best_feature(frame):
    scorer = Scorer().fit(frame.rename(columns={"job": r"$\job$"}), y)
    display = DiscernibilityDisplay.from_estimator(scorer)
    display.figure_.canvas.draw()
    assert [x.get_text() for x in display.feature_text_[1]] == [r"$\job$", "", "income"]
    assert display.plot(display.ax_, include_features=False).feature_text_ is None
    plt.close(display.figure_)


def test_a_sample_and_new_levels_score_as_their_indicators(frame):
    X, weights = frame[["town"]], 0.5 + np.arange(300) % 4
    scorer = Scorer(sample_size=100).fit(X, y, weights)
    options = {"sample_size": 100, "sample_weight": weights, "random_state": 0}
    indicators = dummies(X["town"])
    assert scorer(X, y, weights) == pytest.approx(euclidean(indicators, y, **options))
    later = X.replace({"t0": "new"})
    assert scorer.score(later, y, weights) == pytest.approx(
        euclidean(indicators[:, 1:], y, **options)
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, da.from_array])
def test_a_number_that_tells_only_by_its_gaps_scores_as_their_marker(container):
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    gaps = rng.random(600) < np.where(labels, 0.7, 0.1)
    noise = rng.normal(size=(600, 2))
    X = np.c_[noise[:, 0] + labels, np.where(gaps, np.nan, noise[:, 1]), gaps]
    scores = adjusted_did_classif(container(X), labels)
    assert scores[1] == pytest.approx(scores[2], abs=0.01)
    assert scores[1] > scores[0]
    assert adjusted_did_test(X, labels, n_permutations=19)[1][1] <= 0.05


@pytest.mark.parametrize("column", ["income", "job"])
def test_a_picked_column_whose_gaps_decide_the_class_is_a_likely_leak(frame, column):
    frame[column] = frame[column].ffill().bfill().where(y > 0)
    test = partial(adjusted_did_test, n_permutations=2)
    for score in Scorer().fit, Scorer(), adjusted_did_classif, test:
        with pytest.warns(UserWarning, match=f"column '{column}' .*likely leak"):
            score(frame, y)
    assert Scorer(n_features_to_select=1).fit(frame.assign(y=y), y).support_[-1]


def test_gaps_that_fall_by_chance_score_about_zero():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 200)) < 0.3, np.nan, rng.normal(size=(300, 200)))
    scores = adjusted_did_classif(X, y)
    assert abs(scores.mean()) < 0.01
    assert scores.max() < 0.1


@pytest.mark.parametrize("library", ["pandas", "polars", "dask"])
@pytest.mark.parametrize(
    "score",
    [
        adjusted_did_score,
        lambda X, y: adjusted_did_classif(X, y)[:4],
        lambda X, y: Scorer().fit(X, y).pairwise_adjusted_did_,
        lambda X, y: estimate_accuracy(X, y, random_state=0).score,
    ],
)
def test_identifiers_and_dates_of_sorted_rows_change_nothing(frame, score, library):
    frame, labels = frame.iloc[np.argsort(y)].reset_index(drop=True), np.sort(y)
    raw = frame.assign(row=np.arange(300), day=pd.date_range("2020", periods=300))
    if library == "polars":
        raw = pl.from_pandas(raw)
    elif library == "dask":
        raw = dd.from_pandas(raw, npartitions=2)
    with pytest.warns(UserWarning, match="set aside.*'row'.*'day'") as caught:
        actual = score(raw, labels)
    assert len(caught) == 1
    assert_allclose(actual, score(frame, labels))


def test_the_test_takes_categories_and_sets_identifiers_aside(frame):
    raw = frame.assign(row=np.argsort(np.argsort(y, kind="stable")))
    with pytest.warns(UserWarning, match="set aside.*'row'"):
        scores, pvalues = adjusted_did_test(raw, y, n_permutations=99, random_state=0)
    assert_allclose(scores[:4], adjusted_did_classif(frame, y))
    assert_array_equal(pvalues <= 0.01, [False, True, True, True, False])
    assert (scores[4], pvalues[4]) == (0, 1)
