"""Choose the places, typical of each class, at which a model is inspected.

They are rows with a class each, and a weight within that class.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from .._engine.blocks import Rows, dense, has_nan
from .._engine.moments import class_means, divide
from .._models.default_steps import fit_default_steps
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier
from ._columns import Ends
from ._probe import Probe

# A class is tried at up to this many places, each the mean of a few close rows.
_N_PLACES, _N_CLOSE = 60, 5

# The model knows a class if it assigns it more than this share of those places.
_KNOWN_SHARE = 0.9


def centroids(rows: Rows, ends: Ends) -> Rows:
    """Take the mean of each class that has rows."""
    present = np.unique(rows.codes)
    return Rows(np.clip(class_means(rows)[present], *ends), present, rows.n_classes)


def clusters(rows: Rows, ends: Ends, n_clusters: int, seed: int) -> Rows:
    """Take the k-means centres of each class, weighted by their rows."""
    _, scaled = fit_default_steps(_filled(rows), None, keep_zeros=True)
    found = np.zeros(len(rows.codes), dtype=np.intp)
    for code in np.unique(rows.codes):
        part = replace(rows, X=scaled).take(members := rows.codes == code)
        found[members] = _k_means(part.X, part.row_weights, n_clusters, seed)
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
    network._fit(_filled(rows), rows.codes, rows.weights)
    return Rows(network.prototypes_, network.classes_, rows.n_classes)


def lobed_classes(rows: Rows, centres: Rows, probe: Probe, units: Array) -> list[int]:
    """Find the classes that the model knows where their rows lie, but not at `centres`.

    A centre must lose even if the classes are taken to be of one size, as that of a
    rare class may just be outvoted. The means of close rows stand for the rows
    themselves, which a model may have learnt by heart.
    """
    sizes = np.bincount(rows.codes, rows.weights, rows.n_classes)
    priors = np.where(sizes > 0, sizes, sizes.max()) / sizes.max()
    wins = [probe.accepts(centres.X, centres.codes, p) for p in (1.0, priors)]
    lobed = []
    for code in centres.codes[~np.any(wins, axis=0)]:
        members = np.flatnonzero(rows.codes == code)
        if len(members) <= _N_CLOSE:  # their only mean is the centre
            continue
        some = dense(rows.X[members[:: -(-len(members) // _N_PLACES)]])
        offsets = np.nan_to_num(divide(some - centres.X[centres.codes == code], units))
        close = np.argsort(cdist(offsets, offsets))[:, :_N_CLOSE]
        places = probe.snapped(some[close].mean(axis=1))
        if probe.accepts(places, np.full(len(places), code)).mean() > _KNOWN_SHARE:
            lobed.append(code)
    return lobed


def _filled(rows: Rows) -> Matrix:
    """Replace NaN by the mean of its class, or else by that of all the rows."""
    X, codes = rows.X, rows.codes
    if not has_nan(X):
        return X
    overall = np.nan_to_num(class_means(rows.pooled()))
    means = class_means(rows)
    means = np.where(np.isnan(means), overall, means)
    if not sparse.issparse(X):
        return np.where(np.isnan(X), means[codes], X)
    cells = X.tocoo(copy=True)
    missing = np.isnan(cells.data)
    cells.data[missing] = means[codes[cells.row[missing]], cells.col[missing]]
    return cells.tocsr()


def _k_means(X: Matrix, weights: Array, n_clusters: int, seed: int) -> Array:
    """Label rescaled rows by cluster, whatever their order."""
    keys = X @ np.log(np.arange(X.shape[1]) + np.pi)  # which differ if the rows do
    order = np.argsort(keys)
    # KMeans warns if it is asked for more clusters than there are distinct rows.
    count = min(n_clusters, len(np.unique(keys.round(6))))
    model = KMeans(count, n_init=3, random_state=seed)
    labels = model.fit_predict(X[order], sample_weight=weights[order])
    return labels[np.argsort(order)]
