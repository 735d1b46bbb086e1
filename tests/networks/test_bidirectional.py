"""The bidirectional network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn import config_context
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_discern import BidirectionalMLPClassifier
from sklearn_discern.networks._bidirectional import TiedNetworks
from sklearn_discern.networks._perceptron import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)


def small(**params):
    params = {"hidden_layer_sizes": 12, "max_iter": 15, "random_state": 0, **params}
    return BidirectionalMLPClassifier(**params)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("hidden", [[], [5, 4]])
def test_training_gradients_equal_finite_differences(activation, hidden):
    rng = np.random.RandomState(0)
    networks = TiedNetworks([4, *hidden, 3], ACTIVATIONS[activation], rng)
    start = rng.normal(0, 0.5, len(networks.values))
    rows, codes, shares = X[::15] - 3, y[::15], rng.uniform(size=10)
    for loss in (
        lambda: networks.forward_loss(rows, codes, shares, 0.3),
        lambda: networks.reverse_loss(rows[:3]),
    ):

        def at(values, loss=loss):
            networks.values[:] = values
            return loss()

        expected = approx_fprime(start, at)
        at(start)
        assert_allclose(networks.slopes, expected, atol=1e-4)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_accuracy_and_prototypes_on_real_data(load):
    rows, labels = load(return_X_y=True)
    train, test, known, unknown = train_test_split(
        rows, labels, test_size=0.5, stratify=labels, random_state=0
    )
    ours = BidirectionalMLPClassifier(random_state=0).fit(train, known)
    peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    assert (
        ours.score(test, unknown) >= peer.fit(train, known).score(test, unknown) - 0.03
    )
    assert ours.n_iter_ < ours.max_iter
    assert_array_equal(ours.predict(ours.prototypes_), ours.classes_)
    means = [train[known == k].mean(axis=0) for k in ours.classes_]
    assert (abs(ours.prototypes_ - means) <= 0.05 * np.ptp(train, axis=0)).all()


def test_a_smooth_activation_does_not_stall_at_the_class_means():
    model = BidirectionalMLPClassifier(activation="logistic", random_state=0).fit(X, y)
    assert model.score(X, y) >= 0.96
    assert_array_equal(model.predict(model.prototypes_), model.classes_)


def test_prototypes_come_from_the_transposed_weights():
    model = small(hidden_layer_sizes=(7, 5), activation="tanh").fit(X, y)
    first, second, last = model.coefs_
    a, b, c = model.reverse_intercepts_
    scaled = np.tanh(np.tanh(last.T + a) @ second.T + b) @ first.T + c
    expected = scaled.clip(0, 1) * np.ptp(X, axis=0) + X.min(axis=0)
    assert_allclose(model.prototypes_, expected)


@pytest.mark.parametrize(
    "rows",
    [
        X + 1.7e9,
        X * 1e-13,
        X * 1e150,
        sparse.csc_matrix(X - 3),
        np.insert(X, 2, 1000000.1, axis=1),
    ],
    ids=["offset", "tiny", "huge", "sparse", "constant"],
)
def test_units_storage_and_constant_columns_change_nothing(rows):
    expected = small().fit(X, y).predict_proba(X)
    assert_allclose(small().fit(rows, y).predict_proba(rows), expected, atol=1e-4)


def test_global_frame_output_changes_nothing():
    with config_context(transform_output="pandas"):
        found = small().fit(X, y).predict_proba(X)
    assert_array_equal(found, small().fit(X, y).predict_proba(X))


def test_integer_weights_equal_repeated_rows_in_one_batch():
    weights = np.random.RandomState(0).randint(0, 4, 150)
    model = small(batch_size=1000, alpha=1)
    expected = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    rows = np.where(weights[:, None] == 0, 1e6, X)
    assert_allclose(model.fit(rows, y, weights).predict_proba(X), expected)


def test_stopping_rules():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        assert len(small(max_iter=3).fit(X, y).loss_curve_) == 3
    assert small(tol=10, n_iter_no_change=2).fit(X, y).n_iter_ == 4
    noise = np.random.RandomState(0).normal(size=(150, 30))
    model = small(early_stopping=True, batch_size=16, max_iter=200).fit(noise, y)
    best = np.argmin(model.validation_loss_curve_)
    assert best + 1 < model.n_iter_ < 200
    cut = small(early_stopping=True, batch_size=16, max_iter=best + 1).fit(noise, y)
    assert_array_equal(model.predict_proba(noise), cut.predict_proba(noise))


@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_sizes": (3, 0)},
        {"activation": "gelu"},
        {"alpha": -1},
        {"batch_size": "all"},
        {"batch_size": 0},
        {"learning_rate_init": 0},
        {"learning_rate_init": 1e200},
        {"max_iter": 1.5},
        {"shuffle": "yes"},
        {"validation_fraction": 1},
        {"validation_fraction": 0.001, "early_stopping": True},
    ],
    ids=str,
)
def test_bad_parameters_are_refused(params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        small(**params).fit(X, y)


@pytest.mark.parametrize("relation", ["copies", "groups"])
def test_early_stopping_holds_out_whole_cases(relation):
    rng = np.random.RandomState(0)
    people = np.arange(150).repeat(5)
    rows, labels = rng.randn(150, 30)[people], (np.arange(150) % 2)[people]
    groups = None
    if relation == "groups":
        rows, groups = rows + 0.01 * rng.randn(*rows.shape), people
    model = BidirectionalMLPClassifier(
        early_stopping=True, validation_fraction=0.3, random_state=0
    ).fit(rows, labels, groups=groups)
    # With relatives on both sides, the held-out loss on this noise falls for long.
    assert np.argmin(model.validation_loss_curve_) < 10
    assert model.score(rows, labels) < 0.9
