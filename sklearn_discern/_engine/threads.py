"""Threads of our own, and of BLAS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

_lock = Lock()
_limit = ExitStack()
_holders = 0


def run_in_threads(
    work: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None
) -> Iterable[Any]:
    """Yield `work(item)` for each item, in order."""
    if len(items) == 1 or effective_n_jobs(n_jobs) == 1:
        return map(work, items)
    parallel = Parallel(n_jobs=n_jobs, require="sharedmem", return_as="generator")
    return parallel(delayed(work)(item) for item in items)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: on small blocks its others only spin against ours.

    The setting belongs to the process, so the first holder to enter makes it, and
    the last to leave restores it.
    """
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
