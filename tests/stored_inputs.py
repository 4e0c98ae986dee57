"""The inputs behind pickles/objects_*.pickle. RandomState is the same in every numpy."""

import numpy as np

LOSSES = {
    "risk": ("CatoniRisk", {}),
    "numeric alpha": ("CatoniRisk", {"alpha": 0.2, "influence": "wide", "moment": 1.5}),
    "double-weighted": ("CatoniRisk", {"alpha": 0.2, "update": "double_weighted"}),
    "loss": ("CatoniLoss", {}),
}


def run_loss_steps(module, seeds):
    import torch

    values = []
    for seed in seeds:
        residuals = torch.tensor(np.random.RandomState(seed).standard_t(1.5, 200))
        is_risk = type(module).__name__ == "CatoniRisk"
        loss = module(residuals**2) if is_risk else module(residuals, torch.ones_like(residuals))
        values.append(float(loss))
    return values


def make_linear_table(row_count):
    rng = np.random.RandomState(0)
    X = rng.normal(size=(row_count, 3))
    return X, 30 + X @ [2, -3, 1] + rng.normal(size=row_count), rng


def make_summary_data():
    X, y, _ = make_linear_table(300)
    y[:15] += 100
    return X, y


def make_table_with_zeros():
    X, y, _ = make_linear_table(10_000)
    y[:10], y[10:500] = 1e9, 0
    return X, y


def make_table_with_leverage_and_a_segment():
    """Return a cluster of bad leverage points, beside a segment that column 1 predicts."""
    X, y, rng = make_linear_table(10_000)
    X[:100, 0] += 40
    y[100:] += 60 * ((X[100:, 1] > 1) & (rng.random_sample(9900) < 0.5))
    return X, y


DASK_TABLES = {
    "few rows": ({}, make_summary_data),
    "zeros": ({}, make_table_with_zeros),
    "zeros, stated contamination": ({"contamination": 0.01}, make_table_with_zeros),
    "leverage": ({}, make_table_with_leverage_and_a_segment),
}
