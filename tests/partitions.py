"""Data for the tests on Dask, and ways to cut it up."""

from functools import cache

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from amounts import amounts
from reference import TRUTH, draw, gaussian, parameters, with_ones

N = 30_000
# Uneven, with an empty partition and one of three rows.
CHUNKS = (4000, 0, 3, 15_000, 10_997)


def cut(values, chunks=CHUNKS):
    return da.from_array(values, (chunks, *values.shape[1:]), name=False, asarray=False)


def cut_all(arrays, chunks=CHUNKS):
    return {name: cut(values, chunks) for name, values in arrays.items()}


def frame_of(X, y, chunks=CHUNKS, on_read=lambda: None, **columns):
    """Return a Dask DataFrame of unknown lengths, which calls a function whenever it is read."""
    table = pd.DataFrame(X, columns=list("abcdefgh")[: X.shape[1]]).assign(y=y, **columns)
    ends = np.cumsum([0, *chunks])

    def read(number):
        on_read()
        return table.iloc[ends[number] : ends[number + 1]]

    parts = [dask.delayed(read)(number) for number in range(len(chunks))]
    return dd.from_delayed(parts, table.iloc[:0])


def distance(model, reference, data):
    """Return the largest difference of two fits, in the second one's standard errors."""
    errors = reference.summary(**data)["std_err"].to_numpy()
    return np.max(np.abs(parameters(model) - parameters(reference))[-len(errors) :] / errors)


@cache
def linear(name, n=N):
    """Return the arguments of `fit`. Whatever is unusual sits in the first partition."""
    X, y, rng = draw(n, gaussian)
    line, weights = with_ones(X) @ TRUTH, None
    match name:
        case "student":
            y = line + rng.standard_t(2, n)
        case "cauchy":
            y = line + rng.standard_cauchy(n)
        case "two humps":
            y = line + rng.choice([-1, 1], n) * (1 + rng.pareto(2, n))
        case "sorted costs":
            y = np.exp(0.3 * X[:, 0]) * rng.lognormal(0, 1.5, n)
            X, y = X[np.argsort(y)], np.sort(y)
        case "skewed in one arm":
            X[:, 0] = X[:, 0] > 0
            y = line + rng.lognormal(0, 1 + 0.02 * X[:, 0], n)
        case "mostly zeros":
            y = (rng.random(n) < 0.03) * rng.lognormal(5, 1.5, n)
        case "counts":
            y = rng.poisson(np.exp(0.3 * X[:, 0])).astype(float)
        case "shifted rows":
            y[:3000] += 20
        case "error codes":
            y = line + rng.lognormal(size=n)
            y[:100] = 1e7
        case "wrong features":
            X[:1500, 0] += 15
        case "rare category":
            X[:, 1] = np.arange(n) < 12
            y = with_ones(X) @ TRUTH + rng.standard_t(3, n)
        case "long-tailed columns":
            X = np.exp(1.5 * X)
            y = with_ones(X) @ TRUTH + rng.standard_t(2, n)
        case "powers of a year":
            X = rng.uniform(1990, 2020, (n, 1)) ** [1, 2, 3]
            y = 0.1 * X[:, 0] + rng.standard_t(2, n)
        case "timestamps":
            X[:, 0] = 1.7e9 + 1e3 * X[:, 0]
        case "relative weights":
            y, weights = line + rng.standard_t(2, n), 1e-5 * rng.lognormal(size=n)
        case "whole weights":
            y, weights = line + rng.lognormal(size=n), rng.integers(4, size=n).astype(float)
        case "frequency table":
            y, weights = np.round(line + rng.lognormal(size=n)), rng.integers(1, 40, n) * 1.0
        case "a partition without weight":
            y[:4000], weights = 1e9, rng.random(n) * (np.arange(n) >= 4000)
        case _:
            assert name == "gaussian"
    return {"X": X, "y": y} | ({} if weights is None else {"sample_weight": weights})


LINEAR = [
    *["gaussian", "student", "cauchy", "two humps", "sorted costs", "skewed in one arm"],
    *["mostly zeros", "counts", "shifted rows", "error codes", "wrong features", "rare category"],
    *["long-tailed columns", "powers of a year", "timestamps", "relative weights"],
    *["whole weights", "frequency table", "a partition without weight"],
]


@cache
def log_link(name, n=N):
    """Return a variance power, and the arguments of `fit`."""
    power = {"counts with offsets": 1, "sizes": 2}.get(name, 1.5)
    X, y, exposures = amounts(n, power, frequency=0.004 if name == "rare claims" else 0.3)
    match name:
        case "counts with offsets":
            return power, {"X": X, "y": y * exposures, "offset": np.log(exposures)}
        case "error codes":
            y[:20] = 1e12
        case "rare level":
            X[:, 2] = np.arange(n) < 60
        case _:
            assert name in LOG_LINK
    return power, {"X": X, "y": y, "sample_weight": exposures}


LOG_LINK = ["counts with offsets", "sizes", "claims", "rare claims", "error codes", "rare level"]
