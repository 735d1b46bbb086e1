"""Shapley contributions to single predictions, and the sample that they start from."""

import numpy as np
from joblib import effective_n_jobs
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata
from sklearn.utils import gen_batches

from .._engine.arithmetic import divide
from .._progress import progress_bar
from .._typing import Array, Matrix
from ._walks import CALL_ROWS, NEGLIGIBLE, Walker, add_rows, plan_steps, walk_length

# A model that gives exact zeros resolves no less than one vote in a hundred.
_COARSEST_PROBABILITY = 0.01


def smallest_probability(probabilities: Array) -> float:
    """Return the smallest probability that a model shows it can tell from 0."""
    return float(probabilities[probabilities > 0].min(initial=_COARSEST_PROBABILITY))


def log_odds_against_rest(probabilities: Array, floor: float) -> Array:
    """Return each class's log-odds against the rest, with `floor` in place of a 0."""
    values = probabilities.astype(float, copy=False)
    # 1 - p would lose the digits of a class that is nearly certain.
    is_top = values.argmax(axis=1)[:, None] == np.arange(values.shape[1])
    rest = np.where(is_top, np.sum(values * ~is_top, axis=1, keepdims=True), 1 - values)
    own, rest = (np.log(np.where(x > 0, x, floor)) for x in (values, rest))
    return own - rest


def balanced_sample(responses: Array, size: int, rng: np.random.RandomState) -> Array:
    """Choose `size` rows whose mean response is near that of all the `responses`.

    A stratified sample takes a row from each of `size` runs of the rows, in the order
    of their responses (n_rows, n_classes). No one order suits all classes, so of as
    many such samples the one with the nearest mean is kept.
    """
    # By predicted class, and by confidence down and up in turn, so that two join up.
    top = responses.argmax(axis=1)
    order = np.lexsort([responses.max(axis=1) * np.where(top % 2, 1, -1), top])
    # Runs differ in length by a row, so they are cut anew for each sample.
    shifts = rng.randint(size, size=(size, 1))
    cuts = (np.arange(size + 1) * len(order) + shifts) // size
    samples = order[rng.randint(cuts[:, :-1], cuts[:, 1:])]
    mean = responses.mean(axis=0)
    gaps = [np.abs(responses[x].mean(axis=0) - mean).sum() for x in samples]
    return np.sort(samples[np.argmin(gaps)])


def shapley_values(
    walker: Walker,
    values: Matrix,
    n_donors: int,
    sampled: float,
    n_orders: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Array, Array]:
    """Return contributions and their standard errors: (n_rows, n_outputs, n_features).

    The last `n_donors` of the walker's rows, whose `values` are given, are the donors
    of all the others, and are the fraction `sampled` of the reference. Each walk is
    taken in `n_orders` orders and their reverses. The variance is that of a two-stage
    random sample: `between` donors, and `within` a donor's orders.
    """
    n_outputs, column_features = walker.responses.shape[1], walker.column_features
    n_rows, n_features = len(walker.responses) - n_donors, column_features.max() + 1
    # Sums over the donors, of the `terms` below.
    totals = [np.zeros((n_rows, n_features, n_outputs)) for _ in range(3)]
    between = (1 - sampled) / max(n_donors - 1, 1)

    # Plan only a few calls of the model for each job at a time, to bound the memory.
    rows_per_walk = 2 * n_orders * walk_length(values, column_features)
    size = max(1, 4 * CALL_ROWS // rows_per_walk) * effective_n_jobs(n_jobs)
    chunks = list(gen_batches(n_rows * n_donors, size))
    with progress_bar(verbose, len(chunks), "Explaining rows", "batch") as advance:
        for chunk in chunks:
            rows, donors = np.divmod(np.arange(chunk.start, chunk.stop), n_donors)
            ends = rows, n_rows + donors
            steps = plan_steps(values, column_features, ends, n_orders, rng)
            for batch, changes in walker.changes(steps.with_reverses(), n_jobs):
                draws = (changes[:n_orders] + changes[n_orders:]) / 2
                mean = draws.mean(axis=0)
                within = sampled * draws.var(axis=0, ddof=1) / (n_orders * n_donors**2)
                moment = within + between * mean**2 / n_donors
                terms = mean / n_donors, moment, within**2
                places = steps.rows[batch] * n_features + steps.features[batch]
                for total, term in zip(totals, terms, strict=True):
                    add_rows(total.reshape(-1, n_outputs), places, term)
            advance()

    gaps = walker.responses[:n_rows] - walker.responses[n_rows:].mean(axis=0)
    errors = totals[1]  # which take the place of the second moments, row by row
    for i, (mean, moment, squares) in enumerate(zip(*totals, strict=True)):
        variance = np.maximum(moment - between * mean**2, 0)
        errors[i] = _student_errors(variance, squares, n_orders - 1)
        _drop_rounding(mean, errors[i], gaps[i])
    return totals[0].swapaxes(1, 2), errors.swapaxes(1, 2)


def quantiles_among_donors(numbers: Array, n_rows: int) -> Array:
    """Return the share of the donors below each number of the first `n_rows` rows.

    `numbers` (n_rows + n_donors, n_features) has NaN for a gap. A tie counts as half.
    """
    is_gap = np.isnan(numbers)
    filled = np.where(is_gap, np.inf, numbers)
    n_below = rankdata(filled, axis=0)[:n_rows] - rankdata(filled[:n_rows], axis=0)
    quantiles = divide(n_below, np.sum(~is_gap[n_rows:], axis=0), np.nan)
    return np.where(is_gap[:n_rows], np.nan, quantiles)


def _student_errors(variances: Array, squares: Array, degrees: int) -> Array:
    """Return standard errors, widened so that 1.96 of them is Student's 95% margin.

    Each variance is a sum of parts with some `degrees` of freedom. The sum of their
    `squares` gives its own, by Satterthwaite's rule.
    """
    errors, known = np.sqrt(variances), squares > 0
    own = degrees * (variances[known] ** 2 / squares[known]).clip(1)
    errors[known] *= stdtrit(own, 0.975) / ndtri(0.975)
    return errors


def _drop_rounding(values: Array, errors: Array, total: Array) -> None:
    """Set to 0, in place, what is only rounding in one row's (n_features, n_outputs).

    The largest contribution to each output then makes them add up to its `total`.
    """
    sizes = np.abs(values) + errors
    is_noise = sizes <= NEGLIGIBLE * (np.abs(values).sum(axis=0) + NEGLIGIBLE)
    values[is_noise] = errors[is_noise] = 0
    largest = np.abs(values).argmax(axis=0), np.arange(len(total))
    values[largest] += (total - values.sum(axis=0)) * values.any(axis=0)
