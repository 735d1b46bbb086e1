"""The awkward inputs that users bring, put to every public name that takes X and y.

Each check is tested once, in tests/input. Here each method shows that it is wired to
them, and that its own arithmetic holds. Any warning that a test does not expect fails
it, so no NumPy warning escapes.
"""

import inspect
import warnings
from functools import cache
from html import escape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import sklearn_discern as sd
from sklearn_discern.datasets import make_overlapping_features

from .public import METHODS, PUBLIC

X, y = make_overlapping_features(60, separations=[0.5, 4, 2, 1], random_state=0)
X.flags.writeable = y.flags.writeable = False
NAMES = ["a", "<b>x</b>", "cost $a$", "重さ"]
# One method for each routine whose work grows with the square of the classes.
MANY_CLASSES = {
    "DIDScorer",
    "DiscernibilitySelector",
    "StructureMatrixImportance",
    "TreeBenefitImportance",
    "afdr_classif",
    "estimate_accuracy",
}


def each(condition=lambda method: True):
    return pytest.mark.parametrize("method", [*filter(condition, METHODS)], ids=str)


@cache
def _clean(name):
    return next(method for method in METHODS if str(method) == name)(X, y)


def clean(method):
    return _clean(str(method))


def assert_same(actual, expected, tolerance=1e-8):
    assert np.any(expected), "two empty results would always agree"
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def test_no_public_name_is_left_out():
    def takes_rows(value):
        return "y" in inspect.signature(getattr(value, "fit", value)).parameters

    expected = {
        name
        for name, value in PUBLIC.items()
        if takes_rows(value) and not name.endswith("Display")
        if not name.startswith("audit_")  # they give words, and are tried in audits/
    }
    assert {method.name for method in METHODS} == expected


@each()
@pytest.mark.filterwarnings("ignore:The audit cannot tell for class 0, with fewer")
def test_constant_columns_score_zero_and_change_nothing(method):
    rows = np.flatnonzero((y > 0) | (np.arange(60) < 30))  # unequal classes
    data = X[rows].copy()
    if method.nan:
        data[::7, 0] = np.nan
    actual = method(
        np.insert(data, [1, 1, 4], [0.1, 1 / 3, 1000000.1], axis=1), y[rows]
    )
    if method.gives == "columns":
        assert_array_equal(actual[..., [1, 2, 6]], 0)
        actual = np.delete(actual, [1, 2, 6], axis=-1)
    assert_same(actual, method(data, y[rows]))


@each(lambda m: m.gives == "columns")
def test_a_perfect_separator_gets_the_best_finite_score(method):
    scores = method(np.column_stack([X[:, [0, 3]], 0.1 * y + 0.3]), y)
    assert np.isfinite(scores).all()
    assert np.atleast_2d(scores).sum(axis=0).argmax() == 2


@each()
def test_offsets_and_units_change_nothing(method):
    assert_same(method((X + 1000).astype(np.float32), y), clean(method), 2e-3)
    assert_same(method(X + 1.7e9, y), clean(method), 1e-5)
    for unit in 1e-250, 1e280:
        assert_same(method(X * unit, y), clean(method))


@each()
@pytest.mark.filterwarnings("ignore:Column 'x4' is rare or skewed")
def test_a_column_of_subnormal_values_does_no_harm(method):
    actual = method(np.column_stack([X, np.exp(X[:, 0] - 725)]), y)
    assert np.isfinite(actual).all()
    if method.gives == "columns":
        assert np.atleast_2d(actual).sum(axis=0).argmax() == 1


@each()
def test_small_integers_in_a_memory_map_read_as_float64(method, tmp_path):
    small = np.clip(X * 20 + 60, 0, 255).astype(np.uint8, order="F")
    np.save(tmp_path / "X.npy", small)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(method(mapped, y), method(small.astype(float, order="C"), y))
    flags = X[:, [1, 2, 1]] > [2, 2, 6]
    assert_same(method(flags, y), method(flags.astype(float), y))


@each()
def test_odd_labels_give_the_same_result_and_are_reported(method):
    bins = pd.cut(y + 0.5, [0, 1, 2, 3, 4])
    assert_same(method(X, bins), clean(method))
    result = method.result(X, bins)
    for name in "classes_", "classes":
        if getattr(result, name, None) is not None:
            assert list(getattr(result, name)) == list(bins.categories[:3])


@each(lambda m: not m.random)
def test_row_order_does_not_matter(method):
    actual = method(X[::-1], y[::-1])
    assert_same(actual[..., ::-1] if method.gives == "rows" else actual, clean(method))


@each()
def test_rows_labels_and_weights_are_checked(method):
    with pytest.raises(ValueError, match="infinity in column 1"):
        method(np.where(X > 9, np.inf, X), y)
    with pytest.raises(ValueError, match="missing labels"):
        method(X, np.ma.masked_equal(y, 0))
    if method.weights:
        with pytest.raises(ValueError, match="sample_weight"):
            method(X, y, y - 1)


@each()
def test_text_is_one_feature_or_refused_by_name(method):
    columns = {"a": X[:, 0], "b": np.array(["u", "w", "v"])[y].tolist()}
    if not method.text:
        with pytest.raises(ValueError, match="'b'.*OneHotEncoder"):
            method(pd.DataFrame(columns), y)
        return
    expected = method(pd.DataFrame(columns), y)
    if method.gives == "columns":
        assert np.atleast_2d(expected).sum(axis=0).argmax() == 1
    enum = pl.DataFrame(columns).cast({"b": pl.Enum(["w", "z", "v", "u"])})
    assert_same(method(enum, y), expected)


@each(lambda m: m.text)
def test_identifiers_and_dates_are_set_aside_and_change_nothing(method):
    rows = np.argsort(y, kind="stable")
    frame = pd.DataFrame(X[rows], columns=NAMES)
    raw = frame.assign(
        row=np.arange(60),
        name=[f"id{i}" for i in range(60)],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(y[rows], "D"),
    )
    # A user's own model gets its own columns.
    options = {"estimator": None} if "estimator" in method.parameters else {}
    with pytest.warns(UserWarning, match="'row'.*'day'.*'name'") as caught:
        actual = method(raw, y[rows], **options)
    assert len(caught) == 1
    if method.gives == "columns":
        assert_array_equal(actual[..., 4:], 0)
        actual = actual[..., :4]
    assert_same(actual, method(frame, y[rows], **options))


@each(lambda m: m.pairs)
def test_a_class_of_one_row_is_left_out_by_name(method):
    with pytest.warns(UserWarning, match="Class 7 of y has"):
        actual = method(np.vstack([X, X[:1] + 1]), [*y, 7])
    if not method.random:
        assert_same(
            actual[..., :60] if method.gives == "rows" else actual, clean(method)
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
    assert_same(method(frame, pd.Series(y)), clean(method))
    assert_same(method(pl.DataFrame(X, NAMES), pl.Series(y)), clean(method))
    pd.testing.assert_frame_equal(frame, before)


@each(lambda m: m.is_estimator)
@pytest.mark.parametrize("library", [pd, pl])
def test_names_are_kept_and_reordered_columns_refused(method, library):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    if not hasattr(StandardScaler().fit(frame), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read this library's column names")
    fitted = method.result(frame, y)
    assert list(fitted.feature_names_in_) == NAMES
    if method.name == "LabelAudit":  # which takes no further rows
        return
    use = fitted.transform if hasattr(fitted, "transform") else fitted.predict
    with pytest.raises(ValueError, match="same order"):
        use(frame[NAMES[::-1]])


@each(lambda m: hasattr(PUBLIC[m.name], "summary") or m.name == "compare_importances")
def test_names_stay_text_in_tables(method):
    labels = np.array(["<i>", "&", "\x1b[1m"])[y]
    summary = method.result(pd.DataFrame(X, columns=NAMES), labels).summary()
    name = "<i>" if method.name == "LabelAudit" else "<b>x</b>"  # it shows no column
    assert name in repr(summary)
    assert "\x1b" not in repr(summary)
    html = summary._repr_html_()
    assert escape(name) in html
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
    assert_same(method(pd.DataFrame(holed).astype("Float64"), y), actual)
    if method.name.endswith("_classif") and "adjusted" not in method.name:
        present = ~np.isnan(holed[:, 2])
        assert actual[..., 2] == pytest.approx(method(X[present], y[present])[2])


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
    for data in sparse.csc_array(values), untidy:
        assert_same(method(data, y), expected, 1e-7)
    assert_array_equal(untidy.indices, before.indices)
    assert_array_equal(untidy.data, before.data)


# The default tree counts the rows of a leaf, and a network those of a batch.
@each(lambda m: m.weights and not m.random and m.name != "TreeBenefitImportance")
def test_integer_weights_equal_repeated_rows(method):
    weights = np.arange(60) % 4
    data = np.where(weights[:, None] == 0, 1e6, X)  # which must set no radius or range
    actual = method(data, y, weights)
    expected = method(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same(
        actual.repeat(weights, axis=-1) if method.gives == "rows" else actual, expected
    )


@each(lambda m: m.weights)
def test_weights_of_one_over_n_equal_none(method):
    actual = method(X, y, np.full(60, 1 / 60))
    assert_same(actual, clean(method))


@each()
def test_copies_and_more_columns_than_rows_are_taken(method):
    wide = np.hstack([X, X, X @ np.random.default_rng(0).normal(size=(4, 60))])
    actual = method(wide, y)
    assert np.isfinite(actual).all()
    assert actual.max() > 0


@each(lambda m: m.name != "compare_importances")
def test_data_with_nothing_in_them_are_taken(method):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        actual = method(np.full((60, 2), 0.1), y)
    if method.name.endswith("Classifier"):
        assert_allclose(actual, 1 / 3, atol=0.05)
    elif method.name == "LabelAudit":
        assert_allclose(actual, actual[0])
        assert actual[0] <= 0.03
    elif method.name == "estimate_accuracy":
        assert actual[0] == pytest.approx(1 / 3)
    else:  # a forward search must keep a column
        assert_array_equal(actual[..., 1:] if "Discern" in method.name else actual, 0)
        assert "Discern" not in method.name or actual[0] == 1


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


@each(lambda m: m.name in MANY_CLASSES)
def test_a_thousand_classes_work(method):
    data, labels = make_overlapping_features(
        3300, separations=[9], n_classes=1000, random_state=0
    )
    brief = {"n_permutations": 2, "n_features_to_select": 1}
    options = {name: brief[name] for name in brief if name in method.parameters}
    assert method(data, labels, **options)[0] > 0.4


@pytest.mark.parametrize(
    ("function", "n_classes", "shape", "message"),
    [
        (sd.did_score, 1000, (2000, 250_001), "limit of 250,000,000.*merge classes"),
        (sd.adjusted_did_classif, 1000, (2000, 100_001), "limit of 100,000,000,000"),
        (sd.StructureMatrixImportance().fit, 2, (10_001, 10_001), "limit of 10,000"),
        (sd.hid_classif, 2, (10_000, 1001), "sample_size=9995 or less"),
    ],
)
def test_work_that_would_explode_is_refused(function, n_classes, shape, message):
    with pytest.raises(ValueError, match=message):
        function(sparse.csr_array(shape), np.arange(shape[0]) % n_classes)
