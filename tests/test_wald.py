"""`inference.wald_test` against its formula, its nominal size, and least squares' power."""

import numpy as np
import pandas as pd
import pytest
from amounts import amounts
from reference import draw, sets_rows_aside
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor
from sklearn_catoni.inference import wald_test

pytestmark = sets_rows_aside


def test_statistic_is_the_quadratic_form_of_the_summary():
    X, y, _ = draw(5000)
    model, matrix = CatoniRegressor().fit(X, y), np.array([[0, 1, 0, -2], [1, 0, 1, 0]])
    deviations = matrix @ model.summary(X, y)["coef"] - [0, 2]
    covariance = matrix @ model.covariance(X, y).to_numpy() @ matrix.T
    test = wald_test(model, X, y, terms=matrix, values=[0, 2])
    assert test.statistic == pytest.approx(deviations @ np.linalg.solve(covariance, deviations))
    assert test.df == 2
    assert test.p_value == pytest.approx(stats.chi2.sf(test.statistic, 2), abs=0.005)


@pytest.mark.parametrize(
    "options",
    [{}, {"groups": np.arange(400) % 12}, {"lags": 3}],
    ids=["independent", "groups", "lags"],
)
@pytest.mark.parametrize("term", ["intercept", "x2"])
def test_one_term_has_the_p_value_of_the_summary(term, options):
    X, y, exposures = amounts(400, 1)
    model = CatoniTweedieRegressor(power=1).fit(X, y, exposures)
    expected = model.summary(X, y, exposures, **options).at[term, "p_value"]
    test = wald_test(model, X, y, exposures, terms=term, **options)
    assert test.p_value == pytest.approx(expected)


def test_equivalent_restrictions_give_one_result():
    X, y, _ = draw()
    y = y - X @ [2, -3, 0]
    model = CatoniRegressor().fit(X, y)
    expected = wald_test(model, X, y, terms=["x0", "x1"])
    for terms in [
        [[1, 0, 0], [0, 1, 0]],
        [[0, 1e-6, 1e-6, 0], [0, 5, -5, 0], [0, 1, 0, 0]],
        pd.DataFrame({"x1": [1, 1], "x0": [0, 2]}),
    ]:
        test = wald_test(model, X, y, terms=terms)
        assert list(test) == pytest.approx(list(expected), rel=0.01)


def test_full_dummies_are_tested_as_those_without_a_base_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"arm": rng.choice(["a", "b", "c"], 600)})
    y, tests = 0.2 * (X["arm"] == "c") + rng.normal(size=600), []
    for drop in None, "first":
        model = make_pipeline(OneHotEncoder(drop=drop), CatoniRegressor(0)).fit(X, y)
        tests.append(list(wald_test(model, X, y, terms=list(model[0].get_feature_names_out()))))
    assert tests[0] == pytest.approx(tests[1], rel=0.01)


def test_several_targets_get_a_row_each():
    X, y, rng = draw()
    targets = pd.DataFrame({"signal": y, "noise": rng.normal(size=len(y))})
    table = wald_test(CatoniRegressor().fit(X, targets), X, targets, terms=["x0", "x1"])
    assert (table["p_value"] < 0.01).to_dict() == {"signal": True, "noise": False}


def compute_rejection_rate(draw_noise, effect, repeats, alpha="auto", **options):
    p_values = []
    for rng in map(np.random.default_rng, range(repeats)):
        X = np.eye(4)[np.arange(300) % 4][:, 1:]
        y = effect * X[:, 0] + draw_noise(rng)
        model = CatoniRegressor(alpha).fit(X, y)
        p_values.append(wald_test(model, X, y, terms=np.eye(3), **options).p_value)
    return np.mean(np.array(p_values) < 0.05)


def test_size_with_few_clusters():
    groups = np.arange(300) % 20

    def draw_noise(rng):
        return rng.normal(size=20)[groups] + rng.normal(size=300)

    assert compute_rejection_rate(draw_noise, 0, 150, 0, groups=groups) < 0.08


def test_power_under_skew_and_under_symmetric_tails():
    for draw_noise, effect, min_ratio in [
        (lambda rng: rng.lognormal(0, 0.8, 300), 0.6, 0.9),
        (lambda rng: rng.standard_t(1.2, 300), 0.9, 3),
    ]:
        ours, plain = (
            compute_rejection_rate(draw_noise, effect, 30, alpha) for alpha in ("auto", 0)
        )
        assert ours > max(min_ratio * plain, 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["x0", "age"]}, r"unknown names \['age'\]"),
        ({"terms": [[1, 0]]}, r"got shape \(1, 2\)"),
        ({"terms": []}, "terms must be names"),
        ({"terms": [[1, np.nan, 0]]}, "a finite matrix"),
        ({"terms": [[0, 0, 0]]}, "no combination"),
        ({"terms": ["x0", "x1"], "values": [1, 2, 3]}, "one for each of the 2"),
    ],
)
def test_invalid_restrictions_are_refused(options, message):
    X, y, _ = draw()
    with pytest.raises(ValueError, match=message):
        wald_test(CatoniRegressor().fit(X, y), X, y, **options)


def test_more_restrictions_than_clusters_give_nan_and_a_warning():
    X, y, _ = draw()
    with pytest.warns(UserWarning, match="too few independent rows or clusters"):
        test = wald_test(
            CatoniRegressor().fit(X, y), X, y, terms=np.eye(3), groups=np.arange(400) % 3
        )
    assert np.isnan(test.p_value)
