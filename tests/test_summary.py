import sys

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
