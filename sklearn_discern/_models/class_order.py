"""Check the classes that were guessed for a model that does not know its own."""

import numpy as np
from scipy.special import ndtri

from .._engine.sampling import capped_quotas, stratified_sample
from .._input.labels import Labels
from .._input.messages import listed, warn
from .._input.slicing import take_rows
from .._typing import Array, Matrix
from .model import Model
from .predictor import probabilities

# So many rows are predicted.
_ROWS = 2**12


def warn_of_wrong_order(
    model: Model, X: Matrix, labels: Labels, cases: Array
) -> tuple[str, ...]:
    """Warn if the separation is below 0, by a one-sided test at 1%.

    `cases` numbers the independent rows. Return any warning, for the summary.
    """
    quotas = capped_quotas(labels.codes, _ROWS, at_least=2)
    kept = stratified_sample(labels.codes, quotas, np.random.RandomState(0))
    weights = np.ones(len(kept)) if labels.weights is None else labels.weights
    rows = np.flatnonzero(kept & (weights > 0))
    present, codes = np.unique(labels.codes[rows], return_inverse=True)
    weights = weights[rows] / np.bincount(codes, weights[rows])[codes]  # equal classes
    table = probabilities(model, take_rows(X, rows), labels.classes[present])
    table = table - weights @ table / len(present)
    shortfalls = table.mean(axis=1) - table[np.arange(len(rows)), codes]
    by_case = np.bincount(cases[rows], weights * shortfalls)
    if by_case.sum() <= ndtri(0.99) * np.linalg.norm(by_case) + 1e-9:
        return ()
    message = (
        f"The outputs of {model.name} were taken for {listed(model.classes)}, and then "
        "do worse than chance. Pass classes=[...], with the labels in the order in "
        "which they were numbered for training."
    )
    warn(message)
    return (message,)
