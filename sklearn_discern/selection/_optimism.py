"""A held-out score without the optimism of having chosen the count and the criterion.

The choice is made again on a part of the held-out results, and scored on the rest:
Tsamardinos, Greasidou and Borboudakis, "Bootstrapping the out-of-sample predictions
for efficient and accurate cross-validation".
"""

import numpy as np
from scipy import sparse, special

from .._engine.arithmetic import adder, divide
from .._input.folds import deal
from .._typing import Array
from ._cv_results import CrossValidation, CVResults, choose_count, effective_size

_RESAMPLES = 300
_Z = special.ndtri(0.975)

# More cases than this are resampled in as many bundles.
_BUNDLES = 500

# The folds' results depend on each other through their training rows, and the final
# picks are not theirs. So errors are this many times those of independent trials. It
# is set by the coverage in the part "scores" of benchmarks/panel.py.
_WIDENING = 1.6


def corrected_score(
    cv: CrossValidation, results: list[CVResults], place: int, chance: float
) -> tuple[float, tuple[float, float]]:
    """Return the score and its 95% interval.

    The first of `results` has been chosen, and `place` is that of its chosen count.
    """
    size = effective_size(cv.scorer.data, results[0].builtin, place)
    if cv.scorer.scorer is None:
        score = float(_out_of_bag_recalls(cv, results).mean())
        return score, _share_interval(score, size)
    scores = results[0].scores
    if len(scores) < 2:
        return np.nan, (np.nan, np.nan)
    held_out = [fold.test for fold in cv.folds]
    score = _out_of_fold_score([x.scores for x in results], held_out, cv.tol)
    # Folds that hold out the same rows again add no evidence.
    rows = np.concatenate(held_out)
    n_folds = len(scores) * len(np.unique(rows)) / len(rows)
    # The chosen count is partly chosen for its small spread, so the others count too.
    variances = scores.var(axis=0, ddof=1)
    error = np.sqrt(max(variances[place], np.median(variances)) / n_folds)
    error *= _WIDENING * special.stdtrit(max(n_folds - 1, 1), 0.975) / _Z
    low, high = wilson_interval(score, error, size, chance, abs(score - chance))
    # Scores that never exceed 0, or 1, are taken to end there, and so are shares at 0.
    top = next(x for x in (0.0, 1.0, np.inf) if x >= scores.max())
    bottom = 0.0 if min(chance, scores.min()) > 0 else -np.inf
    return score, (max(low, bottom), min(high, top))


def wilson_interval(
    score: float, error: float, size: float, centre: float, reach: float
) -> tuple[float, float]:
    """Return Wilson's 95% interval, which is not empty even where the error is 0.

    It leans to `centre`, as if a few rows were added whose scores lie within `reach`.
    Its top does not lean down, since the folds have fewer rows to learn from.
    """
    pull = _Z**2 / (size / _WIDENING**2 + _Z**2)
    middle = score + pull * (centre - score)
    half = np.hypot((1 - pull) * _Z * error, pull * reach)
    return float(middle - half), float(max(middle, score) + half)


def bootstrap_recalls(
    bundles: Array,
    codes: Array,
    weights: Array,
    hits: list[Array],
    probabilities: list[Array | None],
    tol: float,
) -> Array:
    """Choose on each resample of the bundles, and score the rows that it leaves out.

    The first three arrays have an entry for each held-out row. `hits` and
    `probabilities` have an array (rows, counts) for each criterion. Return the recall
    of each class. A *cell* is the rows of one class in one bundle.
    """
    n_classes, n_bundles = codes.max() + 1, bundles.max() + 1
    keys, cells = np.unique(bundles * n_classes + codes, return_inverse=True)
    cell_bundles, cell_codes = np.divmod(keys, n_classes)
    cell_sums, cell_weights = adder(cells, weights), np.bincount(cells, weights)
    rng = np.random.default_rng(0)
    draws = rng.multinomial(n_bundles, np.full(n_bundles, 1 / n_bundles), _RESAMPLES)
    counts = draws[:, cell_bundles].astype(float)  # (resamples, cells)
    totals = (adder(cell_codes, cell_weights) @ counts.T).T  # (resamples, classes)
    n_present = np.count_nonzero(totals, axis=1)[:, None]
    balancing = divide(counts, totals[:, cell_codes] * n_present)

    bests, chosen_hits = [], []
    for own_hits, own_probabilities in zip(hits, probabilities, strict=True):
        cell_hits = cell_sums @ own_hits
        scores, steadier = balancing @ cell_hits, None
        if own_probabilities is not None:
            steadier = balancing @ (cell_sums @ own_probabilities)
        bests.append(scores.max(axis=1))
        chosen_hits.append(cell_hits.T[choose_count(scores, steadier, tol)])
    chosen = np.array(chosen_hits)[np.argmax(bests, axis=0), np.arange(_RESAMPLES)]
    is_out = counts == 0
    left_out = divide(np.sum(chosen * is_out, axis=0), is_out.sum(axis=0))
    return np.bincount(cell_codes, left_out) / np.bincount(cell_codes, cell_weights)


def _share_interval(share: float, size: float) -> tuple[float, float]:
    """Return the widened interval of a share of `size` independent rows."""
    error = np.sqrt(max(share * (1 - share), 0) / size)
    low, high = wilson_interval(share, _WIDENING * error, size, 0.5, 0.5)
    return max(low, 0.0), min(high, 1.0)


def _out_of_bag_recalls(cv: CrossValidation, results: list[CVResults]) -> Array:
    """Bootstrap the held-out rows by case. Return the recall of each class in them."""
    data, folds = cv.scorer.data, results[0].final
    rows = np.concatenate([fold.rows for fold in folds])
    codes = np.unique(data.rows.codes[rows], return_inverse=True)[1]
    return bootstrap_recalls(
        deal(codes, data.cases.take(rows), _BUNDLES, np.random.RandomState(0)),
        codes,
        np.concatenate([fold.weights for fold in folds]),
        [np.hstack([fold.hits for fold in x.final]).T for x in results],
        [
            np.hstack([fold.probabilities for fold in x.builtin]).T
            if cv.scorer.model is None
            else None
            for x in results
        ],
        cv.tol,
    )


def _out_of_fold_score(scores: list[Array], held_out: list[Array], tol: float) -> float:
    """Score each fold at the criterion and the count that other folds choose.

    A scorer judges only whole folds, so `scores` has an array (folds, counts) for each
    criterion. The folds that choose are those that share the fewest `held_out` rows
    with it: with repeated folds, the others of its own repetition.
    """
    folds = np.arange(len(held_out))
    rows, owners = np.concatenate(held_out), folds.repeat([len(x) for x in held_out])
    members = sparse.csr_array((np.ones(len(rows)), (owners, rows)))
    shared = (members @ members.T).toarray()
    np.fill_diagonal(shared, np.inf)
    chooses = shared == shared.min(axis=1, keepdims=True)
    bests, chosen = [], []
    for own in scores:
        means = chooses @ own / chooses.sum(axis=1, keepdims=True)
        bests.append(means.max(axis=1))
        chosen.append(own[folds, choose_count(means, None, tol)])
    return float(np.array(chosen)[np.argmax(bests, axis=0), folds].mean())
