"""
What a network looks for in each digit
======================================

A bidirectional network runs backwards from a class to a prototype. Measuring its
sensitivity there shows which pixels speak for each digit, and which against it.
"""

# %%
# Train the network, and inspect it at its own prototypes. The penalty ``alpha`` shrinks
# the random first weights, which would show as speckle.
import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_discern import BidirectionalMLPClassifier, PositionalSensitivity

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
network = BidirectionalMLPClassifier(alpha=0.1, random_state=0).fit(X_train, y_train)
print(f"Test accuracy: {network.score(X_test, y_test):.3f}")

inspector = PositionalSensitivity.from_estimator(
    network, X_train, y_train, positions="bidirectional", method="gradient"
)

# %%
# More ink in a red pixel raises the log-odds of the digit, and in a blue pixel lowers
# them. Ink in the middle speaks against a 0 and for a 1.
fig = plt.figure(figsize=(11, 2.5), layout="constrained")
axes = fig.subplots(2, 10, subplot_kw={"xticks": [], "yticks": []})
for digit, (top, bottom) in enumerate(axes.T):
    top.imshow(network.prototypes_[digit].reshape(8, 8), cmap="gray_r")
    top.set_title(digit)
    pixels = inspector.relative_sensitivities_[digit].reshape(8, 8)
    image = bottom.imshow(pixels, cmap="RdBu_r", vmin=-100, vmax=100)
axes[0, 0].set_ylabel("prototype")
axes[1, 0].set_ylabel("sensitivity")
fig.colorbar(image, ax=axes, shrink=0.8, pad=0.01, label="% of the largest")

# %%
# One global ranking shows only that the middle of the image matters more than its
# sides.
fig, ax = plt.subplots(figsize=(4, 3.2), layout="constrained")
image = ax.imshow(inspector.feature_importances_.reshape(8, 8), cmap="viridis")
ax.set(title="All digits together", xticks=[], yticks=[])
fig.colorbar(image, label="share of sensitivity")
plt.show()
