"""The model average of a log link, whose candidates cap the large amounts more and more.

As the cutoff falls, a Gamma fit tends to least squares on ``log(y)``, and a fit of claims to one
of their number.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..config import CONFIG
from ..equations import ALL_ROWS, fit_glm, replace_response
from ..families import MAX_RAW_PREDICTION
from ..influence import Influence
from ..optimize.result import SolverResult
from ..scores import CappedScore, compute_terms
from ..separation import request_separation
from ..settings import Settings
from ..sources.problem import Problem
from ..sources.source import Deferred, Source
from ..sources.weights import NORMAL_MAD, Array
from ..start import EXACT_RESIDUAL
from .average import ModelAverage, find_used_candidates
from .calibration import calibrate_intercept
from .importance import compute_amounts, request_amount_sample
from .noise import SamplingVariance
from .path import CutoffPath, converge_path, solve_path, space_cutoffs
from .translation import limit_translation
from .weights import compute_averaging_weights

# The baseline is the candidate whose cutoff no amount comes near.
BASELINE_CUTOFF = 1e100


class CappedAmounts(NamedTuple):
    """The candidates that an average uses, with their `factors`, as functions of a row."""

    scores: Sequence[CappedScore]
    factors: Array
    theta: Array

    def _compute_fractions(self, problem: Problem) -> Array:
        """Return the fraction of each row's y that the average sees, beside a typical row's."""
        fractions = np.ones(problem.row_count)
        rows = np.flatnonzero(problem.y * problem.weights.values)
        actual = compute_terms(problem, rows, problem.design.predict(self.theta)[rows])[0]
        units = problem.weights[rows].per_observation
        capped = sum(
            factor * score.cap(actual, units)
            for factor, score in zip(self.factors, self.scores, strict=True)
        )
        fractions[rows] = capped / actual / (self.factors @ [score.kept for score in self.scores])
        return fractions

    def evaluate(self, problem: Problem) -> Array:
        """Return the pseudo-response: the capped amounts, scaled up to their former total."""
        return problem.y * self._compute_fractions(problem)

    def compute_robustness(self, problem: Problem) -> Array:
        """Return each row's robustness weight."""
        return np.minimum(self._compute_fractions(problem), 1)


class LogLinkAverage(ModelAverage):
    """The `ModelAverage` of a log link."""

    def solve(self, inliers: Source, settings: Settings, unit: float) -> SolverResult:
        """Return the fit under the settings' penalty, with the total that capping removed."""
        result = super().solve(inliers, settings, unit)
        return result._replace(theta=calibrate_intercept(inliers, result.theta, settings.penalty))

    def _fit_response(self, inliers: Source, settings: Settings, unit: float) -> SolverResult:
        # The average's predictions have the pseudo-response's sums, and none of its noise.
        get_response = (
            self.compute_response if self.theta is None else partial(_predict, self.theta)
        )
        source = inliers.transform(partial(replace_response, get_response))
        return fit_glm(source, None, settings.tol, settings.max_iter, settings.penalty)


def _predict(theta: Array, problem: Problem) -> Array:
    eta = problem.add_offset(problem.design.predict(theta))
    return np.exp(eta.clip(-MAX_RAW_PREDICTION, MAX_RAW_PREDICTION))


def measure_deviance_scale(sample: Problem, theta: Array) -> float:
    """Return the robust spread of the deviance residuals where y is positive.

    Those of the zeros are nearly equal, and say nothing of the amounts.
    """
    sizes = np.abs(sample.compute_residuals(theta))
    return float((sample.weights * (sample.y > 0)).quantile(sizes)) / NORMAL_MAD


def request_log_link_average(source: Source, settings: Settings) -> Deferred[LogLinkAverage]:
    """Request the sample of the first pass; the result makes the other passes."""
    get_sample, get_separation = request_amount_sample(source), request_separation(source)

    def finish() -> LogLinkAverage:
        sample, separation = get_sample(), get_separation()
        make_average = partial(LogLinkAverage, separation=separation)
        # With fewer positive rows, a fit leaves too little of them to judge their tail by.
        has_tail = sample.weights.count(sample.y > 0) > 2 * (sample.design.column_count + 1)
        if not (has_tail or settings.penalty.is_none):
            return make_average(sample=sample)
        imputed = source
        if separation is not None:
            imputed = source.transform(separation.impute)
            sample = imputed.sample if sample is source else separation.impute(sample)
        fit = partial(fit_glm, tol=settings.tol, max_iter=settings.max_iter)
        baseline = fit(sample, None)
        if not has_tail:
            baseline = baseline if sample is imputed else fit(imputed, baseline.theta)
            return make_average(theta=baseline.theta, results=[baseline], sample=sample)
        if sample.row_count < source.row_count:
            sample = request_amount_sample(imputed, baseline.theta)()
            baseline = fit(sample, baseline.theta)
        path, distances = _fit_path(imputed, sample, baseline, settings)
        weights, theta = _average(path, distances)
        used = find_used_candidates(weights)
        scores = [path.scores[index] for index in used]
        amounts = CappedAmounts(scores, weights[used] / path.curvatures[used], theta)
        return make_average(
            theta=theta,
            results=[path.results[index] for index in used],
            compute_response=amounts.evaluate,
            compute_robustness=amounts.compute_robustness,
            cutoff=_find_residual_cutoff(path, weights),
            sample=sample,
            plain_theta=path.thetas[0],
        )

    return finish


def _make_scores(sample: Problem, baseline: Array, influence: Influence) -> list[CappedScore]:
    """Space the cutoffs from the second largest actual term to below the median one."""
    influence = replace(influence, kind="narrow" if influence.kind == "narrow" else "wide")
    amounts, observations = compute_amounts(baseline, sample), sample.weights.observations
    lowest = CONFIG.lowest_cap * (observations * (amounts > 0)).quantile(amounts)
    highest = max(observations.find_second_largest(amounts), lowest)
    expected_total = sample.weights.values @ sample.compute_information(baseline)
    scores = [
        CappedScore(influence, cutoff)
        for cutoff in space_cutoffs(lowest, highest, CONFIG.cap_count)
    ]
    return [CappedScore(influence, BASELINE_CUTOFF)] + [
        replace(score, kept=score.cap(amounts, 1.0) @ observations.values / expected_total)
        for score in scores
    ]


def _measure_influences(
    sample: Problem, scores: Sequence[CappedScore], thetas: Array, distances: Array
) -> tuple[Array, Array]:
    """Return how far one observation moves each candidate, per unit of whitened X.

    Also return their total curvatures.
    """
    weights, predictions = sample.weights, sample.design.predict(thetas)
    factors = weights.per_observation * (weights.values > 0) * sample.compute_information(thetas)
    pairs = zip(scores, predictions, strict=True)
    derivatives = [score.differentiate(sample, ALL_ROWS, values) for score, values in pairs]
    values, _, curvatures = np.swapaxes(derivatives, 0, 1) * factors
    totals = curvatures @ weights.observations.values[:, None]
    hat = np.minimum(curvatures / totals * (1 + distances), CONFIG.max_held_out_hat)
    return values / (totals * (1 - hat)), totals[:, 0]


def _fit_path(
    source: Source, sample: Problem, baseline: SolverResult, settings: Settings
) -> tuple[CutoffPath, Array]:
    """Return the path on all rows, and the squared distances of the sample's rows."""
    scores = _make_scores(sample, baseline.theta, settings.influence)
    whitener = sample.make_whitener(sample.compute_information(baseline.theta))
    distances, thetas = whitener.distances(sample.design), np.tile(baseline.theta, (len(scores), 1))
    influences, totals = _measure_influences(sample, scores, thetas, distances)
    variances = influences**2 @ (sample.weights.observations.values * (1 + distances))
    errors, curvatures = np.sqrt(variances) + EXACT_RESIDUAL, totals / whitener.gram.size
    # The steps of a rare level fall far short of its error, so the tolerance is the tight one.
    tolerances = CONFIG.refit_tolerance * errors[1:]
    results = solve_path(
        sample, whitener, scores[1:], baseline.theta, tolerances, settings.max_iter
    )
    indices, size = np.arange(len(scores)), sample.weights.size
    path = CutoffPath(scores, [baseline, *results], curvatures, errors, sample, whitener, indices)
    if sample.row_count == source.row_count:
        return path, distances
    path, means, _ = converge_path(
        source,
        path,
        size,
        lambda path: (path.compute_means(source, size), None),
        movable=indices,
        needs_refit=True,
        max_iter=settings.max_iter,
    )
    return path.correct(means, indices, settings.max_iter), distances


def _average(path: CutoffPath, distances: Array) -> tuple[Array, Array]:
    """Return the averaging weights, and the averaged fit.

    Capping often biases the slopes only by making them all too flat or too steep. So the direction
    of the minimum-variance slopes has one set of weights, and all other directions another.
    """
    sample, whitener, thetas = path.sample, path.whitener, path.thetas
    influences = _measure_influences(sample, path.scores, thetas, distances)[0]
    observations = sample.weights.observations.values
    fractions = (sample.weights * sample.compute_information(thetas[0])).fractions
    predictions = sample.design.predict(thetas)
    predictions -= sample.fit_intercept * (predictions @ fractions)[:, None]
    reference = np.argmin(influences**2 @ (observations * distances))
    norm = np.sqrt(predictions[reference] ** 2 @ fractions) or 1.0
    trend = predictions[reference] / norm
    along = predictions @ (trend * fractions)
    across = predictions - along[:, None] * trend

    # Bias is the likeliest along the trend, so near ties go to the baseline.
    noise = SamplingVariance.from_influences(influences, observations * trend**2)
    weights = compute_averaging_weights(
        noise, (along - along[:, None]) ** 2, CONFIG.lepski_threshold
    )
    stretches = (weights @ along - along)[:, None] / norm
    if whitener.rank > 1:
        # A candidate that is stretched along the trend takes on some of the reference's noise.
        stretched = influences + stretches * influences[reference]
        row_factors = observations * np.maximum(distances - trend**2, 0)
        noise = SamplingVariance.from_influences(stretched, row_factors)
        threshold = 2 * CONFIG.lepski_threshold / np.sqrt(whitener.rank - 1)
        gaps = (across - across[:, None]) ** 2 @ fractions
        weights = compute_averaging_weights(noise, gaps, threshold, prior=1.0)
    direction = whitener.gram.make_thetas(np.arange(thetas.shape[1] - 1), thetas[reference, 1:])
    theta = weights @ (thetas + stretches * direction)
    row_variances = influences[0] ** 2 * observations
    return weights, theta + limit_translation(
        sample.design, whitener, row_variances, theta - thetas[0]
    )


def _find_residual_cutoff(path: CutoffPath, weights: Array) -> float:
    """Return the deviance residual of a typical row whose amount exceeds its mean by the cap."""
    cutoffs, sample = [score.cutoff for score in path.scores[1:]], path.sample
    cutoff = np.exp(weights @ np.log([2 * cutoffs[0], *cutoffs]))
    amount = 1 + cutoff * sample.weights.observations.size / sample.weights.size
    return float(sample.family.compute_residuals(np.array([amount]), np.zeros(1))[0][0])
