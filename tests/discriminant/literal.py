"""Slow, literal versions of the report's statistics."""

import numpy as np


def class_means(X, y):
    return np.array([X[y == k].mean(axis=0) for k in np.unique(y)])


def residuals(X, y):
    return X - class_means(X, y)[np.unique(y, return_inverse=True)[1]]


def pooled_covariance(X, y):
    return residuals(X, y).T @ residuals(X, y) / (len(y) - len(np.unique(y)))


def at_kish_size(weights, y):
    sums, squares = np.bincount(y, weights), np.bincount(y, weights**2)
    return weights * (sums / squares)[y]


def mahalanobis(X, y, row, shrinkage=0.0, weights=None):
    """The squared distance from a row to each class of X, on the columns that vary."""
    varies = np.ptp(X, axis=0) > 0
    X, row = X[:, varies], row[varies]
    weights = np.ones(len(y)) if weights is None else weights
    classes, codes = np.unique(y, return_inverse=True)
    means = np.array([np.average(X[y == k], 0, weights[y == k]) for k in classes])
    within = X - means[codes]
    covariance = (weights * within.T) @ within / (weights.sum() - len(classes))
    deviations = np.sqrt(np.diag(covariance))
    correlations = covariance / np.outer(deviations, deviations)
    shrunk = (1 - shrinkage) * correlations + shrinkage * np.eye(len(row))
    offsets = (row - means) / deviations
    return np.sum(offsets @ np.linalg.pinv(shrunk, 1e-11) * offsets, axis=1)


def left_out_distances(X, y, shrinkage=0.0):
    """Refit without each row. A class that has no other row is infinitely far."""
    found = np.full((len(y), y.max() + 1), np.inf)
    for i in range(len(y)):
        others, labels = np.delete(X, i, 0), np.delete(y, i)
        found[i, np.unique(labels)] = mahalanobis(others, labels, X[i], shrinkage)
    return found


def wilks(X, y):
    if not X.shape[1]:
        return 1.0
    within, total = residuals(X, y), X - X.mean(axis=0)
    return np.linalg.det(within.T @ within) / np.linalg.det(total.T @ total)
