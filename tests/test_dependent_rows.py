"""Errors for clusters and for time series, against slow formulas and against statsmodels."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import draw, with_ones
from scipy import sparse, stats
from scipy.signal import lfilter

from sklearn_catoni import CatoniRegressor
from sklearn_catoni._solver.covariance import serial


def bell_mccaffrey(X, y, groups):
    """Return CR2 and its degrees of freedom, from the n by n matrices of their definition."""
    effects = np.linalg.pinv(with_ones(X))
    annihilator = np.eye(len(y)) - with_ones(X) @ effects
    maps = []
    for label in np.unique(groups):
        rows = groups == label
        values, vectors = np.linalg.eigh(annihilator[rows][:, rows])
        kept = values > 1e-9
        adjustment = vectors[:, kept] / np.sqrt(values[kept]) @ vectors[:, kept].T
        maps.append(effects[:, rows] @ adjustment @ annihilator[rows])
    totals = np.array(maps) @ y
    products = np.einsum("gjn,hjn->jgh", maps, maps)
    freedom = np.einsum("jgg->j", products) ** 2 / np.sum(products**2, axis=(1, 2))
    return totals.T @ totals, freedom


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_clusters_of_uneven_sizes_get_cr2(form):
    X, y, _ = draw(120)
    groups = np.repeat(np.arange(9), [1, 2, 2, 5, 5, 10, 15, 30, 50])
    X[:, 0] = np.isin(groups, [3, 5, 7])
    model = CatoniRegressor(0).fit(form(X), y)
    covariance, freedom = bell_mccaffrey(X, y, groups)
    assert_allclose(model.covariance(form(X), y, groups=groups), covariance, rtol=1e-7)
    slopes = model.summary(form(X), y, groups=groups).iloc[1:]
    quantiles = (slopes["upper"] - slopes["coef"]) / slopes["std_err"]
    assert_allclose(quantiles, stats.t.ppf(0.975, freedom[1:]), rtol=1e-7)


def test_coefficients_that_rest_on_one_cluster_are_named_and_the_others_stand():
    X, y, _ = draw(120)
    groups = np.arange(120) // 10
    X[:, 0] = groups == 0
    with pytest.warns(UserWarning, match=r"\['x0'\] each rest on a single cluster") as caught:
        table = CatoniRegressor(0).fit(X, y).summary(X, y, groups=groups)
    assert caught[0].filename == __file__
    assert table.loc["x0"].drop(["coef", "coef_"]).isna().all()
    expected = np.sqrt(bell_mccaffrey(X, y, groups)[0].diagonal())
    assert_allclose(table["std_err"].drop("x0"), np.delete(expected, 1))


@pytest.mark.monte_carlo
def test_three_treated_clusters_of_twenty_raise_few_false_alarms():
    groups, alarms = np.repeat(np.arange(20), 20), []
    for rng in map(np.random.default_rng, range(300)):
        X = np.column_stack([groups < 3, rng.normal(size=400)])
        y = rng.normal(size=20)[groups] + rng.normal(size=400)
        alarms.append(
            CatoniRegressor().fit(X, y).summary(X, y, groups=groups).at["x0", "p_value"] < 0.05
        )
    assert 0.02 < np.mean(alarms) < 0.08


def test_clusters_undo_duplicated_rows():
    X, y, _ = draw(300)
    expected = CatoniRegressor(0.1).fit(X, y).summary(X, y)["std_err"]
    X, y, labels = np.tile(X, (4, 1)), np.tile(y, 4), [f"firm {k % 300}" for k in range(1200)]
    model = CatoniRegressor(0.1).fit(X, y)
    assert_allclose(model.summary(X, y, groups=labels)["std_err"], expected, rtol=0.05)
    assert_allclose(model.summary(X, y)["std_err"], expected / 2, rtol=0.05)


def test_a_panel_agrees_with_statsmodels():
    """These are its 0.15's errors. They lack the correction for leverage, which is small here."""
    rng, firm, year = np.random.default_rng(0), np.arange(4000) // 40, np.arange(4000) % 40
    x, noise = (
        rng.normal(size=100)[firm] + rng.normal(size=40)[year] + rng.normal(size=4000) for _ in "xy"
    )
    X, y = x[:, None], x + noise
    model, panel = (
        CatoniRegressor(0).fit(X, y),
        pd.DataFrame({"firm": firm, "year": year.astype(str)}),
    )
    for options, expected, tolerance in [
        ({"groups": firm}, [0.10640397, 0.03603279], 0.02),
        ({"groups": panel}, [0.20219166, 0.06069606], 0.03),
        ({"lags": 12}, [0.06026513, 0.02257074], 0.002),
    ]:
        assert_allclose(model.summary(X, y, **options)["std_err"], expected, rtol=tolerance)


@pytest.mark.parametrize("lags", [0, 1, 7, 40])
def test_newey_west_follows_its_definition_across_blocks(lags, monkeypatch):
    split = partial(serial.split_rows_into_blocks, max_rows=16)
    monkeypatch.setattr(serial, "split_rows_into_blocks", split)
    X, y, _ = draw(100)
    model, effects = CatoniRegressor(0).fit(X, y), np.linalg.pinv(with_ones(X))
    effects *= (y - model.predict(X)) / (1 - np.diag(with_ones(X) @ effects))
    kernel = np.maximum(1 - np.abs(np.subtract.outer(range(100), range(100))) / (lags + 1), 0)
    assert_allclose(model.covariance(X, y, lags=lags), effects @ kernel @ effects.T, atol=1e-12)


@pytest.mark.monte_carlo
def test_automatic_lags_follow_the_dependence_and_cover():
    covered, lags = [], []
    for rng in map(np.random.default_rng, range(150)):
        x, noise = lfilter([1], [1, -0.7], rng.normal(size=(2, 1000)))
        X, y = x[:, None], x + noise
        table = CatoniRegressor().fit(X, y).summary(X, y, lags="auto")
        covered.append(table.at["x0", "lower"] < 1 < table.at["x0", "upper"])
        lags.append(table.attrs["lags"])
    assert np.mean(covered) > 0.9
    assert np.median(lags) == pytest.approx(1.1447 * (1000 * (1.4 / 0.51) ** 2) ** (1 / 3), rel=0.1)
    X, y, _ = draw(1000)
    assert CatoniRegressor().fit(X, y).summary(X, y, lags="auto").attrs["lags"] <= 3
