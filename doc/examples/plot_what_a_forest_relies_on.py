"""
What a forest relies on, in rows
================================

Impurity importance credits every split, even one that only memorises the training
rows, so a column of random numbers can look nearly as good as a real one. Tree
benefit counts the errors that each feature avoids on rows that a tree has not seen,
and says in which class it avoids them.
"""

# %%
# Parcels arrive on time, late or damaged. Those that go by sea tend to be late, and
# fragile ones tend to be damaged. The other three columns mean nothing, but have
# many values to split on.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from sklearn_discern import SensitivityDisplay, TreeBenefitImportance

rng = np.random.default_rng(0)
n = 1500
X = pd.DataFrame(
    {
        "route": rng.choice(["air", "rail", "sea"], n),
        "fragile": rng.choice(["no", "yes"], n, p=[0.8, 0.2]),
        "price": rng.lognormal(3, 1, n),
        "postcode": rng.integers(1000, 9999, n),
        "hour": rng.integers(24, size=n),
    }
)
y = np.where(rng.random(n) < np.where(X["route"] == "sea", 0.8, 0.1), "late", "on time")
y[rng.random(n) < np.where(X["fragile"] == "yes", 0.75, 0.03)] = "damaged"

encode = make_column_transformer(
    (OrdinalEncoder(), ["route", "fragile"]), remainder="passthrough"
)
model = make_pipeline(encode, RandomForestClassifier(random_state=0)).fit(X, y)

# %%
# Inspect the fitted pipeline on each tree's out-of-bag rows. No test set is needed,
# and nothing is refitted.
benefit = TreeBenefitImportance.from_estimator(model, X, y, evaluation="oob")
benefit.summary()

# %%
# Impurity gives half of the credit to the three meaningless columns. Their benefit
# is negative: on unseen rows, a tree would make fewer errors without those splits.
names = benefit.importance_names_
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="tight")
# The encoder happens to keep the columns in their order.
left.barh(names, model[-1].feature_importances_, color="tab:gray")
left.set(title="Impurity importance", xlabel="share of the impurity removed")
right.barh(names, benefit.benefits_, xerr=benefit.benefits_std_)
right.axvline(0, color="black", linewidth=0.8)
right.set(title="Tree benefit", xlabel="out-of-bag errors avoided by a tree")
left.invert_yaxis()

# %%
# By class, the route finds the late parcels and the fragile flag the damaged ones.
# A tree with no split already gets every "on time" parcel right, so that class has
# only rows to lose.
SensitivityDisplay.from_estimator(benefit).ax_.set_title("Benefit by class")
plt.show()
