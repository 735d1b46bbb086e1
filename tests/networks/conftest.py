from functools import partial

import pytest

from sklearn_discern import BidirectionalMLPClassifier
from sklearn_discern.networks import _positions


@pytest.fixture
def brief_training(monkeypatch):
    """Stop the network that finds prototypes early, before it amplifies rounding."""
    small = partial(BidirectionalMLPClassifier, 10, max_iter=20)
    monkeypatch.setattr(_positions, "BidirectionalMLPClassifier", small)
