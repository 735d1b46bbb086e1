"""
A readable tree from a raw frame
================================

C4.5 takes text columns and missing values as they are. In these made-up loans, renters
default below one income and everyone else below another. One label in ten is wrong, and
one value in twenty is missing. Age and region have no effect.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from sklearn_discern import C45Classifier, ImportanceDisplay, TreeBenefitImportance

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": rng.integers(15, 90, 2000),
        "home": rng.choice(["own", "rent", "family"], 2000),
        "age": rng.integers(20, 70, 2000),
        "region": rng.choice(["north", "south", "east", "west"], 2000),
    }
)
at_risk = X["income"] < np.where(X["home"] == "rent", 60, 30)
y = np.where(at_risk ^ (rng.random(2000) < 0.1), "defaults", "repays")
X = X.mask(rng.random(X.shape) < 0.05)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = C45Classifier().fit(X_train, y_train)
print(model.export_text())

# %%
# Each leaf shows its training rows and, after the slash, its errors. They are fractions
# because a row with a missing value is divided among the branches.
#
# For a figure, Graphviz draws the same tree from this text.
print(model.export_graphviz(max_depth=1))

# %%
# Pruning removes the splits that do not help on new rows.
for confidence in None, 0.25:
    tree = C45Classifier(confidence=confidence).fit(X_train, y_train)
    accuracy = tree.score(X_test, y_test)
    print(f"{confidence=}: {tree.get_n_leaves()} leaves, test accuracy {accuracy:.3f}")

# %%
# Tree benefit says how much each column's splits separate the classes, here on rows
# that the tree has not seen.
benefit = TreeBenefitImportance.from_estimator(model, X_test, y_test)
ImportanceDisplay.from_estimator(benefit)
plt.show()
