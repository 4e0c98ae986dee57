from importlib.util import find_spec

import sklearn_catoni

project = "sklearn-catoni"
copyright = "2027, the sklearn-catoni developers"
release = sklearn_catoni.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"

autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,Module"}
numpydoc_show_class_members = False
# PyTorch is large, so without it its example is shown but not run.
has_torch = find_spec("torch") is not None
autodoc_mock_imports = [] if has_torch else ["torch"]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": "plot_" if has_torch else r"plot_(?!\d_pytorch)",
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}


def skip_routing_methods(app, what, name, obj, skip, options):
    """scikit-learn adds these to every estimator, and documents them itself."""
    return skip or name.endswith("_request") or name in ("score", "get_metadata_routing")


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_methods)
