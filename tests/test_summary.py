import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

from sklearn_discern import Summary


def test_cells_are_formatted_by_kind_and_aligned_by_width():
    columns = {"x": [np.nan, 1e-9], "n": np.array([3, 40]), "ok": [True, False]}
    assert repr(
        Summary("T", ["重さ", "a\nb"], columns, notes=["Note."])
    ).splitlines() == [
        "T",
        "            x   n   ok",
        "----  -------  --  ---",
        "重さ      n/a   3  yes",
        r"a\nb  1.0e-09  40   no",
        "Note.",
    ]


def test_a_large_table_prints_short_and_converts_whole():
    summary = Summary("T", range(500), {j: np.ones(500) for j in range(50)})
    assert len(repr(summary).splitlines()) == 45
    assert "500 rows x 50 columns" in summary._repr_html_()
    assert summary.to_frame().shape == (500, 50)


def test_to_frame_names_what_is_missing(monkeypatch):
    summary = Summary("T", [], {}, sections=[Summary("S", [], {})])
    with pytest.raises(ValueError, match=r"\['T', 'S'\]"):
        summary.to_frame("U")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        summary.to_frame()


def test_points_are_printed_while_the_shares_are_kept():
    columns = {"share": [0.548], "p": [0.25]}
    some = Summary("T", ["a"], columns, in_points=["share"])
    _, header, _, row = repr(some).splitlines()
    assert header.split() == ["share", "(points)", "p"]
    assert row.split() == ["a", "54.80", "0.2500"]
    assert some.columns == columns
    _, header, _, row = repr(Summary("T", ["a"], columns, in_points=True)).splitlines()
    assert header.split() == list(columns)
    assert row.split() == ["a", "54.80", "25.00"]


NAMES = [
    "=1+1",
    "007",
    "<b>x</b> & y",
    "[a]_{b}^~\\ $5% #",
    "重さ β",
    "a--b",
    "x_" * 40,
]


@pytest.fixture
def awkward():
    inner = Summary("Inner", [], {}, notes=["=2+2"])
    wide = {f"c{j}": -np.arange(50) - j / 100 for j in range(35)}
    large = Summary("Large", range(50), wide, notes=["Its note."], sections=[inner])
    columns = {"n": range(7), "name": NAMES}
    return Summary("A & B", NAMES, columns, notes=["100% so."], sections=[large])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.texts, self.tag = [], None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tag = tag, dict(attrs)

    def handle_data(self, data):
        if data.strip():
            self.texts.append((data, *self.tag))


def test_html_has_every_section_row_and_note(awkward):
    texts = Page(awkward.to_html()).texts
    assert [x for x, tag, _ in texts if tag == "h3"] == ["A & B", "Large", "Inner"]
    notes = [x for x, tag, _ in texts if tag == "p"]
    assert notes == ["100% so.", "Its note.", "\u2060=2+2"]
    cells = [x for x, tag, _ in texts if tag == "td"]
    assert cells[:21:3] == cells[2:21:3] == NAMES
    large = np.reshape(cells[21:], (50, 36)).astype(float)
    assert np.allclose(large[:, 1:], awkward.to_frame("Large"))


def test_a_spreadsheet_is_told_which_cells_are_text(awkward):
    cells = [x for x in Page(awkward.to_html()).texts if x[1] == "td"][:21]
    for position, (_, _, attributes) in enumerate(cells):
        is_text = position % 3 != 1
        assert ("@" in attributes.get("sdnum", "")) == is_text
        assert ('mso-number-format:"\\@"' in attributes.get("style", "")) == is_text


def test_latex_has_every_cell_once_and_escapes_names(awkward):
    latex = awkward.to_latex()
    found = sorted(map(float, re.findall(r"\$(-[\d.]+)\$", latex)))
    assert np.allclose(found, np.sort(awkward.to_frame("Large"), axis=None)[:-1])
    for text in [
        r"\caption{A \& B}",
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} \& y",
        r"{}[a]\_\{b\}\textasciicircum{}\textasciitilde{}\textbackslash{} \$5\% \#",
        "a-{}-b",
        "重さ β",
        r"100\% so.",
        "Its note.",
        r"\caption{Inner}",
    ]:
        assert text in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(awkward, tmp_path):
    (tmp_path / "a.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
        f"\n{awkward.to_latex()}\\end{{document}}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert rb"Overfull \hbox" not in done.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_any_title_compiles_in_the_list_of_tables(tmp_path):
    table = Summary("Wilks' Λ ≤ 0.5, é and 糖", ["a"], {"b": [1]}).to_latex()
    (tmp_path / "a.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
        f"\\listoftables\n{table}\\end{{document}}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    for _ in range(2):  # the second run sets the list
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert "Λ" in (tmp_path / "a.lot").read_text(encoding="utf-8")


def test_long_names_are_wrapped_before_a_table_is_cut():
    classes = ["poor", "fair", "good <50%", "very good", "отлично", "[refused] #9"]
    names = ["Has any private or public health insurance coverage", *"abcde"]
    latex = Summary("T", names, dict.fromkeys(classes, [-12.5] * 6)).to_latex()
    parts = re.findall(r"begin\{longtable\}\{l(r+)\}", latex)
    assert len(parts) == 2
    assert min(map(len, parts)) > 1
    assert r"\onecolumn" in latex
