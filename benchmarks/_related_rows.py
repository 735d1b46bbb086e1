"""Noise whose rows are related in the ways that pass for signal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

WIDTH = 8


class Drawn(NamedTuple):
    """Rows and their two classes, with any groups, weights or folds of their own."""

    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    cv: Any = None


def draw(design: str, seed: int, shift: float = 0.0) -> Drawn:
    """Draw a design. Its first column differs between the classes by `shift`."""
    return DESIGNS[design](np.random.default_rng(seed), shift)


def _frame(noise: np.ndarray, y: np.ndarray, shift: float) -> pd.DataFrame:
    X = pd.DataFrame(noise).add_prefix("x")
    return X.assign(x0=X["x0"] + shift * y)


def _copied(
    rng: np.random.Generator, shift: float, rare: int, rows: np.ndarray
) -> Drawn:
    y = rng.permutation(np.arange(300) < rare).astype(int)
    rows = rng.permutation(np.argsort(-y, kind="stable")[rows])
    X = _frame(rng.normal(size=(300, WIDTH)), y, shift)
    return Drawn(X.iloc[rows].reset_index(drop=True), y[rows])


def _grouped(
    rng: np.random.Generator, shift: float, sizes: np.ndarray, rates: np.ndarray
) -> Drawn:
    """The columns range from varying only within groups to varying only between."""
    groups = rng.permutation(len(sizes)).repeat(sizes)
    y = (rng.random(len(groups)) < rates.repeat(sizes)).astype(int)
    between = np.array([0.5, 0, 0.5, 0.5, 0.9, 1, 1, 1])
    noise = np.sqrt(between) * rng.normal(size=(len(sizes), WIDTH))[groups]
    noise += np.sqrt(1 - between) * rng.normal(size=noise.shape)
    return Drawn(_frame(noise, y, shift), y, groups)


def _many_levels(rng: np.random.Generator, shift: float) -> Drawn:
    y = rng.integers(2, size=600)
    words = {f"x{j}": rng.integers(100, size=600).astype(str) for j in range(1, 4)}
    return Drawn(_frame(rng.normal(size=(600, 1)), y, shift).assign(**words), y)


def _coarse(rng: np.random.Generator, shift: float) -> Drawn:
    y = rng.integers(2, size=300)
    return Drawn(_frame(rng.normal(size=(300, 4)), y, shift).gt(shift / 2) * 1, y)


def _oversampled(rng: np.random.Generator, shift: float) -> Drawn:
    return _copied(rng, shift, 50, np.r_[:300, rng.integers(50, size=200)])


def _numbered(rng: np.random.Generator, shift: float) -> Drawn:
    X, y, *_ = _oversampled(rng, shift)
    return Drawn(X.assign(row=np.argsort(np.argsort(y, kind="stable"))), y)


def _default_row(rng: np.random.Generator, shift: float) -> Drawn:
    """With a shift, the signal is that the rows of zeros are all of one class."""
    is_default = rng.random(400) < 0.3
    y = (
        rng.random(400) < np.where(is_default, 1, 0.1)
        if shift
        else rng.random(400) < 0.4
    ) * 1
    return Drawn(
        _frame(rng.lognormal(size=(400, WIDTH)) * ~is_default[:, None], y, 0), y
    )


def _flags(rng: np.random.Generator, shift: float) -> Drawn:
    y, rows = (np.arange(200) < 25) * 1, np.r_[:200, rng.integers(25, size=150)]
    X = _frame(rng.normal(size=(200, 12)), y, shift).gt(1.04) * 1
    return Drawn(X.iloc[rows].reset_index(drop=True), y[rows])


def _weighted(rng: np.random.Generator, shift: float) -> Drawn:
    X, y, *_ = _copied(rng, shift, 150, np.arange(300))
    weights = rng.lognormal(size=300)
    X.iloc[:, 1:] = X.iloc[:, 1:].mul(weights, axis=0).add(weights, axis=0)
    return Drawn(X, y, weights=weights)


def _repeated(rng: np.random.Generator, shift: float) -> Drawn:
    y = np.arange(60) % 2
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=4, random_state=0)
    return Drawn(_frame(rng.normal(size=(60, WIDTH)), y, shift), y, cv=cv)


DESIGNS: dict[str, Callable[[np.random.Generator, float], Drawn]] = {
    "plain": lambda rng, shift: _copied(rng, shift, 150, np.arange(300)),
    "oversampled": _oversampled,
    "bootstrapped": lambda rng, shift: _copied(
        rng, shift, 150, rng.integers(300, size=300)
    ),
    "groups": lambda rng, shift: _grouped(
        rng, shift, np.full(60, 5), np.arange(60) % 2
    ),
    "sizes": lambda rng, shift: _grouped(
        rng, shift, np.repeat([1, 6], [20, 100]), np.repeat([1, 0], [20, 100])
    ),
    "mixed": lambda rng, shift: _grouped(
        rng, shift, rng.integers(3, 8, 60), rng.beta(0.5, 0.5, 60)
    ),
    "category": _many_levels,
    "coarse": _coarse,
    "default": _default_row,
    "join": lambda rng, shift: _copied(
        rng, shift, 150, rng.permutation(300).repeat(1 + 100 // np.arange(1, 301))
    ),
    "numbered": _numbered,
    "flags": _flags,
    "weights": _weighted,
    "repeated": _repeated,
}
