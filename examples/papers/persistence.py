"""Mendelson's persistence problem: least squares over an l1 ball, beside his two rates.

    python examples/papers/persistence.py [--full]

The truth lies in the unit ball, with equal weight on 20 features, and the noise is a
random sign times sigma. The rates are those of Theorems 4.5 and 4.6, without constants.
The paper has no experiment, so "full" only means more features, sizes and draws.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from reproduction import finish, options, run

from sklearn_catoni import CatoniRegressor

FEATURES = {
    "signs": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "Student-t(3)": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
}


def squared_error(features, n_rows, n_columns, sigma, seed):
    rng = np.random.default_rng(seed)
    X, truth = FEATURES[features](rng, (n_rows, n_columns)), (np.arange(n_columns) < 20) / 20
    y = X @ truth + sigma * rng.choice([-1.0, 1.0], n_rows)
    model = CatoniRegressor(0, l1_radius=1.0, fit_intercept=False).fit(X, y)
    return np.sum((model.coef_ - truth) ** 2)


def classical_rate(rows, columns):
    """Theorem 4.5. A logarithm counts as at least 1, which is where each case ends."""
    logarithm = np.log(max(columns / rows**0.5, np.e))
    return (logarithm / rows) ** 0.5 if rows <= columns**2 else columns / rows


def small_ball_rate(rows, columns, sigma):
    """Theorem 4.6."""
    intrinsic = np.log(max(columns / rows, np.e)) / rows if rows <= columns else 0
    logarithm = np.log(max(columns * sigma / rows**0.5, np.e))
    few = rows <= (columns * sigma) ** 2
    noise = sigma * (logarithm / rows) ** 0.5 if few else sigma**2 * columns / rows
    return max(intrinsic, noise)


if __name__ == "__main__":
    full = options(__doc__).full
    columns, seeds = (400, range(30)) if full else (100, range(4))
    sizes = (columns * np.array([0.125, 0.25, 0.5, 2, 4, 8, 16])).astype(int)
    sweeps = [
        ("sigma", {"n_rows": [sizes[0]], "sigma": np.logspace(-3, 0, 7)}),
        ("sigma", {"n_rows": [sizes[3]], "sigma": np.logspace(-3, 0, 7)}),
        ("n_rows", {"n_rows": sizes, "sigma": [0.5]}),
    ]
    figure, axes = plt.subplots(1, 3, figsize=(13, 4))
    tables = {}
    for ax, (varied, grid) in zip(axes, sweeps, strict=True):
        errors = run(squared_error, features=FEATURES, n_columns=[columns], seed=seeds, **grid)
        table = errors.pivot_table("error", ["n_rows", "sigma"], "features")
        table["Theorem 4.5"] = [classical_rate(rows, columns) for rows, _ in table.index]
        table["Theorem 4.6"] = [small_ball_rate(rows, columns, s) for rows, s in table.index]
        fixed = next(name for name in grid if name != varied)
        title = f"{fixed} = {grid[fixed][0]}, {columns} features"
        table.droplevel(fixed).plot(ax=ax, loglog=True, style=["o-", "s-", ":", "--"], title=title)
        tables[title] = table
    axes[0].set_ylabel("Mean squared error")
    finish(pd.concat(tables.values()), figure, "persistence")
