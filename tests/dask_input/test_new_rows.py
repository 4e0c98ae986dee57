"""Intervals and explanations are lazy on Dask, and equal those in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor
from sklearn_catoni.diagnostics import explain_outliers


@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])
@pytest.mark.parametrize("is_frame", [True, False])
def test_new_rows_match_those_in_memory(estimator, is_frame):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(20_000, 2))
    y = np.exp(X[:, 0]) * rng.gamma(5, size=20_000)
    if is_frame:
        X, y = pd.DataFrame(X, columns=["a", "b"]), pd.Series(y)

    def split(values):
        return dd.from_pandas(values, 3) if is_frame else da.from_array(values, 7000)

    model, reference = estimator().fit(split(X), split(y)), estimator().fit(X, y)
    intervals = np.asarray(model.predict_interval(split(X)).compute())
    assert_allclose(intervals, reference.predict_interval(X), rtol=0.01)
    y = y.copy()
    y[12_345] = 1e4
    table = explain_outliers(model, split(X), split(y))
    assert isinstance(table, dd.DataFrame)
    pd.testing.assert_frame_equal(table.compute(), explain_outliers(model, X, y), check_dtype=False)
    assert table.compute().at[12_345, "cause"] == "y"
