"""
What a forest relies on
=======================

Impurity importance credits every split, even one that only memorises the training
rows, so a column of random numbers can look nearly as good as a real one. Tree
benefit measures what each feature's splits achieve on rows that a tree has not seen,
and says for which class.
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
from sklearn.preprocessing import OneHotEncoder

from sklearn_discern import ImportanceDisplay, SensitivityDisplay, TreeBenefitImportance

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
    (OneHotEncoder(), ["route", "fragile"]), remainder="passthrough"
)
model = make_pipeline(encode, RandomForestClassifier(random_state=0)).fit(X, y)

# %%
# Given the training rows, tree benefit measures each tree on its out-of-bag rows. No
# test set is needed, and nothing is refitted. The one-hot columns are counted under
# the columns that they came from.
benefit = TreeBenefitImportance.from_estimator(model, X, y)
benefit.summary()

# %%
# Impurity gives half of the credit to the three meaningless columns. On unseen rows,
# their splits do nothing to separate the classes.
fig, (left, right) = plt.subplots(1, 2, figsize=(11, 3.2), layout="constrained")
names = [name.split("__")[1] for name in model[0].get_feature_names_out()]
impurity = pd.Series(model[-1].feature_importances_, names).sort_values()
left.barh(impurity.index, impurity, color="tab:gray")
left.set(title="Impurity importance", xlabel="share of the impurity removed")
ImportanceDisplay.from_estimator(benefit, ax=right)
right.set_title("Tree benefit")

# %%
# By class, the route picks out the late parcels and the fragile flag the damaged ones.
SensitivityDisplay.from_estimator(benefit)

# %%
# With no model of your own, it grows a small forest on the raw frame, and can select
# the columns for the next step of a pipeline.
selector = TreeBenefitImportance(n_features_to_select=2, random_state=0).fit(X, y)
print(selector.get_feature_names_out())
plt.show()
