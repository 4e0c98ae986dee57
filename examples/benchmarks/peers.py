"""The peers that cannot share an environment with this library. `harness.run_peer` calls them.

glum has no build for Python 3.15, and dask-ml needs numba, which needs an older numpy.
"""

import json
import pickle
import sys
import warnings

from harness import milliseconds, time_on_cluster


def time_glum(power, X, y, sample_weight):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    model = GeneralizedLinearRegressor(family=TweedieDistribution(power), link="log")
    return milliseconds([model.fit], X, y, sample_weight)[0]


def time_glum_on_table(power, columns, y, sample_weight):
    """`columns` has arrays, since a pickled DataFrame needs the same release of pandas."""
    import pandas as pd
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    X = pd.DataFrame(columns)
    X = X.astype(dict.fromkeys(X.select_dtypes("integer"), "category"))
    model = GeneralizedLinearRegressor(
        family=TweedieDistribution(power), link="log", drop_first=True
    )
    return milliseconds([model.fit], X, y, sample_weight)[0]


def time_dask_ml(solvers, *args):
    from dask_ml.linear_model import LinearRegression

    fits = {f"dask-ml, {solver}": LinearRegression(solver=solver).fit for solver in solvers}
    return time_on_cluster(fits, *args)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    function = globals()[sys.argv[1]]
    print(json.dumps(function(*pickle.load(sys.stdin.buffer))))
