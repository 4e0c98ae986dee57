"""The sampling variance of the linear candidates, from each row's influence on them.

A row moves a candidate's whitened coefficients by ``x * psi(r) / (n * curvature)``. Each one is
judged by its own residuals: those of a poor robust fit would make least squares look noisy.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import compute_mean_curvature
from ..scores import CatoniLoss
from ..sources.problem import Problem
from ..sources.weights import TINY, Array, Weights


class SamplingVariance(NamedTuple):
    """The covariance of the candidates' estimates of one quantity.

    `variances` are its diagonal, inflated for what is uncertain about it.
    """

    covariance: Array
    variances: Array

    @classmethod
    def from_influences(
        cls, influences: Array, row_factors: Array, inflation: Array | float = 1.0
    ) -> SamplingVariance:
        """Sum the products of the rows' influences, which have a row for each candidate."""
        covariance = (influences * row_factors) @ influences.T
        return cls(covariance, covariance.diagonal() * inflation)

    def exclude(self, mask: Array) -> SamplingVariance:
        """Give a mask of candidates a variance beyond all others."""
        return self._replace(variances=np.where(mask, 1e6 * self.variances.max(), self.variances))


class Noise(NamedTuple):
    """The variance of the slopes, summed over whitened columns, and of the mean prediction."""

    slopes: SamplingVariance
    mean: SamplingVariance

    @property
    def errors(self) -> Array:
        """Each candidate's standard error, as a root mean square over its predictions."""
        return np.sqrt(self.slopes.variances + self.mean.variances + TINY)

    def exclude(self, mask: Array) -> Noise:
        """Give a mask of candidates no weight in any average."""
        return Noise(self.slopes.exclude(mask), self.mean.exclude(mask))


def _estimate_error(sample: Problem, weights: Weights, deviations: Array) -> float:
    """Return the standard error of a mean over a sample, under other weights."""
    counts = np.maximum(sample.weights.observations.values, TINY)
    variances = weights.values**2 / counts * sample.factors
    return float(np.sqrt(variances @ deviations**2)) / weights.size


def measure_noise(
    sample: Problem,
    distances: Array,
    hat: Array,
    baseline_residuals: Array,
    candidates: Iterable[tuple[CatoniLoss, Array]],
) -> tuple[Array, Noise]:
    """Return the curvatures and the noise of the baseline, and of the losses at their residuals."""
    weights = sample.weights
    distances = distances * (weights.values > 0) + 1e-9  # There may be no slopes at all.
    by_leverage = weights * distances
    scores = [baseline_residuals / (1 - np.minimum(hat, CONFIG.max_held_out_hat))]
    statistics, fitted_curvatures = [(1.0, 1.0, 0.0, 1.0, 1.0)], [1.0]
    for loss, residuals in candidates:
        fitted_robustness, fitted_derivatives = loss.compute_curvature(residuals)
        fitted_curvatures.append(
            compute_mean_curvature(weights, fitted_robustness, fitted_derivatives)
        )
        # One Newton step estimates each residual from a fit without its row.
        leverage = hat * sample.factors / fitted_curvatures[-1]
        own_hat = np.clip(leverage * fitted_derivatives, 0, CONFIG.max_held_out_hat)
        held_out = residuals * (1 + leverage * fitted_robustness / (1 - own_hat))
        robustness, derivatives = loss.compute_curvature(held_out)
        curvature = compute_mean_curvature(weights, robustness, derivatives)
        slope_curvature = compute_mean_curvature(by_leverage, robustness, derivatives)
        error = _estimate_error(sample, weights, derivatives - curvature)
        margin = 1.0
        if loss.centre:
            # This loss has many local minima, and the fit settles where the curvature is high by
            # chance. So only a curvature well beyond its error counts.
            slope_error = _estimate_error(sample, by_leverage, derivatives - slope_curvature)
            relative_error = max(error / curvature, slope_error / slope_curvature)
            excess = 1 / (relative_error + TINY) - CONFIG.narrow_curvature_margin
            margin = min(max(excess, 1e-3), 1) ** -2
        # A row that would lose its weight if it were held out has moved the fit all the same.
        sizes = np.maximum(robustness * np.abs(held_out), fitted_robustness * np.abs(residuals))
        scores.append(np.copysign(sizes, residuals))
        kept = max(weights.mean(robustness), 1e-12)
        statistics.append((curvature, slope_curvature, error, margin, kept))
    curvatures, slope_curvatures, errors, margins, kept = np.transpose(statistics)
    # A candidate that keeps few rows for each parameter can select those that happen to agree.
    parameter_fraction = (1 + weights.mean(distances)) / weights.size
    overfitting = (1 / kept - 1) * parameter_fraction * CONFIG.rows_per_parameter
    lowest = np.minimum(curvatures, slope_curvatures)
    inflation = (
        (1 + CONFIG.curvature_margin * errors / lowest) ** 2 * (1 + overfitting**2) * margins
    )
    # A candidate that downweights the rows of high leverage also narrows the columns' range.
    narrowing = (curvatures / lowest) ** 2
    influences = np.array(scores) / weights.size
    noise = Noise(
        slopes=SamplingVariance.from_influences(
            influences / slope_curvatures[:, None],
            weights.variance * distances,
            inflation * narrowing,
        ),
        mean=SamplingVariance.from_influences(
            influences / curvatures[:, None], weights.variance, inflation
        ),
    )
    return np.array(fitted_curvatures), noise.exclude((kept <= parameter_fraction) & (kept < 1))
