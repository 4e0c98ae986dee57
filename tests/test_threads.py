import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import draw, parameters
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor
from sklearn_catoni._solver.sources.parallel import map_blocks, use_threads


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("make", [CatoniRegressor, CatoniTweedieRegressor])
@pytest.mark.parametrize("alpha", ["auto", 0.01])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_number_of_threads_does_not_change_the_fit(make, alpha, form):
    X, _, rng = draw(70_000)
    y = np.exp(0.3 * X[:, 0]) * rng.lognormal(size=len(X))
    one, two, five = (parameters(make(alpha, n_jobs=n).fit(form(X), y)) for n in (None, 2, 5))
    assert_array_equal(two, five)
    assert_allclose(one, two, atol=1e-10)


def test_blocks_run_in_other_threads_and_come_back_in_order():
    with use_threads(2):
        results = list(map_blocks(lambda block: (block, threading.get_ident()), range(20)))
    assert [block for block, _ in results] == list(range(20))
    assert threading.get_ident() not in {ident for _, ident in results}


def test_blas_is_left_as_it_was_by_overlapping_and_failing_fits():
    X, y, _ = draw(20_000)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: CatoniRegressor(n_jobs=2).fit(X, y), range(8)))
        with pytest.raises(ValueError, match="sample_weight"):
            CatoniRegressor(n_jobs=2).fit(X, y, -np.ones(len(y)))
        assert blas_threads() == before
