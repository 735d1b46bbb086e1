"""A held-out score without the optimism of having chosen the count and the criterion.

The choice is made again on a part of the held-out results, and scored on the rest:
Tsamardinos, Greasidou and Borboudakis, "Bootstrapping the out-of-sample predictions
for efficient and accurate cross-validation".
"""

from typing import Any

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


def corrected_scores(
    cv: CrossValidation, results: list[CVResults], place: int, chance: float
) -> tuple[float, tuple[float, float], list[tuple[Any, ...]]]:
    """Return the score, its 95% interval, and each class's (label, recall, low, high).

    The first of `results` has been chosen, and `place` is that of its chosen count.
    """
    data, builtin = cv.scorer.data, results[0].builtin
    size = effective_size(data, builtin, place)
    if cv.scorer.scorer is None:
        recalls = _out_of_bag_recalls(cv, results)
        score = float(recalls.mean())
        interval = _share_interval(score, size)
    elif len(cv.folds) > 1:
        score, recalls = _out_of_fold_scores(cv, results)
        interval = _fold_interval(cv, results[0].scores, place, score, size, chance)
    else:
        return np.nan, (np.nan, np.nan), []
    tested = np.unique(np.concatenate([data.rows.codes[x.rows] for x in builtin]))
    by_class = []
    for code, recall in zip(tested, recalls, strict=True):
        ends = _share_interval(recall, effective_size(data, builtin, place, code))
        by_class.append((data.classes[code], recall, *ends))
    return score, interval, by_class


def _fold_interval(
    cv: CrossValidation,
    scores: Array,
    place: int,
    score: float,
    size: float,
    chance: float,
) -> tuple[float, float]:
    """Return the interval of a `score`, from the spread of `scores` (folds, counts)."""
    # Folds that hold out the same rows again add no evidence.
    rows = np.concatenate([fold.test for fold in cv.folds])
    n_folds = len(scores) * len(np.unique(rows)) / len(rows)
    # The chosen count is partly chosen for its small spread, so the others count too.
    variances = scores.var(axis=0, ddof=1)
    error = np.sqrt(max(variances[place], np.median(variances)) / n_folds)
    error *= _WIDENING * special.stdtrit(max(n_folds - 1, 1), 0.975) / _Z
    low, high = wilson_interval(score, error, size, chance, abs(score - chance))
    # Scores that never exceed 0, or 1, are taken to end there, and so are shares at 0.
    top = next(x for x in (0.0, 1.0, np.inf) if x >= scores.max())
    bottom = 0.0 if min(chance, scores.min()) > 0 else -np.inf
    return max(low, bottom), min(high, top)


def wilson_interval(
    score: float, error: float, size: float, centre: float, prior_spread: float
) -> tuple[float, float]:
    """Return Wilson's 95% interval, which is not empty even where the error is 0.

    It shrinks towards `centre`, as if a few rows were added whose scores lie within
    `prior_spread`. Its top is not lowered, as the folds have fewer rows to learn from.
    """
    prior_weight = _Z**2 / (size / _WIDENING**2 + _Z**2)
    middle = score + prior_weight * (centre - score)
    half = np.hypot((1 - prior_weight) * _Z * error, prior_weight * prior_spread)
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
        scores, mean_probabilities = balancing @ cell_hits, None
        if own_probabilities is not None:
            mean_probabilities = balancing @ (cell_sums @ own_probabilities)
        bests.append(scores.max(axis=1))
        chosen_hits.append(cell_hits.T[choose_count(scores, mean_probabilities, tol)])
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


def _out_of_fold_scores(
    cv: CrossValidation, results: list[CVResults]
) -> tuple[float, Array]:
    """Score each fold at the criterion and the count that other folds choose.

    This serves a user's scorer, which judges only whole folds. The folds that choose
    are those that share the fewest held-out rows with it: with repeated folds, the
    others of its own repetition. Return the mean score, and the recall of each class.
    """
    held_out = [fold.test for fold in cv.folds]
    owners = np.arange(len(held_out)).repeat([len(x) for x in held_out])
    entries = np.ones(len(owners)), (owners, np.concatenate(held_out))
    members = sparse.csr_array(entries)
    shared = (members @ members.T).toarray()
    np.fill_diagonal(shared, np.inf)
    scores = []
    hits, sizes = np.zeros((2, len(cv.scorer.labels)))
    for i, overlaps in enumerate(shared):
        means = [x.scores[overlaps == overlaps.min()].mean(axis=0) for x in results]
        best = int(np.argmax([x.max() for x in means]))
        fold, place = results[best].final[i], choose_count(means[best], None, cv.tol)
        scores.append(fold.scores[place])
        codes = cv.scorer.data.rows.codes[fold.rows]
        hits += np.bincount(codes, fold.weights * fold.hits[place], len(hits))
        sizes += np.bincount(codes, fold.weights, len(sizes))
    return float(np.mean(scores)), hits[sizes > 0] / sizes[sizes > 0]
