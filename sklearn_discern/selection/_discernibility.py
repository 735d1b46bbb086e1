"""Forward selection of the features that make the classes discernible."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._base import Selector, atomic
from .._engine.threads import serial_blas
from .._input.cases import one_row_each
from .._input.containers import input_names
from .._input.gaps import have_deciding_gaps, warn_of_leaking_gaps
from .._input.options import (
    check_choice,
    check_number,
    listed,
    resolve_count,
    resolve_n_features,
    warn,
)
from .._input.sampling import sample_if_lazy
from .._progress import progress_bar
from .._summary import Summary
from .._typing import Array, Matrix, Seed
from ._data import SelectionData
from ._did_criterion import DIDCriterion
from ._discriminant_criterion import DiscriminantCriterion
from ._effects import describe_effect
from ._false_picks import admitted, approximate_expected_false, expected_false
from ._neighbors_criterion import NeighborsCriterion
from ._report import bound_notes, search_summary
from ._search import Criterion, ForwardSearch

CRITERIA: dict[str, type[Criterion]] = {
    "neighbors": NeighborsCriterion,
    "discriminant": DiscriminantCriterion,
    "did": DIDCriterion,
}


class SubsetSelector(Selector):
    """What the two discernibility selectors share."""

    __metadata_request__fit = {"groups": True}

    max_false_picks: float | None

    def _admit(self, data: SelectionData) -> Array | None:
        """Set `expected_false_` by shuffling. Mask the features within any bound."""
        if (bound := self.max_false_picks) is not None:
            check_number(bound, "max_false_picks", 0, closed="neither")
        self.expected_false_ = false = expected_false(data, bound)
        if bound is None:
            return None
        if false.min() > bound:
            rest = "only the columns in keep are" if data.kept else "nothing is"
            warn(
                f"No column is within max_false_picks={bound:g}, so {rest} selected. "
                f"By chance, {false.min():.3g} noise columns are expected to look as "
                "related to the class as the best one. Raise the bound, or add rows."
            )
        return admitted(data, false, bound)

    def _set_selection(
        self, data: SelectionData, features: list[int], notes: list[str]
    ) -> None:
        """Store the features' columns and the notes. This makes `self` fitted."""
        self.indices_ = data.columns(features)
        if data.rows.has_nan and features:
            rows = one_row_each(data.cases, data.rows.codes, np.random.RandomState(0))
            values = data.rows.X[:, self.indices_][rows]
            is_leak = have_deciding_gaps(values, data.rows.codes[rows])
            warn_of_leaking_gaps(self.indices_[is_leak], data.table.names)
        self._effects = [describe_effect(data, j) for j in self.indices_]
        self._notes = [*notes, *data.table.notes(), *data.cases.notes()]
        self._keep_columns(data.table)
        self.support_ = np.isin(data.feature_of, features)


class DiscernibilitySelector(SubsetSelector):
    """Select features one after another, by how discernible they make the classes.

    Each step adds the feature that helps most beside those already chosen, so the
    search passes over redundant features and finds interacting ones. It standardizes
    the columns itself, takes categories and NaN, and sets aside identifiers, dates and
    free text. See :ref:`selection`.

    Parameters
    ----------
    n_features_to_select : "auto", int or float, default="auto"
        How many features to select, as a count or a fraction. A group counts as one
        feature, and those in `keep` count too. "auto" stops when no gain exceeds
        what the best of so many noise features would reach; if none ever does, it
        selects one feature and warns.
    criterion : {"neighbors", "discriminant", "did"}, default="neighbors"
        "neighbors" is the class-balanced mean of ``log(0.05 + s)``, where ``s`` is
        the share of a row's own class in a soft sphere around it. It sees classes of
        any shape. "discriminant" is one minus the mean over pairs of classes of
        ``exp(-D**2 / 8)``, where ``D`` is their Mahalanobis distance. It sees what a
        linear model does, and is much the fastest. "did" is the adjusted DID of the
        standardized subset, which sees only class centres.
    max_false_picks : float, default=None
        If set, only columns whose `expected_false_` is at most this may enter, so that
        on average at most this many picks are noise. The search ends when they run
        out, and may select nothing. Columns in `keep` are outside the bound, and a
        feature that helps only in a pair is not admitted. See :ref:`panel`.
    feature_groups : list of lists, or dict of lists, default=None
        Columns that enter together, such as those of a one-hot encoding, by position
        or by name. Any other column is a feature of its own.
    keep : int, str or list of them, or boolean mask, default=None
        Columns that enter first, with their groups, whatever they gain.
    categorical_features : "from_dtype", list, boolean mask or None, \
default="from_dtype"
        The columns that hold categories, by position or by name. "from_dtype" takes
        those of text and of string categories. Each is one feature.
    sample_size : int, float or None, default=4000
        "neighbors" and "did" search on about this many rows, or this fraction,
        thinning the largest classes first. None uses every row, as "discriminant"
        always does. Time is linear in it.
    n_jobs : int, default=None
        The number of threads. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of rows.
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
        share one value. "neighbors" is at most ``log(1.05)``, and the others at most 1.
    chance_score_ : float
        The criterion of no feature at all.
    entry_steps_ : ndarray of shape (n_selected,)
        The step, from 1, at which each of those columns entered. Two features share
        a step if they entered as an interacting pair.
    expected_false_ : ndarray of shape (n_features,)
        How many noise columns are expected to look as related to the class as each
        column does by itself. Among any picks whose values are at most e, at most e
        are noise on average. It is found by shuffling the labels if there are `groups`
        or `max_false_picks`, and otherwise from the chi-squared distribution.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a data frame with string names.

    See Also
    --------
    DiscernibilitySelectorCV : Chooses the count on held-out rows.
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
        max_false_picks: float | None = None,
        feature_groups: Any = None,
        keep: Any = None,
        categorical_features: Any = "from_dtype",
        sample_size: float | None = 4000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.criterion = criterion
        self.max_false_picks = max_false_picks
        self.feature_groups = feature_groups
        self.keep = keep
        self.categorical_features = categorical_features
        self.sample_size = sample_size
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self,
        X: Matrix,
        y: Matrix,
        sample_weight: Matrix = None,
        *,
        groups: Matrix = None,
    ) -> Self:
        """Search for the features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. NaN marks a missing value. Of a Dask collection, a sample is
            used: see :ref:`dask`.
        y : array-like of shape (n_samples,)
            Their classes. A class of one row is left out, with a warning.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequencies: a weight of 2 counts as two rows.
        groups : array-like of shape (n_samples,), default=None
            Labels, such as subjects, whose rows are not independent. Evidence is
            then counted by group. See :ref:`related_rows`.

        Returns
        -------
        self : DiscernibilitySelector
            The fitted selector.
        """
        check_choice(self.criterion, "criterion", list(CRITERIA))
        sample = sample_if_lazy(
            X, y, sample_weight, groups, random_state=self.random_state
        )
        data = SelectionData.read(self, *sample[:4])
        count = self._count(data)
        size = resolve_count(self.sample_size, "sample_size", len(data.rows.codes))
        rng = check_random_state(self.random_state)
        # Shuffles cost more than a quick search, so they are kept for where they count.
        needs_shuffles = self.max_false_picks is not None or data.has_groups

        scores = []
        bar = progress_bar(self.verbose, count, "Selecting", unit="feature")
        with bar as advance, serial_blas():
            allowed = self._admit(data) if needs_shuffles else None
            criterion = CRITERIA[self.criterion]
            search = ForwardSearch(data, criterion, count, size, rng, allowed)
            self.chance_score_ = search.criterion.score
            for _ in search:
                scores.append(search.criterion.score)
                advance()
        if not needs_shuffles:
            self.expected_false_ = approximate_expected_false(
                search.unscreened, len(data.feature_of)
            )
        selected = search.selected
        if search.found_nothing and selected:
            warn_of_noise(
                "No feature gains significantly",
                "Only the best one is selected: set n_features_to_select to get more.",
            )
        elif search.took_constants and len(selected) < data.n_features:
            warn(
                f"Only {len(search.statistics.z.widths)} features vary, so selecting "
                f"{len(selected)} takes some that are constant or set aside. Lower "
                "n_features_to_select."
            )

        widths = np.bincount(data.feature_of)[selected]
        self.scores_ = np.repeat(np.array(scores, dtype=float), widths)
        self.entry_steps_ = np.repeat(np.array(search.steps, dtype=np.intp), widths)
        n_offered = data.n_features if allowed is None else int(allowed.sum())
        ran_out = n_offered <= len(selected) < (count or data.n_features)
        notes = [
            *self._search_notes(search, data, ran_out),
            *bound_notes(self, ran_out),
            *sample.notes,
        ]
        self._set_selection(data, selected, notes)
        return self

    def summary(self) -> Summary:
        """Tabulate the selected columns, in order of entry.

        Returns
        -------
        summary : Summary
            Each column's position in X, the criterion once it had entered, its
            direction and effect size, and its `expected_false_`.
        """
        check_is_fitted(self)
        return search_summary(self)

    def _count(self, data: SelectionData) -> int | None:
        """Return how many features to select, or None to stop at chance."""
        wanted = self.n_features_to_select
        if isinstance(wanted, str):
            check_choice(wanted, "A string n_features_to_select", ("auto",))
            return None
        count = resolve_n_features(wanted, data.n_features)
        data.check_count(count, "n_features_to_select")
        return count

    def _search_notes(
        self, search: ForwardSearch, data: SelectionData, ran_out: bool
    ) -> list[str]:
        """Say what chance scores, which features came in pairs, and why it ended."""
        notes = [f"With no feature the score is {self.chance_score_:z.4f}."]
        for i in np.flatnonzero(np.diff(search.steps) == 0):
            pair = input_names(self)[data.columns(search.selected[i : i + 2])]
            notes.append(
                f"{listed(pair)} entered together, for what they gain jointly."
            )
        has_stopped = 0 < len(search.selected) < data.n_features and not ran_out
        if search.found_nothing and search.selected:
            notes.append("No feature gains more than noise would.")
        elif self.n_features_to_select == "auto" and has_stopped:
            notes.append("No further feature gains more than noise would.")
        return notes


def warn_of_noise(evidence: str, remedy: str) -> None:
    """Warn that a selection is not clearly better than chance."""
    warn(
        f"{evidence}, so the selection is not clearly better than chance, and may be "
        f"noise. {remedy}"
    )
