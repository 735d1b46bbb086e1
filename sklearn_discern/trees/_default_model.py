"""The model that tree benefit inspects when the user gives none."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array, check_random_state

from .._engine.blocks import Rows
from .._input.cases import Cases
from .._input.encoding import TableEncoder
from .._input.folds import deal
from .._input.labels import Labels, scale_weights
from .._input.sampling import capped_quotas, stratified_sample
from .._input.table import Table
from .._typing import Array, Seed

# The forest halves the cases this many times, and grows a tree on each half.
_N_HALVINGS = 20

# A tree learns from about this many rows at most, and is measured on a whole half.
_BAG_ROWS = 1000


def fit_default_model(
    table: Table, labels: Labels, cases: Cases, random_state: Seed, *, as_forest: bool
) -> tuple[Pipeline, Rows, Array | None]:
    """Encode a table, and fit a forest or the paper's single entropy tree.

    The forest needs two classes of two cases each, or nothing could be out of bag.
    Return the pipeline, the encoded rows, and for a forest the mask of each tree's
    out-of-bag rows, of shape (n_trees, n_rows).
    """
    classes, codes, weights = labels
    n_cells = np.prod(table.values.shape)
    if sparse.issparse(table.values) and table.values.nnz > n_cells / 2:
        # Only dense columns are centred, which keeps their digits in float32.
        table = replace(table, values=table.values.toarray())
    # A marker of too few gaps for a leaf would only change the draws of columns.
    min_leaf = 3 if as_forest else 2
    encoder = TableEncoder(list(table.levels), scaling="unclipped", min_gaps=min_leaf)
    X = encoder.learn(table, codes, cases, weights)
    X = check_array(X, accept_sparse="csr", dtype=np.float32, order="C")
    if as_forest and cases.repeats.max() > 1:  # a row of counts is many cases
        listed, cases = cases.unfold()
        X, codes = X[listed], codes[listed]
        weights = None if weights is None else (weights / np.bincount(listed))[listed]
    rows = Rows(X, codes, len(classes), *scale_weights(weights))
    n_cases = cases.class_counts(codes, len(classes))
    if as_forest and np.count_nonzero(n_cases > 1) > 1:
        model, out_of_bag = _fit_forest(rows, cases, min_leaf, random_state)
    else:
        model = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=min_leaf, random_state=random_state
        )
        model.fit(X, np.maximum(codes, 0), sample_weight=weights)
        out_of_bag = None
    model.classes_ = classes
    steps = [("encode", encoder.set_output(transform="default")), ("model", model)]
    return Pipeline(steps), rows, out_of_bag


def _fit_forest(
    rows: Rows, cases: Cases, min_leaf: int, random_state: Seed
) -> tuple[RandomForestClassifier, Array]:
    """Grow trees on stratified halves of the cases. Mask each one's out-of-bag rows.

    scikit-learn's own bootstrap would split cases, so each tree is fitted here, with a
    weight of zero on the other half. benchmarks/selectors.py sets the options.
    """
    width, rng = rows.X.shape[1], check_random_state(random_state)
    options = {
        # Gini is quicker, but among many classes it parts off one class at a time.
        "criterion": "gini" if rows.n_classes == 2 else "entropy",
        "max_features": int(np.ceil(min(width / 2, 5 * np.sqrt(width)))),
        "min_samples_leaf": min_leaf,
        "max_leaf_nodes": 128,
    }
    trees, out_of_bag = [], []
    for seeds in rng.randint(np.iinfo(np.int32).max, size=(_N_HALVINGS, 2)):
        halves = deal(rows.codes, cases, 2, rng)
        strata = np.where(rows.codes >= 0, 2 * rows.codes + halves, -1)
        quotas = capped_quotas(strata, 2 * _BAG_ROWS, at_least=3)
        sample = np.flatnonzero(stratified_sample(strata, quotas, rng))
        X, codes = rows.X[sample], rows.codes[sample]
        for half, seed in enumerate(seeds):
            weights = rows.row_weights[sample] * (halves[sample] == half)
            tree = DecisionTreeClassifier(**options, random_state=seed)
            trees.append(tree.fit(X, codes, sample_weight=_balanced(codes, weights)))
            out_of_bag.append(halves != half)
    # A fit of one tree gives the forest its other attributes.
    forest = RandomForestClassifier(1, **options, bootstrap=False, random_state=0)
    forest.fit(X, codes)
    forest.estimators_ = trees
    return forest.set_params(n_estimators=len(trees)), np.array(out_of_bag)


def _balanced(codes: Array, weights: Array) -> Array:
    """Give the classes equal weight, and the rows that have any a mean weight of 1."""
    class_weights = np.bincount(codes, weights)
    shares = weights / np.where(class_weights > 0, class_weights, 1)[codes]
    return shares / shares[shares > 0].mean()
