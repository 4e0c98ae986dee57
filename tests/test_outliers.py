"""The detector finds errors by every way in, and keeps the groups that are data."""

import warnings
from importlib.resources import files

import mixtures
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import TRUTH, draw, gaussian, least_squares, parameters, sets_rows_aside, with_ones
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    catoni_mean,
)
from sklearn_catoni._solver.outliers import detector
from sklearn_catoni._solver.outliers.scorer import load_parameters
from sklearn_catoni.exceptions import ContaminationWarning
from sklearn_catoni.metrics import catoni_risk

pytestmark = sets_rows_aside


def compute_rmse(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2))


@pytest.fixture
def set_log_odds(monkeypatch):
    """Give the groups beyond a wide gap constant log odds, and reject all others."""

    def set_value(value):
        def compute_log_odds(features):
            return np.where(features["gap_width"] > 1, value, -50.0)

        monkeypatch.setattr(detector, "compute_log_odds", compute_log_odds)

    return set_value


# Errors in a real table


def insert_target_sentinel(X, y, rows):
    y[rows] = 999


def change_target_unit(X, y, rows):
    y[rows] *= 100


def insert_column_sentinel(X, y, rows):
    X[rows, 2] = -99


def shift_decimal_point(X, y, rows):
    X[rows, 3] *= 10


ERRORS = [insert_target_sentinel, change_target_unit, insert_column_sentinel, shift_decimal_point]


def load_corrupt_diabetes(corrupt):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    is_error = np.arange(len(y)) % 20 == 7
    corrupt(X, y, is_error)
    return X, y, is_error


@pytest.mark.parametrize("corrupt", ERRORS)
@pytest.mark.parametrize(
    "model",
    [
        CatoniRegressor(),
        CatoniRegressor(l2_penalty=0.01),
        CatoniRegressor(contamination=0.1),
        CatoniRegressorCV(penalties=4),
        RobustGradientRegressor(),
        GeometricMedianRegressor(),
        CatoniTweedieRegressor(),
    ],
    ids=str,
)
def test_each_estimator_excludes_exactly_the_errors(model, corrupt):
    X, y, is_error = load_corrupt_diabetes(corrupt)
    assert_array_equal(model.fit(X, y).weights_ == 0, is_error)


@pytest.mark.parametrize("corrupt", ERRORS)
def test_the_decision_ignores_units_signs_order_and_format(corrupt):
    X, y, is_error = load_corrupt_diabetes(corrupt)
    units, order = (-10.0) ** np.arange(-4, 6), np.argsort(y)
    for features in X * units + 7 * units, sparse.csr_array(X), X.astype(np.float32):
        model = CatoniRegressor().fit(features[order], 5 - 1e6 * y[order])
        assert_array_equal(model.weights_ == 0, is_error[order])


def test_each_target_has_its_own_errors():
    X, y, is_error = load_corrupt_diabetes(insert_target_sentinel)
    model = CatoniRegressor().fit(X, np.c_[y, load_diabetes().target])
    assert_array_equal(model.weights_ == 0, np.c_[is_error, 0 * is_error])


def test_corrupted_data_of_any_kind_is_mostly_fitted_as_if_clean():
    ratios = {"ours": [], "Huber": []}
    for seed in range(60):
        X, y, n_rows, _ = mixtures.population(seed, size=20_000)
        rng, best = np.random.default_rng(seed), with_ones(X) @ least_squares(X, y)
        models = {
            "clean": LinearRegression(),
            "ours": CatoniRegressor(),
            "Huber": make_pipeline(StandardScaler(), HuberRegressor(max_iter=1000)),
        }
        risks = dict.fromkeys(models, 1e-300)
        for rows in rng.integers(len(y), size=(4, n_rows)):
            target = mixtures.corrupt_target(y[rows], rng)
            for name, model in models.items():
                model.fit(X[rows], y[rows] if name == "clean" else target)
                risks[name] += np.mean((model.predict(X) - best) ** 2)
        for name, values in ratios.items():
            values.append(min(risks[name] / risks["clean"], 1000))
    ours, huber = (np.exp(np.mean(np.log(values))) for values in ratios.values())
    # The mean includes spikes inside a genuine tail, and sentinels that are taken for a tier.
    assert ours < 0.55 * huber
    assert np.median(ratios["ours"]) < 1.5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("column_count", [20, 300])
def test_one_sentinel_in_x_is_found_at_any_width(form, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, column_count)) * (rng.random((4000, column_count)) < 0.05)
    X[:, 5] = rng.normal(size=4000)
    y = X @ np.ones(column_count) + rng.normal(size=4000)
    X[0, 5] = 9999
    model = CatoniRegressor().fit(form(X), y)
    assert np.flatnonzero(model.weights_ == 0).tolist() == [0]
    assert model.coef_[5] == pytest.approx(1, abs=0.06)


def test_a_penalty_with_few_rows_for_each_column_keeps_the_detector():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(400, 100)), rng.normal(size=100)
    y = X @ coef + rng.normal(size=400)
    y[:40] = 60
    model = CatoniRegressor(l2_penalty=1e-6).fit(X, y)
    assert_array_equal(model.weights_ == 0, y == 60)
    assert np.linalg.norm(model.coef_ - coef) < 1.5 * np.linalg.norm(
        least_squares(X[40:], y[40:])[1:] - coef
    )


def test_a_precise_polynomial_excludes_two_wrong_readings():
    errors = []
    for rng in map(np.random.default_rng, range(40)):
        X = rng.uniform(-1, 1, (30, 1)) ** np.arange(1, 5)
        mean = X @ [1600, 12, -3, 0.5]
        y = mean + rng.normal(0, 0.08, 30)
        y[:2] += rng.choice([-1, 1], 2) * rng.uniform(5, 40, 2)
        errors.append(compute_rmse(CatoniRegressor().fit(X, y).predict(X), mean))
    assert np.mean(np.array(errors) > 0.2) <= 0.05


# Rules that hold whatever the score


def draw_upsell(rng, row_count, rates):
    arm = rng.integers(2, size=(row_count, 1))
    return arm, rng.normal(50, 5, row_count) + 500 * (
        rng.random(row_count) < np.take(rates, arm[:, 0])
    )


def draw_december(rng):
    month = rng.integers(1, 13, (600, 1))
    return month, 100 + 300 * (month[:, 0] == 12) + 5 * rng.normal(size=600)


def draw_top_dose(rng):
    dose = rng.choice([0, 1, 2, 4, 40], (600, 1), p=[0.24] * 4 + [0.04])
    return dose, np.minimum(dose[:, 0], 5) + 0.1 * rng.normal(size=600)


def draw_price_tiers(rng):
    return rng.normal(size=(600, 1)), rng.choice([9.0, 19, 199], 600, p=[0.5, 0.48, 0.02])


def draw_zeros(rng):
    return rng.normal(size=(600, 1)), rng.uniform(99, 101, 600) * (rng.random(600) > 0.03)


GENUINE_GROUPS = {
    "upsell": lambda rng: draw_upsell(rng, 5000, [0.01, 0.04]),
    "upsell that only all rows show": lambda rng: draw_upsell(rng, 400_000, [0.02, 0.025]),
    "december": draw_december,
    "top dose": draw_top_dose,
    "price tiers": draw_price_tiers,
    "zeros": draw_zeros,
}


@pytest.mark.parametrize("name", GENUINE_GROUPS)
def test_genuine_groups_are_kept(name):
    X, y = GENUINE_GROUPS[name](np.random.default_rng(0))
    model = CatoniRegressor().fit(X, y)
    assert model.weights_.all()
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.01)


@pytest.mark.parametrize("name", GENUINE_GROUPS)
def test_genuine_groups_are_kept_even_if_the_scorer_is_sure(name, set_log_odds):
    set_log_odds(50)
    X, y = GENUINE_GROUPS[name](np.random.default_rng(0))
    assert CatoniRegressor().fit(X, y).weights_.all()


@pytest.mark.parametrize(
    "codes",
    [[1e6], [2e3, 2e4, 2e5, 2e6], np.geomspace(2e3, 2e5, 12)],
    ids=["one", "staircase", "scattered"],
)
def test_gross_values_are_excluded_even_if_the_scorer_is_sure(codes, set_log_odds):
    set_log_odds(-50)
    values = np.random.default_rng(0).gamma(4, 5, 2000)
    expected = catoni_mean(values[12:])
    values[:12] = np.resize(codes, 12)
    assert catoni_mean(values) == pytest.approx(expected, rel=0.002)


# Warnings and a stated contamination


@pytest.mark.parametrize(("log_odds", "action"), [(-1, "were kept"), (1, "were set aside")])
def test_even_odds_warn_whichever_way_they_went(log_odds, action, set_log_odds):
    set_log_odds(log_odds)
    X, y, _ = draw(200, gaussian)
    y = y - y.mean()
    y[:21] = np.linspace(90, 100, 21)
    with pytest.warns(
        ContaminationWarning, match=rf"21 of 200 rows .*\(y is 90 to 100\).*{action}"
    ):
        CatoniRegressor().fit(X, y)


def test_a_second_line_is_excluded_or_draws_a_warning():
    for rng in map(np.random.default_rng, range(10)):
        is_second = np.arange(300) < 100
        x = rng.normal(size=300) * np.where(is_second, 2, 1)
        y = np.where(is_second, -x, x) + 0.1 * rng.normal(size=300)
        with warnings.catch_warnings(record=True, action="always") as caught:
            slope = CatoniRegressor().fit(x[:, None], y).coef_[0]
        assert slope == pytest.approx(1, abs=0.03) or "were kept" in str(caught[-1].message)


def test_the_warning_names_the_column_and_its_value():
    X, y, _ = load_corrupt_diabetes(insert_column_sentinel)
    frame = pd.DataFrame(X, columns=load_diabetes().feature_names)
    message = r"22 of 442 rows .*\(column 'bmi' of X is -99\).*contamination=0\.05\."
    with pytest.warns(ContaminationWarning, match=message):
        CatoniRegressor().fit(frame, y)


@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
def test_clear_errors_beyond_a_stated_fraction_warn(make):
    X, y, is_error = load_corrupt_diabetes(change_target_unit)
    with pytest.warns(ContaminationWarning, match=r"22 of 442 .* Pass contamination=0\.05\."):
        model = make(contamination=0.02).fit(X, y)
    assert 0 < np.sum(model.weights_[is_error] == 0) == np.sum(model.weights_ == 0) <= 9


def test_a_stated_fraction_covers_zeros_unless_they_are_more():
    X, y = draw_zeros(np.random.default_rng(0))
    assert_array_equal(CatoniRegressor(contamination=0.05).fit(X, y).weights_ == 0, y == 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert CatoniRegressor(contamination=0.01).fit(X, y).weights_.all()


def test_a_stated_fraction_takes_an_unlikely_group_rather_than_a_skewed_tail(set_log_odds):
    set_log_odds(-8)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 2)), rng.lognormal(size=1000)
    X[:40, 1] = 99
    model = CatoniRegressor(contamination=0.08).fit(X, y)
    assert_array_equal(model.weights_ == 0, X[:, 1] == 99)


# Weights


@pytest.mark.parametrize("weight_type", ["auto", "precision"])
@pytest.mark.parametrize("error_factor", [1, 3], ids=["clean", "one error"])
def test_a_calibration_line_with_inverse_variance_weights(weight_type, error_factor):
    X = np.repeat([1, 2, 5, 10, 50, 100, 500, 1000.0], 3)[:, None]
    errors = []
    for rng in map(np.random.default_rng, range(40)):
        y = 2 * X[:, 0] * (1 + 0.05 * rng.normal(size=24))
        y[7] *= error_factor
        model = CatoniRegressor(weight_type=weight_type).fit(X, y, X[:, 0] ** -2)
        errors.append(abs(model.coef_[0] / 2 - 1))
    assert np.mean(np.array(errors) > 0.05) <= 0.05


def test_a_few_heavy_rows_do_not_collapse_the_scale():
    for seed in range(10):
        X, y, rng = draw(300, gaussian, seed)
        model = CatoniRegressor().fit(X, y, rng.lognormal(0, 3, 300))
        assert np.sum(model.weights_ == 0) <= 1
        assert model.scale_ == pytest.approx(1, abs=0.2)


# The log link


@pytest.mark.parametrize("claim_rate", [1, 0.1])
@pytest.mark.parametrize("column_count", [3, 30])
def test_the_log_link_excludes_a_sentinel_in_x(claim_rate, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, column_count))
    y = np.exp(0.3 * X[:, 0]) * rng.gamma(5, 0.2, 20_000) * (rng.random(20_000) < claim_rate)
    X[0, 0] = 999
    model = CatoniTweedieRegressor().fit(X, y)
    assert np.flatnonzero(model.weights_ == 0).tolist() == [0]
    assert model.coef_[0] == pytest.approx(0.3, abs=0.06)


def test_the_log_link_judges_y_after_the_offset():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(5000, 2)), rng.lognormal(0, 2.5, 5000)
    y = np.exp(0.3 * X[:, 0]) * exposure * rng.gamma(5, 0.2, 5000)
    y[np.argsort(exposure)[:2500:50]] = 500
    model = CatoniTweedieRegressor().fit(X, y, offset=np.log(exposure))
    assert_array_equal(model.weights_ == 0, y == 500)
    assert_allclose(parameters(model), [0, 0.3, 0], atol=0.03)


def test_the_log_link_leaves_excluded_counts_out_of_its_total():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 1)), 1.0 * rng.poisson(4, 1000)
    y[:3] = 100
    predictions = CatoniTweedieRegressor(power=1).fit(X, y).predict(X)
    assert predictions.mean() == pytest.approx(y[3:].mean(), rel=0.005)


def test_rounding_errors_of_claim_rates_are_no_distinct_values():
    for rng in map(np.random.default_rng, range(20)):
        X, exposure = rng.normal(size=(1000, 1)), rng.uniform(0.1, 1, 1000)
        rates = rng.poisson(1.5 * exposure) / exposure
        assert CatoniTweedieRegressor(power=1).fit(X, rates, exposure).weights_.all()


# The wrapper and the scorer


@pytest.mark.parametrize("form", ["sparse", "dense", "text"])
def test_the_wrapper_keeps_the_rows_of_rare_levels(form):
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 201)
    levels = rng.choice(200, 1500, p=frequencies / frequencies.sum())
    mean = 10 * rng.lognormal(0, 0.7, 200)[levels]
    X, y = pd.DataFrame({"level": levels.astype(str)}), mean + rng.normal(size=1500)
    model = make_pipeline(OneHotEncoder(), LinearRegression())
    if form != "text":
        X, model = OneHotEncoder(sparse_output=form == "sparse").fit_transform(X), model[-1]
    plain = compute_rmse(model.fit(X, y).predict(X), mean)
    assert compute_rmse(CatoniReweightedRegressor(model).fit(X, y).predict(X), mean) < 1.3 * plain


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("value", [30, 1e6])
def test_the_scorer_never_excuses_wild_predictions(count, value):
    X, y, _ = draw(2000, gaussian)
    mean = with_ones(X) @ TRUTH
    wild = np.where(np.arange(2000) < count, 5 + 10 * value, mean)
    assert catoni_risk(y, wild) > 0.9 * np.mean((wild - mean) ** 2)


def test_the_scorer_resists_a_gross_error_in_y():
    X, y, _ = draw(2000, gaussian)
    y[0] = 1e6
    # The error adds 5e8 to the mean squared error, and only its logarithm to Catoni's risk.
    assert 1 < catoni_risk(y, with_ones(X) @ TRUTH) < 2


# The fitted numbers


def test_the_stored_scorer_has_a_row_for_each_feature(monkeypatch):
    seen = []
    score = detector.compute_log_odds
    monkeypatch.setattr(detector, "compute_log_odds", lambda f: seen.append(list(f)) or score(f))
    CatoniRegressor().fit(*load_corrupt_diabetes(insert_target_sentinel)[:2])
    lines = (files(detector.__package__) / "scorer.txt").read_text().splitlines()[1:-2]
    assert [line.split("# ")[1] for line in lines] == seen[0]
    assert np.count_nonzero(load_parameters()) <= 600


@pytest.mark.filterwarnings("ignore::sklearn_catoni.exceptions.ContaminationWarning")
@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])
def test_large_buyers_in_mostly_zero_revenue_are_data_but_a_code_is_not(estimator):
    rng = np.random.default_rng(0)
    X, is_large = rng.integers(2, size=(4000, 1)), np.arange(4000) < 30
    y = (rng.random(4000) < 0.3) * rng.lognormal(0, 0.7, 4000)
    assert estimator().fit(X, y + is_large * rng.lognormal(4, 0.3, 4000)).weights_.all()
    weights = estimator().fit(X, np.where(is_large, 99.0, y)).weights_
    assert not weights[is_large].any()
    assert np.mean(weights[~is_large] == 0) < 0.002


@pytest.mark.filterwarnings("ignore::sklearn_catoni.exceptions.ContaminationWarning")
@pytest.mark.parametrize(("log_odds", "is_excluded"), [(0.5, False), (5.0, True)])
def test_a_group_that_blends_into_the_tail_needs_more_than_even_odds(
    log_odds, is_excluded, monkeypatch
):
    rng = np.random.default_rng(75)
    X = 1.0 * (rng.random((2000, 1)) < 0.5)
    y = (2 * X[:, 0] - 1) * (rng.lognormal(-0.32, 0.8, 2000) - 1)
    score = detector.compute_log_odds
    monkeypatch.setattr(
        detector, "compute_log_odds", lambda features: np.where(score(features) > 0, log_odds, -9.0)
    )
    assert np.any(CatoniRegressor().fit(X, y).weights_ == 0) == is_excluded


def test_an_exact_polynomial_has_no_outliers():
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    assert not CatoniRegressor().fit(X, 1 + X.sum(axis=1)).outliers_.any()


@pytest.mark.parametrize("seed", [12, 35, 57, 86])
def test_a_kept_group_that_overturns_the_fit_draws_a_warning(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=100), 2 * rng.normal(size=50)
    X, y = np.r_[first, second][:, None], np.r_[first, -second] + 0.1 * rng.normal(size=150)
    with pytest.warns(ContaminationWarning):
        CatoniRegressor().fit(X, y)


@pytest.mark.parametrize(("row_count", "column_count"), [(200, 2), (3000, 3), (200, 8)])
def test_errors_in_several_variables_do_not_mask_each_other(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = 10 * X.sum(axis=1) + rng.normal(size=row_count)
    X[np.diag_indices(column_count)] = np.geomspace(20, 150, column_count)
    y[column_count] += 40
    with warnings.catch_warnings(action="ignore", category=ContaminationWarning):
        model = CatoniRegressor().fit(X, y)
    assert list(np.flatnonzero(model.outliers_)) == list(range(column_count + 1))


def test_the_tail_of_symmetric_noise_is_kept_among_very_many_columns():
    rng = np.random.default_rng(0)
    indices = np.arange(1_000_000) // 10, rng.integers(1000, size=1_000_000)
    X = sparse.csr_array((rng.normal(size=1_000_000), indices))
    y = X @ rng.choice([-1.0, 1.0], 1000) + rng.standard_t(2, 100_000)
    assert CatoniRegressor().fit(X, y).weights_.all()
