"""
From a dirty sensor table to a list of bad readings
===================================================

A pump's temperature depends on its load and on the air around it. The log has dropouts, a gauge
that reported in the wrong unit, and spikes. The fit finds them, `explain_outliers` names each
cause, and the same model then checks the next day's readings.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_catoni import CatoniRegressor
from sklearn_catoni.diagnostics import OutlierMapDisplay, explain_outliers
from sklearn_catoni.exceptions import ContaminationWarning

rng = np.random.default_rng(0)
times = pd.date_range("2026-06-01", periods=31 * 24, freq="h")
day = np.sin(2 * np.pi * (times.hour - 9) / 24)
log = pd.DataFrame(index=times.strftime("%d %b %Hh"))
log["load"] = 55 + 25 * day + rng.normal(0, 6, len(log))
log["air"] = 18 + 4 * day + rng.normal(0, 2, len(log))
log["pressure"] = 3 + log["load"] / 50 + rng.normal(0, 0.2, len(log))
noise = log["load"] / 40 * (rng.gamma(4, 0.5, len(log)) - 2)
log["temperature"] = 20 + 0.4 * log["load"] + 0.8 * log["air"] + 2 * log["pressure"] + noise
log.iloc[100:106, 1] = -99
log.iloc[400:404, 2] *= 14.5
log.iloc[[50, 333, 610, 735], 3] += [40, 65, -35, 22]
log.iloc[726, 1] = -99
history, today = log[:-24], log[-24:]
features = ["load", "air", "pressure"]

# %%
# Fit the history, and list its bad readings.
with warnings.catch_warnings(action="ignore", category=ContaminationWarning):
    model = CatoniRegressor().fit(history[features], history["temperature"])
table = explain_outliers(model, history[features], history["temperature"])
print(table.query("outlier").round(1))

# %%
# Check the new day. The intervals are wider under load, and longer above than below.
checked = explain_outliers(model, today[features], today["temperature"])
print(checked.query("outlier").round(1))
has_valid_features = ~explain_outliers(model, today[features])["outlier"].to_numpy()
intervals = model.predict_interval(today[features], confidence_level=0.99)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
OutlierMapDisplay.from_estimator(
    model, history[features], history["temperature"], n_labels=3, name="The history", ax=left
)
hours = np.arange(24)
right.fill_between(hours, *intervals.T, where=has_valid_features, alpha=0.3, label="99% interval")
right.plot(hours, today["temperature"], ".", color="grey", label="Reading")
for cause, rows in checked.reset_index().groupby("cause"):
    right.plot(rows.index, today["temperature"].iloc[rows.index], "o", label=f"Error in {cause}")
right.set(title="The new day", xlabel="Hour", ylabel="Temperature")
right.legend()
plt.show()
