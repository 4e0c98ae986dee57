"""Limited translation (Efron and Morris, 1971): each slope stays near its unbiased estimate.

Where the robust candidates are biased by construction, the average may have less risk in all, and
still erase one effect that the data shows clearly.
"""

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from ..config import CONFIG
from ..sources.design import Design
from ..sources.weights import TINY, Array
from ..sources.whitening import Whitener


def limit_translation(
    design: Design, whitener: Whitener, row_variances: Array, deviation: Array
) -> Array:
    """Return the least change to a fit's predictions that brings its slopes within their limits.

    `deviation` is its theta less the baseline's. `row_variances` are the squares of the influences
    of the design's rows on the baseline, per unit of whitened X.
    """
    gram, columns = whitener.gram, whitener.columns
    spreads = np.sqrt(gram.variance[columns])
    limits = CONFIG.max_translation * _estimate_errors(design, whitener, row_variances) * spreads
    slopes = deviation[1 + columns] * spreads
    limited = slopes.clip(-limits, limits)
    if whitener.root.ndim > 1 and np.any(limited != slopes):
        correlation = gram.compute_covariance(columns) / spreads / spreads[:, None]
        unit = np.abs(limited - slopes).max()

        def compute_distance(point: Array) -> tuple[float, Array]:
            gradient = correlation @ (point - slopes / unit)
            return (point - slopes / unit) @ gradient / 2, gradient

        bounds, options = Bounds(-limits / unit, limits / unit), {"ftol": 1e-14, "gtol": 1e-9}
        limited = (
            unit
            * minimize(compute_distance, limited / unit, jac=True, bounds=bounds, options=options).x
        )
    return gram.make_thetas(columns, (limited - slopes) / spreads)


def _estimate_errors(design: Design, whitener: Whitener, row_variances: Array) -> Array:
    """Return the sandwich errors of the baseline's slopes in the varying columns."""
    gram, columns = whitener.gram, whitener.columns
    if whitener.root.ndim == 1:
        squares = design.sum_centred_squares(row_variances, gram.mean)[columns]
        return np.sqrt(squares) / gram.variance[columns]
    basis = whitener.basis[:, 1 + columns]
    covariance = design.sum_products(whitener.basis, row_variances)
    return np.sqrt(np.maximum(np.vecdot(basis, covariance @ basis, axis=0), TINY))
