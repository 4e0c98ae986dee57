"""Rows, columns and labels stay matched, whatever Dask does to the partitions."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_catoni import CatoniRegressor

FEATURES = ["a", "b"]


def make_table(row_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=FEATURES)
    group = rng.integers(50, size=row_count)
    noise = rng.normal(size=row_count) + rng.normal(size=50)[group]
    return table.assign(y=2 * table["a"] - table["b"] + noise, group=group)


def concatenate_lazily(partitions):
    indices = range(len(partitions))
    return dd.from_map(partitions.__getitem__, indices, meta=partitions[0], enforce_metadata=False)


def split_rows(frame):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), 4)]


CONVERSIONS = {
    "numbers": [
        lambda labels: labels,
        lambda labels: labels.astype(float),
        lambda labels: labels.astype("Int8").astype("category"),
        lambda labels: labels.map(Decimal),
    ],
    "dates": [
        lambda labels, unit=unit: pd.to_datetime(labels, unit="D").dt.as_unit(unit)
        for unit in ("s", "ms", "us", "ns")
    ],
}


@pytest.mark.parametrize("row_count", [400, 12_000])
@pytest.mark.parametrize("kind", CONVERSIONS)
def test_cluster_labels_are_compared_by_value(kind, row_count):
    table = make_table(row_count)
    pairs = zip(CONVERSIONS[kind], split_rows(table["group"]), strict=True)
    groups = concatenate_lazily([convert(labels) for convert, labels in pairs])
    lazy = concatenate_lazily(split_rows(table))
    model = CatoniRegressor().fit(lazy[FEATURES], lazy["y"])
    actual = model.summary(lazy[FEATURES], lazy["y"], groups=groups)
    expected = model.summary(table[FEATURES], table["y"], groups=table["group"])
    assert_allclose(actual["std_err"], expected["std_err"], rtol=0.01)


@pytest.mark.parametrize("method", ["shuffle", "set_index"])
def test_a_shuffled_frame_has_the_same_order_in_every_pass(method):
    lazy = getattr(dd.from_pandas(make_table(2000), npartitions=8), method)("group")
    with dask.config.set(scheduler="threads", num_workers=4):
        model = CatoniRegressor().fit(lazy[FEATURES], lazy["y"])
        for _ in range(3):
            assert_allclose(model.summary(lazy[FEATURES], lazy["y"])["coef"][1:], [2, -1], atol=0.1)


def test_arrays_from_a_disk_shuffle_are_refused_until_it_is_persisted():
    lazy = dd.from_pandas(make_table(2000), npartitions=8).set_index("group")
    for y in lazy["y"], lazy["y"].values:
        with pytest.raises(ValueError, match="shuffled on disk"):
            CatoniRegressor().fit(lazy[FEATURES].values, y)
    lazy = lazy.persist()
    assert_allclose(
        CatoniRegressor().fit(lazy[FEATURES].values, lazy["y"]).coef_, [2, -1], atol=0.1
    )


@pytest.mark.parametrize(("unused_count", "has_unique_index"), [(20, False), (1, True)])
def test_weights_align_with_x_when_y_is_read_separately(tmp_path, unused_count, has_unique_index):
    table = make_table(900).assign(**{f"unused_{index}": 0.0 for index in range(unused_count)})
    for index in range(9):
        part = table.iloc[index::9]
        part = part if has_unique_index else part.reset_index(drop=True)
        part.to_parquet(tmp_path / f"{index}.parquet", index=has_unique_index or None)
    X, y = dd.read_parquet(tmp_path)[FEATURES], dd.read_parquet(tmp_path, columns=["y"])["y"]
    weights = CatoniRegressor(alpha=0.1).fit(X, y).weights_
    actual = X.assign(weight=weights).compute().sort_values("a")["weight"]
    table = table.sort_values("a")
    expected = CatoniRegressor(alpha=0.1).fit(table[FEATURES], table["y"]).weights_
    assert_allclose(actual, expected, atol=1e-3)


def test_the_columns_of_a_partition_are_matched_by_name():
    table = make_table(400)
    features, y = split_rows(table[FEATURES]), dd.from_pandas(table["y"], npartitions=4)
    features[1] = features[1][FEATURES[::-1]]
    model = CatoniRegressor().fit(concatenate_lazily(features), y)
    expected = CatoniRegressor().fit(table[FEATURES], table["y"]).predict(table[FEATURES])
    assert_allclose(model.predict(concatenate_lazily(features)).compute(), expected)
    features[1] = features[1].rename(columns={"a": "c"})
    with pytest.raises(ValueError, match=r"has the columns \['b', 'c'\]"):
        CatoniRegressor().fit(concatenate_lazily(features), y)
