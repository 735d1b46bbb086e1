"""Scores of ranks, and the columns that get them by default."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from sklearn_discern import (
    DIDScorer,
    adjusted_did_classif,
    adjusted_did_score,
    adjusted_did_test,
    did_classif,
)

y = np.arange(1000) % 2
did_test = partial(adjusted_did_test, n_permutations=5, random_state=0)


@pytest.fixture
def X():
    values = np.random.default_rng(0).normal(size=(1000, 4))
    values[:, 1] += 3 * y
    return values


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_ranks_are_scipys(X, container):
    X = X.round()
    X[::7, 1], X[:, 2], X[:, 3] = np.nan, 0.1, np.nan
    ranks, data = stats.rankdata(X, axis=0, nan_policy="omit"), container(X)
    expected = adjusted_did_classif(ranks, y, ranks=False)
    assert_allclose(adjusted_did_classif(data, y, ranks=True), expected, atol=1e-12)
    assert_allclose(did_test(data, y, ranks=True), did_test(ranks, y), atol=1e-12)
    assert_allclose(DIDScorer(ranks=True)(data, y), DIDScorer()(ranks, y), atol=1e-12)
    assert_allclose(sparse.csr_array(data).toarray(), X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weighted_ranks_are_those_of_repeated_rows(X, container):
    X, weights = X.round(1), np.arange(1000) % 3
    assert_allclose(
        adjusted_did_classif(container(X), y, ranks=True, sample_weight=weights),
        adjusted_did_classif(X.repeat(weights, axis=0), y.repeat(weights), ranks=True),
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_flag", [False, True])
@pytest.mark.parametrize(("step", "value"), [(1000, 999999), (21, -999), (3, -999)])
def test_a_sentinel_does_not_hide_a_column(X, container, is_flag, step, value):
    X[:, 1] = X[:, 1] > 1.5 if is_flag else X[:, 1]
    X[1::step, 1] = value
    auto, plain, ranked = (
        DIDScorer(ranks=x).fit(container(X), y) for x in ("auto", False, True)
    )
    assert plain.feature_importances_[1] < 0.01
    assert auto.feature_importances_[1] > (0.15 if step == 3 else 0.7)
    expected = np.where(
        np.arange(4) == 1, ranked.feature_importances_, plain.feature_importances_
    )
    assert_allclose(auto.feature_importances_, expected)
    assert auto.pair_features_[0, 1].tolist().count(1) == 1
    assert auto.pair_importances_[0, 1, 0] == pytest.approx(expected[1])
    assert "Extreme values dominate 'x1'" in repr(auto.summary())
    assert_allclose(auto.feature_did_, did_classif(X, y))
    assert_allclose(ranked.centers_, plain.centers_)


def test_every_adjusted_score_withstands_a_sentinel_beside_text(X):
    X[1, 1] = 999999
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    frame.insert(0, "text", list("uuvv" * 250))
    assert adjusted_did_classif(frame, y)[2] > 0.7
    assert adjusted_did_score(frame, y) > 0.7
    scores, pvalues = did_test(frame, y)
    assert_allclose(scores, adjusted_did_classif(frame, y))
    assert pvalues.argmin() == 2


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, partial(da.from_array, chunks=7000)]
)
def test_lone_values_are_found_in_any_number_of_rows_and_columns(container):
    labels = np.arange(10_000) % 2
    X = np.random.default_rng(0).normal(size=(10_000, 80)) + 4 * labels[:, None]
    X[9000 + np.arange(80), np.arange(80)] = 1e9
    assert adjusted_did_classif(container(X), labels).min() > 0.8


def test_ordinary_columns_are_scored_as_they_are(X):
    rng = np.random.default_rng(1)
    skewed = np.exp(X[:, 0] / 2 + y), rng.random(1000) < 0.01, rng.poisson(0.2 + y)
    X = np.column_stack([X, *skewed, np.maximum(X[:, 1] - 3, 0) * 1e6])
    X[0, 1], weights = 999999, np.arange(1000) > 0
    assert_allclose(DIDScorer()(X, y, weights), DIDScorer(ranks=False)(X, y, weights))


def test_the_zeros_of_a_sparse_column_are_no_extremes(X):
    X = np.where(np.arange(1000)[:, None] % 5 == 0, 100 + X, 0)
    assert "Extreme" not in repr(DIDScorer().fit(X, y).summary())
    X[1, 2] = 1e7
    assert "dominate 'x2'," in repr(DIDScorer().fit(X, y).summary())


def test_noise_with_extreme_values_is_calibrated():
    X = np.random.default_rng(0).standard_cauchy((80, 1000))
    pvalues = did_test(X, np.arange(80) < 20, n_permutations=39)[1]
    assert np.sum(pvalues <= 0.05) <= stats.binom.ppf(0.999, 1000, 0.05)


def test_bad_requests_for_ranks_are_refused(X):
    with pytest.raises(TypeError, match="ranks=True.*Dask"):
        adjusted_did_classif(da.from_array(X), y, ranks=True)
    with pytest.raises(TypeError, match="ranks must be"):
        did_test(X, y, ranks="yes")
