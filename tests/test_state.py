"""No call leaves a trace: in a refused estimator, in BLAS or in the warning filters."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_discern as sd
from sklearn_discern._engine import blocks
from sklearn_discern.datasets import make_overlapping_features

from .public import METHODS

X, y = make_overlapping_features(60, separations=[0.5, 4, 2, 1], random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcd"))
ONE_EACH = {method.name: method for method in METHODS}.values()
THREADED = [method for method in ONE_EACH if "n_jobs" in method.parameters]


@pytest.mark.parametrize("method", [m for m in ONE_EACH if m.is_estimator], ids=str)
def test_a_refused_refit_leaves_the_old_fit_whole(method):
    fitted = method.result(FRAME, y)
    before = pickle.dumps(fitted)
    with pytest.raises(ValueError, match="1 class"):
        fitted.fit(FRAME.iloc[:, :0:-1], 0 * y)
    assert pickle.dumps(fitted) == before


@pytest.mark.parametrize("method", THREADED, ids=str)
def test_jobs_change_neither_the_result_nor_the_process(method, monkeypatch):
    monkeypatch.setattr(blocks, "_CHUNK_ROWS", 25)
    expected = method(X, y)
    # A preference for processes must not stop the work that needs threads.
    with threadpool_limits(2), joblib.parallel_config(prefer="processes"):
        before = threadpool_info(), list(warnings.filters)
        assert_array_equal(method(X, y, n_jobs=2), expected)
        assert (threadpool_info(), warnings.filters) == before


def test_calls_from_a_pool_of_threads_restore_blas():
    limiter = threadpool_limits(2)
    # Leaving a context gives up this thread's claim on the setting.
    with threadpool_limits(2):
        before = threadpool_info()
    try:
        with ThreadPoolExecutor(4) as pool:
            scores = list(pool.map(sd.adjusted_did_classif, [X] * 40, [y] * 40))
            assert threadpool_info() == before
    finally:
        limiter.restore_original_limits()
    assert np.ptp(scores, axis=0).max() == 0
