"""The score functions psi of the estimating equation ``sum(w * x * psi(y, x @ theta)) = 0``.

A score sees a problem's y, offset and weights, and never X. Its methods may overwrite the
predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .families import Tweedie, square
from .influence import Influence
from .sources.design import split_rows_into_blocks
from .sources.problem import Problem
from .sources.weights import Array


class Derivatives(NamedTuple):
    """Each row's psi, its robustness weight, and the rate at which psi falls with the prediction.

    `scores` and `curvatures` are divided by the row's information, which is 1 for least squares.
    """

    scores: Array
    robustness: Array
    curvatures: Array


class Score(Protocol):
    """A function psi of some rows and their predictions."""

    def evaluate(self, problem: Problem, rows: slice, predictions: Array) -> Array:
        """Return psi."""

    def integrate(self, problem: Problem, rows: slice, predictions: Array) -> tuple[Any, ...]:
        """Return psi, the loss of which it is minus the derivative, and the robustness weights."""

    def differentiate(self, problem: Problem, rows: slice, predictions: Array) -> Derivatives:
        """Return psi with its derivative."""


class Deviance:
    """The family's own score: that of least squares, or of the generalised linear model."""

    def evaluate(self, problem: Problem, rows: slice, predictions: Array) -> Array:
        """Return psi."""
        return self.integrate(problem, rows, predictions)[0]

    def integrate(self, problem: Problem, rows: slice, predictions: Array) -> tuple[Any, ...]:
        """Return psi, half of the deviances, and weights of 1."""
        eta = problem.add_offset(predictions, rows)
        losses, scores = problem.family.compute_loss(problem.y[rows], eta)
        return scores, losses, np.ones(len(scores))

    def differentiate(self, problem: Problem, rows: slice, predictions: Array) -> Derivatives:
        """Use the expected curvature: the observed one lets a huge y narrow its own interval."""
        information = problem.family.compute_information(problem.add_offset(predictions, rows))
        scores = self.evaluate(problem, rows, predictions) / information
        return Derivatives(scores, *np.ones((2, len(scores))))


DEVIANCE = Deviance()


class ResidualLoss:
    """A loss rho of the deviance residuals r, whose robustness weights are ``rho'(r) / r``."""

    def compute_loss(self, residuals: Array) -> tuple[Array, Array]:
        """Return rho and the robustness weights."""
        raise NotImplementedError

    def compute_weights(self, residuals: Array) -> Array:
        """Return only the robustness weights."""
        return self.compute_loss(residuals)[1]

    def compute_curvature(self, residuals: Array) -> tuple[Array, Array]:
        """Return the robustness weights and rho''."""
        raise NotImplementedError

    def evaluate(self, problem: Problem, rows: slice, predictions: Array) -> Array:
        """Return psi: the family's scores times the robustness weights."""
        eta = problem.add_offset(predictions, rows)
        residuals, scores = problem.family.compute_residuals(problem.y[rows], eta)
        return np.multiply(scores, self.compute_weights(residuals), out=scores)

    def integrate(self, problem: Problem, rows: slice, predictions: Array) -> tuple[Any, ...]:
        """Return psi, rho and the robustness weights."""
        eta = problem.add_offset(predictions, rows)
        residuals, scores = problem.family.compute_residuals(problem.y[rows], eta)
        losses, weights = self.compute_loss(residuals)
        return np.multiply(scores, weights, out=scores), losses, weights

    def differentiate(self, problem: Problem, rows: slice, predictions: Array) -> Derivatives:
        """Return psi with its derivative."""
        family, eta = problem.family, problem.add_offset(predictions, rows)
        information = family.compute_information(eta)
        residuals, scores = family.compute_residuals(problem.y[rows], eta)
        weights, curvatures = self.compute_curvature(residuals)
        if not family.is_linear:
            # The weight's own derivative, by the chain rule through the deviance.
            chain = square(scores) / information / np.maximum(square(residuals), 1e-12)
            scores, curvatures = scores / information, weights + (curvatures - weights) * chain
        return Derivatives(scores * weights, weights, curvatures)


@dataclass(frozen=True)
class PseudoHuber(ResidualLoss):
    """The absolute error, smoothed within `width` of zero."""

    width: float

    def compute_loss(self, residuals: Array) -> tuple[Array, Array]:
        """Return rho and the robustness weights."""
        root = np.sqrt(1 + square(residuals / self.width))
        # It is constant so far out that no row can cancel the others' digits in a sum.
        return self.width**2 * np.minimum(root, 1e8), (root < 1e8) / root

    def compute_curvature(self, residuals: Array) -> tuple[Array, Array]:
        """Return the robustness weights and rho''."""
        weights = self.compute_weights(residuals)
        return weights, weights**3


@dataclass(frozen=True)
class Welsch(ResidualLoss):
    """A bounded loss, with the weights ``exp(-(r / width)**2)``."""

    width: float

    def compute_loss(self, residuals: Array) -> tuple[Array, Array]:
        """Return rho and the robustness weights."""
        # Subnormal numbers would be slow.
        weights = np.exp(-np.minimum(square(residuals / self.width), 200)) - np.exp(-200.0)
        return (1 - weights) * (self.width**2 / 2), weights

    def compute_curvature(self, residuals: Array) -> tuple[Array, Array]:
        """Return the robustness weights and rho''."""
        weights = self.compute_weights(residuals)
        return weights, weights * (1 - 2 * square(residuals / self.width))


@dataclass(frozen=True)
class CatoniLoss(ResidualLoss):
    """``phi((r**2 - centre) / cutoff**2) * cutoff**2 / 2``, whose weights are phi'."""

    influence: Influence
    cutoff: float
    centre: float = 0.0

    def _compute_excess(self, residuals: Array) -> Array:
        excess = square(residuals / self.cutoff)
        if self.centre:
            excess -= self.centre / self.cutoff**2
        return excess

    def compute_loss(self, residuals: Array) -> tuple[Array, Array]:
        """Return rho and the robustness weights."""
        values, weights = self.influence(self._compute_excess(residuals))
        values *= self.cutoff**2 / 2
        return values, weights

    def compute_weights(self, residuals: Array) -> Array:
        """Return only the robustness weights."""
        return self.influence.derivative(self._compute_excess(residuals))

    def compute_curvature(self, residuals: Array) -> tuple[Array, Array]:
        """Return the robustness weights and rho''."""
        weights, second = self.influence.derivatives(self._compute_excess(residuals))
        return weights, weights + 2 * square(residuals / self.cutoff) * second


@dataclass(frozen=True)
class Winsorized:
    """The residual, clipped where its product with one observation's weight exceeds `limit`."""

    limit: float

    def evaluate(self, problem: Problem, rows: slice, predictions: Array) -> Array:
        """Return psi."""
        limits = self.limit / problem.weights[rows].per_observation
        return np.subtract(problem.y[rows], predictions, out=predictions).clip(-limits, limits)


@dataclass(frozen=True)
class CappedScore:
    """The Tweedie score ``cutoff * phi(actual / cutoff) - kept * expected``, per observation.

    It caps the large amounts softly. `kept` is the fraction of the actual terms that is left.
    """

    influence: Influence
    cutoff: float
    kept: float = 1.0

    def cap(self, actual: Array, per_observation: Any) -> Array:
        """Return the capped actual terms."""
        cutoffs = self.cutoff / per_observation
        return cutoffs * self.influence.value(actual / cutoffs)

    def evaluate(self, problem: Problem, rows: slice, predictions: Array) -> Array:
        """Return psi."""
        actual, expected = compute_terms(problem, rows, predictions)
        return self.cap(actual, problem.weights[rows].per_observation) - self.kept * expected

    def integrate(self, problem: Problem, rows: slice, predictions: Array) -> tuple[Any, ...]:
        """Return psi, with zeros for its convex loss, which has no closed form."""
        zeros = np.zeros(len(predictions))
        return self.evaluate(problem, rows, predictions), zeros, zeros

    def differentiate(self, problem: Problem, rows: slice, predictions: Array) -> Derivatives:
        """Return psi with its observed derivative."""
        assert isinstance(problem.family, Tweedie)
        actual, expected = compute_terms(problem, rows, predictions)
        cutoffs = self.cutoff / problem.weights[rows].per_observation
        phi, derivative = self.influence(actual / cutoffs)
        curvatures = problem.family.compute_curvature(actual * derivative, self.kept * expected)
        kept = np.full(len(actual), self.kept)
        return Derivatives(cutoffs * phi / expected - kept, kept, curvatures / expected)


def compute_terms(problem: Problem, rows: Any, predictions: Array) -> tuple[Array, Array]:
    """Return the actual and the expected terms of some rows of a Tweedie problem."""
    assert isinstance(problem.family, Tweedie)
    return problem.family.compute_terms(problem.y[rows], problem.add_offset(predictions, rows))


# Scores with their factors in a sum.
type Mixture = Sequence[tuple[float, Score]]

PLAIN_SCORE: Mixture = [(1.0, DEVIANCE)]


def differentiate_mixture(mixture: Mixture, theta: Array, problem: Problem) -> Derivatives:
    """Differentiate a sum of scores at theta. Rows without weight get a score of zero."""
    predictions, totals = problem.design.predict(theta), np.zeros((3, problem.row_count))
    for rows in split_rows_into_blocks(problem.row_count, 1):
        for factor, score in mixture:
            parts = score.differentiate(problem, rows, predictions[rows].copy())
            totals[:, rows] += factor * np.array(parts)
    totals[0] *= problem.weights.values > 0
    return Derivatives(*totals)
