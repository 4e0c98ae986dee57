"""Limits that a variable's clean values seldom pass, from its own tails."""

import numpy as np

from ..config import CONFIG
from ..sources.weights import Array


def estimate_limits(values: Array, minimum: float = 0.0) -> Array:
    """Return how far below and above zero each row of `values` may go, as two rows.

    The most extreme value is extrapolated by the length of its tail. A few values beyond a wide
    gap are errors that the fit kept, and do not count.
    """
    ordered, count = np.sort(values, axis=1), values.shape[1]
    max_errors = int(max(CONFIG.max_kept_error_fraction * count, count > CONFIG.limit_tail_rows))
    length = max_errors + CONFIG.limit_tail_rows
    tails = np.maximum([-ordered[:, :length], ordered[:, : -length - 1 : -1]], 0)
    firsts = count_beyond_gap(tails[..., : max_errors + 1], CONFIG.kept_error_ratio)[..., None]
    ranks = np.minimum(firsts + np.array([0, CONFIG.limit_tail_rows - 1]), tails.shape[-1] - 1)
    extremes, inner = np.moveaxis(np.take_along_axis(tails, ranks, axis=-1), -1, 0)
    extrapolated = extremes + CONFIG.limit_tail_lengths * (extremes - inner)
    return widen_limits(np.maximum(extrapolated, CONFIG.min_limit_ratio * extremes).clip(minimum))


def widen_limits(limits: Array) -> Array:
    """Give a short side some of the other's room. A variable that never varied has no limits."""
    limits = np.maximum(limits, CONFIG.min_side_fraction * limits[::-1])
    return np.where(limits > 0, limits, np.inf)


def count_beyond_gap(falling: Array, ratio: float) -> Array:
    """Count the sizes, along the last axis, before the last gap of more than this ratio."""
    is_gap = (falling[..., :-1] > ratio * falling[..., 1:]) & (falling[..., 1:] > 0)
    return np.max(is_gap * np.arange(1, falling.shape[-1]), axis=-1, initial=0)


def compute_scores(values: Array, limits: Array) -> Array:
    """Return values as multiples of the limit on their side."""
    return np.maximum(-values / limits[0], values / limits[1])
