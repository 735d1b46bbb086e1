"""A model gives the same results in every form in which it may be deployed."""

import pickle
import warnings
from functools import cache

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from sklearn.utils import estimator_html_repr

from sklearn_discern import SeparationImportance, TreeBenefitImportance, explain_rows
from sklearn_discern._models.fitting import fit_model
from sklearn_discern._models.model import read_model
from sklearn_discern._models.predictor import probabilities, read_predictor

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
FRAME = pd.DataFrame(X, columns=["a b", "gaps", "noise"])
FRAME["gaps"] = FRAME["gaps"].mask(rng.random(300) < 0.2)
FRAME["word"] = pd.Categorical(rng.choice(list("zyxw"), 300), categories=list("zyxw"))
SCORE = X[:, 0] + X[:, 1] + 2 * (FRAME["word"] == "x").to_numpy() + rng.normal(size=300)
LABELS = {2: (SCORE > 0.5).astype(int), 3: np.digitize(SCORE, [-0.3, 1.2])}
y = LABELS[2]
LINEAR = LogisticRegression().fit(X, y)
benefit = TreeBenefitImportance.from_estimator


def shares(model, X, y, **options):
    found = SeparationImportance.from_estimator(
        model, X, y, n_draws=60, random_state=0, **options
    )
    return found.class_shares_


def light(**options):
    options = {"n_estimators": 3, "min_child_samples": 5} | options
    return lightgbm.LGBMClassifier(
        **options, min_data_per_group=5, n_jobs=1, verbose=-1
    )


def extreme(**options):
    options = {"n_estimators": 3, "enable_categorical": True} | options
    return xgboost.XGBClassifier(**options, n_jobs=1)


def cat(**options):
    return catboost.CatBoostClassifier(
        iterations=4, verbose=0, thread_count=1, allow_writing_files=False, **options
    )


def native(model):
    return model.booster_ if hasattr(model, "booster_") else model.get_booster()


@cache
def stopped_early(library, n_classes):
    labels, options = LABELS[n_classes], {"n_estimators": 40, "learning_rate": 0.6}
    rows, held = (FRAME[:200], labels[:200]), (FRAME[200:], labels[200:])
    if library is xgboost:
        model = extreme(**options, early_stopping_rounds=4)
        model.fit(*rows, eval_set=[held], verbose=False)
        assert model.best_iteration + 1 < native(model).num_boosted_rounds()
        return model
    stop = lightgbm.early_stopping(4, verbose=False)
    model = light(**options).fit(
        *rows, eval_X=held[0], eval_y=held[1], callbacks=[stop]
    )
    assert 0 < model.best_iteration_ < 36
    return model


@pytest.mark.parametrize("form", ["native", "pickled", "saved"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("library", [lightgbm, xgboost])
def test_a_booster_gives_the_results_of_its_wrapper(library, n_classes, form, tmp_path):
    model, labels = stopped_early(library, n_classes), LABELS[n_classes]
    booster = native(model)
    if form == "pickled":
        booster = pickle.loads(pickle.dumps(booster))
    elif form == "saved":
        booster.save_model(path := str(tmp_path / "model.json"))
        booster = library.Booster(model_file=path)
    assert_allclose(shares(booster, FRAME, labels), shares(model, FRAME, labels))
    found, expected = benefit(booster, FRAME, labels), benefit(model, FRAME, labels)
    assert expected.benefits_[3] > 0.01
    assert_allclose(found.class_benefits_, expected.class_benefits_)
    again = pickle.loads(pickle.dumps(found))
    assert repr(again.summary()) == repr(expected.summary())
    assert again.transform(FRAME).shape == FRAME.shape
    assert "Booster" in estimator_html_repr(again)
    assert_allclose(clone(found).fit(FRAME, labels).benefits_, found.benefits_)


def test_lightgbm_stops_at_its_best_round_if_it_kept_later_ones():
    data = [lightgbm.Dataset(X[:200], y[:200]), lightgbm.Dataset(X[200:], y[200:])]
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.8, "verbose": -1, "num_threads": 1},
        data[0],
        valid_sets=data[1:],
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    p = booster.predict(X)
    expected = p[y == 1].mean() - p[y == 0].mean()
    assert benefit(booster, X, y).benefits_.sum() == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        light(objective="multiclassova"),
        light(boosting_type="rf", subsample=0.7, subsample_freq=1),
        extreme(objective="multi:softmax"),
        extreme(booster="gblinear", enable_categorical=False),
        extreme(rate_drop=0.5, one_drop=1),
        extreme(num_parallel_tree=2, subsample=0.7),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(WARNING|valid feature names)")
def test_boosters_of_each_kind_predict_as_their_wrappers(model):
    model = clone(model).fit(X, LABELS[3])
    for rows in X, sparse.csr_matrix(X):
        found = probabilities(read_predictor(native(model), rows), rows)
        assert_allclose(found, model.predict_proba(rows), atol=1e-6)
    rows = sparse.csr_array(X)
    assert_allclose(probabilities(read_predictor(native(model), rows), rows), found)


@pytest.mark.parametrize("model", [light(), extreme()])
def test_a_booster_s_classes_are_the_sorted_labels_unless_named(model):
    booster = native(clone(model).fit(FRAME, y))
    expected = benefit(booster, FRAME, y).benefits_
    assert_allclose(benefit(booster, FRAME, y == 1).benefits_, expected)
    words = np.array(["on time", "delayed"])[y]
    named = benefit(booster, FRAME, words, classes=["on time", "delayed"])
    assert_allclose(named.benefits_, expected)
    assert list(named.classes_) == ["on time", "delayed"]
    with pytest.warns(UserWarning, match="worse than chance.*classes="):
        benefit(booster, FRAME, words)
    with pytest.raises(ValueError, match="2 classes, but y has 3.*classes="):
        benefit(booster, FRAME, LABELS[3] + 5)
    with pytest.raises(ValueError, match="needs rows"):
        benefit(booster)
    with pytest.raises(TypeError, match="from_estimator"):
        TreeBenefitImportance(booster).fit(FRAME, y)


def test_an_order_of_the_classes_that_does_worse_than_chance_is_warned_of():
    labels = np.digitize(SCORE, np.quantile(SCORE, [0.25, 0.5, 0.75]))
    booster, words = native(extreme().fit(FRAME, labels)), np.array([*"dcab"])[labels]
    for inspect in benefit, SeparationImportance.from_estimator:
        with pytest.warns(UserWarning, match="worse than chance.*classes="):
            notes = " ".join(inspect(booster, FRAME, words).summary().notes)
        assert "worse than chance" in notes
        assert "overfitting" not in notes


def test_the_right_order_draws_no_warning_if_classes_are_rare_or_rows_repeat():
    def model(X):  # the rows of class 2 give class 1 more than its own rows do
        return softmax(X[:, :1] * [0, 1, 2] - [0, 1, 6], axis=1)

    rng = np.random.default_rng(0)
    rows = rng.normal(size=(9000, 3))
    labels = (rng.random((9000, 1)) > model(rows).cumsum(axis=1)).sum(axis=1)
    copies = np.arange(60).repeat(30)
    with warnings.catch_warnings(action="error"):
        assert shares(model, rows, labels).mean() > 0
        for _ in range(5):
            shares(model, rows[copies], rng.permutation(60)[copies] % 3)


def test_rows_may_lack_a_class_of_a_booster():
    model, rows = stopped_early(xgboost, 3), LABELS[3] != 1
    data = FRAME[rows], LABELS[3][rows]
    assert_allclose(
        benefit(native(model), *data).class_benefits_,
        benefit(model, *data).class_benefits_,
    )


@pytest.mark.parametrize("inspect", [benefit, shares])
@pytest.mark.parametrize("library", [lightgbm, xgboost])
def test_other_columns_than_a_booster_s_are_refused(library, inspect):
    booster = native(stopped_early(library, 2))
    with pytest.raises(ValueError, match="same order"):
        inspect(booster, FRAME.iloc[:, ::-1], y)
    with pytest.raises(ValueError, match="3 features.*fitted on 4"):
        inspect(booster, FRAME.iloc[:, 1:], y)
    with pytest.raises(ValueError, match="'word'.*astype"):
        inspect(booster, FRAME.astype({"word": object}), y)
    for packed in xgboost.DMatrix(X), lightgbm.Dataset(X), catboost.Pool(X):
        with pytest.raises(TypeError, match="Pass the frame or array"):
            inspect(booster, packed, y)


@pytest.mark.parametrize(
    "word",
    [
        FRAME["word"].cat.codes,
        FRAME["word"].cat.codes.astype("category"),
        FRAME["word"].cat.rename_categories(str.upper),
        FRAME["word"].cat.rename_categories(" {}".format),
    ],
    ids=["codes", "category of codes", "upper case", "leading space"],
)
@pytest.mark.parametrize("inspect", [benefit, shares])
@pytest.mark.parametrize("library", [lightgbm, xgboost])
def test_levels_that_a_booster_does_not_know_are_refused(library, inspect, word):
    model = stopped_early(library, 2)
    for form in model, native(model):
        with pytest.raises(ValueError, match="Column 'word' of X"):
            inspect(form, FRAME.assign(word=word), y)


@pytest.mark.parametrize("make", [light, extreme])
def test_a_booster_takes_numbers_and_categories_only_as_it_learnt_them(make):
    numbers = FRAME.assign(word=FRAME["word"].cat.codes + 5)
    category = numbers.astype({"word": "category"})
    text = category.assign(word=category["word"].cat.rename_categories(str))
    for fitted_on, rows in (numbers, category), (category, text), (text, category):
        with pytest.raises(ValueError, match="Column 'word' of X has another dtype"):
            shares(make().fit(fitted_on, y), rows, y)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("make", [light, extreme])
def test_some_of_a_booster_s_levels_are_enough_in_any_script(make, ordered):
    words = pd.Categorical(FRAME["word"], ordered=ordered)
    frame = FRAME.assign(word=words.rename_categories(["éé", "ab", "x", "yz"]))
    model, rows = make().fit(frame, y), frame["word"].isin(["éé", "ab"])
    assert shares(model, frame[rows], y[rows]).sum() > 0


@pytest.mark.filterwarnings("ignore:.*valid feature names")
def test_names_that_a_library_invents_or_respells_are_no_mismatch():
    frame = pd.DataFrame(X, columns=list("abc"))
    levels = pd.MultiIndex.from_tuples([("a", "x"), ("a", "y"), ("b", "x")])
    nested, polars = frame.set_axis(levels, axis=1), pl.DataFrame(dict(frame))
    for model, fitted_on, rows in [
        (light(), X, frame),
        (light(), polars, polars),
        (extreme(), nested, nested),
    ]:
        expected = shares(clone(model).fit(X, y), X, y)
        model.fit(fitted_on, y)
        assert_allclose(shares(model, rows, y), expected)
        assert benefit(model, rows, y).ranking_[2] == 3


def test_xgboost_tells_stored_zeros_from_absent_entries():
    dense = np.where(rng.random((300, 2)) < 0.5, np.nan, 0.0)
    labels = np.isnan(dense[:, 0]).astype(int)
    at = np.nonzero(dense == 0)
    stored = sparse.csr_matrix((dense[at], at), dense.shape)
    model = extreme().fit(stored, labels)
    for inspected in model, native(model):
        assert_allclose(shares(inspected, stored, labels), shares(model, dense, labels))
        found = benefit(inspected, stored, labels).benefits_
        assert_allclose(found, benefit(model, dense, labels).benefits_)
        assert found[0] > 0.5


@pytest.mark.parametrize("labels", [y == 1, np.array(["b", "a", "c"])[LABELS[3]]])
def test_catboost_is_taken_after_loading(labels, tmp_path):
    model = cat(cat_features=["word"]).fit(FRAME, labels)
    model.save_model(path := str(tmp_path / "model.cbm"))
    expected = shares(model, FRAME, labels)
    for loaded in (
        catboost.CatBoostClassifier().load_model(path),
        catboost.CatBoost().load_model(path),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_allclose(shares(loaded, FRAME, labels), expected)
        with pytest.raises(TypeError, match="use SeparationImportance"):
            benefit(loaded, FRAME, labels)
        with pytest.raises(ValueError, match="in the same order"):
            shares(loaded, FRAME.iloc[:, ::-1], labels)


def test_a_sum_of_catboost_models_is_taken_if_they_classify():
    total = catboost.sum_models([cat(random_seed=i).fit(X, y) for i in range(2)])
    expected = shares(lambda X: expit(total.predict(X)), X, y)
    assert_allclose(shares(total, X, y), expected, atol=1e-12)
    regressor = catboost.CatBoostRegressor(**cat().get_params()).fit(X, y)
    with pytest.raises(ValueError, match="not probabilities"):
        shares(catboost.sum_models([regressor]), X, y)


class Logistic:
    def calc_ders_range(self, margins, labels, weights):
        p = expit(np.array(list(margins)))
        return list(zip(np.array(list(labels)) - p, p * (p - 1), strict=True))


@pytest.mark.filterwarnings("ignore:.*(numba|optimize)")
@pytest.mark.parametrize(
    ("loss", "n_classes"), [(Logistic(), 2), ("MultiClassOneVsAll", 3)]
)
def test_catboost_gives_probabilities_with_other_losses(loss, n_classes):
    model = cat(loss_function=loss, eval_metric="Accuracy").fit(X, LABELS[n_classes])
    assert_allclose(probabilities(read_predictor(model, X), X), model.predict_proba(X))


def test_catboost_is_fitted_with_a_list_of_categories():
    model = cat(cat_features=["word"])
    found = SeparationImportance(model, cv=2, n_draws=60, random_state=0).fit(FRAME, y)
    assert found.ranking_[2] == 4
    assert not model.is_fitted()


class Bare:
    classes_ = [0, 1]

    def predict_proba(self, X):
        return LINEAR.predict_proba(X).tolist()


class Mixin(ClassifierMixin, Bare):
    pass


class Secretive(ClassifierMixin, BaseEstimator):
    """Has no attribute that shows that it is fitted, as cleanlab's CleanLearning."""

    def fit(self, X, y):
        self.inner = clone(LINEAR).fit(X, y)
        return self

    def predict_proba(self, X):
        return self.inner.predict_proba(X)


@pytest.mark.parametrize(
    "model",
    [
        Bare(),
        Mixin(),
        Secretive().fit(X, y),
        LINEAR.predict_proba,
        lambda X: expit(LINEAR.decision_function(X)),
        lambda X: pd.DataFrame(LINEAR.predict_proba(X))[[1]],
    ],
)
def test_anything_that_predicts_is_taken(model):
    assert_allclose(shares(model, X, y), shares(LINEAR, X, y))


@pytest.mark.parametrize(
    "model",
    [
        lambda X: LINEAR.predict_proba(X[np.argsort(X[:, 0])]),
        lambda X: LINEAR.predict_proba(X[::-1]),
        lambda X: LINEAR.predict_proba(scale(X)),
        lambda X: LINEAR.predict_proba(scale(X))[:, 1] / 100,
        make_pipeline(FunctionTransformer(scale), LogisticRegression()).fit(X, y),
    ],
    ids=["sorted", "reversed", "scaled", "scaled and rare", "in a pipeline"],
)
def test_a_model_that_does_not_treat_each_row_by_itself_is_refused(model):
    with pytest.raises(ValueError, match="asked again among other rows"):
        shares(model, X, y)


def test_half_precision_passes_for_the_same_answer():
    def rounded(X):
        p = LINEAR.predict_proba(X)[:, 1]
        return p.astype(np.float16) if len(X) % 32 else p

    assert_allclose(shares(rounded, X, y), shares(LINEAR, X, y), atol=1e-3)


@pytest.mark.parametrize(
    ("library", "names", "labels"),
    [
        (pd.DataFrame, [True, False], [False, True]),
        (pd.DataFrame, [True, False], [0, 1]),
        (pd.DataFrame, [2, 1], [1, 2]),
        (pd.DataFrame, ["yes", "no"], ["no", "yes"]),
        (pl.DataFrame, ["true", "false"], [False, True]),
    ],
)
def test_the_column_names_of_a_function_s_answer_are_read(library, names, labels):
    def both(X):
        return library(dict(zip(names, LINEAR.predict_proba(X).T[::-1], strict=True)))

    expected, labels = shares(LINEAR, X, y), np.array(labels)
    assert_allclose(shares(both, X, labels[y]), expected)
    assert_allclose(shares(both, X, labels[y], classes=labels), expected)
    assert_allclose(
        shares(lambda X: both(X)[names[1]].to_frame(), X, labels[y]), expected
    )
    assert list(read_predictor(both, X).classes) == names[::-1]
    found, known = (
        explain_rows(model, X[:2], reference=X[:20], random_state=0)
        for model in (both, LINEAR)
    )
    assert_allclose(found.contributions, known.contributions, atol=1e-12)


def test_a_model_without_classes_can_be_fitted():
    found = fit_model(read_model(Secretive()), X, y + 3)
    assert list(found.classes) == [3, 4]
    assert_allclose(probabilities(found, X), LINEAR.predict_proba(X))


@pytest.mark.parametrize(
    "model",
    [Secretive(), LogisticRegression(), cat(), light(), make_pipeline(extreme())],
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError, match="not fitted"):
        read_predictor(model, X)


def tiny_steps(labels, margins):
    """An objective whose raw scores stay between 0 and 1."""
    return margins - 0.1 - 0.1 * labels, np.ones(len(labels))


@pytest.mark.parametrize(
    "make",
    [
        lambda: extreme(objective="binary:logitraw").fit(X, y),
        lambda: native(extreme(objective="binary:logitraw").fit(X, y)),
        lambda: light(objective=tiny_steps).fit(X, y),
        lambda: native(light(objective=tiny_steps).fit(X, y)),
        lambda: native(xgboost.XGBRegressor(n_estimators=2, n_jobs=1).fit(X, y)),
        lambda: LINEAR.decision_function,
        lambda: lambda X: 100 * LINEAR.predict_proba(X),
        lambda: lambda X: LINEAR.predict_proba(X) / 2,
        lambda: lambda X: np.full(len(X), "yes"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*logitraw")
def test_outputs_that_are_not_probabilities_are_refused(make):
    with pytest.raises(ValueError, match="not probabilities.*function.*expit"):
        shares(make(), X, y)


@pytest.mark.parametrize("kind", [SeparationImportance, TreeBenefitImportance])
def test_raw_scores_are_refused_in_a_model_that_is_fitted_here(kind):
    with pytest.raises(ValueError, match="not probabilities"):
        kind(light(objective=tiny_steps)).fit(X, y)


def test_classes_name_the_outputs():
    function, words = LINEAR.predict_proba, np.array(["z", "a"])
    assert list(read_predictor(function, X).classes) == [0, 1]
    named = read_predictor(LINEAR, X, classes=words)
    assert_array_equal(named.predict(X), words[LINEAR.predict(X)])
    found = shares(function, X, words[y], classes=words)
    assert_allclose(found.sum(axis=1), shares(LINEAR, X, y).sum(axis=1))
    for classes in ["a"], ["a", "a"], "ab", [[0, 1]]:
        with pytest.raises(ValueError, match="a different label for each of the 2"):
            read_predictor(function, X, classes=classes)
    with pytest.raises(ValueError, match="Leave classes out"):
        read_predictor(LINEAR, X, classes=[1, 0])
