"""Keep opening the pickles that name a module which has since moved."""

import sys
from importlib import import_module

# From a module that a release pickled objects of, to one that has them now.
MOVED = {
    "_models.encoders": "_models.default_steps",
    "inspection": "_models",
    "inspection._bidirectional": "networks._bidirectional",
    "inspection._compare": "study._run",
    "inspection._comparison": "study._result",
    "inspection._preprocessing": "_models.default_steps",
    "inspection._sensitivity": "networks._sensitivity",
    "inspection._structure": "discriminant._structure",
    "inspection._tree_benefit": "trees._importance",
    "inspection._weight_indices": "networks._weight_indices",
    "selection._significance": "separability._significance",
    "selection._stepwise": "discriminant._stepwise",
    "separability._columns": "separability._classif",
    "separability._rivals": "separability._other_indices",
}

for old, new in MOVED.items():
    sys.modules[f"{__package__}.{old}"] = import_module(f".{new}", __package__)
