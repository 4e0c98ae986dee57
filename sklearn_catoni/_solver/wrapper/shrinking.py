"""The automatic rule: a target with its tails shrunk, if held-out rows show that to help.

Three folds are predicted three times: from a compressed y, from the target that is shrunk
around those predictions, and from y itself. The last fit is to all rows, which makes ten.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ..averaging.weights import ramp
from ..config import CONFIG
from ..influence import Influence
from ..outliers.report import Report
from ..outliers.rules import Indices
from ..pipeline import AutomaticFit, prepare_automatic_fit
from ..settings import AUTOMATIC, UNSCREENED, Settings
from ..sources.problem import make_problem
from ..sources.weights import TINY, Array, Weights
from .folds import Folds
from .reweighting import ONE_FIT, WrapperResult

MAX_FIT_COUNT = 3 * CONFIG.fold_count + 1


class Shrunk(NamedTuple):
    """A target, the fraction of each residual that it keeps, and the typical cutoff."""

    target: Array
    robustness: Array
    cutoff: float


def fit_plain(folds: Folds, settings: Settings) -> WrapperResult:
    """Fit the model as it is."""
    scale = folds.weights.compute_scale(folds.y - folds.fit(folds.y))
    return WrapperResult(ONE_FIT, 0.0, settings.scale or scale, np.ones(len(folds.y)))


def fit_shrunk(folds: Folds, settings: Settings) -> WrapperResult:
    """Exclude the errors, and shrink the others. The model's last fit is the result."""
    y, influence = folds.y, settings.influence
    pilot = folds.expand(folds.predict_held_out(folds.compress(y)))
    first = _calibrate(folds, pilot, settings)
    trial, is_trusted = shrink(first, pilot, influence), first.inliers.weights.values > 0
    if (
        is_trusted.all()
        and _compute_kept_variance(first, trial.target) > CONFIG.light_tail_variance
    ):
        return fit_plain(folds, settings)._replace(reports=_get_reports(first))
    # A deep tree passes each outlier on to its neighbours' predictions.
    target = np.where(folds.find_false_alarms(pilot), y, trial.target)
    shrunk = folds.predict_held_out(target, is_trusted & ~folds.validate_extremes(pilot)[1])
    second = _calibrate(folds, shrunk, settings)
    is_inlier, weights = second.inliers.weights.values > 0, second.inliers.weights
    plain = folds.predict_held_out(y, is_inlier)

    fraction = ramp(
        _test_improvement(y, weights, shrunk, plain), CONFIG.weak_evidence, CONFIG.decisive_evidence
    )
    # Shrinking two tails that balance moves no mean.
    skewed = getattr(second.average.weights, "skew_evidence", 1.0)
    fraction *= 1 - skewed * ramp(
        _test_bias(y - target, weights, plain - shrunk),
        CONFIG.weak_shrinkage_bias,
        CONFIG.strong_shrinkage_bias,
    )
    scale = settings.scale or second.start.scale
    if not fraction:
        folds.fit(y, is_inlier)
        return WrapperResult(ONE_FIT, 0.0, scale, 1.0 * is_inlier, reports=_get_reports(second))
    final = shrink(second, shrunk, influence)
    folds.fit(
        fraction * final.target + (1 - fraction) * _compute_unbiased_target(second), is_inlier
    )
    robustness = fraction * final.robustness + 1 - fraction
    alpha = fraction * (scale / final.cutoff) ** 2
    return WrapperResult(
        ONE_FIT, alpha, scale, robustness * is_inlier, reports=_get_reports(second)
    )


def _calibrate(folds: Folds, predictions: Array, settings: Settings) -> AutomaticFit:
    """Fit y on held-out predictions by the automatic rules."""
    problem = make_problem(predictions[:, None], folds.y, folds.weights, fit_intercept=True)
    # A small segment can look like bad leverage on one column, but these are predictions.
    is_exempt = folds.validate_extremes(predictions)[0] | folds.find_unpredictable()
    is_liable = Indices(np.flatnonzero(~is_exempt))
    return prepare_automatic_fit(problem, replace(settings, influence=AUTOMATIC), False, is_liable)


def _get_reports(line: AutomaticFit) -> list[Report]:
    return line.screening.get_reports(line.average.compute_robustness)


def shrink(line: AutomaticFit, predictions: Array, influence: Influence) -> Shrunk:
    """Pull y towards its robust `line` on held-out predictions, and keep its mean and trend."""
    y, weights = line.inliers.target, line.inliers.weights
    if not line.start.scale:
        return Shrunk(y, np.ones(len(y)), np.inf)
    residuals = line.inliers.compute_residuals(line.start.theta)
    # Under exposures a light row has large residuals by nature, so they are weighted.
    sizes = np.abs(residuals) * weights.per_observation
    cutoffs = _interpolate_quantiles(
        predictions, sizes, _exclude_point_mass(y, weights), 1 - CONFIG.tail_fraction
    )
    cutoffs = np.maximum(cutoffs, line.start.tie) / weights.per_observation
    phi, derivative = influence(residuals / cutoffs)
    scores = cutoffs * phi
    # One Newton step, so that the target does not lean on the predictions.
    target = y - residuals + scores / max(weights.mean(derivative), CONFIG.tail_fraction)
    robustness = np.divide(scores, residuals, out=np.ones(len(y)), where=residuals != 0)
    return Shrunk(_restore_trend(line, predictions, target), robustness, weights.quantile(cutoffs))


def _compute_unbiased_target(line: AutomaticFit) -> Array:
    """Return the pseudo-response as far as its slopes seem unbiased, and else y."""
    inliers, fraction = line.inliers, getattr(line.average.weights, "slope_interval_fraction", 1.0)
    present = inliers.target[inliers.weights.values > 0]
    response = line.average.compute_response(inliers) + inliers.origin
    return fraction * inliers.target + (1 - fraction) * response.clip(present.min(), present.max())


def _exclude_point_mass(y: Array, weights: Weights) -> Weights:
    """Take the weight from y's commonest value: among zeros, the claims are all the noise."""
    values, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, weights.values)
    is_mass = CONFIG.point_mass_fraction * weights.size < totals.max() < totals.sum()
    return weights * (y != values[totals.argmax()]) if is_mass else weights


def _interpolate_quantiles(
    positions: Array, values: Array, weights: Weights, level: float
) -> Array:
    """Interpolate the quantiles of the values between bands of the positions."""
    present = weights.values > 0
    band_count = int(np.clip(weights.count(present) // CONFIG.band_rows, 1, CONFIG.max_band_count))
    edges = [weights.quantile(positions, band / band_count) for band in range(1, band_count)]
    band_of = np.searchsorted(edges, positions)
    bands = [present & (band_of == band) for band in np.unique(band_of[present])]
    middles = [weights[band].quantile(positions[band]) for band in bands]
    quantiles = [weights[band].quantile(values[band], level) for band in bands]
    return np.interp(positions, middles, quantiles)


def _restore_trend(line: AutomaticFit, predictions: Array, target: Array) -> Array:
    """Stretch and shift a target to the mean and trend of the automatic fit, within y's range.

    Trends are measured along the held-out `predictions`, which fraction no noise with y.
    """
    weights, lost = line.inliers.weights, line.average.compute_trend_response(line.inliers) - target
    guide, lost = predictions - weights.mean(predictions), lost - weights.mean(lost)
    trend = weights.mean(guide * target)
    noise = weights.variance @ (guide * lost / weights.size) ** 2
    # The ratio of the two trends, drawn to 1 where the predictions are too weak to show it.
    stretched = target * max(1 + weights.mean(guide * lost) * trend / (trend**2 + noise + TINY), 0)
    present = line.inliers.target[weights.values > 0]
    low, high = present.min(), present.max()
    mean = np.clip(
        weights.mean(line.average.compute_response(line.inliers)) + line.inliers.origin, low, high
    )

    def shift_target(fraction: float) -> Array:
        shift = (1 - fraction) * (low - stretched.max()) + fraction * (high - stretched.min())
        return np.clip(stretched + shift, low, high)

    return shift_target(
        brentq(lambda fraction: weights.mean(shift_target(fraction) - mean), -1, 2, xtol=1e-15)
    )


def _compute_kept_variance(line: AutomaticFit, target: Array) -> float:
    """Return the fraction of y's variance around its line that a shrunk target has."""
    problem = line.inliers
    if line.average.baseline is None:
        return 1.0
    fitted = problem.design.predict(line.average.baseline) + problem.origin
    kept, whole = (problem.weights.mean((y - fitted) ** 2) for y in (target, problem.target))
    return kept / (whole + TINY)


def _test_improvement(y: Array, weights: Weights, shrunk: Array, plain: Array) -> float:
    """Return by how many standard errors the `shrunk` predictions have less squared error."""
    problem = make_problem(np.c_[shrunk, plain - shrunk], y, weights, fit_intercept=True)
    is_present = weights.values > 0
    reference, weights = (
        _compute_unbiased_target(prepare_automatic_fit(problem, UNSCREENED)),
        problem.weights,
    )
    shrunk, plain = shrunk[is_present], plain[is_present]
    gains = (reference - plain) ** 2 - (reference - shrunk) ** 2
    # A few huge gains would mask their own evidence. Capping them can only lower the mean.
    caps = [np.inf, *(weights.quantile(gains, level) for level in (0.999, 0.99))]
    capped = np.minimum(gains[:, None], caps)
    means = weights.mean(capped)
    errors = np.sqrt(weights.variance @ (capped - means) ** 2) / weights.size
    return float(np.max(means / (errors + TINY)))


def _test_bias(removed: Array, weights: Weights, surplus: Array) -> float:
    """Return the evidence that the plain fit's `surplus` predicts what shrinking `removed`."""
    # Bounded, since most of a large surplus is the plain fit's own noise.
    bounded = np.tanh(surplus / (2 * weights.compute_scale(surplus) or 1))
    products = (removed - weights.mean(removed)) * (bounded - weights.mean(bounded))
    return float(weights.values @ products / np.sqrt(weights.variance @ products**2 + TINY))
