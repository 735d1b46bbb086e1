import numpy as np
import pytest
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import estimate_accuracy
from sklearn_discern.datasets import make_balance_scale, make_overlapping_features
from sklearn_discern.separability import _learning_curves as accuracy


def ten_fold(X, y):
    models = [
        KNeighborsClassifier(),
        LinearDiscriminantAnalysis(),
        DecisionTreeClassifier(criterion="entropy", random_state=0),
    ]
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return np.mean([cross_val_score(m, scale(X), y, cv=folds) for m in models])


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
    monkeypatch.setattr(accuracy, "_POOL_ROWS", 300)
    extended = estimate_accuracy(X, y, random_state=0)
    monkeypatch.setattr(accuracy, "_DAMPING", 0)
    assert estimate_accuracy(X, y, random_state=0).accuracy < extended.accuracy - 0.02
    assert extended.accuracy == pytest.approx(ten_fold(X, y), abs=0.04)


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
    assert result.accuracy == pytest.approx(np.mean(y < 2), abs=0.005)
