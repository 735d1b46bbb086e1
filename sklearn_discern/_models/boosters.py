"""Ask the boosters of LightGBM, XGBoost and CatBoost as their classifiers would.

The libraries are never imported: whoever holds such a model has loaded them.
"""

import json
import re
import sys
from contextlib import suppress
from typing import Any

from scipy import sparse
from scipy.special import softmax

from .._typing import Array, Matrix

_LIBRARIES = "lightgbm", "xgboost", "catboost"

# The objectives whose outputs are probabilities. These need not add up to 1:
ONE_AGAINST_REST = "multiclassova", "MultiClassOneVsAll"
OF_PROBABILITIES = (
    *ONE_AGAINST_REST,
    *("binary", "multiclass", "cross_entropy"),
    *("binary:logistic", "binary:hinge", "reg:logistic"),
    *("multi:softprob", "multi:softmax"),
    *("Logloss", "CrossEntropy", "MultiClass", "Focal"),
)


def library_of(model: Any) -> str:
    """Name the boosting library that a model comes from, or else its own package."""
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    return next((x for x in packages if x in _LIBRARIES), packages[0])


def is_native(model: Any) -> bool:
    """Tell a ``lightgbm.Booster``, an ``xgboost.Booster`` or a plain ``CatBoost``."""
    names = {kind.__name__ for kind in type(model).__mro__}
    is_plain = "Booster" in names or type(model).__name__ == "CatBoost"
    return is_plain and library_of(model) in _LIBRARIES


def booster_of(model: Any) -> Any:
    """Return the native booster inside a fitted model of LightGBM or XGBoost."""
    if is_native(model):
        return model
    return model.booster_ if library_of(model) == "lightgbm" else model.get_booster()


def objective_of(model: Any) -> str | None:
    """Name what a fitted model of these libraries has minimised. None for others."""
    library = library_of(model)
    if library == "lightgbm":
        return next(iter(_lightgbm_header(model, "objective")), "custom")
    if library == "xgboost":
        return _xgboost_settings(booster_of(model))["objective"]["name"]
    if library != "catboost":
        return None
    if "params" not in model.get_metadata():  # a sum of models keeps only the classes
        return None if len(model.classes_) else "regression"
    return model.get_all_params().get("loss_function", "custom").partition(":")[0]


def stored_columns(model: Any) -> tuple[int | None, list[str] | None]:
    """Return the width and the column names that a fitted model knows, if it does."""
    library = library_of(model)
    if library == "catboost":  # it finds numbers by name, but categories by position
        names = model.feature_names_
        is_invented = names == [str(j) for j in range(len(names))]
        is_fixed = model.get_cat_feature_indices() or model.get_text_feature_indices()
        return len(names), names if is_fixed and not is_invented else None
    if library == "xgboost":
        return booster_of(model).num_features(), booster_of(model).feature_names
    if library == "lightgbm":
        names = booster_of(model).feature_name()
        is_invented = names == [f"Column_{j}" for j in range(len(names))]
        return len(names), None if is_invented else names
    names = getattr(model, "feature_names_in_", None)
    return getattr(model, "n_features_in_", None), None if names is None else [*names]


def stored_categories(model: Any, given: list[int]) -> dict[int, list[Any]]:
    """Map the columns that LightGBM or XGBoost learnt as categories to their levels.

    `given` are the category columns of the present frame. Levels that the model has not
    kept are an empty list. Codes that it learnt from an array are plain numbers.
    """
    booster = booster_of(model)
    if library_of(model) == "lightgbm":
        levels = booster.pandas_categorical or []
        # It pairs those with the category columns in turn, and marks the unordered.
        ranges = _lightgbm_header(model, "feature_infos")
        marked = [j for j, x in enumerate(ranges) if x[0] != "[" and x != "none"]
        is_paired = len(given) == len(levels) and set(marked) <= set(given)
        return dict(zip(given if is_paired else marked, levels, strict=False))
    marked = [j for j, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    found: dict[int, list[Any]] = {
        j: [] for j in marked if booster.feature_names or j in given
    }
    # The levels are kept from XGBoost 3.1 on, and come out through pyarrow.
    with suppress(AttributeError, ImportError, ValueError):
        arrays = booster.get_categories(export_to_arrow=True).to_arrow()
        found |= {j: x.to_pylist() for j, (_, x) in enumerate(arrays) if x is not None}
    return found


def native_probabilities(booster: Any, X: Matrix) -> Array:
    """Predict with a native booster: for two classes, perhaps only the second."""
    library = library_of(booster)
    X = sparse.csr_matrix(X) if sparse.issparse(X) else X  # XGBoost takes no csr_array
    if library == "lightgbm":
        return booster.predict(X)
    if library == "catboost":
        return booster.predict(X, prediction_type="Probability")
    settings = _xgboost_settings(booster)
    is_raw = settings["objective"]["name"] == "multi:softmax"  # it would give labels
    if settings["gradient_booster"]["name"] == "gblinear":
        rows = xgboost_rows(booster, X)
        found = booster.predict(rows, output_margin=is_raw, validate_features=False)
    else:
        found = booster.inplace_predict(
            X,
            iteration_range=xgboost_rounds(booster),
            predict_type="margin" if is_raw else "value",
        )
    return softmax(found, axis=1) if is_raw else found


def xgboost_rounds(booster: Any) -> tuple[int, int]:
    """Return the rounds up to the best: early stopping leaves later ones in place."""
    return 0, int(booster.attr("best_iteration") or -1) + 1


def xgboost_rows(model: Any, X: Matrix) -> Any:
    """Put rows into XGBoost's own container, as a model or its booster reads them."""
    return sys.modules["xgboost"].DMatrix(
        X,
        missing=getattr(model, "missing", None),
        feature_types=booster_of(model).feature_types,
        nthread=getattr(model, "n_jobs", None),
        enable_categorical=True,
    )


def _lightgbm_header(model: Any, key: str) -> list[str]:
    """Return the words of one line of a saved model: none if it lacks that line."""
    text = booster_of(model).model_to_string(num_iteration=1)
    line = re.search(rf"^{key}=(.*)", text, flags=re.MULTILINE)
    return line[1].split() if line else []


def _xgboost_settings(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_config())["learner"]
