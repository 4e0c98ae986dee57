"""Prediction intervals and explained outliers, on new rows of 224 public tables.

    python examples/benchmarks/new_rows.py [intervals] [outliers] [--step K]

Each model is fitted to a random third of a table, 1,000 rows at most, and judged on other rows.
The intervals are for 90%, beside those of least squares with Gaussian noise and MAPIE's split
conformal ones. The outliers are errors in y or in one continuous column of 50 new rows.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from mapie.regression import SplitConformalRegressor
from public_tables import TABLES, load
from scipy.stats import t as student
from sklearn.linear_model import LinearRegression
from sklearn.utils.parallel import Parallel, delayed

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.diagnostics import explain_outliers

LEVEL, SEEDS, ERROR_COUNT = 0.9, range(3), 50


def move_far(values, column, rng):
    return values + rng.choice([-1, 1], len(values)) * np.ptp(column) * 20 * 100 ** rng.random()


def insert_sentinel(values, column, rng):
    sentinel = 10 ** np.ceil(np.log10(2 * np.abs(column).max())) - 1
    return np.full(len(values), rng.choice([-1, 1]) * max(sentinel, 9))


def change_unit(values, column, rng):
    return values * rng.choice([100, 1000])


ERRORS = move_far, insert_sentinel, change_unit


def split_table(line):
    X, y = load(*line.split("\t"))
    for rng in map(np.random.default_rng, SEEDS):
        rows, size = rng.permutation(len(y)), min(len(y) // 3, 1000)
        train, test = rows[:size], rows[size : size + 3000]
        yield X[train], y[train], X[test], y[test], rng


def corrupt_targets(y, rng):
    y, rows = y.copy(), rng.choice(len(y), len(y) // 20, replace=False)
    y[rows] = ERRORS[rng.integers(3)](y[rows], y, rng)
    return y


def predict_gaussian(X, y, X_new):
    centre, spread = X.mean(axis=0), X.std(axis=0) + 1e-300
    Z, Z_new = (np.column_stack([np.ones(len(A)), (A - centre) / spread]) for A in (X, X_new))
    inverse, freedom = np.linalg.pinv(Z, 1e-10), len(y) - np.linalg.matrix_rank(Z)
    variance = np.sum((y - Z @ (inverse @ y)) ** 2) / freedom
    errors = np.sqrt(variance * (1 + np.vecdot(Z_new @ (inverse @ inverse.T), Z_new)))
    margins = student.ppf((1 + LEVEL) / 2, freedom) * errors
    return (Z_new @ (inverse @ y))[:, None] + np.outer(margins, [-1, 1])


def predict_conformal(X, y, X_new):
    size = 3 * len(y) // 4
    model = SplitConformalRegressor(LinearRegression(), LEVEL, prefit=False)
    model.fit(X[:size], y[:size]).conformalize(X[size:], y[size:])
    return model.predict_interval(X_new)[1][..., 0]


def judge_intervals(line):
    results = {}
    for seed, (X, y, X_new, y_new, rng) in enumerate(split_table(line)):
        models = {"ours": y, "ours, 5% errors": corrupt_targets(y, rng)}
        intervals = {
            name: CatoniRegressor().fit(X, target).predict_interval(X_new, confidence_level=LEVEL)
            for name, target in models.items()
        }
        intervals["Gaussian"] = predict_gaussian(X, y, X_new)
        intervals["MAPIE"] = predict_conformal(X, y, X_new)
        for name, (lower, upper) in ((name, ends.T) for name, ends in intervals.items()):
            misses, width = np.abs(y_new - y_new.clip(lower, upper)), np.mean(upper - lower)
            score = width + 2 / (1 - LEVEL) * misses.mean()
            results[name, seed] = {"coverage": np.mean(misses == 0), "width": width, "score": score}
    table = pd.DataFrame(results).T.groupby(level=0).mean()
    table[["width", "score"]] /= table.loc["Gaussian", ["width", "score"]]
    return table


def judge_outliers(line):
    results = []
    for X, y, X_new, y_new, rng in split_table(line):
        continuous = [j for j, column in enumerate(X.T) if len(np.unique(column)) > 15]
        for training, target in ("clean", y), ("5% errors", corrupt_targets(y, rng)):
            model, table = CatoniRegressor().fit(X, target), np.column_stack([X_new, y_new])
            flagged = explain_outliers(model, X_new, y_new)["outlier"].mean()
            results.append([training, "clean rows", "", flagged])
            for index in [-1, *rng.permutation(continuous)[:1]]:
                for corrupt in ERRORS:
                    rows = table[table[:, index] != 0][:ERROR_COUNT]
                    rows[:, index] = corrupt(rows[:, index], table[:, index], rng)
                    causes = explain_outliers(model, rows[:, :-1], rows[:, -1])["cause"]
                    found = np.mean(causes == ("y" if index < 0 else f"x{index}"))
                    results.append([training, corrupt.__name__, "y" if index < 0 else "X", found])
    return pd.DataFrame(results, columns=["training", "error", "in", "flagged"]).assign(table=line)


def run_quietly(judge, line):
    with warnings.catch_warnings(action="ignore"):
        return judge(line)


def print_intervals(tables):
    by_method = pd.concat(tables).groupby(level=0)
    figures = {
        "coverage": by_method["coverage"].mean(),
        "under 85%": by_method["coverage"].agg(lambda values: np.mean(values < 0.85)),
        "width": by_method["width"].median(),
        "score": by_method["score"].agg(lambda values: np.exp(np.log(values).mean())),
    }
    print(pd.DataFrame(figures).round(3).to_string())


def print_outliers(tables):
    table = pd.concat(tables).pivot_table("flagged", ["error", "in"], "training")
    print(table.round(4).to_string())


BOARDS = {
    "intervals": (judge_intervals, print_intervals),
    "outliers": (judge_outliers, print_outliers),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("boards", nargs="*", default=list(BOARDS))
    parser.add_argument("--step", type=int, default=1, help="use every K-th table")
    arguments = parser.parse_args()
    for judge, print_board in map(BOARDS.get, arguments.boards):
        jobs = (delayed(run_quietly)(judge, line) for line in TABLES[:: arguments.step])
        print_board(Parallel(n_jobs=-1)(jobs))
