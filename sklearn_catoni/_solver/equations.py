"""The estimating equation of any score and source, in the form that `minimize` takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .config import CONFIG
from .families import GAUSSIAN
from .optimize.lbfgs import FIRST_REFRESH, minimize
from .optimize.penalty import NO_PENALTY, Penalty
from .optimize.result import SolverResult, StopReason
from .scores import DEVIANCE, PseudoHuber, Score
from .sources.problem import Problem
from .sources.source import RowFunction, Source
from .sources.weights import Array, Weights
from .sources.whitening import Ridge, Whitener, request_gram

ALL_ROWS = slice(None)


def evaluate_scores(
    scores: Sequence[Any], problem: Problem, rows: slice, predictions: Array
) -> Array:
    """Overwrite each row of a batch of predictions with its weighted score."""
    for score, values in zip(scores, predictions, strict=True):
        np.multiply(score.evaluate(problem, rows, values), problem.weights.values[rows], out=values)
    return predictions


def sum_scores(scores: Sequence[Any], thetas: Array, problem: Problem) -> Array:
    """Return ``sum(w * x * psi)`` for a batch of scores, each at its own theta."""
    evaluate = partial(evaluate_scores, scores, problem)
    return problem.design.sweep(thetas, lambda *block: (evaluate(*block), None))[0]


def compute_mean_loss(source: Source, score: Score, theta: Array) -> tuple[float, float, Array]:
    """Return the mean loss, the mean robustness weight and the gradient, in one pass."""
    sums, (loss, robustness), size = source.reduce(partial(_sum_losses, score, theta))
    return loss / size, robustness / size, sums / -size


def _sum_losses(score: Score, theta: Array, problem: Problem) -> tuple[Array, Array, float]:
    def integrate(rows: slice, predictions: Array) -> tuple[Array, Array]:
        scores, losses, robustness = score.integrate(problem, rows, predictions)
        weights = np.ascontiguousarray(problem.weights.values[rows])
        scores *= weights
        return scores, np.array([weights @ losses, weights @ robustness])

    return *problem.design.sweep(theta, integrate), problem.weights.size


def compute_mean_curvature(weights: Weights, robustness: Array, curvatures: Array) -> float:
    """Return the mean derivative of psi, which is kept positive since it is divided by."""
    minimum = CONFIG.min_curvature * weights.mean(robustness)
    return max(weights.mean(curvatures), minimum, 1e-12)


def approximate_hessian(
    pilot: Problem, score: Score, theta: Array, whitener: Whitener | None = None
) -> tuple[Whitener, float]:
    """Approximate a mean loss's Hessian by reweighting the pilot, or by a multiple of `whitener`.

    Also return the mean robustness weight.
    """
    _, weights, curvatures = score.differentiate(pilot, ALL_ROWS, pilot.design.predict(theta))
    is_convex = isinstance(score, PseudoHuber) and weights.any()
    if not is_convex:
        # Where the loss is constant, nothing else bounds the step of a rare category.
        weights = np.maximum(weights, CONFIG.min_hessian_weight * pilot.columns.centrality)
    mean_weight = pilot.weights.mean(weights)
    # Reweighted least squares never overshoots; Newton's longer steps converge sooner.
    ratio = 1.0 if is_convex else min(max(pilot.weights.mean(curvatures) / mean_weight, 0.5), 1)
    if whitener is not None:
        return whitener.rescale(ratio * mean_weight), mean_weight
    whitener = pilot.make_whitener(weights * pilot.compute_information(theta))
    return whitener.rescale(ratio * whitener.curvature), mean_weight


@dataclass(frozen=True)
class MeanLoss:
    """The weighted mean of a score's loss. Its Hessian is a multiple of `whitener`, if given."""

    source: Source
    score: Score
    whitener: Whitener | None = None

    def evaluate(self, theta: Array, guess: float | None = None) -> tuple[float, Array]:
        """Return the value and the gradient."""
        value, _, gradient = compute_mean_loss(self.source, self.score, theta)
        return value, gradient

    def make_preconditioner(self, theta: Array, ridge: Ridge) -> Whitener:
        """Approximate the Hessian, with an l2 penalty's added."""
        hessian = approximate_hessian(self.source.sample, self.score, theta, self.whitener)[0]
        return hessian.rescale(hessian.curvature, ridge)


@dataclass(frozen=True)
class NormalizedLoss:
    """A mean loss over its mean `curvature`, so that its Hessian is near that of `whitener`.

    A `tilt` is added to the gradient. The value is then zero, and steps are judged by slopes.
    """

    source: Source
    score: Score
    whitener: Whitener
    curvature: float = 1.0
    tilt: Array | None = None

    def evaluate(self, theta: Array, guess: float | None = None) -> tuple[float, Array]:
        """Return the value and the gradient."""
        value, _, gradient = compute_mean_loss(self.source, self.score, theta)
        if self.tilt is None:
            return value / self.curvature, gradient / self.curvature
        return 0.0, gradient / self.curvature + self.tilt

    def make_preconditioner(self, theta: Array, ridge: Ridge) -> Whitener:
        """Return the whitener, with an l2 penalty's Hessian added."""
        return self.whitener.rescale(self.whitener.curvature, ridge)


@dataclass(frozen=True)
class Quadratic:
    """Half of the mean squared distance from the predictions of `minimum`, from the moments.

    Up to a constant, that is the loss of any target whose least squares fit is `minimum`.
    """

    whitener: Whitener
    minimum: Array

    @cached_property
    def _matrix(self) -> Array:
        return self.whitener.gram.matrix

    def evaluate(self, theta: Array, guess: float | None = None) -> tuple[float, Array]:
        """Return the value and the gradient."""
        gradient = self._matrix @ (theta - self.minimum)
        return float((theta - self.minimum) @ gradient) / 2, gradient

    def make_preconditioner(self, theta: Array, ridge: Ridge) -> Whitener:
        """Return the Hessian, with an l2 penalty's added."""
        return self.whitener.rescale(1.0, ridge)


class LeastSquares:
    """The least squares fit of a source. Its sums are requested at once, and read when needed."""

    def __init__(self, source: Source):
        self._source = source
        self._get_gram = request_gram(source, source.sample.is_tall)
        self._get_sums = source.request(_sum_targets)

    @cached_property
    def whitener(self) -> Whitener:
        """The whitener of all rows."""
        return self._get_gram().make_whitener()

    @property
    def objective(self) -> NormalizedLoss:
        """Half of the mean squared residual, from the rows."""
        return NormalizedLoss(self._source, DEVIANCE, self.whitener)

    def solve(self, tolerance: float, max_iter: int) -> SolverResult:
        """Solve the normal equations; those of wide data iteratively, to a `tolerance`."""
        if self._source.sample.is_tall:
            theta = self.whitener.solve(self._get_sums() / self.whitener.gram.size)
            return SolverResult(theta, 1, StopReason.CONVERGED)
        return minimize(
            self.objective, np.zeros(len(self.whitener.gram.mean_row)), tolerance, max_iter
        )


def _sum_targets(problem: Problem) -> Array:
    return problem.design.project(lambda rows: problem.weights.values[rows] * problem.y[rows])


def replace_response(get_response: RowFunction, problem: Problem) -> Problem:
    """Return the problem with a function of its rows as y."""
    return replace(problem, y=get_response(problem))


def find_constant_direction(pilot: Problem) -> Array:
    """Return the theta that predicts 1 in every row, as a full set of dummies can; else zeros."""
    direction = np.zeros(1 + pilot.design.column_count)
    if pilot.fit_intercept:
        direction[0] = 1
        return direction
    constant = replace(pilot, y=np.ones(pilot.row_count), family=GAUSSIAN, offset=None)
    tolerance = CONFIG.constant_tolerance
    theta = LeastSquares(constant).solve(tolerance / 10, CONFIG.auxiliary_max_iter).theta
    is_exact = pilot.weights.mean(constant.compute_residuals(theta) ** 2) < tolerance**2
    return theta if is_exact else direction


def fit_glm(
    source: Source, theta: Array | None, tol: float, max_iter: int, penalty: Penalty = NO_PENALTY
) -> SolverResult:
    """Minimise the deviance of a log link, from `theta` or else from a constant fit."""
    objective = MeanLoss(source, DEVIANCE)
    theta = _fit_constant_rate(source.sample) if theta is None else theta
    result = minimize(objective, theta, tol, max_iter, penalty)
    if not (result.converged and FIRST_REFRESH <= result.n_iter < max_iter):
        return result
    # After many steps, convergence was judged by an outdated Hessian, so start again.
    restarted = minimize(objective, result.theta, tol, max_iter - result.n_iter, penalty)
    return restarted._replace(n_iter=result.n_iter + restarted.n_iter)


def _fit_constant_rate(pilot: Problem) -> Array:
    """Return a fit that predicts about the mean of y for every row, as far as one can."""
    assert pilot.offset is not None
    if pilot.fit_intercept:
        return np.append(
            np.log(pilot.weights.mean(pilot.y) or 1.0), np.zeros(pilot.design.column_count)
        )
    return pilot.make_whitener().solve(
        pilot.design.project(pilot.weights.fractions * -pilot.offset)
    )
