"""The summaries that partitions add up, against the whole data. They need no Dask."""

from functools import reduce
from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_catoni._solver.sources.histogram import Histogram
from sklearn_catoni._solver.sources.problem import Problem
from sklearn_catoni._solver.sources.sampling import Inclusion, PrioritySample, assign_log_strata
from sklearn_catoni._solver.sources.source import add_summaries
from sklearn_catoni._solver.sources.sparse import make_design
from sklearn_catoni._solver.sources.weights import Weights

VALUES = np.random.default_rng(0).pareto(1.0, 400_000)


def reduce_partitions(reducer, partition_count, y=VALUES, weights=np.ones(len(VALUES))):  # noqa: B008
    def make_partition(rows):
        design = make_design(np.empty((len(rows), 0)))
        return Problem(
            design, y[rows], y[rows], Weights(weights[rows]), True, first_index=int(rows[0])
        )

    partitions = map(make_partition, np.array_split(np.arange(len(y)), partition_count))
    return reduce(add_summaries, map(reducer, partitions))


def draw_sample(slope, partition_count):
    def include(problem):
        return Inclusion(0.002 + slope * problem.y, 0.002, assign_log_strata(problem.y, 1.0))

    return reduce_partitions(
        lambda problem: PrioritySample.draw(include, 100, 0, problem), partition_count
    )


@pytest.mark.parametrize(("slope", "is_thinned"), [(0.005, False), (1, True)])
def test_sample_is_unbiased_and_independent_of_the_partitions(slope, is_thinned):
    sample, other = draw_sample(slope, 1), draw_sample(slope, 37)
    assert_array_equal(other.problem.indices, sample.problem.indices)
    assert_allclose(other.probabilities, sample.probabilities)
    factors = 1 / np.minimum(sample.probabilities, 1)
    expected = pytest.approx((len(VALUES), VALUES.sum()), rel=0.1)
    assert (factors.sum(), factors @ sample.problem.y) == expected
    assert (sample.thinning < 1) == is_thinned
    assert len(factors) < 1.05 * sample.capacity


def test_sample_holds_every_row_of_sparse_strata():
    sample = draw_sample(0, 5)
    is_extreme = sample.problem.y > 2000
    assert_array_equal(sample.problem.indices[is_extreme], np.flatnonzero(VALUES > 2000))
    assert np.all(sample.probabilities[is_extreme] >= 1)


@pytest.mark.parametrize("level", [0.01, 0.3, 0.5, 0.9, 0.9999])
def test_histogram_matches_exact_quantiles(level):
    values = np.where(np.arange(len(VALUES)) % 3, VALUES, 0.3)
    weights = np.random.default_rng(1).random(len(VALUES))
    histogram = reduce_partitions(
        lambda problem: Histogram.measure(attrgetter("y"), 0.3, 1.0, problem), 9, values, weights
    )
    means, sizes = histogram.distribution
    expected = Weights(weights).quantile(values, level)
    assert sizes.quantile(means, level) == pytest.approx(expected, abs=2e-4 * (1 + expected))
