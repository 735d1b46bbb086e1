"""The progress bar behind every `verbose` option."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._input.options import check_number


@contextmanager
def progress_bar(
    verbose: int, total: int | None, description: str, unit: str = "step"
) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each step, which draws a bar if `verbose`.

    A `total` of None, for a number of steps that is not known, shows a counter.
    """
    if not isinstance(verbose, bool):
        check_number(verbose, "verbose", 0, integer=True)
    if not verbose:
        yield lambda: None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError(
            "verbose shows a progress bar, which needs tqdm. Install it with "
            "pip install tqdm (the 'progress' extra), or pass verbose=0."
        ) from error
    with tqdm(total=total, desc=description, unit=unit) as bar:
        yield bar.update
