"""Choose the places, typical of each class, at which a model is inspected.

They are rows with a class each, and a weight within that class.
"""

from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer

from .._engine.blocks import Rows
from .._engine.moments import class_means
from .._engine.sampling import capped_quotas, stratified_sample
from .._models.default_steps import RangeScaler
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier
from ._probe import Ends, Probe

# A sample has at most this many rows, and fewer if it would take more than this many
# values to move each of their cells.
_SAMPLE_ROWS, _SAMPLE_VALUES = 400, 2 * 10**7


def sample_rows(rows: Rows, probe: Probe) -> Array:
    """Return a mask of some rows of each class: the same ones each time."""
    size = min(_SAMPLE_ROWS, _SAMPLE_VALUES // (rows.X.shape[1] * probe.cost))
    quotas = capped_quotas(rows.codes, size, at_least=5)
    return stratified_sample(rows.codes, quotas, np.random.RandomState(0))


def centroids(rows: Rows, ends: Ends) -> Rows:
    """Take the mean of each class that has rows."""
    present = np.unique(rows.codes)
    return Rows(np.clip(class_means(rows)[present], *ends), present, rows.n_classes)


def clusters(rows: Rows, ends: Ends, n_clusters: int, seed: int) -> Rows:
    """Take the k-means centres of each class, weighted by their rows."""
    scaler = RangeScaler(keep_zeros=True).set_output(transform="default")
    scaled = replace(rows, X=scaler.fit_transform(rows.X))
    found = np.zeros(len(rows.codes), dtype=np.intp)
    for code in np.unique(rows.codes):
        part = scaled.take(members := rows.codes == code)
        found[members] = _k_means(_filled(part.X), part.row_weights, n_clusters, seed)
    pairs, codes = np.unique(
        np.column_stack([rows.codes, found]), axis=0, return_inverse=True
    )
    split = replace(rows, codes=codes.ravel(), n_classes=len(pairs))
    sizes = np.bincount(split.codes, split.weights)
    return Rows(centroids(split, ends).X, pairs[:, 0], rows.n_classes, sizes)


def prototypes(rows: Rows, probe: Probe, seed: int) -> Rows:
    """Take a bidirectional network's prototypes: the model's own, if it has them."""
    if (own := probe.prototypes()) is not None:
        return Rows(own, np.arange(len(own)), rows.n_classes)
    network = BidirectionalMLPClassifier(random_state=seed)
    # Prototypes settle long before the loss does, so running out of passes is no news.
    network._fit(_filled(rows.X), rows.codes, rows.weights)
    return Rows(network.prototypes_, network.classes_, rows.n_classes)


def _filled(X: Matrix) -> Matrix:
    """Replace NaN by the mean of its column."""
    imputer = SimpleImputer(keep_empty_features=True).set_output(transform="default")
    return imputer.fit_transform(X.astype(float))


def _k_means(X: Matrix, weights: Array, n_clusters: int, seed: int) -> Array:
    """Label rescaled rows by cluster, whatever their order."""
    keys = X @ np.log(np.arange(X.shape[1]) + np.pi)  # which differ if the rows do
    order = np.argsort(keys)
    # KMeans warns if it is asked for more clusters than there are distinct rows.
    count = min(n_clusters, len(np.unique(keys.round(6))))
    model = KMeans(count, n_init=3, random_state=seed)
    labels = model.fit_predict(X[order], sample_weight=weights[order])
    return labels[np.argsort(order)]
