"""Algorithm 1, in which each coordinate of the gradient gets its own robust mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..config import CONFIG
from ..influence import Influence
from ..location import solve_location
from ..optimize.anderson import Step, find_root
from ..optimize.penalty import Penalty
from ..optimize.result import SolverResult, StopReason
from ..pipeline import FitResult, fit_risk_start, minimize_risk, prepare_automatic_fit
from ..settings import Settings
from ..sources.design import ROUNDING, Design, split_rows_into_blocks
from ..sources.problem import Problem
from ..sources.weights import NORMAL_MAD, Array
from ..sources.whitening import Whitener
from ..start import Start
from .descent import DIVERGENCE, compute_plain_step


@dataclass(frozen=True)
class Coordinates:
    """The columns in which the gradient is made robust.

    They are ``(x + offset) @ rotation``, for the problem's centred x, and `inverse` undoes
    the rotation. Without one, they are the columns of `design`.
    """

    design: Design
    offset: Array
    rotation: Array | None = None
    inverse: Array | None = None

    def _rotate(self, block: Array) -> Array:
        assert self.rotation is not None
        return (block + self.offset) @ self.rotation

    def take(self, columns: slice) -> Array:
        """Return some of the columns."""
        if self.rotation is None:
            return self.design.take(columns=columns)
        return np.vstack(
            [self._rotate(block)[:, columns] for _, block in self.design.iter_blocks()]
        )

    def sum_entries(
        self, function: Callable[[Array, Any], Array], factors: Array, weights: Array
    ) -> Any:
        """Sum ``weights[i] * function(factors[i] * x[i, j], j)`` down each column j."""
        if self.rotation is None:
            return self.design.sum_entries(function, factors, weights)
        return sum(
            weights[rows] @ function(self._rotate(block) * factors[rows, None], slice(None))
            for rows, block in self.design.iter_blocks()
        )

    def express(self, slopes: Array) -> Array:
        """Convert the slopes' part of a gradient to these coordinates."""
        return slopes if self.rotation is None else slopes @ self.rotation

    def restore(self, intercept: Any, slopes: Array) -> Array:
        """Convert gradients (last axis) in these coordinates to the problem's."""
        slopes = slopes if self.inverse is None else slopes @ self.inverse
        intercept = np.asarray(intercept)[..., None]
        return np.concatenate([intercept, slopes - self.offset * intercept], axis=-1)


@dataclass(frozen=True)
class GradientEquation:
    """The robust gradient of half the loss, plus the penalty's, as a function of theta.

    The intercept, and then each coordinate, is clipped or trimmed at about ``1 / steepness``.
    """

    problem: Problem
    coordinates: Coordinates
    steepness: Array
    influence: Influence
    penalty: Penalty
    trimmed: bool

    def clip(self, x: Array) -> Array:
        """Clip or trim."""
        return x * (np.abs(x) <= 1) if self.trimmed else self.influence.value(x)

    def compute_gradient(self, theta: Array) -> Array:
        """Solve equation (5.27) for every coordinate."""
        if self.trimmed:
            return self.compute_imbalance(theta)
        steepness = self.steepness
        weights, factors = self.problem.weights, -self.problem.compute_residuals(theta)
        intercept = solve_location(factors, steepness[0], self.influence, weights)
        means = np.empty(len(steepness) - 1)
        for columns in split_rows_into_blocks(len(means), len(factors)):
            gradients = self.coordinates.take(columns) * factors[:, None]
            means[columns] = solve_location(
                gradients, steepness[1:][columns], self.influence, weights
            )
        return self.coordinates.restore(intercept, means) + self.penalty.compute_l2_gradient(theta)

    def compute_imbalance(self, theta: Array) -> Array:
        """Return a cheap substitute for the gradient, with the same roots.

        At a root each Catoni mean is known, as minus the penalty's gradient, so it is
        enough to see how far (5.27) is from holding there.
        """
        coordinates, weights = self.coordinates, self.problem.weights
        first, steepness = self.steepness[0], self.steepness[1:]
        factors = -self.problem.compute_residuals(theta)
        ridge = coordinates.express(self.penalty.l2 * theta[1:])
        shift = steepness * ridge if ridge.any() and not self.trimmed else None

        def clipped(gradients: Array, columns: Any) -> Array:
            gradients *= steepness[columns]
            return self.clip(gradients if shift is None else gradients + shift[columns])

        slopes = coordinates.sum_entries(clipped, factors, weights.values) / weights.size
        intercept = weights.mean(self.clip(first * factors)) / first
        return coordinates.restore(intercept, slopes / steepness + ridge * self.trimmed)

    def compute_robustness(self, theta: Array, problem: Problem) -> Array:
        """Return the fraction of each residual that reaches the intercept's gradient."""
        sizes = np.abs(self.steepness[0] * problem.compute_residuals(theta)).clip(min=1e-9)
        return self.clip(sizes) / sizes

    def make_preconditioner(self, theta: Array) -> Whitener:
        """Approximate the Jacobian, as if every coordinate were clipped like the intercept."""
        sample = self.problem.sample
        weights = 1.0 if self.trimmed else self.compute_robustness(theta, sample)
        return sample.make_whitener(weights * self.problem.columns.centrality, self.penalty.l2)

    def make_step(self, first: Array) -> Step:
        """Return the step of reweighted least squares, with weights for each coordinate.

        Wide data cannot afford that matrix, and trimming has none: they keep the
        preconditioner of the `first` fit.
        """
        if self.trimmed or not self.problem.is_tall:
            return partial(self._preconditioned_step, self.make_preconditioner(first))
        sample = self.problem.sample
        basis = sample.make_whitener(ridge=self.penalty.l2).basis
        columns = replace(self.coordinates, design=sample.design).take(slice(None))
        columns = np.column_stack([np.ones(len(columns)), columns])
        whitened = sample.design.predict(basis) * sample.weights.fractions
        ridge = self.penalty.l2 * basis[:, 1:] @ basis[:, 1:].T

        def step(theta: Array) -> tuple[Array, Array]:
            sizes = np.abs(
                sample.compute_residuals(theta)[:, None] * columns * self.steepness
            ).clip(1e-9)
            sums = whitened @ (columns * self.clip(sizes) / sizes)
            jacobian = basis @ self.coordinates.restore(sums[:, 0], sums[:, 1:]).T + ridge
            change = -np.linalg.solve(jacobian, basis @ self.compute_imbalance(theta))
            return change @ basis, change

        return step

    def _preconditioned_step(self, whitener: Whitener, theta: Array) -> tuple[Array, Array]:
        imbalance = self.compute_imbalance(theta)
        return -whitener.solve(imbalance), whitener.whiten_all(imbalance) / whitener.curvature


def fit_gradient(
    problem: Problem, settings: Settings, gradient: str = "catoni", theta: Array | None = None
) -> FitResult:
    """Find the fit at which the robust gradient vanishes."""
    if gradient == "mean":
        settings = replace(settings, alpha=0.0)
    if settings.alpha is not None:
        start = fit_risk_start(problem, settings)
        return _solve(problem, start, start.theta if theta is None else theta, settings, gradient)
    # Clipping can imitate the wide weights, but not the narrow ones.
    wide = replace(settings.influence, kind="wide")
    automatic = prepare_automatic_fit(problem, replace(settings, influence=wide))
    start, theta = automatic.start, automatic.solve(settings).theta
    unit = settings.scale / 2 if settings.scale else start.scale
    settings = replace(settings, alpha=CONFIG.cutoff_per_clip * unit / automatic.average.cutoff)
    return automatic.match_mean(
        _solve(automatic.inliers, start, theta, settings, gradient), settings
    )


def _solve(
    problem: Problem, start: Start, theta: Array, settings: Settings, gradient: str
) -> FitResult:
    alpha, scale = settings.alpha or 0.0, settings.scale or start.scale
    tolerance = settings.tol * start.unit
    if not alpha * scale:
        # The plain mean gradient is that of the least squares risk.
        solver = "auto" if settings.learning_rate is None else "gd"
        solution = minimize_risk(problem, start, replace(settings, solver=solver), theta)
        return FitResult(solution, alpha, scale)
    if settings.scale is None:
        coordinates, units = _decorrelate(problem)
    else:
        # The equation has half of the paper's gradient, so twice its steepness.
        coordinates = Coordinates(
            problem.design.move_centre(np.zeros(len(theta) - 1)), problem.design.centre
        )
        units = np.full(len(theta), 0.5)
    steepness, trimmed = alpha / (scale * units), gradient == "trimmed"
    equation = GradientEquation(
        problem, coordinates, steepness, settings.influence, settings.penalty, trimmed
    )
    if settings.learning_rate is None:
        # Gross errors that are kept can put the tolerance below the steps' rounding errors.
        rounding = ROUNDING * problem.weights.mean(np.minimum(np.abs(problem.y), 1 / steepness[0]))
        tolerance = max(tolerance, rounding)
        solution = find_root(
            equation.make_step(theta), theta, tolerance, settings.max_iter, trimmed
        )
    else:
        solution = _descend_as_printed(
            equation, theta, tolerance, settings.max_iter, settings.learning_rate
        )
    return FitResult(
        solution, alpha, scale, None, partial(equation.compute_robustness, solution.theta)
    )


def _decorrelate(problem: Problem) -> tuple[Coordinates, Array]:
    """Return the uncorrelated columns that are nearest to the standardised ones, and their units.

    Correlated columns that are clipped one by one disagree by more than they differ, so
    their equations may have no root. Dummies stay as they are, since the rows of a rare
    category could not outweigh all the others, and so does wide data.
    """
    sample, centrality = problem.sample, problem.columns.centrality
    coordinates = Coordinates(problem.design, np.zeros(problem.design.column_count))
    if problem.is_tall and (rotated := ~sample.design.is_binary).any():
        rotation, inverse = sample.make_whitener().restrict(rotated).compute_symmetric_root()
        # At their medians, so that a column of mostly zeros stays one.
        offset = -sample.weights.quantile(sample.design.take() @ rotation) @ inverse
        coordinates = Coordinates(problem.design, offset * problem.fit_intercept, rotation, inverse)
    sampled = replace(coordinates, design=sample.design)
    weights, ones = sample.weights.values * centrality, np.ones(sample.row_count)
    sizes = sampled.sum_entries(lambda x, _: np.abs(x), ones, weights)
    squares = sampled.sum_entries(lambda x, _: x**2, ones, weights)
    # Like a median without ties, this ratio ignores the zeros of a sparse column or a dummy.
    units = np.divide(squares, sizes, out=np.ones(len(sizes)), where=sizes > 0)
    return coordinates, np.append(1, NORMAL_MAD * units)


def _descend_as_printed(
    equation: GradientEquation, theta: Array, tolerance: float, max_iter: int, learning_rate: float
) -> SolverResult:
    """Take steps of a fixed length, as the paper does."""
    whitener, first = equation.make_preconditioner(theta), 0.0
    for n_iter in range(1, max_iter + 1):
        gradient = equation.compute_gradient(theta)
        remaining = float(gradient @ whitener.solve(gradient))
        first = first or remaining
        if remaining <= tolerance**2:
            return SolverResult(theta, n_iter, StopReason.CONVERGED)
        if remaining > DIVERGENCE * first:
            return SolverResult(theta, n_iter, StopReason.DIVERGED)
        theta = theta + compute_plain_step(equation.problem, gradient, learning_rate)
    return SolverResult(theta, max_iter, StopReason.MAX_ITER)
