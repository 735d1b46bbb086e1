"""Stratified draws of rows, which do not depend on how the classes are named."""

import numpy as np

from .._typing import Array


def stratified_sample(
    codes: Array, fraction: float, rng: np.random.RandomState, *, at_least: int = 1
) -> Array:
    """Return a mask of the same fraction of each class, and `at_least` of its rows."""
    quotas = np.maximum(np.rint(fraction * np.bincount(codes + 1)), at_least)
    return (shuffled_ranks(codes, rng) < quotas[codes + 1]) & (codes >= 0)


def shuffled_ranks(codes: Array, rng: np.random.RandomState) -> Array:
    """Number the rows of each class 0, 1, ... in a random order."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts = np.bincount(codes + 1)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks
