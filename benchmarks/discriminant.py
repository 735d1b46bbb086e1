"""Speed, memory and false alarms of the discriminant report and stepwise selection."""

from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from sklearn_discern import StepwiseWilksSelector, StructureMatrixImportance
from sklearn_discern.datasets import make_overlapping_features

from ._measure import in_processes, peak_bytes, print_machine, print_table, seconds

WEIGHTS = {
    "None": lambda rng, y: None,
    "Uniform from 0.25 to 1.75": lambda rng, y: rng.uniform(0.25, 1.75, len(y)),
    "Log-normal, sigma 0.7": lambda rng, y: rng.lognormal(0, 0.7, len(y)),
    "Log-normal in one class, else 20.5": lambda rng, y: np.where(
        y, 20.5, rng.lognormal(0, 0.7, len(y))
    ),
}


def gaussian(n_rows: int, width: int, gap: float) -> tuple[np.ndarray, np.ndarray]:
    gaps = [gap] * 10 + [0] * (width - 10)
    return make_overlapping_features(n_rows, separations=gaps, random_state=0)


def report(n_rows: int = 100_000) -> None:
    X, y = gaussian(n_rows, 200, 0.5)
    fits = {"The whole report": StructureMatrixImportance()} | {
        f"scikit-learn, {solver}": LinearDiscriminantAnalysis(solver=solver)
        for solver in ("lsqr", "eigen", "svd")
    }
    rows = []
    for name, model in fits.items():
        fit = partial(model.fit, X, y)
        rows.append(
            [
                name,
                seconds(fit, 1 if name.endswith("svd") else 2),
                f"{peak_bytes(fit) / X.nbytes:.0%}",
            ]
        )
    header = ["Fit", "Seconds", "Extra memory over X"]
    print_table(f"Fitting {n_rows:,} x 200", header, rows)


def tables(n_rows: int = 100_000) -> None:
    X, y = gaussian(n_rows, 50, 0.5)
    singular = np.column_stack([X[:, :-1], X[:, 0] - X[:, 1]])
    rows = []
    for name, values, leave_one_out, shrinkage in [
        ("Plain", X, False, None),
        ("Leave-one-out", X, True, None),
        ("Leave-one-out, a redundant column", singular, True, None),
        ("Leave-one-out, with shrinkage", X, True, 0.1),
    ]:
        fitted = StructureMatrixImportance(shrinkage=shrinkage)
        fit = seconds(partial(fitted.fit, values, y), 5)
        table = partial(fitted.classification_table, leave_one_out=leave_one_out)
        taken = seconds(partial(table, values, y), 1 if shrinkage else 5)
        rows.append([name, taken, f"{taken / fit:.1f}"])
    header = ["Table", "Seconds", "Times the fit"]
    print_table(f"Classification tables of {n_rows:,} x 50", header, rows)


def refitting(n_rows: int = 500) -> None:
    X, y = gaussian(n_rows, 50, 0.5)
    model = LinearDiscriminantAnalysis(solver="lsqr", priors=np.bincount(y) / len(y))
    found = {}

    def ours() -> None:
        fitted = StructureMatrixImportance().fit(X, y)
        table = fitted.classification_table(X, y, leave_one_out=True)
        found[ours] = sum(table.columns[k][k] for k in fitted.classes_)

    def peer() -> None:
        found[peer] = np.sum(cross_val_predict(model, X, y, cv=LeaveOneOut()) == y)

    rows = [
        ["Fit and table", seconds(ours), found[ours]],
        ["cross_val_predict, lsqr", seconds(peer, 1), found[peer]],
    ]
    header = ["Method", "Seconds", "Rows correct"]
    print_table(f"Leave-one-out on {n_rows:,} x 50", header, rows)


def false_alarms(name: str, n_runs: int) -> list[str]:
    """Test weighted noise by Wilks' lambda, by a step's F and by Box's M."""
    rng, y, pvalues = np.random.default_rng(0), np.arange(150) % 3, []
    selector = StepwiseWilksSelector(f_to_enter=0, f_to_remove=0)
    for _ in range(n_runs):
        X, weights = rng.normal(size=(150, 4)), WEIGHTS[name](rng, y)
        fitted = StructureMatrixImportance().fit(X, y, weights)
        step = selector.fit(X[:, :1], y, weights).steps_[0]
        pvalues.append([fitted.chi2_pvalues_[0], step["pvalue"], fitted.box_m_pvalue_])
    return [name, *(f"{x:.1%}" for x in np.mean(np.less(pvalues, 0.05), axis=0))]


def weighted_noise(n_runs: int = 1000) -> None:
    rows = in_processes(false_alarms, [(name, n_runs) for name in WEIGHTS])
    header = ["Weights", "Wilks' lambda", "F to enter", "Box's M"]
    print_table(f"Runs of {n_runs:,} with p below 0.05", header, rows)


def stepwise(width: int = 40) -> None:
    X, y = gaussian(1000, width, 0.3)
    selectors = {
        "StepwiseWilksSelector": StepwiseWilksSelector(max_features=10),
        "SequentialFeatureSelector, lsqr": SequentialFeatureSelector(
            LinearDiscriminantAnalysis(solver="lsqr"), n_features_to_select=10
        ),
    }
    rows = [
        [name, seconds(partial(selector.fit, X, y), 1), selector.support_[:10].sum()]
        for name, selector in selectors.items()
    ]
    header = ["Selector", "Seconds", "True features found"]
    print_table(f"Choosing 10 of {width} columns, on 1,000 rows", header, rows)


def noise(n_rows: int = 500) -> None:
    X, y = np.random.default_rng(0).normal(size=(n_rows, 5000)), np.arange(n_rows) % 2
    rows = []
    for f_to_enter in 3.84, 20:
        selector = StepwiseWilksSelector(f_to_enter=f_to_enter)
        taken = seconds(partial(selector.fit, X, y), 1)
        rows.append([str(f_to_enter), taken, len(selector.indices_)])
    header = ["f_to_enter", "Seconds", "Selected"]
    print_table(f"Stepwise selection on {n_rows:,} x 5,000 noise", header, rows)


if __name__ == "__main__":
    print_machine()
    for part in report, tables, refitting, weighted_noise, stepwise, noise:
        part()
