import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import parameters
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, LinearRegression
from sklearn.model_selection import GroupKFold

from sklearn_catoni import CatoniRegressor, CatoniRegressorCV


def draw(n, d, correlation=0.0, tail=1.5, seed=0):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d)) + np.sqrt(correlation) * rng.normal(
        size=(n, 1)
    )
    coef = np.append([2.0, -2.0, 2.0], np.zeros(d - 3))
    return X, X @ coef + 1 + rng.standard_t(tail, n), coef


@pytest.mark.parametrize(
    "shape", [(100, 8), (100, 30, 0.95), (40, 100), (60, 400, 0.5), (9000, 6), (1500, 600)]
)
@pytest.mark.parametrize(
    ("l1", "l2", "positive"), [(0.02, 0, False), (0.3, 0.2, False), (0.1, 0, True)]
)
def test_alpha_zero_is_the_elastic_net(shape, l1, l2, positive):
    X, y, _ = draw(*shape)
    peer = ElasticNet(
        l1 + l2, l1_ratio=l1 / (l1 + l2), positive=positive, tol=1e-12, max_iter=10**6
    )
    model = CatoniRegressor(0, l1_penalty=l1, l2_penalty=l2, positive=positive, tol=1e-8).fit(X, y)
    assert_allclose(parameters(model), parameters(peer.fit(X, y)), atol=1e-5)
    assert_array_equal(model.coef_ == 0, peer.coef_ == 0)


def test_a_wide_sparse_lasso():
    rng = np.random.default_rng(0)
    X = sparse.random(2000, 1500, 0.01, "csc", random_state=0)
    y = X @ rng.normal(size=1500) + rng.normal(size=2000)
    model = CatoniRegressor(0, l1_penalty=2e-3, tol=1e-7).fit(X, y)
    assert np.count_nonzero(model.coef_) > 300
    assert_allclose(model.coef_, Lasso(2e-3, tol=1e-10).fit(X, y).coef_, atol=1e-4)


def test_positive_is_non_negative_least_squares():
    X, y, _ = draw(200, 10, 0.7)
    X *= np.logspace(-3, 3, 10)
    peer = LinearRegression(positive=True).fit(X, y)
    assert_allclose(
        parameters(CatoniRegressor(0, positive=True).fit(X, y)), parameters(peer), rtol=1e-6
    )


@pytest.mark.parametrize("shape", [(200, 10, 0.5), (50, 300)])
def test_the_ball_of_a_lasso_fit_gives_that_fit(shape):
    X, y, _ = draw(*shape)
    peer = Lasso(0.3, tol=1e-12, max_iter=10**5).fit(X, y)
    model = CatoniRegressor(0, l1_radius=np.abs(peer.coef_).sum()).fit(X, y)
    assert_allclose(parameters(model), parameters(peer), atol=1e-4)


def test_a_loose_ball_and_an_empty_one():
    X, y, _ = draw(200, 5)
    assert_allclose(
        CatoniRegressor(l1_radius=100).fit(X, y).coef_, CatoniRegressor().fit(X, y).coef_, atol=0.02
    )
    assert not CatoniRegressor(l1_radius=0).fit(X, y).coef_.any()


@pytest.mark.parametrize("option", [{"l1_penalty": 0.2}, {"l1_radius": 4.0}])
def test_a_robust_fit_meets_the_optimality_conditions(option):
    X, y, _ = draw(150, 20)
    model = CatoniRegressor(0.05, tol=1e-8, **option).fit(X, y)
    level, *slopes = reference.risk_and_gradient(X, y, model)[1] / 2
    pull, active = -np.array(slopes), model.coef_ != 0
    strength = option.get("l1_penalty", np.abs(pull).max())
    assert 3 <= active.sum() < 20
    assert abs(level) < 1e-5
    assert_allclose(pull[active], strength * np.sign(model.coef_[active]), atol=1e-5)
    assert np.abs(pull[~active]).max() <= strength


@pytest.mark.parametrize("option", [{"l1_penalty": 0.2}, {"l1_radius": 5.5}, {"positive": True}])
@reference.sets_rows_aside
def test_the_automatic_fit_obeys_and_resists(option):
    X, y, coef = draw(300, 20, tail=30)
    X[:, 1] *= -1
    y[:30] += 100
    model = CatoniRegressor(**option).fit(X, y)
    assert_allclose(model.coef_, np.abs(coef), atol=0.4)
    assert np.sum(model.coef_ == 0) >= 5
    assert np.abs(model.coef_).sum() <= option.get("l1_radius", np.inf) + 1e-12
    assert model.coef_.min() >= 0 or "positive" not in option
    assert model.outliers_[:30].all()


def test_the_printed_algorithms_take_no_kinks():
    with pytest.raises(ValueError, match="solver"):
        CatoniRegressor(solver="gd", positive=True).fit(*draw(20, 3)[:2])


@pytest.mark.parametrize(("tail", "ratio"), [(1.2, 0.5), (100, 1.4)])
@reference.sets_rows_aside
def test_cross_validation_beside_lasso_cv(tail, ratio):
    errors = []
    for seed in range(5):
        X, y, coef = draw(100, 150, tail=tail, seed=seed)
        models = CatoniRegressorCV(penalties=20, eps=0.01), LassoCV(eps=0.02, max_iter=10**5)
        errors.append([np.sum((model.fit(X, y).coef_ - coef) ** 2) for model in models])
    ours, theirs = np.median(errors, axis=0)
    assert ours < ratio * theirs


def test_cross_validation_at_alpha_zero_measures_the_squared_error():
    X, y, _ = draw(100, 10, tail=10)
    model = CatoniRegressorCV(0, penalties=10).fit(X, y)
    peer = LassoCV(alphas=model.penalties_, tol=1e-10).fit(X, y)
    assert_allclose(model.risk_path_, peer.mse_path_.mean(axis=1), rtol=1e-3)
    assert model.penalty_ == pytest.approx(peer.alpha_)
    assert model.penalties_[0] == pytest.approx(np.abs((y - y.mean()) @ X).max() / 100)


def test_the_final_model_is_a_catoni_regressor(capsys):
    X, y, _ = draw(120, 10)
    model = CatoniRegressorCV(
        l1_ratio=[0.2, 1], penalties=[0.1, 1, 0.01], cv=GroupKFold(3), verbose=1
    )
    model.fit(X, y, groups=np.arange(120) % 7)
    assert "Parallel" in "".join(capsys.readouterr())
    assert model.risk_path_.shape == model.penalties_.shape == (2, 3)
    l1 = model.penalty_ * model.l1_ratio_
    again = CatoniRegressor(l1_penalty=l1, l2_penalty=model.penalty_ - l1).fit(X, y)
    assert_allclose(parameters(model), parameters(again), atol=1e-9)


def test_jobs_do_not_change_the_choice():
    X, y, _ = draw(80, 5)
    paths = [CatoniRegressorCV(penalties=5, n_jobs=n).fit(X, y).risk_path_ for n in (1, 2)]
    assert_allclose(*paths)


@pytest.mark.parametrize(
    "bad",
    [
        {"l1_ratio": 2},
        {"l1_ratio": 0},
        {"l1_ratio": []},
        {"penalties": 0},
        {"penalties": [-1]},
        {"eps": 2},
    ],
)
def test_bad_paths_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        CatoniRegressorCV(**bad).fit(*draw(20, 3)[:2])


@pytest.mark.parametrize("alpha", [0, 0.1, "auto"])
def test_a_ball_that_nearly_interpolates(alpha):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.choice([-1.0, 1.0], (12, 100))
        y = X[:, :20].mean(axis=1) + 0.003 * rng.choice([-1, 1], 12)
        model = CatoniRegressor(alpha, l1_radius=1.0, fit_intercept=False).fit(X, y)
        assert np.abs(model.coef_).sum() <= 1 + 1e-12
        assert np.median(np.abs(y - model.predict(X))) < (0.02 if alpha == "auto" else 0.01)


FACTORS = np.array([0, 2, 0.5, 1, 1, 3])


def with_factors(n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6)) + rng.normal(size=(n, 1))
    return X, X @ [0.1, 1, -1, 0, 0.5, 0] + rng.normal(size=n)


@pytest.mark.parametrize(
    "penalty",
    [
        {"l1_penalty": 0.2},
        {"l2_penalty": 50.0},
        {"l1_radius": 1.0},
        {"l1_radius": 0.0, "l2_penalty": 1},
    ],
    ids=str,
)
def test_penalty_factors_against_a_general_optimiser(penalty):
    X, y = with_factors()
    l1, l2, doubled = (
        penalty.get("l1_penalty", 0),
        penalty.get("l2_penalty", 0),
        np.tile(FACTORS, 2),
    )

    def objective(parts):
        coef = parts[:6] - parts[6:]
        return np.var(y - X @ coef) / 2 + l1 * doubled @ parts + l2 * FACTORS @ coef**2 / 2

    ball = {"type": "ineq", "fun": lambda parts: penalty.get("l1_radius", 99) - doubled @ parts}
    best = minimize(objective, np.zeros(12), bounds=[(0, 5)] * 12, constraints=ball, tol=1e-13).x
    model = CatoniRegressor(0, penalty_factor=FACTORS, tol=1e-8, **penalty).fit(X, y)
    assert_allclose(model.coef_, best[:6] - best[6:], atol=1e-4)


@pytest.mark.parametrize("alpha", ["auto", 0.05])
@pytest.mark.parametrize("n", [40, 400])
def test_an_exempt_column_survives_any_lasso(alpha, n):
    X, y = with_factors(n)
    model = CatoniRegressor(alpha, l1_penalty=100, penalty_factor=FACTORS).fit(X, y)
    assert list(np.flatnonzero(model.coef_)) == [0]


def test_a_path_with_factors_starts_where_the_first_penalised_column_enters():
    X, y = with_factors()
    largest = CatoniRegressorCV(0, penalty_factor=FACTORS, penalties=3).fit(X, y).penalties_[0]
    fits = (
        CatoniRegressor(0, l1_penalty=k * largest, penalty_factor=FACTORS) for k in (1.01, 0.97)
    )
    assert [np.count_nonzero(model.fit(X, y).coef_) for model in fits] == [1, 2]
    for factors, words in ([1, 1], "2 entries"), (-FACTORS, "negative"):
        with pytest.raises(ValueError, match=words):
            CatoniRegressor(penalty_factor=factors).fit(X, y)
