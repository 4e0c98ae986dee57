"""The cutoff path: candidate fits, from the family's baseline down to very robust ones.

Each candidate is the root of an estimating equation with its own score. The roots are found on a
sample, and then corrected by the equations' sums over all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..config import CONFIG
from ..equations import ALL_ROWS, NormalizedLoss, compute_mean_curvature, sum_scores
from ..optimize.lbfgs import minimize
from ..optimize.result import SolverResult
from ..scores import Score
from ..sources.problem import Problem
from ..sources.source import Source
from ..sources.weights import Array
from ..sources.whitening import Whitener


def space_cutoffs(lowest: float, highest: float, count: int) -> Array:
    """Return falling cutoffs, whose logarithms are the closest at the low end."""
    return lowest * (highest / lowest) ** np.linspace(1, 0, count) ** CONFIG.cutoff_spacing


def solve_path(
    sample: Problem,
    whitener: Whitener,
    scores: Sequence[Score],
    baseline: Array,
    tolerances: Any,
    max_iter: int,
) -> list[SolverResult]:
    """Solve each equation from the root of the one before.

    So where a loss is not convex, its candidate leaves the baseline only as far as it must.
    """
    theta, results = baseline, []
    weights = sample.weights * sample.compute_information(baseline)
    for score, tolerance in zip(scores, np.broadcast_to(tolerances, len(scores)), strict=True):
        derivatives = score.differentiate(sample, ALL_ROWS, sample.design.predict(theta))
        curvature = compute_mean_curvature(weights, *derivatives[1:])
        objective = NormalizedLoss(sample, score, whitener, curvature)
        results.append(minimize(objective, theta, tolerance, max_iter))
        theta = results[-1].theta
    return results


@dataclass(frozen=True)
class CutoffPath:
    """The candidates, the baseline first.

    Attributes
    ----------
    results
        Each one's fit, and why its solver stopped.
    curvatures, errors
        The mean derivative of each score, relative to the `whitener`; and each fit's standard
        error, as a root mean square over its predictions.
    sample
        The rows that the roots were found on.
    active
        The indices of the candidates whose equations are summed over all rows.
    """

    scores: Sequence[Any]
    results: Sequence[SolverResult]
    curvatures: Array
    errors: Array
    sample: Problem
    whitener: Whitener
    active: Array

    @property
    def thetas(self) -> Array:
        """The fits, as rows."""
        return np.array([result.theta for result in self.results])

    @property
    def active_scores(self) -> list[Any]:
        """The scores of the active candidates."""
        return [self.scores[index] for index in self.active]

    def normalize_sums(self, sums: Array, size: float) -> Array:
        """Turn the active equations' sums into minus the gradients of all normalised losses."""
        means = np.zeros((len(self.scores), sums.shape[1]))
        means[self.active] = sums / (size * self.curvatures[self.active, None])
        return means

    def compute_means(self, source: Source, size: float) -> Array:
        """Return those gradients over all rows, in one pass."""
        sums = source.reduce(partial(sum_scores, self.active_scores, self.thetas[self.active]))
        return self.normalize_sums(sums, size)

    def measure_steps(self, means: Array) -> Array:
        """Return the length of each candidate's Newton step, in its standard errors."""
        lengths = np.linalg.norm(self.whitener.whiten_all(means), axis=1)
        return lengths / (self.whitener.curvature * self.errors)

    def correct(self, means: Array, indices: Array, refit_steps: int) -> CutoffPath:
        """Move some candidates towards the roots of all rows, whose gradients are `-means`.

        A Newton step is enough unless the Hessians are unlike the whitener's. Then the sample is
        fitted again in at most `refit_steps`, with its gradient tilted to match.
        """
        results, steps = list(self.results), self.whitener.solve(means)
        for index in indices:
            theta = results[index].theta
            results[index] = results[index]._replace(theta=theta + steps[index])
            if refit_steps:
                objective = self._make_objective(self.sample, index)
                tilted = replace(objective, tilt=-means[index] - objective.evaluate(theta)[1])
                tolerance = CONFIG.refit_tolerance * self.errors[index]
                refit = minimize(
                    tilted, theta, tolerance, min(refit_steps, CONFIG.auxiliary_max_iter)
                )
                if refit.converged:  # A tilted loss may have no minimum.
                    results[index] = refit._replace(n_iter=max(refit.n_iter, results[index].n_iter))
        return replace(self, results=results)

    def solve_on(self, source: Source, indices: Array, max_iter: int) -> CutoffPath:
        """Solve some equations on all rows, with a pass for each step of each."""
        results = list(self.results)
        for index in indices:
            objective = self._make_objective(source, index)
            tolerance = CONFIG.max_newton_step * self.errors[index]
            results[index] = minimize(objective, results[index].theta, tolerance, max_iter)
        return replace(self, results=results)

    def _make_objective(self, source: Source, index: int) -> NormalizedLoss:
        return NormalizedLoss(source, self.scores[index], self.whitener, self.curvatures[index])


def converge_path[Extra](
    source: Source,
    path: CutoffPath,
    size: float,
    evaluate: Callable[[CutoffPath], tuple[Array, Extra]],
    *,
    movable: Array,
    needs_refit: bool,
    max_iter: int,
) -> tuple[CutoffPath, Array, Extra]:
    """Correct the `movable` candidates until they are near their roots on all rows.

    `evaluate` makes one pass, for the equations' means and any other result; the last ones are
    returned. A correction that does not halve a candidate's step shows that the sample is a poor
    model of its equation, which is then solved on all rows.
    """
    if path.sample.row_count == source.row_count:
        return path, *evaluate(path)
    if not source.sample.is_tall:
        path = path.solve_on(source, movable, max_iter)
        return path, *evaluate(path)
    means, pending = path.compute_means(source, size), movable
    while True:
        previous, previous_lengths = path, path.measure_steps(means)
        path = path.correct(means, pending, max_iter * needs_refit)
        means, extra = evaluate(path)
        lengths, needs_refit = path.measure_steps(means), True
        pending = pending[~(lengths[pending] <= CONFIG.max_newton_step)]
        if not len(pending):
            return path, means, extra
        if not np.all(lengths[pending] < previous_lengths[pending] / 2):
            break
    results = list(path.results)
    for index in pending[~(lengths[pending] < previous_lengths[pending])]:
        results[index] = previous.results[index]
    path = replace(path, results=results).solve_on(source, pending, max_iter)
    return path, *evaluate(path)
