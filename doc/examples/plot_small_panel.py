"""
A small panel from wide data
============================

A study has measured 2,000 genes in 150 patients, and wants a few that diagnose a
disease. With so many columns, some will separate the patients by luck. This example
chooses a panel, sees which of its genes to trust, and measures its accuracy honestly.

The data are simulated, so the truth is known. The disease shifts four pathways, and
each pathway drives three genes, named ``A1`` to ``D3``. The other genes are noise.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_discern import (
    DiscernibilitySelector,
    DiscernibilitySelectorCV,
    SelectionPathDisplay,
)

rng = np.random.default_rng(0)
names = [f"{pathway}{i}" for pathway in "ABCD" for i in (1, 2, 3)]
names += [f"noise {i}" for i in range(1988)]


def measure(n_patients):
    """Return the genes of some patients, and who is ill."""
    ill = np.arange(n_patients) % 2
    pathways = rng.normal(size=(n_patients, 4)) + np.outer(ill, [1.5, 1.2, 1.0, 0.7])
    genes = rng.normal(size=(n_patients, 2000))
    genes[:, :12] = pathways.repeat(3, axis=1) + 0.4 * genes[:, :12]
    return pd.DataFrame(genes, columns=names), ill


X, y = measure(150)

# %%
# The selector searches once in each of five folds, and keeps the smallest panel that
# does about as well as the best on the held-out patients. A gene that few folds took
# is either luck, or one of several that would do. In the second case the table names
# the genes that stood in for it.
selector = DiscernibilitySelectorCV(max_features=20, criterion="discriminant")
print(selector.fit(X, y).summary())
SelectionPathDisplay.from_estimator(selector)
plt.show()

# %%
# How good is such a panel? A common mistake is to select on all the patients, and to
# cross-validate only the classifier. The held-out patients have then helped to choose
# the genes, and a larger panel looks better the more noise it holds. An honest
# estimate repeats the selection inside each fold. New patients show which is right.
X_new, y_new = measure(1000)
large = DiscernibilitySelector(20, criterion="discriminant")
accuracies = {}
for label, step in ("chosen count", selector), ("20 genes", large):
    model = make_pipeline(step, LogisticRegression()).fit(X, y)
    accuracies[label] = {
        "selected once": cross_val_score(model[-1], step.transform(X), y).mean(),
        "selected in each fold": cross_val_score(model, X, y).mean(),
        "new patients": model.score(X_new, y_new),
    }
print(pd.DataFrame(accuracies).round(2))
