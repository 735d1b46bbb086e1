"""Nejad and Gedeon's Tables 1 to 4 on public data, and the cost of a study.

Their own data are not public. Like theirs, these sets are small and have several
classes.
"""

import warnings
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import sklearn_discern as sd
from sklearn_discern.discriminant._default_lda import default_lda
from sklearn_discern.study._methods import plan

from ._data import MESSY, load_messy, load_tabular
from ._measure import print_machine, print_table, seconds

SETS = "wine", "vehicle", "segment"
METHODS = "LDA", "MLP", "Tree"


def papers_study(X: np.ndarray, y: np.ndarray) -> sd.ImportanceComparison:
    """Run the paper's three methods, with C4.5 as its tree."""
    inspectors = {
        "LDA": sd.StructureMatrixImportance(default_lda()),
        "MLP": sd.PositionalSensitivity(),
        "Tree": sd.TreeBenefitImportance(sd.C45Classifier()),
    }
    return sd.compare_importances(X, y, inspectors=inspectors, random_state=0)


def leaders(study: sd.ImportanceComparison, method: str, count: int) -> list[int]:
    return np.argsort(study.ranks[study.names.index(method)])[:count].tolist()


def tables(studies: dict[str, sd.ImportanceComparison]) -> None:
    errors, ranks, classes, findings = [], [], [], []
    for name, study in studies.items():
        used = [study.names.index(method) for method in METHODS]
        pairs = zip(study.train_error[used], study.test_error[used], strict=True)
        errors.append([name, *(f"{train:.0%} / {test:.0%}" for train, test in pairs)])
        ranks.append(
            [name, *(" ".join(map(str, leaders(study, m, 5))) for m in METHODS)]
        )
        table = study.per_class["MLP"]
        best = np.argsort(-np.abs(table), axis=1)
        for label, row, order in zip(study.classes, table, best, strict=True):
            classes.append([name, label, *(f"{j} ({row[j]:+.0f})" for j in order[:3])])
        agreement = [study.agreement[i, j] for i, j in combinations(used, 2)]
        findings.append(
            [
                name,
                len({leaders(study, method, 1)[0] for method in METHODS}),
                f"{np.mean(agreement):.2f}",
                f"{study.stability[used].mean():.2f}",
                f"{len(set(best[:, 0]))} in {len(best)} classes",
            ]
        )
    print_table("Table 1: training / test error", ["Set", *METHODS], errors)
    print_table("Tables 2 and 3: the best columns", ["Set", *METHODS], ranks)
    print_table("Table 4", ["Set", "Class", "First", "Second", "Third"], classes)
    header = [
        "Set",
        "Top features",
        "Between methods",
        "Between folds",
        "Class leaders",
    ]
    print_table("Findings", header, findings)


def messy_frames() -> None:
    rows = []
    for name in MESSY:
        X, y = load_messy(name)
        X["noise"] = np.random.default_rng(0).integers(50, size=len(y)).astype(str)
        study = sd.compare_importances(X, y, random_state=0)
        errors = zip(study.test_error[1:], study.test_balanced_error[1:], strict=True)
        rows.append(
            [
                name,
                *(f"{plain:.0%} / {balanced:.0%}" for plain, balanced in errors),
                f"{study.consensus[-1]:g} of {X.shape[1]}",
            ]
        )
    print_table("Messy frames: test / balanced error", ["Set", *METHODS, "Noise"], rows)


def mixed(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Twenty columns of numbers and ten of text, with 5% of the cells missing."""
    X, y = make_classification(n_rows, 30, n_informative=10, random_state=0)
    frame = pd.DataFrame(X).add_prefix("c")
    for name, n_levels in zip(frame, [2, 3, 3, 4, 5, 5, 8, 12, 20, 50], strict=False):
        frame[name] = "level " + pd.qcut(frame[name], n_levels, labels=False).astype(
            str
        )
    return frame.mask(np.random.default_rng(0).random(X.shape) < 0.05), y


def cost() -> None:
    numeric = make_classification(5000, 50, n_informative=10, random_state=0)
    cases = {
        "5,000 x 50 numbers": numeric,
        "1,000 x 30 mixed": mixed(1000),
        "10,000 x 30 mixed": mixed(10_000),
        "100,000 x 30 mixed": mixed(100_000),
    }
    rows = []
    for name, (X, y) in cases.items():
        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
        study = partial(sd.compare_importances, X, y, cv=folds, random_state=0)
        with threadpool_limits(1):
            ours = seconds(study, repeat=1)
            fits = fit_seconds(X, y, folds) if len(y) <= 10_000 else None
        rows.append(
            [name, ours, *(["n/a"] * 2 if fits is None else [fits, ours / fits])]
        )
    print_table(
        "Cost, on one thread", ["Data", "Study, s", "Its fits, s", "Ratio"], rows
    )


def fit_seconds(X: object, y: np.ndarray, folds: list) -> float:
    """Time the fits of the study's three models, and nothing else."""
    measure, methods = plan(X, y, folds[0][0], None, None, "from_dtype", "auto", 0)
    total = 0.0
    for name in METHODS:
        model, data = methods[name]
        if measure == "paper":
            model = clone(model).fit(data, y).estimator_
        for train, _ in folds:
            total += seconds(partial(clone(model).fit, data[train], y[train]), repeat=1)
    return total


if __name__ == "__main__":
    print_machine()
    warnings.simplefilter("ignore", ConvergenceWarning)
    tables({name: papers_study(*load_tabular(name)) for name in SETS})
    messy_frames()
    cost()
