"""
From a raw table to relativities
================================

Medical spending is zero for a fifth of the people, and huge for a few. `CatoniTweedieRegressor`
takes the table with its labels, and finds what each level multiplies the spending by. The second
plot checks its held-out predictions, band by band.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict

from sklearn_catoni import CatoniTweedieRegressor, inference
from sklearn_catoni.datasets import load_medical_spending
from sklearn_catoni.diagnostics import BandTotalsDisplay

people, spending = load_medical_spending(return_X_y=True, dummies=False)
bands = ["0-17", "18-34", "35-49", "50+"]
factors = people[["sex", "health"]].assign(
    age=pd.cut(people["xage"], [0, 18, 35, 50, 99], labels=bands, right=False),
    plan=people["coins"].gt(0).map({False: "free", True: "cost sharing"}),
    limitation=people["physlm"].gt(0.5).map({False: "no", True: "yes"}),
)
model = CatoniTweedieRegressor(power=1.5).fit(factors, spending)
table = inference.rating_table(model, factors, spending)
print(table.round(2).to_string())
print(inference.wald_test(model, factors, spending, terms="health"))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
labels = [f"{factor}: {level}" for factor, level in table.index]
left.hlines(labels, table["relativity_lower"], table["relativity_upper"])
left.plot(table["relativity"], labels, "o")
left.axvline(1, color="grey", linewidth=0.5)
left.invert_yaxis()
left.set(xscale="log", xlabel="Relativity, with its 95% interval")
left.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
left.minorticks_off()

held_out = cross_val_predict(model, factors, spending, cv=KFold(5, shuffle=True, random_state=0))
BandTotalsDisplay.from_predictions(spending, held_out, n_bands=5, ax=right)
plt.show()
