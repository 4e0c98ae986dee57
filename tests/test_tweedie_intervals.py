import numpy as np
import pandas as pd
import pytest
from amounts import BASE, COEF, POWERS, amounts
from numpy.testing import assert_allclose
from reference import with_ones
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor, inference


@pytest.mark.parametrize("power", POWERS)
def test_the_plain_fit_has_the_textbook_hc3_sandwich(power):
    X, y, w = amounts(500, power)
    offset = 0.1 * X[:, 1] ** 2
    model = CatoniTweedieRegressor(0, power=power, tol=1e-9).fit(X, y, w, offset)
    means, columns = model.predict(X, offset), with_ones(X)
    information = w * means ** (2 - power)
    bread = np.linalg.inv(columns.T * information @ columns)
    hat = information * np.einsum("ij,jk,ik->i", columns, bread, columns)
    scores = columns * (information * (y / means - 1) / (1 - hat))[:, None]
    assert_allclose(model.covariance(X, y, w, offset), bread @ scores.T @ scores @ bread, rtol=1e-5)


@pytest.mark.parametrize("power", [1.5, 2])
@pytest.mark.monte_carlo
def test_the_automatic_intervals_cover_the_relativities(power):
    truth, covered = np.append(BASE, np.exp(COEF)), []
    for seed in range(100):
        data = amounts(2000, power, seed)
        table = CatoniTweedieRegressor(power=power).fit(*data).summary(*data)
        covered.append((table["relativity_lower"] < truth) & (truth < table["relativity_upper"]))
    assert_allclose(table["relativity"], np.exp(table["coef"]))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.monte_carlo
def test_at_a_numeric_alpha_the_errors_match_the_spread_of_the_fits():
    tables = []
    for seed in range(100):
        data = amounts(1000, 2, seed)
        tables.append(CatoniTweedieRegressor(0.1, power=2).fit(*data).summary(*data)[1:])
    spread = np.std([table["coef"] for table in tables], axis=0)
    errors = np.mean([table["std_err"] for table in tables], axis=0)
    assert np.mean(errors / spread) == pytest.approx(1, abs=0.12)


def test_repeated_rows_in_clusters_add_no_precision():
    data = amounts(1000, 1.5)
    errors = CatoniTweedieRegressor(0).fit(*data).summary(*data)["std_err"]
    twice = [np.concatenate([part, part]) for part in data]
    table = CatoniTweedieRegressor(0).fit(*twice).summary(*twice, groups=np.arange(2000) % 1000)
    assert_allclose(table["std_err"], errors, rtol=0.03)


def test_a_contrast_compares_mean_predictions():
    X, rates, exposures = amounts(5000, 1)
    frame, counts, offset = (
        pd.DataFrame(X, columns=list("abcd")),
        rates * exposures,
        np.log(exposures),
    )
    model = make_pipeline(StandardScaler(), CatoniTweedieRegressor(0, power=1))
    model.fit(frame, counts, catonitweedieregressor__offset=offset)
    tables = {"baseline": frame.assign(a=0), "variant": frame.assign(a=1)}
    table = inference.contrast(model, frame, counts, offset=offset, **tables)
    for name, rows in tables.items():
        assert table.at[name, "estimate"] == pytest.approx(
            model.predict(rows, offset=offset).mean()
        )
    # Without interactions, the lift is the relativity less one.
    effect = inference.summary(model, frame, counts, offset=offset).loc["a"]
    relativity = effect["relativity"] ** (1 / frame["a"].std(ddof=0))
    assert table.at["lift", "estimate"] == pytest.approx(relativity - 1)
    error = relativity * effect["std_err"] / frame["a"].std(ddof=0)
    assert table.at["lift", "std_err"] == pytest.approx(error, rel=1e-3)


def test_other_data_is_refused():
    X, y, w = amounts(300, 1.5)
    model = CatoniTweedieRegressor().fit(X, y, offset=np.log(w))
    for target, offset, culprit in [(y, None, "offset"), (2 * y, np.log(w), "y")]:
        with pytest.raises(ValueError, match=f"{culprit} differs"):
            model.summary(X, target, offset=offset)
    with pytest.raises(ValueError, match="takes no offset"):
        inference.summary(CatoniRegressor(0).fit(X, y), X, y, offset=w)
