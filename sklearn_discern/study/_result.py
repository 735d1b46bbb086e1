"""The result of a comparative study."""

from dataclasses import dataclass

import numpy as np

from .._summary import Summary
from .._typing import Array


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
        The mean over the folds of importances that are scaled to sum to 1.
    importances_std : ndarray of shape (n_methods, n_features)
        Their standard deviation over the folds.
    ranks : ndarray of shape (n_methods, n_features)
        1 for a method's most important feature. Ties share their average rank.
    agreement : ndarray of shape (n_methods, n_methods)
        Spearman's correlation between the methods' ranks; 0 if one ranks all alike.
    stability : ndarray of shape (n_methods,)
        The mean such correlation between a method's folds; NaN with one fold.
    consensus : ndarray of shape (n_features,)
        Each feature's rank by its mean rank.
    per_class : dict of str to ndarray of shape (n_classes, n_features)
        For each method that has them, signed sensitivities or benefits by class:
        the mean over the folds, with each row's largest magnitude scaled to 100.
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

    def summary(self) -> Summary:
        """Tabulate the study.

        Returns
        -------
        summary : Summary
            The ranks, in consensus order, with the sections "Errors and stability",
            "Agreement", and "By class: <name>" for each entry of `per_class`.
        """
        order = np.argsort(self.consensus, kind="stable")
        ranks = [self.consensus[order], *self.ranks[:, order]]
        errors = {
            "train error": self.train_error,
            "test error": self.test_error,
            "stability": self.stability,
        }
        agreement = dict(zip(self.names, self.agreement, strict=True))
        return Summary(
            "Ranks (1 = most important; ties share their average)",
            self.feature_names[order],
            dict(zip(["consensus", *self.names], ranks, strict=True)),
            index_name="feature",
            decimals=1,
            sections=[
                Summary(
                    "Errors and stability", self.names, errors, index_name="method"
                ),
                Summary("Agreement", self.names, agreement, index_name="method"),
                *(self._class_table(name, order) for name in self.per_class),
            ],
        )

    def __repr__(self) -> str:
        best = self.feature_names[np.argsort(self.consensus, kind="stable")[:3]]
        return f"<ImportanceComparison of {self.names}, led by {best.tolist()}>"

    def _class_table(self, name: str, order: Array) -> Summary:
        return Summary(
            f"By class: {name}",
            self.feature_names[order],
            dict(zip(self.classes, self.per_class[name][:, order], strict=True)),
            index_name="feature",
            decimals=0,
        )
