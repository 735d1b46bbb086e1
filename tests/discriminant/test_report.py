import json
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import StepwiseWilksSelector, StructureMatrixImportance
from sklearn_discern.discriminant import _sweep as stepwise

from . import literal

WINE = datasets.load_wine(return_X_y=True)
STATISTICS = {
    "eigenvalues_": "eigenvalues",
    "explained_variance_ratio_": "variance_ratio",
    "canonical_correlations_": "canonical_correlations",
    "structure_matrix_": "structure_matrix",
    "total_structure_matrix_": "total_structure_matrix",
    "standardized_coefficients_": "standardized_coefficients",
    "raw_coefficients_": "raw_coefficients",
    "group_centroids_": "group_centroids",
    "wilks_lambda_": "wilks_lambda",
    "chi2_": "chi2",
    "chi2_df_": "df",
    "chi2_pvalues_": "chi2_p",
    "f_to_remove_": "f_to_remove",
    "f_to_remove_df_": "f_to_remove_df",
    "wilks_if_removed_": "wilks_if_removed",
    "tolerance_": "tolerance",
}


@pytest.fixture(params=["iris", "wine", "breast_cancer", "crops"])
def reference(request):
    """Data, and R's figures for them."""
    name, folder = request.param, Path(__file__).parents[1] / "data"
    if name != "crops":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    elif "DISCERN_CROPS" in os.environ:
        folder = Path(os.environ["DISCERN_CROPS"])
        X = pd.read_csv(folder / "crops.csv")
        y = X.pop("crop")
    else:
        pytest.skip("SAS's crops data are not ours to ship: set DISCERN_CROPS")
    return X, y, json.loads((folder / f"lda_{name}.json").read_text())


def assert_same_report(actual, expected):
    for name in STATISTICS:
        assert_allclose(getattr(actual, name), getattr(expected, name), 1e-7, 1e-10)


def test_every_statistic_matches_r(reference):
    X, y, figures = reference
    report = StructureMatrixImportance().fit(X, y)
    for name, key in STATISTICS.items():
        assert_allclose(getattr(report, name), figures[key], rtol=1e-6, err_msg=name)


def test_the_forward_order_matches_r(reference):
    X, y, figures = reference
    selector = StepwiseWilksSelector(f_to_enter=0, f_to_remove=0, tol=0).fit(X, y)
    assert_array_equal(selector.indices_, figures["stepwise_order_index"])
    steps = pd.DataFrame(selector.steps_)
    assert_allclose(steps["f"], figures["stepwise_f"], rtol=1e-6, atol=1e-9)
    assert_allclose(steps["wilks_lambda"], figures["stepwise_wilks"], rtol=1e-6)


@pytest.mark.parametrize("square_width", [0, 100])
def test_entries_and_removals_match_r(reference, square_width, monkeypatch):
    monkeypatch.setattr(stepwise, "_MAX_SQUARE_WIDTH", square_width)
    X, y, figures = reference
    selector = StepwiseWilksSelector().fit(X, y)
    expected = figures["stepwise_with_removal"]
    assert_array_equal(selector.indices_, expected["selected_index"])
    for ours, theirs in zip(selector.steps_, expected["steps"], strict=True):
        assert (ours["action"], ours["index"]) == (theirs["action"], theirs["index"])
        assert ours["f"] == pytest.approx(theirs["f"], rel=1e-6)
    refitted = StructureMatrixImportance().fit(selector.transform(X), y)
    assert selector.steps_[-1]["wilks_lambda"] == pytest.approx(
        refitted.wilks_lambda_[0]
    )


def test_both_branches_of_the_seventy_percent_rule():
    report = StructureMatrixImportance(variance_threshold=0.7).fit(*WINE)  # LD1: 0.687
    loadings = np.abs(report.structure_matrix_)
    shares = report.explained_variance_ratio_
    assert_allclose(report.feature_importances_, loadings @ shares)
    report.set_params(n_functions=1).fit(*WINE)
    assert_allclose(report.feature_importances_, loadings[:, 0] * shares[0])
    report.set_params(variance_threshold=0.6).fit(*WINE)
    assert_allclose(report.feature_importances_, loadings[:, 0])


def test_scores_have_the_stated_scale_and_correlations():
    X, y = WINE
    report = StructureMatrixImportance().fit(X, y)
    scores = report.canonical_scores(X)
    assert_allclose(scores, X @ report.raw_coefficients_ + report.constants_)
    within = literal.residuals(scores, y)
    assert_allclose(within.T @ within / (len(y) - 3), np.eye(2), atol=1e-12)
    correlations = np.corrcoef(literal.residuals(X, y).T, within.T)[:13, 13:]
    assert_allclose(report.structure_matrix_, correlations)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_every_solver_gives_one_answer_and_is_left_unchanged(solver):
    model = LDA(solver=solver).fit(*WINE)
    before = pickle.dumps(model)
    report = StructureMatrixImportance.from_estimator(model, *WINE)
    assert_same_report(report, StructureMatrixImportance().fit(*WINE))
    assert report.estimator_ is model
    assert pickle.dumps(model) == before


def test_the_axes_follow_the_priors():
    X, y = WINE
    priors = [0.8, 0.15, 0.05]
    report = StructureMatrixImportance(LDA(priors=priors)).fit(X, y)
    theirs = LDA(priors=priors).fit(X, y).transform(X)
    agreement = np.corrcoef(report.canonical_scores(X).T, theirs.T)[[0, 1], [2, 3]]
    assert_allclose(np.abs(agreement), 1)


@pytest.mark.parametrize("shrinkage", [0.3, "auto"])
def test_the_axes_span_a_shrunk_models_coefficients(shrinkage):
    model = LDA(solver="lsqr", shrinkage=shrinkage).fit(*WINE)
    report = StructureMatrixImportance.from_estimator(model, *WINE)
    contrasts = (model.coef_[1:] - model.coef_[0]).T
    assert linalg.subspace_angles(report.raw_coefficients_, contrasts).max() < 1e-7


@pytest.mark.parametrize("width", [44, 90])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_shrinkage_equals_the_literal_solution(width, container):
    rng = np.random.default_rng(0)
    y = np.arange(45) % 3
    X = rng.normal(size=(45, width)) + rng.normal(size=(45, 1))
    X += rng.normal(size=(3, width))[y]
    X[:, -1] = X[:, 0] - X[:, 1]
    residuals = literal.residuals(X, y)
    z = residuals / residuals.std(axis=0)
    amount = ledoit_wolf_shrinkage(z, assume_centered=True)
    within = (1 - amount) * np.corrcoef(z.T) + amount * np.eye(width)
    means = (X - residuals - X.mean(axis=0)) / residuals.std(axis=0)
    eigenvalues, axes = linalg.eigh(means.T @ means / 45, within)

    report = StructureMatrixImportance().fit(container(X), y)
    assert report.shrinkage_ == pytest.approx(amount)
    assert_allclose(report.eigenvalues_, eigenvalues[:-3:-1])
    assert_allclose(np.abs(report.structure_matrix_), np.abs(within @ axes[:, :-3:-1]))
    assert np.isnan([*report.wilks_lambda_, *report.f_to_remove_]).all()
    assert "singular" in repr(report.summary())


def test_wide_data_need_no_square_matrix():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 20_000))
    X[:, :20] += 1.2 * y[:, None]
    tracemalloc.start()
    report = StructureMatrixImportance().fit(X, y)
    selector = StepwiseWilksSelector(max_features=5).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.ranking_[:20].max() == 20
    assert selector.indices_.max() < 20
    assert peak < X.nbytes


@pytest.mark.parametrize("n_rows", [9, 178])
def test_a_perfect_separator_comes_first_and_its_copy_adds_nothing(n_rows):
    rows = np.linspace(0, 177, n_rows).astype(int)
    X, y = WINE[0][rows], WINE[1][rows]
    X = np.column_stack([X, 0.1 * y, 7 * y])
    report = StructureMatrixImportance().fit(X[:, :-1], y)
    assert report.ranking_[13] == 1
    assert np.isfinite(report.structure_matrix_).all()
    selector = StepwiseWilksSelector().fit(X, y)
    assert selector.indices_[0] == 13
    assert 14 not in selector.indices_
    assert np.isfinite([step["f"] for step in selector.steps_]).all()


def test_a_copy_never_enters():
    X, y = WINE
    near = X[:, 6] + 1e-4 * np.random.default_rng(0).normal(size=len(y))
    selector = StepwiseWilksSelector().fit(np.column_stack([X, X[:, 6], near]), y)
    assert selector.support_[[6, 13, 14]].sum() == 1


def test_classes_with_one_mean_have_no_function():
    X = np.array([[0, 0], [1, 1], [0, 1], [1, 0]] * 3)
    y = [0, 0, 1, 1] * 3
    report = StructureMatrixImportance().fit(X, y)
    assert_array_equal(report.feature_importances_, 0)
    assert report.canonical_scores(X).shape == (12, 0)
    assert "coincide" in repr(report.summary())
    assert not StepwiseWilksSelector().fit(X, y).support_.any()


def test_weights_are_frequencies():
    X, y = WINE
    weights = np.random.default_rng(0).integers(4, size=len(y))
    fit = StructureMatrixImportance().fit
    repeated = StructureMatrixImportance().fit(X.repeat(weights, 0), y.repeat(weights))
    assert_same_report(fit(X, y, weights), repeated)
    unweighted = StructureMatrixImportance().fit(X, y)
    assert_same_report(fit(X, y, np.full(len(y), 1 / len(y))), unweighted)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        StructureMatrixImportance(LDA()).fit(X, y, weights)


def test_a_pipeline_reports_in_the_users_columns():
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    used = ["proline", "alcohol", "hue"]
    model = make_pipeline(make_column_transformer((StandardScaler(), used)), LDA())
    search = GridSearchCV(model, {"lineardiscriminantanalysis__solver": ["lsqr"]})
    report = StructureMatrixImportance.from_estimator(search.fit(X, y), X, y)
    direct = StructureMatrixImportance().fit(X[used], y)
    importances = pd.Series(report.feature_importances_, report.importance_names_)
    assert_allclose(importances[used], direct.feature_importances_)
    assert (importances.drop(used) == 0).all()
    assert_allclose(report.canonical_scores(X), direct.canonical_scores(X[used]))


def test_an_encoding_pipeline_reports_in_its_own_columns():
    X = pd.DataFrame(
        {"size": WINE[0][:, 0], "tint": np.where(WINE[0][:, 9] > 4, "a", "b")}
    )
    encode = make_column_transformer(
        (OneHotEncoder(), ["tint"]), remainder="passthrough"
    )
    report = StructureMatrixImportance(make_pipeline(encode, LDA())).fit(X, WINE[1])
    assert report.importance_names_[0] == "onehotencoder__tint_a"
    with pytest.raises(ValueError, match="one to one"):
        report.get_support()


def test_misuse_of_a_model_is_named():
    X, y = WINE
    model = LDA().fit(X, y)
    with pytest.warns(UserWarning, match="refitted.*from_estimator"):
        StructureMatrixImportance(model).fit(X, y)
    with pytest.warns(UserWarning, match="not the model's"):
        StructureMatrixImportance.from_estimator(model, X[::2], y[::2])
    for arguments, message in [
        ((model,), "pass X and y"),
        ((model, X[:, :5], y), "fitted on 13"),
        ((model, X[:100], y[:100]), "the model has 0, 1, 2"),
        ((LDA(), X, y), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            StructureMatrixImportance.from_estimator(*arguments)
    with pytest.raises(TypeError, match="TreeBenefitImportance"):
        StructureMatrixImportance(DecisionTreeClassifier()).fit(X, y)
    with pytest.raises(ValueError, match="Lower f_to_remove"):
        StepwiseWilksSelector(f_to_enter=1).fit(X, y)


@pytest.mark.parametrize(
    ("step", "parameter"),
    [
        (StructureMatrixImportance(), "n_features_to_select"),
        (SelectFromModel(StructureMatrixImportance(), threshold=0), "max_features"),
        (RFE(StructureMatrixImportance()), "n_features_to_select"),
        (StepwiseWilksSelector(), "max_features"),
    ],
)
def test_selection_inside_a_grid_search(step, parameter):
    pipeline = Pipeline([("keep", step), ("model", LDA())])
    search = GridSearchCV(pipeline, {f"keep__{parameter}": [1, 6]}, error_score="raise")
    assert search.fit(*WINE).best_params_ == {f"keep__{parameter}": 6}
    assert search.best_score_ > 0.93


def test_a_perfect_separator_comes_first_under_a_shrinking_model():
    X, y = WINE
    report = StructureMatrixImportance(LDA(solver="lsqr", shrinkage="auto"))
    assert report.fit(np.column_stack([X, 0.1 * y]), y).ranking_[13] == 1
