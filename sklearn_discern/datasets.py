"""The data sets of Voulgaris's experiments."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from sklearn.utils import check_random_state

from ._input.options import check_number
from ._typing import Array, Seed

__all__ = ["make_balance_scale", "make_overlapping_features"]


def make_balance_scale() -> tuple[Array, Array]:
    """Build Siegler's balance scale data: every weight and distance from 1 to 5.

    Returns
    -------
    X : ndarray of shape (625, 4)
        Left weight, left distance, right weight and right distance.
    y : ndarray of shape (625,)
        1 if the scale tips left, -1 if it tips right, and 0 if it balances.

    Examples
    --------
    >>> from sklearn_discern.datasets import make_balance_scale
    >>> X, y = make_balance_scale()
    >>> X.shape, int((y == 0).sum())
    ((625, 4), 49)
    """
    X = np.array(list(product(range(1, 6), repeat=4)), dtype=float)
    return X, np.sign(X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3]).astype(int)


def make_overlapping_features(
    n_samples: int = 3000,
    *,
    separations: Sequence[float] | Array,
    n_classes: int = 3,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Draw independent Gaussian columns whose classes overlap by chosen amounts.

    Parameters
    ----------
    n_samples : int, default=3000
        The number of rows, shared evenly among the classes.
    separations : array-like of shape (n_features,)
        For each column, the gap between the means of neighbouring classes, in
        standard deviations. Class k has mean ``k * separation`` and variance 1.
    n_classes : int, default=3
        The number of classes.
    random_state : int, RandomState instance or None, default=None
        Seeds the values and the order of the rows.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The features.
    y : ndarray of shape (n_samples,)
        The classes, numbered from 0.

    Examples
    --------
    >>> from sklearn_discern.datasets import make_overlapping_features
    >>> X, y = make_overlapping_features(separations=[0, 1, 4], random_state=0)
    >>> X.shape
    (3000, 3)
    """
    check_number(n_classes, "n_classes", 2, integer=True)
    check_number(n_samples, "n_samples", n_classes, integer=True)
    gaps = np.atleast_1d(np.asarray(separations, dtype=float))
    if gaps.ndim != 1 or not gaps.size or not np.isfinite(gaps).all():
        raise ValueError(
            f"separations must be finite numbers, one a column; got {separations!r}."
        )
    rng = check_random_state(random_state)
    y = rng.permutation(n_samples) % n_classes
    return rng.standard_normal((n_samples, len(gaps))) + np.outer(y, gaps), y
