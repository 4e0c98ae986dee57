"""The automatic fit solves the equations that the manual states."""

import numpy as np
from numpy.testing import assert_allclose
from reference import draw, least_squares, parameters, sets_rows_aside
from sklearn.linear_model import Lasso

from sklearn_catoni import CatoniRegressor
from sklearn_catoni._solver.pipeline import prepare_automatic_fit
from sklearn_catoni._solver.settings import Settings
from sklearn_catoni._solver.sources.problem import make_problem
from sklearn_catoni._solver.sources.weights import Weights


def test_fit_equals_least_squares_or_lasso_on_the_pseudo_response():
    X, y, _ = draw(400)
    automatic = prepare_automatic_fit(
        make_problem(X, y, Weights.make_equal(400), True), Settings(None)
    )
    response = automatic.average.compute_response(automatic.inliers) + automatic.inliers.origin
    assert_allclose(parameters(CatoniRegressor().fit(X, y)), least_squares(X, response))
    lasso = CatoniRegressor(l1_penalty=0.3, tol=1e-8).fit(X, y)
    assert_allclose(
        parameters(lasso), parameters(Lasso(0.3, tol=1e-10).fit(X, response)), atol=1e-6
    )


@sets_rows_aside
def test_high_dimensional_lasso_keeps_a_rare_category_and_resists_outliers():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(200) < 8, rng.normal(size=(200, 150))])
    y = 30 * X[:, 0] + 2 * X[:, 1] + rng.standard_t(1.5, 200)
    coef = CatoniRegressor(l1_penalty=0.2).fit(X, y).coef_
    assert_allclose(coef[:2], [30 - 0.2 / 0.04, 1.8], rtol=0.15)
