"""PositionalSensitivity on wrapped models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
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


def assert_equals_literal(found, rows=X):
    """Compare with differences of the whole model's own probabilities."""
    spans, own = np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0), rows[y == 1]
    for j, move in enumerate(0.05 * np.diag(spans)):
        up, down = (
            found.estimator_.predict_proba(own + x)[:, 1] for x in (move, -move)
        )
        slope = (up - down).mean() / (2 * move[j]) * np.nanstd(rows[:, j])
        assert found.sensitivities_[1, j] == pytest.approx(slope, abs=1e-9)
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
    assert len(PositionalSensitivity(outside).fit(frame, y).ranking_) == 4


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
