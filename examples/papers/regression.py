"""Figures 1 and 2 of Fang, Li and Samorodnitsky, with HuberRegressor and our default added.

    python examples/papers/regression.py [--full]

The paper's alpha ends in a factor that is 4 or 8, where minimising its bound gives 0.7 or
0.8. Both are run, as "printed" and "derived". The error is the distance from the true
coefficients, at 2,000 rows.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from reproduction import finish, options, run
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor

from sklearn_catoni import CatoniRegressor, GeometricMedianRegressor, RobustGradientRegressor
from sklearn_catoni.datasets import make_pareto_regression

N_ROWS, MAX_STEPS, DELTA = 2000, 1000, 0.05
CATONI = ["ERM-wide", "ERM-narrow", "Grad-wide", "Grad-narrow"]
RULES = ["printed", "derived"]
ADDED = ["Huber", "default"]


def paper_alpha(moment, rule):
    e = moment - 1
    constant = (e / moment) ** (moment / 2) * ((1 - e) / e) ** ((1 - e) / 2)
    base = (np.log(2 * MAX_STEPS / DELTA) / (N_ROWS * constant * e)) ** (1 / moment)
    return base * 2 ** (moment / e if rule == "printed" else -e / moment)


def make_model(method, moment, dimension):
    family, _, rule = method.partition(", ")
    raw = {"scale": 1.0, "fit_intercept": False}
    if family in CATONI:
        algorithm, influence = family.split("-")
        make = CatoniRegressor if algorithm == "ERM" else RobustGradientRegressor
        return make(paper_alpha(moment, rule), influence=influence, moment=moment, **raw)
    threshold = (N_ROWS / np.log(2 * dimension * MAX_STEPS / DELTA)) ** (1 / moment)
    blocks = {"alpha": 0, "n_blocks": 10, "fit_intercept": False}
    return {
        "Mean": RobustGradientRegressor(gradient="mean", **raw),
        "Trim": RobustGradientRegressor(1 / threshold, gradient="trimmed", **raw),
        "medoid": GeometricMedianRegressor(method="medoid", **blocks),
        "geometric median": GeometricMedianRegressor(**blocks),
        "Huber": HuberRegressor(fit_intercept=False),
        "default": CatoniRegressor(fit_intercept=False),
    }[method]


def coefficient_error(method, case, dimension, seed):
    moment, shape = case
    X, y, coef = make_pareto_regression(
        N_ROWS, dimension, shape=shape, coef=True, random_state=seed
    )
    with warnings.catch_warnings():
        # As in the paper, a method gets its steps and is judged where it stands.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return np.linalg.norm(make_model(method, moment, dimension).fit(X, y).coef_ - coef)


def draw(table, ax, title):
    dashes = ["--" if "derived" in name else "-" for name in table]
    colours = {
        name: f"C{k}" for k, name in enumerate(dict.fromkeys(n.split(",")[0] for n in table))
    }
    shades = [colours[name.split(",")[0]] for name in table]
    table.plot(ax=ax, style=dashes, color=shades, marker=".", logy=True, title=title, legend=False)


if __name__ == "__main__":
    full = options(__doc__).full
    seeds = range(50 if full else 4)

    methods = [f"{name}, {rule}" for name in CATONI for rule in RULES] + ["Mean", "Trim", *ADDED]
    cases = [(2, 0.5), (2, 1), (2, 2), (1.5, 0.5), (1.5, 1), (1.5, 1.5)]
    dimensions = [2, 4, 8, 16, 32] if full else [2, 8, 32]
    errors = run(coefficient_error, method=methods, case=cases, dimension=dimensions, seed=seeds)
    table = errors.pivot_table("error", ["case", "dimension"], "method")[methods]
    figure, axes = plt.subplots(2, 3, figsize=(13, 8), sharey=True)
    for ax, case in zip(axes.flat, cases, strict=True):
        draw(table.xs(case, level="case"), ax, "moment {}, shape {}".format(*case))
    axes[1, 2].legend(fontsize="small", ncols=2, loc="upper left")
    finish(table, figure, "figure_1")
    print("Geometric mean over the dimensions")
    print(np.exp(np.log(table).groupby(level="case").mean()).T.round(3).to_string())

    methods = [*(f"ERM-narrow, {rule}" for rule in RULES), "medoid", "geometric median", *ADDED]
    shapes = [0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.6, 2] if full else [0.5, 1, 2]
    cases, dimensions = [(2, shape) for shape in shapes], [5, 10, 20]
    errors = run(coefficient_error, method=methods, case=cases, dimension=dimensions, seed=seeds)
    errors["shape"] = errors["case"].str[1]
    table = errors.pivot_table("error", ["dimension", "shape"], "method")[methods]
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), sharey=True)
    for ax, dimension in zip(axes, dimensions, strict=True):
        draw(table.loc[dimension], ax, f"dimension {dimension}")
    axes[0].legend(fontsize="small")
    finish(table, figure, "figure_2")
