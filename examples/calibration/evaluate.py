"""The default fit beside its peers, on the tables that the calibration left out.

    make evaluate-outliers

A cell is a table's excess risk over that of least squares on the same rows without errors,
clipped at 1,000, as the geometric mean over the tables and kinds of error.
"""

import warnings

import numpy as np
import pandas as pd
from decisions import Population
from errors import CALIBRATION_KINDS, HELD_OUT_KINDS
from public_tables import load as load_table
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed
from tables import list_tables

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.exceptions import ContaminationWarning

MAX_RATIO, SILENT_RATIO = 1000, 10
MODELS = {
    "least squares": LinearRegression(),
    "Huber": TransformedTargetRegressor(
        make_pipeline(StandardScaler(), HuberRegressor()), transformer=StandardScaler()
    ),
    "RANSAC": RANSACRegressor(random_state=0, max_trials=30),
    "ours": CatoniRegressor(),
}


def keep_clean(X, y, truth, rng):
    pass


# name: (the kinds of error, the draws of each, the rows of a draw or None for a third)
BOARDS = {
    "no errors": ([keep_clean], 12, None),
    "kinds of the calibration": (list(CALIBRATION_KINDS), 2, None),
    "kinds left out": (HELD_OUT_KINDS, 2, None),
    "kinds left out, 30,000 rows": (HELD_OUT_KINDS, 1, 30_000),
}


def compute_risk(model, X, y, population):
    """Return the mean squared distance from the best line, and whether the fit warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ContaminationWarning)
        try:
            predictions = model.fit(X, y).predict(population.X)
        except ValueError:  # RANSAC finds no consensus on some tables with ties.
            predictions = LinearRegression().fit(X, y).predict(population.X)
    best = population.make_design(population.X, slice(None)) @ population.best
    return np.mean((predictions - best) ** 2), bool(caught)


def evaluate_table(index, name, target):
    population, records = Population(*load_table(name, target)), []
    table_size = len(population.y)
    for board, (kinds, draw_count, size) in BOARDS.items():
        for kind_index, corrupt in enumerate(kinds if table_size >= (size or 0) / 3 else []):
            for seed in range(draw_count):
                rng = np.random.default_rng([index, kind_index, seed])
                rows = rng.choice(table_size, size or min(table_size // 3, 1000), bool(size))
                X, y = population.X[rows], population.y[rows]
                record = {"clean": compute_risk(LinearRegression(), X, y, population)[0]}
                corrupt(X, y, population, rng)
                for label, model in MODELS.items():
                    record[label], has_warned = compute_risk(model, X, y, population)
                record |= {"silent": record["ours"] * (not has_warned), "warned": has_warned}
                records.append(record | {"board": board, "kind": corrupt.__name__, "table": index})
    return records


if __name__ == "__main__":
    tables = list_tables(is_held_out=True)
    jobs = (delayed(evaluate_table)(index, *pair) for index, pair in enumerate(tables))
    records = pd.DataFrame([record for part in Parallel(n_jobs=-1)(jobs) for record in part])
    means = records.groupby(["board", "kind", "table"], sort=False).mean()
    logs = np.log(means[list(MODELS)].div(means["clean"], axis=0).clip(upper=MAX_RATIO))
    print(f"{len(tables)} tables and targets")
    for keys in ["board", "kind"], ["board"]:
        table = np.exp(logs.groupby(keys, sort=False).mean())
        is_silent_loss = means["silent"] > SILENT_RATIO * means["clean"]
        table["silently over 10"] = is_silent_loss.groupby(keys, sort=False).mean()
        table["warned"] = means["warned"].groupby(keys, sort=False).mean()
        print(table.round(3).to_string())
