"""Intervals and p-values, from estimates and their errors."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ..sources.weights import Array


class Intervals(NamedTuple):
    """For each estimate: the two-sided p-value against zero, and the interval's ends."""

    p_value: Array
    lower: Array
    upper: Array


def compute_student_intervals(
    estimates: Array,
    errors: Array,
    freedom: Array,
    skewness: Array,
    confidence_level: float,
) -> Intervals:
    """Return Student's intervals, corrected for skewness.

    A skewed mean has a small standard error just when it is too low. Hall's (1992) cubic
    transformation of the t statistic undoes that.
    """
    quantile = stdtrit(freedom, (1 + confidence_level) / 2)
    lower = estimates - errors * _untransform(quantile, skewness)
    upper = estimates - errors * _untransform(-quantile, skewness)
    # An exact fit has no error.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        t = estimates / errors
        bend = np.where(skewness == 0, 0, skewness * t / 3)
        transformed = t * (1 + bend + bend**2 / 3) + skewness / 6
    return Intervals(2 * stdtr(freedom, -np.abs(transformed)), lower, upper)


def _untransform(quantile: Array, skewness: Array) -> Array:
    """Invert Hall's transformation, in a form that is exact at zero skewness."""
    shifted = quantile - skewness / 6
    root = np.cbrt(1 + skewness * shifted)
    return 3 * shifted / (root**2 + root + 1)


def compute_fieller_interval(
    difference: float, baseline: float, covariance: Array, quantile: float
) -> tuple[float, float]:
    """Return the ratios k at which ``difference - k * baseline`` is not significant.

    They are unbounded if the baseline itself could be zero.
    """
    a = baseline**2 - quantile**2 * covariance[1, 1]
    b = difference * baseline - quantile**2 * covariance[0, 1]
    c = difference**2 - quantile**2 * covariance[0, 0]
    if a <= 0:
        return -np.inf, np.inf
    half = np.sqrt(np.maximum(b**2 - a * c, 0))
    return (b - half) / a, (b + half) / a
