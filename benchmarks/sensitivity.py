"""Positional sensitivity and the bidirectional network, beside their peers.

Name the parts to run, or none for all: speed, memory, recovery, steps, accuracy.
"""

import sys
import warnings
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

from sklearn_discern import BidirectionalMLPClassifier, PositionalSensitivity

from ._data import load_tabular
from ._measure import peak_bytes, print_machine, print_table, seconds

inspect = PositionalSensitivity.from_estimator


def speed() -> None:
    """Time the inspection of one fitted network on digits."""
    import shap

    X, y = load_tabular("digits")
    X = X / 16
    model = MLPClassifier(100, max_iter=500, random_state=0).fit(X, y)
    centroids = inspect(model, X, y).positions_

    def kernel_shap(background: object, repeat: int) -> float:
        explainer = shap.KernelExplainer(model.predict_proba, background)
        return seconds(lambda: explainer.shap_values(centroids, silent=True), repeat)

    def ours(**params: str) -> float:
        return seconds(lambda: inspect(model, X, y, **params), 10)

    rows, table = ours(positions="samples", method="gradient"), ours()
    permutation = seconds(
        lambda: permutation_importance(model, X, y, random_state=0), 1
    )
    cases = [("gradient at every row", rows, "permutation_importance", permutation)]
    for name, background, repeat in [
        ("1 mean", shap.kmeans(X, 1), 1),
        ("100 rows", shap.sample(X, 100, random_state=0), 1),
    ]:
        peer = kernel_shap(background, repeat)
        cases.append(("the default table", table, f"KernelSHAP, {name}", peer))
    print_table(
        "Digits, 100 hidden units",
        ["task", "ms", "peer", "peer's ms", "ratio"],
        [
            [task, f"{a * 1e3:.1f}", peer, f"{b * 1e3:.0f}", f"{b / a:.0f}"]
            for task, a, peer, b in cases
        ],
    )


def memory() -> None:
    """Measure what inspection allocates for 100,000 x 1,000 and ten classes."""
    rng = np.random.default_rng(0)
    X, y = rng.random((100_000, 1000), dtype=np.float32), np.arange(100_000) % 10
    model = MLPClassifier(100, max_iter=1, random_state=0).fit(X[:1000], y[:1000])
    rows = []
    for positions, method in [("auto", "dither"), ("samples", "gradient")]:
        work = partial(inspect, model, X, y, positions=positions, method=method)
        result = work().position_sensitivities_.nbytes
        sizes = [f"{size / 1e6:.0f}" for size in (peak_bytes(work), result)]
        rows.append([positions, method, f"{seconds(work, 1):.1f}", *sizes])
    header = ["positions", "method", "seconds", "peak MB", "of which the result"]
    print_table("Inspecting 100,000 x 1,000", header, rows)

    y, shape = np.arange(20_000) % 2, (20_000, 29_999)
    noise = sparse.coo_array(
        (rng.normal(size=400_000), tuple(rng.integers(shape, size=(400_000, 2)).T)),
        shape,
    )
    X = sparse.hstack([2.0 * y[:, None] - 1, noise], format="csr")
    work = partial(PositionalSensitivity(random_state=0).fit, X, y)
    row = [f"{seconds(work, 1):.1f}", f"{peak_bytes(work) / 1e6:.0f}"]
    title = "The default network on sparse 20,000 x 30,000"
    print_table(title, ["seconds", "peak MB"], [row])


def lobed_classes(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shift class k in features 3k to 3k + 2; classes 2 and 3 to either side."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(4), 300)
    signs = np.where(y >= 2, rng.choice([-1, 1], len(y)), 1)
    own = np.arange(20) // 3 == np.arange(4)[:, None]
    return rng.normal(size=(len(y), 20)) + 3 * signs[:, None] * own[y], y, own


def recovery() -> None:
    """Count each class's own features among its top three."""
    hits: dict[str, list[np.ndarray]] = {
        name: [] for name in ("auto", "centroids", "bidirectional", "clusters")
    }
    for seed in range(3):
        X, y, own = lobed_classes(seed)
        model = MLPClassifier(30, solver="lbfgs", alpha=1, random_state=0).fit(X, y)
        for positions, found in hits.items():
            inspector = inspect(model, X, y, positions=positions, random_state=0)
            top = np.argsort(-inspector.class_importances_)[:, :3]
            found.append(np.take_along_axis(own, top, axis=1).mean(axis=1))
    rows = [[name, *np.mean(found, axis=0)] for name, found in hits.items()]
    header = ["positions", "class 0", "class 1", "class 2 (lobed)", "class 3 (lobed)"]
    print_table("Share of own features recovered", header, rows)


def steps() -> None:
    """Ask models that are flat in places about the one column that sets the class."""
    rng = np.random.default_rng(0)
    y, noise = np.arange(1000) % 2, rng.normal(size=(1000, 8))
    columns = {"0/1": y, "continuous": noise[:, 0] + 6 * y}
    bins = make_column_transformer(
        (KBinsDiscretizer(2, strategy="uniform"), [0]), remainder="passthrough"
    )
    models = {
        "forest": RandomForestClassifier(50, random_state=0),
        "boosting": HistGradientBoostingClassifier(max_iter=30),
        "bins": make_pipeline(bins, LogisticRegression()),
    }
    rows = []
    for (name, model), (kind, column) in product(models.items(), columns.items()):
        X = np.column_stack([column, noise[:, 1:]])
        rows.append([name, kind])
        model.fit(X, y)
        for positions in ("auto", "centroids"):
            found = inspect(model, X, y, positions=positions)
            rows[-1].append(f"{found.feature_importances_[0]:.2f}")
    header = ["model", "column", "auto", "centroids"]
    print_table("Importance of the column that sets the class", header, rows)


def accuracy() -> None:
    """Cross-validate the bidirectional network beside MLPClassifier."""
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    models = [
        BidirectionalMLPClassifier(random_state=0),
        make_pipeline(StandardScaler(), MLPClassifier(max_iter=500, random_state=0)),
    ]
    rows = []
    for name in ("iris", "wine", "digits", "breast_cancer", "sonar", "vehicle"):
        X, y = load_tabular(name)
        ours, peer = (
            cross_validate(model, X, y, cv=folds, return_estimator=True)
            for model in models
        )
        own = [m.predict(m.prototypes_) == m.classes_ for m in ours["estimator"]]
        scores = [run["test_score"].mean() for run in (ours, peer)]
        times = [f"{run['fit_time'].mean():.2f}" for run in (ours, peer)]
        rows.append([name, *scores, np.mean(own), *times])
    header = ["data", "bidirectional", "MLP", "own class", "s", "MLP's s"]
    print_table("Accuracy, prototypes and time of a fit", header, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print_machine()
    parts = {x.__name__: x for x in (speed, memory, recovery, steps, accuracy)}
    for name in sys.argv[1:] or parts:
        parts[name]()
