"""The audit of new rows against a reference."""

from copy import deepcopy
from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._input.containers import column_names
from .._input.options import check_n_jobs, check_verbose
from .._input.sampling import thin_if_lazy
from .._input.slicing import as_container, take_columns, take_rows
from .._models.boosters import stored_columns
from .._models.model import read_model
from .._models.predictor import probabilities, read_predictor
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ..any_model._importance import SeparationImportance
from ._changes import ColumnChange
from ._drift_tests import (
    LEAST_ROWS,
    adjusted_pvalues,
    can_be_tested,
    count_units,
    cut_into_runs,
    design_effect,
)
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
from ._segments import draw_labels
from ._two_tables import TwoTables, stack_tables, without_copies

# The level of the test, and the part of it for single columns. Relations get the rest.
_LEVEL, _COLUMNS_PART = 0.05, 0.7

# Drift is a problem if this much is at stake or, without a model, if it is this large.
_MUCH_AT_STAKE, _LARGE = 0.1, 0.25

# Models see this many rows of each table. Relations need this many runs or groups.
_MODELLED_ROWS, _LEAST_UNITS = 8000, 5

# To size a broken relation, this many leading columns are shuffled in this many rows.
_SHUFFLED_COLUMNS, _SHUFFLED_ROWS = 8, 1000

_MOST_CHARTS = 40

_COLUMNS_NOTE = (
    "Size is the share of the rows that would have to change for the column to look as "
    "before, of which chance alone gives a little. For a broken relation it is the "
    "share of the rows in which that is broken. The p-values allow for the number of "
    "columns."
)
_STAKE_NOTE = (
    " At stake is the size of a clear change, times the column's part of what the "
    "model relies on. It is an exposure and no forecast: a true change of population "
    "may do no harm."
)
_TOO_FEW = (
    "There are too few independent rows or groups to test column {}, as where "
    "neighbouring rows are alike. The details give its change. Compare longer "
    "stretches or, if the rows are not in time order, shuffle them."
)


def audit_drift(
    reference: Matrix,
    new: Matrix,
    *,
    model: Any = None,
    y: Matrix = None,
    groups: Any = None,
    categorical_features: Any = "from_dtype",
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> AuditReport:
    """Check whether new rows differ from a reference, where, and whether that matters.

    The checks are "schema" (columns that came, went or changed their type, and new
    levels) and "drift" (changes in single columns, and in how columns go together).
    Rows may be in time order. See :ref:`drift`.

    Parameters
    ----------
    reference : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows to compare with, such as those that a model was tested on. Pass them
        in time order, or shuffled, but not sorted by a feature.
    new : {array-like, sparse matrix} of shape (n_new_samples, n_new_features)
        The new rows. The columns of two data frames are matched by name.
    model : classifier, booster or callable, default=None
        A fitted model that takes the reference, by which to say what is at stake.
    y : array-like of shape (n_samples,), default=None
        The classes of the reference. With them, a column counts by its part of the
        model's separation, and without, by how far it moves the predictions.
    groups : str or int, default=None
        The name or position of a column that says what each row belongs to, such as a
        customer. Its groups then count as the independent cases, in place of runs of
        consecutive rows.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Columns of numbers that are categories, by name, position or mask. Text is
        always a category.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the permutations and the models.
    verbose : int, default=0
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    report : AuditReport
        The two findings. Its section "Columns" has each column's ``size`` (the share of
        the rows that would have to change), ``p-value`` and ``change`` in words, and
        with a model, what is ``at stake``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_discern import audit_drift
    >>> X = load_diabetes(as_frame=True, scaled=False).data
    >>> reference, new = X[:300], X[300:].assign(age=X["age"] * 12)
    >>> report = audit_drift(reference, new, random_state=0)
    >>> report.to_frame().loc["drift", ["level", "columns"]].tolist()
    ['problem', ['age']]
    """
    check_n_jobs(n_jobs)
    check_verbose(verbose)
    if model is None and y is not None:
        raise ValueError("y serves only to weigh a model's columns. Pass model too.")
    rng = check_random_state(random_state)
    with warnings_as_notes() as notes:
        reference, y = thin_if_lazy(reference, y)
        new = thin_if_lazy(new)[0]
        tables = stack_tables(reference, new, groups, categorical_features)
        reliance = (
            None if model is None else _reliance(model, reference, y, n_jobs, rng)
        )
        audit = _DriftAudit(without_copies(tables), reliance, n_jobs, rng)
        findings = run_checks({"schema": audit.schema, "drift": audit.drift}, verbose)
    if n_copies := len(tables.is_new) - len(audit.tables.is_new):
        notes.append(
            f"Rows that repeat another, within a table or between the two, were left "
            f"out: {n_copies:,} in all."
        )
    n_reference, n_new = np.bincount(tables.is_new)
    title = f"Audit of drift: {counted(n_new, 'new row')} against {n_reference:,}"
    return AuditReport(title, findings, notes)


def _reliance(
    model: Any,
    X: Matrix,
    y: Matrix,
    n_jobs: int | None,
    rng: np.random.RandomState,
) -> dict[Any, float]:
    """Give each column its part of the model's separation, or else of its movement."""
    X = as_container(X)
    names = column_names(X) or [f"x{j}" for j in range(X.shape[1])]
    known = stored_columns(read_model(model).first)[1]
    if known is not None and set(known) < set(names):  # such as without the groups
        X, names = take_columns(X, np.array([*map(names.index, known)])), list(known)
    labels = y
    if y is None:
        X = take_rows(X, rng.permutation(X.shape[0])[:_MODELLED_ROWS])
        predictor = read_predictor(model, X)
        labels = predictor.classes[
            draw_labels(probabilities(predictor, deepcopy(X)), rng)
        ]
    found = SeparationImportance.from_estimator(
        model, X, labels, n_draws=1500, n_jobs=n_jobs, random_state=rng
    )
    amounts = found.movements_ if y is None else found.shares_.clip(0)
    return dict(zip(names, amounts / (amounts.sum() or 1), strict=True))


class _DriftAudit:
    """Two tables that are read once, with a method for each check."""

    def __init__(
        self,
        tables: TwoTables,
        reliance: dict[Any, float] | None,
        n_jobs: int | None,
        rng: np.random.RandomState,
    ) -> None:
        self.tables, self.reliance = tables, reliance
        self.n_jobs, self.rng = n_jobs, rng
        self.names = np.fromiter(tables.names, dtype=object)
        is_new = tables.is_new
        cases = np.arange(len(is_new)) if tables.groups is None else tables.groups
        self.changes = [
            ColumnChange(values, tables.levels.get(j), is_new, cases)
            for j, values in enumerate(tables.values.T)
            if is_new.any() and not is_new.all()
        ]

    def schema(self) -> Finding:
        """Compare the names, the types and the levels of the columns."""
        tables, before = self.tables, self.tables.values[~self.tables.is_new]
        used = [x for x in tables.lost if self.reliance is None or self.reliance.get(x)]
        is_sorted = [tables.groups is None and _is_sorted(x) for x in before.T]
        statements = [
            (PROBLEM, used, "is missing from the new rows."),
            (
                CAUTION,
                [x for x in tables.lost if x not in used],
                "is missing from the new rows, but the model does not rely on it.",
            ),
            (CAUTION, tables.added, "is new, and has nothing to be compared with."),
            (
                CAUTION,
                tables.retyped,
                "holds words in one table, and none in the other.",
            ),
            *(
                (CAUTION, [name], f"has new levels: {spoken(change.unseen, 3)}.")
                for name, change in zip(self.names, self.changes, strict=False)
                if change.unseen
            ),
            (
                CAUTION,
                [*compress(self.names, is_sorted)],
                "is sorted in the reference, which looks like a trend. Shuffle the "
                "rows, unless they are in time order.",
            ),
        ]
        parts = [
            Finding(level, f"{each_of(names)} {wording}", names)
            for level, names, wording in statements
            if names
        ]
        finding = worst_of(parts, "Both tables have the same columns and types.")
        if not tables.aside:
            return finding
        text = (
            f"{finding.text} {each_of(tables.aside)} is an identifier, a date, a "
            "counter or free text, and was not compared."
        )
        return Finding(finding.level, text, [*finding.columns, *tables.aside])

    def drift(self) -> Finding:
        """Test single columns, and then the relations among the unmoved ones."""
        names, changes, is_new = self.names, self.changes, self.tables.is_new
        if not len(names):
            raise ValueError("No column is left that can be compared.")
        if not changes:
            return Finding(PASSED, "Both tables hold the same rows.")
        units, is_tested = self._units()
        pvalues = np.full(len(names), np.nan)
        has_failed = np.array([change.has_failed for change in changes])
        has_failed &= is_new.sum() >= LEAST_ROWS
        has_moved = has_failed | [change.is_mostly_outside for change in changes]
        if tested := [*compress(changes, is_tested)]:
            found = adjusted_pvalues(tested, units, is_new, self.rng) / _COLUMNS_PART
            pvalues[is_tested] = found.clip(max=1)
            has_moved[is_tested] = found <= _LEVEL
        sizes = np.array([change.size for change in changes])
        words = np.array([change.in_words() for change in changes], dtype=object)
        words[is_tested & ~has_moved] = "No clear change."
        pvalue, related, broken = self._relations(is_tested & ~has_moved, units)
        pvalues[related], sizes[related] = pvalue, broken
        words[related] = "It no longer goes with the other columns as it did."
        has_drifted = has_moved | np.isin(np.arange(len(names)), related)
        table, weights = {"size": sizes, "p-value": pvalues}, sizes * has_drifted
        if self.reliance is not None:
            table["at stake"] = weights = weights * [
                self.reliance.get(x, 0) for x in names
            ]
        order = np.lexsort([-sizes, -weights, ~has_drifted])
        section = Summary(
            "Columns",
            names[order],
            {label: x[order] for label, x in (table | {"change": words}).items()},
            index_name="column",
            decimals=3,
            notes=[_COLUMNS_NOTE + ("" if self.reliance is None else _STAKE_NOTE)],
        )
        level, sentences = PASSED if is_tested.all() else NOT_CHECKED, []
        if len(drifted := order[has_drifted[order]]):
            level, verdict = self._verdict(weights)
            level = level if (is_tested | has_failed)[drifted].any() else CAUTION
            first = (
                f" Begin with {spoken(names[drifted[:1]])}." if len(drifted) > 1 else ""
            )
            sentences += [
                f"{each_of(names[drifted])} has changed.{first}",
                words[drifted[0]],
                verdict,
            ]
        elif tested:
            count = counted(len(tested), "column")
            sentences.append(f"No change beyond chance was found in {count}.")
        if len(unknown := names[~is_tested & ~has_moved]):
            sentences.append(self._untested(unknown))
        charts = [
            changes[j].chart(names[j]) for j in order[has_moved[order]][:_MOST_CHARTS]
        ]
        pvalue = float(np.fmin.reduce(np.append(pvalues, pvalue)))
        return Finding(
            level, " ".join(sentences), names[drifted], pvalue, charts, [section]
        )

    def _untested(self, names: Array) -> str:
        """Name the columns that could not be tested, and what rests on them."""
        text = _TOO_FEW.format(spoken(names))
        if self.reliance is None:
            return text
        part = percent(sum(self.reliance.get(x, 0) for x in names))
        return f"{text} The stake leaves out the {part} of the model that rests there."

    def _verdict(self, weights: Array) -> tuple[str, str]:
        """Judge the drift by each column's stake or, without a model, by its size."""
        if self.reliance is None:
            is_problem = weights.max() >= _LARGE
            text = f"The largest change affects {percent(weights.max())} of the rows."
        else:
            is_problem = weights.sum() >= _MUCH_AT_STAKE
            text = f"At stake is {percent(weights.sum())} of what the model relies on."
        if is_problem:
            return PROBLEM, f"{text} Find the cause before you trust predictions there."
        return CAUTION, f"{text} Keep an eye on it."

    def _units(self) -> tuple[Array, Array]:
        """Number each row's group or run, and mark the columns that can be tested.

        The runs are as long as the slowest of those columns needs. A still slower one,
        such as a season's price, would leave too few runs to test any.
        """
        tables, is_new = self.tables, self.tables.is_new
        if tables.groups is not None:
            units = np.unique(2 * tables.groups + is_new, return_inverse=True)[1]
            return units, np.full(len(self.names), can_be_tested(units, is_new))
        effects = np.array([design_effect(x) for x in tables.values[~is_new].T])
        is_tested = np.array(
            [can_be_tested(cut_into_runs(is_new, x), is_new) for x in effects]
        )
        return cut_into_runs(is_new, effects[is_tested].max(initial=1)), is_tested

    def _relations(self, is_used: Array, units: Array) -> tuple[float, Array, Array]:
        """Let a model tell the tables apart by some columns.

        Return its p-value and, if that is significant, the columns that it relies on,
        with the share of the rows in which each has changed.
        """
        tables, columns = self.tables, np.flatnonzero(is_used)
        if len(columns) < 2 or count_units(units, tables.is_new).min() < _LEAST_UNITS:
            return np.nan, columns[:0], np.empty(0)
        sides = (np.flatnonzero(tables.is_new == side) for side in (False, True))
        rows = np.concatenate([self.rng.permutation(x)[:_MODELLED_ROWS] for x in sides])
        found = SeparationImportance(
            n_draws=max(600, len(rows) // 5),  # its test takes five rows for each draw
            categorical_features=np.isin(columns, list(tables.levels)),
            n_jobs=self.n_jobs,
            random_state=self.rng,
        )
        groups = units if tables.groups is None else tables.groups
        values, is_new = tables.values[np.ix_(rows, columns)], tables.is_new[rows]
        with warnings_as_notes():  # which would concern our model, and not the user's
            found.fit(values, is_new, groups=groups[rows])
        pvalue = min(found.separation_pvalue_ / (1 - _COLUMNS_PART), 1)
        if pvalue > _LEVEL:
            return pvalue, columns[:0], np.empty(0)
        related, sizes = _broken_relations(found, values, is_new)
        return pvalue, columns[related], sizes


def _broken_relations(
    found: SeparationImportance, values: Array, is_new: Array
) -> tuple[Array, Array]:
    """Name the columns that have lost or gained a relation, and in what share of rows.

    Shuffling a column in one table breaks its relations in every row, and moves that
    table's mean probability of being new towards the other's. A column is named if its
    share is significant, or if its move is near the largest. The separation is how far
    apart the two means are, so its ratio to the move is the share of the rows. A
    standard error is taken off, as a faint relation gives a ratio of two small numbers.
    """
    is_clear = found.pvalues_ <= _LEVEL / len(found.pvalues_)
    leaders = np.argsort(-found.movements_, kind="stable")[:_SHUFFLED_COLUMNS]
    predict, moves = found.estimator_.predict_proba, np.zeros((2, len(is_clear)))
    for side in 0, 1:
        rows = values[is_new == side][:_SHUFFLED_ROWS]  # which are in random order
        before = predict(rows)[:, side].mean()
        for j in np.union1d(leaders, np.flatnonzero(is_clear)):
            shuffled = rows.copy()
            shuffled[:, j] = np.roll(rows[:, j], 1)
            moves[side, j] = before - predict(shuffled)[:, side].mean()
    largest = moves.max(axis=0)
    least = (found.separation_ + found.separation_interval_[0]) / 2
    related = np.flatnonzero(is_clear | (largest > 2 / 3 * largest.max()))
    return related, least / np.maximum(largest[related], least)


def _is_sorted(column: Array) -> bool:
    """Tell a column that only rises or falls, or whose few values come in blocks."""
    present = column[~np.isnan(column)]
    steps, counts = np.diff(present), np.unique(present, return_counts=True)[1]
    if len(present) - counts.max(initial=0) < 10:  # nearly constant
        return False
    is_in_blocks = np.count_nonzero(steps) < len(counts) <= 50 < len(present)
    return bool(is_in_blocks or np.all(steps >= 0) or np.all(steps <= 0))
