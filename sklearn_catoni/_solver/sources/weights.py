"""Row weights, and the quantiles and scales that respect them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config import CONFIG

type Array = NDArray[Any]

# The median absolute value of a standard normal variable.
NORMAL_MAD = 0.6744897501960817
# Added to a denominator that can be zero.
TINY = 1e-300
# Up to this many equal weights are stored, since products with them are then a little faster.
MAX_STORED_WEIGHTS = 2**17

ALL_ZERO = "Every sample_weight is zero: at least one must be positive."


@dataclass(frozen=True)
class Weights:
    """Weights in units of one observation, so that they sum to the effective sample size.

    A row represents ``values / per_observation`` observations. So `per_observation` is 1 for
    counts, and `values` itself for relative weights. Those are the user's times `unit`.
    """

    values: Array
    per_observation: Array | float = 1.0
    unit: float = 1.0

    @classmethod
    def make_equal(cls, row_count: int, value: float = 1.0) -> Weights:
        """Give all rows one weight. For many rows, that is a view of one number."""
        is_stored = row_count <= MAX_STORED_WEIGHTS
        return cls(np.full(row_count, value) if is_stored else np.broadcast_to(value, row_count))

    @classmethod
    def from_unit(cls, given: Array, unit: float | None) -> Weights:
        """Multiply relative weights by their `unit`, which is None for counts."""
        if unit is None:
            return cls(given)
        values = given * unit
        return cls(values, values, unit)

    @property
    def are_counts(self) -> bool:
        """Whether a weight is a number of repeated rows."""
        return isinstance(self.per_observation, float)

    @cached_property
    def size(self) -> float:
        """The effective sample size."""
        return float(self.values.sum())

    @cached_property
    def is_uniform(self) -> bool:
        """Whether all rows have the same weight."""
        return bool(not self.values.strides[0] or self.values.min() == self.values.max())

    @property
    def fractions(self) -> Array:
        """The weights over their total."""
        if self.is_uniform:
            return Weights.make_equal(len(self.values), 1 / len(self.values)).values
        return self.values / self.size

    @property
    def variance(self) -> Array:
        """Each row's factor in the variance of a weighted sum."""
        return self.values * self.per_observation

    @cached_property
    def observations(self) -> Weights:
        """The number of observations that each row represents, whatever their weight."""
        if self.are_counts:
            return self
        return Weights(self.values / np.maximum(self.per_observation, TINY))

    def __getitem__(self, rows: Any) -> Weights:
        each = self.per_observation
        return Weights(
            self.values[rows], each if isinstance(each, float) else each[rows], self.unit
        )

    def __mul__(self, factor: Array | float) -> Weights:
        return Weights(self.values * factor, self.per_observation, self.unit)

    def append(self, other: Weights) -> Weights:
        """Return these weights followed by others of the same kind."""
        units = 1.0 if self.are_counts else np.append(self.per_observation, other.per_observation)
        return Weights(np.append(self.values, other.values), units, self.unit)

    def mean(self, values: Array) -> Any:
        """Average along the first axis."""
        if len(values) > MAX_STORED_WEIGHTS and self.is_uniform:
            return values.mean(axis=0)  # A product would first copy a mask, or a view.
        return self.values @ values / self.size

    def count(self, mask: Array) -> float:
        """Count the observations in a mask of rows."""
        if self.are_counts and self.is_uniform:
            return float(self.values[0] * np.count_nonzero(mask))
        return float(self.observations.values @ mask)

    def is_one_sided(self, values: Array) -> bool:
        """Test whether nearly all values other than zero have the same sign."""
        signs = np.sign(values)
        return bool(abs(self.mean(signs)) > CONFIG.one_sided_fraction * self.mean(np.abs(signs)))

    def find_second_largest(self, sizes: Array) -> float:
        """Return the size of the second largest observation, which may be in the first's row."""
        largest = sizes.argmax()
        if self.are_counts and self.values[largest] > 1:
            return float(sizes[largest])
        return float(max(sizes[:largest].max(initial=0), sizes[largest + 1 :].max(initial=0)))

    def quantile(self, values: Array, level: float = 0.5, overwrite: bool = False) -> Any:
        """Take a quantile along the first axis, as if each row were repeated.

        Where the level falls between two values it is their midpoint, as in `np.median`.
        With `overwrite`, the values may be reordered, if the weights are uniform.
        """
        # The margin keeps that tie a tie whatever the weights' unit.
        levels = level - 1e-12, level + 1e-12
        last = len(values) - 1
        if self.is_uniform:
            low, high = (min(int(len(values) * bound), last) for bound in levels)
            partitioned = values if overwrite else values.copy(order="K")
            partitioned.partition(low, axis=0)
            above = partitioned[low] if high == low else partitioned[high:].min(axis=0)
            return partitioned[low] / 2 + above / 2
        order = np.argsort(values, axis=0)
        cumulative = np.cumsum(self.values[order], axis=0)
        ranks = [(cumulative <= bound * cumulative[-1]).sum(axis=0) for bound in levels]
        chosen = np.take_along_axis(order, np.minimum(ranks, last), axis=0)
        return (np.take_along_axis(values, chosen, axis=0) / 2).sum(axis=0)

    def compute_scale(self, values: Array, level: float = 0.5, tie: float = 0.0) -> float:
        """Return a robust standard deviation: zero only if all values tie.

        It is the `level` quantile of the distances from the median. If that is at most `tie`,
        it is the median of the larger distances.
        """
        distances = values.copy()
        distances -= self.quantile(distances, overwrite=True)
        return self.compute_spread(np.abs(distances, out=distances), level, tie)

    def compute_spread(self, distances: Array, level: float = 0.5, tie: float = 0.0) -> float:
        """Return the scale of values at these distances from their centre. It reorders them."""
        spread = self.quantile(distances, level, overwrite=True)
        if spread <= tie:
            others = (distances > tie) & (self.values > 0)
            spread = self[others].quantile(distances[others]) if others.any() else 0.0
        return float(spread) / NORMAL_MAD

    def assign_folds(self, order: Array, fold_count: int, rng: Any) -> list[Array]:
        """Split the weights at random, and return each fold's weights.

        A count is assigned one copy at a time, so that it acts like repeated rows.
        `order` must sort the rows by their content: then their indices are irrelevant.
        """
        copies = np.minimum(self.values, CONFIG.max_assigned_copies)
        copies = copies if self.are_counts else self.values > 0
        rows = rng.permutation(np.repeat(order, copies[order].astype(int)))
        fold_count = min(fold_count, len(rows))
        remainder = (self.values - copies * self.per_observation) / fold_count
        return [
            np.bincount(rows[fold::fold_count], minlength=len(order)) * self.per_observation
            + remainder
            for fold in range(fold_count)
        ]


@dataclass(frozen=True)
class WeightSummary:
    """What decides how the given weights are read. Those of partitions add up.

    `counts` are of the weights that are positive, fractional, and small enough to be counts.
    `sums` are of the weights over the `largest`, and of their squares.
    """

    counts: Array
    largest: float
    sums: Array

    @classmethod
    def measure(cls, given: Array) -> WeightSummary:
        """Summarise weights of which at least one is positive."""
        is_positive, ratios = given > 0, given / given.max()
        is_small = is_positive & (given <= CONFIG.max_typical_count)
        counts = list(map(np.count_nonzero, [is_positive, given != np.rint(given), is_small]))
        return cls(np.array(counts), given.max(), np.array([ratios.sum(), ratios @ ratios]))

    def __add__(self, other: WeightSummary) -> WeightSummary:
        largest = max(self.largest, other.largest)
        sums: Any = sum(
            part.sums * (part.largest / largest) ** np.array([1, 2]) for part in (self, other)
        )
        return WeightSummary(self.counts + other.counts, largest, sums)

    @property
    def relative_unit(self) -> float:
        """The factor by which the weights sum to Kish's effective sample size."""
        return float(self.sums[0] / self.sums[1] / self.largest)

    def choose_unit(self, weight_type: str, y: Array) -> float | None:
        """Return the unit of relative weights, or None for counts. `y` may be a uniform sample.

        Under ``"auto"``, weights are counts wherever they could be. That is the safe error: more
        observations show more of a robust fit's bias, and keep the fit nearer to the mean.
        """
        row_count, fractional_count, small_count = self.counts
        are_counts = weight_type == "frequency"
        if weight_type == "auto" and not fractional_count:
            # Rows can only repeat often if y is discrete.
            are_counts = 2 * small_count > row_count or _is_discrete(y, row_count / len(y))
        return None if are_counts else self.relative_unit


def find_grid_step(values: Array) -> float:
    """Return the step that the values are rounded to, or zero if they are on no grid."""
    steps = np.diff(np.unique(values))
    if not len(steps):
        return 0.0
    ratios = steps / steps.min()
    return float(steps.min()) if np.allclose(ratios, np.rint(ratios), rtol=1e-4) else 0.0


def _is_discrete(values: Array, thinning: float) -> bool:
    """Test whether most values tie, or fill a grid, in data of which they are one in `thinning`."""
    steps = np.diff(np.sort(values))
    max_ratio = 1.5 * (thinning if thinning > 1 and find_grid_step(values) else 1)
    return bool(steps.any() and np.median(steps) < max_ratio * steps[steps > 0].min())
