"""The labelled table that every ``summary()`` returns, and its usual layouts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any
from unicodedata import combining, east_asian_width

import numpy as np

from ._documents import Grid, Number, as_latex, as_page, html_tables, styled
from ._input.containers import as_pandas
from ._typing import Array

_PAIRS_LISTED = 1000


_MAX_ROWS = 40
_MAX_COLUMNS = 30
_GAP = "..."


class Summary:
    """A labelled table that prints well in a terminal and in a notebook.

    Printing shortens a table of more than 40 rows or 30 columns;
    :meth:`to_frame`, :meth:`to_html` and :meth:`to_latex` give all of it.

    Parameters
    ----------
    title : str
        What the table shows.
    index : iterable
        The label of each row.
    columns : mapping
        From each column's label to its values, one a row.
    index_name : str, default=""
        What the rows are.
    decimals : int, default=4
        The decimal places to print. With 4 or more, a smaller number is printed
        in scientific notation.
    digits : int, default=0
        If positive, a number to which `decimals` would leave fewer significant digits
        is printed in scientific notation, with `decimals` places.
    pvalues : iterable, default=()
        The labels of columns of p-values, in which 0 is printed as "<1e-300".
    in_points : iterable or bool, default=()
        The labels of columns that hold shares of 1, and are printed as points out of
        100, with two decimal places fewer and "(points)" in the heading. True takes
        every column, and leaves the headings. `columns` and :meth:`to_frame` keep the
        shares.
    notes : sequence of str, default=()
        Lines to print below the table.
    sections : sequence of Summary, default=()
        Further tables to print after this one.

    Attributes
    ----------
    sections : dict
        The further tables, by title.

    Examples
    --------
    >>> from sklearn_discern import Summary
    >>> Summary("Scores", ["a", "b"], {"score": [0.5, 0.25]}, index_name="feature")
    Scores
    feature   score
    -------  ------
    a        0.5000
    b        0.2500
    """

    # For a pickle that has none of these.
    digits = 0
    pvalues: Sequence[Any] = ()
    in_points: Sequence[Any] | bool = ()

    def __init__(
        self,
        title: str,
        index: Iterable[Any],
        columns: Mapping[Any, Any],
        *,
        index_name: str = "",
        decimals: int = 4,
        digits: int = 0,
        pvalues: Iterable[Any] = (),
        in_points: Iterable[Any] | bool = (),
        notes: Sequence[str] = (),
        sections: Sequence["Summary"] = (),
    ) -> None:
        self.title = title
        self.index = _plain(index)
        self.columns = {
            label: _plain(values)
            for label, values in zip(_plain(columns), columns.values(), strict=True)
        }
        self.index_name = index_name
        self.decimals = decimals
        self.digits = digits
        self.pvalues = _plain(pvalues)
        self.in_points = in_points if isinstance(in_points, bool) else _plain(in_points)
        self.notes = list(notes)
        self.sections = {section.title: section for section in sections}

    def to_frame(self, section: str | None = None) -> Any:
        """Return a whole table as a pandas data frame.

        Parameters
        ----------
        section : str, default=None
            The title of one of `sections`. By default, the first table.

        Returns
        -------
        frame : pandas.DataFrame
            The table, with its labels.
        """
        if section is not None and section != self.title:
            if section not in self.sections:
                titles = [self.title, *self.sections]
                raise ValueError(f"section must be one of {titles}; got {section!r}.")
            return self.sections[section].to_frame()
        return as_pandas(self.columns, self.index, self.index_name)

    def to_html(self) -> str:
        """Return the whole summary as a web page, with every section and footnote.

        Save it as UTF-8, and open it in a browser, a word processor or a spreadsheet.
        There the numbers are numbers, with the decimal places that are printed, and
        a name such as ``=1+1`` or ``007`` stays text.

        Returns
        -------
        html : str
            The page.
        """
        return as_page(plain_text(self.title), html_tables(self._grids()))

    def to_latex(self) -> str:
        r"""Return the whole summary as LaTeX tables, with every section and footnote.

        The document needs the packages booktabs and longtable. A long table runs over
        several pages, and a wide one is cut into parts that fit a page. pdfLaTeX
        prints the code of a character that it lacks, such as a Chinese one: for
        those, use XeLaTeX or LuaLaTeX with a font that has them. longtable needs a
        page of one column: in a document of two, put the tables between
        ``\onecolumn`` and ``\twocolumn``.

        Returns
        -------
        latex : str
            The tables, without a preamble.
        """
        return as_latex(self._grids())

    def __repr__(self) -> str:
        header, *body = self._cells()
        widths = [max(map(_width, cells)) for cells in zip(header, *body, strict=True)]
        rule = ["-" * width for width in widths]
        lines = [_aligned(row, widths) for row in (header, rule, *body)]
        table = "\n".join([self.title, *lines, *self._footnotes()])
        return "\n\n".join([table, *map(repr, self.sections.values())])

    def _repr_html_(self) -> str:
        return styled(html_tables(self._short_grids()))

    def _short_grids(self) -> list[Grid]:
        """Return this table and its sections as text, shortened as for printing."""
        columns = [list(cells) for cells in zip(*self._cells(), strict=True)]
        own = Grid(plain_text(self.title), columns, self._footnotes())
        return [
            own,
            *(x for part in self.sections.values() for x in part._short_grids()),
        ]

    def _grids(self) -> list[Grid]:
        """Return this table and its sections as text, with nothing left out."""
        notes = [
            plain_text(line) for note in self.notes for line in str(note).splitlines()
        ]
        own = Grid(plain_text(self.title), self._printed(None), notes)
        return [own, *(x for part in self.sections.values() for x in part._grids())]

    def _printed(self, height: int | None, width: int | None = None) -> list[list[str]]:
        """Return the labels of the first rows, and the first columns, as text."""
        labels = list(self.columns)
        index = [plain_text(self.index_name), *map(plain_text, self.index[:height])]
        return [index, *(self._column(label, height) for label in labels[:width])]

    def _cells(self) -> list[list[str]]:
        """Return the header and the rows that are shown, as text."""
        columns = self._printed(_MAX_ROWS, _MAX_COLUMNS + 1)
        if len(columns) > _MAX_COLUMNS + 1:
            columns[-1] = [_GAP] * len(columns[0])
        rows = [list(row) for row in zip(*columns, strict=True)]
        if len(self.index) > _MAX_ROWS:
            rows.append([_GAP] * len(columns))
        return rows

    def _column(self, label: Any, height: int | None) -> list[str]:
        """Return the heading and the first cells of a column, as text."""
        heading, values = plain_text(label), self.columns[label][:height]
        if label in self.pvalues:
            values = ["<1e-300" if x == 0 else x for x in values]
        if self.in_points is not True and label not in (self.in_points or ()):
            return [heading, *(_cell(x, self.decimals, self.digits) for x in values)]
        heading += "" if self.in_points is True else " (points)"
        points = (None if x is None else 100.0 * x for x in values)
        return [heading, *(_cell(x, max(self.decimals - 2, 0)) for x in points)]

    def _footnotes(self) -> list[str]:
        if len(self.index) <= _MAX_ROWS and len(self.columns) <= _MAX_COLUMNS:
            return self.notes
        shape = f"{len(self.index)} rows x {len(self.columns)} columns"
        return [f"[{shape}; to_frame() has them all]", *self.notes]


def _plain(values: Iterable[Any]) -> list[Any]:
    return [x.item() if isinstance(x, np.generic) else x for x in values]


def plain_text(value: Any) -> str:
    """Spell out line breaks and terminal escapes."""
    return "".join(c if c >= " " and c != "\x7f" else repr(c)[1:-1] for c in str(value))


def _cell(value: Any, decimals: int, digits: int = 0) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(plain_text(x) for x in value if x is not None)
    if not isinstance(value, Real):
        return "" if value is None else plain_text(value)
    if isinstance(value, Integral):
        return Number(value)
    number = float(value)
    if not np.isfinite(number):
        return "n/a" if np.isnan(number) else str(number)
    size = abs(number)
    if digits and 0 < size < 10 ** (digits - 1 - decimals):
        return Number(f"{number:.{decimals}e}")
    if size >= 1e15 or (decimals >= 4 and 0 < size < 10**-decimals):
        return Number(f"{number:.{decimals if digits else 1}e}")
    return Number(f"{number:z.{decimals if size < 1e7 else 0}f}")


def _width(text: str) -> int:
    """Count terminal cells: two for a wide character, none for an accent."""
    return sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))


def _aligned(row: list[str], widths: list[int]) -> str:
    pads = [" " * (w - _width(cell)) for cell, w in zip(row, widths, strict=True)]
    rest = (pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True))
    return "  ".join([row[0] + pads[0], *rest]).rstrip()


def feature_table(
    title: str, names: Array, order: Array, columns: Mapping[Any, Array], **options: Any
) -> Summary:
    """Tabulate `columns`, each with a value for every name, in the rows' `order`.

    The `options` are those of `Summary`.
    """
    ordered = {label: values[order] for label, values in columns.items()}
    return Summary(title, names[order], ordered, index_name="feature", **options)


def class_table(
    title: str,
    names: Array,
    order: Array,
    classes: Iterable[Any],
    values: Array,
    *,
    after: Mapping[Any, Array] | None = None,
    **options: Any,
) -> Summary:
    """Tabulate `values`, classes x features, with a column for each class.

    Further columns, such as a total, come `after` them.
    """
    columns = {**dict(zip(classes, values, strict=True)), **(after or {})}
    return feature_table(title, names, order, columns, **options)


def pair_table(
    classes: Array,
    scores: Array,
    columns: Callable[[tuple[Array, Array]], Mapping[str, Any]],
    worst: str,
    notes: Sequence[str] = (),
    **options: Any,
) -> Summary:
    """Tabulate the pairs of classes, lowest of the `scores` (classes x classes) first.

    `columns` gets the pairs that are listed, as an index into any such matrix. If not
    all are listed, a note says that they are those that are `worst`: "overlap most".
    """
    first, second = np.triu_indices(len(classes), k=1)
    order = np.argsort(scores[first, second], kind="stable")[:_PAIRS_LISTED]
    pairs = first[order], second[order]
    names = zip(classes[pairs[0]], classes[pairs[1]], strict=True)
    if len(order) < len(first):
        notes = [*notes, f"The {len(order)} of {len(first)} pairs that {worst}."]
    return Summary(
        "Class pairs",
        [f"{a} / {b}" for a, b in names],
        columns(pairs),
        index_name="pair",
        notes=notes,
        **options,
    )
