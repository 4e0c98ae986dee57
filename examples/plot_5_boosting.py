"""
Robust boosting
===============

With squared error, boosting chases the tail. With absolute error it finds the median,
which skewed noise puts below the mean. The wrapper avoids both.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from sklearn_catoni import CatoniReweightedRegressor

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (3000, 1))
y = 2 * np.sin(X[:, 0]) + rng.lognormal(0, 1.5, 3000) - np.exp(1.5**2 / 2)
grid = np.linspace(0, 10, 400)[:, None]

figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
for name, model in {
    "squared error": HistGradientBoostingRegressor(),
    "absolute error": HistGradientBoostingRegressor(loss="absolute_error"),
    "wrapped": CatoniReweightedRegressor(HistGradientBoostingRegressor()),
}.items():
    ax.plot(grid, model.fit(X, y).predict(grid), label=name, linewidth=1)
ax.plot(grid, 2 * np.sin(grid), "k--", label="true mean")
ax.set(xlabel="x", ylabel="Prediction")
ax.legend(ncols=4)
plt.show()
