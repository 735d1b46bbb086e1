"""Outliers, gaps, copies and rare flags must not mislead a search or a test."""

import numpy as np
import pytest

from sklearn_discern import DiscernibilitySelector, adjusted_did_test

criteria = pytest.mark.parametrize("criterion", ["neighbors", "did"])


def selected(X, y, weights=None, **options):
    selector = DiscernibilitySelector(random_state=0, **options)
    return selector.fit(X, y, weights).indices_.tolist()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shifted(rng):
    X, y = rng.normal(size=(600, 20)), np.arange(600) % 2
    X[:, 15] += 2 * y
    return X, y


def test_one_outlier_does_not_hide_a_column(shifted):
    X, y = shifted
    X[0, 15] = 9999
    assert selected(X, y) == [15]


@criteria
def test_almost_empty_columns_do_not_win(shifted, rng, criterion):
    X, y = shifted
    X[:, :10][rng.random((600, 10)) < 0.99] = np.nan
    assert selected(X, y, criterion=criterion)[0] == 15


@criteria
def test_a_near_copy_with_gaps_loses_to_a_weaker_column(shifted, rng, criterion):
    X, y = shifted
    X[:, 6] += 0.8 * y
    X[:, 7] = X[:, 15] + 0.1 * rng.normal(size=600)
    X[rng.random(X.shape) < 0.2] = np.nan
    assert selected(X, y, criterion=criterion, n_features_to_select=2)[1] == 6


def test_weights_do_not_make_discrete_noise_useful(rng):
    X, y = rng.random((300, 12)) < 0.5, np.arange(300) < 30
    with pytest.warns(UserWarning, match="chance"):
        assert len(selected(X, y, np.full(300, 3.0))) == 1


@criteria
def test_copies_of_discrete_columns_keep_the_evidence(rng, criterion):
    flags = rng.integers(2, size=(3000, 3))
    y = rng.random(3000) < np.where(flags[:, 2], 0.9, 0.1)
    assert selected(np.tile(flags, 4), y, criterion=criterion) == [2]


def test_an_interaction_within_one_group_is_found(rng):
    X = rng.normal(size=(600, 60))
    y = (X[:, 7] > 0) ^ (X[:, 41] > 0)
    assert selected(X, y, feature_groups=[[7, 41]]) == [7, 41]


def test_a_perfect_separator_is_significant_among_flags_or_few_rows(rng):
    for X in 1.0 * (rng.random((200, 2000)) < 0.05), rng.normal(size=(20, 2000)):
        y = np.arange(len(X)) < 10
        X[:, 0] = y
        assert adjusted_did_test(X, y, random_state=0)[1][0] < 0.05 / 2000
