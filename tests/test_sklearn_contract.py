import inspect
import pickle
import pickletools
import re

import numpy as np
import pytest
from reference import draw
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import sklearn_catoni
from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    CatoniTweedieRegressor,
    CatoniTweedieRegressorCV,
    GeometricMedianRegressor,
    RobustGradientRegressor,
)
from sklearn_catoni.metrics import catoni_scorer

ESTIMATORS = [
    CatoniRegressor(),
    RobustGradientRegressor(),
    GeometricMedianRegressor(),
    CatoniRegressorCV(penalties=4),
    CatoniReweightedRegressor(LinearRegression()),
    CatoniTweedieRegressor(),
    CatoniTweedieRegressorCV(penalties=4),
]


@parametrize_with_checks(
    [*ESTIMATORS, CatoniRegressor(0.1, l1_penalty=0.01), CatoniTweedieRegressor(0.01, power=2)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[:3], ids=str)
def test_a_search_over_alpha_rejects_least_squares_under_cauchy_noise(estimator):
    X, y, _ = draw(600, lambda rng, n: rng.standard_cauchy(n))
    pipeline = make_pipeline(StandardScaler(), estimator)
    name = f"{pipeline.steps[-1][0]}__alpha"
    grid = {name: ["auto", 0, *np.logspace(-6, 0, 7)]}
    search = GridSearchCV(pipeline, grid, scoring=catoni_scorer, cv=3, error_score="raise")
    assert search.fit(X, y).best_params_[name] not in (0, 1e-6)


@pytest.mark.parametrize("name", sklearn_catoni.__all__)
def test_docstrings_list_the_parameters_in_order(name):
    function = getattr(sklearn_catoni, name)
    section = re.split(r"\n(?:Attributes|Returns)\n", inspect.getdoc(function))[0]
    assert re.findall(r"^(\w+) : ", section, re.M) == list(inspect.signature(function).parameters)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_pickles_hold_no_solver_objects(estimator):
    """The solver can then change freely, and stored models still open."""
    X, y, _ = draw(100)
    stored = pickle.dumps(clone(estimator).fit(X, y - y.min()))
    modules = {text for _, text, _ in pickletools.genops(stored) if "sklearn_catoni" in str(text)}
    assert modules == {type(estimator).__module__}
