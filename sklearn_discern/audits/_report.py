"""The result of an audit, and the running of its checks."""

import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._documents import as_page, html_line, html_tables, styled
from .._progress import progress_bar
from .._summary import Summary, plain_text
from .._typing import Array
from ._charts import html_chart

PROBLEM, CAUTION, NOT_CHECKED, PASSED = LEVELS = (
    "problem",
    "caution",
    "not checked",
    "passed",
)

# What each check is about, for a reader who does not know its name.
_QUESTIONS = {
    "columns": "Can every column be used?",
    "copies": "Are there copied rows?",
    "leaks": "Is the answer given away?",
    "overlap": "How well can the classes be told apart?",
    "labels": "Are the labels right?",
    "separation": "Does the model beat chance, and on what does it rely?",
    "overfitting": "Does it lean on a column that does not help?",
    "calibration": "Can its probabilities be taken at face value?",
    "segments": "Where is it weak?",
    "schema": "Are the columns the same?",
    "drift": "Have the values changed?",
}


class Finding(NamedTuple):
    """What one check found. A chart is a small table, which is drawn as bars."""

    level: str
    text: str
    columns: Sequence[Any] | Array = ()
    pvalue: float = np.nan
    charts: Sequence[Summary] = ()
    sections: Sequence[Summary] = ()


class AuditReport(Summary):
    """What :func:`audit_data`, :func:`audit_model` or :func:`audit_drift` found.

    It is a :class:`Summary` with a row for each check, worst first. Its columns are
    ``level`` ("problem", "caution", "not checked" or "passed"), ``finding`` (in plain
    words), ``columns`` (the names concerned) and ``p-value`` (NaN if there is none).
    Printing it shows the findings, and a notebook shows the page of :meth:`to_html`.
    It can be pickled, and holds no rows of X. Read more in the
    :ref:`user guide <audits>`.

    Parameters
    ----------
    title : str
        What was audited.
    findings : mapping
        From the name of each check to what it found. The audits supply this.
    notes : sequence of str, default=()
        Remarks on the whole, such as which rows were used.

    Attributes
    ----------
    sections : dict
        The tables of details, by title.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_discern import audit_data
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> report = audit_data(X.assign(price=y + X["hue"] / 10), y, random_state=0)
    >>> report.passed
    False
    >>> report.to_frame().loc["leaks", "columns"]
    ['price']
    """

    def __init__(
        self, title: str, findings: Mapping[str, Finding], notes: Sequence[str] = ()
    ) -> None:
        checks = sorted(findings, key=lambda name: LEVELS.index(findings[name].level))
        ordered = [findings[name] for name in checks]
        table = {
            "level": [x.level for x in ordered],
            "finding": [x.text for x in ordered],
            "columns": [list(dict.fromkeys(x.columns)) for x in ordered],
            "p-value": [float(x.pvalue) for x in ordered],
        }
        super().__init__(
            title,
            checks,
            table,
            index_name="check",
            pvalues=["p-value"],
            notes=notes,
            sections=[section for x in ordered for section in x.sections],
        )
        self._charts = [list(x.charts) for x in ordered]

    @property
    def passed(self) -> bool:
        """Whether no check is a problem. A caution does not fail an audit."""
        return PROBLEM not in self.columns["level"]

    def to_html(self) -> str:
        """Return one web page with the verdict, the findings and the tables.

        It needs no network and no script. The findings have figures if matplotlib is
        installed. Save it as UTF-8.

        Returns
        -------
        html : str
            The page.
        """
        return as_page(plain_text(self.title), self._body())

    def __repr__(self) -> str:
        lines = [plain_text(self.title), self._verdict()]
        for check, level, text in self._lines():
            lines += ["", f"{level.upper()}: {check}", _wrapped(text, "    ")]
        lines += ["", *(_wrapped(plain_text(note), "") for note in self.notes)]
        if self.sections:
            titles = ", ".join(map(repr, self.sections))
            lines.append(_wrapped(f"The details are in .sections: {titles}.", ""))
        return "\n".join(lines).rstrip()

    def _repr_html_(self) -> str:
        return styled(self._body())

    def _lines(self) -> Iterator[tuple[str, str, str]]:
        texts = map(plain_text, self.columns["finding"])
        return zip(self.index, self.columns["level"], texts, strict=True)

    def _verdict(self) -> str:
        """Count the checks at each level, in a sentence."""
        problems, cautions, unchecked = map(self.columns["level"].count, LEVELS[:3])
        if problems:
            verdict = f"Not passed: {counted(problems, 'problem')} to resolve"
            verdict += f", and {counted(cautions, 'caution')}." if cautions else "."
        elif cautions:
            verdict = f"Passed, with {counted(cautions, 'caution')} to look at."
        else:
            verdict = "Passed: the checks that were made found nothing to attend to."
        if unchecked:
            verdict += f" {counted(unchecked, 'check')} could not be made in full."
        return verdict

    def _body(self) -> str:
        worst = self.columns["level"][0].replace(" ", "-")
        parts = [
            f"<h1>{html_line(plain_text(self.title))}</h1>",
            f'<p class="verdict {worst}">{self._verdict()}</p>',
        ]
        for (check, level, text), charts in zip(
            self._lines(), self._charts, strict=True
        ):
            parts += [
                f'<section class="finding {level.replace(" ", "-")}">',
                f'<h2><span class="level">{level}</span> {_QUESTIONS[check]}</h2>',
                f"<p>{html_line(text)}</p>",
                *map(html_chart, charts),
                "</section>",
            ]
        if self.notes or self.sections:
            parts.append("<h2>Details</h2>")
        parts += [f"<p>{html_line(plain_text(note))}</p>" for note in self.notes]
        return "\n".join([*parts, html_tables(self._grids()[1:])])


def run_checks(
    checks: Mapping[str, Callable[[], Finding]], verbose: int
) -> dict[str, Finding]:
    """Run each check. One that refuses the data says why, and stops no other."""
    findings = {}
    with progress_bar(verbose, len(checks), "Auditing", "check") as advance:
        for name, check in checks.items():
            try:
                findings[name] = check()
            except (TypeError, ValueError) as error:
                text = f"This could not be checked. {error}"
                findings[name] = Finding(NOT_CHECKED, text)
            advance()
    return findings


@contextmanager
def warnings_as_notes() -> Iterator[list[str]]:
    """Yield a list that ends up with the text of each distinct warning to the user."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes += dict.fromkeys(str(x.message) for x in caught if x.category is UserWarning)


def worst_of(parts: Sequence[Finding], otherwise: str) -> Finding:
    """Join the parts of one check, worst first. With none, it has passed."""
    if not parts:
        return Finding(PASSED, otherwise)
    parts = sorted(parts, key=lambda part: LEVELS.index(part.level))
    return Finding(
        parts[0].level,
        " ".join(part.text for part in parts),
        [name for part in parts for name in part.columns],
        parts[0].pvalue,
        [chart for part in parts for chart in part.charts],
        [section for part in parts for section in part.sections],
    )


def counted(count: int | np.integer, noun: str) -> str:
    """Give a count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def spoken(names: Sequence[Any] | Array, most: int = 5) -> str:
    """Quote the first few names, as in "'a', 'b' and 3 more"."""
    words = [f"'{name}'" for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def each_of(names: Sequence[Any] | Array) -> str:
    """Name one or several columns as the singular subject of a sentence."""
    return f"{'Column' if len(names) == 1 else 'Each of the columns'} {spoken(names)}"


def percent(share: float) -> str:
    """Give a share in percent, with a decimal place where it is near 0 or 100."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, 88, initial_indent=indent, subsequent_indent=indent)
