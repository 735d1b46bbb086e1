"""Every inspector reads a wrapped model in the same way."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

import sklearn_discern as sd

y = np.arange(120) % 2
X = np.random.default_rng(0).normal(size=(120, 3)) + np.outer(y, [3, 1, 0])
FRAME = pd.DataFrame(X, columns=["first one", "b", "c"])
each = pytest.mark.parametrize(
    ("kind", "model"),
    [
        (sd.TreeBenefitImportance, DecisionTreeClassifier(max_depth=3, random_state=0)),
        (sd.StructureMatrixImportance, LinearDiscriminantAnalysis()),
        (sd.PositionalSensitivity, LogisticRegression()),
    ],
)


def assert_same(actual, expected):
    assert expected.feature_importances_.argmax() == 0
    assert_allclose(actual.feature_importances_, expected.feature_importances_)


@each
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=3),
        FixedThresholdClassifier,
        lambda model: GridSearchCV(
            Pipeline([("m", "passthrough")]), {"m": [model]}, scoring="accuracy", cv=2
        ),
        lambda model: make_pipeline(make_pipeline("passthrough", model)),
    ],
    ids=["tuned", "fixed", "search for the last step", "nested"],
)
def test_a_wrapper_gives_the_result_of_its_fitted_model(kind, model, wrap):
    expected = kind(model).fit(X, y)
    stale = clone(model).fit(X[:, ::-1], y)
    assert_same(kind.from_estimator(clone(wrap(model)).fit(X, y), X, y), expected)
    assert_same(kind.from_estimator(wrap(stale).fit(X, y), X, y), expected)
    assert_same(kind(wrap(model)).fit(X, y), expected)


def double_in_place(values):
    values *= 2
    return values


@each
@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(copy=False),
        FrozenEstimator(StandardScaler(copy=False).fit(X)),
        FunctionTransformer(double_in_place),
    ],
)
def test_a_step_that_works_in_place_gets_a_copy(kind, model, step):
    data = X.copy()
    fitted = kind(make_pipeline(step, model)).fit(data, y)
    assert_same(kind.from_estimator(fitted.estimator_, data, y), fitted)
    assert_array_equal(data, X)


@each
def test_columns_that_a_function_adds_keep_their_names(kind, model):
    add = FunctionTransformer(lambda frame: frame.assign(d=frame["b"] * frame["c"]))
    names = kind(make_pipeline(add, model)).fit(FRAME, y).importance_names_
    # A sensitivity is taken through the function, on the user's own columns.
    assert list(names) == [*FRAME, "d"][: 3 if kind is sd.PositionalSensitivity else 4]


@each
def test_groups_reach_the_model(kind, model):
    search, groups = GridSearchCV(model, {}, cv=GroupKFold(2)), np.arange(120) // 10
    expected = kind(search).fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(kind(search), LogisticRegression())
        assert_same(pipeline.fit(X, y, groups=groups)[0], expected)


@pytest.mark.parametrize("asker", ["model", "alias", "step", "inspector"])
def test_requested_weights_reach_the_model(asker):
    weights, name = (
        1.0 + np.arange(120) % 5,
        "w" if asker == "alias" else "sample_weight",
    )
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression()
        if asker != "inspector":
            model.set_fit_request(sample_weight="w" if asker == "alias" else True)
        inspector = sd.PositionalSensitivity(
            make_pipeline(model) if asker == "step" else model
        )
        if asker == "inspector":
            inspector.set_fit_request(sample_weight=True)
        last = LogisticRegression().set_fit_request(sample_weight=False)
        fitted = (
            make_pipeline(inspector, last).fit(X, y, **{name: weights})[0].estimator_
        )
    fitted = fitted[-1] if asker == "step" else fitted
    assert_allclose(fitted.coef_, LogisticRegression().fit(X, y, weights).coef_)


def test_names_that_lightgbm_respells_are_the_same_names():
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(FRAME, y)
    inspector = sd.TreeBenefitImportance.from_estimator(model, FRAME, y)
    assert list(inspector.importance_names_) == list(FRAME)
    with pytest.raises(ValueError, match="same order"):
        sd.TreeBenefitImportance.from_estimator(model, FRAME.iloc[:, ::-1], y)


def test_tags_look_inside_an_opaque_wrapper():
    def takes_nan(*steps):
        wrapper = CalibratedClassifierCV(make_pipeline(*steps, LogisticRegression()))
        return get_tags(sd.PositionalSensitivity(wrapper)).input_tags.allow_nan

    assert takes_nan(SimpleImputer())
    assert not takes_nan(StandardScaler())


@each
def test_labels_that_models_refuse_are_reported_as_given(kind, model):
    bins = pd.cut(y + 0.5, [0, 1, 2])
    fitted = kind(model).fit(X, bins)
    assert list(fitted.classes_) == list(bins.categories)
    assert_same(fitted, kind(model).fit(X, y))
