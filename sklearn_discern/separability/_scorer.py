"""DID as an estimator: pairs of classes, scores of features, and selection."""

from typing import Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, ImportanceSelector, atomic
from .._engine.blocks import Rows
from .._input.containers import input_names
from .._input.rows import check_pair_work, draw_sample
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._classif import adjusted_did_classif
from ._column_scores import column_adjusted_did, column_did
from ._did import measure_pairs, rows_for_metric
from ._formulas import mean_over_pairs
from ._set_scores import PairScores

_PAIRS_LISTED = 1000


class DIDScorer(ImportanceSelector):
    """Measure how well classes can be told apart, and keep the best columns.

    Calling an instance returns the adjusted DID of each column and leaves it
    unfitted, so it can be the `score_func` of ``SelectKBest``. It is not a
    ``scoring=`` object: to tune a pipeline by DID, make this its last step, and
    pass ``cv=StratifiedKFold(...)``. See :ref:`separability`.

    Parameters
    ----------
    metric : {"euclidean", "standardized", "discriminant"}, default="euclidean"
        Measure distances in the columns as given, in their z-scores, or in the
        shrunk discriminant space. That space is learnt on one half of the rows and
        scored on the other, both ways; it takes no NaN, and needs four rows a class.
        The scores of single columns do not depend on it.
    sample_size : int or float, default=None
        Sum over only this many rows, or this fraction, drawn in proportion from
        each class. Centres and radii still use every row.
    n_features_to_select : int or float, default=None
        How many columns `transform` keeps, or what fraction. None keeps all.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, and the halves of the discriminant metric.

    Attributes
    ----------
    did_ : float
        The paper's index, over all the columns.
    adjusted_did_ : float
        The adjusted index, over all the columns.
    pairwise_did_ : ndarray of shape (n_classes, n_classes)
        The paper's index of each pair: symmetric, with a zero diagonal.
    pairwise_adjusted_did_ : ndarray of shape (n_classes, n_classes)
        The adjusted index of each pair.
    centers_ : ndarray of shape (n_classes, n_features)
        The class means, in the units of X.
    radii_ : ndarray of shape (n_classes,)
        Each class's largest distance to its centre, under `metric`.
    classes_ : ndarray of shape (n_classes,)
        The classes that were scored.
    feature_did_ : ndarray of shape (n_features,)
        The paper's index of each column.
    feature_importances_ : ndarray of shape (n_features,)
        The adjusted index of each column, clipped at 0.
    importance_names_ : ndarray of shape (n_features,)
        The name of each column.
    ranking_ : ndarray of shape (n_features,)
        1 for the most important column. Ties go to the lower index.
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import DIDScorer
    >>> X, y = load_iris(return_X_y=True)
    >>> scorer = DIDScorer(n_features_to_select=2).fit(X, y)
    >>> scorer.pairwise_adjusted_did_.round(2)
    array([[0.  , 1.  , 1.  ],
           [1.  , 0.  , 0.77],
           [1.  , 0.77, 0.  ]])
    >>> scorer.transform(X).shape
    (150, 2)
    """

    _takes_dask = True

    def __init__(
        self,
        *,
        metric: str = "euclidean",
        sample_size: float | None = None,
        n_features_to_select: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.metric = metric
        self.sample_size = sample_size
        self.n_features_to_select = n_features_to_select
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Self:
        """Score the classes and the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows: dense, sparse or Dask. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their classes. A class of one row is left out, with a warning.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.

        Returns
        -------
        self : DIDScorer
            The fitted scorer.
        """
        rows, classes = self._rows(X, y, sample_weight, reset=True)
        check_pair_work(rows)
        scores, self.centers_ = self._measure(rows, classes)
        self.classes_ = classes
        self.pairwise_did_, self.pairwise_adjusted_did_, self.radii_ = scores
        self.did_ = float(mean_over_pairs(scores.paper))
        self.adjusted_did_ = float(mean_over_pairs(scores.adjusted))
        sample = draw_sample(rows.codes, self.sample_size, self.random_state)
        self.feature_did_ = column_did(rows, sample)
        importances = np.maximum(column_adjusted_did(rows, sample), 0)
        self._set_importances(importances, input_names(self))
        return self

    def score(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> float:
        """Return the adjusted DID of these rows on the selected columns.

        It favours few columns, so do not use it to choose how many to keep.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.

        Returns
        -------
        score : float
            About 0 for noise, and 1 for clean separation.
        """
        check_is_fitted(self)
        rows, classes = self._rows(X, y, sample_weight, reset=False)
        if not self.support_.all():
            rows = rows.columns(self.get_support(indices=True))
        return float(mean_over_pairs(self._measure(rows, classes)[0].adjusted))

    def summary(self) -> Summary:
        """Tabulate the features, and the pairs of classes that overlap most.

        Returns
        -------
        summary : Summary
            The features, best first, with the section "Class pairs".
        """
        check_is_fitted(self)
        note = (
            f"All columns, {self.metric} metric: adjusted DID "
            f"{self.adjusted_did_:.4f}, raw DID {self.did_:.4f}."
        )
        return self._ranked_table(
            "Discernibility of each feature (importance = adjusted DID)",
            {"raw DID": self.feature_did_},
            notes=[note],
            sections=[self._pair_table()],
        )

    def __call__(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Array:
        """Return :func:`adjusted_did_classif` of X and y, without fitting."""
        return adjusted_did_classif(
            X,
            y,
            sample_size=self.sample_size,
            sample_weight=sample_weight,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric != "discriminant"
        return tags

    def _findings(self) -> Findings:
        return Findings(
            self.importance_names_, self.feature_importances_, "adjusted DID"
        )

    def _rows(
        self, X: Matrix, y: Matrix, weights: Matrix, *, reset: bool
    ) -> tuple[Rows, Array]:
        options = {"estimator": self, "reset": reset, "n_jobs": self.n_jobs}
        return rows_for_metric(X, y, weights, self.metric, **options)

    def _measure(self, rows: Rows, classes: Array) -> tuple[PairScores, Array]:
        return measure_pairs(
            rows, classes, self.metric, self.sample_size, self.random_state
        )

    def _pair_table(self) -> Summary:
        first, second = np.triu_indices(len(self.classes_), k=1)
        order = np.argsort(self.pairwise_adjusted_did_[first, second], kind="stable")
        pairs = first[order[:_PAIRS_LISTED]], second[order[:_PAIRS_LISTED]]
        names = zip(self.classes_[pairs[0]], self.classes_[pairs[1]], strict=True)
        cut = f"The {_PAIRS_LISTED} of {len(order)} pairs that overlap most."
        return Summary(
            "Class pairs",
            [f"{a} / {b}" for a, b in names],
            {
                "adjusted DID": self.pairwise_adjusted_did_[pairs],
                "raw DID": self.pairwise_did_[pairs],
            },
            index_name="pair",
            notes=[cut] if len(order) > _PAIRS_LISTED else [],
        )
