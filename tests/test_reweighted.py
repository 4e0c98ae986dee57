import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import TRUTH, draw, gaussian, sets_rows_aside, with_ones
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, StackingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import (
    GammaRegressor,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags

from sklearn_catoni import CatoniRegressor, CatoniReweightedRegressor
from sklearn_catoni.datasets import load_medical_spending


@pytest.mark.parametrize("influence", ["narrow", "wide"])
@pytest.mark.parametrize(("n", "alpha"), [(60, 0.05), (400, 0.1), (400, 0)])
def test_around_least_squares_it_is_the_catoni_regressor(influence, n, alpha):
    X, y, rng = draw(n)
    weights, settings = rng.uniform(1, 3, n), {"influence": influence, "scale": 1.0, "tol": 1e-7}
    model = CatoniReweightedRegressor(LinearRegression(), alpha, **settings).fit(X, y, weights)
    peer = CatoniRegressor(alpha, **settings).fit(X, y, weights)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-4)


class CountedBoosting(HistGradientBoostingRegressor):
    n_fits = 0

    def fit(self, X, y, sample_weight=None):
        CountedBoosting.n_fits += 1
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(
    ("noise", "ratio"),
    [
        (lambda rng, n: rng.standard_t(1.5, n), 0.5),
        (lambda rng, n: rng.lognormal(0, 1.5, n) - np.exp(1.125), 0.6),
    ],
)
def test_boosting_gains_within_ten_fits(noise, ratio):
    (X, truth), (fresh, expected) = (make_friedman1(2000, 5, random_state=s) for s in (0, 1))
    y = truth + noise(np.random.default_rng(0), 2000)
    CountedBoosting.n_fits = 0
    robust = CatoniReweightedRegressor(CountedBoosting(max_iter=50)).fit(X, y)
    assert CountedBoosting.n_fits <= 10
    plain = HistGradientBoostingRegressor(max_iter=50).fit(X, y)
    errors = [np.mean((model.predict(fresh) - expected) ** 2) for model in (robust, plain)]
    assert errors[0] < ratio * errors[1]


def test_under_light_tails_it_is_the_plain_model_after_four_fits():
    X, y, _ = draw(1000, gaussian)
    CountedBoosting.n_fits = 0
    model = CatoniReweightedRegressor(CountedBoosting(max_iter=20)).fit(X, y)
    assert (CountedBoosting.n_fits, model.alpha_) == (4, 0)
    assert_allclose(model.predict(X), clone(model.estimator).fit(X, y).predict(X))


def test_rare_exceptions_that_x_predicts_are_left_to_the_plain_model():
    X, _, rng = draw(3000)
    y = 30 * (np.abs(X[:, 0] - 1) < 0.05) + rng.normal(size=3000)
    forest = RandomForestRegressor(10, min_samples_leaf=5, random_state=0)
    model = CatoniReweightedRegressor(forest, contamination=0).fit(X, y)
    assert model.predict([[1, 0, 0]]) == pytest.approx(30, abs=2)


def rare_claims(rng, mean):
    return (rng.random(len(mean)) < 0.1) * mean * rng.gamma(2, 5, len(mean))


@pytest.mark.parametrize(
    ("estimator", "law"),
    [
        (TweedieRegressor(power=1.5, alpha=0), rare_claims),
        (PoissonRegressor(alpha=0), lambda rng, mean: rng.poisson(mean)),
        (GammaRegressor(alpha=0), lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean))),
    ],
)
def test_uneven_spread_costs_a_right_model_little(estimator, law):
    X, _, rng = draw(5000)
    mean = np.exp(X @ [0.7, 0.3, 0] - 1)
    y, models = law(rng, mean), [CatoniReweightedRegressor(estimator), clone(estimator)]
    errors = [np.mean((model.fit(X, y).predict(X) - mean) ** 2) for model in models]
    assert errors[0] < 1.3 * errors[1]


def test_a_difference_that_lies_only_in_the_tail_is_kept():
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=(40_000, 1))
    y = rng.lognormal(0, 0.8 + 0.4 * arm[:, 0])
    model = CatoniReweightedRegressor(DecisionTreeRegressor()).fit(arm, y)
    assert_allclose(model.predict([[0], [1]]), np.exp([0.32, 0.72]), rtol=0.04)


def test_shrunk_costs_stay_positive_and_keep_their_totals():
    X, _, rng = draw(3000)
    mean = np.exp(0.7 * X[:, 0])
    y = mean * rng.lognormal(-0.72, 1.2, 3000)
    forest = RandomForestRegressor(15, min_samples_leaf=5, random_state=0)
    model = CatoniReweightedRegressor(forest).fit(X, y)
    predictions = model.predict(X)
    assert model.alpha_ > 0
    assert predictions.min() > 0
    for half in X[:, 0] > 0, X[:, 0] <= 0:
        assert predictions[half].sum() == pytest.approx(y[half].sum(), rel=0.07)


def test_a_linear_model_gains_under_symmetric_heavy_tails():
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 10))
        y = X.sum(axis=1) + rng.standard_t(1.3, 1000)
        models = CatoniReweightedRegressor(Ridge(), contamination=0), Ridge()
        ratios.append(np.divide(*(np.sum((model.fit(X, y).coef_ - 1) ** 2) for model in models)))
    assert np.median(ratios) < 0.2


@pytest.mark.parametrize("alpha", ["auto", 0.1])
@sets_rows_aside
def test_an_interpolating_model_cannot_hide_outliers(alpha):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (600, 1))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=600) + 50 * (np.arange(600) < 30)
    model = CatoniReweightedRegressor(DecisionTreeRegressor(), alpha).fit(X, y)
    assert model.outliers_[:30].all()
    assert np.abs(model.predict(X) - np.sin(X[:, 0])).max() < 0.6


def test_a_full_grown_tree_gains_under_cauchy_noise():
    tree, ratios = DecisionTreeRegressor(random_state=0), []
    for rng in map(np.random.default_rng, range(5)):
        X, fresh = rng.normal(size=(2, 2000, 3))
        y = with_ones(X) @ TRUTH + rng.standard_cauchy(2000)
        fits = (m.fit(X, y) for m in (CatoniReweightedRegressor(tree, contamination=0), tree))
        errors = [np.mean((fit.predict(fresh) - with_ones(fresh) @ TRUTH) ** 2) for fit in fits]
        ratios.append(errors[0] / errors[1])
    assert np.median(ratios) < 0.1


@sets_rows_aside
def test_a_small_segment_of_large_values_is_learnt():
    X, _, rng = draw(2000)
    truth = 100.0 * (X[:, 0] > 2)
    y = truth + rng.standard_t(2, 2000) + 300 * (rng.random(2000) < 0.05)
    model = CatoniReweightedRegressor(HistGradientBoostingRegressor(max_iter=50)).fit(X, y)
    assert np.median(model.predict(X)[truth > 0]) == pytest.approx(100, abs=5)


def test_a_pipeline_on_text_finds_each_group_s_mean():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": rng.choice(["car", "van"], 8000)})
    y = np.rint(np.where(frame["kind"] == "van", 300, 100) * rng.lognormal(-0.5, 1, 8000))
    steps = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), LinearRegression())
    model = CatoniReweightedRegressor(steps).fit(frame, y)
    assert_allclose(model.predict(pd.DataFrame({"kind": ["car", "van"]})), [100, 300], rtol=0.08)


def test_medical_spending_adds_up():
    X, y = load_medical_spending(return_X_y=True)
    model = CatoniReweightedRegressor(HistGradientBoostingRegressor(max_iter=30))
    predictions = model.fit(X[::2], y[::2]).predict(X[1::2])
    assert predictions.mean() == pytest.approx(y[::2].mean(), rel=0.1)


def test_a_pipeline_under_metadata_routing():
    X, y, _ = draw()
    expected = CatoniReweightedRegressor(LinearRegression()).fit(X, y).predict(X)
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        steps = make_pipeline(scaler, LinearRegression().set_fit_request(sample_weight=True))
        assert_allclose(CatoniReweightedRegressor(steps).fit(X, y).predict(X), expected, atol=1e-6)


def test_metadata_is_routed_to_a_search_inside():
    X, y, _ = draw(120)
    with config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(ridge, {"alpha": [1, 1e6]}, cv=GroupKFold(2))
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, CatoniReweightedRegressor(search))
        model.fit(X, y, groups=np.arange(120) % 4, sample_weight=np.linspace(1, 2, 120))
    assert model[-1].estimator_.best_params_ == {"alpha": 1}


def test_weights_that_would_be_lost_are_reported():
    X, y, _ = draw(100)
    steps = make_pipeline(StandardScaler(), Ridge())
    with pytest.raises(ValueError, match="last step of a pipeline in StackingRegressor"):
        CatoniReweightedRegressor(StackingRegressor([("steps", steps)])).fit(X, y)
    with pytest.raises(ValueError, match="not as ridge__sample_weight"):
        CatoniReweightedRegressor(steps).fit(X, y, ridge__sample_weight=np.ones(100))
    with config_context(enable_metadata_routing=True):
        steps[0].set_fit_request(sample_weight=True)
        steps[1].set_fit_request(sample_weight=False)
        with pytest.raises(ValueError, match="would not reach Ridge"):
            CatoniReweightedRegressor(steps).fit(X, y)


class OffsetRidge(Ridge):
    def fit(self, X, y, sample_weight=None, offset=0):
        return super().fit(X, y - offset, sample_weight)

    def predict(self, X, offset=0):
        return super().predict(X) + offset


def test_fit_parameters_reach_the_estimator():
    X, y, rng = draw(500, gaussian)
    offset = 100 * rng.standard_cauchy(500)
    model = CatoniReweightedRegressor(OffsetRidge()).fit(X, y + offset, offset=offset)
    assert_allclose(
        model.predict(X, offset=offset), Ridge().fit(X, y).predict(X) + offset, atol=0.1
    )


@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 1]}, cv=2),
        StackingRegressor([("ridge", Ridge()), ("none", "drop")], LinearRegression(), cv=2),
        TransformedTargetRegressor(transformer=StandardScaler()),
        TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge())),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@sets_rows_aside
def test_meta_estimators_get_the_weights(estimator):
    X, y, _ = draw(300, gaussian)
    expected = LinearRegression().fit(X[10:], y[10:]).predict(X)
    y[:10] += 1e4
    assert_allclose(CatoniReweightedRegressor(estimator).fit(X, y).predict(X), expected, atol=0.3)


FLATTEN = FunctionTransformer(lambda X: np.reshape(X, (len(X), -1)))
LENGTHS = FunctionTransformer(lambda X: [[len(row)] for row in X])
FIRST_LENGTHS = FunctionTransformer(lambda X: X["items"].map(len).to_frame())


@pytest.mark.parametrize(
    ("step", "make_X"),
    [
        (CountVectorizer(), lambda sizes: ["word " * size for size in sizes]),
        (DictVectorizer(), lambda sizes: [{"size": size} for size in sizes]),
        (FLATTEN, lambda sizes: sizes[:, None, None] * np.ones((2, 2))),
        (LENGTHS, lambda sizes: [[0] * size for size in sizes]),
        (FIRST_LENGTHS, lambda sizes: pd.DataFrame({"items": [[0] * size for size in sizes]})),
    ],
    ids=["text", "records", "images", "ragged lists", "cells of lists"],
)
def test_any_x_that_the_estimator_takes_with_ties_in_y(step, make_X):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 6, 300)
    X, y = make_X(sizes), rng.poisson(3 * sizes)
    model = CatoniReweightedRegressor(make_pipeline(step, Ridge())).fit(X, y)
    assert_allclose(model.predict(X), 3 * sizes, atol=0.6)


def test_the_order_of_tied_rows_does_not_matter():
    X, y, rng = draw(600, lambda rng, n: rng.standard_t(1.5, n))
    y, order = np.rint(y), rng.permutation(600)
    model = CatoniReweightedRegressor(Ridge(), contamination=0)
    assert_allclose(clone(model).fit(X[order], y[order]).coef_, model.fit(X, y).coef_, rtol=1e-6)


def test_it_keeps_the_estimator_s_tags_and_attributes():
    X, y, _ = draw(100)
    assert get_tags(CatoniReweightedRegressor(GammaRegressor())).target_tags.positive_only
    assert get_tags(
        CatoniReweightedRegressor(KernelRidge(kernel="precomputed"))
    ).input_tags.pairwise
    linear, tree = (CatoniReweightedRegressor(m) for m in (Ridge(), DecisionTreeRegressor()))
    assert not hasattr(linear, "coef_")
    assert_allclose(linear.fit(X, y).predict(X), X @ linear.coef_ + linear.intercept_)
    assert tree.fit(X, y).feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(tree, "coef_")


def test_refusals_and_warnings():
    X, y, _ = draw(100)
    for estimator, words in [
        (KNeighborsRegressor(), "KNeighborsRegressor does not"),
        (make_pipeline(StandardScaler(), KNeighborsRegressor()), "sample_weight"),
        (GridSearchCV(KNeighborsRegressor(), {}), "KNeighborsRegressor does not"),
        (LogisticRegression(), "regressor"),
        ("tree", "regressor"),
    ]:
        with pytest.raises(ValueError, match=words):
            CatoniReweightedRegressor(estimator).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        CatoniReweightedRegressor(LinearRegression(), 0.3, max_iter=2).fit(X, y)


def test_rounding_never_makes_a_zero_target_negative():
    class Strict(DecisionTreeRegressor):
        def fit(self, X, y, sample_weight=None):
            assert y.min() >= 0
            return super().fit(X, y, sample_weight)

    X, _, rng = draw(3000)
    y = np.exp(2 * X[:, 0]) * rng.lognormal(0, 2, 3000) * (rng.random(3000) < 0.7)
    model = CatoniReweightedRegressor(Strict(min_samples_leaf=30), contamination=0)
    assert model.fit(X, y, rng.uniform(0.1, 1, 3000)).predict(X).min() >= 0


def wrapped_tree(X, y):
    tree = DecisionTreeRegressor(min_samples_leaf=30)
    return CatoniReweightedRegressor(tree, contamination=0).fit(X, y)


def test_it_gains_under_heavy_tails_of_uneven_spread():
    errors = np.zeros(2)
    for rng in map(np.random.default_rng, range(8)):
        X = rng.uniform(size=(3000, 1))
        y = X[:, 0] + np.exp(3 * X[:, 0]) * rng.standard_t(2, 3000) / 20
        models = wrapped_tree(X, y), DecisionTreeRegressor(min_samples_leaf=30).fit(X, y)
        errors += [np.mean((model.predict(X) - X[:, 0]) ** 2) for model in models]
    assert errors[0] < errors[1] / 1.5


def test_bands_shrink_cheap_and_dear_rows_alike():
    x = np.linspace(0, 1, 4000)
    y = np.exp(4 * x) * np.random.default_rng(0).lognormal(0, 1.5, 4000)

    shrinkage = 1 - wrapped_tree(x[:, None], y).weights_.reshape(4, -1).mean(axis=1)
    assert shrinkage.min() > shrinkage.max() / 2 > 0


def test_shrinking_is_given_up_if_x_predicts_the_tail():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=30_000)
    in_tail = rng.random(30_000) < 0.01 + 0.07 * (np.sin(20 * x) > 0)
    y = rng.normal(size=30_000) + in_tail * rng.exponential(20, 30_000)
    assert wrapped_tree(x[:, None], y).alpha_ == 0


def test_groups_are_held_out_whole():
    trained = []

    class RecordingRegressor(LinearRegression):
        def fit(self, X, y, sample_weight=None):
            trained.append(np.ones(len(y), bool) if sample_weight is None else sample_weight > 0)
            return super().fit(X, y, sample_weight)

    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(300, 2)), rng.choice(list("abcdefghijkl"), 300)
    CatoniReweightedRegressor(RecordingRegressor()).fit(X, rng.normal(size=300), groups=groups)
    folds = [mask for mask in trained if not mask.all()]
    assert len(folds) >= 3
    assert all(set(groups[mask]).isdisjoint(groups[~mask]) for mask in folds)
