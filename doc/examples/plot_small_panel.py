"""
A small panel from wide data
============================

A study has measured 2,000 genes in 100 patients, and wants a few that diagnose a
disease. With so many columns, some will separate the patients by luck. This example
chooses a panel with a bound on false picks, and reports a score that holds on new
patients.

The data are simulated, so the truth is known. The disease shifts eight genes, named
``true 0`` to ``true 7``. The other genes are noise.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from sklearn_discern import DiscernibilitySelectorCV, SelectionPathDisplay

rng = np.random.default_rng(0)
names = [f"true {i}" for i in range(8)] + [f"noise {i}" for i in range(1992)]


def measure(n_patients):
    """Return the genes of some patients, and who is ill."""
    ill = np.arange(n_patients) % 2
    genes = rng.normal(size=(n_patients, 2000))
    genes[:, :8] += np.outer(ill, np.linspace(1.2, 0.6, 8))
    return pd.DataFrame(genes, columns=names), ill


X, y = measure(100)

# %%
# By default the selector takes whatever helped on held-out patients. The pale bars are
# picks that noise could easily imitate, however many folds agreed on them.
free = DiscernibilitySelectorCV().fit(X, y)
SelectionPathDisplay.from_estimator(free)
plt.show()

# %%
# With ``max_false_picks=1``, at most one pick is noise on average. The summary gives
# each pick's direction and effect size, and the sensitivity and specificity.
bounded = DiscernibilitySelectorCV(max_false_picks=1).fit(X, y)
print(bounded.summary())
SelectionPathDisplay.from_estimator(bounded)
plt.show()

# %%
# How good is such a panel? A common mistake is to select on all the patients, and to
# cross-validate only the classifier. The held-out patients have then helped to choose
# the genes. The corrected score allows for every choice, as new patients confirm.
X_new, y_new = measure(2000)
accuracies = {}
for label, selector in ("no bound", free), ("at most one false", bounded):
    model = LogisticRegression().fit(selector.transform(X), y)
    accuracies[label] = {
        "selected once": cross_val_score(model, selector.transform(X), y).mean(),
        "corrected score": selector.corrected_score_,
        "lower end": selector.score_interval_[0],
        "upper end": selector.score_interval_[1],
        "new patients": model.score(selector.transform(X_new), y_new),
    }
print(pd.DataFrame(accuracies).round(2))
