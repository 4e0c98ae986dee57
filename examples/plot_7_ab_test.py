"""
An A/B test
===========

Revenue is zero for most visitors and skewed for the rest. The new checkout raises it by 10% on
average, and by more on phones. `inference.contrast` gives the average effect, and the lift,
through a pipeline with that interaction.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from sklearn_catoni import CatoniRegressor, inference

rng = np.random.default_rng(0)
n = 200_000
visitors = pd.DataFrame({"treated": rng.integers(2, size=n), "phone": rng.integers(2, size=n)})
true_lifts = {"all": 0.1, "desktop": 0.05, "phone": 0.15}
lift = np.where(visitors["phone"], true_lifts["phone"], true_lifts["desktop"])
revenue = (rng.random(n) < 0.3) * rng.lognormal(3, 1, n) * (1 + lift * visitors["treated"])

terms = PolynomialFeatures(interaction_only=True, include_bias=False)
model = make_pipeline(terms, CatoniRegressor()).fit(visitors, revenue)
print(inference.summary(model, visitors, revenue).round(3))

segments = {
    "all": visitors,
    "desktop": visitors.query("phone == 0"),
    "phone": visitors.query("phone == 1"),
}
figure, ax = plt.subplots(figsize=(6, 2.5), layout="constrained")
for name, segment in segments.items():
    tables = {"baseline": segment.assign(treated=0), "variant": segment.assign(treated=1)}
    table = inference.contrast(model, visitors, revenue, **tables)
    print(f"\n{name}\n{table.round(3)}")
    ax.plot(100 * table.loc["lift", ["lower", "upper"]], [name] * 2, color="C0")
    ax.plot(100 * table.at["lift", "estimate"], [name], "o", color="C0")
ax.plot(100 * np.array([*true_lifts.values()]), [*true_lifts], "x", color="black", label="truth")
ax.axvline(0, color="grey", linewidth=0.5)
ax.set(xlabel="lift in revenue, %, with its 95% interval")
ax.legend()
plt.show()
