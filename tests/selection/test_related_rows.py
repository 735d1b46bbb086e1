"""Copies and groups do not pass for signal, and true evidence is not lost."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from sklearn_discern import DiscernibilitySelector, DiscernibilitySelectorCV
from sklearn_discern.selection._column_statistics import cluster_design_effects

criteria = pytest.mark.parametrize("criterion", ["neighbors", "discriminant", "did"])


def picks(selector, X, y, **params):
    return selector.fit(X, y, **params).get_feature_names_out().tolist()


def linear_cv(**options):
    defaults = {"criterion": "discriminant", "max_features": 3}
    return DiscernibilitySelectorCV(**defaults | options)


def panel(rng, n_people=80, n_visits=6):
    """Each person's class seldom changes. Only the column "true" tells it."""
    person = np.arange(n_people).repeat(n_visits)
    y = (person % 2) ^ (rng.random(len(person)) < 0.1)
    X = pd.DataFrame(rng.normal(size=(n_people, 6))[person]).add_prefix("fixed")
    drifts = rng.normal(size=(n_people, n_visits)).cumsum(axis=1).ravel()
    return X.assign(drift=drifts, true=rng.normal(size=len(y)) + y), y, person


@criteria
def test_the_stop_counts_evidence_by_person(rng, criterion):
    X, y, person = panel(rng)
    selector = DiscernibilitySelector(criterion=criterion)
    assert picks(selector, X, y, groups=person) == ["true"]
    assert "80 cases" in repr(selector.summary())
    with pytest.warns(UserWarning, match="chance"):
        selector.fit(X.drop(columns="true"), y, groups=person)


@criteria
def test_a_few_sites_do_not_hide_what_varies_within_them(rng, criterion):
    site, y = np.arange(500) % 5, rng.integers(2, size=500)
    X = rng.normal(size=(500, 10)) + 0.5 * rng.normal(size=(5, 10))[site]
    X[:, 4] += 0.8 * y
    assert picks(DiscernibilitySelector(criterion=criterion), X, y, groups=site) == [
        "x4"
    ]


def test_the_design_effect_is_the_size_of_a_case_or_one(rng):
    cases = np.arange(2000) // 4
    values = np.c_[rng.normal(size=500)[cases], rng.normal(size=2000)]
    values -= values.mean(axis=0)
    for codes, expected in (cases % 3, [4, 1]), (np.arange(2000) % 2, 1):
        rows = SimpleNamespace(codes=codes, cases=cases, repeats=1)
        found = cluster_design_effects(values, np.full(2000, 1 / 2000), rows)
        assert_allclose(found, expected, atol=0.15)


@criteria
def test_copies_do_not_make_a_category_of_noise_useful(rng, criterion):
    y, rows, found = np.arange(400) % 2, np.arange(400).repeat(3), []
    for _ in range(6):
        X = pd.DataFrame({"x": rng.normal(size=400) + y, "z": rng.normal(size=400)})
        X["shop"] = rng.integers(100, size=400).astype(str)
        selector = DiscernibilitySelector(criterion=criterion)
        found += picks(selector, X.iloc[rows], y[rows])
    assert found.count("x") == 6
    assert found.count("shop") <= 1  # the stop errs one time in twenty


@pytest.mark.parametrize(
    ("n_people", "n_levels"), [(150, 80), (60, 20), (24, None), (90, None)]
)
def test_a_category_that_follows_the_person_is_left_out(rng, n_people, n_levels):
    X, y, person = panel(rng, n_people)
    level = rng.integers(n_levels, size=n_people)[person] if n_levels else person
    X = X[["true"]].assign(level=level.astype(str))
    assert picks(linear_cv(), X, y, groups=person) == ["true"]


def test_twenty_groups_can_show_a_clear_shift(rng):
    group = np.arange(20).repeat(10)
    X = 0.8 * rng.normal(size=(20, 5))[group] + 0.6 * rng.normal(size=(200, 5))
    X[:, 0] += 2.5 * (group % 2)
    with warnings.catch_warnings(action="error"):
        assert "x0" in picks(
            linear_cv(cv=LeaveOneGroupOut()), X, group % 2, groups=group
        )


def test_a_table_of_counts_is_split_as_its_rows():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2)
    counts = [210, 52, 190, 47, 61, 201, 58, 180]
    for estimator in None, GaussianNB():
        selector = linear_cv(estimator=estimator)
        assert picks(selector, X, np.repeat([0, 1], 4), sample_weight=counts) == ["x1"]
        assert selector.cv_score_ == pytest.approx(0.782, abs=0.005)


WINE, KIND = load_wine(return_X_y=True, as_frame=True)


def test_a_model_that_declines_weights_gets_none():
    class Unweighted(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            assert sample_weight is None
            return super().fit(X, y)

    with config_context(enable_metadata_routing=True):
        selector = linear_cv(
            estimator=Unweighted().set_fit_request(sample_weight=False)
        )
        assert selector.fit(WINE, KIND, 1.5 + KIND).cv_score_ > 0.9


@pytest.mark.parametrize("estimator", [None, LinearSVC()])
def test_a_scorer_may_need_a_decision_function(estimator):
    hinge = make_scorer(
        hinge_loss, greater_is_better=False, response_method="decision_function"
    )
    selector = linear_cv(estimator=estimator, scoring=hinge)
    selector.fit(WINE / WINE.std(), KIND == 1)
    assert selector.cv_score_ > selector.chance_score_ + 0.3


def test_a_scorer_may_read_the_model():
    def sparing(model, X, y):
        return model.score(X, y) - 0.3 * model.coef_.shape[1]

    selector = linear_cv(estimator=LogisticRegression(), scoring=sparing)
    assert selector.fit(WINE / WINE.std(), KIND).n_features_ == 1
    assert selector.chance_score_ < selector.cv_score_ - 0.1
    with pytest.raises(TypeError, match="pass an estimator"):
        linear_cv(scoring=sparing).fit(WINE, KIND)


def test_xgboost_copes_with_a_class_that_is_left_out():
    y = np.where(np.arange(178) == 0, 1, 2 * (KIND > 0))
    selector = linear_cv(estimator=XGBClassifier(n_estimators=3), max_features=1, cv=2)
    with pytest.warns(UserWarning, match="only one row"):
        assert selector.fit(WINE, y).cv_score_ > 0.8


@pytest.mark.parametrize("estimator", [None, GaussianNB()])
def test_an_arrow_table_is_scored_as_a_frame(estimator):
    selector = linear_cv(estimator=estimator, scoring="roc_auc_ovr")
    expected = selector.fit(WINE, KIND).cv_score_
    assert selector.fit(pa.table(WINE), KIND).cv_score_ == pytest.approx(expected)
