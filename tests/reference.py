"""Slow, literal versions of the paper's formulas, and data for the tests."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq


def constant(moment):
    e = moment - 1
    return (e / (1 + e)) ** ((1 + e) / 2) * ((1 - e) / e) ** ((1 - e) / 2)


def phi(x, kind="narrow", moment=2.0):
    c, e = constant(moment), moment - 1
    if x < 0:
        return -phi(-x, kind, moment)
    if kind == "wide":
        return math.log(1 + x + c * x**moment)
    edge = (moment * c) ** (-1 / e)
    return -math.log(1 - e / moment * edge if x >= edge else 1 - x + c * x**moment)


def phi_slope(x, kind="narrow", moment=2.0):
    step = 1e-6 * max(abs(x), 1)
    return (phi(x + step, kind, moment) - phi(x - step, kind, moment)) / (2 * step)


def catoni(values, steepness, kind="narrow", moment=2.0):
    def total(mu):
        return sum(phi(steepness * (value - mu), kind, moment) for value in values)

    return brentq(total, min(values), max(values), xtol=1e-13)


def risk_and_gradient(X, y, model, kind="narrow", moment=2.0):
    """Return (5.32)'s root and (5.34), with the intercept first."""
    residuals, steepness = y - model.predict(X), model.alpha_ / model.scale_**2
    risk = catoni(residuals**2, steepness, kind, moment)
    weights = np.array([phi_slope(steepness * (r**2 - risk), kind, moment) for r in residuals])
    return risk, -2 * (weights * residuals) @ with_ones(X) / weights.sum()


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def parameters(model):
    return np.append(model.intercept_, model.coef_)


TRUTH = np.array([5.0, 2.0, -3.0, 1.0])


def draw(n=400, noise=None, seed=0):
    """Return X, y and the generator, for the line TRUTH and Student-t(2) noise by default."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, with_ones(X) @ TRUTH + (noise(rng, n) if noise else rng.standard_t(2, n)), rng


def gaussian(rng, n):
    return rng.normal(size=n)


def large_table():
    """Return 10,000 rows with two kinds of error, the same under every version of numpy."""
    rng = np.random.RandomState(0)
    X = rng.normal(size=(10_000, 3))
    y = 30 + X @ TRUTH[1:] + rng.normal(size=10_000)
    y[:10], X[10:300, 0] = 1e9, X[10:300, 0] + 20
    return X, y


def read_table(name):
    """Return X and y of a table in data/, whose target is its column y or its last."""
    table = pd.read_csv(Path(__file__).with_name("data") / f"{name}.csv")
    y = table.pop("y" if "y" in table else table.columns[-1])
    return table.to_numpy(float), y.to_numpy(float)


def least_squares(X, y, weights=None):
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    return np.linalg.lstsq(with_ones(X) * root[:, None], y * root, rcond=None)[0]


def standard_errors(X, y):
    """Return least squares' HC3 errors, with the intercept first."""
    effects = np.linalg.pinv(with_ones(X))
    hat = np.einsum("ij,ji->i", with_ones(X), effects)
    residuals = y - with_ones(X) @ (effects @ y)
    return np.linalg.norm(effects * residuals / (1 - hat), axis=1)


sets_rows_aside = pytest.mark.filterwarnings(
    "ignore::sklearn_catoni.exceptions.ContaminationWarning"
)
