"""Outliers, gaps, copies and rare flags must not mislead a search or a test."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from sklearn_discern import (
    DiscernibilitySelector,
    DiscernibilitySelectorCV,
    adjusted_did_test,
)
from sklearn_discern.selection import _did_criterion

criteria = pytest.mark.parametrize("criterion", ["neighbors", "discriminant", "did"])


def selected(X, y, weights=None, **options):
    selector = DiscernibilitySelector(random_state=0, **options)
    return selector.fit(X, y, weights).indices_.tolist()


@pytest.fixture
def shifted(rng):
    X, y = rng.normal(size=(400, 20)), np.arange(400) % 2
    X[:, 15] += 2 * y
    return X, y


@criteria
@pytest.mark.parametrize(
    ("share", "sentinels"),
    [(0.002, [1e37]), (0.05, [-999]), (0.05, [-999, 99999]), (0.2, [-99])],
)
def test_sentinels_do_not_hide_a_column(shifted, rng, criterion, share, sentinels):
    X, y = shifted
    X[:, 15] += 2 * y
    X[:, 3] += 0.4 * y
    n_odd = max(1, int(share * 400))
    X[rng.permutation(400)[:n_odd], 15] = np.resize(sentinels, n_odd)
    assert selected(X, y, criterion=criterion, n_features_to_select=1) == [15]


def test_a_sentinel_may_fill_most_of_a_column(shifted, rng):
    X, y = shifted
    X[:, 15] += 2 * y
    X[:, 3] += 0.4 * y
    X[rng.random(400) < 0.6, 15] = 999
    assert selected(X, y, n_features_to_select=1) == [15]


@criteria
def test_a_sentinel_does_not_hide_a_sparse_flag(shifted, rng, criterion):
    X, y = shifted
    X[:, 15] = rng.random(400) < 0.6 * y
    X[:20, 15] = -999
    X[:, 3] += 0.5 * y
    X = sparse.csr_array(X)
    assert selected(X, y, criterion=criterion, n_features_to_select=1) == [15]


@criteria
def test_outliers_that_mark_a_class_are_not_clipped_away(shifted, rng, criterion):
    X, y = shifted
    X[:, 15] = 1000 * (rng.random(400) < 0.5 * y) + rng.normal(size=400)
    flag = X.copy()
    flag[:, 15] = X[:, 15] > 500
    noisy, clean = (
        DiscernibilitySelector(1, criterion=criterion).fit(x, y) for x in (X, flag)
    )
    assert noisy.scores_ == pytest.approx(clean.scores_, abs=0.1)
    assert noisy.indices_.tolist() == [15]


@pytest.mark.parametrize("criterion", ["neighbors", "discriminant"])
def test_common_words_beat_words_of_a_few_documents(rng, criterion):
    y = np.arange(500) % 2
    rates = np.where(np.arange(400) < 5, 0.1 + 0.25 * y[:, None], 0.01)
    X = (rng.random((500, 400)) < rates) * rng.uniform(0.1, 0.5, (500, 400))
    X[:, 5:25] *= y[:, None]  # in one class only, but in two or three documents
    chosen = selected(
        sparse.csr_array(X), y, criterion=criterion, n_features_to_select=5
    )
    assert sorted(chosen) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("criterion", ["discriminant", "did"])
def test_zero_inflated_noise_seldom_passes_with_a_tiny_class(rng, criterion):
    y = np.arange(200) < 5
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(12):
            X = rng.lognormal(size=(200, 50)) * (rng.random((200, 50)) < 0.05)
            selected(X, y, criterion=criterion)
    assert len(caught) >= 11


def test_did_scores_only_the_most_relevant_when_a_step_is_large(shifted, monkeypatch):
    monkeypatch.setattr(_did_criterion, "MAX_CELLS", 1)
    assert selected(*shifted, criterion="did") == [15]


@criteria
def test_almost_empty_columns_do_not_win(shifted, rng, criterion):
    X, y = shifted
    X[:, :10][rng.random((400, 10)) < 0.99] = np.nan
    assert selected(X, y, criterion=criterion)[0] == 15


@criteria
def test_a_near_copy_with_gaps_loses_to_a_weaker_column(shifted, rng, criterion):
    X, y = shifted
    X[:, 6] += 0.8 * y
    X[:, 7] = X[:, 15] + 0.1 * rng.normal(size=400)
    X[rng.random(400) < 0.2, 7] = np.nan
    assert selected(X, y, criterion=criterion, n_features_to_select=2)[1] == 6


@criteria
@pytest.mark.parametrize(
    ("kind", "discrete"),
    [
        ("balanced", True),
        ("whole", True),
        ("uneven", True),
        ("repeated", True),
        ("repeated", False),
    ],
)
def test_weights_and_copies_do_not_make_noise_useful(rng, criterion, kind, discrete):
    X, y = rng.random((300, 8)), np.arange(300) < 30
    X = X < 0.5 if discrete else X
    weights = {
        "balanced": compute_sample_weight("balanced", y),
        "whole": 3 + 24 * y,
        "uneven": rng.uniform(0.5, 20, 300),
    }.get(kind)
    if kind == "repeated":
        X, y = X.repeat(1 + 8 * y, axis=0), y.repeat(1 + 8 * y)
    with pytest.warns(UserWarning, match="chance"):
        assert len(selected(X, y, weights, criterion=criterion)) == 1


@criteria
def test_a_table_of_counts_keeps_its_evidence(criterion):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2)
    counts = [210, 52, 190, 47, 61, 201, 58, 180]
    assert selected(X, np.repeat([0, 1], 4), counts, criterion=criterion) == [1]


@criteria
def test_copies_of_discrete_columns_keep_the_evidence(rng, criterion):
    flags = rng.integers(2, size=(600, 3))
    y = rng.random(600) < np.where(flags[:, 2], 0.9, 0.1)
    assert selected(np.tile(flags, 4), y, criterion=criterion) == [2]


def test_an_interaction_within_one_group_is_found(rng):
    X = rng.normal(size=(300, 60))
    y = (X[:, 7] > 0) ^ (X[:, 41] > 0)
    assert selected(X, y, feature_groups=[[7, 41]]) == [7, 41]


def test_a_perfect_separator_is_significant_among_flags_or_few_rows(rng):
    for X in 1.0 * (rng.random((60, 200)) < 0.15), rng.normal(size=(20, 200)):
        y = np.arange(len(X)) < 10
        X[:, 0] = y
        assert adjusted_did_test(X, y, random_state=0)[1][0] < 0.05 / 200


@criteria
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_column_that_tells_the_class_only_by_its_gaps_is_used(
    rng, criterion, container
):
    y, X = np.arange(300) % 2, rng.normal(size=(300, 6))
    X[rng.random(300) < 0.2, 1] = np.nan
    X[rng.random(300) < 0.15 + 0.5 * y, 2] = np.nan
    assert selected(container(X), y, criterion=criterion) == [2]


@pytest.mark.parametrize("selector", [DiscernibilitySelector, DiscernibilitySelectorCV])
def test_a_pick_whose_gaps_decide_the_class_is_called_a_leak(rng, selector):
    y, X = np.arange(300) % 2, rng.normal(size=(300, 4))
    X[rng.random(300) < 0.01 + 0.98 * y, 2] = np.nan
    with pytest.warns(UserWarning, match="column 2 is missing.*leak") as caught:
        fitted = selector(max_false_picks=0.05).fit(X, y)
    assert len(caught) == 1
    assert fitted.indices_.tolist() == [2]


def test_gaps_by_subject_do_not_pass_for_telling(rng):
    groups = np.arange(16).repeat(30)
    y, X = groups % 2, rng.normal(size=(480, 40))
    X[(rng.random((16, 40)) < 0.4)[groups]] = np.nan
    by_case, by_row = (
        DiscernibilitySelector(1).fit(X, y, groups=x).expected_false_
        for x in (groups, None)
    )
    assert np.sum(by_case <= 1) <= 4
    assert np.sum(by_row <= 1) > 15


@pytest.mark.parametrize(("scoring", "rare"), [("roc_auc", 40), ("roc_auc_ovr", 3)])
def test_a_scorer_that_fails_on_a_fold_is_explained(rng, scoring, rare):
    y = np.arange(3).repeat([40, 40, rare])
    X = rng.normal(size=(len(y), 3)) + y[:, None]
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(ValueError, match="scoring fails on a fold .* of the 3 classes"),
    ):
        DiscernibilitySelectorCV(scoring=scoring).fit(X, y)


def test_a_sure_pick_is_not_called_noise(rng):
    y, sure = np.arange(60) % 2, 0
    for _ in range(30):
        X = rng.normal(size=(60, 100))
        X[:, 0] += y
        with warnings.catch_warnings(record=True, action="always") as caught:
            fitted = DiscernibilitySelector().fit(X, y)
        if fitted.expected_false_[fitted.indices_].min() < 0.01:
            sure += 1
            assert not caught
            assert "No feature gains" not in str(fitted.summary())
    assert sure >= 5
