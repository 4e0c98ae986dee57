"""Timers and data that the benchmarks share. The peers' environment imports this module too."""

import json
import pickle
import subprocess
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
PEER_PYTHON = HERE.parents[1] / ".venv-peers" / "bin" / "python"
N_COLUMNS, PARTITION_ROWS = 20, 1_000_000


def milliseconds(functions, *args):
    """Time the functions in turns, so that a slow spell of the machine hits them all."""
    times = np.full(len(functions), np.inf)
    for _ in range(3):
        for index, function in enumerate(functions):
            time.sleep(0.15)  # The last contender's threads keep spinning for a while.
            end = time.perf_counter() + 0.25
            while (start := time.perf_counter()) < end:
                function(*args)
                times[index] = min(times[index], time.perf_counter() - start)
    return 1000 * times


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def run_peer(function_name, *args):
    """Call a function of peers.py in the environment that `make benchmark-setup` creates."""
    command = [PEER_PYTHON, HERE / "peers.py", function_name]
    output = subprocess.check_output(command, input=pickle.dumps(args))
    return json.loads(output.splitlines()[-1])


def draw_dask_data(n_rows, partition_rows=PARTITION_ROWS):
    """Return lazy data, whose coefficients are all 1. Every pass generates it again."""
    import dask.array as da

    rng = da.random.default_rng(0)
    X = rng.random((n_rows, N_COLUMNS), chunks=(partition_rows, -1))
    return X, X.sum(axis=1) + rng.standard_t(2, n_rows, chunks=partition_rows)


def start_cluster(memory_limit):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False}}
    return Client(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **options)


def time_on_cluster(functions, n_rows, partition_rows, repeat_count):
    """Return each function's median seconds on persisted data, and its model's error."""
    from distributed import wait

    with start_cluster("10GB") as client:
        X, y = client.persist(list(draw_dask_data(n_rows, partition_rows)))
        wait([X, y])
        results = {}
        for name, function in functions.items():
            model = function(X, y)  # The workers import the library.
            times = [seconds(function, X, y) for _ in range(repeat_count)]
            results[name] = [np.median(times), np.linalg.norm(model.coef_ - 1)]
    return results
