"""Simulated problems: each maps (n, d, rng) to X, y, the best fit and X's second moments."""

import numpy as np


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def second_moments(X):
    return with_ones(X).T @ with_ones(X) / len(X)


def normal(rng, size):
    return rng.normal(size=size)


def signs(rng, n):
    return rng.choice([-1.0, 1.0], n)


def student(degrees):
    return lambda rng, size: rng.standard_t(degrees, size)


def lognormal(spread):
    return lambda rng, n: rng.lognormal(0, spread, n) - np.exp(spread**2 / 2)


def additive(noise, features=normal, unevenness=0.0):
    """A line plus noise of mean zero, whose spread may grow with the first feature."""

    def draw(n, d, rng):
        X, coef = features(rng, (n, d)), signs(rng, d)
        y = X @ coef + np.exp(unevenness * X[:, 0]) * noise(rng, n)
        return X, y, np.append(0, coef), second_moments(X)

    return draw


def multiplicative(factor):
    """A positive line times a factor of mean one, like a cost."""

    def draw(n, d, rng):
        X = rng.uniform(size=(n, d)) ** 2
        y = (0.2 + X.sum(axis=1)) * factor(rng, n)
        return X, y, np.append(0.2, np.ones(d)), second_moments(X)

    return draw


def shifted(share, low, high=None, noise=normal):
    """A share of the targets is moved by `low`, or by anything up to `high`."""

    def corrupt(rng, n):
        clean = noise(rng, n)
        return clean + (np.arange(n) < share * n) * (rng.uniform(low, high, n) if high else low)

    return additive(corrupt)


def leverage(share, distance):
    """A share of the rows is moved along the first feature."""

    def draw(n, d, rng):
        X, *rest = additive(normal)(n, d, rng)
        X[rng.permutation(n)[: int(share * n)], 0] += distance
        return X, *rest

    return draw


def two_sided_pareto(shape):
    return additive(lambda rng, n: signs(rng, n) * (1 + rng.pareto(1 + shape, n)))


def zero_inflated(zeros, shape):
    return multiplicative(
        lambda rng, n: (rng.random(n) > zeros) * rng.gamma(shape, 1 / shape / (1 - zeros), n)
    )


MAIN = {
    "gaussian": additive(normal),
    "laplace": additive(lambda rng, n: rng.laplace(size=n)),
    "student 3": additive(student(3)),
    "student 1.5": additive(student(1.5)),
    "cauchy": additive(lambda rng, n: rng.standard_cauchy(n)),
    **{f"paper a={shape}": two_sided_pareto(shape) for shape in (0.5, 1, 2)},
    "skewed lognormal": additive(lognormal(1.25)),
    "skewed pareto 1.5": additive(lambda rng, n: rng.pareto(1.5, n) - 2),
    "skewed spike": additive(lambda rng, n: rng.gamma(0.25, 4, n) - 1),
    "cost lognormal": multiplicative(lambda rng, n: rng.lognormal(-0.5, 1, n)),
    "cost pareto 2.1": multiplicative(lambda rng, n: 1.1 * rng.pareto(2.1, n)),
    "uneven spread": additive(student(2), unevenness=0.7),
    "heavy features": additive(student(2), student(3)),
    "outliers 10%": shifted(0.1, 20),
    "outliers 30%": shifted(0.3, 20),
    "scattered 10%": shifted(0.1, 10, 100),
    "leverage 10%": leverage(0.1, 10),
}
FURTHER = {
    "uniform": additive(lambda rng, n: rng.uniform(-1, 1, n)),
    "logistic": additive(lambda rng, n: rng.logistic(size=n)),
    "student 1.2": additive(student(1.2)),
    "student 8": additive(student(8)),
    "normal mixture": additive(
        lambda rng, n: normal(rng, n) * np.where(rng.random(n) < 0.15, 5, 1)
    ),
    "exponential": additive(lambda rng, n: rng.exponential(size=n) - 1),
    "gamma 0.15": additive(lambda rng, n: rng.gamma(0.15, 1, n) - 0.15),
    "lognormal 1.8": additive(lognormal(1.8)),
    "left weibull": additive(lambda rng, n: 2 - rng.weibull(0.5, n)),
    "normal plus lognormal": additive(lambda rng, n: normal(rng, n) + lognormal(1.3)(rng, n)),
    "uneven skew": additive(lognormal(0.8), unevenness=0.4),
    "lognormal features": additive(student(3), lambda rng, size: rng.lognormal(size=size)),
    "zeros 25%": zero_inflated(0.25, 10),
    "zeros 70%": zero_inflated(0.7, 2),
    "zeros 92%": zero_inflated(0.92, 1),
    "outliers 3%": shifted(0.03, 12),
    "outliers 15%": shifted(0.15, -9),
    "outliers 40%": shifted(0.4, 1000),
    "scattered 20%": shifted(0.2, 8, 50),
    "student 4, outliers": shifted(0.08, 30, noise=student(4)),
    "lognormal, outliers": shifted(0.04, 300, 900, noise=lognormal(1)),
    "leverage 4%": leverage(0.04, 25),
    "leverage 20%": leverage(0.2, 12),
}
