"""Choose the places, typical of each class, at which a model is inspected."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .._engine.blocks import dense
from .._engine.memberships import Members, has_nan
from .._input.features import compact_csr
from .._typing import Array, Matrix
from ._bidirectional import BidirectionalMLPClassifier

Ends = tuple[Array, Array]


class Positions(NamedTuple):
    """Some places, each with its class and its weight within that class."""

    X: Matrix
    classes: Array
    weights: Array

    @classmethod
    def alike(cls, X: Matrix, classes: Array) -> "Positions":
        """Give every place the same weight."""
        return cls(X, classes, np.ones(len(classes)))

    def class_means(self, values: Array, n_classes: int, *, absolute: bool) -> Array:
        """Average a row of values for each place by class; 0 for a class with none."""
        members = Members.of(self.classes, self.weights, n_classes)
        return np.nan_to_num(members.means(values, absolute=absolute))


def samples(X: Matrix, members: Members) -> Positions:
    """Take every row, once for each class that it belongs to."""
    return Positions(members.take(X), members.groups, members.weights)


def centroids(X: Matrix, members: Members, ends: Ends) -> Positions:
    """Take the mean of each class that has rows."""
    present = np.flatnonzero(members.totals())
    # Clipping undoes rounding, which would move a constant column off its value.
    return Positions.alike(np.clip(members.means(X)[present], *ends), present)


def clusters(
    X: Matrix, members: Members, ends: Ends, n_clusters: int, seed: int
) -> Positions:
    """Take the k-means centres of each class, weighted by their rows."""
    found = np.zeros(len(members.rows), dtype=np.intp)
    for group in np.flatnonzero(members.totals()):
        entries = np.flatnonzero(members.groups == group)
        part = members.subset(entries)
        rows = _scaled(_filled(X[part.rows], part.weights), ends)
        found[entries] = _k_means(rows, part.weights, n_clusters, seed)
    pairs, codes = np.unique(
        np.column_stack([members.groups, found]), axis=0, return_inverse=True
    )
    split = members._replace(groups=codes.ravel(), n_groups=len(pairs))
    return Positions(centroids(X, split, ends).X, pairs[:, 0], split.totals())


def learnt_prototypes(X: Matrix, members: Members, seed: int) -> Positions:
    """Train a bidirectional network on the classes, and take its prototypes."""
    rows = _filled(members.take(X), members.weights, members.groups)
    network = BidirectionalMLPClassifier(random_state=seed)
    with warnings.catch_warnings():
        # The user cannot set its max_iter, and prototypes settle long before it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(rows, members.groups, sample_weight=members.weights)
    return Positions.alike(network.prototypes_, network.classes_)


def _filled(rows: Matrix, weights: Array, groups: Array | None = None) -> Matrix:
    """Replace NaN by the mean of its class, or else by that of all the rows."""
    if not has_nan(rows):
        return rows
    together = np.zeros(len(weights), dtype=np.intp)
    overall = np.nan_to_num(Members.of(together, weights, 1).means(rows))
    groups = together if groups is None else groups
    means = Members.of(groups, weights, int(groups.max()) + 1).means(rows)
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


def _k_means(rows: Matrix, weights: Array, n_clusters: int, seed: int) -> Array:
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
