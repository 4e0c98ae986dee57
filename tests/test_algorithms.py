"""With a numeric alpha, the estimators are the papers'."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from reference import TRUTH, draw, gaussian, parameters, read_table, with_ones
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, RobustGradientRegressor

every_influence = pytest.mark.parametrize(
    ("kind", "moment"), [(k, m) for k in ("narrow", "wide") for m in (1.5, 2.0)]
)


def skewed(rng, n):
    return rng.lognormal(size=n)


@every_influence
@pytest.mark.parametrize(("alpha", "l2"), [(1e-3, 0), (0.1, 0.3), (1.0, 0)])
def test_risk_is_stationary(kind, moment, alpha, l2):
    X, y, _ = draw(200, skewed)
    model = CatoniRegressor(alpha, influence=kind, moment=moment, l2_penalty=l2, tol=1e-9)
    risk, gradient = reference.risk_and_gradient(X + 3, y, model.fit(X + 3, y), kind, moment)
    assert model.risk_ == pytest.approx(risk, rel=1e-6)
    assert_allclose(gradient / 2 + np.append(0, l2 * model.coef_), 0, atol=1e-5)
    excess = alpha * ((y - model.predict(X + 3)) ** 2 - risk) / model.scale_**2
    assert_allclose(
        model.weights_, [reference.phi_slope(x, kind, moment) for x in excess], atol=1e-4
    )


def test_large_sorted_data_is_stationary_at_the_default_tolerance():
    X, y, _ = draw(20_000, skewed)
    X, y = X[np.argsort(y)], np.sort(y)
    model = CatoniRegressor(0.1).fit(X, y)
    assert_allclose(reference.risk_and_gradient(X, y, model)[1], 0, atol=3e-4)


@every_influence
@pytest.mark.parametrize(("learning_rate", "l2"), [("auto", 0), ("auto", 0.2), (0.2, 0.2)])
def test_robust_gradient_vanishes(kind, moment, learning_rate, l2):
    X, y, _ = draw(150, skewed)
    X += 0.3
    model = RobustGradientRegressor(0.2, influence=kind, moment=moment, scale=1.0, l2_penalty=l2)
    model.set_params(learning_rate=learning_rate, tol=1e-8).fit(X, y)
    gradients = -2 * (y - model.predict(X)) * with_ones(X).T
    means = np.array([reference.catoni(row, 0.2, kind, moment) for row in gradients])
    assert_allclose(means / 2 + np.append(0, l2 * model.coef_), 0, atol=1e-6)


def test_trimmed_gradient_vanishes_up_to_one_row():
    X, y, _ = draw(2000)
    model = RobustGradientRegressor(0.1, gradient="trimmed", scale=1.0).fit(X, y)
    gradients = -2 * (y - model.predict(X)) * with_ones(X).T
    assert_allclose(np.mean(gradients * (np.abs(gradients) <= 10), axis=1), 0, atol=20 / 2000)


@pytest.mark.parametrize("solver", ["gd", "double_weighted"])
def test_two_steps_are_those_printed(solver):
    X, y, _ = draw(100)
    X += 1
    model = CatoniRegressor(0, warm_start=True).fit(X, y)
    theta, design = parameters(model), with_ones(X)
    losses = (y - design @ theta) ** 2
    risk = reference.catoni(losses, 0.1)
    for _ in range(2):
        shares = np.array([reference.phi_slope(0.1 * (loss - risk)) for loss in losses])
        shares /= shares.sum()
        theta = theta + 0.05 * 2 * (shares * (y - design @ theta)) @ design
        previous, losses = losses, (y - design @ theta) ** 2
        moved = risk + shares @ (losses - previous)
        risk = reference.catoni(losses, 0.1) if solver == "gd" else moved
    model.set_params(alpha=0.1, scale=1.0, solver=solver, learning_rate=0.05, max_iter=2)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert_allclose(parameters(model.fit(X, y)), theta, atol=1e-8)


def test_algorithm_2_agrees_and_algorithm_3_approaches():
    X, y, _ = draw(200, skewed)

    def fit(**settings):
        model = CatoniRegressor(0.1, tol=1e-8, max_iter=20_000, **settings)
        return parameters(model.fit(X, y))

    assert_allclose(fit(solver="gd"), fit(), atol=1e-6)
    assert_allclose(fit(solver="gd", learning_rate=0.1), fit(), atol=1e-6)
    gaps = [
        np.abs(fit(solver="double_weighted", learning_rate=rate) - fit()).max()
        for rate in (0.4, 0.1, 0.025)
    ]
    assert gaps[0] > 2 * gaps[1] > 4 * gaps[2]


@pytest.mark.parametrize("l2", [0, 0.5])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        CatoniRegressor(0),
        RobustGradientRegressor(0),
        RobustGradientRegressor(gradient="mean"),
        GeometricMedianRegressor(0, n_blocks=1),
    ],
    ids=str,
)
def test_no_robustness_is_least_squares(model, fit_intercept, l2):
    X, y, rng = draw()
    weights = rng.uniform(1, 3, len(y))
    model.set_params(l2_penalty=l2, fit_intercept=fit_intercept).fit(X + 2, y, weights)
    peer = Ridge(l2 * weights.sum(), fit_intercept=fit_intercept).fit(X + 2, y, weights)
    assert_allclose(parameters(model), parameters(peer), atol=1e-9)


def test_least_squares_is_as_accurate_as_qr_on_ill_conditioned_columns():
    """NIST certifies these figures for the raw powers, whose condition number is 1e15."""
    x, y = read_table("filip")
    X = x ** np.arange(1, 11)
    model = CatoniRegressor(0).fit(X, y)
    assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(0.795851382172941e-3, rel=1e-6)
    assert model.intercept_ == pytest.approx(-1467.48961422980, rel=1e-5)
    assert model.summary(X, y)["std_err"].notna().all()
    assert CatoniRegressor().fit(X, y).score(X, y) == pytest.approx(0.9967, abs=0.001)


def test_large_ill_conditioned_data_is_as_accurate():
    years = np.random.default_rng(0).uniform(1990, 2020, 30_000)
    y = np.sin(years / 5) + np.random.default_rng(1).normal(size=len(years))
    X = years[:, None] ** np.arange(1, 5)
    expected = np.polynomial.Polynomial.fit(years, y, 4)(years)
    assert_allclose(CatoniRegressor(0).fit(X, y).predict(X), expected, atol=1e-5)


def nearly_collinear(name, rng):
    x, size = rng.normal(size=(500, 1)), rng.lognormal(0, 0.7, (500, 1))
    return {
        "twins": np.hstack([x, x + 1e-4 * rng.normal(size=(500, 1))]),
        "one factor": x + 0.03 * rng.normal(size=(500, 10)),
        "powers": size ** np.arange(1, 4),
        "mostly zero": (x > 0.5) * np.hstack([size, size * (1 + 1e-3 * x), x**0]),
        "measurements": load_breast_cancer().data[:500],
    }[name]


@pytest.mark.parametrize("name", ["twins", "one factor", "powers", "mostly zero", "measurements"])
def test_robust_gradient_converges_on_nearly_collinear_columns(name):
    rng = np.random.default_rng(0)
    X = nearly_collinear(name, rng)
    signal = X[:, 0] / X[:, 0].std()
    y = signal + rng.standard_t(2, len(X))
    for alpha in "auto", *np.logspace(-6, 0, 7):
        model = RobustGradientRegressor(alpha).fit(X, y)
        assert model.n_iter_ < 300
        assert np.median(np.abs(model.predict(X) - signal)) < 1


def test_automatic_blocks_rest_on_their_own_rows():
    """The medoid is then the fit of one block alone, at the shared alpha and scale."""
    X, y, _ = draw(1000)
    model = GeometricMedianRegressor(method="medoid").fit(X, y)
    rows = np.random.RandomState(0).permutation(np.argsort(y))
    block = CatoniRegressor(model.alpha_, scale=model.scale_)
    gaps = [
        np.abs(block.fit(X[rows[k::5]], y[rows[k::5]]).coef_ - model.coef_).max() for k in range(5)
    ]
    assert sorted(gaps)[0] < 1e-3 < 0.02 < sorted(gaps)[1]


def test_scale_is_consistent_and_independent_of_alpha():
    X, y, _ = draw(20_000, lambda rng, n: 3 * gaussian(rng, n))
    scales = {CatoniRegressor(alpha).fit(X, y).scale_ for alpha in (0, 0.1, "auto")}
    assert len(scales) == 1
    assert scales.pop() == pytest.approx(3, rel=0.03)


def test_tied_residuals_take_their_scale_from_the_others():
    X, _, _ = draw(100)
    y = np.append(np.zeros(80), np.full(20, 6.745))
    assert CatoniRegressor(0.1).fit(X, y).scale_ == pytest.approx(10, rel=1e-3)


def test_medians_of_blocks():
    """With a block for each row, the intercept-only fits are the rows themselves."""
    y = np.array([0.0, 1.0, 2.0, 2.5, 40.0, 70.0, 1000.0])
    X = np.ones((7, 1))
    assert GeometricMedianRegressor(0, n_blocks=7).fit(X, y).intercept_ == pytest.approx(2.5)
    X, y = X[1:], y[1:]
    distances = np.sort(np.abs(y - y[:, None]), axis=1)[:, 1:]
    medoid = GeometricMedianRegressor(0, n_blocks=6, method="medoid").fit(X, y)
    assert medoid.intercept_ == pytest.approx(y[np.median(distances, axis=1).argmin()])


@pytest.mark.parametrize("method", ["geometric", "medoid"])
def test_blocks_resist_a_few_rows_in_any_order_and_threads(method):
    X, y, rng = draw(1000, gaussian)
    y[:2] = 1e5
    model = GeometricMedianRegressor(0, n_blocks=9, method=method)
    first, rows = parameters(model.fit(X, y)), rng.permutation(len(y))
    assert_allclose(first, TRUTH, atol=0.3)
    assert np.abs(parameters(LinearRegression().fit(X, y)) - TRUTH).max() > 50
    assert_allclose(parameters(model.set_params(n_jobs=2).fit(X[rows], y[rows])), first, atol=1e-6)


def test_block_count_follows_the_shape():
    assert [GeometricMedianRegressor().fit(*draw(n)[:2]).n_blocks_ for n in (20, 170, 900)] == [
        1,
        3,
        5,
    ]


@pytest.mark.parametrize("make", [CatoniRegressor, RobustGradientRegressor])
def test_warm_starts_and_warnings(make):
    X, y, _ = draw()
    model = make(0.5, warm_start=True).fit(X, y)
    assert model.n_iter_ > 2
    assert model.fit(X, y).n_iter_ <= 2
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        make(0.5, max_iter=1).fit(X, y)
    solver = {"solver": "gd"} if make is CatoniRegressor else {}
    with pytest.warns(ConvergenceWarning, match="lower learning_rate"):
        make(1e-4, learning_rate=50.0, **solver).fit(X, y)
