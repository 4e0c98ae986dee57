"""Simulated populations without errors. Each function returns X and y, and perhaps weights."""

import numpy as np
from errors import draw_log_uniform

COLUMN_LAWS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.uniform(size=n),
    lambda rng, n: rng.lognormal(0, draw_log_uniform(rng, 0.3, 2.5), n),
    lambda rng, n: rng.standard_t(rng.uniform(2.5, 6), n),
    lambda rng, n: rng.random(n) < draw_log_uniform(rng, 0.01, 0.5),
    lambda rng, n: rng.poisson(draw_log_uniform(rng, 0.3, 10), n),
    lambda rng, n: (rng.random(n) < 0.3) * rng.exponential(size=n),
    lambda rng, n: (
        rng.normal(size=n) + rng.uniform(5, 20) * (rng.random(n) < rng.uniform(0.03, 0.3))
    ),
]
NOISE_LAWS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.uniform(-2, 2, n),
    lambda rng, n: rng.laplace(size=n),
    lambda rng, n: rng.standard_t(draw_log_uniform(rng, 1, 6), n),
    lambda rng, n: rng.lognormal(0, rng.uniform(0.4, 2), n),
    lambda rng, n: rng.pareto(rng.uniform(1.4, 3), n),
    lambda rng, n: rng.gamma(draw_log_uniform(rng, 0.15, 2), 1, n),
    lambda rng, n: rng.choice([-1, 1], n) * (1 + rng.pareto(rng.uniform(1.5, 3), n)),
    lambda rng, n: rng.normal(size=n) + rng.uniform(3, 5) * (rng.random(n) < rng.uniform(0.1, 0.4)),
    lambda rng, n: (
        rng.normal(size=n)
        + (rng.random(n) < rng.uniform(0.04, 0.2)) * rng.exponential(rng.uniform(3, 14), n)
    ),
]
MEAN_SHAPES = [
    lambda rng, index, Z: index,
    lambda rng, index, Z: np.exp(rng.uniform(0.3, 1) * index.clip(max=5)),
    lambda rng, index, Z: np.tanh(2 * index),
    lambda rng, index, Z: index + 0.3 * index.clip(-6, 6) ** 2,
    lambda rng, index, Z: np.log(index - index.min() + draw_log_uniform(rng, 0.1, 2)),
    lambda rng, index, Z: np.maximum(index - np.quantile(index, rng.uniform(0.5, 0.9)), 0),
    lambda rng, index, Z: index + 2 * (Z[:, 0] > rng.uniform(0, 1)) * Z[:, -1],
    lambda rng, index, Z: index + np.sin(3 * Z[:, 0]),
]


def standardize(values):
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)


def draw_columns(rng, n, law_count=None):
    """Draw columns of one law among the first `law_count`, or else of any laws."""
    column_count = int(draw_log_uniform(rng, 1, 9 if rng.random() < 0.9 else 50))
    laws = rng.integers(law_count or len(COLUMN_LAWS), size=1 if law_count else column_count)
    columns = [COLUMN_LAWS[law](rng, n) for law in np.resize(laws, column_count)]
    return np.column_stack(columns).astype(float)


def draw_index(rng, X):
    return standardize(standardize(X) @ rng.normal(size=X.shape[1]))


def draw_noise(rng, n):
    noise = NOISE_LAWS[rng.integers(len(NOISE_LAWS))](rng, n)
    return noise / np.mean(np.abs(noise - np.median(noise)))


def draw_amounts(rng, n):
    """Draw positive factors of mean about 1."""
    amounts = [
        rng.gamma(draw_log_uniform(rng, 0.5, 20), 1, n),
        rng.lognormal(0, rng.uniform(0.2, 1.7), n),
        rng.pareto(rng.uniform(1.5, 3), n),
    ][rng.integers(3)]
    return amounts / amounts.mean()


def draw_gaussian_line(rng, n):
    X = draw_columns(rng, n, law_count=2)
    return X, draw_log_uniform(rng, 0.3, 40) * draw_index(rng, X) + rng.normal(size=n)


def draw_laboratory_table(rng, n):
    """A few correlated and perhaps rounded settings, and a response with plain noise."""
    X = rng.normal(size=(n, rng.integers(1, 5))) + rng.uniform(0, 1.5) * rng.normal(size=(n, 1))
    X = np.exp(0.35 * X) if rng.random() < 0.4 else X
    signal = draw_log_uniform(rng, 3, 15) if rng.random() < 0.7 else rng.uniform(0, 1)
    X = np.rint(standardize(X) * rng.choice([2, 3, 30], X.shape[1]))
    y = signal * draw_index(rng, X) + rng.normal(size=n)
    return X, np.rint(y) if signal > 3 and rng.random() < 0.4 else y


def draw_line(rng, n):
    X = draw_columns(rng, n, law_count=rng.choice([1, 4, 0]))
    index = draw_index(rng, X)
    spread = np.exp((rng.random() < 0.25) * rng.uniform(0.3, 0.8) * index.clip(-4, 4))
    return X, draw_log_uniform(rng, 0.2, 30) * index + spread * draw_noise(rng, n)


def draw_curve(rng, n):
    X = draw_columns(rng, n, law_count=rng.choice([3, 0]))
    mean = MEAN_SHAPES[rng.integers(len(MEAN_SHAPES))](rng, draw_index(rng, X), standardize(X))
    y = standardize(mean) + draw_log_uniform(rng, 0.01, 2) * draw_noise(rng, n)
    censored = np.maximum(y - np.quantile(y, rng.uniform(0.1, 0.8)), 0)
    return X, [y, y, y, np.rint(y), censored, np.exp(standardize(y).clip(max=4))][rng.integers(6)]


def draw_clusters(rng, n):
    """Two kinds of unit lie apart in a column, and no line has the mean of both."""
    X = draw_columns(rng, n)
    X[:, 0] = rng.normal(size=n)
    index = draw_index(rng, X)
    is_member = rng.random(n) < rng.uniform(0.1, 0.4)
    X[:, 0] += rng.uniform(6, 16) * is_member
    mean = index + rng.choice([-1, 1]) * rng.uniform(1.5, 4) * is_member
    if rng.random() < 0.6:
        return X, np.exp(rng.uniform(0.3, 0.7) * mean.clip(-6, 6)) * draw_amounts(rng, n)
    return X, mean + draw_log_uniform(rng, 0.3, 2) * draw_noise(rng, n)


def draw_polynomial(rng, n):
    x = standardize(COLUMN_LAWS[rng.integers(3)](rng, n))
    mean = [x, np.sin(x), np.tanh(rng.uniform(1, 3) * x)][rng.integers(3)]
    noise = draw_log_uniform(rng, 0.002, 0.3) * rng.normal(size=n)
    return x[:, None] ** np.arange(1, rng.integers(3, 11)), mean + noise


def draw_costs(rng, n):
    X = draw_columns(rng, n)
    mean = np.exp(rng.uniform(0, 1) * draw_index(rng, X).clip(-4, 4))
    rates = draw_log_uniform(rng, 0.03, 5) * mean
    has_claim = rng.random(n) < (1 if rng.random() < 0.5 else draw_log_uniform(rng, 0.03, 0.95))
    if rng.random() < 0.25:
        return X, 1.0 * rng.poisson(rates * (draw_amounts(rng, n) if rng.random() < 0.5 else 1))
    return X, has_claim * mean * draw_amounts(rng, n)


def draw_sizes(rng, n):
    """A target in proportion to a size, of which a few are far larger."""
    is_large = rng.random(n) < draw_log_uniform(rng, 0.01, 0.2)
    size = rng.lognormal(0, rng.uniform(0.2, 1.2), n) * draw_log_uniform(rng, 1, 200) ** is_large
    return size[:, None], size * draw_amounts(rng, n)


def draw_range(rng, X):
    """Return a mask of a range of the first column, which may become discrete."""
    if rng.random() < 0.6:
        X[:, 0] = rng.integers(draw_log_uniform(rng, 2, 30), size=len(X))
    width = draw_log_uniform(rng, 0.03, 0.4)
    first = rng.choice([0, rng.random(), 1]) * (1 - width)
    low, high = np.quantile(X[:, 0], [first, min(first + width, 1)])
    return (low <= X[:, 0]) & (X[:, 0] <= high)


def draw_segment(rng, n, inside=1.0, outside=0.0):
    """The mean jumps in a range of one column."""
    X, y = (draw_gaussian_line if rng.random() < 0.6 else draw_line)(rng, n)
    is_member = rng.random(n) < np.where(draw_range(rng, X), inside, outside)
    jumps = (
        y.std() * draw_log_uniform(rng, 2, 60) * (draw_amounts(rng, n) if rng.random() < 0.4 else 1)
    )
    return X, y + rng.choice([-1, 1]) * is_member * jumps


def draw_upsell(rng, n):
    """A large purchase is more frequent in a range of one column."""
    inside = draw_log_uniform(rng, 0.15, 0.7)
    return draw_segment(rng, n, inside, inside / 8 * (rng.random() < 0.5))


def draw_heavy_tail(rng, n):
    """The data that the library is for: a line, and a genuine tail with no gap."""
    X = draw_columns(rng, n, law_count=rng.choice([1, 1, 2, 0]))
    index, kind = draw_index(rng, X), rng.integers(6)
    if kind < 2:
        mean = np.exp(rng.uniform(0, 0.6) * index.clip(-4, 4))
        return X, mean * draw_amounts(rng, n) * (rng.random(n) < draw_log_uniform(rng, 0.05, 3))
    if kind < 4:
        noise = rng.standard_t(draw_log_uniform(rng, 0.9, 3), n)
    else:
        noise = NOISE_LAWS[rng.choice([4, 4, 5, 5, 7])](rng, n)
        noise -= noise.mean()
        noise *= np.sign(index) if rng.random() < 0.25 else 1  # Opposite skews.
    return X, draw_log_uniform(rng, 0.01, 10) * index + noise


def draw_wide_heavy_tail(rng, n):
    """More columns than the detector inspects, and noise that is partly normal."""
    X = rng.normal(size=(n, int(draw_log_uniform(rng, 13, 120))))
    noise = rng.standard_t(draw_log_uniform(rng, 0.9, 3), n)
    noise += (rng.random() < 0.5) * draw_log_uniform(rng, 0.3, 3) * rng.normal(size=n)
    return X, draw_log_uniform(rng, 0.3, 8) * draw_index(rng, X) + noise


def draw_skewed_arms(rng, n):
    """Two arms whose noise is skewed in opposite directions, or that have rare long delays."""
    X = np.column_stack([rng.integers(2, size=n), draw_columns(rng, n, law_count=2)])
    signal = draw_log_uniform(rng, 0.01, 5) * draw_index(rng, X)
    if rng.random() < 0.5:
        return X, signal + NOISE_LAWS[-1](rng, n)
    noise = draw_amounts(rng, n) - 1
    return X, signal + (2 * X[:, 0] - 1) * noise


def draw_prices(rng, n):
    """Price tiers, a flat fee with a meter, multiples of a price, or losses up to a limit."""
    X = rng.integers(2, size=(n, rng.integers(1, 3))).astype(float)
    odds = rng.random(n) + max(rng.uniform(-0.03, 0.08), 0) * X[:, 0]
    is_top = odds > np.quantile(odds, 1 - draw_log_uniform(rng, 0.02, 0.3))
    prices = np.cumprod(rng.uniform(1.5, 6, 4)) * [rng.random() < 0.5, 1, 1, 1]
    kind = rng.integers(5)
    if kind == 0:
        return X, prices[np.searchsorted(np.sort(rng.random(rng.integers(1, 3))), odds) + is_top]
    if kind == 1:
        return X, 10 + 10 * X[:, -1] + is_top * 40 * draw_amounts(rng, n)
    if kind == 2:
        price = rng.uniform(5, 50, n)
        return price[:, None], price * (1 + rng.poisson(draw_log_uniform(rng, 0.1, 1), n))
    return X, np.where(
        is_top, 1 - (rng.random() < 0.5) * 0.1 * rng.random(n), rng.beta(1, rng.uniform(3, 14), n)
    )


def draw_location(rng, n):
    return np.empty((n, 0)), (draw_amounts if rng.random() < 0.5 else draw_noise)(rng, n)


def draw_weighted(rng, n):
    """Readings with their precisions, or claim rates with their exposures."""
    if rng.random() < 0.4:
        X, exposure = draw_columns(rng, n), rng.uniform(0.003, 1, n)
        counts = rng.poisson(exposure * draw_log_uniform(rng, 0.1, 3))
        return X, counts * draw_amounts(rng, n) / exposure, exposure
    x = np.exp(rng.uniform(0, rng.uniform(2, 7), n))
    return x[:, None], 2 * x * (1 + draw_log_uniform(rng, 0.01, 0.2) * rng.normal(size=n)), x**-2


# The number of populations of each kind.
POPULATIONS = {
    draw_gaussian_line: 350,
    draw_line: 500,
    draw_curve: 450,
    draw_clusters: 80,
    draw_polynomial: 150,
    draw_costs: 350,
    draw_sizes: 150,
    draw_segment: 220,
    draw_upsell: 60,
    draw_prices: 280,
    draw_location: 100,
    draw_weighted: 80,
}
