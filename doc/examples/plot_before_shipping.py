"""
Audit a table and a model before shipping
=========================================

:func:`~sklearn_discern.audit_data` checks a table before a model learns from it, and
:func:`~sklearn_discern.audit_model` checks the model. Each gives a page that can be
sent to a colleague.
"""

# %%
# The flights are simulated. Delays come with late departures, bad weather and one
# carrier. Three things are wrong: the vouchers are handed out after a delay, the batch
# in which a record was loaded means nothing, and one airport's records are unreliable.
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from sklearn_discern import audit_data, audit_model

rng = np.random.default_rng(0)
n = 8000
X = pd.DataFrame(
    {
        "flight": np.arange(n),
        "hour": rng.integers(5, 24, n),
        "wind": rng.gamma(4, 3, n).round(),
        "carrier": pd.Categorical(rng.choice(["Alto", "Brisa", "Cirro"], n)),
        "airport": pd.Categorical(rng.choice(list("ABCDEFGHIJ"), n)),
        "batch": pd.Categorical([f"b{k}" for k in rng.integers(250, size=n)]),
    }
)
risk = 0.3 * X["hour"] + 0.2 * X["wind"] + 2 * (X["carrier"] == "Brisa")
is_late = risk + rng.logistic(size=n) > 9
train, test = slice(5000), slice(5000, None)
is_late[test] ^= (X["airport"][test] == "G") & (rng.random(3000) < 0.3)
X["vouchers"] = is_late * rng.integers(1, 9, n)
y = np.where(is_late, "late", "on time")

# %%
# The audit of the table names the leak. ``to_html()`` writes this page.
audit_data(X[train], y[train], random_state=0)

# %%
# We drop the leak and the identifier, and train. On later flights, the audit of the
# model names the overfitted column and the airport.
X = X.drop(columns=["flight", "vouchers"])
model = HistGradientBoostingClassifier(random_state=0).fit(X[train], y[train])
audit_model(model, X[test], y[test], random_state=0)
