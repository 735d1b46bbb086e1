"""Nejad and Gedeon's comparative study, on the user's data."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import (
    check_consistent_length,
    check_random_state,
    gen_batches,
)

from .._input.containers import column_names, number_of_rows, refuse_lazy
from .._input.features import refuse_duplicates
from .._input.labels import check_labels, check_target, model_labels
from .._input.messages import warn
from .._input.options import check_choice, check_n_jobs
from .._progress import run_tasks
from .._typing import Array, Matrix, Seed
from ._consensus import combine
from ._fold import Task, study_fold
from ._methods import plan
from ._result import ImportanceComparison

# The draws that measure separation, shared among the folds, and the fewest for one.
_DRAWS, _LEAST_DRAWS = 4000, 400


def compare_importances(
    X: Matrix,
    y: Matrix,
    *,
    inspectors: Mapping[str, Any] | None = None,
    preprocessor: Any = None,
    measure: str = "auto",
    categorical_features: Any = "from_dtype",
    cv: Any = 5,
    groups: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> ImportanceComparison:
    """Compare what different kinds of model rely on, fitted on the same folds.

    This is Nejad and Gedeon's experiment. See :ref:`comparison`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, in any units. A data frame may hold text and missing values. With a
        `preprocessor`, X is whatever that takes, such as a list of texts.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    inspectors : dict of str to estimator, default=None
        The methods by name: unfitted classifiers, estimators that get
        `feature_importances_`, or pipelines that end in either. One that cannot take
        the text or the gaps of X gets them encoded and filled. By default "DID",
        "LDA", "MLP" and "Tree".
    preprocessor : transformer, default=None
        Fitted on each fold's training rows, ahead of every method.
    measure : {"auto", "paper", "separation"}, default="auto"
        What an importance is.

        - "paper": each method's own, as Nejad and Gedeon compare them, in the columns
          that its model sees. A classifier that has none is measured by separation.
        - "separation": for every model, its :class:`SeparationImportance` on the
          held-out rows, in the columns of X. DID, which has no model, keeps its own
          scores, and is left out behind a `preprocessor`.
        - "auto": "separation" if the study has to encode or fill X, or if a
          classifier has no importances; else "paper".
    categorical_features : "from_dtype", list of int or str, or mask, \
default="from_dtype"
        The columns that hold categories: by default, those of text and of string
        categories. It is not used with a `preprocessor`.
    cv : int, splitter or iterable, default=5
        The number of shuffled, stratified folds, or the folds themselves.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay in one fold. Passed to `cv` if that is a splitter.
    n_jobs : int, default=None
        The number of fits to run at once. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, and every `random_state` that a method leaves at None.
    verbose : int, default=0
        If positive, show a progress bar, which needs the ``progress`` extra.

    Returns
    -------
    comparison : ImportanceComparison
        Errors, rankings, their agreement and stability, and tables by class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_discern import compare_importances
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> study = compare_importances(X, y, random_state=0)
    >>> study.names
    ['DID', 'LDA', 'MLP', 'Tree']
    >>> sorted(study.feature_names[study.consensus <= 2])
    ['petal length (cm)', 'petal width (cm)']
    """
    check_n_jobs(n_jobs)
    check_choice(measure, "measure", ("auto", "paper", "separation"))
    seed = check_random_state(random_state).randint(2**31 - 1)
    X, names = _check_X(
        X, takes_texts=inspectors is not None or preprocessor is not None
    )
    y = check_target(y, number_of_rows(X))
    classes, codes, _ = check_labels(y, len(y))
    y = model_labels(y)
    folds = _folds(cv, X, y, groups, codes >= 0, seed)
    measure, methods = plan(
        X, y, folds[0][0], inspectors, preprocessor, categorical_features, measure, seed
    )
    if measure == "separation":
        folds = _with_two_classes(folds, codes)
    groups = None if groups is None else np.asarray(groups)
    n_draws = max(_DRAWS // len(folds), _LEAST_DRAWS)
    task = Task(y, np.unique(y[codes >= 0]), groups, names, measure, n_draws)
    # The methods of a fold share its draws, and the folds do not.
    fits = [
        partial(study_fold, name, method, task, train, test, (seed + i) % 2**31)
        for name, method in methods.items()
        for i, (train, test) in enumerate(folds)
    ]
    with warnings.catch_warnings():  # the threads of users' models may undo filters
        outcomes = list(run_tasks(fits, n_jobs, verbose, "Comparing", "fit"))
    parts = gen_batches(len(outcomes), len(folds))
    by_method = {
        name: outcomes[part] for name, part in zip(methods, parts, strict=True)
    }
    held_out = np.concatenate([test for _, test in folds])
    reuse = len(held_out) / len(np.unique(held_out))
    return combine(by_method, classes, [codes[x] for _, x in folds], reuse, measure)


def _check_X(X: Matrix, *, takes_texts: bool) -> tuple[Matrix, Array]:
    """Return X in a container that gives rows, and the names of its columns."""
    refuse_lazy(X)
    if sparse.issparse(X):
        X = X.tocsr()
    elif (names := column_names(X)) is not None:
        refuse_duplicates(names)
        return X, np.array([str(name) for name in names], dtype=object)
    else:
        X = np.asanyarray(X, dtype=object if isinstance(X, list | tuple) else None)
    is_texts = X.ndim == 1 and takes_texts and all(isinstance(x, str) for x in X)
    if X.ndim != 2 and not is_texts:
        raise ValueError(
            f"Expected a 2D X, with one row a sample; got {X.ndim}D. For a list of "
            "texts, pass a vectorizer as the preprocessor."
        )
    names = ["text"] if is_texts else [f"x{j}" for j in range(X.shape[1])]
    return X, np.array(names, dtype=object)


def _folds(
    cv: Any, X: Matrix, y: Array, groups: Matrix, kept: Array, seed: int
) -> list[tuple[Array, Array]]:
    """Return the positions of each fold's training and test rows, among `kept`."""
    if cv is None or isinstance(cv, int | np.integer):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = kind(5 if cv is None else cv, shuffle=True, random_state=seed)
        rows = np.flatnonzero(kept)
        check_consistent_length(y, groups)
        splits = splitter.split(
            rows, y[kept], None if groups is None else np.asarray(groups)[kept]
        )
        folds = [(rows[train], rows[test]) for train, test in splits]
    else:
        folds = list(check_cv(cv).split(X, y, groups))
    if not folds:
        raise ValueError(
            "cv gave no folds. A generator of folds can be used only once."
        )
    positions = np.where(kept, np.arange(len(y)), -1)
    pairs = ((positions[train], positions[test]) for train, test in folds)
    return [(train[train >= 0], test[test >= 0]) for train, test in pairs]


def _with_two_classes(
    folds: list[tuple[Array, Array]], codes: Array
) -> list[tuple[Array, Array]]:
    """Keep the folds whose held-out rows have classes to separate."""
    usable = [(train, test) for train, test in folds if len(set(codes[test])) > 1]
    if not usable:
        raise ValueError(
            "No fold of cv holds out rows of two classes, so no separation can be "
            "measured. Use fewer, stratified folds."
        )
    if len(usable) < len(folds):
        warn(
            f"Only {len(usable)} of the {len(folds)} folds hold out rows of two "
            "classes, and the study uses those. Lower cv to use every row."
        )
    return usable
