"""Benefit in separation, against a walk along each row's path, for every library."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, early_stopping
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.integrate import quad_vec
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from sklearn_discern import C45Classifier, TreeBenefitImportance
from sklearn_discern.trees._benefit import softmax_slopes

inspect = TreeBenefitImportance.from_estimator
BATCH_CELLS = "sklearn_discern._engine.blocks._BATCH_CELLS"


def gradient(**options):
    return GradientBoostingClassifier(n_estimators=3, random_state=0, **options)


def histogram(**options):
    return HistGradientBoostingClassifier(**{"max_iter": 3} | options, random_state=0)


def lightgbm(**options):
    return LGBMClassifier(**{"n_estimators": 3} | options, n_jobs=1, verbose=-1)


def xgboost(**options):
    return XGBClassifier(**{"n_estimators": 3, "max_depth": 3} | options, n_jobs=1)


MODELS = {
    "tree": DecisionTreeClassifier(class_weight="balanced", random_state=0),
    "forest": RandomForestClassifier(3, random_state=0),
    "extra trees": ExtraTreesClassifier(3, min_samples_leaf=3, random_state=0),
    "bagging": BaggingClassifier(n_estimators=3, max_features=3, random_state=0),
    "c45": C45Classifier(),
    "gradient": gradient(subsample=0.7),
    "gradient from zero": gradient(init="zero"),
    "histogram": histogram(class_weight="balanced"),
    "histogram, stopped": histogram(early_stopping=True, n_iter_no_change=1, tol=1),
    "adaboost": AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=3),
    "lightgbm": lightgbm(reg_lambda=3),
    "lightgbm, dart": lightgbm(boosting_type="dart", skip_drop=0, drop_rate=0.9),
    "lightgbm, rf": lightgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "lightgbm, unsplit": lightgbm(min_child_samples=500),
    "xgboost": xgboost(),
    "xgboost, one tree": xgboost(n_estimators=1),
    "xgboost, pruned": xgboost(tree_method="exact", gamma=3),
    "xgboost, dropout": xgboost(booster="dart", rate_drop=0.5, one_drop=1),
    "xgboost, parallel": xgboost(num_parallel_tree=2, subsample=0.7),
}
SPECIAL = [
    (gradient(loss="exponential"), 2),
    (lightgbm(sigmoid=2.5), 2),
    (lightgbm(objective="cross_entropy"), 2),
    (lightgbm(objective="multiclassova", sigmoid=0.7), 3),
    (lightgbm(learning_rate=50), 3),
    (xgboost(objective="multi:softmax"), 3),
    (xgboost(multi_strategy="multi_output_tree"), 3),
    (xgboost(scale_pos_weight=5, base_score=0.2), 2),
]
NATIVE = {
    "histogram": histogram(),
    "lightgbm": lightgbm(min_data_per_group=5),
    "xgboost": xgboost(enable_categorical=True),
    "c45": C45Classifier(),
}


def noisy(n_classes=3):
    """Return training rows, their labels, held-out rows and their labels."""
    X, y = make_classification(
        200, 5, n_informative=3, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    return X[:160], y[:160], X[160:], y[160:]


def separations(probabilities, y, weights=None):
    """Return D_k for each class of y, from the mean probabilities by class."""
    weights, classes = np.ones(len(y)) if weights is None else weights, np.unique(y)
    M = np.array([np.average(probabilities, 0, weights * (y == a)) for a in classes])
    M = M[:, classes]
    return np.array([M[k, k] - np.delete(M[:, k], k).mean() for k in range(len(M))])


def assert_adds_up(model, X, y, weights=None):
    options = {"measure": "separation", "evaluation": "data"}
    result = inspect(model, X, y, sample_weight=weights, **options)
    expected = separations(model.predict_proba(X), y, weights)
    assert_allclose(result.class_benefits_.sum(1)[np.unique(y)], expected, atol=1e-6)
    assert result.benefits_.sum() == pytest.approx(expected.mean(), abs=1e-6)
    return result


@pytest.fixture(scope="module")
def parcels():
    """A frame whose only useful column is categorical, has gaps, and comes last."""
    rng = np.random.default_rng(0)
    route = rng.choice(np.array([*"abcdef", None]), 300)
    frame = pd.DataFrame(
        {
            "net weight": np.where(rng.random(300) < 0.1, np.nan, rng.random(300)),
            "colour": pd.Categorical(rng.choice(["red", "blue"], 300)),
            "sea route": pd.Categorical(route),
        }
    )
    y = frame["sea route"].isin(["a", "d"]) + 2 * frame["sea route"].isin(["c"])
    return frame, np.where(rng.random(300) < 0.1, 0, y)


@pytest.mark.filterwarnings("ignore:(?s).*dart")
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [pytest.param(m, k, id=f"{name}-{k}") for name, m in MODELS.items() for k in (2, 3)]
    + SPECIAL,
)
def test_benefits_add_up_to_the_separation(model, n_classes):
    X, y, X_new, y_new = noisy(n_classes)
    weights = np.random.default_rng(0).choice([0.1, 0.5, 1, 3], len(y))
    model = clone(model).fit(X, y, sample_weight=weights)
    result = assert_adds_up(model, X_new, y_new, weights[: len(y_new)])
    sums = [tree.sum() for tree in result.node_benefits_]
    total = np.sum(sums) if np.isnan(result.benefits_std_).all() else np.mean(sums)
    assert total == pytest.approx(result.benefits_.sum())


@pytest.mark.parametrize("name", ["forest", "histogram"])
def test_training_rows_add_up_too(name):
    X, y, *_ = noisy()
    result = TreeBenefitImportance(MODELS[name], evaluation="train").fit(X, y)
    assert (result.evaluation_, result.attribution_) == ("train", "split")
    assert_array_equal(
        assert_adds_up(result.estimator_, X, y).benefits_, result.benefits_
    )
    assert "overfitting" in repr(result.summary())


def sklearn_paths(tree, values, X):
    """Yield each row's steps, as (feature, the child's value less the parent's)."""
    for visited in tree.decision_path(X).toarray():
        path = np.flatnonzero(visited)
        yield list(
            zip(tree.tree_.feature[path], np.diff(values[path], axis=0), strict=False)
        )


def by_feature(changes, y, weights=None):
    """Put each feature's changes (rows x features x classes) into the formula."""
    return np.array([separations(x, y, weights) for x in changes.swapaxes(0, 1)]).T


@pytest.mark.parametrize("evaluation", ["stored", "data", "oob"])
def test_a_forest_equals_the_literal_walk(evaluation):
    X, y, X_new, y_new = noisy()
    forest = clone(MODELS["forest"]).fit(X, y)
    if evaluation == "data":
        X, y = X_new, y_new
    tables = []
    for tree, sample in zip(forest, forest.estimators_samples_, strict=True):
        drawn = np.bincount(sample, minlength=160)
        weights = {"stored": drawn, "oob": drawn == 0}.get(evaluation)
        changes = np.zeros((len(y), 5, 3))
        for i, steps in enumerate(sklearn_paths(tree, tree.tree_.value[:, 0], X)):
            for feature, change in steps:
                changes[i, feature] += change
        tables.append(by_feature(changes, y, weights))
    if evaluation == "stored":
        result = inspect(forest, measure="separation")
        assert "training rows" in result._findings().label
    else:
        result = inspect(forest, X, y, measure="separation", evaluation=evaluation)
    assert_allclose(result.class_benefits_, np.mean(tables, axis=0), atol=1e-12)
    assert_allclose(result.benefits_std_, np.mean(tables, 1).std(axis=0), atol=1e-12)


def nested_trees(model):
    """List (margin, tree). A tree is (value, weight) or (column, cut, left, right)."""

    def of_gradient(tree, n=0):
        if tree.children_left[n] < 0:
            return 0.1 * tree.value[n, 0, 0], tree.weighted_n_node_samples[n]
        below = tree.children_left[n], tree.children_right[n]
        return (
            tree.feature[n],
            tree.threshold[n],
            *(of_gradient(tree, c) for c in below),
        )

    def of_histogram(nodes, n=0):
        if (node := nodes[n])["is_leaf"]:
            return node["value"], float(node["count"])
        below = (of_histogram(nodes, node[side]) for side in ("left", "right"))
        return node["feature_idx"], node["num_threshold"], *below

    def of_lightgbm(node):
        if "leaf_value" in node:
            return node["leaf_value"], node["leaf_count"]
        below = map(of_lightgbm, (node["left_child"], node["right_child"]))
        return node["split_feature"], node["threshold"], *below

    def of_xgboost(node):
        if "leaf" in node:
            return node["leaf"], node["cover"]
        cut = node["split_condition"] - 1e-6  # equal values go right
        return int(node["split"][1:]), cut, *map(of_xgboost, node["children"])

    if isinstance(model, GradientBoostingClassifier):
        trees = [of_gradient(member.tree_) for member in model.estimators_.ravel()]
    elif isinstance(model, HistGradientBoostingClassifier):
        trees = [of_histogram(p.nodes) for row in model._predictors for p in row]
    elif isinstance(model, LGBMClassifier):
        dump = model.booster_.dump_model()["tree_info"]
        trees = [of_lightgbm(tree["tree_structure"]) for tree in dump]
    else:
        dump = model.get_booster().get_dump(with_stats=True, dump_format="json")
        trees = [of_xgboost(json.loads(tree)) for tree in dump]
    return [(t % 3 if len(trees) == 9 else 1, tree) for t, tree in enumerate(trees)]


def mean_and_weight(tree):
    if len(tree) == 2:
        return tree
    values, weights = zip(*map(mean_and_weight, tree[2:]), strict=True)
    return np.average(values, weights=weights), sum(weights)


def mean_jacobian(start, end):
    def jacobian(t):
        p = softmax(start + t * (end - start))
        return np.diag(p) - np.outer(p, p)

    return quad_vec(jacobian, 0, 1, quadrature="gk15")[0]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["gradient", "histogram", "lightgbm", "xgboost"])
def test_a_booster_equals_the_literal_walk(name, n_classes):
    X, y, X_new, y_new = noisy(n_classes)
    model, X, y = clone(MODELS[name]).fit(X, y), X_new[:12], y_new[:12]
    trees, changes = nested_trees(model), []
    for row, end in zip(X, np.log(model.predict_proba(X).astype(float)), strict=True):
        moves = np.zeros((5, n_classes))
        for margin, node in trees:
            while len(node) == 4:
                column, cut, left, right = node
                child = left if row[column] <= cut else right
                moves[column, margin] += mean_and_weight(child)[0]
                moves[column, margin] -= mean_and_weight(node)[0]
                node = child
        changes.append(moves @ mean_jacobian(end - moves.sum(axis=0), end).T)
    result = inspect(model, X, y)
    assert result.measure_ == "separation"
    assert_allclose(result.class_benefits_, by_feature(np.array(changes), y), atol=1e-6)


@pytest.mark.parametrize("size", [0, 1e-9, 1, 10])
def test_softmax_slopes_are_the_mean_jacobian(size, monkeypatch):
    monkeypatch.setattr(BATCH_CELLS, 36)  # three margins at a time
    rng = np.random.default_rng(0)
    base = rng.normal(size=4)
    margins = base + size * rng.normal(size=(3, 4))
    slopes = np.stack(list(softmax_slopes(base, margins)), axis=2)
    assert_allclose(slopes, [mean_jacobian(base, x) for x in margins], atol=1e-6)


@pytest.mark.parametrize("name", NATIVE)
def test_native_categories_gaps_and_names_with_spaces(name, parcels):
    frame, y = parcels
    before = frame.copy()
    model = TreeBenefitImportance(NATIVE[name]).fit(frame[:200], y[:200]).estimator_
    result = assert_adds_up(model, frame[200:], y[200:])
    assert list(result.importance_names_) == list(frame)
    assert result.feature_importances_[2] > 0.9
    assert frame.equals(before)


@pytest.mark.parametrize("name", ["histogram", "lightgbm", "xgboost"])
def test_text_that_is_not_a_category_is_named(name, parcels):
    frame, y = parcels
    with pytest.raises(ValueError, match="'colour' of X holds text"):
        TreeBenefitImportance(NATIVE[name]).fit(frame.astype({"colour": str}), y)


@pytest.mark.parametrize("has_other", [False, True])
@pytest.mark.parametrize("name", ["histogram", "lightgbm", "xgboost"])
def test_a_model_fitted_on_categories_asks_for_them(name, has_other, parcels):
    frame, y = parcels
    frame = frame.select_dtypes("number").assign(colour=frame["colour"])
    frame = frame.assign(other=frame["colour"]) if has_other else frame
    model = clone(NATIVE[name]).fit(frame, y)
    with pytest.raises(ValueError, match="'colour'.*same categories") as error:
        TreeBenefitImportance.from_estimator(model, frame.astype({"colour": str}), y)
    assert 'astype("category")' in str(error.value)
    assert "OneHot" not in str(error.value)


@pytest.mark.parametrize("name", ["gradient", "adaboost", "lightgbm", "xgboost"])
def test_sparse_rows_and_frames(name):
    X, y, *_ = noisy()
    for rows in sparse.coo_array(np.maximum(X, 0)), pd.DataFrame(X, columns=[*"abcde"]):
        model = TreeBenefitImportance(MODELS[name]).fit(rows, y).estimator_
        assert_adds_up(
            model, sparse.csr_matrix(rows) if sparse.issparse(rows) else rows, y
        )


def test_early_stopping_leaves_out_the_later_trees():
    X, y, X_new, y_new = noisy()
    options = {"n_estimators": 20, "learning_rate": 1}
    xgb = xgboost(early_stopping_rounds=2, **options)
    xgb.fit(X, y, eval_set=[(X_new, y_new)], verbose=False)
    stop = early_stopping(2, verbose=False)
    lgb = lightgbm(**options).fit(X, y, eval_X=X_new, eval_y=y_new, callbacks=[stop])
    for model, used in (xgb, xgb.best_iteration + 1), (lgb, lgb.best_iteration_):
        assert len(assert_adds_up(model, X, y).node_benefits_) == 3 * used < 60


@pytest.mark.parametrize("name", ["forest", "histogram"])
def test_rows_may_lack_a_class_or_bring_a_new_one(name):
    X, y, X_new, y_new = noisy()
    model = clone(MODELS[name]).fit(X, y)
    result = assert_adds_up(model, X_new[y_new != 1], y_new[y_new != 1])
    assert not result.class_benefits_[1].any()
    options = {"measure": "separation"}
    with pytest.warns(UserWarning, match="Class 7 of y is not among"):
        other = inspect(model, X_new, np.where(y_new == 1, 7, y_new), **options)
        with pytest.raises(ValueError, match="only 1 class that the model knows"):
            inspect(model, X_new, np.where(y_new > 0, 7, 0), **options)
    assert_allclose(other.class_benefits_, result.class_benefits_, atol=1e-9)


def test_weights_blocks_and_threads_change_nothing(monkeypatch):
    X, y, *_ = noisy()
    model, w = histogram().fit(X, y), np.arange(160) % 4
    before = pickle.dumps(model)
    whole = inspect(model, X.repeat(w, axis=0), y.repeat(w), attribution="subtree")
    monkeypatch.setattr(BATCH_CELLS, 10_000)  # about 50 rows at a time
    parted = inspect(model, X, y, sample_weight=w, attribution="subtree", n_jobs=2)
    assert_allclose(parted.class_benefits_, whole.class_benefits_, atol=1e-9)
    assert pickle.dumps(model) == before


def test_selectors_work_around_histogram_boosting_with_gaps():
    X, y, *_ = noisy(2)
    X = np.column_stack([X, y + X[:, 0] / 9])
    X[::9] = np.nan
    inspector = TreeBenefitImportance(histogram())
    for selector in SelectFromModel(inspector), RFE(inspector, n_features_to_select=1):
        assert_array_equal(selector.fit_transform(X, y), X[:, 5:])


class Sharpened(HistGradientBoostingClassifier):
    def predict_proba(self, X):
        return softmax(9 * super().predict_proba(X), axis=1)


class SharpenedForest(RandomForestClassifier):
    def predict_proba(self, X):
        return softmax(9 * super().predict_proba(X), axis=1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (gradient(init=LogisticRegression()), "do not add up"),
        (lightgbm(linear_tree=True), "linear_tree"),
        (XGBClassifier(n_estimators=2, booster="gblinear"), "no trees"),
        (xgboost(objective="binary:hinge"), "own probabilities"),
        (Sharpened(max_iter=2), "own probabilities"),
        (SharpenedForest(2), "own probabilities"),
    ],
)
@pytest.mark.filterwarnings("ignore:(?s).*gblinear")
def test_what_cannot_be_rebuilt_is_refused(model, cause):
    with pytest.raises(ValueError, match=f"{cause}.*SeparationImportance"):
        TreeBenefitImportance(model, measure="separation").fit(*noisy(2)[:2])


def test_what_a_booster_cannot_do_is_named():
    X, y, *_ = noisy()
    model = histogram().fit(X, y)
    with pytest.raises(ValueError, match="needs rows"):
        inspect(model)
    for params in {"measure": "errors"}, {"confidence": 0.25}:
        with pytest.raises(ValueError, match="correct one another"):
            inspect(model, X, y, **params)
    with pytest.raises(ValueError, match="needs a bootstrap"):
        inspect(model, X, y, evaluation="oob")


def test_a_booster_reports_no_spread():
    X, y, X_new, y_new = noisy()
    result = pickle.loads(pickle.dumps(inspect(histogram().fit(X, y), X_new, y_new)))
    assert list(result.summary().columns) == ["rank", "importance", "benefit", "depth"]
    assert result._findings().label.endswith("the rows given, attribution='split'")
    assert result._findings().margins is None
