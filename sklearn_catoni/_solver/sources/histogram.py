"""The distribution of a quantity over all partitions, fine enough for its quantiles."""

from dataclasses import dataclass

import numpy as np

from .source import Distribution, RowFunction
from .weights import Array, Weights
lazy from .problem import Problem

# The width of a bin, as a fraction of a unit plus its distance from the centre. The error of a
# median is then below its standard error for up to some 1e8 rows.
BIN_WIDTH = 2.0**-12


@dataclass(frozen=True)
class Histogram:
    """The bins that are not empty, with the weight in each and the weighted sum of its values."""

    bins: Array
    sizes: Array
    sums: Array

    @classmethod
    def measure(
        cls, get_values: RowFunction, centre: float, unit: float, problem: Problem
    ) -> Histogram:
        """Count a function of the rows of one partition."""
        values, weights = get_values(problem), problem.weights.values
        distances = values - centre
        logs = np.copysign(np.log(unit + np.abs(distances)) - np.log(unit), distances)
        return _merge_bins(np.rint(logs / BIN_WIDTH).astype(np.intp), weights, weights * values)

    def __add__(self, other: Histogram) -> Histogram:
        pairs = (self.bins, other.bins), (self.sizes, other.sizes), (self.sums, other.sums)
        return _merge_bins(*map(np.concatenate, pairs))

    @property
    def distribution(self) -> Distribution:
        """Each bin's mean with its weight, which represents a point mass exactly."""
        return self.sums / self.sizes, Weights(self.sizes)


def _merge_bins(bins: Array, sizes: Array, sums: Array) -> Histogram:
    lowest = bins.min(initial=0)
    sizes, sums = (np.bincount(bins - lowest, values) for values in (sizes, sums))
    used = np.flatnonzero(sizes)
    return Histogram(used + lowest, sizes[used], sums[used])
