"""
Beside HuberRegressor, on real spending
=======================================

People are sorted into ten groups by how much least squares expects them to spend. Huber's
held-out predictions follow the typical person, and miss two thirds of the money.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.datasets import load_medical_spending

X, y = load_medical_spending(return_X_y=True)
folds = KFold(5, shuffle=True, random_state=0)
huber = make_pipeline(StandardScaler(), HuberRegressor(max_iter=1000))
table = pd.DataFrame(
    {
        "Actual": y,
        "CatoniRegressor": cross_val_predict(CatoniRegressor(), X, y, cv=folds),
        "HuberRegressor": cross_val_predict(huber, X, y, cv=folds),
    }
)
groups = pd.qcut(cross_val_predict(LinearRegression(), X, y, cv=folds), 10, labels=False) + 1
labels = {
    name: f"{name}: {total / y.sum():.0%} of the total" for name, total in table.sum().items()
}
ax = (
    table.groupby(groups)
    .mean()
    .rename(columns=labels)
    .plot(style=["ko", "C0-", "C1--"], figsize=(7, 4))
)
ax.set(xlabel="Tenths of the people, by expected spending", ylabel="Mean yearly spending, $")
plt.tight_layout()
plt.show()
