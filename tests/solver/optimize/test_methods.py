"""The losses' derivatives, and the methods' answers and reasons for stopping."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import draw, with_ones
from scipy.optimize import minimize as general_minimize

from sklearn_catoni._solver.equations import MeanLoss
from sklearn_catoni._solver.influence import Influence
from sklearn_catoni._solver.optimize.anderson import find_root
from sklearn_catoni._solver.optimize.lbfgs import minimize
from sklearn_catoni._solver.optimize.result import StopReason
from sklearn_catoni._solver.scores import CatoniLoss, PseudoHuber, Welsch
from sklearn_catoni._solver.sources.problem import make_problem
from sklearn_catoni._solver.sources.weights import Weights

LOSSES = [
    PseudoHuber(0.7),
    Welsch(2.0),
    *(
        CatoniLoss(Influence(kind, moment), 1.5, centre)
        for kind in ("narrow", "wide")
        for moment, centre in [(2.0, 0.0), (2.0, 1.0), (1.5, 0.0), (1.3, 1.0)]
    ),
]


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_a_loss_has_the_derivatives_it_states(loss):
    residuals, step = np.linspace(-6.03, 6, 40), 1e-6
    (low, low_weights), (high, high_weights) = (
        loss.compute_loss(residuals - step),
        loss.compute_loss(residuals + step),
    )
    weights, psi_derivative = loss.compute_curvature(residuals)
    assert_allclose(weights * residuals, (high - low) / (2 * step), atol=1e-6)
    change = high_weights * (residuals + step) - low_weights * (residuals - step)
    assert_allclose(psi_derivative, change / (2 * step), atol=1e-5)


@pytest.fixture
def objective():
    X, y, _ = draw(200)
    return MeanLoss(make_problem(X, y, Weights(np.ones(200)), True), PseudoHuber(1.0))


def test_the_minimum_is_that_of_a_general_minimiser(objective):
    design, y = with_ones(objective.source.design.take()), objective.source.y
    peer = general_minimize(lambda t: np.mean(np.sqrt(1 + (y - design @ t) ** 2)), np.zeros(4))
    result = minimize(objective, np.zeros(4), 1e-8, 100)
    assert result.stop is StopReason.CONVERGED
    assert_allclose(result.theta, peer.x, atol=1e-4)
    assert minimize(objective, np.zeros(4), 1e-8, 2).stop is StopReason.MAX_ITER


@dataclass
class Broken:
    """An objective that is NaN beyond a distance from zero."""

    inner: MeanLoss
    radius: float

    def evaluate(self, theta, guess=None):
        value, gradient = self.inner.evaluate(theta)
        return value if np.abs(theta).max() <= self.radius else np.nan, gradient

    def make_preconditioner(self, theta, ridge):
        return self.inner.make_preconditioner(theta, ridge)


@pytest.mark.parametrize(
    ("radius", "stop"), [(0, StopReason.LINE_SEARCH), (-1, StopReason.DIVERGED)]
)
def test_a_failure_is_not_convergence(objective, radius, stop):
    result = minimize(Broken(objective, radius), np.zeros(4), 1e-8, 100)
    assert result.stop is stop
    assert not result.converged


@pytest.mark.parametrize("slowest", [1, 0.01], ids=["quick", "slow"])
@pytest.mark.parametrize("overshoot", [1, 5])
def test_a_root_is_found_whether_plain_steps_are_slow_or_overshoot(slowest, overshoot):
    rates, root = np.linspace(slowest, overshoot, 6), np.arange(6.0)
    result = find_root(lambda theta: (rates * (root - theta),) * 2, np.zeros(6), 1e-9, 100)
    assert result.converged
    assert_allclose(result.theta, root, atol=1e-6)


def test_an_equation_without_a_root_runs_out_of_iterations():
    assert (
        find_root(lambda theta: (np.ones(2),) * 2, np.zeros(2), 1e-9, 20).stop
        is StopReason.MAX_ITER
    )
