"""Fit times and errors beside HuberRegressor and the fastest compiled peer.

    python examples/benchmarks/speed.py [shapes] [interfaces] [others] [intervals] [memory]

The compiled peer comes with the ``benchmark`` extra, and is left out if absent.
Noise is Student-t(2). A time is the least of several fits, input validation included,
and an error is the distance from the true coefficients.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from harness import milliseconds
from scipy import sparse
from sklearn.linear_model import HuberRegressor, LassoCV
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from threadpoolctl import threadpool_limits

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    GeometricMedianRegressor,
    RobustGradientRegressor,
    catoni_mean,
)
from sklearn_catoni.exceptions import ContaminationWarning


def draw(n_rows, n_columns, correlation=0.0, entries=None):
    rng = np.random.default_rng(0)
    if entries:
        size = n_rows * entries
        places = np.arange(size) // entries, rng.integers(n_columns, size=size)
        X = sparse.csr_array((rng.normal(size=size), places), shape=(n_rows, n_columns))
    else:
        X = rng.normal(size=(n_rows, n_columns))
    for column in range(1, n_columns if correlation else 0):
        X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    coef = rng.choice([-1.0, 1.0], n_columns)
    return X, X @ coef + rng.standard_t(2, n_rows), coef


def show(name, times, indent=0):
    print(f"  {name:{30 + indent}}" + "".join(f"{value:10.1f}" for value in times))


def contenders(dense):
    models = {"HuberRegressor": HuberRegressor(max_iter=1000)}
    if dense and find_spec("scm2cpp_learn"):
        from scm2cpp_learn import LBFGSHuberRegressor

        models["scm2cpp-learn"] = LBFGSHuberRegressor(max_iter=1000)
    return models | {
        "Catoni, alpha=0.1": CatoniRegressor(0.1),
        "Catoni": CatoniRegressor(),
        "RobustGradient": RobustGradientRegressor(),
        "GeometricMedian": GeometricMedianRegressor(),
    }


def shapes():
    for name, shape in {
        "200 x 5": (200, 5),
        "2,000 x 32": (2000, 32),
        "5,000 x 500": (5000, 500),
        "100,000 x 50": (100_000, 50),
        "100,000 x 50, correlated 0.9": (100_000, 50, 0.9),
        "1,000,000 x 20": (1_000_000, 20),
        "200,000 x 2,000, sparse": (200_000, 2000, 0.0, 10),
    }.items():
        X, y, coef = draw(*shape)
        print(f"\n{name:32}{'ms':>10}{'speed-up':>10}{'error':>10}")
        models = contenders(not sparse.issparse(X))
        times = milliseconds([model.fit for model in models.values()], X, y)
        for (label, model), spent in zip(models.items(), times, strict=True):
            error = np.linalg.norm(model.coef_ - coef)
            print(f"  {label:30}{spent:10.1f}{times[0] / spent:10.1f}{error:10.4f}")


def interfaces():
    X, y, coef = draw(100_000, 50)
    rng = np.random.default_rng(1)
    dummies = np.hstack([X[:, :10], np.eye(40)[rng.geometric(0.2, len(y)).clip(max=40) - 1]])
    costs = (0.2 + np.abs(X[:, 0] + 3)) * rng.lognormal(0, 1, len(y))
    print(f"\n{'100,000 x 50, ms':32}{'Huber':>10}{'alpha=0.1':>10}{'default':>10}")
    for name, (data, parameters) in {
        "C order": ((X, y), {}),
        "Fortran order": ((np.asfortranarray(X), y), {}),
        "DataFrame": ((pd.DataFrame(X), pd.Series(y)), {}),
        "float32": ((X.astype(np.float32), y), {}),
        "sample_weight": ((X, y, rng.uniform(0.5, 2, len(y))), {}),
        "rare dummies": ((dummies, y - X[:, 10:] @ coef[10:]), {}),
        "skewed costs": ((X, costs), {}),
        "moment=1.5": ((X, y), {"moment": 1.5}),
        "wide influence": ((X, y), {"influence": "wide"}),
    }.items():
        models = [HuberRegressor(max_iter=1000)]
        models += [CatoniRegressor(alpha, **parameters) for alpha in (0.1, "auto")]
        show(name, milliseconds([model.fit for model in models], *data))
    show("predict", milliseconds([model.predict for model in models], X))
    searches = [
        GridSearchCV(HuberRegressor(max_iter=1000), {"epsilon": np.linspace(1.1, 3, 10)}),
        GridSearchCV(CatoniRegressor(), {"alpha": ["auto", 0, *np.logspace(-7, 0, 8)]}),
    ]
    show("5-fold search, ten values", milliseconds([search.fit for search in searches], X, y))
    means = [partial(catoni_mean, alpha=alpha) for alpha in (0.1, "auto")]
    show("catoni_mean of y", milliseconds(means, y), indent=10)
    modules = "sklearn.linear_model", "sklearn_catoni"
    imports = [partial(subprocess.run, [sys.executable, "-c", f"import {m}"]) for m in modules]
    show("import", milliseconds(imports))


def others():
    print(f"\n{'threads, ms':32}{'none':>10}{'BLAS':>10}{'n_jobs=2':>10}")
    for name, shape in {
        "1,000,000 x 20": (1_000_000, 20),
        "200,000 x 2,000, sparse": (200_000, 2000, 0.0, 10),
    }.items():
        for alpha in 0.1, "auto":
            fits = [CatoniRegressor(alpha, n_jobs=n_jobs).fit for n_jobs in (1, 2)]
            fits.insert(0, threadpool_limits.wrap(1)(fits[0]))
            show(f"{name}, {alpha}", milliseconds(fits, *draw(*shape)[:2]))
    print(f"\n{'many targets, ms':32}{'Huber loop':>10}{'our loop':>10}{'at once':>10}")
    for n_rows, n_columns, n_targets in (500, 5, 500), (5000, 200, 20), (100_000, 50, 10):
        X, _, coef = draw(n_rows, n_columns)
        Y = (X @ coef)[:, None] + np.random.default_rng(1).standard_t(2, (n_rows, n_targets))
        loops = map(MultiOutputRegressor, [HuberRegressor(max_iter=1000), CatoniRegressor()])
        fits = [model.fit for model in (*loops, CatoniRegressor())]
        show(f"{n_rows:,} x {n_columns}, {n_targets} targets", milliseconds(fits, X, Y))
    print(f"\n{'lasso by cross-validation, ms':32}{'LassoCV':>10}{'ours':>10}")
    for n_rows, n_columns in (200, 1000), (2000, 32), (100_000, 50):
        X, y, coef = draw(n_rows, n_columns)
        y -= X[:, 10:] @ coef[10:]
        show(
            f"{n_rows:,} x {n_columns:,}",
            milliseconds([LassoCV().fit, CatoniRegressorCV().fit], X, y),
        )


def intervals():
    print(f"\n{'default, ms':32}{'fit':>10}{'summary':>10}")
    for name, shape in {
        "200 x 5": (200, 5),
        "5,000 x 500": (5000, 500),
        "100,000 x 50": (100_000, 50),
        "200,000 x 200, sparse": (200_000, 200, 0.0, 10),
        "200,000 x 2,000, sparse": (200_000, 2000, 0.0, 10),
    }.items():
        model = CatoniRegressor()
        show(name, milliseconds([model.fit, model.summary], *draw(*shape)[:2]))


def memory():
    print(f"\n{'peak beyond X':44}{'MB':>10}{'X, MB':>10}{'s':>10}")
    for name, shape, penalty in [
        ("1,000,000 x 50", (1_000_000, 50), 0),
        ("16,000 x 800, float32", (16_000, 800), 0),
        ("500 x 50,000", (500, 50_000), 0),
        ("500 x 50,000, l2", (500, 50_000), 1.0),
        ("100,000 x 100,000, sparse, l2", (100_000, 100_000, 0.0, 10), 1e-4),
    ]:
        X, y, _ = draw(*shape)
        X = X.astype(np.float32) if "float32" in name else X
        size = (X.data if sparse.issparse(X) else X).nbytes / 1e6
        for alpha in 0.1, "auto":
            tracemalloc.start()
            start = time.perf_counter()
            CatoniRegressor(alpha, l2_penalty=penalty).fit(X, y)
            seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"  {f'{name}, alpha={alpha}':42}{peak:10.0f}{size:10.0f}{seconds:10.2f}")
    X, y, _ = draw(10_000_000, 50)
    print(f"\n{'read-only memory map, ms':32}{'alpha=0.1':>10}{'default':>10}")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        X = np.load(Path(folder, "X.npy"), mmap_mode="r")
        for n in 1_000_000, 10_000_000:
            fits = [CatoniRegressor(alpha).fit for alpha in (0.1, "auto")]
            show(f"{n:,} x 50", milliseconds(fits, X[:n], y[:n]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shapes, interfaces, others, intervals, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["shapes"], help=" or ".join(parts))
    warnings.simplefilter("ignore", ContaminationWarning)
    for part in parser.parse_args().parts:
        parts[part]()
