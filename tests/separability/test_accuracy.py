import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import estimate_accuracy
from sklearn_discern.datasets import make_balance_scale, make_overlapping_features
from sklearn_discern.separability import _accuracy


def ten_fold(X, y, scoring="accuracy"):
    models = [
        KNeighborsClassifier(),
        LinearDiscriminantAnalysis(),
        DecisionTreeClassifier(criterion="entropy", random_state=0),
    ]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return np.mean(
        [cross_val_score(m, scale(X), y, cv=folds, scoring=scoring) for m in models]
    )


@pytest.mark.parametrize(
    "data",
    [
        datasets.load_wine(return_X_y=True),
        datasets.make_circles(500, noise=0.1, random_state=0),
        make_balance_scale(),
        make_overlapping_features(600, separations=[0] * 5, random_state=0),
    ],
)
def test_the_interval_holds_the_cross_validated_accuracy(data):
    result = estimate_accuracy(*data, random_state=0)
    low, high = result.interval
    assert low < ten_fold(*data) < high < low + 0.1
    assert result.baseline == np.unique(data[1], return_counts=True)[1].max() / len(
        data[1]
    )


def test_the_learning_curve_makes_up_for_a_small_sample(monkeypatch):
    X, y = datasets.load_digits(return_X_y=True)
    X = X[:, 16:48]
    monkeypatch.setattr(_accuracy, "SAMPLE_ROWS", 300)
    extended = estimate_accuracy(X, y, random_state=0)
    monkeypatch.setattr(_accuracy, "_DAMPING", 0)
    assert estimate_accuracy(X, y, random_state=0).score < extended.score - 0.02
    assert extended.score == pytest.approx(ten_fold(X, y), abs=0.04)


def test_constant_data_score_the_baseline():
    result = estimate_accuracy(np.full((10, 2), 0.1), [0] * 7 + [1] * 3)
    assert str(result) == "accuracy 0.700 (0.700 to 0.700), baseline 0.700"


def test_the_smallest_problem_has_a_wide_interval():
    low, high = estimate_accuracy(
        [[0], [1], [8], [9]], [0, 0, 1, 1], random_state=0
    ).interval
    assert high - low > 0.4


def test_rare_classes_count_for_no_more_than_their_rows():
    y = np.concatenate([np.arange(20_000) % 2, np.repeat(np.arange(2, 302), 3)])
    X = (
        np.random.default_rng(0).normal(size=(len(y), 2))
        + 20 * np.minimum(y, 2)[:, None]
    )
    result = estimate_accuracy(X, y, random_state=0)
    assert result.score == pytest.approx(np.mean(y < 2), abs=0.005)


def shifted(y, width, n_shifted, shift):
    X = np.random.default_rng(0).normal(size=(len(y), width))
    X[:, :n_shifted] += shift * y[:, None]
    return X


@pytest.mark.parametrize("width", [85, 110])
def test_the_interval_covers_with_about_as_many_columns_as_rows(width):
    y = np.arange(100) % 2
    X = shifted(y, width, 10, 1.2)
    low, high = estimate_accuracy(X, y, random_state=0).interval
    assert low < ten_fold(X, y) < high < low + 0.14


def test_tied_neighbours_do_not_follow_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 500)
    X = rng.random((1000, 2)) < np.where(y, 0.75, 0.25)[:, None]
    orders = np.arange(1000), np.arange(1000)[::-1], rng.permutation(1000)
    found = [estimate_accuracy(X[i], y[i], random_state=0).score for i in orders]
    assert found == pytest.approx([0.74] * 3, abs=0.04)  # 0.75 is the best possible


@pytest.mark.parametrize(
    ("scoring", "baseline"), [("balanced_accuracy", 1 / 3), ("roc_auc", 0.5)]
)
def test_other_scores_follow_their_cross_validation(scoring, baseline):
    y = np.repeat([0, 1, 2], [400, 140, 60])
    X = shifted(y, 3, 1, 1.5)
    result = estimate_accuracy(X, y, scoring=scoring, random_state=0)
    low, high = result.interval
    assert low < ten_fold(X, y, scoring.replace("auc", "auc_ovr")) < high < low + 0.1
    assert (result.baseline, result.scoring) == (baseline, scoring)


@pytest.mark.parametrize(("shift", "has_signal"), [(1.4, True), (0, False)])
def test_a_rare_class_shows_with_the_default_scoring(shift, has_signal):
    y = np.arange(4000) < 200
    result = estimate_accuracy(shifted(y, 2, 1, shift), y, random_state=0)
    assert result.score < result.baseline
    assert (result.roc_auc.interval[0] > 0.6) == has_signal
    assert (result.roc_auc.interval[0] < 0.5) != has_signal
    assert f"ROC AUC {result.roc_auc.score:.3f}" in str(result)


def test_frames_score_as_their_usual_encoding():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    job = np.where(rng.random(400) < 0.2 + 0.6 * y, "clerk", "cook")
    x = np.where(rng.random(400) < 0.1 + 0.5 * y, np.nan, rng.normal(size=400) + y)
    frame = pd.DataFrame({"job": job, "x": x})
    result = estimate_accuracy(frame, y, random_state=0)
    encoded = np.c_[job == "cook", np.nan_to_num(x, nan=np.nanmean(x)), np.isnan(x)]
    assert result.interval[0] < ten_fold(encoded, y) < result.interval[1]
    polars = pl.DataFrame({"job": job, "x": x}).cast(
        {"job": pl.Enum(["cook", "clerk"])}
    )
    assert estimate_accuracy(polars, y, random_state=0) == result
    coded = np.c_[job == "cook", x]
    assert (
        estimate_accuracy(coded, y, categorical_features=[0], random_state=0) == result
    )
    as_sparse = estimate_accuracy(sparse.csr_array(coded), y, random_state=0)
    assert as_sparse == estimate_accuracy(coded, y, random_state=0)


def test_many_levels_show_their_signal_and_no_more():
    rng = np.random.default_rng(0)
    X = rng.integers(200, size=(1000, 1))
    options = {"categorical_features": [0], "random_state": 0}
    assert estimate_accuracy(X, X[:, 0] % 2, **options).score > 0.95
    noise = estimate_accuracy(X, rng.integers(2, size=1000), **options)
    assert noise.score == pytest.approx(0.5, abs=0.05)


def test_an_unknown_scoring_is_refused():
    with pytest.raises(ValueError, match="scoring must be one of.*'roc_auc'"):
        estimate_accuracy([[0], [1], [8], [9]], [0, 0, 1, 1], scoring="f1")


def test_the_credits_give_scikit_learns_auc_and_delongs_variance():
    codes = np.repeat([0, 1], [60, 15])
    x = shifted(codes, 1, 1, 1)[:, 0].round(1)
    found = _accuracy._Predictions(codes, np.full(75, 1 / 75), None, None, None, 1.0)
    shares = 1 / (2 * np.bincount(codes)[codes])
    credits = _accuracy._credits(np.column_stack([-x, x]), found, shares, "roc_auc")
    auc = roc_auc_score(codes, x)
    assert shares @ credits == pytest.approx(auc)
    wins = (np.sign(x[60:, None] - x[:60]) + 1) / 2
    delong = wins.mean(axis=1).var() / 15 + wins.mean(axis=0).var() / 60
    assert np.sum((shares * (credits - auc)) ** 2) == pytest.approx(delong)


def test_a_sample_of_wide_data_does_not_starve_lda(monkeypatch):
    y = np.arange(1500) % 2
    X = shifted(y, 100, 5, 2)
    expected = estimate_accuracy(X, y, random_state=0).score
    monkeypatch.setattr(_accuracy, "_LEAST_ROWS", 100)
    monkeypatch.setattr(_accuracy, "_MODEL_CELLS", 10_000)
    found = estimate_accuracy(X, y, random_state=0)
    assert found.score == pytest.approx(expected, abs=0.03)
