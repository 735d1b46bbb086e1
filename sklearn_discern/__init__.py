"""Class separability, feature selection and model inspection for scikit-learn."""

from . import _moved, datasets  # noqa: F401
from ._summary import Summary
from .any_model._explanation import RowExplanation, explain_rows
from .any_model._importance import SeparationImportance
from .any_model._interactions import find_interactions
from .audits._data import audit_data
from .audits._drift import audit_drift
from .audits._model import audit_model
from .audits._report import AuditReport
from .discriminant._stepwise import StepwiseWilksSelector
from .discriminant._structure import StructureMatrixImportance
from .labels._audit import LabelAudit
from .networks._bidirectional import BidirectionalMLPClassifier
from .networks._sensitivity import PositionalSensitivity
from .networks._weight_indices import causal_index, hidden_index
from .plots._canonical import CanonicalDisplay
from .plots._comparison import ComparisonDisplay
from .plots._discernibility import DiscernibilityDisplay
from .plots._effect import EffectDisplay
from .plots._explanation import ExplanationDisplay
from .plots._importance import ImportanceDisplay
from .plots._selection_path import SelectionPathDisplay
from .plots._sensitivity import SensitivityDisplay
from .selection._cross_validated import DiscernibilitySelectorCV
from .selection._discernibility import DiscernibilitySelector
from .separability._accuracy import AccuracyEstimate, estimate_accuracy
from .separability._classif import (
    adjusted_did_classif,
    did_classif,
    fisher_ratio_classif,
)
from .separability._did import adjusted_did_score, did_samples, did_score
from .separability._other_indices import (
    afdr_classif,
    hid_classif,
    hid_samples,
    hid_score,
    kernel_separability_score,
    sid_classif,
    sid_samples,
    sid_score,
)
from .separability._scorer import DIDScorer
from .separability._significance import adjusted_did_test
from .study._result import ImportanceComparison
from .study._run import compare_importances
from .trees._importance import TreeBenefitImportance
from .trees.c45._classifier import C45Classifier

__version__ = "0.4.0"

__all__ = [
    "AccuracyEstimate",
    "AuditReport",
    "BidirectionalMLPClassifier",
    "C45Classifier",
    "CanonicalDisplay",
    "ComparisonDisplay",
    "DIDScorer",
    "DiscernibilityDisplay",
    "DiscernibilitySelector",
    "DiscernibilitySelectorCV",
    "EffectDisplay",
    "ExplanationDisplay",
    "ImportanceComparison",
    "ImportanceDisplay",
    "LabelAudit",
    "PositionalSensitivity",
    "RowExplanation",
    "SelectionPathDisplay",
    "SensitivityDisplay",
    "SeparationImportance",
    "StepwiseWilksSelector",
    "StructureMatrixImportance",
    "Summary",
    "TreeBenefitImportance",
    "adjusted_did_classif",
    "adjusted_did_score",
    "adjusted_did_test",
    "afdr_classif",
    "audit_data",
    "audit_drift",
    "audit_model",
    "causal_index",
    "compare_importances",
    "datasets",
    "did_classif",
    "did_samples",
    "did_score",
    "estimate_accuracy",
    "explain_rows",
    "find_interactions",
    "fisher_ratio_classif",
    "hid_classif",
    "hid_samples",
    "hid_score",
    "hidden_index",
    "kernel_separability_score",
    "sid_classif",
    "sid_samples",
    "sid_score",
]
