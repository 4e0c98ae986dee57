"""
A sparse model
==============

Ten of 500 features matter, there are 200 rows, and the noise has no variance.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LassoCV

from sklearn_catoni import CatoniRegressorCV

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 500))
coef = np.where(np.arange(500) % 50 == 25, 1.0, 0.0)
y = X @ coef + rng.standard_t(1.5, 200)

figure, axes = plt.subplots(2, figsize=(8, 5), sharex=True, sharey=True, layout="constrained")
for ax, model in zip(axes, [CatoniRegressorCV(), LassoCV(eps=0.01)], strict=True):
    error = np.sum((model.fit(X, y).coef_ - coef) ** 2)
    ax.vlines(range(500), 0, model.coef_, label="fitted")
    ax.plot(np.flatnonzero(coef), coef[coef > 0], "kx", label="true")
    ax.set(title=f"{type(model).__name__}: squared error {error:.1f}", ylabel="Coefficient")
axes[1].set_xlabel("Feature")
axes[1].legend(loc="lower right", ncols=2)
plt.show()
