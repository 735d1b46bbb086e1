"""The model that `SeparationImportance` fits if the user gives none."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

from .._input.cases import Cases
from .._input.encoding import TableEncoder
from .._input.labels import Labels, model_labels
from .._input.sampling import capped_quotas, stratified_sample
from .._input.table import Table
from .._models.model import Model, read_model
from .._models.predictor import probabilities
from .._typing import Array, Matrix

# Boosting would make sparse rows dense. Wider ones get a linear model.
_MOST_BOOSTED_SPARSE_COLUMNS = 500

# The booster learns from at most this many rows: a small one gains little from more.
MOST_BOOSTED_ROWS = 100_000

# Its rounds, and its most trees: a round grows one for each class.
_ROUNDS, _MOST_TREES = 30, 2000


def limit_training_rows(
    values: Matrix, rows: Array, codes: Array, rng: np.random.RandomState
) -> Array:
    """Keep those `rows` that have a class, and thin the largest classes if need be."""
    rows = rows[codes[rows] >= 0]
    if not _is_boosted(values) or len(rows) <= MOST_BOOSTED_ROWS:
        return rows
    quotas = capped_quotas(codes[rows], MOST_BOOSTED_ROWS, at_least=2)
    return rows[stratified_sample(codes[rows], quotas, rng)]


def fit_default_classifier(
    table: Table, labels: Labels, rows: Array, cases: Cases, seed: int
) -> Model:
    """Fit some rows of a table with equal classes, so that a rare one is learnt.

    `cases` are those of the `rows`. The result is a pipeline that takes the user's X.
    """
    codes = labels.codes[rows]
    weights = np.ones(len(rows)) if labels.weights is None else labels.weights[rows]
    balanced = weights / np.bincount(codes, weights)[codes]
    balanced /= balanced.mean()
    encoder = TableEncoder(list(table.levels) or None, scaling=None, pairs=True)
    X = encoder.learn(replace(table, values=table.values[rows]), codes, cases, balanced)
    is_boosted = _is_boosted(table.values)
    steps = [("encode", encoder.set_output(transform="default"))]
    if sparse.issparse(X):
        densify = ColumnTransformer([], remainder="passthrough", sparse_threshold=0)
        steps.append(("densify", densify) if is_boosted else ("scale", MaxAbsScaler()))
        X = steps[1][1].set_output(transform="default").fit_transform(X)
    if is_boosted:
        classifier = _booster(codes, encoder.sources_, seed)
        for column in X.T:
            column[:] = _round_to_quantiles(column, balanced, classifier.max_bins)
    else:
        classifier = LogisticRegression(max_iter=1000)
    learnt = model_labels(labels.classes)
    sample_weight = None if np.allclose(balanced, 1) else balanced
    classifier.fit(X, learnt[codes], sample_weight=sample_weight)
    classes = None if learnt is labels.classes else labels.classes[classifier.classes_]
    return read_model(Pipeline([*steps, ("model", classifier)]), classes)


def predict_from_values(model: Model, values: Matrix, classes: Array) -> Array:
    """Return a default model's probabilities for the values of a `Table`.

    That spares mixing the rows of a frame, and reading them again.
    """
    later_steps = read_model(model.estimator[1:], model.labels)
    return probabilities(later_steps, model.first.encode(values), classes)


def blank_unread_columns(table: Table, models: list[Model]) -> Matrix:
    """Return a table's values with 0 in the columns that no model's encoder reads.

    Those are mostly categories of many levels that tell nothing of the class. No walk
    then spends a step on them.
    """
    sources = np.concatenate([model.first.sources_ for model in models])
    is_read = np.isin(np.arange(table.values.shape[1]), sources)
    return np.where(is_read, table.values, 0) if table.levels else table.values


def _is_boosted(values: Matrix) -> bool:
    is_wide = values.shape[1] > _MOST_BOOSTED_SPARSE_COLUMNS
    return not (is_wide and sparse.issparse(values))


def _booster(codes: Array, sources: Array, seed: int) -> HistGradientBoostingClassifier:
    """Size a booster for the rows' class `codes` and the encoder's `sources_`.

    A leaf may be as small as a quarter of the rarest class, and as half of an average
    level of the category that has the most indicators.
    """
    class_sizes = np.unique(codes, return_counts=True)[1]
    rows_per_level = len(codes) // np.bincount(sources).max()
    leaf_size = min(class_sizes.min() // 4, rows_per_level // 2)
    return HistGradientBoostingClassifier(
        learning_rate=0.25,
        max_iter=int(np.clip(_MOST_TREES // len(class_sizes), 2, _ROUNDS)),
        max_leaf_nodes=15,
        min_samples_leaf=int(np.clip(leaf_size, 1, 20)),
        l2_regularization=1.0,
        early_stopping=False,
        random_state=seed,
    )


def _round_to_quantiles(column: Array, weights: Array, n_bins: int) -> Array:
    """Move each value to the nearest of at most `n_bins` weighted quantiles.

    The booster then has none to find, for which scikit-learn 1.9 sorts a weighted
    column once a bin. It splits halfway between values, so a raw value falls in the
    same bin as the rounded one. No one value takes up more than a bin.
    """
    distinct, inverse = np.unique(column, return_inverse=True)
    if len(distinct) <= n_bins:
        return column
    mass = np.cumsum(np.minimum(np.bincount(inverse, weights), weights.sum() / n_bins))
    centres = distinct[np.searchsorted(mass[:-1], np.linspace(0, mass[-1], n_bins))]
    return centres[np.searchsorted(centres[:-1] / 2 + centres[1:] / 2, distinct)][
        inverse
    ]
