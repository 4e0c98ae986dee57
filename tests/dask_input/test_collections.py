"""What is read, what is lazy, what is stored and what is refused."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from partitions import CHUNKS, LINEAR, LOG_LINK, N, cut, cut_all, frame_of, linear, log_link
from reference import draw, parameters, sets_rows_aside
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_html_repr

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    catoni_mean,
    geometric_median,
    inference,
)
from sklearn_catoni._dask import table as table_module
from sklearn_catoni.diagnostics import tail_index
from sklearn_catoni.metrics import catoni_risk

pytestmark = sets_rows_aside
both = pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])


def counted(data):
    """Return the arguments of `fit` from one DataFrame, and a list that grows with each read."""
    reads, others = [], data.keys() - {"X", "y"}
    frame = frame_of(**data, on_read=lambda: reads.append(1))
    features = frame[list(frame.columns[: data["X"].shape[1]])]
    return {"X": features} | {name: frame[name] for name in {"y", *others}}, reads


def hardest():
    """A rare category, rows of high leverage, and two groups of errors."""
    X, y = (values.copy() for values in linear("long-tailed columns").values())
    X[:, 1] = np.arange(N) < 12
    y[100:200], y[200:1200] = 1e12, y[200:1200] + 1e5
    return {"X": X, "y": y}


@pytest.mark.parametrize("name", [*LINEAR, "hardest"])
def test_the_default_reads_the_data_at_most_eight_times(name):
    arguments, reads = counted(hardest() if name == "hardest" else linear(name))
    CatoniRegressor().fit(**arguments)
    assert len(reads) <= (5 if name == "gaussian" else 8) * len(CHUNKS)


@pytest.mark.parametrize("name", LOG_LINK)
def test_the_log_link_reads_the_data_at_most_eight_times(name):
    power, data = log_link(name)
    arguments, reads = counted(data)
    CatoniTweedieRegressor(power=power).fit(**arguments)
    assert len(reads) <= 8 * len(CHUNKS)


def test_arrays_of_one_origin_share_their_reads():
    X, y, _ = draw(N)
    reads = []
    table = cut(np.c_[X, y]).map_blocks(lambda block: reads.append(1) or block, meta=X)
    CatoniRegressor().fit(table[:, :3], table[:, 3])
    assert len(reads) <= 5 * len(CHUNKS)


@both
def test_what_reaches_the_client_is_far_shorter_than_y(make, monkeypatch):
    n, sizes, compute_total = 1_500_000, [], table_module.compute_total
    rng = da.random.default_rng(0)
    X, noise = rng.random((n, 1), chunks=n // 3), rng.pareto(1.5, n, chunks=n // 3)

    def measured(tasks):
        summary = compute_total(tasks)
        sizes.append(len(pickle.dumps(summary)))
        return summary

    monkeypatch.setattr(table_module, "compute_total", measured)
    make().fit(X, X[:, 0] + noise).summary(X, X[:, 0] + noise)
    assert 0 < max(sizes) < 8 * n / 4


@both
def test_results_by_row_are_lazy(make):
    data = log_link("error codes")[1]
    arguments, reads = counted(data)
    model = make().fit(**arguments)
    reads.clear()
    predictions, weights, outliers = model.predict(arguments["X"]), model.weights_, model.outliers_
    assert type(model).__name__ in estimator_html_repr(model)
    assert not reads
    assert (weights.dtype, outliers.dtype, predictions.dtype) == (float, bool, float)
    assert list(np.flatnonzero(weights.compute() == 0)) == list(range(20))
    assert list(arguments["X"][outliers].compute().index[:20]) == list(range(20))
    expected = model.predict(arguments["X"].compute())
    model.fit(arguments["X"], 2 * arguments["y"])
    pd.testing.assert_series_equal(predictions.compute(), pd.Series(expected))


def test_results_by_row_have_the_chunks_of_an_array():
    data = cut_all(linear("student"))
    model = CatoniRegressor().fit(**data)
    assert model.weights_.chunks == model.outliers_.chunks == (CHUNKS,)
    assert model.predict(data["X"]).chunks == (CHUNKS,)


def test_a_model_from_memory_predicts_and_scores_lazily():
    power, data = log_link("counts with offsets")
    X, y, offset = data.values()
    model, weights = CatoniTweedieRegressor(power=power).fit(**data), np.arange(N) // 4000
    assert_allclose(model.predict(cut(X), cut(offset)).compute(), model.predict(X, offset))
    score = model.score(cut(X), cut(y), cut(weights), cut(offset))
    assert score == pytest.approx(model.score(X, y, weights, offset))
    model = CatoniRegressor().fit(X, y)
    assert model.score(cut(X), cut(y)) == pytest.approx(model.score(X, y))
    model.fit(X, np.c_[y, -y])
    assert_allclose(model.predict(cut(X)).compute(), model.predict(X))


@both
@pytest.mark.parametrize("n", [6000, N])
def test_a_pickle_holds_no_rows_and_still_gives_intervals(make, n):
    data = {name: values[:n] for name, values in log_link("error codes")[1].items()}
    parted = cut_all(data, (n // 2,) * 2)
    model = make().fit(**parted)
    stored = pickle.dumps(model)
    assert len(stored) < 10_000
    assert b"dask" not in stored
    restored, expected = pickle.loads(stored), model.summary(**parted)
    assert not hasattr(restored, "weights_")
    assert_array_equal(restored.predict(data["X"]), model.predict(data["X"]))
    for arguments in parted, data:
        table = restored.summary(**arguments)
        assert_allclose(table["std_err"], expected["std_err"], rtol=1e-3)
        assert table.attrs["n_set_aside"] == 20
    assert len(pickle.loads(pickle.dumps(model.fit(**data))).weights_) == n


def test_a_model_from_memory_gives_intervals_on_dask():
    data = linear("shifted rows") | {"sample_weight": np.arange(N) % 3 * 0.5}
    model = CatoniRegressor().fit(**data)
    table, expected = model.summary(**cut_all(data)), model.summary(**data)
    assert_allclose(table, expected, rtol=1e-4)
    assert table.attrs == pytest.approx(expected.attrs)


@both
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_summary_refuses_other_data(make, name):
    data = log_link("claims")[1]
    model = make().fit(**cut_all(data))
    with pytest.raises(ValueError, match=f"{name} differs from that of the fit"):
        model.summary(**cut_all(data | {name: data[name][::-1]}))


def test_from_parquet_with_names_nullable_columns_and_a_filter(tmp_path):
    X, y, rng = draw(N)
    table = pd.DataFrame({"age": X[:, 0], "cars": pd.array(rng.integers(4, size=N), "Int8")})
    table = table.assign(urban=X[:, 1] > 0, cost=y, **{f"note {k}": "text" for k in range(9)})
    dd.from_pandas(table, 8).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), ["age", "cars", "urban"]
    frame, table = frame[frame["age"] > -1], table[table["age"] > -1]
    model = CatoniRegressor().fit(frame[names], frame["cost"])
    reference = CatoniRegressor().fit(table[names], table["cost"])
    assert_allclose(parameters(model), parameters(reference), rtol=1e-6)
    assert list(model.summary(frame[names], frame["cost"]).index) == ["intercept", *names]
    found = frame.assign(fitted=model.predict(frame[names]))["fitted"].compute()
    assert_allclose(found, reference.predict(table[names]), rtol=1e-5)
    assert list(frame[model.outliers_].compute().index) == list(table[reference.outliers_].index)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[names[::-1]])


def test_columns_from_files_of_their_own(tmp_path):
    power, data = log_link("counts with offsets")
    frame = frame_of(**data, chunks=(N // 6,) * 6, unused=0.0)
    frame[list("abcd")].to_parquet(tmp_path / "features")
    frame.to_parquet(tmp_path / "all")
    X, others = dd.read_parquet(tmp_path / "features"), dd.read_parquet(tmp_path / "all")
    model = CatoniTweedieRegressor(power=power).fit(X, others["y"], offset=others["offset"])
    expected = model.predict(X.compute(), data["offset"])
    assert_allclose(model.predict(X, others["offset"]).compute(), expected)


def test_arrays_and_frames_can_be_mixed_and_cut_by_columns():
    X, y, _ = draw(N)
    frame, expected = frame_of(X, y), parameters(CatoniRegressor().fit(X, y))
    features, by_columns = frame[list("abc")], cut(X).rechunk({1: 2})
    for pair in (features, cut(y)), (features.values, frame["y"]), (by_columns, cut(y)):
        assert_allclose(parameters(CatoniRegressor().fit(*pair, 1.0)), expected, rtol=1e-6)


def test_a_pipeline_and_a_search():
    X, y, _ = draw(N)
    X, y = cut(X, (N // 2,) * 2), cut(y, (N // 2,) * 2)
    model = make_pipeline(FunctionTransformer(np.tanh), CatoniRegressor()).fit(X, y)
    assert_allclose(inference.summary(model, X, y)["coef_"], parameters(model[-1]))
    search = GridSearchCV(CatoniRegressor(), {"alpha": [0.1, 1000]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_params_ == {"alpha": 0.1}


@both
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", np.nan, "Input X contains NaN"),
        ("X", 1e200, "X has values beyond"),
        ("y", np.nan, "Input y contains NaN"),
        ("y", np.inf, "Input y contains infinity"),
        ("sample_weight", np.nan, "Input sample_weight contains NaN"),
        ("sample_weight", -1, "sample_weight must not be negative; row 1 is"),
    ],
)
def test_a_bad_value_in_one_partition(make, name, value, message):
    data = {name: values.copy() for name, values in log_link("claims")[1].items()}
    data[name][4001], model = value, make()
    with pytest.raises(ValueError, match=f"In partition 2: {message}"):
        model.fit(**cut_all(data))
    assert not hasattr(model, "n_features_in_")


X, Y, _ = draw(N)
SHIFTED = (3999, 1, *CHUNKS[2:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((cut(X), cut(Y, (N,))), "X and y do not line up: X has 5, and y has 1"),
        ((cut(X), cut(Y, SHIFTED)), "X and y do not line up: one has .* rows of X"),
        ((cut(X), cut(Y), cut(Y**2, SHIFTED)), "X and sample_weight do not line up"),
        ((cut(X), Y), "must all be Dask .* y is a ndarray"),
        ((X, cut(Y)), "X must be a Dask DataFrame"),
        ((cut(Y), cut(Y)), "a Dask array with two axes"),
        ((cut(X), cut(X)), "y must have one axis"),
        ((cut(X), cut(Y), cut(0 * Y)), "Every sample_weight is zero"),
        ((cut(X)[:0], cut(Y)[:0]), "Found 0 samples"),
        ((da.zeros((10**9, 1025), chunks=-1), da.zeros(10**9, chunks=-1)), "at most 1,024 columns"),
        ((frame_of(X, Y, a="text")[["a", "b"]], cut(Y)), "Column 'a' of X has no known categories"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        CatoniRegressor().fit(*arguments)


def test_other_errors():
    with pytest.raises(ValueError, match='solver must be "auto"'):
        CatoniRegressor(solver="gd").fit(cut(X), cut(Y))
    with pytest.raises(ValueError, match="y is negative in row"):
        CatoniTweedieRegressor().fit(cut(X), cut(Y))
    with pytest.raises(ValueError, match="y is zero in every row"):
        CatoniTweedieRegressor().fit(cut(X), cut(0 * Y))
    with pytest.raises(ValueError, match="axis must be None or 0"):
        catoni_mean(cut(X), axis=1)
    model = CatoniRegressor().fit(cut(X), cut(Y))
    for labels in np.ones(N), np.where(np.arange(N) == 9, np.nan, Y):
        with pytest.raises(ValueError, match="at least two labels, and no missing ones"):
            model.summary(cut(X), cut(Y), groups=cut(labels))


def test_data_that_changes_between_reads():
    rng = np.random.default_rng(0)
    frame = frame_of(X, Y).map_partitions(lambda part: part[rng.random(len(part)) < 0.9])
    with pytest.raises(ValueError, match="have changed since they were first read"):
        CatoniRegressor().fit(frame[list("abc")], frame["y"])


@pytest.mark.parametrize(
    "call",
    [
        CatoniRegressorCV().fit,
        RobustGradientRegressor().fit,
        GeometricMedianRegressor().fit,
        CatoniReweightedRegressor(Ridge()).fit,
        lambda X, y: geometric_median(X),
        lambda X, y: catoni_risk(y, y),
        lambda X, y: tail_index(y),
        lambda X, y: inference.contrast(
            CatoniRegressor().fit(*draw()[:2]), X, y, baseline=X, variant=X
        ),
    ],
)
def test_the_rest_refuses_without_reading(call):
    def never(*args, **kwargs):
        pytest.fail("The data was read.")

    with dask.config.set(scheduler=never), pytest.raises(ValueError, match=r"pass \w+.compute"):
        call(cut(X), cut(Y))
