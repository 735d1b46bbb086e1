"""Every public name that takes X and y, behind one signature."""

import inspect
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

import sklearn_discern as sd

PUBLIC = {name: getattr(sd, name) for name in sd.__all__ if name != "datasets"}
ESTIMATORS = [
    value
    for value in PUBLIC.values()
    if inspect.isclass(value) and issubclass(value, BaseEstimator)
]


@dataclass
class Method:
    """A public name with some options, and what is promised of it."""

    name: str
    gives: str  # "columns", "rows" or "set": what its numbers belong to
    options: dict | None = None
    nan: bool = False
    random: bool = False  # it draws or splits rows, so their order and copies matter
    trained: bool = False  # an iterative fit, which amplifies rounding
    pairs: bool = True  # it leaves out a class of one row

    def __str__(self):
        return "-".join([self.name, *map(str, (self.options or {}).values())])

    @property
    def parameters(self):
        return inspect.signature(PUBLIC[self.name]).parameters

    @property
    def is_estimator(self):
        return PUBLIC[self.name] in ESTIMATORS

    @property
    def weights(self):
        return self.is_estimator or "sample_weight" in self.parameters

    def result(self, X, y, weights=None, **options):
        options = (self.options or {}) | options
        if "random_state" in self.parameters:
            options["random_state"] = 0
        weighting = {} if weights is None else {"sample_weight": weights}
        if self.is_estimator:
            return PUBLIC[self.name](**options).fit(X, y, **weighting)
        return PUBLIC[self.name](X, y, **options, **weighting)

    def __call__(self, X, y, weights=None, **options):
        result = self.result(X, y, weights, **options)
        if isinstance(result, sd.BidirectionalMLPClassifier):
            return np.array(result.score(X, y))
        if isinstance(result, sd.ImportanceComparison):
            return result.importances.mean(axis=0)
        for name in "feature_importances_", "support_", "accuracy":
            if hasattr(result, name):
                return np.array(getattr(result, name), dtype=float)
        return np.array(result[0] if isinstance(result, tuple) else result)


METHODS = [
    Method("did_score", "set", nan=True),
    Method("adjusted_did_score", "set", nan=True),
    Method("adjusted_did_score", "set", {"metric": "standardized"}, nan=True),
    Method("adjusted_did_score", "set", {"metric": "discriminant"}, random=True),
    Method("did_samples", "rows", nan=True),
    Method("did_samples", "rows", {"metric": "discriminant"}, random=True),
    Method("did_classif", "columns", nan=True),
    Method("adjusted_did_classif", "columns", nan=True),
    Method("fisher_ratio_classif", "columns", nan=True),
    Method("DIDScorer", "columns", nan=True),
    Method("sid_score", "set"),
    Method("sid_samples", "rows"),
    Method("sid_classif", "columns", nan=True),
    Method("hid_score", "set"),
    Method("hid_samples", "rows"),
    Method("hid_classif", "columns", nan=True),
    Method("afdr_classif", "columns", nan=True),
    Method("kernel_separability_score", "set"),
    Method("estimate_accuracy", "set", random=True),
    Method("adjusted_did_test", "columns", {"n_permutations": 30}, nan=True),
    Method("DiscernibilitySelector", "columns", nan=True),
    Method("DiscernibilitySelector", "columns", {"criterion": "did"}, nan=True),
    Method("StepwiseWilksSelector", "columns", pairs=False),
    Method("StructureMatrixImportance", "columns", pairs=False),
    Method("TreeBenefitImportance", "columns", nan=True, pairs=False),
    Method("PositionalSensitivity", "columns", trained=True, pairs=False),
    Method("BidirectionalMLPClassifier", "set", random=True, trained=True, pairs=False),
    Method("compare_importances", "columns", {"cv": 2}, random=True, trained=True),
]
