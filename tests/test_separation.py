"""The log link warns of exactly the rows and columns that have no finite estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_catoni import CatoniTweedieRegressor

containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def draw_claims(row_count, level_count, empty_levels):
    rng = np.random.default_rng(0)
    levels = np.arange(row_count) % level_count
    has_claim = (rng.random(row_count) < 0.3) | (np.arange(row_count) < level_count)
    y = rng.gamma(2, 500, row_count) * has_claim * ~np.isin(levels, empty_levels)
    return np.eye(level_count)[levels], y, rng


def expect_warning(row_count, columns):
    names = ", ".join(f"'x{column}'" for column in columns)
    return pytest.warns(
        UserWarning, match=rf"all {row_count:,} rows of a level marked by \[{names}\],"
    )


@containers
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("row_count", "level_count"), [(600, 6), (42_000, 6), (3000, 300)])
def test_full_dummies_name_only_the_empty_levels(row_count, level_count, fit_intercept, container):
    X, y, _ = draw_claims(row_count, level_count, [1, 4])
    with expect_warning(2 * row_count // level_count, [1, 4]):
        CatoniTweedieRegressor(fit_intercept=fit_intercept).fit(container(X), y)


def test_wide_data_names_only_the_empty_levels():
    X, y, _ = draw_claims(3300, 1100, [7, 900])
    with expect_warning(6, [7, 900]):
        CatoniTweedieRegressor().fit(sparse.csr_array(X), y)


@containers
def test_empty_base_level_names_the_dummies_of_its_factor(container):
    X, y, rng = draw_claims(600, 4, [0])
    with expect_warning(150, [1, 2, 3]):
        CatoniTweedieRegressor().fit(container(np.c_[rng.normal(size=600), X[:, 1:]]), y)


@pytest.mark.parametrize("row_count", [600, 42_000])
def test_zeros_on_both_sides_of_the_claims_give_a_finite_estimate(row_count):
    X, y, _ = draw_claims(row_count, 3, [0, 2])
    column = X @ [[-1], [0], [2]]
    model = CatoniTweedieRegressor(0, power=1).fit(column, y)
    # The Poisson score is zero where exp(-b) = 2 * exp(2 * b).
    assert_allclose(model.coef_, -np.log(2) / 3, atol=1e-3)


def test_only_the_one_sided_column_is_named():
    X, y, _ = draw_claims(800, 4, [0, 2, 3])
    with expect_warning(200, [1]):
        CatoniTweedieRegressor().fit(X @ [[-1, 0], [0, 0], [1, 0], [0, 5]], y)


@pytest.mark.parametrize("alpha", [0, "auto"])
@pytest.mark.parametrize("row", [77_777, 77_779, 77_781])
def test_one_claim_among_many_rows_is_not_separation(alpha, row):
    X, y, _ = draw_claims(400_000, 2, [1])
    y[row] = 1000
    model = CatoniTweedieRegressor(alpha, power=1, tol=1e-7).fit(X[:, 1:], y)
    assert model.predict([[1]]) == pytest.approx(1000 / 200_000, rel=0.2 if alpha else 0.01)
