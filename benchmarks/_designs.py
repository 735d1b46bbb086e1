"""Six simulated designs whose true features are known, and come first."""

import numpy as np

Data = tuple[np.ndarray, np.ndarray]

N_ROWS, N_FEATURES, N_TRUE = 1000, 50, 5
LEVELS = np.arange(2, N_FEATURES + 2)


def noisy_labels(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Label rows by the sign of a signal plus noise of the same variance."""
    return signal / signal.std() + rng.normal(size=len(signal)) > 0


def standardized_sum(X: np.ndarray) -> np.ndarray:
    """Add up the true features, which come first, with equal effects."""
    true = X[:, :N_TRUE]
    return ((true - true.mean(axis=0)) / true.std(axis=0)).sum(axis=1)


def few_valued(n: int, rng: np.random.Generator, flipped: float = 0.1) -> Data:
    """Columns have 2 to 51 values; the five with the fewest are true."""
    X = rng.integers(LEVELS, size=(n, N_FEATURES)).astype(float)
    return X, noisy_labels(standardized_sum(X), rng) ^ (rng.random(n) < flipped)


def weak(n: int, rng: np.random.Generator) -> Data:
    """As `few_valued`, with 30% of the labels flipped instead of 10%."""
    return few_valued(n, rng, flipped=0.3)


def continuous(n: int, rng: np.random.Generator) -> Data:
    """As `weak`, but the true features are Gaussian: impurity's bias helps it."""
    X = rng.integers(LEVELS, size=(n, N_FEATURES)).astype(float)
    X[:, :N_TRUE] = rng.normal(size=(n, N_TRUE))
    return X, noisy_labels(standardized_sum(X), rng) ^ (rng.random(n) < 0.3)


def correlated(n: int, rng: np.random.Generator) -> Data:
    """All Gaussian; each true feature has three decoys that correlate at 0.9."""
    X = rng.normal(size=(n, N_FEATURES))
    decoys = slice(N_TRUE, 4 * N_TRUE)
    X[:, decoys] = 0.9 * np.tile(X[:, :N_TRUE], 3) + np.sqrt(0.19) * X[:, decoys]
    return X, noisy_labels(standardized_sum(X), rng)


def xor(n: int, rng: np.random.Generator) -> Data:
    """All Gaussian; the label is the exclusive-or of two signs, 10% flipped."""
    X = rng.normal(size=(n, N_FEATURES))
    return X, (X[:, 0] > 0) ^ (X[:, 1] > 0) ^ (rng.random(n) < 0.1)


def rare(n: int, rng: np.random.Generator) -> Data:
    """All Gaussian; one row in twenty is positive, so few splits change a label."""
    X = rng.normal(size=(n, N_FEATURES))
    score = standardized_sum(X) / np.sqrt(N_TRUE) + rng.normal(size=n)
    return X, score > np.quantile(score, 0.95)


DESIGNS = {
    design.__name__: design
    for design in (few_valued, weak, continuous, correlated, xor, rare)
}


def true_features(design: str) -> np.ndarray:
    """Return a mask of the features that the label of a design depends on."""
    return np.arange(N_FEATURES) < (2 if design == "xor" else N_TRUE)


def train_and_test(design: str, seed: int, n_rows: int = N_ROWS) -> tuple[Data, Data]:
    """Draw `n_rows` rows to train on, and as many to hold out."""
    X, y = DESIGNS[design](2 * n_rows, np.random.default_rng(seed))
    return (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
