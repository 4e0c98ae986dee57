"""The Wald test of several linear restrictions."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from ..sources.weights import TINY, Array
from .linearization import Linearization
from .sandwich import IDENTIFICATION_TOLERANCE, compute_unidentified_parts


def find_testable_combinations(linearization: Linearization, functions: Array) -> Array:
    """Return, as rows, a basis of the combinations of some functions that the data determines.

    They are orthonormal in the whitened columns, so that their degrees of freedom can be pooled.
    """
    parts, sizes = compute_unidentified_parts(linearization, functions)
    combinations = np.diag(1 / np.maximum(sizes, TINY))
    axes, norms, _ = np.linalg.svd(combinations @ parts)
    combinations = axes.T[np.sum(norms > IDENTIFICATION_TOLERANCE) :] @ combinations
    whitened = combinations @ functions @ linearization.basis.T
    units = np.maximum(np.linalg.norm(whitened, axis=1), TINY)
    axes, norms, _ = np.linalg.svd(whitened / units[:, None], full_matrices=False)
    is_independent = norms > IDENTIFICATION_TOLERANCE
    return (axes[:, is_independent] / norms[is_independent]).T / units @ combinations


def compute_wald_test(
    deviations: Array, covariance: Array, degrees_of_freedom: Sequence[float] | Array
) -> tuple[float, float]:
    """Return the Wald statistic and its p-value, from Hotelling's T² distribution.

    The covariance counts as a Wishart matrix whose degrees of freedom are the harmonic mean of the
    restrictions' own, after Pustejovsky and Tipton (2018). With too few, the p-value is NaN.
    """
    count, freedom = len(deviations), 1 / np.mean(np.reciprocal(degrees_of_freedom))
    if np.isnan(covariance).any():
        return np.nan, np.nan
    variances, axes = np.linalg.eigh(covariance)
    with np.errstate(over="ignore"):  # An exact fit has no variance.
        statistic = float(np.sum((deviations @ axes) ** 2 / np.maximum(variances, TINY)))
    residual_freedom = freedom - count + 1
    return statistic, float(
        fdtrc(count, residual_freedom, statistic / count * residual_freedom / freedom)
    )
