"""The strengths of pairs, against known two-way terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import find_interactions

RNG = np.random.RandomState(0)
X = RNG.randn(1000, 5)


def pairs(model, X, **options):
    found = find_interactions(model, X, **{"random_state": 0} | options)
    return found.to_frame().set_index(["first", "second"])


def test_a_strength_is_the_spread_of_the_pure_two_way_term():
    rows = RNG.randint(3, size=(5000, 3))
    cube = RNG.randn(3, 3, 3)  # with terms of every order
    table = pairs(lambda x: expit(cube[tuple(x.T)]), rows, n_draws=20_000)
    for pair, other in (("x0", "x1"), 2), (("x0", "x2"), 1), (("x1", "x2"), 0):
        means = cube.mean(axis=other)
        term = means - means.mean(axis=0) - means.mean(axis=1)[:, None] + means.mean()
        strength, error = table.loc[pair]
        assert abs(strength - term.std()) < 3 * error < 0.1
    assert table["strength"].is_monotonic_decreasing


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("steepness", [1, 30])
def test_a_binary_or_multinomial_logistic_regression_has_no_pairs(n_classes, steepness):
    y = (X @ RNG.randn(5, n_classes)).argmax(axis=1)
    model = LogisticRegression().fit(X, y)
    model.coef_ *= steepness  # until it gives exact zeros and ones
    assert not pairs(model, X, n_draws=300)[["strength", "std error"]].any(axis=None)


def test_the_class_concerned_is_named():
    def model(x):
        return softmax(np.column_stack([x[:, 0], x[:, 1] * x[:, 2], x[:, 3]]), axis=1)

    table = pairs(model, X, classes=["a", "b", "c"], n_draws=5000)
    assert table.index[0] == ("x1", "x2")
    assert table["class"].iloc[0] == "b"
    assert table["strength"].iloc[0] == pytest.approx(2 / 3, rel=0.15)


def test_a_forests_zeros_and_ones_make_no_pairs():
    def strongest(y):
        forest = RandomForestClassifier(30, random_state=0).fit(X, y)
        assert np.mean(forest.predict_proba(X).min(axis=1) == 0) > 0.15
        return pairs(forest, X, n_draws=400)["strength"]

    additive = strongest(X[:, 0] + X[:, 1] > 0)
    planted = strongest(X[:, 0] + X[:, 1] * X[:, 2] > 0)
    assert planted.index[0] == ("x1", "x2")
    assert additive.max() < 0.3 * planted.max()


def test_a_pair_shows_in_a_model_of_only_zeros_and_ones():
    flags = RNG.randint(2, size=(200, 3))
    tree = DecisionTreeClassifier().fit(flags, flags[:, 0] ^ flags[:, 2])
    found = find_interactions(tree, flags, random_state=0)
    assert (found.columns["first"][0], found.columns["second"][0]) == ("x0", "x2")
    assert found.columns["strength"][0] > 2
    assert found.columns["strength"][1:] == [0, 0]
    assert "100.0% of the rows have a probability too near 0 or 1" in repr(found)


@pytest.mark.parametrize("relation", ["none", "copies", "groups"])
def test_errors_cover_the_strength_in_the_population(relation):
    def model(x):
        return expit(x[:, 0] * x[:, 1])

    scores = []
    for seed in range(60):
        rng = np.random.RandomState(seed)
        people = np.arange(60).repeat(1 if relation == "none" else 15)
        rows = rng.uniform(-1, 1, (60, 2))[people]
        groups = people if relation == "groups" else None
        rows += 1e-3 * rng.randn(*rows.shape) * (relation == "groups")
        found = find_interactions(model, rows, groups=groups, random_state=seed).columns
        scores.append((found["strength"][0] - 1 / 3) / found["std error"][0])
    assert np.mean(np.abs(scores) < 1.96) >= 0.88
    assert 0.7 < np.std(scores) < 1.25


def test_pairs_are_found_behind_an_encoder():
    frame = pd.DataFrame({"a": X[:, 0], "kind": RNG.choice(list("pqr"), 1000)})
    frame = frame.assign(flag=X[:, 1] > 0, b=X[:, 2])
    y = (frame["kind"] == "p") ^ frame["flag"] ^ (RNG.rand(1000) < 0.1)
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    tree = DecisionTreeClassifier(min_samples_leaf=80, random_state=0)
    table = pairs(make_pipeline(encode, tree).fit(frame, y), frame, n_draws=300)
    assert table.index[0] == ("kind", "flag")


def test_jobs_and_sparse_rows_change_nothing():
    def model(x):
        x = x.toarray() if sparse.issparse(x) else x
        return expit(x[:, 0] * x[:, 4] + x[:, 1] * x[:, 2])

    rows, options = X * (X > 0), {"max_features": 3, "feature_groups": [[0, 1]]}
    expected = pairs(model, rows, **options)
    assert set(expected.index[:2]) == {("x0 + x1", "x2"), ("x0 + x1", "x4")}
    assert_allclose(pairs(model, sparse.csr_array(rows), n_jobs=2, **options), expected)


def test_the_summary_names_the_features_that_were_not_examined():
    rows = RNG.randn(200, 9)
    found = find_interactions(lambda x: expit(x[:, 3] * x[:, 8]), rows, max_features=2)
    assert (found.columns["first"], found.columns["second"]) == (["x3"], ["x8"])
    assert "7 of the 9 features were not examined" in repr(found)
    assert found.sections["Not examined"].index == [
        f"x{j}" for j in (0, 1, 2, 4, 5, 6, 7)
    ]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X[:0], {}, "no rows"),
        (X[:1], {}, "at least two of each"),
        (X[:, :1], {}, "at least two of each"),
        (X, {"max_features": 1}, "max_features"),
        (X, {"n_draws": 0}, "n_draws"),
        (X, {"n_draws": 10**12}, "above the limit"),
        (X, {"groups": [1] * 1000}, "belong to one of the groups"),
        (X, {"groups": [1, 2]}, "groups must name"),
        (np.zeros((9, 900)), {"max_features": 900}, "above the limit.*max_features"),
    ],
)
def test_bad_input_is_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        find_interactions(lambda x: expit(x[:, 0]), rows, **options)
