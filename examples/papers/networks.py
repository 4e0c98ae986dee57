"""Figure 3 and Table 3 of Fang, Li and Samorodnitsky: a ReLU network under Pareto noise.

    python examples/papers/networks.py [--full] [--timing]

Each method's constant is tuned on draws of its own, over the paper's grid. The paper
gives no step size, and "shape" is taken to be the tail index. All methods
take 1,000 full-batch steps with momentum.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from reproduction import finish, options, run

from sklearn_catoni.datasets import make_pareto_regression
from sklearn_catoni.torch import CatoniRisk

FUNCTIONS = {
    "Sin": torch.sin,
    "Sin_exp": lambda x: torch.sin(x) * torch.exp(x),
    "Cos_x2": lambda x: x**2 * torch.cos(x),
}
CONSTANTS = [0.05, 0.1, 0.25, 1, 2, 5, 10, 20]
TUNED = ["norm-clipped", "trimmed", "HuberLoss", "double-weighted", "double-weighted, wide"]
RATE = 0.01
METHODS = ["plain", *TUNED, 'CatoniRisk("quantile")', "CatoniRisk()"]


def make_step(method, constant, function, shape, seed, network=None):
    """Return the network, by default a new one, and a function that trains it by one step."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    X, y, coef = make_pareto_regression(2000, 1, shape=shape - 1, coef=True, random_state=seed)
    x = torch.linspace(-np.pi, np.pi, len(y))[:, None]
    y = FUNCTIONS[function](x) + torch.tensor(y - X @ coef, dtype=x.dtype)[:, None]
    network = network or torch.nn.Sequential(
        torch.nn.Linear(1, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1)
    )
    unit = ((network(x) - y) ** 2).quantile(0.95).item()
    reduce = {
        "trimmed": lambda losses: losses.clamp(max=constant * unit).mean(),
        "double-weighted": CatoniRisk(constant, scale=unit, update="double_weighted"),
        "double-weighted, wide": CatoniRisk(
            constant, scale=unit, update="double_weighted", influence="wide"
        ),
        'CatoniRisk("quantile")': CatoniRisk("quantile"),
        "CatoniRisk()": CatoniRisk(),
    }.get(method, torch.mean)
    rate = RATE * (constant / 2 if method == "norm-clipped" else 1)
    optimiser = torch.optim.SGD(network.parameters(), lr=rate, momentum=0.9)

    def step():
        optimiser.zero_grad()
        if method == "HuberLoss":
            (2 * torch.nn.functional.huber_loss(network(x), y, delta=constant)).backward()
        else:
            reduce((network(x) - y) ** 2).backward()
        if method == "norm-clipped":
            norm = torch.nn.utils.parameters_to_vector(p.grad for p in network.parameters()).norm()
            for parameter in network.parameters():
                parameter.grad /= norm
        optimiser.step()

    return network, step


def prediction_error(method, constant, function, shape, seed, n_steps):
    network, step = make_step(method, constant, function, shape, seed)
    for _ in range(n_steps):
        step()
    x = torch.randn(100, 1)
    return (network(x) - FUNCTIONS[function](x)).abs().mean().nan_to_num(np.inf).item()


def relative_times():
    """Time steps in turns, so that a slow spell of the machine hits every method."""
    methods, times = ["plain", "double-weighted", "CatoniRisk()"], {}
    for function in FUNCTIONS:
        # One network serves all, since its weights and their place in memory sway the times.
        network = make_step("plain", 1, function, 2.0, 0)[0]
        steps = [make_step(method, 1, function, 2.0, 0, network)[1] for method in methods]
        spent = np.zeros((200, len(steps)))
        for turn, column in np.ndindex(spent.shape):
            start = time.perf_counter()
            for _ in range(3):
                steps[column]()
            spent[turn, column] = time.perf_counter() - start
        times[function] = np.median(spent / spent[:, :1], axis=0)
    return pd.DataFrame(times, methods)


if __name__ == "__main__":
    args = options(__doc__, timing="print Table 3 only")
    if not args.timing:
        cases = {"function": list(FUNCTIONS), "shape": [1.2, 1.4, 1.6, 1.8, 2.0], "n_steps": [1000]}
        if not args.full:
            cases = {"function": ["Sin"], "shape": [1.2, 2.0], "n_steps": [400]}
        seeds = range(1000, 1002 if args.full else 1001)
        trials = run(prediction_error, **cases, method=TUNED, constant=CONSTANTS, seed=seeds)
        means = trials.groupby(["function", "shape", "method", "constant"])["error"].mean()
        best = means.unstack().idxmin(axis=1).to_dict()
        print(pd.Series(best).unstack().to_string())

        def tuned_error(method, function, shape, **rest):
            constant = best.get((function, shape, method), 1)
            return prediction_error(method, constant, function, shape, **rest)

        errors = run(tuned_error, **cases, method=METHODS, seed=range(50 if args.full else 3))
        table = errors.pivot_table("error", ["function", "shape"], "method", "median")[METHODS]
        print(errors.pivot_table("error", ["function", "shape"], "method").round(3).to_string())
        figure, axes = plt.subplots(1, len(cases["function"]), squeeze=False, figsize=(11, 4))
        for ax, function in zip(axes.flat, cases["function"], strict=True):
            table.loc[function].plot(ax=ax, logy=True, marker="o", title=function, legend=False)
            ax.set_ylabel("Mean absolute error, median of the draws")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        finish(table, figure, "networks")
    print("Time of a step, relative to plain descent", relative_times().round(2), sep="\n")
