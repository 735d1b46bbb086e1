"""Choose the places, typical of each class, at which a model is inspected.

They are rows with a class each, and a weight within that class.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._engine.blocks import Rows, dense, has_nan
from .._engine.moments import class_means
from .._input.features import compact_csr
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier

Ends = tuple[Array, Array]


def centroids(rows: Rows, ends: Ends) -> Rows:
    """Take the mean of each class that has rows."""
    present = np.unique(rows.codes)
    return Rows(np.clip(class_means(rows)[present], *ends), present, rows.n_classes)


def clusters(rows: Rows, ends: Ends, n_clusters: int, seed: int) -> Rows:
    """Take the k-means centres of each class, weighted by their rows."""
    found = np.zeros(len(rows.codes), dtype=np.intp)
    for code in np.unique(rows.codes):
        part = rows.take(members := rows.codes == code)
        scaled = _scaled(_filled(part), ends)
        found[members] = _k_means(scaled, part.weights, n_clusters, seed)
    pairs, codes = np.unique(
        np.column_stack([rows.codes, found]), axis=0, return_inverse=True
    )
    split = replace(rows, codes=codes.ravel(), n_classes=len(pairs))
    sizes = np.bincount(split.codes, split.weights)
    return Rows(centroids(split, ends).X, pairs[:, 0], rows.n_classes, sizes)


def learnt_prototypes(rows: Rows, seed: int) -> Rows:
    """Train a bidirectional network on the classes, and take its prototypes."""
    network = BidirectionalMLPClassifier(random_state=seed)
    with warnings.catch_warnings():
        # The user cannot set its max_iter, and prototypes settle long before it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(_filled(rows), rows.codes, sample_weight=rows.weights)
    return Rows(network.prototypes_, network.classes_, rows.n_classes)


def _filled(labelled: Rows) -> Matrix:
    """Replace NaN by the mean of its class, or else by that of all the rows."""
    rows, groups = labelled.X, labelled.codes
    if not has_nan(rows):
        return rows
    overall = np.nan_to_num(class_means(labelled.pooled()))
    means = class_means(labelled)
    means = np.where(np.isnan(means), overall, means)
    if not sparse.issparse(rows):
        return np.where(np.isnan(rows), means[groups], rows)
    cells = rows.tocoo(copy=True)
    missing = np.isnan(cells.data)
    cells.data[missing] = means[groups[cells.row[missing]], cells.col[missing]]
    return cells.tocsr()


def _scaled(rows: Matrix, ends: Ends) -> Matrix:
    """Divide the varying columns by their ranges, so that units do not matter."""
    low, high = ends
    varying = np.flatnonzero(high > low)
    spans = (high - low)[varying]
    if not sparse.issparse(rows):
        return (dense(rows[:, varying]) - low[varying]) / spans
    rows = rows[:, varying]
    rows.data = rows.data / spans[rows.indices]
    return compact_csr(rows)


def _k_means(rows: Matrix, weights: Matrix, n_clusters: int, seed: int) -> Array:
    """Label the rows by cluster, whatever their order."""
    labels = np.zeros(rows.shape[0], dtype=np.intp)
    if rows.shape[1]:
        order = np.argsort(rows @ np.log(np.arange(rows.shape[1]) + np.pi))
        model = KMeans(min(n_clusters, len(order)), n_init=3, random_state=seed)
        with warnings.catch_warnings():
            # Too few distinct rows leave a cluster empty, and it gives no position.
            warnings.simplefilter("ignore", ConvergenceWarning)
            labels[order] = model.fit_predict(rows[order], sample_weight=weights[order])
    return labels
