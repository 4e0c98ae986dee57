"""Fits on a local cluster of two workers: beside dask-ml, and on more rows than they can hold.

    python examples/benchmarks/dask_cluster.py [peer] [scaling] [costs]

`make benchmark-setup` installs dask-ml. There are 20 columns, and the noise is Student-t(2).
"""

import argparse
import time

import cloudpickle
import dask.array as da
import numpy as np
from distributed import wait
from distributed.diagnostics import MemorySampler
from harness import (
    PARTITION_ROWS,
    draw_dask_data,
    run_peer,
    seconds,
    start_cluster,
    time_on_cluster,
)

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor
from sklearn_catoni._dask.table import DaskTable


def peer():
    fits = {"default": CatoniRegressor().fit, "alpha=0.1": CatoniRegressor(0.1).fit}
    for partition_rows in 250_000, PARTITION_ROWS:
        setup = 10_000_000, partition_rows, 7
        results = time_on_cluster(fits, *setup)
        results |= run_peer("time_dask_ml", ["newton", "lbfgs"], *setup)
        print(f"10,000,000 rows in memory, {partition_rows:,} in a partition: seconds, and error")
        for name, (median, error) in results.items():
            print(f"  {name:28}{median:7.2f}{error:9.4f}")
    with start_cluster("10GB") as client:
        X, y = draw_dask_data(10_000_000)
        X, y, amounts = client.persist([X, y, da.exp(X[:, 0]) * abs(y - X.sum(axis=1))])
        wait([X, y, amounts])
        print(f"  {'summary':28}{seconds(CatoniRegressor().fit(X, y).summary, X, y):7.2f}")
        print(f"  {'log link':28}{seconds(CatoniTweedieRegressor().fit, X, amounts):7.2f}")


def scaling():
    print("Generated on every pass, 2 GB for each worker")
    print(f"  {'rows':>12}{'fit, s':>9}{'one pass, s':>13}{'both workers, MB':>18}{'error':>9}")
    with start_cluster("2GB"):
        CatoniRegressor().fit(*draw_dask_data(2 * PARTITION_ROWS))  # Imports on the workers.
        for n_rows in 25_000_000, 50_000_000, 100_000_000, 200_000_000:
            (X, y), model, sampler = draw_dask_data(n_rows), CatoniRegressor(), MemorySampler()
            with sampler.sample("fit", interval=0.1):
                fit = seconds(model.fit, X, y)
            peak, error = sampler.to_pandas().max().iloc[0] / 1e6, np.linalg.norm(model.coef_ - 1)
            one_pass = seconds(y.sum().compute)
            print(f"  {n_rows:12,}{fit:9.1f}{one_pass:13.1f}{peak:18.0f}{error:9.4f}")


def costs():
    """Measure what an estimate for a large cluster needs: the tasks, the bytes and the client."""
    reduce, passes = DaskTable.reduce, []

    def recorded(table, reducer):
        start = time.perf_counter()
        summary = reduce(table, reducer)
        sizes = [len(cloudpickle.dumps(each)) / 1e6 for each in (reducer, summary)]
        passes.append([time.perf_counter() - start, *sizes])
        return summary

    DaskTable.reduce = recorded
    with start_cluster("10GB") as client:
        for n_rows, partition_rows in [(40_000_000, PARTITION_ROWS), (400_000, 100)]:
            X, y = client.persist(list(draw_dask_data(n_rows, partition_rows)))
            wait([X, y])
            CatoniRegressor().fit(X.blocks[:2], y.blocks[:2])  # Imports on the workers.
            passes.clear()
            fit = seconds(CatoniRegressor().fit, X, y)
            waiting, sent, received = np.sum(passes, axis=0)
            print(f"{n_rows:,} rows in {X.npartitions:,} partitions, {len(passes)} passes")
            print(f"  in passes {waiting:.2f} s, on the client alone {fit - waiting:.2f} s")
            print(f"  sent to each worker {sent:.2f} MB, received by the client {received:.1f} MB")
    DaskTable.reduce = reduce


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, scaling, costs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
