"""Results depend on the data, and not on the code path that its shape or its format selects."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import draw, sets_rows_aside
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LinearRegression

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    catoni_mean,
)
from sklearn_catoni.metrics import catoni_risk

pytestmark = sets_rows_aside
both_families = pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])


def measure_peak_bytes(function, *args):
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@both_families
def test_sparse_matches_dense_beyond_256_columns(estimator):
    rng = np.random.default_rng(0)
    X = sparse.random_array((5000, 270), density=0.02, format="csr", rng=rng)
    y = np.exp(X @ rng.normal(0, 0.2, 270)) * rng.pareto(2.5, 5000)
    assert_allclose(estimator().fit(X, y).coef_, estimator().fit(X.toarray(), y).coef_, atol=1e-4)


@both_families
def test_penalized_fit_is_robust_on_both_sides_of_ten_rows_per_column(estimator):
    errors = np.zeros(3)
    for rng in map(np.random.default_rng, range(4)):
        X, coef = rng.normal(size=(600, 62)), 0.3 * (np.arange(62) < 5)
        is_linear = estimator is CatoniRegressor
        y = (
            X @ coef + rng.standard_t(1.5, 600)
            if is_linear
            else np.exp(X @ coef) * rng.pareto(1.6, 600)
        )
        for index, (alpha, count) in enumerate([("auto", 58), ("auto", 62), (0, 62)]):
            model = estimator(alpha, l1_penalty=0.05).fit(X[:, :count], y)
            errors[index] += np.linalg.norm(model.coef_ - coef[:count])
    assert errors[1] < 1.25 * errors[0]
    assert errors[1] < 0.8 * errors[2]


@pytest.mark.parametrize(
    "estimator",
    [CatoniRegressor, CatoniTweedieRegressor, RobustGradientRegressor, GeometricMedianRegressor],
)
def test_full_dummies_without_intercept_keep_the_total(estimator):
    for rng in map(np.random.default_rng, range(4)):
        levels = rng.integers(4, size=1000)
        X, y = (
            np.eye(4)[levels],
            (1 + levels) * (rng.random(1000) < 0.1) * rng.lognormal(0, 1.2, 1000),
        )
        expected = estimator().fit(X, y).predict(X).sum()
        total = estimator(fit_intercept=False).fit(X, y).predict(X).sum()
        assert total == pytest.approx(expected, rel=0.02)


def test_cross_validation_reaches_small_penalties_for_dense_coefficients():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(100, 70)), rng.normal(size=70)
    y = X @ coef + rng.normal(size=100)
    model, peer = CatoniRegressorCV().fit(X, y), LassoCV().fit(X, y)
    assert np.isfinite(model.risk_path_).all()
    assert np.linalg.norm(model.coef_ - coef) < 1.2 * np.linalg.norm(peer.coef_ - coef)


@pytest.mark.parametrize("dominant_weight", [1e3 + 0.5, 1e6 + 0.5])
def test_cross_validation_survives_one_dominant_weight(dominant_weight):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(300, 8)), np.array([3, -2, 1, 0, 0, 0, 0, 0])
    y, weights = X @ coef + rng.normal(size=300), np.append(dominant_weight, np.ones(299))
    model = CatoniRegressorCV().fit(X, y, weights)
    peer = LassoCV().fit(X, y, weights)
    assert np.linalg.norm(model.coef_ - coef) < max(1.2 * np.linalg.norm(peer.coef_ - coef), 1)


def test_cross_validation_does_not_store_residuals_for_each_penalty():
    X, y, _ = draw(40_000)
    assert measure_peak_bytes(CatoniRegressorCV(penalties=100).fit, X, y) < 100 * y.nbytes


@both_families
def test_sparse_input_is_not_copied(estimator):
    rng = np.random.default_rng(0)
    X = sparse.random_array((60_000, 150), density=0.6, format="csr", rng=rng)
    y, weights = rng.pareto(2.5, 60_000), 1.0 * (np.arange(60_000) > 0)
    size = X.data.nbytes + X.indices.nbytes
    assert measure_peak_bytes(estimator().fit, X, y, weights) < 0.9 * size


@pytest.mark.parametrize(
    "function",
    [
        lambda X, y: CatoniRegressor().fit(X, y),
        lambda X, y: CatoniReweightedRegressor(LinearRegression()).fit(X, y),
        lambda X, y: catoni_mean(y),
        lambda X, y: catoni_risk(y, X[:, 0]),
    ],
)
def test_values_whose_squares_overflow_are_refused(function):
    X, y, _ = draw(100)
    with pytest.raises(ValueError, match=r"beyond about 1e\+100"):
        function(X, 1e200 * y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_values_whose_squares_underflow_are_refused(container):
    X, y, _ = draw(100)
    with pytest.raises(ValueError, match="Column 1 of X has only values below 1e-150"):
        CatoniRegressor().fit(container(X * [1, 1e-170, 1]), y)
    with pytest.raises(ValueError, match="y has only values below"):
        CatoniRegressor().fit(container(X), 1e-170 * y)


@pytest.mark.parametrize("row_count", [400, 40_000])
@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor, CatoniRegressorCV])
def test_default_fit_reports_that_it_reached_max_iter(estimator, row_count):
    rng = np.random.default_rng(0)
    X = rng.standard_t(3, (row_count, 3))
    y = np.exp(X[:, 0].clip(-2, 2)) * rng.pareto(2.5, row_count)
    y = y if estimator is CatoniTweedieRegressor else X[:, 0] + rng.standard_t(1.5, row_count)
    assert estimator().fit(X, y).n_iter_ > 1
    with pytest.warns(ConvergenceWarning, match="it reached max_iter"):
        estimator(max_iter=1).fit(X, y)


def test_samples_are_independent_of_data_that_was_simulated_with_a_small_seed():
    for rng in map(np.random.default_rng, range(3)):
        X = rng.random((60_000, 1)) < 0.2
        y = rng.poisson(0.1 * 2.0 ** X[:, 0]) * rng.gamma(2, size=60_000)
        expected = CatoniTweedieRegressor(0).fit(X, y).coef_
        assert_allclose(CatoniTweedieRegressor().fit(X, y).coef_, expected, atol=0.05)


def test_sample_that_is_a_poor_model_of_the_equations_does_not_spoil_the_fit():
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (20_000, 250), density=0.03, format="csr", rng=rng, data_sampler=rng.standard_normal
    )
    coef = rng.choice([-1.0, 1.0], 250)
    assert (
        np.std(CatoniRegressor().fit(X, X @ coef + rng.standard_cauchy(20_000)).coef_ - coef) < 0.1
    )
