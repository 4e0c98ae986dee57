from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("plot_*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_gallery_example_draws(path, monkeypatch):
    if "torch" in path.stem:
        pytest.importorskip("torch")
    monkeypatch.setattr(plt, "show", lambda: None)
    spec = spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module_from_spec(spec))
    assert all(ax.has_data() for ax in plt.gcf().axes or [plt.gca()])
