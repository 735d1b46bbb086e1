"""DID as an estimator: pairs of classes, scores of features, and selection."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, ImportanceSelector, atomic
from .._class_tables import pair_table
from .._engine.blocks import Rows
from .._engine.moments import with_profile
from .._input.containers import input_names
from .._input.messages import listed, named
from .._input.options import check_choice
from .._input.rows import check_pair_work, check_rows, draw_sample
from .._input.table import Levels, Table, read_like, read_table
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._centres import fit_space
from ._did import least_rows, measure_pairs, with_halves
from ._extremes import check_extreme_values, ranked
from ._features import adjusted_scores, score_features
from ._formulas import mean_over_pairs
from ._gaps import check_gaps
from ._halves import Halves
from ._mixed_rows import MixedRows
from ._set_scores import METRICS, PairScores

# A pair of classes is diluted if one column scores this much more than all together.
_DILUTED = 0.1


class DIDScorer(ImportanceSelector):
    """Measure how well classes can be told apart, and keep the best columns.

    It takes a data frame as it is, with text columns and missing values.

    Calling an instance returns the signed importance of each column and leaves it
    unfitted, so it can be the `score_func` of ``SelectKBest``. It is not a
    ``scoring=`` object: to tune a pipeline by DID, make this its last step, and
    pass ``cv=StratifiedKFold(...)``. See :ref:`separability`.

    Parameters
    ----------
    metric : {"euclidean", "standardized", "discriminant"}, default="euclidean"
        Measure distances in the columns as given, in their z-scores, or in the
        shrunk discriminant space. That space is learnt on one half of the rows and
        scored on the other, both ways; it needs four rows a class, and is the one to
        use on columns of mixed kinds. The scores of single columns do not depend on it.
    ranks : bool, default=False
        Whether to replace each numeric column by its ranks, so that a few extreme
        values cannot hide it. This copies X, and takes no Dask collection.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text or of string
        categories, or else their names, their positions or a mask. Each is one
        feature, scored by its indicator columns together. A missing value is a level.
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
    pair_features_ : ndarray of shape (n_classes, n_classes, 3)
        The indices of the columns that best tell each pair apart, best first. It is
        -1 on the diagonal, and where fewer than three columns can be scored.
    pair_importances_ : ndarray of shape (n_classes, n_classes, 3)
        The importances of those columns for that pair alone, not clipped; else NaN.
    centers_ : ndarray of shape (n_classes, n_features)
        The class means, in the units of X. They are NaN in a categorical column.
    radii_ : ndarray of shape (n_classes,)
        Each class's largest distance to its centre, under `metric`.
    classes_ : ndarray of shape (n_classes,)
        The classes that were scored.
    feature_did_ : ndarray of shape (n_features,)
        The paper's index of each column.
    feature_importances_ : ndarray of shape (n_features,)
        The adjusted index of each column, clipped at 0, times the share of the rows
        that have the column.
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

    __metadata_request__fit = __metadata_request__score = {"groups": True}

    # What older pickles lack.
    _levels: Levels = {}
    _present = np.ones(0)
    _dominated = _telling_gaps = np.zeros(0, dtype=np.intp)
    _case_notes: tuple[str, ...] = ()

    def __init__(
        self,
        *,
        metric: str = "euclidean",
        ranks: bool = False,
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
        table = read_table(X, self.categorical_features, estimator=self, scan=False)
        self._levels = table.levels
        self._keep_columns(table)
        rng = check_random_state(self.random_state)
        rows, classes = self._rows(table, y, sample_weight, self.metric)
        check_pair_work(rows)
        rows, classes, halves = with_halves(rows, classes, self.metric, groups, rng)
        given = MixedRows.split(rows, table.levels)
        mixed = self._ranked(given)
        scores = self._measure(mixed, classes, halves, rng)
        self.classes_, self.centers_ = classes, _centres(given)
        self.pairwise_did_, self.pairwise_adjusted_did_, self.radii_ = scores
        self.did_ = float(mean_over_pairs(scores.paper))
        self.adjusted_did_ = float(mean_over_pairs(scores.adjusted))
        found = score_features(mixed, self._sample(mixed))
        self.feature_did_, self._present = found.paper, found.present
        self.pair_features_, self.pair_importances_ = found.best, found.best_scores
        self._dominated, self._telling_gaps = self._check_columns(mixed, table.names)
        self._case_notes = () if halves is None else tuple(halves.cases.notes())
        importances = np.maximum(found.adjusted, 0) * found.present
        self._set_importances(importances, input_names(self))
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
        rows, classes = self._rows(table, y, sample_weight, self.metric)
        kept = np.flatnonzero(self.support_).tolist()
        levels = {k: self._levels[j] for k, j in enumerate(kept) if j in self._levels}
        rng = check_random_state(self.random_state)
        rows, classes, halves = with_halves(rows, classes, self.metric, groups, rng)
        rows = rows if self.support_.all() else rows.columns(np.array(kept))
        mixed = self._ranked(MixedRows.split(rows, levels))
        scores = self._measure(mixed, classes, halves, rng)
        return float(mean_over_pairs(scores.adjusted))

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
            "Discernibility of each feature (importance = adjusted DID"
            + (" x share present)" if "present" in columns else ")"),
            columns,
            notes=self._notes(),
            sections=[self._pair_table()],
        )

    def __call__(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Array:
        """Return each column's importance, not clipped at 0, without fitting."""
        table = read_table(X, self.categorical_features, scan=False)
        rows, _ = self._rows(table, y, sample_weight, "euclidean")
        check_pair_work(rows)
        mixed = self._ranked(MixedRows.split(rows, table.levels))
        self._check_columns(mixed, table.names)
        return adjusted_scores(mixed, self._sample(mixed))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _findings(self) -> Findings:
        return Findings(
            self.importance_names_, self.feature_importances_, "adjusted DID"
        )

    def _rows(
        self, table: Table, y: Matrix, weights: Matrix, metric: str
    ) -> tuple[Rows, Array]:
        check_choice(metric, "metric", METRICS)
        return check_rows(
            table.values,
            y,
            weights,
            allow_nan=True,
            accept_dask=True,
            min_rows=least_rows(metric),
            n_jobs=self.n_jobs,
            names=table.names,
        )

    def _ranked(self, mixed: MixedRows) -> MixedRows:
        return replace(mixed, numbers=with_profile(ranked(mixed.numbers, self.ranks)))

    def _sample(self, mixed: MixedRows) -> Array | None:
        return draw_sample(mixed.numbers.codes, self.sample_size, self.random_state)

    def _check_columns(
        self, mixed: MixedRows, names: list[Any] | None
    ) -> tuple[Array, Array]:
        """Find the columns that extreme values dominate, and those whose gaps tell."""
        rows, numeric = mixed.numbers, mixed.numeric
        shown = named(numeric, names)
        dominated = numeric[:0] if self.ranks else check_extreme_values(rows, shown)
        return numeric[dominated], numeric[check_gaps(rows, shown)]

    def _measure(
        self,
        mixed: MixedRows,
        classes: Array,
        halves: Halves | None,
        rng: np.random.RandomState,
    ) -> PairScores:
        metric = self.metric
        if halves is not None:
            rows = mixed.completed(halves.cases)
        elif metric == "standardized" and mixed.levels:
            rows, metric = mixed.standardized(), "euclidean"
        else:
            rows = mixed.joined()
        return measure_pairs(rows, classes, metric, halves, self.sample_size, rng)

    def _notes(self) -> list[str]:
        notes = [
            f"All columns, {self.metric} metric{' on ranks' if self.ranks else ''}: "
            f"adjusted DID {self.adjusted_did_:.4f}, raw DID {self.did_:.4f}.",
            "Raw DID, the paper's index, can be high for noise: read the adjusted one.",
        ]
        is_mixed = 0 < len(self._levels) < self.n_features_in_
        if is_mixed and self.metric == "euclidean" and not self.ranks:
            notes.append(
                "Numbers in large units outweigh categories there and in the pairs: "
                'use metric="discriminant".'
            )
        if len(self._dominated):
            names = listed(self.importance_names_[self._dominated], 20)
            notes.append(f"A few extreme values dominate {names}: try ranks=True.")
        if len(self._telling_gaps):
            names = listed(self.importance_names_[self._telling_gaps], 20)
            notes.append(
                f"The gaps in {names} tell the class, which an importance does not "
                "count. Unless that is a leak, add a column that marks them."
            )
        return [*notes, *self._case_notes]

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
        best = getattr(self, "pair_importances_", scores[..., None])[..., 0]
        note = "A pair that scores below its best feature is diluted: fit it by itself."
        notes = [note] * bool(np.any(best > scores + _DILUTED))
        return pair_table(self.classes_, scores, columns, "overlap most", notes=notes)


def _centres(mixed: MixedRows) -> Array:
    centres = np.full((mixed.numbers.n_classes, mixed.width), np.nan)
    if len(mixed.numeric):
        centres[:, mixed.numeric] = fit_space(mixed.numbers, standardize=False).centres
    return centres


def _with_scores(names: Array, scores: Array) -> str:
    """List the features whose score does not round to zero or less."""
    pairs = zip(names, scores, strict=True)
    return ", ".join(f"{name}: {score:.2f}" for name, score in pairs if score >= 0.005)
