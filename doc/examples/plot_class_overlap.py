"""
Which classes overlap, and why
==============================

A frame of loans goes in as it is, with text and missing values. Each cell shows how
well a pair of classes can be told apart, and the column that does most for it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from sklearn_discern import (
    DIDScorer,
    DiscernibilityDisplay,
    adjusted_did_score,
    did_score,
)
from sklearn_discern.datasets import make_overlapping_features

rng = np.random.default_rng(0)
status = rng.choice(
    ["early", "on time", "late", "lost"], 2000, p=[0.2, 0.6, 0.15, 0.05]
)
is_behind = np.isin(status, ["late", "lost"])
is_temporary = rng.random(2000) < np.where(status == "lost", 0.8, 0.1)
loans = pd.DataFrame(
    {
        "income": rng.normal(np.where(is_behind, 40_000, 60_000), 10_000),
        "age": rng.normal(np.where(status == "early", 45, 40), 10),
        "job": np.where(is_temporary, "temporary", "fixed"),
        "branch": rng.integers(50, size=2000).astype(str),
    }
)
loans.loc[::10, "income"] = np.nan

scorer = DIDScorer().fit(loans, status)
display = DiscernibilityDisplay.from_estimator(scorer)
scorer.summary()

# %%
# Nothing but age tells early payers from punctual ones, and it does so poorly. With
# more classes the cells hold only scores. These are the handwritten digits.
scorer = DIDScorer().fit(*load_digits(return_X_y=True))
display = DiscernibilityDisplay.from_estimator(scorer)

# %%
# On pure noise the paper's index climbs towards 1 as columns are added. The adjusted
# index stays at 0.
widths = [1, 3, 10, 30, 100, 300, 1000]
noise = [make_overlapping_features(separations=[0] * w, random_state=0) for w in widths]
_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.semilogx(widths, [did_score(*data) for data in noise], "o-", label="raw DID")
ax.semilogx(
    widths, [adjusted_did_score(*data) for data in noise], "s-", label="adjusted"
)
ax.set(xlabel="columns of noise", ylabel="score")
ax.legend()
plt.show()
