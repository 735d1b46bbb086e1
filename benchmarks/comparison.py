"""Nejad and Gedeon's Tables 1 to 4 on public data, and the cost of a study.

Their own data are not public. Like theirs, these sets are small and have several
classes.
"""

import warnings
from functools import partial
from itertools import combinations

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

import sklearn_discern as sd
from sklearn_discern.discriminant._default_lda import default_lda

from ._data import load_tabular
from ._measure import print_machine, print_table, seconds, verdict

SETS = "wine", "vehicle", "segment"
METHODS = "LDA", "MLP", "Tree"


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


def cost() -> None:
    X, y = make_classification(5000, 50, n_informative=10, n_classes=3, random_state=0)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    study = partial(sd.compare_importances, X, y, cv=folds, random_state=0)
    inspectors = sd.PositionalSensitivity(random_state=0), sd.TreeBenefitImportance()
    models: list[Pipeline] = [
        default_lda(),
        *(i.fit(X, y).estimator_ for i in inspectors),
    ]

    def alone() -> None:
        for train, _ in folds:
            for model in models:
                clone(model).fit(X[train], y[train])

    # The network fits several times faster on one BLAS thread, which the study uses.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        ours, theirs = seconds(study), seconds(alone)
    print(f"Study, 5,000 x 50: {ours:.2f} s; its 15 fits alone: {theirs:.2f} s")
    print(f"Ratio {ours / theirs:.2f}; at most 1.5: {verdict(ours <= 1.5 * theirs)}")


if __name__ == "__main__":
    print_machine()
    tables({s: sd.compare_importances(*load_tabular(s), random_state=0) for s in SETS})
    cost()
