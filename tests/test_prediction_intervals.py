"""`predict_interval`, against known distributions, `summary` and its invariances."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import sets_rows_aside
from scipy import sparse, stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    inference,
)

pytestmark = sets_rows_aside


def make_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(row_count, 3))
    return X, 5 + X @ [2, -1, 1] + 0.5 * rng.normal(size=row_count)


def measure_coverage(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


@pytest.mark.parametrize(
    "model",
    [
        CatoniRegressor(),
        CatoniRegressor(0),
        CatoniRegressor(0.1),
        CatoniRegressor(l1_penalty=0.01),
        CatoniRegressor(fit_intercept=False),
        CatoniRegressorCV(penalties=5),
        RobustGradientRegressor(),
        GeometricMedianRegressor(),
        CatoniTweedieRegressor(),
    ],
    ids=repr,
)
def test_every_estimator_covers_new_rows(model):
    X, y = make_data(6000)
    intervals = model.fit(X[:2000], y[:2000]).predict_interval(X[2000:], confidence_level=0.9)
    assert intervals.shape == (4000, 2)
    assert measure_coverage(intervals, y[2000:]) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("model", [CatoniRegressor(), CatoniTweedieRegressor(power=2)], ids=repr)
def test_the_ends_are_the_true_quantiles_of_skewed_and_uneven_noise(model):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (30_000, 1))
    model.fit(X, X[:, 0] * rng.gamma(2, 1, 30_000))
    points = np.array([[1.5], [2.0], [2.5]])
    expected = points * stats.gamma(2).ppf([0.1, 0.9])
    assert_allclose(model.predict_interval(points, confidence_level=0.8), expected, rtol=0.15)


def test_the_spread_follows_a_column_that_does_not_move_the_mean():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=4000), rng.integers(2, size=4000)])
    model = CatoniRegressor().fit(X, X[:, 0] + (1 + 2 * X[:, 1]) * rng.normal(size=4000))
    widths = np.ptp(model.predict_interval([[0, 0], [0, 1]], confidence_level=0.9), axis=1)
    assert_allclose(widths, 2 * 1.645 * np.array([1, 3]), rtol=0.2)


@pytest.mark.parametrize("model", [CatoniRegressor(), CatoniRegressor(0.1)], ids=repr)
def test_errors_in_the_training_rows_hardly_widen_them(model):
    X, y = make_data(1000)
    expected = np.ptp(model.fit(X, y).predict_interval(X), axis=1).mean()
    y[::12] = 999
    assert np.ptp(model.fit(X, y).predict_interval(X), axis=1).mean() < 1.1 * expected


def test_claims_have_intervals_that_start_at_zero_and_follow_the_offset():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(20_000, 2)), rng.uniform(0.2, 2, 20_000)
    y = rng.gamma(rng.poisson(0.3 * exposure * np.exp(0.4 * X[:, 0])), 1000)
    model = CatoniTweedieRegressor().fit(X[::2], y[::2], offset=np.log(exposure[::2]))
    intervals = model.predict_interval(X[1::2], offset=np.log(exposure[1::2]))
    assert np.all(intervals[:, 0] == 0)
    assert measure_coverage(intervals, y[1::2]) == pytest.approx(0.975, abs=0.01)
    with pytest.warns(UserWarning, match="fitted with an offset"):
        model.predict_interval(X)


def test_precision_weights_set_the_width():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(4000, 2)), 1e4 * rng.lognormal(size=4000)
    model = CatoniRegressor().fit(X, X[:, 0] + rng.normal(size=4000) / weights**0.5, weights)
    intervals = model.predict_interval(np.zeros((2, 2)), sample_weight=[2500, 40_000])
    assert_allclose(np.ptp(intervals, axis=1), 2 * 1.96 / np.array([50, 200]), rtol=0.2)


@pytest.mark.parametrize(
    ("row_count", "column_count", "penalty"),
    [(60, 30, {}), (150, 400, {"l2_penalty": 0.1}), (150, 400, {"l1_penalty": 0.1})],
)
def test_overfitting_does_not_narrow_them(row_count, column_count, penalty):
    coverages = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(row_count + 500, column_count))
        y = X[:, :3].sum(axis=1) + rng.normal(size=len(X))
        model = CatoniRegressor(**penalty).fit(X[500:], y[500:])
        intervals = model.predict_interval(X[:500], confidence_level=0.9)
        coverages.append(measure_coverage(intervals, y[:500]))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("row_count", [300, 30_000])
@pytest.mark.parametrize(
    "model", [CatoniRegressor(), CatoniRegressor(0.1), CatoniTweedieRegressor()], ids=repr
)
def test_the_interval_of_the_mean_is_that_of_contrast(model, row_count):
    X, y = make_data(row_count)
    point = np.array([[0.9, 0.1, 0.5]])
    table = inference.contrast(model.fit(X, y), X, y, baseline=point, variant=X[:1])
    expected, error = table.loc["baseline", ["lower", "upper"]], table.at["baseline", "std_err"]
    assert_allclose(model.predict_interval(point, kind="mean")[0], expected, atol=0.25 * error)


def test_the_format_and_the_units_of_the_data_do_not_matter():
    X, y = make_data(500)
    expected = CatoniRegressor().fit(X, y).predict_interval(X)
    for features in sparse.csr_array(X), X * [1e-6, 1, 1e6] + [0, 1e6, 0]:
        intervals = CatoniRegressor().fit(features, 100 * y).predict_interval(features)
        assert_allclose(intervals, 100 * expected, rtol=1e-3)


def test_a_search_over_a_pipeline_and_several_targets():
    X, y = make_data(300)
    pipeline = make_pipeline(StandardScaler(), CatoniRegressor())
    search = GridSearchCV(pipeline, {"catoniregressor__alpha": ["auto"]}, cv=2).fit(X, y)
    expected = CatoniRegressor().fit(X, np.c_[y, -y]).predict_interval(X)
    assert_allclose(inference.predict_interval(search, X), expected[:, 0], rtol=1e-3)
    assert_allclose(expected[:, 1], -expected[:, 0, ::-1], rtol=0.02)


def test_the_stored_summary_does_not_grow_with_the_rows():
    sizes = [
        len(pickle.dumps(CatoniRegressor().fit(*make_data(n))._profile)) for n in (500, 50_000)
    ]
    assert sizes[1] < 1.1 * sizes[0] < 10_000


def test_errors_name_their_cause():
    X, y = make_data(100)
    with pytest.raises(ValueError, match="kind must be one of"):
        CatoniRegressor().fit(X, y).predict_interval(X, kind="median")
    with pytest.raises(ValueError, match="leaves no residuals"):
        CatoniRegressor().fit(X[:4], y[:4]).predict_interval(X)
    with pytest.raises(ValueError, match="without an l1 option"):
        CatoniRegressor(l1_penalty=0.1).fit(X, y).predict_interval(X, kind="mean")
    with pytest.raises(ValueError, match="Got Ridge"):
        inference.predict_interval(Ridge().fit(X, y), X)
