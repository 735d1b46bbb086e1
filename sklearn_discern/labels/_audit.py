"""The estimator that audits labels."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, atomic
from .._input.cases import Cases, find_cases
from .._input.containers import column_names, row_labels
from .._input.copies import first_equal_rows
from .._input.features import match_columns
from .._input.folds import check_cv, make_folds
from .._input.labels import Labels, as_array, check_labels, check_target, match_classes
from .._input.options import check_n_jobs, check_number, check_size, listed, warn
from .._input.slicing import as_container
from .._input.table import Table, find_aside, read_anything, read_table, set_aside
from .._models.fitting import ignore_keywords
from .._models.model import Model, read_model, with_input_tags
from .._models.predictor import (
    check_classifier,
    has_probabilities,
    why_no_probabilities,
)
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._classifiers import (
    MAX_PROBABILITIES,
    DefaultModels,
    FitPredict,
    fit_predict_own,
    held_out_probabilities,
)
from ._error_model import MIN_ROWS, ErrorEstimates, estimate_errors, no_errors
from ._report import (
    audit_summary,
    conflict_notes,
    outside_notes,
    own_model_notes,
    unjudged_notes,
)

# The error model's optimizer holds some thirty tables of classes x classes.
_MAX_CLASSES = 2000


class LabelAudit(Estimator):
    """Find wrong labels, list the rows to review, and suggest the right labels.

    A few models predict each row without having seen it. A row that they get wrong is
    usually just hard, so the audit also fits a model of the errors themselves: how
    often each class is given each other label. It reports the probability that each
    label is wrong. Like a clusterer, it describes the rows that it was fitted on.

    Read more in the :ref:`user guide <labels>`.

    Parameters
    ----------
    estimator : classifier, default=None
        An unfitted model or pipeline with ``predict_proba``, which gets X as you pass
        it. By default, extra trees, logistic regression, kernel ridge regression and,
        where they suit the data, a booster or naive Bayes.
    cv : int, cross-validation splitter or iterable, default=5
        A number gives shuffled, stratified folds that keep groups and copies of a row
        together. Other folds are used as given, and must hold out every row.
    threshold : float, default=0.5
        A row is a suspect if its error probability is above this.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The names, positions or mask of the columns that the default models are to read
        as categories. By default, those of text and of string categories.
    n_jobs : int, default=None
        The number of folds to fit at once. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Controls the folds and the default models.
    verbose : int, default=0
        Whether to show a progress bar, which needs tqdm.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    error_probabilities_ : ndarray of shape (n_samples,)
        The probability that each row's label is wrong.
    is_suspect_ : ndarray of bool of shape (n_samples,)
        Whether a row was judged, and its error probability is above `threshold`.
    to_review_ : ndarray of int of shape (n_to_review,)
        The positions of the suspects, worst first, and then of as many further judged
        rows as the models confidently put in another class beyond that number. Real
        errors are often among those, but overlap alone puts rows there too.
    is_judged_ : ndarray of bool of shape (n_samples,)
        False where the audit cannot tell. In a class of fewer than 10 distinct rows
        the error probabilities are then 0. In one that the models hardly recognize
        they average at most 0.03, and serve only to order its rows.
    suggested_labels_ : ndarray of shape (n_samples,)
        The given label, or for a suspect the likeliest other class.
    n_errors_ : float
        The number of errors that can be told from overlap: the sum of
        `error_probabilities_`. Many more labels may be wrong. Where a row is not
        judged, its part is a guess, which the summary leaves out.
    error_counts_ : ndarray of shape (n_classes, n_classes)
        The expected number of rows of true class i that carry the label j, by the
        errors that can be told.
    n_features_in_ : int
        The number of columns seen in `fit`, if X has columns.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if they are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import LabelAudit
    >>> X, y = load_wine(return_X_y=True)
    >>> y[[10, 150]] = 1
    >>> audit = LabelAudit(random_state=0).fit(X, y)
    >>> audit.is_suspect_.nonzero()[0].tolist()
    [10, 150]
    >>> audit.suggested_labels_[[10, 150]].tolist()
    [0, 2]
    """

    __metadata_request__fit = {"groups": True}
    _row_labels: list[Any] | None = None  # of `to_review_`, in the index of a frame

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = 5,
        threshold: float = 0.5,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.threshold = threshold
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self, X: Matrix, y: Matrix, *, groups: Matrix = None, **params: Any
    ) -> Self:
        """Audit the labels of some rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows, which may hold categories and gaps. Identifiers, dates and free
            text are set aside. Your own `estimator` gets all of X, which may be
            whatever it takes, such as a list of texts.
        y : array-like of shape (n_samples,)
            The labels to check.
        groups : array-like of shape (n_samples,), default=None
            The subject, site or source of each row. A row is judged by models that
            have seen nothing of its group.
        **params : dict
            Further arguments for the ``fit`` of your own `estimator`. Those with a
            value for each row are cut to each fold.

        Returns
        -------
        self : LabelAudit
            The fitted audit.
        """
        check_number(self.threshold, "threshold", 0, 1)
        check_n_jobs(self.n_jobs)
        cv, given = check_cv(self.cv), self._given_model()
        if given is None:
            ignore_keywords(params)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        table, known = self._read(X)
        y = check_target(y, table.values.shape[0])
        classes, codes, _ = check_labels(y, len(y), min_rows=1)
        cases = find_cases(table.values, codes, groups, known=known)
        is_first, is_large = _distinct_rows_and_large_classes(codes, cases)

        estimates, notes = no_errors(codes, len(classes)), cases.notes()
        if is_large.sum() > 1:
            kept = Labels(classes, codes, None).only(is_large)
            folds = make_folds(cv, table.X, y, kept.codes, cases, seed)
            if given is None:
                fit_predict: FitPredict = DefaultModels(
                    table, kept.codes, cases, is_first, seed
                )
            else:
                fit_predict = partial(
                    fit_predict_own,
                    given,
                    table.X,
                    y,
                    kept.classes,
                    cases.groups,
                    params,
                )
            held_out = held_out_probabilities(
                fit_predict, folds, kept.codes, self.n_jobs, self.verbose
            )
            estimates = estimate_errors(held_out, codes, is_large, cases, is_first)
        notes += table.notes() if given is None else own_model_notes(table)
        # The user's model may read a text, so rows that differ in it are not equal.
        firsts = first_equal_rows(table.values) if known is None else known
        notes += conflict_notes(firsts, codes)
        self._store(estimates, classes, codes, is_large, notes, {})
        self._row_labels = row_labels(table.X, self.to_review_)[0]
        return self

    @classmethod
    def from_predictions(
        cls,
        y: Matrix,
        probabilities: Matrix,
        *,
        classes: Matrix = None,
        threshold: float = 0.5,
    ) -> Self:
        """Audit labels from probabilities that you have already computed.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            The labels to check.
        probabilities : array-like of shape (n_samples, n_classes), or a list of them
            From one model or several, which must not have learnt from the row, its
            copies or its group. A vector stands for the second of two classes.
        classes : array-like of shape (n_classes,), default=None
            The label of each column. By default, the sorted labels of y, or a data
            frame's column names if they hold all those labels.
        threshold : float, default=0.5
            A row is a suspect if its error probability is above this.

        Returns
        -------
        audit : LabelAudit
            The fitted audit.
        """
        check_number(threshold, "threshold", 0, 1)
        n_rows = len(np.atleast_1d(as_array(y)))
        seen, codes, _ = check_labels(y, n_rows, min_rows=1)
        cases = Cases.independent(n_rows)
        is_first, is_large = _distinct_rows_and_large_classes(codes, cases)
        models = [
            _read_probabilities(given, n_rows, seen, classes)
            for given in _one_for_each_model(probabilities, n_rows)
        ]
        estimates = no_errors(codes, len(seen))
        if is_large.sum() > 1:
            held_out = np.array(
                [
                    table[is_large[codes]][:, match_classes(seen[is_large], names)].T
                    for table, names in models
                ]
            )
            estimates = estimate_errors(held_out, codes, is_large, cases, is_first)
        outside = _rows_put_outside(models, seen[is_large], estimates.is_judged[codes])
        audit = cls(threshold=threshold)
        return audit._store(
            estimates, seen, codes, is_large, outside_notes(outside), outside
        )

    def summary(self) -> Summary:
        """Tabulate the rows to review, worst first.

        Returns
        -------
        summary : Summary
            Each row's position, label, likeliest other class and error probability,
            and whether it is a suspect. The section "By label" counts them, and
            "Confusions" lists the commonest errors.
        """
        check_is_fitted(self)
        return audit_summary(self, self._codes, self._further, self._notes)

    def _given_model(self) -> Model | None:
        """Check and read the user's `estimator`, if there is one."""
        if self.estimator is None:
            return None
        model = read_model(self.estimator)
        if isinstance(self.estimator, type) or not has_probabilities(model):
            raise TypeError(
                "estimator must be a classifier with predict_proba; got "
                f"{self.estimator!r}. CalibratedClassifierCV gives one to a model that "
                "has only decision_function."
            )
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen or not hasattr(self.estimator, "fit"):
            raise TypeError(
                "estimator is frozen or has no fit method, but the audit must fit it "
                "on each fold. If it has not seen these rows, use "
                "LabelAudit.from_predictions(y, estimator.predict_proba(X))."
            )
        check_classifier(model, fitted=False)
        return model

    def _read(self, X: Matrix) -> tuple[Table, Array | None]:
        """Read X. Also give the first row that each copies, if free text shows that."""
        if self.estimator is None:
            is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
            if is_flat and isinstance(as_container(X), list):
                raise ValueError(
                    "X is a list of texts or other objects, and not a table. Vectorize "
                    "it, as in TfidfVectorizer().fit_transform(X), or pass a pipeline "
                    "that does so as estimator."
                )
            return read_table(X, self.categorical_features, estimator=self), None
        X = as_container(X)
        match_columns(self, X, reset=True)
        if isinstance(X, list):
            table = replace(read_anything(np.array(X, dtype=object)[:, None]), X=X)
            return table, first_equal_rows(table.values)
        table = read_anything(X, self.categorical_features)
        aside = find_aside(X)
        known = first_equal_rows(table.values) if "text" in aside.values() else None
        return set_aside(table, aside), known

    def _store(
        self,
        estimates: ErrorEstimates,
        classes: Array,
        codes: Array,
        is_large: Array,
        notes: list[str],
        outside: dict[int, Any],
    ) -> Self:
        """Set the attributes, and warn of the classes that were not judged.

        `outside` gives, for some rows, a class that the error model does not know.
        """
        self.classes_ = classes
        self.error_probabilities_ = estimates.errors
        self.is_judged_ = estimates.is_judged[codes]
        self.is_suspect_ = self.is_judged_ & (estimates.errors > self.threshold)
        self.suggested_labels_ = classes[
            np.where(self.is_suspect_, estimates.other_classes, codes)
        ]
        self.n_errors_ = float(estimates.errors.sum())
        self.error_counts_ = estimates.counts
        # From each row to review that is no suspect to its likeliest other class.
        self._further = {i: x for i, x in outside.items() if not self.is_suspect_[i]}
        for i in _further_rows(estimates, self.is_judged_, self.is_suspect_).tolist():
            self._further.setdefault(i, classes[estimates.other_classes[i]])
        self.to_review_ = self._rows_to_review()
        unjudged = unjudged_notes(estimates, classes, is_large)
        self._codes, self._notes = codes, [*unjudged, *notes]
        if unjudged:
            warn(" ".join(unjudged))
        return self

    def _rows_to_review(self) -> Array:
        """List the suspects, worst first, and then the further rows."""
        suspects = np.flatnonzero(self.is_suspect_)
        order = np.argsort(-self.error_probabilities_[suspects], kind="stable")
        return np.append(suspects[order], np.fromiter(self._further, dtype=np.intp))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "is_suspect_" in state and "to_review_" not in state:  # as in 0.3.0
            self.to_review_ = self._rows_to_review()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return with_input_tags(tags, self.estimator)


def _distinct_rows_and_large_classes(codes: Array, cases: Cases) -> tuple[Array, Array]:
    """Mark the first of each set of copies, and the classes with enough such rows."""
    firsts = np.unique(cases.contents, return_index=True)[1]
    is_first = firsts[cases.contents] == np.arange(len(codes))
    is_large = np.bincount(codes, is_first) >= MIN_ROWS
    n_rows, n_classes = int(is_large[codes].sum()), int(is_large.sum())
    remedy = "That is too many to audit. Audit in parts, with similar classes together."
    check_size(n_classes, _MAX_CLASSES, "classes", remedy)
    check_size(n_rows * n_classes, MAX_PROBABILITIES, "rows times classes", remedy)
    return is_first, is_large


def _further_rows(
    estimates: ErrorEstimates, is_judged: Array, is_suspect: Array
) -> Array:
    """Bring the suspects up to `n_confident` rows, and list those added, worst first.

    They are chosen by the models' margins. The error model finds no errors on hard
    rows, so its order among them mostly reflects each label's rate on the easy ones.
    """
    rows = np.flatnonzero(is_judged & ~is_suspect & (estimates.margins > 0))
    n_missing = max(0, estimates.n_confident - np.count_nonzero(is_suspect))
    rows = rows[np.argsort(-estimates.margins[rows], kind="stable")[:n_missing]]
    return rows[np.argsort(-estimates.errors[rows], kind="stable")]


def _rows_put_outside(
    models: list[tuple[Array, Array]], known: Array, is_judged: Array
) -> dict[int, Any]:
    """Map the judged rows that every model puts outside the `known` classes to one.

    Each model is a table of shape (n_rows, n_classes), and the labels of its columns.
    """
    is_outside = is_judged.copy()
    for table, names in models:
        others = table.copy()
        others[:, match_classes(known, names)] = 0
        is_outside &= others.sum(axis=1) > 0.5
    rows = np.flatnonzero(is_outside)
    return dict(zip(rows.tolist(), names[others[rows].argmax(axis=1)], strict=True))


def _one_for_each_model(given: Matrix, n_rows: int) -> Matrix:
    """Wrap the probabilities of a single model in a list."""
    if isinstance(given, list | tuple) and len(given):
        shape = np.shape(given[0])
        are_several = len(shape) == 2 or (shape == (n_rows,) and len(given) != n_rows)
    else:
        are_several = len(getattr(given, "shape", ())) == 3
    return given if are_several else [given]


def _read_probabilities(
    given: Matrix, n_rows: int, seen: Array, classes: Matrix
) -> tuple[Array, Array]:
    """Check one model's table. Return it and its labels, among them all `seen` in y."""
    table = np.asarray(given)
    is_vector = table.size == n_rows
    if is_vector and table.dtype.kind != "f" and set(table.flat) <= set(seen.tolist()):
        raise ValueError(
            "probabilities holds predicted labels, which do not say how sure the model "
            "is. Pass predict_proba, as from cross_val_predict(..., method="
            '"predict_proba").'
        )
    table = check_array(
        given, dtype=np.float64, ensure_2d=False, input_name="probabilities"
    )
    if len(table) != n_rows:
        raise ValueError(
            f"y and probabilities have inconsistent numbers of samples: {n_rows} and "
            f"{len(table)}. Rows are matched by position."
        )
    table = np.c_[1 - table, table] if is_vector else table
    if problem := why_no_probabilities(table):
        raise ValueError(
            f"These are not probabilities: {problem}. Convert log-odds with "
            "scipy.special.expit, or softmax for several classes. If they are rounded "
            "or in percent, divide each row by its sum. A single column must be the "
            "probability of the second class."
        )
    if classes is None:
        names = column_names(given) or []
        are_labels = set(seen.tolist()) <= set(names)
        classes = np.array(names, dtype=object) if are_labels else seen
    else:
        classes = check_target(classes, np.size(classes)) if np.ndim(classes) else []
    if len(classes) != table.shape[1] or len(set(classes)) != len(classes):
        raise ValueError(
            f"probabilities has {table.shape[1]} classes, but the labels are "
            f"{listed(classes)}. Pass classes=[...], with a different label for each "
            "of its columns, in order."
        )
    match_classes(seen, classes)
    return table.clip(0), classes
