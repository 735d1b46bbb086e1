"""Rankings, and how far they agree."""

import numpy as np
from scipy.stats import rankdata

from .._typing import Array
from .moments import divide


def ranks_of(importances: Array) -> Array:
    """Rank along the last axis, 1 for the largest. Ties share their average rank."""
    return rankdata(-importances, axis=-1)


def rank_correlations(ranks: Array) -> Array:
    """Return Spearman's correlation between rows of ranks: 0 for a row of ties."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    correlations = divide(products, np.sqrt(np.outer(*[np.diag(products)] * 2)))
    np.fill_diagonal(correlations, 1)
    return correlations


def stability(ranks: Array) -> float:
    """Return the mean correlation between different rows: NaN for a single row."""
    pairs = rank_correlations(ranks)[np.triu_indices(len(ranks), k=1)]
    return float(pairs.mean()) if len(pairs) else np.nan


def relative(table: Array) -> Array:
    """Scale each row so that its largest magnitude is 100."""
    return 100 * divide(table, np.abs(table).max(axis=1, keepdims=True))
