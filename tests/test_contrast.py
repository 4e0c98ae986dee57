"""The functions of `sklearn_catoni.inference`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import draw
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

from sklearn_catoni import CatoniRegressor, inference


def experiment(seed=0, n=1500):
    """Return customers, their spending, and its means without and with the treatment."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"treated": rng.integers(2, size=n), "size": rng.uniform(1, 3, n)})
    X["region"] = rng.choice(["north", "south", "west"], n)
    untreated = X["size"] + (X["region"] == "west")
    treated = untreated + 0.2 * X["size"]
    y = np.where(X["treated"], treated, untreated) * rng.lognormal(-0.32, 0.8, n)
    return X, y, untreated.mean(), treated.mean()


def pipeline(drop="first"):
    columns = make_column_transformer(
        (PolynomialFeatures(interaction_only=True, include_bias=False), ["treated", "size"]),
        (OneHotEncoder(drop=drop), ["region"]),
        verbose_feature_names_out=False,
    )
    return make_pipeline(columns, "passthrough", StandardScaler(), CatoniRegressor())


def treatment_effect(model, X, y, *weights, **options):
    tables = {"baseline": X.assign(treated=0), "variant": X.assign(treated=1)}
    return inference.contrast(model, X, y, *weights, **tables, **options)


def test_a_searched_pipeline_is_labelled_with_its_features():
    X, y, *_ = experiment()
    search = GridSearchCV(pipeline(), {"catoniregressor__alpha": ["auto", 1]}, cv=2).fit(X, y)
    table, best = inference.summary(search, X, y), search.best_estimator_
    names = ["intercept", "treated", "size", "treated size", "region_south", "region_west"]
    assert list(table.index) == names
    assert_allclose(table, best[-1].summary(best[:-1].transform(X), y))


def test_steps_that_drop_the_names_give_stand_ins():
    X, y, _ = draw()
    model = make_pipeline(
        FunctionTransformer(np.tanh), make_pipeline(StandardScaler(), CatoniRegressor())
    )
    assert list(inference.summary(model.fit(X, y), X, y).index) == ["intercept", "x0", "x1", "x2"]


def test_without_interactions_the_difference_is_the_coefficient():
    X, y, *_ = experiment()
    X, weights = X.drop(columns="region"), np.random.default_rng(0).uniform(1, 2, len(y))
    model, options = CatoniRegressor().fit(X, y, weights), {"groups": np.arange(len(y)) % 30}
    table = treatment_effect(model, X, y, weights, **options)
    assert_allclose(
        table.loc["difference"], model.summary(X, y, weights, **options).loc["treated", :"upper"]
    )
    coef = model.summary(X, y, weights, **options)["coef"]
    mean = coef["intercept"] + np.average(X.assign(treated=0) @ coef[1:], weights=weights)
    assert table.at["baseline", "estimate"] == pytest.approx(mean)
    assert table.at["lift", "estimate"] == pytest.approx(coef["treated"] / mean)


@pytest.mark.monte_carlo
def test_means_difference_and_lift_are_covered_through_interactions():
    covered = []
    for seed in range(120):
        X, y, untreated, treated = experiment(seed)
        table = treatment_effect(pipeline().fit(X, y), X, y)
        truth = [untreated, treated, treated - untreated, treated / untreated - 1]
        covered.append((table["lower"] < truth) & (table["upper"] > truth))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.045)


def test_redundant_dummies_do_not_spoil_a_contrast():
    X, y, *_ = experiment()
    full, reduced = (treatment_effect(pipeline(drop).fit(X, y), X, y) for drop in (None, "first"))
    assert_allclose(
        full[["std_err", "lower", "upper"]], reduced[["std_err", "lower", "upper"]], rtol=0.01
    )


def test_what_the_data_cannot_show_is_nan_or_unbounded():
    X, y, *_ = experiment()
    X = X.drop(columns="region")
    centred = y - y[X["treated"] == 0].mean()
    lift = treatment_effect(CatoniRegressor().fit(X, centred), X, centred).loc["lift"]
    assert (lift["lower"], lift["upper"]) == (-np.inf, np.inf)
    X["treated"] = 0
    with pytest.warns(UserWarning, match=r"\['variant', 'difference'\] are unidentified"):
        table = treatment_effect(CatoniRegressor().fit(X, y), X, y)
    assert list(table.dropna().index) == ["baseline"]


def test_other_models_are_refused():
    X, y, _ = draw()
    with pytest.raises(ValueError, match="Got LinearRegression"):
        inference.summary(make_pipeline(StandardScaler(), LinearRegression()).fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        inference.summary(CatoniRegressor(), X, y)
