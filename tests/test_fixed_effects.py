"""Factors with very many levels, against least squares on dummies and the within estimator."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import sets_rows_aside
from scipy import sparse
from scipy.sparse.linalg import lsqr

from sklearn_catoni import (
    CatoniRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    inference,
)

pytestmark = sets_rows_aside

SLOPES = np.array([1.0, -0.5])


def make_panel(sizes=(1, 2, 2, 3, 6, 10), firm_count=600, seed=0):
    """Return X, the mean of y, and the generator. The first column depends on the firm's effect."""
    rng = np.random.default_rng(seed)
    firms = np.repeat(np.arange(firm_count), np.resize(sizes, firm_count))
    effects, years = 5 * rng.normal(size=firm_count)[firms], rng.integers(4, size=len(firms))
    X = pd.DataFrame(
        {
            "a": 0.3 * effects + rng.normal(size=len(firms)),
            "firm": pd.Categorical(firms),
            "b": 100 + rng.normal(size=len(firms)),
            "year": pd.Categorical(years, ordered=True),
        }
    )
    return X, effects + X[["a", "b"]].to_numpy() @ SLOPES + 0.2 * years, rng


def get_slopes(model):
    return pd.Series(model.coef_, model.get_feature_names_out())[["a", "b"]].to_numpy()


def make_dummies(X):
    return sparse.csr_array(pd.get_dummies(X.assign(b=X["b"] - 100), dtype=float).to_numpy())


def demean(X, y, weights):
    columns = pd.get_dummies(X.drop(columns="firm"), drop_first=True, dtype=float).assign(y=y)
    totals = columns.mul(weights, axis=0).assign(w=weights).groupby(X["firm"]).transform("sum")
    within = (columns - totals.drop(columns="w").div(totals["w"], axis=0)).to_numpy()
    return within[:, :-1], within[:, -1]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("has_second_factor", [False, True])
def test_alpha_zero_is_least_squares_on_all_dummies(fit_intercept, has_second_factor):
    X, mean, rng = make_panel()
    if has_second_factor:
        X["worker"] = pd.Categorical(rng.integers(150, size=len(X)))
    y, weights = mean + rng.normal(size=len(X)), rng.uniform(0.5, 2, len(X))
    dummies, roots = make_dummies(X), np.sqrt(weights)
    expected = dummies @ lsqr(dummies * roots[:, None], y * roots, atol=1e-13, btol=1e-13)[0]
    model = CatoniRegressor(0, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(("sizes", "firm_count"), [((1, 2, 2, 3, 6, 10), 3000), ((25,), 900)])
def test_the_errors_are_those_of_the_within_estimator(sizes, firm_count):
    X, mean, rng = make_panel(sizes, firm_count)
    y, weights = mean + rng.normal(size=len(X)) * (1 + abs(X["b"] - 100)), np.ones(len(X))
    Z, target = demean(X, y, weights)
    influences = Z @ np.linalg.inv(Z.T @ Z) * (target - Z @ np.linalg.lstsq(Z, target)[0])[:, None]
    model = CatoniRegressor(0).fit(X, y)
    table = model.summary(X, y, groups=X["firm"])
    assert list(table.index) == ["a", "b", "year_1", "year_2", "year_3"]
    assert f"'firm' is a fixed effect, whose {firm_count:,} levels are left out" in str(table)
    expected = np.linalg.norm(pd.DataFrame(influences).groupby(X["firm"]).sum(), axis=0)
    assert_allclose(table["std_err"], expected, rtol=0.005)
    assert_allclose(model.summary(X, y)["std_err"], expected, rtol=0.06)
    test = inference.wald_test(model, X, y, terms="year", groups=X["firm"])
    assert (test["df"], test["p_value"] < 1e-6) == (3, True)
    with pytest.raises(ValueError, match="'firm' is a fixed effect"):
        inference.wald_test(model, X, y, terms="firm")


def test_a_column_that_is_constant_within_firms_is_unidentified():
    X, mean, rng = make_panel()
    X["founded"] = 1900.1 + X["firm"].cat.codes % 97
    y = mean + rng.normal(size=len(X))
    with pytest.warns(UserWarning, match=r"\['founded'\] are unidentified"):
        table = CatoniRegressor().fit(X, y).summary(X, y)
    assert_allclose(table["coef"][:2], SLOPES, atol=0.1)


@pytest.mark.parametrize(
    ("draw", "max_ratio"),
    [
        (lambda rng, size: rng.normal(size=size), 1.1),
        (lambda rng, size: rng.standard_t(1.5, size), 0.3),
    ],
    ids=["gaussian", "student"],
)
def test_the_default_beside_least_squares(draw, max_ratio):
    errors = []
    for seed in range(6):
        X, mean, rng = make_panel(seed=seed)
        y = mean + draw(rng, len(X))
        errors.append([get_slopes(CatoniRegressor(a).fit(X, y)) - SLOPES for a in ("auto", 0)])
    ours, plain = np.mean(np.square(errors), axis=(0, 2))
    assert ours < max_ratio * plain


@pytest.mark.parametrize(
    "model", [CatoniRegressor(), RobustGradientRegressor(), GeometricMedianRegressor()], ids=repr
)
def test_errors_are_found_in_levels_of_any_size_and_spare_their_partners(model):
    X, mean, rng = make_panel()
    y, sizes = mean + rng.normal(size=len(X)), X.groupby("firm")["a"].transform("size")
    wrong = [np.flatnonzero(sizes == size)[index] for size in (1, 2, 3, 10) for index in (0, 51)]
    y[wrong] += 500
    X.loc[wrong[-1] + 100, "b"] = 999
    model.fit(X, y)
    assert list(np.flatnonzero(model.outliers_)) == sorted([*wrong, wrong[-1] + 100])
    assert_allclose(get_slopes(model), SLOPES, atol=0.08)
    assert np.abs(model.predict(X) - mean)[wrong].max() < 20


def test_many_single_rows_do_not_shrink_the_scale():
    X, mean, rng = make_panel(sizes=(1, 1, 1, 1, 2), firm_count=3000)
    model = CatoniRegressor().fit(X, mean + rng.normal(size=len(X)))
    assert not model.outliers_.any()


def test_skewed_noise_keeps_each_firm_s_total():
    X, mean, rng = make_panel(sizes=(8,))
    y = mean + rng.lognormal(size=len(X))
    residuals = y - CatoniRegressor().fit(X, y).predict(X)
    assert pd.Series(residuals).groupby(X["firm"]).mean().abs().quantile(0.99) < 0.02


@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])
def test_a_numeric_alpha_zeroes_the_gradient_of_every_level(estimator, alpha):
    X, mean, rng = make_panel(sizes=(4, 6))
    y = np.exp(mean / 10) * rng.gamma(4, size=len(X)) if estimator is not CatoniRegressor else mean
    y = y + rng.standard_t(3, len(X)) * (estimator is CatoniRegressor)
    model = estimator(alpha, tol=1e-7).fit(X, y)
    predictions = model.predict(X)
    scores = (
        model.weights_ * (y - predictions) * abs(predictions) ** (1 - vars(model).get("power", 1))
    )
    assert np.abs(scores @ make_dummies(X)).max() < 1e-3 * np.std(scores)


def test_a_log_link_prices_levels_without_claims_below_the_mean():
    X, mean, rng = make_panel(sizes=(5, 20))
    y = rng.gamma(rng.poisson(np.exp((mean - mean.mean()) / 10)), 100)
    y[np.flatnonzero(y)[7]] = 1e9
    with pytest.warns(UserWarning, match="y is zero in all"):
        model = CatoniTweedieRegressor().fit(X, y)
    assert list(y[model.weights_ == 0]) == [1e9]
    table = model.summary(X, y, groups=X["firm"])
    assert np.all(abs(table["coef"][:2] - SLOPES / 10) < 3 * table["std_err"][:2])
    assert np.all(abs(table["coef"] - table["coef_"]) < 1.5 * table["std_err"])
    is_empty = pd.Series(y).groupby(X["firm"]).transform("sum") == 0
    assert 0 < model.predict(X)[is_empty].mean() < 0.5 * np.median(model.predict(X))
    assert model.predict(X).sum() == pytest.approx(y[y < 1e9].sum(), rel=0.02)
    with pytest.warns(UserWarning, match="y is zero in all"):
        plain = CatoniTweedieRegressor(0, power=1).fit(X, y.clip(max=1e3))
    totals = pd.Series(plain.predict(X) - y.clip(max=1e3)).groupby(X["firm"]).sum()
    assert_allclose(totals, 0, atol=0.5)


def test_a_table_of_only_firms_and_an_unseen_one():
    X, mean, rng = make_panel(sizes=(4,))
    y = mean + rng.normal(size=len(X))
    model = CatoniRegressor().fit(X[["firm"]], y)
    with pytest.warns(UserWarning, match=r"did not see, in 1 rows: \[-1\]"):
        predictions = model.predict(pd.DataFrame({"firm": [0, -1]}))
    assert_allclose(predictions, [y[:4].mean(), y.mean()], atol=0.02)


def test_a_level_for_each_row_fits_exactly():
    X, mean, rng = make_panel(sizes=(1,))
    y = mean + rng.normal(size=len(X))
    assert_allclose(CatoniRegressor().fit(X, y).predict(X), y, atol=1e-9)


def test_memory_does_not_depend_on_the_number_of_levels():
    X, mean, rng = make_panel(sizes=(5,), firm_count=20_000)
    y = mean + rng.standard_t(3, len(X))
    tracemalloc.start()
    CatoniRegressor().fit(X, y).summary(X, y, groups=X["firm"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 8 * len(X)
