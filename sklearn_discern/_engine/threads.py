"""Threads of our own, and of BLAS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any

import numpy as np
from joblib import delayed, effective_n_jobs
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

_blas_is_held = Lock()


def run_in_threads(
    work: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None
) -> Iterable[Any]:
    """Yield `work(item)` for each item, in order, under the caller's settings.

    joblib looks for results every 10 ms, which is as long as a pass over X can take.
    """
    if len(items) == 1 or effective_n_jobs(n_jobs) == 1:
        yield from map(work, items)
        return
    errors = np.geterr()
    with ThreadPoolExecutor(
        effective_n_jobs(n_jobs), initializer=lambda: np.seterr(**errors)
    ) as pool:
        yield from pool.map(partial(_configured, get_config(), work), items)


def job(work: Callable[..., Any], *arguments: Any) -> Any:
    """Prepare a call for joblib, under scikit-learn's present configuration.

    scikit-learn's own `delayed` also resets the warning filters in each call, and
    threads that do so at once can leave the process with the wrong ones.
    """
    return delayed(_configured)(get_config(), work, *arguments)


def _configured(config: dict[str, Any], work: Callable[..., Any], *args: Any) -> Any:
    with config_context(**config):
        return work(*args)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: on small blocks its others only spin against ours.

    The setting belongs to the process, and only the thread that made it can undo it.
    So the first to come holds it, and should do so around any threads that it starts.
    """
    if not _blas_is_held.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _blas_is_held.release()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
