"""Seeded outcomes on problems that are just within reach, to notice a worse search.

Each bound lies three standard errors from the mean over other seeds.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from sklearn_discern import DiscernibilitySelector, DiscernibilitySelectorCV


def picks(X, y, count="auto", **options):
    selector = DiscernibilitySelector(count, random_state=0, **options)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return selector.fit(X, y).indices_


@pytest.mark.parametrize(
    ("criterion", "least"), [("discriminant", 117), ("neighbors", 89)]
)
def test_weak_shifts_among_many_columns_are_found(rng, criterion, least):
    y, found = np.arange(80) % 2, 0
    for _ in range(20):
        X = rng.normal(size=(80, 500))
        X[:, :10] += 0.8 * y[:, None]
        found += np.sum(picks(X, y, 10, criterion=criterion) < 10)
    assert found >= least


def test_faint_differences_of_spread_are_found(rng):
    y, found = np.arange(200) % 2, 0
    for _ in range(12):
        X = rng.normal(size=(200, 60))
        X[:, :3] *= 1 + y[:, None]
        found += np.sum(picks(X, y, 3) < 3)
    assert found >= 14


def test_a_noisy_exclusive_or_is_found(rng):
    found = 0
    for _ in range(12):
        X = rng.normal(size=(300, 40))
        y = (X[:, 0] * X[:, 1] > 0) ^ (rng.random(300) < 0.2)
        found += picks(X, y).tolist() == [0, 1]
    assert found >= 9


@pytest.mark.parametrize("criterion", ["discriminant", "neighbors"])
def test_the_stop_takes_modest_shifts_and_little_noise(rng, criterion):
    y, found = np.arange(200) % 2, []
    for _ in range(12):
        X = rng.normal(size=(200, 30))
        X[:, :4] += 0.7 * y[:, None]
        found.extend(picks(X, y, criterion=criterion))
    assert np.sum(np.less(found, 4)) >= {"discriminant": 36, "neighbors": 30}[criterion]
    assert np.sum(np.greater(found, 3)) <= 4


def test_ten_pixels_tell_the_digits():
    X, y = load_digits(return_X_y=True)
    X = X[:, picks(X[:1000:2], y[:1000:2], 10)]
    score = KNeighborsClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    assert score > 0.86


def sizes(rng, n_rows, shifts, noise=0.1):
    """Measurements that all follow an animal's size, and then columns of noise."""
    y = np.arange(n_rows) % 2
    X = rng.normal(size=(n_rows, 10))
    X[:, : len(shifts)] *= noise
    X[:, : len(shifts)] += rng.normal(size=(n_rows, 1)) + np.outer(y, shifts)
    return X, y


@pytest.mark.parametrize(
    "selector",
    [
        DiscernibilitySelector(),
        DiscernibilitySelector(2),
        DiscernibilitySelector(criterion="discriminant"),
        DiscernibilitySelectorCV(max_features=4),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shifts", [[1, 0.4], [0.25, -0.25]])
def test_a_contrast_of_correlated_columns_is_found(rng, selector, shifts):
    X, y = sizes(rng, 1200, shifts)
    X = selector.fit(X[:200], y[:200]).transform(X)
    score = LinearDiscriminantAnalysis().fit(X[:200], y[:200]).score(X[200:], y[200:])
    assert score > 0.94
    assert getattr(selector, "corrected_score_", score) == pytest.approx(
        score, abs=0.04
    )


def test_correlated_columns_without_a_contrast_add_nothing(rng):
    found = [len(picks(*sizes(rng, 200, [1.5] * 6))) for _ in range(10)]
    assert sum(found) <= 10 + 3


@pytest.mark.parametrize("criterion", ["neighbors", "discriminant", "did"])
def test_a_category_of_many_small_levels_beats_chance(rng, criterion):
    level = np.arange(100) % 20
    X = pd.DataFrame(rng.normal(size=(100, 5))).add_prefix("x")
    selector = DiscernibilitySelector(criterion=criterion)
    selector.fit(X.assign(level=level.astype(str)), level % 4)
    assert selector.indices_.tolist() == [5]


def test_the_trial_of_the_neighbors_ends_soon_on_many_rows(rng):
    X = rng.normal(size=(2000, 12))
    selector = DiscernibilitySelectorCV(cv=2).fit(X, X[:, 0] * X[:, 1] > 0)
    assert selector.indices_.tolist() == [0, 1]
    assert selector.cv_results_["n_features"].tolist() == [1, 2, 3]
