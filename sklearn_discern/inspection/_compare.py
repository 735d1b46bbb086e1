"""Nejad and Gedeon's comparative study, on the user's data."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from .._input.containers import column_names, refuse_dask
from .._input.features import check_features
from .._input.labels import check_labels, check_target
from .._input.messages import listed
from .._input.options import check_n_jobs
from .._math import ranks
from .._progress import progress_bar
from .._typing import Array, Matrix, Seed
from ..separability._scorer import DIDScorer
from ._comparison import ImportanceComparison
from ._folds import Finding, default_lda, study_fold
from ._models import seeded
from ._sensitivity import PositionalSensitivity
from ._structure import StructureMatrixImportance
from ._tree_benefit import TreeBenefitImportance

_PREPROCESSOR_ADVICE = """
To do that within each fold, pass a preprocessor. For a data frame:

    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    numbers = make_column_selector(dtype_include=["number", "bool"])
    preprocessor = make_column_transformer(
        (SimpleImputer(), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore"),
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
    y = check_target(y, X.shape[0])
    classes, codes, _ = check_labels(y, X.shape[0])
    methods = _methods(inspectors, preprocessor, seed)
    folds = _folds(cv, X, y, codes >= 0, seed)
    tasks = [
        delayed(study_fold)(name, method, X, y, *fold)
        for name, method in methods.items()
        for fold in folds
    ]
    parallel = Parallel(
        n_jobs=n_jobs, prefer="threads", return_as="generator" if verbose else "list"
    )
    findings = []
    bar = progress_bar(verbose, len(tasks), "Comparing", "fit")
    with bar as advance, warnings.catch_warnings():
        # Warning filters belong to the process, so threads undo each other's. This
        # restores the user's, and keeps up the one that the default network sets.
        if inspectors is None:
            warnings.filterwarnings("ignore", "lbfgs failed", ConvergenceWarning)
        for finding in parallel(tasks):
            findings.append(finding)
            advance()
    by_method = {
        name: findings[i * len(folds) : (i + 1) * len(folds)]
        for i, name in enumerate(methods)
    }
    return _combine(by_method, classes)


def _check_X(X: Matrix, *, strict: bool) -> Matrix:
    """Return X in a container that gives rows. The user's own steps check theirs."""
    refuse_dask(X)
    if strict:
        try:
            check_features(X)
        except ValueError as error:
            if "imputer" in str(error) or "Encode" in str(error):
                raise ValueError(f"{error}\n{_PREPROCESSOR_ADVICE}") from None
            raise
    if sparse.issparse(X):
        return X.tocsr()
    if column_names(X) is not None:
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
    cv: Any, X: Matrix, y: Array, kept: Array, seed: int
) -> list[tuple[Array, Array]]:
    """Return the positions of each fold's training and test rows, among `kept`."""
    positions = np.arange(len(y))
    if cv is None or isinstance(cv, int | np.integer):
        splitter = StratifiedKFold(
            5 if cv is None else cv, shuffle=True, random_state=seed
        )
        positions = positions[kept]
        splits = splitter.split(positions, y[kept])
    else:
        splits = check_cv(cv).split(X, y)
    folds = [(positions[train], positions[test]) for train, test in splits]
    if not folds:
        raise ValueError(
            "cv gave no folds. A generator of folds can be used only once."
        )
    return [(train[kept[train]], test[kept[test]]) for train, test in folds]


def _combine(
    by_method: dict[str, list[Finding]], classes: Array
) -> ImportanceComparison:
    features = _shared_features(by_method)
    importances = np.array(
        [
            [_aligned(f.importances, f, features) for f in fs]
            for fs in by_method.values()
        ]
    )
    errors = np.array([[f.errors for f in fs] for fs in by_method.values()]).mean(
        axis=1
    )
    method_ranks = ranks.ranks_of(importances.mean(axis=1))
    return ImportanceComparison(
        names=list(by_method),
        feature_names=np.array(list(features), dtype=object),
        classes=classes,
        train_error=errors[:, 0],
        test_error=errors[:, 1],
        importances=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        ranks=method_ranks,
        agreement=ranks.rank_correlations(method_ranks),
        stability=np.array([ranks.stability(r) for r in ranks.ranks_of(importances)]),
        consensus=ranks.ranks_of(-method_ranks.mean(axis=0)),
        per_class={
            name: _class_table(findings, classes, features)
            for name, findings in by_method.items()
            if findings[0].by_class
        },
    )


def _shared_features(by_method: dict[str, list[Finding]]) -> dict[str, int]:
    """Number the features. An encoder may find other categories in each fold."""
    (first, names), *others = (
        (method, dict.fromkeys(name for f in findings for name in f.names))
        for method, findings in by_method.items()
    )
    for method, other in others:
        if differing := sorted(names.keys() ^ other.keys()):
            raise ValueError(
                f"{first!r} and {method!r} report on different features, such as "
                f"{listed(differing)}. Pass their shared steps as the preprocessor."
            )
    return {name: j for j, name in enumerate(names)}


def _aligned(values: Array, finding: Finding, features: dict[str, int]) -> Array:
    row = np.zeros(len(features))
    row[[features[name] for name in finding.names]] = values
    return row


def _class_table(
    findings: list[Finding], classes: Array, features: dict[str, int]
) -> Array:
    """Sum each class's row over the folds that had the class, and scale it."""
    table = np.zeros((len(classes), len(features)))
    for finding in findings:
        for label, values in finding.by_class.items():
            table[np.searchsorted(classes, label)] += _aligned(
                values, finding, features
            )
    return ranks.relative(table)
