"""Forward selection, with the count chosen on held-out rows."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._engine.threads import serial_blas
from .._input.containers import input_names, is_frame, number_of_rows
from .._input.labels import model_labels
from .._input.messages import warn
from .._input.options import check_choice, check_number, resolve_count
from .._models.inspector import weight_parameter
from .._models.model import read_model
from .._progress import run_tasks
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._discernibility import SubsetSelector
from ._held_out import Fold, Judge, Trial, accuracy_error, stability
from ._task import CRITERIA, SAMPLE_SIZE, Path, Task

# The best of many counts must stand this many standard errors above chance.
_CLEAR = 3.5

# With fewer rows than this, the summary says how rough its figures are.
_FEW_ROWS = 100

# A stand-in shares at least this much variance with the feature that it replaces.
_ALIKE = 0.25
_SHOWN_STAND_INS = 3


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
        An integer asks for that many stratified folds, unshuffled, which keep each
        of `groups` whole.
    tol : float, default=0.01
        Keep the smallest count whose mean score is within this of the best. Without
        `estimator` and `scoring`, it must also be within this of the best such count
        in the mean probability of the true class, which is steadier than accuracy.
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
        Seeds the sample of 4,000 rows on which "neighbors" and "did" search.
    verbose : int, default=0
        If positive, show progress bars. This needs the ``progress`` extra.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    indices_ : ndarray of shape (n_selected,)
        The selected columns, in order of entry.
    n_features_ : int
        The chosen count. A group counts as one feature.
    criterion_ : str
        The criterion that was used.
    cv_results_ : dict of ndarrays
        For each count in "n_features", its "mean_test_score" and "std_test_score"
        over the folds, and each fold's own score as "split0_test_score" and so on.
        Without `estimator` and `scoring`, also "mean_test_probability": that of the
        true class, with the classes weighed equally.
    cv_score_ : float
        The mean held-out score at the chosen count. It is slightly optimistic, and
        more so with few rows, since the same rows chose the count and the criterion.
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
            The rows. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their classes. A class of one row is left out, with a warning.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the search, the `estimator` and the scores.
        groups : array-like of shape (n_samples,), default=None
            Labels, such as subjects, whose rows must not be split between folds.

        Returns
        -------
        self : DiscernibilitySelectorCV
            The fitted selector.
        """
        check_choice(self.criterion, "criterion", ("auto", *CRITERIA))
        check_number(self.tol, "tol", 0)
        task = Task.read(self, X, y, sample_weight)
        total = task.n_features
        most = min(resolve_count(self.max_features, "max_features", total), total)
        task.check_room(most, "max_features")
        judge = self._judge(task, X)
        rng = check_random_state(self.random_state)
        folds = self._folds(judge, groups, rng)

        with serial_blas():
            self.criterion_, trials, scores = self._compete(judge, folds, most)
            self._choose_count(judge, trials, scores)
            path = Path(task, self.criterion_, self.n_features_, SAMPLE_SIZE, rng)
            features = list(path)
        self.chance_score_ = float(np.mean([judge.chance(fold) for fold in folds]))
        self._set_frequencies(task, path, trials)
        self._n_rows = number_of_rows(X)
        self._is_noise = not self._beats_chance(judge, folds, trials)
        if self._is_noise:
            warn(
                "No count of features does clearly better than chance on held-out "
                f"rows ({self.cv_score_:.3f} against {self.chance_score_:.3f}), so the "
                "selected ones may be noise. More rows or other features are needed."
            )
        self._set_selection(task, features)
        return self

    def summary(self) -> Summary:
        """Tabulate the selected columns, in order of entry.

        Returns
        -------
        summary : Summary
            Each column's position in X, the share of the folds that took it, and
            the columns that other folds took in its place.
        """
        check_is_fitted(self)
        names = input_names(self)
        stand_ins = [", ".join(names[x[:_SHOWN_STAND_INS]]) for x in self.stand_ins_]
        table = {
            "column": self.indices_,
            "frequency": self.selection_frequencies_[self.indices_],
        }
        notes = [
            f"Held-out {self._score_name}: {self.cv_score_:.3f}, which is slightly "
            f"optimistic. Chance: {self.chance_score_:.3f}.",
            "Frequency is the share of the folds that took the feature. "
            f"Stability: {self.stability_:z.2f}.",
        ]
        if self._n_rows < _FEW_ROWS:
            notes.append(
                f"With only {self._n_rows} rows, other folds may give quite another "
                "count, and the optimism can reach ten points."
            )
        if self._is_noise:
            notes.append("No count does clearly better than chance.")
        return Summary(
            f"Selected features, in order of entry (criterion: {self.criterion_})",
            names[self.indices_],
            table | ({"stand-ins": stand_ins} if any(stand_ins) else {}),
            index_name="feature",
            decimals=2,
            notes=notes,
        )

    def _judge(self, task: Task, X: Matrix) -> Judge:
        """Check `estimator` and `scoring`."""
        estimator, scoring = self.estimator, self.scoring
        if isinstance(estimator, type) or not (
            estimator is None or hasattr(estimator, "fit")
        ):
            raise TypeError(f"estimator must be a classifier; got {estimator!r}.")
        if isinstance(scoring, type) or not (
            scoring is None or isinstance(scoring, str) or callable(scoring)
        ):
            raise TypeError(f"scoring must be one scorer or its name; got {scoring!r}.")
        scorer = None if scoring is None else check_scoring(scoring=scoring)
        name = scoring if isinstance(scoring, str) else "score"
        self._score_name = name if scorer else "balanced accuracy"
        weight_name = None
        if estimator is not None and task.rows.weights is not None:
            weight_name = weight_parameter(read_model(estimator))
        if sparse.issparse(X):
            X = X.tocsr()
        elif not is_frame(X):
            X = np.asarray(X, dtype=object) if task.levels else task.rows.X
        labels = model_labels(task.classes)
        return Judge(task, X, labels, estimator, scorer, weight_name)

    def _folds(
        self, judge: Judge, groups: Matrix, rng: np.random.RandomState
    ) -> list[Fold]:
        """Split the rows that take part."""
        codes = judge.task.rows.codes
        if groups is not None and np.shape(groups := np.asarray(groups)) != codes.shape:
            raise ValueError(
                f"groups must hold one label for each of the {len(codes)} rows; got "
                f"shape {groups.shape}. To group columns, use feature_groups."
            )
        if self.cv is None or isinstance(self.cv, Integral):
            splits = _stratified_splits(
                codes, groups, 5 if self.cv is None else self.cv
            )
        else:
            splits = _given_splits(self.cv, judge.X, judge.labels[codes], groups)
        folds, cases = [], _cases(codes, groups)
        for split in splits:
            train, test = (rows[codes[rows] >= 0] for rows in split)
            if len(np.unique(codes[train])) < 2:
                raise ValueError(
                    "A fold of cv has fewer than two classes among its training rows. "
                    "Use stratified folds, or groups that do not follow the classes."
                )
            if len(test):
                folds.append(Fold(train, test, rng.randint(2**31 - 1), cases[test]))
        if not folds:
            raise ValueError("cv gives no fold with held-out rows. Is it used up?")
        return folds

    def _compete(
        self, judge: Judge, folds: list[Fold], most: int
    ) -> tuple[str, list[Trial], Array]:
        """Return the criterion, its trials, and its scores by fold and count."""
        name = "discriminant" if self.criterion == "auto" else self.criterion
        trials = self._run(name, [partial(judge.search, f, name, most) for f in folds])
        scores = self._scores(judge, folds, trials)
        if self.criterion == "auto" and (
            rivals := self._better_by_neighbors(judge, folds, trials)
        ):
            rival_scores = self._scores(judge, folds, rivals)
            if rival_scores.mean(axis=0).max() > scores.mean(axis=0).max():
                return "neighbors", rivals, rival_scores
        return name, trials, scores

    def _better_by_neighbors(
        self, judge: Judge, folds: list[Fold], linear: list[Trial]
    ) -> list[Trial]:
        """Try the neighbours on one fold, and on all if they lead there."""

        def leads(trials: list[Trial]) -> bool:
            return _best_accuracy(trials) > to_beat(len(trials))

        def to_beat(n_folds: int) -> float:
            best = _best_accuracy(linear[:n_folds])
            codes = _tested_codes(judge, folds[:n_folds])
            return best + max(self.tol, accuracy_error(best, codes))

        if to_beat(1) >= 1:
            return []
        first = judge.search(folds[0], "neighbors", len(linear[0].features), self.tol)
        if not leads([first]):
            return []
        search = partial(judge.search, criterion="neighbors", count=len(first.features))
        trials = [
            first,
            *self._run("neighbors", [partial(search, f) for f in folds[1:]]),
        ]
        return trials if leads(trials) else []

    def _scores(self, judge: Judge, folds: list[Fold], trials: list[Trial]) -> Array:
        tasks = [partial(judge.scores, *x) for x in zip(folds, trials, strict=True)]
        own = self.estimator is None
        scores = np.array([f() for f in tasks] if own else self._run("scoring", tasks))
        if not np.isfinite(scores).all():
            raise ValueError(
                "scoring is undefined in a fold, perhaps for lack of a rare class "
                "among its held-out rows. Lower cv, or choose another scoring."
            )
        return scores

    def _run(self, label: str, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        return list(run_tasks(tasks, self.n_jobs, self.verbose, label, unit="fold"))

    def _choose_count(self, judge: Judge, trials: list[Trial], scores: Array) -> None:
        first, means = max(len(judge.task.kept), 1), scores.mean(axis=0)
        self.cv_results_ = {
            "n_features": first + np.arange(len(means)),
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
        } | {f"split{i}_test_score": row for i, row in enumerate(scores)}
        good = _near_best(means, self.tol)
        if judge.is_plain:
            # Accuracy moves a row at a time, so a small count can reach it by luck.
            smooth = np.mean([x.probabilities[first - 1 :] for x in trials], axis=0)
            self.cv_results_["mean_test_probability"] = smooth
            good = _near_best(np.where(good, smooth, -np.inf), self.tol)
        chosen = int(np.argmax(good))
        self.n_features_, self.cv_score_ = first + chosen, float(means[chosen])

    def _set_frequencies(self, task: Task, path: Path, trials: list[Trial]) -> None:
        chosen = np.zeros((len(trials), task.n_features), dtype=bool)
        for row, trial in zip(chosen, trials, strict=True):
            row[trial.features[: self.n_features_]] = True
        self.selection_frequencies_ = chosen.mean(axis=0)[task.groups]
        self.stability_ = stability(chosen)
        self.stand_ins_ = [
            task.columns(others)
            for pick, others in zip(path.taken, _stand_ins(path, chosen), strict=True)
            for _ in task.columns([pick])
        ]

    def _beats_chance(
        self, judge: Judge, folds: list[Fold], trials: list[Trial]
    ) -> bool:
        """Ask the criterion's classifier, and then the user's if there is one."""
        chance = 1 / len(judge.labels)
        error = accuracy_error(chance, _tested_codes(judge, folds))
        if _best_accuracy(trials) > chance + _CLEAR * error:
            return True
        if self.estimator is None or len(folds) < 2:
            return False
        means, spreads = (self.cv_results_[f"{x}_test_score"] for x in ("mean", "std"))
        error = np.sqrt(np.mean(spreads**2) / (len(folds) - 1))
        return bool(means.max() > self.chance_score_ + _CLEAR * error + 1e-9)


def _stratified_splits(codes: Array, groups: Array | None, count: Any) -> list[Any]:
    check_number(count, "cv", 2, integer=True)
    rows = np.flatnonzero(codes >= 0)
    if groups is None:
        splits = check_cv(count, codes[rows], classifier=True).split(rows, codes[rows])
    else:
        splits = StratifiedGroupKFold(count).split(rows, codes[rows], groups[rows])
    return [(rows[train], rows[test]) for train, test in splits]


def _given_splits(cv: Any, X: Matrix, y: Array, groups: Array | None) -> list[Any]:
    if isinstance(cv, str | type):
        raise TypeError(f"cv must be a number of folds or a splitter; got {cv!r}.")
    rows = np.arange(len(y))
    return [(rows[a], rows[b]) for a, b in check_cv(cv).split(X, y, groups)]


def _cases(codes: Array, groups: Array | None) -> Array:
    """Give each row's first row in its case: a group of one class, or else itself."""
    rows = np.arange(len(codes))
    if groups is None:
        return rows
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    is_mixed = np.bincount(numbers, codes != codes[firsts[numbers]]) > 0
    return np.where(is_mixed[numbers], rows, firsts[numbers])


def _near_best(scores: Array, tol: float) -> Array:
    return scores >= scores.max() - tol - 1e-12


def _best_accuracy(trials: list[Trial]) -> float:
    return float(np.mean([trial.accuracies for trial in trials], axis=0).max())


def _tested_codes(judge: Judge, folds: list[Fold]) -> Array:
    """Return the classes of the cases that some fold holds out."""
    tested = np.unique(np.concatenate([fold.cases for fold in folds]))
    return judge.task.rows.codes[tested]


def _stand_ins(path: Path, chosen: Array) -> list[list[int]]:
    """Credit each fold's other features to the most similar pick that it lacks."""
    others = np.setdiff1d(np.flatnonzero(chosen.any(axis=0)), path.taken)
    alike = np.array([path.similarities(pick)[others] for pick in path.taken])
    votes = np.zeros(alike.shape)
    for fold in chosen:
        rivals = alike * np.outer(~fold[path.taken], fold[others])
        votes += (rivals >= _ALIKE) & (rivals == rivals.max(axis=0))
    orders = np.argsort(-(votes + alike / 2), axis=1, kind="stable")
    return [
        others[order[row[order] > 0]].tolist()
        for row, order in zip(votes, orders, strict=True)
    ]
