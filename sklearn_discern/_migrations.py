"""What the pickles of earlier releases lack."""

from typing import Any

# For each class: an attribute that marks the pickles concerned, and the values that
# they get unless they have their own. A parameter that was added gets its default,
# so it is listed only if another value keeps the stored results and behaviour.
MIGRATIONS: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "PositionalSensitivity": [
        ("positions", {"scale": "range"}),
        ("_ends", {"scale_": "range", "_units": 1.0, "_levels": {}}),
        ("_ends", {"_unsigned": ()}),
    ],
    "TreeBenefitImportance": [
        ("estimator", {"measure": "errors"}),
        ("benefits_", {"measure_": "errors"}),
    ],
    "StructureMatrixImportance": [
        (
            "eigenvalues_",
            {"_encoder": None, "_needed": slice(None), "_table_notes": ()},
        ),
        ("eigenvalues_", {"_dependence": (), "_weighting": (), "_column_notes": ()}),
        ("eigenvalues_", {"_is_weighted": False}),
    ],
    "StepwiseWilksSelector": [("steps_", {"_notes": ()})],
    "C45Classifier": [("classes_", {"_aside": {}})],
    "SeparationImportance": [("shares_", {"movements_": None, "_row_notes": ()})],
    "CategoryCodes": [("levels_", {"aside_": {}})],
    "LabelAudit": [("classes_", {"_further": {}})],
    "DIDScorer": [
        ("n_features_to_select", {"ranks": False}),
        ("did_", {"_levels": {}, "_present": 1.0}),
        ("did_", {"_case_notes": (), "_column_notes": ()}),
    ],
}


def migrate(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Complete the state of a pickled object of some class, or of a subclass."""
    for base in kind.__mro__:
        for mark, added in MIGRATIONS.get(base.__name__, ()):
            if mark in state:
                state = added | state
    return state
