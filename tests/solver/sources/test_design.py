"""Every product with X agrees with plain numpy, however X is stored and split into blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import with_ones
from scipy import sparse

from sklearn_catoni._solver.sources import design as dense_module
from sklearn_catoni._solver.sources import sparse as sparse_module
from sklearn_catoni._solver.sources.problem import Problem
from sklearn_catoni._solver.sources.sparse import make_design
from sklearn_catoni._solver.sources.weights import Weights

FORMS = [np.asarray, np.asfortranarray, np.float32, sparse.csr_matrix, sparse.csc_array]


@pytest.fixture(autouse=True)
def _use_short_blocks(monkeypatch):
    monkeypatch.setattr(dense_module, "BATCH_BLOCK_ROWS", 4)
    monkeypatch.setattr(dense_module, "SINGLE_BLOCK_ROWS", 16)
    # So that a subset of sparse rows is a view, in several blocks.
    monkeypatch.setattr(sparse_module, "BLOCK_ENTRIES", 4)
    monkeypatch.setattr(sparse_module, "SINGLE_BLOCK_ROWS", 16)


def make_whitener(design, weights):
    zeros = np.zeros(design.row_count)
    return Problem(design, zeros, zeros, Weights(weights), fit_intercept=True).make_whitener()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("shift", "max_shift"), [(0, 0), (1, 1), (1, 100), (1, np.inf)])
@pytest.mark.parametrize("is_copy", [False, True])
def test_products(form, shift, max_shift, is_copy):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (190, 60)) * (rng.random((190, 60)) < 0.03) * 1.0
    rows, centre = np.arange(3, 190, 2), shift * rng.normal(size=60)
    design = make_design(form(X)).select_rows(rows).move_centre(centre, max_shift)
    design = design.compact() if is_copy else design
    columns = X[rows] - centre
    full, thetas = with_ones(columns), rng.normal(size=(3, 61))
    values, root = rng.normal(size=(2, len(rows))), rng.normal(size=(60, 5))
    assert_allclose(design.predict(thetas), thetas @ full.T, atol=1e-10)
    assert_allclose(design.project(values), values @ full, atol=1e-10)
    sums, total = design.sweep(thetas, lambda _, fitted: (fitted**2, fitted.sum()))
    assert_allclose(sums, (thetas @ full.T) ** 2 @ full, atol=1e-8)
    assert total == pytest.approx(np.sum(thetas @ full.T))
    for weights in values[0] ** 2, np.full(len(rows), 3.0):
        sums, products = design.sum_moments(weights)
        assert_allclose(sums, weights @ columns, atol=1e-10)
        assert_allclose(products, columns.T * weights @ columns, atol=1e-10)
    assert_allclose(
        design.sum_products(thetas, values[0]), thetas @ full.T * values[0] @ full @ thetas.T
    )
    assert_allclose(design.sum_squares(values), values @ columns**2, atol=1e-10)
    mean = columns.mean(axis=0)
    assert_allclose(
        design.compute_distances(mean, root), np.sum(((columns - mean) @ root) ** 2, axis=1)
    )


@pytest.mark.parametrize("gap", [1, 1e-9, 0], ids=["regular", "ill-conditioned", "collinear"])
def test_whitened_columns_are_orthonormal(gap):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(100, 5)), rng.dirichlet(np.ones(100))
    X[:, 4] = X[:, 3] + gap * X[:, 4]
    whitener = make_whitener(make_design(X), weights)
    whitened = with_ones(X) @ whitener.basis.T
    assert whitener.rank == (5 if gap else 4)
    assert_allclose(whitened.T * weights @ whitened, np.eye(1 + whitener.rank), atol=1e-5)


def test_a_column_that_is_constant_where_there_is_weight_has_no_variance():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=500), np.where(rng.random(500) < 0.6, 0.7, 0)]
    weights = rng.dirichlet(np.ones(500)) * (X[:, 1] > 0)
    design = make_design(X).move_centre(np.array([0.1, 0.7]), max_shift=2.5)
    assert make_whitener(design, weights).rank == 1
