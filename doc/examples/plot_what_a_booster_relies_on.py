"""
What boosted trees rely on, when a class is rare
================================================

``HistGradientBoostingClassifier`` has no feature importance of its own. Tree benefit
gives it one, on held-out rows, without shuffling any column. It weighs the
classes equally, so a rare class counts as much as a common one.
"""

# %%
# About one payment in twenty is fraud, and one in thirteen is disputed. Fraud comes
# from new accounts and at night; disputes come with large amounts and from travel
# merchants. The browser and the card's number mean nothing.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from sklearn_discern import ImportanceDisplay, SensitivityDisplay, TreeBenefitImportance

rng = np.random.default_rng(0)
n = 8000
X = pd.DataFrame(
    {
        "amount": rng.lognormal(3, 1, n),
        "merchant": pd.Categorical(rng.choice(["food", "fuel", "toys", "travel"], n)),
        "account age": rng.exponential(400, n),
        "hour": rng.integers(24, size=n),
        "browser": pd.Categorical(rng.choice(list("ABCDEF"), n)),
        "card number": rng.integers(10_000, size=n),
    }
)
fraud = -5.5 + 4.5 * (X["account age"] < 50) + 2.5 * (X["hour"] < 5)
dispute = -9.5 + 1.7 * np.log(X["amount"]) + 2.5 * (X["merchant"] == "travel")
log_odds = np.column_stack([np.zeros(n), fraud, dispute]) + rng.gumbel(size=(n, 3))
y = np.array(["fine", "fraud", "disputed"])[log_odds.argmax(axis=1)]
X.loc[rng.random(n) < 0.1, "account age"] = np.nan

X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = HistGradientBoostingClassifier(max_iter=50, max_depth=4, random_state=0)
model.fit(X_train, y_train)

# %%
# The model takes the categories and the gaps as they are, and so does the inspector.
# The benefits add up to the model's separation: how much more probability it gives a
# class on that class's own rows than on the others'.
benefit = TreeBenefitImportance.from_estimator(model, X_test, y_test)
benefit.summary()

# %%
# The four real columns carry nearly all of it.
ImportanceDisplay.from_estimator(benefit)

# %%
# By class, the account's age and the hour pick out fraud, and the amount and the
# merchant pick out disputes. A cell says how much a column helps to tell that class
# from the rest. It does not say whether high or low values point to the class.
SensitivityDisplay.from_estimator(benefit)
plt.show()
