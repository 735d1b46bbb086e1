"""The audit of a labelled table."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import xlogy
from scipy.stats import chi2
from sklearn.utils import check_random_state

from .._engine.arithmetic import divide
from .._input.cases import find_cases, one_row_each
from .._input.containers import row_labels
from .._input.gaps import are_deciding
from .._input.labels import check_labels
from .._input.non_features import REASONS
from .._input.options import check_n_jobs, check_verbose
from .._input.sampling import sample_if_lazy
from .._input.slicing import as_container, take_columns
from .._input.table import numbers_as_text, read_anything, read_table
from .._summary import Summary, pair_table
from .._typing import Array, Matrix, Seed
from ..any_model._importance import SeparationImportance
from ..labels._audit import LabelAudit
from ..separability._accuracy import estimate_accuracy
from ..separability._scorer import DIDScorer
from ._cells import cross_table, each_column, level_cells, number_cells
from ._model import concentration
from ._report import (
    CAUTION,
    NOT_CHECKED,
    PASSED,
    PROBLEM,
    AuditReport,
    Finding,
    counted,
    each_of,
    percent,
    run_checks,
    spoken,
    warnings_as_notes,
    worst_of,
)

# The balanced accuracy from one column alone that is a caution, and a problem.
_SUSPICIOUS, _DECIDING = 0.93, 0.96

# A p-value below this, after allowing for the number of columns, is no chance.
_SIGNIFICANT = 0.001

# Fewer copies than this share of the rows change no score, and may be chance.
_MANY_COPIES = 0.005

# From this share of suspect labels, they are a caution. They are never a problem, as
# outcomes that are partly chance look the same.
_MANY_SUSPECTS = 0.02

# Success that is spread over more columns than this is that of easy data.
_MOST_JOINED = 3

# A value marks a class if this much of it has the value, and this little of any other.
_MARKED, _UNMARKED = 0.7, 0.005

# With fewer independent rows, even a perfect leak may not be significant.
_FEWEST_CASES = 30

# From this many rows, three folds teach the audit of labels about as much as five.
_MANY_ROWS = 20_000

_ROWS_LISTED = 50


def audit_data(
    X: Matrix,
    y: Matrix,
    *,
    groups: Matrix = None,
    categorical_features: Any = "from_dtype",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> AuditReport:
    """Check a labelled table before a model learns from it.

    The checks are "columns" (identifiers, dates, constants, duplicates and numbers
    stored as text), "copies", "leaks", "overlap" (the accuracy to expect, and the
    classes that are confused) and "labels". See :ref:`audit_data`.

    Parameters
    ----------
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The table as it comes. A :ref:`Dask collection <dask>` is sampled.
    y : array-like of shape (n_samples,)
        The class of each row.
    groups : array-like of shape (n_samples,), default=None
        What each row belongs to, such as a patient: see :ref:`related_rows`.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that hold categories: by default those of text, or else their
        names, their positions or a mask.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples, the folds and the models.
    verbose : int, default=0
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    report : AuditReport
        A finding for each check, worst first.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import audit_data
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> report = audit_data(X.assign(row=range(178)), y, random_state=0)
    >>> report.to_frame().loc["leaks", ["level", "columns"]].tolist()
    ['problem', ['row']]
    """
    check_n_jobs(n_jobs)
    check_verbose(verbose)
    seed = check_random_state(random_state).randint(2**31 - 1)
    with warnings_as_notes() as notes:
        sample = sample_if_lazy(X, y, groups=groups, random_state=seed)
        notes += sample.notes
        audit = _DataAudit(sample, categorical_features, n_jobs, seed)
        checks = {
            "columns": audit.columns,
            "copies": audit.copies,
            "leaks": audit.leaks,
            "overlap": audit.overlap,
            "labels": audit.labels,
        }
        findings = run_checks(checks, verbose)
    size = (
        f"{counted(len(audit.codes), 'row')} and {counted(len(audit.names), 'column')}"
    )
    return AuditReport(f"Audit of a table of {size}", findings, notes)


class _DataAudit:
    """A table that is read once, with a method for each check."""

    def __init__(
        self, sample: Any, categorical_features: Any, n_jobs: int | None, seed: int
    ) -> None:
        self.table = read_table(sample.X, categorical_features, quiet=True)
        n_rows, width = self.table.values.shape
        self.names = self.table.names or [f"x{j}" for j in range(width)]
        self.classes, self.codes, _ = check_labels(sample.y, n_rows)
        self.cases = find_cases(self.table.values, self.codes, sample.groups)
        self.n_jobs, self.seed = n_jobs, seed
        self.rows = np.flatnonzero(self.codes >= 0)
        # What each estimator is given: the rows that take part, as they were read.
        self.data = self.table.values[self.rows], self.classes[self.codes[self.rows]]
        self.groups = self.cases.take(self.rows).groups
        self.options: dict[str, Any] = {
            "categorical_features": [*self.table.levels],
            "random_state": seed,
        }

    def columns(self) -> Finding:
        """Find the columns that are no features, constant, duplicated or misread."""
        table, parts = self.table, []
        for reason, (contents, remedy) in REASONS.items():
            if names := [self.names[j] for j, x in table.aside.items() if x == reason]:
                text = (
                    f"{each_of(names)} holds {contents}, and was set aside. Drop "
                    f"it before training or, to use it, {remedy}."
                )
                parts.append(Finding(CAUTION, text, names))
        if names := [self.names[j] for j in numbers_as_text(table.levels)]:
            text = f"{each_of(names)} holds numbers stored as text: convert it."
            parts.append(Finding(CAUTION, text, names))
        alike = defaultdict(list)
        for j, column in enumerate(each_column(table.values)):
            if j not in table.aside:
                alike[_pattern(column)].append(self.names[j])
        if names := alike.pop(None, []):
            text = f"{each_of(names)} never varies, and can be dropped."
            parts.append(Finding(CAUTION, text, names))
        if sets := [names for names in alike.values() if len(names) > 1]:
            listing = "; ".join(map(spoken, sets[:5]))
            more = (
                f"; and {counted(len(sets) - 5, 'more set')}" if len(sets) > 5 else ""
            )
            text = f"These say the same, so one of each is enough: {listing}{more}."
            parts.append(Finding(CAUTION, text, [x for names in sets for x in names]))
        return worst_of(parts, "Every column varies, and none repeats another.")

    def copies(self) -> Finding:
        """Count the copies of rows, and the rare equal rows whose labels differ."""
        cases, parts = self.cases, []
        if cases.groups is not None:
            cases = find_cases(self.table.values, self.codes)
        fewest = max(1, _MANY_COPIES * len(self.codes))
        if cases.n_copies >= fewest:
            text = (
                f"{cases.n_copies:,} of the {len(self.codes):,} rows repeat another, "
                "more often than chance would. Drop them, or keep each on the same "
                "side of a split as its original, or test scores will be too high."
            )
            parts.append(Finding(CAUTION, text))
        firsts = np.unique(cases.ids, return_index=True)[1]
        differs = self.codes != self.codes[firsts][cases.ids]
        rows = np.flatnonzero(np.isin(cases.ids, cases.ids[differs]))
        if len(rows) >= fewest:
            text = (
                f"{len(rows):,} rows have a twin that is equal in every column but has "
                "another label. Check which label is right."
            )
            rows = rows[np.argsort(cases.ids[rows], kind="stable")][:_ROWS_LISTED]
            twins = np.unique(cases.ids[rows], return_inverse=True)[1] + 1
            section = self._row_table(
                "Equal rows with other labels", rows, {"set": twins}
            )
            parts.append(Finding(CAUTION, text, sections=[section]))
        return worst_of(parts, "Next to no rows are equal, unless by chance.")

    def leaks(self) -> Finding:
        """Predict the class from each column alone, by one row of each case."""
        table, width = self.table, len(self.names)
        rows = one_row_each(self.cases, self.codes, np.random.RandomState(self.seed))
        codes = np.unique(self.codes[rows], return_inverse=True)[1]
        sizes = np.bincount(codes)
        ordered = [j for j, x in table.aside.items() if x != "objects"]
        columns = dict(enumerate(each_column(table.values[rows])))
        if ordered:
            aside = take_columns(as_container(table.X), np.array(ordered))
            columns |= dict(
                zip(ordered, read_anything(aside).values[rows].T, strict=True)
            )
        accuracies, pvalues = np.zeros(width), np.ones(width)
        gap_counts = np.zeros((len(sizes), width))
        has_marker = np.zeros(width, dtype=bool)
        for j, column in columns.items():
            if j in table.levels:
                cells = level_cells(column, table.levels[j], len(rows), least_rows=2)
            else:
                n_ranges = 10 if j in ordered else np.clip(len(rows) // 5, 2, 50)
                cells = number_cells(
                    column, max(n_ranges, len(sizes)), 1 / sizes[codes]
                )
            counts = cross_table(codes, cells)
            accuracies[j], pvalues[j] = _association(counts)
            gap_counts[:, j], has_marker[j] = counts[:, -1], _has_marker(counts)
        pvalues = np.minimum(pvalues * width, 1)
        is_aside, is_real = np.isin(np.arange(width), ordered), pvalues < _SIGNIFICANT
        by_gaps = are_deciding(gap_counts, sizes) & ~is_aside
        by_values = is_real & ~is_aside & ~by_gaps & (accuracies >= _SUSPICIOUS)
        halfway = (1 + 1 / len(sizes)) / 2
        kinds = [
            (is_aside & is_real, halfway, _GOES_WITH_CLASS),
            (by_gaps, 0, _GAPS_DECIDE),
            (by_values, _DECIDING, _VALUES_DECIDE),
            (is_real & has_marker & ~by_gaps & ~by_values, np.inf, _MARKS_CLASS),
        ]
        parts = []
        for is_named, problem_from, wording in kinds:
            found = np.flatnonzero(is_named)
            if len(found := found[np.argsort(-accuracies[found], kind="stable")]):
                names, scores = [self.names[j] for j in found], accuracies[found]
                level = PROBLEM if scores[0] >= problem_from else CAUTION
                figures = percent(scores.mean()), percent(1 / len(sizes))
                text = wording.format(each_of(names), *figures)
                parts.append(Finding(level, text, names, pvalues[found[0]]))
        if not (by_gaps | by_values).any():
            parts += self._joint_leak()
        if not parts and len(rows) < _FEWEST_CASES:
            raise ValueError(f"There are only {len(rows)} independent rows or groups.")
        return worst_of(parts, "No column or identifier gives the class away.")

    def overlap(self) -> Finding:
        """Estimate the accuracy, and find the classes that are most alike."""
        estimate = estimate_accuracy(
            *self.data, groups=self.groups, scoring="balanced_accuracy", **self.options
        )
        scorer, (low, high) = self._scorer, estimate.interval
        text = (
            f"A typical untuned model gets {percent(estimate.score)} of an average "
            f"class right ({percent(low)} to {percent(high)}), where guessing gets "
            f"{percent(estimate.baseline)}."
        )
        if low <= estimate.baseline:
            text += " That may be chance: more rows or other columns are needed."
            return Finding(CAUTION, text)
        best = np.argsort(scorer.ranking_)[:8]
        best = best[scorer.feature_importances_[best] > 0]
        names = np.array([*self.names, None], dtype=object)
        pairs = pair_table(
            scorer.classes_,
            scorer.pairwise_adjusted_did_,
            lambda pairs: {
                "separability": scorer.pairwise_adjusted_did_[pairs].clip(0),
                "best columns": names[scorer.pair_features_[pairs]].tolist(),
            },
            "overlap most",
            ["Separability is 0 for classes that look alike, and 1 for a clean split."],
            decimals=2,
        )
        if len(scorer.classes_) > 2:
            text += f" The classes that are most alike are {pairs.index[0]}."
        text += f" The classes differ most in {spoken(names[best[:3]])}."
        chart = Summary(
            "How well each column alone tells the classes apart",
            names[best],
            {"separability": scorer.feature_importances_[best]},
            index_name="0 is not at all, and 100 is perfectly",
        )
        return Finding(PASSED, text, names[best[:3]].tolist(), np.nan, [chart], [pairs])

    def labels(self) -> Finding:
        """Run the audit of labels."""
        n_folds = 5 if len(self.rows) < _MANY_ROWS else 3
        audit = LabelAudit(cv=n_folds, n_jobs=self.n_jobs, **self.options)
        with warnings_as_notes():  # of classes that are not judged, as the text says
            audit.fit(*self.data, groups=self.groups)
        if not audit.is_judged_.any():
            text = "The classes are too small or too alike for a wrong label to show."
            return Finding(NOT_CHECKED, text)
        share, listed = audit.is_suspect_.mean(), audit.to_review_[:_ROWS_LISTED]
        text = "No label is clearly wrong."
        if n_suspects := int(audit.is_suspect_.sum()):
            text = (
                f"The label looks wrong in{' only' if share < _MANY_SUSPECTS else ''} "
                f"{counted(n_suspects, 'row')} "
                f"({percent(share)}), though it may be right where the outcome is "
                "partly chance. Review the rows in the details, from the top."
            )
        if not audit.is_judged_.all():
            unjudged = np.unique(self.codes[self.rows[~audit.is_judged_]])
            text += f" Class {spoken(self.classes[unjudged])} could not be judged."
        text += " A wrong label on a borderline row cannot be told from a right one."
        is_suspect = audit.is_suspect_[listed]
        columns = {
            "looks wrong": is_suspect,
            "suggested label": np.where(
                is_suspect, audit.suggested_labels_[listed], None
            ),
            "chance that it is wrong": audit.error_probabilities_[listed],
        }
        section = self._row_table("Rows to review", self.rows[listed], columns)
        section.notes.append(
            f"These are the first {len(listed)} of {len(audit.to_review_):,} rows that "
            "look like another class. Overlap alone puts rows here."
        )
        level = PASSED if share < _MANY_SUSPECTS else CAUTION
        return Finding(level, text, sections=[section] if len(listed) else [])

    @cached_property
    def _scorer(self) -> DIDScorer:
        scorer = DIDScorer(n_jobs=self.n_jobs, **self.options)
        with warnings_as_notes():  # of gaps that leak, which `leaks` reports
            return scorer.fit(*self.data, groups=self.groups)

    def _joint_leak(self) -> list[Finding]:
        """Name the few columns, if any, that together all but decide the class."""
        if self._scorer.adjusted_did_ < _SUSPICIOUS:
            return []
        found = SeparationImportance(n_draws=500, n_jobs=self.n_jobs, **self.options)
        found.fit(*self.data, groups=self.groups)
        if found.is_leaking_.sum() > _MOST_JOINED:
            return []
        members = [[name] for name in self.names]
        return concentration(found, members, "a model of this table")

    def _row_table(self, title: str, rows: Array, columns: dict[str, Any]) -> Summary:
        """List some rows, under the frame's own index, with their labels."""
        index, heading = row_labels(self.table.X, rows)
        given = {
            "label": np.array([*self.classes, None], dtype=object)[self.codes[rows]]
        }
        return Summary(title, index, given | columns, index_name=heading, decimals=2)


_GOES_WITH_CLASS = (
    "{0} was set aside as no feature, yet it goes with the class: its order alone gets "
    "about {1} of an average class right, where guessing gets {2}. Keep it away from "
    "any model, and mind the order of the rows when you split them."
)
_MARKS_CLASS = (
    "{0} has a value that most rows of one class hold, and next to no others. Unless "
    "it is known before the label is, it is a leak."
)
_GAPS_DECIDE = (
    "{0} has gaps that all but decide the class. Unless it is known before the label "
    "is whether a value will be missing, drop the column."
)
_VALUES_DECIDE = (
    "{0} by itself gets about {1} of an average class right. Unless it is known before "
    "the label is, it is a leak: drop it."
)


def _has_marker(counts: Array) -> bool:
    """Tell whether a cell holds most of one class, and next to nothing else."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    runner_up, best = np.sort(shares, axis=0)[-2:]
    return bool(np.any((best >= _MARKED) & (runner_up <= _UNMARKED)))


def _association(counts: Array) -> tuple[float, float]:
    """Measure how a column goes with the class, from `counts` (n_classes, n_cells).

    Return the leave-one-out balanced accuracy of guessing the class that is commonest
    in a row's cell, and the p-value of the likelihood-ratio test.
    """
    sizes = counts.sum(axis=1, keepdims=True)
    shares, own = counts / sizes, divide(counts - 1, sizes - 1)
    runner_up, best = np.sort(shares, axis=0)[-2:]
    rival = np.where(shares == best, runner_up, best)
    accuracy = np.mean(np.sum(shares * (own > rival), axis=1))
    expected = sizes * counts.sum(axis=0) / counts.sum()
    statistic = 2 * np.sum(xlogy(counts, divide(counts, expected)))
    degrees = (len(sizes) - 1) * (np.count_nonzero(counts.sum(axis=0)) - 1)
    return accuracy, chi2.sf(statistic, max(degrees, 1))


def _pattern(column: Array) -> int | None:
    """Hash what a column says, whatever its coding. A constant one gives None.

    That is which rows are equal, if values repeat, and else their order, up or down.
    """
    _, firsts, places = np.unique(column, return_index=True, return_inverse=True)
    if len(firsts) == 1:
        return None
    if 2 * len(firsts) <= len(column):
        return hash(firsts[places].tobytes())
    reverse = np.unique(-column, return_inverse=True)[1]
    return min(hash(places.tobytes()), hash(reverse.tobytes()))
