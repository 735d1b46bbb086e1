import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from sklearn_discern import (
    DIDScorer,
    StructureMatrixImportance,
    TreeBenefitImportance,
    compare_importances,
)
from sklearn_discern.datasets import make_overlapping_features

X, y = load_wine(return_X_y=True, as_frame=True)
FOLDS = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))


@pytest.fixture(scope="module")
def study():
    return compare_importances(X, y, cv=FOLDS, random_state=0)


def test_unscaled_data_work_by_default(study):
    assert study.names == ["DID", "LDA", "MLP", "Tree"]
    assert_array_equal(study.feature_names, X.columns)
    assert np.isnan([study.train_error[0], study.test_error[0]]).all()
    assert (study.test_error[1:] < [0.05, 0.08, 0.15]).all()
    assert study.consensus[X.columns.get_loc("flavanoids")] <= 2
    assert_allclose(np.abs(study.per_class["MLP"]).max(axis=1), 100)


def test_figures_equal_a_study_done_step_by_step(study):
    fits = cross_validate(
        LinearDiscriminantAnalysis(), X, y, cv=FOLDS, return_train_score=True
    )
    assert study.train_error[1] == pytest.approx(1 - fits["train_score"].mean())
    assert study.test_error[1] == pytest.approx(1 - fits["test_score"].mean())
    folds = np.array(
        [DIDScorer().fit(X.iloc[t], y.iloc[t]).feature_importances_ for t, _ in FOLDS]
    )
    shares = folds / folds.sum(axis=1, keepdims=True)
    assert_allclose(study.importances[0], shares.mean(axis=0))
    between_folds = stats.spearmanr(folds.T).statistic[np.triu_indices(3, 1)]
    assert study.stability[0] == pytest.approx(between_folds.mean())
    assert_allclose(study.agreement, stats.spearmanr(study.importances.T).statistic)
    assert_array_equal(study.consensus, stats.rankdata(study.ranks.mean(axis=0)))


class Batch(joblib.parallel.ThreadingBackend):
    supports_return_generator = False  # as with "multiprocessing"


@pytest.mark.parametrize("backend", ["threading", Batch()])
def test_jobs_and_the_progress_bar_change_nothing(study, backend, capsys):
    with joblib.parallel_config(backend=backend):
        other = compare_importances(X, y, cv=FOLDS, random_state=0, n_jobs=2, verbose=1)
    assert_array_equal(other.importances, study.importances)
    assert "12/12" in capsys.readouterr().err


def test_the_summary_holds_every_table(study):
    summary = study.summary()
    assert summary.to_frame().loc["hue", "LDA"] == study.ranks[1, 10]
    assert_allclose(
        summary.to_frame("Errors and stability")["test error"], study.test_error
    )
    assert (
        summary.to_frame("By class: MLP").loc["hue", 2] == study.per_class["MLP"][2, 10]
    )


@pytest.mark.filterwarnings("ignore:No better than chance")
def test_unused_features_do_not_make_noise_trees_agree():
    X, y = make_overlapping_features(60, separations=[0] * 500, random_state=0)
    trees = {
        str(seed): TreeBenefitImportance(
            DecisionTreeClassifier(max_features=1, random_state=seed)
        )
        for seed in range(2)
    }
    assert (
        abs(
            compare_importances(X, y, inspectors=trees, cv=2, random_state=0).agreement[
                0, 1
            ]
        )
        < 0.2
    )


def test_the_pruned_trees_errors_are_reported():
    X, y = make_overlapping_features(600, separations=[1], n_classes=2, random_state=0)
    trees = {
        "full": TreeBenefitImportance(measure="errors"),
        "pruned": TreeBenefitImportance(measure="errors", confidence=0.01),
    }
    study = compare_importances(X, y, inspectors=trees, random_state=0)
    assert study.train_error[1] > study.train_error[0] + 0.05


def test_users_bring_their_own_methods():
    forest = RandomForestClassifier(10)
    inspectors = {
        "forest": forest,
        "scaled": make_pipeline(StandardScaler(), DIDScorer()),
        "report": StructureMatrixImportance(),
    }
    study = compare_importances(X, y, inspectors=inspectors, cv=3, random_state=0)
    assert_array_equal(np.isnan(study.test_error), [False, True, False])
    assert_array_equal(study.feature_names, X.columns)
    assert forest.random_state is None
    assert not hasattr(forest, "classes_")


@pytest.mark.parametrize(
    ("inspectors", "message"),
    [
        ({}, "at least one"),
        ([DIDScorer()], "must be a dict"),
        ({"pca": PCA()}, "'pca' has no feature_importances_"),
        ({"consensus": DIDScorer()}, "reserves"),
        (
            {"a": TreeBenefitImportance(FrozenEstimator(DecisionTreeClassifier()))},
            "frozen",
        ),
        (
            {"a": DIDScorer(), "b": make_pipeline(PolynomialFeatures(), DIDScorer())},
            "different features",
        ),
    ],
)
def test_unusable_inspectors_are_refused(inspectors, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare_importances(X, y, inspectors=inspectors, cv=2)


@pytest.mark.parametrize("others", [0, 3])
def test_every_model_finds_a_leaked_label(others):
    noise = np.random.default_rng(0).normal(size=(len(y), others))
    study = compare_importances(np.column_stack([y, noise]), y, cv=2, random_state=0)
    assert study.test_error[1:].max() < 0.02
    assert (study.ranks[:, 0] == 1).all()


def test_unnamed_columns_that_differ_by_fold_are_refused():
    steps = make_pipeline(OneHotEncoder(handle_unknown="ignore"), FunctionTransformer())
    rare = np.where(np.arange(len(y)) == 0, 9, y)[:, None]
    with pytest.raises(ValueError, match="does not name them"):
        compare_importances(
            rare, y, inspectors={"DID": DIDScorer()}, preprocessor=steps
        )


@pytest.mark.parametrize("measure", ["paper", "separation"])
def test_a_list_of_texts_goes_through_a_vectorizer(measure):
    texts = [f"{word} thing{i % 7}" for i, word in enumerate(["good", "bad"] * 20)]
    options = {"preprocessor": TfidfVectorizer(), "measure": measure, "cv": 2}
    study = compare_importances(texts, [0, 1] * 20, random_state=0, **options)
    assert set(study.feature_names[study.consensus <= 2]) == {"good", "bad"}


def test_a_dummy_that_one_row_holds_ranks_low_for_the_network():
    X, y = make_overlapping_features(
        300, separations=[1] * 5, n_classes=2, random_state=0
    )
    lone = np.arange(300) == np.argmin(X.sum(axis=1) + 100 * (y == 0))  # an outlier
    study = compare_importances(np.column_stack([X, lone]), y, cv=2, random_state=0)
    assert study.ranks[study.names.index("MLP"), -1] == 6
