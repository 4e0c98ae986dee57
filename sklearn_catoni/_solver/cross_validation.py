"""Fits along a path of penalties, and their validation risk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .averaging.log_link import measure_deviance_scale
from .config import CONFIG
from .equations import ALL_ROWS, LeastSquares, MeanLoss, Quadratic, fit_glm, replace_response
from .families import square
from .influence import Influence
from .location import solve_location
from .optimize.lbfgs import Objective, minimize
from .optimize.penalty import Penalty
from .optimize.result import SolverResult
from .pipeline import NO_START, fit_risk_start, minimize_risk, prepare_automatic_fit
from .scores import DEVIANCE
from .settings import Settings
from .sources.design import BLOCK_ENTRIES
from .sources.problem import Problem
from .sources.weights import Array, Weights


def find_max_penalty(problem: Problem, factors: tuple[float, ...] | None) -> float:
    """Return the least l1 penalty at which the plain fit zeroes every coefficient that it can."""
    sizes = np.ones(problem.design.column_count) if factors is None else np.array(factors)
    exempt = problem.extract_columns(np.flatnonzero(sizes == 0))
    tolerance, theta = CONFIG.penalty_path_tolerance, np.zeros(1 + exempt.design.column_count)
    if problem.family.is_linear:
        tolerance *= float(np.std(problem.y))
        theta = LeastSquares(exempt).solve(tolerance, CONFIG.auxiliary_max_iter).theta
    else:
        theta = fit_glm(exempt, None, tolerance**2, CONFIG.auxiliary_max_iter).theta
    scores = DEVIANCE.evaluate(exempt, ALL_ROWS, exempt.design.predict(theta))
    gradient = np.abs(problem.design.project(scores * problem.weights.fractions)[1:])
    return float(np.max(gradient[sizes > 0] / sizes[sizes > 0], initial=0))


def fit_penalty_path(
    problem: Problem,
    train_weights: Array,
    test_rows: Array,
    penalties: Sequence[Penalty],
    settings: Settings,
    unit: float | None = None,
) -> list[SolverResult]:
    """Fit each penalty to one fold, warm-started from the one before.

    Given the `unit` of its residuals, y is the pseudo-response already. With more columns than
    rows, the path ends once its fits nearly interpolate and their held-out error has stopped
    falling: the rest would take most of the time.
    """
    if unit is None:
        fold = problem.extract_fold(train_weights)
        results = _fit_robust_path(fold, penalties, settings)
    else:
        fold = replace(problem, weights=Weights(train_weights, problem.weights.per_observation))
        results = _fit_plain_path(fold, unit, penalties, settings)
    is_wide, test = fold.design.column_count > fold.row_count, problem.select_rows(test_rows)
    path, errors = [], []
    for result in results:
        path.append(result._replace(theta=problem.pack(*fold.unpack(result.theta))))
        if is_wide:
            errors.append(test.weights.mean(np.abs(test.compute_residuals(path[-1].theta))))
            is_saturated = (
                np.count_nonzero(result.theta) > CONFIG.saturated_fraction * fold.row_count
            )
            is_idle = np.argmin(errors) < len(errors) - CONFIG.max_idle_penalties
            if penalties[0].l1 and is_saturated and is_idle:
                break
    return path


def _fit_robust_path(
    fold: Problem, penalties: Sequence[Penalty], settings: Settings
) -> Iterator[SolverResult]:
    if settings.alpha is None:
        automatic = prepare_automatic_fit(fold, settings, is_penalized=True)
        regression = replace_response(automatic.average.compute_response, automatic.inliers)
        yield from _fit_plain_path(regression, automatic.start.unit, penalties, settings)
        return
    if not fold.family.is_linear:
        yield from _fit_log_link_risk_path(fold, penalties, settings)
        return
    theta = None
    for penalized in (replace(settings, penalty=penalty) for penalty in penalties):
        start = fit_risk_start(fold, penalized, nearby=theta)
        theta = start.theta
        yield minimize_risk(fold, start, penalized)


def _fit_log_link_risk_path(
    fold: Problem, penalties: Sequence[Penalty], settings: Settings
) -> Iterator[SolverResult]:
    """Start each fit at a numeric alpha from the automatic fit under its penalty."""
    if not settings.alpha:
        yield from _fit_plain_path(fold, 1.0, penalties, settings)
        return
    automatic = replace(settings, alpha=None, contamination=None)
    starts = _fit_robust_path(fold, penalties, automatic)
    for penalty, (theta, *_) in zip(penalties, starts, strict=True):
        start = NO_START._replace(theta=theta, scale=measure_deviance_scale(fold.sample, theta))
        yield minimize_risk(fold, start, replace(settings, penalty=penalty))


def _fit_plain_path(
    problem: Problem, unit: float, penalties: Sequence[Penalty], settings: Settings
) -> Iterator[SolverResult]:
    theta, tolerance = np.zeros(problem.design.column_count + 1), CONFIG.penalty_path_tolerance
    tolerance = max(settings.tol, tolerance) * (unit if problem.family.is_linear else 1)
    objective: Objective = MeanLoss(problem, DEVIANCE)
    if problem.family.is_linear:
        least_squares = LeastSquares(problem)
        objective = least_squares.objective
        if problem.is_tall:
            objective = Quadratic(least_squares.whitener, least_squares.solve(tolerance, 1).theta)
    for penalty in penalties:
        result = minimize(objective, theta, tolerance, settings.max_iter, penalty)
        theta = result.theta
        yield result


def compute_validation_risks(
    problem: Problem, test_rows: Sequence[Array], thetas: Array, cutoff: float
) -> Array:
    """Return the Catoni risk of the held-out residuals, for thetas by fold and by penalty.

    All penalties share one cutoff and one set of weights, so their risks can be compared.
    """
    rows, designs = np.concatenate(test_rows), list(map(problem.design.select_rows, test_rows))
    held_out, risks = problem.select_rows(rows, design=designs[0]), []
    batch_size = max(BLOCK_ENTRIES // 4 // len(rows), 1)
    for batch in np.split(thetas, range(batch_size, thetas.shape[1], batch_size), axis=1):
        predictions = np.hstack(
            [design.predict(part) for design, part in zip(designs, batch, strict=True)]
        )
        residuals = problem.family.compute_residuals(held_out.y, held_out.add_offset(predictions))[
            0
        ]
        # The wide function, since the narrow one would ignore a model's worst errors.
        risks.append(
            solve_location(square(residuals).T, cutoff**-2, Influence("wide"), held_out.weights)
        )
    return np.concatenate(risks)
