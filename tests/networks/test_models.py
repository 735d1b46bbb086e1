"""PositionalSensitivity on wrapped models, and its own default network."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from sklearn_discern import PositionalSensitivity

inspect = PositionalSensitivity.from_estimator
y = np.arange(120) % 2
X = np.random.RandomState(0).normal(size=(120, 3)) + np.outer(y, [3, 0, 0])
FRAME = pd.DataFrame(X, columns=["net income", "b", "c"])

WRAPPERS = {
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "voting": lambda model: VotingClassifier([("a", model)], voting="soft"),
    "stacking": lambda model: StackingClassifier([("a", model)], cv=2),
}


def default(rows, labels=y, sample_weight=None, **params):
    inspector = PositionalSensitivity(random_state=0, **params)
    return inspector.fit(rows, labels, sample_weight)


def assert_equals_literal(found, rows=X):
    """Compare with differences of the whole model's own probabilities."""
    moves = 0.05 * np.diag(np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0))
    up, down = (
        found.estimator_.predict_proba(found.positions_[1] + sign * moves)[:, 1]
        for sign in (1, -1)
    )
    assert_allclose(found.sensitivities_[1], (up - down) / 0.1, atol=1e-9)
    assert found.ranking_[0] == 1


@pytest.mark.parametrize("stale", [False, True])
def test_a_tuned_threshold_is_looked_through_to_its_own_fit(stale):
    template = LogisticRegression()
    if stale:
        template.fit(X[:, ::-1], y)
    model = TunedThresholdClassifierCV(template, cv=2, thresholds=3)
    assert_equals_literal(PositionalSensitivity(model).fit(X, y))
    assert_equals_literal(inspect(model.fit(X, y), X, y))


@pytest.mark.parametrize("last", ["passthrough", LinearSVC()], ids=["blank", "other"])
def test_a_search_may_supply_its_last_step(last):
    pipeline = Pipeline([("scale", StandardScaler()), ("last", last)])
    search = GridSearchCV(
        pipeline, {"last": [LogisticRegression()]}, cv=2, scoring="f1"
    )
    assert_equals_literal(PositionalSensitivity(search).fit(X, y))


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize(
    "step", [SimpleImputer(), FunctionTransformer(np.nan_to_num)], ids=["own", "other"]
)
def test_nan_reaches_an_imputer_inside_a_wrapper(kind, step):
    rows = np.where(np.arange(120)[:, None] % 7 == [9, 0, 9], np.nan, X)
    model = WRAPPERS[kind](make_pipeline(step, LogisticRegression()))
    assert_equals_literal(PositionalSensitivity(model).fit(rows, y), rows)


@pytest.mark.parametrize("kind", WRAPPERS)
def test_text_that_a_wrapper_encodes_is_refused_truly(kind):
    frame = FRAME.assign(kind=np.where(y, "u", "v"))
    step = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = WRAPPERS[kind](make_pipeline(step, LogisticRegression()))
    with pytest.raises(ValueError, match="'kind'.*no slope. SeparationImportance"):
        PositionalSensitivity(model).fit(frame, y)
    outside = make_pipeline(step, WRAPPERS[kind](LogisticRegression()))
    assert len(PositionalSensitivity(outside).fit(frame, y).ranking_) == 5


def test_documents_that_a_wrapper_vectorizes_are_refused_truly():
    model = WRAPPERS["voting"](make_pipeline(TfidfVectorizer(), LogisticRegression()))
    with pytest.raises(ValueError, match="vectorizer in the outermost pipeline"):
        PositionalSensitivity(model).fit(["good film", "bad film"] * 60, y)


def test_bagged_pipelines_are_asked_as_a_whole():
    member = make_pipeline(StandardScaler(), LogisticRegression())
    model = BaggingClassifier(member, 2, random_state=0)
    assert_equals_literal(PositionalSensitivity(model).fit(X, y))


def test_lightgbm_takes_names_with_spaces():
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(FRAME, y)
    found = inspect(model, FRAME, y, positions="samples", n_features_to_select=1)
    assert found.get_feature_names_out().tolist() == ["net income"]
    assert found.sensitivity_at(FRAME[:2]).shape == (2, 2, 3)


def test_a_function_may_add_frame_columns():
    step = FunctionTransformer(lambda frame: frame.assign(square=frame["b"] ** 2))
    found = PositionalSensitivity(make_pipeline(step, LogisticRegression())).fit(
        FRAME, y
    )
    assert found.importance_names_.tolist() == list(FRAME)
    step = FunctionTransformer(
        lambda x: x.assign(long=x["s"] == "aa").drop(columns="s")
    )
    inspector = PositionalSensitivity(make_pipeline(step, LogisticRegression()))
    inspector.fit(FRAME.assign(s=np.where(X[:, 2] > 0, "aa", "b")), y)
    assert inspector.importance_names_.tolist() == [*FRAME, "long"]


def test_a_step_that_works_in_place_leaves_x_alone():
    step = FrozenEstimator(StandardScaler(copy=False).fit(X.copy()))
    rows, model = X.copy(), make_pipeline(step, LogisticRegression())
    PositionalSensitivity(model, positions="samples").fit(rows, y)
    assert_array_equal(rows, X)


def test_the_default_network_has_a_gradient():
    rows = np.insert(X, 1, 5.0, axis=1)
    exact = default(rows, method="gradient")
    close = inspect(exact.estimator_, rows, y, dither=1e-6)
    assert_allclose(exact.sensitivities_, close.sensitivities_, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("labels", [y, y + (X[:, 1] > 0)], ids=["two", "three"])
@pytest.mark.parametrize("zeros", [False, True], ids=["dense", "signed sparse"])
def test_the_default_network_is_what_scikit_learn_would_train(labels, zeros):
    rows = np.where(abs(X - X.mean(axis=0)) > 1.7, X, 0) if zeros else X
    weights = np.arange(120) % 3 + 1
    ours = default(rows, labels, weights).estimator_
    assert ours["scale"].keep_zeros == zeros
    scaled = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    theirs = MLPClassifier(**ours[-1].get_params() | {"max_iter": 25})
    theirs.fit(scaled.repeat(weights, axis=0), labels.repeat(weights))
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(scaled), atol=1e-7)
    assert ours[-1].loss_ == pytest.approx(theirs.loss_)


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("density", [0.15, 0.6])
def test_the_default_network_ignores_the_container(density):
    rng = np.random.RandomState(0)
    rows = (rng.normal(size=(120, 12)) + np.outer(y, np.arange(12) < 4) * 3) * (
        rng.uniform(size=(120, 12)) < density
    )
    expected = default(rows, scale="std")
    for stored in (sparse.csc_matrix(rows), np.asfortranarray(rows)):
        found = default(stored, scale="std")
        assert_array_equal(
            found.estimator_[-1].coefs_[0], expected.estimator_[-1].coefs_[0]
        )
        assert_allclose(found.sensitivities_, expected.sensitivities_, rtol=1e-9)


def test_signed_sparse_rows_stay_sparse():
    labels = np.arange(4000) % 2
    noise = sparse.eye_array(4000, 3000) - sparse.eye_array(4000, 3000, k=-1000)
    rows = sparse.hstack([2.0 * labels[:, None] - 1, noise])
    tracemalloc.start()
    found = default(rows, labels, scale="std")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 3000 * 8 / 3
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


@pytest.mark.usefixtures("brief_training")
def test_running_out_of_iterations_is_no_news():
    assert default(X).estimator_[-1].n_iter_ == 25
