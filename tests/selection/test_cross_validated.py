"""DiscernibilitySelectorCV, against literal cross-validation, and its Display."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_discern import (
    DiscernibilitySelector,
    DiscernibilitySelectorCV,
    SelectionPathDisplay,
)
from sklearn_discern._input.extremes import find_fences
from sklearn_discern.selection._cross_validated import nogueira_index

X, y = load_wine(return_X_y=True)


def folds(count=5):
    return StratifiedKFold(count, shuffle=True, random_state=0)


def small(**options):
    defaults = {"max_features": 3, "cv": 3, "criterion": "discriminant"}
    return DiscernibilitySelectorCV(**defaults | options)


def literal(count, model, criterion="discriminant", scoring="balanced_accuracy"):
    selector = DiscernibilitySelector(count, criterion=criterion)
    return cross_val_score(
        make_pipeline(selector, model), X, y, cv=folds(3), scoring=scoring
    )


@pytest.fixture(scope="module")
def fitted():
    return DiscernibilitySelectorCV().fit(X, y)


@pytest.mark.parametrize(("scoring", "count"), [(None, 1), ("neg_log_loss", 3)])
def test_an_estimator_scores_as_in_a_pipeline(scoring, count):
    results = small(estimator=GaussianNB(), scoring=scoring).fit(X, y).cv_results_
    expected = literal(count, GaussianNB(), scoring=scoring or "balanced_accuracy")
    assert results["mean_test_score"][count - 1] == pytest.approx(expected.mean())
    assert results["std_test_score"][count - 1] == pytest.approx(expected.std())
    assert results["split2_test_score"][count - 1] == pytest.approx(expected[2])


def test_the_classifier_of_did_is_the_nearest_centre():
    model = make_pipeline(StandardScaler(), NearestCentroid())
    results = small(criterion="did").fit(X, y).cv_results_
    assert results["mean_test_score"][2] == pytest.approx(
        literal(3, model, "did").mean()
    )


@pytest.mark.parametrize("criterion", ["discriminant", "neighbors"])
def test_the_criterions_classifier_gives_the_literal_probabilities(criterion):
    seen = []

    def spy(model, rows, labels):
        seen.append(model.predict_proba(rows))
        return 0.0

    train, test = np.arange(0, 178, 2), np.arange(1, 178, 2)
    selector = small(
        criterion=criterion, cv=[(train, test)], scoring=spy, keep=range(3)
    )
    selector.fit(X[:, :3], y)
    Z = np.clip(X[:, :3], *find_fences(X[train, :3]))
    Z = StandardScaler().fit(Z[train]).transform(Z)
    if criterion == "neighbors":
        Z = np.clip(Z, -2, 2)
        kernel = np.exp(-2 / 3**0.7 * ((Z[test, None] - Z[train]) ** 2).sum(axis=2))
        odds = np.array([kernel[:, y[train] == k].mean(axis=1) for k in range(3)]).T
    else:
        means = np.array([Z[train][y[train] == k].mean(axis=0) for k in range(3)])
        within = np.cov((Z[train] - means[y[train]]).T, bias=True)
        r2 = np.corrcoef((Z[train] - means[y[train]]).T)[np.triu_indices(3, 1)] ** 2
        fade = min(1, 10 * np.sum((1 - r2) ** 2) / 89 / r2.sum() / (4 / np.sqrt(86)))
        shrunk = within * (1 - fade * 4 / np.sqrt(86))
        np.fill_diagonal(shrunk, within.diagonal() + fade * 0.1)
        gaps = Z[test, None] - means
        odds = np.exp(-np.sum(gaps @ np.linalg.inv(shrunk) * gaps, axis=2) / 2)
    assert_allclose(seen[-1], odds / odds.sum(axis=1, keepdims=True), atol=1e-5)


def test_the_count_is_the_smallest_within_tol_and_all_rows_are_searched(fitted):
    means = fitted.cv_results_["mean_test_score"]
    assert_array_equal(fitted.cv_results_["n_features"], np.arange(1, 14))
    assert fitted.cv_score_ == means[fitted.n_features_ - 1] >= means.max() - 0.01
    smooth = fitted.cv_results_["mean_test_probability"]
    good = np.flatnonzero(means >= means.max() - 0.01)
    good = good[smooth[good] >= smooth[good].max() - 0.01]
    assert fitted.n_features_ == good[0] + 1
    assert fitted.criterion_ == "discriminant"
    assert fitted.chance_score_ == pytest.approx(1 / 3)
    plain = DiscernibilitySelector(fitted.n_features_, criterion="discriminant")
    assert_array_equal(fitted.indices_, plain.fit(X, y).indices_)
    assert small(tol=1).fit(X, y).n_features_ == 1


def test_a_given_scoring_alone_chooses_the_count(fitted):
    given = small(max_features=None, cv=5, scoring="balanced_accuracy").fit(X, y)
    means = given.cv_results_["mean_test_score"]
    assert given.n_features_ == np.argmax(means >= means.max() - 0.01) + 1
    assert given.n_features_ <= fitted.n_features_
    assert "mean_test_probability" not in given.cv_results_


def test_the_probability_is_that_of_the_true_class_with_equal_classes():
    def literal_probability(model, rows, labels):
        chances = model.predict_proba(rows)
        return np.mean([chances[labels == k, k].mean() for k in range(3)])

    expected = small(keep=[0, 1], scoring=literal_probability).fit(X, y).cv_results_
    actual = small(keep=[0, 1]).fit(X, y).cv_results_
    assert_allclose(actual["mean_test_probability"], expected["mean_test_score"])


def test_frequencies_are_those_of_a_search_in_each_fold(fitted):
    plain = DiscernibilitySelector(fitted.n_features_, criterion="discriminant")
    masks = [plain.fit(X[a], y[a]).support_ for a, _ in folds().split(X, y)]
    assert_allclose(fitted.selection_frequencies_, np.mean(masks, axis=0))
    assert fitted.stability_ == pytest.approx(nogueira_index(np.array(masks)))


def test_stability_is_kunchevas_index_for_sets_of_one_size():
    masks = np.array([np.isin(range(10), x) for x in ([0, 1, 2], [0, 1, 7])])
    assert nogueira_index(masks) == pytest.approx((2 * 10 - 3**2) / (3 * (10 - 3)))
    assert (
        nogueira_index(masks[[0, 0]])
        == nogueira_index(np.ones((2, 3), dtype=bool))
        == 1
    )


def test_a_near_copy_is_named_as_a_stand_in():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    rows = rng.normal(size=(200, 8))
    rows[:, 2] += 2 * labels
    rows[:, 5] = rows[:, 2]
    rows[:40, 2] += 0.5 * rng.normal(size=40) - 0.3 * (labels[:40] - 0.5)
    rows[160:, 5] += 0.5 * rng.normal(size=40) - 0.3 * (labels[160:] - 0.5)
    selector = DiscernibilitySelectorCV(max_features=1).fit(rows, labels)
    (pick,), ((other,),) = selector.indices_, selector.stand_ins_
    assert {pick, other} == {2, 5}
    assert selector.summary().columns["stand-ins"] == [f"x{other}"]
    assert selector.summary().columns["frequency"][0] < 1


def test_auto_finds_an_exclusive_or_among_sixty_columns():
    rows = np.random.default_rng(0).normal(size=(250, 60))
    selector = DiscernibilitySelectorCV(max_features=4)
    selector.fit(rows, (rows[:, 7] > 0) ^ (rows[:, 41] > 0))
    assert (selector.criterion_, selector.indices_.tolist()) == ("neighbors", [7, 41])
    assert selector.stability_ == 1
    assert selector.cv_score_ > 0.85


@pytest.mark.parametrize("estimator", [None, GaussianNB()])
def test_noise_warns_and_scores_near_chance(estimator):
    rows = np.random.default_rng(0).normal(size=(100, 300))
    selector = DiscernibilitySelectorCV(max_features=3, estimator=estimator)
    with pytest.warns(UserWarning, match="better than chance"):
        selector.fit(rows, np.arange(100) % 2)
    assert selector.cv_score_ < 0.5 + 4 * 0.05
    assert "better than chance" in repr(selector.summary())


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stop_a_subject_from_vouching_for_itself(cv):
    rng = np.random.default_rng(0)
    subject = np.arange(120) % 12
    rows = rng.normal(size=(12, 200))[subject] + 0.3 * rng.normal(size=(120, 200))
    assert small(max_features=6).fit(rows, subject % 2).cv_score_ > 0.95
    with pytest.warns(UserWarning, match="chance"):
        small(cv=cv).fit(rows, subject % 2, groups=subject)


@pytest.mark.filterwarnings("ignore:The 95% interval")  # chance recalls all "usual"
def test_scoring_alone_scores_the_criterions_classifier_in_the_users_labels():
    labels = np.where(y == 2, "rare", "usual")
    by_auc = small(scoring="roc_auc").fit(X, labels)
    assert by_auc.chance_score_ == 0.5 < 0.97 < by_auc.cv_score_
    recalls = [
        small(scoring=make_scorer(recall_score, pos_label=label)).fit(X, labels)
        for label in ("rare", "usual")
    ]
    assert_allclose(
        np.mean([x.cv_results_["mean_test_score"] for x in recalls], axis=0),
        small().fit(X, labels).cv_results_["mean_test_score"],
    )


def test_weights_reach_the_search_the_estimator_and_the_scores():
    weights, fold = np.arange(178) % 4, np.arange(178) % 3
    repeated = X.repeat(weights, axis=0), y.repeat(weights)
    selector = small(estimator=make_pipeline(GaussianNB()), cv=GroupKFold(3))
    expected = selector.fit(*repeated, groups=fold.repeat(weights)).cv_results_
    actual = selector.fit(X, y, weights, groups=fold).cv_results_
    assert_allclose(actual["mean_test_score"], expected["mean_test_score"])


def test_kept_features_and_groups_count_once():
    selector = small(keep=[2, 4], feature_groups=[[4, 5]]).fit(X, y)
    assert selector.cv_results_["n_features"].tolist() == [2, 3]
    assert selector.indices_[:3].tolist() == [2, 4, 5]
    assert selector.support_.sum() == selector.n_features_ + 1
    assert selector.selection_frequencies_[[2, 4, 5]].tolist() == [1, 1, 1]


@pytest.mark.parametrize("criterion", ["discriminant", "neighbors", "did"])
def test_sparse_rows_and_jobs_change_nothing(criterion):
    holed = X * (np.median(X, axis=0) < X)
    holed[::7, ::2] = np.nan
    expected = small(criterion=criterion, max_features=2).fit(holed, y)
    actual = small(criterion=criterion, max_features=2, n_jobs=2).fit(
        sparse.coo_array(holed), y
    )
    assert_array_equal(actual.indices_, expected.indices_)
    assert actual.cv_score_ == pytest.approx(expected.cv_score_)


def test_a_class_may_be_absent_from_a_folds_training_rows():
    order = np.random.default_rng(0).permutation(178)
    labels = np.where(np.arange(178) < 2, -5, y[order])
    assert 0.7 < small(cv=KFold(3)).fit(X[order], labels).cv_score_ < 0.92


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"max_features": 1, "keep": [0, 1]}, None, "keep forces 2.*max_features"),
        ({"tol": -1}, None, "tol"),
        ({"cv": 1}, None, "cv"),
        ({"cv": []}, None, "cv gives no fold"),
        ({"cv": [(range(50), range(50, 178))]}, None, "fewer than two classes"),
        ({"scoring": lambda *_: np.nan}, None, "scoring is undefined"),
        ({"scoring": ["accuracy"]}, None, "scoring must be one"),
        ({}, np.arange(13), "use feature_groups"),
    ],
)
def test_bad_options_are_refused(options, groups, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small(**options).fit(X, y, groups=groups)


def test_the_display_draws_the_scores_and_the_frequencies(fitted):
    display = SelectionPathDisplay.from_estimator(pickle.loads(pickle.dumps(fitted)))
    means, spreads = (fitted.cv_results_[f"{x}_test_score"] for x in ("mean", "std"))
    assert_allclose(display.line_.get_xydata(), np.c_[1:14, means])
    assert display.band_.get_paths()[0].vertices[:, 1].min() == min(means - spreads)
    assert display.chance_line_.get_ydata()[0] == fitted.chance_score_
    assert display.chosen_line_.get_xdata()[0] == fitted.n_features_
    widths = [bar.get_width() for bar in display.bars_]
    assert_allclose(widths, fitted.selection_frequencies_[fitted.indices_])
    ax = plt.figure().add_axes([0, 0, 0.5, 1])
    assert len(display.plot(ax, top_n=2).bars_) == 2
    plt.close("all")


def test_a_plain_path_shows_chance_and_pairs_even_from_an_old_pickle():
    rows = pd.DataFrame(
        np.random.default_rng(0).normal(size=(200, 3)), columns=[*"abc"]
    )
    selector = DiscernibilitySelector().fit(rows, (rows.a > 0) ^ (rows.c > 0))
    display = SelectionPathDisplay.from_estimator(selector)
    assert display.chance_line_.get_ydata()[0] == selector.chance_score_
    assert [x.get_text() for x in display.ax_.get_xticklabels()] == ["a", "& c"]
    del selector.chance_score_, selector.entry_steps_, selector._notes
    del selector.expected_false_, selector._effects
    assert SelectionPathDisplay.from_estimator(selector).chance_line_ is None
    assert selector.summary().notes == []
    plt.close("all")


def test_a_scorer_without_weights_works_on_thinned_rows():
    y = np.arange(9000) % 10 == 0
    X = np.random.default_rng(0).normal(size=(9000, 2)) + 3 * y[:, None]
    selector = DiscernibilitySelectorCV(
        criterion="did", cv=2, scoring=lambda model, X, y: np.mean(y)
    )
    with pytest.warns(UserWarning, match="chance"):
        selector.fit(X, y)
    assert selector.cv_score_ == pytest.approx(0.1, abs=0.002)
