"""The figures of an audit's page: horizontal bars, embedded as images."""

import warnings
from base64 import b64encode
from html import escape
from importlib.util import find_spec
from io import BytesIO
from typing import Any

import numpy as np

from .._summary import Summary, plain_text
from ..plots import _drawing as drawing

# The column of a chart that holds the half-widths of 95% intervals, and no bars.
MARGIN = "margin"


def html_chart(chart: Summary) -> str:
    """Draw a table of shares, with one or two bars a row. Without matplotlib, don't.

    Its title is the caption, and its `index_name` says what the bars measure.
    """
    if find_spec("matplotlib") is None:
        return ""
    from matplotlib import rc_context

    image = BytesIO()
    # The browser sets the text, so it does not matter which glyphs matplotlib lacks.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        _bar_figure(chart).savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
    caption = escape(plain_text(chart.title))
    return (
        f"<figure><figcaption>{caption}</figcaption>"
        f'<img alt="{caption}" src="{source}"></figure>'
    )


def _bar_figure(chart: Summary) -> Any:
    """Draw the last column as the measurement, and any first as a grey reference."""
    from matplotlib.figure import Figure

    series = {label: 100 * np.array(x) for label, x in chart.columns.items()}
    margins, rows = series.pop(MARGIN, None), np.arange(len(chart.index))
    labels = [plain_text(label) for label in chart.index]
    row_inches = 0.26 if len(series) == 1 else 0.4
    size = 5.4, 0.45 + 0.25 * len(series) + row_inches * len(rows)
    figure = Figure(figsize=size, layout="constrained")
    ax, height = figure.add_subplot(), 0.8 / len(series)
    colours = [drawing.NEUTRAL, drawing.MOVES] if len(series) > 1 else [drawing.HELPS]
    for k, (label, values) in enumerate(series.items()):
        places = rows + (k + 0.5) * height - 0.4
        style = {"xerr": margins, "color": colours[k], "label": label}
        bars = ax.barh(places, values, height, **style)
        figures = [f"{x:z.1f}" if abs(x) < 2 else f"{x:.0f}" for x in values]
        ax.bar_label(bars, figures, padding=3)
    drawing.label_rows(ax, labels)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=chart.index_name, xmargin=0.14)
    ax.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
