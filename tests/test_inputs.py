"""The awkward inputs that users bring, put to every public name that takes X and y.

Any warning that a test does not expect fails it, so no NumPy warning escapes.
"""

import inspect
import warnings
from enum import Enum
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sklearn_discern as sd
from sklearn_discern.datasets import make_overlapping_features

from .public import METHODS, PUBLIC

X, y = make_overlapping_features(60, separations=[0.5, 4, 2, 1], random_state=0)
X.flags.writeable = y.flags.writeable = False
NAMES = ["a", "<b>x</b>", "cost $a$", "重さ"]


def each(condition=lambda method: True):
    return pytest.mark.parametrize("method", [*filter(condition, METHODS)], ids=str)


@cache
def _clean(name):
    return next(method for method in METHODS if str(method) == name)(X, y)


def clean(method):
    return _clean(str(method))


def assert_same(method, actual, expected, tolerance=1e-8):
    """Rounding moves a trained network's result far more than a formula's."""
    atol = 0.08 if method.trained else tolerance
    assert_allclose(actual, expected, rtol=tolerance, atol=atol)


def test_no_public_name_is_left_out():
    def takes_rows(value):
        return "y" in inspect.signature(getattr(value, "fit", value)).parameters

    expected = {name for name, value in PUBLIC.items() if takes_rows(value)}
    assert {method.name for method in METHODS} == expected


@each()
@pytest.mark.parametrize("value", [0.1, 1 / 3, 1000000.1])
def test_a_constant_column_scores_zero_and_changes_nothing(method, value):
    rows = np.flatnonzero((y > 0) | (np.arange(60) < 30))  # unequal classes
    data = X[rows].copy()
    if method.nan:
        data[::7, 0] = np.nan
    actual = method(np.insert(data, 1, value, axis=1), y[rows])
    if method.gives == "columns":
        assert actual[1] == 0
        actual = np.delete(actual, 1)
    assert_same(method, actual, method(data, y[rows]))


@each(lambda m: m.gives == "columns")
def test_a_perfect_separator_gets_the_best_finite_score(method):
    scores = method(np.column_stack([X[:, [0, 3]], 0.1 * y + 0.3]), y)
    assert np.isfinite(scores).all()
    assert scores.argmax() == 2


@each()
@pytest.mark.parametrize(
    ("data", "tolerance"),
    [
        ((X + 1000).astype(np.float32), 2e-3),
        (X + 1.7e9, 1e-5),
        (X * 1e-13, 1e-8),
        (X * 1e150, 1e-8),
        (X * 1e-250, 1e-8),
        (X * 1e280, 1e-8),
    ],
    ids=["float32 + 1000", "+ 1.7e9", "x 1e-13", "x 1e150", "x 1e-250", "x 1e280"],
)
def test_offsets_and_units_change_nothing(method, data, tolerance):
    assert_same(method, method(data, y), clean(method), tolerance)


@each()
def test_a_column_of_subnormal_values_does_no_harm(method):
    assert np.isfinite(method(np.column_stack([X, np.exp(X[:, 0] - 725)]), y)).all()


@each()
def test_dtypes_and_layouts_read_as_float64(method, tmp_path):
    small = np.clip(X * 20 + 60, 0, 255).astype(np.uint8)
    np.save(tmp_path / "X.npy", small)
    expected = method(small.astype(float), y)
    for data in (
        small,
        small.astype(np.float16),
        small.astype(object),
        small.tolist(),
        np.asfortranarray(small),
        small.repeat(2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
    ):
        assert_same(method, method(data, y), expected)
    flags = X[:, [1, 2, 1]] > [2, 2, 6]
    assert_same(method, method(flags, y), method(flags.astype(float), y))


@each()
@pytest.mark.filterwarnings("ignore:A column-vector y")  # owed by a classifier
def test_every_spelling_of_the_labels_gives_one_result(method):
    words = np.array(["ant", "bee", "cat"])[y]
    for labels in (
        words,
        words.tolist(),
        y + 1,
        y.astype(float),
        y[:, None],
        pd.Series(y, dtype="Int64"),
        pd.Series(pd.Categorical(words, ["zebra", "cat", "bee", "ant"])),
        pl.Series(words),
    ):
        assert_allclose(method(X, labels), clean(method))
    assert_allclose(method(X, y > 0), method(X, np.minimum(y, 1)))
    result = method.result(X, words)
    if (classes := getattr(result, "classes_", None)) is not None:
        assert list(classes) == ["ant", "bee", "cat"]


@each(lambda m: not m.random)
def test_row_order_does_not_matter(method):
    actual = method(X[::-1], y[::-1])
    assert_same(
        method, actual[::-1] if method.gives == "rows" else actual, clean(method)
    )


@each()
@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (X, X[:, 0], "continuous"),
        (X, np.where(y == 0, np.nan, y), "missing labels"),
        (X, [None, *map(str, y[1:])], "missing labels"),
        (X, pd.Series([pd.NA, *y[1:]], dtype="Int64"), "missing labels"),
        (X, ["a", *y[1:].tolist()], "mixes labels"),
        (X, np.array(list(Enum("Kind", "a b c")))[y], "cannot be sorted"),
        (pd.DataFrame({"b": pd.cut(X[:, 0], 3)}), y, "'b'.*OneHotEncoder"),
        (pd.DataFrame({"b": X.tolist()}), y, "'b'.*OneHotEncoder"),
        (X, np.zeros(60), "1 class"),
        (X, None, "y is None"),
        (X, y[1:], "inconsistent numbers of samples"),
        (X[:0], y[:0], "0 sample"),
        (X[:, 0], y, "2D"),
        (X, np.arange(60), "identifier"),
        (np.zeros((10_002, 1)), np.arange(10_002) // 2, "limit of 5000.*identifier"),
        (np.where(X > 9, np.inf, X), y, "infinity in column 1"),
        (X * [1, 1, 1e300, 1], y, "beyond 1e\\+290 in column 2"),
        (pd.DataFrame({"a": X[:, 0], "b": "x"}), y, "'b'.*OneHotEncoder"),
        (pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(["x"] * 60)}), y, "'b'"),
        (pl.DataFrame({"a": X[:, 0], "b": ["x"] * 60}), y, "'b'.*OneHotEncoder"),
    ],
)
def test_unusable_input_is_refused_by_its_cause(method, data, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        method(data, labels)


@each(lambda m: m.pairs)
def test_a_class_of_one_row_is_left_out_by_name(method):
    with pytest.warns(UserWarning, match="Class 7 of y has"):
        actual = method(np.vstack([X, X[:1] + 1]), [*y, 7])
    if not method.random:
        assert_same(
            method, actual[:60] if method.gives == "rows" else actual, clean(method)
        )
    with pytest.raises(ValueError, match="Class 7 of y has.*at least two"):
        method(X, [0] * 59 + [7])


@each(lambda m: "sample_size" in m.parameters)
def test_a_rare_class_survives_a_small_sample(method):
    labels = np.repeat([0, 1], [400, 4])
    data = np.random.default_rng(0).normal(size=(404, 1)) + 1000 * labels[:, None]
    assert np.min(method(data, labels, sample_size=10)) > 0.9


@each()
def test_frames_equal_arrays_and_match_rows_by_position(method):
    frame = pd.DataFrame(X, columns=NAMES, index=np.arange(60)[::-1])
    before = frame.copy()
    assert_same(method, method(frame, pd.Series(y)), clean(method))
    assert_same(method, method(frame.astype("Float64"), y), clean(method))
    assert_same(method, method(frame.astype(pd.SparseDtype(float)), y), clean(method))
    assert_same(method, method(pl.DataFrame(X, NAMES), pl.Series(y)), clean(method))
    pd.testing.assert_frame_equal(frame, before)


@each(lambda m: m.is_estimator)
@pytest.mark.parametrize("library", [pd, pl])
def test_names_are_kept_and_reordered_columns_refused(method, library):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    if not hasattr(StandardScaler().fit(frame), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read this library's column names")
    fitted = method.result(frame, y)
    assert list(fitted.feature_names_in_) == NAMES
    use = fitted.transform if hasattr(fitted, "transform") else fitted.predict
    with pytest.raises(ValueError, match="same order"):
        use(frame[NAMES[::-1]])


@each(lambda m: hasattr(PUBLIC[m.name], "summary") or m.name == "compare_importances")
def test_names_stay_text_in_tables(method):
    labels = np.array(["<i>", "&", "\x1b[1m"])[y]
    summary = method.result(pd.DataFrame(X, columns=NAMES), labels).summary()
    assert "<b>x</b>" in repr(summary)
    assert "\x1b" not in repr(summary)
    html = summary._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert "<b>" not in html
    assert "<i>" not in html


@each()
def test_nan_is_used_or_sent_to_an_imputer(method):
    holed = X.copy()
    holed[::5, 2] = np.nan
    if method.is_estimator:
        tags = method.result(X, y).__sklearn_tags__()
        assert tags.input_tags.allow_nan == method.nan
    if not method.nan:
        with pytest.raises(ValueError, match="NaN in column 2.*imputer"):
            method(holed, y)
        return
    actual = method(holed, y)
    assert np.isfinite(actual).all()
    assert_allclose(method(pd.DataFrame(holed).astype("Float64"), y), actual)
    if method.name.endswith("_classif"):
        present = ~np.isnan(holed[:, 2])
        assert actual[2] == pytest.approx(method(X[present], y[present])[2])


def untidy_csr(values):
    """Every cell stored twice, zeros too, in descending order."""
    n_rows, width = values.shape
    data = np.tile(values[:, ::-1] / 2, 2).ravel()
    indices = np.tile(np.arange(width)[::-1], 2 * n_rows)
    return sparse.csr_matrix((data, indices, np.arange(n_rows + 1) * 2 * width))


@each()
def test_sparse_input_gives_the_dense_result(method):
    values = np.where(X > 0.5, X, 0) + np.array([0, 0, 1e6, 0])
    expected, untidy = method(values, y), untidy_csr(values)
    before = untidy.copy()
    for data in sparse.csr_array(values), sparse.csc_matrix(values), untidy:
        assert_same(method, method(data, y), expected, 1e-7)
    assert_array_equal(untidy.indices, before.indices)
    assert_array_equal(untidy.data, before.data)


@each(lambda m: m.weights and not m.random and m.name != "TreeBenefitImportance")
def test_integer_weights_equal_repeated_rows(method):
    weights = np.arange(60) % 4
    data = np.where(weights[:, None] == 0, 1e6, X)  # which must set no radius or range
    actual = method(data, y, weights)
    expected = method(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same(
        method, actual.repeat(weights) if method.gives == "rows" else actual, expected
    )


@each(lambda m: m.weights)
def test_weights_of_one_over_n_equal_none(method):
    actual = method(X, y, np.full(60, 1 / 60))
    assert_same(method, actual, clean(method))


@each(lambda m: m.weights)
@pytest.mark.parametrize(
    "weights", [[-1] + [1] * 59, [np.nan] * 60, [np.inf] * 60, [0] * 60, [1] * 59]
)
def test_unusable_weights_are_refused(method, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        method(X, y, weights)


@each()
def test_copies_and_more_columns_than_rows_are_taken(method):
    wide = np.hstack([X, X, X @ np.random.default_rng(0).normal(size=(4, 60))])
    assert np.isfinite(method(wide, y)).all()


@each(lambda m: m.name != "compare_importances")
def test_data_with_nothing_in_them_are_taken(method):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        actual = method(np.full((60, 2), 0.1), y)
    if method.name in ("estimate_accuracy", "BidirectionalMLPClassifier"):
        assert actual == pytest.approx(1 / 3)
    elif method.name != "DiscernibilitySelector":
        assert_array_equal(actual, 0)


def test_a_study_of_constant_data_is_refused():
    with pytest.raises(ValueError, match="no column of X varies"):
        sd.compare_importances(np.full((60, 2), 0.1), y)


@each(lambda m: "n_features_to_select" in m.parameters)
def test_asking_for_too_many_features_keeps_all(method):
    with pytest.warns(UserWarning, match="greater than n_features"):
        assert method.result(X, y, n_features_to_select=9).get_support().all()


@each(lambda m: m.name in ("DIDScorer", "DiscernibilitySelector"))
def test_ties_go_to_the_lower_index(method):
    fitted = method.result(X[:, [0, 1, 1]], y, n_features_to_select=1)
    assert_array_equal(fitted.get_support(indices=True), [1])


def test_taking_columns_of_zero_importance_warns():
    with pytest.warns(UserWarning, match="zero importance.*'x0'"):
        sd.DIDScorer(n_features_to_select=2).fit(X[:, :3] * [0, 1, 0], y)


@each(lambda m: not m.trained)
def test_a_thousand_classes_work(method):
    data, labels = make_overlapping_features(
        4000, separations=[9], n_classes=1000, random_state=0
    )
    brief = {"n_permutations": 2, "n_features_to_select": 1}
    options = {name: brief[name] for name in brief if name in method.parameters}
    assert np.isfinite(method(data, labels, **options)).all()


@pytest.mark.parametrize(
    ("function", "n_classes", "shape", "message"),
    [
        (sd.did_score, 1000, (2000, 250_001), "limit is 250000 columns"),
        (sd.adjusted_did_classif, 1000, (2000, 100_001), "limit is 100000 columns"),
        (sd.StructureMatrixImportance().fit, 2, (10_001, 10_001), "at most 10000 rows"),
        (sd.hid_classif, 2, (10_000, 1001), "sample_size=9995 or less"),
    ],
)
def test_work_that_would_explode_is_refused(function, n_classes, shape, message):
    with pytest.raises(ValueError, match=message):
        function(sparse.csr_array(shape), np.arange(shape[0]) % n_classes)


@pytest.mark.parametrize(
    ("kind", "model", "options"),
    [
        (
            sd.TreeBenefitImportance,
            DecisionTreeClassifier(random_state=0),
            {"evaluation": "data"},
        ),
        (sd.StructureMatrixImportance, LinearDiscriminantAnalysis(), {}),
        (sd.PositionalSensitivity, LogisticRegression(), {}),
    ],
)
def test_a_step_that_works_in_place_gets_a_copy(kind, model, options):
    data = X.copy()
    expected = kind(make_pipeline(StandardScaler(), model), **options).fit(data, y)
    fitted = kind(make_pipeline(StandardScaler(copy=False), model), **options).fit(
        data, y
    )
    frozen = kind.from_estimator(fitted.estimator_, data, y, **options)
    assert_array_equal(data, X)
    for inspector in fitted, frozen:
        assert_allclose(inspector.feature_importances_, expected.feature_importances_)
