"""What releases promise: the interface and the pickles.

``python -m tests.test_promises`` adds the current interface and pickles to the
records in tests/data. It never replaces a pickle, or a signature that no longer holds.
"""

import ast
import inspect
import io
import json
import pickle
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_equal
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectFdr, SelectKBest

import sklearn_discern as sd
from sklearn_discern.datasets import make_overlapping_features

from .public import ESTIMATORS, PUBLIC

DATA = Path(__file__).parent / "data"
INTERFACE = DATA / "interface.json"
PICKLES = sorted(DATA.glob("pickles/*.pkl"))
# Pickles also name the steps of the default models.
PRIVATE_CLASSES = {
    "sklearn_discern._input.encoding.TableEncoder",
    "sklearn_discern._models.default_steps.RangeScaler",
}
DISPLAYS = {
    sd.DIDScorer: sd.DiscernibilityDisplay.from_estimator,
    sd.DiscernibilitySelector: sd.SelectionPathDisplay.from_estimator,
    sd.DiscernibilitySelectorCV: sd.SelectionPathDisplay.from_estimator,
    sd.ImportanceComparison: sd.ComparisonDisplay.from_result,
    sd.PositionalSensitivity: sd.SensitivityDisplay.from_estimator,
    sd.RowExplanation: sd.ExplanationDisplay.from_result,
    sd.SeparationImportance: sd.ImportanceDisplay.from_estimator,
    sd.StructureMatrixImportance: sd.ImportanceDisplay.from_estimator,
    sd.TreeBenefitImportance: sd.ImportanceDisplay.from_estimator,
}
X, y = (values[::3] for values in load_iris(return_X_y=True))
FRAME = pd.DataFrame(
    {
        "length": np.where(np.arange(50) % 9, X[:, 0], np.nan),
        "width": X[:, 1],
        "petal": np.array(["short", "medium", "long"])[np.digitize(X[:, 2], [3, 5])],
        "tip": pd.Categorical(np.where(X[:, 3] > 1, "wide", None), ["thin", "wide"]),
    }
)
SPECIES = np.array(["setosa", "versicolor", "virginica"])[y]


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def interface():
    makers = {
        f"datasets.{name}": getattr(sd.datasets, name) for name in sd.datasets.__all__
    }
    found = {}
    for name, value in (PUBLIC | makers).items():
        found[name] = signature(value)
        if inspect.isclass(value):
            for label, method in inspect.getmembers(value, inspect.isroutine):
                is_ours = (getattr(method, "__module__", "") or "").startswith(
                    sd.__name__
                )
                if is_ours and not label.startswith(("_", "set_")):
                    found[f"{name}.{label}"] = signature(method)
    return found


def results(X, y):
    def seeded(kind):
        return kind(random_state=0) if "random_state" in kind().get_params() else kind()

    found = [seeded(kind).fit(X, y) for kind in ESTIMATORS]
    study = sd.compare_importances(X, y, cv=2, random_state=0)
    return [*found, study, study.summary(), sd.estimate_accuracy(X, y, random_state=0)]


def frame_results(X, y):
    """Everything that takes categories, fitted on a frame of text and gaps."""
    X, y, tree = FRAME, SPECIES, sd.C45Classifier()
    estimators = [
        tree,
        sd.DIDScorer(n_features_to_select=3),
        sd.DiscernibilitySelector(n_features_to_select=3, random_state=0),
        sd.DiscernibilitySelectorCV(random_state=0),
        sd.DiscernibilitySelectorCV(max_false_picks=1, random_state=0),
        sd.LabelAudit(random_state=0),
        sd.SeparationImportance(n_draws=300, random_state=0),
        sd.SeparationImportance(tree, n_draws=300, random_state=0),
        sd.TreeBenefitImportance(tree, measure="separation"),
        sd.TreeBenefitImportance(n_features_to_select=2, random_state=0),
        sd.PositionalSensitivity(n_features_to_select=2, random_state=0),
        sd.StructureMatrixImportance(n_features_to_select=2),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the tree is already fitted
        found = [estimator.fit(X, y) for estimator in estimators]
        study = sd.compare_importances(X, y, cv=2, random_state=0)
    return [
        *found,
        study,
        sd.explain_rows(tree, X[::10], X, n_draws=4, random_state=0),
        sd.find_interactions(tree, X, n_draws=100, random_state=0),
        sd.audit_data(X, y, random_state=0),
        sd.audit_model(tree, X, y, random_state=0),
        sd.audit_drift(X[::2], X[1::2].assign(width=0.0), random_state=0),
    ]


def score_functions(X, y):
    """Every function that takes X and y, in a selector if it scores columns."""
    by_column = [v for name, v in PUBLIC.items() if name.endswith("_classif")]
    by_set = [v for name, v in PUBLIC.items() if name.endswith(("_score", "_samples"))]
    test = partial(sd.adjusted_did_test, n_permutations=50, random_state=0)
    selectors = [SelectKBest(score, k=2) for score in [*by_column, sd.DIDScorer()]]
    return [*(s.fit(X, y) for s in [*selectors, SelectFdr(test)]), *by_set]


def behaviour(value):
    """What a user would get from a stored object."""
    if inspect.isfunction(value):
        # The default metric of the adjusted index has changed since.
        old = {"metric": "euclidean"} if value is sd.adjusted_did_score else {}
        return {"value": np.array(value(X, y, **old))}
    if hasattr(value, "score_func"):
        return {"scores": np.array(value.score_func(X, y)), "kept": value.transform(X)}
    uses = "transform", "predict_proba", "canonical_scores", "sensitivity_at"
    if isinstance(value, sd.StructureMatrixImportance) and not hasattr(value, "xbar_"):
        uses = ("transform",)  # a class has no complete row, so there is no report
    rows = FRAME[:5] if hasattr(value, "feature_names_in_") else X[:5]
    found = {name: getattr(value, name)(rows) for name in uses if hasattr(value, name)}
    if isinstance(kept := found.get("transform"), pd.DataFrame):
        pd.testing.assert_frame_equal(kept, rows[kept.columns])
        found["transform"] = FRAME.columns.isin(kept.columns)
    table = value.summary() if hasattr(value, "summary") else value
    if isinstance(table, sd.Summary):
        found["summary"] = table.to_frame().select_dtypes("number").to_numpy(float)
    return found | {
        name: np.array(item, dtype=float)
        for name, item in vars(value).items()
        if isinstance(item, np.ndarray | float) and np.asarray(item).dtype.kind in "fib"
        if not name.startswith("_")
    }


def parameters(text):
    """Read a recorded signature as {name: (its position or "keyword", its default)}."""
    arguments = ast.parse(f"def f{text}: ...").body[0].args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults))
    places = [*range(len(arguments.args)), *["keyword"] * len(arguments.kwonlyargs)]
    found = {
        argument.arg: (place, default and ast.unparse(default))
        for argument, place, default in zip(
            arguments.args + arguments.kwonlyargs,
            places,
            defaults + arguments.defaults + arguments.kw_defaults,
            strict=True,
        )
    }
    return found | ({"**": ("keyword", "{}")} if arguments.kwarg else {})


def still_takes(old, new):
    """Tell whether every call that the old signature took means the same now."""
    old, new = parameters(old), parameters(new)
    added = [default for name, (_, default) in new.items() if name not in old]
    return old.items() <= new.items() and None not in added


@pytest.mark.parametrize(
    ("new", "allowed"),
    [
        ("(X, y=None, *, k=3)", True),
        ("(X, y=None, z=1, *, added='a', k=3)", True),
        ("(X, y=None)", False),
        ("(X, y=None, *, k=4)", False),
        ("(X, z=1, y=None, *, k=3)", False),
        ("(X, *, y=None, k=3)", False),
        ("(X, y=None, *, k=3, required)", False),
    ],
)
def test_only_additions_are_compatible(new, allowed):
    assert still_takes("(X, y=None, *, k=3)", new) == allowed


def test_the_recorded_interface_still_holds():
    current = interface()
    for name, old in json.loads(INTERFACE.read_text()).items():
        assert name in current, f"{name} has been removed"
        assert still_takes(old, current[name]), (name, old, current[name])


def test_results_come_back_whole_and_name_only_promised_classes():
    promised = PRIVATE_CLASSES | {f"{v.__module__}.{k}" for k, v in PUBLIC.items()}

    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith(sd.__name__) or f"{module}.{name}" in promised
            return super().find_class(module, name)

    for value in [*results(X, y), *frame_results(X, y)]:
        copy = Strict(io.BytesIO(pickle.dumps(value))).load()
        assert vars(copy).keys() == vars(value).keys()
        assert_equal(behaviour(copy), behaviour(value))


def test_results_hold_no_copy_of_x():
    X, y = make_overlapping_features(2000, separations=[9] * 2, random_state=0)
    for value in results(X, y):
        stored = pickle.dumps(value)
        # A few values of X serve as the ends of ranges and bins.
        assert np.mean([x.tobytes() in stored for x in X[::10, 0]]) < 0.2, type(value)


@pytest.mark.parametrize(
    ("wanted", "blob", "expected"),
    [
        pytest.param(path.stem.split("sklearn-")[1], *stored, id=f"{path.stem}-{i}")
        for path in PICKLES
        for i, stored in enumerate(pickle.loads(path.read_bytes()))
    ],
)
def test_stored_results_still_open(wanted, blob, expected):
    holds_model = b"sklearn.pipeline" in blob or b"sklearn.feature_sel" in blob
    if holds_model and not sklearn.__version__.startswith(f"{wanted}."):
        pytest.skip(f"It holds a model of scikit-learn {wanted}, which must open it.")
    stored = pickle.loads(blob)
    actual = behaviour(stored)
    is_separation = isinstance(stored, sd.SeparationImportance)
    if is_separation and expected["summary"].shape[1] > actual["summary"].shape[1]:
        # Before 0.4, its table had a column of importances that was never printed.
        expected = expected | {"summary": np.delete(expected["summary"], 1, axis=1)}
    for name, value in expected.items():
        assert_allclose(actual[name], value, rtol=1e-6, atol=1e-9, err_msg=name)
    if hasattr(stored, "summary"):
        assert stored.summary().title in str(stored.summary())
        assert "<table" in stored.summary().to_html()
    if isinstance(stored, sd.AuditReport):
        assert stored.title in str(stored)
        assert "<img" in stored.to_html()
    if draw := DISPLAYS.get(type(stored)):
        figure = draw(stored).figure_
        plt.close(figure)
        assert any(ax.has_data() for ax in figure.axes)


def test_an_old_pickle_opens_before_the_package_is_imported():
    blob = b"csklearn_discern.inspection._tree_benefit\nTreeBenefitImportance\n."
    script = f"import pickle; print(pickle.loads({blob!r})())"
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert shown == "TreeBenefitImportance()\n"


def record():
    test_the_recorded_interface_still_holds()
    INTERFACE.write_text(json.dumps(interface(), indent=1, sort_keys=True) + "\n")
    minor = ".".join(sklearn.__version__.split(".")[:2])
    makers = {"": results, "-frames": frame_results, "-functions": score_functions}
    for suffix, make in makers.items():
        path = DATA / "pickles" / f"{sd.__version__}{suffix}-sklearn-{minor}.pkl"
        if not path.exists():
            stored = [(pickle.dumps(v), behaviour(v)) for v in make(X, y)]
            path.write_bytes(pickle.dumps(stored))


if __name__ == "__main__":
    record()
