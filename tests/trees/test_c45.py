"""What C45Classifier makes of the inputs that users bring."""

import inspect
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier

from sklearn_discern import C45Classifier, SeparationImportance, TreeBenefitImportance
from sklearn_discern.trees.c45 import _growing, _pruning, _routing

IRIS = load_iris(return_X_y=True)


def loans(n_rows=120):
    rng = np.random.default_rng(0)
    home = rng.choice(["own", "rent", "family"], n_rows)
    income = rng.integers(20, 80, n_rows).astype(float)
    risky = income < np.where(home == "rent", 60, 30)
    X = pd.DataFrame({"income": income, "home": home, "age": rng.random(n_rows)})
    y = np.where(risky ^ (rng.random(n_rows) < 0.05), "bad", "good")
    return X.mask(rng.random(X.shape) < 0.1), y


X, y = loans()
MODEL = C45Classifier().fit(X, y)


def assert_same_tree(actual, expected, but=()):
    for key in set(expected.tree_) - set(but):
        assert_allclose(actual.tree_[key], expected.tree_[key], atol=1e-9, err_msg=key)


def chain(n_rows):
    """Alternate the labels along one column, so that each test parts off one row."""
    rows = np.arange(n_rows)
    return rows[:, None].astype(float), rows % 2, np.full(n_rows, 40)


def test_quinlans_golf_tree():
    outlook = np.array(["sunny", "overcast", "rain"])[[*map(int, "00122210020112")]]
    golf = {
        "outlook": outlook,
        "temperature": [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71],
        "humidity": [85, 90, 78, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 80],
        "windy": ["yes" if x == "1" else "no" for x in "01000110001101"],
    }
    play = ["play" if x == "1" else "stay" for x in "00111010111110"]
    model = C45Classifier().fit(pd.DataFrame(golf), play)
    assert model.export_text().splitlines() == [
        "outlook = overcast: play (4)",
        "outlook = rain",
        "|   windy = no: play (3)",
        "|   windy = yes: stay (2)",
        "outlook = sunny",
        "|   humidity <= 75: play (2)",
        "|   humidity > 75: stay (3)",
    ]
    assert (model.get_n_leaves(), model.get_depth()) == (5, 2)
    day = pd.DataFrame([["sunny", 70, None, "no"]], columns=list(golf))
    assert_allclose(model.predict_proba(day), [[0.4, 0.6]])
    assert model.export_text(max_depth=1, feature_names="abcd").splitlines()[1:] == [
        "a = rain: play (5/2) ...",
        "a = sunny: stay (5/2) ...",
    ]
    assert model.export_text(max_depth=0) == "play (14/5) ..."


def test_the_arrays_form_one_tree_and_the_routes_fill_it():
    tree = MODEL.tree_
    splits = np.flatnonzero(tree.first_child >= 0)
    families = [tree.first_child[s] + np.arange(tree.n_children[s]) for s in splits]
    assert_array_equal(np.concatenate(families), np.arange(1, len(tree.feature)))
    assert_allclose([tree.counts[f].sum(axis=0) for f in families], tree.counts[splits])
    rows, leaves, fractions = MODEL._route(X)
    assert len(rows) > len(X)
    assert_allclose(np.bincount(rows, fractions), 1)
    counts = np.zeros_like(tree.counts)
    np.add.at(counts, (leaves, (y == "good").astype(int)[rows]), fractions)
    assert_allclose(counts, tree.counts * (tree.first_child < 0)[:, None])


def test_an_unseen_level_is_a_missing_value():
    unseen = MODEL.predict_proba(X.assign(home="boat"))
    assert_array_equal(unseen, MODEL.predict_proba(X.assign(home=np.nan)))
    assert not np.allclose(unseen, MODEL.predict_proba(X))
    blank = pd.DataFrame([[None] * 3], columns=X.columns)
    assert_allclose(MODEL.predict_proba(blank)[0, 0], np.mean(y == "bad"))


def test_every_container_of_categories_gives_one_tree():
    cells = X.astype(object).where(X.notna(), None)
    spare = pd.CategoricalDtype(["rent", "boat", "own", "family"])
    for data in (
        X.astype({"home": spare, "income": "Int64"}),
        pl.DataFrame(cells.to_dict("list")),
        cells.to_numpy(),
        cells.to_numpy().tolist(),
    ):
        model = C45Classifier().fit(data, y)
        assert_same_tree(model, MODEL)
        assert model.categories_ == {1: ["family", "own", "rent"]}
        assert_allclose(model.predict_proba(data), MODEL.predict_proba(X))
    coded = X.assign(home=X.home.map({"family": -1, "own": 7, "rent": 30}))
    assert_same_tree(C45Classifier(categorical_features=["home"]).fit(coded, y), MODEL)


def test_row_order_and_useless_columns_change_nothing():
    assert_same_tree(C45Classifier().fit(X[::-1], y[::-1]), MODEL)
    wider = X.assign(same=0.1, word="a", blank=np.nan)
    assert_same_tree(C45Classifier().fit(wider, y), MODEL)
    assert C45Classifier().fit(wider[["same", "word", "blank"]], y).get_depth() == 0


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_weights_are_repeated_rows(class_weight):
    weights = np.random.default_rng(1).integers(4, size=len(y))
    data = X.assign(home=X.home.mask(np.arange(len(y)) == weights.argmin(), "boat"))
    repeats = np.repeat(np.arange(len(y)), weights)
    assert_same_tree(
        C45Classifier(class_weight=class_weight).fit(data, y, weights),
        C45Classifier(class_weight=class_weight).fit(data.iloc[repeats], y[repeats]),
    )


@pytest.mark.parametrize("weight", [1 / len(y), 1e-300])
def test_small_equal_weights_are_no_weights(weight):
    assert_same_tree(C45Classifier().fit(X, y, np.full(len(y), weight)), MODEL)


def test_survey_weights_draw_a_warning():
    with pytest.warns(UserWarning, match="120 rows count as 12060.*their mean"):
        C45Classifier().fit(X, y, np.full(len(y), 100.5))


def test_it_can_be_boosted():
    boosted = AdaBoostClassifier(C45Classifier(), n_estimators=4).fit(*IRIS)
    assert boosted.score(*IRIS) > boosted.estimators_[0].score(*IRIS) == 0.98


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-13, 0), (1e150, 0), (1e-310, 0), (1, 1.7e9)]
)
def test_units_move_only_the_thresholds(scale, offset):
    clean = C45Classifier().fit(*IRIS)
    model = C45Classifier().fit(IRIS[0] * scale + offset, IRIS[1])
    assert_same_tree(model, clean, but=["threshold"])
    assert_array_equal(model.tree_.threshold, clean.tree_.threshold * scale + offset)


def test_neighbouring_floats_are_told_apart():
    labels = np.arange(8) % 2
    data = (1 + np.finfo(float).eps * (labels + 1))[:, None]
    assert C45Classifier().fit(data, labels).score(data, labels) == 1


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_input_gives_the_dense_tree(kind):
    rng = np.random.default_rng(2)
    data = rng.integers(-3, 4, (200, 6)) * (rng.random((200, 6)) < 0.4) * 1.0
    labels = np.sign(data[:, :3].sum(axis=1) + rng.normal(size=200).round())
    data[rng.random(data.shape) < 0.05] = np.nan
    stored, weights = kind(data), rng.uniform(0.5, 2, 200)
    stored.data[::9] = 0
    dense = C45Classifier().fit(stored.toarray(), labels, weights)
    model = C45Classifier().fit(stored, labels, weights)
    assert dense.get_n_leaves() > 8
    assert_same_tree(model, dense)
    assert_allclose(model.predict_proba(stored), dense.predict_proba(stored.toarray()))
    assert model.fit(kind((200, 6)), labels).get_depth() == 0


def test_blocks_and_batches_change_nothing(monkeypatch):
    stored = sparse.csr_array(IRIS[0] - 3)
    whole, proba = C45Classifier().fit(stored, IRIS[1]), MODEL.predict_proba(X)
    monkeypatch.setattr(_growing, "_BLOCK_CELLS", 7)
    monkeypatch.setattr("sklearn_discern.trees.c45._classifier._BATCH_CELLS", 500)
    assert_same_tree(C45Classifier().fit(stored, IRIS[1]), whole)
    assert_same_tree(model := C45Classifier().fit(X, y), MODEL)
    assert_allclose(model.predict_proba(X), proba)


def test_a_deep_tree_needs_no_recursion():
    data, labels, weights = chain(100)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 60)
    try:
        model = pickle.loads(pickle.dumps(C45Classifier().fit(data, labels, weights)))
        score, text = model.score(data, labels), model.export_text()
    finally:
        sys.setrecursionlimit(limit)
    assert (score, model.get_depth(), len(text.splitlines())) == (1, 99, 198)


def test_a_thousand_classes_and_a_thousand_levels():
    labels = np.arange(4000) // 4
    for data in labels[:, None], pd.DataFrame({"code": labels.astype(str)}):
        model = C45Classifier().fit(data, labels)
        assert model.get_n_leaves() > 400
    assert model.score(data, labels) == 1


def test_class_weights_keep_the_leaves_of_a_rare_class():
    rng = np.random.default_rng(0)
    labels = np.repeat(["common", "rare"], [570, 30])
    data = rng.normal(size=(600, 1)) + (labels == "rare")[:, None]
    assert "rare" not in C45Classifier().fit(data, labels).predict(data)
    model = C45Classifier(class_weight="balanced").fit(data, labels)
    assert_allclose(model.tree_.counts[0], 300)
    assert model.score(data[570:], labels[570:]) > 0.6
    by_dict = C45Classifier(class_weight={"rare": 19}).fit(data, labels)
    assert_same_tree(by_dict, model)


def test_labels_that_scikit_learn_refuses_are_scored():
    labels = pd.cut(IRIS[1], 3)
    assert C45Classifier().fit(IRIS[0], labels).score(IRIS[0], labels) == 0.98


@pytest.mark.parametrize(
    ("module", "name", "value", "message"),
    [
        (_growing, "MAX_DEPTH", 1, "tests in depth, above the limit of 1"),
        (_growing, "MAX_NODE_CELLS", 10, "nodes times classes"),
        (_pruning, "MAX_DEPTH_WITH_GAPS", 1, "subtree_raising=False"),
        (_routing, "MAX_COPIES", {"rows": 5, "values": 1e9}, "copies of rows.*Imputer"),
        (_routing, "MAX_COPIES", {"rows": 1e9, "values": -999}, "values.*Imputer"),
    ],
)
def test_work_that_would_explode_is_refused(monkeypatch, module, name, value, message):
    monkeypatch.setattr(module, name, value)
    with pytest.raises(ValueError, match=message):
        C45Classifier().fit(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.set_params(confidence=0.6).fit(X, y), "confidence"),
        (lambda m: m.set_params(min_samples_leaf=0.1).fit(X, y), "min_samples_leaf"),
        (lambda m: m.set_params(class_weight={"Bad": 2}).fit(X, y), "names 'Bad'"),
        (lambda m: m.set_params(class_weight={"bad": 0}).fit(X, y), "class_weight"),
        (lambda m: m.set_params(categorical_features=None).fit(X, y), "'home'"),
        (lambda m: m.fit(X, y, np.full(len(y), 1e307)), "sample_weight.*limit"),
        (lambda m: m.fit(X.iloc[:, ::-1], ["bad"] * len(y)), "1 class"),
        (lambda m: m.predict(X.iloc[:, ::-1]), "same order"),
        (lambda m: m.predict(X.iloc[0]), "Reshape your data"),
        (lambda m: m.predict(X[:0]), "0 samples"),
        (lambda m: m.predict(X.assign(age="old")), "'age'"),
        (lambda m: m.predict(X.assign(age=np.inf)), "infinity in column 'age'"),
        (lambda m: m.export_text(feature_names=["a"]), "3 names"),
        (lambda m: m.export_text(decimals=-1), "decimals"),
    ],
)
def test_bad_input_is_refused_and_the_fit_survives(call, message):
    model = pickle.loads(pickle.dumps(MODEL))
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)
    assert_array_equal(model.predict_proba(X), MODEL.predict_proba(X))


def test_a_pickle_holds_no_private_class_and_no_rows():
    stored = pickle.dumps(vars(C45Classifier().fit(*IRIS)))
    assert b"sklearn_discern" not in stored
    assert len(stored) < IRIS[0].nbytes / 2


@pytest.mark.parametrize("gap", [[], [None]])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_levels_that_arrive_as_numbers_are_matched(library, gap):
    frame = pytest.importorskip(library).DataFrame
    X, y = frame({"rooms": ["1", "2", "3", "4+"] * 5}), list("abcd") * 5
    model = C45Classifier().fit(X, y)
    later = frame({"rooms": [3, 1, 2, *gap]})
    assert model.predict(later)[:3].tolist() == ["c", "a", "b"]
    assert model.predict_proba(later)[:3].max(axis=1).tolist() == [1, 1, 1]


def test_columns_that_are_no_features_are_set_aside_and_never_tested():
    order = np.argsort(y)
    raw = X.iloc[order].assign(
        row=np.arange(len(y)),
        note=[f"note {i}" for i in range(len(y))],
        day=pd.date_range("2020-01-01", periods=len(y)),
    )
    with pytest.warns(UserWarning, match="'row'.*'day'.*'note'") as caught:
        model = C45Classifier().fit(raw, y[order])
    assert len(caught) == 1
    assert_same_tree(model, MODEL)
    later = raw.assign(row="none", note=None, day=0)
    assert_allclose(model.predict_proba(later), MODEL.predict_proba(X)[order])


@pytest.mark.parametrize(
    "inspector",
    [
        SeparationImportance(C45Classifier(), cv=3, n_draws=60, n_jobs=2),
        TreeBenefitImportance(C45Classifier()),
    ],
    ids=["separation", "benefit"],
)
def test_inside_an_inspector_it_names_set_aside_columns_once(inspector):
    with pytest.warns(UserWarning) as caught:
        inspector.fit(X.assign(row=np.arange(len(y))), y)
    assert sum("set aside" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize(
    "recode",
    [str.upper, " {}".format, {"own": 0, "rent": 1, "family": 2}.get],
    ids=["case", "space", "integers"],
)
def test_a_later_frame_with_no_known_level_is_refused(recode):
    later = X.assign(home=X.home.map(recode, na_action="ignore"))
    with pytest.raises(ValueError, match="'home' of X holds none of the levels"):
        MODEL.predict(later)


def test_a_frame_with_no_columns_is_refused():
    with pytest.raises(ValueError, match="X has no columns"):
        C45Classifier().fit(X[[]], y)
