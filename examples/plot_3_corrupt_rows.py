"""
Corrupt rows
============

A tenth of the rows have a wrong target, and a tenth a wrong feature. The default fit sets
both groups aside, warns that it did, and shows which they were.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.diagnostics import RowWeightsDisplay

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 1))
y = 2 * X[:, 0] + rng.normal(size=300)
y[:30] += 15
X[30:60] += 10

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(X, y, ".", color="grey")
ends = np.array([[-3.0], [8.0]])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = CatoniRegressor().fit(X, y)
print(caught[0].message)
for fit in model, HuberRegressor().fit(X, y), LinearRegression().fit(X, y):
    left.plot(ends, fit.predict(ends), label=type(fit).__name__)
left.set(xlabel="x", ylabel="y")
left.legend()
RowWeightsDisplay.from_estimator(model, X, y, ax=right)
print(model.summary(X, y).round(2))
plt.show()
