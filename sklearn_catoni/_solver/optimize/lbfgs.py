"""Preconditioned L-BFGS, over an active set if the penalty is not smooth."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Protocol

import numpy as np

from ..sources.weights import Array
from ..sources.whitening import Ridge, Whitener
from .penalty import NO_PENALTY, Penalty
from .result import SolverResult, StopReason

# The number of past steps, with their changes of gradient, that are kept.
MEMORY = 10
# The weights drift, so the preconditioner is renewed at this iteration and its doubles.
FIRST_REFRESH = 8
# A step is cut by this factor until it descends, at most so many times.
BACKTRACK, MAX_BACKTRACKS = 0.3, 40
# Values this close are compared by their gradients instead, which are more precise.
VALUE_NOISE = 1e-4

type History = Iterable[tuple[Array, Array]]


class Objective(Protocol):
    """A smooth function of theta."""

    def evaluate(self, theta: Array, guess: float | None = None) -> tuple[float, Array]:
        """Return the value and the gradient. The value at a nearby theta may save work."""

    def make_preconditioner(self, theta: Array, ridge: Ridge) -> Whitener:
        """Approximate the Hessian, with an l2 penalty's added."""


def minimize(
    objective: Objective,
    theta: Array,
    tolerance: float,
    max_iter: int,
    penalty: Penalty = NO_PENALTY,
) -> SolverResult:
    """Minimise the objective plus the penalty.

    It has converged when the predictions are expected to be within `tolerance` of the
    minimum's, in root mean square, or within their own rounding errors.
    """
    theta = penalty.project(theta)
    loss, gradient = objective.evaluate(theta)
    value, gradient = loss + penalty.evaluate(theta), gradient + penalty.compute_l2_gradient(theta)
    history: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    refresh, previous = 1, 0.0
    for n_iter in range(1, max_iter + 1):
        if not np.isfinite(value):
            return SolverResult(theta, n_iter, StopReason.DIVERGED)
        if n_iter == refresh:
            whitener = objective.make_preconditioner(theta, penalty.ridge)
            refresh = max(2 * refresh, FIRST_REFRESH)
            restrict = None if penalty.is_smooth else _make_restriction(whitener)
        if restrict is None:
            signs, step = None, -_apply_inverse_hessian(gradient, history, whitener.solve)
            l1_gradient: Array | float = 0.0
        else:
            signs = np.append(0, penalty.choose_signs(theta, gradient, whitener.gram.variance))
            signs, step = _compute_active_set_step(
                penalty, theta, signs, gradient, history, restrict
            )
            l1_gradient = penalty.l1 * penalty.compute_l1_gradient(signs)
        decrease = -float((gradient + l1_gradient) @ step)
        # While the steps shrink fast, so does the error that this one leaves behind.
        shrinkage = max(decrease / previous, 0.005) if 0 < decrease < previous else 1.0
        precision = max(tolerance, whitener.estimate_rounding_error(theta))
        if decrease * shrinkage <= max(precision**2 * whitener.curvature, 1e-24 * abs(value)):
            return SolverResult(
                _take_step(penalty, theta, step, signs), n_iter, StopReason.CONVERGED
            )
        previous = decrease if penalty.is_smooth else 0.0
        for length in _generate_step_lengths(theta, step, signs):
            moved = _take_step(penalty, theta, length * step, signs)
            new_loss, new_gradient = objective.evaluate(moved, loss)
            new_value = new_loss + penalty.evaluate(moved)
            new_gradient += penalty.compute_l2_gradient(moved)
            change = moved - theta
            slopes = (gradient + l1_gradient) @ change, (new_gradient + l1_gradient) @ change
            if _is_descent(value, new_value, *slopes):
                break
        else:
            return SolverResult(theta, n_iter, StopReason.LINE_SEARCH)
        history.append((change, new_gradient - gradient))
        theta, loss, value, gradient = moved, new_loss, new_value, new_gradient
    return SolverResult(theta, max_iter, StopReason.MAX_ITER)


def _is_descent(value: float, new_value: float, slope: float, new_slope: float) -> bool:
    """Test Armijo's condition, or its form in slopes where the values are too close to tell."""
    if not slope < 0:
        return False
    if new_value <= value + 1e-4 * slope:
        return True
    return abs(new_value - value) <= VALUE_NOISE * abs(value) and new_slope <= -0.9 * slope


def _apply_inverse_hessian(
    gradient: Array, history: History, solve: Callable[[Array], Array]
) -> Array:
    """Apply the L-BFGS inverse Hessian that starts from `solve`."""
    pairs = [
        (step, gradient_change, curvature)
        for step, gradient_change in history
        if (curvature := step @ gradient_change) > 0
    ]
    if not pairs:
        return solve(gradient)
    coefficients = []
    for step, gradient_change, curvature in reversed(pairs):
        coefficients.append(step @ gradient / curvature)
        gradient = gradient - coefficients[-1] * gradient_change
    _, gradient_change, curvature = pairs[-1]
    direction, solved_change = solve(np.array([gradient, gradient_change]))
    direction *= curvature / max(gradient_change @ solved_change, 1e-6 * curvature)
    for (step, gradient_change, curvature), coefficient in zip(
        pairs, reversed(coefficients), strict=True
    ):
        direction += (coefficient - gradient_change @ direction / curvature) * step
    return direction


def _make_restriction(whitener: Whitener) -> Callable[[bytes], Whitener]:
    """Return a map from a mask of columns, as bytes, to their whitener."""

    # An active set mostly stays as it is from one step to the next.
    @lru_cache(maxsize=1)
    def restrict(mask: bytes) -> Whitener:
        # Damped, since the l1 norm can fall along directions that the rows do not determine.
        return whitener.restrict(np.frombuffer(mask, bool), damping=1e-8)

    return restrict


def _compute_active_set_step(
    penalty: Penalty,
    theta: Array,
    signs: Array,
    gradient: Array,
    history: History,
    restrict: Callable[[bytes], Whitener],
) -> tuple[Array, Array]:
    """Return the signs that can be kept, and a step in the coefficients that have one."""
    while True:
        free = np.append(True, signs[1:] != 0)
        pairs = [(step, change * free) for step, change in history if not step[~free].any()]
        solve = restrict(free[1:].tobytes()).solve
        normal = penalty.compute_l1_gradient(signs)
        step = -_apply_inverse_hessian((gradient + penalty.l1 * normal) * free, pairs, solve)
        if penalty.radius is not None and (excess := normal @ (theta + step) - penalty.radius) > 0:
            # Add the l1 penalty, a Lagrange multiplier, that ends the step on the ball.
            inwards = _apply_inverse_hessian(normal, pairs, solve)
            step -= excess / (normal @ inwards) * inwards
        backwards = (theta == 0) & (step * signs < 0)
        if not backwards.any():
            return signs, step
        signs = np.where(backwards, 0, signs)


def _take_step(penalty: Penalty, theta: Array, step: Array, signs: Array | None) -> Array:
    moved = theta + step
    if signs is not None:
        moved[moved * signs < 0] = 0
    return penalty.project(moved)


def _generate_step_lengths(theta: Array, step: Array, signs: Array | None) -> Iterable[float]:
    """Yield ever shorter lengths, among them the one that first zeroes a coefficient."""
    first_zero = np.inf
    if signs is not None:
        crossing = (theta + step) * signs < 0
        first_zero = (1 + 1e-9) * (-theta[crossing] / step[crossing]).min(initial=np.inf)
    length = 1.0
    for _ in range(MAX_BACKTRACKS):
        yield length
        length = first_zero if BACKTRACK * length < first_zero < length else BACKTRACK * length
