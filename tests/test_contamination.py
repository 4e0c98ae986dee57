"""What the user is told about rows that stand apart."""

import numpy as np
import pytest
from reference import draw, gaussian
from sklearn.linear_model import LinearRegression

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    catoni_mean,
)
from sklearn_catoni.exceptions import ContaminationWarning

MODELS = [
    CatoniRegressor(),
    CatoniRegressorCV(penalties=3),
    RobustGradientRegressor(),
    GeometricMedianRegressor(),
    CatoniReweightedRegressor(LinearRegression()),
]


def large_customers():
    X, _, rng = draw(1000)
    return X, np.where(np.arange(1000) < 20, 2000, rng.gamma(4, 5, 1000))


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_warning_gives_the_count_the_means_and_both_ways_out(model):
    X, y = large_customers()
    with pytest.warns(ContaminationWarning) as caught:
        model.fit(X, y)
    (warning,) = caught
    assert warning.filename == __file__
    for words in "20 of 1,000 rows", f"{y.mean():.6g}", f"{y[20:].mean():.6g}":
        assert words in str(warning.message)
    assert model.predict(X).mean() == pytest.approx(y[20:].mean(), rel=0.03)
    assert str(warning.message).endswith(
        "contamination=0. If they are errors, pass contamination=0.02."
    )


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("contamination", "first"), [(0, 0), (0.02, 20)])
def test_a_stated_share_is_obeyed_in_silence(model, contamination, first):
    X, y = large_customers()
    model = type(model)(**model.get_params(deep=False) | {"contamination": contamination})
    assert model.fit(X, y).predict(X).mean() == pytest.approx(y[first:].mean(), rel=0.03)


def test_the_mean_warns_too():
    y = large_customers()[1]
    with pytest.warns(ContaminationWarning, match="20 of 1,000"):
        assert catoni_mean(y) == pytest.approx(y[20:].mean(), rel=0.02)


@pytest.mark.parametrize("errors", [[500] * 3, [500, -500] * 6], ids=["a handful", "balanced"])
def test_rows_that_could_not_bias_the_fit_go_quietly(errors):
    X, y, _ = draw(600, gaussian)
    y[: len(errors)] += errors
    assert np.sum(CatoniRegressor().fit(X, y).weights_ == 0) == len(errors)


def test_one_row_warns_if_it_holds_much_of_a_total():
    X, y = large_customers()
    y[19] = 1e5
    with pytest.warns(ContaminationWarning, match="1 of 981"):
        CatoniRegressor().fit(X[19:], y[19:])


def test_one_row_warns_if_it_has_leverage():
    X, y, _ = draw(300, gaussian)
    X[0, 0] = 1000
    with pytest.warns(ContaminationWarning, match="1 of 300"):
        CatoniRegressor().fit(X, y)


def test_among_zeros_a_far_majority_is_kept_with_a_warning():
    X, _, rng = draw(1000)
    y = np.concatenate([rng.uniform(50, 100, 6), rng.uniform(1e4, 1e5, 10), np.zeros(984)])
    with pytest.warns(ContaminationWarning, match="10 of 1,000 rows .* were kept"):
        assert CatoniRegressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum())
