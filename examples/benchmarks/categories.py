"""Raw tables: a motor tariff beside glum, and a panel with fixed effects beside pyfixest.

python examples/benchmarks/categories.py [tariff] [panel] [coverage]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import pyfixest
from harness import milliseconds, run_peer

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor

NOISE = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "Student-t(2)": lambda rng, size: rng.standard_t(2, size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
}


def draw_panel(firm_count, year_count, draw_noise, rng):
    """All five slopes are 1, and their columns depend on the firm's effect."""
    firms, years = np.divmod(np.arange(firm_count * year_count), year_count)
    effects = rng.normal(size=firm_count)[firms]
    X = pd.DataFrame(rng.normal(size=(len(firms), 5)) + effects[:, None] / 2, columns=[*"abcde"])
    y = X.sum(axis=1) + effects + years / 10 + draw_noise(rng, len(firms))
    return X.assign(firm=pd.Categorical(firms), year=pd.Categorical(years)), y


def time_tariff(row_count=500_000):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=row_count) for name in ("age", "value")}
    logs = 0.2 * columns["age"]
    for name, level_count in {"fuel": 2, "cover": 4, "band": 8, "make": 25, "region": 40}.items():
        columns[name] = rng.choice(level_count, row_count, p=rng.dirichlet([3] * level_count))
        logs += rng.normal(0, 0.2, level_count)[columns[name]]
    exposure = rng.uniform(0.1, 1, row_count)
    y = rng.poisson(0.15 * exposure * np.exp(logs)) * rng.lognormal(7, 1.2, row_count) / exposure
    X = pd.DataFrame(columns)
    X = X.astype(dict.fromkeys(X.select_dtypes("integer"), "category"))
    fits = [CatoniTweedieRegressor(alpha).fit for alpha in (0, "auto")]
    plain, default = milliseconds(fits, X, y, exposure)
    peer = run_peer("time_glum_on_table", 1.5, columns, y, exposure)
    print(f"tariff, in ms: glum {peer:.0f}, alpha=0 {plain:.0f}, default {default:.0f}")


def time_panel():
    X, y = draw_panel(50_000, 20, NOISE["Student-t(2)"], np.random.default_rng(0))
    table, plain = X.assign(y=y), CatoniRegressor(0)
    functions = {
        "pyfixest": lambda: pyfixest.feols(
            "y ~ a + b + c + d + e | firm + year", table, {"CRV1": "firm"}
        ),
        "alpha=0": lambda: plain.fit(X, y),
        "its summary": lambda: plain.summary(X, y, groups=X["firm"]),
        "default": lambda: CatoniRegressor().fit(X, y),
    }
    print(pd.Series(milliseconds(functions.values()), list(functions), name="ms").round())
    peer, ours = functions["pyfixest"](), functions["its summary"]()[:5]
    print("largest relative difference:", end=" ")
    print(np.abs(ours[["coef", "std_err"]].to_numpy() / np.c_[peer.coef(), peer.se()] - 1).max())


def measure_coverage(draw_count=40):
    rows = []
    for name, draw_noise in NOISE.items():
        for year_count in 2, 3, 10:
            for rng in map(np.random.default_rng, range(draw_count)):
                X, y = draw_panel(1000, year_count, draw_noise, rng)
                model, plain = (CatoniRegressor(alpha).fit(X, y) for alpha in ("auto", 0))
                tables = [model.summary(X, y, groups=each)[:5] for each in (None, X["firm"])]
                covered = [np.mean((t["lower"] < 1) & (t["upper"] > 1)) for t in tables]
                errors = [np.mean((each.coef_[:5] - 1) ** 2) for each in (model, plain)]
                rows.append([name, year_count, *covered, *errors])
    names = ["noise", "years", "coverage", "clustered", "error", "plain"]
    table = pd.DataFrame(rows, columns=names).groupby(names[:2], sort=False).mean()
    print(table.assign(error=table["error"] / table.pop("plain")).round(3))


BOARDS = {"tariff": time_tariff, "panel": time_panel, "coverage": measure_coverage}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("boards", nargs="*", default=list(BOARDS))
    warnings.simplefilter("ignore")
    for board in parser.parse_args().boards:
        BOARDS[board]()
