"""A C4.5 tree as indented text, and in the language of Graphviz."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from ..._input.table import Levels
from ..._typing import Array

# Pale tints of hues that the colour-blind can tell apart, one for each class.
_FILLS = "#F5D999", "#BBE1F6", "#99D8C7", "#EBC9DC", "#F9F4B3", "#C9BDE6", "#DDDDDD"

_LABEL_WIDTH = 32  # characters


class LabelledTree(NamedTuple):
    """A tree, with the names and the precision in which to write it."""

    tree: Bunch
    names: Sequence[Any]
    levels: Levels
    classes: Array
    max_depth: int | None
    decimals: int | None


def as_text(labelled: LabelledTree) -> str:
    """Write a line for each branch."""
    tree, lines = labelled.tree, []
    for node, parent, depth, test, is_end in _branches(labelled):
        if depth:
            name = labelled.names[tree.feature[parent]]
            outcome = f": {_outcome(labelled, node)}" if is_end else ""
            lines.append("|   " * (depth - 1) + f"{name} {test}{outcome}")
        elif is_end:
            return _outcome(labelled, node)
    return "\n".join(lines)


def as_dot(labelled: LabelledTree, rotate: bool, is_reweighted: bool) -> str:
    """Write a graph with a box for each node, and its test on each arrow."""
    lines = [
        "digraph Tree {",
        "graph [ordering=out, rankdir=LR];" if rotate else "graph [ordering=out];",
        'node [shape=box, fontname="Helvetica", fontsize=11];',
        'edge [fontname="Helvetica", fontsize=11, color="#777777"];',
    ]
    if is_reweighted:
        note = "Counts are reweighted by class_weight: they are not numbers of rows."
        lines.append(f'graph [label="{note}", fontname="Helvetica", fontsize=11];')
    for node, parent, depth, test, is_end in _branches(labelled):
        lines.append(f"{node} [{_box(labelled, node, is_end)}];")
        if depth:
            lines.append(f"{parent} -> {node} [label={_quoted([f' {test} '])}];")
    return "\n".join([*lines, "}\n"])


def _branches(labelled: LabelledTree) -> Iterator[tuple[int, int, int, str, bool]]:
    """Yield (node, parent, depth, test, is_end) from the root down, depth first.

    `test` says which rows of the parent come to the node. An end is a leaf, or a split
    that `max_depth` cuts off.
    """
    tree, stack = labelled.tree, [(0, -1, 0, "")]
    while stack:
        node, parent, depth, test = stack.pop()
        is_end = not tree.n_children[node] or depth == labelled.max_depth
        yield node, parent, depth, test, is_end
        if is_end:
            continue
        j, first = int(tree.feature[node]), int(tree.first_child[node])
        if j in labelled.levels:
            tests = [f"= {level}" for level in labelled.levels[j]]
        else:
            threshold = _number(tree.threshold[node], labelled.decimals)
            tests = [f"<= {threshold}", f"> {threshold}"]
        stack += [(first + k, node, depth + 1, x) for k, x in enumerate(tests)][::-1]


def _box(labelled: LabelledTree, node: int, is_end: bool) -> str:
    """Describe a node: what it asks or predicts, and its rows of each class."""
    tree = labelled.tree
    counts = zip(
        labelled.classes, (_number(x, 2) for x in tree.counts[node]), strict=True
    )
    present = [f"{label}: {count}" for label, count in counts if count != "0"]
    if not is_end:
        name = str(labelled.names[tree.feature[node]])
        return f"label={_quoted([name, *_packed(present)])}"
    lines = [_outcome(labelled, node)]
    lines += _packed(present) if len(present) > 1 else []
    fill = _FILLS[np.argmax(tree.proba[node]) % len(_FILLS)]
    style = "rounded,filled,dashed" if tree.n_children[node] else "rounded,filled"
    return f'label={_quoted(lines)}, style="{style}", fillcolor="{fill}"'


def _packed(items: list[str]) -> list[str]:
    """Put as many items on each line as fit."""
    lines = items[:1]
    for item in items[1:]:
        if len(lines[-1]) + len(item) < _LABEL_WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines


def _quoted(lines: list[str]) -> str:
    """Make a label, in which Graphviz finds no escape or entity of the user's."""
    texts = (
        "".join(c if c >= " " else " " for c in line)
        .replace("\\", "\\\\")
        .replace('"', '\\"')
        for line in lines
    )
    return '"' + re.sub(r"&(?=#?\w+;)", "&amp;", "\\n".join(texts)) + '"'


def _outcome(labelled: LabelledTree, node: int) -> str:
    """Name the predicted class, the weight of the rows, and that of the errors."""
    tree = labelled.tree
    best, size = np.argmax(tree.proba[node]), tree.counts[node].sum()
    errors = _number(size - tree.counts[node, best], 2)
    wrong = "" if errors == "0" else f"/{errors}"
    cut_off = " ..." if tree.n_children[node] else ""
    return f"{labelled.classes[best]} ({_number(size, 2)}{wrong}){cut_off}"


def _number(value: float, decimals: int | None) -> str:
    """Write a number in its shortest form, with no ".0" and no negative zero."""
    value = float(value) if decimals is None else round(float(value), decimals)
    return repr(value + 0.0).removesuffix(".0")
