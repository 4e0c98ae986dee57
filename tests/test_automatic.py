"""What alpha="auto" decides, judged against the truth and against peers."""

import mixtures
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    TRUTH,
    draw,
    gaussian,
    least_squares,
    parameters,
    read_table,
    sets_rows_aside,
    standard_errors,
    with_ones,
)
from scipy import sparse
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, RobustGradientRegressor
from sklearn_catoni._solver.config import CONFIG
from sklearn_catoni.datasets import load_medical_spending

pytestmark = sets_rows_aside
every_estimator = pytest.mark.parametrize(
    "make", [CatoniRegressor, RobustGradientRegressor, GeometricMedianRegressor]
)
NOISES = {
    "gaussian": (gaussian, 1.25),
    "student": (lambda rng, n: rng.standard_t(2, n), 1.4),
    "cauchy": (lambda rng, n: rng.standard_cauchy(n), 1.4),
    "two humps": (lambda rng, n: rng.choice([-1, 1], n) * (1 + rng.pareto(2, n)), 0.9),
    "lognormal": (lambda rng, n: rng.lognormal(0, 1.25, n) - np.exp(1.25**2 / 2), 0.5),
    "spike": (lambda rng, n: rng.gamma(0.25, 4, n) - 1, 0.5),
    "left skew": (lambda rng, n: 2 - rng.weibull(0.5, n), 0.5),
}


def risk(model, noise):
    fits = [parameters(model.fit(*draw(1000, noise, seed)[:2])) for seed in range(25)]
    return np.mean((np.array(fits) - TRUTH) ** 2)


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.monte_carlo
def test_risk_beside_the_best_peer(name):
    noise, regret = NOISES[name]
    least_squares, huber = risk(LinearRegression(), noise), risk(HuberRegressor(), noise)
    assert risk(CatoniRegressor(), noise) < regret * min(least_squares, huber)
    for other, limit in (RobustGradientRegressor(), 1.5), (GeometricMedianRegressor(), 2):
        assert risk(other, noise) < (limit if regret > 0.5 else 0.5) * huber


@pytest.mark.parametrize("n", [150, 12_000])
@pytest.mark.parametrize(
    ("share", "shift"),
    [
        (0.05, lambda rng, n: 15),
        (0.4, lambda rng, n: -30),
        (0.1, lambda rng, n: rng.uniform(10, 100, n)),
        (0.1, lambda rng, n: rng.choice([20, 1e6, 1e38], n)),
    ],
)
def test_corrupt_targets_are_set_aside(n, share, shift):
    X, y, rng = draw(n, gaussian)
    bad = np.arange(n) < share * n
    model = CatoniRegressor().fit(X, y + bad * shift(rng, n))
    assert_array_equal(model.weights_ == 0, bad)
    assert model.outliers_[bad].all()
    assert_allclose(parameters(model), TRUTH, atol=4 / np.sqrt(n))


@every_estimator
@pytest.mark.parametrize(("share", "error"), [(0.1, 10), (0.2, -999), (0.01, 1e12)])
def test_corrupt_features_are_set_aside(make, share, error):
    X, y, _ = draw(600, gaussian)
    X[: int(share * 600), 0] += error
    assert_allclose(parameters(make().fit(X, y)), TRUTH, atol=0.2)


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, n: rng.gamma(0.2, 5, n),
        lambda rng, n: rng.lognormal(0, 2, n),
        lambda rng, n: rng.pareto(1.5, n),
    ],
)
def test_genuine_tails_are_kept(n, noise):
    models = [CatoniRegressor().fit(*draw(n, noise, seed)[:2]) for seed in range(5)]
    counts = sorted(np.sum(model.weights_ == 0) for model in models)
    # By chance, a sample's few largest values can lie beyond a gap.
    assert counts[-1] <= 3
    assert counts[-2] <= 1


def test_contamination_overrides_the_judgement():
    X, y, _ = draw(1000, gaussian)
    y[:100] += 20
    kept = CatoniRegressor(contamination=0).fit(X, y)
    assert not kept.outliers_.any()
    assert kept.predict(X).mean() == pytest.approx(y.mean(), abs=0.02)
    assert np.sum(CatoniRegressor(contamination=0.05).fit(X, y).weights_ == 0) <= 50
    y[:100] -= 15.5  # Too close to stand apart.
    levels = [CatoniRegressor(contamination=c).fit(X, y).intercept_ for c in ("auto", 0.1)]
    assert abs(levels[1] - 5) < 0.2 < abs(levels[0] - 5)


@every_estimator
@pytest.mark.parametrize(("zeros", "spread"), [(0.3, 0.05), (0.6, 1.0), (0.9, 1.0)])
def test_zero_inflated_amounts_get_each_group_s_mean(make, zeros, spread):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (20_000, 2))
    y = (rng.random(len(X)) > zeros) * rng.lognormal(6, spread, len(X)) * (1 + X[:, 0])
    y[:3] = -40, -250, -90
    mean = (1 - zeros) * np.exp(6 + spread**2 / 2)
    assert_allclose(make().fit(X, y).predict([[0, 0], [1, 0]]), [mean, 2 * mean], rtol=0.15)


def test_exact_fits_with_outliers():
    X, y, rng = draw(100, lambda rng, n: 0)
    y[:20] += rng.uniform(5, 50, 20)
    model = CatoniRegressor(contamination=0.25).fit(X, y)
    assert_allclose(parameters(model), TRUTH, atol=1e-8)
    assert_array_equal(model.outliers_, np.arange(100) < 20)
    # Unless the user says so, only a handful can be errors: more may be surcharges.
    model = CatoniRegressor()
    assert model.fit(X, y).predict(X).mean() == pytest.approx(y.mean(), abs=0.2)
    assert_allclose(parameters(model.fit(X[17:], y[17:])), TRUTH, atol=1e-8)
    flat = np.append([90.0, 400, 60], np.full(97, 7.0))
    assert_allclose(parameters(model.fit(X, flat)), [7, 0, 0, 0], atol=1e-8)


@pytest.mark.parametrize("chances", [[0.9, 0.1], [0.15, 0.03, 0.02, 0.22, 0.58]])
def test_discrete_targets_keep_their_mean(chances):
    X, _, rng = draw(2000)
    y = rng.choice(len(chances), len(X), p=chances)
    assert CatoniRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("factor", [10, 100])
def test_a_category_of_large_amounts_is_no_cluster_of_outliers(factor):
    X, _, rng = draw(3000)
    large = rng.random(len(X)) < 0.1
    y = np.where(large, factor, 1) * rng.gamma(2, 0.5, len(X))
    X = np.column_stack([X, large])
    predictions = CatoniRegressor().fit(X, y).predict(X)
    assert predictions[large].mean() == pytest.approx(y[large].mean(), rel=0.04)


@pytest.mark.parametrize("n_events", [1, 2, 5])
def test_a_few_events_keep_their_total(n_events):
    X, _, rng = draw(500)
    y = (np.arange(500) < n_events) * rng.lognormal(0, 2, 500)
    assert CatoniRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize("contamination", ["auto", 0.25, 0.5])
def test_stack_loss_is_fitted_as_by_lmrob(contamination):
    """The coefficients and the scale are robustbase's. Daniel and Wood (1971) drop four rows."""
    X, y = read_table("stackloss")
    model = CatoniRegressor(contamination=contamination).fit(X, y)
    expected = with_ones(X) @ [-41.52461665, 0.9388453426, 0.5795532379, -0.1129218254]
    assert np.sqrt(np.mean((model.predict(X) - expected) ** 2)) < 0.5 * 1.912
    assert {3, 20} <= set(np.flatnonzero(model.outliers_)) <= {0, 2, 3, 20}


def test_a_stated_share_finds_a_cluster_that_hides_between_the_columns():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(30, 4))
        y = X.sum(axis=1) + 0.1 * rng.normal(size=30)
        X[:8], y[:8] = 1 + 0.05 * rng.normal(size=(8, 4)), -3 + 0.1 * rng.normal(size=8)
        model = CatoniRegressor(contamination=0.3).fit(X, y)
        assert model.outliers_[:8].all()
        assert_allclose(model.coef_, 1, atol=0.15)


@pytest.mark.parametrize("n", [30, 50])
@pytest.mark.monte_carlo
def test_small_skewed_samples_seldom_lose_their_tail(n):
    samples = [draw(n, lambda rng, n: rng.lognormal(size=n), seed)[:2] for seed in range(100)]
    assert np.mean([CatoniRegressor().fit(X, y).weights_.all() for X, y in samples]) > 0.8


def test_a_long_tail_of_delays_is_seldom_taken_for_errors():
    are_intact = []
    for rng in map(np.random.default_rng, range(40)):
        X, y, _ = draw(2000, gaussian, rng.integers(1000))
        y += (rng.random(2000) < 0.06) * rng.exponential(12, 2000)
        are_intact.append(CatoniRegressor().fit(X, y).weights_.all())
    assert np.mean(are_intact) >= 0.95


def test_one_biased_column_among_many_gets_its_effect_on_the_mean():
    gaps = []
    for rng in map(np.random.default_rng, range(10)):
        X = np.column_stack([rng.integers(2, size=5000), rng.normal(size=(5000, 19))])
        y = rng.normal(size=5000) + (rng.random(5000) < 0.05 + 0.04 * X[:, 0]) * rng.exponential(
            12, 5000
        )
        gaps.append(CatoniRegressor().fit(X, y).coef_[0] - least_squares(X, y)[1])
    assert np.abs(np.mean(gaps)) < 0.05


def test_clean_data_of_any_kind_keeps_up_with_least_squares():
    ratios = {}
    for seed in range(60):
        X, y, n_rows, description = mixtures.population(seed, size=20_000)
        design, best, risks = with_ones(X), least_squares(X, y), np.zeros(2)
        for rows in np.random.default_rng(seed).integers(len(y), size=(10, n_rows)):
            model = CatoniRegressor().fit(X[rows], y[rows])
            fits = np.array([parameters(model), least_squares(X[rows], y[rows])])
            risks += np.mean(((fits - best) @ design.T) ** 2, axis=1)
        ratios[description] = (risks[0] + 1e-300) / (risks[1] + 1e-300)
    assert np.exp(np.mean(np.log(list(ratios.values())))) < 0.95
    assert max(ratios.values()) < 2.5, max(ratios, key=ratios.get)


CLIFF_NOISES = {
    "gaussian": gaussian,
    "student": lambda rng, n: rng.standard_t(2, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
}


@pytest.mark.parametrize("name", CLIFF_NOISES)
@pytest.mark.parametrize(
    "n", [50, 500, 2 * CONFIG.sample_rows], ids=["few", "more", "a sample's size"]
)
@pytest.mark.monte_carlo
def test_one_more_ordinary_row_moves_the_fit_by_far_less_than_its_error(name, n):
    moves = []
    for seed in range(20):
        X, y, _ = draw(n + 1, CLIFF_NOISES[name], seed)
        X[-1], y[-1] = 0, TRUTH[0] + np.median(y - with_ones(X) @ TRUTH)
        before = CatoniRegressor().fit(X[:-1], y[:-1])
        change = parameters(CatoniRegressor().fit(X, y)) - parameters(before)
        moves.append(np.max(np.abs(change) / before.summary(X[:-1], y[:-1])["std_err"]))
    assert np.median(moves) < 0.1
    assert max(moves) < 0.6


@pytest.mark.parametrize("share", [0.15, 0.5])
def test_no_share_of_zeros_is_a_cliff(share):
    X, _, rng = draw(2000)
    amounts = np.exp(0.2 * X[:, 0]) * rng.gamma(20, 2, 2000)
    fewer, more = (amounts * (np.arange(2000) >= 2000 * (share + step)) for step in (-0.001, 0.001))
    change = parameters(CatoniRegressor().fit(X, more)) - parameters(
        CatoniRegressor().fit(X, fewer)
    )
    assert np.all(np.abs(change) < 0.35 * standard_errors(X, more))


def test_medical_spending_adds_up():
    X, y = load_medical_spending(return_X_y=True)
    folds = KFold(5, shuffle=True, random_state=0)
    assert cross_val_predict(CatoniRegressor(), X, y, cv=folds).sum() == pytest.approx(
        y.sum(), rel=0.05
    )


@pytest.mark.parametrize("name", ["student", "lognormal", "cost"])
@pytest.mark.parametrize("n", [500, 60_000])
def test_row_order_matters_far_less_than_the_standard_error(name, n):
    X, y, rng = draw(n, NOISES.get(name, NOISES["gaussian"])[0])
    if name == "cost":
        y = (4 + X[:, 0]).clip(0) * rng.lognormal(size=n)
    model, order = CatoniRegressor().fit(X, y), np.argsort(y)
    change = parameters(CatoniRegressor().fit(X[order], y[order])) - parameters(model)
    assert np.all(np.abs(change) < 0.25 * model.summary(X, y)["std_err"])


@pytest.mark.parametrize(
    "settings", [{}, {"influence": "narrow"}, {"scale": 7.0}, {"solver": "gd"}]
)
def test_refitting_at_the_chosen_alpha_gives_nearly_the_same_model(settings):
    X, y, _ = draw(3000)
    model = CatoniRegressor(**settings).fit(X, y)
    again = CatoniRegressor(model.alpha_, **settings).fit(X, y)
    assert_allclose(parameters(again), parameters(model), atol=0.05)
    assert again.risk_ == pytest.approx(model.risk_, rel=0.02)


def test_a_giant_residual_in_wide_sparse_data_raises_no_false_alarm():
    rng, n, d = np.random.default_rng(2), 40_000, 400
    places = np.arange(10 * n) // 10, rng.integers(d, size=10 * n)
    X, coef = sparse.csr_matrix((rng.normal(size=10 * n), places)), rng.choice([-1.0, 1.0], d)
    model = CatoniRegressor().fit(X, X @ coef + rng.standard_cauchy(n))
    assert np.std(model.coef_ - coef) < 0.1
