"""Which features act together in a model's predictions."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._input.cases import check_groups, find_cases
from .._input.containers import number_of_rows
from .._input.options import check_number, listed
from .._input.slicing import as_container, take_rows
from .._input.table import comparable_values, read_anything
from .._models.predictor import probabilities
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._explanation import ModelAndRows, check_options, read_model_and_rows
from ._pairs import N_LEADERS, Censoring, PairDraws, draw_rows, feature_sizes
from ._walks import NEGLIGIBLE, plan_steps, walk_length


def find_interactions(
    model: Any,
    X: Matrix,
    *,
    max_features: int = 12,
    n_draws: int = 1000,
    feature_groups: Any = None,
    classes: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
    groups: Matrix = None,
) -> Summary:
    """Rank the pairs of features by how much they act together in a model.

    The strength of a pair is the standard deviation of the part of the log-odds that
    needs both features: what is left of their joint effect when each one's own is
    taken out. It is 0 for a binary or multinomial logistic regression. It describes
    the model, which may have learnt a pair from noise. Read more in the
    :ref:`user guide <interactions>`.

    Parameters
    ----------
    model : classifier, booster or callable
        A fitted classifier, pipeline or search, a native booster, or a function from
        rows to probabilities. It is neither refitted nor changed.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows as the model takes them, from which the features' values are drawn. For a
        pipeline that takes a list of texts, the features are the columns that it makes
        of them.
    max_features : int, default=12
        The number of features whose pairs are examined: those whose swap between two
        rows moves the log-odds most.
    n_draws : int, default=1000
        The draws for each of the ten pairs that lead after an eighth as many, which
        every pair gets. One costs up to eight predictions.
    feature_groups : "auto", list of lists or dict of lists, default=None
        Columns, by name or position, that change together and count as one feature.
        A dict names the groups. "auto" joins the columns whose ranks correlate above
        about 0.9, and names each group after its members.
    classes : array-like of shape (n_classes,), default=None
        The label of each of the model's outputs. By default its ``classes_``, or else
        0, 1, ...
    n_jobs : int, default=None
        The number of batches to predict at once. The results do not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws.
    verbose : int, default=0
        Whether to show progress bars, which need tqdm.
    groups : array-like of shape (n_samples,), default=None
        What each row belongs to, such as a patient. The standard errors count a group,
        like the copies of a row, as one case.

    Returns
    -------
    pairs : Summary
        The columns "first", "second", "strength" and "std error", strongest pair
        first. With more than two classes, the log-odds are each log-probability less
        their mean, and "class" names the class in which the pair is strongest. The
        section "Not examined" lists any other features.

    See Also
    --------
    explain_rows : Each feature's contribution to single predictions.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import expit
    >>> from sklearn_discern import find_interactions
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> def model(X):
    ...     return expit(X[:, 0] * X[:, 2] + X[:, 1])
    >>> pairs = find_interactions(model, X, random_state=0).to_frame()
    >>> pairs[["first", "second", "strength"]].round()
         first second  strength
    rank
    1       x0     x2       1.0
    2       x0     x1       0.0
    3       x1     x2       0.0
    """
    check_number(max_features, "max_features", 2, integer=True)
    check_options(n_draws, n_jobs, verbose)
    rng, X = check_random_state(random_state), as_container(X)
    n_rows = number_of_rows(X)
    groups, _ = check_groups(groups, n_rows)
    drawn = np.sort(rng.permutation(n_rows)[: 6 * int(n_draws)])
    given = read_model_and_rows(model, take_rows(X, drawn), feature_groups, classes)
    _check_work(given, max_features, int(n_draws))

    predictions, table = given.predict(n_jobs), read_anything(given.X)
    groups, zeros = None if groups is None else groups[drawn], np.zeros_like(drawn)
    cases = find_cases(comparable_values(table), zeros, groups)
    if cases.n_cases < 2:
        raise ValueError(
            "All rows of X are copies of one, or belong to one of the groups, so no "
            "pair can be measured. Pass more varied rows, or leave groups out."
        )
    censoring, rows = Censoring.of(predictions), draw_rows(cases, n_draws, rng)
    logs, column_features = censoring.centred_logs(predictions), given.column_features
    examined = np.arange(len(given.feature_names))
    if len(examined) > max_features:
        walker = given.walker(table.X, logs, censoring.centred_logs)
        ends = rows[0, ::2], rows[1, ::2]
        order_rng = np.random.default_rng(rng.randint(2**31 - 1))
        steps = plan_steps(table.values, column_features, ends, 1, order_rng)
        sizes = feature_sizes(walker, steps.with_reverses(), n_jobs, verbose)
        examined = np.sort(np.argsort(-sizes, kind="stable")[:max_features])

    predict = partial(probabilities, given.model)
    draws = PairDraws(predict, table, column_features, rows, cases.ids, censoring)
    pairs = examined[np.transpose(np.triu_indices(len(examined), k=1))]
    variances, errors = draws.variances(pairs, n_jobs, verbose)
    spread = float(logs.std(axis=0).max())
    notes = [*_notes(predictions, censoring, spread), *cases.notes()]
    return _table(given, pairs, variances, errors, spread, notes)


def _check_work(given: ModelAndRows, max_features: int, n_draws: int) -> None:
    """Refuse a table with no pair to measure, and work that would take hours."""
    n_rows, n_features = given.X.shape[0], len(given.feature_names)
    if min(n_rows, n_features) < 2:
        raise ValueError(
            "find_interactions swaps pairs of features between rows, so it needs at "
            f"least two of each; X has {n_rows} row(s) and {n_features} feature(s)."
        )
    n_examined = min(max_features, n_features)
    length = walk_length(given.X, given.column_features)
    to_choose = length if n_examined < n_features else 0
    per_draw = to_choose + n_examined * (n_examined - 1) // 2 + 8 * N_LEADERS
    remedy = "Lower max_features or n_draws, or join columns with feature_groups."
    given.check_work(n_draws * per_draw, max(6 * n_draws, 2 * length), remedy)


def _table(
    given: ModelAndRows,
    pairs: Array,
    variances: Array,
    errors: Array,
    spread: float,
    notes: list[str],
) -> Summary:
    """Tabulate the roots of `variances` (n_pairs, n_outputs), strongest pair first.

    `spread` is the standard deviation of the log-odds as a whole.
    """
    names, best = given.feature_names, variances.argmax(axis=1)
    variances, errors = (x[np.arange(len(x)), best] for x in (variances, errors))
    is_real = np.abs(variances) + errors > (NEGLIGIBLE * max(spread, 1)) ** 2
    variances, errors = np.maximum(variances, 0) * is_real, errors * is_real
    strengths = np.sqrt(variances)
    # The slope of a root is infinite at 0, so take half of a step of two errors, and
    # to the side on which the root moves further.
    above = np.sqrt(variances + 2 * errors) - strengths
    below = strengths - np.sqrt(np.maximum(variances - 2 * errors, 0))
    columns = {
        "first": names[pairs[:, 0]],
        "second": names[pairs[:, 1]],
        "strength": strengths,
        "std error": np.maximum(above, below) / 2,
    }
    if len(given.model.classes) > 2:
        columns["class"] = given.model.classes[best].astype(object)
        columns["class"][strengths == 0] = None
    order, sections = np.argsort(-strengths, kind="stable"), []
    if len(others := np.delete(names, pairs.ravel())):
        notes = [
            *notes,
            f"{len(others)} of the {len(names)} features were not examined, as they "
            f"move the log-odds least: {listed(others)}. Raise max_features for more.",
        ]
        sections = [Summary("Not examined", others, {}, index_name="feature")]
    return Summary(
        "Features that act together",
        range(1, len(pairs) + 1),
        {label: values[order] for label, values in columns.items()},
        index_name="rank",
        decimals=3,
        notes=notes,
        sections=sections,
    )


def _notes(predictions: Array, censoring: Censoring, spread: float) -> list[str]:
    """Say what a strength is, and how many of the rows' predictions are censored."""
    notes = [
        "A strength is the standard deviation of the part of the log-odds that needs "
        "both features.",
        f"The log-odds as a whole have a standard deviation of {spread:.3g}.",
    ]
    if share := np.mean(np.any(predictions < censoring.floors, axis=1)):
        notes.append(
            f"{share:.1%} of the rows have a probability too near 0 or 1 to tell "
            "their log-odds. Only what must be joint counts there, so the strengths "
            "may be too low."
        )
    return notes
