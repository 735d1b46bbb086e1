"""The steps that the DID functions and `DIDScorer` share."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._input.messages import listed, warn
from .._input.options import check_choice
from .._input.rows import check_matrix_side, check_rows, draw_sample
from .._math.blocks import Rows
from .._math.metrics import METRICS, score_pairs
from .._math.set_scores import PairScores
from .._typing import Array, Matrix, Seed


def rows_for_metric(
    X: Matrix, y: Matrix, sample_weight: Matrix, metric: str, **options: Any
) -> tuple[Rows, Array]:
    """Check the input against what the metric needs. Return rows and classes."""
    check_choice(metric, "metric", METRICS)
    if metric != "discriminant":
        return check_rows(
            X, y, sample_weight, allow_nan=True, accept_dask=True, **options
        )
    # Each half needs two rows of every class.
    rows, classes = check_rows(
        X, y, sample_weight, min_rows=4, accept_dask=True, **options
    )
    check_matrix_side(rows)
    return rows, classes


def measure_pairs(
    rows: Rows,
    classes: Array,
    metric: str,
    sample_size: float | None,
    random_state: Seed,
) -> tuple[PairScores, Array]:
    """Score the pairs of classes, warning of any that NaN leaves without a score."""
    rng = check_random_state(random_state)
    sample = draw_sample(rows.codes, sample_size, rng)
    scores, centres = score_pairs(rows, metric, sample, rng)
    unscored = np.argwhere(np.triu(np.isnan(scores.adjusted)))
    if len(unscored):
        pairs = [tuple(classes[pair].tolist()) for pair in unscored]
        warn(
            f"Too many values are missing to compare the classes {listed(pairs)}. "
            "Those pairs are left out."
        )
    return scores, centres
