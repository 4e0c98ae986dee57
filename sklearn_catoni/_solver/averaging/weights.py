"""Averaging weights, from the candidates' estimated risks.

A candidate's risk is its variance plus its squared bias. The bias is its distance from the less
robust candidates, beyond an allowance for noise (Lepski's method). The allowance shrinks as the
tests find evidence of bias.
"""

from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..sources.weights import TINY, Array
from .bias_tests import BiasTests, TargetSummary
from .noise import Noise, SamplingVariance


def ramp(value: float, low: float, high: float) -> float:
    """Rise from 0 at `low` to 1 at `high`, so that a decision is continuous."""
    return float(min(max((value - low) / (high - low), 0.0), 1.0))


def compute_averaging_weights(
    noise: SamplingVariance,
    distances: Array,
    threshold: float,
    *,
    allowance: float = 1.0,
    prior: float = CONFIG.baseline_prior,
    is_reference: Array | None = None,
) -> Array:
    """Weight candidates by their risks, given the squared `distances` between their estimates.

    ``is_reference[k, j]`` says whether j can show the bias of k; by default, if it comes earlier.
    The baseline's weight is multiplied by `prior`.
    """
    variances = noise.variances
    is_reference = np.tri(len(variances), k=-1) if is_reference is None else is_reference
    minimum = max(variances.min(), 1e-6 * variances[0], TINY)
    allowances = allowance + threshold * np.log(np.maximum(variances / minimum, 1))
    excess = distances - allowances * compute_squared_distances(noise.covariance)
    return _weigh_by_risk(variances + np.max(excess * is_reference, axis=1), prior)


def compute_squared_distances(products: Array) -> Array:
    """Turn inner products into squared distances."""
    squares = products.diagonal()
    return np.maximum(squares + squares[:, None] - 2 * products, 0)


def _weigh_by_risk(risks: Array, prior: float) -> Array:
    risks = risks + 1e-9 * risks[0] + TINY
    weights = (risks.min() / risks) ** CONFIG.risk_exponent
    weights[0] *= prior
    return weights / weights.sum()


class LinearWeights(NamedTuple):
    """The averaging weights of a linear fit, and some fractions from 0 to 1.

    Skew biases a robust fit's mean prediction, but often leaves its slopes right, and far more
    precise than those of least squares. So the `slopes` and the `mean` have separate weights.

    Attributes
    ----------
    column_fraction
        How far the fit moves to the baseline along the column that most changes the noise's shape.
    interval_fraction, slope_interval_fraction
        The fraction of least squares in the score that intervals use; and what it would be, if
        skew that is the same in all rows were no reason.
    skew_evidence
        How sure it is that the noise is skewed.
    """

    slopes: Array
    mean: Array
    column_fraction: float
    interval_fraction: float
    slope_interval_fraction: float
    skew_evidence: float

    @property
    def overall(self) -> Array:
        """One set of weights for a whole fit: those of the mean under skew, else of the slopes."""
        return (1 - self.skew_evidence) * self.slopes + self.skew_evidence * self.mean


class Estimates(NamedTuple):
    """The linear candidates' mean predictions, the products of their slopes, and their cutoffs."""

    means: Array
    slope_products: Array
    cutoffs: Array
    slope_count: int


def weigh_linear_candidates(
    estimates: Estimates, noise: Noise, tests: BiasTests, target: TargetSummary, is_complete: bool
) -> LinearWeights:
    """Choose the weights. A model `is_complete` with an intercept and all of some columns."""
    skew = np.inf if target.is_inflated else tests.skew
    # Skew biases the slopes if the spread is uneven, or if the model cannot show that it is not.
    pattern = max(tests.shape, tests.curvature, min(skew, tests.spread if is_complete else np.inf))
    # Where most of a discrete y ties, the low cutoffs have no variance and would seem perfect.
    is_mostly_tied = target.point_mass > 0.5
    tie_evidence = float(is_mostly_tied and target.is_discrete)
    spread_evidence = CONFIG.spread_evidence_factor * _grade(tests.spread)
    slope_evidence = max(_grade(pattern), _grade(skew), spread_evidence, tie_evidence)
    # The mean prediction is scalar, so square its bias evidence and double its threshold.
    mean_evidence = max(_grade(max(skew, pattern)) ** 2, tie_evidence)

    is_reference = estimates.cutoffs > estimates.cutoffs[:, None]
    is_reference[:, 1 + CONFIG.wide_cutoff_count :] = False  # The narrow fit misses the mean.
    allowance = 1 - (1 - CONFIG.biased_allowance) * _grade(pattern)
    slopes = compute_averaging_weights(
        noise.slopes,
        compute_squared_distances(estimates.slope_products),
        CONFIG.lepski_threshold * (1 - slope_evidence) / np.sqrt(max(estimates.slope_count, 1)),
        allowance=allowance,
        is_reference=is_reference,
    )
    mean = compute_averaging_weights(
        noise.mean,
        (estimates.means - estimates.means[:, None]) ** 2,
        2 * CONFIG.lepski_threshold * (1 - mean_evidence),
        allowance=allowance,
        is_reference=is_reference,
    )

    # Lepski's method stops where bias can no longer be proven, well short of the mean. A bias
    # that is proven continues beyond that point.
    proven = ramp(pattern, CONFIG.decisive_evidence, 2 * CONFIG.decisive_evidence)
    skew_evidence = ramp(skew, CONFIG.strong_evidence, CONFIG.decisive_evidence)
    return LinearWeights(
        slopes=_move_to_baseline(slopes, proven if is_complete else max(proven, skew_evidence)),
        mean=_move_to_baseline(mean, max(proven, skew_evidence)),
        # One biased column adds too little to a distance over all of them to move the weights.
        column_fraction=_grade(skew) * _grade_early(tests.column_shape),
        # An interval is wrong long before its bias is sure.
        interval_fraction=max(_grade_early(max(pattern, skew)), float(is_mostly_tied)),
        slope_interval_fraction=max(_grade_early(pattern), float(is_mostly_tied)),
        skew_evidence=skew_evidence,
    )


def _grade(z_score: float) -> float:
    """Return how far a test's result is taken as real, from 0 to 1."""
    return ramp(z_score, CONFIG.weak_evidence, CONFIG.strong_evidence)


def _grade_early(z_score: float) -> float:
    return min(2 * _grade(z_score), 1.0)


def _move_to_baseline(weights: Array, fraction: float) -> Array:
    moved = (1 - fraction) * weights
    moved[0] += fraction
    return moved
