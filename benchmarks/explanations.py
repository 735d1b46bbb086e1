"""Explanations of rows and pairs, beside shap: ``python -m benchmarks.explanations``.

Name parts to run only those: rows, pairs or forests.
"""

import sys
import warnings
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from sklearn_discern import explain_rows, find_interactions

from ._data import load_tabular
from ._measure import in_processes, print_machine, print_table, timed

SETS = "magic", "heart", "breast_cancer", "spambase"
N_ROWS, TRUE_DRAWS, SEEDS = 5, 12_000, 3
PLANTED = {("n0", "n1"), ("n2", "c0"), ("d0", "d1")}


def relative_error(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def real_case(name: str, kind: str) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    """Return a model, rows, their reference, and nearly exact contributions."""
    X, y = load_tabular(name)
    train, test, y, _ = train_test_split(
        X, y, train_size=min(3000, len(y) * 3 // 4), random_state=0
    )
    model = LGBMClassifier(n_jobs=1, verbose=-1)
    if kind == "network":
        model = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(train, y)
    rows, reference = test[:N_ROWS], train[:100]
    truth = explain_rows(model, rows, reference, n_draws=TRUE_DRAWS, random_state=1)
    return model, rows, reference, truth.contributions[:, 1]


def by_permutation(
    model: Any, rows: np.ndarray, reference: np.ndarray, max_evals: int
) -> tuple[np.ndarray, float]:
    explainer = shap.PermutationExplainer(
        lambda X: model.predict_proba(X)[:, 1], reference, seed=0
    )
    explainer(rows[:1], max_evals=2 * rows.shape[1] + 1, silent=True)  # which compiles
    return timed(lambda: explainer(rows, max_evals=max_evals, silent=True).values)


def rows() -> None:
    keys = [(name, kind) for name in SETS for kind in ("booster", "network")]
    cases = in_processes(real_case, keys)
    lines, exact = [], []
    for key, (model, X, reference, truth) in zip(keys, cases, strict=True):
        explain = partial(explain_rows, model, X, reference, random_state=0)
        why, ours = timed(explain)
        errors = why.contributions[:, 1] - truth
        covered = np.abs(errors) <= 1.96 * why.standard_errors[:, 1]
        default, theirs = by_permutation(model, X, reference, 500)
        order = 2 * X.shape[1] + 1
        n_orders = int(np.ceil(2 * ours / theirs * (500 // order)))
        matched, doubled = by_permutation(model, X, reference, n_orders * order)
        lines.append(
            [
                *key,
                X.shape[1],
                relative_error(why.contributions[:, 1], truth),
                f"{1000 * ours / N_ROWS:.0f}",
                f"{covered[truth != 0].mean():.0%}",
                relative_error(default, truth),
                f"{theirs / ours:.1f}",
                relative_error(matched, truth),
                f"{doubled / ours:.1f}",
            ]
        )
        if key[1] == "booster":
            tree = partial(shap.TreeExplainer(model, reference).shap_values, X)
            why, ours = timed(partial(explain, response="log-odds"))
            values, theirs = timed(tree)
            error = relative_error(why.contributions[:, 1], values)
            times = (f"{1000 * x / N_ROWS:.1f}" for x in (ours, theirs))
            exact.append([key[0], error, *times])
    header = ["set", "model", "columns", "error", "ms a row", "covered"]
    header += ["shap: error", "time, x", "at twice our time: error", "time, x"]
    print_table("Contributions to the probability", header, lines)
    header = ["set", "error", "ms a row", "TreeSHAP, ms a row"]
    print_table("Contributions to a booster's log-odds", header, exact)


def planted(seed: int, size: float, n_numbers: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw numbers, four categories and four dummies. A pair has strength `size`."""
    rng, n = np.random.default_rng(seed), 4000
    X = pd.DataFrame(rng.normal(size=(n, n_numbers))).add_prefix("n")
    for j in range(4):
        X[f"c{j}"] = pd.Categorical(rng.choice(list("abcd"), n))
    for j in range(4):
        X[f"d{j}"] = (rng.random(n) < 0.3) * 1.0
    kind = np.where(X["c0"].isin(["a", "c"]), 1, -1)
    dummies = (X[["d0", "d1"]] - 0.3) / 0.21**0.5
    joint = X["n0"] * X["n1"] + X["n2"] * kind + dummies.prod(axis=1)
    alone = X["n0"] + X["n3"] + X["n4"] ** 2 / 2 - X["d2"] + (X["c1"] == "b") - 0.5
    return X, (alone + size * joint + rng.logistic(size=n) > 0).to_numpy()


def encoded(model: Any) -> Any:
    categories = make_column_selector(dtype_include="category")
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), categories), remainder=StandardScaler()
    )
    return make_pipeline(encode, model)


def our_pairs(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    table = find_interactions(model, X, random_state=0).to_frame()
    return table.set_index(["first", "second"])


def tree_pairs(model: Any, X: pd.DataFrame) -> list[tuple[str, str]]:
    rows = X[:300]
    if isinstance(model, LGBMClassifier):  # shap wants the codes of its categories
        rows = rows.apply(lambda x: x.cat.codes if x.dtype == "category" else x)
    values = shap.TreeExplainer(model).shap_interaction_values(rows)
    sizes = np.sqrt(np.mean(values**2, axis=0))[np.triu_indices(X.shape[1], 1)]
    names = list(combinations(X.columns, 2))
    return [names[k] for k in np.argsort(-sizes)]


def pair_case(n_numbers: int, size: float, name: str, seed: int) -> list[float]:
    """Count the planted pairs that each method puts first, and give its seconds."""
    model = {
        "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
        "XGBoost": XGBClassifier(enable_categorical=True, n_jobs=1),
        "network": encoded(MLPClassifier(early_stopping=True, random_state=0)),
    }[name]
    X, y = planted(seed, size, n_numbers)
    model, X = model.fit(X[:3000], y[:3000]), X[3000:]
    runs = [timed(lambda: our_pairs(model, X).index)]
    if name != "network":
        runs.append(timed(lambda: tree_pairs(model, X)))
    return [x for found, spent in runs for x in (len(PLANTED & {*found[:3]}), spent)]


def pairs() -> None:
    designs, lines = [(12, 0.5), (12, 1.0)], []
    for design, name in product(designs, ["LightGBM", "XGBoost", "network"]):
        runs = in_processes(pair_case, [(*design, name, 10 + k) for k in range(SEEDS)])
        means = [f"{x:.2f}" for x in np.mean(runs, axis=0)]
        lines.append([design[0] + 8, str(design[1]), name, *[*means, "n/a", "n/a"][:4]])
    header = ["columns", "strength", "model", "found", "s", "TreeSHAP: found", "s"]
    print_table("Planted pairs among the first three", header, lines)


def forest_case(size: float, steepness: float) -> list[object]:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 6)), columns=list("abcdef"))
    truth = X["a"] + X["b"] + X["c"] + size * X["d"] * X["e"]
    y = steepness * truth + rng.logistic(size=len(X)) > 0
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    strengths = our_pairs(forest, X)["strength"]

    def clipped(rows: pd.DataFrame) -> np.ndarray:
        return forest.predict_proba(rows).clip(1e-6, 1 - 1e-6)

    naive = our_pairs(clipped, X)["strength"]
    return [
        "with d * e" if size else "additive",
        f"{steepness:g}",
        f"{np.mean(forest.predict_proba(X).min(axis=1) == 0):.0%}",
        *(
            f"{value:.2f}"
            for found in (strengths, naive)
            for value in (found["d", "e"], found.drop(("d", "e")).max())
        ),
    ]


def forests() -> None:
    cases = product([0, 1], [1, 30])
    header = ["truth", "steepness", "rows at 0 or 1", "d, e", "best other"]
    lines = in_processes(forest_case, cases)
    header += ["clipped: d, e", "best other"]
    print_table("Strengths in a random forest", header, lines)


if __name__ == "__main__":
    print_machine()
    parts = {part.__name__: part for part in (rows, pairs, forests)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
