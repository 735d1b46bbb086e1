"""The audit from rows: its models, its folds and its limits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags

from sklearn_discern import LabelAudit
from sklearn_discern.labels import _classifiers

# It repeats the label of a twin, if it has seen one.
NEAREST = KNeighborsClassifier(30, weights="distance")


def audit(X, y, estimator=None, groups=None, **options):
    options = {"cv": 3, "random_state": 0} | options
    return LabelAudit(estimator, **options).fit(X, y, groups=groups)


def blobs(sizes=(80, 80, 80), seed=0):
    truth = np.arange(len(sizes)).repeat(sizes)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(sizes)))
    return noise + 6 * np.eye(len(sizes))[truth], truth


def spoiled(truth, step=20):
    return np.where(
        np.arange(len(truth)) % step, truth, (truth + 1) % (truth.max() + 1)
    )


def texts(n_rows=300):
    rng, truth = np.random.default_rng(0), np.arange(n_rows) % 2
    common = rng.integers(600, size=(n_rows, 8))
    telling = 600 + 20 * truth[:, None] + rng.integers(20, size=(n_rows, 4))
    return [" ".join(f"w{k}" for k in row) for row in np.c_[common, telling]], truth


def test_a_real_set_has_few_suspects_until_errors_are_planted():
    X, truth = load_breast_cancer(return_X_y=True)
    assert audit(X, truth).is_suspect_.mean() < 0.01
    y = spoiled(truth)
    fitted = audit(X, y)
    assert fitted.n_errors_ == pytest.approx(29, abs=6)
    assert fitted.is_suspect_[y != truth].mean() > 0.8
    assert fitted.is_suspect_[y == truth].mean() < 0.015


def test_errors_that_go_one_way_are_found_among_many_classes():
    X, truth = blobs([40] * 20)
    y = truth + ((truth % 2 == 0) & (np.arange(800) % 40 < 6))
    assert np.mean(audit(X, y).suggested_labels_ == truth) > 0.98


def test_a_raw_frame_is_taken_with_its_many_levels_and_gaps():
    rng = np.random.default_rng(0)
    shop, kind = rng.integers(40, size=900), rng.integers(2, size=900)
    truth = (shop % 2) & kind
    X = pd.DataFrame(
        {
            "shop": [f"shop {k}" for k in shop],
            "kind": np.where(kind, "new", None),
            "amount": np.where(rng.random(900) < 0.1, np.nan, rng.lognormal(size=900)),
        }
    )
    names = np.array(["keep", "return"])
    fitted = audit(X, names[spoiled(truth)])
    assert np.mean(fitted.suggested_labels_ == names[truth]) > 0.99


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_that_follow_the_sorted_labels_are_set_aside(library):
    X, truth = blobs()
    order = np.argsort(spoiled(truth), kind="stable")
    X, y, rows = X[order], spoiled(truth)[order], np.arange(240)
    columns = dict(zip("abc", X.T, strict=True)) | {
        "row": rows,
        "day": np.datetime64("2020-01-01", "ms") + rows.astype("timedelta64[D]"),
        "code": [f"case {i}" for i in rows],
    }
    with pytest.warns(UserWarning, match="'row'.*'day'.*'code'") as caught:
        fitted = audit(library.DataFrame(columns), y)
    assert len(caught) == 1
    assert np.mean(fitted.suggested_labels_ == truth[order]) > 0.98
    expected = audit(X, y).error_probabilities_
    assert_allclose(fitted.error_probabilities_, expected, atol=1e-6)
    assert "no feature: 'row', 'day', 'code'" in str(fitted.summary())


@pytest.mark.parametrize("spell", [int, "case {}".format])
def test_an_identifier_hides_no_copies_from_an_own_model(spell):
    X, truth = blobs()
    rows = np.r_[:240, [20] * 4, [100] * 4]
    frame = pd.DataFrame(X[rows], columns=list("abc"))
    frame["id"] = [spell(i) for i in range(248)]
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1, 2])), NEAREST)
    fitted = audit(frame, spoiled(truth)[rows], model)
    assert fitted.is_suspect_[[20, 100]].all()
    assert "8 of the 248 rows are copies" in str(fitted.summary())
    assert "was given column 'id'" in str(fitted.summary())


def test_a_column_of_free_text_tells_the_copies_for_an_own_model():
    documents, truth = texts()
    rows = np.r_[:300, :9]
    frame = pd.DataFrame({"text": np.array(documents)[rows], "stars": rows % 5})
    vectorizer = make_column_transformer((CountVectorizer(), "text"))
    summary = audit(frame, truth[rows], make_pipeline(vectorizer, MultinomialNB()))
    assert "9 of the 309 rows are copies" in str(summary.summary())
    assert "Equal rows" not in str(summary.summary())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_measurements_beside_many_dummies_are_not_taken_for_words(container):
    X, truth = blobs((200, 200))
    levels = np.random.default_rng(1).integers(70, size=(3, 400))
    X = np.hstack([X + 50, *np.eye(70)[levels]])
    fitted = audit(container(X), spoiled(truth))
    assert np.mean(fitted.suggested_labels_ == truth) > 0.99


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_emptied_rows_are_no_suspects(blank):
    X, y = load_breast_cancer(return_X_y=True)
    rows = np.random.default_rng(0).choice(len(y), 50, replace=False)
    X[rows] = blank
    assert not audit(X, y).is_suspect_[rows].any()


def test_words_give_one_result_in_any_container():
    documents, truth = texts()
    counts, y = CountVectorizer().fit_transform(documents), spoiled(truth, 15)
    before, fitted = counts.copy(), audit(counts, y)
    assert np.mean(fitted.suggested_labels_ == truth) > 0.99
    assert_array_equal(counts.data, before.data)
    for X in counts.toarray(), sparse.csc_array(counts) * 1e-3:
        actual = audit(X, y).error_probabilities_
        assert_allclose(actual, fitted.error_probabilities_, atol=1e-6)
    signs = sparse.diags_array(np.resize([1.0, -1.0], counts.shape[1]))
    assert np.mean(audit(counts @ signs, y).suggested_labels_ == truth) > 0.99


def test_a_pipeline_gets_raw_texts_and_their_copies_are_found():
    documents, truth = texts()
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    y = spoiled(truth, 15)
    fitted = audit(pd.Series(documents + documents[:9]), np.r_[y, y[:9]], model)
    assert_array_equal(fitted.suggested_labels_[:300], truth)
    assert "9 of the 309 rows are copies" in str(fitted.summary())
    assert not hasattr(model, "classes_")
    with pytest.raises(ValueError, match="list of texts.*TfidfVectorizer"):
        audit(documents, y)


def test_an_own_model_equals_its_held_out_predictions():
    X, truth = blobs()
    y = spoiled(truth)
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    held_out = cross_val_predict(GaussianNB(), X, y, cv=folds, method="predict_proba")
    expected = LabelAudit.from_predictions(y, held_out).error_probabilities_
    for cv in folds, 2 * folds:
        actual = audit(X, y, GaussianNB(), cv=cv).error_probabilities_
        assert_allclose(actual, expected, atol=1e-6)
    repeated = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    assert_array_equal(audit(X, y, GaussianNB(), cv=repeated).suggested_labels_, truth)


@pytest.mark.parametrize("model", [None, NEAREST], ids=["default", "neighbours"])
def test_copies_do_not_vouch_for_each_other(model):
    X, truth = blobs()
    rows = np.r_[:240, [20] * 4, [100] * 4]
    fitted = audit(X[rows], spoiled(truth)[rows], model, cv=5)
    assert fitted.is_suspect_[[20, 100]].all()
    assert_allclose(
        fitted.error_probabilities_[240:244], fitted.error_probabilities_[20]
    )


def test_errors_are_found_where_two_labels_in_five_are_flipped():
    X, truth = blobs((2500, 2500))
    y = truth ^ (np.random.default_rng(1).random(5000) < 0.4)
    wrong = (y != truth)[audit(X, y).to_review_]
    assert wrong.mean() > 0.95
    assert wrong.sum() > 0.8 * np.sum(y != truth)


def test_words_are_taken_whatever_the_output_of_transformers():
    documents, truth = texts()
    counts = CountVectorizer().fit_transform(documents)
    with config_context(transform_output="pandas"):
        fitted = audit(counts, spoiled(truth, 15))
    assert np.mean(fitted.suggested_labels_ == truth) > 0.99


def test_further_arguments_go_to_an_own_model():
    X, truth = blobs()
    y, weights = spoiled(truth), 1.0 + 9 * (X[:, 0] > 0)
    folds = list(StratifiedKFold(3).split(X, y))
    params = {"sample_weight": weights}
    held_out = cross_val_predict(
        GaussianNB(), X, y, cv=folds, method="predict_proba", params=params
    )
    assert_allclose(
        LabelAudit(GaussianNB(), cv=folds).fit(X, y, **params).error_probabilities_,
        LabelAudit.from_predictions(y, held_out).error_probabilities_,
        atol=1e-6,
    )
    with pytest.warns(UserWarning, match="ignores the argument 'eval_set'"):
        LabelAudit(cv=2, random_state=0).fit(X, y, eval_set=[(X, y)])


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_several_labels_a_row_are_refused(container):
    y = container([[0], [0, 1]] * 20)
    with pytest.raises(ValueError, match="several labels"):
        audit(np.eye(40), y)
    with pytest.raises(ValueError, match="several labels"):
        LabelAudit.from_predictions(y, np.full(40, 0.5))


def test_the_tags_are_those_of_the_whole_pipeline():
    imputing = make_pipeline(SimpleImputer(), LogisticRegression())
    assert get_tags(LabelAudit(imputing)).input_tags.allow_nan
    assert not get_tags(LabelAudit(LogisticRegression())).input_tags.allow_nan


def test_copies_add_no_evidence():
    X, truth = blobs()
    y = spoiled(truth)
    tripled = audit(np.tile(X, (3, 1)), np.tile(y, 3)).error_probabilities_
    assert_allclose(tripled, np.tile(audit(X, y).error_probabilities_, 3), atol=1e-4)


def test_of_twins_with_two_labels_only_the_wrong_one_is_flagged():
    X, truth = blobs()
    fitted = audit(np.vstack([X, X[:10]]), np.r_[truth, [1] * 10], NEAREST)
    assert np.flatnonzero(fitted.is_suspect_).tolist() == list(range(240, 250))
    line = "different labels in 10 sets (20 rows), such as rows 0 and 240; 1 and 241"
    assert line in " ".join(str(fitted.summary()).split())


def test_a_subject_does_not_vouch_for_its_own_label():
    X, truth = blobs((30, 30))
    groups = np.arange(60).repeat(6)
    visits = X[groups] + 0.01 * np.random.default_rng(1).normal(size=(360, 2))
    y = spoiled(truth)[groups]
    assert not audit(visits, y, NEAREST).is_suspect_.any()
    fitted = audit(visits, y, NEAREST, groups)
    assert_array_equal(fitted.suggested_labels_, truth[groups])


@pytest.mark.parametrize("design", ["plain", "rare", "copies", "groups"])
def test_on_noise_it_cannot_tell(design):
    rng, groups = np.random.default_rng(0), None
    X, y = (
        rng.normal(size=(200, 5)),
        np.arange(200) < (100 if design == "plain" else 40),
    )
    if design == "copies":
        rows = np.r_[:200, rng.integers(40, size=120)]
        X, y = X[rows], y[rows]
    if design == "groups":
        groups = np.arange(200) // 5
        X = X[groups] + 0.05 * X
    with pytest.warns(UserWarning, match="cannot tell"):
        fitted = audit(X, y, groups=groups)
    assert not fitted.is_judged_.any()
    assert_array_equal(fitted.suggested_labels_, y)
    assert fitted.summary().title.endswith("cannot tell")


def test_small_and_unrecognized_classes_are_left_alone():
    X, truth = blobs((100, 100, 6))
    y = np.where(np.arange(206) % 25, truth, truth + 1) % 3
    y[[1, 2, 3, 4, 5, 6, 101, 102, 103, 104, 105, 106]] = 3  # a label given by lot
    y[y == 2] = 0
    y[200:] = 2
    with pytest.warns(UserWarning, match="class 2, with fewer.*class 3, and flags"):
        fitted = audit(X, y, GaussianNB())
    assert_array_equal(fitted.is_judged_, y < 2)
    assert fitted.is_judged_[fitted.to_review_].all()
    assert np.flatnonzero(fitted.is_suspect_).tolist() == list(range(0, 200, 25))
    assert_allclose(fitted.error_counts_.sum(axis=0), np.bincount(y))
    table = fitted.summary().to_frame("By label")
    assert table["expected errors"].isna().tolist() == [False, False, True, True]


def test_copies_do_not_make_a_class_large():
    X, truth = blobs((50, 3))
    rows = np.r_[:50, np.tile([50, 51, 52], 20)]
    with pytest.warns(UserWarning, match="fewer than 10 distinct.*leaves one class"):
        assert audit(X[rows], truth[rows]).n_errors_ == 0


def test_a_sample_of_many_rows_keeps_a_rare_class():
    X, truth = blobs((42_000, 60))
    X[:, 0] += 4 * (1 - truth)
    y = truth.copy()
    y[:5], y[-5:] = 1, 0
    fitted = audit(X, y, cv=2)
    assert fitted.is_suspect_[y != truth].all()
    assert fitted.is_suspect_[y == truth].mean() < 0.001


def test_with_every_row_a_landmark_the_kernel_model_is_kernel_ridge():
    X, y = blobs((20, 20, 20))
    model = _classifiers._kernel_ridge(X, y, 3, 2.0, np.random.RandomState(0))
    exact = KernelRidge(alpha=0.5, kernel="rbf", gamma=0.5).fit(X, np.eye(3)[y] - 1 / 3)
    expected = (exact.predict(X + 0.3) + 1 / 3).clip(0)
    assert_allclose(model(X + 0.3), expected / expected.sum(axis=1)[:, None], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LinearSVC()}, "predict_proba.*CalibratedClassifierCV"),
        ({"estimator": FrozenEstimator(LogisticRegression())}, "from_predictions"),
        ({"cv": ShuffleSplit(2, random_state=0)}, "never holds out row"),
        ({"cv": [(np.r_[:80], np.r_[80:240]), (np.r_[80:240], np.r_[:80])]}, "1 class"),
    ],
)
def test_what_cannot_give_held_out_probabilities_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit(*blobs(), **options)


def test_the_summary_gives_a_frames_own_index():
    y = np.arange(200) % 2
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)) + 6 * y[:, None])
    y[7] = 0
    table = LabelAudit(random_state=0).fit(X.rename("S{}".format), y).summary()
    assert (table.index[0], table.columns["index"][0]) == (7, "S7")
