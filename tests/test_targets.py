"""Several targets at once: each gets what it would get alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import draw, sets_rows_aside
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import CatoniRegressor, inference
from sklearn_catoni.diagnostics import explain_outliers
from sklearn_catoni.exceptions import ContaminationWarning


def targets(n):
    X, y, rng = draw(n)
    corrupt = X[:, 0] + rng.normal(size=n) + 1e3 * (np.arange(n) < n // 20)
    counts, costs = rng.poisson(np.exp(X[:, 1])), 1e6 * rng.lognormal(size=n)
    return X, pd.DataFrame({"heavy": y, "corrupt": corrupt, "counts": counts, "costs": costs}), rng


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"l1_penalty": 0.1}], ids=str)
@pytest.mark.parametrize("n", [300, 9000])
@pytest.mark.parametrize("is_weighted", [False, True])
@sets_rows_aside
def test_each_target_gets_its_own_fit(settings, n, is_weighted):
    X, Y, rng = targets(n)
    # These are counts for the discrete target, and relative weights for the others.
    weights = rng.integers(0, 40, n) if is_weighted else None
    model = CatoniRegressor(**settings).fit(sparse.csr_matrix(X), Y, weights)
    for place, name in enumerate(Y):
        alone = clone(model).fit(sparse.csr_matrix(X), Y[name], weights)
        for attribute in "coef_", "intercept_", "alpha_", "scale_", "risk_", "n_iter_":
            assert_array_equal(getattr(model, attribute)[place], getattr(alone, attribute))
        assert_array_equal(model.weights_[:, place], alone.weights_)
        assert_array_equal(model.outliers_[:, place], alone.outliers_)
        assert_allclose(model.predict(X)[:, place], alone.predict(X))


@sets_rows_aside
def test_tables_are_stacked_by_target():
    X, Y, _ = targets(300)
    model = pickle.loads(pickle.dumps(make_pipeline(StandardScaler(), CatoniRegressor()).fit(X, Y)))
    tables = {"baseline": X, "variant": X + 1}
    for tabulate in (
        lambda fit, y: inference.summary(fit, X, y),
        lambda fit, y: inference.contrast(fit, X, y, **tables),
        lambda fit, y: fit[-1].covariance(fit[0].transform(X), y),
    ):
        table = tabulate(model, Y)
        for name in Y:
            assert_allclose(table.loc[name], tabulate(clone(model).fit(X, Y[name]), Y[name]))
    table = inference.summary(model, X, Y)
    assert table.attrs["by_target"]["corrupt"]["n_set_aside"] == 15
    assert "for 1 of 4 targets" in table.to_string()
    with pytest.raises(ValueError, match=r"shape \(n_samples, 4\)"):
        inference.summary(model, X, Y["heavy"])


def test_many_targets_share_one_warning():
    X, Y, _ = targets(300)
    with pytest.warns(
        ContaminationWarning, match="For 2 of 5 targets, such as 'corrupt'"
    ) as caught:
        CatoniRegressor().fit(X, Y.assign(again=-Y["corrupt"]))
    assert len(caught) == 1


def test_one_column_keeps_its_axis_and_warm_starts_follow_their_targets():
    X, Y, _ = targets(300)
    assert CatoniRegressor().fit(X, Y[["heavy"]]).predict(X).shape == (300, 1)
    model = CatoniRegressor(0.1, warm_start=True).fit(X, Y)
    assert model.fit(X, Y).n_iter_.max() <= 2
    with pytest.raises(ValueError, match="4 targets"):
        model.fit(X, Y["heavy"])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_nan_marks_a_row_that_is_missing_for_one_target(is_weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 2)), rng.uniform(1, 2, 300) if is_weighted else None
    Y = pd.DataFrame(X[:, :1] + rng.standard_t(4, (300, 3)), columns=["old", "new", "other"])
    Y.loc[:99, "new"] = np.nan
    model = CatoniRegressor().fit(X, Y, weights)
    table, scores = model.summary(X, Y, weights), []
    for name, y in Y.items():
        rows = y.notna().to_numpy()
        data = X[rows], y[rows], weights[rows] if is_weighted else None
        single = CatoniRegressor().fit(*data)
        assert_allclose(table.loc[name], single.summary(*data), rtol=1e-6, atol=1e-12)
        scores.append(single.score(*data))
    assert model.score(X, Y, weights) == pytest.approx(np.mean(scores))
    assert not model.outliers_[:100, 1].any()
    assert not explain_outliers(model, X, Y).loc["new", "outlier"][:100].any()
    with pytest.raises(ValueError, match="Target 'new' of y is NaN in every row"):
        model.fit(X[:100], Y[:100])
