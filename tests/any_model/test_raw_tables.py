"""Tables as they come: identifiers, small levels, default rows and copies."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import SeparationImportance, find_interactions

FEW = {"n_draws": 600, "random_state": 0}
TREE = DecisionTreeClassifier(random_state=0)


def patients():
    """Rows sorted by their label, which the number and the date therefore give away."""
    rng, y = np.random.default_rng(0), np.arange(150) >= 75
    columns = {
        "number": np.arange(150),
        "seen": pd.date_range("2020-01-01", periods=150),
        "noise": rng.normal(size=150),
        "comment": [f"note {i}" for i in range(150)],
        "marker": np.where(rng.random(150) < 0.1, np.nan, 2 * y + rng.normal(size=150)),
        "ward": rng.choice(["a", "b"], 150),
    }
    return pd.DataFrame(columns), y


@pytest.mark.parametrize("library", ["pandas", "polars", "dask"])
def test_the_default_sets_aside_what_is_no_feature(library):
    frame, y = patients()
    X = pl.from_pandas(frame) if library == "polars" else frame
    if library == "dask":
        X = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    with pytest.warns(UserWarning, match="'number'.*'seen'.*'comment'") as caught:
        found = SeparationImportance(**FEW).fit(X, y)
    assert len(caught) == 1
    assert_array_equal(found.shares_[[0, 1, 3]], 0)
    assert_array_equal(found.ranking_[[4, 0, 1, 3]], [1, 4, 5, 6])
    assert "'comment'." in repr(found.summary())
    assert found.transform(X).shape[1] == 6
    assert np.mean(found.estimator_.predict(frame.assign(number=0)) == y) > 0.8


def test_groups_of_columns_rank_ahead_of_those_set_aside():
    frame, y = patients()
    found = SeparationImportance(feature_groups=[["number", "seen"]], **FEW)
    with pytest.warns(UserWarning, match="set aside"):
        found.fit(frame, y)
    assert found.summary().index[-2:] == ["number + seen", "comment"]


def test_an_own_model_gets_its_identifier_but_copies_are_found_without_it():
    rng = np.random.default_rng(0)
    rows = np.r_[:200, rng.integers(40, size=120)]
    frame = pd.DataFrame(rng.normal(size=(200, 4))[rows]).add_prefix("x")
    frame, y = frame.assign(number=np.arange(320)), rows < 40
    found = SeparationImportance(TREE, **FEW).fit(frame, y)
    assert found.ranking_[-1] == 1
    for summary in (
        found.summary(),
        SeparationImportance.from_estimator(found.estimator_, frame, y).summary(),
        find_interactions(found.estimator_, frame, n_draws=100),
    ):
        assert "120 of the 320 rows are copies" in repr(summary)


@pytest.mark.parametrize(("n_levels", "size"), [(20, 10), (8, 10), (20, 30), (30, 6)])
def test_a_category_of_small_levels_that_decides_the_class_is_first(n_levels, size):
    level = np.arange(n_levels).repeat(size)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(len(level), 3)))
    frame = frame.add_prefix("x").assign(level=[f"k{k}" for k in level])
    found = SeparationImportance(**FEW).fit(frame, level % 2)
    assert found.shares_[3] > 0.6
    assert found.pvalues_[3] < 0.001


def test_default_rows_are_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(2000, 4)), rng.random(2000) < 0.1
    X[:600], y[:600] = 0, True
    found = SeparationImportance(**FEW).fit(X, y)
    assert found.separation_ > 0.6
    assert found.pvalues_.min() < 0.001


def test_oversampled_flags_stay_noise():
    pvalues = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = np.r_[:200, rng.integers(25, size=150)]
        X = (rng.random((200, 12)) < 0.15)[rows].astype(float)
        found = SeparationImportance(TREE, n_draws=100, random_state=seed)
        pvalues.append(found.fit(X, rows < 25).separation_pvalue_)
    assert np.sum(np.array(pvalues) < 0.05) <= 3


def test_rows_that_both_classes_hold_neither_help_nor_harm():
    Z = np.random.default_rng(0).normal(size=(650, 4))
    Z[500:] += 1
    is_new = np.arange(1000) >= 500
    same = SeparationImportance(**FEW).fit(np.vstack([Z[:500]] * 2), is_new)
    assert (same.separation_, same.separation_pvalue_) == (0, 1)
    overlapping = SeparationImportance(**FEW).fit(np.vstack([Z[:500], Z[150:]]), is_new)
    assert overlapping.separation_pvalue_ < 0.01


@pytest.mark.parametrize("n_rows", [31, 250])
@pytest.mark.parametrize("model", [None, DummyClassifier()])
def test_a_constant_model_separates_nothing(model, n_rows):
    X, y = np.full((n_rows, 1), 0.1), np.arange(n_rows) % 3 == 0
    found = SeparationImportance(model, **FEW).fit(X, y)
    frozen = SeparationImportance.from_estimator(found.estimator_, X, y)
    for result in found, frozen:
        assert (result.separation_, result.separation_pvalue_) == (0, 1)
        assert_array_equal(result.pvalues_, 1)


@pytest.mark.parametrize("width", [3, 600])
def test_the_default_takes_sparse_rows_with_gaps(width):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = np.zeros((120, width))
    X[:, :3] = rng.random((120, 3)) < 0.3
    X[y == 1, 1] = np.nan
    found = SeparationImportance(**FEW).fit(sparse.csr_array(X), y)
    assert found.feature_importances_[1] > 0.9
    assert_allclose(*map(found.estimator_.predict_proba, (X, sparse.csr_array(X))))
    assert_array_equal(found.estimator_.predict(X), y)
