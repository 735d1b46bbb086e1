"""
Why this payment was flagged, and which features act together
=============================================================

A pipeline takes text and gaps, and so do its explanations. They speak of your own
columns and values, and not of the encoded ones.
"""

# %%
# Fraud comes from new accounts, from those whose age is unknown, and at night. A large
# amount is a sign of it only at a gift-card shop. The browser means nothing.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.inspection import partial_dependence
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_discern import ExplanationDisplay, explain_rows, find_interactions

rng = np.random.default_rng(0)
n = 10_000
X = pd.DataFrame(
    {
        "amount": rng.lognormal(3, 1, n).round(2),
        "shop": rng.choice(["food", "fuel", "gift cards"], n),
        "account age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(900, size=n)),
        "hour": rng.integers(24, size=n),
        "browser": rng.choice(["A", "B"], n),
    }
)
risk = 2.5 * (X["account age"] < 100) + 1.5 * X["account age"].isna()
risk += 1.5 * (X["hour"] < 5) + 2 * (X["shop"] == "gift cards") * np.log(
    X["amount"] / 20
)
y = np.where(risk + rng.logistic(size=n) > 3, "fraud", "fine")

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
encode = make_column_transformer(
    (OneHotEncoder(), ["shop", "browser"]), remainder="passthrough"
)
booster = HistGradientBoostingClassifier(max_iter=60, max_depth=3, random_state=0)
model = make_pipeline(encode, booster).fit(X_train, y_train)

# %%
# Explain some payments against the training rows. Each keeps its index, and gets its
# three main reasons.
why = explain_rows(model, X_test[:150], X_train, random_state=0)
why.to_frame().query("predicted == 'fraud'").head()

# %%
# Draw the most suspicious one. The bars lead from the usual probability of fraud to
# this payment's.
worst = int(why.predictions[:, 1].argmax())
ExplanationDisplay.from_result(why, row=worst)

# %%
# The summary has the same figures, with their standard errors.
why.summary(worst)

# %%
# The swarm has a dot for every payment on each feature's lines. An unknown account age
# has a line of its own, as each shop has. The dots of the gift-card shop spread
# widely, so what that shop does must depend on something else.
ExplanationDisplay.from_result(why)

# %%
# It depends on the amount: that pair stands far above the rest.
find_interactions(model, X_test, random_state=0)

# %%
# Partial dependence shows how: the amount matters at the gift-card shop, and hardly at
# the others.
_, ax = plt.subplots(layout="constrained")
for shop, rows in X_test.groupby("shop"):
    curve = partial_dependence(model, rows, ["amount"], grid_resolution=20)
    ax.plot(curve["grid_values"][0], 100 * curve["average"][0], label=shop)
ax.set(xlabel="amount", ylabel="probability of fraud, in %")
ax.legend()
plt.show()
