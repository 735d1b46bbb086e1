import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_discern._input.encoding import TableEncoder
from sklearn_discern._input.extremes import find_fences
from sklearn_discern._input.gaps import have_deciding_gaps


def messy(n=800):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": np.where(np.arange(n) < n // 20, np.nan, rng.normal(50, 9, n)),
            "home": rng.choice(["own", "rent", None], n),
            "same": 0.1,
            "shop": rng.integers(50, size=n).astype(str),
            "sex": rng.choice(["f", "m"], n),
        }
    )
    return X, X["shop"].astype(int) % 2


def literal_fences(column):
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) < 3:
        return -np.inf, np.inf
    centre = np.median(distinct)
    spread = np.quantile(np.abs(distinct - centre), 0.75, method="lower")
    return centre - 4 * spread, centre + 4 * spread


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_fences_are_those_of_a_literal_search(container):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(64, 40)).round(1) * (rng.random((64, 40)) < np.r_[:40] / 35)
    X[rng.random(X.shape) < 0.05], X[:, 7] = np.nan, np.nan
    assert_allclose(
        np.transpose(find_fences(container(X))), [*map(literal_fences, X.T)]
    )


@pytest.mark.parametrize("share", [0.01, 0.4, 0.8])
def test_a_sentinel_is_extreme_however_common(share):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=500), rng.integers(2, size=500)]
    low, high = find_fences(np.where(rng.random(X.shape) < share, -999, X))
    assert np.all((low > -10) & (low < X.min(axis=0)) & (high > X.max(axis=0)))


def test_each_column_knows_its_source():
    X, y = messy()
    encoder = TableEncoder()
    learnt, later = encoder.fit_transform(X, y), encoder.transform(X)
    assert_array_equal(encoder.sources_, [0, 0, 1, 1, 1, 3, 4])
    assert list(encoder.get_feature_names_out()[[1, 2, 3, 6]]) == [
        "age (missing)",
        "home (missing)",
        "home = own",
        "sex = m",
    ]
    assert_array_equal(np.delete(learnt, 5, 1), np.delete(later, 5, 1))
    assert_allclose(learnt.mean(axis=0), 0, atol=1e-12)
    assert_array_equal(learnt[:40, 0], 0)
    assert_allclose(np.bincount(encoder.sources_, learnt.var(axis=0))[[1, 3, 4]], 1)
    assert np.all((later[:, 5] > 0) == y)
    assert np.abs(learnt[:, 5]).mean() < np.abs(later[:, 5]).mean()


def test_without_scaling_the_units_are_those_of_x():
    X, y = messy()
    encoded = TableEncoder(scaling=None).fit_transform(X, y)
    assert_allclose(encoded[:, 0], X["age"].fillna(X["age"].mean()))
    assert_array_equal(encoded[:, -1], X["sex"] == "m")


def test_a_category_with_few_rows_a_level_gives_its_class_shares():
    level = np.arange(200) % 20
    X = np.c_[level, np.random.default_rng(0).normal(size=200)]
    encoded = TableEncoder([0]).fit_transform(X, level % 2)
    assert encoded.shape == (200, 2)
    assert_array_equal(encoded[:, 0] > 0, level % 2)


@pytest.mark.parametrize("scaling", ["clipped", "unclipped", None])
def test_sparse_stays_sparse_and_weights_repeat_rows(scaling):
    rng = np.random.default_rng(0)
    X = rng.lognormal([0, 1, 9], [2, 1, 0.01], (90, 3)) * (rng.random((90, 3)) < 0.4)
    X[::9, 1] = np.nan
    y, weights = np.arange(90) % 2, rng.integers(3, size=90)
    encoder = TableEncoder(scaling=scaling)
    expected = encoder.fit(X.repeat(weights, 0), y.repeat(weights)).transform(X)
    assert_allclose(encoder.fit_transform(X, y, weights), expected, atol=1e-9)
    encoded = encoder.fit_transform(sparse.csr_array(X), y, weights)
    assert encoded.nnz <= np.count_nonzero(X) + 10
    assert_allclose(encoded.toarray() + encoder.shifts_, expected, atol=1e-9)


@pytest.mark.parametrize("change", [lambda x: x + 1.7e9, lambda x: x * 1e150])
def test_offsets_units_and_sentinels_squash_nothing(change):
    X, y = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) % 2
    X[:3, 1] = -1e8
    encoded = TableEncoder().fit_transform(change(X), y)
    assert_allclose(encoded, TableEncoder().fit_transform(X, y), atol=1e-5)
    assert encoded[3:, 1].std() > 0.85
    kept = TableEncoder(scaling="unclipped").fit_transform(X, y).astype(np.float32)
    assert_array_equal(kept[3:, 1].argsort(), X[3:, 1].argsort())


def test_only_gaps_that_all_but_decide_the_class_are_marked():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    chances = np.array([[0.01, 0.2, 0.5], [0.98, 0.8, 0.5]])[y]
    X = np.where(rng.random((400, 3)) < chances, np.nan, 1)
    assert_array_equal(have_deciding_gaps(X, y), [True, False, False])
    assert not have_deciding_gaps(np.array([[np.nan], [1]] * 2), y[:4]).any()
