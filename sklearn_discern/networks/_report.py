"""The tables of positional sensitivity."""

import numpy as np

from .._input.messages import listed
from .._summary import Summary
from .._typing import Array


def headings(classes: Array) -> list[str]:
    """Head the column of each class."""
    return [f"class {label}" for label in classes.tolist()]


def rankings_by_class(
    names: Array, classes: Array, relative: Array, notes: list[str], overall: Summary
) -> Summary:
    """Rank the features within each class, as in Nejad and Gedeon's Table 4."""
    columns = {}
    for heading, row in zip(headings(classes), relative, strict=True):
        order = np.argsort(-np.abs(row), kind="stable")
        columns[heading] = names[order]
        columns[f"{heading} (%)"] = np.rint(row[order]).astype(int)
    return Summary(
        "Relative sensitivities by class",
        range(1, len(names) + 1),
        columns,
        index_name="rank",
        notes=notes,
        sections=[overall],
    )


def method_notes(
    *,
    response: str,
    method: str,
    positions: str,
    scale: str,
    stepped: Array,
    categories: Array,
    quartiles: Array | None,
) -> list[str]:
    """Say how the sensitivities were measured. The arrays of text name features."""
    notes = [f"Response: {response}. Method: {method}. Positions: {positions}."]
    if scale == "std":
        notes.append("Sensitivities are per standard deviation of each feature.")
    if len(stepped):
        notes.append(
            f"In {listed(stepped)} the model is flat between values, so the steps are "
            "longer. If those are category codes, ignore their signs."
        )
    if len(categories):
        notes.append(f"A category has a magnitude and no sign: {listed(categories)}.")
    if quartiles is not None:
        edges = ", ".join(f"{edge:g}" for edge in quartiles)
        notes.append(f"The classes are the quartiles of y, cut at {edges}.")
    return notes
