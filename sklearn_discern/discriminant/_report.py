"""The tables of a discriminant report, laid out as a statistics package would."""

from typing import Any

import numpy as np
from scipy import special, stats

from .._engine.arithmetic import divide
from .._engine.blocks import Rows
from .._input.cases import check_groups
from .._input.containers import row_labels
from .._input.copies import are_whole
from .._input.options import check_size, listed
from .._models.lineage import Columns
from .._summary import Summary, class_table, feature_table
from .._typing import Array, Matrix
from ._analysis import Analysis
from ._canonical import MAX_COVARIANCE_CELLS, ClassMoments, sample_size
from ._classify import log_posteriors
from ._reading import share_of_copies
from ._statistics import bartlett_factor

# A Summary of this many cells takes 1.6 GB.
MAX_CASEWISE_CELLS = 50_000_000

_TITLE = "Structure matrix importance"
_TOTAL = "(total)"

# A coefficient is as small as its feature's unit makes it.
_COEFFICIENT_DIGITS = 3

# Counting this share of rows too many changes no conclusion.
_SLIGHT = 0.01

_FAILED = (
    "Left out of the analysis by the tolerance test (tol={tol:g}), as determined by "
    "earlier columns: {}."
)
_DROPPED = "Left out of the analysis by the pipeline: {}."
_CONSTANT = "Constant, and so of no effect: {}."
SEPARATORS_NOTE = (
    "No spread within the classes: {}. Such a column gives the class away, as a leaked "
    "label would, and the size of its coefficients and of its F is arbitrary. SPSS "
    "leaves it out: drop it to get the tests."
)
_SINGULAR = (
    "The within-class matrix is singular, or the weights leave too few degrees of "
    "freedom: no test is defined."
)
_DEPENDENT = (
    "Within the classes, {} is a combination of earlier columns, but its class means "
    "are not. Either the rows are too few, or these columns give the class away."
)


def summary(fitted: Any) -> Summary:
    """Tabulate all that a fitted `StructureMatrixImportance` knows without rows."""
    notes = [_rule_note(fitted), *fitted._table_notes]
    if not hasattr(fitted, "eigenvalues_"):
        return fitted._ranked_table(_TITLE, {}, notes=notes)
    sections, removal = _function_sections(fitted), _removal_columns(fitted)
    if fitted._encoder is not None:  # the report has other features than the ranking
        sections.insert(0, _by_feature(fitted, "Tests of removal", removal, []))
        removal = {}
    if hasattr(fitted, "box_m_"):  # which version 0.1.0 did not compute
        sections = [*_group_sections(fitted), *sections, *_rule_sections(fitted)]
    notes += [*_test_notes(fitted), *fitted._column_notes]
    notes += [*fitted._dependence, *fitted._weighting]
    return fitted._ranked_table(_TITLE, removal, notes=notes, sections=sections)


def _in_analysis(fitted: Any) -> Array:
    """Mark the features in the analysis, which version 0.1.0 did not record."""
    return getattr(fitted, "in_analysis_", np.ones(len(fitted.xbar_), dtype=bool))


def _analysis_marks(in_analysis: Array) -> dict[str, Array]:
    """Return a column that marks the features left out, if there are any."""
    return {} if in_analysis.all() else {"in analysis": in_analysis}


def _removal_columns(fitted: Any) -> dict[str, Array]:
    """Return what each feature adds to the others: NaN if it is not among them."""
    columns = {
        "tolerance": fitted.tolerance_,
        "F to remove": fitted.f_to_remove_,
        "Wilks if removed": fitted.wilks_if_removed_,
    }
    used = _in_analysis(fitted)
    masked = {label: np.where(used, x, np.nan) for label, x in columns.items()}
    return masked | _analysis_marks(used)


def _rule_note(fitted: Any) -> str:
    """Say how the importances were found."""
    if not fitted.feature_importances_.any():
        return "The class means coincide, so there is no discriminant function."
    if fitted.variance_threshold is None:
        return (
            "Importance is the squared correlation with the function of a pair of "
            "classes, damped if they overlap, and averaged over the pairs."
        )
    return (
        "Importance is the absolute correlation with LD1 if that holds over "
        f"{100 * fitted.variance_threshold:g}% of the variance, and otherwise share x "
        f"absolute correlation, summed over at most {fitted.n_functions} functions."
    )


def _test_notes(fitted: Any) -> list[str]:
    """Say how to read the tests of what each feature adds to the others."""
    notes = []
    if fitted.shrinkage_:
        amount = f"{fitted.shrinkage_:.3g}" if fitted.shrinkage_ > 0 else "the model"
        notes.append(f"The within-class covariance is shrunk by {amount}.")
    between, within = fitted.f_to_remove_df_
    if np.isnan(within):
        return [*notes, _SINGULAR]
    notes.append(f"F to remove has {between} and {_df(within)} degrees of freedom.")
    if not _in_analysis(fitted).all():
        notes.append("n/a: a feature that is not in the analysis is not tested.")
    return notes


def completeness_note(n_complete: int, n_rows: int, has_report: bool) -> str:
    """Say how many rows the report uses, or why there is none."""
    if has_report:
        return (
            f"The report uses the {n_complete:,} complete rows of {n_rows:,}, as SPSS "
            "does. The importances use every row."
        )
    return (
        f"There is no report: it needs complete rows in each class, and {n_complete:,} "
        f"of all {n_rows:,} are. Drop the columns with most gaps to get one. The "
        "importances use every row."
    )


def column_notes(
    analysis: Analysis, columns: Columns, is_feature: Array | bool, tol: float
) -> list[str]:
    """Name the columns that take no part, and those that make the matrix singular."""
    inputs = np.arange(len(analysis.failed))
    kinds = {
        _FAILED: analysis.failed,
        _CONSTANT: (analysis.unscreened.classes.spans == 0) & is_feature,
        SEPARATORS_NOTE: analysis.unscreened.separators,
        _DEPENDENT: inputs == analysis.dependent,
    }
    masks = {note: columns.place(mask, False) for note, mask in kinds.items()}
    masks[_DROPPED] = ~columns.place(inputs >= 0, False)
    return [
        note.format(listed(columns.names[mask]), tol=tol)
        for note, mask in masks.items()
        if mask.any()
    ]


def row_notes(
    rows: Rows, wilks: float, p: int, groups: Matrix = None
) -> tuple[list[str], list[str]]:
    """Describe the rows of an analysis whose first test is of `wilks`, on p columns.

    Return the notes on copies and groups, and those on weights. The rows come from
    `as_frequencies`.
    """
    dependence, weighting, causes = [], [], []
    numbers = check_groups(groups, len(rows.codes))[1]
    if numbers is not None and np.bincount(numbers).max() > 1:
        causes.append("come in groups")
    n = sample_size(rows)
    if not are_whole(rows.given_weights):
        weighting.append(
            "The weights are not whole numbers, so each class counts as its effective "
            f"size by Kish's formula: {n:.1f} rows in all."
        )
    if share_of_copies(rows) >= _SLIGHT:
        causes.append("include copies, or whole weights that stand for copies")
        weights = rows.row_weights[rows.codes >= 0]
        if (size := weights.sum() ** 2 / np.sum(weights**2)) < (1 - _SLIGHT) * n:
            weighting.append(_kish_note(n, size, wilks, p, rows.n_classes))
    if causes:
        dependence.append(
            f"The rows {' and '.join(causes)}. Like SPSS, the tests and leave-one-out "
            "count each as independent, so noise can pass for signal."
        )
    return dependence, weighting


def _kish_note(n: float, size: float, wilks: float, p: int, g: int) -> str:
    """Repeat Bartlett's test of p columns and g classes, with `size` rows for n."""
    note = (
        f"Like SPSS, the tests read the weights as counts of {n:.0f} rows. If they are "
        "sampling weights, divide them by their mean. As such they are worth "
        f"{size:.1f} (Kish's effective size)"
    )
    if not (wilks > 0 and size >= p + g):
        return f"{note}."
    chi2, df = -np.log(wilks) * bartlett_factor(size, p, g), p * (g - 1)
    pvalue = stats.chi2.sf(chi2, df)
    return (
        f"{note}, and the first Wilks' lambda then has chi-square = {chi2:z.2f}, "
        f"df = {df}, p {'< 0.0001' if pvalue < 1e-4 else f'= {pvalue:.3g}'}."
    )


def _group_sections(fitted: Any) -> list[Summary]:
    """Describe the classes."""
    classes, sizes = fitted.classes_.tolist(), fitted.group_sizes_
    equal_means = {
        "Wilks' lambda": fitted.univariate_wilks_lambda_,
        "F": fitted.univariate_f_,
        "p": fitted.univariate_pvalues_,
    }
    df = len(sizes) - 1, sizes.sum() - len(sizes)
    degrees = [
        f"F has {df[0]} and {_df(df[1])} degrees of freedom, or fewer where values are "
        "missing."
    ]
    box = {
        "M": [fitted.box_m_],
        "F": [fitted.box_m_f_],
        "df1": whole_numbers(np.array(fitted.box_m_df_[:1])),
        "df2": whole_numbers(np.array(fitted.box_m_df_[1:])),
        "p": [fitted.box_m_pvalue_],
    }
    undefined = (
        "n/a: the class has too few values in this column, or it is not numeric."
    )

    def by_class(title: str, values: Array, total: Array) -> Summary:
        notes = [undefined] if np.isnan(values).any() else []
        features, after = _features(fitted), {_TOTAL: total}
        return class_table(title, *features, classes, values, after=after, notes=notes)

    logs = {"log determinant": fitted.log_determinants_}
    return [
        _with_total("Group sizes", classes, {"N": whole_numbers(sizes)}),
        by_class("Group means", fitted.group_means_, fitted._totals[0]),
        by_class("Group standard deviations", fitted.group_stds_, fitted._totals[1]),
        _by_feature(fitted, "Tests of equal means", equal_means, degrees),
        Summary("Log determinants", [*classes, "(pooled)"], logs, index_name="class"),
        Summary(
            "Box's M",
            ["equal covariances"],
            box,
            index_name="test",
            notes=[fitted._box_note],
            pvalues=["p"],
        ),
    ]


def box_note(
    fitted: Any, moments: ClassMoments, has_covariances: bool, pooled: float
) -> str:
    """Say how to read Box's M, which classes it leaves out, or why there is none."""
    if np.isnan(fitted.log_determinants_[-1]):
        return "Not defined: the pooled within-class matrix is singular."
    if not has_covariances:
        return (
            "Not computed: X has more columns than rows, or the covariance matrices "
            f"of the classes would hold over {MAX_COVARIANCE_CELLS:,} cells in all."
        )
    reading = (
        "A small p says that the covariances differ, or that the classes are not "
        "Gaussian. With many rows, slight differences give one."
    )
    if not len(singular := fitted.classes_[np.isnan(fitted.log_determinants_[:-1])]):
        return reading
    cause = (
        f"covariance matrix of class {listed(singular)} is singular. A "
        f"class needs over {np.count_nonzero(moments.classes.spans)} rows, and no "
        "column that is constant in it or a combination of others."
    )
    if np.isnan(fitted.box_m_):
        return f"Not defined: the {cause}"
    return (
        f"The {cause} The other classes are tested against their own pooled matrix, "
        f"whose log determinant is {pooled:.4f}. {reading}"
    )


def _function_sections(fitted: Any) -> list[Summary]:
    """Describe the canonical functions."""
    count = len(fitted.eigenvalues_)
    functions, marks = _function_names(count), _analysis_marks(_in_analysis(fitted))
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
    left_out = (
        "A feature that is not in the analysis only goes along with the functions."
    )

    def loadings(title: str, values: Array) -> Summary:
        columns = _headed(functions, values) | marks
        return _by_feature(fitted, title, columns, [left_out] if marks else [])

    has_priors = getattr(fitted._lda, "priors", None) is not None
    apart = []
    if (has_priors or fitted.shrinkage_) and np.isfinite(fitted.wilks_lambda_).any():
        apart.append(
            "The eigenvalues follow the shrinkage and the model's priors, but Wilks' "
            "lambda describes the data as they are, so it is not the product of "
            "1 / (1 + eigenvalue)."
        )
    caveats = [*apart, *fitted._dependence, *fitted._weighting]
    standardized = _headed(functions, fitted.standardized_coefficients_)
    raw = fitted.raw_coefficients_, fitted.constants_
    centroids = _headed(functions, fitted.group_centroids_)
    return [
        Summary(
            "Eigenvalues", functions, eigenvalues, index_name="function", notes=apart
        ),
        Summary(
            "Wilks' lambda",
            tested,
            tests,
            index_name="functions",
            notes=caveats,
            pvalues=["p"],
        ),
        _by_feature(fitted, "Standardized coefficients", standardized, []),
        loadings("Structure matrix", fitted.structure_matrix_),
        loadings("Total structure matrix", fitted.total_structure_matrix_),
        _linear(fitted, "Raw coefficients", functions, *raw),
        Summary("Group centroids", fitted.classes_, centroids, index_name="class"),
    ]


def _rule_sections(fitted: Any) -> list[Summary]:
    """Describe the rule that classifies."""
    priors = {"prior": fitted.priors_, "rows": whole_numbers(fitted.group_sizes_)}
    fisher = fitted.classification_coefficients_.T, fitted.classification_constants_
    return [
        Summary("Prior probabilities", fitted.classes_, priors, index_name="class"),
        _linear(fitted, "Classification functions", fitted.classes_.tolist(), *fisher),
    ]


def classification(
    fitted: Any, rows: Rows, counts: Array, leave_one_out: bool
) -> Summary:
    """Tabulate counts of actual by predicted class, and the shares correct."""
    classes = fitted.classes_
    sizes, total = counts.sum(axis=1), counts.sum()
    shares = divide(np.diag(counts), sizes, np.nan)
    overall = [
        f"Columns are the predicted classes. {np.trace(counts) / total:.1%} are "
        f"correct, and {np.nanmean(shares):.1%} on average over the classes.",
        f"Always naming the largest class would get {sizes.max() / total:.1%}.",
    ]
    is_unweighted = fitted._is_weighted and rows.weights is None
    if is_unweighted and not np.allclose(sizes, fitted.group_sizes_):
        overall.append(
            "These counts are unweighted, but the report was fitted with weights. Pass "
            "sample_weight to count the rows by them."
        )
    margins = {
        "actual": sizes,
        "predicted": counts.sum(axis=0),
        "correct": np.diag(counts),
    }
    return Summary(
        "Leave-one-out classification" if leave_one_out else "Classification",
        classes,
        _headed(classes.tolist(), counts) | {"share correct": shares},
        index_name="actual",
        notes=[*overall, *_classification_notes(fitted, rows, leave_one_out)],
        sections=[_with_total("Totals", classes.tolist(), margins)],
    )


def check_casewise_size(rows: Rows, n_functions: int) -> None:
    """Refuse a casewise table that would not fit in memory."""
    check_size(
        len(rows.codes) * (9 + n_functions + 2 * rows.n_classes),
        MAX_CASEWISE_CELLS,
        "cells of a casewise table",
        "Pass fewer rows at a time, or use classification_table or canonical_scores.",
    )


def casewise(
    fitted: Any,
    X: Matrix,
    rows: Rows,
    distances: Array,
    scores: Array | None,
    df: int,
    *,
    has_labels: bool,
) -> Summary:
    """Tabulate the two likeliest classes of each row of X, with sections for all.

    `distances`, (n_rows, n_classes), are squared. The `scores` are None if each row was
    left out.
    """
    counted, leave_one_out = np.flatnonzero(rows.codes >= 0), scores is None
    codes, distances = rows.codes[counted], distances[counted]
    odds = log_posteriors(distances, fitted.priors_)
    best, second = np.argsort(-odds, kind="stable")[:, :2].T
    lowest = np.finfo(float).min / 2  # in case no class is possible
    posteriors = special.softmax(np.maximum(odds, lowest), axis=1)
    classes, each = fitted.classes_, np.arange(len(best))
    columns = {"predicted": classes[best]}
    if has_labels:
        columns = {"actual": classes[codes]} | columns | {"correct": codes == best}
    columns |= {
        "posterior": posteriors[each, best],
        "squared distance": distances[each, best],
        "typicality": stats.chi2.sf(distances[each, best], df),
        "second": classes[second],
        "second posterior": posteriors[each, second],
    }
    if scores is not None:
        columns |= _headed(_function_names(scores.shape[1]), scores[counted])
    space = "features" if leave_one_out else "canonical functions"
    reading = (
        f"Distances are Mahalanobis, on the {space}. Typicality is the chance that a "
        f"member of the predicted class lies further out (chi-square, {df} df)."
    )
    labels, heading = row_labels(X, counted)

    def table(title: str, values: dict[Any, Array], **more: Any) -> Summary:
        lists = {label: column.tolist() for label, column in values.items()}
        return Summary(title, labels, lists, index_name=heading, **more)

    return table(
        "Leave-one-out casewise statistics" if leave_one_out else "Casewise statistics",
        columns,
        pvalues=["typicality"],
        notes=[reading, *_classification_notes(fitted, rows, leave_one_out)],
        sections=[
            table("Posterior probabilities", _headed(classes.tolist(), posteriors)),
            table("Squared distances", _headed(classes.tolist(), distances)),
        ],
    )


def _classification_notes(fitted: Any, rows: Rows, leave_one_out: bool) -> list[str]:
    """Say by which rule the rows were classified, and which were not."""
    notes = [_priors_note(fitted.priors_)]
    if count := np.count_nonzero((rows.codes < 0) & (rows.row_weights > 0)):
        notes.append(f"Left out for a gap or an unseen level: {count:,} of the rows.")
    if fitted.shrinkage_ > 0:
        notes.append(f"The covariance is shrunk by {fitted.shrinkage_:.3g}.")
    if fitted.estimator_ is not None:
        notes.append(
            "The report classifies here, and not the model. They can differ where "
            "their priors, shrinkage, columns or thresholds do."
        )
    if leave_one_out and fitted._has_steps:
        notes.append(
            "The pipeline's earlier steps saw every row. If one of them uses y, as "
            "a selector does, this is optimistic: cross-validate the pipeline."
        )
    return [*notes, *fitted._dependence] if leave_one_out else notes


def _with_total(title: str, classes: list[Any], columns: dict[str, Array]) -> Summary:
    """Tabulate counts by class, with their sums in a last line."""
    summed = {label: np.append(x, x.sum()) for label, x in columns.items()}
    return Summary(title, [*classes, _TOTAL], summed, index_name="class")


def _priors_note(priors: Array) -> str:
    if np.allclose(priors, priors[0]):
        return "The priors are equal."
    more = " and so on" if len(priors) > 6 else ""
    return (
        f"The priors are {', '.join(f'{x:.3g}' for x in priors[:6])}{more}. If a rare "
        "class is missed, note that priors='equal' treats all alike."
    )


def _df(value: float) -> str:
    """Write degrees of freedom without an exponent."""
    return f"{round(value, 2):.15g}"


def _function_names(count: int) -> list[str]:
    return [f"LD{k + 1}" for k in range(count)]


def _headed(labels: list[Any], matrix: Array) -> dict[Any, Array]:
    """Label the columns of a matrix."""
    return dict(zip(labels, matrix.T, strict=True))


def whole_numbers(values: Array) -> Array:
    """Let whole numbers print as integers."""
    is_whole = np.allclose(values, np.rint(values), rtol=1e-12) and values.max() < 2**53
    return np.rint(values).astype(np.int64) if is_whole else values


def _features(fitted: Any) -> tuple[Array, Array]:
    """Return the names of the report's features, and their order, best first."""
    ranks, encoder = fitted.ranking_, fitted._encoder
    if encoder is not None:
        ranks = ranks[encoder.sources_]
    return fitted.report_names_, np.argsort(ranks, kind="stable")


def _by_feature(
    fitted: Any, title: str, columns: dict[Any, Array], notes: list[str]
) -> Summary:
    return feature_table(title, *_features(fitted), columns, notes=notes, pvalues=["p"])


def _linear(
    fitted: Any, title: str, labels: list[Any], coefficients: Array, constants: Array
) -> Summary:
    """Tabulate linear functions of the features, one a column."""
    features, order = _features(fitted)
    names = [*features[order], "(constant)"]
    columns = _headed(labels, np.vstack([coefficients[order], constants]))
    return Summary(
        title, names, columns, index_name="feature", digits=_COEFFICIENT_DIGITS
    )
