import pickle
import re
import sys
from base64 import b64decode
from html import escape

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import sklearn_discern as sd

NAMES = ["<script>x</script>", "cost $a$", "重さ\x1b[1m"]
rng = np.random.default_rng(0)
y = np.array(["<i>", "&"])[np.arange(400) % 2]
X = pd.DataFrame(rng.normal(size=(400, 3)) + (y == "&")[:, None], columns=NAMES)


@pytest.fixture(scope="module", params=["data", "model", "drift"])
def report(request):
    if request.param == "data":
        return sd.audit_data(X, y, random_state=0)
    if request.param == "drift":
        return sd.audit_drift(X[:200], X[200:] + 2, random_state=0)
    model = LogisticRegression().fit(X[:200], y[:200])
    return sd.audit_model(model, X[200:], y[200:], random_state=0)


def test_the_first_table_has_a_row_for_each_check_worst_first(report):
    table, order = report.to_frame(), ["problem", "caution", "not checked", "passed"]
    assert isinstance(report, sd.Summary)
    assert list(table) == ["level", "finding", "columns", "p-value"]
    assert table["level"].map(order.index).is_monotonic_increasing
    assert report.passed == ("problem" not in set(table["level"]))
    assert {name for names in table["columns"] for name in names} == set(NAMES)


def test_the_page_is_self_contained_and_keeps_text_as_text(report):
    page = report.to_html()
    assert page.index('class="verdict') < page.index("<section") < page.index("<table")
    assert escape(NAMES[0]) in page
    assert not re.search("<script|<i>|http|\x1b", page)
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    drawn = "".join(b64decode(image).decode() for image in images)
    assert "% of the rows" in drawn or "cost $a$" in drawn
    assert "<script" not in drawn
    assert report._repr_html_().count("<section") == page.count("<section")


def test_a_page_without_matplotlib_has_no_figures(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "<img" not in report.to_html()
    assert "<table" in report.to_html()


def test_printing_shows_every_finding_within_a_terminals_width(report):
    printed = str(report)
    assert max(map(len, printed.splitlines())) <= 88
    assert "\x1b" not in printed
    for check, level in zip(report.index, report.columns["level"], strict=True):
        assert f"{level.upper()}: {check}" in printed


def test_it_pickles_and_holds_no_rows(report):
    stored = pickle.dumps(report)
    assert str(pickle.loads(stored)) == str(report)
    assert pickle.loads(stored).to_latex() == report.to_latex()
    assert not any(x.tobytes() in stored for x in X.to_numpy().ravel())


def test_the_progress_bar_counts_the_checks(capsys):
    sd.audit_drift(X[:50], X[50:100], random_state=0, verbose=1)
    assert "2/2" in capsys.readouterr().err
