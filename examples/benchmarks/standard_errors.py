"""How often a standard error is far too small, on small resamples of 224 public tables.

    python examples/benchmarks/standard_errors.py [ROW_COUNT ...] [--step K]

A slope's true error is the standard deviation of its estimates over the resamples. Ours counts as
collapsed if it is under a quarter of that, in a resample where the HC3 error of least squares is at
least half of its own true one. Of each table, at most a fifth as many columns as rows are used.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from public_tables import TABLES, load
from sklearn.utils.parallel import Parallel, delayed

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.exceptions import ContaminationWarning

RESAMPLE_COUNT = 20


def compute_error_ratios(X, y, row_count, alpha):
    """Return each resample's standard errors over the true ones, and whether it drew a warning."""
    tables, is_warned = [], []
    for rng in map(np.random.default_rng, range(RESAMPLE_COUNT)):
        rows = rng.integers(len(y), size=row_count)
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = CatoniRegressor(alpha).fit(X[rows], y[rows]).summary(X[rows], y[rows])
        is_warned.append(any(each.category is ContaminationWarning for each in caught))
        tables.append(table[["coef", "std_err"]].to_numpy()[1:].T)
    estimates, errors = np.swapaxes(tables, 0, 1)
    return errors / np.maximum(np.std(estimates, axis=0), 1e-300), np.array(is_warned)


def count_collapses(line, row_count):
    X, y = load(*line.split("\t"))
    (ours, is_warned), (plain, _) = (
        compute_error_ratios(X[:, : row_count // 5], y, row_count, alpha) for alpha in ("auto", 0)
    )
    is_collapsed = (ours < 0.25) & (plain >= 0.5)
    return is_collapsed.sum(), is_collapsed[~is_warned].sum(), np.sum(plain >= 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("row_counts", nargs="*", type=int, default=[30, 60, 120, 250])
    parser.add_argument("--step", type=int, default=1, help="use every K-th table")
    arguments = parser.parse_args()
    lines = TABLES[:: arguments.step]
    for row_count in arguments.row_counts:
        counts = Parallel(n_jobs=-1)(delayed(count_collapses)(line, row_count) for line in lines)
        table = pd.DataFrame(counts, lines, ["collapsed", "silently", "sound"])
        print(table.nlargest(6, "collapsed").to_string())
        collapsed, silently, _ = table.sum() / table["sound"].sum()
        print(f"{row_count} rows: {collapsed:.2%} collapsed, {silently:.2%} without a warning")
