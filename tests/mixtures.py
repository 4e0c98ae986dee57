"""Random populations of clean data: mixtures of column laws, mean shapes and noises."""

import numpy as np

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, rng.uniform(0.4, 1.5), n),
    "student": lambda rng, n: rng.standard_t(4, n),
    "dummy": lambda rng, n: rng.random(n) < rng.uniform(0.05, 0.5),
    "count": lambda rng, n: rng.poisson(rng.uniform(0.3, 5), n),
    "mostly zero": lambda rng, n: (rng.random(n) < 0.3) * rng.exponential(size=n),
    "two clusters": lambda rng, n: rng.normal(size=n) + 12 * (rng.random(n) < 0.15),
}
MEANS = {
    "flat": lambda index, Z: 0 * index,
    "linear": lambda index, Z: index,
    "convex": lambda index, Z: np.exp(0.6 * index.clip(max=4)),
    "saturating": lambda index, Z: np.tanh(2 * index),
    "square": lambda index, Z: index + 0.3 * index.clip(-5, 5) ** 2,
    "step": lambda index, Z: index + 4.0 * (index > np.quantile(index, 0.9)),
    "interaction": lambda index, Z: index + 2 * (Z[:, 0] > 0) * Z[:, -1],
    "wave": lambda index, Z: index + np.sin(3 * Z[:, 0]),
}
NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(-2, 2, n),
    "student": lambda rng, n: rng.standard_t(3, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "left skew": lambda rng, n: -rng.gamma(0.7, 1, n),
    "two humps": lambda rng, n: rng.normal(size=n) + 4 * (rng.random(n) < 0.3),
    "rare delays": lambda rng, n: rng.normal(size=n) + (rng.random(n) < 0.1) * rng.gamma(2, 3, n),
}
TARGETS = {
    "added": lambda rng, mean, noise: mean + noise,
    "uneven": lambda rng, mean, noise: mean + noise * np.exp(0.5 * _standardise(mean).clip(-3, 3)),
    "censored": lambda rng, mean, noise: np.maximum(mean + noise - np.median(mean + noise), 0),
    "rounded": lambda rng, mean, noise: np.rint(mean + noise),
    "rating": lambda rng, mean, noise: np.rint(4.3 + _standardise(mean + noise)).clip(1, 5),
    "amount": lambda rng, mean, noise: np.exp(_standardise(mean + noise).clip(max=4)),
    "claim": lambda rng, mean, noise: (
        (mean + noise > np.quantile(mean + noise, 0.85)) * rng.lognormal(size=len(mean))
    ),
}


def _standardise(values):
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)


def population(seed, size=40_000):
    """Return X, y, a number of rows to fit to, and a description."""
    rng = np.random.default_rng(seed)
    columns = rng.choice(list(COLUMNS), rng.choice([1, 2, 4, 8]))
    X = np.column_stack([COLUMNS[name](rng, size) for name in columns]).astype(float)
    Z = _standardise(X)
    shape, law, target = (rng.choice(list(table)) for table in (MEANS, NOISES, TARGETS))
    mean = MEANS[shape](_standardise(Z @ rng.normal(size=len(columns))), Z)
    spread = rng.choice([0.1, 0.5, 2])
    y = TARGETS[target](rng, mean, spread * NOISES[law](rng, size))
    n_rows = int(rng.choice([100, 400, 2000]))
    return X, y, n_rows, f"{n_rows} rows of {', '.join(columns)}: {shape}, {spread} {law}, {target}"


def corrupt_target(y, rng):
    """Return y with a sentinel, a wrong unit or spikes in 1 to 10% of the rows."""
    rows, corrupted = rng.random(len(y)) < rng.uniform(0.01, 0.1), y.astype(float)
    errors = [
        np.full(len(y), rng.choice([-5, 5]) * np.abs(y).max()),
        100 * y,
        y + y.std() * rng.uniform(10, 30, len(y)),
    ]
    corrupted[rows] = errors[rng.integers(3)][rows]
    return corrupted
