"""Every public name that takes X and y, behind one signature."""

import inspect
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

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
    text: bool = False  # it takes categorical columns
    pairs: bool = True  # it leaves out a class of one row

    def __str__(self):
        words = [x for x in (self.options or {}).values() if isinstance(x, str)]
        return "-".join([self.name, *words])

    @property
    def parameters(self):
        return inspect.signature(PUBLIC[self.name]).parameters

    @property
    def is_estimator(self):
        return PUBLIC[self.name] in ESTIMATORS

    @property
    def weights(self):
        value = PUBLIC[self.name]
        call = value.fit if self.is_estimator else value
        return "sample_weight" in inspect.signature(call).parameters

    def result(self, X, y, weights=None, **options):
        options = (self.options or {}) | options
        if "random_state" in self.parameters:
            options["random_state"] = 0
        weighting = {} if weights is None else {"sample_weight": weights}
        if self.is_estimator:
            return PUBLIC[self.name](**options).fit(X, y, **weighting)
        return PUBLIC[self.name](X, y, **options, **weighting)

    def __call__(self, X, y, weights=None, **options):
        """Return the result as numbers. A last axis is columns, or rows."""
        result = self.result(X, y, weights, **options)
        if self.is_estimator and is_classifier(result):
            return result.predict_proba(X).T
        if isinstance(result, sd.ImportanceComparison):
            return result.importances
        if isinstance(result, sd.LabelAudit):
            return result.error_probabilities_
        if isinstance(result, sd.AccuracyEstimate):
            return np.array([result.score, *result.interval, result.baseline])
        if hasattr(result, "indices_"):  # 1 for the first to enter, 1/2 for the next
            places = np.zeros(result.n_features_in_)
            places[result.indices_] = 1 / (1 + np.arange(len(result.indices_)))
            return places
        if isinstance(result, tuple):  # so that both are 0 for a useless column
            return np.array([result[0], 1 - result[1]])
        return np.array(getattr(result, "feature_importances_", result))


# A long fit would amplify rounding, and leave nothing exact to compare.
BRIEF = {
    "tol": 100,
    "n_iter_no_change": 15,
    "learning_rate_init": 0.05,
    "hidden_layer_sizes": 8,
}
NETWORK = sd.BidirectionalMLPClassifier(random_state=0, **BRIEF)
STUDY = {"DID": sd.DIDScorer(), "MLP": sd.PositionalSensitivity(NETWORK)}


METHODS = [
    Method("did_score", "set", nan=True),
    Method("adjusted_did_score", "set", {"metric": "euclidean"}, nan=True, text=True),
    Method(
        "adjusted_did_score", "set", {"metric": "standardized"}, nan=True, text=True
    ),
    Method("adjusted_did_score", "set", nan=True, random=True, text=True),
    Method("did_samples", "rows", nan=True),
    Method("did_samples", "rows", {"metric": "discriminant"}, nan=True, random=True),
    Method("did_classif", "columns", nan=True),
    Method("adjusted_did_classif", "columns", nan=True, text=True),
    Method("fisher_ratio_classif", "columns", nan=True),
    Method("DIDScorer", "columns", nan=True, text=True),
    Method("sid_score", "set"),
    Method("sid_samples", "rows"),
    Method("sid_classif", "columns", nan=True),
    Method("hid_score", "set"),
    Method("hid_samples", "rows"),
    Method("hid_classif", "columns", nan=True),
    Method("afdr_classif", "columns", nan=True),
    Method("kernel_separability_score", "set"),
    Method("estimate_accuracy", "set", nan=True, random=True, text=True),
    Method("adjusted_did_test", "columns", {"n_permutations": 10}, nan=True, text=True),
    *(
        Method(
            "DiscernibilitySelector", "columns", {"criterion": x}, nan=True, text=True
        )
        for x in ("neighbors", "did", "discriminant")
    ),
    Method(
        "DiscernibilitySelectorCV",
        "columns",
        {"cv": 2},
        nan=True,
        random=True,
        text=True,
    ),
    Method(
        "LabelAudit", "rows", {"cv": 2}, nan=True, random=True, text=True, pairs=False
    ),
    Method("StepwiseWilksSelector", "columns", pairs=False),
    Method("StructureMatrixImportance", "columns", nan=True, text=True, pairs=False),
    Method(
        "TreeBenefitImportance",
        "columns",
        nan=True,
        random=True,
        text=True,
        pairs=False,
    ),
    Method(
        "TreeBenefitImportance",
        "columns",
        {"measure": "errors"},
        nan=True,
        text=True,
        pairs=False,
    ),
    Method("PositionalSensitivity", "columns", {"estimator": NETWORK}, pairs=False),
    Method(
        "PositionalSensitivity",
        "columns",
        {"positions": "auto"},
        nan=True,
        text=True,
        pairs=False,
    ),
    Method(
        "SeparationImportance",
        "columns",
        {"estimator": sd.C45Classifier(), "cv": 2, "n_draws": 90},
        nan=True,
        random=True,
        text=True,
        pairs=False,
    ),
    Method("BidirectionalMLPClassifier", "rows", BRIEF, pairs=False),
    Method("C45Classifier", "rows", nan=True, text=True, pairs=False),
    Method(
        "compare_importances",
        "columns",
        {"cv": 2, "inspectors": STUDY},
        nan=True,
        random=True,
        text=True,
    ),
]
