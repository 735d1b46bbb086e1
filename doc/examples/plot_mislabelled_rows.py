"""
Finding mislabelled rows
========================

We spoil 60 labels of the handwritten digits: 40 at random, and 20 by taking
sevens for ones. :class:`~sklearn_discern.LabelAudit` is told
neither how many labels are wrong nor how.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_discern import LabelAudit

X, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
y = truth.copy()
y[rng.choice(np.flatnonzero(truth == 7), 20, replace=False)] = 1
rows = rng.choice(np.flatnonzero(y == truth), 40, replace=False)
y[rows] = (y[rows] + rng.integers(1, 10, size=40)) % 10

audit = LabelAudit(random_state=0).fit(X, y)
audit.summary()

# %%
# These are the surest suspects, and the least sure. A person should look at them before
# any label is changed.
suspects = audit.to_review_[: audit.is_suspect_.sum()]
figure = plt.figure(figsize=(9, 4.6), layout="constrained")
parts = {"The surest suspects": suspects[:8], "The least sure": suspects[-8:]}
for part, (title, shown) in zip(figure.subfigures(2), parts.items(), strict=True):
    part.suptitle(title)
    for ax, row in zip(part.subplots(1, 8), shown, strict=True):
        ax.imshow(X[row].reshape(8, 8), cmap="gray_r")
        ax.set(xticks=[], yticks=[])
        ax.set_xlabel(
            f"given {y[row]}\nsuggested {audit.suggested_labels_[row]}\n"
            f"truly {truth[row]}",
            fontsize=9,
        )
plt.show()

# %%
# The running sum of the probabilities is the number of errors that the audit can tell.
# Ours were planted on easy and hard rows alike, so a review turns up about as many.
# People err mostly on hard rows, and a review of their labels often turns up more.
order = np.argsort(-audit.error_probabilities_)
reviewed = np.arange(1, 151)
_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot(reviewed, np.cumsum((y != truth)[order])[:150], label="found, of the 60")
expected = np.cumsum(audit.error_probabilities_[order])
ax.plot(reviewed, expected[:150], "--", label="expected by the audit")
ax.axvline(len(suspects), color="gray", linewidth=1, label="the last suspect")
ax.set(xlabel="rows reviewed, worst first", ylabel="wrong labels")
ax.legend(loc="lower right")
plt.show()

# %%
# The audit also shows how the errors came about. One confusion stands out from the
# scattered ones, and points to a cause that can be mended.
errors = audit.error_counts_ * (1 - np.eye(10))
figure, ax = plt.subplots(figsize=(5, 4), layout="constrained")
figure.colorbar(ax.imshow(errors, cmap="Reds"), label="expected wrong labels")
ax.set(xlabel="given label", ylabel="true class", xticks=range(10), yticks=range(10))
plt.show()
