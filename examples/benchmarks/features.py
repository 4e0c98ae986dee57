"""The figures quoted for sparse fits, intervals, the score, boosting and totals.

python examples/benchmarks/features.py [sparse] [coverage] [score] [boosting] [wrapper] [totals]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from noise_models import FURTHER, MAIN, lognormal, normal, student
from public_tables import TABLES, load
from real_tables import real_tables
from scipy.stats import gmean
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor, LassoCV
from sklearn.metrics import mean_absolute_error, mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import CatoniRegressor, CatoniRegressorCV, CatoniReweightedRegressor
from sklearn_catoni.exceptions import ContaminationWarning
from sklearn_catoni.metrics import catoni_risk

NOISES = {"student 1.5": student(1.5), "gaussian": normal, "lognormal": lognormal(1)}


def generators(count):
    return map(np.random.default_rng, range(count))


def sparse():
    """200 x 1,000, with ten coefficients of size 1: medians of 50 draws."""
    rows = []
    for name in "student 1.5", "gaussian":
        for rng in generators(50):
            X = rng.normal(size=(200, 1000))
            coef = np.append(rng.choice([-1, 1], 10), np.zeros(990))
            y = X @ coef + NOISES[name](rng, 200)
            for model in LassoCV(), CatoniRegressorCV():
                with warnings.catch_warnings():
                    if isinstance(model, LassoCV):
                        warnings.simplefilter("ignore", ConvergenceWarning)
                    error = np.sum((model.fit(X, y).coef_ - coef) ** 2)
                rows.append((name, type(model).__name__, error))
    table = pd.DataFrame(rows, columns=["noise", "model", "squared error"])
    return table.groupby(["noise", "model"]).median()


def coverage():
    """The share of 95% intervals that hold their slope: 400 draws of 500 x 5."""
    names = ["gaussian", "student 1.5", "uneven spread", "skewed lognormal", "outliers 10%"]
    shares = {}
    for name in [*names, "cost lognormal", "zeros 70%"]:
        covered = []
        for rng in generators(400):
            X, y, truth, _ = (MAIN | FURTHER)[name](500, 5, rng)
            table = CatoniRegressor().fit(X, y).summary(X, y)
            covered.append((table["lower"] < truth) & (truth < table["upper"]))
        covered = np.array(covered)
        shares[name] = {"slopes": covered[:, 1:].mean(), "intercept": covered[:, 0].mean()}
    return pd.DataFrame(shares).T


def score():
    """How often a score prefers the better of two models: 1,000 draws of 1,000 rows."""
    metrics, wins = [catoni_risk, mean_squared_error, mean_absolute_error], []
    for rng in generators(1000):
        truth, first, second = rng.normal(size=(3, 1000))
        heavy, skewed = truth + rng.standard_t(1.5, 1000), truth + rng.lognormal(size=1000)
        mean = np.exp(0.5 * truth)
        costs = mean * rng.lognormal(-1.125, 1.5, 1000)
        contests = [
            (heavy, truth + 0.2 * first, truth + 0.4 * second),
            (skewed, truth + np.exp(0.5), truth + 1),
            (costs, mean, 0.8 * mean),
            (costs, mean, 1.25 * mean),
            (costs, mean, mean * np.exp(0.3 * first - 0.045)),
        ]
        wins.append([[m(y, good) < m(y, bad) for m in metrics] for y, good, bad in contests])
    rows = ["student 1.5: off by 0.2 or by 0.4", "lognormal: the mean or the median"]
    rows += [f"costs: the mean or {rival}" for rival in ("0.8 of it", "1.25 of it", "a noisy one")]
    return pd.DataFrame(np.mean(wins, axis=0), rows, [metric.__name__ for metric in metrics])


def boosting():
    """Squared error against Friedman's first function: 10 draws of 5,000 rows."""
    models = {
        "plain": HistGradientBoostingRegressor(),
        "absolute error": HistGradientBoostingRegressor(loss="absolute_error"),
        "wrapped": CatoniReweightedRegressor(HistGradientBoostingRegressor()),
    }
    fresh, expected = make_friedman1(5000, random_state=100)
    errors = pd.DataFrame(0.0, list(NOISES), list(models))
    for name, noise in NOISES.items():
        for seed, rng in enumerate(generators(10)):
            X, truth = make_friedman1(5000, random_state=seed)
            y = truth + noise(rng, 5000)
            for label, model in models.items():
                error = mean_squared_error(expected, model.fit(X, y).predict(fresh))
                errors.loc[name, label] += error / 10
    return errors


def wrapper():
    """Wrapped boosting's held-out squared error over plain, on public tables of 2,000 rows up."""
    ratios = []
    for X, y in (load(*line.split("\t")) for line in TABLES):
        if len(y) >= 2000:
            X, fresh, y, expected = train_test_split(X, y, test_size=0.5, random_state=0)
            plain = HistGradientBoostingRegressor(random_state=0)
            fits = (model.fit(X, y) for model in (CatoniReweightedRegressor(plain), plain))
            ratios.append(
                np.divide(*(mean_squared_error(expected, f.predict(fresh)) for f in fits))
            )
    return pd.Series(ratios).agg(["count", gmean, "median", "min", "max"])


def totals():
    """Five-fold predictions over the true total, for the tables of amounts."""
    huber = make_pipeline(StandardScaler(), HuberRegressor(max_iter=1000))
    folds, shares = KFold(5, shuffle=True, random_state=0), {}
    for name, (X, y) in list(real_tables().items())[-3:]:
        models = {"Huber": huber, "Catoni": CatoniRegressor()}
        shares[name] = {
            k: cross_val_predict(m, X, y, cv=folds).sum() / y.sum() for k, m in models.items()
        }
    return pd.DataFrame(shares).T


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sparse, coverage, score, boosting, wrapper, totals)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ContaminationWarning)
    for part in map(parts.get, args.parts):
        print(f"\n{part.__doc__}\n{part().round(3).to_string()}", flush=True)
