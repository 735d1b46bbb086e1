"""What the report takes over from a user's LinearDiscriminantAnalysis."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.validation import has_fit_parameter

from .._input.messages import warn
from .._typing import Array
from ._canonical import ClassMoments
from ._correlation import from_covariance


def require_lda(model: Any) -> None:
    """Refuse any other model."""
    if not isinstance(model, LinearDiscriminantAnalysis):
        raise TypeError(
            "estimator must be a LinearDiscriminantAnalysis, or end in one; got "
            f"{type(model).__name__}. For trees use TreeBenefitImportance, and for "
            "other classifiers PositionalSensitivity."
        )


def require_weights(lda: Any) -> None:
    """Refuse weights that scikit-learn's LDA cannot learn from."""
    is_lda = isinstance(lda, LinearDiscriminantAnalysis)
    if is_lda and not has_fit_parameter(lda, "sample_weight"):
        raise ValueError(
            "The LDA takes no sample_weight, but the report needs no model. Fit any "
            "earlier steps yourself, and report on what they give: selector = "
            "StepwiseWilksSelector().fit(X, y, sample_weight), and then "
            "StructureMatrixImportance().fit(selector.transform(X), y, sample_weight)."
        )


def shrinks(lda: Any) -> bool:
    """Tell a model that shrinks its covariance, or estimates it in its own way."""
    return lda is not None and bool(
        lda.shrinkage or lda.covariance_estimator is not None
    )


def has_own_covariance(lda: Any) -> bool:
    """Tell a model that shrinks, or that weights the classes' spreads by its priors."""
    has_priors = lda is not None and lda.priors is not None
    return shrinks(lda) or (has_priors and lda.solver != "svd")


def as_the_model_sees(moments: ClassMoments, lda: Any) -> ClassMoments:
    """Put in the model's covariance, where that is not the pooled one."""
    if not has_own_covariance(lda):
        return moments
    varying = (moments.within.deviations > 0) * 1.0
    within = from_covariance(lda.covariance_.astype(float), varying)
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
