"""Slow, literal versions of the separability indices, to compare the fast ones with."""

from itertools import combinations

import numpy as np


def distance(x, centre):
    """Euclidean distance over the columns that both have, scaled up to all."""
    both = ~np.isnan(x - centre)
    if not both.any():
        return np.nan
    return np.sqrt(np.sum((x - centre)[both] ** 2) * len(x) / both.sum())


def ratio(d, radius):
    return min(1.0, d / radius) if radius > 0 else float(d > 0)


def _classes(X, y):
    """Each class's rows that have a value, and its centre. Constants are dropped."""
    X = X[:, np.fmax.reduce(X) > np.fmin.reduce(X)]
    found = {}
    for label in np.unique(y):
        rows = [x for x in X[y == label] if not np.isnan(x).all()]
        if len(rows) > 1:
            known = [c[~np.isnan(c)] for c in np.transpose(rows)]
            centre = [c[0] + np.mean(c - c[0]) if len(c) else np.nan for c in known]
            found[label] = rows, np.array(centre)
    return X, found


def did(X, y):
    scores = []
    for (rows_i, c_i), (rows_j, c_j) in combinations(_classes(X, y)[1].values(), 2):
        radius_i = max(distance(x, c_i) for x in rows_i)
        radius_j = max(distance(x, c_j) for x in rows_j)
        ratios = [ratio(distance(x, c_j), radius_j) for x in rows_i]
        ratios += [ratio(distance(x, c_i), radius_i) for x in rows_j]
        scores.append(np.mean(ratios))
    return np.mean(scores) if scores else 0.0


def adjusted_did(X, y):
    def own(rows, centre):
        return [distance(x, centre) * len(rows) / (len(rows) - 1) for x in rows]

    def mean_ratio(distances, radius):
        return np.mean([ratio(d, radius) for d in distances])

    scores = []
    for (rows_i, c_i), (rows_j, c_j) in combinations(_classes(X, y)[1].values(), 2):
        own_i, own_j = own(rows_i, c_i), own(rows_j, c_j)
        radius = np.mean(own_i) + np.mean(own_j)
        s_ij = mean_ratio([distance(x, c_j) for x in rows_i], radius)
        s_ji = mean_ratio([distance(x, c_i) for x in rows_j], radius)
        expected = (mean_ratio(own_i, radius) + mean_ratio(own_j, radius)) / 2
        scores.append(((s_ij + s_ji) / 2 - expected) / (1 - expected))
    return np.mean(scores) if scores else 0.0


def adjusted_column(X, y):
    """The index of one column: of its gaps, and of its values in what those leave."""
    scores = []
    for pair in combinations(np.unique(y), 2):
        x, labels = X[np.isin(y, pair)], y[np.isin(y, pair)]
        by_gaps = max(adjusted_did(1.0 * np.isnan(x), labels), 0)
        share = np.mean(~np.isnan(x))
        scores.append(by_gaps + (1 - by_gaps) * share * adjusted_did(x, labels))
    return np.mean(scores)


def did_rows(X, y):
    X, classes = _classes(X, y)
    balls = {
        label: (centre, max(distance(x, centre) for x in rows))
        for label, (rows, centre) in classes.items()
    }
    return [
        np.nan
        if np.isnan(x).all()
        else np.mean(
            [ratio(distance(x, c), r) for k, (c, r) in balls.items() if k != label]
        )
        for x, label in zip(X, y, strict=True)
    ]


def fisher_ratio(X, y):
    groups = [np.ravel(rows) for rows, _ in _classes(X, y)[1].values()]
    ratios = [
        (a.mean() - b.mean()) ** 2 / (a.var() + b.var())
        for a, b in combinations(groups, 2)
    ]
    return np.mean(ratios) if ratios else 0.0


def by_column(score, X, y):
    return [score(X[:, [j]], y) for j in range(X.shape[1])]
