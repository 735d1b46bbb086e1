"""TreeBenefitImportance among scikit-learn's tools, on awkward input and bad input."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags

from sklearn_discern import TreeBenefitImportance

inspect = TreeBenefitImportance.from_estimator
X, y = load_iris(return_X_y=True)
TREE = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)


def table(X, y, model=None, **params):
    inspector = TreeBenefitImportance(model, measure="errors", random_state=0, **params)
    return inspector.fit(X, y).class_benefits_


@pytest.fixture
def orders():
    """A frame with text columns; an order is late if it is heavy and goes by sea."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "note": rng.choice(["x", "y"], 300),
            "weight": rng.uniform(size=300),
            "route": rng.choice(["air", "rail", "sea"], 300),
        }
    )
    late = (frame["route"] == "sea") & (frame["weight"] > 0.3)
    frame.loc[::25, "weight"] = np.nan
    return frame, np.where(late, "late", "on time")


def test_selects_in_a_pipeline_under_a_search():
    inspector = TreeBenefitImportance(DecisionTreeClassifier(), random_state=0)
    pipeline = make_pipeline(inspector, KNeighborsClassifier())
    grid = {
        "treebenefitimportance__n_features_to_select": [1, 2],
        "treebenefitimportance__estimator__max_depth": [4],
    }
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.9
    assert set(search.best_estimator_[0].get_support(indices=True)) <= {2, 3}


def test_select_from_model_and_rfe():
    inspector = TreeBenefitImportance(TREE)
    assert_array_equal(SelectFromModel(inspector).fit(X, y).get_support(), [0, 0, 0, 1])
    rfe = RFE(inspector, n_features_to_select=2).fit(X, y)
    assert_array_equal(rfe.support_, [0, 0, 1, 1])


def test_names_and_frames_are_kept():
    frame = load_iris(as_frame=True).data
    inspector = TreeBenefitImportance(n_features_to_select=2, random_state=0)
    with config_context(transform_output="pandas"):
        selected = inspector.fit_transform(frame, pd.Series(y, index=frame.index[::-1]))
    assert list(selected) == ["petal length (cm)", "petal width (cm)"]
    assert_array_equal(inspector.benefits_, clone(inspector).fit(X, y).benefits_)
    assert inspector.estimator_.score(frame, y) > 0.9
    with pytest.raises(ValueError, match="same order"):
        inspector.transform(frame.iloc[:, ::-1])


def test_polars_equals_array():
    frame = pytest.importorskip("polars").DataFrame(X, schema=list("abcd"))
    for model in (None, TREE, BaggingClassifier(n_estimators=3)):
        expected = table(X, y, model, evaluation="data")
        assert_array_equal(table(frame, y, model, evaluation="data"), expected)


def test_pipeline_that_keeps_columns_one_to_one(orders):
    frame, late = orders
    encode = make_column_transformer(
        (OrdinalEncoder(), ["route"]), (SimpleImputer(), ["weight"])
    )
    model = make_pipeline(encode, clone(TREE)).fit(frame[:200], late[:200])
    result = inspect(
        model, frame[200:], late[200:], measure="errors", n_features_to_select=1
    )
    assert list(result.importance_names_) == ["note", "weight", "route"]
    assert result.evaluation_ == "data"
    assert result.benefits_[0] == 0
    assert result.min_depths_.tolist() == [np.inf, 1, 0]
    hits = (model.predict(frame[200:]) == late[200:]).sum()
    assert result.benefits_.sum() == hits - (late[200:] == "on time").sum()
    assert list(result.set_output(transform="pandas").transform(frame)) == ["route"]
    assert_array_equal(
        inspect(model).benefits_, inspect(model, frame[:200], late[:200]).benefits_
    )


def test_pipeline_that_expands_columns(orders):
    frame, late = orders
    encode = make_column_transformer(
        (OneHotEncoder(), ["route", "note"]), remainder="passthrough"
    )
    model = make_pipeline(encode, RandomForestClassifier(10, random_state=0))
    result = inspect(
        model.fit(frame, late),
        frame,
        late,
        measure="errors",
        evaluation="oob",
        confidence=0.25,
    )
    assert result.summary().index[0] == "onehotencoder__route_sea"
    assert result.class_benefits_.shape == (2, 6)
    assert (result._predict(frame) == late).mean() > 0.95
    with pytest.raises(ValueError, match="cannot select columns"):
        result.transform(frame)


def test_pipeline_that_reads_texts():
    texts, labels = ["good day", "bad day", "good night", "good"] * 3, [1, 0, 1, 1] * 3
    model = make_pipeline(CountVectorizer(stop_words=["good"]), clone(TREE))
    result = TreeBenefitImportance(model, evaluation="data").fit(texts, labels)
    assert list(result.importance_names_) == ["bad", "day", "night"]
    assert_array_equal(result.benefits_, [3, 0, 0])
    with pytest.raises(ValueError, match="X has 0 samples"):
        result.fit([], [])


def test_search_is_inspected_at_its_best_model():
    search = GridSearchCV(clone(TREE), {"max_depth": [1, 3]}, cv=3)
    assert_array_equal(TreeBenefitImportance(search).fit(X, y).benefits_, [0, 0, 2, 96])
    assert_array_equal(inspect(search.fit(X, y), X, y).benefits_, [0, 0, 2, 96])


def test_search_may_choose_the_kind_of_model():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression": [TREE]}, cv=3)
    assert_array_equal(TreeBenefitImportance(search).fit(X, y).benefits_, [0, 0, 2, 96])


def test_search_may_supply_the_last_step(orders):
    frame, late = orders
    encode = make_column_transformer((OneHotEncoder(), ["route"]))
    pipeline = Pipeline([("encode", encode), ("model", "passthrough")])
    grid = {"model": [HistGradientBoostingClassifier(max_iter=2)]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="accuracy")
    result = TreeBenefitImportance(search).fit(frame, late)
    assert (result.measure_, result.summary().index[0]) == ("separation", "route")


def test_a_tuned_threshold_is_seen_through_to_the_model_that_it_fitted():
    stale = clone(TREE).fit(X[:, ::-1], y == 2)
    tuned = TunedThresholdClassifierCV(stale, cv=2, thresholds=3).fit(X, y == 2)
    result = inspect(tuned, X, y == 2)
    assert_array_equal(result.benefits_, inspect(tuned.estimator_).benefits_)
    assert "threshold" in repr(result.summary())


def test_random_state_seeds_only_what_is_unseeded():
    forest = RandomForestClassifier(3)
    assert_array_equal(table(X, y, forest), table(X, y, forest))
    assert forest.random_state is None
    assert (
        TreeBenefitImportance(TREE, random_state=5).fit(X, y).estimator_.random_state
        == 0
    )


def test_a_fitted_model_is_refitted_with_a_warning():
    with pytest.warns(UserWarning, match="from_estimator"):
        table(X, y, DecisionTreeClassifier().fit(X, y))


@pytest.mark.parametrize(
    "rows",
    [
        X + 1.7e9,
        X * 1e-13,
        X * 1e150,
        np.asfortranarray(X),
        (X * 10).round().astype("u1"),
    ],
)
def test_default_tree_does_not_depend_on_units_or_layout(rows):
    assert_array_equal(table(rows, y), table(X, y))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize(
    ("n_huge", "huge"), [(1, 1e11), (90, -1e11), (1, 3e38), (90, 1e200)]
)
def test_huge_values_do_not_blind_the_default_tree(n_huge, huge, offset, kind):
    labels = np.arange(150) % 2
    rows = np.column_stack([labels + offset + X[:, 1] / 100, np.arange(150) < 4])
    rows[:n_huge, 0] = huge
    result = TreeBenefitImportance(measure="errors").fit(kind(rows), labels)
    assert result.ranking_[0] == 1
    assert result.estimator_.score(kind(rows[90:]), labels[90:]) == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("value", [0.1, 1000000.1, np.nan])
def test_a_constant_column_scores_zero_and_changes_nothing(value, seed):
    inspector = TreeBenefitImportance(measure="errors", random_state=seed)
    expected = [0, *inspector.fit(X, y).benefits_]
    assert_array_equal(inspector.fit(np.insert(X, 0, value, 1), y).benefits_, expected)


@pytest.mark.parametrize("present", [X[:, 1], 1])
def test_gaps_that_tell_the_class_count(present):
    rows = np.column_stack([np.zeros(150), np.where(y == 2, np.nan, present)])
    assert_array_equal(table(rows, y == 2), [[0, 0], [0, 50]])


@pytest.mark.parametrize("model", [None, TREE, BaggingClassifier(n_estimators=3)])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_equals_dense(kind, model):
    dense = np.where(X > 1.5, X, 0).astype(np.float32)
    half = kind(dense / 2)
    doubled = kind(
        (half.data.repeat(2), half.indices.repeat(2), half.indptr * 2), shape=X.shape
    )
    doubled.indices = doubled.indices.astype(np.int64)
    doubled.indptr = doubled.indptr.astype(np.int64)
    before = doubled.data.copy()
    expected = table(dense, y, model, evaluation="data")
    assert_array_equal(table(doubled, y, model, evaluation="data"), expected)
    assert_array_equal(doubled.data, before)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "b", "c"])[y],
        y + 1.0,
        y[:, None],
        pd.array(y, dtype="Int64"),
        pd.Categorical.from_codes(y, ["a", "b", "c", "unused"]),
    ],
)
def test_every_spelling_of_the_labels_gives_one_result(labels):
    options = {"measure": "errors", "evaluation": "data", "random_state": 0}
    result = TreeBenefitImportance(**options).fit(X, labels)
    assert_array_equal(result.class_benefits_, table(X, y, evaluation="data"))
    assert result.classes_.tolist() == sorted(set(np.ravel(labels).tolist()))


def test_held_out_rows_may_lack_a_class_or_bring_a_new_one():
    tree = clone(TREE).fit(X, y)
    inspect = partial(TreeBenefitImportance.from_estimator, measure="errors")
    expected = inspect(tree, X, y, evaluation="data").class_benefits_ * [[1], [0], [1]]
    assert_array_equal(inspect(tree, X[y != 1], y[y != 1]).class_benefits_, expected)
    with pytest.warns(UserWarning, match="Class 7 of y is not among"):
        result = inspect(tree, X, np.where(y == 1, 7, y))
    assert_array_equal(result.class_benefits_, expected)
    with pytest.raises(ValueError, match="'0', '1', '2' of y is not among"):
        inspect(tree, X, y.astype(str))


def test_a_thousand_classes():
    labels = np.arange(3000) // 3
    result = TreeBenefitImportance(measure="errors", evaluation="data")
    result.fit(labels[:, None], labels)
    assert result.class_benefits_.shape == (1000, 1)
    assert result.benefits_ == [2997]


@pytest.mark.parametrize(
    "model",
    [
        None,
        TREE,
        BaggingClassifier(n_estimators=2),
        ExtraTreesClassifier(2),
        make_pipeline(StandardScaler(), TREE),
        make_pipeline(PCA(svd_solver="covariance_eigh"), TREE),
        make_pipeline(SimpleImputer(), StandardScaler(), PCA(), TREE),
        GridSearchCV(TREE, {"max_depth": [2]}, cv=2),
        HistGradientBoostingClassifier(max_iter=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_tags_tell_the_truth(model):
    def takes(rows):
        try:
            TreeBenefitImportance(model).fit(rows, y)
        except (TypeError, ValueError):
            return False
        return True

    tags = get_tags(TreeBenefitImportance(model)).input_tags
    assert tags.allow_nan == takes(np.where(X == 5, np.nan, X))
    assert tags.sparse == takes(sparse.csr_array(X))


def test_summary():
    wine = load_wine(as_frame=True)
    labels = wine.target_names[wine.target]
    forest = RandomForestClassifier(5, random_state=0)
    result = TreeBenefitImportance(forest, evaluation="oob").fit(wine.data, labels)
    summary = result.summary()
    frame = summary.to_frame().loc[wine.feature_names]
    assert_array_equal(frame["benefit"], result.benefits_)
    assert_array_equal(frame["std"], result.benefits_std_)
    by_class = summary.to_frame("Benefit by class").loc[wine.feature_names]
    assert list(by_class) == list(wine.target_names)
    assert_allclose(by_class.T, result.class_benefits_)
    assert "out-of-bag" in repr(summary)
    assert repr(pickle.loads(pickle.dumps(result)).summary()) == repr(summary)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (AdaBoostClassifier(GaussianNB(), n_estimators=2), "of GaussianNB"),
        (CalibratedClassifierCV(TREE, cv=2), "CalibratedClassifierCV"),
        (HistGradientBoostingRegressor(max_iter=2), "HistGradientBoostingRegressor"),
        (DecisionTreeRegressor(), "DecisionTreeRegressor"),
        (make_pipeline(StandardScaler(), RandomForestRegressor(2)), "ForestRegressor"),
        (KNeighborsClassifier(), "KNeighborsClassifier"),
        (BaggingClassifier(KNeighborsClassifier()), "of KNeighborsClassifier"),
    ],
)
def test_other_models_are_refused_with_an_alternative(model, cause):
    with pytest.raises(TypeError, match=f"{cause}.*SeparationImportance"):
        TreeBenefitImportance(model).fit(X, y)
    with pytest.raises(TypeError, match=f"{cause}.*SeparationImportance"):
        inspect(clone(model).fit(X, y))


def test_multi_output_is_refused():
    both = np.column_stack([y, y])
    with pytest.raises(ValueError, match="one label a row"):
        TreeBenefitImportance(TREE).fit(X, both)
    with pytest.raises(ValueError, match="model for each column"):
        inspect(clone(TREE).fit(X, both))


@pytest.mark.parametrize("model", [None, TREE, ExtraTreesClassifier()])
def test_oob_needs_a_bootstrap(model):
    with pytest.raises(ValueError, match="bootstrap=True"):
        table(X, y, model, evaluation="oob")


def test_what_is_missing_is_named():
    forest = RandomForestClassifier(2)
    with pytest.raises(NotFittedError, match="Fit it first"):
        inspect(forest, X, y)
    with pytest.raises(NotFittedError):
        TreeBenefitImportance().summary()
    with pytest.raises(ValueError, match="X is None"):
        TreeBenefitImportance(forest).fit(None, None)
    forest.fit(X, y)
    for evaluation in ("data", "oob"):
        with pytest.raises(ValueError, match="needs rows"):
            inspect(forest, evaluation=evaluation)
    with pytest.raises(ValueError, match="y is None"):
        inspect(forest, X)
    with pytest.raises(ValueError, match="X is None"):
        inspect(forest, y=y)
    with pytest.raises(ValueError, match="3 features"):
        inspect(forest, X[:, :3], y)


def test_bad_columns_are_named(orders):
    with pytest.raises(ValueError, match="'note', 'route' of X holds text"):
        table(*orders, TREE)
    with pytest.raises(ValueError, match="NaN in column 1.*imputer"):
        table(sparse.csr_array(np.insert(X, 1, np.nan, 1)), y, TREE)
    for model in None, TREE:
        with pytest.raises(ValueError, match="infinity in column 1"):
            table(np.insert(X, 1, np.inf, 1), y, model)


def test_dask_is_refused():
    rows = pytest.importorskip("dask.array").from_array(X)
    pipeline = make_pipeline(StandardScaler(), clone(TREE))
    for model in (None, TREE, pipeline):
        with pytest.raises(TypeError, match="Dask"):
            table(rows, y, model)
    with pytest.raises(TypeError, match="Dask"):
        inspect(pipeline.fit(X, y), rows, y)
    with pytest.raises(TypeError, match="Dask"):
        inspect(pipeline)._predict(rows)


@pytest.mark.parametrize(
    "params",
    [
        {"estimator": "tree"},
        {"measure": "gain"},
        {"columns": "all"},
        {"evaluation": "test"},
        {"attribution": None},
        {"confidence": 0},
        {"confidence": 25},
        {"confidence": np.nan},
        {"n_features_to_select": 0},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_parameters_are_named(params):
    name = "must be a model or None" if "estimator" in params else next(iter(params))
    with pytest.raises((TypeError, ValueError), match=name):
        TreeBenefitImportance(**params).fit(X, y)


@pytest.mark.parametrize("attribution", ["split", "subtree"])
@pytest.mark.parametrize("measure", ["errors", "separation"])
def test_results_name_their_unit_and_attribution(measure, attribution):
    options = {"measure": measure, "attribution": attribution, "evaluation": "data"}
    result = TreeBenefitImportance(TREE, **options).fit(X, y)
    for text in result._findings().label, repr(result.summary()):
        assert f"attribution={attribution!r}" in text
        assert ("points" in text) == (measure == "separation")


def test_select_from_model_takes_an_encoding_pipeline_by_input(orders):
    frame, late = orders
    encode = make_column_transformer(
        (OneHotEncoder(), ["route", "note"]), remainder="passthrough"
    )
    inspector = TreeBenefitImportance(make_pipeline(encode, TREE), columns="input")
    selector = SelectFromModel(inspector, threshold=1e-9).fit(frame, late)
    kept = set(selector.get_feature_names_out())
    assert kept & {"route", "note"} == {"route"}
    assert selector.transform(frame).shape == (len(frame), len(kept))
