"""C4.5 against a slow, recursive reading of Quinlan's description."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

from sklearn_discern import C45Classifier

N_LEVELS = [0, 0, 3, 5]  # 0 for numbers
N_CLASSES = 3
pytestmark = pytest.mark.filterwarnings("ignore:No leaf predicts")


def bits(weights):
    shares = np.array([w for w in weights if w > 0]) / np.sum(weights)
    return -np.sum(shares * np.log2(shares))


class Literal:
    """A node is None for a leaf, or (column, threshold, children). Rows are weights."""

    def __init__(self, X, y):
        self.X, self.y = X, y

    def counts(self, w):
        return np.bincount(self.y, w, N_CLASSES)

    def known_branches(self, w, j, threshold):
        x = self.X[:, j]
        if N_LEVELS[j]:
            return [w * (x == level) for level in range(N_LEVELS[j])]
        return [w * (x <= threshold), w * (x > threshold)]

    def branches(self, w, j, threshold):
        known = self.known_branches(w, j, threshold)
        lacking = w * np.isnan(self.X[:, j])
        return [b + lacking * b.sum() / np.sum(known) for b in known]

    def gain(self, w, known):
        after = sum(b.sum() * bits(self.counts(b)) for b in known if b.any())
        return (np.sum(known) * bits(self.counts(sum(known))) - after) / w.sum()

    def candidate(self, w, j):
        """Return the gain and the threshold of a column's test, if it has one."""
        if N_LEVELS[j]:
            known = self.known_branches(w, j, None)
            if sum(b.sum() > 2 - 1e-6 for b in known) >= 2:
                return self.gain(w, known), np.nan
            return None
        x = self.X[:, j]
        side = np.clip(0.1 * w[~np.isnan(x)].sum() / N_CLASSES, 2, 25)
        values, cuts = np.unique(x[(w > 0) & ~np.isnan(x)]), []
        for middle in (values[:-1] + values[1:]) / 2:
            known = self.known_branches(w, j, middle)
            if min(b.sum() for b in known) > side - 1e-6:
                cuts.append((self.gain(w, known), x[x <= middle].max()))
        if not cuts:
            return None
        gain, threshold = max(cuts, key=lambda cut: round(cut[0], 9))
        gain -= np.log2(len(cuts)) / w.sum()
        return (gain, threshold) if gain > 1e-6 else None

    def grow(self, w):
        if np.count_nonzero(self.counts(w)) < 2:
            return None
        tests = {j: t for j in range(len(N_LEVELS)) if (t := self.candidate(w, j))}
        best, best_ratio = None, 0
        for j, (gain, threshold) in tests.items():
            sizes = [b.sum() for b in self.known_branches(w, j, threshold)]
            ratio = gain / bits([*sizes, w.sum() - sum(sizes)])
            average = np.mean([gain for gain, _ in tests.values()])
            if gain >= average - 1e-3 and ratio > best_ratio + 1e-6:
                best, best_ratio = (j, threshold), ratio
        return best and (*best, [self.grow(b) for b in self.branches(w, *best)])

    def below(self, node, w):
        return list(zip(node[2], self.branches(w, *node[:2]), strict=True))

    def total(self, cost, node, w):
        if node is None:
            return cost(self.counts(w)) if w.any() else 0
        return sum(self.total(cost, *child) for child in self.below(node, w))

    def collapse(self, node, w):
        if self.total(errors, node, w) >= self.total(errors, None, w) - 1e-3:
            return None
        return (*node[:2], [self.collapse(*child) for child in self.below(node, w)])

    def prune(self, node, w, raising):
        if node is None:
            return None
        node = (*node[:2], [self.prune(*x, raising) for x in self.below(node, w)])
        largest, _ = max(self.below(node, w)[::-1], key=lambda x: round(x[1].sum(), 9))
        as_leaf, as_subtree = (self.total(expected, x, w) for x in (None, node))
        as_branch = self.total(expected, largest, w) if raising else np.inf
        if as_leaf <= min(as_subtree, as_branch) + 0.1:
            return None
        return self.prune(largest, w, True) if as_branch <= as_subtree + 0.1 else node

    def table(self, node, w):
        """List the column, threshold and counts of the nodes, breadth first."""
        queue = [(node, w)]
        for node, w in queue:
            yield [*(node[:2] if node else (-1, np.nan)), *self.counts(w)]
            queue += self.below(node, w) if node else []


def errors(counts):
    return counts.sum() - counts.max()


def expected(counts):
    n, z = counts.sum(), ndtri(0.75)

    def upper(e):
        if e + 0.5 >= n:
            return max(n, e)
        f = (e + 0.5) / n
        root = np.sqrt(f / n - f**2 / n + z**2 / (4 * n**2))
        return n * (f + z**2 / (2 * n) + z * root) / (1 + z**2 / n)

    e = errors(counts)
    return upper(e) if e >= 1 else (1 - e) * n * (1 - 0.25 ** (1 / n)) + e * upper(1)


def noisy_rows(seed):
    """Odd seeds have gaps, and every other pair has weights."""
    rng = np.random.default_rng(seed)
    X = rng.integers([12, 6, 3, 5], size=(90, 4)).astype(float)
    y = (X[:, 0] // 4 + X[:, 2] * (X[:, 1] > 2) + (rng.random(90) < 0.3)) % N_CLASSES
    X[rng.random(X.shape) < 0.15 * (seed % 2)] = np.nan
    w = rng.uniform(0.5, 3, 90) if seed % 4 > 1 else np.ones(90)
    return X, y, w


# With the last two seeds, a raised branch is pruned further.
@pytest.mark.parametrize("seed", [1, 2, 40, 127])
def test_the_tree_is_the_literal_one(seed):
    X, y, w = noisy_rows(seed)
    literal = Literal(X, y.astype(int))
    full = literal.collapse(literal.grow(w), w)
    for options, node in [
        ({"confidence": None}, full),
        ({"subtree_raising": False}, literal.prune(full, w, False)),
        ({}, literal.prune(full, w, True)),
    ]:
        tree = C45Classifier(categorical_features=[2, 3], **options).fit(X, y, w).tree_
        actual = np.column_stack([tree.feature, tree.threshold, tree.counts])
        assert_allclose(actual, list(literal.table(node, w)), atol=1e-9)
