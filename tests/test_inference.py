import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import TRUTH, draw, gaussian, sets_rows_aside, standard_errors, with_ones
from scipy import sparse

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, RobustGradientRegressor

pytestmark = sets_rows_aside

NOISES = {
    "gaussian": lambda rng, X: rng.normal(size=len(X)),
    "student": lambda rng, X: rng.standard_t(1.5, len(X)),
    "uneven": lambda rng, X: np.exp(0.7 * X[:, 0]) * rng.standard_t(2, len(X)),
    "skewed": lambda rng, X: rng.lognormal(0, 1.25, len(X)) - np.exp(1.25**2 / 2),
    "outliers": lambda rng, X: rng.normal(size=len(X)) + 20 * (np.arange(len(X)) < 50),
    "costs": lambda rng, X: (3 + X[:, 0]).clip(0) * (rng.lognormal(-0.5, 1, len(X)) - 1),
}


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.monte_carlo
def test_coverage(name):
    covered = []
    for seed in range(150):
        X, y, rng = draw(500, lambda rng, n: 0, seed)
        y += NOISES[name](rng, X)
        table = CatoniRegressor().fit(X, y).summary(X, y)
        covered.append((table["lower"] < TRUTH) & (table["upper"] > TRUTH))
    intercept, *slopes = np.mean(covered, axis=0)
    assert 0.92 <= np.mean(slopes) <= 0.98
    assert intercept >= 0.9


@pytest.mark.parametrize("make", [RobustGradientRegressor, GeometricMedianRegressor])
@pytest.mark.parametrize("name", ["student", "costs"])
@pytest.mark.monte_carlo
def test_the_other_estimators_cover_too(make, name):
    covered = []
    for seed in range(80):
        X, y, rng = draw(500, lambda rng, n: 0, seed)
        y += NOISES[name](rng, X)
        table = make().fit(X, y).summary(X, y)
        covered.append((table["lower"] < TRUTH) & (table["upper"] > TRUTH))
    assert 0.92 <= np.mean(covered) <= 0.985
    with pytest.raises(ValueError, match='alpha="auto"'):
        make(0.1).fit(X, y).summary(X, y)


def test_a_treatment_that_changes_only_the_tail_has_no_effect_on_the_mean():
    alarms = []
    for rng in map(np.random.default_rng, range(100)):
        X = rng.integers(2, size=(2000, 1))
        spread = 1 + 0.4 * X[:, 0]
        y = rng.lognormal(-(spread**2) / 2, spread)
        alarms.append(CatoniRegressor().fit(X, y).summary(X, y).at["x0", "p_value"] < 0.05)
    assert np.mean(alarms) < 0.12


@pytest.mark.monte_carlo
def test_the_mean_of_mostly_zero_costs_is_covered():
    covered = []
    for rng in map(np.random.default_rng, range(300)):
        X, y = rng.normal(size=(500, 1)), (rng.random(500) < 0.3) * rng.lognormal(-0.845, 1.3, 500)
        row = CatoniRegressor().fit(X, y).summary(X, y).iloc[0]
        covered.append(row["lower"] < 0.3 < row["upper"])
    assert np.mean(covered) >= 0.91


@pytest.mark.parametrize(("name", "least", "most"), [("student", 0, 0.4), ("costs", 0.999, 1.001)])
def test_errors_are_narrow_under_symmetry_and_those_of_least_squares_under_skew(name, least, most):
    ratios = []
    for seed in range(15):
        X, y, rng = draw(3000, lambda rng, n: 0, seed)
        y += NOISES[name](rng, X)
        ratios.append(CatoniRegressor().fit(X, y).summary(X, y)["std_err"] / standard_errors(X, y))
    assert least < np.median(ratios) < most


def test_least_squares_gets_the_textbook_sandwich():
    X, y, _ = draw(120)
    X += [0, 10, 1000]
    model, design = CatoniRegressor(0).fit(X, y), with_ones(X)
    effects = np.linalg.pinv(design)
    effects *= (y - model.predict(X)) / (1 - np.diag(design @ effects))
    assert_allclose(model.covariance(X, y), effects @ effects.T, rtol=1e-6)


def test_weights_and_sparse_data():
    X, y, rng = draw(300)
    counts = rng.integers(0, 4, 300)
    repeated = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    expected = CatoniRegressor().fit(*repeated).summary(*repeated)
    data = sparse.csr_matrix(X), y, counts
    model = CatoniRegressor(weight_type="frequency")
    assert_allclose(model.fit(*data).summary(*data), expected, rtol=1e-5)
    survey = X, y, np.full(300, 1000)
    assert_allclose(
        CatoniRegressor().fit(*survey).summary(*survey), CatoniRegressor().fit(X, y).summary(X, y)
    )


def test_the_table():
    X, y, rng = draw(300, gaussian)
    frame = pd.DataFrame(np.column_stack([X, rng.normal(size=300)]), columns=list("abcd"))
    y[:15] = 1000
    model = CatoniRegressor().fit(frame, y)
    table = model.summary(frame, y)
    assert list(table.index) == ["intercept", "a", "b", "c", "d"]
    assert list(table) == ["coef", "std_err", "p_value", "lower", "upper", "coef_"]
    assert table.attrs["n_outliers"] == 15
    assert table.attrs["outlier_share_of_y"] == pytest.approx(15_000 / np.abs(y).sum())
    edge = model.summary(frame, y, confidence_level=1 - table.loc["d", "p_value"]).loc["d"]
    assert edge["lower"] * edge["upper"] == pytest.approx(0, abs=1e-9)
    for text in repr(table), repr(table.round(2)), table._repr_html_():
        assert "15 of 300 rows were set aside" in text
    assert "set aside" not in repr(CatoniRegressor(contamination=0).fit(X, y).summary(X, y))
    assert list(CatoniRegressor(fit_intercept=False).fit(X, y).summary(X, y).index) == [
        "x0",
        "x1",
        "x2",
    ]


def test_unidentified_coefficients_are_named():
    X, y, _ = draw()
    wider = np.column_stack([X, X[:, 1] + 7])
    with pytest.warns(UserWarning, match=r"\['intercept', 'x1', 'x3'\] are unidentified"):
        table = CatoniRegressor(0.1).fit(wider, y).summary(wider, y)
    assert list(table.dropna().index) == ["x0", "x2"]
    expected = CatoniRegressor(0.1).fit(X, y).summary(X, y)
    assert_allclose(table.dropna()["std_err"], expected["std_err"][["x0", "x2"]], rtol=0.02)


def test_a_category_of_one_row_is_as_uncertain_as_the_noise():
    X, y, _ = draw(300, gaussian)
    X = np.column_stack([X, np.arange(300) == 0])
    assert CatoniRegressor().fit(X, y).summary(X, y)["std_err"].iloc[-1] == pytest.approx(
        1, rel=0.3
    )


def test_invalid_intervals_say_so():
    X, y, _ = draw(100)
    for option in {"l1_penalty": 0.1}, {"l1_radius": 1.0}, {"positive": True}:
        with pytest.raises(ValueError, match="invalid"):
            CatoniRegressor(**option).fit(X, y).summary(X, y)
    with pytest.warns(UserWarning, match="l2_penalty"):
        CatoniRegressor(l2_penalty=0.1).fit(X, y).summary(X, y)
    with pytest.raises(ValueError, match="more rows"):
        CatoniRegressor().fit(X[:3], y[:3]).summary(X[:3], y[:3])
    with pytest.raises(ValueError, match="all zeros"):
        CatoniRegressor(fit_intercept=False).fit(0 * X, y).summary(0 * X, y)
    model = CatoniRegressor().fit(X, y)
    for bad in [
        {"groups": np.zeros(100)},
        {"groups": [1, 2]},
        {"groups": [None, *range(99)]},
        {"groups": np.arange(100), "lags": 2},
        {"lags": -1},
        {"lags": 100},
        {"confidence_level": 95},
    ]:
        with pytest.raises(ValueError, match=next(iter(bad))):
            model.summary(X, y, **bad)


@pytest.mark.parametrize("alpha", ["auto", 0, 0.1])
def test_other_data_is_refused_by_name(alpha):
    X, y, rng = draw(300)
    frame, weights = pd.DataFrame(X, columns=list("abc")), rng.uniform(1, 2, 300)
    model = CatoniRegressor(alpha).fit(frame, y, weights)
    one_row = 0.1 * (np.arange(300) == 77)
    for data, words in [
        ((frame[:50], y[:50]), "X has 50 rows"),
        ((frame, y[::-1], weights), "y differs"),
        ((frame, y + 1, weights), "y differs"),
        ((frame, y + one_row, weights), "y differs"),
        ((frame.assign(b=frame["b"] + one_row), y, weights), "Column 'b' of X differs"),
        ((frame.assign(c=frame["c"] + 1), y, weights), "Column 'c' of X differs"),
        ((frame, y), "sample_weight differs"),
    ]:
        with pytest.raises(ValueError, match=f"{words}.*fitted to"):
            model.summary(*data)
    assert model.summary(frame.astype("Float64"), list(y), 10 * weights).notna().all(axis=None)


def test_wide_one_hot_data_gets_the_dense_answer():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=3000)
    X, y = np.eye(300)[codes, 1:], np.sin(codes) + rng.normal(size=3000)
    table = (
        CatoniRegressor(0, tol=1e-8).fit(sparse.csr_matrix(X), y).summary(sparse.csc_matrix(X), y)
    )
    assert_allclose(table["std_err"], standard_errors(X, y), rtol=1e-4)


@pytest.mark.parametrize(
    "model", [CatoniRegressor(solver="gd"), RobustGradientRegressor(gradient="trimmed")], ids=str
)
def test_rows_that_a_loss_silences_do_not_count_as_set_aside(model):
    X, y, _ = draw(1000)
    y[:3] = 1e6
    report = model.fit(X, y).summary(X, y).attrs
    assert report["n_set_aside"] == 3 < report["n_outliers"]


def test_an_exclusion_at_even_odds_widens_the_errors_by_its_effect():
    """Heavy-tailed clean samples, in which the detector now and then excludes a few real rows."""
    ratios = []
    for rng in map(np.random.default_rng, range(60)):
        X, y = rng.normal(size=(40, 1)), rng.lognormal(0, 2, 40)
        with warnings.catch_warnings(action="ignore"):
            model = CatoniRegressor().fit(X, y)
        if model._exclusion_errors:
            error = model.summary(X, y).at["intercept", "std_err"]
            ratios.append(error / abs(y.mean() - y[model.weights_ > 0].mean()))
    assert len(ratios) >= 3
    # The least probability of a group that counts is 1 / (1 + e**2).
    assert np.median(ratios) > 0.3
