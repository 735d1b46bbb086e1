"""PositionalSensitivity on the inputs that users bring."""

import tracemalloc
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from sklearn_discern import BidirectionalMLPClassifier, PositionalSensitivity

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.usefixtures("brief_training"),
]

X, y = load_iris(return_X_y=True)
WHOLE = np.rint(X * 10)
NAMES = ["a", "<b>x</b>", "cost $c$", "幅"]
POSITIONS = ["centroids", "clusters", "samples", "bidirectional", "auto"]
inspect = PositionalSensitivity.from_estimator


def network(*steps):
    mlp = MLPClassifier(6, "tanh", solver="lbfgs", alpha=1, max_iter=15, random_state=0)
    return make_pipeline(*steps, mlp) if steps else mlp


def default(rows, labels=y, sample_weight=None):
    return PositionalSensitivity(random_state=0).fit(rows, labels, sample_weight)


@pytest.fixture(scope="module")
def model():
    return network(MaxAbsScaler()).fit(X, y)


@cache
def clean():
    return default(WHOLE).sensitivities_


@pytest.mark.parametrize("value", [1 / 3, 1000000.1])
def test_a_constant_column_scores_zero_and_changes_nothing(value):
    wider = np.insert(WHOLE, 1, value, axis=1)
    found = default(wider)
    assert not found.class_importances_[:, 1].any()
    assert_allclose(np.delete(found.sensitivities_, 1, axis=1), clean(), rtol=1e-6)
    for method in ("dither", "gradient"):
        fitted = PositionalSensitivity(network(StandardScaler()), method=method)
        assert fitted.fit(wider, y).feature_importances_[1] == 0


def test_a_column_that_is_the_label_scores_best():
    rows = np.column_stack([np.random.RandomState(0).normal(size=(150, 3)), y])
    assert default(rows).ranking_[3] == 1


@pytest.mark.parametrize(
    "rows",
    [(WHOLE + 1000).astype(np.float32), WHOLE + 1.7e9, WHOLE / 2**45, WHOLE * 2.0**500],
    ids=["float32", "offset", "tiny", "huge"],
)
def test_extreme_units_give_the_clean_result(rows):
    # These units are exact, so that training has no rounding to amplify.
    assert_allclose(default(rows).sensitivities_, clean(), 1e-4)


@pytest.mark.parametrize("positions", POSITIONS[1:3])
def test_storage_does_not_matter(positions, tmp_path):
    whole = np.rint(X * 30)
    model = network(StandardScaler()).fit(whole, y)
    np.save(tmp_path / "X.npy", whole)
    params = {"positions": positions, "random_state": 0}
    expected = inspect(model, whole, y, **params).sensitivities_
    for rows in (
        whole.astype(np.uint8),
        whole.astype(np.float16),
        np.asfortranarray(whole),
        np.repeat(whole, 2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        whole.tolist(),
    ):
        assert_allclose(inspect(model, rows, y, **params).sensitivities_, expected)
    shuffled = np.random.RandomState(0).permutation(150)
    found = inspect(model, whole[shuffled], y[shuffled], **params)
    assert_allclose(found.sensitivities_, expected)


@pytest.mark.parametrize("positions", POSITIONS)
def test_sparse_equals_dense(positions):
    rows = np.where(X > 1.5, X, 0)
    model = network(MaxAbsScaler()).fit(sparse.csr_array(rows), y)
    params = {"positions": positions, "random_state": 0}
    expected = inspect(model, rows, y, **params).sensitivities_
    halves = sparse.csr_matrix(np.repeat(rows / 2, 2, axis=1))
    doubled = sparse.csr_matrix((halves.data, halves.indices // 2, halves.indptr))
    for stored in (sparse.csc_array(rows), doubled):
        found = inspect(model, stored, y, **params)
        assert_allclose(found.sensitivities_, expected, rtol=1e-5)
    assert not doubled.has_canonical_format


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "b", "c"])[y],
        y + 1.0,
        y[:, None],
        pd.Series(y, dtype="Int64", index=np.arange(150)[::-1]),
        pd.Categorical.from_codes(y, ["a", "b", "c", "unused"]),
        pd.cut(pd.Series(y), 3),
        [Decimal(int(label)) / 2 for label in y],
        y.astype(object),
        np.array(["a", "b", "c"], getattr(np.dtypes, "StringDType", lambda: "O")())[y],
    ],
    ids=[
        "text",
        "float",
        "column",
        "nullable",
        "unused",
        "cut",
        "decimal",
        "object",
        "T",
    ],
)
def test_spelling_of_labels_does_not_matter(labels):
    found = default(WHOLE, labels)
    assert_array_equal(found.sensitivities_, clean())
    assert found.classes_.tolist() == sorted(set(np.ravel(labels).tolist()))


@pytest.mark.parametrize(
    "labels", [pd.cut(y, 3), [Decimal(int(k)) / 2 for k in y]], ids=["cut", "decimal"]
)
def test_odd_labels_reach_other_models(labels):
    given = PositionalSensitivity(GaussianNB()).fit(X, labels)
    own = BidirectionalMLPClassifier(3, max_iter=1).fit(X, labels)
    assert given.classes_.tolist() == own.classes_.tolist() == sorted(set(labels))
    assert f"class {given.classes_[0]}" in given.summary().to_frame()


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame(X, columns=NAMES), pl.DataFrame(X, schema=NAMES, orient="row")],
    ids=["pandas", "polars"],
)
def test_a_model_gets_the_frame_that_it_was_fitted_on(frame):
    step = PCA() if isinstance(frame, pd.DataFrame) else StandardScaler()
    model = network(ColumnTransformer([("step", step, [1, 2, 3])])).fit(frame, y)
    if not hasattr(model, "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the names of this polars")
    found = inspect(model, frame, y)
    assert found.importance_names_.tolist() == NAMES
    assert found.feature_importances_[0] == 0
    assert_allclose(found.sensitivity_at(frame), found.sensitivity_at(X))
    assert_allclose(inspect(model, X, y).sensitivities_, found.sensitivities_)
    assert "<b>x" not in found.summary()._repr_html_()
    for method in (found.sensitivity_at, found.transform):
        with pytest.raises(ValueError, match="same order"):
            method(frame[NAMES[::-1]])


def test_a_model_fitted_on_an_array_gets_arrays(model):
    found = inspect(model, pd.DataFrame(X, columns=NAMES), y, method="gradient")
    assert found.importance_names_.tolist() == NAMES


@pytest.fixture
def mixed():
    return pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(y, "tall", "low"))


@pytest.mark.parametrize(("method", "codes"), [("dither", False), ("gradient", True)])
def test_encoded_columns_are_joined_into_the_users(mixed, method, codes):
    frame = mixed.assign(kind=np.sign(y)) if codes else mixed
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder=StandardScaler()
    )
    model = network(encoder).fit(frame, y)
    found = inspect(model, frame, y, method=method)
    inner = inspect(model[-1], encoder.transform(frame), y, method=method)
    assert found.importance_names_.tolist() == list(frame)
    assert_allclose(found.sensitivities_[:, :4], inner.sensitivities_[:, 2:])
    assert np.isnan(found.sensitivities_[:, 4]).all()
    assert found.sensitivity_at(frame[:2]).shape == (2, 3, 5)
    # Per standard deviation of a flag, the two indicators move together.
    slopes = inner.sensitivity_at(encoder.transform(frame))[np.arange(150), y]
    sizes = np.abs(slopes[:, 1] - slopes[:, 0]).reshape(3, 50).mean(axis=1)
    assert_allclose(found.class_importances_[:, 4], sizes)
    pd.testing.assert_frame_equal(found.transform(frame), frame)


def test_columns_that_are_mixed_after_encoding_cannot_be_selected(mixed):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    found = inspect(network(encoder, PCA(2)).fit(mixed, y), mixed, y)
    assert found.importance_names_.tolist() == ["pca0", "pca1"]
    with pytest.raises(ValueError, match="cannot select columns"):
        found.get_support()


def test_a_number_keeps_its_sign_beside_its_gap_marker(mixed):
    mixed.loc[::7, "c"] = np.nan
    imputer = SimpleImputer(add_indicator=True)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), (imputer, ["c"]))
    model = network(encoder).fit(mixed, y)
    found, inner = (
        inspect(model, mixed, y),
        inspect(model[-1], encoder.transform(mixed), y),
    )
    assert_allclose(found.sensitivities_[:, 2], inner.sensitivities_[:, 2])
    assert not found.class_importances_[:, [0, 1, 3]].any()


def test_an_ordinal_encoder_keeps_the_users_columns(mixed):
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["kind"]), (StandardScaler(), ["d", "b"])
    )
    model = network(encoder).fit(mixed, y)
    found = inspect(model, mixed, y, n_features_to_select=3)
    inner = inspect(model[-1], encoder.transform(mixed), y)
    assert found.get_feature_names_out().tolist() == ["b", "d", "kind"]
    assert_allclose(found.class_importances_[:, [4, 3, 1]], inner.class_importances_)
    assert found.sensitivity_at(mixed[:2]).shape == (2, 3, 5)


def test_documents_are_inspected_by_word():
    documents = ["good film", "good plot", "bad film", "bad plot"] * 5
    labels = ["yes", "yes", "no", "no"] * 5
    found = PositionalSensitivity(network(TfidfVectorizer())).fit(documents, labels)
    assert found.importance_names_[found.sensitivities_[1].argmax()] == "good"


@pytest.mark.parametrize("positions", POSITIONS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_nan_reaches_an_imputer(positions, container):
    rows = X.copy()
    rows[::7, 2] = np.nan
    inspector = PositionalSensitivity(
        network(SimpleImputer(), MaxAbsScaler()),
        positions=positions,
        method="gradient",
        n_features_to_select=2,
        random_state=0,
    )
    assert inspector.fit_transform(container(rows), y).shape == (150, 2)
    assert (inspector.class_importances_ > 0).all()
    assert not inspector.sensitivity_at(rows[:1])[..., 2].any()
    if positions == "centroids":
        assert_allclose(inspector.positions_[0], np.nanmean(rows[:50], axis=0))


def test_nan_reaches_a_model_that_takes_it():
    rows = X.copy()
    rows[::7, 3] = np.nan
    model = DecisionTreeClassifier(random_state=0)
    found = PositionalSensitivity(model, positions="samples").fit(rows, y)
    assert not found.position_sensitivities_[::7, 3].any()
    assert found.position_sensitivities_[:, 3].any()


@pytest.mark.parametrize(
    ("model", "nan", "takes_sparse"),
    [
        (None, True, True),
        (network(), False, True),
        (network(StandardScaler()), False, False),
        (network(MaxAbsScaler(), SimpleImputer()), True, True),
        (network(make_column_transformer((SimpleImputer(), [0]))), True, True),
        (HistGradientBoostingClassifier(), True, False),
    ],
)
def test_tags_follow_the_model(model, nan, takes_sparse):
    tags = get_tags(PositionalSensitivity(model)).input_tags
    assert (tags.allow_nan, tags.sparse) == (nan, takes_sparse)


@pytest.mark.parametrize("positions", ["centroids", "samples"])
def test_integer_weights_equal_repeated_rows(model, positions):
    weights = np.random.RandomState(0).randint(0, 4, 150)
    rows = np.where(weights[:, None] == 0, 1e6, X)
    weighted = inspect(model, rows, y, sample_weight=weights, positions=positions)
    repeated = inspect(
        model, X.repeat(weights, axis=0), y.repeat(weights), positions=positions
    )
    assert_allclose(weighted.class_importances_, repeated.class_importances_)
    huge = inspect(model, rows, y, sample_weight=weights * 1e307, positions=positions)
    assert_allclose(huge.class_importances_, repeated.class_importances_)


def test_weights_reach_the_default_network():
    labels = np.concatenate([y, (y + 1) % 3])
    found = default(np.vstack([X, X]), labels, np.repeat([1, 4], 150))
    assert found.estimator_.score(X, (y + 1) % 3) > 0.75
    uniform = default(WHOLE, y, np.full(150, 1 / 128))
    assert_allclose(uniform.sensitivities_, clean())


def test_a_class_that_y_lacks_keeps_its_row(model):
    with pytest.warns(UserWarning, match="reports 0 for class 0"):
        found = inspect(model, X[50:], y[50:])
    assert found.position_classes_.tolist() == [1, 2]
    assert found.class_importances_.any(axis=1).tolist() == [False, True, True]


def test_a_flat_model_gets_zeros_and_a_warning():
    with pytest.warns(UserWarning, match="does not respond"):
        found = PositionalSensitivity(DummyClassifier(), positions="samples").fit(X, y)
    assert found.feature_importances_.tolist() == [0] * 4
    assert found.ranking_.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"positions": "middle"}, "positions must be one of"),
        ({"positions": None}, "positions must be one of"),
        ({"positions": np.ones((2, 3))}, "positions has 3 features"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"method": "exact"}, "method must be one of"),
        ({"dither": 0}, "dither"),
        ({"dither": np.nan}, "dither"),
        ({"scale": "iqr"}, "scale must be one of"),
        ({"response": "logit"}, "response must be one of"),
        ({"n_features_to_select": 0}, "n_features_to_select"),
        ({"estimator": "mlp"}, "estimator must be"),
        ({"estimator": LinearSVC()}, "CalibratedClassifierCV"),
        ({"estimator": LinearRegression(), "response": "log_odds"}, "no log-odds"),
        ({"estimator": KNeighborsClassifier(), "response": "log_odds"}, "exactly 0"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        PositionalSensitivity(**params).fit(X, y)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (None, y, "needs X and y"),
        (X, None, "requires y"),
        (X, X[:, 0], "continuous"),
        (X, y[1:], "inconsistent numbers"),
        (X, y * 0, "1 class"),
        (X, np.arange(150), "identifier"),
        (X, y + 1, "Class 3 of y is not among the model's"),
        (X, np.eye(3)[y], "should be a 1d array"),
        (X[:, :3], y, "X has 3 features"),
        (np.where(X == 5, np.nan, X), y, "imputer"),
        (np.where(X == 5, np.inf, X), y, "infinity"),
        (X.astype(str), y, "OneHotEncoder"),
    ],
)
def test_bad_data_are_refused(model, rows, labels, message):
    for frozen in (model, model[-1]):
        with pytest.raises(ValueError, match=message):
            inspect(frozen, rows, labels)


def test_models_that_do_not_match_y_or_the_weights_are_refused():
    with pytest.raises(ValueError, match="one-hot y makes a model multilabel"):
        inspect(network().fit(X, np.eye(3)[y]), X, y)
    with pytest.raises(ValueError, match="one output"):
        inspect(LinearRegression().fit(X, X), X, y)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        PositionalSensitivity(KNeighborsClassifier()).fit(X, y, np.ones(150))


def test_dask_is_refused(model):
    lazy = pytest.importorskip("dask.array").from_array(X)
    for call in (
        lambda: default(lazy),
        lambda: inspect(model, lazy, y),
        lambda: inspect(model, X, y, positions=lazy),
        lambda: inspect(model, X, y).sensitivity_at(lazy),
    ):
        with pytest.raises(TypeError, match="Dask"):
            call()


def test_work_that_would_explode_is_refused():
    rows, labels = sparse.eye_array(40_000, 30_000, format="csr"), np.arange(40_000) % 2
    linear = LogisticRegression().fit(rows[:10], labels[:10])
    with pytest.raises(ValueError, match="dithered rows, above the limit"):
        inspect(linear, rows[:99], labels[:99], positions="samples")
    mlp = network().set_params(max_iter=1).fit(rows[:10], labels[:10])
    with pytest.raises(ValueError, match="1,200,000,000 sensitivities, above the"):
        inspect(mlp, rows, labels, positions="samples")


def test_every_row_needs_no_array_over_classes():
    rng = np.random.RandomState(0)
    rows, labels = rng.normal(size=(10_000, 300)), np.arange(10_000) % 10
    model = network().set_params(max_iter=2).fit(rows[:100], labels[:100])
    tracemalloc.start()
    inspect(model, rows, labels, positions="samples", method="gradient")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * rows.nbytes


def test_a_thousand_classes():
    rows, labels = np.random.RandomState(0).normal(size=(2000, 3)), np.arange(2000) // 2
    model = network().set_params(max_iter=1).fit(rows, labels)
    assert inspect(model, rows, labels).class_importances_.all()


def test_a_misspelt_keyword_draws_a_warning():
    with pytest.warns(UserWarning, match="ignores the argument 'sample_weights'"):
        PositionalSensitivity(random_state=0).fit(X, y, sample_weights=np.ones(len(y)))
