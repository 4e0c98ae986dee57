"""Robust estimates of a model's squared error, which can be compared between models."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from .config import CONFIG
from .equations import LeastSquares
from .families import square
from .influence import Influence
from .pipeline import minimize_risk, prepare_automatic_fit
from .settings import UNSCREENED, Settings
from .sources.problem import Problem, make_location_problem, make_problem
from .sources.weights import Array, Weights


def compute_varying_fraction(y: Array, weights: Weights) -> float:
    """Return the factor on alpha: where most of y is zero, the other rows are no outliers."""
    return max(weights.mean(y != weights.quantile(y)), 1e-6) if np.ptp(y) else 1.0


def solve_self_scaled_risk(
    losses: Array, alpha: float, influence: Influence, weights: Weights
) -> float:
    """Return the Catoni mean of the losses, with itself as their unit."""
    mean = float(weights.mean(losses))
    if not alpha * mean:
        return mean

    def compute_imbalance(log_risk: float) -> float:
        with np.errstate(over="ignore"):
            return weights.mean(influence.value(alpha * (losses / np.exp(log_risk) - 1)))

    low, high = np.log(np.finfo(float).tiny), np.log(losses.max()) + 1e-9
    return (
        float(np.exp(brentq(compute_imbalance, low, high))) if compute_imbalance(low) > 0 else 0.0
    )


def estimate_automatic_risk(
    y: Array, predictions: Array, influence: Influence, weights: Weights
) -> float:
    """Split the squared error as Murphy (1973) does, and estimate each part in its own way.

    A robust risk alone would reward predictions that lean towards the median. So it only
    measures what no straight line can correct, and the automatic fit measures the rest.
    """
    problem = make_problem(predictions[:, None], y, weights, fit_intercept=True)
    automatic = prepare_automatic_fit(problem, Settings(None))
    inliers, start = automatic.inliers, automatic.start
    trend = replace(inliers, y=automatic.average.compute_trend_response(inliers))
    theta = LeastSquares(trend).solve(0.0, 1).theta
    line = problem.design.predict(theta) + problem.origin
    predictions = predictions[weights.values > 0]
    bias = inliers.weights.mean(square(line - predictions))
    bias += _compute_total_error(problem.target, predictions, inliers.weights)
    bias += _compute_wild_error(problem, predictions, inliers.weights.values > 0)

    alpha = CONFIG.spread_alpha * compute_varying_fraction(problem.target, problem.weights)

    def compute_risk(theta: Array) -> float:
        return solve_self_scaled_risk(
            square(problem.compute_residuals(theta)), alpha, influence, problem.weights
        )

    # The risk is not convex, and a small segment may be fitted only by the predictions as they are.
    starts = theta, problem.pack(np.ones(1), 0.0)
    risks = list(map(compute_risk, starts))
    spread = min(risks)
    theta = starts[risks.index(spread)]
    if spread and start.scale:
        settings = Settings(alpha, influence, scale=spread**0.5)
        spread = compute_risk(minimize_risk(problem, start, settings, theta).theta)
    return float(bias + spread)


def _compute_wild_error(problem: Problem, predictions: Array, is_inlier: Array) -> float:
    """Return the full squared error of the outliers whose prediction is wilder than their y."""
    y, median = problem.target, problem.weights.quantile(problem.target)
    is_wild = ~is_inlier & (np.abs(predictions - median) > np.abs(y - median))
    return float(problem.weights.mean(square((y - predictions) * is_wild)))


def _compute_total_error(y: Array, predictions: Array, weights: Weights) -> float:
    """Return the extra cost of missing the mean, if y is skewed.

    Held-out squared error hardly sees a total that is a tenth short. The skew is that of y
    itself, so that every model is held to the same standard.
    """
    averaging = prepare_automatic_fit(make_location_problem(y, weights), UNSCREENED).average.weights
    if averaging is None or not averaging.skew_evidence:
        return 0.0
    errors = (y - predictions) * (weights.values > 0)
    deviations = errors - weights.mean(errors)
    terms = weights.variance * square(deviations)
    # A skewed sample's mean is mostly too low. Johnson's (1978) term centres it on the truth.
    centring = (
        (terms / (terms.sum() or 1)) @ (weights.per_observation * deviations) / (6 * weights.size)
    )
    row_count = min(np.sqrt(weights.size), CONFIG.rows_in_total)
    return averaging.skew_evidence * row_count * (weights.mean(errors) + centring) ** 2
