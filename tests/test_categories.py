"""Categorical columns, against the same fits to dummies."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from reference import sets_rows_aside
from sklearn.base import clone
from sklearn.linear_model import TweedieRegressor
from sklearn.model_selection import KFold, cross_val_score

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniTweedieRegressor,
    CatoniTweedieRegressorCV,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    inference,
)
from sklearn_catoni.diagnostics import explain_outliers

pytestmark = sets_rows_aside

LABELS = ["region_east", "region_west", "age", "band_2", "band_3"]


def make_policies(row_count=1500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "region": rng.choice(["east", "north", "west"], row_count, p=[0.3, 0.5, 0.2]),
            "age": rng.uniform(18, 80, row_count),
            "band": pd.Categorical(
                rng.choice([1, 2, 3], row_count, p=[0.2, 0.5, 0.3]), ordered=True
            ),
        }
    )
    logs = 0.5 * (X["region"] == "east") + X["age"] / 100 - 0.4 * (X["band"] == 2)
    return X, np.exp(logs) * rng.gamma(2, size=row_count)


def make_dummies(X, labels=LABELS):
    return pd.get_dummies(X, dtype=float).reindex(columns=labels, fill_value=0.0)


@pytest.mark.parametrize("row_count", [400, 12_000])
@pytest.mark.parametrize(
    "model",
    [
        CatoniRegressor(),
        CatoniRegressor(0.1),
        CatoniTweedieRegressor(),
        RobustGradientRegressor(),
        GeometricMedianRegressor(),
    ],
    ids=repr,
)
def test_the_fit_and_its_summary_equal_those_on_dummies(model, row_count):
    X, y = make_policies(row_count)
    dummies = make_dummies(X)
    expected = clone(model).fit(dummies, y).summary(dummies, y)
    pd.testing.assert_frame_equal(model.fit(X, y).summary(X, y), expected, rtol=1e-5, atol=1e-8)
    assert list(model.get_feature_names_out()) == LABELS
    assert model.n_features_in_ == 3


@pytest.mark.parametrize(
    "model",
    [
        CatoniRegressor(l2_penalty=0.1),
        CatoniTweedieRegressor(l1_penalty=0.01),
        CatoniRegressorCV(penalties=5),
        CatoniTweedieRegressorCV(penalties=5),
    ],
    ids=repr,
)
def test_a_penalty_drops_no_level(model):
    X, y = make_policies()
    labels = model.fit(X, y).get_feature_names_out()
    assert len(labels) == 7
    dummies = make_dummies(X, labels)
    assert_allclose(model.predict(X), clone(model).fit(dummies, y).predict(dummies), rtol=1e-4)


def test_a_penalty_factor_applies_to_all_levels_and_zero_keeps_the_reference():
    X, y = make_policies()
    model = CatoniRegressor(l1_penalty=100, penalty_factor=[0, 1, 1]).fit(X, y)
    assert list(model.get_feature_names_out()[model.coef_ != 0]) == LABELS[:2]


def test_without_an_intercept_the_first_factor_keeps_all_levels():
    X, y = make_policies()
    model = CatoniRegressor(0, fit_intercept=False).fit(X, y)
    assert_allclose(model.predict(X), CatoniRegressor(0).fit(X, y).predict(X))


def convert_to_polars(X):
    bands = pl.Series("band", X["band"].astype(str).tolist(), pl.Enum(["1", "2", "3"]))
    return pl.from_pandas(X.drop(columns="band")).with_columns(bands)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype({"region": "category"}),
        lambda X: X.astype({"region": object, "age": "Float64"}),
        lambda X: X.astype({"region": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))}),
        convert_to_polars,
        lambda X: convert_to_polars(X).cast({"region": pl.Categorical}),
        pa.Table.from_pandas,
    ],
)
def test_every_library_s_types_give_the_same_fit(convert):
    X, y = make_policies()
    X.loc[::10, "region"] = None
    expected, model = CatoniRegressor().fit(X, y), CatoniRegressor().fit(convert(X), y)
    assert list(model.get_feature_names_out()) == [*LABELS[:2], "region_nan", *LABELS[2:]]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(convert(X)), expected.predict(X))


@pytest.mark.parametrize("selection", [[0, 2], [True, False, True]])
def test_columns_of_an_array_can_be_selected(selection):
    X, y = make_policies()
    model = CatoniRegressor(0, categorical_features=selection).fit(X.to_numpy(), y)
    assert_allclose(model.predict(X.to_numpy()), CatoniRegressor(0).fit(X, y).predict(X))


def test_the_reference_has_the_most_weight_and_a_level_without_weight_is_unseen():
    X, y = make_policies()
    weights = X["region"].map({"east": 1.0, "north": 0.0, "west": 2.5})
    model = CatoniRegressor().fit(X, y, weights)
    assert list(model.summary(X, y, weights).index) == ["intercept", "region_east", *LABELS[2:]]


@pytest.mark.parametrize("model", [CatoniRegressor(), CatoniTweedieRegressor()], ids=repr)
@pytest.mark.parametrize("level", ["south", None])
def test_an_unseen_level_gets_the_weighted_mean_effect(model, level):
    X, y = make_policies()
    weights = np.linspace(0.5, 2, len(y))
    fractions = pd.Series(weights).groupby(X["region"]).sum() / weights.sum()
    rows = pd.DataFrame({"region": [*fractions.index, level], "age": 40, "band": 2})
    with pytest.warns(UserWarning, match=rf"'region' .* did not see, in 1 rows: \[{level!r}\]"):
        predictions = model.fit(X, y, weights).predict(rows)
    effects = np.log(predictions) if hasattr(model, "power") else predictions
    assert effects[-1] == pytest.approx(effects[:-1] @ fractions)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,200.50", "$3", "?", "17", "4.5", "12%"], "reads as numbers"),
        (["2026-01-05", "2026-02-11 10:00"], "reads as dates"),
        (["5 Jan 2026", "1/2/26", "Jan 5, 2026"], "reads as dates"),
        ([f"id{row}" for row in range(1500)], "as an identifier"),
        ([1.0, np.nan], "NaN"),
        ([1.0, 1e200], "beyond about"),
        (pd.to_datetime(["2026-01-05"]), "dates or durations"),
    ],
)
@pytest.mark.parametrize("columns", [["age"], ["age", "region"]])
def test_a_doubtful_column_is_refused_by_name(values, message, columns):
    X, y = make_policies()
    X = X[columns].assign(other=np.resize(values, len(y)))
    with pytest.raises(ValueError, match=f"'other' of X.*{message}"):
        CatoniRegressor().fit(X, y)


def test_bands_of_numbers_are_labels_and_a_categorical_type_is_never_doubted():
    X, y = make_policies()
    X["ages"] = np.resize(["18-25", "26-40", "65+"], len(y))
    X["year"] = pd.Categorical(np.resize(["2025", "2026"], len(y)))
    assert len(CatoniRegressor().fit(X, y).coef_) == 8


def test_wald_test_takes_a_factor_s_name():
    X, y = make_policies()
    model = CatoniRegressor(0).fit(X, y)
    expected = inference.wald_test(model, X, y, terms=LABELS[:2])
    pd.testing.assert_series_equal(inference.wald_test(model, X, y, terms="region"), expected)
    model = CatoniRegressor(0, fit_intercept=False).fit(X, y)
    assert_allclose(inference.wald_test(model, X, y, terms="region")[:2], expected[:2])


def test_rating_table_matches_a_group_by_and_the_summary():
    X, y = make_policies()
    weights = np.linspace(0.5, 2, len(y))
    model = CatoniTweedieRegressor().fit(X, y, weights)
    table = inference.rating_table(model, X, y, weights)
    totals = pd.DataFrame({"weight": 1.0, "actual": y, "predicted": model.predict(X)})
    for name in "region", "band":
        expected = totals.mul(weights, axis=0).groupby(X[name]).sum()
        assert_allclose(table.loc[name, list(totals)], expected)
    columns = ["relativity", "relativity_lower", "relativity_upper"]
    assert_allclose(table.loc[[("region", "north"), ("band", 1)], columns], 1)
    expected = model.summary(X, y, weights).loc["band_2"]
    assert_allclose(table.loc[("band", 2), columns], expected[columns])
    assert table.at[("band", 2), "relativity_"] == pytest.approx(np.exp(expected["coef_"]))


def test_rating_table_of_a_cross_validated_model_has_no_intervals():
    X, y = make_policies()
    table = inference.rating_table(CatoniTweedieRegressorCV(penalties=10).fit(X, y), X, y)
    assert table.at[("region", "east"), "relativity"] == pytest.approx(np.exp(0.5), rel=0.15)
    assert table["relativity_lower"].isna().all()


def test_new_rows_with_categories():
    X, y = make_policies()
    model = CatoniRegressor().fit(X, y)
    X.loc[3, "age"] = 999
    assert explain_outliers(model, X, y)["cause"].dropna().to_dict() == {3: "age"}
    assert model.predict_interval(X, kind="mean").shape == (1500, 2)


def test_the_cross_validated_log_link_matches_a_search_over_scikit_learn_s():
    X, y = make_policies()
    penalties, folds, dummies = [1.0, 0.1, 0.001], KFold(3), make_dummies(X)
    model = CatoniTweedieRegressorCV(0, power=2, l1_ratio=0, penalties=penalties, cv=folds)
    peers = [TweedieRegressor(power=2, alpha=each, solver="newton-cholesky") for each in penalties]
    scoring = "neg_mean_gamma_deviance"
    risks = [-cross_val_score(peer, dummies, y, cv=folds, scoring=scoring).mean() for peer in peers]
    assert_allclose(model.fit(dummies, y).risk_path_, risks, rtol=2e-3)
    assert_allclose(model.coef_, peers[np.argmin(risks)].fit(dummies, y).coef_, atol=1e-3)


@pytest.mark.parametrize("alpha", ["auto", 0.01])
def test_the_cross_validated_log_link_is_the_fit_at_its_penalty(alpha):
    X, y = make_policies()
    offset = np.linspace(-1, 1, len(y))
    y = 1000 * y * np.exp(offset)
    model = CatoniTweedieRegressorCV(alpha, penalties=8).fit(X, y, offset=offset)
    expected = CatoniTweedieRegressor(alpha, l1_penalty=model.penalty_).fit(X, y, offset=offset)
    assert_allclose(model.predict(X, offset), expected.predict(X, offset), rtol=1e-3)
    assert model.penalty_ < model.penalties_[0]
    assert model.scale_ == pytest.approx(expected.scale_, rel=1e-3)
