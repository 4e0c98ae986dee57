"""Algorithms 2 and 3: gradient descent on the Catoni risk, as printed."""

import numpy as np

from ..families import square
from ..optimize.result import SolverResult, StopReason
from ..risk import solve_risk_equation
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.weights import Array
from ..sources.whitening import Whitener

# A descent has diverged once its measure of progress has grown by this factor.
DIVERGENCE = 1e12


def compute_plain_step(problem: Problem, gradient: Array, learning_rate: float) -> Array:
    """Return the paper's step: along the gradient of the whole loss, in raw columns."""
    centre, intercept = problem.design.centre, gradient[0] * problem.fit_intercept
    slopes = gradient[1:] + centre * intercept
    return -2 * learning_rate * np.append(intercept + centre @ slopes, slopes)


def descend_risk(
    problem: Problem,
    whitener: Whitener,
    theta: Array,
    steepness: float,
    tolerance: float,
    settings: Settings,
) -> SolverResult:
    """Run Algorithm 2 (``"gd"``) or 3; without a learning rate, on whitened columns."""
    influence, weights = settings.influence, problem.weights
    residuals = problem.compute_residuals(theta)
    risk, robustness = solve_risk_equation(residuals, steepness, influence, weights)
    losses = square(residuals)
    diverged = DIVERGENCE * max(risk, tolerance**2)
    # A diagonal whitener leaves correlations, whose eigenvalues can reach the rank.
    damping = 0.5 if problem.is_tall else 1 / max(whitener.rank, 1)
    for n_iter in range(1, settings.max_iter + 1):
        fractions = robustness * weights.values
        fractions /= max(fractions.sum(), np.finfo(float).tiny)
        gradient = settings.penalty.compute_l2_gradient(theta) - problem.design.project(
            fractions * residuals
        )
        newton = -whitener.solve(gradient)
        if -gradient @ newton <= tolerance**2 * whitener.curvature:
            return SolverResult(theta, n_iter, StopReason.CONVERGED)
        if settings.learning_rate is None:
            theta = theta + damping * newton
        else:
            theta = theta + compute_plain_step(problem, gradient, settings.learning_rate)
        residuals, previous = problem.compute_residuals(theta), losses
        losses = square(residuals)
        if settings.solver == "gd":
            risk, robustness = solve_risk_equation(residuals, steepness, influence, weights, risk)
        else:
            risk += fractions @ (losses - previous)
            robustness = influence.derivative(steepness * (losses - risk))
        if risk > diverged or not robustness.any():
            return SolverResult(theta, n_iter, StopReason.DIVERGED)
    return SolverResult(theta, settings.max_iter, StopReason.MAX_ITER)
