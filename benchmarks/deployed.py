"""Whether movement finds an overfitted column: ``python -m benchmarks.deployed``."""

from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from sklearn_discern import SeparationImportance

from ._data import MESSY, load_messy
from ._measure import in_processes, print_machine, print_table

N_LEVELS, N_RUNS = 200, 10
# Splits on sets of levels overfit a category. XGBoost 3.5 makes them only on request.
OVERFITTED = XGBClassifier(n_jobs=1, enable_categorical=True, max_cat_to_onehot=4)
REGULARISED = LGBMClassifier(
    learning_rate=0.05, num_leaves=8, min_child_samples=40, n_jobs=1, verbose=-1
)

Frame: TypeAlias = pd.DataFrame


def load(name: str) -> tuple[Frame, np.ndarray]:
    """Return a frame with its text as categories, and numbered labels."""
    X, labels = load_messy(name)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X, np.unique(labels, return_inverse=True)[1]


def named(found: SeparationImportance) -> set[str]:
    """Return the columns that it calls overfitted."""
    return set(found.importance_names_[found.is_overfitted_])


def inspect_once(name: str, seed: int) -> list[float]:
    """Inspect an overfitted model with a planted column, and a sound one without."""
    X, y = load(name)
    split = partial(train_test_split, test_size=0.5, random_state=seed)
    train, rest = split(np.arange(len(y)), stratify=y)
    held = split(rest, stratify=y[rest])[0]

    def inspect(model: Any, X: Frame, rows: np.ndarray) -> SeparationImportance:
        return SeparationImportance.from_estimator(
            model, X.iloc[rows], y[rows], random_state=seed
        )

    batch = np.random.default_rng(seed).integers(N_LEVELS, size=len(y))
    planted = X.assign(batch=pd.Categorical(batch.astype(str)))
    found = inspect(clone(OVERFITTED).fit(planted.iloc[train], y[train]), planted, held)
    sound = clone(REGULARISED).fit(X.iloc[train], y[train])
    suspects = named(inspect(sound, X, held))
    helping = X.columns[inspect(sound, X, rest).pvalues_ < 0.01] if suspects else []
    sizes = 100 * found.movements_[-1], 100 * found.shares_[-1]
    return [
        *sizes,
        "batch" in named(found),
        bool(suspects),
        bool(suspects & {*helping}),
    ]


def movement(n_runs: int) -> None:
    """Print how often the summary names a planted column, and one that helps."""
    runs = in_processes(inspect_once, product(MESSY, range(n_runs)))
    table = [
        [name, *(f"{x:z.1f}" for x in rows[:, :2].mean(axis=0))]
        + [f"{x:.0f}" for x in rows[:, 2:].sum(axis=0)]
        for name, rows in zip(MESSY, np.reshape(runs, (-1, n_runs, 5)), strict=True)
    ]
    header = ["frame", "movement", "share", "named", "sound: any", "sound: helpful"]
    print_table(f"A planted column, and a sound model, in {n_runs} runs", header, table)


if __name__ == "__main__":
    print_machine()
    movement(N_RUNS)
