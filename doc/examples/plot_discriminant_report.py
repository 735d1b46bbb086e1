"""
The discriminant report and its plot
====================================

The report of a fitted LDA on the wine data, as a statistics package would print it,
and its importances as a selector on a raw frame.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_discern import (
    C45Classifier,
    CanonicalDisplay,
    ImportanceDisplay,
    SelectionPathDisplay,
    StepwiseWilksSelector,
    StructureMatrixImportance,
)

X, y = load_wine(return_X_y=True, as_frame=True)
y = "cultivar " + y.astype(str)
model = LinearDiscriminantAnalysis().fit(X, y)
report = StructureMatrixImportance.from_estimator(model, X, y)

# %%
# Two functions part the three cultivars. Flavanoids rise along the first, and proline
# and alcohol along the second.
CanonicalDisplay.from_estimator(report, X, y)
plt.show()

# %%
# The analysis classifies all of its own rows correctly. Leaving each row out in turn
# gives a fairer figure.
print(report.classification_table(X, y, leave_one_out=True))

# %%
# The summary holds every table that needs no rows.
print(report.summary())

# %%
# ``to_html()`` writes all of it for a word processor or a spreadsheet, and
# ``to_latex()`` for LaTeX. Here is one table, with its footnote.
print(report.summary().sections["Box's M"].to_latex())

# %%
# A column that others determine is left out of the analysis, and a note names it.
padded = X.assign(both_phenols=X["flavanoids"] + X["nonflavanoid_phenols"])
print(StructureMatrixImportance().fit(padded, y).summary().notes[-1])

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

# %%
# The importances take a frame as it comes. Here one column is text, and another has
# gaps. A grid search chooses how many columns to keep for a tree.
raw = X.assign(
    color_intensity=np.where(X["color_intensity"] > 4, "dark", "pale"),
    hue=X["hue"].mask(X.index % 8 == 0),
)
steps = [("keep", StructureMatrixImportance()), ("tree", C45Classifier())]
search = GridSearchCV(Pipeline(steps), {"keep__n_features_to_select": [2, 4, 8]})
selector = search.fit(raw, y).best_estimator_["keep"]
print(f"{search.best_score_:.1%} correct with", *selector.get_feature_names_out())

# %%
# Its report uses the complete rows, and names the encoded columns.
CanonicalDisplay.from_estimator(selector, raw, y)
plt.show()
