"""The audit of a fitted classifier."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils import check_random_state

from .._input.cases import find_cases, one_row_each
from .._input.containers import number_of_rows
from .._input.labels import check_labels, match_classes
from .._input.non_features import Aside
from .._input.options import check_n_jobs, check_verbose
from .._input.sampling import sample_if_lazy
from .._input.slicing import as_container, take_rows
from .._input.table import find_aside, read_anything, set_aside
from .._models.predictor import has_probabilities, probabilities, read_predictor
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ..any_model._importance import SeparationImportance
from ._charts import MARGIN
from ._report import (
    CAUTION,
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
from ._segments import hard_segments, list_conditions, recalibrate, weak_segments

# Calibration and segments are tested on at most this many rows, and segments are sought
# in at most this many columns.
_TESTED_ROWS, _SEARCHED_COLUMNS = 10_000, 200

# A p-value below this, after allowing for the number of tests, is no chance.
_SIGNIFICANT = 0.01

# A feature with this share of separation is named, however good the whole model is.
_DOMINANT = 0.6

# Probabilities are off if they miss by this much, or by this factor.
_GAP, _FACTOR = 0.05, 1.5


def audit_model(
    model: Any,
    X: Matrix,
    y: Matrix,
    *,
    groups: Matrix = None,
    feature_groups: Any = "auto",
    classes: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> AuditReport:
    """Check a fitted classifier before it is shipped.

    The checks are "separation" (whether it beats chance, and on what it relies),
    "leaks", "overfitting", "calibration" and "segments" (where it errs more than it
    believes). The model is only asked for predictions. See :ref:`audit_model`.

    Parameters
    ----------
    model : classifier, booster or callable
        A fitted classifier, pipeline or search, a saved booster, or a function from
        rows to probabilities: see :ref:`models`.
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        Rows that the model has not learnt from, as it takes them. A
        :ref:`Dask collection <dask>` is sampled.
    y : array-like of shape (n_samples,)
        Their classes.
    groups : array-like of shape (n_samples,), default=None
        What each row belongs to, such as a patient: see :ref:`related_rows`.
    feature_groups : "auto", list of lists, dict of lists or None, default="auto"
        Columns that are measured together, as one feature. "auto" joins those whose
        ranks correlate above about 0.9.
    classes : array-like of shape (n_classes,), default=None
        For a model without ``classes_``, the label of each column of its
        probabilities. By default, the sorted labels of y.
    n_jobs : int, default=None
        The number of batches to predict at once. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples and the tests.
    verbose : int, default=0
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    report : AuditReport
        A finding for each check, worst first.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_discern import audit_model
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> report = audit_model(model, X[1::2], y[1::2], random_state=0)
    >>> report.passed
    True
    """
    check_n_jobs(n_jobs)
    check_verbose(verbose)
    seed = check_random_state(random_state).randint(2**31 - 1)
    options = {"feature_groups": feature_groups, "classes": classes, "n_jobs": n_jobs}
    with warnings_as_notes() as notes:
        sample = sample_if_lazy(X, y, groups=groups, random_state=seed)
        audit = _ModelAudit(model, sample, options, seed)
        checks = {
            "separation": audit.separation,
            "leaks": audit.leaks,
            "overfitting": audit.overfitting,
            "calibration": audit.calibration,
            "segments": audit.segments,
        }
        findings = run_checks(checks, verbose)
        notes += [*sample.notes, *audit.notes]
    title = f"Audit of a model ({audit.model.name}) on {counted(len(audit.y), 'row')}"
    return AuditReport(title, findings, notes)


def concentration(
    found: SeparationImportance, members: Sequence[Sequence[Any]], subject: str
) -> list[Finding]:
    """Name the few features, if any, that hold most of a large separation."""
    is_large = found.is_leaking_ | (found.shares_ >= _DOMINANT)
    features = np.flatnonzero(is_large & (found.shares_ >= found.shares_.max() / 10))
    features = features[np.argsort(-found.shares_[features], kind="stable")]
    if not (names := [name for i in features for name in members[i]]):
        return []
    text = (
        f"Out of 100 points, {subject} separates the classes by "
        f"{100 * found.separation_:.0f}, and {100 * found.shares_[features].sum():.0f} "
        f"of those rest on {spoken(names)}. Easy data look the same, but so does a "
        "leak: check that nothing there is known only after the label."
    )
    return [Finding(CAUTION, text, names)]


class _ModelAudit:
    """A model and its held-out rows, read once, with a method for each check."""

    def __init__(
        self, model: Any, sample: Any, options: dict[str, Any], seed: int
    ) -> None:
        self.X, self.groups = as_container(sample.X), sample.groups
        self.options, self.seed = options, seed
        labels = check_labels(sample.y, number_of_rows(self.X), min_rows=1)
        self.y = labels.classes[labels.codes]
        self.model = read_predictor(
            model, self.X, seen=labels.classes, classes=options["classes"]
        )
        self.codes = match_classes(labels.classes, self.model.classes, needed=2)[
            labels.codes
        ]
        # Each text of a list is one cell.
        is_text = isinstance(self.X, list)
        self.aside: Aside = {} if is_text else find_aside(self.X)
        columns = np.array(self.X, dtype=object)[:, None] if is_text else self.X
        self.table = read_anything(columns)
        values = set_aside(self.table, self.aside).values
        self.names = self.table.names or [f"x{j}" for j in range(values.shape[1])]
        self.cases = find_cases(values, self.codes, self.groups)
        self.notes = self.cases.notes()

    def separation(self) -> Finding:
        """Test the model against chance, and share out its separation."""
        found = self._inspection
        low, high = 100 * found.separation_interval_
        score = (
            f"separates the classes by {100 * found.separation_:z.0f} points "
            f"({low:z.0f} to {high:z.0f}), where 0 is guessing and 100 is perfect."
        )
        order = np.argsort(found.ranking_)
        section = Summary(
            "What the model relies on",
            found.importance_names_[order],
            {
                "share": found.shares_[order],
                "low": found.intervals_[order, 0],
                "high": found.intervals_[order, 1],
                "movement": found.movements_[order],
            },
            index_name="column",
            decimals=3,
            in_points=True,
            notes=[
                "All are points out of 100. The shares add up to the separation, and "
                "low and high bound each with 95% confidence. Movement is how far a "
                "column moves the probabilities, whether or not that helps. Columns "
                "joined by + are measured together."
            ],
        )
        if found.separation_pvalue_ >= 0.05:
            text = f"The model cannot be told from chance on these rows. It {score}"
            return Finding(PROBLEM, text, (), found.separation_pvalue_, (), [section])
        best = order[found.pvalues_[order] < 0.05][:3]
        text = f"The model beats chance. It {score}"
        if len(best):
            text += f" It relies most on {spoken(found.importance_names_[best])}."
        shown = order[:10]
        chart = Summary(
            "Each column's share of the separation, with its 95% interval",
            found.importance_names_[shown],
            {
                "share": found.shares_[shown],
                MARGIN: np.ptp(found.intervals_[shown], axis=1) / 2,
            },
            index_name="points of separation",
        )
        names = self._columns_of(best)
        return Finding(
            PASSED, text, names, found.separation_pvalue_, [chart], [section]
        )

    def leaks(self) -> Finding:
        """Find reliance on an identifier or a date, and success that is too good."""
        found = self._inspection
        serial = {
            self.names[j] for j, x in self.aside.items() if x in ("identifier", "date")
        }
        features = [i for i, names in enumerate(self._members) if serial & set(names)]
        limit = _SIGNIFICANT / max(len(features), 1)
        parts = concentration(found, self._members, "the model")
        if features := [i for i in features if found.pvalues_[i] < limit]:
            names = [name for name in self._columns_of(features) if name in serial]
            part = min(found.shares_[features].sum() / found.shares_.clip(0).sum(), 1)
            text = (
                f"The model owes {percent(part)} of its success to an identifier or a "
                f"date: {spoken(names)}. New rows will have other values there, so "
                "train it again without."
            )
            level = PROBLEM if part >= 0.1 else CAUTION
            parts.insert(0, Finding(level, text, names, found.pvalues_[features].min()))
        return worst_of(parts, "Nothing suggests that the answer is given away.")

    def overfitting(self) -> Finding:
        """Name the columns that move the predictions much, and do not help."""
        found = self._inspection
        features = np.flatnonzero(found.is_overfitted_)
        if not len(features):
            return Finding(
                PASSED, "No column moves the predictions much without helping."
            )
        features = features[np.argsort(-found.movements_[features], kind="stable")]
        names = self._columns_of(features)
        text = (
            f"{each_of(names)} moves the probabilities by up to "
            f"{100 * found.movements_[features[0]]:.0f} points on average, but does "
            "not help on these rows. Train again without it, or with a simpler model."
        )
        return Finding(CAUTION, text, names)

    def calibration(self) -> Finding:
        """Compare each class's mean probability, and the confidence, with the truth."""
        rows, proba = self._tested
        codes, classes = self.codes[rows], self.model.classes
        sizes = np.bincount(codes, minlength=len(classes))
        # Of two classes the rarer speaks for both.
        tested = [sizes.argmin()] if len(classes) == 2 else np.flatnonzero(sizes)
        claims = [(proba[:, k], codes == k) for k in tested]
        claims.append((1 - proba.max(axis=1), codes != proba.argmax(axis=1)))
        cases = np.unique(self.cases.ids[rows], return_inverse=True)[1]
        said, seen, pvalues = np.transpose([_compare_rates(*x, cases) for x in claims])
        pvalues = np.minimum(pvalues * len(claims), 1)
        lower, higher = np.sort([said, seen], axis=0)
        is_large = higher >= np.minimum(lower + _GAP, lower * _FACTOR + _GAP / 5)
        is_off = is_large & (pvalues < _SIGNIFICANT)
        sentences = []
        if is_off[:-1].any():
            i = np.argmax(np.abs(said - seen)[:-1] * is_off[:-1])
            sentences.append(
                f"The probabilities of class {spoken([classes[tested[i]]])} are too "
                f"{'high' if said[i] > seen[i] else 'low'}: they average "
                f"{percent(said[i])}, but {percent(seen[i])} of the rows belong to it."
            )
        if is_off[-1]:
            sentences.append(
                f"The model is too {'sure' if said[-1] < seen[-1] else 'timid'}: it "
                f"expects to be wrong in {percent(said[-1])} of the rows, and is in "
                f"{percent(seen[-1])}."
            )
        if len(classes) == 2:
            chart = _reliability_chart(f"class {spoken(classes[tested])}", *claims[0])
        else:
            doubts, is_wrong = claims[-1]
            chart = _reliability_chart("its first choice", 1 - doubts, ~is_wrong)
        if not sentences:
            text = (
                "On the whole, the probabilities are close to how often things happen."
            )
            return Finding(PASSED, text, (), pvalues.min(), [chart])
        sentences.append("Calibrate it before its probabilities are read as risks.")
        return Finding(CAUTION, " ".join(sentences), (), pvalues[is_off].min(), [chart])

    def segments(self) -> Finding:
        """Search for segments that are weak, and list those that are hard."""
        rows, given = self._tested
        if isinstance(self.X, list):
            raise ValueError(
                "X is a list of texts, with no columns to define a segment."
            )
        rng = np.random.RandomState(self.seed)
        drawn = one_row_each(self.cases.take(rows), self.codes[rows], rng)
        rows, given = rows[drawn], given[drawn]
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        proba = np.zeros(given.shape)
        proba[:, present] = recalibrate(given[:, present], codes)
        guesses = given.argmax(axis=1)
        is_wrong = guesses != self.codes[rows]
        expected = 1 - proba[np.arange(len(rows)), guesses]
        table = self.table.take(rows).for_display()
        conditions = list_conditions(table, self.names, self._searched_columns())
        weak = weak_segments(conditions.masks, proba[:, present], codes, rng)
        found = [*weak, *hard_segments(conditions.masks, expected)]
        texts = [" and ".join(conditions.texts[i] for i in x.conditions) for x in found]
        sizes = [int(x.rows.sum()) for x in found]
        errors = {
            "error": [is_wrong[x.rows].mean() for x in found],
            "expected error": [expected[x.rows].mean() for x in found],
        }
        section = Summary(
            "Weak segments",
            ["weak"] * len(weak) + ["hard"] * (len(found) - len(weak)),
            {
                "segment": texts,
                "rows": sizes,
                **errors,
                "p-value": [x.pvalue for x in found],
            },
            index_name="kind",
            decimals=2,
            notes=[
                f"Of the {len(rows):,} independent rows searched, the model gets "
                f"{percent(is_wrong.mean())} wrong. In a weak segment it errs more "
                "than it expects. In a hard one it errs often, and knows it. The "
                "search picks the worst, so each error is on the high side."
            ],
        )
        if not weak:
            text = "In no segment was the model found to err far more than it expects."
            if found:
                text += (
                    f" It is least sure where {texts[0]}, and gets "
                    f"{percent(errors['error'][0])} of those rows wrong."
                )
            return Finding(PASSED, text, sections=[section])
        text = (
            f"Where {texts[0]} ({counted(sizes[0], 'row')}), the model gets "
            f"{percent(errors['error'][0])} wrong, against "
            f"{percent(errors['expected error'][0])} in rows of which it is as sure. "
            "Check the labels and the inputs there."
        )
        if len(weak) > 1:
            text += f" The details list {counted(len(weak) - 1, 'more such segment')}."
        chart = Summary(
            "Errors in the weak segments",
            texts[: len(weak)],
            {
                "expected": errors["expected error"][: len(weak)],
                "actual": errors["error"][: len(weak)],
            },
            index_name="% of the rows wrong",
        )
        names = [self.names[conditions.columns[i]] for x in weak for i in x.conditions]
        return Finding(CAUTION, text, names, weak[0].pvalue, [chart], [section])

    @cached_property
    def _inspection(self) -> SeparationImportance:
        return SeparationImportance.from_estimator(
            self.model.estimator,
            self.X,
            self.y,
            groups=self.groups,
            random_state=self.seed,
            **self.options,
        )

    @cached_property
    def _members(self) -> list[list[Any]]:
        """List the columns of each feature, of which a group has several."""
        found = self._inspection
        if isinstance(self.X, list):  # the features are words
            return [[name] for name in found.importance_names_]
        members: list[list[Any]] = [[] for _ in found.importance_names_]
        for name, feature in zip(self.names, found.feature_indices_, strict=True):
            members[feature].append(name)
        return members

    @cached_property
    def _tested(self) -> tuple[Array, Array]:
        """The rows, or a sample of them, and their probabilities."""
        if not has_probabilities(self.model):
            raise ValueError("The model gives labels, but no probabilities.")
        rng = np.random.RandomState(self.seed)
        rows = np.sort(rng.permutation(len(self.codes))[:_TESTED_ROWS])
        return rows, probabilities(self.model, take_rows(self.X, rows)).astype(float)

    def _columns_of(self, features: Sequence[int] | Array) -> list[Any]:
        return [name for i in features for name in self._members[i]]

    def _searched_columns(self) -> set[int]:
        """Choose all the columns or, of very many, those that move the model most."""
        columns = np.arange(len(self.names))
        if len(columns) > _SEARCHED_COLUMNS:
            movements = self._inspection.movements_[self._inspection.feature_indices_]
            columns = np.argsort(-movements, kind="stable")[:_SEARCHED_COLUMNS]
            self.notes.append(
                f"Segments were sought in the {_SEARCHED_COLUMNS} columns that move "
                "the model most."
            )
        return set(columns.tolist())


def _compare_rates(
    chances: Array, came_true: Array, cases: Array
) -> tuple[float, float, float]:
    """Return the mean chance of an event, its frequency, and the gap's p-value.

    The variance is clustered by case, and at least that of independent rows.
    """
    residuals = came_true - chances
    by_case = np.bincount(cases, residuals - residuals.mean())
    degrees = max(len(by_case) - 1, 1)
    clustered = by_case @ by_case * len(by_case) / degrees
    variance = max(clustered, chances @ (1 - chances), 1e-12)
    gap = max(abs(residuals.sum()) - 0.5, 0)
    pvalue = 2 * stats.t.sf(gap / np.sqrt(variance), degrees)
    return chances.mean(), came_true.mean(), pvalue


def _reliability_chart(event: str, chances: Array, came_true: Array) -> Summary:
    """Set the mean chance beside the frequency, in five bands of the chances."""
    bands = np.digitize(chances, [0.1, 0.3, 0.7, 0.9])
    names = "under 10%", "10 to 30%", "30 to 70%", "70 to 90%", "over 90%"
    used = {k: bands == k for k in np.unique(bands)}
    return Summary(
        f"The probability that the model gives {event}, and how often that is right",
        [f"{names[k]} ({counted(rows.sum(), 'row')})" for k, rows in used.items()],
        {
            "predicted": [chances[rows].mean() for rows in used.values()],
            "actual": [came_true[rows].mean() for rows in used.values()],
        },
        index_name="% of the rows",
    )
