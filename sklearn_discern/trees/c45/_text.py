"""A C4.5 tree as indented text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from ..._input.categories import Levels
from ..._typing import Array


def tree_lines(
    tree: Bunch,
    names: Sequence[Any],
    levels: Levels,
    classes: Array,
    max_depth: int | None,
    decimals: int | None,
) -> Iterator[str]:
    """Yield a line for each branch, depth first."""
    stack = [(0, 0, "")]
    while stack:
        node, depth, condition = stack.pop()
        line = "|   " * (depth - 1) + condition
        is_leaf = not tree.n_children[node]
        if is_leaf or depth == max_depth:
            outcome = _outcome(tree, node, classes) + ("" if is_leaf else " ...")
            yield f"{line}: {outcome}" if depth else outcome
            continue
        if depth:
            yield line
        j, first = int(tree.feature[node]), tree.first_child[node]
        if j in levels:
            tests = [f"= {level}" for level in levels[j]]
        else:
            threshold = _number(tree.threshold[node], decimals)
            tests = [f"<= {threshold}", f"> {threshold}"]
        for k in reversed(range(len(tests))):
            stack.append((first + k, depth + 1, f"{names[j]} {tests[k]}"))


def _outcome(tree: Bunch, node: int, classes: Array) -> str:
    """Name the predicted class, the weight of the rows, and that of the errors."""
    best, size = np.argmax(tree.proba[node]), tree.counts[node].sum()
    errors = _number(size - tree.counts[node, best], 2)
    wrong = "" if errors == "0" else f"/{errors}"
    return f"{classes[best]} ({_number(size, 2)}{wrong})"


def _number(value: float, decimals: int | None) -> str:
    value = float(value) if decimals is None else round(float(value), decimals)
    return repr(value + 0.0).removesuffix(".0")
