"""Fits on disjoint blocks of rows, and medians of them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..config import CONFIG
from ..optimize.result import SolverResult, StopReason, merge_results
from ..pipeline import (
    FitResult,
    describe_risk_fit,
    fit_risk_start,
    minimize_risk,
    prepare_automatic_fit,
)
from ..settings import Settings
from ..sources.problem import Problem, sort_by_content
from ..sources.weights import Array, Weights
from ..sources.whitening import Whitener
from ..start import Start

# Applies the fit of one block to each block's weights.
Map = Callable[[Callable[[Array], SolverResult], Iterable[Array]], list[SolverResult]]


def solve_geometric_median(
    points: Array, weights: Weights, tol: float, max_iter: int
) -> SolverResult:
    """Return the convex combination of the points that is their geometric median.

    This is Weiszfeld's iteration, with the nearest point treated exactly: otherwise it
    is slow when the median is on or near one of the points.
    """
    points = points - weights.quantile(points)
    median = np.zeros(points.shape[1])
    for n_iter in range(1, max_iter + 1):
        distances = np.linalg.norm(points - median, axis=1)
        anchor = points[distances.argmin()]
        tied = (points == anchor).all(axis=1)
        coefficients = weights.values * tied
        tied_weight = coefficients.sum()
        coefficients /= tied_weight
        if tied.all():
            return SolverResult(coefficients, n_iter, StopReason.CONVERGED)
        inverse_distances = np.divide(
            weights.values, distances, out=np.zeros(len(points)), where=~tied
        )
        gradient_norm = np.linalg.norm(inverse_distances @ (points - anchor))
        fraction = 1 - tied_weight / gradient_norm if gradient_norm > tied_weight else 0.0
        coefficients = (
            1 - fraction
        ) * coefficients + fraction * inverse_distances / inverse_distances.sum()
        previous, median = median, coefficients @ points
        if (
            np.linalg.norm(median - previous)
            <= tol * weights.values[~tied].sum() / inverse_distances.sum()
        ):
            return SolverResult(coefficients, n_iter, StopReason.CONVERGED)
    return SolverResult(coefficients, max_iter, StopReason.MAX_ITER)


def select_medoid(points: Array) -> Array:
    """Pick the point with the least median distance to the others (section 6.2)."""
    others = np.sort(cdist(points, points), axis=1)[:, min(1, len(points) - 1) :]
    return np.eye(len(points))[np.median(others, axis=1).argmin()]


def fit_median(
    problem: Problem,
    settings: Settings,
    *,
    block_count: int | None,
    method: str,
    rng: Any,
    run: Map,
) -> tuple[FitResult, int]:
    """Return the median of the block fits, and their number."""
    order, automatic, whitener = sort_by_content(problem.y, problem.compute_row_keys), None, None
    if settings.alpha is None:
        # A block has too few rows to judge a tail, so all rows decide on alpha and the mean.
        automatic = prepare_automatic_fit(problem, settings)
        problem, start, average = automatic.inliers, automatic.start, automatic.average
        theta = automatic.solve(settings).theta
        settings = replace(settings, alpha=(start.scale / average.slope_cutoff) ** 2)
        whitener = average.path.whitener if average.path and automatic.uses_all_columns else None
    else:
        start = fit_risk_start(problem, settings)
        theta = start.theta
    block_count = block_count or _count_blocks(problem, start, whitener)
    blocks, (coef, intercept) = (
        problem.weights.assign_folds(order, block_count, rng),
        problem.unpack(theta),
    )

    def fit_block(weights: Array) -> SolverResult:
        # What a block does not determine, such as a dummy it lacks, stays at the common fit.
        block = problem.extract_fold(weights)
        result = minimize_risk(
            block, start._replace(whitener=None), settings, block.pack(coef, intercept)
        )
        return result._replace(theta=problem.pack(*block.unpack(result.theta)))

    results = run(fit_block, blocks)
    thetas = np.array([result.theta for result in results])
    solution = merge_results(
        _weigh_fits(problem, thetas - theta, method, start.unit) @ thetas, results
    )
    if automatic is None:
        result = describe_risk_fit(problem, start, settings, solution)
        return result._replace(risk=None, score=()), len(blocks)
    result = FitResult(
        solution, settings.alpha or 0.0, start.scale, None, average.compute_robustness
    )
    return automatic.match_mean(result, settings), len(blocks)


def _count_blocks(problem: Problem, start: Start, whitener: Whitener | None) -> int:
    """Return as many blocks as leave each enough rows for its parameters."""
    size, pilot = problem.weights.size, problem.sample
    if whitener is not None:
        # Where a few rows of high leverage determine the fit, every block needs some of them.
        leverage = (1 + whitener.distances(pilot.design)) * (pilot.weights.values > 0)
        size *= pilot.weights.mean(leverage) ** 2 / pilot.weights.mean(leverage**2)
    count = size / (CONFIG.rows_per_parameter * max(start.parameter_count, 1))
    return int(np.clip(count + 1e-9, 1, CONFIG.max_block_count))


def _weigh_fits(problem: Problem, changes: Array, method: str, unit: float) -> Array:
    """Return the coefficients of the fits in their median, by the distance of their predictions."""
    sample = problem.sample
    points = sample.design.predict(changes)
    points *= np.sqrt(sample.weights.values * problem.columns.centrality) / unit
    if method == "medoid":
        return select_medoid(points)
    if len(points) <= 2:
        return np.full(len(points), 1 / len(points))
    return solve_geometric_median(points, Weights(np.ones(len(points))), 1e-9, 1000).theta
