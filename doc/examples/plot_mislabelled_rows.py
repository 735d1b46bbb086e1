"""
Finding mislabelled rows
========================

We corrupt 40 labels of the handwritten digits, and review the rows from the lowest
row-level value up.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_discern import did_samples, hid_samples, sid_samples

X, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
wrong = rng.choice(len(truth), 40, replace=False)
y = truth.copy()
y[wrong] = (y[wrong] + rng.integers(1, 10, size=40)) % 10

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for values, style in (hid_samples, "-"), (sid_samples, "--"), (did_samples, ":"):
    found = np.cumsum((y != truth)[np.argsort(values(X, y))])
    ax.plot(range(1, 201), found[:200], style, label=values.__name__)
ax.set(xlabel="rows reviewed", ylabel="wrong labels found, of 40")
ax.legend()
plt.show()

# %%
# The harmonic and spherical values compare a row with its own class, and find the
# errors early. A DID value only says how near a row is to the other classes, which
# hardly depends on its label when there are ten. These are the first suspects:
_, axes = plt.subplots(2, 8, figsize=(9, 3), layout="constrained")
for ax, row in zip(axes.flat, np.argsort(hid_samples(X, y)), strict=False):
    ax.imshow(X[row].reshape(8, 8), cmap="gray_r")
    ax.set_title(f"labelled {y[row]}\nis {truth[row]}", fontsize=9)
    ax.set_axis_off()
plt.show()

# %%
# A small, scattered class has low values even where its labels are right. Here 5% of
# the rows belong to such a class, and 25 of them are labelled as the common class.
# ``within_class=True`` compares each row with the others that carry its label.
X = rng.normal(size=(2000, 10))
truth = np.arange(2000) < 100
X[truth] = 2 * X[truth] + 0.7
y = truth & (np.arange(2000) >= 25)

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for within_class, style in (True, "-"), (False, "--"):
    with warnings.catch_warnings(action="ignore"):  # which advises within_class=True
        values = hid_samples(X, y, within_class=within_class)
    found = np.cumsum((y != truth)[np.argsort(values)])
    ax.plot(range(1, 201), found[:200], style, label=f"within_class={within_class}")
ax.set(xlabel="rows reviewed", ylabel="wrong labels found, of 25")
ax.legend()
plt.show()
