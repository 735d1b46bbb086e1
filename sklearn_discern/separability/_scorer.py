"""DID as an estimator: pairs of classes, scores of features, and selection."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, ImportanceSelector, atomic
from .._engine.blocks import Rows
from .._engine.moments import with_profile
from .._input.containers import input_names
from .._input.gaps import warn_of_leaking_gaps
from .._input.options import check_choice, listed
from .._input.rows import check_pair_work
from .._input.table import Levels, Table, read_like, read_table
from .._summary import Summary, pair_table
from .._typing import Array, Matrix, Seed
from ._classif import adjusted_did_classif
from ._did import METRICS, MetricPlan, plan_metric, read_rows
from ._features import Features, Strip, gather_columns
from ._formulas import mean_over_pairs
from ._ranks import as_ranks, check_ranks
from ._set_scores import fit_space


class DIDScorer(ImportanceSelector):
    """Measure how well classes can be told apart, and keep the best columns.

    It takes a data frame as it is, with text columns and missing values. Identifiers
    and dates are set aside.

    Calling an instance returns the signed importance of each column and leaves it
    unfitted, so it can be the `score_func` of ``SelectKBest``. It is not a
    ``scoring=`` object: to tune a pipeline by DID, make this its last step, and
    pass ``cv=StratifiedKFold(...)``. See :ref:`separability`.

    Parameters
    ----------
    metric : {"auto", "euclidean", "standardized", "discriminant"}, default="auto"
        Measure distances in the columns as given, in their z-scores, or in the
        shrunk discriminant space. That space is learnt on one half of the rows and
        scored on the other, both ways; it needs four rows a class. Under "auto" the
        paper's index is Euclidean, and the adjusted one is in that space, or in
        z-scores if a class is too small. Scores of single columns do not depend on it.
    ranks : "auto" or bool, default="auto"
        Whether to score the ranks of a column, which extreme values cannot hide.
        "auto" ranks the columns that such values dominate. True ranks every number,
        also for the indices over all the columns; it copies X, and takes no Dask.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask. Each is one
        feature, scored by its indicator columns together. A missing value is a level.
    sample_size : int or float, default=None
        Sum over only this many rows, or this fraction, drawn in proportion from
        each class. Centres and radii still use every row. The discriminant metric has
        its own sample of about 4,000 rows, which this can raise to 100,000.
    n_features_to_select : int or float, default=None
        How many columns `transform` keeps, or what fraction. None keeps all.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, and the halves of the discriminant metric, which have a
        fixed seed otherwise.

    Attributes
    ----------
    did_ : float
        The paper's index, over all the columns.
    adjusted_did_ : float
        The adjusted index, over all the columns.
    metric_ : str
        The metric of the adjusted index.
    pairwise_did_ : ndarray of shape (n_classes, n_classes)
        The paper's index of each pair: symmetric, with a zero diagonal.
    pairwise_adjusted_did_ : ndarray of shape (n_classes, n_classes)
        The adjusted index of each pair.
    pair_features_ : ndarray of shape (n_classes, n_classes, 3)
        The indices of the columns that best tell each pair apart, best first. It is
        -1 on the diagonal, and where fewer than three columns can be scored.
    pair_importances_ : ndarray of shape (n_classes, n_classes, 3)
        The importances of those columns for that pair alone, not clipped; else NaN.
    centers_ : ndarray of shape (n_classes, n_features)
        The class means, in the units of X. They are NaN in a column of no numbers.
    radii_ : ndarray of shape (n_classes,)
        Each class's largest distance to its centre, in the metric of `did_`.
    classes_ : ndarray of shape (n_classes,)
        The classes that were scored.
    feature_did_ : ndarray of shape (n_features,)
        The paper's index of each column.
    feature_importances_ : ndarray of shape (n_features,)
        The adjusted index of each column, clipped at 0. Gaps count if they tell the
        class, and otherwise lower it.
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
           [1.  , 0.  , 0.96],
           [1.  , 0.96, 0.  ]])
    >>> scorer.transform(X).shape
    (150, 2)
    """

    __metadata_request__fit = __metadata_request__score = {"groups": True}

    def __init__(
        self,
        *,
        metric: str = "auto",
        ranks: bool | str = "auto",
        categorical_features: Any = "from_dtype",
        sample_size: float | None = None,
        n_features_to_select: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.metric = metric
        self.ranks = ranks
        self.categorical_features = categorical_features
        self.sample_size = sample_size
        self.n_features_to_select = n_features_to_select
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
    ) -> Self:
        """Score the classes and the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows: a data frame, or dense, sparse or Dask. NaN marks a gap.
        y : array-like of shape (n_samples,)
            Their classes. A class of one row is left out, with a warning.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, if rows are :ref:`related <related_rows>`. Only
            the discriminant metric holds rows out, and it keeps each group whole.

        Returns
        -------
        self : DIDScorer
            The fitted scorer.
        """
        check_choice(self.metric, "metric", ("auto", *METRICS))
        check_ranks(self.ranks)
        table = read_table(X, self.categorical_features, estimator=self, scan=False)
        self._levels = table.levels
        self._keep_columns(table)
        given, classes = read_rows(
            table, y, sample_weight, self.n_jobs, self.metric, groups
        )
        check_pair_work(given)
        rows = with_profile(self._ranked(given, table.levels))
        plan = plan_metric(
            rows, classes, self.metric, groups, self.sample_size, self.random_state
        )
        self.classes_, self.metric_ = plan.classes, plan.metric
        self.centers_ = _class_centres(given, table)[np.isin(classes, plan.classes)]
        self._case_notes = [] if plan.halves is None else plan.halves.notes()
        self._score_classes(plan, table)
        self._score_columns(plan, table)
        return self

    def score(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
    ) -> float:
        """Return the adjusted DID of these rows on the selected columns.

        Under ``metric="auto"`` it is Euclidean, so that it responds to scaling.
        It favours few columns, so do not use it to choose how many to keep.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns seen in `fit`.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, if rows are :ref:`related <related_rows>`. Only
            the discriminant metric holds rows out, and it keeps each group whole.

        Returns
        -------
        score : float
            About 0 for noise, and 1 for clean separation.
        """
        check_is_fitted(self)
        table = read_like(
            X, self._levels, aside=self._aside, estimator=self, scan=False
        )
        metric = "euclidean" if self.metric == "auto" else self.metric
        rows, classes = read_rows(table, y, sample_weight, self.n_jobs, metric, groups)
        kept = np.flatnonzero(self.support_).tolist()
        levels = {k: self._levels[j] for k, j in enumerate(kept) if j in self._levels}
        rows = rows if self.support_.all() else rows.columns(np.array(kept))
        rows = self._ranked(rows, levels)
        plan = plan_metric(
            rows, classes, metric, groups, self.sample_size, self.random_state
        )
        return plan.mean_score(plan.score_pairs(levels).adjusted)

    def summary(self) -> Summary:
        """Tabulate the features, and the pairs of classes that overlap most.

        Returns
        -------
        summary : Summary
            The features, best first, with the section "Class pairs".
        """
        check_is_fitted(self)
        columns = {"raw DID": self.feature_did_}
        if np.any(self._present < 1):
            columns["present"] = self._present
        return self._ranked_table(
            "Discernibility of each feature (importance = adjusted DID)",
            columns,
            notes=self._notes(),
            sections=[self._pair_table()],
        )

    def __call__(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Array:
        """Return each column's importance, not clipped at 0, without fitting."""
        if isinstance(X, BaseEstimator):
            raise TypeError(
                "A DIDScorer scores columns and not models, so it cannot be passed as "
                "scoring. To tune a pipeline by DID, make it the last step, and leave "
                "scoring=None. To select columns by it, pass it to SelectKBest."
            )
        return adjusted_did_classif(
            X,
            y,
            ranks=self.ranks,
            categorical_features=self.categorical_features,
            sample_size=self.sample_size,
            sample_weight=sample_weight,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )

    def _findings(self) -> Findings:
        return Findings(
            self.importance_names_, self.feature_importances_, "adjusted DID"
        )

    def _ranked(self, rows: Rows, levels: Levels) -> Rows:
        """Return the values that the indices over all the columns are computed on."""
        return rows if self.ranks in ("auto", False) else as_ranks(rows, levels)

    def _score_classes(self, plan: MetricPlan, table: Table) -> None:
        """Store both indices over all the columns."""
        scores = raw = plan.score_pairs(table.levels)
        if self.metric == "auto":
            raw = plan._replace(metric="euclidean", halves=None).score_pairs(
                table.levels
            )
        self.pairwise_did_, self.radii_ = raw.paper, raw.radii
        self.pairwise_adjusted_did_ = scores.adjusted
        self.did_ = plan.mean_score(raw.paper)
        self.adjusted_did_ = float(mean_over_pairs(scores.adjusted))

    def _score_columns(self, plan: MetricPlan, table: Table) -> None:
        """Store both indices of each column, and select the best."""
        # With ranks=True, the plan's rows are ranked already.
        ranks = "auto" if self.ranks == "auto" else False
        features = Features.split(plan.rows, table.levels, ranks, plan.sample)
        self.feature_did_ = gather_columns(features.given, Strip.paper)
        adjusted, self.pair_features_, self.pair_importances_ = features.best_by_pair()
        gap_shares, is_leaking = features.gaps()
        self._present, self._column_notes = 1 - gap_shares, table.notes()
        if len(ranked := input_names(self)[features.ranked_columns]):
            note = f"Extreme values dominate {listed(ranked, 20)}, so ranks are scored."
            self._column_notes.append(note)
        self._set_importances(np.maximum(adjusted, 0), input_names(self))
        warn_of_leaking_gaps(np.flatnonzero(is_leaking & self.support_), table.names)

    def _notes(self) -> list[str]:
        metric = getattr(self, "metric_", self.metric)
        raw_metric = "euclidean" if self.metric == "auto" else metric
        columns = "columns" if self.ranks in ("auto", False) else "columns, as ranks"
        notes = [
            f"All {columns}: adjusted DID {self.adjusted_did_:.4f} ({metric}), "
            f"raw DID {self.did_:.4f} ({raw_metric}).",
            "Raw DID, the paper's index, can be high for noise: read the adjusted one.",
        ]
        return [*notes, *self._column_notes, *self._case_notes]

    def _pair_table(self) -> Summary:
        def columns(pairs: tuple[Array, Array]) -> dict[str, Any]:
            shown: dict[str, Any] = {
                "adjusted DID": self.pairwise_adjusted_did_[pairs],
                "raw DID": self.pairwise_did_[pairs],
            }
            if hasattr(self, "pair_features_"):
                best = self.importance_names_[self.pair_features_[pairs]]
                scores = self.pair_importances_[pairs]
                shown["best features"] = list(map(_with_scores, best, scores))
            return shown

        scores = self.pairwise_adjusted_did_
        return pair_table(self.classes_, scores, columns, "overlap most")


def _class_centres(rows: Rows, table: Table) -> Array:
    """Return the class means, of shape (n_classes, n_columns): NaN for no number."""
    centres = fit_space(rows, standardize=False).centres
    centres[:, [*table.levels, *table.aside]] = np.nan
    return centres


def _with_scores(names: Array, scores: Array) -> str:
    """List the features whose score does not round to zero or less."""
    pairs = zip(names, scores, strict=True)
    return ", ".join(f"{name}: {score:.2f}" for name, score in pairs if score >= 0.005)
