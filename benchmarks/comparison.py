"""Nejad and Gedeon's Tables 1 to 4 on public data, and the study of messy frames.

Their own data are not public. Like theirs, these sets are small and have several
classes.
"""

import sys
import warnings
from itertools import combinations
from unittest.mock import patch

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

import sklearn_discern as sd
from sklearn_discern.study import _run

from ._data import MESSY, load_messy, load_tabular
from ._measure import print_machine, print_table
from .speed import TRUE_COLUMNS, make_frame

SETS = "wine", "vehicle", "segment"
METHODS = "LDA", "MLP", "Tree"


def papers_study(X: np.ndarray, y: np.ndarray) -> sd.ImportanceComparison:
    """Run the paper's three methods, with C4.5 as its tree."""
    inspectors = {
        "LDA": sd.StructureMatrixImportance(variance_threshold=0.7),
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


def sampling() -> None:
    """Set the default study of many rows beside one whose models learn from all."""
    X, y = make_frame(300_000)
    split = [next(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))]
    is_true, rows = X.columns.isin(TRUE_COLUMNS), []
    for label, limit in ("a sample", _run._RAREST_ROWS), ("all", len(y)):
        with patch.object(_run, "_RAREST_ROWS", limit):
            study = sd.compare_importances(X, y, cv=split, random_state=0, n_jobs=2)
        for i, method in enumerate(METHODS, start=1):
            is_clear = study.importances[i] > 0
            found = is_clear[is_true].sum(), is_clear[~is_true].sum()
            rows.append(
                [method, label, study.test_error[i], study.separation[i], *found]
            )
        leading = np.sum(study.consensus[is_true] <= is_true.sum())
        rows.append(
            ["consensus", label, "n/a", "n/a", leading, is_true.sum() - leading]
        )
    header = ["Model", "Learns from", "Test error", "Separation", "True", "Noise"]
    print_table("One fold of 300,000 rows", header, sorted(rows, key=lambda x: x[0]))


def paper() -> None:
    tables({name: papers_study(*load_tabular(name)) for name in SETS})


PARTS = {"paper": paper, "messy": messy_frames, "sampling": sampling}

if __name__ == "__main__":
    print_machine()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
