"""Run the main job on an installed copy that has no extras."""

import sys
from importlib.util import find_spec

from sklearn.datasets import load_wine

import sklearn_discern

assert sklearn_discern.__file__.startswith(sys.prefix), "this is not the installed copy"
assert not any(map(find_spec, ["dask", "matplotlib", "pandas", "polars", "tqdm"]))
X, y = load_wine(return_X_y=True)
study = sklearn_discern.compare_importances(X, y, random_state=0)
assert study.test_error[1:].max() < 0.2
report = sklearn_discern.audit_data(X, y, random_state=0)
assert report.passed
assert "<table" in report.to_html()
print(study.summary().sections["Errors and stability"])
