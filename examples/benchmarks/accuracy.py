"""The default fit's excess risk beside least squares, HuberRegressor and R's lmrob.

    python examples/benchmarks/accuracy.py [main] [further] [shapes] [real]

Excess risk is the mean squared distance from the best linear predictor's predictions,
over clean rows. Regret is a method's mean excess risk over that of the best of the three
peers for the problem. lmrob is run if Rscript with robustbase is installed.

A real table is its own population: training rows are drawn from it with replacement.
"""

import argparse
import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from noise_models import FURTHER, MAIN, second_moments, with_ones
from real_tables import real_tables
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.utils.parallel import Parallel, delayed

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, RobustGradientRegressor
from sklearn_catoni.exceptions import ContaminationWarning

PEERS = ["least squares", "Huber", "lmrob"]
LMROB = """
library(robustbase); set.seed(0); shape <- as.integer(commandArgs(TRUE))
draws <- array(readBin("draws", "double", prod(shape)), shape)
fit <- function(table) tryCatch(coef(lmrob(table[, 1] ~ table[, -1])),
                                error = function(e) rep(NaN, shape[2]))
fits <- apply(draws, 3, fit)
writeBin(as.vector(ifelse(is.na(fits) & !is.nan(fits), 0, fits)), "fits")
"""


def fit(model, X, y):
    """Return the intercept and coefficients. Huber needs standardised columns."""
    centre, spread = X.mean(axis=0), np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if isinstance(model, HuberRegressor) else "error")
        warnings.simplefilter("ignore", ContaminationWarning)
        coef = model.fit((X - centre) / spread, y).coef_ / spread
    return np.append(model.intercept_ - centre @ coef, coef)


def lmrob(draws):
    tables = np.array([np.column_stack([y, X]).T for X, y, *_ in draws])
    with tempfile.TemporaryDirectory() as folder:
        tables.tofile(Path(folder, "draws"))
        Path(folder, "fit.R").write_text(LMROB)
        command = ["Rscript", "fit.R", *map(str, tables.shape[::-1])]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return np.fromfile(Path(folder, "fits")).reshape(len(draws), -1)


def excess_risks(draw, repeats):
    draws = [draw(np.random.default_rng(seed)) for seed in range(repeats)]
    models = {
        "least squares": LinearRegression(),
        "Huber": HuberRegressor(),
        "Catoni": CatoniRegressor(),
        "RobustGradient": RobustGradientRegressor(),
        "GeometricMedian": GeometricMedianRegressor(),
    }
    fits = {name: [fit(model, X, y) for X, y, *_ in draws] for name, model in models.items()}
    if shutil.which("Rscript"):
        fits["lmrob"] = lmrob(draws)
    best, moments = (np.array([sample[part] for sample in draws]) for part in (2, 3))
    misses = {name: np.array(thetas) - best for name, thetas in fits.items()}
    risks = {name: np.einsum("ki,kij,kj->k", m, moments, m) for name, m in misses.items()}
    return pd.DataFrame(risks).mean()


def simulated(models, shapes, repeats):
    return {
        f"{name}, {n}x{d}": (partial(draw, n, d), repeats)
        for n, d in shapes
        for name, draw in models.items()
    }


def resample(X, y, best, moments, n, rng):
    rows = rng.integers(0, len(y), n)
    return X[rows], y[rows], best, moments


def real():
    problems = {}
    for name, (X, y) in real_tables().items():
        d = X.shape[1]
        best = np.linalg.lstsq(with_ones(X), y, rcond=None)[0]
        for n in max(100, 10 * d), min(len(y), max(1000, 40 * d)):
            problems[f"{name}, {n}x{d}"] = partial(resample, X, y, best, second_moments(X), n), 50
    return problems


def regrets(board):
    some = {name: MAIN[name] for name in list(MAIN)[::3]}
    boards = {
        "main": lambda: simulated(MAIN, [(200, 5), (2000, 8)], 100),
        "further": lambda: simulated(FURTHER, [(120, 3), (1000, 10)], 60),
        "shapes": lambda: (
            simulated(some, [(20, 1), (40, 4), (100, 20)], 100)
            | simulated(some, [(600, 40), (20_000, 4)], 15)
        ),
        "real": real,
    }
    problems = boards[board]()
    rows = Parallel(n_jobs=-1)(delayed(excess_risks)(*problem) for problem in problems.values())
    risks = pd.DataFrame(rows, list(problems))
    return risks.div(risks.filter(PEERS).min(axis=1), axis=0)


def show(board, table):
    summary = {"geometric mean": np.exp(np.log(table).mean()), "worst": table.max()}
    table = pd.concat([table, pd.DataFrame(summary).T])
    print(f"\nRegret: {board}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("boards", nargs="*", default=["main"])
    for board in parser.parse_args().boards:
        show(board, regrets(board))
