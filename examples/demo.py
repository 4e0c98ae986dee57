"""Our estimators beside their peers: on a table with errors, and on heavy-tailed spending."""

import warnings

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import (
    CatoniRegressor,
    CatoniTweedieRegressor,
    GeometricMedianRegressor,
    RobustGradientRegressor,
)
from sklearn_catoni.datasets import load_medical_spending
from sklearn_catoni.exceptions import ContaminationWarning
from sklearn_catoni.metrics import catoni_scorer

# The first part has errors on purpose, and a sample of bills may hold one that dwarfs the others.
warnings.simplefilter("ignore", ContaminationWarning)
X, y = (part.to_numpy(float) for part in load_medical_spending(return_X_y=True))
ours = [CatoniRegressor(), RobustGradientRegressor(), GeometricMedianRegressor()]


def pipeline(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def compare_on_errors():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X_entered, y_entered = X.copy(), y.copy()
    y_entered[::20], X_entered[7::20, 2] = 999, -99
    print(
        f"Diabetes progression of {len(y)} patients (Efron et al., 2004). We put 999 in 5% of the"
    )
    print("targets, and -99 in 5% of the body mass indices. R² is on the true values.\n")
    print(f"{'':26}{'R²':>13}")
    print(f"{'Least squares, no errors':26}{LinearRegression().fit(X, y).score(X, y):13.2f}")
    peers = LinearRegression(), HuberRegressor(max_iter=1000), RANSACRegressor(random_state=0)
    for model in *peers, ours[0]:
        score = pipeline(model).fit(X_entered, y_entered).score(X, y)
        print(f"{type(model).__name__:26}{score:13.2f}")
    is_error = (y_entered != y) | (X_entered != X).any(axis=1)
    is_excluded = ours[0].weights_ == 0
    found, others = np.sum(is_excluded & is_error), np.sum(is_excluded & ~is_error)
    print(f"\nWe excluded {found} of the {is_error.sum()} wrong rows, and {others} others.\n")


compare_on_errors()
print(f"Yearly medical spending of {len(y):,} people (RAND Health Insurance Experiment)\n")
print("Untuned, fitted to 500 people and tested on the others, 50 times. The avoidable error is")
print("the root mean squared distance from the best line for the test people.\n")
print(f"{'':26}{'held-out R²':>13}{'avoidable error, $':>20}{'predicted / true total':>24}")
splits = list(ShuffleSplit(50, train_size=500, random_state=0).split(X))
for model in LinearRegression(), HuberRegressor(max_iter=1000), *ours, CatoniTweedieRegressor():
    figures = []
    for train, test in splits:
        predictions = pipeline(model).fit(X[train], y[train]).predict(X[test])
        best = LinearRegression().fit(X[test], y[test]).predict(X[test])
        r2 = 1 - np.mean((y[test] - predictions) ** 2) / y[test].var()
        figures.append([r2, np.mean((best - predictions) ** 2), predictions.sum() / y[test].sum()])
    r2, squared, share = np.mean(figures, axis=0)
    print(f"{type(model).__name__:26}{r2:13.3f}{np.sqrt(squared):20.0f}{share:24.2f}")

print("\nWith alpha chosen by GridSearchCV, in five-fold cross-validation on everyone.\n")
print(f"{'':26}{'RMS error, $':>13}{'predicted / true total':>24}")
folds = KFold(5, shuffle=True, random_state=0)
grid = {"model__alpha": ["auto", 0, *np.logspace(-6, 0, 7)]}
for model in ours:
    search = GridSearchCV(pipeline(model), grid, scoring=catoni_scorer, cv=folds)
    predictions = cross_val_predict(search, X, y, cv=folds)
    error, share = np.sqrt(np.mean((y - predictions) ** 2)), predictions.sum() / y.sum()
    print(f"{type(model).__name__:26}{error:13.1f}{share:24.2f}")
