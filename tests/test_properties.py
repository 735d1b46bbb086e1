"""Bounds and invariances, on seeded random problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_discern._engine import blocks

from .public import METHODS

BOUNDS = {"fisher_ratio_classif": (0, 1e12), "afdr_classif": (-np.inf, 1)}
# These hold no model, and take no step that a tie could tip.
FORMULAS = [
    method
    for method in METHODS
    if not method.random
    and method.name.endswith(
        ("_score", "_samples", "_classif", "Scorer", "MatrixImportance")
    )
]
each = pytest.mark.parametrize("method", FORMULAS, ids=str)
seeded = settings(max_examples=10, derandomize=True, deadline=None, database=None)


@st.composite
def problems(draw, *, ties):
    """Small, unequal classes: on a grid with `ties`, else in general position."""
    sizes = draw(st.lists(st.integers(2, 9), min_size=2, max_size=4))
    y = np.repeat(range(len(sizes)), sizes)
    shape = len(y), draw(st.integers(1, 4))
    X = draw(arrays(np.int8, shape, elements=st.integers(-3, 3))).astype(float)
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    return X + (0 if ties else rng.normal(size=shape)), y, rng


@each
@seeded
@given(problems(ties=True))
def test_scores_stay_within_their_bounds(method, problem):
    low, high = BOUNDS.get(method.name, (-1 if "adjusted" in method.name else 0, 1))
    scores = method(*problem[:2])
    assert np.all((low - 1e-12 <= scores) & (scores <= high + 1e-12))


@each
@seeded
@given(problems(ties=False))
def test_row_order_and_label_names_do_not_matter(method, problem):
    X, y, rng = problem
    order, expected = rng.permutation(len(y)), method(X, y)
    actual = method(X[order], rng.permutation(list("wxyz"))[y[order]])
    assert_allclose(
        actual, expected[order] if method.gives == "rows" else expected, 1e-7, 1e-9
    )


@each
@seeded
@given(problems(ties=False), st.floats(-1e3, 1e3), st.integers(-100, 100))
def test_shift_and_scale_do_not_matter(method, problem, shift, exponent):
    X, y, rng = problem
    units = 10.0**exponent
    if method.gives == "columns":  # each column may then have its own
        units *= rng.choice([-1000, 1, 0.01], size=X.shape[1])
    assert_allclose(method((X + shift) * units, y), method(X, y), 1e-6, 1e-8)


@pytest.mark.parametrize(
    "method", [m for m in FORMULAS if "n_jobs" in m.parameters], ids=str
)
@settings(seeded, max_examples=3)
@given(problems(ties=True))
def test_the_number_of_jobs_does_not_matter(method, problem):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_CHUNK_ROWS", 5)
        assert_array_equal(method(*problem[:2], n_jobs=2), method(*problem[:2]))
