"""The study on raw frames, with every model measured by separation."""

import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sklearn_discern as sd

rng = np.random.default_rng(0)
y = rng.random(600) < 0.2
NUMBERS = rng.normal(size=(600, 3)) + np.outer(y, [2, 0, 0])
FRAME = pd.DataFrame(NUMBERS, columns=["size", "a", "b"]).assign(
    plan=np.where(rng.random(600) < 0.1 + 0.6 * y, "trial", "paid"),
    noise=rng.integers(50, size=600).astype(str),
)
FRAME.loc[::9, ["size", "plan"]] = None
FRAME.loc[1, ["size", "plan"]] = 999999, "a level that one fold never sees"
FOLDS = list(StratifiedKFold(2, shuffle=True, random_state=0).split(NUMBERS, y))


def run(X, labels=y, **options):
    return sd.compare_importances(
        X, labels, **{"cv": FOLDS, "random_state": 0} | options
    )


@pytest.fixture(scope="module")
def study():
    return run(FRAME, measure="separation")


def test_a_raw_frame_is_answered_in_its_own_columns(study):
    assert study.measure == "separation"
    assert list(study.feature_names) == list(FRAME)
    assert set(study.feature_names[study.consensus <= 2]) == {"size", "plan"}
    assert (study.separation[1:] > 0.25).all()
    assert_allclose(study.shares[1:].sum(axis=1), study.separation[1:], atol=0.02)
    assert_allclose(study.importances.sum(axis=1), 1)
    assert study.baseline_error == pytest.approx(y.mean())
    assert not study.importances[1:, -1].any()


def test_the_container_of_a_category_changes_nothing(study):
    columns = {name: [None if pd.isna(x) else x for x in FRAME[name]] for name in FRAME}
    levels = pl.Enum(sorted(set(columns["noise"]), reverse=True))
    other = run(pl.DataFrame(columns).cast({"noise": levels}), measure="separation")
    assert_array_equal(other.shares, study.shares)
    assert_array_equal(other.importances, study.importances)


def test_plain_classifiers_equal_a_study_done_step_by_step():
    models = {"logistic": LogisticRegression(), "no probabilities": RidgeClassifier()}
    study = run(NUMBERS, inspectors=models | {"tree": DecisionTreeClassifier()})
    assert study.measure == "separation"
    for i, model in enumerate(models.values()):
        scores = cross_val_score(
            model, NUMBERS, y, cv=FOLDS, scoring="balanced_accuracy"
        )
        assert study.test_balanced_error[i] == pytest.approx(1 - scores.mean())
    gaps = []
    for train, test in FOLDS:
        p = (
            LogisticRegression()
            .fit(NUMBERS[train], y[train])
            .predict_proba(NUMBERS[test])
        )
        gaps.append(p[y[test], 1].mean() - p[~y[test], 1].mean())
    assert study.separation[0] == pytest.approx(np.mean(gaps))
    assert study.separation[1] == pytest.approx(1 - 2 * study.test_balanced_error[1])
    assert (study.shares[:, 0] > 1.5 * study.share_margins[:, 0]).all()


def test_methods_that_cannot_take_the_frame_get_it_encoded():
    methods = {
        "logistic": LogisticRegression(),
        "forest": RandomForestClassifier(10),
        "benefit": sd.TreeBenefitImportance(),
        "DID": sd.DIDScorer(ranks=True),
    }
    study = run(FRAME, inspectors=methods)
    assert list(study.feature_names) == list(FRAME)
    assert (np.sort(study.ranks[:, [0, 3]]) == [1, 2]).all()


@pytest.mark.parametrize("as_preprocessor", [False, True])
def test_a_users_own_encoding_keeps_the_papers_measure_unless_asked(as_preprocessor):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["plan"]), ("passthrough", ["a"])
    )
    tree = DecisionTreeClassifier(max_depth=2)
    options = {"inspectors": {"tree": make_pipeline(encoder, tree)}}
    if as_preprocessor:
        options = {"inspectors": {"tree": tree}, "preprocessor": encoder}
    paper = run(FRAME, **options)
    assert paper.measure == "paper"
    assert "onehotencoder__plan_trial" in paper.feature_names
    measured = run(FRAME, measure="separation", **options)
    assert measured.feature_names[measured.consensus.argmin()] == "plan"


def test_the_measure_depends_on_the_methods_and_never_on_the_data():
    complete = FRAME[["a", "b"]].assign(size=NUMBERS[:, 0])
    holed = complete.copy()
    holed.loc[7, "size"] = np.nan
    studies = run(complete), run(holed), run(FRAME)
    assert {study.measure for study in studies} == {"paper"}
    assert_array_equal(studies[0].ranks[:, -1], studies[1].ranks[:, -1])
    assert_allclose(studies[0].importances, studies[1].importances, atol=0.03)
    assert studies[0].per_class.keys() == studies[1].per_class.keys() == {"MLP", "Tree"}
    assert "each method's own importance" in studies[0].summary().title


def test_numbers_can_be_named_as_categories():
    codes = np.column_stack([np.where(y, 5, rng.choice([1, 9], 600)), NUMBERS[:, 1]])
    study = run(codes, categorical_features=[0])
    assert study.test_error[1] == 0  # which no line through 1, 5 and 9 could give


def test_a_model_at_chance_stays_out_of_the_consensus():
    guess = {"guess": DummyClassifier(strategy="stratified")}
    study = run(NUMBERS, inspectors=guess | {"logistic": LogisticRegression()})
    assert_array_equal(study.in_consensus, [False, True])
    assert_array_equal(study.consensus, study.ranks[1])
    assert "'guess'. Left out of the consensus" in repr(study.summary())
    with pytest.warns(UserWarning, match="every model of the study"):
        run(NUMBERS, inspectors=guess)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_with_fewer_rows_than_folds_uses_the_folds_that_have_it():
    rare = np.arange(600) < 4
    data, model = NUMBERS + 30 * np.outer(rare, [0, 1, 0]), {"m": LogisticRegression()}
    with pytest.warns(UserWarning, match="Only 4 of the 5 folds"):
        assert run(data, rare, cv=5, inspectors=model).consensus[1] == 1


def test_the_figure_shows_intervals_and_the_balanced_error(study):
    marked = dataclasses.replace(study, in_consensus=np.array([1, 1, 1, 0], dtype=bool))
    display = sd.ComparisonDisplay.from_result(marked)
    order = np.argsort(study.consensus, kind="stable")
    points, _, (whiskers,) = display.shares_[0]
    assert_allclose(points.get_ydata().astype(float), 100 * study.shares[1, order])
    lengths = np.ptp(np.array(whiskers.get_segments())[:, :, 1], axis=1)
    assert_allclose(lengths, 200 * study.share_margins[1, order])
    marks = display.balanced_[0].get_ydata().astype(float)
    assert_allclose(marks, study.test_balanced_error[1:])
    assert display.ax_.get_xticklabels()[-1].get_text() == "Tree*"
    plt.close(display.figure_)


@pytest.mark.parametrize("measure", ["auto", "separation"])
@pytest.mark.parametrize("columns", [list(FRAME), ["size", "a", "b"]])
def test_a_method_that_needs_encoding_answers_in_the_users_columns(columns, measure):
    methods = {
        "report": sd.StructureMatrixImportance(),
        "scaled": make_pipeline(StandardScaler(), sd.DIDScorer()),
        "network": sd.PositionalSensitivity(scale="std"),
    }
    # An LDA that has learnt from the extreme size makes no use of that column.
    frame = FRAME.assign(size=FRAME["size"].clip(upper=5))
    study = run(frame[columns], inspectors=methods, measure=measure)
    assert list(study.feature_names) == columns
    assert (study.ranks[[0, 2], 0] <= 2).all()
    assert np.isfinite(study.shares[0]).all() == (measure == "separation")


def test_a_model_that_needs_numbered_labels_is_measured():
    xgboost = pytest.importorskip("xgboost")
    booster = xgboost.XGBClassifier(n_estimators=5, n_jobs=1)
    methods = {"plain": booster, "inspected": sd.TreeBenefitImportance(booster)}
    labels = np.where(y, "yes", "no")
    study = run(NUMBERS, labels, inspectors=methods, measure="separation")
    assert (study.separation > 0.2).all()
    assert_allclose(*study.shares)
    paper = run(NUMBERS, labels, inspectors=methods)
    assert_allclose(paper.test_error, study.test_error)
    assert (paper.per_class["inspected"][:, 0] == 100).all()


def test_the_names_of_methods_stay_text_in_the_figure(study):
    named = dataclasses.replace(study, names=["DID", "_mine", "$a$", "<b>"])
    display = sd.ComparisonDisplay.from_result(named)
    texts = display.axes_[3].get_legend().get_texts()
    assert [text.get_text() for text in texts] == named.names[1:]
    assert not any(text.get_parse_math() for text in texts)
    plt.close(display.figure_)
