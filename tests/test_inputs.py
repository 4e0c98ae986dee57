"""Data as users hold it gives the same fit as clean data, or an error that names the cause."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import TRUTH, draw, gaussian, parameters
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, RobustGradientRegressor

ESTIMATORS = [CatoniRegressor, RobustGradientRegressor, GeometricMedianRegressor]
both_sizes = pytest.mark.parametrize("n", [300, 9000])


@pytest.fixture(params=[make(alpha) for make in ESTIMATORS for alpha in ("auto", 0.1)], ids=str)
def model(request):
    return clone(request.param)


@both_sizes
def test_units_and_origins(model, n):
    X, y, _ = draw(n)
    expected = model.fit(X, y).predict(X)
    raw = X * [1e-6, 3600, 1e5] + [0, 1.7e9, -40]
    for unit, origin in (1e-30, 0), (1e9, 0), (1, 1e7):
        predictions = model.fit(raw, unit * y + origin).predict(raw)
        assert_allclose((predictions - origin) / unit, expected, atol=1e-5)


@both_sizes
def test_containers_and_dtypes(model, n, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (n, 4)) * (rng.random((n, 4)) < [0.3, 0.3, 0.9, 0.2])
    X[:, 3] = X[:, 3] > 0
    y = np.rint(100 * (X.sum(axis=1) + rng.standard_t(2, n))).astype(int)
    expected = parameters(model.fit(X.astype(float), y.astype(float)))
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    frame = pd.DataFrame(X).astype({0: "Int64", 1: "Float32", 2: "uint8", 3: "boolean"})
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for form in (
        X.tolist(),
        np.asfortranarray(X),
        mapped,
        frame,
        sparse.csr_matrix(X),
        sparse.csc_array(X),
    ):
        assert_allclose(parameters(model.fit(form, y)), expected, atol=1e-6)
        assert_allclose(model.predict(form), X @ expected[1:] + expected[0], atol=1e-5)


def test_weights_are_copies_and_zero_is_absence(model):
    X, y, rng = draw()
    counts = rng.integers(0, 5, len(y))
    expected = parameters(model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts)))
    X[counts == 0], y[counts == 0] = 1e90, -1e90
    assert_allclose(parameters(model.fit(X, y, counts)), expected, atol=1e-7)
    assert model.weights_.shape == y.shape
    assert not model.outliers_[counts == 0].any()


def test_relative_weights_have_no_unit(model):
    X, y, rng = draw()
    weights = rng.integers(500, 5000, len(y))
    expected = parameters(model.fit(X, y, weights))
    assert_allclose(parameters(model.fit(X, y, weights * 1e-12)), expected, atol=1e-7)


def test_counts_have_no_unit_at_a_numeric_alpha():
    X, y, rng = draw()
    counts, model = rng.integers(1, 4, len(y)), CatoniRegressor(0.1)
    assert_allclose(parameters(model.fit(X, y, counts)), parameters(model.fit(X, y, counts * 99.9)))


def test_inputs_are_untouched(model):
    X, y, rng = draw()
    doubled = sparse.csr_matrix((np.tile(X, 2).ravel() / 2, [0, 1, 2] * 800, np.arange(0, 2401, 6)))
    arrays = [X, y, rng.uniform(1, 2, len(y)), doubled.data, doubled.indices]
    for array in arrays:
        array.flags.writeable = False
    expected = parameters(model.fit(*arrays[:3]))
    assert_allclose(parameters(model.fit(doubled, y, arrays[2])), expected, atol=1e-9)
    assert doubled.nnz == 2400


@pytest.mark.parametrize("n", [1, 2, 5, 50])
def test_exact_data(model, n):
    X = np.arange(float(n))[:, None]
    for y in np.full(n, 6.9), 17 - X[:, 0] / 4:
        assert_allclose(model.fit(X, y).predict(X), y, atol=1e-7)
        assert not model.outliers_.any()


@pytest.mark.parametrize("n", [500, 30_000])
@pytest.mark.parametrize("drop_first", [True, False])
def test_a_rare_category_with_a_large_effect(model, n, drop_first):
    X, y, rng = draw(n, lambda rng, n: 0.3 * gaussian(rng, n))
    codes = np.where(np.arange(n) < 8, 0, rng.integers(1, 4, n))
    X = np.column_stack([X, np.eye(4)[codes, int(drop_first) :], np.full(n, 0.1)])
    y += np.array([40, 0, 1, 2])[codes]
    assert abs(np.mean(y[:8] - model.fit(X, y).predict(X[:8]))) < 0.4
    assert_allclose(model.coef_[:3], TRUTH[1:], atol=0.1)


def test_ill_conditioned_columns():
    years = np.linspace(1990, 2020, 500)
    X, truth = np.column_stack([years, years**2, years**3]), ((years - 2005) / 10) ** 3
    y = truth + 0.1 * np.random.default_rng(0).standard_t(2, 500)
    assert_allclose(CatoniRegressor().fit(X, y).predict(X), truth, atol=0.06)


@pytest.mark.parametrize("n_columns", [60, 1500])
def test_more_columns_than_rows(model, n_columns):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(125, 2))
    X = factors @ rng.normal(size=(2, n_columns)) + 0.1 * rng.normal(size=(125, n_columns))
    y = factors @ [3, -2] + 5
    assert_allclose(model.fit(X[:25], y[:25]).predict(X), y, atol=0.3)


def test_wide_sparse_data(model):
    rng = np.random.default_rng(0)
    X = sparse.random(8000, 400, 0.01, "csr", random_state=0, data_rvs=np.ones)
    coef = rng.normal(size=400)
    y = X @ coef + 0.2 * rng.standard_cauchy(8000)
    assert np.std(model.fit(X, y).coef_ - coef) < 0.1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_wide_ridge(form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, 1, (60, 1200)), rng.normal(size=60)
    model = CatoniRegressor(0, l2_penalty=2.0, tol=1e-9).fit(form(X), y)
    assert_allclose(parameters(model), parameters(Ridge(120).fit(X, y)), atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "share"), [((300_000, 50), 0.2), ((300, 40_000), 0.5), ((9000, 600), 1)]
)
def test_x_is_not_copied(shape, share):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape, dtype=np.float32)
    y = X[:, 0] + rng.standard_t(2, len(X))
    tracemalloc.start()
    CatoniRegressor(l2_penalty=1.0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * X.size * 8


def test_threads_agree(model):
    X, y, _ = draw(9000)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: parameters(clone(model).fit(X, y)), range(4)))
    assert_array_equal(fits, [fits[0]] * 4)


BAD = {
    "alpha": [-1, "fast", None, np.nan, np.inf, True, [0.1]],
    "influence": ["huber"],
    "moment": [1, 2.5],
    "scale": [0],
    "contamination": [0.6],
    "weight_type": ["counts"],
    "l1_penalty": [-1],
    "l2_penalty": ["auto"],
    "l1_radius": [-1],
    "positive": ["yes"],
    "fit_intercept": [None],
    "solver": ["newton"],
    "learning_rate": [0],
    "max_iter": [0, 2.5],
    "tol": [-1],
    "gradient": ["median"],
    "n_blocks": [0, 51],
    "method": ["mean"],
    "n_jobs": [0],
    "random_state": ["seed"],
}


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [(m, name, v) for m in ESTIMATORS for name in m().get_params() for v in BAD.get(name, [])],
)
def test_bad_parameters_are_named(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(**{name: value}).fit(*draw(50)[:2])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"X": [[np.nan], [1]]}, "X contains NaN"),
        ({"X": pd.DataFrame({"a": pd.array([1, None], "Int64")})}, "X contains NaN"),
        ({"X": pd.DataFrame({"day": pd.to_datetime(["2020", "2021"]), "a": 1.0})}, "'day'"),
        ({"X": pd.DataFrame({"a": 1.0, "area": ["1.5", "2"]})}, "'area' of X holds text"),
        ({"X": np.ma.masked_equal([[1], [2]], 2)}, "masked"),
        ({"X": [[1], [-1.7e308]]}, "X has values beyond"),
        ({"y": [1, None]}, "y contains NaN"),
        ({"y": [1, 1.7e308]}, "y has values beyond"),
        ({"y": pd.Series(pd.to_timedelta([1, 2], "D"))}, "durations"),
        ({"sample_weight": [1, -1]}, "sample_weight must not be negative"),
        ({"sample_weight": [1, np.nan]}, "sample_weight contains NaN"),
        ({"sample_weight": [0, 0]}, "sample_weight is zero"),
        ({"sample_weight": [1]}, "sample_weight must have shape"),
    ],
)
def test_bad_data_is_named(model, change, words):
    with pytest.raises(ValueError, match=words):
        model.fit(**{"X": [[1], [2]], "y": [1, 2], **change})
