import subprocess
import sys

import numpy as np
import pytest

from sklearn_catoni.datasets import load_medical_spending, make_pareto_regression


def test_optional_packages_are_not_imported():
    code = (
        "import sys, sklearn_catoni.datasets, sklearn_catoni.diagnostics, sklearn_catoni.metrics;"
        "print({'torch', 'matplotlib', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_medical_spending():
    table = load_medical_spending(dummies=False)
    assert table.data.shape == (5638, 15)
    assert table.target.sum() == pytest.approx(865_999.74)
    assert "RAND" in table.DESCR
    assert all(name in table.DESCR for name in table.feature_names)


def test_pareto_noise_has_the_paper_s_law():
    X, y, coef = make_pareto_regression(100_000, 3, shape=0.5, coef=True, random_state=0)
    assert set(np.abs(coef)) == {1}
    assert np.mean(y - X @ coef > 4) == pytest.approx(4**-1.5 / 2, rel=0.05)
