"""The Catoni mean, of many columns at once."""

from typing import Any

import numpy as np

from .influence import Influence
from .sources.design import split_rows_into_blocks
from .sources.weights import Array, Weights

# Enough bisections to cross the whole range of float64.
MAX_STEPS = 2200
# Newton's method can cycle inside the bracket, so every so many steps are bisections.
BISECTION_PERIOD = 8


def solve_location(
    values: Array,
    steepness: Any,
    influence: Influence,
    weights: Weights,
    start: Any = None,
    tolerance: float = 1e-9,
) -> Any:
    """Solve ``sum(weights * phi(steepness * (values - mu))) = 0`` along the first axis.

    The default start is the median. Where the roots form an interval, half of the
    weight lies on each side of it, so the median is its midpoint and the search ends.
    """
    if not np.any(steepness):
        return weights.mean(values)
    location = weights.quantile(values) if start is None else start
    low, high = values.min(axis=0), values.max(axis=0)
    for step in range(1, MAX_STEPS):
        sums = np.zeros((3, *values.shape[1:]))
        for rows in split_rows_into_blocks(len(values), values[0].size, 2**14):
            phi, derivative = influence(steepness * (values[rows] - location))
            sums += [weights.values[rows] @ term for term in (phi, np.abs(phi), derivative)]
        imbalance, total, slope = sums
        low = np.where(imbalance > 0, location, low)
        high = np.where(imbalance < 0, location, high)
        with np.errstate(all="ignore"):
            newton = location + imbalance / (steepness * slope)
        midpoint = low / 2 + high / 2
        is_stationary = (newton == location) | (midpoint <= low) | (midpoint >= high)
        is_solved = (np.abs(imbalance) <= tolerance * total) | is_stationary
        is_accepted = (low < newton) & (newton < high) & (is_solved | (step % BISECTION_PERIOD > 0))
        location = np.where(is_accepted, newton, np.where(is_solved, location, midpoint))
        if is_solved.all():
            break
    return location[()]
