"""The model that tree benefit inspects when the user gives none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from .._engine.blocks import Rows
from .._engine.sampling import capped_quotas, stratified_sample
from .._input.cases import Cases
from .._input.encoding import TableEncoder
from .._input.folds import deal
from .._input.labels import Labels, scale_weights
from .._input.table import Table
from .._typing import Array, Matrix, Seed

# The forest halves the cases this many times, and grows a tree on each half.
_N_HALVINGS = 20

# A tree learns from about this many rows at most, and is measured on a whole half.
_BAG_ROWS = 1000


class DefaultModel(NamedTuple):
    """A fitted encoder and its trees, with the rows that they are to be measured on."""

    pipeline: Pipeline
    rows: Rows  # encoded, with class shares out of fold
    out_of_bag: Array | None  # mask of shape (n_trees, n_rows); None for a single tree


def fit_default_model(
    table: Table, labels: Labels, cases: Cases, random_state: Seed, *, as_forest: bool
) -> DefaultModel:
    """Encode a table, and fit a forest or the paper's single entropy tree.

    The forest needs two classes of two cases each, or nothing could be out of bag.
    """
    classes, codes, weights = labels
    if sparse.issparse(table.values) and 2 * table.values.nnz > np.prod(
        table.values.shape
    ):
        # Only dense columns are centred, which keeps their digits in float32.
        table = replace(table, values=table.values.toarray())
    encoder = TableEncoder(list(table.levels), scaling="unclipped")
    X = encoder.learn(table, codes, cases, weights).astype(np.float32)
    if as_forest and cases.repeats.max() > 1:  # a row of counts is many cases
        listed, cases = cases.unfold()
        X, codes = X[listed], codes[listed]
        weights = None if weights is None else (weights / np.bincount(listed))[listed]
    rows = Rows(X, codes, len(classes), *scale_weights(weights))
    n_cases = cases.class_counts(codes, len(classes))
    if as_forest and np.count_nonzero(n_cases > 1) > 1:
        model, out_of_bag = _fit_forest(rows, cases, check_random_state(random_state))
    else:
        model = DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=2, random_state=random_state
        )
        model.fit(X, np.maximum(codes, 0), sample_weight=weights)
        out_of_bag = None
    model.classes_ = classes
    steps = [("encode", encoder.set_output(transform="default")), ("model", model)]
    return DefaultModel(Pipeline(steps), rows, out_of_bag)


def _fit_forest(
    rows: Rows, cases: Cases, rng: np.random.RandomState
) -> tuple[Matrix, Array]:
    """Grow trees on stratified halves of the cases. Mask each one's out-of-bag rows.

    scikit-learn's own bootstrap would split cases, so trees are added one at a time,
    with a weight of zero on the other half. benchmarks/selectors.py sets the options.
    """
    width = rows.X.shape[1]
    forest = RandomForestClassifier(
        # Gini is quicker, but among many classes it parts off one class at a time.
        criterion="gini" if rows.n_classes == 2 else "entropy",
        max_features=int(np.ceil(min(width / 2, 5 * np.sqrt(width)))),
        min_samples_leaf=3,
        max_leaf_nodes=128,
        bootstrap=False,
        warm_start=True,
        random_state=rng.randint(np.iinfo(np.int32).max),
    )
    out_of_bag = []
    for _ in range(_N_HALVINGS):
        halves = deal(rows.codes, cases, 2, rng)
        strata = np.where(rows.codes >= 0, 2 * rows.codes + halves, -1)
        quotas = capped_quotas(strata, 2 * _BAG_ROWS, at_least=3)
        sample = np.flatnonzero(stratified_sample(strata, quotas, rng))
        X, codes = rows.X[sample], rows.codes[sample]
        for half in range(2):
            out_of_bag.append(halves != half)
            weights = rows.row_weights[sample] * (halves[sample] == half)
            forest.set_params(n_estimators=len(out_of_bag))
            forest.fit(X, codes, sample_weight=_balanced(codes, weights))
    return forest.set_params(warm_start=False), np.array(out_of_bag)


def _balanced(codes: Array, weights: Array) -> Array:
    """Give the classes equal weight, and the rows that have any a mean weight of 1."""
    class_weights = np.bincount(codes, weights)
    shares = weights / np.where(class_weights > 0, class_weights, 1)[codes]
    return shares / shares[shares > 0].mean()
