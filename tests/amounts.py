"""Counts, claims and costs whose mean is known."""

import numpy as np
from sklearn.metrics import mean_tweedie_deviance

COEF = np.array([0.5, -0.3, 0.0, 0.2])
BASE = 200.0
POWERS = [1, 1.5, 2]


def lognormal(rng, sigma, n):
    return rng.lognormal(-(sigma**2) / 2, sigma, n)


def features(rng, n):
    X = rng.normal(size=(n, 4))
    X[:, 0] = X[:, 0] > 0
    return X


def amounts(n, power, seed=0, frequency=0.3, law=None):
    """Return X, y and exposures: claim rates for power 1, their costs for 1.5, sizes for 2."""
    rng = np.random.default_rng(seed)
    X, exposures = features(rng, n), rng.uniform(0.2, 1, n)
    relative = np.exp(X @ COEF)
    if law:
        return X, law(rng, BASE * relative, X), None
    if power == 2:
        return X, BASE * relative * lognormal(rng, 1, n), exposures
    rates = rng.poisson(frequency * relative * exposures) / exposures
    return X, rates if power == 1 else rates * BASE / frequency * lognormal(rng, 1, n), exposures


def excess(model):
    """Return the deviance of a model's predictions from the true means."""
    X = features(np.random.default_rng(999), 2000)
    return mean_tweedie_deviance(BASE * np.exp(X @ COEF), model.predict(X), power=model.power)
