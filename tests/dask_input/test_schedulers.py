"""Threads, processes, and a cluster of worker processes on this host's loopback."""

import os
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from partitions import N, cut, cut_all, linear, log_link
from reference import parameters, sets_rows_aside

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor, catoni_mean

pytestmark = sets_rows_aside


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def using(client):
    # By name, since a worker that restarts is sent the configuration.
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield


def results(make, data):
    model = make().fit(**data)
    table = model.summary(**data, groups=cut(np.arange(N) % 500))
    predictions, weights = dask.compute(model.predict(data["X"]), model.weights_)
    return np.concatenate(
        [table.to_numpy().ravel(), predictions, weights, [catoni_mean(data["y"])]]
    )


@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
def test_threads_and_a_cluster_give_the_same(make, client):
    data = cut_all(log_link("error codes")[1])
    expected = results(make, data)
    with dask.config.set(scheduler="threads"):
        assert_allclose(results(make, data), expected, rtol=1e-7)
    with using(client):
        assert_allclose(results(make, data), expected, rtol=1e-7)


def test_a_pool_of_processes():
    data = cut_all(linear("student"), (N,))
    expected = catoni_mean(data["y"], 0)
    with dask.config.set(scheduler="processes", num_workers=1):
        assert catoni_mean(data["y"], 0) == expected


def test_a_bad_value_on_a_worker(client):
    data = linear("student")
    y = np.where(np.arange(N) == N - 1, np.nan, data["y"])
    with using(client), pytest.raises(ValueError, match="y contains NaN"):
        CatoniRegressor().fit(cut(data["X"]), cut(y))


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, tmp_path):
    def read(folder, block):
        """End this worker's process when the partition is read for the fourth time."""
        if len(block) == 15_000:
            n_reads = len(list(Path(folder).iterdir()))
            Path(folder, f"{n_reads} {os.getpid()}").touch()
            if n_reads == 3:
                os._exit(1)
        return block

    data = cut_all(linear("shifted rows"))
    expected = parameters(CatoniRegressor().fit(**data))
    X = da.map_blocks(partial(read, str(tmp_path)), data["X"], meta=np.empty((0, 0)))
    with using(client):
        model = CatoniRegressor().fit(X, data["y"])
    client.wait_for_workers(2, timeout=60)
    assert_allclose(parameters(model), expected, rtol=1e-12)
    readers = [path.name.split()[1] for path in sorted(tmp_path.iterdir())]
    assert len(readers) > 4
    assert readers[3] not in readers[4:]
