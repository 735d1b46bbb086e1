"""What PositionalSensitivity measures, against literal finite differences."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from sklearn_discern import (
    BidirectionalMLPClassifier,
    PositionalSensitivity,
    causal_index,
    hidden_index,
)
from sklearn_discern._engine import blocks

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_iris(return_X_y=True)
SPANS = np.ptp(X, axis=0)
TARGETS = {
    "binary": y == 2,
    "multiclass": y,
    "multilabel": np.column_stack([y == 0, y > 0, X[:, 0] > 6]).astype(int),
    "regression": X[:, 0] * X[:, 3] / 10,
}
# Per range and at single points, as in the paper, unless a test says otherwise.
inspect = partial(
    PositionalSensitivity.from_estimator, scale="range", positions="centroids"
)


def network(hidden=(6,), activation="tanh", kind=MLPClassifier, **params):
    params = {"solver": "lbfgs", "alpha": 1.0, "max_iter": 25, **params}
    return kind(
        hidden_layer_sizes=hidden, activation=activation, random_state=0, **params
    )


def scaled_network(*steps):
    return make_pipeline(*(steps or [StandardScaler()]), network())


def literal(model, rows, step, response, spans=SPANS):
    """Central differences of the model's own predictions, a feature at a time."""

    def respond(rows):
        if not hasattr(model, "predict_proba"):
            return model.predict(rows)[:, None]
        p = model.predict_proba(rows)
        return np.log(p / (1 - p)) if response == "log_odds" else p

    moves = np.diag(step * spans)
    changes = [respond(rows + move) - respond(rows - move) for move in moves]
    return np.stack(changes, axis=2) / (2 * step)


@pytest.mark.parametrize(
    ("activation", "hidden", "kind"),
    [
        ("identity", (), "binary"),
        ("logistic", (6,), "binary"),
        ("logistic", (6, 5), "multilabel"),
        ("tanh", (6, 5), "multiclass"),
        ("tanh", (6,), "regression"),
        ("relu", (6, 5, 4), "multiclass"),
    ],
)
def test_both_methods_equal_differences_of_predictions(activation, hidden, kind):
    regression = kind == "regression"
    mlp = network(hidden, activation, MLPRegressor if regression else MLPClassifier)
    model = make_pipeline(StandardScaler(), mlp.set_params(max_iter=1))
    model.fit(X, TARGETS[kind])
    # Moderate weights: differences of saturated probabilities are rounding noise.
    rng = np.random.RandomState(0)
    mlp.coefs_ = [rng.normal(0, 0.5, w.shape) for w in mlp.coefs_]
    mlp.intercepts_ = [rng.uniform(0, 1, b.shape) for b in mlp.intercepts_]
    for response in ["auto"] if regression else ["log_odds", "probability"]:
        for method, step in [("gradient", 1e-6), ("dither", 0.05)]:
            found = inspect(
                model,
                X,
                TARGETS[kind],
                positions="samples",
                method=method,
                response=response,
            )
            expected = literal(model, X[::15], step, response)
            assert_allclose(found.sensitivity_at(X[::15]), expected, 1e-5, 1e-6)
            own = np.searchsorted(found.classes_, found.position_classes_)
            everywhere = found.sensitivity_at(found.positions_)
            assert_allclose(
                found.position_sensitivities_,
                everywhere[np.arange(len(own)), own * (not regression)],
            )


@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="needs 1.7")
def test_gradient_follows_the_poisson_link():
    model = network(kind=MLPRegressor, loss="poisson").fit(X, y)
    found = inspect(model, X, y, method="gradient").sensitivity_at(X[:5])
    assert_allclose(found, literal(model, X[:5], 1e-6, "auto"), atol=1e-6)


@pytest.mark.parametrize("method", ["dither", "gradient"])
@pytest.mark.parametrize("target", [y, y == 0], ids=["multiclass", "binary"])
def test_log_odds_survive_saturation(method, target):
    model = scaled_network().fit(X, target)
    model[-1].coefs_[-1] *= 1e4
    model[-1].intercepts_[-1] *= 1e4
    found = inspect(model, X, target, method=method)
    assert np.isin(model.predict_proba(found.positions_), [0, 1]).all()
    assert np.isfinite(found.sensitivities_).all()
    assert (np.abs(found.sensitivities_) > 1).all()


def test_two_classes_get_opposite_rows_from_one_unit():
    labels = np.where(y == 2, "virginica", "other")
    found = inspect(scaled_network().fit(X, labels), X, labels)
    assert found.classes_.tolist() == ["other", "virginica"]
    at = found.sensitivity_at(X)
    assert_allclose(at[:, 0], -at[:, 1])
    assert found.sensitivities_[1, 3] > 0 > found.sensitivities_[0, 3]


@pytest.mark.parametrize("method", ["dither", "gradient"])
def test_float32_weights_are_evaluated_in_float64(method):
    single = X.astype(np.float32)
    model = network(solver="adam", learning_rate_init=0.05).fit(single, y)
    assert model.coefs_[0].dtype == np.float32
    found = inspect(model, single, y, method=method, dither=1e-6, positions="samples")
    expected = literal(model, X[:9], 1e-6, "log_odds")
    assert_allclose(found.sensitivity_at(X[:9]), expected, atol=1e-4)


@pytest.mark.parametrize("method", ["dither", "gradient"])
@pytest.mark.parametrize(
    "step",
    [
        MinMaxScaler((-3, 1)),
        MaxAbsScaler(),
        RobustScaler(),
        StandardScaler(copy=False),
        make_pipeline(StandardScaler(), "passthrough", SelectKBest(k=3)),
        ColumnTransformer([("a", StandardScaler(), [3, 1]), ("b", "passthrough", [2])]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_scalers_report_in_the_users_columns(step, method):
    model = scaled_network(step).fit(X.copy(), y)
    found = inspect(model, X, y, method=method, dither=1e-6, positions="samples")
    expected = literal(model, X[::9], 1e-6, "log_odds")
    assert_allclose(found.sensitivity_at(X[::9]), expected, atol=1e-4)
    assert_array_equal(found.positions_, load_iris().data)


@pytest.mark.parametrize(
    ("method", "positions"), [("dither", "centroids"), ("gradient", "clusters")]
)
def test_rescaling_ahead_of_a_scaler_changes_nothing(method, positions):
    inspector = PositionalSensitivity(
        scaled_network(), method=method, positions=positions, random_state=0
    )
    before = inspector.fit(X, y).sensitivities_
    after = inspector.fit(X * [1024, 1, 2.0**-20, 1], y).sensitivities_
    assert_allclose(after, before, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (scaled_network(PCA(3)), "log_odds"),
        (scaled_network(MinMaxScaler(clip=True)), "log_odds"),
        (scaled_network(PolynomialFeatures(), StandardScaler()), "log_odds"),
        (LogisticRegression(), "probability"),
        (RandomForestClassifier(10, random_state=0), "probability"),
        (LinearRegression(), "prediction"),
    ],
    ids=["pca", "clip", "polynomial", "logistic", "forest", "linear"],
)
def test_other_models_are_dithered_and_have_no_gradient(model, response):
    found = inspect(model.fit(X, y), X, y, dither=0.2, n_features_to_select=0.25)
    assert found.response_ == response
    assert found.transform(X).shape == (150, 1)
    expected = literal(model, X[::9], 0.2, response)
    assert_allclose(found.sensitivity_at(X[::9]), expected, atol=1e-7)
    with pytest.raises(ValueError, match="Use method='dither'"):
        inspect(model, X, y, method="gradient")


def test_log_odds_of_a_logistic_regression_are_its_coefficients():
    model = LogisticRegression().fit(X, y == 2)
    found = inspect(model, X, y == 2, response="log_odds")
    assert_allclose(found.sensitivities_[1], model.coef_[0] * SPANS)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, MultiOutputClassifier])
def test_other_multilabel_models(wrapper):
    labels = TARGETS["multilabel"]
    model = wrapper(LogisticRegression()).fit(X, labels)
    found = inspect(model, X, labels, response="log_odds")
    expected = [part.coef_[0] * SPANS for part in model.estimators_]
    assert_allclose(found.sensitivities_, expected)
    assert_allclose(found.positions_[2], X[X[:, 0] > 6].mean(axis=0))
    assert found.classes_.tolist() == [0, 1, 2]


def test_dither_stays_inside_the_range_if_the_model_fails_outside():
    model = scaled_network(FunctionTransformer(np.log)).fit(X, y)
    found = inspect(model, X, y, dither=0.2)
    low, high = found.positions_[[0, 0]]
    low[3], high[3] = X[:, 3].min(), high[3] + 0.2 * SPANS[3]
    p = model.predict_proba([low, high])[:, 0]
    slope = np.diff(np.log(p / (1 - p)))[0] / (high[3] - low[3])
    assert found.sensitivities_[0, 3] == pytest.approx(slope * SPANS[3])


def test_class_tables_follow_from_the_positions():
    weights = np.random.RandomState(0).uniform(0.5, 2, len(y))
    model = scaled_network().fit(X, y)
    found = inspect(model, X, y, sample_weight=weights, positions="samples")
    for k in range(3):
        rows, w = found.position_sensitivities_[y == k], weights[y == k]
        mean = np.average(rows, axis=0, weights=w)
        assert_allclose(found.sensitivities_[k], mean)
        assert_allclose(found.class_importances_[k], np.average(abs(rows), 0, w))
        assert_allclose(found.relative_sensitivities_[k], 100 * mean / abs(mean).max())
    overall = found.class_importances_.mean(axis=0)
    assert_allclose(found.feature_importances_, overall / overall.sum())


@pytest.mark.parametrize("step", [StandardScaler(), PCA()], ids=["weights", "outputs"])
def test_batches_change_nothing(monkeypatch, step):
    model = scaled_network(step).fit(X, y)
    whole = inspect(model, X[::5], y[::5], positions="samples").class_importances_
    monkeypatch.setattr(blocks, "_BATCH_CELLS", 45)
    cut = inspect(model, X[::5], y[::5], positions="samples").class_importances_
    assert_allclose(cut, whole)


def lobed_classes(seed):
    """Class k is shifted in features 3k to 3k + 2; classes 2 and 3 to either side."""
    rng = np.random.RandomState(seed)
    labels = np.repeat(np.arange(4), 200)
    rows = rng.normal(size=(800, 20))
    signs = np.where(labels >= 2, rng.choice([-1, 1], 800), 1)
    own = np.arange(20) // 3 == np.arange(4)[:, None]
    return rows + 3 * signs[:, None] * own[labels], labels, own


@pytest.mark.parametrize("positions", ["auto", "clusters"])
def test_the_features_of_lobed_classes_are_recovered(positions):
    hits = []
    for seed in range(2):
        rows, labels, own = lobed_classes(seed)
        model = network((30,), "relu", max_iter=50).fit(rows, labels)
        found = inspect(model, rows, labels, positions=positions, random_state=0)
        top = np.argsort(-found.class_importances_)[:, :3]
        hits.append(np.take_along_axis(own, top, axis=1))
    assert np.mean(hits, axis=(0, 2)).min() >= 0.9


def test_clusters_are_weighted_by_their_rows_and_need_distinct_rows():
    rows = X[[0, 0, 0, 5, 60, 120]]
    model = scaled_network().fit(X, y)
    labels = [0, 0, 0, 0, 1, 2]
    found = inspect(model, rows, labels, positions="clusters")
    assert found.position_classes_.tolist() == [0, 0, 1, 2]
    every_row = inspect(model, rows, labels, positions="samples")
    assert_allclose(found.sensitivities_, every_row.sensitivities_)


def test_given_positions_belong_to_the_class_that_the_model_assigns():
    model = scaled_network().fit(X, y)
    found = inspect(model, X, y, positions=X[[120, 0, 60, 1]].tolist())
    assert found.position_classes_.tolist() == [2, 0, 1, 0]
    assert_allclose(found.sensitivities_[0], found.sensitivity_at(X[:2])[:, 0].mean(0))
    with pytest.warns(UserWarning, match="reports 0 for class 1, 2"):
        found = inspect(model, X, y, positions=X[:1])
    assert not found.relative_sensitivities_[1:].any()


def test_bidirectional_positions_are_the_models_own_prototypes():
    mlp = BidirectionalMLPClassifier(10, max_iter=30, random_state=0)
    model = make_pipeline(StandardScaler(), mlp).fit(X, y)
    found = inspect(model, X, y, positions="bidirectional", method="gradient")
    assert_allclose(found.positions_, model[0].inverse_transform(mlp.prototypes_))
    expected = literal(model, found.positions_, 1e-6, "log_odds")
    assert_allclose(found.sensitivities_, np.einsum("kkj->kj", expected), atol=1e-4)


def test_bidirectional_positions_are_learnt_for_other_models():
    inspector = PositionalSensitivity(positions="bidirectional", random_state=0)
    found = inspector.fit(X * 1024, y).positions_ / 1024
    means = [X[y == k].mean(axis=0) for k in range(3)]
    assert_allclose(found / SPANS, means / SPANS, atol=0.05)


def test_the_papers_rule_dithers_the_outputs_at_the_prototypes():
    model = make_pipeline(MinMaxScaler(), network((5,), "logistic", alpha=0.01))
    rule = {"positions": "bidirectional", "scale": "range", "response": "probability"}
    found = PositionalSensitivity(model, random_state=0, **rule).fit(X, y)
    prototypes = BidirectionalMLPClassifier(random_state=0).fit(X, y).prototypes_
    assert_allclose(found.positions_ / SPANS, prototypes / SPANS, atol=0.05)
    expected = literal(found.estimator_, found.positions_, 0.05, "probability")
    assert_allclose(found.sensitivities_, np.einsum("kkj->kj", expected), atol=1e-9)


def test_a_regressor_is_inspected_at_the_groups_of_y():
    rows, target = load_diabetes(return_X_y=True)
    model = LinearRegression().fit(rows, target)
    found = inspect(model, rows, target)
    assert found.classes_.tolist() == ["Q1", "Q2", "Q3", "Q4"]
    lowest = target <= np.quantile(target, 0.25, method="inverted_cdf")
    assert_allclose(found.positions_[0], rows[lowest].mean(axis=0))
    assert_allclose(found.sensitivities_, [model.coef_ * np.ptp(rows, axis=0)] * 4)
    assert "quartiles of y, cut at 87" in repr(found.summary())
    given = inspect(model, rows, target, positions=rows)
    assert_array_equal(given.position_classes_ == "Q1", model.predict(rows) <= 87)
    few = inspect(LinearRegression().fit(X, y / 2), X, y / 2)
    assert few.classes_.tolist() == [0, 0.5, 1]
    assert_allclose(few.positions_[1], X[y == 1].mean(axis=0))


def test_summary_ranks_the_features_within_each_class():
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    found = PositionalSensitivity(random_state=0).fit(frame, labels)
    table = found.summary().to_frame()
    assert table.shape == (13, 6)
    for k, row in enumerate(found.relative_sensitivities_):
        order = frame.columns.get_indexer(table[f"class {k}"])
        assert (np.diff(abs(row[order])) <= 0).all()
        assert_allclose(table[f"class {k} (%)"], row[order], atol=0.5)
    overall = found.summary().to_frame("Feature importances")
    assert_allclose(overall.loc[frame.columns, "class 1"], found.class_importances_[1])


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_default_network_fits_unscaled_data(load):
    rows, labels = load(return_X_y=True)
    found = PositionalSensitivity(random_state=0).fit(rows, labels)
    assert found.estimator_.score(rows, labels) >= 0.95


def test_from_estimator_neither_refits_nor_changes_the_model():
    model = scaled_network().fit(X[::2], y[::2])
    before = pickle.dumps(model)
    found = inspect(model, X, y, positions="clusters", random_state=0)
    restored = pickle.loads(pickle.dumps(found))
    assert_array_equal(restored.sensitivity_at(X), found.sensitivity_at(X))
    assert found.estimator_ is model
    assert pickle.dumps(model) == before
    with pytest.warns(UserWarning, match="from_estimator"):
        PositionalSensitivity(model).fit(X, y)


def test_works_inside_selectors_pipelines_and_searches():
    noisy = np.column_stack([X, np.random.RandomState(0).normal(size=(150, 2))])
    inspector = PositionalSensitivity(scaled_network())
    for selector in (
        SelectFromModel(inspector, max_features=2),
        RFE(inspector, n_features_to_select=2),
    ):
        assert selector.fit(noisy, y).get_support(indices=True).tolist() == [2, 3]
    grid = {"positionalsensitivity__n_features_to_select": [1, 2]}
    search = GridSearchCV(make_pipeline(inspector, LogisticRegression()), grid, cv=2)
    assert search.fit(noisy, y).best_score_ > 0.9


def test_a_search_is_looked_through():
    search = GridSearchCV(scaled_network(), {"mlpclassifier__alpha": [1, 2]}, cv=2)
    found = PositionalSensitivity(search, method="gradient").fit(X, y)
    best = PositionalSensitivity.from_estimator(
        found.estimator_.best_estimator_, X, y, method="gradient"
    )
    assert_array_equal(found.sensitivities_, best.sensitivities_)


@pytest.mark.parametrize("hidden", [(), (5,), (5, 4)])
def test_causal_index_is_the_gradient_of_a_linear_network(hidden):
    model = network(hidden, "identity", MLPRegressor).fit(X, y)
    before = copy.deepcopy(model.coefs_)
    index = causal_index(model)
    assert_allclose(index, literal(model, X[:1], 1, "auto", np.ones(4))[0])
    index[:] = 0
    assert_array_equal(model.coefs_[0], before[0])


def test_hidden_index_follows_its_definition():
    model = network().fit(sparse.csr_array(X), y)
    M = np.vstack([model.coefs_[0], model.intercepts_[0]])
    C = M @ M.T
    assert_allclose(hidden_index(model), (C[:, :-1].mean(axis=1) - C[:, -1])[:-1])


@pytest.mark.parametrize("index", [causal_index, hidden_index])
def test_indices_follow_the_users_columns_and_need_a_fitted_network(index):
    step = ColumnTransformer([("a", StandardScaler(), [3, 1])])
    model = scaled_network(step).fit(X, y)
    assert_array_equal(index(model)[..., [3, 1]], index(model[-1]))
    assert not index(model)[..., [0, 2]].any()
    with pytest.raises(TypeError, match="got LogisticRegression"):
        index(LogisticRegression())
    with pytest.raises(ValueError, match="not fitted"):
        index(network())
