"""Each problem is solved in one place, and imports point one way."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

import sklearn_discern as sd

ROOT = Path(sd.__file__).parent
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(ROOT.rglob("*.py"))
}


def words(tree):
    """Yield what a module imports, and the attributes that it uses."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (getattr(node, "module", None) or "").split(".")
            yield from (part for name in node.names for part in name.name.split("."))
        elif isinstance(node, ast.Attribute):
            yield node.attr


def test_imports_point_down():
    floors = [
        "_typing _documents _migrations",
        "_engine",
        "_input",
        "_summary _progress datasets",
        "_base",
        "_models",
        "discriminant trees networks any_model",
        "separability",
        "study selection labels",
        "plots _moved",
        "audits",
        "__init__",
    ]
    floor = {name: i for i, names in enumerate(floors) for name in names.split()}
    for path, tree in SOURCES.items():
        parts = path.with_suffix("").parts
        for node in ast.walk(tree):
            if not isinstance(node, ast.ImportFrom):
                continue
            names = [*(node.module or "").split("."), *(a.name for a in node.names)]
            if names[0] == "sklearn":
                private = {name for name in names if name.startswith("_")}
                assert private <= {"_safe_indexing"}, path  # which is documented
            elif node.level == len(parts):
                target = names[0] or names[1]
                assert floor[target] < floor[parts[0]], (path, target)


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        ("pandas|polars|pyarrow|narwhals|is_pandas|is_polars|iloc|dtypes", "_input/"),
        (
            r"\w*(KFold|Split\w+|ShuffleSplit)|train_test_split|cross_val(idate|_\w+)",
            "_input/folds",
        ),
    ],
)
def test_only_the_input_folder_knows_frames_or_makes_folds(pattern, home):
    knowing = {
        (path.as_posix(), word)
        for path, tree in SOURCES.items()
        for word in words(tree)
        if re.fullmatch(pattern, word)
    }
    assert knowing
    assert not {x for x in knowing if not x[0].startswith(home)}


def test_no_two_modules_offer_one_name():
    homes = defaultdict(list)
    for path, tree in SOURCES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                homes[node.name].append(path.as_posix())
    assert not {k: v for k, v in homes.items() if len(v) > 1 and k[0] != "_"}


def test_displays_use_only_what_estimators_offer():
    for path, tree in SOURCES.items():
        for node in ast.walk(tree) if path.parts[0] == "plots" else ():
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                owner = ast.unparse(node.value)
                assert re.match(r"self$|cls\b|display$|super", owner), (path, node.attr)
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
                tested = set(re.findall(r"\w+", ast.unparse(node.args[1])))
                assert not tested & set(sd.__all__), path
