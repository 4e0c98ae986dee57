"""A fit to partitions is the fit in memory, within a tenth of a standard error."""

import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitions import LINEAR, LOG_LINK, N, cut, cut_all, distance, linear, log_link
from reference import catoni, draw, gaussian, least_squares, parameters, sets_rows_aside
from scipy import sparse
from sklearn.linear_model import ElasticNet, TweedieRegressor

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor, catoni_mean
from sklearn_catoni.exceptions import ContaminationWarning

pytestmark = sets_rows_aside


def fit_both(make, data):
    """Fit in memory and on partitions, which must give the same warnings."""
    models, messages = [], []
    for arguments in data, cut_all(data):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            models.append(make().fit(**arguments))
        messages.append([str(each.message) for each in caught])
    assert messages[0] == messages[1]
    return models


def assert_same_analysis(model, reference, data, **options):
    parted = cut_all(data | {name: v for name, v in options.items() if name == "groups"})
    table, expected = model.summary(**(options | parted)), reference.summary(**data, **options)
    assert_allclose(table["std_err"], expected["std_err"], rtol=0.01)
    for end in "lower", "upper":
        assert np.all(np.abs(table[end] - expected[end]) < 0.1 * expected["std_err"])
    return table, expected


@pytest.mark.parametrize("name", LINEAR)
def test_the_default(name):
    data = linear(name)
    reference, model = fit_both(CatoniRegressor, data)
    assert distance(model, reference, data) < 0.01
    assert_allclose(model.weights_.compute(), reference.weights_, atol=1e-3)
    assert_array_equal(model.outliers_.compute(), reference.outliers_)
    assert model.scale_ == pytest.approx(reference.scale_, rel=0.06)
    table, expected = assert_same_analysis(model, reference, data)
    assert table.attrs == pytest.approx(expected.attrs)


@pytest.mark.parametrize("name", LOG_LINK)
def test_the_default_with_a_log_link(name):
    power, data = log_link(name)
    reference, model = fit_both(partial(CatoniTweedieRegressor, power=power), data)
    assert distance(model, reference, data) < 0.05
    assert_allclose(model.weights_.compute(), reference.weights_, atol=0.01)
    assert_same_analysis(model, reference, data)


SETTINGS = [
    {"alpha": 0.1},
    {"alpha": 1e-4, "influence": "wide", "moment": 1.5},
    {"alpha": 0},
    {"contamination": 0.02},
    {"contamination": 0},
    {"fit_intercept": False},
    {"l2_penalty": 0.1, "penalty_factor": [0, 1, 2, 1]},
    {"l1_penalty": 0.05},
    {"alpha": 0.05, "l1_radius": 0.5},
    {"positive": True},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
def test_other_settings(make, settings):
    data = log_link("claims")[1]
    reference, model = fit_both(partial(make, **settings), data)
    free = make(**{name: settings[name] for name in settings.keys() & {"alpha", "fit_intercept"}})
    errors = free.fit(**data).summary(**data)["std_err"].to_numpy()
    assert np.all(np.abs(parameters(model) - parameters(reference))[-len(errors) :] < 0.1 * errors)
    assert_array_equal(model.coef_ == 0, reference.coef_ == 0)
    if "alpha" in settings:
        assert (model.scale_, model.risk_) == pytest.approx(
            (reference.scale_, reference.risk_), 2e-3
        )
        assert_allclose(model.weights_.compute(), reference.weights_, atol=0.01)


def test_alpha_zero_is_the_plain_fit():
    X, y, _ = draw(N)
    model = CatoniRegressor(0).fit(cut(X), cut(y))
    assert_allclose(parameters(model), least_squares(X, y), rtol=1e-10)
    influences = np.linalg.pinv(np.c_[np.ones(N), X]) * (y - model.predict(X))
    assert_allclose(
        model.summary(cut(X), cut(y))["std_err"], np.linalg.norm(influences, axis=1), 1e-3
    )
    model.set_params(l1_penalty=0.5, l2_penalty=0.5, tol=1e-8).fit(cut(X), cut(y))
    assert_allclose(parameters(model), parameters(ElasticNet(tol=1e-10).fit(X, y)), atol=1e-6)
    amounts = np.exp(y / 50)
    model = CatoniTweedieRegressor(0, tol=1e-8).fit(cut(X), cut(amounts))
    peer = TweedieRegressor(power=1.5, alpha=0, solver="newton-cholesky", tol=1e-12)
    assert_allclose(parameters(model), parameters(peer.fit(X, amounts)), atol=1e-6)


@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
def test_the_partitions_do_not_matter(make):
    data = log_link("rare level")[1]
    whole, *others = (
        parameters(make().fit(**cut_all(data, chunks)))
        for chunks in [(N,), (1, N - 1), (N // 20,) * 20]
    )
    assert_allclose(others, [whole] * 2, rtol=1e-7)


@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
def test_few_rows_get_exactly_the_fit_in_memory(make):
    data = {name: values[:600] for name, values in log_link("error codes")[1].items()}
    parted, groups = cut_all(data, (200, 0, 400)), np.arange(600) % 30
    model, reference = make().fit(**parted), make().fit(**data)
    assert_array_equal(parameters(model), parameters(reference))
    assert_allclose(model.weights_.compute(), reference.weights_, rtol=1e-12)
    table = model.summary(**parted, groups=cut(groups, (200, 0, 400)))
    assert_allclose(table, reference.summary(**data, groups=groups))
    assert table.attrs["n_set_aside"] == 20


def test_a_slight_dependence_on_x_is_judged_on_all_rows():
    n = 600_000
    X, y, rng = draw(n, gaussian)
    is_shifted = rng.random(n) < 0.2 + 0.005 * np.sign(X[:, 0])
    data = {"X": X, "y": y + 20 * is_shifted}
    model = CatoniRegressor().fit(**cut_all(data, (n // 2,) * 2))
    assert model.weights_.min().compute() > 0
    assert distance(model, CatoniRegressor().fit(**data), data) < 0.01


def test_a_level_without_claims_is_named():
    data = log_link("rare level")[1]
    data = data | {"y": data["y"] * (data["X"][:, 2] == 0)}
    with pytest.warns(UserWarning, match=r"all 60 rows of a level marked by \['x2'\]"):
        CatoniTweedieRegressor().fit(**cut_all(data))
    assert distance(*fit_both(CatoniTweedieRegressor, data), data) < 0.05


@pytest.mark.parametrize("alpha", ["auto", 0.1])
@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_relation(alpha, slope):
    X = draw(N)[0]
    model = CatoniRegressor(alpha).fit(cut(X), cut(7 + slope * X[:, 0]))
    assert_allclose(parameters(model), [7, slope, 0, 0], atol=1e-8)


def test_collinear_and_constant_columns():
    X, y, rng = draw(N)
    X = np.column_stack([X, np.eye(3)[rng.integers(3, size=N)], np.full(N, 5.0)])
    reference, model = fit_both(CatoniRegressor, {"X": X, "y": y})
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-4)
    with pytest.warns(UserWarning, match=r"\['intercept', 'x3', 'x4', 'x5', 'x6'\] are unident"):
        model.summary(cut(X), cut(y))


@pytest.mark.parametrize("form", [sparse.csr_matrix, np.float32, np.asfortranarray])
def test_other_forms_of_block(form):
    X, y, _ = draw(N)
    X = np.round(X)
    model = CatoniRegressor().fit(cut(X).map_blocks(form), cut(y))
    assert distance(model, CatoniRegressor().fit(X, y), {"X": X, "y": y}) < 0.01


ROWS = np.arange(N)
DEPENDENCE = {
    "small clusters": {"groups": ROWS // 3},
    "scattered clusters": {"groups": ROWS % 700},
    "few clusters": {"groups": np.array(["north", "south", "east", "west"])[ROWS % 7 % 4]},
    "two ways": {"groups": np.c_[ROWS // 1000, ROWS % 12]},
    "lags": {"lags": 9},
    "automatic lags": {"lags": "auto"},
}


@pytest.mark.parametrize("name", DEPENDENCE)
@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
def test_dependent_rows(make, name):
    X, _, rng = draw(N)
    noise = np.convolve(rng.normal(size=N + 4), np.ones(5) / 3, "valid") + np.sin(ROWS % 7)
    data = {"X": X, "y": np.exp(0.3 * X[:, 0] + noise), "sample_weight": 0.5 * (ROWS % 50 > 0)}
    reference, model = fit_both(partial(make, 0), data)
    table, expected = assert_same_analysis(model, reference, data, **DEPENDENCE[name])
    assert_allclose(table["std_err"], expected["std_err"], rtol=1e-3)
    assert table.attrs.get("lags") == expected.attrs.get("lags")


@pytest.mark.parametrize("n", [500, N])
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 0}, {"alpha": 0.3}, {"contamination": 0.01}, {"moment_bound": 40.0}],
    ids=str,
)
def test_the_mean(options, n):
    rng, chunks = np.random.default_rng(0), (100, 0, n - 100)
    x, weights = rng.lognormal(0, 1.2, (n, 2)) * [1, -5], rng.integers(3, size=n)
    tolerance = 0.02 * x[:, 0].std() / n**0.5
    found = catoni_mean(cut(x, chunks), axis=0, sample_weight=cut(weights, chunks), **options)
    assert_allclose(found, catoni_mean(x, axis=0, sample_weight=weights, **options), atol=tolerance)
    assert catoni_mean(cut(x, chunks), **options) == pytest.approx(
        catoni_mean(x, **options), abs=tolerance
    )


def test_the_mean_is_the_root_of_the_paper_s_equation():
    x = np.random.default_rng(0).pareto(1.5, N)
    found = catoni_mean(cut(x), 0.05, scale=1.0, influence="wide")
    assert found == pytest.approx(catoni(x, 0.05, "wide"), rel=1e-7)


def test_the_mean_warns_of_what_it_sets_aside():
    with pytest.warns(ContaminationWarning, match="100 of 30,000 rows"):
        assert catoni_mean(cut(linear("error codes")["y"])) < 7
