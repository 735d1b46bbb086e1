"""A model's separation, its Shapley shares, and signs of leaks and overfitting."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.utils import Bunch

from .._engine.arithmetic import adder, divide
from .._input.options import check_size
from .._input.table import Table
from .._typing import Array, Matrix
from ._effects import NEARLY_ALL, EffectSums
from ._errors import StandardErrors, separation_error, share_errors
from ._sampling import HeldOut, pair_rows
from ._walks import (
    MAX_HELD_VALUES,
    NEGLIGIBLE,
    Steps,
    Walker,
    add_rows,
    check_mixing,
    plan_steps,
    walk_length,
)

# Draws times features. Their steps take about 1 GB to track at this limit.
_MAX_STEPS = 20_000_000

# A movement is large from this size, or from this part of the largest. Both were set
# by benchmarks/deployed.py.
_LARGE_MOVEMENT, _LARGE_PART = 0.08, 0.25

# A share helps detectably below this p-value.
_DETECTED = 0.05

# One feature that holds nearly all is suspect among this many, from this separation.
MANY_FEATURES, _LARGE_SEPARATION = 5, 0.5

# A model is all but perfect if it tells each class from the rest with this AUC.
_PERFECT_AUC = 0.99


class Shares(NamedTuple):
    """What the models do on the held-out rows."""

    separation: float
    separation_error: StandardErrors
    # (n_classes, n_classes, n_features): at [a, k, j], feature j's part in the mean
    # probability of class k over the rows of class a.
    parts: Array
    errors: StandardErrors  # of the shares
    class_errors: Array  # (n_classes, n_features)
    movements: Array  # (n_features,)
    impurity: float  # the mean of p (1 - p): half the Gini impurity of a prediction
    is_perfect: bool  # or all but so
    directions: Array  # (n_classes, n_features)
    effects: Bunch


def class_separations(means: Array) -> Array:
    """Return each class's separation, from `means[a, k]`: class k's mean over class a.

    Any further axis, such as the features, is kept.
    """
    own = np.einsum("kk...->k...", means)
    return own - (means.sum(axis=0) - own) / (len(means) - 1)


def pair_separations(means: Array) -> Array:
    """Return the separation of each pair of classes, in the shape of such `means`."""
    gaps = np.einsum("kk...->k...", means) - means
    return (gaps + gaps.swapaxes(0, 1)) / 2


def check_share_work(
    values: Matrix, column_features: Array, n_classes: int, n_draws: int
) -> None:
    """Refuse, before any model is asked, work or memory that would explode."""
    check_size(
        n_classes**2 * (int(column_features.max()) + 1),
        MAX_HELD_VALUES,
        "shares (classes x classes x features)",
        "If y is an identifier, pass the class labels instead; else merge classes, or "
        "join columns with feature_groups.",
    )
    n_steps = int(n_draws) * walk_length(values, column_features)
    remedy = (
        "Lower n_draws, join columns with feature_groups, or fit the model on fewer "
        "columns, chosen for example by DIDScorer."
    )
    check_size(n_steps, _MAX_STEPS, "steps (draws x features)", remedy)
    check_mixing(values, n_steps, remedy)


def measure_shares(
    walker: Walker,
    values: Matrix,
    levels: Table,
    held_out: HeldOut,
    n_draws: int,
    rng: np.random.RandomState,
    n_jobs: int | None,
    verbose: int,
) -> Shares:
    """Measure the separation of a walker's rows, which are `held_out`, and share it.

    `values` (n_rows, n_columns) differ wherever the models could tell two rows apart.
    `levels` has a column for each feature, by whose values the effects are listed.
    """
    probabilities, codes = walker.responses.astype(float), held_out.codes
    n_classes, n_features = probabilities.shape[1], levels.values.shape[1]
    weights = _balanced_weights(held_out)
    means = adder(codes, weights) @ probabilities

    ends = pair_rows(held_out, n_draws, rng)
    order_rng = np.random.default_rng(rng.randint(2**31 - 1))
    steps = plan_steps(values, walker.column_features, ends, 1, order_rng)
    sums = _ShareSums(steps, codes, len(ends[0]), n_features)
    effect_sums = EffectSums(levels, held_out.weights, ends, steps, n_classes)
    for batch, (changes,) in walker.changes(steps, n_jobs, verbose):
        sums.add(batch, changes)
        effect_sums.add(batch, changes)

    rounding = np.finfo(walker.responses.dtype).resolution
    is_used = sums.largest > max(NEGLIGIBLE * sums.largest.max(), rounding)
    is_cross_fitted, end_rows = len(walker.models) > 1, np.concatenate(ends)
    # Each fold's rows train the other folds' models, so a chance pattern counts twice.
    inflation = 2 if is_cross_fitted else 1
    errors, class_errors = share_errors(
        sums.gains_by_end(),
        is_used,
        codes[end_rows],
        held_out.cases[end_rows],
        inflation,
    )
    scores = _row_scores(probabilities, codes)
    impurities = np.sum(probabilities * (1 - probabilities), axis=1) / 2
    effects = effect_sums.effects(is_used)
    return Shares(
        # What the sums leave of an exact 0 is rounded off, as it would be significant.
        round(float(class_separations(means).mean()), 12) + 0.0,
        separation_error(scores, weights, codes, held_out.cases, inflation),
        _adjust_to_means(sums.mean_changes() * is_used, means, class_errors),
        errors,
        class_errors,
        sums.moved * is_used / len(ends[0]),
        float(weights @ impurities / n_classes),
        all(
            roc_auc_score(codes == k, column, sample_weight=weights) >= _PERFECT_AUC
            for k, column in enumerate(probabilities.T)
        ),
        effect_sums.directions(is_used, effects),
        effects,
    )


def find_overfitted(shares: Array, pvalues: Array, measured: Shares) -> Array:
    """Mark the features that move the model much, and clearly do not earn it.

    If a calibrated model's probability p moves by normal steps of mean size m, they
    earn a share of about ``(pi / 4) m**2 / (p (1 - p))``. A weak but true feature is
    not marked, as the rows are then too few to rule that share out.
    """
    movements = measured.movements
    if_calibrated = divide(
        np.pi / 4 * movements**2, np.array(measured.impurity), np.inf
    )
    is_large = movements >= min(_LARGE_MOVEMENT, _LARGE_PART * movements.max())
    falls_short = shares + 3 * measured.errors.sizes < np.minimum(
        if_calibrated, movements
    )
    return is_large & falls_short & (pvalues > _DETECTED)


def find_leaks(shares: Array, pvalues: Array, is_perfect: bool) -> Array:
    """Mark the fewest features that hold nearly all of the shares, if that is suspect.

    It is in an all but perfect model, or if one among many gives a large separation.
    """
    order, gains = np.argsort(-shares, kind="stable"), np.maximum(shares, 0)
    count = np.searchsorted(np.cumsum(gains[order]), NEARLY_ALL * gains.sum()) + 1
    is_alone = count == 1 and len(shares) >= MANY_FEATURES
    is_suspect = is_perfect or (is_alone and shares.sum() >= _LARGE_SEPARATION)
    is_among = np.isin(np.arange(len(shares)), order[:count])
    return is_among & (pvalues[order[0]] < _DETECTED) & is_suspect


class _ShareSums:
    """Adds up the changes of the steps by class and feature.

    A step counts for the class of its walk's row, and with its sign reversed, for that
    of the donor. Its gain at either end is the change in that end's own class.
    """

    def __init__(
        self, steps: Steps, codes: Array, n_walks: int, n_features: int
    ) -> None:
        self.steps, self.codes, self.n_classes = steps, codes, codes.max() + 1
        self.n_walks, self.n_features = n_walks, n_features
        self.sums = np.zeros((self.n_classes * n_features, self.n_classes))
        # By feature: the largest change, and the total probability that has shifted.
        self.largest, self.moved = np.zeros((2, n_features))
        self.gains = np.empty((2, len(steps.features)))  # at the row, and at the donor

    def add(self, batch: slice, changes: Array) -> None:
        """Record the changes (n_steps, n_classes) at a range of the steps."""
        steps, sizes = self.steps.take(batch), np.abs(changes.T, order="C")
        np.maximum.at(self.largest, steps.features, sizes.max(axis=0))
        np.add.at(self.moved, steps.features, sizes.sum(axis=0) / 2)
        ends = (steps.rows, changes), (steps.donors, -changes)
        for gains, (rows, signed) in zip(self.gains, ends, strict=True):
            classes = self.codes[rows]
            add_rows(self.sums, classes * self.n_features + steps.features, signed)
            gains[batch] = signed[np.arange(len(changes)), classes]

    def mean_changes(self) -> Array:
        """Return at [a, k, j] feature j's mean change to class k, in rows of class a.

        The mean is over donors from all classes alike. Those of class a itself add
        nothing to it, but count.
        """
        n_classes = self.n_classes
        draws_per_class = 2 * self.n_walks / n_classes
        sums = self.sums.reshape(n_classes, -1, n_classes).swapaxes(1, 2)
        return sums * ((n_classes - 1) / n_classes / draws_per_class)

    def gains_by_end(self) -> sparse.csc_array:
        """Return the gains (2 n_walks, n_features): at the rows, then at the donors."""
        ends = np.append(self.steps.walks, self.steps.walks + self.n_walks)
        entries = self.gains.ravel(), (ends, np.tile(self.steps.features, 2))
        return sparse.csc_array(entries, shape=(2 * self.n_walks, self.n_features))


def _balanced_weights(held_out: HeldOut) -> Array:
    """Return weights (n_rows,) that add up to 1 in each class, with all folds alike."""
    strata = held_out.folds * (held_out.codes.max() + 1) + held_out.codes
    weights = held_out.weights / np.bincount(strata, held_out.weights)[strata]
    return weights / (held_out.folds.max() + 1)


def _row_scores(probabilities: Array, codes: Array) -> Array:
    """Return scores (n_rows,) whose means in the classes add up to the separation."""
    n_classes, own = probabilities.shape[1], probabilities[np.arange(len(codes)), codes]
    return (own - (probabilities.sum(axis=1) - own) / (n_classes - 1)) / n_classes


def _adjust_to_means(parts: Array, means: Array, errors: Array) -> Array:
    """Make the features' `parts` add up to the centred `means`, as in `Shares`.

    They miss by a little where the walks use some rows more often than others. As in
    any least-squares adjustment, each takes of the gap in proportion to its variance:
    the square of its `errors` (n_classes, n_features).
    """
    gap = means - means.mean(axis=0) - parts.sum(axis=2)
    # The second term counts only where a class's changes do not vary at all.
    variances = errors**2 + NEGLIGIBLE**2 * np.mean(errors**2, axis=0)
    fractions = divide(variances, variances.sum(axis=1, keepdims=True))
    return parts + gap[..., None] * fractions
