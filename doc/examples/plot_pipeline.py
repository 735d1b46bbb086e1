"""
Select features in a grid search, and audit the table
=====================================================

The papers' four methods choose among the columns of a raw frame, inside a ``Pipeline``.
Run as a script, this also saves the page of an audit as ``audit.html``.
"""

# %%
# We give the wine data what real tables have: text, gaps and columns of noise.
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import sklearn_discern as sd

rng = np.random.default_rng(0)
X, y = load_wine(return_X_y=True, as_frame=True)
X["tint"] = np.where(X.pop("hue") > 0.8, "pale", "dark")
X.loc[::9, "proline"] = np.nan
X["shelf"] = rng.choice(list("ABCDEF"), len(X))
X["price"] = rng.lognormal(3, 1, len(X)).round(2)

# %%
# The search chooses the method, and how many columns to keep. Each method sees only
# the training rows of a fold, and passes the columns on as they are.
methods = [
    sd.DIDScorer(),
    sd.StructureMatrixImportance(),
    sd.PositionalSensitivity(random_state=0),
    sd.TreeBenefitImportance(random_state=0),
]
pipeline = Pipeline([("select", methods[0]), ("classify", sd.C45Classifier())])
grid = {"select": methods, "select__n_features_to_select": [2, 4]}
search = GridSearchCV(pipeline, grid).fit(X, y)

scores = pd.DataFrame(
    search.cv_results_["mean_test_score"].reshape(len(methods), -1),
    index=[type(method).__name__ for method in methods],
    columns=["accuracy with 2 columns", "with 4"],
)
print(scores.round(2), end="\n\n")
print("The best keeps", search.best_estimator_[0].get_feature_names_out(), end="\n\n")

# %%
# Now the table arrives with a bottle number, and with the cellar in which each wine was
# put once it had been identified. The audit names both as leaks.
cellar = y.map({0: "north", 1: "east", 2: "south"})
report = sd.audit_data(X.assign(bottle=X.index, cellar=cellar), y, random_state=0)
print(report)
if "__file__" in globals():  # run as a script, and not in the gallery
    Path("audit.html").write_text(report.to_html(), encoding="utf-8")
    print("\nSaved audit.html")
