"""What a model is handed when it is fitted."""

from decimal import Decimal

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from sklearn_discern import SeparationImportance, TreeBenefitImportance
from sklearn_discern._input.labels import match_classes, scale_weights
from sklearn_discern._models.fitting import fit_model
from sklearn_discern._models.model import read_model

y = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=(60, 2)) + np.outer(y, [9, 0])
WEIGHTS, GROUPS, ROWS = 1.0 + np.arange(60), np.arange(60) // 6, np.arange(10, 50)


class Witness(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, groups=None, tags=None, flag=None):
        self.classes_ = np.unique(y)
        self.seen_ = sample_weight, groups, tags, flag
        return self


@pytest.mark.parametrize("routing", [False, True])
def test_what_has_a_value_a_row_is_cut_to_the_rows(routing):
    with config_context(enable_metadata_routing=routing):
        model = Witness()
        if routing:
            model.set_fit_request(sample_weight=True, groups=True, tags=True, flag="on")
        params = {"tags": list(range(60)), "on" if routing else "flag": [1, 2]}
        options = {"weights": WEIGHTS, "groups": GROUPS, "params": params}
        seen = fit_model(read_model(model), X, y, ROWS, **options).final.seen_
    for found, given in zip(
        seen, (WEIGHTS[ROWS], GROUPS[ROWS], ROWS, [1, 2]), strict=True
    ):
        assert_array_equal(found, given)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("request_", [True, False, "other"])
@pytest.mark.parametrize("wrapper", ["none", "pipeline", "vote"])
def test_weights_reach_only_a_model_that_does_not_decline_them(request_, wrapper):
    with config_context(enable_metadata_routing=True):
        model = Witness().set_fit_request(sample_weight=request_)
        if wrapper == "pipeline":
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            model = make_pipeline(scaler, model)
        elif wrapper == "vote":
            model = VotingClassifier([("only", model)])
        final = fit_model(read_model(model), X, y, weights=WEIGHTS).final
    final = final.estimators_[0] if wrapper == "vote" else final
    assert (final.seen_[0] is not None) == (request_ is True)


@pytest.mark.parametrize("cv", [2, KFold(2), GroupKFold(2)])
@pytest.mark.parametrize("routing", [False, True])
def test_groups_are_accepted_whether_or_not_a_search_splits_by_them(cv, routing):
    model = make_pipeline(
        StandardScaler(), GridSearchCV(DecisionTreeClassifier(), {}, cv=cv)
    )
    with config_context(enable_metadata_routing=routing):
        fitted = fit_model(read_model(model), X, y, ROWS, groups=GROUPS)
    assert_array_equal(fitted.predict(X), y)


@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
@pytest.mark.parametrize("as_step", [False, True])
@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_an_rfecv(cv, as_step, routing):
    if routing and as_step and sklearn.__version__.startswith("1.6."):
        pytest.skip("This Pipeline routes nothing to an RFECV among its steps.")
    model = RFECV(DecisionTreeClassifier(), cv=cv)
    model = make_pipeline(model, DecisionTreeClassifier()) if as_step else model
    with config_context(enable_metadata_routing=routing):
        inspector = SeparationImportance(model, cv=2, n_draws=30, random_state=0)
        assert inspector.fit(X, y, groups=GROUPS).ranking_[0] == 1


@pytest.mark.parametrize("names", [[1, 2, 3], ["a", "b", "c"]])
@pytest.mark.parametrize("prefix", ["", "xgbclassifier__"])
def test_the_labels_of_an_eval_set_are_numbered_with_y(names, prefix):
    def losses(labels):
        model = XGBClassifier(n_estimators=5, early_stopping_rounds=2, n_jobs=1)
        model = read_model(make_pipeline(model) if prefix else model)
        params = {f"{prefix}eval_set": [(X[:9], labels[:9])], f"{prefix}verbose": False}
        return fit_model(model, X, labels, ROWS, params=params).final.evals_result()

    assert losses(np.array(names)[y]) == losses(y)


@pytest.mark.parametrize(
    "names", [[0, 2, 5], ["a", "b", "c"], [Decimal(1), Decimal(2), Decimal(3)]]
)
def test_labels_that_xgboost_refuses_come_back_as_given(names):
    labels, model = np.array(names)[y], XGBClassifier(n_estimators=3, n_jobs=1)
    rows = np.flatnonzero(y != 1)
    fitted = fit_model(read_model(model), X, labels, rows)
    assert list(fitted.classes) == names[::2]
    assert_array_equal(fitted.predict(X[rows]), labels[rows])
    if not isinstance(names[0], Decimal):
        assert get_scorer("roc_auc")(fitted.scorable, X[rows], labels[rows]) == 1
    assert list(TreeBenefitImportance(model).fit(X, labels).classes_) == names


@pytest.mark.parametrize("frozen", [False, True])
def test_a_keyword_that_nothing_takes_is_named(frozen):
    tree = DecisionTreeClassifier()
    inspector = TreeBenefitImportance(
        FrozenEstimator(tree.fit(X, y)) if frozen else None
    )
    inspector.fit(X, y, groups=GROUPS)
    with pytest.warns(UserWarning, match="ignores the argument 'sample_weights'"):
        inspector.fit(X, y, sample_weights=WEIGHTS)
    with pytest.raises(TypeError, match="sample_weights"):
        TreeBenefitImportance(DecisionTreeClassifier()).fit(
            X, y, sample_weights=WEIGHTS
        )


def test_an_inspector_keeps_its_own_requests_beside_its_model_s():
    with config_context(enable_metadata_routing=True):
        tree = DecisionTreeClassifier().set_fit_request(sample_weight=True)
        routing = TreeBenefitImportance(tree).get_metadata_routing()
    asked = {"groups", "sample_weight"}
    assert routing.consumes("fit", asked) == asked


def test_labels_are_matched_to_a_model_s_classes():
    known, labels = np.array(["b", "a"]), np.array(["a", "b", "c"])
    assert_array_equal(match_classes(labels[:2], known), [1, 0])
    with pytest.warns(UserWarning, match="Class 'c' of y .* left out"):
        assert_array_equal(match_classes(labels, known, needed=2), [1, 0, -1])
    for needed in None, 3:
        with pytest.raises(ValueError, match="Class 'c' of y .*'b', 'a'"):
            match_classes(labels, known, needed=needed)


@pytest.mark.parametrize("size", [1e-300, 0.1, 1, 3, 1e307])
def test_scaling_weights_rounds_nothing(size):
    weights = size * np.array([1.0, 3, 7])
    scaled, unit = scale_weights(weights)
    assert 0.5 < scaled.max() <= 1
    assert_allclose(scaled / unit, weights, rtol=0)
