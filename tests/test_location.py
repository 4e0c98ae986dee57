from contextlib import nullcontext

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from sklearn_catoni import catoni_mean, geometric_median
from sklearn_catoni._solver.influence import Influence
from sklearn_catoni._solver.sources.weights import Weights

every_influence = pytest.mark.parametrize(
    ("kind", "moment"), [(k, m) for k in ("narrow", "wide") for m in (1.05, 1.5, 2.0)]
)


@every_influence
def test_influence_matches_the_paper(kind, moment):
    x = np.random.default_rng(0).standard_cauchy(200) * 3
    value, slope = Influence(kind, moment)(x)
    assert_allclose(value, [reference.phi(v, kind, moment) for v in x], atol=1e-12)
    assert_allclose(slope, [reference.phi_slope(v, kind, moment) for v in x], atol=1e-5)
    power = reference.constant(moment) * np.abs(x) ** moment
    assert np.all(value <= np.log(1 + x + power) + 1e-12)
    assert np.all(value >= -np.log(1 - x + power) - 1e-12)


@every_influence
@pytest.mark.parametrize("alpha", [1e-6, 0.1, 30])
def test_mean_solves_its_equation_in_every_column(kind, moment, alpha):
    x = np.random.default_rng(1).pareto(0.8, (101, 3)) * [1, 100, 0.01]
    means = catoni_mean(x, alpha, axis=0, influence=kind, moment=moment, scale=1.0)
    assert_allclose(means, [reference.catoni(c, alpha, kind, moment) for c in x.T], rtol=1e-6)


def test_an_interval_of_roots_gives_its_middle():
    assert catoni_mean([0, 1, 10, 50], 1.0, scale=1.0) == 5.5


@pytest.mark.parametrize("alpha", ["auto", 0, 0.5])
def test_axes_weights_and_units(alpha):
    rng = np.random.default_rng(2)
    x, counts = rng.lognormal(size=(2, 60, 3)), rng.integers(0, 4, 60)
    weighted = catoni_mean(x, alpha, axis=1, sample_weight=counts)
    repeated = catoni_mean(1e6 * np.repeat(x[1, :, 2], counts) - 7, alpha)
    assert weighted.shape == (2, 3)
    assert weighted[1, 2] == pytest.approx((repeated + 7) / 1e6)


@pytest.mark.parametrize("moment", [1.3, 1.5])
def test_theorem_1_bounds_the_deviation(moment):
    n, delta, index, e = 2000, 0.05, 1.7, moment - 1
    rng = np.random.default_rng(3)
    x = rng.choice([-1, 1], (n, 400)) * (1 + rng.pareto(index, (n, 400)))
    bound, c, rate = index / (index - moment), reference.constant(moment), np.log(2 / delta) / n
    means = catoni_mean(x, axis=0, moment=moment, moment_bound=bound, delta=delta)
    alpha = (rate / (c * bound)) ** (1 / moment) * 2 ** (-e / moment)
    assert means[0] == pytest.approx(reference.catoni(x[:, 0], alpha, moment=moment))
    limit = 4 * (c * bound) ** (1 / moment) * (2 * rate) ** (e / moment)
    assert np.mean(np.abs(means) > limit) <= delta
    assert np.abs(means).max() < np.abs(x.mean(axis=0)).max() / 2


@reference.sets_rows_aside
def test_automatic_mean_keeps_skew_and_drops_corruption():
    x = np.random.default_rng(4).lognormal(0, 1, 20_000)
    assert catoni_mean(x) == pytest.approx(np.exp(0.5), rel=0.03)
    x[:500] = 1e4
    assert catoni_mean(x) == pytest.approx(np.exp(0.5), rel=0.03)
    assert catoni_mean(x, contamination=0) == pytest.approx(x.mean(), rel=0.01)


@pytest.mark.parametrize("x", [[3.0], [3.0] * 9, [2.0, 4.0]])
def test_tiny_samples(x):
    assert catoni_mean(x) == pytest.approx(3) == catoni_mean(x, 0.1)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ({"x": [1, np.nan]}, "NaN"),
        ({"x": []}, "0 sample"),
        ({"x": [1, 2], "delta": 1}, "delta"),
        ({"x": [1, 2], "alpha": 1, "moment_bound": 1}, "moment_bound"),
    ],
)
def test_mean_refuses(arguments, word):
    with pytest.raises(ValueError, match=word):
        catoni_mean(**arguments)


@pytest.mark.parametrize("seed", range(10))
def test_weighted_median_is_that_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.normal(size=(8, 2)), rng.integers(0, 4, 8)
    expected = np.median(np.repeat(values, counts, axis=0), axis=0)
    assert_allclose(Weights(counts * 0.1).quantile(values), expected)


@pytest.mark.parametrize("seed", range(8))
def test_geometric_median_is_no_worse_than_a_general_minimiser(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.standard_t(2, (3 + seed, 1 + seed % 3)), rng.uniform(1, 4, 3 + seed)

    def total(point):
        return weights @ np.linalg.norm(points - point, axis=1)

    peer = minimize(total, points.mean(axis=0), method="Nelder-Mead", tol=1e-12).fun
    assert total(geometric_median(points, sample_weight=weights)) <= peer + 1e-8


def test_geometric_median_on_a_point_and_out_of_time():
    assert_allclose(geometric_median([[1, 1], [1, 1], [1, 1], [5, 0], [0, 9]]), [1, 1])
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        geometric_median(np.random.default_rng(0).normal(size=(9, 2)), max_iter=1)


@pytest.mark.parametrize("moment", [1.2, 1.5, 2])
@pytest.mark.parametrize("n", [10, 30, 100, 300, 3000])
def test_the_theorem_s_conditions_are_checked_in_every_unit(moment, n):
    e, c, rate = moment - 1, reference.constant(moment), np.log(2 / 0.05) / n
    v = np.geomspace(1e-4, 1e4, 4001)
    alpha = (rate / (c * v)) ** (1 / moment) * 2 ** (-e / moment)
    growth = c * 2**e * alpha**e
    holds = growth < 0.5
    holds &= growth * alpha * v + rate <= e / (2 * moment) * (moment * c) ** (-1 / e)
    holds &= growth * (v + 1) + rate / alpha < 1
    with nullcontext() if holds.any() else pytest.warns(UserWarning, match="too few"):
        catoni_mean(np.arange(n), moment=moment, moment_bound=7.0)
