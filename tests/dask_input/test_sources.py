"""Dense, sparse, threaded and partitioned fits of random problems agree."""

import numpy as np
import pytest
from partitions import cut_all, distance
from scipy import sparse

from sklearn_catoni import CatoniRegressor, CatoniTweedieRegressor


def draw_problem(rng, is_linear, has_errors, has_weights):
    row_count, column_count = int(rng.choice([3000, 12_000, 40_000])), rng.integers(2, 7)
    X = rng.normal(size=(row_count, column_count))
    X *= rng.random(X.shape) < rng.choice([0.02, 0.3, 1], column_count)
    predictions = X @ rng.normal(0, 0.3, column_count)
    if is_linear:
        y = predictions + rng.choice([rng.standard_t(2, row_count), rng.lognormal(size=row_count)])
    else:
        y = (
            np.exp(predictions)
            * rng.pareto(2.5, row_count)
            * (rng.random(row_count) < rng.uniform(0.1, 1))
        )
    if has_errors:
        y[rng.choice(row_count, 20, replace=False)] = 1e6
        X[rng.choice(row_count, 10, replace=False), 0] = 9999
    weights = rng.choice([rng.integers(4, size=row_count), rng.lognormal(0, 0.5, row_count)])
    return {"X": X, "y": y} | ({"sample_weight": weights} if has_weights else {})


@pytest.mark.filterwarnings("ignore::sklearn_catoni.exceptions.ContaminationWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.parametrize("has_errors", [False, True])
@pytest.mark.parametrize("estimator", [CatoniRegressor, CatoniTweedieRegressor])
def test_sources_agree_within_a_tenth_of_a_standard_error(estimator, has_errors, has_weights, seed):
    flags = estimator is CatoniRegressor, has_errors, has_weights
    rng = np.random.default_rng([seed, *flags])
    data = draw_problem(rng, *flags)
    chunks = tuple(rng.multinomial(len(data["y"]), rng.dirichlet(np.ones(3))))
    reference = estimator().fit(**data)
    models = [
        estimator().fit(**data | {"X": sparse.csr_array(data["X"])}),
        estimator(n_jobs=2).fit(**data),
        estimator().fit(**cut_all(data, chunks)),
    ]
    for model in models:
        assert distance(model, reference, data) < 0.1
        np.testing.assert_array_equal(np.asarray(model.weights_) == 0, reference.weights_ == 0)
