"""TreeBenefitImportance against a literal implementation, on every kind of tree."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from sklearn_discern import TreeBenefitImportance
from sklearn_discern.trees import _read_forests as _trees
from sklearn_discern.trees.c45._pruning import predicted_errors

in_errors = partial(TreeBenefitImportance, measure="errors")
inspect = partial(TreeBenefitImportance.from_estimator, measure="errors")

MODELS = {
    "tree": DecisionTreeClassifier(random_state=0),
    "best first": DecisionTreeClassifier(max_leaf_nodes=12, random_state=0),
    "extra tree": ExtraTreeClassifier(min_samples_leaf=3, random_state=0),
    "forest": RandomForestClassifier(4, random_state=0),
    "half forest": RandomForestClassifier(2, max_samples=0.5, random_state=0),
    "extra trees": ExtraTreesClassifier(2, max_depth=6, random_state=0),
    "extra bootstrap": ExtraTreesClassifier(2, bootstrap=True, random_state=0),
    "bagging": BaggingClassifier(n_estimators=3, max_features=3, random_state=0),
    "bagging, repeated columns": BaggingClassifier(
        n_estimators=3, bootstrap_features=True, random_state=0
    ),
    "pasting": BaggingClassifier(
        n_estimators=3, bootstrap=False, max_samples=0.7, random_state=0
    ),
}
BOOTSTRAPPED = [name for name, m in MODELS.items() if getattr(m, "bootstrap", False)]


def noisy(seed=0, n_classes=3):
    """Return training rows, their labels, held-out rows and their labels."""
    X, y = make_classification(
        260, 6, n_informative=4, n_classes=n_classes, flip_y=0.2, random_state=seed
    )
    return X[:160], y[:160], X[160:], y[160:]


def members(model):
    """Pair each tree with the columns of X that it sees."""
    trees = getattr(model, "estimators_", [model])
    everything = [np.arange(model.n_features_in_)] * len(trees)
    return zip(trees, getattr(model, "estimators_features_", everything), strict=True)


def literal_pruning(tree, confidence):
    """Return the nodes that are leaves after pruning, by C4.5's recursion."""
    leaves = set(np.flatnonzero(tree.children_left < 0))

    def cost(node):
        size = tree.weighted_n_node_samples[[node]]
        errors = np.round(size * (1 - tree.value[node].max()))
        as_leaf = predicted_errors(errors, size, confidence)
        if node in leaves:
            return as_leaf
        as_subtree = cost(tree.children_left[node]) + cost(tree.children_right[node])
        if as_leaf > as_subtree + 0.1:
            return as_subtree
        leaves.add(node)
        return as_leaf

    if confidence:
        cost(0)
    return leaves


def ends(visited, stops):
    """Return the first of some nodes on each row's path: a parent's id is lower."""
    stops = np.array(sorted(stops))
    return stops[visited[:, stops].argmax(axis=1)]


def literal_tree(model, columns, X, y, weights, attribution, confidence):
    """Remove each node in turn, predict every row again, and count the difference."""
    tree, visited = model.tree_, model.decision_path(X[:, columns]).toarray()
    leaves = literal_pruning(tree, confidence)

    def right(stops):
        hits = tree.value[ends(visited, stops), 0].argmax(axis=1) == y
        return np.bincount(y, weights * hits, tree.value.shape[2])

    table = np.zeros((tree.value.shape[2], X.shape[1]))

    def visit(node, above):
        if node in leaves:
            return
        feature = columns[tree.feature[node]]
        children = {tree.children_left[node], tree.children_right[node]}
        if attribution == "split":
            table[:, feature] += right(leaves | children) - right(leaves | {node})
        elif feature not in above:
            table[:, feature] += right(leaves) - right(leaves | {node})
        for child in children:
            visit(child, above | {feature})

    visit(0, set())
    return table


@pytest.mark.parametrize(
    ("attribution", "confidence"), [("split", None), ("subtree", 0.1)]
)
@pytest.mark.parametrize(
    ("name", "evaluation"),
    [(name, evaluation) for name in MODELS for evaluation in ("train", "data")]
    + [(name, "oob") for name in BOOTSTRAPPED],
)
def test_equals_the_literal_count(name, evaluation, attribution, confidence):
    X, y, X_new, y_new = (values[:60] for values in noisy())
    model = clone(MODELS[name]).fit(X, y)
    samples = getattr(model, "estimators_samples_", [np.arange(len(y))])
    weights = [np.bincount(sample, minlength=len(y)) for sample in samples]
    if evaluation == "data":
        X, y, weights = X_new, y_new, [1] * len(samples)
    elif evaluation == "oob":
        weights = [drawn == 0 for drawn in weights]
    options = {"attribution": attribution, "confidence": confidence}
    tables = np.array(
        [
            literal_tree(tree, columns, X, y, w, **options)
            for (tree, columns), w in zip(members(model), weights, strict=True)
        ]
    )
    result = inspect(model, X, y, evaluation=evaluation, **options)
    assert_allclose(result.class_benefits_, tables.mean(axis=0), atol=1e-12)
    assert_allclose(result.benefits_, result.class_benefits_.sum(axis=0), atol=1e-12)
    assert_allclose(result.benefits_std_, tables.sum(axis=1).std(axis=0), atol=1e-12)


def test_iris():
    X, y = load_iris(return_X_y=True)
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)
    result = in_errors(tree).fit(X, y)
    assert_array_equal(result.benefits_, [0, 0, 2, 96])
    assert_array_equal(result.node_benefits_, [[96, 0, 46, 2, 0, 0, 0, 0, 0]])
    assert_array_equal(result.min_depths_, [np.inf, np.inf, 2, 0])
    assert_allclose(result.feature_importances_, [0, 0, 2 / 98, 96 / 98])
    assert_array_equal(result.ranking_, [3, 4, 2, 1])
    result.set_params(attribution="split").fit(X, y)
    assert_array_equal(result.benefits_, [0, 0, 2, 94])
    assert_array_equal(result.node_benefits_, [[50, 0, 44, 2, 0, 0, 0, 0, 0]])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("confidence", [None, 0.25])
def test_split_benefits_add_up_to_the_gain_over_the_majority(seed, confidence):
    X, y, X_new, y_new = noisy(seed)
    rng = np.random.default_rng(seed)
    for values in (X, X_new):
        values[rng.random(values.shape) < 0.1 * (seed % 2)] = np.nan
    w, w_new = rng.uniform(0.5, 2, len(y)), rng.uniform(0, 2, len(y_new))
    tree = DecisionTreeClassifier(min_samples_leaf=2, random_state=0).fit(X, y, w)
    majority = np.bincount(y, w).argmax()
    for rows, labels, weights, used in (
        (X, y, w, "train"),
        (X_new, y_new, w_new, "data"),
    ):
        options = {"attribution": "split", "confidence": confidence}
        result = inspect(tree, rows, labels, sample_weight=weights, **options)
        gain = weights @ (result._predict(rows) == labels) - weights @ (
            labels == majority
        )
        assert result.evaluation_ == used
        if used == "data" or not _trees.may_misplace_rows(tree, X):
            assert result.benefits_.sum() == pytest.approx(gain)


def test_gains_are_the_entropy_importances_and_depths_are_first_levels():
    X, y, *_ = noisy()
    forest = RandomForestClassifier(5, criterion="entropy", max_depth=3, random_state=0)
    result = in_errors(forest, evaluation="oob").fit(X, y)
    trees = [member.tree_ for member in result.estimator_]
    gains = [tree.compute_feature_importances(normalize=False) for tree in trees]
    assert_allclose(result.gains_, np.mean(gains, axis=0))
    depths = [
        [
            (tree.compute_node_depths() - 1)[tree.feature == j].min(
                initial=tree.max_depth
            )
            for j in range(6)
        ]
        for tree in trees
    ]
    assert_allclose(result.min_depths_, np.mean(depths, axis=0))


@pytest.mark.parametrize("name", MODELS)
def test_auto_tells_training_rows_from_any_others(name):
    X, y, X_new, y_new = noisy()
    model = clone(MODELS[name]).fit(X, y)
    stored = inspect(model)
    assert (stored.evaluation_, stored.attribution_) == ("train", "subtree")
    assert_array_equal(inspect(model, X, y).benefits_, stored.benefits_)
    others = [
        (X_new, y_new),
        noisy(1)[:2],
        (X, np.roll(y, 1)),
        (X[:100], y[:100]),
        (np.vstack([X, X_new]), np.append(y, y_new)),
    ]
    for rows in others:
        result = inspect(model, *rows)
        assert (result.evaluation_, result.attribution_) == ("data", "split")
        if name in BOOTSTRAPPED:
            with pytest.raises(ValueError, match="do not reproduce the counts"):
                inspect(model, *rows, evaluation="oob")


@pytest.mark.parametrize("name", MODELS)
def test_training_rows_with_missing_values_are_recognised(name):
    X, y, *_ = noisy()
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.15] = np.nan
    model = clone(MODELS[name]).fit(X, y)
    assert inspect(model, X, y).evaluation_ == "train"
    assert inspect(model, X + rng.normal(size=X.shape), y).evaluation_ == "data"


def test_a_frozen_last_step_does_not_make_new_rows_training_rows():
    X, y, X_new, y_new = noisy()
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="already fitted"):
        result = in_errors(make_pipeline(FrozenEstimator(tree))).fit(X_new, y_new)
    assert result.evaluation_ == "data"


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(3),
        RandomForestClassifier(3, class_weight="balanced"),
        RandomForestClassifier(3, class_weight="balanced_subsample"),
        RandomForestClassifier(3, class_weight={0: 0, 1: 2.5, 2: 1}),
        ExtraTreesClassifier(3, class_weight="balanced"),
        BaggingClassifier(n_estimators=3),
        BaggingClassifier(DecisionTreeClassifier(class_weight={1: 3}), 3),
        DecisionTreeClassifier(class_weight="balanced"),
    ],
    ids=repr,
)
def test_weighted_training_rows_are_recognised(model, weighted):
    X, y, *_ = noisy()
    w = np.random.default_rng(0).choice([0, 0.3, 1, 2.5], len(y)) if weighted else None
    model = clone(model).set_params(random_state=0).fit(X, y, sample_weight=w)
    assert inspect(model, X, y, sample_weight=w).evaluation_ == "train"
    assert inspect(model, X[::-1], y, sample_weight=w).evaluation_ == "data"


def test_class_weights_cannot_pass_off_other_rows_as_training_rows():
    X, y = np.arange(20.0)[:, None], np.arange(20) >= 10
    tree = DecisionTreeClassifier(class_weight="balanced").fit(X, y)
    assert inspect(tree, X[3:], y[3:]).evaluation_ == "data"


def test_out_of_bag_rows_count_as_their_weights():
    X, y, *_ = noisy()
    w = np.random.default_rng(0).integers(0, 4, len(y))
    forest = RandomForestClassifier(3, random_state=0)
    result = in_errors(forest, evaluation="oob").fit(X, y, sample_weight=w)
    pairs = zip(result.estimator_, result.estimator_.estimators_samples_, strict=True)
    out = [(tree, ~np.isin(range(160), drawn)) for tree, drawn in pairs]
    # Weights may sway the draws, so each class is scaled to the share of all rows.
    shares = np.mean([mask for _, mask in out], axis=0)
    w = w * shares.mean() / (np.bincount(y, w * shares) / np.bincount(y, w))[y]
    tables = [literal_tree(x, np.arange(6), X, y, w * m, "split", 0) for x, m in out]
    assert_allclose(result.class_benefits_, np.mean(tables, axis=0), atol=1e-12)


@pytest.mark.parametrize("class_weight", ["balanced", {"b": 3.5}])
def test_class_weights_price_errors_alike_in_every_evaluation(class_weight):
    X, y, *_ = noisy()
    y = np.array(["a", "b", "a"])[y]
    tree = DecisionTreeClassifier(
        max_depth=4, class_weight=class_weight, random_state=0
    )
    stored = inspect(tree.fit(X, y), attribution="split")
    routed = inspect(tree, X, y, evaluation="data")
    assert_allclose(routed.class_benefits_, stored.class_benefits_, atol=1e-10)
    assert "class_weight" in repr(routed.summary())


@pytest.mark.parametrize("confidence", [None, 0.25])
def test_weights_are_frequencies(confidence):
    X, y, *_ = noisy()
    w = np.random.default_rng(0).integers(0, 4, len(y))
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    inspector = in_errors(tree, confidence=confidence)
    repeated = clone(inspector).fit(X.repeat(w, axis=0), y.repeat(w))
    assert_array_equal(inspector.fit(X, y, w).class_benefits_, repeated.class_benefits_)
    plain = inspector.fit(X, y).benefits_
    assert_allclose(inspector.fit(X, y, np.full(160, 1 / 256)).benefits_ * 256, plain)


def test_rounding_in_weights_is_not_a_benefit():
    X, y = np.array([[0.0], [1], [1], [1]]), np.array([0, 0, 1, 1])
    tree = DecisionTreeClassifier().fit(X, y, sample_weight=[5, 1, 1, 1])
    result = inspect(tree, X, y, sample_weight=[1, 0.3, 0.1, 0.2])
    assert result.feature_importances_ == [0]


@pytest.mark.parametrize("name", MODELS)
def test_pruned_predictions(name):
    X, y, X_new, _ = noisy()
    model = clone(MODELS[name]).fit(X, y)
    before = pickle.dumps(model)
    votes = 0
    for member, columns in members(model):
        leaves = literal_pruning(member.tree_, 0.01)
        visited = member.decision_path(X_new[:, columns]).toarray()
        votes = votes + member.tree_.value[ends(visited, leaves), 0]
    pruned = pickle.loads(pickle.dumps(inspect(model, confidence=0.01)))
    assert_array_equal(pruned._predict(X_new), votes.argmax(axis=1))
    assert_array_equal(inspect(model)._predict(X_new), model.predict(X_new))
    assert pickle.dumps(model) == before


def test_lower_confidence_prunes_more():
    X, y, *_ = noisy()
    results = [
        in_errors(confidence=confidence, random_state=0).fit(X, y)
        for confidence in (None, 0.25, 0.0001)
    ]
    for measure in (lambda r: r.gains_.sum(), lambda r: (r._predict(X) == y).mean()):
        none, usual, severe = map(measure, results)
        assert none > usual > severe


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_monotonic_trees_are_recounted(criterion):
    X, y, X_new, y_new = noisy(n_classes=2)
    options = {"monotonic_cst": [1, -1, 1, 0, 0, -1], "criterion": criterion}
    tree = DecisionTreeClassifier(random_state=0, **options).fit(X, y)
    stored = tree.tree_.value[:, 0, 1] * tree.tree_.weighted_n_node_samples
    assert not np.allclose(stored, y @ tree.decision_path(X))

    result = inspect(tree, X, y)
    assert result.evaluation_ == "train"
    expected = literal_tree(tree, np.arange(6), X, y, 1, "subtree", None)
    assert_allclose(result.class_benefits_, expected)
    if criterion == "entropy":
        assert_allclose(result.gains_, tree.tree_.compute_feature_importances(False))

    held_out = inspect(tree, X_new, y_new)
    gain = (tree.predict(X_new) == y_new).sum() - (
        y_new == np.bincount(y).argmax()
    ).sum()
    assert held_out.benefits_.sum() == gain
    assert np.isnan(held_out.gains_).any()
    assert inspect(tree, X + 0.5, y).evaluation_ == "data"
    for rows, params in [((), {}), ((X_new, y_new), {"confidence": 0.25})]:
        with pytest.raises(ValueError, match="monotonic_cst alters"):
            inspect(tree, *rows, **params)

    forest = RandomForestClassifier(3, random_state=0, **options)
    inspector = in_errors(forest, evaluation="oob", confidence=0.25)
    assert np.isfinite(inspector.fit(X, y).gains_).all()


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="this scikit-learn has no categorical splits",
)
# scikit-learn 1.10's forests warn of their own encoded copy of X.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("categorical", [["colour"], "from_dtype"])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_categorical_splits(kind, categorical):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    colour = pd.Categorical(rng.choice(list("abcdef"), 200))
    X = pd.DataFrame({"noise": rng.normal(size=200), "colour": colour})
    y = colour.isin(["a", "c"])
    model = kind(categorical_features=categorical, max_features=None, random_state=0)
    model.set_params(**{"n_estimators": 5} if kind is RandomForestClassifier else {})
    model = in_errors(model).fit(X[:150], y[:150]).estimator_
    assert inspect(model, X[:150], y[:150]).evaluation_ == "train"
    result = inspect(model, X[150:], y[150:], confidence=0.25)
    assert_array_equal(result.benefits_, [0, y[150:].sum()])
    assert_array_equal(result._predict(X), y)


def test_bagged_trees_that_never_saw_a_class():
    X, y, *_ = noisy()
    y = np.append(-1, y[1:])
    with config_context(enable_metadata_routing=True):
        tree = DecisionTreeClassifier().set_fit_request(sample_weight=False)
        model = BaggingClassifier(tree, 6, random_state=0).fit(X, y)
    assert min(len(tree.classes_) for tree in model.estimators_) == 3
    result = inspect(model, X, y, evaluation="oob")
    assert result.class_benefits_.shape == (4, 6)
    assert not result.class_benefits_[0].any()


@pytest.mark.parametrize("confidence", [None, 0.25])
def test_tree_with_no_split(confidence):
    X, y = np.ones((9, 2)), np.arange(9) % 2
    result = in_errors(evaluation="data", confidence=confidence).fit(X, y)
    assert_array_equal(result.feature_importances_, [0, 0])
    assert_array_equal(result.class_benefits_, np.zeros((2, 2)))
    assert np.isinf(result.min_depths_).all()
    assert not result._predict(X).any()


def test_tree_deeper_than_python_can_recurse():
    X, y = np.arange(1100.0)[:, None], np.arange(1100) % 2
    tree = DecisionTreeClassifier().fit(X, y)
    assert tree.get_depth() > 1000
    assert inspect(tree, X, y).benefits_ == [550]
    assert inspect(tree, X, 1 - y).benefits_ == [-550]
    pruned = inspect(tree, confidence=0.25)
    assert pruned.benefits_ == [(pruned._predict(X) == y).sum() - 550]


@pytest.mark.parametrize("name", ["forest", "bagging"])
def test_batches_and_threads_change_nothing(name, monkeypatch):
    X, y, *_ = noisy()
    model = clone(MODELS[name]).set_params(n_estimators=9).fit(X, y)
    options = {"evaluation": "oob", "confidence": 0.25}
    whole = inspect(model, X, y, **options)
    monkeypatch.setattr("sklearn_discern._engine.blocks._BATCH_CELLS", 1500)
    assert 1 < len(_trees.tree_batches(model, len(y))) < 9
    parted = inspect(model, X, y, n_jobs=2, **options)
    for attribute in ("class_benefits_", "benefits_std_", "gains_", "min_depths_"):
        assert_array_equal(getattr(parted, attribute), getattr(whole, attribute))
    assert_array_equal(
        np.hstack(parted.node_benefits_), np.hstack(whole.node_benefits_)
    )
    assert_array_equal(parted._predict(X), whole._predict(X))
