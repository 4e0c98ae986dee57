"""The log link: against scikit-learn's GLM, the definition of the risk, and known means."""

import numpy as np
import pandas as pd
import pytest
import reference
from amounts import COEF, POWERS, amounts, excess, lognormal
from numpy.testing import assert_allclose
from reference import parameters, sets_rows_aside, with_ones
from scipy import optimize, sparse
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from sklearn_catoni import CatoniTweedieRegressor
from sklearn_catoni.datasets import load_medical_spending
from sklearn_catoni.exceptions import ContaminationWarning

every_power = pytest.mark.parametrize("power", POWERS)
both_sizes = pytest.mark.parametrize("n", [1000, 12_000])
every_alpha = pytest.mark.parametrize("alpha", ["auto", 0, 0.01])


def glm(power, **settings):
    defaults = {"link": "log", "alpha": 0, "solver": "newton-cholesky", "tol": 1e-12}
    return TweedieRegressor(power=power, **defaults | settings)


def unit_deviances(y, means, power):
    return np.array(
        [mean_tweedie_deviance([a], [b], power=power) for a, b in zip(y, means, strict=True)]
    )


@pytest.mark.parametrize("power", [1, 1.001, 1.5, 1.999, 2])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("ridge", [0, 0.3])
@both_sizes
def test_alpha_zero_is_scikit_learn_s_glm(power, fit_intercept, ridge, n):
    X, y, w = amounts(n, 2)
    y /= 50  # Without an intercept, scikit-learn's first step would overflow.
    settings = {"power": power, "fit_intercept": fit_intercept}
    model = CatoniTweedieRegressor(0, l2_penalty=ridge, tol=1e-8, **settings).fit(X, y, w)
    peer = glm(alpha=ridge, **settings).fit(X, y, w)
    assert_allclose(parameters(model), parameters(peer), atol=1e-5)
    assert model.score(X, y, w) == pytest.approx(peer.score(X, y, w), abs=1e-5)
    deviance = mean_tweedie_deviance(y, peer.predict(X), sample_weight=w, power=power)
    assert model.risk_ == pytest.approx(deviance, rel=1e-4)


@every_power
@pytest.mark.parametrize("influence", ["narrow", "wide"])
def test_a_numeric_alpha_minimises_catoni_s_mean_of_the_deviances(power, influence):
    X, y, _ = amounts(60, power, frequency=1)
    model = CatoniTweedieRegressor(0.05, power=power, influence=influence, tol=1e-8).fit(X, y)

    def risk(theta):
        deviances = unit_deviances(y, np.exp(with_ones(X) @ theta), power)
        return reference.catoni(deviances, 0.05 / model.scale_**2, influence)

    theta = parameters(model)
    assert model.risk_ == pytest.approx(risk(theta), rel=1e-4)
    for step in 0.01 * np.vstack([np.eye(len(theta)), -np.eye(len(theta))]):
        assert risk(theta + step) > risk(theta)


@pytest.mark.parametrize(
    "penalty", [{"l1_penalty": 0.3}, {"l1_radius": 0.4}, {"positive": True, "l2_penalty": 1}]
)
def test_penalties_against_a_general_optimiser(penalty):
    X, y, w = amounts(500, 1.5)
    l1, l2, d = penalty.get("l1_penalty", 0), penalty.get("l2_penalty", 0), X.shape[1]

    def objective(parts):
        coef = parts[1 : d + 1] - parts[d + 1 :]
        deviance = mean_tweedie_deviance(y, np.exp(parts[0] + X @ coef), sample_weight=w, power=1.5)
        return deviance / 2 + l1 * parts[1:].sum() + l2 * coef @ coef / 2

    bounds = [(0, 9), *[(0, 2)] * d, *[(0, 0 if "positive" in penalty else 2)] * d]
    ball = {"type": "ineq", "fun": lambda parts: penalty.get("l1_radius", 99) - parts[1:].sum()}
    start = np.append(np.log(y.mean()), np.zeros(2 * d))
    best = optimize.minimize(objective, start, bounds=bounds, constraints=ball, tol=1e-12).x
    model = CatoniTweedieRegressor(0, tol=1e-8, **penalty).fit(X, y, w)
    assert_allclose(model.coef_, best[1 : d + 1] - best[d + 1 :], atol=1e-3)


def test_the_automatic_fit_takes_penalties():
    X, y, w = amounts(4000, 2)
    free, slight, strong = (
        CatoniTweedieRegressor(power=2, l1_penalty=penalty).fit(X, y, w)
        for penalty in (0, 1e-7, 0.1)
    )
    assert_allclose(slight.coef_, free.coef_, atol=1e-3)
    assert list(strong.coef_ != 0) == list(COEF != 0)
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(150, 400))
    model = CatoniTweedieRegressor(power=2, l1_penalty=0.4)
    assert model.fit(wide, np.exp(wide[:, 7]) * rng.gamma(2, 1, 150)).coef_.argmax() == 7


def ratio_to_plain(power, law, n=3000, n_draws=15):
    draws = [amounts(n, power, seed, law=law) for seed in range(n_draws)]
    errors = [
        [
            excess(CatoniTweedieRegressor(alpha, power=power, contamination=0).fit(*data))
            for alpha in ("auto", 0)
        ]
        for data in draws
    ]
    return np.divide(*np.mean(errors, axis=0))


def pareto(rng, mean, X):
    return mean * 0.6 * rng.pareto(1.6, len(mean))


def spending(rng, mean, X):
    return mean * (rng.random(len(mean)) < 0.5) * 2 * lognormal(rng, 1.5, len(mean))


@pytest.mark.parametrize(
    ("power", "law", "most"),
    [
        (2, pareto, 0.5),
        (1.5, spending, 0.95),
        (2, lambda rng, mean, X: mean * rng.gamma(2, 0.5, len(mean)), 1.1),
        (2, lambda rng, mean, X: mean * rng.gamma(400, 1 / 400, len(mean)), 1.1),
        (2, lambda rng, mean, X: mean * lognormal(rng, 0.7 + 0.7 * X[:, 0], len(mean)), 1.15),
        (1, lambda rng, mean, X: rng.poisson(mean), 1.15),
        (1, lambda rng, mean, X: rng.poisson(mean * rng.gamma(1, 1, len(mean))), 1.15),
    ],
    ids=["pareto", "spending", "gamma", "tight", "uneven", "large counts", "overdispersed"],
)
def test_it_gains_under_heavy_tails_and_costs_little_otherwise(power, law, most):
    assert ratio_to_plain(power, law) < most


def test_the_total_is_kept_on_real_spending():
    X, y = load_medical_spending(return_X_y=True)
    assert CatoniTweedieRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.02)


def test_a_few_wild_predictions_do_not_drag_the_others_down():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(20_000, 3))
    mean = np.exp(0.4 * np.minimum(X, 3).sum(axis=1))
    y = mean * rng.gamma(10, 0.1, 20_000)
    ours, plain = (CatoniTweedieRegressor(a, power=2).fit(X, y).predict(X) for a in ("auto", 0))
    assert plain.sum() > 5 * y.sum()
    assert np.median(ours / plain) == pytest.approx(1, abs=0.15)


def test_a_heavy_weight_is_not_a_large_loss():
    X, _, _ = amounts(60, 2)
    y = np.exp(X @ COEF) * np.random.default_rng(0).gamma(1000, 0.001, 60)
    model = CatoniTweedieRegressor(power=2).fit(X, y, np.append(30.5, np.ones(59)))
    assert_allclose(model.predict(X), np.exp(X @ COEF), rtol=0.06)


def test_the_total_is_kept_where_the_model_is_wrong():
    X, _, _ = amounts(5000, 2)
    y = (1 + np.abs(X[:, 1] + 1) ** 2) * np.random.default_rng(0).gamma(4, 1, 5000)
    assert abs(glm(2).fit(X, y).predict(X).sum() / y.sum() - 1) > 0.03
    assert CatoniTweedieRegressor(power=2).fit(X, y).predict(X).sum() == pytest.approx(y.sum())


@every_power
@every_alpha
@both_sizes
def test_units_containers_and_origins(power, alpha, n):
    X, y, w = amounts(n, power)
    model = CatoniTweedieRegressor(alpha, power=power)
    expected = model.fit(X, y, w).predict(X)
    raw = X * [1, 1e-6, 3600, 1e5] + [0, 0, 1.7e9, -40]
    for unit in 1e-60, 1e60:
        predictions = model.fit(raw, unit * y, 1e-9 * w).predict(raw)
        assert_allclose(predictions / unit, expected, rtol=1e-4)
    for form in sparse.csc_matrix(X), pd.DataFrame(X, dtype="Float32"):
        assert_allclose(model.fit(form, y, w).predict(form), expected, rtol=2e-3)


@pytest.mark.parametrize("alpha", ["auto", 0])
@both_sizes
def test_counts_with_an_offset_are_rates_with_exposures(alpha, n):
    X, rates, exposures = amounts(n, 1)
    model, offset = CatoniTweedieRegressor(alpha, power=1, tol=1e-7), 800 + np.log(exposures)
    expected = model.fit(X, rates, exposures).predict(X) * exposures
    model.fit(X, rates * exposures, offset=offset)
    assert_allclose(model.predict(X, offset), expected, rtol=2e-2 if alpha else 1e-5)


def test_an_offset_is_a_coefficient_held_at_one():
    X, y, w = amounts(1000, 1.5)
    model = CatoniTweedieRegressor(0, tol=1e-8)
    expected = parameters(model.fit(X, y, w)) - [0, 0, 1, 0, 0]
    assert_allclose(parameters(model.fit(X, y, w, offset=X[:, 1])), expected, atol=1e-6)


@every_power
@both_sizes
def test_codes_are_set_aside(power, n):
    X, y, w = amounts(n, power)
    expected = CatoniTweedieRegressor(power=power).fit(X[3:], y[3:], w[3:])
    y[:3] = 999_999_999
    with pytest.warns(ContaminationWarning, match=f"3 of {n:,} rows"):
        model = CatoniTweedieRegressor(power=power).fit(X, y, w)
    assert list(np.flatnonzero(model.weights_ == 0)) == [0, 1, 2]
    assert_allclose(parameters(model), parameters(expected), atol=0.02)
    assert model.set_params(contamination=0).fit(X, y, w).weights_.all()


@sets_rows_aside
def test_a_repeated_error_code_among_zeros_is_set_aside():
    X, y, _ = amounts(3000, 1.5)
    y[:5] = 999_999_999
    assert list(np.flatnonzero(CatoniTweedieRegressor().fit(X, y).weights_ == 0)) == list(range(5))


@sets_rows_aside
def test_a_long_descent_ends_at_the_minimum():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((20_000, 8)) < 0.2)
    y = np.append([1e10] * 4, rng.poisson(np.exp(X[4:] @ np.linspace(-0.2, 0.2, 8))))
    default, tight = (
        CatoniTweedieRegressor(power=1, fit_intercept=False, tol=tol).fit(X, y)
        for tol in (1e-4, 1e-9)
    )
    assert_allclose(default.coef_, tight.coef_, atol=1e-3)


def test_a_stated_share_finds_errors_that_are_not_absurd():
    X, _, _ = amounts(2000, 2)
    y = np.exp(X @ COEF) * lognormal(np.random.default_rng(1), 0.3, 2000)
    y[:100] *= 10
    model = CatoniTweedieRegressor(power=2, contamination=0.06).fit(X, y)
    assert not model.weights_[:100].any()
    assert np.sum(model.weights_[100:] == 0) <= 2


def test_huge_values_that_a_column_or_a_tiny_exposure_explains_are_kept():
    X, y, w = amounts(3000, 2)
    is_large = np.arange(3000) < 30
    model = CatoniTweedieRegressor(power=2).fit(np.c_[X, is_large], y * 1e5**is_large)
    assert np.exp(model.coef_[-1]) == pytest.approx(1e5, rel=0.4)
    X, y, w = amounts(3000, 1.5)
    exposures = np.where(is_large, 1e-9, w)
    model = CatoniTweedieRegressor().fit(X, y * w / exposures, exposures)
    assert exposures @ model.predict(X) == pytest.approx(w @ y, rel=0.03)


@every_alpha
@both_sizes
@pytest.mark.parametrize("named", [["tractor"], ["car", "van"]], ids=["dummy", "base level"])
def test_a_level_without_claims_is_named_and_stays_finite(alpha, n, named):
    X, y, w = amounts(n, 1.5)
    kinds = np.resize(["car", "van"], n).astype("U7")
    kinds[:20], y[:20] = "tractor", 0
    frame = pd.DataFrame(X, columns=list("abcd")).join(pd.get_dummies(kinds)[named])
    with pytest.warns(UserWarning, match="zero in all 20 rows") as caught:
        model = CatoniTweedieRegressor(alpha).fit(frame, y, w)
    assert str(named) in str(caught[0].message)
    assert caught[0].filename == __file__
    relative = model.predict(frame)[:20].mean() / np.average(y, weights=w)
    assert 0.05 < relative < 0.5 if alpha == "auto" else 0 < relative < 1e-3
    assert model.summary(frame, y, w).at[named[0], "std_err"] > 0.5
    CatoniTweedieRegressor(alpha, l2_penalty=0.1).fit(frame, y, w)


def test_errors_say_what_to_use():
    X, y, w = amounts(200, 1.5)
    for power, target, words in [
        (1.5, y - 1, "negative in row .* use CatoniRegressor"),
        (2, y, "zero in row .* such as 1.5"),
        (1, 0 * y, "zero in every row"),
        (0, y, r"power must be a number in \[1, 2\]"),
    ]:
        with pytest.raises(ValueError, match=words):
            CatoniTweedieRegressor(power=power).fit(X, target)
    with pytest.raises(ValueError, match="offset"):
        CatoniTweedieRegressor().fit(X, y, offset=np.log(w)[1:])
    model = CatoniTweedieRegressor().fit(X, np.append(-1, y[1:]), np.append(0, w[1:]))
    assert np.isfinite(model.predict(1e9 * X)).all()
