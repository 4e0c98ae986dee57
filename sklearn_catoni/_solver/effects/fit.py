"""Fits with fixed effects.

The plain fit and the Catoni risk are minimised over all dummies, whose block of the Hessian is
eliminated. The automatic fit takes robust effects as given, and averages the cutoff path on the
within columns: those are orthogonal to the levels, so the effects' errors hardly reach the slopes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..config import CONFIG
from ..covariance.linearization import SINGLETON_TOLERANCE
from ..equations import ALL_ROWS, MeanLoss
from ..families import MAX_RAW_PREDICTION, square
from ..optimize.lbfgs import minimize
from ..optimize.result import SolverResult, StopReason
from ..outliers.rules import Indices
from ..pipeline import NO_START, FitResult, describe_risk_fit, fit_model, restore_units
from ..risk import CatoniRisk
from ..scores import DEVIANCE, compute_terms
from ..separation import EmptyLevels
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.sampling import draw_uniform_rows
from ..sources.weights import TINY, Array, Weights
from ..start import EXACT_RESIDUAL
from .levels import Layout
from .panel import EliminatedObjective, Panel
from .screening import MedianFit, screen_panel

# The minimum at a numeric alpha predicts zero for a level without claims, and this stands for it.
NEGLIGIBLE_RATE = 1e-10

type Fit = Callable[[Problem, Settings], FitResult]


def fit_table(
    problem: Problem, layout: Layout | None, settings: Settings, theta: Array | None = None
) -> FitResult:
    """Fit a model as `fit_model` does, with the fixed effects of a `layout` if there is one."""
    if layout is None or settings.solver != "auto":
        return fit_model(problem, settings, theta)
    panel = Panel.split(problem, layout)
    if not panel.drop_empty_levels().find_informative_rows().any():
        return _fit_risk(panel, replace(settings, alpha=0.0))  # Every loss fits all rows exactly.
    if settings.alpha is None:
        return fit_automatically(panel, settings)
    return _fit_risk(panel, settings)


def fit_table_by(
    fit: Fit, problem: Problem, layout: Layout | None, settings: Settings
) -> FitResult:
    """Apply another solver. If it is automatic, it gets the within columns of any `layout`."""
    if layout is None or settings.alpha is not None:
        return fit(problem, settings)
    return fit_automatically(Panel.split(problem, layout), settings, fit)


def fit_automatically(panel: Panel, settings: Settings, fit: Fit = fit_model) -> FitResult:
    """Exclude the errors, and fit the other rows."""
    is_excluded, screening, medians = screen_panel(panel, settings)
    inliers, unscreened = panel.reweight(~is_excluded), replace(settings, contamination=0.0)
    if panel.problem.family.is_linear:
        result, robustness = _average_linear(inliers, medians, unscreened, fit)
    else:
        result, robustness = _average_log_link(inliers, unscreened)
    compute_robustness = partial(_look_up, robustness)
    return result._replace(
        compute_robustness=compute_robustness,
        rules=[(Indices(np.flatnonzero(is_excluded)),)] if is_excluded.any() else [],
        reports=[
            report.renumber_columns(panel.features - 1)
            for report in screening.get_reports(compute_robustness)
        ],
        score=(),
        root=None,
        inliers=inliers.problem,
        sample=None,
    )


def _look_up(values: Array, problem: Problem) -> Array:
    return values[problem.get_indices()]


def _measure_scale(panel: Panel, residuals: Array) -> float:
    """Return the robust spread of some residuals, allowing for what their levels' effects fit."""
    problem = panel.problem
    drawn = draw_uniform_rows(problem.row_count, 0)
    rows = np.arange(problem.row_count) if drawn is None else drawn
    remaining = 1 - panel.compute_level_hats(problem.weights.values)[rows]
    is_usable = (remaining > SINGLETON_TOLERANCE) & (
        problem.family.is_linear | (problem.target[rows] > 0)
    )
    counts = Weights(problem.weights.observations.values[rows] * is_usable)
    sizes = np.abs(residuals[rows]) / np.sqrt(np.maximum(remaining, SINGLETON_TOLERANCE))
    tie = EXACT_RESIDUAL * float(np.std(problem.y[rows]))
    return counts.compute_spread(sizes, tie=tie) if counts.size else 0.0


def _refine_effects(
    panel: Panel, within: Problem, effects: Array, slopes: Array, is_free: Array
) -> Array:
    """Reweight the levels' medians towards their means, while the slopes follow on all rows.

    Under Gaussian noise nearly every row keeps its weight. The scale comes from the mask
    `is_free`, of the rows that are no level's median.
    """
    levels, whitener = panel.levels, within.make_whitener()
    residuals = within.compute_residuals(np.append(within.design.centre @ slopes, slopes))
    residuals -= levels.expand(effects)
    sample = within.reweight(is_free).sample
    spread = sample.weights.observations.compute_spread(np.abs(residuals[sample.get_indices()]))
    cutoff = CONFIG.effect_cutoff * spread + TINY
    for step in range(CONFIG.effect_steps):
        robustness = 1 / np.maximum(square(residuals / cutoff), 1)
        change = levels.fit_effects(panel.problem.weights.values * robustness, residuals)
        effects, residuals = effects + change, residuals - levels.expand(change)
        if step < CONFIG.effect_steps - 1 and within.is_tall:
            weights = within.weights.values * robustness
            gradient = within.design.project(weights * residuals) / weights.sum()
            residuals -= within.design.predict(whitener.solve(gradient))
    return effects


def _average_linear(
    panel: Panel, medians: MedianFit, settings: Settings, fit: Fit
) -> tuple[FitResult, Array]:
    """Return the fit, and the rows' robustness weights."""
    levels, weights = panel.levels, panel.problem.weights.values
    elimination, is_informative = panel.eliminate(weights), panel.find_informative_rows()
    within = panel.make_problem(elimination.design, is_informative)
    effects = medians.effects + elimination.design.updates @ medians.slopes
    effects = _refine_effects(panel, within, effects, medians.slopes, ~medians.is_anchor)
    within = within.share_cache(replace(within, y=within.y - levels.expand(effects)))
    result = fit(within, settings)
    robustness = np.where(is_informative, result.compute_robustness(within), 1.0)
    theta = result.solution.theta
    factors = weights * np.maximum(robustness, 1e-100)
    effects += levels.fit_effects(factors, within.compute_residuals(theta))
    theta = elimination.pack(
        np.append(theta[0] - within.design.centre @ theta[1:], theta[1:]), effects
    )
    return result._replace(solution=result.solution._replace(theta=theta)), robustness


def _average_log_link(panel: Panel, settings: Settings) -> tuple[FitResult, Array]:
    """Return the fit, and the rows' robustness weights. Each level keeps its plain total."""
    active = panel.drop_empty_levels()
    plain, problem, levels = fit_plain(active, settings), active.problem, panel.levels
    elimination = active.eliminate(
        problem.weights.values * problem.compute_information(plain.theta)
    )
    slopes, effects = active.unpack(plain.theta)
    effects += elimination.design.updates @ slopes
    is_informative = active.find_informative_rows()
    within = active.make_problem(elimination.design, is_informative)
    within = replace(within, offset=within.add_offset(levels.expand(effects)))
    result = fit_model(within, settings)
    robustness = np.where(is_informative, result.compute_robustness(within), 1.0)
    theta = np.append(0, result.solution.theta[1:])
    predictions = elimination.design.predict(theta)
    for codes in [*levels.codes] * (1 if len(levels.codes) == 1 else CONFIG.polish_rounds):
        terms = compute_terms(problem, ALL_ROWS, predictions + levels.expand(effects))
        actual, expected = (
            np.bincount(codes, problem.weights.values * t, levels.count) for t in terms
        )
        effects += np.log((actual + TINY) / (expected + TINY))
    solution = result.solution._replace(theta=elimination.pack(theta, effects))
    if not plain.converged:
        solution = plain._replace(theta=solution.theta)
    return _price_empty_levels(panel, result._replace(solution=solution)), robustness


def _price_empty_levels(panel: Panel, result: FitResult, factor: float = 1.0) -> FitResult:
    """Give each level of a log link whose y is all zero the estimate of `Separation.impute`.

    That is multiplied by `factor`. All levels then pay for it, so that the total stays as it is.
    """
    problem, levels = panel.problem, panel.levels
    if problem.family.is_linear:
        return result
    weights, totals = problem.weights, levels.sum(problem.weights.values)
    is_empty = (levels.sum(weights.values * problem.y) == 0) & (totals > 0)
    if not is_empty.any():
        return result
    slopes, effects = panel.unpack(result.solution.theta)
    effects = panel.fill_levels(effects, totals * ~is_empty)
    effects += is_empty * np.log(
        factor / (1 + totals / weights.size * weights.count(problem.y > 0))
    )
    eta = problem.add_offset(problem.design.predict(panel.pack(slopes, effects)))
    means, is_priced = np.exp(eta.clip(max=MAX_RAW_PREDICTION)), levels.expand(is_empty) > 0
    effects[: panel.firsts[1]] += np.log(weights.mean(means * ~is_priced) / weights.mean(means))
    row_count = int(np.count_nonzero(is_priced * weights.values))
    return result._replace(
        solution=result.solution._replace(theta=panel.pack(slopes, effects)),
        separation=EmptyLevels(row_count, panel.dummies[is_empty & (panel.dummies > 0)] - 1),
    )


def fit_plain(panel: Panel, settings: Settings, theta: Array | None = None) -> SolverResult:
    """Return least squares, or the generalised linear model of levels that are not all zero."""
    problem, weights = panel.problem, panel.problem.weights.values
    if problem.family.is_linear:
        elimination = panel.eliminate(weights)
        effects = panel.levels.fit_effects(weights, problem.y)
        sums = elimination.design.project(weights * (problem.y - panel.levels.expand(effects)))
        slopes = elimination.whitener.solve(sums / problem.weights.size)
        return SolverResult(elimination.pack(slopes, effects), 1, StopReason.CONVERGED)
    if theta is None:
        assert problem.offset is not None
        actual, exposure = (
            np.bincount(panel.levels.codes[0], weights * values, panel.levels.count) + TINY
            for values in (problem.y, np.exp(problem.offset))
        )
        theta = panel.pack(np.zeros(len(panel.features)), np.log(actual / exposure))
    objective = EliminatedObjective(
        MeanLoss(problem, DEVIANCE),
        panel,
        lambda theta: weights * problem.compute_information(theta),
    )
    return minimize(objective, theta, settings.tol, settings.max_iter)


def _fit_risk(whole: Panel, settings: Settings) -> FitResult:
    """Minimise the Catoni risk at a numeric alpha, from the automatic fit."""
    panel, unit = whole.drop_empty_levels(), whole.problem.family.deviance_unit
    problem, scaled = panel.problem, settings.divide_deviance(unit)
    if settings.alpha:
        automatic = replace(settings, alpha=None, contamination=None, scale=None)
        solution = fit_automatically(panel, automatic).solution
    else:
        solution = fit_plain(panel, settings)
    scale = _measure_scale(panel, problem.compute_residuals(solution.theta))
    start = NO_START._replace(scale=scaled.scale or scale)
    if settings.alpha and start.scale:
        risk = CatoniRisk(problem, settings.alpha / start.scale**2, settings.influence)

        def weigh_rows(theta: Array) -> Array:
            loss = risk.make_loss(risk.compute_risk(theta, tolerance=0.01))
            factors = loss.compute_weights(problem.compute_residuals(theta))
            factors = np.maximum(factors, CONFIG.min_hessian_weight) / problem.weights.mean(factors)
            return problem.weights.values * factors * problem.compute_information(theta)

        objective = EliminatedObjective(risk, panel, weigh_rows)
        solution = minimize(
            objective, solution.theta, settings.tol * start.scale, settings.max_iter
        )
    result = describe_risk_fit(problem, start, scaled, solution)._replace(score=())
    return restore_units(_price_empty_levels(whole, result, NEGLIGIBLE_RATE), unit)
