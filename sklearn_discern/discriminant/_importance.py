"""The importance of each feature, from the structure matrix."""

import numpy as np
from scipy.spatial.distance import cdist

from .._engine.arithmetic import divide
from .._input.encoding import TableEncoder
from .._typing import Array
from ._analysis import Analysis
from ._canonical import class_moments


def importances(
    analysis: Analysis,
    threshold: float | None,
    n_functions: int,
    encoder: TableEncoder | None = None,
) -> Array:
    """Score the columns of an analysis, or their sources if an `encoder` made them."""
    functions = analysis.functions
    structure, sources = functions.structure, np.arange(len(functions.structure))
    if encoder is not None:
        structure, sources = _whitened_structure(analysis, encoder), encoder.sources_
    if threshold is None:
        errors = _squared_errors(analysis)
        found = _pairwise_rule(structure, sources, functions.centroids, errors)
    else:
        ratios = functions.variance_ratios
        found = _paper_rule(structure, sources, ratios, threshold, n_functions)
    return found.clip(0, 1)


def _paper_rule(
    structure: Array, sources: Array, ratios: Array, threshold: float, n_functions: int
) -> Array:
    """Apply Nejad and Gedeon's rule, given each function's share of the variance.

    `structure` has the shape (n_columns, n_components), and `sources` gives the
    feature of each column. A feature of several uncorrelated columns loads on a
    function by its multiple correlation with it.
    """
    squares = np.zeros((sources.max() + 1, len(ratios)))
    np.add.at(squares, sources, structure**2)
    loadings = np.sqrt(squares)
    if len(ratios) and ratios[0] > threshold:
        return loadings[:, 0]
    return loadings[:, :n_functions] @ ratios[:n_functions]


def _pairwise_rule(
    structure: Array, sources: Array, centroids: Array, errors: Array
) -> Array:
    """Average (S d)^2 / (|d|^2 + 1) over the differences d between two centroids.

    That is the squared loading on the function of that pair of classes, damped if the
    pair overlaps. A feature of several uncorrelated columns gets their sum, less what
    chance gives to all but the first. `errors` are the `_squared_errors`.
    """
    n_classes = len(centroids)
    pair_weights = 1 / (cdist(centroids, centroids, "sqeuclidean") + 1)
    pair_weights /= n_classes * (n_classes - 1) / 2
    np.fill_diagonal(pair_weights, 0)
    # The weighted sum of (m_a - m_b)^2 over the pairs is m' L m, for a Laplacian L.
    class_weights = pair_weights.sum(axis=1)
    laplacian = np.diag(class_weights) - pair_weights
    means = (centroids - np.median(centroids, axis=0)) @ structure.T
    by_column = np.sum(means * (laplacian @ means), axis=0).clip(0)
    return _sum_beyond_chance(by_column, class_weights @ errors, sources)


def _squared_errors(analysis: Analysis) -> Array:
    """Return each class mean's variance, (n_classes, n_columns), in pooled ones."""
    moments = analysis.unscreened
    sizes = moments.shares[:, None] * moments.n
    units = divide(moments.classes.spans, moments.deviations) ** 2
    return divide(analysis.variances * units, sizes - 1)


def _whitened_structure(analysis: Analysis, encoder: TableEncoder) -> Array:
    """Give the loadings that the columns of each category would have, if whitened.

    A filled number and the marker of its gaps are uncorrelated as they are.
    """
    structure = analysis.functions.structure.copy()
    for j in encoder.levels_:
        if len(own := np.flatnonzero(encoder.sources_ == j)) > 1:
            within = class_moments(analysis.rows.columns(own)).within
            structure[own] = within.power(-0.5, analysis.shrinkage, structure[own])
    return structure


def _sum_beyond_chance(values: Array, chances: Array, sources: Array) -> Array:
    """Sum the values of each feature's columns, at the chance level of one column.

    So neither many levels nor a level of a single row make noise look important. A
    sum that is below its own chance level is scaled down, and so stays positive.
    """
    total, chance = np.bincount(sources, values), np.bincount(sources, chances)
    features, firsts = np.unique(sources, return_index=True)
    allowed = np.bincount(features, chances[firsts])
    excess = (chance - allowed) * np.minimum(divide(total, chance), 1)
    return total - excess
