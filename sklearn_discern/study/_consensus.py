"""From the findings of every method on every fold to the result of a study."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from .._engine.moments import divide, relative
from .._input.messages import listed
from .._models.lineage import UNNAMED
from .._typing import Array
from ._result import ImportanceComparison


class Finding(NamedTuple):
    """What one fitted method says."""

    names: list[str]
    importances: Array  # summing to 1, or all zero
    by_class: dict[Any, Array]  # from a label to a value a feature; may be empty
    errors: list[float]  # on the training and the test rows


def combine(
    by_method: dict[str, list[Finding]], classes: Array, labels: Array
) -> ImportanceComparison:
    """Average each method over its folds, then rank and correlate.

    `labels` are the classes as the models know them.
    """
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
    method_ranks = ranks_of(importances.mean(axis=1))
    return ImportanceComparison(
        names=list(by_method),
        feature_names=np.array(list(features), dtype=object),
        classes=classes,
        train_error=errors[:, 0],
        test_error=errors[:, 1],
        importances=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        ranks=method_ranks,
        agreement=rank_correlations(method_ranks),
        stability=np.array([stability(r) for r in ranks_of(importances)]),
        consensus=ranks_of(-method_ranks.mean(axis=0)),
        per_class={
            name: _class_table(findings, labels, features)
            for name, findings in by_method.items()
            if findings[0].by_class
        },
    )


def _shared_features(by_method: dict[str, list[Finding]]) -> dict[str, int]:
    """Number the features. An encoder may find other categories in each fold."""
    for method, findings in by_method.items():
        widths = {len(finding.names) for finding in findings}
        if len(widths) > 1 and findings[0].names[0] == f"{UNNAMED}0":
            raise ValueError(
                f"The folds give {method!r} different columns, and a step does not "
                "name them. Give it get_feature_names_out: for a FunctionTransformer, "
                "pass feature_names_out='one-to-one'."
            )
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
    return relative(table)


def ranks_of(importances: Array) -> Array:
    """Rank along the last axis, 1 for the largest. Ties share their average rank."""
    return rankdata(-importances, axis=-1)


def rank_correlations(ranks: Array) -> Array:
    """Return Spearman's correlation between rows of ranks: 0 for a row of ties."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    correlations = divide(products, np.sqrt(np.outer(*[np.diag(products)] * 2)))
    np.fill_diagonal(correlations, 1)
    return correlations


def stability(ranks: Array) -> float:
    """Return the mean correlation between different rows: NaN for a single row."""
    pairs = rank_correlations(ranks)[np.triu_indices(len(ranks), k=1)]
    return float(pairs.mean()) if len(pairs) else np.nan
