"""Printed tables as HTML and as LaTeX, in which the user's text stays text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple


class Number(str):
    """A printed number, which a spreadsheet may read as one."""


class Grid(NamedTuple):
    """A table as it is printed."""

    title: str
    columns: list[list[str]]  # the rows' labels first; each begins with its heading
    notes: list[str]


# Excel and LibreOffice each need to be told not to parse a cell.
_AS_TEXT = """sdnum="1033;0;@" style='mso-number-format:"\\@"'"""

# All is within one class, so that a notebook's own style is left alone. Colours are
# translucent, to suit a dark theme too. No level is told by its colour alone.
_STYLE = """
.discern {font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 0 auto;
  overflow-wrap: anywhere; print-color-adjust: exact}
.discern h1 {font-size: 1.5em; line-height: 1.25}
.discern h2 {font-size: 1.1em; margin: .8em 0 .3em; break-after: avoid}
.discern h3 {font-size: 1em; margin: 1.6em 0 .4em; break-after: avoid}
.discern p {margin: .4em 0; max-width: 48em}
.discern .scroll {overflow-x: auto}
.discern .scroll ~ p {font-size: .9em; opacity: .8}
.discern table {border-collapse: collapse; border: 0; font-size: .9em; margin: 0;
  font-variant-numeric: tabular-nums; table-layout: auto}
.discern th, .discern td {width: auto; padding: .25em .6em; border: 0;
  border-bottom: 1px solid #8884; vertical-align: top; overflow-wrap: normal}
.discern th {border-bottom: 2px solid #8888; vertical-align: bottom}
.discern [align=left] {text-align: left}
.discern [align=right] {text-align: right}
.discern .long {min-width: 11em; overflow-wrap: anywhere}
.discern tr, .discern figure {break-inside: avoid}
.discern .problem {--tint: #d0303026; --edge: #b2182b}
.discern .caution {--tint: #e8a00030; --edge: #9a6400}
.discern .passed {--tint: #35978f26; --edge: #22736c}
.discern .not-checked {--tint: #8882; --edge: #666}
.discern .verdict {font-size: 1.15em; font-weight: 600; padding: .7em 1em;
  background: var(--tint); max-width: none}
.discern .finding {border-left: 4px solid var(--edge); padding: 0 0 .1em .8em;
  margin: 1.3em 0}
.discern .level {background: var(--edge); color: #fff; font-size: .7em;
  padding: .2em .6em; border-radius: .3em; text-transform: uppercase;
  white-space: nowrap; vertical-align: .1em; margin-right: .3em}
.discern figure {display: inline-block; vertical-align: top; width: 28em;
  max-width: 100%; margin: .6em .8em .2em 0}
.discern figcaption {font-size: .9em; font-weight: 600}
.discern img {width: 100%; height: auto}
@media print {
  .discern {font-size: 10pt}
  .discern .scroll {overflow: visible}
  .discern th, .discern td {overflow-wrap: anywhere; padding: .15em .4em}
}
"""

# A cell of more characters than this may be broken anywhere.
_LONG_CELL = 24

# The pixels of a column of labels, and of any other. Tables with unequal columns
# would reach a spreadsheet as merged cells.
_LABEL_WIDTH, _CELL_WIDTH = 180, 90

_COMMANDS = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{}`",
}

_SYMBOL_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu
nu xi pi rho sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma
Phi Psi Omega leq geq neq approx infty"""
_SYMBOLS = dict(
    zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈∞", _SYMBOL_NAMES.split(), strict=True)
)

# In widths of a digit: a line of LaTeX's standard page, and where text may be wrapped.
_LINE, _WRAPS = 75, (33, 22, 14)


def as_page(title: str, body: str) -> str:
    """Write a page that a browser, a word processor or a spreadsheet opens."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title, quote=False)}</title>\n<style>{_STYLE}</style>\n"
        f'</head>\n<body>\n<div class="discern">\n{body}\n</div>\n</body>\n</html>\n'
    )


def styled(body: str) -> str:
    """Give a notebook the same content and style as a page."""
    # Two of the classes keep MathJax from reading a name between dollar signs.
    return (
        f"<style>{_STYLE}</style>\n"
        f'<div class="discern tex2jax_ignore mathjax_ignore">\n{body}\n</div>'
    )


def html_tables(grids: Sequence[Grid]) -> str:
    """Write tables with their titles and notes. Words go left, and numbers right."""
    lines = []
    for title, columns, notes in grids:
        has_numbers = [any(isinstance(x, Number) for x in cells) for cells in columns]
        sides = ["left", *("right" if x else "left" for x in has_numbers[1:])]
        header, *body = zip(*columns, strict=True)
        lines += [
            f"<h3>{html_line(title)}</h3>",
            '<div class="scroll"><table border="1" frame="hsides" cellpadding="4">',
            f"<thead>\n{_html_row(header, sides, 'th')}\n</thead>\n<tbody>",
            *(_html_row(row, sides, "td") for row in body),
            "</tbody>\n</table></div>",
            *(f"<p>{html_line(note)}</p>" for note in notes),
        ]
    return "\n".join(lines)


def _html_row(cells: Sequence[str], sides: Sequence[str], tag: str) -> str:
    tagged = []
    for place, (cell, side) in enumerate(zip(cells, sides, strict=True)):
        look = f'align="{side}" width="{_CELL_WIDTH if place else _LABEL_WIDTH}"'
        if not isinstance(cell, Number):
            look += f" {_AS_TEXT}"
        if len(cell) > _LONG_CELL:
            look += ' class="long"'
        tagged.append(f"<{tag} {look}>{escape(cell, quote=False)}</{tag}>")
    return f"<tr>{''.join(tagged)}</tr>"


def html_line(text: str) -> str:
    """Text outside a cell has no format, so an unseen character disarms a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return ("&#8288;" if is_formula else "") + escape(text, quote=False)


def as_latex(grids: Sequence[Grid]) -> str:
    """Write long tables that fit the page, to be put into a document."""
    body = "\n".join(line for grid in grids for line in _latex_table(grid))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,longtable} and \usepackage[T1]{fontenc}",
            r"% In a two-column document, put this between \onecolumn and \twocolumn",
            r"\begingroup\small\setlength{\tabcolsep}{4pt}",
            *_stand_ins(body),
            body,
            "\\endgroup\n",
        ]
    )


def _latex_table(grid: Grid) -> Iterator[str]:
    title = _latex_text(grid.title)
    # The list of tables is set elsewhere, and must be told of each character too.
    for stand_in in _stand_ins(title):
        yield rf"\addtocontents{{lot}}{{\unexpanded{{\unexpanded{{{stand_in}}}}}}}"
    goes_on = rf"\caption[]{{{title} (continued)}}\\"
    wrap, parts = _side_by_side(grid.columns)
    for part, columns in enumerate(parts):
        header, *body = (_latex_row(x, wrap) for x in zip(*columns, strict=True))
        head = rf"\toprule {header} \midrule"
        if part:
            yield r"\addtocounter{table}{-1}"
        yield rf"\begin{{longtable}}{{l{'r' * (len(columns) - 1)}}}"
        yield goes_on if part else rf"\caption{{{title}}}\\"
        yield from (rf"{head} \endfirsthead", goes_on, rf"{head} \endhead")
        # The last rule is a row: as a foot, it could push rows off under no heading.
        yield r"\midrule \endfoot \endlastfoot"
        yield from (*body, r"\bottomrule", r"\end{longtable}")
    if grid.notes:
        yield r"\nopagebreak{\footnotesize\centering"
        yield from (rf"{_latex_text(note)}\par" for note in grid.notes)
        yield r"}\bigskip"


def _side_by_side(columns: list[list[str]]) -> tuple[int, list[list[list[str]]]]:
    """Cut a wide table into few and even parts, each with the rows' labels.

    Also return the width at which text is wrapped: the widest that costs no part.
    """
    texts = [max(map(_digits_wide, cells)) for cells in columns]
    numbers = [
        max((_digits_wide(x) for x in cells if isinstance(x, Number)), default=0)
        for cells in columns
    ]

    def cut(wrap: int, line: int) -> list[list[list[str]]]:
        pairs = zip(texts, numbers, strict=True)
        widths = [max(min(text, wrap), number) + 1.7 for text, number in pairs]
        parts, used = [[columns[0]]], widths[0]
        for cells, width in zip(columns[1:], widths[1:], strict=True):
            if used + width > line and len(parts[-1]) > 1:
                parts.append([columns[0]])
                used = widths[0]
            parts[-1].append(cells)
            used += width
        return parts

    wrap = min(_WRAPS, key=lambda wrap: len(cut(wrap, _LINE)))
    return wrap, min((cut(wrap, x) for x in range(_LINE // 2, _LINE + 1)), key=len)


def _digits_wide(text: str) -> float:
    """Estimate the printed width of a text, where any character may be spelt out."""
    wide = sum(c.isupper() or c in "mw-%&#@+=<>" for c in text)
    narrow = sum(c in "fijlrst .,:;'()[]" for c in text)
    spelt = sum(c > "\u017f" and c not in _SYMBOLS for c in text)
    return len(text) + 0.7 * wide - 0.25 * narrow + 9 * spelt


def _latex_row(cells: Sequence[str], wrap: int) -> str:
    # After the end of a row, LaTeX would take a bracket or a star for an option.
    guard = "{}" if cells[0].lstrip().startswith(("[", "*", "(")) else ""
    texts = (_latex_cell(x, wrap, is_label=not j) for j, x in enumerate(cells))
    return guard + " & ".join(texts) + r" \\"


def _latex_cell(cell: str, wrap: int, is_label: bool) -> str:
    if isinstance(cell, Number):
        return f"${cell}$" if re.fullmatch(r"-[\d.]+", cell) else cell
    if _digits_wide(cell) <= wrap:
        return _latex_text(cell)
    text = " ".join(_breakable(word, wrap) for word in cell.split())
    side = "right" if is_label else "left"
    return rf"\parbox[t]{{{wrap / 2}em}}{{\ragged{side} {text}\strut}}"


def _breakable(word: str, wrap: int) -> str:
    """Let a long word break after an underscore, or else wherever it must."""
    if _digits_wide(word) <= wrap:
        return _latex_text(word)
    pieces = re.findall(rf"[^_]{{1,{wrap // 2}}}_?|_", word)
    return r"\allowbreak{}".join(map(_latex_text, pieces))


def _latex_text(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    escaped = "".join(_COMMANDS.get(c, c) for c in text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # pairs would be ligatures


def _stand_ins(text: str) -> Iterator[str]:
    """Tell pdfLaTeX what to print for each character of a text that it may not know."""
    for character in sorted(c for c in set(text) if not c.isascii()):
        symbol = _SYMBOLS.get(character)
        code = f"[U+{ord(character):04X}]" + r"\allowbreak{}"
        name = rf"\csname u8:\detokenize{{{character}}}\endcsname"
        shown = rf"\ensuremath{{\{symbol}}}" if symbol else code
        yield rf"\expandafter\providecommand{name}{{{shown}}}"
