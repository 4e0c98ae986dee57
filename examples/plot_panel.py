"""
A panel of firms
================

Better firms spend more on research, so a pooled fit overstates its effect. Fixed effects remove
that bias, but least squares is then at the mercy of a few profits in the wrong unit. The default
fit has neither fault.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.exceptions import ContaminationWarning

rng = np.random.default_rng(0)
firms, years = np.nonzero(rng.random((3000, 8)) < 0.6)
quality = rng.normal(size=3000)[firms]
X = pd.DataFrame({"research": quality / 2 + rng.normal(size=len(firms))})
X = X.assign(year=pd.Categorical(2018 + years, ordered=True), firm=pd.Categorical(firms))
profit = 10 + quality + 0.5 * X["research"] + years / 10 + rng.standard_t(3, len(X))
profit[rng.choice(len(X), 10, replace=False)] *= 100

fits = {
    "Pooled": (CatoniRegressor(), X.drop(columns="firm")),
    "Fixed effects, least squares": (CatoniRegressor(alpha=0), X),
    "Fixed effects": (CatoniRegressor(), X),
}
figure, ax = plt.subplots(figsize=(7, 2.5), layout="constrained")
for name, (model, features) in fits.items():
    with warnings.catch_warnings(action="ignore", category=ContaminationWarning):
        table = model.fit(features, profit).summary(features, profit, groups=X["firm"])
    ax.plot(table.loc["research", ["lower", "upper"]], [name, name], "|-", color="C0")
    ax.plot(table.at["research", "coef"], name, "o", color="C0")
print(table.round(3))
ax.axvline(0.5, color="grey", linewidth=0.8, label="True effect")
ax.margins(y=0.3)
ax.set_xlabel("Effect of research, with its 95% interval")
ax.legend()
plt.show()
