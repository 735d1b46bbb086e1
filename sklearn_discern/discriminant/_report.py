"""The tables of a discriminant report."""

from typing import Any

import numpy as np

from .._summary import Summary
from .._typing import Array


def report_sections(fitted: Any) -> list[Summary]:
    """Lay out a fitted `StructureMatrixImportance` as a statistics package would."""
    count = len(fitted.eigenvalues_)
    functions = [f"LD{k + 1}" for k in range(count)]
    names, order = fitted.importance_names_, np.argsort(fitted.ranking_)

    def by_function(title: str, index: Any, values: Array, kind: str) -> Summary:
        columns = dict(zip(functions, values.T, strict=True))
        return Summary(title, index, columns, index_name=kind)

    def by_feature(title: str, values: Array) -> Summary:
        return by_function(title, names[order], values[order], "feature")

    eigenvalues = {
        "eigenvalue": fitted.eigenvalues_,
        "share of variance": fitted.explained_variance_ratio_,
        "cumulative": np.cumsum(fitted.explained_variance_ratio_),
        "canonical correlation": fitted.canonical_correlations_,
    }
    tests = {
        "Wilks' lambda": fitted.wilks_lambda_,
        "chi-square": fitted.chi2_,
        "df": fitted.chi2_df_,
        "p": fitted.chi2_pvalues_,
    }
    tested = [f"{k} to {count}" if k < count else str(k) for k in range(1, count + 1)]
    raw = np.vstack([fitted.raw_coefficients_[order], fitted.constants_])
    return [
        Summary("Eigenvalues", functions, eigenvalues, index_name="function"),
        Summary("Wilks' lambda", tested, tests, index_name="functions"),
        by_feature("Structure matrix", fitted.structure_matrix_),
        by_feature("Total structure matrix", fitted.total_structure_matrix_),
        by_feature("Standardized coefficients", fitted.standardized_coefficients_),
        by_function("Raw coefficients", [*names[order], "(constant)"], raw, "feature"),
        by_function(
            "Group centroids", fitted.classes_, fitted.group_centroids_, "class"
        ),
    ]
