"""From rows of any size, source and family to the detector's input."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..config import CONFIG
from ..sources.columns import measure_spreads
from ..sources.problem import Problem, make_problem
from ..sources.sampling import DETECTOR_SEED, Inclusion, assign_log_strata, is_large, request_sample
from ..sources.source import Deferred, Source
from ..sources.weights import Array, Weights
from ..start import Start, fit_robust_start
from .detector import DetectionInput
from .rules import LogAmounts

# The standard error of the median of n logarithms of sizes is about this over the root of n.
LOG_MEDIAN_ERROR = 1.2


def estimate_exponent(sizes: Array, log_factors: Array, weights: Weights) -> float:
    """Return the power, in [0, 1], of a factor that is in proportion to the positive sizes.

    It is the slope of Tukey's resistant line on the log scale, through the outer thirds.
    """
    rows = np.flatnonzero(sizes * weights.values)
    if len(rows) < 2 * CONFIG.max_singular_rows:
        return 0.0
    points, weights = np.column_stack([log_factors[rows], np.log(sizes[rows])]), weights[rows]
    low, high = (weights.quantile(points[:, 0], level) for level in (1 / 3, 2 / 3))
    is_low, is_high = points[:, 0] <= low, points[:, 0] >= high
    if low == high:
        is_low, is_high = (is_low, ~is_low) if is_high.all() else (~is_high, is_high)
    if not (is_low.any() and is_high.any()):
        return 0.0
    run, rise = weights[is_high].quantile(points[is_high]) - weights[is_low].quantile(
        points[is_low]
    )
    error = LOG_MEDIAN_ERROR * np.sqrt(1 / is_low.sum() + 1 / is_high.sum())
    return float(min(rise / run, 1)) if rise > CONFIG.weak_evidence * error else 0.0


def fit_log_transform(pilot: Problem) -> LogAmounts:
    """Find how far a log link's positive y grow with the offset, and fall with the weight.

    A total grows with its exposure, but a rare claim does not. Over a tiny exposure, an ordinary
    claim makes a huge rate.
    """
    assert pilot.offset is not None
    counts, units = pilot.weights.observations, pilot.weights.per_observation
    offset_exponent = estimate_exponent(pilot.y, pilot.offset, counts)
    amounts = pilot.y * np.exp(-offset_exponent * pilot.offset)
    log_weights = np.broadcast_to(np.log(units), len(amounts))
    weight_exponent = estimate_exponent(amounts, -log_weights, counts)
    amounts *= units**weight_exponent
    rows = np.flatnonzero(amounts)
    unit = counts[rows].quantile(amounts[rows], CONFIG.small_amount_quantile) if len(rows) else 1
    return LogAmounts(float(unit), weight_exponent, offset_exponent)


def estimate_noise_exponent(pilot: Problem, start: Start) -> float:
    """Return the power of the weights that evens out the residuals: 1/2 for precisions."""
    if pilot.weights.are_counts:
        return 0.0
    sizes = np.abs(pilot.compute_residuals(start.theta)) * (pilot.target != 0)
    log_variances: Any = -np.log(pilot.weights.per_observation)
    return estimate_exponent(sizes * (sizes > start.tie), log_variances, pilot.weights.observations)


def _fit_scaled_start(noise_exponent: float, problem: Problem) -> Start:
    """Fit the bulk of the rows, after each is multiplied by its noise factor."""
    factors = problem.weights.per_observation**noise_exponent
    X = problem.design.scale_rows(factors, problem.fit_intercept)
    scaled = make_problem(X, problem.y * factors, problem.weights.observations, False)
    start = fit_robust_start(scaled.sample)
    tie = start.tie / problem.weights.observations.quantile(factors)
    return start._replace(theta=start.theta[int(problem.fit_intercept) :], tie=tie)


class TailScores(NamedTuple):
    """Scores of the residuals, and of a random projection of X that any extreme entry reaches."""

    thetas: Array
    scales: Array
    noise_exponent: float

    @classmethod
    def measure(cls, pilot: Problem, start: Start, noise_exponent: float) -> TailScores:
        """Standardise both on the pilot."""
        weights = pilot.weights.observations
        spreads = pilot.columns.spreads if pilot.is_tall else measure_spreads(pilot.design, weights)
        signs = np.sign(np.sin(np.arange(1.0, len(spreads) + 1) ** 2))
        thetas = np.array([start.theta, np.append(0, signs / spreads)])
        thetas[1, 0] = -weights.quantile(pilot.design.predict(thetas[1]))
        values = cls(thetas, np.ones(2), noise_exponent).evaluate(pilot)
        ties = start.tie * np.max(pilot.weights.per_observation) ** noise_exponent, 1e-9
        scales = [
            weights.compute_scale(row, tie=tie) or tie
            for row, tie in zip(values, ties, strict=True)
        ]
        return cls(thetas, np.array(scales), noise_exponent)

    def evaluate(self, problem: Problem) -> Array:
        """Return the two scores of each row, by rows."""
        values = problem.design.predict(self.thetas)
        np.subtract(problem.y, values[0], out=values[0])
        if self.noise_exponent:
            values[0] *= problem.weights.per_observation**self.noise_exponent
        values /= self.scales[:, None]
        return values

    def stratify(self, rate: float, problem: Problem) -> Inclusion:
        """Stratify the rows by their larger score and the residual's sign. The bulk is 0."""
        residuals, extremes = self.evaluate(problem)
        sizes = np.maximum(np.abs(extremes, out=extremes), np.abs(residuals), out=extremes)
        rows = np.flatnonzero(sizes > CONFIG.min_deviation)
        strata = np.zeros(len(sizes), np.intp)
        strata[rows] = 1 + 2 * assign_log_strata(sizes[rows], CONFIG.min_deviation)
        strata[rows] += residuals[rows] < 0
        return Inclusion(rate, rate, strata)


def request_detection_input(
    source: Source,
    start: Start,
    fit_start: Callable[[Problem], Start],
    noise_exponent: float | None,
    is_logarithmic: bool = False,
) -> Deferred[DetectionInput]:
    """Request the detector's sample, given the robust `start` that `fit_start` gave."""
    pilot, column_count = source.sample, source.sample.design.column_count
    if noise_exponent is None or pilot.weights.are_counts:
        noise_exponent = estimate_noise_exponent(pilot, start)
    if noise_exponent:
        fit_start = partial(_fit_scaled_start, noise_exponent)
        start = fit_start(pilot)
    is_sampled = is_large(source.row_count, 0)
    needs_scores = is_sampled or column_count > CONFIG.max_inspected_columns
    scores = TailScores.measure(pilot, start, noise_exponent) if needs_scores else None
    get_sample, size = lambda: pilot, CONFIG.detector_sample_rows
    if scores and is_sampled:
        stratify = partial(scores.stratify, size / source.row_count)
        get_sample = request_sample(source, stratify, size, DETECTOR_SEED, poststratify=True)

    def finish() -> DetectionInput:
        sample = get_sample()
        extremes = np.abs(scores.evaluate(sample)[1]) if scores else np.zeros(len(sample.y))
        return DetectionInput(
            sample, pilot, start, fit_start, noise_exponent, extremes, is_logarithmic
        )

    return finish
