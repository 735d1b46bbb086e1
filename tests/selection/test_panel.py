"""False picks are bounded, and the corrected score is honest."""

import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

from sklearn_discern import (
    DiscernibilitySelector,
    DiscernibilitySelectorCV,
    SelectionPathDisplay,
)
from sklearn_discern.selection import _optimism
from sklearn_discern.selection._optimism import bootstrap_recalls, wilson_interval


def shifted(rng, n_rows=60, width=200, shifts=(2, 2, 2)):
    X, y = rng.normal(size=(n_rows, width)), np.arange(n_rows) % 2
    X[:, : len(shifts)] += np.outer(y, shifts)
    return X, y


def expected_false(X, y, bound=1e6, **params):
    """The labels are shuffled if there is a bound, or if there are groups."""
    selector = DiscernibilitySelector(
        1, criterion="discriminant", max_false_picks=bound
    )
    return selector.fit(X, y, **params).expected_false_


both_ways = pytest.mark.parametrize("bound", [1e6, None], ids=["shuffled", "chi2"])


def folds(count=5):
    return StratifiedKFold(count, shuffle=True, random_state=0)


def linear_cv(**options):
    defaults = {"criterion": "discriminant", "max_features": 8}
    return DiscernibilitySelectorCV(**defaults | options)


@both_ways
@pytest.mark.parametrize("n_classes", [2, 6])
def test_on_gaussian_columns_it_is_the_f_test_times_their_number(rng, n_classes, bound):
    X, y = rng.normal(size=(120, 400)), np.arange(120) % n_classes
    pvalues = stats.f_oneway(*(X[y == k] for k in range(n_classes))).pvalue
    assert_allclose(expected_false(X, y, bound), 400 * pvalues, rtol=0.25, atol=0.4)


def noise(rng, kind):
    X, y, params = rng.normal(size=(80, 60)), np.arange(80) < 12, {}
    if kind == "heavy":
        X = np.exp(2 * X)
    elif kind == "dummies":
        X = sparse.csr_array(np.linspace(0, 2, 60) < X)
    elif kind == "categories":
        levels = rng.integers([3, 10, 40, 3, 10, 40], size=(80, 6)).astype(str)
        X = pd.DataFrame(np.c_[X[:, :6].astype(object), levels])
    elif kind == "gaps":
        X[rng.random(X.shape) < np.linspace(0, 0.9, 60)] = np.nan
    elif kind == "weights":
        params = {"sample_weight": rng.lognormal(size=80) * (1 + 5 * y)}
    elif kind == "weights that go with the columns":
        X = np.exp(1.5 * X[:, :1] + 0.3 * X)
        y, params = rng.random(80) < 0.5, {"sample_weight": X[:, 0]}
    elif kind == "copies":
        X, y = X.repeat(1 + 4 * y, axis=0), y.repeat(1 + 4 * y)
    else:
        groups = np.arange(80).repeat(4)
        X, y, params = (
            X[groups] + 0.3 * rng.normal(size=(320, 60)),
            y[groups],
            {"groups": groups},
        )
        y = y ^ (rng.random(320) < 0.1) if kind == "mixed groups" else y
    return X, y, params


@pytest.mark.parametrize(
    "kind",
    [
        "heavy",
        "dummies",
        "categories",
        "gaps",
        "weights",
        "weights that go with the columns",
        "copies",
        "groups",
        "mixed groups",
    ],
)
@both_ways
def test_no_more_noise_is_admitted_than_the_bound(rng, kind, bound):
    draws = (noise(rng, kind) for _ in range(20))
    counts = [np.sum(expected_false(X, y, bound, **more) <= 3) for X, y, more in draws]
    assert np.mean(counts) < 3 + 3 * stats.sem(counts)
    if bound and "columns" not in kind:  # independent columns use the allowance
        assert np.mean(counts) > 1


@both_ways
def test_dummies_and_categories_do_not_drown_a_true_column(rng, bound):
    y = np.arange(200) < 20
    X = pd.DataFrame(rng.random((200, 300)) < 0.01).add_prefix("flag")
    X = X.assign(
        shop=rng.integers(60, size=200).astype(str), true=rng.normal(size=200) + y
    )
    X["kind"] = np.where(
        y & (rng.random(200) < 0.6), 9, rng.integers(9, size=200)
    ).astype(str)
    assert expected_false(X, y, bound)[-2:].max() < 0.05


def test_containers_weights_and_constants_change_nothing(rng):
    X, y = shifted(rng, width=12, shifts=[1])
    X, weights = X * (X > 0), rng.integers(1, 4, size=60)
    expected = expected_false(X, y)
    assert_allclose(expected_false(sparse.csr_array(X), y), expected, atol=0.011)
    assert_allclose(expected_false(np.c_[X, np.ones(60)], y), [*expected, 13])
    repeated = expected_false(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(expected_false(X, y, sample_weight=weights), repeated)


def test_a_table_of_counts_keeps_its_evidence():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 2)
    counts = [210, 152, 190, 147, 161, 201, 158, 180]
    false = expected_false(X, np.repeat([0, 1], 4), sample_weight=counts)
    assert false[1] < 0.02 < 1 < false[0]


@pytest.mark.parametrize("criterion", ["neighbors", "discriminant", "did"])
def test_the_bound_overrides_the_count_but_not_keep(rng, criterion):
    X, y = shifted(rng)
    selector = DiscernibilitySelector(
        10, criterion=criterion, max_false_picks=0.02, keep=50
    )
    assert sorted(selector.fit(X, y).indices_) == [0, 1, 2, 50]
    assert "admits 3 of the 200 columns, which ended the search" in repr(
        selector.summary()
    )


def test_a_tiny_bound_can_be_met(rng):
    selector = DiscernibilitySelector(5, max_false_picks=0.001).fit(*shifted(rng))
    assert sorted(selector.indices_) == [0, 1, 2]


def test_each_fold_works_out_the_bound_in_its_own_rows(rng):
    X, y = shifted(rng, shifts=[1.3, 1, 1])
    selector = linear_cv(max_false_picks=1, tol=0, scoring="balanced_accuracy").fit(
        X, y
    )
    plain = DiscernibilitySelector(
        selector.n_features_, criterion="discriminant", max_false_picks=1
    )
    masks = [plain.fit(X[a], y[a]).support_ for a, _ in folds().split(X, y)]
    assert_allclose(selector.selection_frequencies_, np.mean(masks, axis=0))
    assert selector.expected_false_[selector.indices_].max() <= 1


@pytest.mark.filterwarnings("ignore:The 95% interval")
@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_the_count_is_not_held_to_what_a_fold_can_establish(rng, estimator):
    X, y = shifted(rng, 100, 500, [0.8] * 12)
    selector = DiscernibilitySelectorCV(max_false_picks=0.1, cv=2, estimator=estimator)
    selector.fit(X, y)
    halves = [expected_false(X[a], y[a]) for a, _ in folds(2).split(X, y)]
    assert selector.n_features_ > max(np.sum(false <= 0.1) for false in halves)
    assert selector.indices_.max() < 12
    scores = selector.cv_results_["mean_test_score"]
    assert scores[selector.n_features_ - 1] == selector.cv_score_


def test_the_count_stays_small_where_the_folds_have_enough_to_choose_from(rng):
    X, y = shifted(rng, 200, 100, [3] * 20)
    assert DiscernibilitySelectorCV(max_false_picks=1).fit(X, y).n_features_ < 6


@pytest.mark.parametrize(
    "options", [{}, {"scoring": "roc_auc"}, {"estimator": LogisticRegression()}]
)
def test_a_fold_that_admits_nothing_scores_as_chance(rng, options):
    X, y = shifted(rng, shifts=[])
    X[:12, 0] += 6 * y[:12]  # the rows that the first fold holds out
    selector = DiscernibilitySelectorCV(
        max_false_picks=0.02, cv=StratifiedKFold(), **options
    )
    with pytest.warns(UserWarning, match="chance"):
        selector.fit(X, y)
    assert_array_equal(selector.cv_results_["split0_test_score"].round(9), 0.5)


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("kind", [DiscernibilitySelector, DiscernibilitySelectorCV])
@pytest.mark.parametrize(
    "container", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame]
)
def test_an_empty_selection_is_a_result(rng, kind, container):
    X, y = shifted(rng, width=20, shifts=[])
    if container in (pd.DataFrame, pl.DataFrame):
        X = {"size": X[:, 0], "colour": rng.choice(["red", "blue"], 60)}
    X = container(X)
    with pytest.warns(
        UserWarning, match="nothing is selected.*Raise the bound"
    ) as caught:
        selector = kind(max_false_picks=0.01).fit(X, y)
    assert len(caught) == 1
    selector = pickle.loads(pickle.dumps(selector))
    assert selector.transform(X).shape[1] == len(selector.get_feature_names_out()) == 0
    assert "admits 0 of the" in repr(selector.summary())
    assert selector.summary().to_frame().empty
    if kind is DiscernibilitySelectorCV:
        assert selector.n_features_ == 0
        assert selector.corrected_score_ == selector.cv_score_ == 0.5
    if container is np.array:
        figure = SelectionPathDisplay.from_estimator(selector).figure_
        assert "nothing is selected" in [
            x.get_text() for ax in figure.axes for x in ax.texts
        ]
        plt.close("all")


@pytest.mark.parametrize("bound", [0, -1, np.nan, True])
def test_a_bad_bound_is_refused(rng, bound):
    with pytest.raises((TypeError, ValueError), match="max_false_picks"):
        DiscernibilitySelector(max_false_picks=bound).fit(*shifted(rng))


def test_the_resampling_equals_a_literal_one(rng, monkeypatch):
    monkeypatch.setattr(_optimism, "_RESAMPLES", 3000)
    hits, codes = rng.random((40, 6)) < 0.6, (np.arange(40) < 14) * 1
    found = bootstrap_recalls(np.arange(40), codes, np.ones(40), [hits], [None], 0)
    found = found.mean()

    def balanced(rows):
        return np.mean(
            [hits[rows[codes[rows] == k]].mean(axis=0) for k in (0, 1)], axis=0
        )

    draws = rng.integers(40, size=(2000, 40))
    literal = [
        balanced(np.setdiff1d(range(40), x))[balanced(x).argmax()] for x in draws
    ]
    assert found == pytest.approx(np.mean(literal), abs=0.015)
    assert found < balanced(np.arange(40)).max() - 0.03


def test_the_lower_end_is_wilsons():
    size = 50 * 1.6**2  # which the widening makes 50
    low, high = wilson_interval(0.9, np.sqrt(0.09 / 50), size, 0.5, 0.5)
    expected = stats.binomtest(45, 50).proportion_ci(method="wilson")
    assert low == pytest.approx(expected.low)
    assert high > expected.high


@pytest.mark.filterwarnings("ignore:The 95% interval")
def test_on_noise_the_correction_removes_the_optimism(rng):
    fits = [
        linear_cv(max_features=12).fit(*shifted(rng, 60, 40, [])) for _ in range(24)
    ]
    raw, corrected = np.mean([(x.cv_score_, x.corrected_score_) for x in fits], axis=0)
    assert abs(corrected - 0.5) < 0.03
    assert raw > corrected + 0.03
    assert sum(x.score_interval_[0] < 0.5 < x.score_interval_[1] for x in fits) >= 22


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
@pytest.mark.parametrize(("scoring", "z"), [(None, 1), ("roc_auc", np.sqrt(2))])
def test_the_interval_holds_the_true_score(rng, estimator, scoring, z):
    selector = linear_cv(estimator=estimator, scoring=scoring, max_features=3)
    low, high = selector.fit(*shifted(rng, 400, 10, [2])).score_interval_
    assert low < stats.norm.cdf(z) < high < low + 0.25
    assert low < selector.corrected_score_ < high
    assert selector.summary().notes[0].startswith("Corrected")


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_perfect_score_on_few_rows_is_not_certain(rng, scoring):
    low, high = (
        linear_cv(scoring=scoring).fit(*shifted(rng, 30, 3, [20])).score_interval_
    )
    assert 0.7 < low < 0.95 < high == 1


def test_copies_do_not_narrow_the_interval(rng):
    X, y = shifted(rng, 100, 5, [2])
    once = linear_cv().fit(X, y).score_interval_
    assert_allclose(linear_cv().fit(X.repeat(4, 0), y.repeat(4)).score_interval_, once)


def test_the_summary_says_what_is_not_available():
    X, y = load_wine(return_X_y=True)
    one = linear_cv(scoring="accuracy", cv=[(np.r_[:178:2], np.r_[1:178:2])]).fit(X, y)
    assert np.isnan([one.corrected_score_, *one.score_interval_]).all()
    assert "needs two folds" in repr(one.summary())


def test_the_plot_tells_established_picks_from_the_others(rng):
    X, y = shifted(rng)
    selector = linear_cv(keep=50).fit(X, y)
    display = SelectionPathDisplay.from_estimator(selector)
    is_solid = [bar.get_facecolor()[3] == 1 for bar in display.bars_]
    assert_array_equal(is_solid, selector.indices_ < 3)
    ends = display.interval_.lines[2][0].get_segments()[0][:, 1]
    assert_allclose(ends, selector.score_interval_)
    plt.close("all")


@pytest.mark.filterwarnings("ignore:The 95% interval")
def test_repeated_folds_do_not_narrow_the_interval(rng):
    cv, covered = RepeatedStratifiedKFold(n_repeats=4, random_state=0), 0
    for _ in range(6):
        selector = linear_cv(max_features=2, scoring="roc_auc", cv=cv)
        low, high = selector.fit(*shifted(rng, 60, 30, [])).score_interval_
        covered += low < 0.5 < high
        assert high - low > 0.25
    assert covered >= 5


@pytest.mark.parametrize("seed", range(4))
def test_the_warning_of_noise_is_an_interval_that_reaches_chance(seed):
    X, y = shifted(np.random.default_rng(seed), 80, 10, [0.6 * seed])
    with warnings.catch_warnings(record=True, action="always") as caught:
        selector = linear_cv().fit(X, y)
    assert len(caught) == (selector.score_interval_[0] <= 0.5)
