"""Forward selection of the features that make the classes discernible."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Selector, atomic
from .._engine.blocks import Rows
from .._engine.sampling import capped_quotas, stratified_sample
from .._engine.threads import serial_blas
from .._input.containers import column_names, input_names
from .._input.feature_groups import resolve_columns, resolve_groups
from .._input.messages import warn
from .._input.options import check_choice, resolve_count, resolve_n_features
from .._input.rows import check_pair_work, check_rows
from .._progress import progress_bar
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._column_statistics import ColumnStatistics, restore_bulk
from ._did_criterion import DIDCriterion
from ._neighbors_criterion import NeighborsCriterion
from ._search import Criterion, ForwardSearch
from ._table import Table, build_table


class DiscernibilitySelector(Selector):
    """Select features one after another, by how discernible they make the classes.

    Each step adds the feature that helps most beside those already chosen, so the
    search passes over redundant features and finds interacting ones. It fits no
    classifier, and standardizes the columns itself. See :ref:`selection`.

    Parameters
    ----------
    n_features_to_select : "auto", int or float, default="auto"
        How many features to select, as a count or a fraction. A group counts as one
        feature, and those in `keep` count too. "auto" stops when no gain exceeds
        what the best of so many noise features would reach; if none ever does, it
        selects one feature and warns.
    criterion : {"neighbors", "did"}, default="neighbors"
        "neighbors" is the class-balanced mean of ``log(0.05 + s)``, where ``s`` is
        the share of a row's own class in a soft sphere around it. "did" is the
        adjusted DID of the standardized subset, which sees only class centres.
    feature_groups : list of lists, or dict of lists, default=None
        Columns that enter together, such as those of a one-hot encoding, by position
        or by name. Any other column is a feature of its own.
    keep : int, str or list of them, or boolean mask, default=None
        Columns that enter first, with their groups, whatever they gain.
    sample_size : int, float or None, default=4000
        Search on about this many rows, or this fraction, thinning the largest
        classes first. None uses every row. Time is linear in it.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of rows, and the shuffles by which "did" measures chance.
    verbose : int, default=0
        If positive, show a progress bar. This needs the ``progress`` extra.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the selected columns.
    indices_ : ndarray of shape (n_selected,)
        The selected columns, in order of entry. Ties go to the lower index.
    scores_ : ndarray of shape (n_selected,)
        The criterion once each of those columns had entered. The columns of a group
        share one value. "neighbors" is at most ``log(1.05)``, and "did" at most 1.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a data frame with string names.

    See Also
    --------
    adjusted_did_classif : Scores each column alone.
    adjusted_did_test : Tests each column alone.

    Examples
    --------
    The class is the exclusive-or of two columns, each of which is useless alone:

    >>> import numpy as np
    >>> from sklearn_discern import DiscernibilitySelector
    >>> X = np.random.default_rng(0).normal(size=(600, 60))
    >>> y = (X[:, 7] > 0) ^ (X[:, 41] > 0)
    >>> DiscernibilitySelector().fit(X, y).indices_
    array([ 7, 41])
    """

    def __init__(
        self,
        n_features_to_select: float | str = "auto",
        *,
        criterion: str = "neighbors",
        feature_groups: Any = None,
        keep: Any = None,
        sample_size: float | None = 4000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.criterion = criterion
        self.feature_groups = feature_groups
        self.keep = keep
        self.sample_size = sample_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Matrix, y: Matrix, sample_weight: Matrix = None) -> Self:
        """Search for the features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN marks a missing value.
        y : array-like of shape (n_samples,)
            Their classes. A class of one row is left out, with a warning.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.

        Returns
        -------
        self : DiscernibilitySelector
            The fitted selector.
        """
        check_choice(self.criterion, "criterion", ("neighbors", "did"))
        rows, _ = check_rows(
            X, y, sample_weight, estimator=self, allow_nan=True, n_jobs=self.n_jobs
        )
        if self.criterion == "did":
            check_pair_work(rows)
        width, names = self.n_features_in_, column_names(X)
        groups = resolve_groups(self.feature_groups, width, names)
        forced = groups[resolve_columns(self.keep, "keep", width, names)]
        kept = list(dict.fromkeys(forced.tolist()))
        count = self._count(int(groups.max()) + 1, len(kept))

        path = {}
        bar = progress_bar(self.verbose, count, "Selecting", unit="feature")
        with bar as advance, serial_blas():
            for feature, score in self._search(rows, groups, kept, count):
                path[feature] = score
                advance()

        members = [np.flatnonzero(groups == feature) for feature in path]
        self.indices_ = np.concatenate(members)
        self.scores_ = np.repeat(list(path.values()), list(map(len, members)))
        self.support_ = np.isin(np.arange(width), self.indices_)
        return self

    def summary(self) -> Summary:
        """Tabulate the selected columns, in order of entry.

        Returns
        -------
        summary : Summary
            Each column's position in X, and the criterion once it had entered.
        """
        check_is_fitted(self)
        return Summary(
            f"Selected features, in order of entry (criterion: {self.criterion})",
            input_names(self)[self.indices_],
            {"column": self.indices_, "score": self.scores_},
            index_name="feature",
        )

    def _count(self, n_features: int, n_kept: int) -> int | None:
        """Return how many features to select, or None to stop at chance."""
        wanted = self.n_features_to_select
        if isinstance(wanted, str):
            check_choice(wanted, "A string n_features_to_select", ("auto",))
            return None
        count = resolve_n_features(wanted, n_features)
        if count < n_kept:
            raise ValueError(
                f"keep forces {n_kept} features in, but n_features_to_select allows "
                f"only {count}. It counts the kept features too: raise it."
            )
        return count

    def _search(
        self, rows: Rows, groups: Array, kept: list[int], count: int | None
    ) -> Iterator[tuple[int, float]]:
        """Yield each feature as it enters, with the criterion."""
        rng = check_random_state(self.random_state)
        size = resolve_count(self.sample_size, "sample_size", len(rows.codes))
        quotas = capped_quotas(rows.codes, size, at_least=5)
        sample = np.flatnonzero(stratified_sample(rows.codes, quotas, rng))
        table = build_table(rows, sample, groups, np.array(kept), count or len(kept))
        if self.criterion == "neighbors":
            restore_bulk(table)
        statistics = ColumnStatistics(table)
        criterion: Criterion = (
            DIDCriterion(table, self.n_jobs, rng)
            if self.criterion == "did"
            else NeighborsCriterion(statistics, self.n_jobs)
        )
        search = ForwardSearch(criterion, statistics)
        for feature in _features(search, table, int(groups.max()) + 1, kept, count):
            yield feature, criterion.score

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


def _features(
    search: ForwardSearch, table: Table, total: int, kept: list[int], count: int | None
) -> Iterator[int]:
    """Yield the kept features, then those found, then any constant ones needed."""
    for feature in kept:
        list(search.enter(np.flatnonzero(table.features == feature).tolist()))
        yield feature
    taken = list(kept)
    found = (
        search.while_gaining() if count is None else search.add_best(count - len(kept))
    )
    for position in found:
        taken.append(int(table.features[position]))
        yield taken[-1]
    if count is None and not taken:
        warn(
            "No feature tells the classes apart better than chance would. Only the "
            "best one is selected: set n_features_to_select to get more."
        )
        yield next((int(table.features[i]) for i in search.add_best(1)), 0)
    elif count is not None and len(taken) < count:
        constant = np.setdiff1d(np.arange(total), taken)[: count - len(taken)]
        if count < total:
            warn(
                f"Only {len(table.features)} features vary, so selecting {count} takes "
                "constant ones, in column order. Lower n_features_to_select."
            )
        yield from constant.tolist()
