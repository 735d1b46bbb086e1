"""The result of a comparative study."""

from dataclasses import dataclass

import numpy as np

from .._summary import Summary
from .._typing import Array

MEASURES = {
    "paper": "each method's own importance",
    "separation": "held-out separation",
}


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceComparison:
    """The result of :func:`compare_importances`.

    Attributes
    ----------
    names : list of str
        The methods.
    feature_names : ndarray of shape (n_features,)
        The features, as the methods saw them.
    classes : ndarray of shape (n_classes,)
        The class labels.
    train_error : ndarray of shape (n_methods,)
        The share of training rows misclassified, averaged over the folds. NaN for a
        method that has no classifier, such as DID.
    test_error : ndarray of shape (n_methods,)
        The same on the held-out rows.
    importances : ndarray of shape (n_methods, n_features)
        Importances that sum to 1, or are all zero. A method's own are scaled in each
        fold and averaged. Under separation they are the scaled `shares`, with 0 for
        any share whose 95% interval reaches down to zero.
    importances_std : ndarray of shape (n_methods, n_features)
        Their standard deviation over the folds.
    ranks : ndarray of shape (n_methods, n_features)
        1 for a method's most important feature. Ties share their average rank.
    agreement : ndarray of shape (n_methods, n_methods)
        Spearman's correlation between the methods' ranks; 0 if one ranks all alike.
    stability : ndarray of shape (n_methods,)
        The mean such correlation between a method's folds; NaN with one fold.
    consensus : ndarray of shape (n_features,)
        Each feature's rank by its mean rank among the methods `in_consensus`.
    per_class : dict of str to ndarray of shape (n_classes, n_features)
        For each method that has them, signed sensitivities, benefits or shares by
        class: the mean over the folds, with each row's largest magnitude scaled to 100.
        A category has no signed sensitivity, and gets NaN.
    measure : {"paper", "separation"}
        The measure that was used.
    test_balanced_error : ndarray of shape (n_methods,)
        The held-out error with every class counting alike. Chance is
        ``1 - 1 / n_classes``. This and the figures below are None in a study that was
        stored by version 0.1.0.
    balanced_error_margins : ndarray of shape (n_methods,)
        The half-width of its 95% interval.
    baseline_error : float
        The plain error of always guessing the largest class.
    separation : ndarray of shape (n_methods,)
        Each model's held-out separation: 0 if it is useless, and 1 if perfect.
    shares : ndarray of shape (n_methods, n_features)
        Each feature's signed share of that separation; NaN for a method that was
        measured in its own way.
    share_margins : ndarray of shape (n_methods, n_features)
        The half-widths of their 95% intervals: from the held-out rows, or from the
        spread between the folds if that is wider.
    in_consensus : ndarray of shape (n_methods,)
        False for a model that is no better than chance, unless no method is left.
    benefit_tables : tuple of str
        The entries of `per_class` whose signs mean help and harm, and not a direction.
    notes : tuple of str
        What a reader of the ranks should know, such as which rows were used, and how
        many were kept together as copies.
    """

    names: list[str]
    feature_names: Array
    classes: Array
    train_error: Array
    test_error: Array
    importances: Array
    importances_std: Array
    ranks: Array
    agreement: Array
    stability: Array
    consensus: Array
    per_class: dict[str, Array]
    measure: str = "paper"
    test_balanced_error: Array | None = None
    balanced_error_margins: Array | None = None
    baseline_error: float | None = None
    separation: Array | None = None
    shares: Array | None = None
    share_margins: Array | None = None
    in_consensus: Array | None = None
    benefit_tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def summary(self) -> Summary:
        """Tabulate the study.

        Returns
        -------
        summary : Summary
            The ranks, in consensus order, with the sections "Errors and stability",
            "Agreement", "Points of separation" if there are `shares`, and "By class:
            <name>" for each entry of `per_class` whose classes can differ.
        """
        order = np.argsort(self.consensus, kind="stable")
        ranks = [self.consensus[order], *self.ranks[:, order]]
        errors = {
            "train error": self.train_error,
            "test error": self.test_error,
            "stability": self.stability,
            "balanced test error": self.test_balanced_error,
            "separation": self.separation,
        }
        errors = {
            label: values for label, values in errors.items() if values is not None
        }
        # Two classes are separated from each other alone, and have the same shares.
        is_pair = self.measure == "separation" and len(self.classes) == 2
        by_class = {} if is_pair else self.per_class
        agreement = dict(zip(self.names, self.agreement, strict=True))
        return Summary(
            f"Ranks by {MEASURES[self.measure]} (1 is first; ties share their average)",
            self.feature_names[order],
            dict(zip(["consensus", *self.names], ranks, strict=True)),
            index_name="feature",
            decimals=1,
            notes=self.notes,
            sections=[
                Summary(
                    "Errors and stability", self.names, errors, index_name="method"
                ),
                Summary(
                    "Agreement",
                    self.names,
                    agreement,
                    index_name="method",
                    notes=[f"Rank correlations, by {MEASURES[self.measure]}."],
                ),
                *self._share_tables(order),
                *(self._class_table(name, order) for name in by_class),
            ],
        )

    def __repr__(self) -> str:
        best = self.feature_names[np.argsort(self.consensus, kind="stable")[:3]]
        return f"<ImportanceComparison of {self.names}, led by {best.tolist()}>"

    def _share_tables(self, order: Array) -> list[Summary]:
        if self.shares is None or self.share_margins is None:
            return []
        columns = {}
        for i in np.flatnonzero(~np.isnan(self.shares[:, 0])):
            columns[self.names[i]] = 100 * self.shares[i, order]
            columns[f"{self.names[i]} +/-"] = 100 * self.share_margins[i, order]
        table = Summary(
            "Points of separation",
            self.feature_names[order],
            columns,
            index_name="feature",
            decimals=1,
            notes=[
                "Held-out shares, with 95% intervals. A perfect model has 100 points."
            ],
        )
        return [table] if columns else []

    def _class_table(self, name: str, order: Array) -> Summary:
        note = (
            f"By {MEASURES[self.measure]}. Each class's largest is scaled to 100, "
            "however small it is."
        )
        return Summary(
            f"By class: {name}",
            self.feature_names[order],
            dict(zip(self.classes, self.per_class[name][:, order], strict=True)),
            index_name="feature",
            decimals=0,
            notes=[note],
        )
