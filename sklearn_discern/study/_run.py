"""Nejad and Gedeon's comparative study, on the user's data."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state

from .._base import Findings, ImportanceSelector
from .._engine.moments import divide
from .._input.containers import column_names, number_of_rows, refuse_lazy
from .._input.features import check_features
from .._input.labels import check_labels, check_target, model_labels
from .._input.messages import NeedsPreprocessing
from .._input.options import check_n_jobs
from .._models.lineage import Columns, trace_columns
from .._models.model import (
    read_model,
    seeded,
)
from .._progress import run_tasks
from .._typing import Array, Matrix, Seed
from ..discriminant._default_lda import default_lda
from ..discriminant._structure import StructureMatrixImportance
from ..networks._sensitivity import PositionalSensitivity
from ..separability._scorer import DIDScorer
from ..trees._importance import TreeBenefitImportance
from ._consensus import Finding, combine
from ._result import ImportanceComparison

_PREPROCESSOR_ADVICE = """
To do that within each fold, pass a preprocessor. For a data frame:

    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

    numbers = make_column_selector(dtype_include=["number", "bool"])
    text = FunctionTransformer(lambda X: X.astype(str), feature_names_out="one-to-one")
    preprocessor = make_column_transformer(
        (SimpleImputer(), numbers),
        remainder=make_pipeline(text, OneHotEncoder(handle_unknown="ignore")),
        verbose_feature_names_out=False,
    )
    compare_importances(X, y, preprocessor=preprocessor)"""


def compare_importances(
    X: Matrix,
    y: Matrix,
    *,
    inspectors: Mapping[str, Any] | None = None,
    preprocessor: Any = None,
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
        The rows, in any units. Text and NaN need a `preprocessor`.
    y : array-like of shape (n_samples,)
        Their classes. A class of one row is left out, with a warning.
    inspectors : dict of str to estimator, default=None
        The methods by name: unfitted estimators that get `feature_importances_`, or
        pipelines that end in one. By default "DID", "LDA", "MLP" and "Tree" (an
        entropy tree, pruned as by C4.5).
    preprocessor : transformer, default=None
        Fitted on each fold's training rows, ahead of every method.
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
    seed = check_random_state(random_state).randint(2**31 - 1)
    X = _check_X(X, strict=inspectors is None and preprocessor is None)
    n_rows = number_of_rows(X)
    y = check_target(y, n_rows)
    classes, codes, _ = check_labels(y, n_rows)
    labels = model_labels(y)
    methods = _methods(inspectors, preprocessor, seed)
    folds = _folds(cv, X, labels, groups, codes >= 0, seed)
    tasks = [
        partial(study_fold, name, method, X, labels, *fold)
        for name, method in methods.items()
        for fold in folds
    ]
    with warnings.catch_warnings():
        # Warning filters belong to the process, so threads undo each other's. This
        # restores the user's, and keeps up the one that the default network sets.
        if inspectors is None:
            warnings.filterwarnings("ignore", "lbfgs failed", ConvergenceWarning)
        findings = list(run_tasks(tasks, n_jobs, verbose, "Comparing", "fit"))
    by_method = {
        name: findings[i * len(folds) : (i + 1) * len(folds)]
        for i, name in enumerate(methods)
    }
    return combine(by_method, classes, np.unique(labels[codes >= 0]))


def _check_X(X: Matrix, *, strict: bool) -> Matrix:
    """Return X in a container that gives rows. The user's own steps check theirs."""
    refuse_lazy(X)
    if strict:
        try:
            check_features(X)
        except NeedsPreprocessing as error:
            raise ValueError(f"{error}\n{_PREPROCESSOR_ADVICE}") from None
    if sparse.issparse(X):
        return X.tocsr()
    if column_names(X) is not None or (not strict and is_texts(X)):
        return X
    X = np.asanyarray(X, dtype=None if strict or hasattr(X, "dtype") else object)
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D X, with one row a sample; got {X.ndim}D.")
    return X


def _methods(
    inspectors: Mapping[str, Any] | None, preprocessor: Any, seed: int
) -> dict[str, Any]:
    if inspectors is None:
        inspectors = {
            "DID": DIDScorer(),
            "LDA": StructureMatrixImportance(default_lda()),
            "MLP": PositionalSensitivity(),
            "Tree": TreeBenefitImportance(confidence=0.25),
        }
    if not isinstance(inspectors, Mapping) or not inspectors:
        raise TypeError(
            "inspectors must be a dict from name to estimator, with at least one "
            f"entry; got {inspectors!r}."
        )
    if "consensus" in inspectors:
        raise ValueError("The result reserves the name 'consensus'. Choose another.")
    methods = {}
    for name, inspector in inspectors.items():
        method = clone(inspector)
        nested = [method, *method.get_params().values()]
        if any(isinstance(part, FrozenEstimator) for part in nested):
            raise ValueError(
                f"Inspector {name!r} holds a frozen model, which cannot be refitted "
                "on each fold. Pass it unfitted."
            )
        if preprocessor is not None:
            method = make_pipeline(clone(preprocessor), method)
        methods[name] = seeded(method, seed)
    return methods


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


def study_fold(
    name: str, inspector: Any, X: Matrix, y: Array, train: Array, test: Array
) -> Finding:
    """Fit a copy of `inspector` on the training rows, and read it."""
    folds = [(_safe_indexing(X, rows), y[rows]) for rows in (train, test)]
    # The fit gets rows of its own, as a step may change them in place.
    parts = read_model(clone(inspector).fit(_safe_indexing(X, train), y[train]))
    final = parts.final
    if not hasattr(final, "feature_importances_"):
        raise TypeError(
            f"Inspector {name!r} has no feature_importances_. To inspect a "
            f"{type(final).__name__}, wrap it: PositionalSensitivity(model)."
        )
    width = 0 if is_texts(X) else X.shape[1]
    given = column_names(X) or [f"x{j}" for j in range(width)]
    columns = trace_columns(parts, np.array([str(x) for x in given], dtype=object))
    folds = [(parts.transform(rows), labels) for rows, labels in folds]
    found = Findings(columns.names, final.feature_importances_, "importance")
    predict = final.predict if is_classifier(final) else None
    if isinstance(final, ImportanceSelector):
        found, predict = final._findings(), final._classifier(*folds[0])
    if not found.on_input:
        columns = Columns(found.names, None)
    importances = columns.place(final.feature_importances_)
    return Finding(
        list(columns.names),
        divide(importances, np.abs(importances).sum()),
        {}
        if found.by_class is None
        else dict(zip(final.classes_, columns.place(found.by_class), strict=True)),
        [np.nan if predict is None else np.mean(predict(X) != y) for X, y in folds],
    )


def is_texts(X: Matrix) -> bool:
    """Tell whether X is one text a row, as a vectorizer takes it."""
    return np.ndim(X) == 1 and all(isinstance(text, str) for text in X)
