"""Each feature's share of how well a classifier separates the classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._input.cases import check_groups
from .._input.containers import column_names, number_of_rows
from .._input.feature_groups import (
    correlated_columns,
    is_auto,
    name_features,
    resolve_groups,
)
from .._input.folds import check_cv
from .._input.labels import (
    Labels,
    check_labels,
    check_target,
    locate_labels,
    match_classes,
)
from .._input.options import check_n_jobs, check_number, check_verbose, listed
from .._input.sampling import sample_if_lazy
from .._input.slicing import as_container, take_rows
from .._input.table import Table, read_anything, read_table
from .._models.fitting import fit_model, ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import Model, read_model, seeded
from .._models.predictor import (
    check_classifier,
    has_probabilities,
    probabilities,
    warn_of_wrong_order,
)
from .._progress import run_tasks
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from . import _report as report
from ._default_model import (
    blank_unread_columns,
    fit_default_classifier,
    limit_training_rows,
    predict_from_values,
)
from ._effects import feature_columns
from ._sampling import HeldOut, Unfolded, rows_to_measure, unfold_rows, unit_weights
from ._shares import (
    Shares,
    check_share_work,
    class_separations,
    find_leaks,
    find_overfitted,
    measure_shares,
    pair_separations,
)
from ._walks import Walker, predict_rows


class SeparationImportance(ModelInspector):
    """Share out among the features how well any classifier separates the classes.

    A model's separation of a class is the mean probability that it gives that class
    on the class's own rows, less that on the other classes' rows. The mean over the
    classes is 0 for a useless model and 1 for a perfect one. Each feature gets its
    Shapley share of that, with a standard error, by class, and with a direction,
    and its movement: how far it moves the probabilities, whether or not that helps.

    The model is only asked for ``predict_proba``, on rows of the container and dtypes
    of X, so the results are in the columns of X. Read more in the
    :ref:`user guide <separation>`.

    Parameters
    ----------
    estimator : classifier, default=None
        Any classifier, pipeline or search. One without ``predict_proba`` is used
        through ``predict``. The default is histogram gradient boosting with equally
        weighted classes, which takes text, categories and NaN, and sets aside
        identifiers, dates and free text; for sparse input of more than 500 columns it
        is a logistic regression. The booster learns from at most 100,000 rows. For a
        fitted model, use :meth:`from_estimator`.
    cv : int, splitter or iterable of splits, default=3
        The folds. Each is measured with a clone that is fitted on the other rows. A
        number means shuffled, stratified folds, which keep whole any `groups` and
        copies of a row. None means 3. Not used for a fitted model.
    n_draws : int, default=4000
        The number of rows to draw, over all folds and equally from each class. Two
        rows of different classes make a walk, which costs a prediction for each
        feature in which they differ. A class gets at least four draws in each fold.
    feature_groups : "auto", list of lists or dict of lists, default=None
        Columns, by name or position, that change together and count as one feature.
        A dict names the groups. "auto" joins the columns whose ranks correlate above
        about 0.9, and names each group after its members.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The columns that hold categories, by name, position or mask. By default, those
        of text. The default model takes them as such. With any model, they have no
        direction, and :meth:`effect` lists their levels and does not bin them.
    classes : array-like of shape (n_classes,), default=None
        For a fitted model without ``classes_``, the label of each column of its
        probabilities. By default, the sorted labels of y.
    n_features_to_select : int or float, default=None
        The number, or fraction, of features that `transform` keeps. By default all.
    n_jobs : int, default=None
        The number of folds to fit, and of batches to predict, at once. The results do
        not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the draws, and an unfitted model that has no seed.
    verbose : int, default=0
        Whether to show progress bars, which need tqdm.

    Attributes
    ----------
    separation_ : float
        The model's separation, as a mean over the classes and any folds. Of more than
        ``5 * n_draws`` rows, that many are sampled.
    separation_interval_ : ndarray of shape (2,)
        The ends of its 95% confidence interval.
    separation_pvalue_ : float
        The one-sided p-value for a separation above zero: whether the model tells the
        classes apart at all. It is 1 if the separation is exactly 0.
    shares_ : ndarray of shape (n_features,)
        Each feature's share. They add up to `separation_`. A negative one means that
        the model's use of the feature does harm on these rows. For shares that are
        suspiciously large, see :attr:`is_leaking_`.
    standard_errors_ : ndarray of shape (n_features,)
        Their standard errors, from the sampling of the rows and from the draws.
    intervals_ : ndarray of shape (n_features, 2)
        The ends of their 95% confidence intervals.
    pvalues_ : ndarray of shape (n_features,)
        One-sided p-values for a share above zero, each for its own feature.
    movements_ : ndarray of shape (n_features,)
        The mean absolute change in probability when a feature takes the value that it
        has in a row of another class (half the sum over the classes). A large movement
        with no share is a sign of overfitting: see :attr:`is_overfitted_`.
    class_shares_ : ndarray of shape (n_classes, n_features)
        The shares of each class's separation. Their mean is `shares_`.
    class_standard_errors_ : ndarray of shape (n_classes, n_features)
        Their standard errors.
    pairwise_shares_ : ndarray of shape (n_classes, n_classes, n_features)
        The shares of each pair's separation. Their mean over pairs is `shares_`.
    directions_ : ndarray of shape (n_classes, n_features)
        1 if a higher value always raises that class's probability, -1 if it always
        lowers it, and between if it does both: 0 if its :meth:`effect` clearly turns
        back. Missing values are left out. NaN for categories, for groups, and for a
        feature whose values move nothing.
    feature_importances_ : ndarray of shape (`n_features_in_`,)
        The shares, clipped at 0 and scaled to sum to 1. The columns of a group divide
        its importance equally.
    importance_names_ : ndarray of shape (n_features,)
        The name of each feature: a column of X, or a group.
    feature_indices_ : ndarray of shape (`n_features_in_`,)
        The feature that each column belongs to, as a position in `importance_names_`.
    ranking_ : ndarray of shape (n_features,)
        The rank of each signed share, from 1. Ties go to the earlier feature.
    support_ : ndarray of shape (`n_features_in_`,)
        The mask of the selected columns.
    response_method_ : {"predict_proba", "predict"}
        What the model was asked for.
    classes_ : ndarray of shape (n_classes,)
        The classes that were measured.
    estimator_ : classifier
        The model that was given fitted, or a clone fitted on all rows.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    See Also
    --------
    ImportanceDisplay : Draws the shares, their intervals and directions.
    SensitivityDisplay : Draws the shares by class.
    EffectDisplay : Draws :meth:`effect`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_discern import SeparationImportance
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X[::2], y[::2])
    >>> found = SeparationImportance.from_estimator(tree, X[1::2], y[1::2])
    >>> round(found.separation_, 2)
    0.89
    >>> found.shares_.round(2)
    array([0.  , 0.  , 0.  , 0.89])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = 3,
        n_draws: int = 4000,
        feature_groups: Any = None,
        categorical_features: Any = "from_dtype",
        classes: Matrix = None,
        n_features_to_select: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.n_draws = n_draws
        self.feature_groups = feature_groups
        self.categorical_features = categorical_features
        self.classes = classes
        self.n_features_to_select = n_features_to_select
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Matrix = None,
        y: Matrix = None,
        *,
        sample_weight: Matrix = None,
        groups: Matrix = None,
        **params: Any,
    ) -> Self:
        """Inspect a fitted classifier, without refitting or changing it.

        Parameters
        ----------
        estimator : classifier, booster or callable
            Anything that predicts: a fitted classifier, pipeline or search, a
            ``lightgbm.Booster`` or ``xgboost.Booster``, or a function from rows to
            probabilities, where one column means the second of two classes.
        X : array-like of shape (n_samples, n_features)
            Rows that the model was not trained on, as it takes them: on its training
            rows, what it has memorised gets a share too. For a pipeline that takes a
            list of texts, the features are the columns that it makes of them.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights within their classes.
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a patient. The standard errors then
            count groups, and not rows, as independent. Copies of a row always count
            once: see :ref:`related_rows`.
        **params : dict
            Parameters of this class.

        Returns
        -------
        inspector : SeparationImportance
            A fitted instance, whose `estimator` is the frozen model.
        """
        return super().from_estimator(
            estimator, X, y, sample_weight=sample_weight, groups=groups, **params
        )

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
        **fit_params: Any,
    ) -> Self:
        """Measure the model on held-out folds, or if it is frozen, on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows as the model takes them. A Dask collection is sampled: see :ref:`dask`.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in fitting the model and within their classes in measuring
            it. A row is one observation to the standard errors, whatever its weight,
            unless X is a table of counts: see :ref:`related_rows`.
        groups : array-like of shape (n_samples,), default=None
            What each row belongs to, such as a patient. The folds keep a group whole,
            and the standard errors count groups, and not rows, as independent.
        **fit_params : dict
            Passed to the `fit` of an unfrozen `estimator`: as it requests them, if
            metadata routing is on. Those with a value a row are cut to each fold.

        Returns
        -------
        self : object
            The fitted inspector.
        """
        cv, rng = self._check_options(), check_random_state(self.random_state)
        sample = sample_if_lazy(X, y, sample_weight, groups, random_state=rng)
        X, y, sample_weight, groups = as_container(sample.X), *sample[1:4]
        cv, fit_params = sample.folds(cv), sample.params(fit_params)
        self._row_notes = list(sample.notes)
        if isinstance(X, list) and not (
            self._is_frozen and read_model(self.estimator).steps
        ):
            raise ValueError(
                "Expected a 2D X, with a column for each feature; got a list of texts "
                "or other objects. To measure their words, fit a pipeline that "
                "vectorizes them, and pass it with held-out texts to "
                "SeparationImportance.from_estimator."
            )
        y = check_target(y, number_of_rows(X))
        # Weights may be counts, so that the rows are more than they seem.
        is_split = isinstance(cv, int) and not self._is_frozen and sample_weight is None
        labels = check_labels(y, len(y), sample_weight, min_rows=cv if is_split else 2)
        if self._is_frozen:
            ignore_keywords(fit_params)
            self._inspect_frozen(X, labels, groups, rng)
        else:
            self._cross_fit(cv, X, y, labels, groups, fit_params, rng)
        return self

    def effect(self, feature: int | str) -> Summary:
        """Tabulate what each level of a feature contributes to each probability.

        This is a Shapley-style effect, measured where the level occurs. When a row
        and its donor swap this feature, each other feature has the value of one of
        the two. The effects are the numbers whose differences best match the changes
        in probability at those swaps, with a mean of zero over the rows.

        So a level is credited with part of what it does together with the values
        that accompany it. If features interact, that differs from setting the level
        in every row, for which see :func:`sklearn.inspection.partial_dependence`.

        A number or date with more than 12 values is cut into about ten quantile
        bins, or fewer if the rows are few. Of more than 100 categories, the rarest
        are joined.

        Parameters
        ----------
        feature : str or int
            A name or a position in `importance_names_`. A group must consist of the
            indicator columns of one category.

        Returns
        -------
        effect : Summary
            A line for each level or bin, and for missing values: its share of the
            rows, and a column for each class. NaN marks a level that was measured on
            fewer than 10 rows. The effects are printed in points, and stored as
            probabilities.
        """
        check_is_fitted(self)
        return report.effect_table(self, self._locate(feature))

    def summary(self) -> Summary:
        """Tabulate the shares and movements, best feature first.

        The notes name any feature that seems overfitted, or may be a leak. Shares are
        printed in points out of 100, as they are drawn. The table's ``columns`` and
        ``to_frame`` hold them from 0 to 1, as the attributes do.

        Returns
        -------
        summary : Summary
            The table of features. With more than two classes it has the sections
            "Share by class", "Direction by class" and "Class pairs".
        """
        check_is_fitted(self)
        return report.share_table(self)

    @property
    def is_overfitted_(self) -> Array:
        """Whether each feature moves your model much, and helps nothing detectably.

        A mask of shape (n_features,): see :ref:`safe_to_ship`. The default model, which
        is not yours to mend, marks none.
        """
        return self._is_overfitted

    @property
    def is_leaking_(self) -> Array:
        """The fewest features that hold nine tenths of an all but perfect model.

        A mask of shape (n_features,). All but perfect is an AUC of 0.99 for each class.
        One feature of five or more that holds as much of a separation of at least 0.5
        is marked too. A leak looks like that, and so do easy data.
        """
        return self._is_leaking

    def _findings(self) -> Findings:
        return report.findings_in_points(self)

    def _check_options(self) -> Any:
        """Check the parameters, and return the folds."""
        self._check_shared_parameters()
        check_number(self.n_draws, "n_draws", 1, integer=True)
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)
        if self.classes is not None and not self._is_frozen:
            raise ValueError(
                "classes names the outputs of a fitted model, in from_estimator. A "
                "model that is fitted here learns its classes from y: leave it out."
            )
        if self.estimator is not None and not self._is_frozen:
            check_classifier(read_model(self.estimator), fitted=False)
        if isinstance(self.cv, str):
            raise TypeError(
                f"cv must be a number of folds, a splitter or splits; got {self.cv!r}. "
                "To inspect a fitted model, use SeparationImportance.from_estimator."
            )
        return check_cv(self.cv, default=3)

    def _join_columns(self, table: Table, labels: Labels) -> Array:
        """Number the feature of each column, and refuse too much work on those."""
        joined = self.feature_groups
        if is_auto(joined):
            joined = correlated_columns(table.for_display().values, table.is_ordered)
        column_features = resolve_groups(joined, table.values.shape[1], table.names)
        check_share_work(
            table.values, column_features, len(labels.classes), self.n_draws
        )
        return column_features

    def _inspect_frozen(
        self, X: Matrix, labels: Labels, groups: Matrix, rng: np.random.RandomState
    ) -> None:
        """Measure a fitted model on the rows of X, or on a sample of them."""
        self.__dict__.pop("n_features_in_", None)
        groups = check_groups(groups, len(labels.codes))[1]
        model = self._read_frozen(X, labels.classes, self.classes)
        is_order_guessed = self.classes is None and model.own_classes is None
        is_known = match_classes(labels.classes, model.classes, needed=2) >= 0
        labels, outputs = labels.only(is_known), model.classes
        if len(absent := outputs[locate_labels(outputs, labels.classes) < 0]):
            self._row_notes.append(
                f"Class {listed(absent)} of the model has too few rows in y to be "
                "measured. The results refer to the other classes."
            )
        self._focus = _rarer_of_two(labels)
        rows, labels = rows_to_measure(labels, self.n_draws, rng)
        X, columns, known = take_rows(X, rows), self._columns(), column_names(X)
        if isinstance(X, list):  # texts have no columns until the pipeline makes some
            columns = Columns(trace_columns(model, columns.names).names, None)
            X, known = as_container(model.transform(X)), list(columns.names)
            model = read_model(model.final, model.labels)
        table = replace(read_anything(X, self.categorical_features), names=known)
        column_features = self._join_columns(table, labels)
        unfolded = unfold_rows(table, labels, None if groups is None else groups[rows])
        self._row_notes += unfolded.row_cases.notes()
        every = np.arange(len(unfolded.origins))
        held_out = unfolded.hold_out(labels, [every], self.n_draws, rng)
        self._measure([model], table, columns, column_features, labels, held_out, rng)
        if is_order_guessed:
            notes = warn_of_wrong_order(model, X, labels, unfolded.row_cases.ids)
            self._row_notes += notes
            self._is_overfitted &= not notes

    def _cross_fit(
        self,
        cv: Any,
        X: Matrix,
        y: Array,
        labels: Labels,
        groups: Matrix,
        params: dict[str, Any],
        rng: np.random.RandomState,
    ) -> None:
        """Fit a model for each fold, and measure it on the rows that it lacks."""
        if self.estimator is None and params:
            raise TypeError(
                f"fit got the parameters {listed(params)}, but the default model takes "
                "none. Pass an estimator that does."
            )
        read = read_table if self.estimator is None else read_anything
        table, seed = read(X, self.categorical_features), rng.randint(2**31 - 1)
        column_features = self._join_columns(table, labels)
        unfolded = unfold_rows(table, labels, groups)
        self._row_notes += [*table.notes(), *unfolded.row_cases.notes()]
        labels, folds = unfolded.split(cv, X, y, labels, seed)
        self._focus = _rarer_of_two(labels)
        trains, tests = map(list, zip(*folds, strict=True))
        held_out = unfolded.hold_out(labels, tests, self.n_draws, rng)
        models = (
            self._fit_default(table, labels, unfolded, trains, seed)
            if self.estimator is None
            else self._fit_given(X, y, labels, unfolded, trains, params, seed)
        )
        columns = self._columns()
        self._measure(models, table, columns, column_features, labels, held_out, rng)

    def _fit_given(
        self,
        X: Matrix,
        y: Array,
        labels: Labels,
        unfolded: Unfolded,
        trains: list[Array],
        params: dict[str, Any],
        seed: int,
    ) -> list[Model]:
        """Fit `estimator_`, and return a clone fitted on each set of unfolded rows."""
        is_seeded = self.random_state is not None
        given = read_model(seeded(self.estimator, seed if is_seeded else None))
        weights, groups = labels.weights, unfolded.row_cases.groups
        every = take_rows(X, np.arange(len(y)))  # a copy, which the model may write to
        model = self._fit_model(given, every, y, weights, params, groups)
        check_classifier(model, fitted=True)
        if model.own_classes is None and model.labels is None:
            raise TypeError(
                f"estimator must be a classifier, but {model.name} has no classes_ "
                "after fit. If it gives probabilities, fit it and use from_estimator."
            )
        weights = None if weights is None else unfolded.weights_each(weights)
        fit = partial(
            fit_model, given, X, y, weights=weights, groups=groups, params=params
        )
        tasks = [partial(fit, unfolded.origins[rows]) for rows in trains]
        return list(run_tasks(tasks, self.n_jobs, self.verbose, "Fitting", "model"))

    def _fit_default(
        self,
        table: Table,
        labels: Labels,
        unfolded: Unfolded,
        trains: list[Array],
        seed: int,
    ) -> list[Model]:
        """Do what `_fit_given` does, with the default model."""
        rng, codes = np.random.RandomState(seed), labels.codes[unfolded.origins]
        every = np.flatnonzero(codes >= 0)
        sets = [
            limit_training_rows(table.values, x, codes, rng) for x in [every, *trains]
        ]
        if len(sets[0]) < len(every):
            self._row_notes.append(
                f"Each model learnt from a sample of at most {len(sets[0]):,} of the "
                f"{len(every):,} rows, which thins the largest classes."
            )
        labels = labels._replace(weights=unfolded.weights_each(unit_weights(labels)))
        fit = partial(fit_default_classifier, table, labels, seed=seed)
        tasks = [
            partial(fit, unfolded.origins[x], unfolded.cases.take(x)) for x in sets
        ]
        whole, *models = run_tasks(tasks, self.n_jobs, self.verbose, "Fitting", "model")
        self._keep(whole, table.X)
        return models

    def _columns(self) -> Columns:
        names = self._user_names(self._model)
        return Columns(names, np.arange(len(names)))

    def _measure(
        self,
        models: list[Model],
        table: Table,
        columns: Columns,
        column_features: Array,
        labels: Labels,
        held_out: HeldOut,
        rng: np.random.RandomState,
    ) -> None:
        """Measure each fold's model on its held-out rows, and store the results."""
        self.classes_, self._has_categories = labels.classes, not table.is_plain
        table = shown = table.take(held_out.rows)
        X, values = table.X, table.values
        predict: Callable[..., Array] = probabilities
        if self.estimator is None:
            # The default model's table lacks the levels of flags and of non-features.
            shown = read_anything(X, self.categorical_features)
            X, predict = table.values, predict_from_values
            values = blank_unread_columns(table, models)
        predicts = [partial(predict, model, classes=labels.classes) for model in models]
        is_soft = all(map(has_probabilities, models))
        self.response_method_ = "predict_proba" if is_soft else "predict"
        n_classes, folds = len(labels.classes), held_out.folds
        responses = predict_rows(predicts, folds, X, n_classes, self.n_jobs)
        measured = measure_shares(
            Walker(predicts, folds, X, column_features, responses),
            values,
            feature_columns(shown, column_features, columns.names),
            held_out,
            self.n_draws,
            rng,
            self.n_jobs,
            self.verbose,
        )
        self._counts = np.bincount(labels.codes[np.unique(held_out.rows)])
        self._store(measured)
        names = name_features(
            self.feature_groups, column_features, columns.names, table.names
        )
        self._rank(columns._replace(names=names), column_features, list(table.aside))

    def _store(self, measured: Shares) -> None:
        """Set the attributes that have an entry for each feature, or one for all."""
        self.separation_ = measured.separation
        ends, pvalues = measured.separation_error.test(np.array([self.separation_]))
        self.separation_interval_ = ends[0].clip(-1, 1)
        self.separation_pvalue_ = float(pvalues[0])
        self.class_shares_ = class_separations(measured.parts)
        self.class_standard_errors_ = measured.class_errors
        self.pairwise_shares_ = pair_separations(measured.parts)
        self.shares_ = self.class_shares_.mean(axis=0)
        self.standard_errors_ = measured.errors.sizes
        self.intervals_, self.pvalues_ = measured.errors.test(self.shares_)
        self.movements_ = measured.movements
        self.directions_, self._effects = measured.directions, measured.effects
        self._is_overfitted = find_overfitted(self.shares_, self.pvalues_, measured)
        self._is_overfitted &= self.estimator is not None
        self._is_leaking = find_leaks(self.shares_, self.pvalues_, measured.is_perfect)

    def _rank(
        self, features: Columns, column_features: Array, aside: list[int]
    ) -> None:
        """Rank and select the features, then divide each among its columns.

        A feature whose columns were all set `aside` ranks last.
        """
        gains, self._sizes = np.maximum(self.shares_, 0), np.bincount(column_features)
        is_kept = np.isin(np.arange(len(gains)), np.delete(column_features, aside))
        ranked_by = np.where(is_kept, self.shares_, -np.inf)
        self._set_model_importances(gains / (gains.sum() or 1), features, ranked_by)
        self.feature_indices_ = column_features
        by_column = self.feature_importances_ / self._sizes
        self.feature_importances_ = by_column[column_features]
        self.support_ = self.support_[column_features]

    def _locate(self, feature: int | str) -> int:
        """Find a feature by its name or position."""
        names = self.importance_names_.tolist()
        positions = range(-len(names), len(names))
        if isinstance(feature, bool) or feature not in [*names, *positions]:
            raise ValueError(
                f"feature must be one of the {len(names)} importance_names_ "
                f"({listed(names)}), or a position among them; got {feature!r}."
            )
        return names.index(feature) if feature in names else int(feature) % len(names)


def _rarer_of_two(labels: Labels) -> int | None:
    """Choose the class that directions speak of: the rarer, and else the second."""
    totals = np.bincount(labels.codes + 1)[1:]
    return int(totals[1] <= totals[0]) if len(totals) == 2 else None
