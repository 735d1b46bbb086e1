"""From the findings of every method on every fold to the result of a study."""

import numpy as np
from scipy.stats import rankdata, t

from .._engine.arithmetic import divide, relative
from .._input.options import listed, warn
from .._models.lineage import UNNAMED
from .._typing import Array, Matrix
from ._fold import Outcome, Setting
from ._result import ImportanceComparison

# A separation counts as better than chance this many standard errors above zero.
_ABOVE_CHANCE = 2.5


def combine(
    by_method: dict[str, list[Outcome]],
    setting: Setting,
    held_out: list[Array],
    classes: Array,
    notes: list[str],
) -> ImportanceComparison:
    """Average each method over its folds, then rank and correlate."""
    names, features = list(by_method), _shared_features(by_method)
    rows = np.concatenate(held_out)
    reuse = len(rows) / len(np.unique(rows))  # how often one row is held out
    # The half-width of a 95% interval, in standard errors.
    width = t.ppf(0.975, max(len(np.unique(setting.cases.ids[rows])) - 1, 1))
    pooled = [_pool(x, features, reuse, width) for x in by_method.values()]
    importances, by_fold, shares, margins = map(np.array, zip(*pooled, strict=True))
    scores = np.array([_scores(x, setting, held_out) for x in by_method.values()])
    train, test, balanced, balanced_se, separation, separation_se = scores.T
    useless = separation <= _ABOVE_CHANCE * separation_se + 1e-12
    voters = ~useless if not useless.all() else useless
    ranks = ranks_of(importances)
    sizes = np.bincount(setting.codes[rows])
    return ImportanceComparison(
        names=names,
        feature_names=np.array(list(features), dtype=object),
        classes=classes,
        train_error=train,
        test_error=test,
        importances=importances,
        importances_std=_scaled(by_fold).std(axis=1),
        ranks=ranks,
        agreement=rank_correlations(ranks),
        stability=np.array([mean_correlation(r) for r in ranks_of(by_fold)]),
        consensus=ranks_of(-ranks[voters].mean(axis=0)),
        per_class={
            name: relative(
                np.sum([_aligned(x.by_class, x, features) for x in outcomes], 0)
            )
            for name, outcomes in by_method.items()
            if outcomes[0].by_class is not None
        },
        measure=setting.measure,
        test_balanced_error=balanced,
        balanced_error_margins=width * balanced_se,
        baseline_error=1 - sizes.max() / sizes.sum(),
        separation=separation,
        shares=shares,
        share_margins=margins,
        in_consensus=voters,
        benefit_tables=tuple(
            name
            for name, (x, *_) in by_method.items()
            if x.by_class is not None and not x.is_slope
        ),
        notes=(*_chance_notes(np.array(names), useless, np.isnan(separation)), *notes),
    )


def _pool(
    outcomes: list[Outcome], features: dict[str, int], reuse: float, width: float
) -> tuple[Array, Array, Array, Array]:
    """Return a method's importances, its values by fold, its shares and their margins.

    A share that cannot be told from zero gives no importance, so that noise is not
    put in an order.
    """
    by_fold = np.array([_aligned(x.values, x, features) for x in outcomes])
    if outcomes[0].variances is None:
        unknown = np.full(len(features), np.nan)
        return _scaled(by_fold).mean(axis=0), by_fold, unknown, unknown
    variances = np.mean([_aligned(x.variances, x, features) for x in outcomes], axis=0)
    if len(outcomes) > 1:  # the spread between folds also shows what a refit changes
        variances = np.fmax(variances, by_fold.var(axis=0, ddof=1))
    shares, errors = by_fold.mean(axis=0), np.sqrt(variances * reuse / len(outcomes))
    clear = np.where(shares > width * errors, shares, 0)
    return _scaled(clear), by_fold, shares, width * errors


def _scores(
    outcomes: list[Outcome], setting: Setting, held_out: list[Array]
) -> list[float]:
    """Return the errors and the separation, the last two with standard errors."""
    misses = [x.wrong for x in outcomes if x.wrong is not None]
    credits = [x.credit for x in outcomes if x.credit is not None]
    if not misses:
        return [np.nan] * 6
    n_classes = len(setting.classes)
    credit, credit_se = _class_mean(credits, setting, held_out)
    return [
        float(np.mean([x.train_error for x in outcomes])),
        float(np.mean([x.mean() for x in misses])),
        *_class_mean(misses, setting, held_out),
        (n_classes * credit - 1) / (n_classes - 1),
        n_classes * credit_se / (n_classes - 1),
    ]


def _class_mean(
    values: list[Array], setting: Setting, held_out: list[Array]
) -> tuple[float, float]:
    """Average within each fold and class, then over the folds and the classes alike.

    The standard error adds up the deviations within each case, however often its rows
    were held out.
    """
    n_classes, codes = len(setting.classes), [setting.codes[x] for x in held_out]
    sizes = np.array([np.bincount(k, minlength=n_classes) for k in codes])
    sums = [np.bincount(k, x, n_classes) for k, x in zip(codes, values, strict=True)]
    means = divide(divide(np.array(sums), sizes).sum(axis=0), (sizes > 0).sum(axis=0))
    pooled, counts = np.concatenate(codes), sizes.sum(axis=0)
    cases = setting.cases.take(np.concatenate(held_out))
    n_cases = cases.class_counts(pooled, n_classes)
    scales = divide(np.sqrt(divide(n_cases, n_cases - 1)), counts)
    deviations = (np.concatenate(values) - means[pooled]) * scales[pooled]
    error = np.linalg.norm(np.bincount(cases.ids, deviations))
    present = np.count_nonzero(counts)
    return means.sum() / present, float(error) / present


def _chance_notes(names: Array, useless: Array, no_model: Array) -> tuple[str, ...]:
    if not useless.any():
        return ()
    note = f"No better than chance on held-out rows: {listed(names[useless])}."
    if (useless | no_model).all():
        warn(f"{note} That is every model of the study, so its ranks may be noise.")
    return (note if useless.all() else f"{note} Left out of the consensus.",)


def _scaled(values: Array) -> Array:
    return divide(values, np.abs(values).sum(axis=-1, keepdims=True))


def _shared_features(by_method: dict[str, list[Outcome]]) -> dict[str, int]:
    """Number the features. An encoder may find other categories in each fold."""
    for method, findings in by_method.items():
        widths = {len(finding.names) for finding in findings}
        if len(widths) > 1 and findings[0].names[0] == f"{UNNAMED}0":
            raise ValueError(
                f"The folds give {method!r} different columns, and a step does not "
                "name them. Give it get_feature_names_out: for a FunctionTransformer, "
                "pass feature_names_out='one-to-one'."
            )
    (first, names), *others = (
        (method, dict.fromkeys(name for f in findings for name in f.names))
        for method, findings in by_method.items()
    )
    for method, other in others:
        if differing := sorted(names.keys() ^ other.keys()):
            raise ValueError(
                f"{first!r} and {method!r} report on different features, such as "
                f"{listed(differing)}. Pass their shared steps as the preprocessor."
            )
    return {name: j for j, name in enumerate(names)}


def _aligned(values: Matrix, outcome: Outcome, features: dict[str, int]) -> Array:
    """Put a last axis over one fold's features onto all the features."""
    placed = np.zeros((*values.shape[:-1], len(features)))
    placed[..., [features[name] for name in outcome.names]] = values
    return placed


def ranks_of(importances: Array) -> Array:
    """Rank along the last axis, 1 for the largest. Ties share their average rank."""
    return rankdata(-importances, axis=-1)


def rank_correlations(ranks: Array) -> Array:
    """Return Spearman's correlation between rows of ranks: 0 for a row of ties."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    squares = np.diag(products)
    correlations = divide(products, np.sqrt(np.outer(squares, squares)))
    np.fill_diagonal(correlations, 1)
    return correlations


def mean_correlation(ranks: Array) -> float:
    """Return the mean correlation between different rows: NaN for a single row."""
    pairs = rank_correlations(ranks)[np.triu_indices(len(ranks), k=1)]
    return float(pairs.mean()) if len(pairs) else np.nan
