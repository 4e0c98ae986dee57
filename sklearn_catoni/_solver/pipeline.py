"""The one pipeline, for every family and source: screen the rows, average the path, and solve."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .averaging.average import ModelAverage, make_ones
from .averaging.importance import request_amount_sample
from .averaging.linear import request_linear_average
from .averaging.log_link import measure_deviance_scale, request_log_link_average
from .covariance.record import restore_score
from .equations import LeastSquares, find_constant_direction, fit_glm
from .optimize.lbfgs import Objective, minimize
from .optimize.result import SolverResult
from .outliers.report import Report
from .outliers.rules import Condition, Rule, exclude_rows
from .outliers.screening import DetectionProblem, Screening, make_linear_source, screen_rows
from .paper.descent import descend_risk
from .progress import end_stage
from .risk import CatoniRisk, approximate_risk
from .scores import PLAIN_SCORE, CatoniLoss, Mixture
from .selection import evaluate_on_columns, fit_submodel_start, is_high_dimensional, select_submodel
from .separation import EmptyLevels, Separation, request_separation
from .settings import Settings
from .sources.problem import Problem
from .sources.source import Deferred, RowFunction, Source
from .sources.weights import Array
from .start import EXACT_RESIDUAL, Start, count_rows_equally, fit_robust_start, fit_row_start

# A row with less than this robustness weight has next to no effect on the fit.
OUTLIER_WEIGHT = 0.2
NO_START = Start(np.empty(0), 0.0, EXACT_RESIDUAL, 0)


class FitResult(NamedTuple):
    """A finished fit, in the user's units.

    Attributes
    ----------
    compute_robustness
        The robustness weights of the rows that no rule excludes.
    rules
        The exclusion rules, or None if the rows were not screened.
    reports, separation
        What the user has to be warned of.
    score, score_terms
        The score that intervals use, if they are valid; and that of the automatic fit, as stored.
    root
        About the root of that score's equation, if the fit is not.
    inliers, sample
        After screening: the pilot, and a sample that has all influential rows.
    exclusion_errors
        The changes in theta that intervals allow for, since an excluded group may be real.
    """

    solution: SolverResult
    alpha: float
    scale: float
    risk: float | None = None
    compute_robustness: RowFunction = make_ones
    rules: Sequence[Rule] | None = None
    reports: Sequence[Report] = ()
    separation: Separation | EmptyLevels | None = None
    score: Mixture = ()
    score_terms: Sequence[dict[str, Any]] = ()
    root: Array | None = None
    inliers: Problem | None = None
    sample: Problem | None = None
    exclusion_errors: Sequence[Array] = ()

    def compute_weights(self, problem: Problem) -> Array:
        """Return the rows' robustness weights. After screening, only excluded rows get zero."""
        if self.rules is None:
            return self.compute_robustness(problem)
        inliers = exclude_rows(self.rules, problem)
        weights = np.maximum(self.compute_robustness(inliers), np.finfo(float).tiny)
        return np.multiply(weights, inliers.weights.values > 0, out=weights)


class AutomaticFit(NamedTuple):
    """The part of an automatic fit that does not depend on the penalty's strength."""

    inliers: Any
    start: Start
    screening: Screening
    average: Any
    uses_all_columns: bool = True

    def solve(self, settings: Settings) -> SolverResult:
        """Return the fit under the settings' penalty."""
        return self.average.solve(self.inliers, settings, self.start.unit)

    def match_mean(self, result: FitResult, settings: Settings) -> FitResult:
        """Give another solver's linear fit the average's mean prediction, and annotate it."""
        inliers, theta = self.inliers, result.solution.theta
        if inliers.fit_intercept or settings.penalty.is_none:
            excess = self.average.compute_response(inliers) - inliers.design.predict(theta)
            direction = inliers.sample.get_cached(find_constant_direction)
            theta = theta + inliers.weights.mean(excess) * direction
        solution = result.solution._replace(theta=theta)
        return self.annotate(result._replace(solution=solution), settings)

    def annotate(self, result: FitResult, settings: Settings) -> FitResult:
        """Add what the screening and the average decided to the result of any final solver."""
        average, theta, terms = self.average, result.solution.theta, self.average.describe_score()
        score = restore_score(terms, settings.influence)
        plain = theta if average.plain_theta is None else average.plain_theta
        return result._replace(
            rules=self.screening.rules,
            reports=self.screening.get_reports(result.compute_robustness),
            separation=average.separation,
            score=score,
            score_terms=terms,
            root=theta + score[-1][0] * (plain - theta),
            inliers=self.inliers.sample,
            sample=average.sample,
            exclusion_errors=self.screening.errors,
        )


def fit_model(source: Source, settings: Settings, theta: Array | None = None) -> FitResult:
    """Fit automatically, or else minimise the Catoni risk, from `theta` if there is one."""
    unit = source.sample.family.deviance_unit
    settings = settings.divide_deviance(unit)
    if settings.alpha is None:
        result = finish_automatic_fit(prepare_automatic_fit(source, settings), settings)
    elif source.sample.family.is_linear:
        result = fit_risk(source, fit_risk_start(source, settings), settings, theta)
    else:
        result = _fit_log_link_risk(source, settings, theta)
    if result.separation is not None and settings.penalty.shrinks(result.separation.columns):
        result = result._replace(separation=None)
    return restore_units(result, unit)


def restore_units(result: FitResult, unit: float) -> FitResult:
    """Convert the scale and the risk of a deviance that was divided by `unit`."""
    return result._replace(scale=result.scale * unit**0.5, risk=(result.risk or 0.0) * unit)


# alpha="auto"


def prepare_automatic_fit(
    source: Source,
    settings: Settings,
    is_penalized: bool | None = None,
    is_liable: Condition | None = None,
) -> AutomaticFit:
    """Exclude the errors, and average the cutoff path of the other rows.

    A penalised fit may have too many columns for these steps, which then select some. Only the rows
    that meet a condition `is_liable` can be excluded.
    """
    is_penalized = not settings.penalty.is_none if is_penalized is None else is_penalized
    if is_penalized and is_high_dimensional(source.sample):
        return _prepare_submodel_fit(source.sample, settings)
    if settings.contamination == 0 and not source.sample.family.is_linear:
        # Only the detector needs the start of a log link.
        return AutomaticFit(
            source, NO_START, Screening(), request_log_link_average(source, settings)()
        )
    linear, transform = make_linear_source(source)
    fit_start = partial(fit_row_start, use_subsets=bool(settings.contamination))
    start = fit_start(linear.sample)
    # A log link measures its own scale, on the deviance residuals.
    get_scale: Deferred[float] = lambda: start.scale  # noqa: E731
    if not start.scale:  # The pilot can miss a few residuals.
        start = start._replace(scale=start.request_scale(linear.transform(count_rows_equally))())
    elif transform is None:
        get_scale = start.request_scale(linear.transform(count_rows_equally))
    end_stage()

    requests: dict[tuple[int, ...], tuple[Source, Deferred[ModelAverage]]] = {}

    def request_inliers(rules: Sequence[Rule]) -> tuple[Source, Deferred[ModelAverage]]:
        """Request the first pass of the average, which can share one of the detector's."""
        if (key := tuple(map(id, rules))) not in requests:
            inliers = source.transform(partial(exclude_rows, tuple(rules)))
            requests[key] = inliers, _request_average(inliers, start, settings)
        return requests[key]

    problem = DetectionProblem(linear, transform, start, fit_start)
    screening = screen_rows(source, problem, settings, request_inliers, is_liable)
    end_stage()
    inliers, get_average = request_inliers(screening.rules)
    average = get_average()
    end_stage()
    return AutomaticFit(inliers, start._replace(scale=get_scale()), screening, average)


def _request_average(
    inliers: Source, start: Start, settings: Settings, is_submodel: bool = False
) -> Deferred[ModelAverage]:
    if inliers.sample.family.is_linear:
        return request_linear_average(inliers, start, settings, is_submodel)
    return request_log_link_average(inliers, settings)


def _prepare_submodel_fit(problem: Problem, settings: Settings) -> AutomaticFit:
    """Screen and average by the columns that clearly predict y."""
    linear, transform = make_linear_source(problem)
    submodel = select_submodel(linear.sample)
    end_stage()
    start = submodel.expand_start(linear.sample)
    screening = screen_rows(
        problem, DetectionProblem(linear, transform, start, fit_submodel_start), settings
    )
    end_stage()
    inliers = exclude_rows(screening.rules, problem)
    if screening.rules:
        # The errors may have hidden a column, or brought one in.
        submodel = select_submodel(inliers if transform is None else transform(inliers))
    columns, subproblem = submodel.columns, inliers.extract_columns(submodel.columns)
    average = _request_average(subproblem, submodel.start, settings, is_submodel=True)()
    end_stage()
    on_columns = partial(partial, evaluate_on_columns, columns, subproblem.design.centre)
    separation = average.separation
    average = replace(
        average,
        theta=None,
        plain_theta=None,
        compute_response=on_columns(average.compute_response),
        compute_robustness=on_columns(average.compute_robustness),
        sample=inliers,
        separation=separation and separation._replace(columns=columns[separation.columns]),
    )
    start = submodel.expand_start(problem)
    return AutomaticFit(inliers, start, screening, average, uses_all_columns=False)


def finish_automatic_fit(automatic: AutomaticFit, settings: Settings) -> FitResult:
    """Apply the penalty, and describe the fit."""
    solution, average = automatic.solve(settings), automatic.average
    scale, steepness = automatic.start.scale, average.cutoff**-2
    if not average.sample.family.is_linear:
        scale = measure_deviance_scale(average.sample, solution.theta)
    scale = settings.scale or scale
    if settings.solver != "auto" and steepness * scale:
        start, settings = (
            automatic.start._replace(whitener=None),
            replace(settings, alpha=steepness * scale**2),
        )
        result = fit_risk(automatic.inliers, start, settings, solution.theta)
        return automatic.annotate(result, settings)._replace(score=result.score, root=None)
    risk = approximate_risk(average.sample, solution.theta, steepness, settings.influence)
    result = FitResult(solution, steepness * scale**2, scale, risk, average.compute_robustness)
    return automatic.annotate(result, settings)


# A numeric alpha


def fit_risk_start(source: Source, settings: Settings, nearby: Array | None = None) -> Start:
    """Return the robust start of a linear fit, with the scale of all rows."""
    start = fit_robust_start(source.sample, settings.penalty, nearby=nearby)
    end_stage()
    return start._replace(scale=start.request_scale(source)())


def _fit_log_link_risk(source: Source, settings: Settings, theta: Array | None) -> FitResult:
    """Start from the automatic fit; or for ``alpha=0``, from the plain fit to a sample."""
    if settings.alpha:
        automatic = prepare_automatic_fit(source, replace(settings, alpha=None, contamination=None))
        average, solution = automatic.average, automatic.solve(settings)
        scale = measure_deviance_scale(average.sample, solution.theta)
        start = NO_START._replace(theta=solution.theta, scale=scale)
        return fit_risk(source, start, settings, theta)._replace(separation=average.separation)
    get_sample, get_separation = request_amount_sample(source), request_separation(source)
    fit = partial(fit_glm, tol=settings.tol, max_iter=settings.max_iter, penalty=settings.penalty)
    sample = get_sample()
    if theta is None and sample is not source:
        theta = fit(sample, None).theta
    solution = fit(source, theta)
    scale = settings.scale or measure_deviance_scale(sample, solution.theta)
    risk = CatoniRisk(source, 0.0, settings.influence).compute_risk(solution.theta)
    return FitResult(solution, 0.0, scale, risk, separation=get_separation(), score=PLAIN_SCORE)


def _get_steepness(start: Start, settings: Settings) -> float:
    """Return the factor on the deviances: alpha over the squared scale."""
    scale = settings.scale or start.scale
    return (settings.alpha or 0.0) / scale / scale if scale else 0.0


def minimize_risk(
    source: Source, start: Start, settings: Settings, theta: Array | None = None
) -> SolverResult:
    """Minimise the Catoni risk at the settings' alpha, from `theta` or else the start."""
    steepness, tolerance = _get_steepness(start, settings), settings.tol * start.unit
    theta = start.theta if theta is None else theta
    objective: Objective = CatoniRisk(source, steepness, settings.influence, start.whitener)
    if not steepness:
        objective = LeastSquares(source).objective
    if settings.solver == "auto":
        return minimize(objective, theta, tolerance, settings.max_iter, settings.penalty)
    assert isinstance(source, Problem)
    whitener = objective.make_preconditioner(theta, settings.penalty.ridge)
    return descend_risk(source, whitener, theta, steepness, tolerance, settings)


def fit_risk(
    source: Source, start: Start, settings: Settings, theta: Array | None = None
) -> FitResult:
    """Minimise the Catoni risk, and describe the fit."""
    return describe_risk_fit(source, start, settings, minimize_risk(source, start, settings, theta))


def describe_risk_fit(
    source: Source, start: Start, settings: Settings, solution: SolverResult
) -> FitResult:
    """Return the result of a fit at the settings' alpha."""
    objective = CatoniRisk(source, _get_steepness(start, settings), settings.influence)
    risk = objective.compute_risk(solution.theta)
    result = FitResult(solution, settings.alpha or 0.0, settings.scale or start.scale, risk)
    if not objective.steepness:
        return result._replace(score=PLAIN_SCORE)
    loss = objective.make_loss(risk)
    compute = partial(_compute_loss_weights, loss, solution.theta)
    return result._replace(compute_robustness=compute, score=[(1.0, loss)])


def _compute_loss_weights(loss: CatoniLoss, theta: Array, problem: Problem) -> Array:
    weights = np.empty(problem.row_count)

    def store_weights(rows: slice, predictions: Array) -> None:
        eta = problem.add_offset(predictions, rows)
        weights[rows] = loss.compute_weights(
            problem.family.compute_residuals(problem.y[rows], eta)[0]
        )

    problem.design.map_predictions(theta, store_weights)
    return weights
