"""
Has production drifted, and does it matter?
===========================================

:func:`~sklearn_discern.audit_drift` compares each month's rows with a reference. With
the model, it tells a harmless change from one that puts the predictions at stake.
"""

# %%
# The orders are simulated. A parcel's postage follows from its weight, and heavy
# parcels of little value are sent back most often.
import numpy as np
import pandas as pd

from sklearn_discern import C45Classifier, audit_drift

rng = np.random.default_rng(0)


def orders(n, by_app=0.3):
    weight = rng.lognormal(0, 0.6, n).round(2)
    shares = [by_app, 0.9 - by_app, 0.1]
    return pd.DataFrame(
        {
            "weight": weight,
            "postage": (3 + 2 * weight + rng.normal(0, 0.6, n)).round(2),
            "channel": rng.choice(["app", "web", "phone"], n, p=shares),
            "items": 1 + rng.poisson(1, n),
            "value": rng.lognormal(3.5, 0.8, n).round(2),
        }
    )


def is_returned(X):
    return np.log(X["weight"] / X["value"]) + rng.logistic(0, 0.3, len(X)) > -3


training, reference = orders(3000), orders(3000)
model = C45Classifier(min_samples_leaf=30).fit(training, is_returned(training))
y = is_returned(reference)

# %%
# January is quiet. In February more orders come through the app, which the model
# ignores. In March a faulty join gives each order the postage of another, which leaves
# every single column as it was. In April the value arrives in cents.
months = {
    "January": orders(1500),
    "February": orders(1500, by_app=0.55),
    "March": orders(1500).assign(postage=orders(1500)["postage"]),
    "April": orders(1500, by_app=0.55).eval("value = 100 * value"),
}
reports = {
    month: audit_drift(reference, rows, model=model, y=y, random_state=0)
    for month, rows in months.items()
}
for month, report in reports.items():
    level, columns = report.to_frame().loc["drift", ["level", "columns"]]
    stake = report.to_frame("Columns")["at stake"].sum()
    print(f"{month:9} {level:8} {stake:4.0%} at stake  {columns}")

# %%
# This is the page for April, as ``to_html()`` writes it.
reports["April"]
