"""Tree benefit beside each library's own gain, TreeSHAP and permutation importance.

Run as ``python -m benchmarks.tree_benefit``. It inspects models that are already
fitted; benchmarks/selectors.py measures the default forest as a selector.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from sklearn_discern import TreeBenefitImportance

from ._designs import DESIGNS, N_FEATURES, N_ROWS, Data, train_and_test, true_features
from ._measure import in_processes, print_machine, print_table, quietly, seconds

MODELS = {
    "forest": RandomForestClassifier,
    "histogram": HistGradientBoostingClassifier,
    "LightGBM": partial(LGBMClassifier, importance_type="gain", n_jobs=1, verbose=-1),
    "XGBoost": partial(XGBClassifier, importance_type="total_gain", n_jobs=1),
}
N_REPEATS = 5  # permutation_importance's default
N_SHAP_ROWS = 50


def benefit(model: Any, *rows: np.ndarray, **options: str) -> np.ndarray:
    """Return the benefits of a fitted model."""
    return TreeBenefitImportance.from_estimator(model, *rows, **options).benefits_


def tree_shap(model: Any, X: np.ndarray) -> np.ndarray:
    """Return the mean absolute SHAP value of each feature, over a few rows."""
    values = shap.TreeExplainer(model).shap_values(X[:N_SHAP_ROWS])
    return np.abs(values[..., 1] if values.ndim == 3 else values).mean(axis=0)


def permutation(model: Any, X: np.ndarray, y: np.ndarray, repeats: int) -> np.ndarray:
    """Return the rise in log-loss when a column is shuffled.

    This is scikit-learn's method, with the shuffled copies predicted in one call.
    """
    rng, rises = np.random.default_rng(0), []

    def loss(rows: np.ndarray) -> float:
        p = model.predict_proba(rows)[:, 1].astype(float).reshape(-1, len(y))
        return -np.log(np.maximum(np.where(y, p, 1 - p), np.finfo(float).eps)).mean()

    copies = np.tile(X, (repeats, 1))
    whole = loss(copies)
    for j, column in enumerate(X.T):
        copies[:, j] = np.concatenate([rng.permutation(column) for _ in range(repeats)])
        rises.append(loss(copies) - whole)
        copies[:, j] = np.tile(column, repeats)
    return np.array(rises)


def methods(
    name: str, model: Any, train: Data, test: Data
) -> dict[str, Callable[[], np.ndarray]]:
    """Return each way to score the features of one fitted model."""
    found = {"benefit, held out": partial(benefit, model, *test)}
    if name == "forest":
        found["benefit, out of bag"] = partial(benefit, model, *train)
        found["errors, held out"] = partial(benefit, model, *test, measure="errors")
    found["benefit, training"] = partial(benefit, model, *train, evaluation="train")
    if name != "histogram":
        found["own gain"] = lambda: model.feature_importances_
    found["TreeSHAP"] = partial(tree_shap, model, test[0])
    found["permutation"] = partial(permutation, model, *test, N_REPEATS)
    return found


def aucs(name: str, design: str, seed: int) -> dict[str, float]:
    """Fit one model, and score how each method ranks the true features."""
    train, test = train_and_test(design, seed)
    model = MODELS[name](random_state=seed).fit(train[0], train[1].astype(int))
    return {
        label: roc_auc_score(true_features(design), method())
        for label, method in methods(name, model, train, test).items()
    }


def recovery(args: argparse.Namespace) -> None:
    """Print the AUC of each method for each model and design."""
    table = []
    for name in args.models:
        seeds = range(args.seeds)
        cases = [
            (aucs, name, design, seed) for design in args.designs for seed in seeds
        ]
        runs = (
            in_processes(quietly, cases)
            if args.jobs > 1
            else [quietly(*x) for x in cases]
        )
        for label in runs[0]:
            means = np.reshape([run[label] for run in runs], (-1, args.seeds)).mean(1)
            table.append([name, label, *means, means.mean()])
    print_table(
        "Finding the true features", ["model", "method", *args.designs, "mean"], table
    )


def timings(name: str, model: Any, X: np.ndarray, y: np.ndarray) -> list[Any]:
    """Time the benefit, one prediction and scikit-learn's permutation importance."""
    ours = seconds(partial(benefit, model, X, y), 2)
    predict = seconds(partial(model.predict_proba, X), 2)

    def score(model: Any, column: np.ndarray, y: np.ndarray) -> float:
        return -log_loss(y, model.predict_proba(X))

    # It predicts once, and then once for each repeat of each column: here twice in all.
    once = partial(permutation_importance, scoring=score, n_repeats=1)
    each = seconds(partial(once, model, X[:, :1], y), 1) / 2
    permuted = each * (1 + N_REPEATS * N_FEATURES)
    ratios = f"{ours / predict:.1f}", f"{permuted / ours:.0f}"
    return [name, len(y), ours, predict, f"{permuted:.1f}", *ratios]


def speed(args: argparse.Namespace) -> None:
    """Print the times on few and on many held-out rows."""
    (X, y), test = train_and_test("few_valued", 0, args.rows)
    table = []
    with threadpool_limits(1):
        for name in args.models:
            model = MODELS[name](random_state=0).fit(X[:N_ROWS], y[:N_ROWS].astype(int))
            for n_rows in N_ROWS, args.rows:
                table.append(timings(name, model, *(x[:n_rows] for x in test)))
    header = ["model", "rows", "benefit", "predict_proba", "permutation"]
    print_table(
        "Seconds", [*header, "benefit / predict", "permutation / benefit"], table
    )


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--jobs", type=int, choices=[1, 2], default=2)
    args = parser.parse_args()
    print_machine()
    recovery(args)
    speed(args)


if __name__ == "__main__":
    main()
