"""Steps among the levels of a column, and the units of a step."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_discern import PositionalSensitivity

inspect = partial(
    PositionalSensitivity.from_estimator, scale="range", positions="centroids"
)
y = np.arange(400) % 2
NOISE = np.random.RandomState(0).normal(size=(400, 3))


def table(first):
    return np.column_stack([first, NOISE])


def codes(n_levels):
    """Category codes, of which the odd ones make the class."""
    return np.arange(400) % n_levels


def booster(library, **params):
    module = pytest.importorskip(library)
    if library == "lightgbm":
        return module.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1, **params)
    return module.XGBClassifier(n_estimators=5, n_jobs=1, **params)


def wrapped(step):
    encoder = make_column_transformer((step, [0]), remainder="passthrough")
    return VotingClassifier(
        [("a", make_pipeline(encoder, LogisticRegression()))], voting="soft"
    )


class ForeignEncoder(TransformerMixin, BaseEstimator):
    """Another library's encoder, which has no `categories_`."""

    def fit(self, X, y=None):
        self.values_ = np.unique(X[:, 0])
        return self

    def transform(self, X):
        return np.column_stack([X[:, :1] == self.values_, X[:, 1:]])


TREES = {
    "forest": lambda: RandomForestClassifier(5, random_state=0),
    "extra": lambda: ExtraTreesClassifier(5, random_state=0),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=5),
    "lightgbm": lambda: booster("lightgbm"),
    "xgboost": lambda: booster("xgboost"),
}


@pytest.mark.parametrize("kind", TREES)
def test_a_dummy_steps_between_its_two_values(kind):
    X = table(3.5 * y - 1)
    model = TREES[kind]().fit(X, y)
    found = inspect(model, X, y, positions="samples")
    low, high = (model.predict_proba(table(np.full(400, v)))[:, 1] for v in (-1, 2.5))
    assert_allclose(
        found.position_sensitivities_[y == 1, 0], (high - low)[y == 1], 1e-6
    )
    assert found.ranking_[0] == 1
    assert "In 'x0' the model is flat" in repr(found.summary())
    assert_array_equal(
        found.sensitivity_at(X[1:2])[0, 1], found.position_sensitivities_[1]
    )


def test_a_count_steps_to_its_neighbours_in_any_container():
    X = table(codes(5))[:, :1]
    model = DecisionTreeRegressor().fit(X, X[:, 0] ** 2)
    for rows in (X.astype(np.uint8), sparse.csc_array(X)):
        found = inspect(model, rows, X[:, 0] ** 2)
        assert_allclose(found.sensitivities_[:, 0] / 4, [1, 2, 4, 6, 7])


def test_smooth_models_and_fine_columns_keep_the_plain_dither():
    X = table(y)
    logistic = LogisticRegression().fit(X, y)
    p = logistic.predict_proba(X[1] + np.outer([-0.05, 0.05], [1, 0, 0, 0]))[:, 1]
    found = inspect(logistic, X, y).sensitivity_at(X[1:2])
    assert_allclose(found[0, 1, 0], np.diff(p) / 0.1)
    X = table(codes(50))
    tree = DecisionTreeClassifier().fit(X, X[:, 0] > 20)
    found = inspect(tree, X, X[:, 0] > 20, positions="samples")
    assert_allclose(found.position_sensitivities_[21, 0], 1 / 0.1)


@pytest.mark.parametrize("n_levels", [4, 24])
@pytest.mark.parametrize(
    "model",
    [
        wrapped(OneHotEncoder()),
        wrapped(OneHotEncoder(handle_unknown="ignore")),
        make_pipeline(ForeignEncoder(), LogisticRegression()),
        HistGradientBoostingClassifier(max_iter=5, categorical_features=[0]),
    ],
    ids=["strict", "lenient", "foreign", "native"],
)
@pytest.mark.parametrize("positions", ["auto", "samples"])
def test_codes_that_the_model_encodes_step_among_their_values(
    model, n_levels, positions
):
    X, labels = table(codes(n_levels)), codes(n_levels) >= n_levels / 2
    found = inspect(model.fit(X, labels), X, labels, positions=positions)
    assert found.feature_importances_[0] > 0.7


def test_centres_lie_on_the_levels():
    X = table(codes(4))
    found = inspect(wrapped(OneHotEncoder()).fit(X, X[:, 0] > 0), X, X[:, 0] > 0)
    assert found.positions_[:, 0].tolist() == [0, 2]
    assert found.ranking_[0] == 1


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=1),
        RandomForestClassifier(10, random_state=0),
        wrapped(KBinsDiscretizer(2, strategy="uniform")),
    ],
    ids=["stump", "forest", "bins"],
)
def test_a_threshold_far_from_the_centroids_is_found_by_default(model):
    found = PositionalSensitivity(model).fit(table(NOISE[::-1, 0] + 6 * y), y)
    assert found.ranking_[0] == 1
    assert found.sensitivities_[1, 0] > 0


@pytest.mark.parametrize("levels", [[0, 1, 2, 3], list("abcd")], ids=["codes", "text"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_native_categories_are_refused_by_name(library, levels):
    frame = pd.DataFrame(NOISE, columns=list("uvw")).assign(
        count=codes(7), kind=pd.Categorical.from_codes(codes(4), levels)
    )
    params = {"enable_categorical": True} if library == "xgboost" else {}
    model = booster(library, **params).fit(frame, y)
    with pytest.raises(ValueError, match="olumn 'kind' [ob].*SeparationImportance"):
        inspect(model, frame, y, positions="samples")


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_a_model_that_tells_integers_from_floats_is_refused(container):
    frame = container({"kind": codes(4), "u": NOISE[:, 0]})
    spelled = FunctionTransformer(lambda X: np.asarray(X).astype(str))
    step = make_pipeline(
        spelled, OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    with pytest.raises(ValueError, match="column 'kind' by its dtype.*SeparationImp"):
        PositionalSensitivity(wrapped(step)).fit(frame, y)


@pytest.mark.parametrize("method", ["dither", "gradient"])
def test_std_is_the_change_per_weighted_standard_deviation(method):
    X, weights = table(y + NOISE[::-1, 0]) * [1, 10, 0, 1e-3], codes(3)
    model = MLPClassifier((), solver="lbfgs", random_state=0).fit(X, y)
    found = inspect(model, X, y, sample_weight=weights, method=method, scale="std")
    expected = model.coefs_[0][:, 0] * X.repeat(weights, axis=0).std(axis=0)
    assert_allclose(found.sensitivities_, [-expected, expected])
    assert_allclose(found.sensitivity_at(X[:1])[0, 1], expected)
    assert "per standard deviation" in repr(found.summary())


def test_a_dummy_held_by_one_row_leads_only_by_range():
    X = np.column_stack([NOISE + y[:, None] * [1, 0.8, 0.6], np.zeros(400)])
    X[1, 3] = 1
    model = LogisticRegression().fit(X, y)
    model.coef_[0, 3] = 7.5
    assert inspect(model, X, y).ranking_[3] == 1
    for rows in (X, sparse.csr_array(X), X - [0, 0, 0, 0.01]):
        assert PositionalSensitivity.from_estimator(model, rows, y).ranking_[3] == 4
