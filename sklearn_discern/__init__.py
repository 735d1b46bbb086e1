"""Class separability, feature selection and model inspection for scikit-learn."""

from . import datasets
from ._summary import Summary
from .inspection._structure import StructureMatrixImportance
from .selection._stepwise import StepwiseWilksSelector
from .separability._columns import (
    adjusted_did_classif,
    did_classif,
    fisher_ratio_classif,
)
from .separability._did import adjusted_did_score, did_samples, did_score
from .separability._scorer import DIDScorer

__version__ = "0.1.0"

__all__ = [
    "DIDScorer",
    "StepwiseWilksSelector",
    "StructureMatrixImportance",
    "Summary",
    "adjusted_did_classif",
    "adjusted_did_score",
    "datasets",
    "did_classif",
    "did_samples",
    "did_score",
    "fisher_ratio_classif",
]
