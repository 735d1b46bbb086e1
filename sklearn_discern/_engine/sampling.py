"""Stratified draws of rows, which do not depend on how the classes are named."""

import numpy as np

from .._typing import Array


def stratified_sample(codes: Array, quotas: Array, rng: np.random.RandomState) -> Array:
    """Return a mask of at most `quotas[k]` rows of each class k."""
    return (shuffled_ranks(codes, rng) < quotas[codes]) & (codes >= 0)


def proportional_quotas(codes: Array, fraction: float, at_least: int = 1) -> Array:
    """Give each class the same fraction of its rows, and `at_least` of them."""
    return np.maximum(np.rint(fraction * np.bincount(codes + 1)[1:]), at_least)


def capped_quotas(codes: Array, size: int, at_least: int) -> Array:
    """Share out about `size` rows, thinning only the largest classes."""
    counts = np.sort(np.bincount(codes + 1)[1:])
    cap = np.max((size - np.cumsum(counts) + counts) // np.arange(len(counts), 0, -1))
    return np.full(len(counts), max(cap, at_least))


def shuffled_ranks(codes: Array, rng: np.random.RandomState) -> Array:
    """Number the rows of each class 0, 1, ... in a random order."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    counts = np.bincount(codes + 1)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks
