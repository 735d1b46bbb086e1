"""The methods that take a sample of a Dask collection."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import sklearn_discern as sd
from sklearn_discern._input import sampling

N_ROWS, SIZE = 30_000, 1200
rng = np.random.default_rng(0)
y = np.arange(N_ROWS) < 900  # sorted, so that one partition holds them all
NUMBERS = rng.normal(size=(N_ROWS, 3)) + np.outer(y, [0, 2.5, 0])
FRAME = pd.DataFrame(NUMBERS, columns=["a", "size", "b"]).assign(
    plan=np.where(rng.random(N_ROWS) < 0.05 + 0.7 * y, "trial", "paid"),
    noise=rng.choice(list("uvwxyz"), N_ROWS),
)
FRAME = FRAME.mask(rng.random(FRAME.shape) < 0.03)
TABLE = dd.from_pandas(FRAME.assign(y=y, g=np.arange(N_ROWS) // 2), npartitions=4)
SELECTORS = {
    "separation": lambda **x: sd.SeparationImportance(
        n_features_to_select=2, n_draws=500, cv=3, **x
    ),
    "selector": lambda **x: sd.DiscernibilitySelector(2, **x),
    "cross-validated": lambda **x: sd.DiscernibilitySelectorCV(
        criterion="discriminant", cv=3, **x
    ),
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", SIZE)
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize("name", SELECTORS)
def test_selectors_find_a_rare_class_and_transform_lazily(name):
    X = TABLE[list(FRAME)]
    selector = SELECTORS[name](random_state=0).fit(X, TABLE.y, groups=TABLE.g)
    kept = list(selector.get_feature_names_out())
    assert {"size", "plan"} <= set(kept)
    assert "of the 30,000 rows of the Dask" in " ".join(selector.summary().notes)
    selected = selector.transform(X)
    assert isinstance(selected, dd.DataFrame)
    pd.testing.assert_frame_equal(selected.compute(), X.compute()[kept])


@pytest.mark.parametrize("name", SELECTORS)
def test_selectors_take_arrays_and_weights(name):
    X, weights = da.from_array(NUMBERS, (7000, 2)), da.ones(N_ROWS, chunks=9000)
    selector = SELECTORS[name](random_state=0)
    if name == "separation":  # only one column has a share
        selector.set_params(n_features_to_select=1)
    assert isinstance(selector.fit_transform(X, y, sample_weight=weights), da.Array)
    assert selector.support_[1]


@pytest.mark.parametrize("name", SELECTORS)
def test_a_small_collection_gives_the_in_memory_result(name):
    small = dd.from_pandas(FRAME[700:1100], npartitions=3)
    fits = [
        SELECTORS[name](random_state=0).fit(X, y[700:1100])
        for X in (small, FRAME[700:1100])
    ]
    pd.testing.assert_frame_equal(*(fit.summary().to_frame() for fit in fits))


def test_a_deployed_model_is_measured_on_a_sample():
    model, X = GaussianNB().fit(NUMBERS, y), da.from_array(NUMBERS, 7000)
    sampled, whole = (
        sd.SeparationImportance.from_estimator(model, rows, y, random_state=0)
        for rows in (X, NUMBERS)
    )
    assert_allclose(sampled.shares_, whole.shares_, atol=0.08)


def test_accuracy_and_its_baseline_refer_to_all_the_rows():
    labels = np.arange(200_000) % 20_000 == 0  # too few for their share of a sample
    labels = np.where(labels, 2, np.arange(200_000) % 4 == 1)
    X = da.from_array(labels[:, None] + rng.random((200_000, 1)) / 2, 50_000)
    found = sd.estimate_accuracy(X, labels, scoring="accuracy", random_state=0)
    assert found.baseline == pytest.approx(np.mean(labels == 0))
    assert found.score > 0.99
    assert "of the 200,000 rows" in str(found)


def test_the_studys_errors_refer_to_all_the_rows():
    cv = list(KFold(2, shuffle=True, random_state=0).split(y))
    study = sd.compare_importances(TABLE[list(FRAME)], TABLE.y, cv=cv, random_state=0)
    assert set(study.feature_names[study.consensus <= 2]) == {"size", "plan"}
    assert study.baseline_error == pytest.approx(0.03)
    assert "1,200 of the 30,000 rows of the Dask" in study.summary().notes[0]


def test_copies_in_a_coarse_table_are_found_as_in_memory():
    draws = np.random.default_rng(0)
    coarse = pd.DataFrame(draws.integers(6, size=(600, 5)) * 1.0).add_prefix("c")
    labels = np.arange(600) % 6 == 0
    rows = np.r_[:600, np.flatnonzero(labels).repeat(4)]
    coarse = coarse.iloc[rows].reset_index(drop=True)
    notes = [
        sd.DiscernibilitySelector(1, random_state=0)
        .fit(X, labels[rows])
        .summary()
        .notes
        for X in (coarse, dd.from_pandas(coarse, npartitions=3))
    ]
    assert any("copies" in note for note in notes[0])
    assert set(notes[0]) < set(notes[1])


def test_the_copies_in_a_sample_of_noise_show_nothing():
    rows = rng.permutation(np.arange(6000).repeat(5))
    X = da.from_array(NUMBERS[rows][:, [0, 2]], (7000, -1))
    found = sd.SeparationImportance(cv=3, n_draws=500, random_state=0).fit(X, rows % 2)
    assert found.separation_pvalue_ > 0.05
    assert "copies" in " ".join(found.summary().notes)
