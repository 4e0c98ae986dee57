"""The Catoni risk at a given alpha: equation (5.32) of Fang, Li and Samorodnitsky."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .config import CONFIG
from .equations import approximate_hessian, compute_mean_loss
from .families import square
from .influence import Influence
from .location import solve_location
from .scores import CatoniLoss
from .sources.problem import Problem
from .sources.source import Source
from .sources.weights import Array, Weights
from .sources.whitening import Ridge, Whitener


def compute_deviances(theta: Array, problem: Problem) -> Array:
    """Return the losses whose Catoni mean is the risk."""
    return square(problem.compute_residuals(theta))


def solve_risk_equation(
    residuals: Array,
    steepness: float,
    influence: Influence,
    weights: Weights,
    guess: float | None = None,
) -> tuple[float, Array]:
    """Return the risk of some residuals, and each one's weight in its gradient (5.34)."""
    losses = square(residuals)
    risk = float(solve_location(losses, steepness, influence, weights, guess, tolerance=1e-5))
    return risk, influence.derivative(steepness * (losses - risk))


def approximate_risk(
    sample: Problem, theta: Array, steepness: float, influence: Influence
) -> float:
    """Return a sample's risk to about 1%, by a Newton step or two from a clipped mean."""
    losses, weights = compute_deviances(theta, sample), sample.weights
    if not steepness:
        return float(weights.mean(losses))
    guess = weights.mean(np.minimum(losses, weights.quantile(losses) + np.log(2) / steepness))
    return float(solve_location(losses, steepness, influence, weights, guess, tolerance=0.1))


@dataclass(frozen=True)
class CatoniRisk:
    """Half of the Catoni mean of the deviances. Its Hessian is a multiple of any `whitener`."""

    source: Source
    steepness: float
    influence: Influence
    whitener: Whitener | None = None

    def make_loss(self, risk: float) -> CatoniLoss:
        """Return the loss whose gradient is proportional to that of the risk, at its value."""
        return CatoniLoss(self.influence, self.steepness**-0.5, risk)

    def _approximate_risk(self, theta: Array) -> float:
        return approximate_risk(self.source.sample, theta, self.steepness, self.influence)

    def compute_risk(
        self, theta: Array, guess: float | None = None, tolerance: float = 1e-5
    ) -> float:
        """Return the risk of all rows, in one pass."""
        guess = self._approximate_risk(theta) if guess is None else guess
        losses, weights = self.source.request_distribution(partial(compute_deviances, theta))()
        return float(
            solve_location(losses, self.steepness, self.influence, weights, guess, tolerance)
        )

    def _linearize(self, theta: Array, risk: float) -> tuple[float, float, Array]:
        """Return Newton's step for the risk, the mean weight and the gradient, given the risk."""
        value, weight, gradient = compute_mean_loss(self.source, self.make_loss(risk), theta)
        return (2 * value / weight, weight, gradient / weight) if weight else (0.0, 0.0, gradient)

    def evaluate(self, theta: Array, guess: float | None = None) -> tuple[float, Array]:
        """Return the value and the gradient, mostly in one pass."""
        risk = self._approximate_risk(theta) if guess is None else 2 * guess
        step, weight, gradient = self._linearize(theta, risk)
        if not weight or abs(step) >= CONFIG.max_risk_step * min(0.1 / self.steepness, risk):
            risk = self.compute_risk(theta, risk, tolerance=1e-9 + 1e-3 * weight)
            step, _, gradient = self._linearize(theta, risk)
        return (risk + step) / 2, gradient

    def make_preconditioner(self, theta: Array, ridge: Ridge) -> Whitener:
        """Approximate the Hessian, with an l2 penalty's added."""
        loss = self.make_loss(self._approximate_risk(theta))
        hessian, mean_weight = approximate_hessian(self.source.sample, loss, theta, self.whitener)
        return hessian.rescale(hessian.curvature / mean_weight, ridge)
