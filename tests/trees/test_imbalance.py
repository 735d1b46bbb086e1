"""Rare classes, and the weights and resamplers that people bring to them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

from sklearn_discern import TreeBenefitImportance

inspect = TreeBenefitImportance.from_estimator


def rare(share, seed=0, n=600):
    """Only the first of six columns tells the classes apart."""
    X, y = np.random.default_rng(seed).normal(size=(n, 6)), np.arange(n) < share * n
    X[:, 0] += 1.5 * y
    return X, y


def test_errors_miss_a_rare_class_and_the_default_finds_its_column():
    forest = RandomForestClassifier(10, random_state=0).fit(*rare(0.05))
    result = inspect(forest, *rare(0.05, 1), measure="errors")
    assert "If a class is rare" in repr(result.summary())
    assert (result.benefits_ < 0).sum() > 2
    assert (np.diff(result.benefits_[np.argsort(result.ranking_)]) <= 0).all()
    result = inspect(forest, *rare(0.05, 1))
    assert result.feature_importances_[0] > 0.8


@pytest.mark.parametrize("measure", ["errors", "separation"])
@pytest.mark.parametrize("by_class_weight", [True, False])
@pytest.mark.parametrize("share", [0.05, 0.25])
def test_out_of_bag_rows_of_a_balanced_forest(share, by_class_weight, measure):
    X, y = rare(share)
    forest = RandomForestClassifier(10, min_samples_leaf=3, random_state=0)
    forest.set_params(class_weight="balanced" if by_class_weight else None)
    w = None if by_class_weight else compute_sample_weight("balanced", y)
    options = {"evaluation": "oob", "measure": measure, "sample_weight": w}
    drawn = forest.fit(X, y, w).estimators_samples_[0]
    if len(set(drawn[y[drawn]])) == y.sum():
        with pytest.raises(ValueError, match="class True is ever out of bag"):
            inspect(forest, X, y, **options)
        assert inspect(forest, X, y, sample_weight=w).evaluation_ == "train"
    else:
        result = inspect(forest, X, y, **options)
        assert result.benefits_[0] > 3 * np.abs(result.benefits_[1:]).max()


def test_out_of_bag_errors_keep_the_mix_of_the_classes():
    y = np.arange(1000) < 250
    forest = RandomForestClassifier(10, class_weight="balanced", random_state=0)
    result = TreeBenefitImportance(forest, measure="errors", evaluation="oob")
    result.fit(y[:, None], y)
    # A tree wins the whole of one class, and the classes weigh alike.
    assert result.benefits_std_ < 0.2 * result.benefits_


def test_trees_with_no_rare_row_out_of_bag_are_left_out():
    y = np.arange(40) < 2
    forest = RandomForestClassifier(12, random_state=0).fit(y[:, None], y)
    drawn = [len({0, 1} & set(sample)) for sample in forest.estimators_samples_]
    result = inspect(forest, y[:, None], y, evaluation="oob", measure="separation")
    assert 2 in drawn
    assert result.benefits_ == pytest.approx(drawn.count(1) / (12 - drawn.count(2)))


@pytest.mark.parametrize("max_samples", [None, 1.0])
@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_an_ensemble_counts_weights_alike_in_every_evaluation(kind, max_samples):
    y, w = np.arange(200) % 2, np.full(200, 10)
    options = {"max_samples": max_samples} if max_samples else {}
    model = kind(n_estimators=5, random_state=0, **options).fit(
        y[:, None], y, sample_weight=w
    )
    for evaluation in "train", "data":
        result = inspect(
            model,
            y[:, None],
            y,
            sample_weight=w,
            measure="errors",
            evaluation=evaluation,
        )
        assert result.benefits_ == pytest.approx(1000, rel=0.2)


def test_a_balanced_tree_counts_weights_alike_in_every_evaluation():
    X, y = rare(0.3)
    w = np.arange(600) % 4 * (1 + y)
    tree = DecisionTreeClassifier(max_depth=3, class_weight="balanced").fit(X, y, w)
    routed = inspect(tree, X, y, sample_weight=w, measure="errors", evaluation="data")
    stored = inspect(tree, attribution="split")
    assert_allclose(routed.class_benefits_, stored.class_benefits_, atol=1e-9)


def test_warm_started_bagging():
    X, y = rare(0.5, n=100)
    model = BaggingClassifier(n_estimators=2, warm_start=True, random_state=0).fit(X, y)
    model.set_params(n_estimators=5).fit(X, y)
    assert len(inspect(model, X, y).node_benefits_) == 5
    with pytest.raises(ValueError, match="no warm start"):
        inspect(model, X, y, evaluation="oob")


def test_bagged_pipelines_are_read_unless_they_transform():
    X, y = rare(0.5, n=100)
    bag = BaggingClassifier(make_pipeline(DecisionTreeClassifier()), 3, random_state=0)
    assert TreeBenefitImportance(bag, evaluation="oob").fit(X, y).ranking_[0] == 1
    bag.set_params(estimator=make_pipeline(StandardScaler(), DecisionTreeClassifier()))
    with pytest.raises(TypeError, match="BaggingClassifier of Pipeline"):
        TreeBenefitImportance(bag).fit(X, y)


@pytest.fixture
def resampling():
    # imbalanced-learn cannot be imported beside a scikit-learn that is too new for it.
    return pytest.importorskip("imblearn.ensemble", exc_type=ImportError)


@pytest.mark.parametrize("kind", ["Bagging", "RandomForest"])
def test_ensembles_that_resample(kind, resampling):
    model = getattr(resampling, f"Balanced{kind}Classifier")(
        n_estimators=3, max_features=5, bootstrap=True, random_state=0
    )
    X, y = rare(0.2)
    result = TreeBenefitImportance(model, measure="separation").fit(X, y)
    p = result.estimator_.predict_proba(X)[:, 1]
    assert result.benefits_.sum() == pytest.approx(p[y].mean() - p[~y].mean())
    held_out = inspect(result.estimator_, *rare(0.5, 1))
    assert_array_equal(held_out.ranking_ == 1, np.arange(6) == 0)
    with pytest.raises(ValueError, match="evaluation='data'"):
        inspect(result.estimator_, X, y, evaluation="oob")


def test_a_bag_of_boosters_is_refused(resampling):
    model = resampling.EasyEnsembleClassifier(1)
    with pytest.raises(TypeError, match="of AdaBoostClassifier"):
        TreeBenefitImportance(model).fit(*rare(0.2, n=50))


def weak(share, seed=0):
    X, y = rare(share, seed, n=1000)
    X[:, 0] -= 0.6 * y
    return X, y


@pytest.mark.parametrize("seed", [0, 1], ids=["out of bag", "held out"])
def test_trees_that_hardly_beat_the_majority_still_find_the_column(seed):
    forest = RandomForestClassifier(10, min_samples_leaf=10, random_state=0)
    assert inspect(forest.fit(*weak(0.3)), *weak(0.3, seed)).ranking_[0] == 1
