"""Type aliases for the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# An array-like, a sparse matrix, a data frame or a Dask collection. Most of the
# libraries behind these are optional, so no narrower type can be imported.
Matrix: TypeAlias = Any

Seed: TypeAlias = int | np.random.RandomState | None
