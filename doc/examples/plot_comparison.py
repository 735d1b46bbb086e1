"""
What do four methods rely on?
=============================

Nejad and Gedeon's study on the wine data: DID, an LDA, a small network and a pruned
tree, on the same folds.
"""

from sklearn.datasets import load_wine

from sklearn_discern import ComparisonDisplay, compare_importances

X, y = load_wine(return_X_y=True, as_frame=True)
study = compare_importances(X, y.map("cultivar {}".format), random_state=0)
print(study.summary())

# %%
# The methods favour the same few features, but order them differently, and the network
# relies on different ones for each cultivar.
display = ComparisonDisplay.from_result(study)
