"""Models and tables as people have them."""

import pickle
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from sklearn_discern import SeparationImportance

FEW = {"n_draws": 300, "random_state": 0}
rng = np.random.default_rng(0)
y = np.arange(240) % 2
X = rng.normal(size=(240, 3)) + np.outer(y, [0, 3, 0])
X.flags.writeable = False
FRAME = pd.DataFrame(
    {
        "monthly income": np.where(rng.random(240) < 0.1, np.nan, X[:, 0]),
        "owner": pd.Categorical(np.where(y ^ (rng.random(240) < 0.1), "yes", "no")),
        "job": pd.Categorical(rng.choice(["a", "b", None], 240)),
    }
)


def inspect(model, X, y, **options):
    return SeparationImportance.from_estimator(model, X, y, **FEW | options)


def encoded(model):
    steps = (OneHotEncoder(), ["owner", "job"]), (SimpleImputer(), ["monthly income"])
    return make_pipeline(make_column_transformer(*steps), model)


MEMBERS = [("a", encoded(GaussianNB())), ("b", encoded(LogisticRegression()))]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=5, categorical_features="from_dtype"),
        LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
        encoded(MLPClassifier((4,), solver="lbfgs", max_iter=10, random_state=0)),
        CalibratedClassifierCV(encoded(SVC()), cv=2, ensemble=False),
        StackingClassifier(MEMBERS, cv=2),
        VotingClassifier(MEMBERS),
        TunedThresholdClassifierCV(MEMBERS[1][1], cv=2, thresholds=3),
        GridSearchCV(MEMBERS[1][1], {"logisticregression__tol": [0.01]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_model_is_explained_in_the_users_columns(model):
    found = inspect(model.fit(FRAME[:120], y[:120]), FRAME[120:], y[120:])
    assert list(found.importance_names_) == list(FRAME)
    assert found.feature_importances_[1] > 0.9
    assert found.pvalues_[1] < 1e-6
    assert np.isnan(found.directions_[:, 1:]).all()
    assert found.effect("owner").to_frame()[1].idxmax() == "yes"
    assert found.effect("job").index == ["a", "b", "(missing)"]


def test_an_unfitted_stack_is_cross_fitted():
    stack = StackingClassifier([("a", GaussianNB())], cv=2)
    found = SeparationImportance(stack, cv=2, **FEW).fit(X, y)
    assert (found.ranking_[1], found.response_method_) == (1, "predict_proba")
    assert not hasattr(stack, "classes_")


def test_the_default_takes_a_raw_frame_and_finds_a_rare_class():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "code": rng.choice([f"c{i}" for i in range(30)], 600),
            "flag": rng.choice(["no", "yes", None], 600, p=[0.8, 0.1, 0.1]),
            "size": np.where(rng.random(600) < 0.2, np.nan, rng.random(600)),
        }
    )
    chance = np.where(frame["flag"] == "yes", 0.45, 0.005)
    labels = np.where(rng.random(600) < chance, "fraud", "ok")
    with config_context(transform_output="pandas"):
        found = SeparationImportance(cv=2, n_features_to_select=1, **FEW)
        kept = found.fit_transform(frame, labels)
    pd.testing.assert_frame_equal(kept, frame[["flag"]])
    assert found.shares_[1] > 0.3
    assert "probability of 'fraud'" in repr(found.summary())
    copy = pickle.loads(pickle.dumps(found))
    assert repr(copy.effect("flag")) == repr(found.effect("flag"))
    assert set(copy.estimator_.predict(frame)) == {"fraud", "ok"}


def test_the_default_keeps_wide_sparse_rows_sparse():
    wide = sparse.hstack([sparse.csr_array(X > 1.5), sparse.csr_array((240, 600))])
    found = SeparationImportance(**FEW).fit(wide.astype(float), y)
    assert isinstance(found.estimator_[-1], LogisticRegression)
    assert found.feature_importances_[1] > 0.9


class Strict(ClassifierMixin, BaseEstimator):
    """Insists on the container and dtypes that it was fitted on, and on real values."""

    def fit(self, X, y):
        self.classes_, self.kind_, self.types_ = np.arange(2), type(X), self.types(X)
        self.values_ = [set(map(repr, column)) for column in self.columns(X)]
        return self

    def types(self, X):
        return list(X.dtypes.items()) if isinstance(X, pd.DataFrame) else X.schema

    def columns(self, X):
        if isinstance(X, pd.DataFrame):
            return [column.tolist() for _, column in X.items()]
        return list(
            (X if isinstance(X, pa.Table) else X.to_arrow()).to_pydict().values()
        )

    def predict(self, X):
        assert (type(X), self.types(X)) == (self.kind_, self.types_)
        columns = self.columns(X)
        for column, known in zip(columns, self.values_, strict=True):
            assert set(map(repr, column)) <= known
        return np.array(columns[0]) % 2


DAYS = [date(2020, 1, 1) + timedelta(i) for i in range(40)]
COLUMNS = {
    "key": [2**60 + i for i in range(40)],
    "count": [None, 1, 2, 3] * 10,
    "word": ["u", None, "v", "w", "w"] * 8,
    "flag": [True, False, None, True] * 10,
    "day": DAYS,
    "money": [Decimal(i) for i in range(40)],
    "items": [[1], [2, 3]] * 20,
}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS, index=[7] * 40)
        .astype({"count": "Int8", "flag": "boolean", "word": object})
        .assign(
            text=pd.array(COLUMNS["word"], dtype="string[pyarrow]"),
            grade=pd.Categorical(COLUMNS["word"], ["w", "z", "v", "u"], ordered=True),
            day=pd.to_datetime(DAYS),
            moment=pd.to_datetime(DAYS).tz_localize("UTC"),
            small=np.arange(40, dtype=np.float32),
            more=np.arange(40),
        ),
        pl.DataFrame(COLUMNS).with_columns(
            pl.col("word").cast(pl.Categorical),
            pl.col("count").cast(pl.UInt8),
            grade=pl.col("word").cast(pl.Enum(["w", "z", "v", "u"])),
        ),
        pa.table(COLUMNS | {"level": pa.array(COLUMNS["word"]).dictionary_encode()}),
    ],
    ids=["pandas", "polars", "pyarrow"],
)
def test_mixed_rows_keep_the_container_and_its_dtypes(table):
    found = inspect(Strict().fit(table, y), table, y[:40], n_draws=60)
    assert_allclose(found.shares_, np.arange(table.shape[1]) == 0)
    assert found.effect(1).index == ["1", "2", "3", "(missing)"]
    assert found.effect(4).index[0] == "2020-01-01 to 2020-01-20"
    if "grade" in found.importance_names_:
        assert found.effect("grade").index == ["w", "v", "u", "(missing)"]


def test_every_container_gives_one_result():
    values = np.where(X > 0.5, X, 0)
    values[::9, 0] = np.nan
    model = make_pipeline(SimpleImputer(), LogisticRegression()).fit(values, y)
    expected = inspect(model, values, y)
    for data in (
        values.tolist(),
        values.astype(object),
        np.ma.masked_invalid(values),
        pd.DataFrame(values),
        sparse.csc_array(values),
        sparse.coo_matrix(values),
    ):
        found = inspect(model, data, y)
        for name in "pairwise_shares_", "standard_errors_", "directions_":
            assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)
        assert repr(found.effect(0)) == repr(expected.effect(0))


class Vandal(GaussianNB):
    def fit(self, X, y):
        super().fit(X, y)
        X[:] = 0
        return self

    def predict_proba(self, X):
        found = super().predict_proba(X)
        X[:] = 0
        return found


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_a_model_that_writes_to_its_input_does_no_harm(container):
    data = container(X.copy())
    found = SeparationImportance(Vandal(), **FEW).fit(data, y)
    assert_array_equal(data, X)
    expected = SeparationImportance(GaussianNB(), **FEW).fit(X, y)
    assert_allclose(found.shares_, expected.shares_)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_results_do_not_depend_on_jobs_or_backend(backend):
    forest = RandomForestClassifier(2)  # which random_state seeds
    serial = SeparationImportance(forest, **FEW).fit(X, y)
    with parallel_config(backend):
        parallel = SeparationImportance(forest, n_jobs=2, **FEW).fit(X, y)
    assert_array_equal(parallel.pairwise_shares_, serial.pairwise_shares_)
    assert_array_equal(parallel.pvalues_, serial.pvalues_)
    assert forest.random_state is None


def test_verbose_draws_bars(capsys):
    SeparationImportance(GaussianNB(), verbose=1, **FEW).fit(X, y)
    assert "Mixing rows: 100%" in capsys.readouterr().err


def test_a_group_is_one_feature_and_its_columns_divide_its_importance():
    dummies = pd.get_dummies(FRAME.fillna({"monthly income": 0}))
    groups = {"owner": ["owner_no", "owner_yes"], "rest": ["job_b", "monthly income"]}
    options = {"feature_groups": groups, "n_features_to_select": 1}
    found = inspect(LogisticRegression().fit(dummies, y), dummies, y, **options)
    assert list(found.importance_names_) == ["rest", "owner", "job_a"]
    assert list(found.get_feature_names_out()) == groups["owner"]
    assert_allclose(found.feature_importances_[1:3], 0.5, atol=0.02)
    assert found.summary().columns["selected"] == [True, False, False]
    assert found.effect("owner").to_frame()[1].idxmax() == "owner_yes"
    assert found.effect("job_a").index == ["False", "True"]
    with pytest.raises(ValueError, match="'rest' has no levels"):
        found.effect("rest")
    with pytest.raises(ValueError, match="feature must be one of.*'owner'"):
        found.effect("owner_no")
    unnamed = SeparationImportance(GaussianNB(), feature_groups=[[1, 2]], **FEW)
    selector = SelectFromModel(unnamed).fit(X, y)
    assert list(selector.estimator_.importance_names_) == ["x0", "x1 + x2"]
    assert_array_equal(selector.get_support(), [False, True, True])


def test_an_effect_joins_the_rarest_of_many_levels_and_sets_zeros_apart():
    table = pd.DataFrame({"key": [f"k{i}" for i in range(240)], "n": X[:, 1] * y})
    steps = make_column_transformer(("passthrough", ["n"]))
    found = inspect(make_pipeline(steps, GaussianNB()).fit(table, y), table, y)
    assert found.effect("key").index[100:] == ["(other)"]
    assert found.effect("n").to_frame().loc["0", "share of rows"] == 0.5


def test_a_pipeline_of_texts_is_explained_in_its_words():
    words = np.array(["the", "film", "was", "long"])[
        np.arange(720).reshape(-1, 3) % 7 % 4
    ]
    texts = [" ".join([*row, "awful" * k]) for row, k in zip(words, y, strict=True)]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    with pytest.raises(ValueError, match="list of texts.*from_estimator"):
        SeparationImportance(model).fit(texts, y)
    found = inspect(model.fit(texts, y), pd.Series(texts), y)
    assert found.summary().index[0] == "awful"
    P = model.predict_proba(texts)[:, 1]
    assert found.shares_.sum() == pytest.approx(P[y == 1].mean() - P[y == 0].mean())


class Witness(GaussianNB):
    seen = []

    def fit(self, X, y, sample_weight=None, tags=None, flag=None):
        self.seen.append((X, sample_weight, tags, flag))
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_weights_and_fit_parameters_reach_the_folds(routing):
    Witness.seen.clear()
    groups, weights = np.arange(240) // 20, 1 + X[:, 0] ** 2
    with config_context(enable_metadata_routing=routing):
        model = Witness()
        if routing:
            model.set_fit_request(sample_weight=True, tags=True, flag=True)
        SeparationImportance(model, **FEW).fit(
            X, y, weights, groups=groups, tags=list(range(240)), flag="on"
        )
    assert [len(rows) for rows, *_ in Witness.seen] == [240, 160, 160, 160]
    for rows, given, tags, flag in Witness.seen:
        assert_array_equal(rows, X[tags])
        assert_array_equal(given, weights[tags])
        assert set(np.bincount(groups[tags])) <= {0, 20}
        assert flag == "on"


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_search_that_splits_by_them(routing):
    search = GridSearchCV(GaussianNB(), {"var_smoothing": [0.1]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=routing):
        found = SeparationImportance(search, cv=GroupKFold(2), **FEW)
        found.fit(X, y, groups=pd.Series(np.arange(240) // 20).astype(str))
    assert found.ranking_[1] == 1


@pytest.mark.parametrize("model", [None, GaussianNB()])
def test_a_class_too_rare_for_the_folds_is_left_out(model):
    labels = [Decimal(0)] * 2 + [Decimal(int(k) + 1) for k in y[2:40]]
    with pytest.warns(UserWarning, match="Decimal.*fewer than 3 rows"):
        found = SeparationImportance(model, **FEW).fit(X[:40], labels)
    assert list(found.classes_) == [1, 2]
    assert found.shares_[1] > 0.5


def test_folds_that_miss_a_class_say_so():
    labels = np.where(np.arange(240) < 9, 2, y)
    found = SeparationImportance(GaussianNB(), cv=KFold(2), **FEW)
    with pytest.warns(UserWarning, match="Class 2 of y is missing from the held-out"):
        assert list(found.fit(X, labels).classes_) == [0, 1]
    with pytest.raises(ValueError, match="fewer than two.*stratified"):
        found.fit(X, np.sort(y))
    assert list(found.classes_) == [0, 1]


def test_classes_that_the_model_or_y_lacks_are_named():
    labels = np.where(X[:, 0] > 1, 2, y)
    with pytest.warns(UserWarning, match="Class 2 of y is not among the model's"):
        found = inspect(GaussianNB().fit(X, y), X, labels)
    assert found.class_shares_.shape == (2, 3)
    model = GaussianNB().fit(X, labels)
    found = inspect(model, X[labels > 0], labels[labels > 0])
    assert "Class 0 of the model has too few rows" in repr(found.summary())
    P = model.predict_proba(X)[:, 2]
    gap = P[labels == 2].mean() - P[labels == 1].mean()
    assert found.class_shares_[1].sum() == pytest.approx(gap)
    with pytest.raises(ValueError, match="Class '0', '1' of y.*Spell the labels"):
        inspect(model, X, y.astype(str))


def test_the_summary_warns_of_training_rows_and_of_chance():
    tree = DecisionTreeClassifier(random_state=0).fit(X[:120, ::2], y[:120])
    trained, held_out = (
        repr(inspect(tree, X[rows, ::2], y[rows]).summary())
        for rows in (slice(120), slice(120, None))
    )
    assert "It must not have been trained" in trained
    assert "No share stands out from chance" in held_out


def test_a_summary_of_several_classes_names_each_pairs_best_feature():
    labels = np.where(X[:, 0] > 1, 2, y)
    summary = inspect(GaussianNB().fit(X, labels), X, labels).summary()
    best = summary.to_frame("Class pairs")["best feature"].to_dict()
    assert best == {"0 / 1": "x1", "0 / 2": "x0", "1 / 2": "x0"}
    assert summary.to_frame("Direction by class").loc["x0", 2] > 0.9


class Broken(GaussianNB):
    def predict_proba(self, X):
        return super().predict_proba(X) * np.nan


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: make_pipeline(StandardScaler(), LinearRegression()),
            TypeError,
            "regressor",
        ),
        (lambda: KMeans(2, n_init=1), TypeError, "KMeans"),
        (Broken, ValueError, "finite probability"),
    ],
)
def test_a_model_that_is_no_sound_classifier_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        inspect(make().fit(X, y), X, y)
    with pytest.raises(error, match=message):
        SeparationImportance(make()).fit(X, y)


def test_other_misuse_is_refused_by_its_cause():
    model = GaussianNB().fit(FRAME[["monthly income"]].fillna(0), y)
    for call, message in [
        (lambda: inspect(GaussianNB(), X, y), "not fitted"),
        (lambda: SeparationImportance(classes=[0, 1]).fit(X, y), "leave it out"),
        (lambda: inspect(model, X, y), "3 features"),
        (lambda: inspect(model, None, None), "Pass X and y"),
        (lambda: inspect(model, pl.LazyFrame(X), y), "collect"),
        (lambda: inspect(model, X[..., None], y), "2D"),
        (lambda: inspect(model, X, y, groups=[0, 1]), "use feature_groups"),
        (lambda: SeparationImportance(cv="prefit").fit(X, y), "from_estimator"),
        (lambda: SeparationImportance().fit(X, y, groups=y), "too few for cv=3"),
        (lambda: SeparationImportance().fit(X, y, tags=y), "default model takes none"),
        (lambda: SeparationImportance(SVC(kernel="precomputed")).fit(X, y), "kernels"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    with pytest.raises(NotFittedError):
        SeparationImportance().effect(0)


def test_rows_with_nothing_in_them_give_zeros():
    model = GaussianNB().fit(X, y)
    linear = LogisticRegression().fit(X, y)
    for found in (
        inspect(model, np.ones((240, 3)), y),
        inspect(linear, sparse.csr_array((240, 3)), y),
    ):
        assert_array_equal(found.feature_importances_, 0)
        assert_array_equal(found.pvalues_, 1)
        assert found.effect(0).columns[1] == [0]
