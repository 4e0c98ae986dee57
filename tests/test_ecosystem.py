"""The habits of scikit-learn, and of the libraries that users hold their data in."""

import datetime
import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import draw, gaussian
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import AutoPropagatedCallbackMixin, FitCallback, ProgressBar, ScoringMonitor
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    inference,
)

ESTIMATORS = [
    CatoniRegressor(),
    RobustGradientRegressor(),
    GeometricMedianRegressor(),
    CatoniTweedieRegressor(),
    CatoniRegressorCV(penalties=4),
    CatoniReweightedRegressor(Ridge()),
]
every_estimator = pytest.mark.parametrize("model", ESTIMATORS, ids=str)


def positive(n=200):
    X, y, _ = draw(n, gaussian)
    return pd.DataFrame(X, columns=list("abc")), y + 30


def test_folds_may_be_masks_lists_or_negative_indices():
    X, y, _ = draw(120)
    folds = list(KFold(3).split(X))
    expected = CatoniRegressorCV(cv=folds).fit(X, y).risk_path_
    for form in lambda rows: np.isin(np.arange(120), rows), lambda rows: rows - 120, list:
        cv = (tuple(map(form, fold)) for fold in folds)
        assert_array_equal(CatoniRegressorCV(cv=cv).fit(X, y).risk_path_, expected)


def test_groups_are_routed_to_the_splitter():
    X, y, _ = draw(120)
    model, groups = CatoniRegressorCV(cv=GroupKFold(3)), np.arange(120) % 6
    expected = clone(model).fit(StandardScaler().fit_transform(X), y, groups=groups).risk_path_
    with config_context(enable_metadata_routing=True):
        make_pipeline(StandardScaler(), model).fit(X, y, groups=groups)
    assert_array_equal(model.risk_path_, expected)
    with pytest.raises(ValueError, match="metadata routing"):
        model.fit(X, y, labels=groups)


DAYS = [datetime.datetime(2020, 1, day) for day in (1, 2, 3)]
COLUMNS = {
    "dates": DAYS,
    "dates or durations": [day - DAYS[0] for day in DAYS],
    "dates or": [day.date() for day in DAYS],
    "text": [None, "2", "3"],
}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", COLUMNS)
def test_dates_and_text_are_refused_in_any_frame(table, kind):
    with pytest.raises(ValueError, match=f"Column 'odd' of X holds {kind}"):
        CatoniRegressor().fit(table({"x": [1.0, 2.0, 4.0], "odd": COLUMNS[kind]}), [1, 2, 3])


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize(("values", "kind"), [(DAYS, "dates"), (["1", "2", "3"], "text")])
def test_dates_and_text_are_refused_in_any_vector(form, values, kind):
    with pytest.raises(ValueError, match=f"y holds {kind}"):
        CatoniRegressor().fit([[1], [2], [4]], form(values))
    with pytest.raises(ValueError, match=f"X holds {kind}"):
        CatoniRegressor().fit([[value] for value in values], [1, 2, 3])


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_other_frames_give_the_same_fit(table):
    X, y = positive()
    frame = table({name: column.to_numpy() for name, column in X.items()})
    assert_allclose(CatoniRegressor().fit(frame, y).coef_, CatoniRegressor().fit(X, y).coef_)


@pytest.mark.parametrize(
    "lasso",
    [CatoniRegressor(l1_penalty=0.1), CatoniRegressor(l1_radius=10), CatoniRegressorCV(eps=0.01)],
    ids=str,
)
def test_select_from_model_keeps_what_the_lasso_keeps(lasso):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    selector = SelectFromModel(lasso).fit(X, 9.5 * X[:, 0] + X[:, 1] + rng.normal(size=300))
    assert_array_equal(selector.get_support(), selector.estimator_.coef_ != 0)
    assert selector.get_support()[1]


@every_estimator
def test_a_fit_that_fails_leaves_the_model_as_it_was(model):
    (X, y), model = positive(), clone(model)
    renamed = X.rename(columns=str.upper)
    for _ in "unfitted", "fitted":
        before = pickle.dumps(model)
        with pytest.raises(ValueError, match="sample_weight"):
            model.fit(renamed, y, -np.ones(len(y)))
        assert pickle.dumps(model) == before
        if not hasattr(model, "weights_"):
            with pytest.raises(NotFittedError):
                model.predict(X)
        model.fit(X, y)


@pytest.mark.parametrize(
    ("model", "name"),
    [(model, name) for model in ESTIMATORS for name in inspect.signature(type(model)).parameters],
    ids=str,
)
def test_every_parameter_is_checked(model, name):
    with pytest.raises(ValueError, match=name):
        clone(model).set_params(**{name: object()}).fit(*positive(50))


class Recorder(AutoPropagatedCallbackMixin, FitCallback):
    """Lists the tasks that ended, and the fits that it was given."""

    max_propagation_depth = None

    def setup(self, estimator, context):
        self.ended, self.fits = [], []

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.ended.append((type(estimator).__name__, context.task_name))
        self.fits.append(fitted_estimator)


@pytest.mark.parametrize(
    ("model", "n_steps"), [*zip(ESTIMATORS, [4, 4, 4, 4, 7, 5], strict=True)], ids=str
)
def test_callbacks_see_the_steps_and_can_score_the_fit(model, n_steps):
    (X, y), recorder = positive(), Recorder()
    model = clone(model).set_callbacks(recorder).fit(X, y)
    name = type(model).__name__
    assert recorder.ended == [(name, "step")] * n_steps + [(name, "fit")]
    assert_array_equal(recorder.fits[-1].predict(X), model.predict(X))


def test_a_progress_bar_reaches_inner_models_and_many_targets(capsys):
    (X, y), recorder = positive(), Recorder()
    CatoniReweightedRegressor(CatoniRegressor(0)).set_callbacks(recorder).fit(X, y)
    assert recorder.ended.count(("CatoniRegressor", "fit")) == 4
    search = GridSearchCV(CatoniRegressor(), {"alpha": [0, "auto"]}, cv=2)
    search.set_callbacks(ProgressBar()).fit(X, np.c_[y, y])
    assert "100%" in capsys.readouterr().out


def draw_weights(row_count=200):
    return np.random.default_rng(1).uniform(0.1, 3, row_count)


@every_estimator
def test_routing_passes_sample_weight_without_a_request(model):
    (X, y), weights = positive(), draw_weights()
    train, test = np.arange(100), np.arange(100, 200)
    fitted = clone(model).fit(X.iloc[train], y[train], sample_weight=weights[train])
    expected = fitted.score(X.iloc[test], y[test], sample_weight=weights[test])
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, y, cv=[(train, test)], params={"sample_weight": weights})
    assert_allclose(scores, [expected])


@pytest.mark.parametrize("weights", [None, draw_weights()], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("is_searched", [False, True])
def test_transformers_in_the_wrapper_get_only_the_user_s_weights(weights, is_searched):
    X, y, _ = draw(200)
    inner = make_pipeline(make_column_transformer((StandardScaler(), [0, 1, 2])), Ridge())
    if is_searched:
        inner = GridSearchCV(inner, {"ridge__alpha": [1.0]}, cv=2)
    with config_context(enable_metadata_routing=True):
        fitted = CatoniReweightedRegressor(inner, alpha=0.1).fit(X, y, weights).estimator_
    pipeline = getattr(fitted, "best_estimator_", fitted)
    scaler = pipeline[0].named_transformers_["standardscaler"]
    assert_allclose(scaler.mean_, np.average(X, axis=0, weights=weights))
    assert not np.allclose(pipeline[1].coef_, Ridge().fit(scaler.transform(X), y, weights).coef_)


@every_estimator
@pytest.mark.parametrize("is_routed", [False, True])
def test_callbacks_get_sample_weight(model, is_routed):
    (X, y), weights = positive(), draw_weights()
    with config_context(enable_metadata_routing=is_routed):
        monitor = ScoringMonitor(scoring_train="r2")
        model = clone(model).set_callbacks(monitor).fit(X, y, sample_weight=weights)
    expected = r2_score(y, model.predict(X), sample_weight=weights)
    assert monitor.get_logs().train_scores[-1]["r2"] == pytest.approx(expected)


@every_estimator
def test_callbacks_get_validation_data_only_with_routing(model):
    X, y = positive()
    validation = {"X_val": X[150:], "y_val": y[150:]}
    with pytest.raises((TypeError, ValueError), match="X_val"):
        clone(model).fit(X[:150], y[:150], **validation)
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="r2")
        model = clone(model).set_callbacks(monitor).fit(X[:150], y[:150], **validation)
    expected = r2_score(y[150:], model.predict(X[150:]))
    assert monitor.get_logs().val_scores[-1]["r2"] == pytest.approx(expected)


def test_callbacks_get_the_offset_that_they_request():
    (X, y), offset = positive(), np.log(draw_weights())
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(lambda y, predictions, offset: offset.sum())
        monitor = ScoringMonitor(scoring_train={"sum": scorer.set_score_request(offset=True)})
        model = CatoniTweedieRegressor().set_callbacks(monitor)
        # A scorer passes its metadata to the metric, and none to predict.
        with pytest.warns(UserWarning, match="fitted with an offset"):
            model.fit(X, y * np.exp(offset), offset=offset)
    assert monitor.get_logs().train_scores[-1]["sum"] == offset.sum()


def test_summary_unwraps_frozen_estimators():
    X, y = positive()
    pipeline = make_pipeline(StandardScaler(), CatoniRegressor()).fit(X, y)
    expected = inference.summary(pipeline, X, y)
    frozen_step = make_pipeline(pipeline[0], FrozenEstimator(pipeline[1]))
    for model in FrozenEstimator(pipeline), frozen_step:
        pd.testing.assert_frame_equal(inference.summary(model, X, y), expected)


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_is_named_under_assume_finite(name, dtype):
    X, y, _ = draw(50)
    arguments = {"X": X, "y": y, "sample_weight": np.ones(50)}
    arguments[name] = arguments[name].astype(dtype)
    arguments[name].flat[3] = np.nan
    with (
        config_context(assume_finite=True),
        pytest.raises(ValueError, match=f"{name} contains NaN"),
    ):
        CatoniRegressor().fit(**arguments)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_summary_names_the_targets_of_any_frame(table):
    X, y = positive()
    targets = table({"first": y, "second": 2 * y})
    summary = CatoniRegressor().fit(X, targets).summary(X, targets)
    assert list(summary.index.unique("target")) == ["first", "second"]


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Decimal(20, 2), pl.UInt8])
def test_polars_numeric_types_give_the_fit_of_floats(dtype):
    X, y = positive()
    frame = pl.DataFrame({"a": X["a"].to_numpy(), "count": pl.Series(range(200)).cast(dtype)})
    expected = CatoniRegressor().fit(np.c_[X["a"], np.arange(200)], y).coef_
    assert_allclose(CatoniRegressor().fit(frame, y).coef_, expected)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_group_columns_keep_their_own_dtypes(table):
    (X, y), rows = positive(), np.arange(200)
    groups = table({"user": 2**60 + rows % 20, "period": 1.0 * (rows // 20)})
    model = CatoniRegressor().fit(X, y)
    expected = model.summary(X, y, groups=np.c_[rows % 20, rows // 20])
    assert_allclose(model.summary(X, y, groups=groups), expected)


@pytest.mark.parametrize(
    "values", [[[1], [2, 3]], [{"key": 1}, {"key": 2}]], ids=["list", "struct"]
)
def test_the_wrapper_accepts_nested_arrow_columns_when_y_has_ties(values):
    X, y = positive()
    nested = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(100 * values)))
    pipeline = make_pipeline(make_column_transformer(("passthrough", list("abc"))), Ridge())
    X, y = X.assign(nested=nested), y.round()
    assert CatoniReweightedRegressor(pipeline).fit(X, y).score(X, y) > 0.8
