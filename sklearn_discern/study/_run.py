"""Nejad and Gedeon's comparative study, on the user's data."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, gen_batches

from .._input.cases import find_cases
from .._input.containers import column_names, number_of_rows
from .._input.copies import row_hashes
from .._input.features import refuse_duplicates
from .._input.folds import Split, check_cv, make_folds
from .._input.labels import check_labels, check_target, model_labels
from .._input.options import check_choice, check_n_jobs, warn
from .._input.sampling import sample_if_lazy
from .._input.slicing import as_container
from .._input.table import Table, is_default, read_anything, read_table
from .._models.fitting import fit_model
from .._models.model import Model, read_model
from .._progress import run_tasks
from .._typing import Array, Matrix, Seed
from ._consensus import combine
from ._fold import Setting, plan_methods, study_fold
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
        `preprocessor`, X is whatever that takes, such as a list of texts. Of a Dask
        collection, a sample is used: see :ref:`dask`.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    inspectors : dict of str to estimator, default=None
        The methods by name: unfitted classifiers, estimators that get
        `feature_importances_`, or pipelines that end in either. One that cannot take
        the text or the gaps of X gets them encoded and filled. By default "DID",
        "LDA", "MLP" and "Tree": :class:`DIDScorer`, :class:`StructureMatrixImportance`,
        :class:`PositionalSensitivity` and :class:`TreeBenefitImportance`, as they are.
    preprocessor : transformer, default=None
        Fitted on each fold's training rows, ahead of every method.
    measure : {"auto", "paper", "separation"}, default="auto"
        What an importance is.

        - "paper": each method's own, as Nejad and Gedeon compare them, in the columns
          that its model sees. A classifier that has none is measured by separation.
        - "separation": for every model, its :class:`SeparationImportance` on the
          held-out rows, in the columns of X. DID, which has no model, keeps its own
          scores, and is left out behind a `preprocessor`.
        - "auto": "paper", unless one of the methods has no importances of its own.
    categorical_features : "from_dtype", list of int or str, or mask, \
default="from_dtype"
        The columns that hold categories: by default, those of text and of string
        categories. It is not used with a `preprocessor`.
    cv : int, splitter or iterable, default=5
        The number of shuffled, stratified folds, which keep the copies of a row
        together, or the folds themselves.
    groups : array-like of shape (n_samples,), default=None
        What each row belongs to, such as a patient. A group stays in one fold, and
        counts once in the intervals. Passed to `cv` if that is a splitter, and to any
        method that splits by groups. See :ref:`related_rows`.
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
    cv, seed = check_cv(cv), check_random_state(random_state).randint(2**31 - 1)
    sample = sample_if_lazy(X, y, groups=groups, random_state=seed)
    is_own = inspectors is not None or preprocessor is not None
    X, names = _check_X(sample.X, takes_texts=is_own)
    y = check_target(sample.y, number_of_rows(X))
    classes, codes, _ = check_labels(y, len(y))
    y = model_labels(y)
    table = _read(X, categorical_features, inspectors, preprocessor)
    values = (table or read_anything(X if len(X.shape) == 2 else X[:, None])).values
    if not is_own and not np.ptp(row_hashes(values)):
        raise ValueError("There is nothing to compare, as no column of X varies.")
    cases = find_cases(values, codes, sample.groups)
    folds = make_folds(sample.folds(cv), X, y, codes, cases, seed)

    def try_fit(estimator: Any) -> Model:
        return fit_model(read_model(estimator), X, y, folds[0][0], groups=cases.groups)

    measure, methods = plan_methods(
        X, table, try_fit, inspectors, preprocessor, measure, seed
    )
    if measure == "separation":
        folds = _with_two_classes(folds, codes)
    notes = [*sample.notes, *cases.notes()]
    if table is not None and any(x.X is not X for x in methods.values()):
        notes += table.notes()
    setting = Setting(
        y=y,
        codes=codes,
        classes=np.unique(y[codes >= 0]),
        cases=cases,
        names=names,
        measure=measure,
        n_draws=max(_DRAWS // len(folds), _LEAST_DRAWS),
    )
    # The methods of a fold share its draws, and the folds do not.
    fits = [
        partial(study_fold, name, method, setting, train, test, (seed + i) % 2**31)
        for name, method in methods.items()
        for i, (train, test) in enumerate(folds)
    ]
    with warnings.catch_warnings():  # the threads of users' models may undo filters
        outcomes = list(run_tasks(fits, n_jobs, verbose, "Comparing", "fit"))
    parts = gen_batches(len(outcomes), len(folds))
    by_method = {
        name: outcomes[part] for name, part in zip(methods, parts, strict=True)
    }
    return combine(by_method, setting, [test for _, test in folds], classes, notes)


def _check_X(X: Matrix, *, takes_texts: bool) -> tuple[Matrix, Array]:
    """Return X in a container that gives rows, and the names of its columns."""
    X = as_container(X)
    if not isinstance(X, list):
        names = column_names(X) or [f"x{j}" for j in range(X.shape[1])]
        refuse_duplicates(names)
        return X, np.array([str(name) for name in names], dtype=object)
    if not (takes_texts and all(isinstance(x, str) for x in X)):
        raise ValueError(
            "Expected a 2D X, with one row a sample; got 1D. For a list of texts, "
            "pass a vectorizer as the preprocessor."
        )
    return np.array(X, dtype=object), np.array(["text"], dtype=object)


def _read(
    X: Matrix, categorical_features: Any, inspectors: Any, preprocessor: Any
) -> Table | None:
    """Read X, unless that is for the user's own steps to do."""
    if preprocessor is not None:
        return None
    try:
        return read_table(X, categorical_features)
    except (TypeError, ValueError):  # which the user's own steps may well take
        if inspectors is None or not is_default(categorical_features):
            raise
        return None


def _with_two_classes(folds: list[Split], codes: Array) -> list[Split]:
    """Keep the folds whose held-out rows have classes to separate."""
    usable = [(train, test) for train, test in folds if np.ptp(codes[test])]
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
