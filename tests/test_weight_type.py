"""Whole weights may count rows or measure precision, and the default is safe either way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import draw, least_squares, parameters, sets_rows_aside

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, catoni_mean

TARGETS = {
    "events": lambda rng, x: rng.random(len(x)) < 0.02 + 0.02 * x,
    "counts": lambda rng, x: rng.negative_binomial(1, 1 / (2 + x)),
    "claims": lambda rng, x: (rng.random(len(x)) < 0.05) * rng.lognormal(0.1 * x),
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_frequency_table_gets_the_fit_of_its_rows(name):
    rng = np.random.default_rng(0)
    x = rng.integers(10, size=100_000)
    y = 1.0 * TARGETS[name](rng, x)
    rows, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    for model in CatoniRegressor(), GeometricMedianRegressor():
        model.fit(rows[:, :1], rows[:, 1], counts)
        assert_allclose(parameters(model), least_squares(x[:, None], y), atol=0.02 * y.std())
    values, counts = np.unique(y, return_counts=True)
    assert catoni_mean(values, sample_weight=counts) == pytest.approx(y.mean(), rel=0.002)


@sets_rows_aside
def test_each_reading_can_be_stated():
    X, y, rng = draw(200)
    counts = rng.integers(6, 12, 200)
    repeated = CatoniRegressor().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    frequency = CatoniRegressor(weight_type="frequency").fit(X, y, counts)
    assert_allclose(parameters(frequency), parameters(repeated), atol=1e-7)
    relative = CatoniRegressor(weight_type="relative").fit(X, y, counts - 5)
    assert_allclose(parameters(relative), parameters(CatoniRegressor().fit(X, y, (counts - 5) / 7)))


def test_frequencies_must_be_whole():
    with pytest.raises(ValueError, match=r"whole numbers; row 1 has 0\.5"):
        CatoniRegressor(weight_type="frequency").fit([[1], [2]], [1, 2], [1, 0.5])


def test_the_default_intervals_are_the_wider_ones():
    X, y, rng = draw(300)
    counts = rng.integers(1, 6, 300)
    errors = {
        kind: CatoniRegressor(0, weight_type=kind)
        .fit(X, y, counts)
        .summary(X, y, counts)["std_err"]
        for kind in ("auto", "frequency", "relative")
    }
    assert_allclose(errors["auto"], errors["relative"])
    assert np.all(errors["auto"] > 1.5 * errors["frequency"])


@sets_rows_aside
def test_short_exposures_are_no_outliers():
    rng = np.random.default_rng(0)
    X, exposures = rng.integers(2, size=(20_000, 1)), rng.uniform(0.002, 1, 20_000)
    y = rng.poisson(exposures * (0.1 + 0.1 * X[:, 0])) * rng.gamma(2, 500, 20_000) / exposures
    model = CatoniRegressor().fit(X, y, exposures)
    assert exposures @ model.predict(X) == pytest.approx(exposures @ y, rel=0.01)
