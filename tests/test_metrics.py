from functools import partial

import numpy as np
import pytest
import reference
from sklearn.metrics import mean_absolute_error, mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.datasets import load_medical_spending
from sklearn_catoni.metrics import catoni_risk, catoni_scorer


def test_definitions():
    X, y, _ = reference.draw(101)
    model = CatoniRegressor().fit(X, y)
    fitted = model.predict(X)
    losses, risk = (y - fitted) ** 2, catoni_risk(y, fitted, alpha=0.08)
    assert risk == pytest.approx(reference.catoni(losses, 0.08 * 100 / 101 / risk, "wide"))
    assert catoni_risk(y, fitted, alpha=0.4, scale=2) == pytest.approx(
        reference.catoni(losses, 0.1, "wide")
    )
    assert catoni_risk(y, fitted, alpha=0) == pytest.approx(mean_squared_error(y, fitted))
    assert catoni_scorer(model, X, y) == -catoni_risk(y, fitted)


@pytest.mark.parametrize("alpha", ["auto", 0.08])
@pytest.mark.parametrize("noise", [reference.gaussian, lambda rng, n: rng.lognormal(0, 2, n)])
def test_invariances(alpha, noise):
    X, y, rng = reference.draw(400, noise)
    fitted, counts = reference.with_ones(X) @ reference.TRUTH, rng.integers(0, 3, 400)
    risk = partial(catoni_risk, alpha=alpha)
    assert risk(1e3 * y + 5, 1e3 * fitted + 5) == pytest.approx(1e6 * risk(y, fitted), rel=1e-3)
    assert risk(y, y) == pytest.approx(0, abs=1e-20)
    repeated = risk(np.repeat(y, counts), np.repeat(fitted, counts))
    assert risk(y, fitted, sample_weight=counts) == pytest.approx(repeated, rel=1e-3)


@pytest.mark.parametrize(
    ("y", "predictions"), [([3], [1]), ([3, 1], [2, 5]), ([2, 2, 2], [1, 2, 4]), ([0, 0], [1, 1])]
)
def test_where_a_line_fits_exactly_it_is_the_squared_error(y, predictions):
    assert catoni_risk(y, predictions) == pytest.approx(mean_squared_error(y, predictions))


def test_under_gaussian_noise_it_is_near_the_squared_error():
    truth, noise, miss = np.random.default_rng(0).normal(size=(3, 3000))
    y, predictions = truth + noise, 0.7 * truth + 0.3 * miss + 0.5
    assert catoni_risk(y, predictions) == pytest.approx(
        mean_squared_error(y, predictions), rel=0.03
    )


def test_at_a_given_alpha_a_larger_error_never_scores_better():
    rng = np.random.default_rng(0)
    y, risk = rng.standard_cauchy(30), partial(catoni_risk, alpha=0.08)
    for row in range(30):
        assert risk(y, -0.5 * y * (np.arange(30) == row)) > risk(y, 0 * y)


def test_corrupt_rows_do_not_favour_the_model_that_follows_them():
    X, y, _ = reference.draw(1000, reference.gaussian)
    truth = reference.with_ones(X) @ reference.TRUTH
    y[:100] += 25
    assert catoni_risk(y, truth) < catoni_risk(y, truth + 2.5)


def test_a_model_gets_credit_for_a_small_segment():
    noise, miss = np.random.default_rng(0).normal(size=(2, 2000))
    truth = 100.0 * (np.arange(2000) < 30)
    assert catoni_risk(truth + noise, truth + miss) < catoni_risk(truth + noise, miss)


def share_of_wins(metric, draw):
    draws = [draw(np.random.default_rng(seed)) for seed in range(50)]
    return np.mean([metric(y, better) < metric(y, worse) for y, better, worse in draws])


@pytest.mark.parametrize("signal", [1, 1000])
@pytest.mark.monte_carlo
def test_it_picks_the_better_model_more_often_than_squared_error(signal):
    def draw(rng):
        truth, first, second = rng.normal(size=(3, 1000)) * [[signal], [0.2], [0.4]]
        return truth + rng.standard_t(1.5, 1000), truth + first, truth + second

    assert share_of_wins(catoni_risk, draw) > share_of_wins(mean_squared_error, draw) + 0.1


@pytest.mark.parametrize(("chance", "median"), [(1, 1.0), (0.1, 0.0)])
@pytest.mark.monte_carlo
def test_it_prefers_the_mean_to_the_median(chance, median):
    def draw(rng):
        y = rng.lognormal(size=1000) * (rng.random(1000) < chance)
        return y, np.full(1000, chance * np.exp(0.5)), np.full(1000, median)

    assert share_of_wins(catoni_risk, draw) >= 0.95
    assert share_of_wins(mean_absolute_error, draw) == 0


@pytest.mark.parametrize("factor", [0.8, 1.25])
@pytest.mark.parametrize(("sigma", "chance"), [(1.5, 1), (1, 0.1)])
@pytest.mark.monte_carlo
def test_it_finds_the_mean_of_costs_as_often_as_squared_error(factor, sigma, chance):
    def draw(rng):
        mean = rng.lognormal(0, 0.5, 2000)
        noise = rng.lognormal(-(sigma**2) / 2, sigma, 2000) * (rng.random(2000) < chance) / chance
        return mean * noise, mean, factor * mean

    assert share_of_wins(catoni_risk, draw) > share_of_wins(mean_squared_error, draw) - 0.05


def test_a_search_keeps_the_total_of_medical_spending():
    X, y = load_medical_spending(return_X_y=True)
    grid, folds = {"alpha": ["auto", 1e-5, 1e-4, 1e-3]}, KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(CatoniRegressor(), grid, scoring=catoni_scorer, cv=folds).fit(X, y)
    assert search.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_several_targets_are_averaged():
    y, predictions = np.random.default_rng(0).standard_t(2, (2, 100, 3))
    each = [catoni_risk(*pair) for pair in zip(y.T, predictions.T, strict=True)]
    assert catoni_risk(y, predictions) == pytest.approx(np.mean(each))


def test_mismatched_lengths():
    with pytest.raises(ValueError, match="y_pred"):
        catoni_risk([1, 2], [1])


@pytest.mark.monte_carlo
def test_it_prefers_predictions_that_keep_a_skewed_total():
    def draw(rng):
        mean = rng.lognormal(size=2000)
        return mean * rng.lognormal(-1.125, 1.5, 2000), mean, 0.8 * mean

    assert share_of_wins(catoni_risk, draw) > share_of_wins(mean_squared_error, draw) + 0.05


def test_a_numeric_scale_needs_a_numeric_alpha():
    with pytest.raises(ValueError, match="needs a numeric alpha"):
        catoni_risk([1, 2, 3], [1, 2, 4], scale=1.0)
