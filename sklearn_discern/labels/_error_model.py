"""A model of how true classes turn into given labels, fitted to held-out probabilities.

    P(true = k | x)  = softmax_k(sum_m w_m log(p_mk + floor) + b_k),   w >= 0
    P(given = g | x) = sum_k P(true = k | x) T[k, g]

`probabilities` have the shape (n_models, n_classes, n_rows), and other tables of rows
(n_classes, n_rows). `codes` are the given labels. `weights` are 1 for the first of each
set of copies with one label, and 0 for the others, which are no further evidence.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from .._engine.arithmetic import adder, divide
from .._input.cases import Cases
from .._typing import Array

# Shared among the classes, so that no model can rule one out.
_FLOOR = 0.02

# The priors are normal, with a standard deviation of 1. These are the centres for the
# share of wrong labels (as log-odds) and for the total of w. Only the models' weights
# have a smaller deviation, from their mean.
_USUAL_RATE, _TOTAL_WEIGHT, _WEIGHT_SPREAD = 0.03, 2.0, 0.6

# A model that has learnt the errors too explains them as well as T does, so the
# likelihood alone cannot choose. As in entropy minimization, a row therefore earns a
# reward, of `_REWARD` times sum_k P(true = k) ** `_POWER`, for a true class that is all
# but certain. It is also scaled by the models' correlation with the labels to that
# power, lest classes that only overlap be made to look separate, and each class earns
# as much as another. It overstates the errors a little, so it is doubled only where
# few rows face the priors. The tuned sets of benchmarks/labels.py set these constants.
_REWARD, _POWER, _FEW_ROWS = 0.1, 8, 1500

# A class is judged if it has this many distinct rows, and if its label is this much
# correlated with its held-out probability, with this confidence.
MIN_ROWS, _MIN_CORRELATION, _CONFIDENCE = 10, 0.2, 0.995

# A model's probabilities fall into clusters if they are this much correlated with its
# predicted classes. Normal scores give 0.80, and uniform ones 0.87.
_CLUSTERED = 0.9


class ErrorEstimates(NamedTuple):
    """What the error model says of each row and each class."""

    errors: Array  # (n_rows,): the probability that the label is wrong
    other_classes: Array  # (n_rows,): the likeliest class but for the label
    margins: Array  # (n_rows,): the models' lead of another class over the label
    counts: Array  # (n_classes, n_classes): the expected rows, true class x given label
    is_judged: Array  # (n_classes,)
    n_confident: int = 0  # judged rows that the models confidently put in another class
    is_graded: bool = True  # False if the only model gives nothing but 0 and 1


def no_errors(codes: Array, n_classes: int) -> ErrorEstimates:
    """Judge no class, and leave every label as it is."""
    counts = np.diag(np.bincount(codes, minlength=n_classes).astype(float))
    is_judged = np.zeros(n_classes, dtype=bool)
    errors, margins = np.zeros((2, len(codes)))
    return ErrorEstimates(errors, codes.copy(), margins, counts, is_judged)


def estimate_errors(
    probabilities: Array, codes: Array, is_large: Array, cases: Cases, is_first: Array
) -> ErrorEstimates:
    """Estimate the errors of all rows, of which `probabilities` may cover only some.

    Those are the classes in the mask `is_large`, and the rows with their labels.
    `probabilities` are overwritten.
    """
    result = no_errors(codes, len(is_large))
    rows, classes = np.flatnonzero(is_large[codes]), np.flatnonzero(is_large)
    codes, weights = np.searchsorted(classes, codes[rows]), 1.0 * is_first[rows]
    # By the votes of one model, a hard row and a wrong label look the same.
    is_graded = len(probabilities) > 1 or not np.isin(probabilities, [0, 1]).all()
    for table in probabilities:
        table[:] = _match_class_shares(table, codes, weights)
    truth, transitions = ErrorModel(probabilities, codes, weights).fit()
    posterior = truth * transitions[:, codes]  # P(true class | x, the given label)
    posterior /= posterior.sum(axis=0)

    bounds = _correlation_bounds(truth, codes, weights, cases.take(rows))
    is_judged = is_graded & (
        bounds >= _needed_correlation(probabilities, bounds, weights)
    )

    others = np.where(_indicators(codes, len(classes)), 0, posterior)
    if (is_unjudged := ~is_judged[codes]).any():
        # Here the fit may take a whole class for errors. Only its order is kept.
        rate = others[:, is_unjudged].sum(axis=0).mean()
        others[:, is_unjudged] *= _USUAL_RATE / max(rate, 2 * _USUAL_RATE)
    moved = others @ adder(codes).T
    result.counts[np.ix_(classes, classes)] += moved - np.diag(moved.sum(axis=0))
    result.errors[rows] = others.sum(axis=0).clip(max=1)
    result.other_classes[rows] = classes[others.argmax(axis=0)]
    result.is_judged[classes] = is_judged

    mean = probabilities.mean(axis=0)
    result.margins[rows] = mean.max(axis=0) - mean[codes, np.arange(len(codes))]
    n_confident = round(_confident_counts(mean, codes)[is_judged].sum())
    return result._replace(n_confident=n_confident, is_graded=is_graded)


def _match_class_shares(table: Array, codes: Array, weights: Array) -> Array:
    """Correct a model for prior shift, as after class weights or resampling.

    Each class's probabilities get the factor that makes the labels likeliest. A few
    labels are taken to be drawn by lot, so that wrong ones do not move the factors.
    """
    given = table[codes, np.arange(len(codes))]
    by_lot = _FLOOR * np.bincount(codes, weights)[codes] / weights.sum()

    def loss(log_factors: Array) -> tuple[float, Array]:
        factors = special.softmax(log_factors)
        totals = factors @ table
        fitted = divide(factors[codes] * given, totals)
        trusted = weights * fitted / (fitted + by_lot)
        expected = factors * (table @ divide(trusted, totals))
        gradient = expected - np.bincount(codes, trusted)
        return -weights @ np.log(fitted + by_lot), gradient

    fit = optimize.minimize(loss, np.zeros(len(table)), jac=True, method="L-BFGS-B")
    shifted = table * special.softmax(fit.x)[:, None]
    return divide(shifted, shifted.sum(axis=0)) * table.sum(axis=0)


def _needed_correlation(probabilities: Array, bounds: Array, weights: Array) -> float:
    """Return the bound on its correlation from which a class is judged.

    Wrong labels lower a correlation as a poor model does. So half is enough where the
    models are known to work: on the average class, or by predictions in clusters.
    """
    clustering = max(
        _correlations(table, table.argmax(axis=0), weights).min()
        for table in probabilities
    )
    do_work = bounds.mean() >= _MIN_CORRELATION or clustering >= _CLUSTERED
    return _MIN_CORRELATION / 2 if do_work else _MIN_CORRELATION


def _confident_counts(table: Array, codes: Array) -> Array:
    """Count the rows of each label that are confidently put in another class.

    This is the calibrated confident joint of Northcutt, Jiang and Chuang ("Confident
    Learning"), less its diagonal. A row is confidently in its likeliest class among
    those that reach the mean probability of their own rows. Rows that reach none are
    taken to divide as the others of their label do.
    """
    sizes, given = np.bincount(codes), table[codes, np.arange(len(codes))]
    thresholds = np.bincount(codes, given) / sizes
    confident = np.where(table >= thresholds[:, None], table, 0).max(axis=0)
    n_elsewhere = np.bincount(codes, confident > given)
    return sizes * divide(n_elsewhere, np.bincount(codes, confident > 0))


class ErrorModel:
    """The penalized likelihood of the given labels.

    Its parameters are, in one vector: w; b, less the log of each label's share; the
    log-odds of an error, as a part common to all classes and one for each class; and
    for each class the scores whose softmax says which labels its errors get.
    """

    def __init__(self, probabilities: Array, codes: Array, weights: Array) -> None:
        self.n_models, self.n_classes, _ = probabilities.shape
        self.codes, self.weights, self.given = codes, weights, adder(codes, weights).T
        self.is_error = ~np.eye(self.n_classes, dtype=bool)
        self.shares = np.bincount(codes, weights) / weights.sum()
        # Each model is set against its mean, so that w does not move the class shares.
        self.logs = probabilities + _FLOOR / self.n_classes
        self.logs /= np.average(self.logs, axis=2, weights=weights, keepdims=True)
        np.log(self.logs, out=self.logs)
        correlation = max(
            self.shares @ _correlations(p, codes, weights) for p in probabilities
        )
        rarity = (1 / self.shares) @ probabilities.mean(axis=0)
        rarity = divide(rarity, np.average(rarity, weights=weights))
        self.reward = _REWARD * max(correlation, 0) ** _POWER * rarity
        self.reward *= 1 + min(1, _FEW_ROWS / weights.sum())

    def fit(self) -> tuple[Array, Array]:
        """Minimize the loss from each start. Return P(true class | x) and T."""
        starts = self.starts()
        lowest = np.where(np.arange(len(starts[0])) < self.n_models, 0, -np.inf)
        options = {"jac": True, "bounds": optimize.Bounds(lowest), "tol": 1e-9}
        fits = [optimize.minimize(self.loss, start, **options) for start in starts]
        return self.predict(min(fits, key=lambda fit: fit.fun).x)

    def starts(self) -> list[Array]:
        """Start from few errors, and from an error wherever the models disagree."""
        few = np.zeros(self.n_models + 1 + self.n_classes * (self.n_classes + 1))
        few[: self.n_models] = _TOTAL_WEIGHT / self.n_models
        many = 2 * few
        counts = self.predict(many)[0] @ self.given + 1 / self.n_classes
        errors = counts[self.is_error].reshape(self.n_classes, -1)
        _, _, common, own, label_scores = self._unpack(many)
        log_odds = np.log(errors.sum(axis=1) / np.diag(counts))
        common[:] = log_odds.mean() - special.logit(_USUAL_RATE)
        own[:] = log_odds - log_odds.mean()
        logs = np.log(errors)
        label_scores[:] = (logs - logs.mean(axis=1, keepdims=True)).ravel()
        return [few, many]

    def predict(self, parameters: Array) -> tuple[Array, Array]:
        """Return P(true class | x), and T, of shape (n_classes, n_classes)."""
        w, b, common, own, label_scores = self._unpack(parameters)
        scores = np.tensordot(w, self.logs, 1)
        scores += (np.log(self.shares) + b)[:, None]
        rates = special.expit(special.logit(_USUAL_RATE) + common + own)
        wrong_labels = special.softmax(label_scores.reshape(len(b), -1), axis=1)
        transitions = np.diag(1 - rates)
        transitions[self.is_error] = (rates[:, None] * wrong_labels).ravel()
        return special.softmax(scores, axis=0), transitions

    def loss(self, parameters: Array) -> tuple[float, Array]:
        """Return minus the log-posterior and the rewards, and the gradient of that."""
        truth, transitions = self.predict(parameters)
        joint = truth * transitions[:, self.codes] + np.finfo(float).tiny
        likelihood = joint.sum(axis=0)
        posterior, rewards = joint / likelihood, self.reward * truth**_POWER
        earned = rewards.sum(axis=0)
        w, rest = np.split(parameters, [self.n_models])
        spread, excess = (w - w.mean()) / _WEIGHT_SPREAD, w.sum() - _TOTAL_WEIGHT
        penalty = (spread @ spread + excess**2 + rest @ rest) / 2
        loss = penalty - self.weights @ (np.log(likelihood) + earned)

        by_score = posterior - truth + _POWER * (rewards - truth * earned)
        by_score *= self.weights
        counts = posterior @ self.given
        errors = counts[self.is_error].reshape(self.n_classes, -1)
        chances = transitions[self.is_error].reshape(self.n_classes, -1)
        totals, rates = errors.sum(axis=1), chances.sum(axis=1)
        by_rate = totals - counts.sum(axis=1) * rates
        by_label = errors - divide(totals, rates)[:, None] * chances
        data_gradient = (
            np.tensordot(self.logs, by_score, 2),
            by_score.sum(axis=1),
            [by_rate.sum()],
            by_rate,
            by_label.ravel(),
        )
        penalty_gradient = np.concatenate([spread / _WEIGHT_SPREAD + excess, rest])
        return loss, penalty_gradient - np.concatenate(data_gradient)

    def _unpack(self, parameters: Array) -> list[Array]:
        """Return views of the five parts that the class's docstring lists."""
        ends = np.cumsum([self.n_models, self.n_classes, 1, self.n_classes])
        return np.split(parameters, ends)


def _correlations(table: Array, codes: Array, weights: Array) -> Array:
    """Correlate each class's probability with carrying its label: (n_classes,)."""
    labels = _z_scores(_indicators(codes, len(table)), weights)
    return np.average(_z_scores(table, weights) * labels, axis=1, weights=weights)


def _correlation_bounds(
    table: Array, codes: Array, weights: Array, cases: Cases
) -> Array:
    """Return lower confidence bounds of `_correlations`.

    The standard errors are clustered by case, from the influence function, and are
    never taken below that of independent noise.
    """
    n_classes, total = len(table), weights.sum()
    a = _z_scores(table, weights)
    b = _z_scores(_indicators(codes, n_classes), weights)
    r = np.average(a * b, axis=1, weights=weights)
    influences = weights * (a * b - r[:, None] * (a**2 + b**2) / 2) / total
    errors = np.linalg.norm(influences @ adder(cases.ids).T, axis=1)
    freedom = np.maximum(cases.class_counts(codes, n_classes) - 1, 1)
    return r - stats.t.ppf(_CONFIDENCE, freedom) * np.maximum(errors, total**-0.5)


def _indicators(codes: Array, n_classes: int) -> Array:
    """Mark each row's class, in a table of shape (n_classes, n_rows)."""
    return codes == np.arange(n_classes)[:, None]


def _z_scores(table: Array, weights: Array) -> Array:
    """Give each line a weighted mean of 0 and variance of 1, or 0 if it is constant."""
    centred = table - table[:, :1].astype(float)
    centred -= np.average(centred, axis=1, weights=weights, keepdims=True)
    variances = np.average(centred**2, axis=1, weights=weights, keepdims=True)
    return divide(centred, np.sqrt(variances))
