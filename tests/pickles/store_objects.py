"""Store the other objects that users keep: fits on Dask, tables and PyTorch losses.

    PYTHONPATH=tests python tests/pickles/store_objects.py FORMAT_VERSION

Run it once, on the release that introduces a format. It stores what that release has.
"""

import io
import pickle
import sys
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import torch
from stored_inputs import DASK_TABLES, LOSSES, make_summary_data, run_loss_steps

import sklearn_catoni
import sklearn_catoni.torch


def serialize_torch(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def store_losses():
    records = {}
    for name, (class_name, parameters) in LOSSES.items():
        if hasattr(sklearn_catoni.torch, class_name):
            module = getattr(sklearn_catoni.torch, class_name)(**parameters)
            run_loss_steps(module, seeds=(0, 1))
            records[name] = {
                "module": serialize_torch(module),
                "state_dict": serialize_torch(module.state_dict()),
                "next_losses": run_loss_steps(module, seeds=(2, 3, 4)),
            }
    return records


def store_tables():
    X, y = make_summary_data()
    records = {}
    for name, target in {"one target": y, "two targets": np.c_[y, -y]}.items():
        table = sklearn_catoni.CatoniRegressor().fit(X, target).summary(X, target)
        records[name] = {
            "pickle": pickle.dumps(table, 4),
            "values": table.to_dict("split"),
            "attrs": table.attrs,
            "note": table.to_string().splitlines()[-1],
        }
    return records


def store_dask_fits():
    records = {}
    for name, (parameters, make_table) in DASK_TABLES.items():
        X, y = make_table()
        model = sklearn_catoni.CatoniRegressor(**parameters).fit(da.from_array(X), da.from_array(y))
        records[name] = {
            "pickle": pickle.dumps(model, 4),
            "summary": model.summary(X, y).to_dict("list"),
            "excluded_count": int((model.weights_ == 0).sum().compute()),
        }
    return records


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    version = int(sys.argv[1])
    stored = {
        "losses": store_losses(),
        "tables": store_tables() if version >= 3 else {},
        "dask_fits": store_dask_fits() if version >= 4 else {},
    }
    Path(__file__).with_name(f"objects_{version}.pickle").write_bytes(pickle.dumps(stored, 4))
