"""
Loadings and the discriminant report
====================================

The report of a fitted LDA on the wine data, as a statistics package would print it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sklearn_discern import (
    ImportanceDisplay,
    SelectionPathDisplay,
    StepwiseWilksSelector,
    StructureMatrixImportance,
)

X, y = load_wine(return_X_y=True, as_frame=True)
model = LinearDiscriminantAnalysis().fit(X, y)
report = StructureMatrixImportance.from_estimator(model, X, y)
print(report.summary())

# %%
# Proline has one of the largest loadings. It is measured in the hundreds, so by the
# model's coefficients it would seem not to matter.
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
ImportanceDisplay.from_estimator(report, ax=left)
ImportanceDisplay(abs(model.coef_).mean(axis=0), X.columns, label="mean |coef_|").plot(
    right
)
plt.show()

# %%
# Stepwise selection shows that a few features do nearly all the work.
display = SelectionPathDisplay.from_estimator(StepwiseWilksSelector().fit(X, y))
plt.show()
