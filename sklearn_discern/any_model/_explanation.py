"""Why a model predicts what it does for each of some rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from .._engine.blocks import dense
from .._input.containers import column_names, number_of_rows
from .._input.feature_groups import (
    correlated_columns,
    is_auto,
    name_features,
    resolve_groups,
)
from .._input.labels import class_index
from .._input.options import (
    check_choice,
    check_n_jobs,
    check_number,
    check_size,
    check_verbose,
    listed,
    warn,
)
from .._input.slicing import as_container, own_index, stack_rows, take_rows
from .._input.table import Table, read_anything
from .._models.boosters import stored_columns
from .._models.lineage import trace_columns
from .._models.model import Model, read_model
from .._models.predictor import probabilities, read_predictor
from .._summary import Summary, class_table, feature_table
from .._typing import Array, Matrix, Seed
from ._contributions import (
    balanced_sample,
    log_odds_against_rest,
    quantiles_among_donors,
    shapley_values,
    smallest_probability,
)
from ._effects import feature_columns, name_levels
from ._walks import (
    CALL_ROWS,
    MAX_HELD_VALUES,
    Walker,
    check_mixing,
    predict_rows,
    walk_length,
)

_MOST_DONORS = 100

_N_REASONS = 3

# At a few microseconds each, these take most of an hour.
_MAX_PREDICTIONS = 500_000_000

# The contributions and their errors take 3.2 GB to compute at this limit.
_MAX_CONTRIBUTIONS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False)
class RowExplanation:
    """Each feature's contribution to the prediction for each of some rows.

    :func:`explain_rows` returns it, and :class:`ExplanationDisplay` draws it.
    ``base + contributions.sum(axis=2)`` equals `predictions`.

    Attributes
    ----------
    contributions : ndarray of shape (n_rows, n_classes, n_features)
        How far each feature moves each class's response from `base`.
    standard_errors : ndarray of shape (n_rows, n_classes, n_features)
        Their errors from the random orders, and from any sampling of the reference.
        They are widened where few draws decide them, are on the high side for a sampled
        reference, and say nothing of how another fit of the model would differ.
    base : ndarray of shape (n_classes,)
        The mean response over the reference rows that were used.
    predictions : ndarray of shape (n_rows, n_classes)
        The response at each row.
    classes : ndarray of shape (n_classes,)
        The class labels.
    feature_names : ndarray of shape (n_features,)
        The name of each feature: a column of X, or a group.
    feature_values : ndarray of shape (n_rows, n_features)
        The rows' own values, with NaN for a gap. They are floats if all are numbers,
        and else objects. A group of indicators has the name of the one that is set,
        and any other group has None.
    response : {"probability", "log-odds"}
        What is explained.
    n_reference : int
        The number of reference rows that were used.
    n_given : int
        The number of reference rows that they stand for.
    index : pandas.Index or None
        The index of X, if it has one. It labels the rows in tables and plots.
    quantiles : ndarray of shape (n_rows, n_features)
        The share of the reference rows that were used whose value is below the row's,
        where a tie counts as half. It is NaN for a gap, for anything but a number, and
        for a feature that contributes to no row.
    """

    contributions: Array
    standard_errors: Array
    base: Array
    predictions: Array
    classes: Array
    feature_names: Array
    feature_values: Array
    response: str
    n_reference: int
    n_given: int
    index: Any = None
    quantiles: Array | None = None

    def to_frame(self, *, target: Any = None) -> Any:
        """Tabulate each row's prediction and its three main reasons, under `index`.

        A notebook shows this table. The main reasons are the features that move the
        prediction furthest from `base`, and a negative one speaks against the class.

        Parameters
        ----------
        target : label, default=None
            The class whose probability and reasons are given. By default, for each row
            the one that is predicted.

        Returns
        -------
        frame : pandas.DataFrame
            The columns "predicted" and "probability", and then "reason 1", "value 1",
            "high or low 1", "contribution 1" and so on. A number is "high" in the top
            third of the reference, "low" in the bottom third, and else "typical".
        """
        frame = self._reasons(target).to_frame()
        return frame if self.index is None else frame.set_axis(self.index)

    def summary(self, row: int = 0, *, target: Any = None) -> Summary:
        """Tabulate the contributions to one row's prediction, largest first.

        Parameters
        ----------
        row : int, default=0
            The position of the row in X, and not a label of its index.
        target : label, default=None
            The class to speak of. By default, of two classes the one that is rarer in
            the reference, and of more the one that is predicted for the row.

        Returns
        -------
        summary : Summary
            Each feature's value, contribution and standard error. With more than two
            classes, the section "Contribution by class" has them all.
        """
        row = locate_row(self, row)
        k, names = locate_class(self, target, row), self.feature_names
        values = self.contributions[row]
        order = np.argsort(-np.abs(values[k]), kind="stable")
        is_probability = self.response == "probability"
        start, end = (
            spell_response(x, self.response)
            for x in (self.base[k], self.predictions[row, k])
        )
        by_class = class_table(
            "Contribution by class",
            names,
            order,
            self.classes,
            values,
            in_points=self.classes.tolist() if is_probability else [],
        )
        return feature_table(
            f"Row {row_label(self, row)}: the {self.response} of "
            f"{listed([self.classes[k]])} is {end}",
            names,
            order,
            {
                "value": np.array(spell_values(self.feature_values[row]), dtype=object),
                "contribution": values[k],
                "std error": self.standard_errors[row, k],
            },
            in_points=["contribution", "std error"] if is_probability else [],
            notes=[
                f"The contributions lead from {start}, {spell_start(self)}, to {end}."
            ],
            sections=[by_class] if len(self.classes) > 2 else [],
        )

    def __repr__(self) -> str:
        shape = "{} rows x {} classes x {} features".format(*self.contributions.shape)
        return f"<RowExplanation of the {self.response}: {shape}>"

    def _repr_html_(self) -> str:
        return self._reasons(None)._repr_html_()

    def _reasons(self, target: Any) -> Summary:
        """Make the table of `to_frame`."""
        rows, predicted = np.arange(len(self.predictions)), self.predictions.argmax(1)
        classes = predicted if target is None else class_index(target, self.classes)
        responses, amounts = (
            self.predictions[rows, classes],
            self.contributions[rows, classes],
        )
        is_probability = self.response == "probability"
        heading = "probability" if target is None else f"probability of {target}"
        columns = {
            "predicted": self.classes[predicted],
            heading: responses if is_probability else expit(responses),
        }
        unknown = np.full(amounts.shape, np.nan)
        quantiles = unknown if self.quantiles is None else self.quantiles
        order = np.argsort(-np.abs(amounts), axis=1, kind="stable")[:, :_N_REASONS]
        for rank, features in enumerate(order.T, start=1):
            own, amount = quantiles[rows, features], amounts[rows, features]
            thirds = [own > 2 / 3, own >= 1 / 3, own >= 0]
            words = {
                "reason": self.feature_names[features],
                "value": spell_values(self.feature_values[rows, features]),
                "high or low": np.select(thirds, ["high", "typical", "low"], ""),
            }
            for label, texts in words.items():
                columns[f"{label} {rank}"] = np.where(amount != 0, texts, "")
            columns[f"contribution {rank}"] = amount
        return Summary(
            "Each row's prediction, and its main reasons",
            rows if self.index is None else self.index,
            columns,
            index_name=str(getattr(self.index, "name", None) or ""),
            decimals=3,
            notes=[
                f"A contribution is to the {self.response} of the predicted class, "
                f"from {spell_start(self)}.",
                "High and low compare a number with the reference.",
            ],
        )


def explain_rows(
    model: Any,
    X: Matrix,
    reference: Matrix,
    *,
    response: str = "probability",
    n_draws: int = 600,
    feature_groups: Any = None,
    classes: Matrix = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> RowExplanation:
    """Share out among the features how far each row's prediction is from the usual.

    A feature's contribution is its Shapley value: the mean change in the prediction
    when it takes the row's value, on walks that turn a reference row into the row one
    feature at a time. The model is only asked to predict, on rows of the container and
    dtypes of X. Read more in the :ref:`user guide <explanations>`.

    Parameters
    ----------
    model : classifier, booster or callable
        A fitted classifier, pipeline or search, a native booster, or a function from
        rows to probabilities. It is neither refitted nor changed.
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
        The rows to explain, as the model takes them. For a pipeline that takes a list
        of texts, the features are the columns that it makes of them.
    reference : {array-like, sparse matrix} of shape (n_reference, n_features)
        The rows to compare with, such as the training rows, with the columns and
        dtypes of X, though numbers may be of another type and categories have other
        levels. Of more than 100, that many are sampled once, evenly over the order of
        their predictions. With a single one, two rows are compared.
    response : {"probability", "log-odds"}, default="probability"
        What to explain: each class's probability, or its log-odds against the rest.
    n_draws : int, default=600
        The number of walks to each row. It is rounded up so that every reference row
        starts the same even number of them, and at least four. A walk costs a
        prediction for each feature in which its ends differ.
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
        Seeds the sample of the reference and the orders of the walks.
    verbose : int, default=0
        Whether to show a progress bar, which needs tqdm.

    Returns
    -------
    explanation : RowExplanation
        The contributions and their standard errors, by row, class and feature.

    See Also
    --------
    ExplanationDisplay : Draws one row as a waterfall, or all as a swarm.
    find_interactions : Which features act together.
    SeparationImportance : What a model relies on over all rows, and whether it helps.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_discern import explain_rows
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    >>> why = explain_rows(tree, X[:1], X[::2], random_state=0)
    >>> why.base.round(2), why.predictions[0]
    (array([0.33, 0.32, 0.35]), array([1., 0., 0.]))
    >>> why.contributions[0, 0].round(2)
    array([0.  , 0.  , 0.  , 0.67])
    """
    response = "log-odds" if str(response) == "log_odds" else response
    check_choice(response, "response", ["probability", "log-odds"])
    check_options(n_draws, n_jobs, verbose)
    rng = check_random_state(random_state)
    index = own_index(X)
    X, reference = as_container(X), _as_reference(reference)
    n_rows, n_given = number_of_rows(X), number_of_rows(reference)
    n_donors = min(n_given, _MOST_DONORS)
    drawn = np.sort(rng.choice(n_given, min(n_given, CALL_ROWS), replace=False))
    stacked = stack_rows(X, take_rows(reference, drawn))
    given = read_model_and_rows(model, stacked, feature_groups, classes)
    n_orders = max(2, -(-int(n_draws) // (2 * n_donors)))

    remedy = "Explain fewer rows at a time, or join columns with feature_groups."
    per_donor = 2 * n_orders * walk_length(given.X, given.column_features)
    given.check_work(n_rows * n_donors * per_donor, per_donor, remedy)
    n_cells = n_rows * len(given.model.classes) * len(given.feature_names)
    what = "contributions (rows x classes x features)"
    check_size(n_cells, _MAX_CONTRIBUTIONS, what, remedy)

    predictions = given.predict(n_jobs)
    transform: Any = partial(np.asarray, dtype=float)
    if response == "log-odds":
        transform = partial(log_odds_against_rest, floor=_zero_probability(predictions))
    responses = transform(predictions)
    donors = balanced_sample(responses[n_rows:], n_donors, rng)
    kept = np.r_[:n_rows, n_rows + donors]
    responses, table = responses[kept], read_anything(take_rows(given.X, kept))
    contributions, errors = shapley_values(
        given.walker(table.X, responses, transform),
        table.values,
        n_donors,
        n_donors / n_given,
        n_orders,
        np.random.default_rng(rng.randint(2**31 - 1)),
        n_jobs,
        verbose,
    )
    features = feature_columns(table, given.column_features, given.column_names)
    is_ranked = contributions.any(axis=(0, 1))
    is_ranked[list(features.levels)] = False
    quantiles = np.full((n_rows, len(is_ranked)), np.nan)
    numbers = dense(features.values[:, is_ranked])
    quantiles[:, is_ranked] = quantiles_among_donors(numbers, n_rows)
    return RowExplanation(
        contributions,
        errors,
        responses[n_rows:].mean(axis=0),
        responses[:n_rows],
        given.model.classes,
        given.feature_names,
        _own_values(features, n_rows),
        response,
        n_donors,
        n_given,
        index,
        quantiles,
    )


class ModelAndRows(NamedTuple):
    """What `explain_rows` and `find_interactions` were given, once it is read."""

    model: Model
    X: Matrix  # as that model takes it
    column_names: Array
    column_features: Array
    feature_names: Array

    def predict(self, n_jobs: int | None) -> Array:
        """Return the probabilities of X, of shape (n_rows, n_classes)."""
        folds, n_classes = np.zeros(self.X.shape[0], np.intp), len(self.model.classes)
        models = [partial(probabilities, self.model)]
        return predict_rows(models, folds, self.X, n_classes, n_jobs)

    def walker(
        self, X: Matrix, responses: Array, transform: Callable[[Array], Array]
    ) -> Walker:
        """Walk among rows whose `responses` are a `transform` of the probabilities."""
        models = [partial(_respond, self.model, transform)]
        folds = np.zeros(len(responses), dtype=np.intp)
        return Walker(models, folds, X, self.column_features, responses)

    def check_work(self, n_predictions: int, n_held: int, remedy: str) -> None:
        """Refuse too many predictions in all, or `n_held` in memory at once."""
        check_size(n_predictions, _MAX_PREDICTIONS, "predictions", remedy)
        check_mixing(self.X, n_predictions, remedy)
        check_size(
            n_held * len(self.model.classes),
            MAX_HELD_VALUES,
            "probabilities at once",
            "Lower n_draws, or join columns with feature_groups.",
        )


def read_model_and_rows(
    estimator: Any, X: Matrix, feature_groups: Any, classes: Matrix
) -> ModelAndRows:
    """Read a fitted model for the rows X, which come from `as_container`."""
    model, known = read_predictor(estimator, X, classes=classes), column_names(X)
    if isinstance(X, list):  # texts have no columns until the pipeline makes some
        if not model.steps:
            raise ValueError(
                "Expected a 2D X, with a column for each feature; got a list of texts "
                "or other objects. Pass one row as [row]. To explain texts by their "
                "words, pass a pipeline that vectorizes them."
            )
        known = list(trace_columns(model, np.array([], dtype=object)).names)
        X = as_container(model.transform(X))
        model = read_model(model.final, model.classes)
    elif known is None and (stored := stored_columns(model.first)[1]) is not None:
        known = list(stored)
    names = known or [f"x{j}" for j in range(X.shape[1])]
    columns = np.array(list(map(str, names)), dtype=object)
    if is_auto(feature_groups):
        table = read_anything(X).for_display()
        feature_groups = correlated_columns(table.values, table.is_ordered)
    column_features = resolve_groups(feature_groups, X.shape[1], known)
    features = name_features(feature_groups, column_features, columns, known)
    return ModelAndRows(model, X, columns, column_features, features)


def check_options(n_draws: Any, n_jobs: Any, verbose: Any) -> None:
    """Check the parameters that `explain_rows` and `find_interactions` share."""
    check_number(n_draws, "n_draws", 2, integer=True)
    check_n_jobs(n_jobs)
    check_verbose(verbose)


def locate_row(result: RowExplanation, row: Any) -> int:
    """Check the position of a row, which may count from the end."""
    n_rows = len(result.predictions)
    check_number(row, "row", integer=True)
    if not -n_rows <= int(row) < n_rows:
        raise ValueError(
            f"row {row} is out of range: {n_rows} rows were explained. Give a position "
            f"from 0 to {n_rows - 1}, and not a label of the frame's index."
        )
    return int(row) % n_rows


def row_label(result: RowExplanation, row: int) -> str:
    """Name the row at some position by the index of X, if it has one."""
    return str(row if result.index is None else result.index[row : row + 1].tolist()[0])


def locate_class(result: RowExplanation, target: Any, row: int | None) -> int:
    """Find the class to speak of, for one row or for all."""
    if target is not None:
        return class_index(target, result.classes)
    if len(result.classes) == 2:
        return int(result.base[1] <= result.base[0])
    if row is None:
        return int(np.abs(result.contributions).sum(axis=(0, 2)).argmax())
    return int(result.predictions[row].argmax())


def spell_values(values: Array) -> list[str]:
    """Write some `feature_values`."""
    return [
        "" if x is None else name_levels([None if x != x else x])[0]
        for x in values.tolist()
    ]


def spell_response(value: float, response: str) -> str:
    """Write a probability in percent, so that a small one does not read as 0."""
    if response != "probability":
        return f"{value:z.2f}"
    rest = min(value, 1 - value)
    decimals = 1 if rest <= 0 else int(np.clip(-np.floor(np.log10(rest)) - 1, 1, 4))
    return f"{value:z.{decimals}%}"


def spell_start(result: RowExplanation) -> str:
    """Say what an explanation starts from."""
    if result.n_given == 1:
        return "the prediction for the reference row"
    part = f"{result.n_reference} of " if result.n_reference < result.n_given else ""
    return f"the mean prediction for {part}the {result.n_given:,} reference rows"


def _as_reference(rows: Matrix) -> Matrix:
    """Read the reference as X is read, but name it in a refusal."""
    try:
        return as_container(rows)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "reference must hold rows to compare with, such as X_train, and is read as "
            f"X is. {error}"
        ) from None


def _zero_probability(predictions: Array) -> float:
    """Choose what stands for a probability of 0 in the log-odds, and warn of it."""
    eps = float(np.finfo(predictions.dtype).eps)
    floor = max(smallest_probability(predictions), eps) / 2
    if predictions.min() <= 0:
        warn(
            "The model gives probabilities of exactly 0 or 1, whose log-odds are "
            f"infinite. A 0 is taken as {floor:.2g}, and the largest contributions "
            "depend on that. response='probability' has no such limit."
        )
    return floor


def _respond(model: Model, transform: Callable[[Array], Array], X: Matrix) -> Array:
    return transform(probabilities(model, X))


def _own_values(table: Table, n_rows: int) -> Array:
    """Return the first rows of `feature_columns` as the user would know them."""
    numbers = dense(table.values[:n_rows])
    values = numbers.astype(object if table.levels else float)
    for j, levels in table.levels.items():
        codes = np.nan_to_num(numbers[:, j], nan=-1).astype(np.intp)
        spelt = [x if table.is_ordered[j] or x is None else str(x) for x in levels]
        values[:, j] = np.array([*spelt, np.nan], object)[codes] if levels else None
    return values
