"""Contributions to single rows, against exact Shapley values."""

import pickle
import tracemalloc
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logit, softmax
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import explain_rows

RNG = np.random.RandomState(0)
X = RNG.randn(300, 6)
Y = (X[:, 0] + X[:, 1] + RNG.randn(300) > 0).astype(int)
FRAME = pd.DataFrame(
    {
        "amount": np.where(RNG.rand(300) < 0.2, np.nan, X[:, 0]),
        "kind": pd.Categorical(np.where(X[:, 1] > 0, "b", "a")),
        "town": RNG.choice(["x", "y", "z"], 300),
        "count": RNG.randint(4, size=300),
    }
)


def tangled(X):
    """Three classes, with terms of high order. The last column is ignored."""
    a, b, c, d, e = X[:, :5].T
    return softmax(np.column_stack([a * b * c, d + a * e, np.abs(b - d)]), axis=1)


def exact(predict, row, reference, groups=None):
    """Shapley's formula over every coalition, as classes x features."""
    groups = np.arange(len(row)) if groups is None else np.array(groups)
    n = groups.max() + 1
    worth = {
        s: predict(np.where(np.array(s)[groups], row, reference)).mean(axis=0)
        for s in product([0, 1], repeat=n)
    }
    return np.column_stack(
        [
            sum(
                (worth[(*s[:j], 1, *s[j + 1 :])] - v) / (n * comb(n - 1, sum(s)))
                for s, v in worth.items()
                if not s[j]
            )
            for j in range(n)
        ]
    )


def explain(model, X, reference, **options):
    return explain_rows(model, X, reference, **{"random_state": 0} | options)


def assert_adds_up(why):
    assert_allclose(why.base + why.contributions.sum(axis=2), why.predictions, 0, 1e-12)


@pytest.mark.parametrize("n_reference", [1, 7, 100, 260])
def test_errors_cover_the_exact_values(n_reference):
    rows, reference = X[260:], X[:n_reference]
    truth = np.array([exact(tangled, row, reference) for row in rows])[..., :5]
    scores = []
    for seed in range(4):  # the rows of one call share their sample of the reference
        why = explain(tangled, rows[seed::4], reference, random_state=seed)
        assert_adds_up(why)
        errors = why.contributions[..., :5] - truth[seed::4]
        assert np.linalg.norm(errors) < 0.2 * np.linalg.norm(truth[seed::4])
        scores.append(errors / why.standard_errors[..., :5])
    assert np.mean(np.abs(scores) < 1.96) > 0.9
    assert (0.8 if n_reference <= 100 else 0.6) < np.std(scores) < 1.2


def test_errors_cover_where_a_feature_differs_from_few_reference_rows():
    rows, reference = X[100:200].copy(), X[:100].copy()
    rows[:, 1] = reference[5:, 1] = 0
    why = explain(tangled, rows, reference)
    truth = [exact(tangled, row, reference[:5])[0, 1] / 20 for row in rows]
    errors = np.abs(why.contributions[:, 0, 1] - truth)
    assert np.mean(errors <= 1.96 * why.standard_errors[:, 0, 1]) > 0.78


def test_many_draws_reach_the_exact_values_of_groups():
    groups = {"pair": [0, 3]}
    why = explain(tangled, X[:1], X[1:6], feature_groups=groups, n_draws=20_000)
    truth = exact(tangled, X[0], X[1:6], [0, 1, 2, 0, 3, 4])
    assert_allclose(why.contributions[0], truth, atol=2e-3)
    assert why.feature_names.tolist() == ["pair", "x1", "x2", "x4", "x5"]
    assert_allclose(why.base, tangled(X[1:6]).mean(axis=0))
    assert_allclose(why.predictions, tangled(X[:1]))


@pytest.mark.parametrize("response", ["log-odds", "log_odds"])
def test_the_log_odds_of_a_logistic_regression_are_its_terms(response):
    model = LogisticRegression().fit(X, Y)
    why = explain(model, X[:5], X[:50], response=response)
    terms = model.coef_ * (X[:5] - X[:50].mean(axis=0))
    assert_allclose(why.contributions, np.stack([-terms, terms], axis=1), atol=1e-10)


def test_the_log_odds_of_several_classes_are_against_the_rest():
    why = explain(tangled, X[:3], X[3:9], response="log-odds")
    assert_allclose(why.predictions, logit(tangled(X[:3])))
    assert_adds_up(why)


def test_infinite_log_odds_draw_a_warning():
    tree = DecisionTreeClassifier(random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="exactly 0 or 1"):
        assert_adds_up(explain(tree, X[:3], X[3:9], response="log-odds"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("response", ["probability", "log-odds"])
def test_ignored_and_equal_features_get_exactly_zero(dtype, response):
    rows = X.astype(dtype)
    network = MLPClassifier(max_iter=20, random_state=0).fit(rows, Y)
    network.coefs_[0][5] = 0
    rows[:, 2] = 0.1
    why = explain(network, rows[:9], rows[9:], response=response)
    assert not why.contributions[..., [2, 5]].any()
    assert not why.standard_errors[..., [2, 5]].any()
    assert why.contributions[..., [0, 1, 3, 4]].all()
    assert_adds_up(why)


def test_a_row_that_is_its_reference_has_nothing_to_explain():
    for rows in X[:1], sparse.csr_array(X[:1]):
        why = explain(LogisticRegression().fit(X, Y), rows, rows)
        assert not why.contributions.any()


def test_jobs_and_sparse_formats_change_nothing():
    rows = X * (X > 0)
    model = LogisticRegression().fit(rows, Y)
    expected = explain(model, rows[:9], rows)
    stored = sparse.csr_matrix(X)
    stored.data[stored.data < 0] = 0
    for table in rows, sparse.csc_array(rows), stored:
        why = explain(model, table[:9], table, n_jobs=2)
        assert_allclose(why.contributions, expected.contributions, atol=1e-12)
        assert_array_equal(why.feature_values, rows[:9])


def test_xgboost_tells_a_stored_zero_from_an_absent_entry():
    xgboost = pytest.importorskip("xgboost")
    is_stored, values = X > 0, np.round(X[::-1])
    stored = sparse.csr_matrix((values[is_stored], is_stored.nonzero()))
    booster = xgboost.XGBClassifier(n_estimators=10).fit(stored, Y).get_booster()
    with_gaps = np.where(is_stored, values, np.nan)
    why, expected = (explain(booster, x[:9], x[9:30]) for x in (stored, with_gaps))
    errors = np.hypot(why.standard_errors, expected.standard_errors)
    assert np.all(np.abs(why.contributions - expected.contributions) <= 4 * errors)
    assert_allclose(why.contributions, expected.contributions, atol=0.02)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_model_gets_the_container_and_dtypes_of_x(library):
    frame = FRAME
    if library != "pandas":
        frame = pa.Table.from_pandas(FRAME)
        frame = pl.from_arrow(frame) if library == "polars" else frame

    def model(rows):
        assert type(rows) is type(frame)
        rows, like = (
            x if library == "pandas" else x.to_pandas() for x in (rows, frame)
        )
        assert list(map(str, rows.dtypes)) == list(map(str, like.dtypes))
        return expit(2.0 * rows["amount"].isna() + (rows["kind"] == "b"))

    why = explain(
        model, frame[:8], frame[8:58], response="log-odds", classes=["n", "y"]
    )
    terms = np.column_stack([2 * FRAME["amount"].isna(), FRAME["kind"] == "b"])
    expected = np.pad(terms[:8] - terms[8:58].mean(axis=0), [(0, 0), (0, 2)])
    assert_allclose(why.contributions[:, 1], expected, atol=1e-12)
    assert why.feature_values[:, 1:].tolist() == FRAME.iloc[:8, 1:].to_numpy().tolist()
    assert why.classes.tolist() == ["n", "y"]


def test_a_pipeline_is_explained_in_the_users_columns():
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind", "town"]), remainder=SimpleImputer()
    )
    labels = np.where(X[:, 0] + X[:, 1] > 1, "bad", "good")
    model = make_pipeline(encode, LogisticRegression()).fit(FRAME, labels)
    why = pickle.loads(pickle.dumps(explain(model, FRAME[:40], FRAME)))
    row = int(FRAME["amount"].isna().argmax())
    summary = why.summary(row)
    assert "'bad'" in summary.title
    table = summary.to_frame()
    assert table["value"][["amount", "kind"]].tolist() == [
        "(missing)",
        FRAME["kind"][row],
    ]
    assert_allclose(table["contribution"][FRAME.columns], why.contributions[row, 0])
    assert table["contribution"].abs().is_monotonic_decreasing
    other = why.summary(row - 40, target="good").to_frame()
    assert_allclose(other["contribution"], -table["contribution"])


def test_a_new_level_is_kept_and_the_reference_keeps_its_codes():
    def model(rows):
        assert rows["kind"].cat.categories.tolist() == ["a", "b", "A"]
        return expit(rows["kind"].cat.codes.to_numpy(float))

    rows = FRAME[:2].assign(kind=pd.Categorical(["A", "b"], ["A", "b", "unused"]))
    why = explain(model, rows, FRAME)
    assert why.feature_values[:, 1].tolist() == ["A", "b"]
    assert_allclose(why.predictions[:, 1], expit([2, 1]))
    assert [len(x["kind"].cat.categories) for x in (rows, FRAME)] == [3, 2]
    assert rows["kind"].cat.codes.tolist() == [0, 1]


@pytest.mark.parametrize("model", [tangled, lambda X: expit(2 * X[:, 0] - 6)])
def test_the_start_is_near_the_mean_over_the_whole_reference(model):
    reference = np.random.RandomState(0).randn(3000, 6)
    mean = np.reshape(model(reference), (3000, -1))[:, -1].mean()
    for seed in range(5):
        why = explain(model, X[:1], reference, random_state=seed)
        assert why.base[-1] == pytest.approx(mean, rel=0.02)
    assert "mean prediction for 100 of the 3,000 reference" in why.summary().notes[0]


def test_texts_are_explained_by_their_words():
    texts = ["good film", "bad film", "good plot", "bad plot"]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(
        texts, [1, 0] * 2
    )
    why = explain(model, ["good film"], ["bad film"])
    assert why.feature_names.tolist() == ["bad", "film", "good", "plot"]
    assert (why.contributions[0, 1] > 0).tolist() == [True, False, True, False]


def test_a_group_of_indicators_shows_its_level():
    dummies = pd.get_dummies(FRAME[["count", "town"]])
    model = LinearSVC().fit(dummies, FRAME["town"] == "x")  # it has no probabilities
    why = explain(model, dummies[:5], dummies, feature_groups={"town": [1, 2, 3]})
    assert why.feature_values[:, 1].tolist() == list("town_" + FRAME["town"][:5])
    assert_array_equal(why.predictions[:, 1], FRAME["town"][:5] == "x")


def test_a_model_that_writes_to_its_input_changes_nothing():
    models = [
        make_pipeline(StandardScaler(copy=copy), LogisticRegression()).fit(X + 5, Y)
        for copy in (False, True)
    ]
    rows = X + 5
    why, expected = (explain(model, rows[:3], rows[:9]) for model in models)
    assert_array_equal(rows, X + 5)
    assert_allclose(why.contributions, expected.contributions)


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for n_rows in 10, 100:
        tracemalloc.start()
        explain(tangled, X[:n_rows], X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize(
    ("rows", "reference", "message"),
    [
        (FRAME, FRAME.drop(columns="town"), "reference.*lacks 'town'"),
        (FRAME, FRAME.assign(y=1), "also has 'y'"),
        (FRAME, FRAME.iloc[:, ::-1], "another order"),
        (FRAME, FRAME.astype({"count": bool}), "'count' has the dtype int.*bool"),
        (pd.DataFrame(X).iloc[0], pd.DataFrame(X), r"X.iloc\[\[i\]\]"),
        (FRAME, FRAME.astype({"town": "category"}), "'town'.*category in reference"),
        (FRAME, FRAME.assign(kind=pd.Categorical([1] * 300)), "other categories"),
        (FRAME, FRAME.iloc[0], r"reference is a list.*X.iloc\[\[i\]\]"),
        (FRAME, X, "X is a pandas frame, but reference is an array"),
        (X, X[:, :4], "it has 4 columns, and X has 6"),
        (X, X[0], "reference must hold.*Expected a 2D"),
        (X, None, "reference must hold.*is None"),
        (X[:0], X, "X has 0 samples.*no rows"),
        (X, X[:0], "reference must hold.*no rows"),
        (["a"], ["b"], "pipeline that vectorizes"),
        (np.zeros((200_000, 6)), X, "above the limit of 500,000,000"),
        (
            sparse.csr_array((999, 60_000)),
            sparse.csr_array((1, 60_000)),
            "of 100,000,000",
        ),
    ],
)
def test_bad_rows_are_refused(rows, reference, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explain(lambda rows: np.full(np.shape(rows)[0], 0.5), rows, reference)


@pytest.mark.parametrize(
    "name", ["response", "n_draws", "n_jobs", "verbose", "classes"]
)
def test_a_bad_option_is_refused_by_name(name):
    with pytest.raises((TypeError, ValueError), match=name):
        explain(tangled, X[:1], X, **{name: "nonsense"})


def test_bad_models_and_positions_are_refused():
    with pytest.raises(NotFittedError):
        explain(LogisticRegression(), X[:1], X)
    with pytest.raises(ValueError, match="not probabilities"):
        explain(lambda rows: 9 * rows[:, 0], X[:1], X)
    why = explain(tangled, X[:2], X[:3])
    with pytest.raises(ValueError, match="row 2 is out of range"):
        why.summary(2)
    with pytest.raises(TypeError, match="row must be an instance of int"):
        why.summary("a")
    with pytest.raises(ValueError, match="target must be one of the classes"):
        why.summary(target=3)
    assert list(why.summary().sections) == ["Contribution by class"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_integers_and_floats_may_meet(convert):
    def model(rows):
        return expit(np.asarray(rows["a"], dtype=float) - np.asarray(rows["b"]))

    reference = convert({"a": [0.5, 1.5], "b": [0, 2]})
    why = explain(
        model, convert({"a": [3], "b": [0.5]}), reference, response="log-odds"
    )
    assert_allclose(why.contributions[0, 1], [2, 0.5])


def graded(rows):
    late = rows["late"].fillna(0)
    return expit(
        3 * rows["debt"] - rows["pay"] + 2 * (rows["kind"] == "<b>") + 0 * late
    )


USUAL = pd.DataFrame(
    {"debt": np.linspace(-1, 1, 21), "pay": np.linspace(-1, 1, 21), "kind": "a"}
).assign(late=np.nan)
LOANS = USUAL.iloc[[20, 0, 11]].assign(kind=["<b>", "a", "a"], pay=[-0.5, 0.9, 0.0])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["L7", "L2", "L7"], name="loan"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")], names=["n", "k"]),
        pd.date_range("2020-01-01", periods=3),
    ],
)
def test_the_table_of_reasons_keeps_the_index(index):
    options = {"classes": ["ok", "bad"], "response": "log-odds"}
    why = explain(graded, LOANS.set_axis(index), USUAL, **options)
    table = pickle.loads(pickle.dumps(why)).to_frame()
    pd.testing.assert_index_equal(table.index, index)
    assert table["predicted"].tolist() == ["bad", "ok", "bad"]
    assert_allclose(table["probability"], expit([5.5, 3.9, 0.3]))
    reasons = table.filter(regex="reason|value|high").to_numpy().tolist()
    assert reasons == [
        ["debt", "1", "high", "kind", "<b>", "", "pay", "-0.5", "low"],
        ["debt", "-1", "low", "pay", "0.9", "high", "", "", ""],
        ["debt", "0.1", "typical", "", "", "", "", "", ""],
    ]
    assert_allclose(table["contribution 1"], [3, 3, 0.3])
    assert_allclose(why.to_frame(target="bad")["contribution 1"], [3, -3, 0.3])
    assert why.summary(1).title.startswith(f"Row {index.tolist()[1]}: ")
    assert "&lt;b&gt;" in why._repr_html_()


def test_quantiles_count_the_reference_below_a_value():
    rows = X.round()
    rows[::7, 0] = np.nan
    why = explain(lambda x: tangled(np.nan_to_num(x)), rows[:9], rows[9:60])
    signs = np.sign(rows[:9, None] - rows[9:60])
    counts = np.sum(~np.isnan(rows[9:60]), axis=0)
    expected = (1 + np.nansum(signs, axis=1) / counts) / 2 + 0 * rows[:9]
    assert_allclose(why.quantiles[:, :5], expected[:, :5])
    assert why.to_frame().index.tolist() == list(range(9))
