"""The size and the power of `inference.wald_test`, beside those of least squares (``alpha=0``).

    python examples/benchmarks/wald.py

Four arms and a covariate; the test is of the three arms' effects, at a nominal 5%.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed

from sklearn_catoni import CatoniRegressor, inference

SIZE_REPEATS, POWER_REPEATS = 400, 100
CLUSTER_COUNT = 20


def draw_clustered(rng, row_count):
    groups = np.arange(row_count) * CLUSTER_COUNT // row_count
    noise = rng.normal(size=CLUSTER_COUNT)[groups] + rng.standard_t(3, row_count)
    return noise, groups % 4, {"groups": groups}


def draw_serial(rng, row_count):
    noise = np.convolve(rng.standard_t(3, row_count + 3), np.ones(4) / 2, "valid")
    return noise, np.arange(row_count) // 5 % 4, {"lags": "auto"}


def make_independent(draw_noise):
    return lambda rng, count: (draw_noise(rng, count), rng.integers(4, size=count), {})


# name: (the sampler, the rows, the first arm's effect under the alternative)
PROBLEMS = {
    "Gaussian": (make_independent(lambda rng, n: rng.normal(size=n)), 100, 0.7),
    "Student-t(1.5)": (make_independent(lambda rng, n: rng.standard_t(1.5, n)), 400, 0.6),
    "Lognormal(1.2)": (make_independent(lambda rng, n: rng.lognormal(0, 1.2, n)), 400, 1.2),
    "Mostly zeros": (
        make_independent(lambda rng, n: (rng.random(n) < 0.1) * rng.lognormal(size=n)),
        2000,
        0.12,
    ),
    "20 clusters": (draw_clustered, 400, 2.0),
    "Serial": (draw_serial, 600, 0.8),
}


def run_tests(name, has_effect, seed):
    draw, row_count, effect = PROBLEMS[name]
    rng = np.random.default_rng(seed)
    noise, arms, options = draw(rng, row_count)
    X = np.c_[np.eye(4)[arms, 1:], rng.normal(size=row_count)]
    y = has_effect * effect * X[:, 0] + noise
    with warnings.catch_warnings(action="ignore"):
        models = [CatoniRegressor(alpha).fit(X, y) for alpha in ("auto", 0)]
        return [
            inference.wald_test(model, X, y, terms=np.eye(3, 4), **options).p_value < 0.05
            for model in models
        ]


if __name__ == "__main__":
    rates = {
        name: np.ravel(
            [
                np.mean(
                    Parallel(n_jobs=-1)(
                        delayed(run_tests)(name, has_effect, seed) for seed in range(repeats)
                    ),
                    axis=0,
                )
                for has_effect, repeats in [(False, SIZE_REPEATS), (True, POWER_REPEATS)]
            ]
        )
        for name in PROBLEMS
    }
    print(pd.DataFrame(rates, ["size", "least squares", "power", "least squares"]).T.round(3))
