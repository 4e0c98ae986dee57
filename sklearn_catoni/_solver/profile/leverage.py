"""The leverage that a row would have in a fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import LeastSquares
from ..families import GAUSSIAN
from ..optimize.lbfgs import minimize
from ..optimize.penalty import Penalty
from ..sources.design import Design
from ..sources.problem import Problem
from ..sources.sampling import IMPORTANCE_SEED
from ..sources.weights import Array
from ..sources.whitening import Whitener, request_gram

# Beyond this hat value, a row's residual says nothing of the noise.
MAX_HAT = 0.999


class TrainingHats(NamedTuple):
    """The hat values of fitted rows, and those that they would have as new rows."""

    own: Array
    held_out: Array


class HatValues(NamedTuple):
    """A row's hat value is `base`, plus the squared norm of ``(x[columns] - mean) @ root``.

    x is centred as in the fit. A one-dimensional root is a diagonal matrix.
    """

    columns: Array
    mean: Array
    root: Array
    base: float
    size: float

    @classmethod
    def from_whitener(cls, whitener: Whitener) -> HatValues:
        """Record a whitener, without the rows that it holds."""
        gram, columns = whitener.gram, whitener.columns
        root = whitener.root / np.sqrt(gram.size)
        if root.ndim == 1 and len(root):
            columns, root = np.arange(len(gram.mean)), whitener.full_root / np.sqrt(gram.size)
        return cls(columns, gram.mean[columns], root, gram.fit_intercept / gram.size, gram.size)

    def evaluate(self, design: Design) -> Array:
        """Return the hat value that each row would have with a weight of 1."""
        if len(self.columns) < design.column_count:
            design = design.select_columns(self.columns)
        return self.base + design.compute_distances(self.mean, self.root)

    def convert_to_distances(self, hat_values: Array) -> Array:
        """Return the Mahalanobis distances of rows from the `size` observations of the fit."""
        return np.sqrt(np.maximum(hat_values - self.base, 0) * self.size)


def make_fit_whitener(sample: Problem, theta: Array, penalty: Penalty) -> Whitener:
    """Whiten the columns that a fit uses. Too many for a small matrix count as uncorrelated."""
    is_used = penalty.is_smooth | (theta[1:] != 0)
    gram = request_gram(sample, sample.design.column_count <= CONFIG.min_gram_columns)()
    return gram.make_whitener(ridge=penalty.ridge, mask=is_used)


def measure_hat_values(
    sample: Problem, factors: Any, whitener: Whitener, penalty: Penalty
) -> tuple[HatValues, TrainingHats]:
    """Describe the leverage of a fit, whose sample has the weights `factors` in its Hessian."""
    hat = HatValues.from_whitener(whitener)
    values = hat.evaluate(sample.design)
    if whitener.root.ndim == 1 and whitener.rank:
        # Without the correlations, the distances say only how the rows compare.
        mean = min(_estimate_mean_hat(whitener, penalty), 1 - 1e-9)
        ratio = mean / (1 - mean) / sample.weights.observations.mean(factors * values)
        hat = hat._replace(root=hat.root * ratio**0.5, base=hat.base * ratio, size=hat.size / ratio)
        if not penalty.is_none:  # Else they are exact for the levels of one factor.
            values = ratio * values / (1 + ratio * factors * values)
    own = np.minimum(factors * values, MAX_HAT)
    return hat, TrainingHats(own, values / (1 - own))


def _estimate_mean_hat(whitener: Whitener, penalty: Penalty) -> float:
    """Estimate the mean hat value where the columns' correlations are unknown.

    It is the fraction of random signs that the ridge fit reproduces (Girard, 1989).
    """
    sample = whitener.gram.source.sample
    upper_bound = (1 + len(whitener.columns)) / sample.weights.observations.size
    if not penalty.l2 or upper_bound < 1 / CONFIG.rows_per_parameter:
        return min(upper_bound, 1.0)
    signs = np.random.default_rng(IMPORTANCE_SEED).choice([-1.0, 1.0], sample.row_count)
    design, factors = sample.design, penalty.factors
    if not penalty.is_smooth:
        design = design.select_columns(whitener.columns)
        factors = factors and tuple(np.take(factors, whitener.columns))
    noise = replace(sample, design=design, y=signs, family=GAUSSIAN, offset=None, is_tall=False)
    theta = minimize(
        LeastSquares(noise).objective,
        np.zeros(1 + design.column_count),
        CONFIG.penalty_path_tolerance / 10,
        CONFIG.auxiliary_max_iter,
        Penalty(l2=penalty.l2, factors=factors),
    ).theta
    return float(np.clip(sample.weights.mean(signs * design.predict(theta)), 0, 1))
