"""One analysis: the tolerance test, the shrinkage, and what a user's LDA dictates."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from .._engine.arithmetic import divide
from .._engine.blocks import Rows
from .._input.options import warn
from .._input.rows import check_matrix_side
from .._typing import Array
from . import _canonical as canonical
from ._canonical import RANK_TOLERANCE, ClassMoments, Functions
from ._reading import as_frequencies, class_shares


class Analysis(NamedTuple):
    """A discriminant analysis of complete numbers."""

    rows: Rows  # with their weights as frequencies
    shares: Array  # of the classes, under the weights as they were given
    unscreened: ClassMoments  # of all the columns
    moments: ClassMoments  # of those that pass the tolerance test
    variances: Array  # (n_classes, n_columns): see `class_spreads`
    covariances: Array | None  # (n_classes, n_columns, n_columns)
    failed: Array  # (n_columns,): those that fail the tolerance test
    dependent: int | None  # a column that makes the matrix singular, but must stay
    shrinkage: float  # NaN if it is the model's own
    functions: Functions
    plain: Functions | None  # without priors or shrinkage, if they can be tested


def analyse(
    given: Rows, shrinkage: str | float | None, tol: float, lda: Any = None
) -> Analysis:
    """Test the tolerances, choose the shrinkage and find the functions.

    The options are those of `StructureMatrixImportance`, and `lda` is a fitted model.
    """
    check_matrix_side(given)
    rows, (height, width) = as_frequencies(given), given.X.shape
    unscreened, variances, covariances = canonical.class_spreads(rows)
    failed, dependent = np.zeros(width, dtype=bool), None
    if shrinkage in ("auto", None, 0) and not _shrinks(lda) and width <= height:
        failed, dependent = _test_tolerances(unscreened, tol)
    moments = unscreened.without(failed)
    if _shrinks(lda):
        amount = np.nan
    elif shrinkage == "auto":
        amount = 0.0 if moments.is_regular else canonical.best_shrinkage(rows, moments)
    else:
        amount = float(shrinkage or 0)
    plain = canonical.solve(moments, 0.0) if moments.is_testable else None
    priors = None if lda is None or lda.priors is None else model_priors(lda)
    assumed = with_model_covariance(moments, lda)
    functions = canonical.solve(assumed, np.nan_to_num(amount), priors)
    if failed.any():
        assumed = with_model_covariance(unscreened, lda)
        functions = _with_loadings(functions, assumed, failed)
    return Analysis(
        rows,
        class_shares(given),
        unscreened,
        moments,
        variances,
        covariances,
        failed,
        dependent,
        amount,
        functions,
        plain,
    )


def _test_tolerances(moments: ClassMoments, tol: float) -> tuple[Array, int | None]:
    """Mark the columns that earlier ones determine, by a Cholesky factorization.

    That must hold of a column's class means as well as of its spread within the
    classes. Where only the rows have run out, it holds of the spread alone. No column
    fails unless the others then have a matrix of full rank.

    Also return the first column, if any, whose spread is determined but whose class
    means are not. It makes the matrix singular, and must stay.
    """
    within, width = moments.within, len(moments.deviations)
    none, tol = np.zeros(width, dtype=bool), max(tol, RANK_TOLERANCE)
    is_clear = moments.is_regular and within.eigenvalues.min(initial=1) >= tol
    if is_clear or moments.separators.any():
        return none, None
    offsets = moments.classes.means - moments.classes.means[0]
    means = divide(offsets - moments.shares @ offsets, moments.deviations)
    means *= np.sqrt(moments.shares)[:, None]
    # Cholesky's factor of the correlations, with the class means as further columns.
    table = np.hstack([within.power(1, 0, np.eye(width)), means.T])
    failed, factor, count = none.copy(), np.empty_like(table), 0
    for j in range(width):
        rest = table[j] - factor[:count, j] @ factor[:count]
        tolerance, between = rest[j], np.sum(rest[width:] ** 2)
        if tolerance < tol and between < tol * (1 + np.sum(means[:, j] ** 2)):
            failed[j] = True
        elif tolerance < RANK_TOLERANCE:
            return none, j
        else:
            factor[count], count = rest / np.sqrt(tolerance), count + 1
    return (failed if moments.without(failed).is_regular else none), None


def _with_loadings(
    functions: Functions, unscreened: ClassMoments, left_out: Array
) -> Functions:
    """Add the correlations and the means of the columns that were `left_out`."""
    means = divide(unscreened.classes.means - functions.centre, unscreened.deviations)
    structure = unscreened.within.power(1, 0, functions.standardized)
    return functions._replace(
        structure=np.where(left_out[:, None], structure, functions.structure),
        means=np.where(left_out, means, functions.means),
    )


def require_lda(model: Any) -> None:
    """Refuse any other model."""
    if not isinstance(model, LinearDiscriminantAnalysis):
        raise TypeError(
            "estimator must be a LinearDiscriminantAnalysis, or end in one; got "
            f"{type(model).__name__}. For trees use TreeBenefitImportance, and for "
            "other classifiers PositionalSensitivity."
        )


def _shrinks(lda: Any) -> bool:
    """Tell a model that shrinks its covariance, or estimates it in its own way."""
    return lda is not None and bool(
        lda.shrinkage or lda.covariance_estimator is not None
    )


def has_own_covariance(lda: Any) -> bool:
    """Tell a model that shrinks, or that weights the classes' spreads by its priors."""
    has_priors = lda is not None and lda.priors is not None
    return _shrinks(lda) or (has_priors and lda.solver != "svd")


def with_model_covariance(moments: ClassMoments, lda: Any) -> ClassMoments:
    """Put in the model's covariance, where that is not the pooled one."""
    if not has_own_covariance(lda):
        return moments
    varying = (moments.within.deviations > 0) * 1.0
    within = canonical.from_covariance(lda.covariance_.astype(float), varying)
    return moments._replace(within=within)


def model_priors(lda: Any) -> Array:
    """Return the model's priors, which add up to 1."""
    priors = lda.priors_.astype(float)
    return priors / priors.sum()


def warn_of_other_rows(moments: ClassMoments, lda: Any) -> None:
    """Warn if a frozen model was fitted on other rows than these."""
    means, spans = moments.classes.means, moments.classes.spans
    if not np.allclose(lda.means_, means, rtol=1e-4, atol=1e-4 * spans):
        warn(
            "The class means of X are not the model's, so the report describes these "
            "rows under the model's priors and shrinkage. To describe the model, pass "
            "the rows that it was fitted on."
        )
