import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import draw, gaussian, sets_rows_aside
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.diagnostics import (
    AlphaPathDisplay,
    BandTotalsDisplay,
    ResidualTailDisplay,
    RowWeightsDisplay,
    mendelson_bound,
    small_ball,
    tail_index,
)


@pytest.mark.parametrize("index", [1.0, 1.5, 3.0])
def test_tail_index_of_student_noise(index):
    noise = np.random.default_rng(0).standard_t(index, 50_000)
    assert tail_index(100 + 7 * noise) == pytest.approx(index, rel=0.12)


def test_tail_index_of_light_or_scant_noise():
    assert tail_index(np.random.default_rng(0).normal(size=5000)) > 5
    with pytest.raises(ValueError, match="residuals"):
        tail_index(np.zeros(50))


def test_small_ball_of_gaussian_features_whatever_their_covariance():
    rng = np.random.default_rng(0)
    X, u = rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 5)), np.array([0.1, 0.5, 1.0, 2.0])
    assert_allclose(small_ball(X, u), 2 * stats.norm.sf(u), atol=0.02)
    with pytest.raises(ValueError, match="u must"):
        small_ball(X, 0)


def test_small_ball_finds_a_hidden_rare_direction():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(4000, 4)), np.arange(4000) < 80])
    assert small_ball(sparse.csr_matrix(X), 0.5) == pytest.approx(0.02, abs=0.002)
    assert small_ball(X @ rng.normal(size=(5, 5)), 0.5) == pytest.approx(0.02, abs=0.005)


def test_complexities_of_a_linear_class_match_their_closed_forms():
    n, d, rng = 16_000, 2, np.random.default_rng(0)
    X, noise = rng.normal(size=(n, d)), 3 * rng.normal(size=n)
    result = mendelson_bound(X, noise, delta=0.4, n_draws=600)
    share = 2 * stats.norm.sf(2 * result.tau)
    expected = 3 * stats.chi.ppf(0.9, d) / np.sqrt(n) / (result.tau**2 * share / 16)
    assert result.noise_complexity == pytest.approx(expected, rel=0.1)
    assert (result.intrinsic_complexity, result.regime) == (0, "noise")
    assert result.bound == 2 * result.noise_complexity
    few = mendelson_bound(X[:500], noise[:500])
    assert (few.bound, few.regime, few.rate_regime) == (np.inf, "intrinsic", "noise")


def test_complexities_of_an_l1_ball():
    n, d, rng = 200, 400, np.random.default_rng(0)
    X, noise = rng.normal(size=(n, d)), rng.normal(size=n)
    quiet, loud = (mendelson_bound(X, s * noise, l1_radius=2.0) for s in (1e-3, 1e3))
    assert (quiet.regime, loud.regime) == ("intrinsic", "noise")
    # At such a radius only the l1 ball binds, and the supremum is 2 R times a Gaussian maximum.
    largest = np.abs(rng.normal(size=(500, d))).max(axis=1).mean() / np.sqrt(n)
    expected = 4 * largest / (quiet.tau * quiet.small_ball / 16)
    assert quiet.intrinsic_complexity == pytest.approx(expected, rel=0.05)


@sets_rows_aside
def test_displays_draw_the_fit():
    X, y, _ = draw(300, gaussian)
    y[:10] += 1e4
    frame = pd.DataFrame(X, columns=["_hidden", r"$\bad$", "plain"])
    model = make_pipeline(StandardScaler(), CatoniRegressor()).fit(frame, y)
    residuals = y - model.predict(frame)

    weights = RowWeightsDisplay.from_estimator(model, frame, y)
    assert_allclose(
        weights.ax_.lines[1].get_xydata(), np.column_stack([residuals[:10], np.zeros(10)])
    )

    tail = ResidualTailDisplay.from_estimator(model, frame, y)
    assert tail.ax_.get_xscale() == tail.ax_.get_yscale() == "log"
    assert tail.ax_.lines[-1].get_label() == f"tail index {tail_index(residuals):.1f}"

    path = AlphaPathDisplay.from_estimator(model, frame, y, alphas=[0.1, 1e-9])
    assert {text.get_text() for text in path.ax_.get_legend().get_texts()} == set(frame)
    assert_allclose(
        path.coefs[1], model.set_params(catoniregressor__alpha=0.1).fit(frame, y)[-1].coef_
    )
    for display in weights, tail, path:
        display.figure_.canvas.draw()


def test_band_totals_by_prediction_have_equal_weight():
    X, y, rng = draw(1000, gaussian)
    model, weights = CatoniRegressor().fit(X, y), rng.uniform(0, 2, 1000)
    display = BandTotalsDisplay.from_estimator(model, X, y, sample_weight=weights, n_bands=4)
    order = np.argsort(model.predict(X))
    quarters = np.minimum(4 * np.cumsum(weights[order]) // weights.sum(), 3).astype(int)
    assert_allclose(display.actual, np.bincount(quarters, (weights * y)[order]), atol=30)
    assert_allclose([bar.get_height() for bar in display.bars_], display.actual)
    assert display.line_.get_ydata().sum() == pytest.approx(weights @ model.predict(X))


@pytest.mark.parametrize(
    ("by", "bands", "actual"),
    [
        ([r"$\bad$", "_a", None, "_a"], [r"$\bad$", "_a", "missing"], [1, 6, 3]),
        (pd.Categorical(["b", "a", "b", "b"], ["b", "a"]), ["b", "a"], [8, 2]),
        (pd.array([9, None, 1, 2], "Int64"), ["1 to 2", "9", "missing"], [7, 1, 2]),
    ],
)
def test_band_totals_by_a_column(by, bands, actual):
    predictions = np.ones((4, 1))
    display = BandTotalsDisplay.from_predictions(
        [1, 2, 3, 4], predictions, by=by, n_bands=2, name="_m"
    )
    display.figure_.canvas.draw()
    assert (display.bands, list(display.actual)) == (bands, actual)
    assert display.ax_.get_legend().get_texts()[1].get_text() == "_m: 40% of the total"


def test_displays_take_a_column_of_predictions_and_any_first_step():
    X, y, _ = draw(100, gaussian)
    model = make_pipeline(FunctionTransformer(np.negative), StandardScaler(), CatoniRegressor())
    column, title = model.fit(X, y[:, None]).predict(X), r"$\bad$"
    displays = [
        RowWeightsDisplay.from_estimator(model, X, y, name=title),
        RowWeightsDisplay.from_predictions(y, column, model[-1].weights_, name=title),
        ResidualTailDisplay.from_estimator(model, X, y, name=title),
        AlphaPathDisplay.from_estimator(model, X, y, alphas=[1e-9, 0.1], name=title),
    ]
    for display in displays:
        display.figure_.canvas.draw()
        assert display.ax_.get_title() == title
    for display in displays[:2]:
        assert_allclose(display.lines_[0].get_xdata(), y - column[:, 0])
    assert displays[2].line_.get_label() == "residuals"
    assert_allclose(
        [line.get_ydata()[0] for line in displays[3].lines_], model[-1].coef_[0], atol=0.1
    )
