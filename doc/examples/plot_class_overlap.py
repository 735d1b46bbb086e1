"""
Which classes overlap, and why raw DID misleads
===============================================

The adjusted DID of each pair of handwritten digits shows which ones a classifier is
likely to confuse.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from sklearn_discern import (
    DIDScorer,
    DiscernibilityDisplay,
    adjusted_did_score,
    did_score,
)
from sklearn_discern.datasets import make_overlapping_features

scorer = DIDScorer().fit(*load_digits(return_X_y=True))
display = DiscernibilityDisplay.from_estimator(scorer)
scorer.summary().to_frame("Class pairs").head()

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
