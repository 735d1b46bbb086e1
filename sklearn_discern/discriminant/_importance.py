"""The importance of each feature, from the structure matrix."""

import numpy as np
from scipy.spatial.distance import cdist

from .._engine.blocks import Rows
from .._engine.moments import divide
from .._typing import Array
from ._canonical import ClassMoments, class_moments


def paper_importances(
    structure: Array, sources: Array, shares: Array, threshold: float, n_functions: int
) -> Array:
    """Apply Nejad and Gedeon's rule, given each function's share of the variance.

    `structure` has the shape (n_columns, n_components), and `sources` gives the
    feature of each column. A feature of several uncorrelated columns loads on a
    function by its multiple correlation with it.
    """
    squares = np.zeros((sources.max() + 1, len(shares)))
    np.add.at(squares, sources, structure**2)
    loadings = np.sqrt(squares)
    if len(shares) and shares[0] > threshold:
        return loadings[:, 0]
    return loadings[:, :n_functions] @ shares[:n_functions]


def pairwise_importances(
    structure: Array, sources: Array, centroids: Array, errors: Array
) -> Array:
    """Average (S d)^2 / (|d|^2 + 1) over the differences d between two centroids.

    That is the squared loading on the function of that pair of classes, damped if the
    pair overlaps. A feature of several uncorrelated columns gets their sum, less what
    chance gives to all but the first. `errors` are the `squared_errors`.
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


def squared_errors(moments: ClassMoments, variances: Array) -> Array:
    """Return the variance of each class's mean of each column, in pooled variances.

    `variances`, of shape (n_classes, n_columns), are the `relative_variances`.
    """
    sizes = moments.shares[:, None] * moments.n
    units = divide(moments.classes.spans, moments.deviations) ** 2
    return divide(variances * units, sizes - 1)


def decorrelate(
    structure: Array, rows: Rows, categories: list[Array], shrinkage: float
) -> Array:
    """Give the loadings that the columns of each category would have, if whitened.

    `categories` lists the positions of each one's columns. A filled number and the
    marker of its gaps are uncorrelated as they are.
    """
    structure = structure.copy()
    for columns in categories:
        if len(columns) > 1:
            within = class_moments(rows.columns(columns)).within
            structure[columns] = within.power(-0.5, shrinkage, structure[columns])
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
    return (total - excess).clip(0)
