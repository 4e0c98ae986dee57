"""
Skewed costs
============

A cost is its mean times a skewed factor. Over many samples, least squares is right on
average but erratic, and Huber is steady but too low.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

from sklearn_catoni import CatoniRegressor

rng = np.random.default_rng(0)
models = [LinearRegression(), HuberRegressor(), CatoniRegressor()]
figure, axes = plt.subplots(1, 3, figsize=(10, 3.5), sharey=True, layout="constrained")
ends = np.array([[0.0], [1.0]])
for _ in range(60):
    X = rng.uniform(size=(1000, 1))
    y = (1 + 2 * X[:, 0]) * 0.8 * rng.pareto(1.8, 1000)
    for ax, model in zip(axes, models, strict=True):
        ax.plot(ends, model.fit(X, y).predict(ends), color="C0", alpha=0.3)
for ax, model in zip(axes, models, strict=True):
    ax.plot(ends, 1 + 2 * ends, "k--", label="true mean")
    ax.set(title=type(model).__name__, xlabel="x", ylim=(0, 6))
axes[0].set_ylabel("Fitted cost")
axes[0].legend()
plt.show()
