"""Tree benefit beside impurity importance, permutation importance and TreeSHAP.

Run ``python -m benchmarks.tree_benefit``, or name some parts: ``speed``,
``scaling`` or the name of a design.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import shap
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score

from sklearn_discern import TreeBenefitImportance

from ._measure import print_machine, print_table, seconds, verdict

Data = tuple[np.ndarray, np.ndarray]

N_ROWS, N_FEATURES, N_TRUE = 1000, 50, 5
N_SHAP_ROWS = 100
LEVELS = np.arange(2, N_FEATURES + 2)

inspect = TreeBenefitImportance.from_estimator


def noisy_labels(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Label rows by the sign of a signal plus noise of the same variance."""
    return signal / signal.std() + rng.normal(size=len(signal)) > 0


def standardized_sum(X: np.ndarray) -> np.ndarray:
    """Add up the true features, which come first, with equal effects."""
    true = X[:, :N_TRUE]
    return ((true - true.mean(axis=0)) / true.std(axis=0)).sum(axis=1)


def few_valued(n: int, rng: np.random.Generator, flipped: float = 0.1) -> Data:
    """Columns have 2 to 51 values; the five with the fewest are true."""
    X = rng.integers(LEVELS, size=(n, N_FEATURES)).astype(float)
    return X, noisy_labels(standardized_sum(X), rng) ^ (rng.random(n) < flipped)


def weak(n: int, rng: np.random.Generator) -> Data:
    """As `few_valued`, with 30% of the labels flipped instead of 10%."""
    return few_valued(n, rng, flipped=0.3)


def continuous(n: int, rng: np.random.Generator) -> Data:
    """As `weak`, but the true features are Gaussian: impurity's bias helps it."""
    X = rng.integers(LEVELS, size=(n, N_FEATURES)).astype(float)
    X[:, :N_TRUE] = rng.normal(size=(n, N_TRUE))
    return X, noisy_labels(standardized_sum(X), rng) ^ (rng.random(n) < 0.3)


def correlated(n: int, rng: np.random.Generator) -> Data:
    """All Gaussian; each true feature has three decoys that correlate at 0.9."""
    X = rng.normal(size=(n, N_FEATURES))
    decoys = slice(N_TRUE, 4 * N_TRUE)
    X[:, decoys] = 0.9 * np.tile(X[:, :N_TRUE], 3) + np.sqrt(0.19) * X[:, decoys]
    return X, noisy_labels(standardized_sum(X), rng)


def xor(n: int, rng: np.random.Generator) -> Data:
    """All Gaussian; the label is the exclusive-or of two signs, 10% flipped."""
    X = rng.normal(size=(n, N_FEATURES))
    return X, (X[:, 0] > 0) ^ (X[:, 1] > 0) ^ (rng.random(n) < 0.1)


def rare(n: int, rng: np.random.Generator) -> Data:
    """All Gaussian; one row in twenty is positive, so few splits change a label."""
    X = rng.normal(size=(n, N_FEATURES))
    score = standardized_sum(X) / np.sqrt(N_TRUE) + rng.normal(size=n)
    return X, score > np.quantile(score, 0.95)


DESIGNS = {
    design.__name__: design
    for design in (few_valued, weak, continuous, correlated, xor, rare)
} | {"rare_balanced": rare}


def tree_shap(forest: RandomForestClassifier, X: np.ndarray) -> np.ndarray:
    """Return the mean absolute SHAP value of each feature, over a few rows."""
    values = shap.TreeExplainer(forest).shap_values(X[:N_SHAP_ROWS])
    return np.abs(values[..., 1]).mean(axis=0)


def methods(
    forest: RandomForestClassifier, train: Data, test: Data
) -> dict[str, Callable[[], np.ndarray]]:
    """Return each way to score the features of one fitted forest."""

    def benefit(*rows: np.ndarray, **options: str) -> np.ndarray:
        return inspect(forest, *rows, **options).benefits_

    def permutation() -> np.ndarray:
        scoring = "balanced_accuracy" if forest.class_weight else None
        result = permutation_importance(forest, *test, scoring=scoring, random_state=0)
        return result.importances_mean

    return {
        "benefit, out of bag": partial(benefit, *train, evaluation="oob"),
        "benefit, held out": partial(benefit, *test),
        "benefit, held out, subtree": partial(benefit, *test, attribution="subtree"),
        "benefit, training": benefit,
        "impurity": lambda: forest.feature_importances_,
        "permutation, held out": permutation,
        "TreeSHAP": partial(tree_shap, forest, train[0]),
    }


def draw(design: str, seed: int) -> tuple[RandomForestClassifier, Data, Data]:
    """Return a fitted forest, its training rows and as many held-out rows."""
    X, y = DESIGNS[design](2 * N_ROWS, np.random.default_rng(seed))
    train, test = (X[:N_ROWS], y[:N_ROWS]), (X[N_ROWS:], y[N_ROWS:])
    class_weight = "balanced" if design == "rare_balanced" else None
    forest = RandomForestClassifier(class_weight=class_weight, random_state=seed)
    return forest.fit(*train), train, test


def recovery(design: str, n_seeds: int) -> None:
    """Print how well each method ranks the true features above the others."""
    is_true = np.arange(N_FEATURES) < (2 if design == "xor" else N_TRUE)
    aucs: dict[str, list[float]] = {}
    for seed in range(n_seeds):
        for name, method in methods(*draw(design, seed)).items():
            aucs.setdefault(name, []).append(roc_auc_score(is_true, method()))
    print_table(
        f"Design {design}, {n_seeds} seeds",
        ["method", "mean AUC", "lowest"],
        [[name, np.mean(values), np.min(values)] for name, values in aucs.items()],
    )
    if design == "few_valued":
        met = np.mean(aucs["benefit, out of bag"]) >= 0.98
        print(f"Target, AUC of at least 0.98 out of bag: {verdict(bool(met))}\n")


def speed() -> None:
    """Time every method on one forest."""
    times = {
        name: seconds(method, 2 if "permutation" in name else 5)
        for name, method in methods(*draw("few_valued", 0)).items()
    }
    ours = times["benefit, out of bag"]
    print_table(
        "Time on one forest",
        ["method", "seconds", "times out-of-bag benefit"],
        [[name, time, f"{time / ours:.1f}"] for name, time in times.items()],
    )
    met = times["permutation, held out"] >= 30 * ours
    print(f"Target, 30 times faster than permutation: {verdict(met)}\n")


def scaling() -> None:
    """Time out-of-bag benefits as rows and trees grow, beside one prediction."""
    table = []
    for n_rows, n_trees in [(2000, 20), (2000, 200), (20_000, 20), (100_000, 20)]:
        X, y = few_valued(n_rows, np.random.default_rng(0))
        forest = RandomForestClassifier(n_trees, n_jobs=-1, random_state=0).fit(X, y)
        forest.set_params(n_jobs=None)
        n_nodes = sum(tree.tree_.node_count for tree in forest)
        time = seconds(partial(inspect, forest, X, y, evaluation="oob"))
        per_item = 1e9 * time / (n_nodes + n_rows * n_trees)
        predict = seconds(partial(forest.predict, X))
        table.append([n_rows, n_trees, n_nodes, time, f"{per_item:.0f}", predict])
    header = ["rows", "trees", "nodes", "seconds", "ns an item", "predict, seconds"]
    print_table("Time against items: nodes + rows x trees", header, table)


def main() -> None:
    """Run the parts named on the command line, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    parts = {name: partial(recovery, name, args.seeds) for name in DESIGNS}
    parts |= {"speed": partial(speed), "scaling": partial(scaling)}
    if unknown := set(args.parts) - set(parts):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {list(parts)}")
    print_machine()
    for name in args.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
