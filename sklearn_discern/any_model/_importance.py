"""Each feature's share of how well a classifier separates the classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Findings, atomic
from .._input.cases import check_groups
from .._input.containers import column_names, number_of_rows
from .._input.feature_groups import name_groups, resolve_groups
from .._input.folds import check_cv
from .._input.labels import Labels, check_labels, check_target
from .._input.lazy import sample_if_lazy
from .._input.messages import listed
from .._input.options import check_n_jobs, check_number, check_verbose
from .._input.slicing import as_container, take_rows
from .._input.table import Table, read_anything, read_table
from .._models.class_order import warn_of_wrong_order
from .._models.fitting import fit_model, ignore_keywords
from .._models.inspector import ModelInspector
from .._models.lineage import Columns, trace_columns
from .._models.model import Model, read_model, seeded
from .._models.predictor import check_classifier, has_probabilities, probabilities
from .._progress import run_tasks
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from . import _report as report
from ._default_model import (
    DefaultModel,
    fit_default_model,
    limit_training_rows,
)
from ._held_out import Observations, known_classes, thin_rows, unit_weights
from ._measure import Separation, check_work, measure
from ._shares import class_separations, pair_separations
from ._suspects import leaking, overfitted
from ._walks import Pool

_DEFAULT_FOLDS = 3

_TEXTS = (
    "Expected a 2D X, with a column for each feature; got a list of texts or other "
    "objects. To measure their words, fit a pipeline that vectorizes them, and pass it "
    "with held-out texts to SeparationImportance.from_estimator."
)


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
    feature_groups : list of lists or dict of lists, default=None
        Columns, by name or position, that change together and count as one feature.
        A dict names the groups.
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
        classes apart at all. See :ref:`drift` for its use as a test of drift.
    shares_ : ndarray of shape (n_features,)
        Each feature's share. They add up to `separation_`. A negative one means that
        the model's use of the feature does harm on these rows.
    standard_errors_ : ndarray of shape (n_features,)
        Their standard errors, from the sampling of the rows and from the draws.
    intervals_ : ndarray of shape (n_features, 2)
        The ends of their 95% confidence intervals.
    pvalues_ : ndarray of shape (n_features,)
        One-sided p-values for a share above zero, each for its own feature.
    movements_ : ndarray of shape (n_features,)
        The mean absolute change in probability when a feature takes the value that it
        has in a row of another class (half the sum over the classes). A large movement
        with no share is a sign of overfitting.
    class_shares_ : ndarray of shape (n_classes, n_features)
        The shares of each class's separation. Their mean is `shares_`.
    class_standard_errors_ : ndarray of shape (n_classes, n_features)
        Their standard errors.
    pairwise_shares_ : ndarray of shape (n_classes, n_classes, n_features)
        The shares of each pair's separation. Their mean over pairs is `shares_`.
    directions_ : ndarray of shape (n_classes, n_features)
        1 if a higher value always raises that class's probability, -1 if it always
        lowers it, and between if it does both: 0 if its :meth:`effect` clearly turns
        back. Missing values are left out. NaN for categories and groups.
    feature_importances_ : ndarray of shape (`n_features_in_`,)
        The shares, clipped at 0 and scaled to sum to 1. The columns of a group divide
        its importance equally.
    importance_names_ : ndarray of shape (n_features,)
        The name of each feature: a column of X, or a group.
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

    _row_notes: tuple[str, ...] = ()  # a default for older pickles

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
        if not isinstance(estimator, FrozenEstimator):
            estimator = FrozenEstimator(estimator)
        return cls(estimator, **params).fit(X, y, sample_weight, groups=groups)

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
        self._row_notes = sample.notes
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.estimator is None
        return tags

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
        return check_cv(self.cv, _DEFAULT_FOLDS)

    def _check_work(self, table: Table, labels: Labels) -> Array:
        """Refuse too much work, and number the feature of each column."""
        groups = resolve_groups(self.feature_groups, table.values.shape[1], table.names)
        check_work(
            table.values, int(groups.max()) + 1, len(labels.classes), self.n_draws
        )
        return groups

    def _inspect_frozen(
        self, X: Matrix, labels: Labels, groups: Matrix, rng: np.random.RandomState
    ) -> None:
        """Measure a fitted model on the rows of X, or on a sample of them."""
        if isinstance(X, list) and not read_model(self.estimator).steps:
            raise ValueError(_TEXTS)
        self.__dict__.pop("n_features_in_", None)
        groups = check_groups(groups, len(labels.codes))[1]
        model = self._read_frozen(X, labels.classes, self.classes)
        is_guessed = self.classes is None and model.own_classes is None
        labels = known_classes(labels, model.classes)
        self._focus = _rarer_of_two(labels)
        rows, labels = thin_rows(labels, self.n_draws, rng)
        X, columns = take_rows(X, rows), self._columns()
        known = column_names(X)
        if isinstance(X, list):  # texts have no columns until the pipeline makes some
            columns = Columns(trace_columns(model, columns.names).names, None)
            X, known = as_container(model.transform(X)), list(columns.names)
            model = read_model(model.final, model.labels)
        table = replace(read_anything(X, self.categorical_features), names=known)
        seen = Observations.of(table, labels, None if groups is None else groups[rows])
        self._has_categories = bool(table.levels)
        self._row_notes += tuple(seen.given.notes())
        every = [np.arange(len(seen.origins))]
        pool, cases = seen.pool(labels, every, self.n_draws, rng)
        table = table.take(seen.origins[pool.rows])
        self._inspect(
            self._ask([model], labels), table, columns, labels, pool, cases, rng
        )
        if is_guessed:
            pooled = Labels(labels.classes, pool.codes, pool.weights)
            notes = warn_of_wrong_order(model, table.X, pooled, cases)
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
        if isinstance(X, list):
            raise ValueError(_TEXTS)
        if self.estimator is None and params:
            raise TypeError(
                f"fit got the parameters {listed(params)}, but the default model takes "
                "none. Pass an estimator that does."
            )
        read = read_table if self.estimator is None else read_anything
        table, seed = read(X, self.categorical_features), rng.randint(2**31 - 1)
        self._check_work(table, labels)
        seen = Observations.of(table, labels, groups)
        labels, folds = seen.split(cv, X, y, labels, seed)
        self._has_categories, self._focus = not table.is_plain, _rarer_of_two(labels)
        self._row_notes += (*table.notes(), *seen.given.notes())
        pool, cases = seen.pool(labels, [x for _, x in folds], self.n_draws, rng)
        rows, training = seen.origins[pool.rows], [x for x, _ in folds]
        pooled = table.take(rows)
        if self.estimator is None:
            fitted = self._fit_default(table, labels, seen, training, seed)
            models = [partial(x.predict, classes=labels.classes) for x in fitted]
            self.response_method_, values = "predict_proba", pooled.values
            if table.levels:
                is_read = np.zeros(values.shape[1], dtype=bool)
                is_read[np.concatenate([x.encoder.sources_ for x in fitted])] = True
                values = np.where(is_read, values, 0)
            pooled = replace(pooled, X=pooled.values, values=values)
            shown = read_anything(take_rows(X, rows), self.categorical_features)
        else:
            given = self._fit_given(X, y, labels, seen, training, params, seed)
            models, shown = self._ask(given, labels), pooled
        self._inspect(models, pooled, self._columns(), labels, pool, cases, rng, shown)

    def _ask(
        self, models: list[Model], labels: Labels
    ) -> list[Callable[[Matrix], Array]]:
        is_soft = all(map(has_probabilities, models))
        self.response_method_ = "predict_proba" if is_soft else "predict"
        return [partial(probabilities, x, classes=labels.classes) for x in models]

    def _fit_given(
        self,
        X: Matrix,
        y: Array,
        labels: Labels,
        seen: Observations,
        training: list[Array],
        params: dict[str, Any],
        seed: int,
    ) -> list[Model]:
        """Return a model for each set of observations, and fit `estimator_` on all."""
        is_seeded = self.random_state is not None
        given = read_model(seeded(self.estimator, seed if is_seeded else None))
        weights, groups = labels.weights, seen.given.groups
        every = take_rows(X, np.arange(len(y)))  # a copy, which the model may write to
        model = self._fit_model(given, every, y, weights, params, groups)
        check_classifier(model, fitted=True)
        if model.own_classes is None and model.labels is None:
            raise TypeError(
                f"estimator must be a classifier, but {model.name} has no classes_ "
                "after fit. If it gives probabilities, fit it and use from_estimator."
            )
        weights = None if weights is None else seen.spread(weights)
        fit = partial(
            fit_model, given, X, y, weights=weights, groups=groups, params=params
        )
        return self._fit_each(fit, [seen.origins[x] for x in training])

    def _fit_default(
        self,
        table: Table,
        labels: Labels,
        seen: Observations,
        training: list[Array],
        seed: int,
    ) -> list[DefaultModel]:
        """Do the same with the default model, whose folds take a table's values."""
        rng, codes = np.random.RandomState(seed), labels.codes[seen.origins]
        every, n_rows = np.arange(len(codes)), np.sum(codes >= 0)
        sets = [
            limit_training_rows(table.values, x, codes, rng) for x in [every, *training]
        ]
        if len(sets[0]) < n_rows:
            self._row_notes += (
                f"Each model learnt from a sample of at most {len(sets[0]):,} of the "
                f"{n_rows:,} rows, which thins the largest classes.",
            )
        labels = labels._replace(weights=seen.spread(unit_weights(labels)))
        fit = partial(fit_default_model, table, labels)
        tasks = [partial(fit, seen.origins[x], seen.cases.take(x), seed) for x in sets]
        last, *models = run_tasks(tasks, self.n_jobs, self.verbose, "Fitting", "model")
        self._keep(last.as_pipeline(), table.X)
        return models

    def _fit_each(self, fit: Any, sets: list[Array]) -> list[Model]:
        tasks = [partial(fit, rows) for rows in sets]
        return list(run_tasks(tasks, self.n_jobs, self.verbose, "Fitting", "model"))

    def _columns(self) -> Columns:
        names = self._user_names(self._model)
        return Columns(names, np.arange(len(names)))

    def _inspect(
        self,
        models: list[Callable[[Matrix], Array]],
        table: Table,
        columns: Columns,
        labels: Labels,
        pool: Pool,
        cases: Array,
        rng: np.random.RandomState,
        shown: Table | None = None,
    ) -> None:
        """Measure fitted models on the pool's rows, and store the results."""
        groups = self._check_work(table, labels)
        found = measure(
            models,
            table,
            (shown or table).for_display(),
            pool,
            cases,
            groups,
            columns.names,
            n_draws=self.n_draws,
            rng=rng,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.classes_ = labels.classes
        self._counts = np.bincount(
            pool.codes[np.unique(pool.rows, return_index=True)[1]]
        )
        self._store(found)
        features = name_groups(self.feature_groups, groups, columns.names, table.names)
        self._rank(columns._replace(names=features), groups, list(table.aside))

    def _store(self, found: Separation) -> None:
        self.separation_ = round(float(class_separations(found.means).mean()), 12) + 0.0
        ends, pvalues = found.error.test(np.array([self.separation_]))
        self.separation_interval_ = ends[0].clip(-1, 1)
        self.separation_pvalue_ = float(pvalues[0])
        self.class_shares_ = class_separations(found.changes)
        self.class_standard_errors_ = found.class_errors
        self.pairwise_shares_ = pair_separations(found.changes)
        self.shares_ = self.class_shares_.mean(axis=0)
        self.standard_errors_ = found.errors.sizes
        self.intervals_, self.pvalues_ = found.errors.test(self.shares_)
        self.movements_ = found.movements
        self._is_overfitted = overfitted(
            self.shares_,
            found.errors.sizes,
            self.pvalues_,
            found.movements,
            found.doubt,
        )
        self._is_leaking = leaking(self.shares_, self.pvalues_)
        self.directions_, self._effects = found.directions, found.effects
        self._n_wrong = found.n_wrong

    def _rank(self, features: Columns, groups: Array, aside: list[int]) -> None:
        """Rank and select the features, then hand their importance to their columns."""
        gains = np.maximum(self.shares_, 0)
        is_kept = np.isin(np.arange(len(gains)), np.delete(groups, aside))
        ranked_by = np.where(is_kept, self.shares_, -np.inf)
        self._set_model_importances(gains / (gains.sum() or 1), features, ranked_by)
        self._groups, self._sizes = groups, np.bincount(groups)
        self.feature_importances_ = (self.feature_importances_ / self._sizes)[groups]
        self.support_ = self.support_[groups]

    def _locate(self, feature: int | str) -> int:
        """Find a feature by its name or position."""
        names = self.importance_names_.tolist()
        if isinstance(feature, str) and feature in names:
            return names.index(feature)
        is_position = isinstance(feature, Integral) and not isinstance(feature, bool)
        if is_position and -len(names) <= int(feature) < len(names):
            return int(feature) % len(names)
        raise ValueError(
            f"feature must be one of the {len(names)} importance_names_ "
            f"({listed(names)}), or a position among them; got {feature!r}."
        )


def _rarer_of_two(labels: Labels) -> int | None:
    """Choose the class that directions speak of: the rarer, and else the second."""
    totals = np.bincount(labels.codes + 1)[1:]
    return int(totals[1] <= totals[0]) if len(totals) == 2 else None
