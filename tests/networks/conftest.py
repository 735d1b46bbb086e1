from functools import partial

import pytest
from scipy.optimize import minimize

from sklearn_discern import BidirectionalMLPClassifier
from sklearn_discern.networks import _default_network, _positions


@pytest.fixture
def brief_training(monkeypatch):
    """Stop the inspector's own networks early, before they amplify rounding."""

    def brief(*args, options, **more):
        return minimize(*args, options=options | {"maxiter": 25}, **more)

    small = partial(BidirectionalMLPClassifier, 10, max_iter=20)
    monkeypatch.setattr(_default_network, "minimize", brief)
    monkeypatch.setattr(_positions, "BidirectionalMLPClassifier", small)
