"""Forward selection, with the count chosen on held-out rows."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._engine.threads import serial_blas
from .._input.folds import check_cv, make_folds
from .._input.labels import model_labels
from .._input.options import check_choice, check_number, resolve_count
from .._input.sampling import Sample, sample_if_lazy
from .._input.slicing import as_container, take_rows
from .._models.model import Model, read_model
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._cv_results import CrossValidation, CVResults, Fold, FoldResult, FoldScorer
from ._data import LARGE_SAMPLE_SIZE, SAMPLE_SIZE, SelectionData
from ._discernibility import CRITERIA, SubsetSelector, warn_of_noise
from ._optimism import corrected_scores
from ._report import bound_notes, cross_validated_summary
from ._search import ForwardSearch

# A stand-in has at least this squared correlation with the feature that it replaces.
_MIN_SIMILARITY = 0.25


class DiscernibilitySelectorCV(SubsetSelector):
    """Select features one after another, and choose how many by cross-validation.

    It searches once in each fold, scores every count on the held-out rows, keeps the
    smallest count that is about as good as the best, and then searches all the rows.
    The folds also tell how far each pick can be trusted. See :ref:`selection`.

    Parameters
    ----------
    max_features : int, float or None, default=50
        The largest count to try, or that fraction of the features. None tries all.
    criterion : {"auto", "discriminant", "neighbors", "did"}, default="auto"
        As in :class:`DiscernibilitySelector`. "auto" takes "discriminant", unless
        held-out rows show that "neighbors" sees more.
    estimator : classifier, default=None
        The model to fit and score at each count, on the selected columns of X. By
        default the criterion's own classifier is scored, which needs no fitting.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. By default, balanced accuracy.
    cv : int, cross-validation splitter or iterable, default=5
        An integer asks for that many shuffled, stratified folds, which keep each of
        `groups` whole, and copies of a row together.
    tol : float, default=0.01
        Keep the smallest count whose mean score is within this of the best. Without
        `estimator` and `scoring`, it must also be within this of the best such count
        in the mean probability of the true class, which is steadier than accuracy.
    max_false_picks : float, default=None
        If set, only columns whose `expected_false_` is at most this may enter, so that
        on average at most this many picks are noise. The search ends when they run
        out, and may select nothing. If all the rows admit more columns than a fold's
        do, the count grows in proportion. Columns in `keep` are outside the bound, and
        a feature that helps only in a pair is not admitted. See :ref:`panel`.
    feature_groups : list of lists, or dict of lists, default=None
        Columns that enter together and count as one feature, by position or by name.
    keep : int, str or list of them, or boolean mask, default=None
        Columns that enter first, with their groups, whatever they gain.
    categorical_features : "from_dtype", list, boolean mask or None, \
default="from_dtype"
        The columns that hold categories, by position or by name. "from_dtype" takes
        those of text and of string categories. Each is one feature.
    n_jobs : int, default=None
        The number of folds to work on at once. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, and the sample of 4,000 rows on which "neighbors" and "did"
        search. None is the seed 0, so that a fit can be repeated.
    verbose : int, default=0
        If positive, show progress bars. This needs the ``progress`` extra.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    indices_ : ndarray of shape (n_selected,)
        The selected columns, in order of entry.
    n_features_ : int
        The number of selected features. A group counts as one.
    criterion_ : str
        The criterion that was used.
    cv_results_ : dict of ndarrays
        For each count in "n_features", its "mean_test_score" and "std_test_score"
        over the folds, and each fold's own score as "split0_test_score" and so on.
        Without `estimator` and `scoring`, also "mean_test_probability": that of the
        true class, with the classes weighed equally.
    corrected_score_ : float
        The score to report: the held-out score, less the optimism of choosing the
        count and the criterion. With `scoring` it needs two folds, or is NaN.
    score_interval_ : tuple of two floats
        Its 95% interval. With `scoring` it rests on the spread of the folds. If it
        reaches `chance_score_`, `fit` warns that the picks may be noise.
    cv_score_ : float
        The mean held-out score at the chosen count. It is optimistic, since the same
        rows chose the count and the criterion.
    chance_score_ : float
        The score of a classifier that ignores X.
    selection_frequencies_ : ndarray of shape (n_features,)
        The share of the folds that took each column among their first `n_features_`.
    stand_ins_ : list of ndarrays, of length n_selected
        For each of `indices_`, the columns that folds took in its place, the most
        frequent first.
    stability_ : float
        How well the folds agree, by the index of Nogueira, Sechidis and Brown: 1 if
        they all took the same features, and about 0 for random picks.
    expected_false_ : ndarray of shape (n_features,)
        How many noise columns are expected to look as related to the class as each
        column does by itself. Among any picks whose values are at most e, at most e
        are noise on average.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a data frame with string names.

    See Also
    --------
    DiscernibilitySelector : One search, for a given count.
    SelectionPathDisplay : Draws the score of each count, and the picks.

    Examples
    --------
    The class is the exclusive-or of two columns, each of which is useless alone:

    >>> import numpy as np
    >>> from sklearn_discern import DiscernibilitySelectorCV
    >>> X = np.random.default_rng(0).normal(size=(300, 20))
    >>> y = (X[:, 7] > 0) ^ (X[:, 11] > 0)
    >>> selector = DiscernibilitySelectorCV().fit(X, y)
    >>> selector.indices_, selector.criterion_
    (array([ 7, 11]), 'neighbors')
    """

    def __init__(
        self,
        *,
        max_features: float | None = 50,
        criterion: str = "auto",
        estimator: Any = None,
        scoring: Any = None,
        cv: Any = 5,
        tol: float = 0.01,
        max_false_picks: float | None = None,
        feature_groups: Any = None,
        keep: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.max_features = max_features
        self.criterion = criterion
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.tol = tol
        self.max_false_picks = max_false_picks
        self.feature_groups = feature_groups
        self.keep = keep
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
    ) -> Self:
        """Choose the count, and search for the features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN marks a missing value. Of a Dask collection, a sample is
            used: see :ref:`dask`.
        y : array-like of shape (n_samples,)
            Their classes. A class of one row is left out, with a warning.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the search, the `estimator` and the scores.
        groups : array-like of shape (n_samples,), default=None
            Labels, such as subjects, whose rows must not be split between folds.
            See :ref:`related_rows`.

        Returns
        -------
        self : DiscernibilitySelectorCV
            The fitted selector.
        """
        check_choice(self.criterion, "criterion", ("auto", *CRITERIA))
        check_number(self.tol, "tol", 0)
        seed = 0 if self.random_state is None else self.random_state
        sample = sample_if_lazy(X, y, sample_weight, groups, random_state=seed)
        data = SelectionData.read(self, *sample[:4])
        max_count = resolve_count(self.max_features, "max_features", data.n_features)
        data.check_count(max_count, "max_features")
        n_usable = len({*np.flatnonzero(~data.is_aside), *data.kept})
        max_count = min(max_count, n_usable)
        rng = check_random_state(seed)
        seed = int(seed) if isinstance(seed, Integral) else rng.randint(2**31 - 1)
        cv = self._cross_validation(data, sample, seed, rng)
        self.chance_score_ = float(np.mean([cv.scorer.chance(x) for x in cv.folds]))

        with serial_blas():
            allowed = self._admit(data)
            if self.max_false_picks is not None:
                cv = cv.bounded(self.max_false_picks)
            results = cv.run(CRITERIA.get(self.criterion), max_count)
            count = cv.final_count(results[0], allowed, max_count)
            results = [x.padded(count - cv.scorer.min_count + 1) for x in results]
            criterion = results[0].criterion
            search = ForwardSearch(data, criterion, count, SAMPLE_SIZE, rng, allowed)
            features = list(search)
            self.criterion_, self.n_features_ = criterion.name, len(features)
            self._set_scores(cv, results)
        self._set_frequencies(data, search, results[0].builtin)
        self._is_noise = self.score_interval_[0] <= self.chance_score_ + 1e-9
        if self._is_noise and features:
            warn_of_noise(
                "The 95% interval of the held-out score ({:.3f} to {:.3f}) reaches "
                "{:.3f}".format(*self.score_interval_, self.chance_score_),
                "More rows or other features are needed.",
            )
        notes = [*bound_notes(self, len(features) < count), *sample.notes]
        if len(data.rows.codes) > LARGE_SAMPLE_SIZE:
            notes.append(f"A fold searched at most about {LARGE_SAMPLE_SIZE:,} rows.")
        self._set_selection(data, features, notes)
        return self

    def summary(self) -> Summary:
        """Tabulate the selected columns, in order of entry.

        Returns
        -------
        summary : Summary
            Each column's position in X, its direction and effect size, its
            `expected_false_`, the share of the folds that took it, and the columns that
            other folds took in its place. The section "Held-out recall" has that of
            each class, corrected as `corrected_score_` is, with its 95% interval.
        """
        check_is_fitted(self)
        return cross_validated_summary(self)

    def _cross_validation(
        self, data: SelectionData, sample: Sample, seed: int, rng: np.random.RandomState
    ) -> CrossValidation:
        """Split the rows. A table of counts is split as the rows that it stands for."""
        cv, model = check_cv(sample.folds(self.cv)), self._model()
        X = None if model is None and isinstance(cv, int) else as_container(sample.X)
        if (
            isinstance(cv, int)
            and data.cases.groups is None
            and data.cases.repeats.max() > 1
        ):
            origins, data = data.unfold_counts()
            X = None if X is None else take_rows(X, origins)
        codes, labels = data.rows.codes, model_labels(data.classes)
        splits = make_folds(cv, X, labels[codes], codes, data.cases, seed)
        if any(len(np.unique(codes[train])) < 2 for train, _ in splits):
            raise ValueError(
                "A fold of cv has fewer than two classes among its training rows. "
                "Use stratified folds, or groups that do not follow the classes."
            )
        folds = [Fold(*split, rng.randint(2**31 - 1)) for split in splits]
        scorer = FoldScorer(data, X, labels, model, self._scorer())
        return CrossValidation(scorer, folds, self.tol, self.n_jobs, self.verbose)

    def _model(self) -> Model | None:
        if self.estimator is None:
            return None
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise TypeError(f"estimator must be a classifier; got {self.estimator!r}.")
        return read_model(self.estimator)

    def _scorer(self) -> Any:
        if self.scoring is None:
            return None
        if isinstance(self.scoring, type) or not (
            isinstance(self.scoring, str) or callable(self.scoring)
        ):
            raise TypeError(
                f"scoring must be one scorer or its name; got {self.scoring!r}."
            )
        return check_scoring(scoring=self.scoring)

    def _set_scores(self, cv: CrossValidation, results: list[CVResults]) -> None:
        """Store the held-out scores of the chosen criterion, which is the first."""
        scores = results[0].scores
        self.cv_results_ = {
            "n_features": cv.scorer.min_count + np.arange(scores.shape[1]),
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
        } | {f"split{i}_test_score": row for i, row in enumerate(scores)}
        if (probabilities := cv.mean_probabilities(results[0])) is not None:
            self.cv_results_["mean_test_probability"] = probabilities
        self.cv_score_ = self.corrected_score_ = chance = self.chance_score_
        self.score_interval_ = chance, chance
        self._recalls: list[tuple[Any, ...]] = []
        if self.n_features_:
            place = self.n_features_ - cv.scorer.min_count
            self.cv_score_ = float(self.cv_results_["mean_test_score"][place])
            found = corrected_scores(cv, results, place, chance)
            self.corrected_score_, self.score_interval_, self._recalls = found

    def _set_frequencies(
        self, data: SelectionData, search: ForwardSearch, folds: list[FoldResult]
    ) -> None:
        """Store how far the folds agree with each other, and with the final search."""
        chosen = np.zeros((len(folds), data.n_features), dtype=bool)
        for row, fold in zip(chosen, folds, strict=True):
            row[fold.features[: self.n_features_]] = True
        self.selection_frequencies_ = chosen.mean(axis=0)[data.feature_of]
        self.stability_ = nogueira_index(chosen)
        pairs = zip(search.selected, _stand_ins(search, chosen), strict=True)
        self.stand_ins_ = [
            data.columns(others) for pick, others in pairs for _ in data.columns([pick])
        ]


def nogueira_index(chosen: Array) -> float:
    """Return the agreement in a mask of folds x features: 1 if all folds agree."""
    if len(chosen) < 2 or not chosen.any():
        return np.nan
    share = chosen.mean()
    if share == 1:
        return 1.0
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))


def _stand_ins(search: ForwardSearch, chosen: Array) -> list[list[int]]:
    """List, for each pick, the features that folds took in its place.

    `chosen` is a mask (folds, features). Each of a fold's other features is credited to
    the most similar pick that the fold lacks. Those credited most often come first.
    """
    picks = search.selected
    if not picks:
        return []
    others = np.setdiff1d(np.flatnonzero(chosen.any(axis=0)), picks)
    similarities = np.array([search.similarities(pick)[others] for pick in picks])
    votes = np.zeros(similarities.shape)
    for fold in chosen:
        possible = similarities * np.outer(~fold[picks], fold[others])
        votes += (possible >= _MIN_SIMILARITY) & (possible == possible.max(axis=0))
    orders = np.lexsort([-similarities, -votes])
    return [
        others[order[row[order] > 0]].tolist()
        for row, order in zip(votes, orders, strict=True)
    ]
