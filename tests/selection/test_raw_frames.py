"""Both selectors take a frame as it comes, with identifiers, dates and gaps."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline

from sklearn_discern import DiscernibilitySelector, DiscernibilitySelectorCV

both = pytest.mark.parametrize(
    "kind", [DiscernibilitySelector, DiscernibilitySelectorCV]
)
ASIDE = ["patient", "seen", "comment"]


@pytest.fixture
def patients(rng):
    """Rows sorted by class, so that the first three columns all decide it."""
    y = np.arange(200) >= 120
    columns = {
        "patient": np.arange(200),
        "seen": np.datetime64("2020-01-01", "ns") + np.arange(200).astype("m8[D]"),
        "comment": [f"note {i}" for i in range(200)],
        "fixed": np.ones(200),
        "marker": np.where(rng.random(200) < 0.1, np.nan, rng.normal(2 * y)),
        "ward": rng.choice(["north", "south", "east"], 200).tolist(),
        "noise": rng.normal(size=200),
    }
    return columns, y


def as_dask(columns):
    return dd.from_pandas(pd.DataFrame(columns), npartitions=2)


@both
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, as_dask])
def test_columns_that_are_no_features_are_never_picked(patients, kind, container):
    X, y = container(patients[0]), patients[1]
    with pytest.warns(UserWarning, match="'patient'.*'seen'.*'comment'") as caught:
        selector = kind(max_false_picks=1).fit(X, y)
    assert len(caught) == 1
    assert selector.indices_[0] == 4
    assert not selector.support_[:4].any()
    assert selector.expected_false_[:4].min() > 1
    assert "marker" in selector.transform(X).columns
    assert "set aside" in repr(selector.summary())


def test_they_come_last_in_a_count_that_was_asked_for(patients):
    X, y = pd.DataFrame(patients[0]), patients[1]
    with warnings.catch_warnings(record=True, action="always") as caught:
        selector = DiscernibilitySelector(5).fit(X, y)
        counts = DiscernibilitySelectorCV().fit(X, y).cv_results_["n_features"]
    assert X.columns[selector.indices_[3:]].tolist() == ["fixed", "patient"]
    assert "Only 3 features vary" in str(caught[1].message)
    assert counts.max() == 4


@pytest.mark.filterwarnings("ignore:Some columns of X are no features")
@both
def test_a_raw_frame_goes_through_a_grid_search(patients, kind):
    X = pd.DataFrame(patients[0]).astype({"ward": "category"})
    model = HistGradientBoostingClassifier(max_iter=10)
    pipeline = Pipeline([("select", kind()), ("model", model)])
    grid = {"select__criterion": ["discriminant", "did"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
    search.fit(X, patients[1])
    assert 0.7 < search.best_score_ < 0.95
    assert set(ASIDE).isdisjoint(search.best_estimator_[0].get_feature_names_out())


@pytest.mark.filterwarnings("ignore::UserWarning")
@both
def test_noise_that_was_oversampled_and_then_numbered_is_noise(rng, kind):
    rows = np.r_[:200, rng.integers(25, size=150)]
    X = pd.DataFrame(rng.normal(size=(200, 40))[rows]).add_prefix("x")
    selector = kind(max_false_picks=1).fit(X.assign(row=np.arange(350)), rows < 25)
    assert np.sum(selector.expected_false_ <= 1) <= 4
    assert not selector.support_[-1]


def test_default_rows_are_evidence(rng):
    X, y = rng.uniform(1, 3, size=(1000, 4)), rng.random(1000) < 0.1
    X[:300], y[:300] = 0, True
    assert DiscernibilitySelectorCV().fit(X, y).score_interval_[0] > 0.75
    assert DiscernibilitySelector(2).fit(X, y).scores_[-1] > np.log(0.7)


def test_rows_sorted_by_a_category_score_as_shuffled_ones(rng):
    level = np.sort(rng.integers(10, size=400))
    y = rng.random(400) < np.where(level % 2, 0.85, 0.15)
    X = pd.DataFrame({"x": rng.normal(0.5 * y), "level": level.astype(str)})
    selector = DiscernibilitySelectorCV().fit(X, y)
    assert selector.indices_[0] == 1
    assert selector.corrected_score_ == pytest.approx(0.85, abs=0.055)


@pytest.mark.parametrize(("given", "seed"), [(None, 0), (3, 3)])
def test_the_default_folds_are_shuffled_by_a_fixed_seed(rng, given, seed):
    y = np.arange(90) % 2
    X = rng.normal(size=(90, 5)) + y[:, None]
    splitter = StratifiedKFold(shuffle=True, random_state=seed)
    default, explicit = (
        DiscernibilitySelectorCV(cv=cv, random_state=given).fit(X, y).cv_results_
        for cv in (5, splitter)
    )
    assert_array_equal(default["split0_test_score"], explicit["split0_test_score"])


@pytest.mark.parametrize("criterion", ["neighbors", "discriminant", "did"])
def test_weights_that_go_with_the_columns_do_not_pass_the_stop(rng, criterion):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(20):
            X = np.exp(1.5 * rng.normal(size=(200, 1)) + rng.normal(size=(200, 8)) / 2)
            selector = DiscernibilitySelector(criterion=criterion)
            selector.fit(X, rng.random(200) < 0.5, sample_weight=X[:, 0])
    assert len(caught) >= 16
