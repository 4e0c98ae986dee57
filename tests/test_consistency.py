"""Each row of a table comes from one estimator, and the fit stays near the unbiased one."""

import numpy as np
import pandas as pd
import pytest
from amounts import amounts
from numpy.testing import assert_allclose
from reference import draw, least_squares, parameters, sets_rows_aside
from sklearn.model_selection import cross_val_predict

from sklearn_catoni import (
    CatoniRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    inference,
)

pytestmark = sets_rows_aside


def draw_revenue(seed, row_count=6000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"treated": rng.integers(2, size=row_count), "x": rng.normal(size=row_count)})
    return X, (rng.random(row_count) < 0.1) * rng.lognormal(0.2 * X["x"], 1.2) * (
        1 + 0.3 * X["treated"]
    )


@pytest.mark.parametrize("estimator", [CatoniRegressor, GeometricMedianRegressor])
def test_skewed_data_gets_the_table_of_least_squares_on_the_inliers(estimator):
    X, y = draw_revenue(0)
    y[:10] = 1e7
    model = estimator().fit(X, y)
    table, expected = (
        model.summary(X, y),
        CatoniRegressor(0).fit(X[10:], y[10:]).summary(X[10:], y[10:]),
    )
    assert_allclose(table["coef"], least_squares(X[10:], y[10:]))
    assert_allclose(table.loc[:, :"upper"], expected.loc[:, :"upper"], rtol=1e-3)
    assert_allclose(table["coef_"], parameters(model))
    assert "from least squares on the inliers" in table.to_string()
    contrast = inference.contrast(
        model, X, y, baseline=X.assign(treated=0), variant=X.assign(treated=1)
    )
    assert_allclose(contrast.loc["difference"], table.loc["treated", :"upper"])
    assert "from least squares on the inliers" in contrast._repr_html_()


def test_symmetric_data_gets_the_table_of_the_fit_itself():
    X, y, _ = draw(2000)
    model = CatoniRegressor().fit(X, y)
    table = model.summary(X, y)
    assert_allclose(table["coef"], parameters(model))
    assert "estimates are from" not in table.to_string()


def test_log_link_gets_the_table_of_the_plain_model():
    data = amounts(2000, 1.5)
    table = CatoniTweedieRegressor().fit(*data).summary(*data)
    assert_allclose(table["coef"], parameters(CatoniTweedieRegressor(0).fit(*data)), atol=1e-3)
    assert "plain generalised linear model" in table.to_string()


@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])
def test_slopes_of_mostly_zero_targets_stay_near_the_unbiased_ones(estimator):
    for X, y in map(draw_revenue, range(8)):
        slopes = estimator(contamination=0).fit(X, y).summary(X, y)[1:]
        assert np.all(np.abs(slopes["coef_"] - slopes["coef"]) < 1.3 * slopes["std_err"])


def test_rounded_readings_do_not_collapse_the_standard_error():
    X = np.repeat(10.0 * np.arange(6), 5)[:, None]
    for rng in map(np.random.default_rng, range(60)):
        y = np.round(3 + 2 * X[:, 0] + rng.normal(0, 1.5, 30))
        ours, plain = (CatoniRegressor(alpha).fit(X, y).summary(X, y) for alpha in ("auto", 0))
        assert ours.at["x0", "std_err"] > 0.4 * plain.at["x0", "std_err"]


def test_a_chance_local_minimum_does_not_collapse_the_standard_error():
    tables = []
    for rng in map(np.random.default_rng, range(80)):
        X = rng.standard_t(3, (60, 1))
        y = X[:, 0] + rng.standard_t(4, 60)
        tables.append(CatoniRegressor().fit(X, y).summary(X, y).loc["x0"])
    table = pd.DataFrame(tables)
    assert table["std_err"].min() > table["coef"].std() / 4


def test_missing_offset_draws_a_warning():
    X, rates, exposures = amounts(600, 1)
    y, offset, model = rates * exposures, np.log(exposures), CatoniTweedieRegressor(power=1)
    with pytest.warns(UserWarning, match="fitted with an offset"):
        cross_val_predict(model, X, y, params={"offset": offset}, cv=2)
    with pytest.warns(UserWarning, match="fitted with an offset"):
        model.fit(X, y, offset=offset).score(X, y)
    assert model.predict(X, np.zeros(600)) @ exposures == pytest.approx(y.sum(), rel=0.02)
    assert model.fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.02)


def test_column_named_intercept_gets_its_own_label():
    X, y, _ = draw()
    X = pd.DataFrame(X, columns=["intercept", "intercept (feature)", "slope"])
    labels = ["intercept", "intercept (feature)'", "intercept (feature)", "slope"]
    model = CatoniRegressor().fit(X, y)
    assert list(model.summary(X, y).index) == list(model.covariance(X, y)) == labels
    assert list(CatoniRegressor(fit_intercept=False).fit(X, y).summary(X, y).index) == list(X)
