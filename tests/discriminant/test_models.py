"""The report of a user's model: its solver, its wrappers and its pipeline."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import StepwiseWilksSelector, StructureMatrixImportance
from sklearn_discern._base import findings

from . import literal

FRAME, LABELS = load_wine(return_X_y=True, as_frame=True)
X, y = FRAME.to_numpy(), LABELS.to_numpy()


def correlations(first, second):
    return np.corrcoef(first.T, second.T)[: first.shape[1], first.shape[1] :]


@pytest.mark.parametrize(
    "steps",
    [
        [StepwiseWilksSelector(max_features=3)],
        [StandardScaler(), SelectKBest(k=3)],
        [make_column_transformer((StandardScaler(), [12, 0, 6]))],
    ],
)
def test_columns_left_out_have_their_true_loadings(steps):
    report = StructureMatrixImportance(make_pipeline(*steps, LDA())).fit(FRAME, y)
    scores, out = report.canonical_scores(FRAME), ~report.in_analysis_
    within = correlations(literal.residuals(X, y), literal.residuals(scores, y))
    assert out.sum() == 10
    assert_allclose(report.structure_matrix_, within)
    assert_allclose(report.total_structure_matrix_, correlations(X, scores))
    assert not report.feature_importances_[out].any()
    assert not report.classification_coefficients_[:, out].any()
    plain = StructureMatrixImportance().fit(X, y)
    for name in "group_means_", "group_stds_", "univariate_f_":
        assert_allclose(getattr(report, name), getattr(plain, name))
    for title in None, "Structure matrix", "Total structure matrix":
        marks = report.summary().to_frame(title)["in analysis"]
        assert_array_equal(marks[FRAME.columns], ~out)
    table = report.classification_table(FRAME, y, leave_one_out=True)
    assert "optimistic" in table.notes[-1]


def test_left_out_loadings_take_sparse_rows_and_weights():
    densify = FunctionTransformer(lambda X: X.toarray(), feature_names_out="one-to-one")
    weights = np.arange(len(y)) % 3
    repeated = sparse.csr_array(X.repeat(weights, axis=0)), y.repeat(weights)
    model = make_pipeline(SelectKBest(k=3), densify, LDA()).fit(*repeated)
    inspect = StructureMatrixImportance.from_estimator
    report = inspect(model, sparse.csr_array(X), y, sample_weight=weights)
    expected = inspect(model, *repeated)
    assert expected.structure_matrix_.all()
    assert_allclose(report.structure_matrix_, expected.structure_matrix_)
    assert_allclose(report.total_structure_matrix_, expected.total_structure_matrix_)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_pipeline_may_drop_what_the_report_could_not_read(library):
    gaps = np.where(np.arange(len(y)) % 9, X[:, 5], np.nan)
    columns = {
        "used": np.where(np.arange(len(y)) % 7, X[:, 6], np.nan),
        "gaps": gaps,
        "constant": np.full(len(y), 0.1),
        "empty": np.full(len(y), np.nan),
        "text": [f"row {i}" for i in range(len(y))],
        "infinite": np.where(y, X[:, 1], np.inf),
    }
    frame = library.DataFrame(columns)
    model = make_pipeline(make_column_transformer((SimpleImputer(), ["used"])), LDA())
    report = StructureMatrixImportance(model).fit(frame, y)
    has = ~np.isnan(gaps)
    values = literal.residuals(gaps[has], y[has])
    scores = literal.residuals(report.canonical_scores(frame)[:, 0], y)[has]
    loading = values @ scores / linalg.norm(values) / linalg.norm(scores)
    expected = [1, loading, 0, 0, np.nan, np.nan]
    assert_allclose(report.structure_matrix_[:, 0], expected)
    assert_array_equal(report.feature_importances_ > 0, [1, 0, 0, 0, 0, 0])
    alone = StructureMatrixImportance().fit(gaps[has, None], y[has])
    assert_allclose(report.group_stds_[:, [1]], alone.group_stds_)
    assert_allclose(report.univariate_pvalues_[1], alone.univariate_pvalues_[0])
    assert np.isnan(report.group_means_[:, 3:]).all()
    assert "not numeric" in repr(report.summary())
    numbers = pd.DataFrame(columns).iloc[:, :4]
    for title, totals in (
        ("means", numbers.mean()),
        ("standard deviations", numbers.std()),
    ):
        found = report.summary().to_frame(f"Group {title}")["(total)"]
        assert_allclose(found[list(columns)], [*totals, np.nan, np.nan], atol=1e-12)


def test_columns_left_out_are_not_printed_as_collinear():
    model = make_pipeline(StepwiseWilksSelector(max_features=3), LDA())
    report = StructureMatrixImportance(model).fit(FRAME, y)
    table, out = report.summary().to_frame().loc[FRAME.columns], ~report.in_analysis_
    for label, kept in (
        ("tolerance", report.tolerance_),
        ("F to remove", report.f_to_remove_),
    ):
        assert_array_equal(table[label], np.where(out, np.nan, kept))
        assert not kept[out].any()  # as in version 0.1.0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"estimator": LDA(), "priors": "equal"}, None),
        ({"estimator": LDA(priors=[0.1, 0.1, 0.8])}, "the model's priors"),
        ({"shrinkage": 0.3}, "the shrinkage"),
    ],
)
def test_the_summary_says_when_wilks_lambda_is_not_of_the_eigenvalues(options, cause):
    report = StructureMatrixImportance(**options).fit(X, y)
    product = np.prod(1 / (1 + report.eigenvalues_))
    assert np.isclose(report.wilks_lambda_[0], product) == (cause is None)
    for title in "Eigenvalues", "Wilks' lambda":
        notes = report.summary().sections[title].notes
        assert cause in notes[0] if cause else not notes


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
def test_priors_weight_the_covariance_of_these_solvers_at_any_shrinkage(solver):
    models = [
        LDA(solver, amount, [0.8, 0.1, 0.1]).fit(X, y) for amount in (None, 1e-15)
    ]
    none, tiny = (StructureMatrixImportance.from_estimator(x, X, y) for x in models)
    assert_allclose(none.feature_importances_, tiny.feature_importances_, rtol=1e-6)
    assert none.shrinkage_ == 0
    # The report divides sums of squares by n - g, where these solvers divide by n.
    coefficients = none.classification_coefficients_ * 178 / 175
    assert_allclose(coefficients, models[0].coef_, rtol=1e-6)
    contrasts = (models[0].coef_[1:] - models[0].coef_[0]).T
    assert linalg.subspace_angles(none.raw_coefficients_, contrasts).max() < 1e-6
    assert none.box_m_ == pytest.approx(StructureMatrixImportance().fit(X, y).box_m_)


@pytest.mark.filterwarnings("ignore:divide by zero")  # scikit-learn's log of a prior
def test_a_class_that_the_model_ignores_cannot_be_given_a_prior():
    model = LDA(priors=[0.5, 0.5, 0])
    table = StructureMatrixImportance(model).fit(X, y).classification_table(X, y)
    assert table.columns[2] == [0, 0, 0]
    with pytest.raises(ValueError, match="prior for class 2 is 0"):
        StructureMatrixImportance(model, priors="equal").fit(X, y)


@pytest.mark.parametrize("column", [np.zeros(len(y)), y])
@pytest.mark.parametrize(
    "steps", [[], [StandardScaler(with_mean=False, with_std=False)]]
)
def test_the_eigen_solver_is_refused_on_a_column_without_spread(column, steps):
    report = StructureMatrixImportance(make_pipeline(*steps, LDA(solver="eigen")))
    with pytest.raises(ValueError, match="solver='eigen'.*Drop such columns"):
        report.fit(np.column_stack([X, column]), y)


@pytest.mark.parametrize("placeholder", ["passthrough", DecisionTreeClassifier()])
def test_a_search_may_supply_the_last_step(placeholder):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", placeholder)])
    search = GridSearchCV(pipeline, {"model": [LDA()]}, cv=2, scoring="accuracy")
    report = StructureMatrixImportance(search).fit(X, y)
    plain = StructureMatrixImportance().fit(X, y)
    assert_allclose(report.structure_matrix_, plain.structure_matrix_)
    tables = [fitted.classification_table(X, y) for fitted in (report, plain)]
    assert tables[0].columns == tables[1].columns
    search.set_params(param_grid={"model": [DecisionTreeClassifier()]})
    with pytest.raises(TypeError, match="got DecisionTreeClassifier"):
        StructureMatrixImportance(search).fit(X, y)


@pytest.mark.parametrize(
    "wrap",
    [
        FixedThresholdClassifier,
        lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=3),
    ],
)
def test_a_threshold_wrapper_is_read_by_its_own_fit(wrap):
    stale = make_pipeline(SelectKBest(k=2), LDA()).fit(X, y == 1)
    wrapper = wrap(stale).fit(X, y == 0)
    report = StructureMatrixImportance.from_estimator(wrapper, X, y == 0)
    expected = StructureMatrixImportance.from_estimator(wrapper.estimator_, X, y == 0)
    assert_array_equal(report.structure_matrix_, expected.structure_matrix_)
    assert (report.in_analysis_ != stale[0].get_support()).any()
    assert "not the model" in report.classification_table(X, y == 0).notes[-1]


def test_columns_that_a_function_adds_keep_their_names():
    def add(frame):
        return frame.assign(ratio=frame["hue"] / frame["ash"])

    model = make_pipeline(FunctionTransformer(add), LDA())
    report = StructureMatrixImportance(model).fit(FRAME, y)
    direct = StructureMatrixImportance().fit(add(FRAME), y)
    assert report.importance_names_[-1] == "ratio"
    assert repr(report.summary()) == repr(direct.summary())
    assert report.casewise(FRAME, y).columns == direct.casewise(add(FRAME), y).columns


def test_on_dummies_the_table_follows_the_model():
    dummies = np.column_stack([X[:, :2], np.eye(3)[np.digitize(X[:, 6], [1.5, 2.5])]])
    model = LDA().fit(dummies, y)
    report = StructureMatrixImportance.from_estimator(model, dummies, y)
    predicted = report.casewise(dummies).columns["predicted"]
    assert_array_equal(predicted, model.predict(dummies))


def test_the_bars_are_labelled_by_the_rule():
    for threshold, label in (None, "squared correlation"), (0.7, "size of the corr"):
        report = StructureMatrixImportance(variance_threshold=threshold).fit(X, y)
        assert findings(report).label.startswith(label)
