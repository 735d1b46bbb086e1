"""What a tree model takes as input."""

from typing import Any

import numpy as np
from scipy import sparse

from .._input.containers import column_names, refuse_dask
from .._input.features import check_features, compact_csr
from .._typing import Matrix
from ._models import Parts
from ._trees import tree_option


def check_model_input(X: Matrix, parts: Parts | None) -> Matrix:
    """Check X for a model (None: the default one), unless it encodes X itself."""
    refuse_dask(X)
    if parts is not None and (parts.steps or _encodes_columns(parts.final, X)):
        return X if hasattr(X, "shape") or hasattr(X, "__len__") else np.asarray(X)
    # Trees take missing values only in dense input.
    values = check_features(X, allow_nan=not sparse.issparse(X))
    if sparse.issparse(values):
        return compact_csr(values)
    return values if column_names(X) is None else X


def _encodes_columns(model: Any, X: Matrix) -> bool:
    """Tell whether the trees read some columns of X as categories."""
    option = tree_option(model, "categorical_features")
    if not isinstance(option, str):
        return option is not None
    dtypes = X.dtypes if column_names(X) is not None else ()
    return any(str(dtype).lower().startswith(("categor", "enum")) for dtype in dtypes)
