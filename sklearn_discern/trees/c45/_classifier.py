"""Quinlan's C4.5 decision tree."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import check_scalar, column_or_1d, gen_batches
from sklearn.utils.validation import check_is_fitted

from ..._base import Estimator, atomic
from ..._engine.blocks import has_nan
from ..._input.containers import input_names
from ..._input.labels import (
    check_labels,
    check_target,
    check_weights,
    locate_labels,
)
from ..._input.options import check_number, check_size, listed, warn
from ..._input.table import read_like, read_table
from ..._typing import Array, Matrix
from ._export import LabelledTree, as_dot, as_text
from ._growing import Training, grow, lower_thresholds
from ._pruning import Pruner
from ._routing import Parts, generations, joined_parts, send_down

# Beyond this total, float64 cannot count single rows.
MAX_TOTAL_WEIGHT = 1e15

# Fractional weights of a larger mean than this are unlikely to be frequencies.
_HEAVY_WEIGHT = 5

# A batch to predict holds at most this many values, parts or probabilities.
_BATCH_CELLS = 2**23


class C45Classifier(ClassifierMixin, Estimator):
    """Quinlan's C4.5 decision tree, for frames with text columns and missing values.

    This is release 8 of C4.5, and grows the trees of Weka's J48. A node takes the test
    with the best gain ratio among those of at least average gain. A categorical column
    gets a branch for each level, and a row that lacks the tested value goes down every
    branch, in parts. The tree is then pruned by its predicted errors. Nothing is
    random: of tied tests, the first column and the lowest threshold win. Other ties
    go by the sorted order of the levels and of the classes, even if a ``Categorical``
    declares another.

    Read more in the :ref:`user guide <c45>`.

    Parameters
    ----------
    confidence : float or None, default=0.25
        The confidence level of pruning, above 0 and at most 0.5. Lower values prune
        more. None does not prune, but still drops the subtrees that correct no
        training error.
    min_samples_leaf : int, default=2
        The least weight, in rows, that two branches of a test must have. Its other
        branches may have less. In a large node, each side of a threshold needs more:
        a tenth of the weight of an average class, up to 25 rows.
    subtree_raising : bool, default=True
        Whether pruning may replace a split by its largest branch, as well as by a leaf.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that get a branch for each level. "from_dtype" takes those of text
        and of string categories. Names, positions or a boolean mask take exactly those
        columns, and None takes none. Identifiers, dates, lists and free text are set
        aside with a warning, and never tested.
    class_weight : dict, "balanced" or None, default=None
        A positive factor for the weights of each class, or "balanced" to give all
        classes the same weight. The total weight is kept, so only ratios matter.
        Without it, pruning may remove every leaf of a rare class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes that have weight.
    categories_ : dict
        From the position of each categorical column to the list of its levels, in the
        order of their branches.
    tree_ : Bunch
        Arrays with an entry for each node, the root first. A node's `n_children`
        children start at `first_child`, which is -1 at a leaf. It tests the column
        `feature` (-1 at a leaf), and its first child takes the values up to
        `threshold` (NaN at a leaf or a categorical test). `counts` holds its training
        weight in each class, and `proba` what it would predict as a leaf.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had string column names.

    See Also
    --------
    TreeBenefitImportance : Measures what each feature of the tree contributes.

    References
    ----------
    J. R. Quinlan, "C4.5: Programs for Machine Learning", 1993.

    J. R. Quinlan, "Improved Use of Continuous Attributes in C4.5", 1996.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import C45Classifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> print(C45Classifier(min_samples_leaf=10).fit(X, y).export_text())
    petal width (cm) <= 0.6: 0 (50)
    petal width (cm) > 0.6
    |   petal width (cm) <= 1.7: 1 (54/5)
    |   petal width (cm) > 1.7: 2 (46/1)
    """

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_samples_leaf: int = 2,
        subtree_raising: bool = True,
        categorical_features: Any = "from_dtype",
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.confidence = confidence
        self.min_samples_leaf = min_samples_leaf
        self.subtree_raising = subtree_raising
        self.categorical_features = categorical_features
        self.class_weight = class_weight

    @atomic
    def fit(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Self:
        """Grow the tree, and prune it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. They may hold categories and missing values.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. If the positive weights average less
            than 1, they are scaled to average 1.

        Returns
        -------
        self : object
            The fitted tree.
        """
        if self.confidence is not None:
            check_number(self.confidence, "confidence", 0, 0.5, closed="right")
        check_number(self.min_samples_leaf, "min_samples_leaf", 1, integer=True)
        check_scalar(self.subtree_raising, "subtree_raising", (bool, np.bool_))
        data = self._read_training(X, y, sample_weight)
        tree, parts = grow(data, self.min_samples_leaf)
        pruner = Pruner(tree, data, parts)
        pruner.drop_useless_splits()
        if self.confidence is not None:
            pruner.prune(float(self.confidence), self.subtree_raising)
        self.tree_ = pruner.finish()
        lower_thresholds(self.tree_, data.X)
        return self

    def predict_proba(self, X: Matrix) -> Array:
        """Return the class shares of the training rows in each row's leaf.

        A row with a missing value or an unseen level gets the mean over the leaves
        that it could reach, weighted by the training rows that went each way.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        pieces = []
        for batch, (rows, leaves, fractions) in self._batches(X):
            shape = batch.stop - batch.start, len(self.tree_.proba)
            reach = sparse.csr_array((fractions, (rows - batch.start, leaves)), shape)
            pieces.append(np.minimum(reach @ self.tree_.proba, 1))
        return np.concatenate(pieces)

    def predict(self, X: Matrix) -> Array:
        """Return the most probable class of each row: in a tie, the first sorted.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> float:
        """Return the share of the rows that are predicted correctly.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.
        y : array-like of shape (n_samples,)
            Their labels, of any type that `fit` takes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        accuracy : float
            From 0 to 1.
        """
        best = self.predict_proba(X).argmax(axis=1)
        right = best == locate_labels(check_target(y, len(best)), self.classes_)
        return float(np.average(right, weights=check_weights(sample_weight, len(best))))

    def get_n_leaves(self) -> int:
        """Count the leaves, including those of levels that no training row reached.

        Returns
        -------
        n_leaves : int
            The number of leaves.
        """
        check_is_fitted(self)
        return int(np.count_nonzero(self.tree_.n_children == 0))

    def get_depth(self) -> int:
        """Count the tests on the longest path from the root to a leaf.

        Returns
        -------
        depth : int
            0 if the root is a leaf.
        """
        check_is_fitted(self)
        return len(generations(self.tree_)) - 1

    def export_text(
        self,
        *,
        feature_names: Sequence[str] | None = None,
        max_depth: int | None = None,
        decimals: int | None = None,
    ) -> str:
        """Write the tree as indented text, with a line for each branch.

        A leaf reads ``class (rows/errors)``: the training weight that reaches it, and
        the part of that which belongs to other classes.

        Parameters
        ----------
        feature_names : sequence of str, default=None
            A name for each column. By default those seen in `fit`, or x0, x1, ...
        max_depth : int, default=None
            How many tests deep to go. A subtree that is cut off is written as a leaf,
            followed by "...". None writes the whole tree.
        decimals : int, default=None
            The decimal places of the thresholds. None writes them exactly.

        Returns
        -------
        text : str
            The tree.
        """
        return as_text(self._labelled(feature_names, max_depth, decimals))

    def export_graphviz(
        self,
        *,
        feature_names: Sequence[str] | None = None,
        max_depth: int | None = None,
        decimals: int | None = None,
        rotate: bool = False,
    ) -> str:
        """Write the tree in DOT, the language that Graphviz draws.

        A split names its column, and each arrow has its threshold or level. A leaf
        reads ``class (rows/errors)``, and has the colour of that class. A node with
        training rows of several classes counts each. With `class_weight`, a caption
        says that the counts are reweighted.

        Parameters
        ----------
        feature_names : sequence of str, default=None
            A name for each column. By default those seen in `fit`, or x0, x1, ...
        max_depth : int, default=None
            How many tests deep to go. A subtree that is cut off is drawn as a dashed
            leaf, followed by "...". None draws the whole tree.
        decimals : int, default=None
            The decimal places of the thresholds. None writes them exactly.
        rotate : bool, default=False
            Whether to draw from left to right, which suits columns of many levels.

        Returns
        -------
        dot : str
            The graph. Save it as UTF-8, and draw it with ``dot -Tpdf tree.dot``.
        """
        check_scalar(rotate, "rotate", (bool, np.bool_))
        labelled = self._labelled(feature_names, max_depth, decimals)
        return as_dot(labelled, bool(rotate), self.class_weight is not None)

    def _labelled(
        self, names: Sequence[str] | None, max_depth: int | None, decimals: int | None
    ) -> LabelledTree:
        check_is_fitted(self)
        names = list(input_names(self) if names is None else names)
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"feature_names must hold {self.n_features_in_} names, one for each "
                f"column; got {len(names)}."
            )
        for name, value in ("max_depth", max_depth), ("decimals", decimals):
            if value is not None:
                check_number(value, name, 0, integer=True)
        return LabelledTree(
            self.tree_, names, self.categories_, self.classes_, max_depth, decimals
        )

    def _route(self, X: Matrix) -> tuple[Array, Array, Array]:
        """Return the row, the leaf and the fraction of each part of the rows of X."""
        parts = joined_parts(parts for _, parts in self._batches(X))
        return parts.rows, parts.nodes, parts.weights

    def _batches(self, X: Matrix) -> Iterator[tuple[slice, Parts]]:
        """Send rows to the leaves, few at a time if each might reach them all."""
        check_is_fitted(self)
        table = read_like(
            X, self.categories_, aside=self._aside, estimator=self, unseen=np.nan
        ).values
        sizes = self.tree_.counts.sum(axis=1)
        reach = int(np.count_nonzero(sizes)) if has_nan(table) else 1
        size = _BATCH_CELLS // max(reach, len(self.classes_), self.n_features_in_)
        for batch in gen_batches(table.shape[0], max(size, 1)):
            rows = np.arange(batch.start, batch.stop)
            whole = Parts(rows, np.zeros_like(rows), np.ones(len(rows)))
            yield batch, send_down(self.tree_, table, whole, sizes)

    def _read_training(self, X: Matrix, y: Matrix, sample_weight: Matrix) -> Training:
        """Check the input, and set the attributes that describe it."""
        read = read_table(X, self.categorical_features, estimator=self)
        table, levels, self._aside = read.values, read.levels, read.aside
        self.classes_, labels, weights = check_labels(
            y, table.shape[0], sample_weight, min_rows=1
        )
        if np.asarray(y).ndim == 2:
            column_or_1d(y, warn=True)  # as all of scikit-learn's classifiers do
        weights = np.ones(len(labels)) if weights is None else weights
        if not weights.all():
            used = np.flatnonzero(weights)
            table, labels, weights = table[used], labels[used], weights[used]
        self.categories_ = {j: _compact(table[:, j], x) for j, x in levels.items()}
        n_levels = np.zeros(table.shape[1], dtype=np.intp)
        n_levels[list(levels)] = [len(x) for x in self.categories_.values()]
        weights = _by_class(_in_rows(weights), labels, self.classes_, self.class_weight)
        return Training(table, labels, weights, len(self.classes_), n_levels)


def _compact(codes: Array, levels: list[Any]) -> list[Any]:
    """Return the levels that occur, and renumber their codes in place."""
    known = ~np.isnan(codes)
    present, codes[known] = np.unique(codes[known], return_inverse=True)
    return [levels[int(code)] for code in present]


def _in_rows(weights: Array) -> Array:
    """Read weights as frequencies, unless they add up to fewer rows than there are."""
    with np.errstate(over="ignore"):
        total = weights.sum()
    check_size(
        total, MAX_TOTAL_WEIGHT, "rows of sample_weight", "Divide it by its mean."
    )
    if weights.mean() > _HEAVY_WEIGHT and np.any(weights % 1):
        warn(
            f"sample_weight is read as frequencies, so these {len(weights)} rows count "
            f"as {total:.0f}, and the tree will hardly be pruned. If the "
            "weights are not counts of rows, divide them by their mean."
        )
    return weights if weights.mean() >= 1 else weights / total * len(weights)


def _by_class(
    weights: Array, labels: Array, classes: Array, class_weight: Any
) -> Array:
    """Apply `class_weight`, and keep the total weight."""
    if class_weight is None:
        return weights
    sizes = np.bincount(labels, weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = 1 / sizes
    elif isinstance(class_weight, Mapping):
        factors = _class_factors(class_weight, classes.tolist())
    else:
        raise ValueError(
            f'class_weight must be a dict, "balanced" or None; got {class_weight!r}.'
        )
    factors /= factors.max()
    return weights * (factors * sizes.sum() / (factors @ sizes))[labels]


def _class_factors(class_weight: Mapping[Any, float], classes: list[Any]) -> Array:
    """Check a dict of class weights, and return the factor of each class."""
    for label, factor in class_weight.items():
        check_number(factor, f"class_weight[{label!r}]", 0, closed="neither")
    # A fold may lack a class, so a spare label is an error only beside a missing one.
    spare = [label for label in class_weight if label not in classes]
    if spare and any(label not in class_weight for label in classes):
        raise ValueError(
            f"class_weight names {listed(spare)}, but the classes of y are "
            f"{listed(classes)}."
        )
    return np.array([class_weight.get(label, 1) for label in classes], dtype=float)
