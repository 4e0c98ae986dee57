"""Categorical columns of a Dask DataFrame."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor


@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])
def test_known_categories_give_the_fit_in_memory(estimator):
    rng = np.random.default_rng(0)
    levels = np.sort(rng.choice(["a", "b", "c"], 20_000, p=[0.2, 0.5, 0.3]))
    X = pd.DataFrame({"level": pd.Categorical(levels, [*"abcd"]), "x": rng.normal(size=20_000)})
    X.loc[::50, "level"] = None
    y = pd.Series(np.exp(0.5 * (levels == "c") + 0.1 * X["x"]) * rng.gamma(2, size=20_000))
    frame, series = dd.from_pandas(X, 3), dd.from_pandas(y, 3)
    model, expected = estimator().fit(frame, series), estimator().fit(X, y)
    assert list(model.get_feature_names_out()) == ["level_a", "level_c", "level_nan", "x"]
    assert_allclose(model.predict(frame).compute(), expected.predict(X), rtol=1e-3)
    assert model.score(frame, series) == pytest.approx(expected.score(X, y), abs=1e-4)
    assert_allclose(
        model.summary(frame, series)["std_err"], expected.summary(X, y)["std_err"], 1e-3
    )
