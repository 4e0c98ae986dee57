"""CatoniTweedieRegressor beside the plain GLM, a hand-set cap, and other solvers.

    python examples/benchmarks/log_link.py [accuracy] [coverage] [speed]

A fit's excess is its deviance from the true means. `capped` caps the amounts at their 99th
percentile and scales up to the total; `log` is least squares on log y with Duan's smearing.
`make benchmark-setup` installs glum.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from harness import milliseconds, run_peer
from scipy import sparse
from sklearn.linear_model import LinearRegression, TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from sklearn_catoni import CatoniTweedieRegressor
from sklearn_catoni.exceptions import ContaminationWarning

COEF = np.resize([0.4, -0.3, 0.0, 0.15], 10)


def lognormal(rng, sigma, n):
    return rng.lognormal(-(sigma**2) / 2, sigma, n)


def claims(rng, counts, sizes):
    rows = np.repeat(np.arange(len(counts)), counts)
    return np.bincount(rows, sizes(len(rows)), len(counts))


# name: (power, y given a generator, its mean, X and the exposures)
LAWS = {
    "Gamma": (2, lambda rng, m, X, w: m * rng.gamma(2, 0.5, len(m))),
    "Lognormal(1.6)": (2, lambda rng, m, X, w: m * lognormal(rng, 1.6, len(m))),
    "Pareto(1.6)": (2, lambda rng, m, X, w: m * 0.6 * rng.pareto(1.6, len(m))),
    "Spread that varies": (2, lambda rng, m, X, w: m * lognormal(rng, 0.9 + 0.4 * X[:, 0], len(m))),
    "Poisson counts": (1, lambda rng, m, X, w: rng.poisson(m * w) / w),
    "Overdispersed counts": (
        1,
        lambda rng, m, X, w: rng.poisson(m * w * lognormal(rng, 1.3, len(m))) / w,
    ),
    "Pareto(2.1) claims": (
        1.5,
        lambda rng, m, X, w: (
            claims(rng, rng.poisson(0.3 * w * m), lambda n: rng.pareto(2.1, n)) * 1.1 / (0.3 * w)
        ),
    ),
}


def draw(name, seed, n=8000):
    rng, (power, law) = np.random.default_rng(seed), LAWS[name]
    X = rng.normal(size=(n, len(COEF)))
    X[:, ::2] = X[:, ::2] > 0.4
    exposures = np.ones(n) if power == 2 else rng.uniform(0.1, 1, n)
    return X, law(rng, np.exp(X @ COEF), X, exposures), exposures


def predictions(power, X, y, w, fresh):
    """Return each method's predictions for the fresh rows."""
    plain = TweedieRegressor(power=power, link="log", alpha=0, solver="newton-cholesky", tol=1e-7)
    found = {"plain": plain.fit(X, y, w).predict(fresh)}
    plain.fit(X, np.minimum(y, np.quantile((y * w)[y > 0], 0.99) / w), w)
    found["capped"] = plain.predict(fresh) * (w @ y) / (w @ plain.predict(X))
    if power == 2:
        logs = LinearRegression().fit(X, np.log(y))
        found["log"] = np.exp(logs.predict(fresh)) * np.mean(y / np.exp(logs.predict(X)))
    return found | {"ours": CatoniTweedieRegressor(power=power).fit(X, y, w).predict(fresh)}


def accuracy():
    """Excess deviance over the plain fit's: 100 draws of 8,000 x 10."""
    excess = {}
    for name, (power, _) in LAWS.items():
        fresh = draw(name, 1000)[0]
        fits = pd.DataFrame(predictions(power, *draw(name, s), fresh) for s in range(100))
        means = np.exp(fresh @ COEF)
        excess[name] = fits.map(
            lambda p, m=means, k=power: mean_tweedie_deviance(m, p, power=k)
        ).mean()
    table = pd.DataFrame(excess).T
    return table.div(table["plain"], axis=0)


def coverage():
    """The share of 95% intervals that hold their relativity: 400 draws of 8,000 x 10."""
    shares, truth = {}, np.append(0, COEF)
    for name, (power, _) in LAWS.items():
        covered = []
        for data in (draw(name, seed) for seed in range(400)):
            table = CatoniTweedieRegressor(power=power).fit(*data).summary(*data)
            covered.append((table["lower"] < truth) & (truth < table["upper"]))
        covered = np.array(covered)
        shares[name] = {"relativities": covered[:, 1:].mean(), "base rate": covered[:, 0].mean()}
    return pd.DataFrame(shares).T


def speed():
    """Milliseconds for 500,000 rows; each solver has its default tolerance."""
    rng, n, times = np.random.default_rng(0), 500_000, {}
    chances = 1 / np.arange(1, 22) / np.sum(1 / np.arange(1, 22))
    levels = [
        sparse.eye_array(21, format="csr")[rng.choice(21, n, p=chances), 1:] for _ in range(10)
    ]
    designs = {"30 dense": rng.normal(size=(n, 30)), "200 one-hot": sparse.hstack(levels, "csr")}
    for shape, X in designs.items():
        mean, w = np.exp(X @ rng.normal(0, 0.1, X.shape[1])), rng.uniform(0.1, 1, n)
        counts = rng.poisson(0.15 * w * mean)
        amounts = claims(rng, counts, lambda size: rng.lognormal(7, 1.2, size))
        targets = {1: counts / w, 1.5: amounts / w, 2: mean * rng.lognormal(7, 1, n)}
        for power, y in targets.items():
            glm = {"power": power, "link": "log", "alpha": 0}
            models = {
                "lbfgs": TweedieRegressor(**glm, max_iter=1000),
                "newton-cholesky": TweedieRegressor(**glm, solver="newton-cholesky"),
                "alpha=0": CatoniTweedieRegressor(0, power=power),
                "default": CatoniTweedieRegressor(power=power),
            }
            spent = milliseconds([model.fit for model in models.values()], X, y, w)
            glum = {"glum": round(run_peer("time_glum", power, X, y, w))}
            times[shape, power] = glum | dict(zip(models, spent.round(), strict=True))
    return pd.DataFrame(times).T


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, coverage, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    warnings.simplefilter("ignore", ContaminationWarning)
    for part in map(parts.get, parser.parse_args().parts):
        print(f"\n{part.__doc__}\n{part().round(3).to_string()}", flush=True)
