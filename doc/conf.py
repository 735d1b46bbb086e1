"""Sphinx settings. The site builds offline."""

from typing import Any

import sklearn_discern

project = "sklearn-discern"
author = "the sklearn-discern developers"
copyright = f"2026, {author}"
release = sklearn_discern.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples", "_templates"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_theme_options = {
    "header_links_before_dropdown": 7,
    # Wide tables need the room of the second sidebar.
    "secondary_sidebar_items": {"guide/*": ["page-toc"]},
}
html_sidebars = {"index": [], "quickstart": [], "changelog": [], "contributing": []}

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "write_computation_times": False,
}

# Inherited docstrings link to these places in scikit-learn's own manual.
FOREIGN_LABELS = {
    "accuracy_score",
    "df_output_transform",
    "sphx_glr_auto_examples_miscellaneous_plot_set_output.py",
}


def setup(app: Any) -> None:
    """Leave those links as text."""

    def as_text(app: Any, env: Any, node: Any, text: Any) -> Any:
        return text if node["reftarget"] in FOREIGN_LABELS else None

    app.connect("missing-reference", as_text)
