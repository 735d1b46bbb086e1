"""
Which loans go bad, and what to do about it
===========================================

A lender has a model that predicts default, and a manager who asks what it has learnt.
The table is the usual kind: text columns, gaps, a branch code with many levels, and
few defaults. :class:`~sklearn_discern.SeparationImportance` answers in the table's own
columns, and says which answers are more than chance.

The data are simulated, so that the findings can be checked against the truth.
"""

# %%
# Default is likelier with much debt, with late payments, for loans that come through a
# broker, and where nobody recorded the income. Age, purpose and branch play no part.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_discern import EffectDisplay, ImportanceDisplay, SeparationImportance

rng = np.random.default_rng(0)
n = 10_000
income = rng.lognormal(10.6, 0.45, n).round(-2)
X = pd.DataFrame(
    {
        "age": rng.integers(21, 70, n),
        "income": np.where(rng.random(n) < 0.1, np.nan, income),
        "debt to income": rng.beta(2, 5, n).round(2),
        "late payments": rng.poisson(0.5, n),
        "channel": rng.choice(["branch", "broker", "online"], n, p=[0.45, 0.2, 0.35]),
        "purpose": rng.choice(["car", "home", "study", "other", None], n),
        "branch code": rng.choice([f"B{i:02}" for i in range(60)], n),
    }
)
risk = (
    -5.4
    + 4 * X["debt to income"]
    + 0.7 * X["late payments"]
    + 1.4 * (X["channel"] == "broker")
    + 2.3 * X["income"].isna()
)
y = np.where(rng.random(n) < expit(risk), "default", "repaid")
X.head()

# %%
# The model is an ordinary pipeline, which turns these 7 columns into 72.
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.5, stratify=y, random_state=0
)
encode = make_column_transformer(
    (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        make_column_selector(dtype_exclude="number"),
    ),
    remainder="passthrough",
)
booster = HistGradientBoostingClassifier(max_depth=3, max_iter=60, random_state=0)
model = make_pipeline(encode, booster).fit(X_train, y_train)

# %%
# What does the model rely on?
# ----------------------------
# Its separation is how much higher a probability of default it gives to the loans
# that went bad than to those that were repaid. On loans that it has not seen, that
# gap is shared out among the columns.
found = SeparationImportance.from_estimator(model, X_test, y_test, random_state=0)
found.summary()

# %%
# The four real causes stand out. The intervals of the other three include zero:
# whatever the model has learnt of them does not help on new loans. The marks say which
# way each cause points, or which of its levels matters.
ImportanceDisplay.from_estimator(found)

# %%
# Why income?
# -----------
# From its bar alone, it would be natural to conclude that the poor default more. The
# effect by level bears out the mark instead: the size of the income hardly matters, and
# its absence matters a lot.
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
EffectDisplay.from_estimator(found, "income", ax=left)
EffectDisplay.from_estimator(found, "channel", ax=right)
plt.show()

# %%
# What to do
# ----------
# So far this describes the model. The held-out loans themselves bear it out.
loans = pd.DataFrame(
    {
        "income": np.where(X_test["income"].isna(), "not recorded", "recorded"),
        "channel": np.where(X_test["channel"] == "broker", "broker", "own"),
        "default": y_test == "default",
    }
)
table = loans.groupby(["income", "channel"])["default"].agg(
    loans="size", defaults="sum", rate="mean"
)
table.round(2)

# %%
# One loan in ten has no recorded income, and those loans make up about four defaults
# in ten. The manager can ask for proof of income before approval, starting with the
# brokers, where such loans go bad most often. A trial on some applications would
# show how much of the loss that prevents, which no importance can.
