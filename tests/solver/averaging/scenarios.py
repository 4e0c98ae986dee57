"""Small problems, each scored by the default fit's mean squared distance from the truth."""

import warnings

import numpy as np
from reference import with_ones
from sklearn.linear_model import LinearRegression

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.exceptions import ContaminationWarning


def scenario(repeats, **parameters):
    """Turn ``draw(rng) -> X, y, mean`` into a function that returns the mean excess risk.

    The truth is the best linear predictor of `mean`, over the rows where that is not NaN.
    With `plain`, the function scores least squares on those rows instead.
    """

    def decorate(draw):
        def risk(plain=False):
            risks = []
            for seed in range(repeats):
                X, y, mean = draw(np.random.default_rng(seed))
                clean = ~np.isnan(mean)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", ContaminationWarning)
                    if plain:
                        model = LinearRegression().fit(X[clean], y[clean])
                    else:
                        model = CatoniRegressor(**parameters).fit(X, y)
                design = with_ones(X[clean])
                best = design @ np.linalg.lstsq(design, mean[clean], rcond=None)[0]
                risks.append(np.mean((model.predict(X[clean]) - best) ** 2))
            return np.mean(risks)

        risk.__name__ = draw.__name__
        return risk

    return decorate


def line(rng, n, d, noise):
    X = rng.normal(size=(n, d))
    return X, X.sum(axis=1) + noise, X.sum(axis=1)


def arms(rng, n):
    return rng.integers(2, size=(n, 1)).astype(float)


@scenario(40)
def gaussian(rng):
    return line(rng, 60, 3, rng.normal(size=60))


@scenario(40)
def nothing_to_gain(rng):
    """The truth is taken to be least squares on the same rows."""
    X, y, _ = line(rng, 100, 3, rng.normal(size=100))
    return X, y, y


@scenario(20)
def uneven_costs_by_arm(rng):
    X = np.column_stack([arms(rng, 400), rng.normal(size=(400, 2))])
    mean = 1 + X[:, 0]
    return X, mean * rng.gamma(1, 1, 400), mean


@scenario(40)
def coin_flips(rng):
    return line(rng, 40, 1, rng.choice([-1.0, 1.0], 40))


@scenario(60)
def tiny_gaussian(rng):
    return line(rng, 15, 2, rng.normal(size=15))


@scenario(20)
def cauchy(rng):
    return line(rng, 1000, 2, rng.standard_cauchy(1000))


@scenario(10)
def two_humps(rng):
    return line(rng, 1000, 3, rng.choice([-1, 1], 1000) * (1 + rng.pareto(3, 1000)))


@scenario(10)
def lognormal(rng):
    return line(rng, 1000, 8, rng.lognormal(size=1000) - np.exp(0.5))


@scenario(10)
def very_skewed(rng):
    return line(rng, 300, 3, rng.gamma(0.15, 1, 300) - 0.15)


@scenario(20)
def costs(rng):
    X = rng.uniform(size=(500, 3))
    mean = 0.2 + (X**2).sum(axis=1)
    return X, mean * rng.lognormal(-0.5, 1, 500), mean


@scenario(10)
def opposite_skews(rng):
    X = np.column_stack([arms(rng, 3000), rng.normal(size=(3000, 5))])
    return X, (2 * X[:, 0] - 1) * (rng.lognormal(size=3000) - np.exp(0.5)), np.zeros(3000)


@scenario(20)
def hinge(rng):
    X = rng.uniform(size=(300, 2))
    mean = 10 * np.maximum(X[:, 0] - 0.7, 0)
    return X, mean + 0.1 * rng.normal(size=300), mean


@scenario(20)
def large_firms(rng):
    size = np.where(rng.random(300) < 0.1, 100, 1) * rng.lognormal(0, 0.3, 300)
    return size[:, None], size * rng.gamma(10, 1, 300), 10 * size


@scenario(10)
def polynomial(rng):
    x = rng.uniform(-1, 1, 300)
    return (
        x[:, None] ** np.arange(1, 9),
        np.tanh(4 * x) + 0.03 * rng.normal(size=300),
        np.tanh(4 * x),
    )


@scenario(10)
def december(rng):
    month = rng.integers(1, 13, 600)
    mean = 100.0 + 60 * (month == 12)
    return month[:, None] * 1.0, mean + 5 * rng.normal(size=600), mean


@scenario(10)
def total_losses(rng):
    X = arms(rng, 1000)
    y = np.where(rng.random(1000) < 0.1, rng.uniform(0.9, 1, 1000), rng.beta(1, 12, 1000))
    return X, y, np.full(1000, 0.095 + 0.9 / 13)


@scenario(10)
def few_zeros_and_refunds(rng):
    X = arms(rng, 1000)
    y = (rng.random(1000) > 0.06) * rng.normal(40, 3, 1000)
    y[0] = -1
    return X, y, np.full(1000, 37.6)


@scenario(10)
def rare_claims(rng):
    X = rng.normal(size=(1000, 3))
    mean = 0.03 * np.exp(0.5 * X[:, 0])
    return X, (rng.random(1000) < mean) * rng.gamma(5, 0.2, 1000), mean


@scenario(5)
def mostly_tied(rng):
    X = rng.normal(size=(200, 2))
    y = 7 + (np.arange(200) < 30) * rng.normal(0, 100, 200)
    return X, y, np.full(200, 7.0)


@scenario(10)
def flat_fee_and_overage(rng):
    X = arms(rng, 500)
    return X, 10 + (rng.random(500) < 0.2) * rng.uniform(20, 30, 500), np.full(500, 15.0)


@scenario(5)
def codes_in_costs(rng):
    X, y, mean = line(rng, 500, 2, rng.lognormal(size=500) - np.exp(0.5))
    y[:20] = 99_999
    return X, y, mean


@scenario(10)
def shifted_targets(rng):
    return line(rng, 200, 3, rng.normal(size=200) + 12 * (np.arange(200) < 80))


@scenario(10)
def wrong_features(rng):
    X, y, mean = line(rng, 200, 3, rng.normal(size=200))
    X[:40, 0] += 12
    mean[:40] = np.nan
    return X, y, mean


@scenario(10)
def remote_row_on_a_curve(rng):
    x = np.append(rng.lognormal(0, 0.5, 299), 60)
    mean = 30 * x + 0.05 * x**2
    return x[:, None], mean + 3 * rng.normal(size=300), mean


@scenario(10, l1_penalty=0.3)
def sparse_signal(rng):
    X = rng.normal(size=(100, 90))
    return X, 3 * X[:, 0] + rng.standard_cauchy(100), 3 * X[:, 0]


@scenario(20)
def many_weakly_biased_slopes(rng):
    """The truth is taken to be least squares on the same rows."""
    X = rng.normal(size=(600, 12))
    y = np.exp(0.2 * X.sum(axis=1)) * rng.gamma(2, 0.5, 600)
    return X, y, y


@scenario(6, l1_radius=1.0, fit_intercept=False)
def dense_signal_in_wide_data(rng):
    X = rng.choice([-1.0, 1.0], (12, 100))
    y = X[:, :20].mean(axis=1) + 0.003 * rng.choice([-1, 1], 12)
    return X, y, y


@scenario(20)
def steeply_uneven_spread(rng):
    """The truth is taken to be least squares on the same rows."""
    X = rng.normal(size=(300, 2))
    y = np.exp(0.7 * X[:, 0]) * rng.normal(size=300)
    return X, y, y
