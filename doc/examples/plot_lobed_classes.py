"""
When a centroid is not typical of its class
===========================================

A class with two lobes has its mean between them, where it has no rows. The model's
behaviour there says little about the class. So by default it is measured at a sample of
the class's own rows, which lie inside the lobes.
"""

# %%
# Each of four classes differs from the rest in three features of its own. Classes 2
# and 3 are shifted to either side, and so have two lobes.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.neural_network import MLPClassifier

from sklearn_discern import PositionalSensitivity

rng = np.random.default_rng(0)
y = np.repeat(np.arange(4), 300)
own = np.arange(20) // 3 == np.arange(4)[:, None]
side = np.where(y >= 2, rng.choice([-1, 1], len(y)), 1)
X = rng.normal(size=(len(y), 20)) + 3 * side[:, None] * own[y]
model = MLPClassifier(30, solver="lbfgs", alpha=1, max_iter=2000, random_state=0)
model.fit(X, y)

# %%
# The default positions are set beside the centroids.
inspectors = {
    "centroids": PositionalSensitivity.from_estimator(
        model, X, y, positions="centroids"
    ),
    "rows, the default": PositionalSensitivity.from_estimator(model, X, y),
}

# %%
# The signs in the two lobes are opposite, so look at the mean magnitudes,
# ``class_importances_``. Dots mark each class's own features.
fig, axes = plt.subplots(2, figsize=(7, 4.2), sharex=True, layout="constrained")
for ax, (positions, inspector) in zip(axes, inspectors.items(), strict=True):
    importances = inspector.class_importances_
    shares = importances / importances.max(axis=1, keepdims=True)
    image = ax.imshow(shares, cmap="viridis", vmin=0)
    ax.scatter(*np.nonzero(own.T), color="white", edgecolor="black", s=24)
    ax.set(
        title=f"At the {positions} (dots: true features)",
        ylabel="class",
        yticks=range(4),
    )
axes[1].set(xlabel="feature", xticks=range(20))
fig.colorbar(image, ax=axes, shrink=0.8, label="share of the class's largest")
plt.show()
