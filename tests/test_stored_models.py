"""Models that earlier releases pickled still open, whole. The scripts in pickles/ made them."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import large_table, sets_rows_aside
from sklearn.base import clone
from stored_inputs import DASK_TABLES, LOSSES, make_summary_data, run_loss_steps

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor, _serialization
from sklearn_catoni.diagnostics import explain_outliers

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    sets_rows_aside,
]

FORMATS = {
    path.stem: pickle.loads(path.read_bytes())
    for path in sorted(Path(__file__).with_name("pickles").glob("format_*.pickle"))
}


OBJECTS = {
    path.stem: pickle.loads(path.read_bytes())
    for path in sorted(Path(__file__).with_name("pickles").glob("objects_*.pickle"))
}


def parametrize_objects(section):
    cases = [
        pytest.param(name, record, id=f"{version}: {name}")
        for version, stored in OBJECTS.items()
        for name, record in stored[section].items()
    ]
    return pytest.mark.parametrize(("name", "record"), cases)


def load_twice(data):
    """Load a pickle, store it in the current format, check its names, and load that."""
    names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(module)
            return super().find_class(module, name)

    loaded = RecordingUnpickler(io.BytesIO(pickle.dumps(pickle.loads(data)))).load()
    assert not [name for name in names if "._solver" in name or name.endswith("._tables")]
    return loaded


def stored_models(having):
    cases = [
        pytest.param(
            np.array(stored["X"]),
            np.array(record.get("y", stored["y"])),
            record,
            id=f"{version}: {name}",
        )
        for version, stored in FORMATS.items()
        for name, record in stored["models"].items()
        if having in record
    ]
    return pytest.mark.parametrize(("X", "y", "record"), cases)


@stored_models(having="predictions")
def test_it_predicts_the_same_and_can_be_refitted(X, y, record):
    model = load_twice(record["pickle"])
    assert_allclose(model.predict(X), record["predictions"], rtol=1e-12)
    assert model.weights_.shape == model.outliers_.shape == y.shape
    assert type(model).__name__ in repr(model)
    # Up to format 4 the log link kept the ten shifted rows, which the detector excludes.
    kept_errors = isinstance(model, CatoniTweedieRegressor) and model.weights_[:10].all()
    refit = clone(model).set_params(contamination=0) if kept_errors else clone(model)
    assert_allclose(refit.fit(X, y).predict(X), record["predictions"], atol=0.5)


@stored_models(having="summary")
def test_it_gives_a_summary(X, y, record):
    table, expected = load_twice(record["pickle"]).summary(X, y), pd.DataFrame(record["summary"])
    assert_allclose(table["coef_"], expected.get("coef_", expected["coef"]), rtol=1e-12)
    # The automatic fits of format 1 now get the wider errors of least squares.
    assert_allclose(table["std_err"], expected["std_err"], rtol=0.4)


@stored_models(having="intervals")
def test_it_keeps_its_levels_and_its_profile(X, y, record):
    model, table = load_twice(record["pickle"]), pd.DataFrame(record["table"])
    assert_allclose(model.predict_interval(table), record["intervals"])
    assert_allclose(explain_outliers(model, table, y)["score"], record["scores"])


def assert_same_fit_and_errors(table, stored):
    """Before 0.6.0, ``coef`` was the model's own, and the interval was stretched to hold it."""
    assert_allclose(table["coef_"], stored.get("coef_", stored["coef"]), rtol=1e-12)
    assert_allclose(table["std_err"], stored["std_err"], rtol=1e-3, atol=1e-9)


@stored_models(having="on_dask")
def test_a_fit_on_dask_still_knows_the_rows_that_it_set_aside(X, y, record):
    table = load_twice(record["pickle"]).summary(*large_table())
    assert table.attrs["n_set_aside"] == record["n_set_aside"] > 0
    assert_same_fit_and_errors(table, record["on_dask"])


@parametrize_objects("dask_fits")
def test_each_kind_of_rule_selects_the_same_rows(name, record):
    table = load_twice(record["pickle"]).summary(*DASK_TABLES[name][1]())
    assert table.attrs["n_set_aside"] == record["excluded_count"] > 0
    assert_same_fit_and_errors(table, record["summary"])


@parametrize_objects("tables")
def test_a_table_keeps_its_values_and_its_note(name, record):
    table = load_twice(record["pickle"])
    assert table.to_dict("split") == record["values"]
    assert table.attrs == record["attrs"]
    assert table.to_string().splitlines()[-1] == record["note"]


@parametrize_objects("losses")
def test_a_loss_continues_from_a_module_or_a_state_dict(name, record):
    torch = pytest.importorskip("torch")
    module = torch.load(io.BytesIO(record["module"]), weights_only=False)
    # The "auto" of formats 1 and 2 is now "quantile".
    alpha = {"alpha": module.alpha} if hasattr(module, "alpha") else {}
    new_module = type(module)(**LOSSES[name][1] | alpha)
    new_module.load_state_dict(torch.load(io.BytesIO(record["state_dict"])))
    for loss in load_twice(pickle.dumps(module)), new_module:
        assert_allclose(run_loss_steps(loss, seeds=(2, 3, 4)), record["next_losses"], rtol=1e-9)


def test_a_wrapper_of_format_1_keeps_the_attributes_of_its_inner_model():
    model = load_twice(FORMATS["format_1"]["models"]["reweighted"]["pickle"])
    assert not hasattr(model, "slope_")
    assert_allclose(model.coef_, model.estimator_.estimator.coef_)


def test_a_later_format_is_refused(monkeypatch):
    model = CatoniRegressor().fit(*make_summary_data())
    with monkeypatch.context() as patch:
        patch.setattr(_serialization, "FORMAT_VERSION", 99)
        data = pickle.dumps(model)
    with pytest.raises(ValueError, match="stored in format 99"):
        pickle.loads(data)


@pytest.mark.parametrize("name", ["default", "two targets", "log link"])
def test_intervals_of_a_model_without_a_profile_ask_for_a_refit(name):
    model = load_twice(FORMATS["format_5"]["models"][name]["pickle"])
    with pytest.raises(ValueError, match="needs a refit"):
        model.predict_interval(FORMATS["format_5"]["X"])
