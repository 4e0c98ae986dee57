"""`explain_outliers` and its plot, on errors whose rows and causes are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import sets_rows_aside
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
)
from sklearn_catoni.diagnostics import OutlierMapDisplay, explain_outliers

pytestmark = sets_rows_aside

CAUSES = ["y", "y", "load", "ambient", "idle"]


def make_readings(row_count, seed):
    """The column idle has no effect on y."""
    rng = np.random.default_rng(seed)
    columns = {
        "load": rng.uniform(0, 100, row_count),
        "ambient": rng.normal(20, 5, row_count),
        "idle": rng.lognormal(0, 0.5, row_count),
    }
    X = pd.DataFrame(columns, index=[f"r{row}" for row in range(row_count)])
    return X, 30 + 0.5 * X["load"] + X["ambient"] + rng.normal(size=row_count)


def make_dirty_readings(row_count, seed):
    X, y = make_readings(row_count, seed)
    y.iloc[:2] = 9999, y.iloc[1] + 40
    X.iloc[2, 0], X.iloc[3, 1], X.iloc[4, 2] = 5000, -99, 999
    return X, y


@pytest.mark.parametrize(
    "model",
    [
        CatoniRegressor(),
        CatoniRegressor(0),
        CatoniRegressor(0.1),
        CatoniRegressorCV(penalties=10),
        RobustGradientRegressor(),
        GeometricMedianRegressor(),
        CatoniTweedieRegressor(),
        make_pipeline(StandardScaler(), CatoniRegressor()),
        make_pipeline(make_column_transformer((StandardScaler(), [0, 1, 2])), CatoniRegressor()),
    ],
    ids=lambda model: repr(model)[:60],
)
def test_a_model_of_clean_rows_names_the_errors_in_new_ones(model):
    X, y = make_dirty_readings(2000, seed=1)
    table = explain_outliers(model.fit(*make_readings(500, seed=0)), X, y)
    assert list(table) == ["prediction", "residual", "score", "outlier", "cause"]
    assert table.index.equals(X.index)
    assert list(table["cause"][:5]) == CAUSES
    assert table["outlier"][5:].mean() < 0.005
    assert table["outlier"].equals(table["cause"].notna())
    assert_allclose(table["residual"], y - model.predict(X))


@pytest.mark.parametrize("model", [CatoniRegressor(), CatoniRegressor(0.1)], ids=repr)
@pytest.mark.parametrize("row_count", [300, 30_000])
def test_it_names_the_errors_in_the_training_rows(model, row_count):
    X, y = make_dirty_readings(row_count, seed=0)
    table = explain_outliers(model.fit(X, y), X, y)
    assert list(table["cause"][:5]) == CAUSES
    assert table["outlier"][5:].mean() < 0.001


def test_rows_that_the_fit_excluded_are_outliers_even_if_they_are_near():
    X, y = make_readings(1000, seed=0)
    y.iloc[:100] = (30 + 0.5 * X["load"] + X["ambient"] + 5.5).iloc[:100]
    model = CatoniRegressor(contamination=0.15).fit(X, y)
    flagged = explain_outliers(model, X, y)["outlier"]
    assert flagged[:100].all()
    assert flagged[100:].mean() < 0.01


def test_without_y_it_judges_x_alone_and_each_row_by_itself():
    model, (X, y) = CatoniRegressor().fit(*make_readings(500, 0)), make_dirty_readings(50, 1)
    table = explain_outliers(model, X)
    assert list(table["cause"].dropna()) == CAUSES[2:]
    assert table["residual"].isna().all()
    pd.testing.assert_frame_equal(
        explain_outliers(model, X[3:4], y[3:4]), explain_outliers(model, X, y)[3:4]
    )


def test_a_sensor_that_disagrees_with_its_twin_is_blamed_within_its_range():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.02 * rng.normal(size=(600, 2))
    y = X.sum(axis=1) + 0.05 * rng.normal(size=600)
    model = CatoniRegressor().fit(X[2:], y[2:])
    X[0, 0] -= np.sign(X[0, 0])
    X[1, 1] -= np.sign(X[1, 1])
    assert list(explain_outliers(model, X[:2], y[:2])["cause"]) == ["x0", "x1"]


def test_scores_allow_for_the_spread_of_each_row():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, (3000, 1))
    model = CatoniRegressor().fit(x, x[:, 0] * (10 + rng.normal(size=3000)))
    scores = explain_outliers(model, [[2], [8], [8]], [20 + 2 * 9, 80 + 8 * 9, 80 + 18])["score"]
    assert scores[0] == pytest.approx(scores[1], rel=0.2)
    assert scores[0] > 1 > scores[2]


def test_an_exact_fit_tells_rounding_from_an_error():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = CatoniRegressor().fit(X, X @ [1, 2])
    y = (X @ [1, 2]).astype(np.float32) + 0.01 * (np.arange(100) == 7)
    assert list(np.flatnonzero(explain_outliers(model, X, y)["outlier"])) == [7]


@pytest.mark.parametrize("column_count", [20, 400])
def test_sparse_rows(column_count):
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, column_count), density=0.05, format="csr", rng=rng)
    y = X @ rng.normal(size=column_count) + 0.1 * rng.normal(size=3000)
    model, dirty = CatoniRegressor().fit(X[1000:], y[1000:]), X[:1000].tolil()
    dirty[0, 7], y[1] = 99, 99
    table = explain_outliers(model, dirty.tocsr(), y[:1000])
    assert list(table["cause"][:2]) == ["x7", "y"]
    assert table["outlier"][2:].mean() < 0.005


def test_several_targets_and_a_polars_frame():
    X, y = make_readings(300, seed=0)
    X, targets = pl.from_pandas(X), pd.DataFrame({"a": y, "b": -y})
    model = CatoniRegressor().fit(X, targets)
    targets.iloc[5, 1] = 0
    assert list(explain_outliers(model, X, targets).query("outlier").index) == [("b", 5)]


def test_the_map_marks_each_cause_and_labels_the_worst_rows():
    X, y = make_dirty_readings(300, seed=1)
    names = {"load": "$load_{$", "idle": "_idle"}
    model = CatoniRegressor().fit(
        make_readings(500, 0)[0].rename(columns=names), make_readings(500, 0)[1]
    )
    display = OutlierMapDisplay.from_estimator(model, X.rename(columns=names), y, n_labels=1)
    display.figure_.canvas.draw()
    legend = {text.get_text() for text in display.ax_.get_legend().get_texts()}
    assert legend == {"Inlier (295)", "y (2)", "$load_{$ (1)", "ambient (1)", "_idle (1)"}
    assert [label.get_text() for label in display.labels_] == ["r0"]
    assert display.distances[2:5].min() > 5 * display.distances[:2].max()
