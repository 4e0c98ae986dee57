"""The figures of the manual's page on PyTorch.

    python examples/benchmarks/pytorch.py [errors] [totals] [classes] [times]

A network with 64 hidden units takes 1,500 Adam steps on shuffled batches of 128, at a
rate that falls from 0.01 to zero. Nothing is tuned.
"""

import sys
import time

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from sklearn_catoni.torch import CatoniLoss, CatoniRisk

N_ROWS, N_DRAWS = 5000, 5


def reduced(risk, loss=functional.mse_loss):
    return lambda predictions, targets: risk(loss(predictions, targets, reduction="none"))


LOSSES = {
    "MSELoss": nn.MSELoss,
    "HuberLoss": nn.HuberLoss,
    "CatoniLoss": CatoniLoss,
    "CatoniRisk()": lambda: reduced(CatoniRisk()),
    'CatoniRisk("quantile")': lambda: reduced(CatoniRisk("quantile")),
}
NOISES = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "Student-t(3)": lambda rng, n: rng.standard_t(3, n),
    "Student-t(1.3)": lambda rng, n: rng.standard_t(1.3, n),
}
FACTORS = {
    "lognormal(0.3)": lambda rng, n: rng.lognormal(-(0.3**2) / 2, 0.3, n),
    "lognormal(1)": lambda rng, n: rng.lognormal(-1 / 2, 1, n),
    "90% zeros": lambda rng, n: 10 * (rng.random(n) < 0.1) * rng.lognormal(-1 / 2, 1, n),
}


def make_network(n_hidden=64):
    return nn.Sequential(nn.Linear(3, n_hidden), nn.ReLU(), nn.Linear(n_hidden, 1))


def fit(loss, X, y, n_steps=1500, batch_size=128):
    """Train a new network, and return its predictions for X."""
    torch.manual_seed(0)
    X, y = torch.tensor(X).float(), torch.tensor(y).float()[:, None]
    network = make_network()
    optimiser = torch.optim.Adam(network.parameters())
    for rate in np.linspace(0.01, 0, n_steps):
        rows = torch.randint(len(y), (batch_size,))
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        loss(network(X[rows]), y[rows]).backward()
        optimiser.step()
    return network(X).detach().numpy()[:, 0]


def draws():
    for seed in range(N_DRAWS):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(N_ROWS, 3))
        yield rng, X, np.sin(2 * X[:, 0]) + X[:, 1] / 2


def errors():
    """Root mean squared distance from the true function; median of the draws."""
    records = []
    for rng, X, signal in draws():
        for noise, draw in NOISES.items():
            y = signal + draw(rng, N_ROWS)
            for name, loss in LOSSES.items():
                records.append((noise, name, np.mean((fit(loss(), X, y) - signal) ** 2) ** 0.5))
    table = pd.DataFrame(records, columns=["noise", "loss", "error"])
    return table.pivot_table("error", "loss", "noise", "median", sort=False)


def totals():
    """Predicted over actual total, overall and by thirds of the true mean; mean of the draws."""
    records = []
    for rng, X, signal in draws():
        thirds = np.array_split(signal.argsort(), 3)
        for noise, draw in FACTORS.items():
            y = np.exp(signal) * draw(rng, N_ROWS)
            for name, loss in LOSSES.items():
                predictions = fit(loss(), X, y)
                bands = [predictions[rows].sum() / y[rows].sum() for rows in thirds]
                records.append((noise, name, predictions.sum() / y.sum(), *bands))
    table = pd.DataFrame(records, columns=["noise", "loss", "all", "low", "middle", "high"])
    return table.groupby(["noise", "loss"], sort=False).mean()


def classes():
    """Mean probability over the class's share, for one logit on 3,000 batches of 256."""
    table = {}
    for alpha in "auto", "quantile":
        for share in 0.05, 0.01, 0.001:
            torch.manual_seed(0)
            y = (torch.arange(100_000) < 100_000 * share).float()
            loss = reduced(CatoniRisk(alpha), functional.binary_cross_entropy_with_logits)
            logit = torch.zeros(1, requires_grad=True)
            optimiser, path = torch.optim.Adam([logit], 0.05, betas=(0.9, 0.99)), []
            for _ in range(3000):
                optimiser.zero_grad()
                loss(logit.expand(256), y[torch.randint(len(y), (256,))]).backward()
                optimiser.step()
                path.append(logit.sigmoid().item())
            table[alpha, share] = np.mean(path[1000:]) / share
    return pd.Series(table).unstack()


def times():
    """Time of a step over MSELoss's, taken in turns; median of 300 turns."""
    table = {}
    for n_hidden, batch_size in (64, 128), (128, 2000), (1024, 512):
        network, losses = make_network(n_hidden), [loss() for loss in LOSSES.values()]
        optimiser = torch.optim.Adam(network.parameters())
        X, y = torch.randn(batch_size, 3), torch.randn(batch_size, 1)
        spent = np.zeros((300, len(losses)))
        for turn, column in np.ndindex(spent.shape):
            start = time.perf_counter()
            for _ in range(3):
                optimiser.zero_grad()
                losses[column](network(X), y).backward()
                optimiser.step()
            spent[turn, column] = time.perf_counter() - start
        table[f"{n_hidden} units, {batch_size} rows"] = np.median(spent / spent[:, :1], axis=0)
    return pd.DataFrame(table, list(LOSSES))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for measure in errors, totals, classes, times:
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(measure.__doc__, measure().round(3).to_string(), sep="\n", end="\n\n", flush=True)
