"""Store a fitted model of every kind, for later releases to open.

    PYTHONPATH=tests python tests/pickles/store_estimators.py FORMAT_VERSION

Run it once, on the release that introduces a format.
"""

import pickle
import sys
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
from reference import large_table

from sklearn_catoni import (
    CatoniRegressor,
    CatoniRegressorCV,
    CatoniReweightedRegressor,
    CatoniTweedieRegressor,
    CatoniTweedieRegressorCV,
    GeometricMedianRegressor,
    RobustGradientRegressor,
)
from sklearn_catoni.diagnostics import explain_outliers

MODELS = {
    "default": CatoniRegressor(),
    "stated share": CatoniRegressor(contamination=0.1),
    "numeric alpha": CatoniRegressor(0.1),
    "least squares": CatoniRegressor(0),
    "algorithm 2": CatoniRegressor(solver="gd"),
    "lasso": CatoniRegressor(l1_penalty=0.1),
    "cross-validated": CatoniRegressorCV(penalties=5),
    "robust gradient": RobustGradientRegressor(),
    "geometric median": GeometricMedianRegressor(),
    "reweighted": CatoniReweightedRegressor(CatoniRegressor(0)),
    "penalty factors": CatoniRegressor(l2_penalty=0.1, penalty_factor=[0, 1, 2]),
    "log link": CatoniTweedieRegressor(power=1),
    "cross-validated log link": CatoniTweedieRegressorCV(penalties=5),
    "two targets": CatoniRegressor(),
}

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = 25 + X @ [2, -3, 1] + rng.standard_t(3, 200)
y[:10] += 100
stored = {"X": X.tolist(), "y": y.tolist(), "models": {}}
warnings.simplefilter("ignore", UserWarning)
for name, model in MODELS.items():
    target = np.c_[y, -y] if name == "two targets" else y
    record = {"pickle": pickle.dumps(model.fit(X, target), 4), "y": target.tolist()}
    record["predictions"] = model.predict(X).tolist()
    if hasattr(model, "summary") and model.penalty is None and not model.l2_penalty:
        record["summary"] = model.summary(X, target).to_dict("list")
    stored["models"][name] = record
for name, make in {"linear": CatoniRegressor, "log link": CatoniTweedieRegressor}.items():
    for contamination in "auto", 0.05:
        large = large_table()
        model = make(contamination=contamination).fit(*map(da.from_array, large))
        record = {
            "pickle": pickle.dumps(model, 4),
            "on_dask": model.summary(*large).to_dict("list"),
        }
        record["n_set_aside"] = int((model.weights_ == 0).sum().compute())
        stored["models"][f"{name} on Dask, {contamination}"] = record
table = {"x": X[:, 0].tolist(), "level": rng.choice(["a", "b", "c"], 200).tolist()}
model = CatoniRegressor().fit(pd.DataFrame(table), y)
stored["models"]["categorical"] = {
    "pickle": pickle.dumps(model, 4),
    "table": table,
    "intervals": model.predict_interval(pd.DataFrame(table)).tolist(),
    "scores": explain_outliers(model, pd.DataFrame(table), y)["score"].tolist(),
}
Path(__file__).with_name(f"format_{sys.argv[1]}.pickle").write_bytes(pickle.dumps(stored, 4))
