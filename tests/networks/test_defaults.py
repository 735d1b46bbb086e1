"""PositionalSensitivity at its defaults: raw frames, its own network and its sample."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import estimator_checks_generator

from sklearn_discern import PositionalSensitivity, SensitivityDisplay

inspect = PositionalSensitivity.from_estimator
y = np.arange(120) % 2
X = np.random.RandomState(0).normal(size=(120, 3)) + np.outer(y, [3, 0, 0])


def default(rows, labels=y, sample_weight=None, **params):
    inspector = PositionalSensitivity(random_state=0, **params)
    return inspector.fit(rows, labels, sample_weight)


@pytest.fixture(scope="module")
def raw():
    """A frame whose first four columns tell the class, each in its own way."""
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3 == 0
    hint = rng.random((3, 900)) < np.where(labels, 0.8, 0.2)
    frame = pd.DataFrame(
        {
            "number": 1e6 + 50 * (rng.normal(size=900) - 1.5 * labels),
            "colour": np.where(hint[0], "red", rng.choice(["blue", "green"], 900)),
            "town": [f"t{k}" for k in rng.integers(0, 30, 900) + 30 * hint[1]],
            "gaps": np.where(hint[2], np.nan, rng.normal(size=900)),
            "skewed": rng.lognormal(0, 2, 900),
            "rare": np.arange(900) % 300 == 0,
            "letter": rng.choice(list("abcdefgh"), 900),
            "code": [f"c{k}" for k in rng.integers(0, 100, 900)],
        }
    )
    return frame, labels


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "check"),
    list(estimator_checks_generator(PositionalSensitivity(random_state=0))),
    ids=lambda value: getattr(value, "func", type(value)).__name__,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_raw_frame_is_answered_in_its_own_columns(raw):
    frame, labels = raw
    found = default(frame, labels, n_features_to_select=4)
    pd.testing.assert_frame_equal(found.transform(frame), frame.iloc[:, :4])
    assert found.feature_importances_[:4].sum() > 0.85
    is_category = frame.columns[:7].isin(["colour", "town", "letter"])
    for table in found.sensitivities_, found.relative_sensitivities_, found.positions_:
        assert_array_equal(np.isnan(table[:, :7]), [is_category] * 2)
    assert found.sensitivities_[1, 0] < 0 < found.sensitivities_[0, 0]
    assert_allclose(found.positions_[1, [0, 4]], frame.iloc[labels, [0, 4]].mean())
    assert found.sensitivity_at(frame[:2]).shape == (2, 2, 8)
    assert found.estimator_.score(frame, labels) > 0.85
    assert "magnitude and no sign: 'colour', 'town'" in repr(found.summary())
    with config_context(transform_output="pandas"):
        again = default(pl.DataFrame(frame.to_dict("list")), labels)
    assert_allclose(again.feature_importances_, found.feature_importances_)


def test_a_category_measures_the_spread_of_its_levels_effects(raw):
    frame, labels = raw[0][["colour", "number"]][:300], raw[1][:300]
    found = default(frame, labels, method="gradient")
    encoder, network = found.estimator_
    encoded = encoder.transform(frame)
    per_deviation = inspect(network, encoded, labels, method="gradient")
    slopes = per_deviation.sensitivity_at(encoded[labels])[:, 1] / encoded.std(axis=0)
    effects = slopes[:, :3] @ encoded[:, :3].T
    assert_allclose(found.class_importances_[1, 0], effects.std(axis=1).mean())


def test_listed_codes_are_categories():
    codes = np.arange(120) % 6
    rows = np.column_stack([X[:, 1:], codes])
    found = default(rows, categorical_features=[2])
    assert found.feature_importances_[2] > 0.9
    assert np.isnan(found.sensitivities_[:, 2]).all()


def test_gaps_that_decide_the_class_are_named_as_a_leak():
    rows = np.column_stack([X[:, 1], np.where(y, np.nan, X[:, 2])])
    with pytest.warns(UserWarning, match="column 1 is missing all but decides"):
        assert default(rows).ranking_[1] == 1


def test_the_display_draws_categories_in_grey(raw):
    found = default(*raw)
    display = SensitivityDisplay.from_estimator(found, relative=False)
    grey = display.ax_.images[1].get_array()
    assert_allclose(
        np.sort(grey[0].compressed()),
        np.sort(found.class_importances_[0, [1, 2, 6]]),
    )
    assert "grey: a category" in display.ax_.get_xlabel()
    plt.close(display.figure_)


@pytest.mark.parametrize("positions", ["centroids", "clusters", "samples", X[:6]])
def test_positions_are_in_the_units_of_x(positions):
    found = default(pd.DataFrame(X, columns=list("abc")), positions=positions)
    own = np.arange(len(found.positions_)), found.position_classes_
    assert_allclose(
        found.sensitivity_at(found.positions_)[own], found.position_sensitivities_
    )


def test_a_small_table_is_measured_at_every_row_and_stores_none():
    found, every_row = default(X), default(X, positions="samples")
    assert_allclose(found.class_importances_, every_row.class_importances_)
    assert_allclose(found.position_sensitivities_, every_row.sensitivities_)
    assert_allclose(found.positions_, [X[y == k].mean(axis=0) for k in (0, 1)])


def test_a_sample_is_close_to_every_row_and_keeps_a_rare_class():
    rows, labels = make_classification(6000, 6, weights=[0.99], random_state=0)
    found = default(rows, labels)
    every_row = inspect(found.estimator_, rows, labels, positions="samples")
    assert_allclose(found.class_importances_[1], every_row.class_importances_[1])
    assert_allclose(
        found.feature_importances_, every_row.feature_importances_, atol=0.02
    )
    assert_array_equal(default(rows, labels).sensitivities_, found.sensitivities_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_skewed_and_rare_noise_ranks_below_the_signal_in_a_users_network():
    rng = np.random.default_rng(0)
    labels = np.arange(1500) % 2
    signal = rng.normal(size=(1500, 3)) + labels[:, None]
    rows = np.column_stack(
        [signal, rng.lognormal(size=(1500, 4)), np.arange(1500) % 400 == 0]
    )
    model = make_pipeline(
        StandardScaler(), MLPClassifier(32, max_iter=60, random_state=0)
    )
    assert inspect(model.fit(rows, labels), rows, labels).ranking_[:3].max() == 3


def test_the_network_finds_features_that_matter_only_together():
    rows = np.random.default_rng(0).normal(size=(600, 8))
    found = default(rows, rows[:, 0] * rows[:, 1] > 0)
    assert found.feature_importances_[:2].sum() > 0.8


def test_the_network_finds_a_few_features_among_many():
    rows = np.random.default_rng(0).normal(size=(120, 1000))
    rows[:, :3] += 1.5 * y[:, None]
    assert default(rows).ranking_[:3].max() == 3


def test_the_network_ends_near_a_minimum_of_the_stated_loss():
    labels = y + (X[:, 1] > 0.5)
    encoder, network = default(X, labels).estimator_
    rows, weights = encoder.transform(X), compute_sample_weight("balanced", labels)
    strength = 0.4 * np.linalg.norm(weights) / weights.sum()

    def loss():
        W, V = network.coefs_
        lengths = np.sqrt((W**2).sum(axis=1) + 0.1) - np.sqrt(0.1)
        error = log_loss(labels, network.predict_proba(rows), sample_weight=weights)
        return error + strength * (lengths.sum() + (V**2).sum() / 2)

    assert loss() == pytest.approx(network.loss_)
    for part in [*network.coefs_, *network.intercepts_]:
        for factor in 0.8, 1.25:
            part *= factor
            assert loss() > network.loss_ - 1e-3
            part /= factor


def test_the_network_has_a_gradient():
    rows = np.insert(X, 1, 5.0, axis=1)
    exact = default(rows, method="gradient")
    close = inspect(exact.estimator_, rows, y, dither=1e-6)
    assert_allclose(exact.sensitivities_, close.sensitivities_, rtol=1e-6)


@pytest.mark.parametrize("density", [0.15, 0.6])
def test_the_network_ignores_the_container(density):
    rng = np.random.RandomState(0)
    rows = rng.normal(size=(120, 12)) + np.outer(y, np.arange(12) < 4) * 3
    rows *= rng.uniform(size=(120, 12)) < density
    expected = default(rows)
    for stored in (sparse.csc_matrix(rows), np.asfortranarray(rows)):
        found = default(stored)
        assert_allclose(found.sensitivities_, expected.sensitivities_, rtol=1e-6)
        assert_allclose(
            expected.estimator_.predict_proba(stored),
            found.estimator_.predict_proba(rows),
        )


def test_signed_sparse_rows_stay_sparse():
    labels = np.arange(4000) % 2
    noise = sparse.eye_array(4000, 3000) - sparse.eye_array(4000, 3000, k=-1000)
    rows = sparse.hstack([2.0 * labels[:, None] - 1, noise])
    tracemalloc.start()
    found = default(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 3000 * 8 / 2
    assert found.estimator_.score(rows, labels) == 1
    assert found.ranking_[0] == 1


@pytest.mark.usefixtures("brief_training")
def test_fits_in_threads_leave_the_warning_filters_alone(monkeypatch):
    # Two distinct rows a class are too few for three clusters.
    rows, labels, asked = np.tile(X[:4], (5, 1)), y[:20], []
    # scikit-learn's own checks filter NumPy's warnings, and would race in doing so.
    monkeypatch.setattr(warnings, "simplefilter", lambda *args: asked.append(args[-1]))
    before = list(warnings.filters)
    places = "centroids", "clusters", "bidirectional", "samples"
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda x: default(rows, labels, positions=x), places))
    assert warnings.filters == before
    assert ConvergenceWarning not in asked
    assert_allclose(fits[1].sensitivities_, fits[3].sensitivities_)
