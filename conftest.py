"""Set-up for the tests, and for the examples in docstrings and in the manual."""

import os
import sys
from importlib.util import find_spec

import pytest

os.environ["MPLBACKEND"] = "Agg"
# Without this, scikit-learn skips its array API check.
os.environ["SCIPY_ARRAY_API"] = "1"

NEEDS = {
    "torch": ["sklearn_catoni/torch", "doc/pytorch.rst"],
    "distributed": ["tests/dask_input", "tests/partitions.py", "doc/dask.rst"],
}
collect_ignore = [path for name, paths in NEEDS.items() if not find_spec(name) for path in paths]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
