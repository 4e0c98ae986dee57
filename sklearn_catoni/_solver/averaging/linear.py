"""The model average of a linear fit.

Candidate k solves ``sum(w * x * psi_k(y - x @ theta_k)) = 0``. It is therefore the least squares
fit of the pseudo-response ``x @ theta_k + psi_k(r_k) / mean(psi_k')``, and an average of
candidates is that of their averaged pseudo-response. So the average does not depend on a penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import (
    ALL_ROWS,
    LeastSquares,
    Quadratic,
    find_constant_direction,
    replace_response,
)
from ..influence import Influence
from ..optimize.lbfgs import Objective, minimize
from ..optimize.result import SolverResult
from ..scores import CatoniLoss, Winsorized
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.source import Deferred, Source
from ..sources.weights import Array, find_grid_step
from ..sources.whitening import Whitener
from ..start import Start
from .average import ModelAverage, find_used_candidates, make_ones
from .bias_tests import TargetSummary, request_target_summary, run_bias_tests
from .importance import request_residual_sample, weigh_residuals
from .noise import Noise, measure_noise
from .path import CutoffPath, converge_path, solve_path, space_cutoffs
from .translation import limit_translation
from .weights import Estimates, LinearWeights, weigh_linear_candidates

# A narrow function needs this multiple of a wide one's cutoff to halve the same weight.
NARROW_PER_WIDE = 2.0


class PseudoResponse(NamedTuple):
    """The candidates that an average uses, as functions of a row.

    `weights` has a row for the slopes and one for the mean. `linear_part` is the theta that the
    weighted scores are added to.
    """

    scores: Sequence[Any]
    thetas: Array
    curvatures: Array
    weights: Array
    linear_part: Array

    def evaluate(self, problem: Problem) -> Array:
        """Return the pseudo-response, which is zero in rows without weight."""
        response, factors = (
            problem.design.predict(self.linear_part),
            self.weights[0] / self.curvatures,
        )

        def add_scores(rows: slice, predictions: Array) -> None:
            for factor, score, values in zip(factors, self.scores, predictions, strict=True):
                response[rows] += factor * score.evaluate(problem, rows, values)

        problem.design.map_predictions(self.thetas, add_scores)
        return response * (problem.weights.values > 0)

    def compute_robustness(self, problem: Problem) -> Array:
        """Return each row's larger robustness weight in the two averages."""
        (baseline, *losses), robustness = self.scores, np.empty(problem.row_count)

        def store_weights(rows: slice, predictions: Array) -> None:
            values = np.abs(
                np.subtract(problem.y[rows], predictions, out=predictions), out=predictions
            )
            sizes = values[0] * problem.weights[rows].per_observation
            values[0] = np.divide(
                baseline.limit, sizes, out=np.ones(len(sizes)), where=sizes > baseline.limit
            )
            for loss, sizes in zip(losses, values[1:], strict=True):
                # The narrow loss also downweights the smallest residuals, which are no outliers.
                sizes[:] = loss.compute_weights(
                    sizes.clip(loss.centre**0.5) if loss.centre else sizes
                )
            robustness[rows] = np.max(self.weights @ values, axis=0)

        problem.design.map_predictions(self.thetas, store_weights)
        return robustness


@dataclass(frozen=True, kw_only=True)
class LinearAverage(ModelAverage):
    """A `ModelAverage` with its path and its weights, which an exact fit does not have.

    `slope_cutoff` is the cutoff for the slopes alone, and `baseline` is the winsorised fit.
    """

    path: CutoffPath | None = None
    weights: LinearWeights | None = None
    baseline: Array | None = None
    slope_cutoff: float = np.inf

    def make_objective(self, inliers: Source) -> Objective:
        """Return half of the mean squared residual of the pseudo-response, up to a constant."""
        if self.theta is not None and self.path is not None:
            return Quadratic(self.path.whitener, self.theta)
        return LeastSquares(
            inliers.transform(partial(replace_response, self.compute_response))
        ).objective

    def _fit_response(self, inliers: Source, settings: Settings, unit: float) -> SolverResult:
        theta, objective = (
            np.zeros(1 + inliers.sample.design.column_count),
            self.make_objective(inliers),
        )
        return minimize(objective, theta, settings.tol * unit, settings.max_iter, settings.penalty)

    def compute_trend_response(self, inliers: Problem) -> Array:
        """Return the pseudo-response, with its slopes moved to the baseline as far as its mean is.

        Where one slope serves to judge or correct a whole model, its variance is worth no bias.
        """
        response, weights = self.compute_response(inliers), inliers.weights
        if self.path is None or self.weights is None:
            return response
        excess = _winsorize(self.path.scores[0], self.path.results[0].theta, inliers) - response
        return response + self.weights.mean[0] * (excess - weights.mean(excess)) * (
            weights.values > 0
        )

    def describe_score(self) -> list[dict[str, Any]]:
        """List the terms of the score that intervals may use. Fitted models store this list."""
        if self.path is None or self.weights is None:
            return []
        weights = (1 - self.weights.interval_fraction) * self.weights.slopes
        weights[1] += weights[0]  # The widest loss replaces the baseline.
        return [
            {
                "share": float(weights[index]),
                "curvature": float(self.path.curvatures[index]),
                "kind": (loss := self.path.scores[index]).influence.kind,
                "cutoff": float(loss.cutoff),
                "centre": float(loss.centre),
            }
            for index in find_used_candidates(weights)[1:]
        ]


def request_linear_average(
    source: Source, start: Start, settings: Settings, is_submodel: bool = False
) -> Deferred[LinearAverage]:
    """Request the sums and the sample of the first pass; the result makes the other passes.

    The residuals of a submodel may hold signal, so only their tail is downweighted.
    """
    if not start.scale:
        return lambda: LinearAverage(sample=source.sample)
    least_squares, get_target = LeastSquares(source), request_target_summary(source)
    get_sample = request_residual_sample(source, start)

    def finish() -> LinearAverage:
        sample, whitener = get_sample(), least_squares.whitener
        losses, spread, has_ties = _make_losses(
            source.sample, sample, start, settings.influence, is_submodel
        )
        tolerance = (
            CONFIG.path_tolerance * spread * np.sqrt((whitener.rank + 1) / whitener.gram.size)
        )
        fit = least_squares.solve(tolerance, settings.max_iter)
        winsorized, baseline = _fit_baseline(
            sample, source, whitener, fit, tolerance, settings.max_iter
        )
        results = solve_path(sample, whitener, losses, baseline, tolerance, settings.max_iter)

        distances = whitener.distances(sample.design)
        hat = sample.compute_hat_values(distances, whitener.gram.size) * (sample.weights.values > 0)
        residuals = sample.compute_residuals(np.array([result.theta for result in results]))
        baseline_residuals = _winsorize(winsorized, fit.theta, sample) - sample.design.predict(
            baseline
        )
        baseline_residuals *= sample.weights.values > 0
        candidates = zip(losses, residuals, strict=True)
        curvatures, noise = measure_noise(sample, distances, hat, baseline_residuals, candidates)
        is_idle = _find_idle_candidates(noise) & (sample.row_count < source.row_count)
        noise, active = noise.exclude(is_idle), np.flatnonzero(~is_idle)
        # The baseline's score is evaluated at least squares, from which one step reaches it.
        scores, results = [winsorized, *losses], [fit, *results]
        path = CutoffPath(scores, results, curvatures, noise.errors, sample, whitener, active)

        reference = 1 + int(noise.slopes.variances[1 : 1 + CONFIG.wide_cutoff_count].argmin())
        path, means, tests = converge_path(
            source,
            path,
            whitener.gram.size,
            partial(run_bias_tests, source, reference, distances),
            movable=active[1:],
            needs_refit=hat.max() > CONFIG.high_leverage,
            max_iter=settings.max_iter,
        )
        is_complete = sample.fit_intercept and whitener.rank > 0 and not is_submodel
        estimates, target = _describe_estimates(path, baseline, noise), get_target()
        weights = weigh_linear_candidates(estimates, noise, tests, target, is_complete)
        if has_ties:
            # The fit is then exact in most rows, and its variance says nothing of the others.
            weights = weights._replace(interval_fraction=1.0)
        average = _average(source.sample, path, means, estimates, weights, tests.column, target)
        return replace(average, baseline=baseline)

    return finish


def _make_losses(
    pilot: Problem, sample: Problem, start: Start, influence: Influence, is_submodel: bool
) -> tuple[list[CatoniLoss], float, bool]:
    """Return the losses in falling order, the residuals' spread, and whether most residuals tie."""
    sizes = np.abs(pilot.compute_residuals(start.theta)) * (pilot.weights.values > 0)
    level = CONFIG.submodel_quantile if is_submodel else 0.5
    typical, tail = (pilot.weights.quantile(sizes, each) for each in (level, 0.95))
    floor = CONFIG.min_spread_fraction * max(tail, start.scale)
    # Rounding makes residuals tie, which a loss with finer features would mistake for precision.
    step = find_grid_step(pilot.target[pilot.weights.values > 0])
    spread = max(typical, floor, step)
    if sample is not pilot:
        sizes = np.abs(sample.compute_residuals(start.theta)) * (sample.weights.values > 0)
    highest = max(sample.weights.find_second_largest(sizes), NARROW_PER_WIDE * spread)
    cutoffs = space_cutoffs(spread, NARROW_PER_WIDE * highest, CONFIG.wide_cutoff_count)
    wide, narrow = replace(influence, kind="wide"), replace(influence, kind="narrow")
    if influence.kind == "narrow":
        losses = [CatoniLoss(narrow, NARROW_PER_WIDE * cutoff) for cutoff in cutoffs]
    else:
        losses = [CatoniLoss(wide, cutoff) for cutoff in cutoffs]
    if influence.kind != "wide" and not is_submodel and step < CONFIG.max_narrow_step * spread:
        losses.append(CatoniLoss(narrow, CONFIG.narrow_cutoff * spread, spread**2))
    return losses, spread, bool(typical < floor)


def _winsorize(score: Winsorized, least_squares: Array, problem: Problem) -> Array:
    """Return y, with its residuals from the `least_squares` fit clipped."""
    predictions = problem.design.predict(least_squares)
    excess = (problem.y - predictions) - score.evaluate(problem, ALL_ROWS, predictions)
    return problem.y - excess


def _fit_baseline(
    sample: Problem,
    source: Source,
    whitener: Whitener,
    fit: SolverResult,
    tolerance: float,
    max_iter: int,
) -> tuple[Winsorized, Array]:
    """Fit least squares again, with the largest residual reduced to the second largest."""
    score = Winsorized(sample.weights.find_second_largest(weigh_residuals(sample, fit.theta)))
    winsorize = partial(_winsorize, score, fit.theta)
    if not source.sample.is_tall:
        objective = LeastSquares(source.transform(partial(replace_response, winsorize))).objective
        return score, minimize(objective, fit.theta, tolerance, max_iter).theta
    sums = sample.design.project(sample.weights.values * (winsorize(sample) - sample.y))
    return score, fit.theta + whitener.solve(sums / whitener.gram.size)


def _find_idle_candidates(noise: Noise) -> Array:
    """Mark the noisy candidates below the minimum-variance one, which show no bias either."""
    variances = noise.slopes.variances
    is_below = np.arange(len(variances)) > variances.argmin()
    return is_below & (variances > CONFIG.idle_variance_ratio * variances.min())


def _describe_estimates(path: CutoffPath, baseline: Array, noise: Noise) -> Estimates:
    sample, thetas = path.sample, np.vstack([baseline, path.thetas[1:]])
    # Relative to the minimum-variance fit, so that their differences keep their digits.
    predictions = sample.design.predict(thetas - thetas[noise.slopes.variances.argmin()])
    predictions -= sample.fit_intercept * sample.weights.mean(predictions.T)[:, None]
    products = (predictions * sample.weights.fractions) @ predictions.T
    cutoffs = [
        loss.cutoff * (NARROW_PER_WIDE if loss.influence.kind == "wide" else 1)
        for loss in path.scores[1:]
    ]
    cutoffs = [NARROW_PER_WIDE * max(cutoffs), *cutoffs]
    means = thetas @ path.whitener.gram.mean_row
    return Estimates(means, products, np.array(cutoffs), path.whitener.rank)


def _average(
    pilot: Problem,
    path: CutoffPath,
    means: Array,
    estimates: Estimates,
    weights: LinearWeights,
    column: int,
    target: TargetSummary,
) -> LinearAverage:
    """Average the slopes, correct them along one `column`, and set the mean prediction."""
    both, gram = np.array([weights.slopes, weights.mean]), path.whitener.gram
    used = find_used_candidates(both)
    both = both[:, used] / both[:, used].sum(axis=1, keepdims=True)
    theta, mean_scores = both[0] @ path.thetas[used], both[0] @ means[used]
    if weights.column_fraction:
        slope = _regress_on_column(path, column, path.thetas[0] - theta, means[0] - mean_scores)
        theta += gram.make_thetas(np.array([column]), np.array([weights.column_fraction * slope]))
    if target.is_inflated:
        # The low cutoffs fit the point mass, and so shrink every slope to zero.
        sample, least_squares = path.sample, path.thetas[0]
        row_variances = (
            sample.weights.variance * (sample.compute_residuals(least_squares) / gram.size) ** 2
        )
        deviation = theta + path.whitener.solve(mean_scores) - least_squares
        theta += limit_translation(sample.design, path.whitener, row_variances, deviation)
    # In an inflated target the few other values are the whole total, so none is reduced.
    mean = target.mean if target.is_inflated else weights.mean @ estimates.means
    theta += pilot.get_cached(find_constant_direction) * (
        mean - gram.mean_row @ theta - mean_scores[0]
    )
    scores = [path.scores[index] for index in used]
    response = PseudoResponse(scores, path.thetas[used], path.curvatures[used], both, theta)
    return LinearAverage(
        theta=theta + path.whitener.solve(mean_scores) if pilot.is_tall else None,
        results=[path.results[index] for index in used],
        compute_response=response.evaluate,
        compute_robustness=make_ones if target.is_inflated else response.compute_robustness,
        cutoff=float(np.exp(weights.overall @ np.log(estimates.cutoffs))),
        slope_cutoff=float(np.exp(weights.slopes @ np.log(estimates.cutoffs))),
        sample=path.sample,
        plain_theta=path.thetas[0],
        path=path,
        weights=weights,
    )


def _regress_on_column(path: CutoffPath, column: int, theta: Array, means: Array) -> float:
    """Return the slope on one column of theta's predictions, plus scores with these `means`."""
    sample, gram = path.sample, path.whitener.gram
    values = sample.design.take(columns=[column])[:, 0]
    values = values - sample.fit_intercept * sample.weights.mean(values)
    weighted = values * sample.weights.values
    slope = weighted @ sample.design.predict(theta) / (weighted @ values)
    return slope + (means[1 + column] - means[0] * gram.mean[column]) / gram.variance[column]
